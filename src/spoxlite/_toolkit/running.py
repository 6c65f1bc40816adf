"""`run` and `check_runtime`: a graph in the installed onnxruntime."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from collections.abc import Sequence as Seq
from typing import Any, overload

from spoxlite._authoring.building import plan_model
from spoxlite._authoring.var import Var, checked_value, checked_values
from spoxlite._graph.calls import describe_operands
from spoxlite._graph.nodes import FunctionOp, Node, infos_of
from spoxlite._graph.ops import ARGUMENT, domain_name
from spoxlite._inference import runtime
from spoxlite._lowering.isolate import isolate
from spoxlite._lowering.lower import lower
from spoxlite._lowering.plan import ModelPlan, Options, Step
from spoxlite._payloads.arrays import to_tensor
from spoxlite._types.algebra import compatible
from spoxlite._types.kinds import Map, Optional, Sequence, Tensor, Type
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadTypeError, BadValueError, BuildError, RunError, SpoxliteError

_MOST_CULPRITS = 3


@overload
def run(
    outputs: Var,
    feeds: Mapping[Var, Any] | None = None,
    *,
    providers: Any = None,
    session_options: Any = None,
) -> Any: ...
@overload
def run(
    outputs: Seq[Var],
    feeds: Mapping[Var, Any] | None = None,
    *,
    providers: Any = None,
    session_options: Any = None,
) -> list[Any]: ...
def run(
    outputs: Var | Seq[Var],
    feeds: Mapping[Var, Any] | None = None,
    *,
    providers: Any = None,
    session_options: Any = None,
) -> Any:
    """Evaluate one Var, or a list of them, in onnxruntime.

    `feeds` maps argument Vars to data, which is converted to each argument's dtype.
    """
    runtime.onnxruntime()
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
    try:
        with runtime.session(plan, providers, session_options) as session:
            found = _evaluate(session, plan, {name: data[name] for name, _ in plan.graph.inputs})
    except SpoxliteError:
        raise
    except Exception as error:
        raise _diagnose(plan, error, providers, session_options) from None
    return found[0] if isinstance(outputs, Var) else found


def _feed(given: Any, typ: Type, what: str) -> Any:
    if isinstance(typ, Optional):
        return None if given is None else _feed(given, typ.elem_type, what)
    if isinstance(typ, Sequence):
        return [_feed(item, typ.elem_type, what) for item in given]
    if isinstance(typ, Map):
        return dict(given)
    data = to_tensor(given, what, typ.unwrap_tensor().dtype, hold=True)
    if not compatible(data.type, typ):
        raise BadValueError(f"{what} has shape {data.shape}.")
    return runtime.as_feed(data.array())


def _is_foreign(typ: Type | None) -> bool:
    """Whether onnxruntime's Python interface lacks the dtype, as it does all of ml_dtypes."""
    return isinstance(typ, Tensor) and typ.dtype.isbuiltin == 2


def _evaluate(session: Any, plan: ModelPlan, feeds: dict[str, Any]) -> list[Any]:
    if not any(_is_foreign(typ) for _, typ in plan.graph.inputs + plan.graph.outputs):
        return list(session.run(None, feeds))
    return runtime.run_on_bytes(session, feeds)


def check_runtime(
    inputs: Mapping[str, Var],
    outputs: Mapping[str, Var],
    *,
    providers: Any = None,
    session_options: Any = None,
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
    runtime.onnxruntime()
    options = Options(drop_unused_inputs, opset, ir_version, name, doc, metadata, source_lines)
    plan = plan_model(inputs, outputs, options)
    if (error := _load_error(plan, providers, session_options)) is not None:
        raise _diagnose(plan, error, providers, session_options)


def _load_error(plan: ModelPlan, providers: Any, session_options: Any) -> Exception | None:
    try:
        with runtime.session(plan, providers, session_options):
            return None
    except SpoxliteError:
        raise
    except Exception as error:
        # onnxruntime's errors have no common base.
        return error


def _diagnose(plan: ModelPlan, error: Exception, providers: Any, session_options: Any) -> RunError:
    """Find the nodes behind an error: by name if it has one, else by loading each alone."""
    words = " ".join(str(error).split())
    steps = list(plan.all_steps())
    culprits = [step.node for step in steps if f"'{step.name}'" in words and step.op_type in words]
    # Each function numbers its own nodes, and an error in a subgraph names its owner too.
    culprits = [node for node in culprits if not node.subgraphs] or culprits
    if len(culprits) != 1:
        culprits = _failing_alone(steps, providers, session_options) or culprits
    lines = [f"onnxruntime {runtime.onnxruntime().__version__} cannot run the graph."]
    for node in culprits[:_MOST_CULPRITS]:
        operands = describe_operands(node.op, infos_of(node.inputs))
        results = shorten(", ".join(str(info.type) for info in node.outputs), 100)
        version = f"{domain_name(node.op.domain)} {node.op.version}"
        lines.append(f"  {node.op.name} ({version}) at {node.place}. {operands} -> {results}")
    return RunError("\n".join([*lines, f"It says: {shorten(words, 400)}"]))


def _failing_alone(steps: list[Step], providers: Any, session_options: Any) -> list[Node]:
    tried: set[Hashable] = set()
    failing: list[Node] = []
    # The newest operators come first: if the opset itself is refused, they raised it.
    for step in sorted(steps, key=lambda step: -step.node.op.version):
        node = step.node
        kind = (node.op, *(v and v.type for v in node.inputs), *(attr._key for attr in node.attrs))
        if (
            kind in tried
            or node.subgraphs
            or isinstance(node.op, FunctionOp)
            or node.is_a("Constant")
        ):
            continue
        tried.add(kind)
        try:
            alone, _ = isolate(node, [i for i, name in enumerate(step.outputs) if name])
        except BuildError:
            continue
        if _load_error(alone, providers, session_options) is not None:
            failing.append(node)
        if len(failing) == _MOST_CULPRITS:
            break
    return failing
