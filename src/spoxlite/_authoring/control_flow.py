"""Nodes with subgraphs: If, Loop, Scan and SequenceMap."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from collections.abc import Sequence as Seq
from contextlib import contextmanager

from spoxlite._attributes.face import resolved_by_name
from spoxlite._authoring.loops import trace_until_stable
from spoxlite._authoring.making import emit
from spoxlite._authoring.tracing import trace
from spoxlite._graph.calls import Call
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Attrs, Body, Inputs, Node, Subgraph, infos_of, types_of
from spoxlite._inference import flow_rules
from spoxlite._inference.checks import check_form, require, require_types
from spoxlite._inference.infer import in_context, with_hearsay
from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable
from spoxlite._runtime.workarounds import loadable_sequence_map, safe_to_stack
from spoxlite._types.dtypes import BOOL, INT64
from spoxlite._types.kinds import Tensor, tensor
from spoxlite.errors import BadTypeError, InferenceError

MAKERS: RuleTable[Callable[..., Node]] = RuleTable("traces its subgraphs")
"""A rule gets the operator, its inputs and attributes, and each Body as a keyword."""


@contextmanager
def checking(call: Call) -> Iterator[None]:
    """Errors of the rules get their context. Those of a callback have theirs already."""
    try:
        yield
    except (InferenceError, BadTypeError) as error:
        raise in_context(error, call.op, call.infos) from None


def checked_call(op: Op, inputs: Inputs, attrs: Attrs) -> Call:
    """The view of a node with subgraphs, if its operands and attributes are allowed."""
    call = Call(op, infos_of(inputs), resolved_by_name(attrs), output_count=0)
    with checking(call):
        check_form(call)
        require_types(op, types_of(inputs))
    return call


def by_rule(rule: Callable[..., list[Info]], call: Call, *subgraphs: Subgraph) -> Seq[Info]:
    """What a rule of `flow_rules` gives, with its hearsay."""
    with checking(call):
        proven = rule(call, *subgraphs)
    infos = list(call.infos)
    for subgraph in subgraphs:
        infos += infos_of(subgraph.parameters + subgraph.results)
    if not any(info is not None and info.hearsay for info in infos):
        return proven
    believed = [subgraph.believed for subgraph in subgraphs]
    return with_hearsay(proven, lambda: rule(call.believed, *believed))


def _checked_node(
    call: Call, inputs: Inputs, attrs: Attrs, outputs: Seq[Info], *subgraphs: Subgraph
) -> Node:
    with checking(call):
        require(outputs, "a subgraph must give at least one result")
        require_types(call.op, (), types_of(outputs))
    return emit.node(call.op, inputs, attrs, outputs, subgraphs)


@MAKERS.rule("If")
def make_if(op: Op, inputs: Inputs, attrs: Attrs, then_branch: Body, else_branch: Body) -> Node:
    """An If."""
    call = checked_call(op, inputs, attrs)
    with checking(call):
        flow_rules.check_single(call.info("cond"), "cond", BOOL)
    then = trace("then_branch", then_branch, (), repeats=False)
    otherwise = trace("else_branch", else_branch, (), repeats=False)
    outputs = by_rule(flow_rules.if_outputs, call, then, otherwise)
    return _checked_node(call, inputs, attrs, outputs, otherwise, then)


@MAKERS.rule("Loop")
def make_loop(
    op: Op, inputs: Inputs, attrs: Attrs, body: Body, controls: tuple[Tensor, Tensor] | None = None
) -> Node:
    """A Loop. `controls` are the types of the counter and the condition, if not the usual."""
    call = checked_call(op, inputs, attrs)
    with checking(call):
        usual_controls = tensor(INT64, (1,)), flow_rules.loop_condition_type(call)
    counter_type, condition_type = controls or usual_controls
    fixed = [Info(counter_type), Info(condition_type)]
    graph = trace_until_stable(
        [(info or Info(None)).without_entries() for info in call.infos[2:]],
        trace=lambda carried: trace("body", body, [*fixed, *carried], repeats=True),
        widened_by=lambda traced: by_rule(flow_rules.widened_carries, call, traced),
    )

    condition, *results = graph.results
    if condition.type != condition_type:
        # The condition comes back in as it went out, so it must keep its shape.
        condition = emit("Reshape", condition, condition_type.shape)
    carried_count = len(inputs[2:])
    stacked = [safe_to_stack(emit, result) for result in results[carried_count:]]
    graph = graph._replace(results=(condition, *results[:carried_count], *stacked))
    return _checked_node(call, inputs, attrs, by_rule(flow_rules.loop_outputs, call, graph), graph)


@MAKERS.rule("Scan")
def make_scan(op: Op, inputs: Inputs, attrs: Attrs, body: Body) -> Node:
    """A Scan."""
    call = checked_call(op, inputs, attrs)
    graph = trace("body", body, by_rule(flow_rules.scan_parameters, call), repeats=True)
    return _checked_node(call, inputs, attrs, by_rule(flow_rules.scan_outputs, call, graph), graph)


@MAKERS.rule("SequenceMap")
def make_sequence_map(op: Op, inputs: Inputs, attrs: Attrs, body: Body) -> Node:
    """A SequenceMap, or a Loop that does the same."""
    call = checked_call(op, inputs, attrs)
    graph = trace("body", body, by_rule(flow_rules.sequence_map_parameters, call), repeats=True)
    outputs = by_rule(flow_rules.sequence_map_outputs, call, graph)
    return loadable_sequence_map(emit, _checked_node(call, inputs, attrs, outputs, graph))
