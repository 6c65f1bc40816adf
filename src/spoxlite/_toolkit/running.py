"""`run` and `check_runtime`: a graph in the installed onnxruntime."""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence as Seq
from typing import TYPE_CHECKING, Any, overload

from spoxlite._authoring.building import plan_model
from spoxlite._authoring.var import Var, checked_value, checked_values
from spoxlite._lowering.lower import lower
from spoxlite._lowering.plan import Options
from spoxlite._ops.operators import ARGUMENT
from spoxlite._payloads.arrays import to_tensor
from spoxlite._runtime.diagnosis import diagnosed
from spoxlite._runtime.sessions import Provider, SessionSettings, onnxruntime, run_plan, session
from spoxlite._types.algebra import compatible
from spoxlite._types.dtypes import INT64
from spoxlite._types.kinds import Map, Optional, Sequence, Type
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError, BadValueError

if TYPE_CHECKING:
    from onnxruntime import SessionOptions


@overload
def run(
    outputs: Var,
    feeds: Mapping[Var, object] | None = None,
    *,
    providers: Seq[Provider] | None = None,
    session_options: SessionOptions | None = None,
) -> Any: ...
@overload
def run(
    outputs: Seq[Var],
    feeds: Mapping[Var, object] | None = None,
    *,
    providers: Seq[Provider] | None = None,
    session_options: SessionOptions | None = None,
) -> list[Any]: ...
def run(
    outputs: Var | Seq[Var],
    feeds: Mapping[Var, object] | None = None,
    *,
    providers: Seq[Provider] | None = None,
    session_options: SessionOptions | None = None,
) -> Any:
    """Evaluate one Var, or a list of them, in onnxruntime.

    `feeds` maps argument Vars to data, which is converted to each argument's dtype.
    """
    onnxruntime()
    values = checked_values([outputs] if isinstance(outputs, Var) else outputs, "run: outputs")
    if not isinstance(feeds, Mapping | None):
        raise BadTypeError(f"run: feeds must be a dict from arguments to data, not {show(feeds)}.")
    inputs, data = {}, {}
    for position, (var, given) in enumerate((feeds or {}).items()):
        value = checked_value(var, "run: each key of feeds")
        if value.node.op is not ARGUMENT:
            raise BadTypeError(
                f"run: a key of feeds comes from {value.node.op.name}, not `argument`."
            )
        inputs[f"input{position}"] = value
        data[f"input{position}"] = _feed(given, var.unwrap_type(), f"run: the feed for {var.type}")
    if not values:
        return []
    results = {f"output{position}": value for position, value in enumerate(values)}
    plan = lower(inputs, results, Options(drop_unused_inputs=True))
    settings = SessionSettings(providers, session_options)
    with diagnosed(plan, settings):
        found = run_plan(plan, data, settings)
    return found[0] if isinstance(outputs, Var) else found


def _feed(given: Any, typ: Type, what: str) -> object:
    if isinstance(typ, Optional):
        return None if given is None else _feed(given, typ.elem_type, what)
    if isinstance(typ, Sequence):
        return [_feed(item, typ.elem_type, what) for item in given]
    if isinstance(typ, Map):
        return dict(given)
    dtype = typ.unwrap_tensor().dtype
    data = to_tensor(given, what, dtype, hold=True, times=dtype == INT64)
    if not compatible(data.type, typ):
        raise BadValueError(f"{what} has shape {data.shape}.")
    return data.array()


def check_runtime(
    inputs: Mapping[str, Var],
    outputs: Mapping[str, Var],
    *,
    providers: Seq[Provider] | None = None,
    session_options: SessionOptions | None = None,
    drop_unused_inputs: bool = False,
    opset: int | Mapping[str, int] | None = None,
    ir_version: int | None = None,
    name: str = "main",
    doc: str | None = None,
    metadata: Mapping[str, str] | None = None,
    source_lines: bool = False,
) -> None:
    """Raise RunError if the installed onnxruntime cannot load the model that `build` gives.

    The error names each operator at fault, its types, and the line that made it.
    """
    onnxruntime()
    options = Options(drop_unused_inputs, opset, ir_version, name, doc, metadata, source_lines)
    plan = plan_model(inputs, outputs, options)
    settings = SessionSettings(providers, session_options)
    with diagnosed(plan, settings), session(plan, settings):
        pass
