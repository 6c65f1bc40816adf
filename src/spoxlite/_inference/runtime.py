"""Loading and running a plan in onnxruntime, which is an optional dependency."""

from __future__ import annotations

import ctypes
import importlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spoxlite._lowering.plan import ModelPlan
from spoxlite._output.limits import MESSAGE_LIMIT
from spoxlite._output.save import save
from spoxlite._output.stream import ModelWriter
from spoxlite._payloads import wire
from spoxlite._payloads.tensors import TensorData, raw_size
from spoxlite._types.dtypes import CODE_OF_DTYPE, DTYPE_OF_CODE
from spoxlite.errors import MissingDependencyError, RunError


def onnxruntime() -> Any:
    try:
        return importlib.import_module("onnxruntime")
    except ImportError:
        raise MissingDependencyError(
            "This needs onnxruntime. Install the extra: pip install 'spoxlite[onnxruntime]'."
        ) from None


@contextmanager
def session(plan: ModelPlan, providers: Any = None, options: Any = None) -> Iterator[Any]:
    ort = onnxruntime()
    if options is None:
        options = ort.SessionOptions()
        # Failures are raised; they need not be logged too.
        options.log_severity_level = 4
    providers = providers or ["CPUExecutionProvider"]
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    if not set(names) & set(available := ort.get_available_providers()):
        # It would fall back to the CPU, and a check would then pass for the wrong provider.
        raise RunError(f"onnxruntime has none of the providers {names}. It has {available}.")
    pieces = ModelWriter(plan).pieces()
    if wire.size_of(pieces) <= MESSAGE_LIMIT:
        yield ort.InferenceSession(wire.joined(pieces), options, providers)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model.onnx")
        save(plan, path, external_data=True, progress=False)
        yield ort.InferenceSession(path, options, providers)


def as_feed(value: Any) -> Any:
    """Runtimes take text as arrays of objects."""
    if isinstance(value, list):
        return [as_feed(item) for item in value]
    return (
        value.astype(object) if isinstance(value, np.ndarray) and value.dtype.kind == "U" else value
    )


def run_on_bytes(loaded: Any, feeds: dict[str, Any]) -> list[Any]:
    """Run on numeric tensors of dtypes that onnxruntime's Python interface does not convert."""
    values = {}
    for name, array in feeds.items():
        value = onnxruntime().OrtValue.ortvalue_from_shape_and_type(
            array.shape, CODE_OF_DTYPE[array.dtype]
        )
        raw = b"".join(TensorData(array.dtype, array.shape, array).raw_blocks())
        ctypes.memmove(value.data_ptr(), raw, len(raw))
        values[name] = value
    results = []
    for value in loaded.run_with_ort_values(None, values):
        dtype, shape = DTYPE_OF_CODE[value.element_type()], tuple(value.shape())
        if dtype.kind == "U":
            results.append(value.numpy())
            continue
        size = raw_size(dtype, int(np.prod(shape)))
        raw = ctypes.string_at(value.data_ptr(), size) if size else b""
        results.append(TensorData(dtype, shape, raw).array().copy())
    return results
