"""A job that makes a hashed Table from a Parquet file, and loads it in a fresh process."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.job import OUTPUT, Afterwards, Work

SOURCE = Path("table.parquet")
_GROUP = 1 << 20


def _write_source(count: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema({"key": pa.int64(), "value": pa.float32()})
    with pq.ParquetWriter(SOURCE, schema) as writer:
        for start in range(0, count, _GROUP):
            numbers = np.arange(start, min(start + _GROUP, count))
            writer.write(pa.record_batch([numbers * 7919, np.float32(numbers)], schema=schema))
    # Memory that the reader could reuse would not count towards its peak.
    pa.default_memory_pool().release_unused()


def table(count: str) -> Work:
    import pyarrow.parquet as pq

    import spoxlite

    _write_source(int(count))
    x = spoxlite.argument(spoxlite.Tensor(np.int64, ("N",)))

    def work() -> Afterwards:
        batches = pq.ParquetFile(SOURCE).iter_batches()
        table = spoxlite.Table.from_frame(batches, key="key", values="value", layout="hashed")
        y = spoxlite.lookup(x, table, default=-1)
        spoxlite.export({"x": x}, {"y": y}, OUTPUT, progress=False)
        command = [sys.executable, "-m", "benchmarks.scale", count]
        return Afterwards(lambda: json.loads(subprocess.check_output(command)), kept=y)

    return work


def serve(count: int) -> dict[str, float]:
    import onnxruntime

    start = time.perf_counter()
    session = onnxruntime.InferenceSession(OUTPUT, providers=["CPUExecutionProvider"])
    seconds = time.perf_counter() - start
    numbers = np.random.default_rng(0).integers(0, 2 * count, 100_000)
    (found,) = session.run(None, {"x": numbers * 7919})
    np.testing.assert_array_equal(found, np.where(numbers < count, numbers, -1).astype(np.float32))
    # A target is a ratio, so the load's is to one second.
    return {"start": seconds, "second": 1}


if __name__ == "__main__":
    print(json.dumps(serve(int(sys.argv[1]))))
