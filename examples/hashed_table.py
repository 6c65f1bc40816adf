"""Serve a table of 15 million entries that loads at once. Give a path to keep its files."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

import spoxlite


def export(path: Path, count: int) -> None:
    keys, values = [str(i) for i in range(count)], np.arange(count, dtype=np.float32)
    s = spoxlite.argument(spoxlite.Tensor(np.str_, ("K",)))

    start = time.perf_counter()
    table = spoxlite.Table(keys, values, name="numbers", layout="hashed")
    spoxlite.export({"s": s}, {"y": spoxlite.lookup(s, table, default=-1)}, path)
    print(f"{count:,} entries hashed and exported in {time.perf_counter() - start:.1f} s.")


def main(path: Path, count: int = 15_000_000) -> None:
    export(path, count)

    start = time.perf_counter()
    session = onnxruntime.InferenceSession(path)
    seconds = time.perf_counter() - start

    asked = np.random.default_rng(0).integers(0, 2 * count, 10_000)
    (found,) = session.run(None, {"s": asked.astype(str)})
    np.testing.assert_array_equal(found, np.where(asked < count, asked, -1))
    print(f"onnxruntime loaded them in {seconds:.3f} s, and got {len(asked):,} queries right.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]) if sys.argv[1:] else Path(folder, "hashed.onnx"))
