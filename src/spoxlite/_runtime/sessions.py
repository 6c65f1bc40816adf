"""Loading and running a plan in onnxruntime, which is an optional dependency."""

from __future__ import annotations

import copy
import ctypes
import importlib
import math
import tempfile
from collections.abc import Iterator, Mapping
from collections.abc import Sequence as Seq
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from spoxlite._lowering.plan import Declaration, ModelPlan
from spoxlite._output.limits import MESSAGE_LIMIT
from spoxlite._output.save import save
from spoxlite._output.stream import ModelWriter
from spoxlite._payloads import wire
from spoxlite._payloads.tensors import TensorData, raw_size
from spoxlite._runtime.workarounds import WRITES_TO_OPERANDS
from spoxlite._types.dtypes import CODE_OF_DTYPE, DTYPE_OF_CODE, STRING, Array
from spoxlite._types.kinds import Tensor, Type
from spoxlite.errors import MissingDependencyError, RunError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, OrtValue, SessionOptions

Provider: TypeAlias = str | tuple[str, Mapping[str, object]]
"""An execution provider's name, alone or with its options."""


class SessionSettings(NamedTuple):
    """What the user asks of onnxruntime."""

    providers: Seq[Provider] | None = None
    options: SessionOptions | None = None
    optimize: bool = True
    """Whether it may rewrite the graph, when there are no `options`."""


def onnxruntime() -> ModuleType:
    """The module, or an error that says how to get it."""
    try:
        return importlib.import_module("onnxruntime")
    except ImportError:
        raise MissingDependencyError(
            "This needs onnxruntime. Install the extra: pip install 'spoxlite[onnxruntime]'."
        ) from None


@contextmanager
def session(plan: ModelPlan, settings: SessionSettings) -> Iterator[InferenceSession]:
    """The plan, loaded. One that is too large for a message lies in a file meanwhile."""
    ort = onnxruntime()
    providers, options = _checked_providers(settings.providers), settings.options
    if options is None:
        options = ort.SessionOptions()
        # Failures are raised; they need not be logged too.
        options.log_severity_level = 4
        if not settings.optimize:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    pieces = ModelWriter(plan).pieces()
    if wire.size_of(pieces) <= MESSAGE_LIMIT:
        yield ort.InferenceSession(wire.joined(pieces), options, providers)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model.onnx")
        save(plan, path, external_data=True, progress=False)
        yield ort.InferenceSession(path, options, providers)


class Intake(NamedTuple):
    """What a session of a plan takes."""

    inputs: list[Declaration]
    with_default: frozenset[str]
    writes_to_feeds: bool

    @staticmethod
    def of(plan: ModelPlan) -> Intake:
        """It holds no part of the graph."""
        writes = any(WRITES_TO_OPERANDS.find(step.node.op) for step in plan.all_steps())
        with_default = frozenset(name for name, _ in plan.graph.initializers)
        return Intake(plan.graph.inputs, with_default, writes)

    def feeds(self, data: Mapping[str, object]) -> dict[str, Any]:
        """The data as onnxruntime takes it. That for other inputs is passed over."""
        given = {name: as_feed(data[name]) for name, _ in self.inputs if name in data}
        if self.writes_to_feeds:
            # All of them, since Reshape and its kin hand on the very memory that they are fed.
            # Each alone, since one array may be fed twice.
            return {name: copy.deepcopy(each) for name, each in given.items()}
        return given


def run_plan(
    plan: ModelPlan, feeds: Mapping[str, object], settings: SessionSettings
) -> list[object]:
    """The plan's outputs. Feeds for inputs that it has dropped are passed over."""
    graph = plan.graph
    given = Intake.of(plan).feeds(feeds)
    with session(plan, settings) as loaded:
        if not any(_is_foreign(typ) for _, typ in graph.inputs + graph.outputs):
            return list(loaded.run(None, given))
        raw_feeds = {name: _to_ort_value(np.asarray(array)) for name, array in given.items()}
        return [_from_ort_value(value) for value in loaded.run_with_ort_values(None, raw_feeds)]


def as_feed(value: object) -> object:
    """Runtimes take text as arrays of objects."""
    if isinstance(value, list):
        return [as_feed(item) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        return value.astype(object)
    return value


def _checked_providers(asked: Seq[Provider] | None) -> Seq[Provider]:
    providers = asked or ["CPUExecutionProvider"]
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    available = onnxruntime().get_available_providers()
    if set(names).isdisjoint(available):
        # It would fall back to the CPU, and a check would then pass for the wrong provider.
        raise RunError(f"onnxruntime has none of the providers {names}. It has {available}.")
    return providers


def _is_foreign(typ: Type | None) -> bool:
    """Whether onnxruntime's Python interface lacks the dtype, as it does all of ml_dtypes."""
    return isinstance(typ, Tensor) and typ.dtype.isbuiltin == 2


def _to_ort_value(array: Array) -> OrtValue:
    element_type = CODE_OF_DTYPE[array.dtype]
    value = onnxruntime().OrtValue.ortvalue_from_shape_and_type(array.shape, element_type)
    raw = b"".join(TensorData(array.dtype, array.shape, array).raw_blocks())
    ctypes.memmove(value.data_ptr(), raw, len(raw))
    return value


def _from_ort_value(value: OrtValue) -> Array:
    dtype, shape = DTYPE_OF_CODE[value.element_type()], tuple(value.shape())
    if dtype == STRING:
        return np.asarray(value.numpy())
    size = raw_size(dtype, math.prod(shape))
    raw = ctypes.string_at(value.data_ptr(), size) if size else b""
    return TensorData(dtype, shape, raw).array().copy()
