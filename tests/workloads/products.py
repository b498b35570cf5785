"""Matrix products through NumPy's own OpenBLAS. Usage: products.py SECONDS SIZE PAUSE_MS."""

import sys
import time

import numpy as np


def real_caller(matrix: np.ndarray) -> None:
    matrix @ matrix


def main() -> None:
    seconds, size, pause = map(float, sys.argv[1:])
    matrix = np.random.default_rng(1).random((int(size), int(size)))
    real_caller(matrix)
    print("ready", flush=True)
    sys.stdin.readline()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        real_caller(matrix)
        if pause:
            time.sleep(pause / 1000)


main()
