"""Jobs that make a large Table, and then serve it in onnxruntime in a fresh process."""

from __future__ import annotations

import hashlib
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

# The entry with this number. Keys with numbers from ENTRIES up are absent.
_ENTRY: dict[str, Callable[[int], object]] = {
    "strings": str,
    "36-characters": lambda number: f"{number * 40503 % 2**32:08x}-0000-4000-8000-{number:012x}",
    "32-hex": lambda number: hashlib.sha256(b"%d" % number).hexdigest()[:32],
    "int64": lambda number: number * 7919,
    "float32": float,
}


def table(layout: Literal["encoder", "hashed", "exact"], kind: str, of: str = "float32") -> Work:
    """A table from keys of one `kind` to values `of` another."""
    import spoxlite

    keys, values = (list(map(_ENTRY[each], range(ENTRIES))) for each in (kind, of))
    x = spoxlite.argument(spoxlite.Tensor(np.int64 if kind == "int64" else str, ("N",)))

    def work() -> Afterwards:
        chosen: Any = "hashed" if layout == "exact" else layout
        table = spoxlite.Table(keys, values, layout=chosen, exact=layout == "exact")
        y = spoxlite.lookup(x, table, default=_ENTRY[of](-1))
        spoxlite.export({"x": x}, {"y": y}, OUTPUT, progress=False)
        command = [sys.executable, "-m", "benchmarks.serving", kind, of]
        return Afterwards(lambda: json.loads(subprocess.check_output(command)), kept=y)

    return work


def _seconds_a_batch(session: Any, kind: str, of: str, size: int, batches: int) -> float:
    """The median. Each batch has new keys, of which half are absent."""
    random, times = np.random.default_rng(size), []
    for _ in range(batches):
        numbers = random.integers(0, 2 * ENTRIES, size)
        keys = list(map(_ENTRY[kind], numbers.tolist()))
        feeds = {"x": np.array(keys, np.int64 if kind == "int64" else object)}
        start = time.perf_counter()
        (found,) = session.run(None, feeds)
        times.append(time.perf_counter() - start)
        expected = map(_ENTRY[of], np.where(numbers < ENTRIES, numbers, -1).tolist())
        np.testing.assert_array_equal(found, np.array(list(expected), found.dtype))
        # Or the next batch would be timed while it frees these strings.
        del found
    return statistics.median(times)


def serve(kind: str, of: str) -> dict[str, float]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    memory, start = anonymous_memory(), time.perf_counter()
    session = onnxruntime.InferenceSession(OUTPUT, options, ["CPUExecutionProvider"])
    return {
        "load": time.perf_counter() - start,
        "batch": _seconds_a_batch(session, kind, of, BATCH, 300),
        "single": _seconds_a_batch(session, kind, of, 1, 3000),
        "served_memory": anonymous_memory() - memory,
    }


if __name__ == "__main__":
    print(json.dumps(serve(*sys.argv[1:])))
