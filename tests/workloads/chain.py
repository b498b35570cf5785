"""Measures how a profiler interrupts it, under 20 Python frames. Usage: chain.py LIBRARY HZ."""

import ctypes
import sys


def descend(depth: int) -> None:
    if depth > 1:
        descend(depth - 1)
    else:
        ctypes.PyDLL(sys.argv[1]).watch(ctypes.c_long(int(sys.argv[2])))


print("ready", flush=True)
sys.stdin.readline()
descend(20)
