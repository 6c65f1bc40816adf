"""Nodes with subgraphs: If, Loop, Scan and SequenceMap."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from collections.abc import Sequence as Seq
from contextlib import contextmanager
from functools import partial

from spoxlite._attributes.face import resolved_by_name
from spoxlite._graph.calls import Call
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import (
    Attrs,
    Body,
    Inputs,
    NodeRecord,
    SubgraphRecord,
    Value,
    infos_of,
    types_of,
)
from spoxlite._inference import flow_rules
from spoxlite._inference.checks import check_form, require, require_types
from spoxlite._inference.infer import in_context, with_hearsay
from spoxlite._making.context import REGION, emit, setting
from spoxlite._making.loops import trace_until_stable
from spoxlite._making.tracing import Tracer, region_in, trace_body
from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable
from spoxlite._types.algebra import shape_within
from spoxlite._types.dtypes import BOOL, INT64, STRING
from spoxlite._types.kinds import Tensor, tensor
from spoxlite.errors import BadTypeError, InferenceError

MAKERS: RuleTable[Callable[..., NodeRecord]] = RuleTable("traces its subgraphs")
"""A rule gets the operator, its inputs and attributes, and a Tracer for each subgraph."""


def make(op: Op, inputs: Inputs, attrs: Attrs, **tracers: Tracer) -> NodeRecord:
    """A checked and typed If, Loop, Scan or SequenceMap."""
    maker = MAKERS.find(op)
    assert maker is not None
    return maker(op, inputs, attrs, **tracers)


def make_from_bodies(op: Op, inputs: Inputs, attrs: Attrs, **bodies: Body) -> NodeRecord:
    """The same from callbacks."""
    tracers = {name: partial(trace_body, name, bodies[name], region_in(op)) for name in bodies}
    return make(op, inputs, attrs, **tracers)


@contextmanager
def _checking(call: Call) -> Iterator[None]:
    """Errors of the rules get their context. Those of a callback have theirs already."""
    try:
        yield
    except (InferenceError, BadTypeError) as error:
        raise in_context(error, call.op, call.infos) from None


def _checked_call(op: Op, inputs: Inputs, attrs: Attrs) -> Call:
    """The view of a node with subgraphs, if its operands and attributes are allowed."""
    call = Call(op, infos_of(inputs), resolved_by_name(attrs), output_count=0)
    with _checking(call):
        check_form(call)
        require_types(op, types_of(inputs))
    return call


def _by_rule(rule: Callable[..., list[Info]], call: Call, *subgraphs: SubgraphRecord) -> Seq[Info]:
    """What a rule of `flow_rules` gives, with its hearsay."""
    with _checking(call):
        proven = rule(call, *subgraphs)
    infos = list(call.infos)
    for subgraph in subgraphs:
        infos += infos_of(subgraph.parameters + subgraph.results)
    if not any(info is not None and info.hearsay for info in infos):
        return proven
    believed = [subgraph.believed for subgraph in subgraphs]
    return with_hearsay(proven, lambda: rule(call.believed, *believed))


def _checked_node(
    call: Call, inputs: Inputs, attrs: Attrs, outputs: Seq[Info], *subgraphs: SubgraphRecord
) -> NodeRecord:
    with _checking(call):
        require(outputs, "a subgraph must give at least one result")
        require_types(call.op, (), types_of(outputs))
    return emit.node(call.op, inputs, attrs, outputs, subgraphs)


@MAKERS.rule("If")
def _if(
    op: Op, inputs: Inputs, attrs: Attrs, then_branch: Tracer, else_branch: Tracer
) -> NodeRecord:
    call = _checked_call(op, inputs, attrs)
    with _checking(call):
        flow_rules.check_single(call.info("cond"), "cond", BOOL)
    then, otherwise = then_branch(()), else_branch(())
    outputs = _by_rule(flow_rules.if_outputs, call, then, otherwise)
    return _checked_node(call, inputs, attrs, outputs, otherwise, then)


@MAKERS.rule("Loop")
def _loop(op: Op, inputs: Inputs, attrs: Attrs, body: Tracer) -> NodeRecord:
    """The Tracer may give the counter and the condition other ranks than those asked for."""
    call = _checked_call(op, inputs, attrs)
    with _checking(call):
        controls = [Info(tensor(INT64, (1,))), Info(flow_rules.loop_condition_type(call))]
    graph = trace_until_stable(
        [(info or Info(None)).without_entries() for info in call.infos[2:]],
        trace=lambda carried: body([*controls, *carried]),
        widened_by=lambda traced: _by_rule(flow_rules.widened_carries, call, traced),
    )

    condition, *results = graph.results
    condition_type, carried_count = graph.parameters[1].type, len(inputs[2:])
    with setting(REGION, graph.region):
        if condition.type != condition_type:
            # The condition comes back in as it went out, so it must keep its shape.
            condition = emit("Reshape", condition, shape_within(condition_type))
        stacked = map(_safe_to_stack, results[carried_count:])
        graph = graph._replace(results=(condition, *results[:carried_count], *stacked))
    return _checked_node(call, inputs, attrs, _by_rule(flow_rules.loop_outputs, call, graph), graph)


def _safe_to_stack(value: Value) -> Value:
    """onnxruntime 1.32 moves strings as it stacks them, which empties a tensor that steps share."""
    choices = {each.identity for each in value.node.inputs[1:] if each}
    is_fresh = value.node.op.is_a("Where") and len(choices) == 1
    if isinstance(value.type, Tensor) and value.dtype == STRING and not is_fresh:
        return emit("Where", True, value, value)
    return value


@MAKERS.rule("Scan")
def _scan(op: Op, inputs: Inputs, attrs: Attrs, body: Tracer) -> NodeRecord:
    call = _checked_call(op, inputs, attrs)
    graph = body(_by_rule(flow_rules.scan_parameters, call))
    return _checked_node(call, inputs, attrs, _by_rule(flow_rules.scan_outputs, call, graph), graph)


def make_sequence_map(op: Op, inputs: Inputs, attrs: Attrs, body: Tracer) -> NodeRecord:
    """A SequenceMap as it is written. Its rule, which may make a Loop of it, needs the copier."""
    call = _checked_call(op, inputs, attrs)
    graph = body(_by_rule(flow_rules.sequence_map_parameters, call))
    outputs = _by_rule(flow_rules.sequence_map_outputs, call, graph)
    return _checked_node(call, inputs, attrs, outputs, graph)
