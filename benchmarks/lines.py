"""A chain of three 15M-entry encoders under memory-profiler, line by line."""

import numpy as np
from memory_profiler import LineProfiler, show_results

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
from benchmarks.job import OUTPUT
from benchmarks.tables import ENTRIES


def chain(names: list[str], numbers: list[float]) -> object:
    x = spoxlite.argument(spoxlite.Tensor(np.str_, ("K",)))
    y = ml.label_encoder(x, keys_strings=names, values_floats=numbers)
    y = ml.label_encoder(y, keys_floats=numbers, values_strings=names)
    y = ml.label_encoder(y, keys_strings=names, values_floats=numbers)
    spoxlite.export({"x": x}, {"y": y}, OUTPUT, progress=False)
    first = spoxlite.build({"x": x}, {"y": y})
    second = spoxlite.build({"x": x}, {"y": y})
    return first, second


if __name__ == "__main__":
    profiler = LineProfiler(backend="psutil")
    profiler(chain)([str(i) for i in range(ENTRIES)], [float(i) for i in range(ENTRIES)])
    show_results(profiler, precision=0)
