"""Nodes with subgraphs: If, Loop, Scan and SequenceMap."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from collections.abc import Sequence as Seq
from contextlib import contextmanager

from spoxlite._attributes.face import resolved_by_name
from spoxlite._authoring.making import emit
from spoxlite._authoring.tracing import trace
from spoxlite._graph.calls import Call
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Attrs, Body, Inputs, Node, Subgraph, infos_of, types_of
from spoxlite._inference import flow_rules
from spoxlite._inference.checks import check_form, require, require_types
from spoxlite._inference.infer import in_context
from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable
from spoxlite._runtime.workarounds import loadable_sequence_map, safe_to_stack
from spoxlite._types.dtypes import BOOL, INT64
from spoxlite._types.kinds import Tensor, tensor
from spoxlite.errors import BadTypeError, InferenceError

MAKERS: RuleTable[Callable[..., Node]] = RuleTable("traces its subgraphs")
"""A rule gets the operator, its inputs and attributes, and each Body as a keyword."""


@contextmanager
def _checking(op: Op, inputs: Inputs) -> Iterator[None]:
    """Errors of the rules get their context. Those of a callback have theirs already."""
    try:
        yield
    except (InferenceError, BadTypeError) as error:
        raise in_context(error, op, infos_of(inputs)) from None


def _checked_call(op: Op, inputs: Inputs, attrs: Attrs) -> Call:
    call = Call(op, infos_of(inputs), resolved_by_name(attrs), output_count=0)
    check_form(call)
    require_types(op, types_of(inputs))
    return call


def _checked_node(
    op: Op, inputs: Inputs, attrs: Attrs, outputs: Seq[Info], *subgraphs: Subgraph
) -> Node:
    require(outputs, "a subgraph must give at least one result")
    require_types(op, (), types_of(outputs))
    return emit.node(op, inputs, attrs, outputs, subgraphs)


@MAKERS.rule("If")
def make_if(op: Op, inputs: Inputs, attrs: Attrs, then_branch: Body, else_branch: Body) -> Node:
    """An If."""
    with _checking(op, inputs):
        condition = _checked_call(op, inputs, attrs).info("cond")
        assert condition is not None
        flow_rules.check_single(condition, "cond", BOOL)
    then = trace("then_branch", then_branch, (), repeats=False)
    otherwise = trace("else_branch", else_branch, (), repeats=False)
    with _checking(op, inputs):
        outputs = flow_rules.if_outputs(condition, then, otherwise)
        return _checked_node(op, inputs, attrs, outputs, otherwise, then)


@MAKERS.rule("Loop")
def make_loop(
    op: Op, inputs: Inputs, attrs: Attrs, body: Body, controls: tuple[Tensor, Tensor] | None = None
) -> Node:
    """A Loop. `controls` are the types of the counter and the condition, if not the usual."""
    with _checking(op, inputs):
        call = _checked_call(op, inputs, attrs)
        usual_controls = tensor(INT64, (1,)), flow_rules.loop_condition_type(call)
    counter_type, condition_type = controls or usual_controls

    # A body's declared inputs must hold at every step, so it is traced until they do.
    carried = types_of(inputs[2:])
    while True:
        graph = trace(
            "body", body, map(Info, [counter_type, condition_type, *carried]), repeats=True
        )
        with _checking(op, inputs):
            widened = flow_rules.widened_carries(carried, graph)
        if widened == carried:
            break
        carried = widened

    condition, *results = graph.results
    if condition.type != condition_type:
        # The condition comes back in as it went out, so it must keep its shape.
        condition = emit("Reshape", condition, condition_type.shape)
    stacked = [safe_to_stack(emit, result) for result in results[len(carried) :]]
    graph = graph._replace(results=(condition, *results[: len(carried)], *stacked))
    with _checking(op, inputs):
        return _checked_node(op, inputs, attrs, flow_rules.loop_outputs(call, graph), graph)


@MAKERS.rule("Scan")
def make_scan(op: Op, inputs: Inputs, attrs: Attrs, body: Body) -> Node:
    """A Scan."""
    with _checking(op, inputs):
        call = _checked_call(op, inputs, attrs)
        step = flow_rules.scan_step(call)
    graph = trace("body", body, map(Info, step.parameters), repeats=True)
    with _checking(op, inputs):
        outputs = flow_rules.scan_outputs(call, step.repeats, graph)
        return _checked_node(op, inputs, attrs, outputs, graph)


@MAKERS.rule("SequenceMap")
def make_sequence_map(op: Op, inputs: Inputs, attrs: Attrs, body: Body) -> Node:
    """A SequenceMap, or a Loop that does the same."""
    with _checking(op, inputs):
        types = flow_rules.sequence_map_parameters(_checked_call(op, inputs, attrs))
    graph = trace("body", body, map(Info, types), repeats=True)
    with _checking(op, inputs):
        node = _checked_node(op, inputs, attrs, flow_rules.sequence_map_outputs(graph), graph)
    return loadable_sequence_map(emit, node)
