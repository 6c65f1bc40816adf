"""Jobs that make a large Table, and then serve it in onnxruntime in a fresh process."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from benchmarks.job import OUTPUT, Afterwards, Work, anonymous_memory

ENTRIES = 15_000_000
BATCH = 10_000

# The key with this number. Numbers from ENTRIES up are absent.
_KEYS: dict[str, Callable[[int], object]] = {
    "strings": str,
    "36-characters": lambda number: f"{number * 40503 % 2**32:08x}-0000-4000-8000-{number:012x}",
    "int64": lambda number: number * 7919,
}


def table(layout: Literal["encoder", "hashed"], kind: str) -> Work:
    import spoxlite

    keys, values = list(map(_KEYS[kind], range(ENTRIES))), np.arange(ENTRIES, dtype=np.float32)
    listed = values.tolist()
    x = spoxlite.argument(spoxlite.Tensor(np.int64 if kind == "int64" else str, ("N",)))

    def work() -> Afterwards:
        y = spoxlite.lookup(x, spoxlite.Table(keys, listed, layout=layout), default=-1)
        spoxlite.export({"x": x}, {"y": y}, OUTPUT, progress=False)
        command = [sys.executable, "-m", "benchmarks.serving", kind]
        return Afterwards(lambda: json.loads(subprocess.check_output(command)), kept=y)

    return work


def _seconds_a_batch(session: Any, kind: str, size: int, batches: int) -> float:
    """The median. Each batch has new keys, of which half are absent."""
    random, times = np.random.default_rng(size), []
    for _ in range(batches):
        numbers = random.integers(0, 2 * ENTRIES, size)
        keys = list(map(_KEYS[kind], numbers.tolist()))
        feeds = {"x": np.array(keys, np.int64 if kind == "int64" else object)}
        start = time.perf_counter()
        (found,) = session.run(None, feeds)
        times.append(time.perf_counter() - start)
        np.testing.assert_array_equal(found, np.where(numbers < ENTRIES, numbers, -1))
    return statistics.median(times)


def serve(kind: str) -> dict[str, float]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    memory, start = anonymous_memory(), time.perf_counter()
    session = onnxruntime.InferenceSession(OUTPUT, options, ["CPUExecutionProvider"])
    return {
        "load": time.perf_counter() - start,
        "batch": _seconds_a_batch(session, kind, BATCH, 300),
        "single": _seconds_a_batch(session, kind, 1, 3000),
        "served_memory": anonymous_memory() - memory,
    }


if __name__ == "__main__":
    print(json.dumps(serve(sys.argv[1])))
