"""Export a label encoder of 15 million entries. Give a path to keep the file."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml


def main(path: Path, count: int = 15_000_000) -> None:
    keys, values = [str(i) for i in range(count)], [float(i) for i in range(count)]
    s = spoxlite.argument(spoxlite.Tensor(np.str_, ("K",)))

    start = time.perf_counter()
    y = ml.label_encoder(s, keys_strings=keys, values_floats=values)
    spoxlite.export({"s": s}, {"y": y}, path)
    seconds = time.perf_counter() - start

    print(f"{count:,} entries exported in {seconds:.2f} s: {path.stat().st_size / 2**20:.0f} MiB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]) if sys.argv[1:] else Path(folder, "encoder.onnx"))
