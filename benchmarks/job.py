"""Run one job in this process, and print its time and peak extra memory.

A job is a function that prepares its input and returns the work to be measured.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeAlias

import psutil

Work: TypeAlias = Callable[[], object]
OUTPUT = Path("model.onnx")


class Afterwards(NamedTuple):
    """What work returns if it has more figures, which are taken once its own are."""

    measure: Callable[[], dict[str, float]]
    kept: object


def anonymous_memory() -> int:
    """The resident bytes that no file backs."""
    usage = psutil.Process().memory_info()
    return int(usage.rss - getattr(usage, "shared", 0))


@contextmanager
def sampled_peak() -> Iterator[list[int]]:
    """The peak of extra memory that no file backs, as the last entry of a list."""
    base, peak, done = anonymous_memory(), [0], threading.Event()

    def sample() -> None:
        while not done.wait(0.01):
            peak[0] = max(peak[0], anonymous_memory() - base)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield peak
    finally:
        done.set()
        thread.join()


@contextmanager
def exact_peak() -> Iterator[list[int]]:
    """The peak of extra resident memory, from Linux's own high-water mark."""

    def high_water() -> int:
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    Path("/proc/self/clear_refs").write_text("5")
    base, peak = high_water(), [0]
    yield peak
    peak[0] = high_water() - base


def prepared(name: str, *arguments: str) -> Work:
    """The work of a job such as `graphs.rules`."""
    module, _, function = name.partition(".")
    work: Work = getattr(importlib.import_module(f"benchmarks.{module}"), function)(*arguments)
    return work


def main(name: str, *arguments: str) -> None:
    work = prepared(name, *arguments)
    # The pages of a mapped file are resident too, and the system can drop them.
    is_exact = os.access("/proc/self/clear_refs", os.W_OK) and name != "weights.large"
    with exact_peak() if is_exact else sampled_peak() as peak:
        start, cpu_start = time.perf_counter(), time.process_time()
        kept = work()
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    size = sum(file.stat().st_size for file in Path().glob(f"{OUTPUT}*"))
    figures = {"time": seconds, "cpu": cpu, "memory": peak[0], "size": size}
    # This file runs as `__main__`, so its Afterwards is not the class that jobs import.
    if hasattr(kept, "measure"):
        figures |= kept.measure()
    print(json.dumps(figures), flush=True)
    del kept


if __name__ == "__main__":
    main(*sys.argv[1:])
