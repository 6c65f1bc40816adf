"""Nodes with subgraphs: If, Loop, Scan and SequenceMap."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from collections.abc import Sequence as Seq
from contextlib import contextmanager

from spoxlite._authoring.making import call, make_node
from spoxlite._authoring.sequence_map import as_loop, needs_loop
from spoxlite._authoring.tracing import Body, trace
from spoxlite._graph.calls import Call, resolved
from spoxlite._graph.nodes import Info, Node, Subgraph, Value, infos_of, types_of
from spoxlite._graph.ops import StandardOp
from spoxlite._inference import flow_rules
from spoxlite._inference.checks import check_form, require
from spoxlite._inference.infer import in_context
from spoxlite._types.dtypes import BOOL, INT64, STRING
from spoxlite._types.kinds import Tensor, tensor
from spoxlite.attributes import Attr
from spoxlite.errors import BadTypeError, InferenceError

Inputs = tuple[Value | None, ...]
Attrs = tuple[Attr, ...]


@contextmanager
def _checking(op: StandardOp, inputs: Inputs) -> Iterator[None]:
    """Errors of the rules get their context. Those of a callback have theirs already."""
    try:
        yield
    except (InferenceError, BadTypeError) as error:
        raise in_context(error, op, infos_of(inputs)) from None


def _checked_call(op: StandardOp, inputs: Inputs, attrs: Attrs) -> Call:
    view = Call(op, infos_of(inputs), resolved(attrs), 0)
    check_form(view)
    misfit = op.misfit(types_of(inputs))
    require(misfit is None, str(misfit))
    return view


def _node(
    op: StandardOp, inputs: Inputs, attrs: Attrs, outputs: Seq[Info], *graphs: Subgraph
) -> Node:
    require(outputs, "a subgraph must give at least one result")
    misfit = op.misfit((), [info.type for info in outputs])
    require(misfit is None, str(misfit))
    return make_node(op, inputs, attrs, outputs, graphs)


def make_if(
    op: StandardOp, inputs: Inputs, attrs: Attrs, then_branch: Body, else_branch: Body
) -> Node:
    with _checking(op, inputs):
        condition = _checked_call(op, inputs, attrs).infos[0]
        assert condition is not None
        flow_rules.check_single(condition, "cond", BOOL)
    then = trace("then_branch", then_branch, (), repeats=False)
    otherwise = trace("else_branch", else_branch, (), repeats=False)
    with _checking(op, inputs):
        return _node(
            op, inputs, attrs, flow_rules.if_outputs(condition, then, otherwise), otherwise, then
        )


def make_loop(
    op: StandardOp, inputs: Inputs, attrs: Attrs, body: Body, fixed: Seq[Tensor] | None = None
) -> Node:
    """`fixed` are the types of the counter and the condition, if not the usual ones."""
    with _checking(op, inputs):
        view = _checked_call(op, inputs, attrs)
        condition_type = flow_rules.loop_condition_type(view.info(0), view.info(1))
    fixed = fixed or [tensor(INT64, (1,)), condition_type]
    carried = [view.type(position) for position in range(2, len(inputs))]
    while True:
        # onnxruntime folds Shape of a body input, so a dimension that changes must not be declared.
        graph = trace("body", body, map(Info, [*fixed, *carried]), repeats=True)
        with _checking(op, inputs):
            widened = flow_rules.widened_carries(carried, graph)
        if widened == carried:
            break
        carried = widened
    if graph.results[0].type != fixed[1]:
        # The condition comes back in as it went out, so it must keep its shape.
        onward = call("Reshape", graph.results[0], fixed[1].shape)
        graph = graph._replace(results=(onward, *graph.results[1:]))
    kept, stacked = graph.results[: 1 + len(carried)], graph.results[1 + len(carried) :]
    graph = graph._replace(results=(*kept, *map(_own_strings, stacked)))
    with _checking(op, inputs):
        outputs = flow_rules.loop_outputs(view.info(0), view.info(1), graph)
        return _node(op, inputs, attrs, outputs, graph)


def _own_strings(value: Value) -> Value:
    """onnxruntime moves strings as it stacks them, which empties a tensor that steps share."""
    is_text = isinstance(value.type, Tensor) and value.type.dtype == STRING
    return call("Where", True, value, value) if is_text else value


def make_scan(op: StandardOp, inputs: Inputs, attrs: Attrs, body: Body) -> Node:
    with _checking(op, inputs):
        view = _checked_call(op, inputs, attrs)
        types, steps = flow_rules.scan_parameters(view)
    graph = trace("body", body, map(Info, types), repeats=True)
    with _checking(op, inputs):
        return _node(op, inputs, attrs, flow_rules.scan_outputs(view, steps, graph), graph)


def make_sequence_map(op: StandardOp, inputs: Inputs, attrs: Attrs, body: Body) -> Node:
    with _checking(op, inputs):
        _checked_call(op, inputs, attrs)
    types = flow_rules.sequence_map_parameters([value.info for value in inputs if value])
    graph = trace("body", body, map(Info, types), repeats=True)
    with _checking(op, inputs):
        node = _node(op, inputs, attrs, flow_rules.sequence_map_outputs(graph), graph)
    return as_loop(node) if needs_loop(node) else node


MAKERS: dict[str, Callable[..., Node]] = {
    "If": make_if,
    "Loop": make_loop,
    "Scan": make_scan,
    "SequenceMap": make_sequence_map,
}
