"""Usage: modes.py MODE SECONDS. Prints its own measurements."""

import asyncio
import gc
import multiprocessing
import os
import sys
import threading
import time
import zlib


def count_up(n):
    total = 0
    for i in range(n):
        total += i * i  # squares
    return total


class Words:
    def größe(self, n):
        return len({str(i): i for i in range(n)})


def mixed():
    count_up(30_000)
    Words().größe(5_000)


def key(value):
    return count_up(50) - value


def callback():
    sorted(range(500), key=key)  # sorts


def numbers():
    for _ in range(20):
        yield count_up(2_000)


async def awaited():
    await asyncio.sleep(0)
    return sum(numbers())


async def awaits():
    return await awaited()


def coroutines():
    asyncio.run(awaits())


def deep(depth=600):
    return deep(depth - 1) if depth else count_up(50_000)


def squeeze(data):
    zlib.compress(data)


def without_gil(data=os.urandom(1 << 20)):  # noqa: B008
    thread = threading.Thread(target=squeeze, args=(data,))
    thread.start()
    thread.join()


def in_child():
    count_up(2_000_000)


def children():
    for method in ("fork", "spawn"):
        child = multiprocessing.get_context(method).Process(target=in_child)
        child.start()
        child.join()


def cycles():
    nodes = [[] for _ in range(100_000)]
    for node in nodes:
        node.append(node)


def freed():
    for name in ("red", "tan"):
        scope = {}
        source = f"def made_{name}():\n    for _ in range(100_000): pass"
        exec(compile(source, f"{name}.py", "exec"), scope)  # noqa: S102
        (run_red if name == "red" else run_tan)(scope.pop(f"made_{name}"))
        scope.clear()


def run_red(function):
    function()


def run_tan(function):
    function()


def main():
    step, collecting = globals()[sys.argv[1]], [0.0]

    def on_gc(phase, _):
        collecting[0] += time.thread_time() * (1 if phase == "stop" else -1)

    gc.callbacks.append(on_gc)
    print("ready", flush=True)
    sys.stdin.readline()
    collecting[0], start = 0.0, time.thread_time()
    end = time.monotonic() + float(sys.argv[2])
    while time.monotonic() < end:
        step()
    print("gc", collecting[0] / (time.thread_time() - start), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
