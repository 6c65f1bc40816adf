"""The types of a node's outputs and parameters, once its operands are others."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence as Seq
from typing import cast

from spoxlite._authoring.control_flow import MAKERS, by_rule, checked_call, checking
from spoxlite._authoring.custom import TYPE_RULE
from spoxlite._authoring.editing.drift import Drift
from spoxlite._authoring.loops import either, ranks_only
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Inputs, Node, Subgraph, infos_of
from spoxlite._inference import flow_rules
from spoxlite._inference.infer import can_infer, infer
from spoxlite._ops.rules import RuleTable
from spoxlite._types.algebra import same_elements, shape_within, with_shape, without_lengths
from spoxlite._types.dtypes import BOOL
from spoxlite._types.kinds import Type

_PARAMETERS: RuleTable[Callable[..., list[Info]]] = RuleTable("gives its body's parameters")
_PARAMETERS.add(flow_rules.scan_parameters, "Scan")
_PARAMETERS.add(flow_rules.sequence_map_parameters, "SequenceMap")

_OUTPUTS: RuleTable[Callable[..., list[Info]]] = RuleTable("gives its outputs from its subgraphs")
_OUTPUTS.add(flow_rules.if_outputs, "If")
_OUTPUTS.add(flow_rules.loop_outputs, "Loop")
_OUTPUTS.add(flow_rules.scan_outputs, "Scan")
_OUTPUTS.add(flow_rules.sequence_map_outputs, "SequenceMap")


def are_alike(old: Info | None, new: Info | None) -> bool:
    """Whether inference cannot tell the two apart."""
    if old is None or new is None or old is new:
        return old is new
    return old.key == new.key and old.entries == new.entries


def new_outputs(old: Node, inputs: Inputs, subgraphs: Seq[Subgraph], drift: Drift) -> Seq[Info]:
    """Raises as the operator's function would, if the operands do not fit."""
    has_same_operands = all(map(are_alike, infos_of(old.inputs), infos_of(inputs)))
    if has_same_operands and drift.is_none and not subgraphs:
        return old.outputs
    if MAKERS.find(old.op) is not None:
        outputs = _of_control_flow(old, inputs, subgraphs)
    elif can_infer(old.op) and not subgraphs:
        outputs = infer(old.op, inputs, old.attrs, len(old.outputs)).outputs
    elif (rule := (old.computed or {}).get(TYPE_RULE)) is not None:
        return cast(Callable[[Inputs], list[Info]], rule)(inputs)
    else:
        outputs = [_as_stated(info, drift) for info in old.outputs]
    return list(map(drift.heard, outputs, old.outputs))


def _as_stated(info: Info, drift: Drift) -> Info:
    return info if info.is_absent else Info(drift.shape_of(info.type, info.type))


def _of_control_flow(old: Node, inputs: Inputs, subgraphs: Seq[Subgraph]) -> Seq[Info]:
    call, rule = checked_call(old.op, inputs, old.attrs), _OUTPUTS.find(old.op)
    assert rule is not None
    if old.op.is_a("If"):
        with checking(call):
            flow_rules.check_single(call.info("cond"), "cond", BOOL)
    # The rule of If takes its branches in the other order than they are stored in.
    return by_rule(rule, call, *reversed(subgraphs))


def new_parameters(
    owner: Node, body: Subgraph, inputs: Inputs, drift: Drift, *, only_widens: bool
) -> Seq[Info]:
    """For a Loop this is a first guess, which `wider_carries` then checks."""
    old = [parameter.info for parameter in body.parameters]
    if (rule := _PARAMETERS.find(owner.op)) is not None:
        return by_rule(rule, checked_call(owner.op, inputs, owner.attrs))
    if not owner.op.is_a("Loop"):
        return [drift.heard(_as_stated(info, drift), info) for info in old]
    guesses = old[:2]
    for before, now, carried in zip(owner.inputs[2:], inputs[2:], old[2:], strict=True):
        assert before is not None and now is not None
        initial = now.info.without_entries()
        if only_widens and same_elements(carried.type, initial.type):
            guesses.append(either(carried, initial))
        elif before.info.key == now.info.key:
            guesses.append(carried)
        else:
            proven = _as_vague(initial.type, before.type, carried.type)
            believed = (each.believed.type for each in (initial, before.info, carried))
            guesses.append(Info(proven).with_hearsay(Info(_as_vague(*believed))))
    return guesses


def _as_vague(typ: Type | None, initial: Type | None, carried: Type | None) -> Type | None:
    """`typ` without the lengths that the body was found to change in `initial`."""
    shape, before, after = shape_within(typ), shape_within(initial), shape_within(carried)
    if typ is None or shape is None or before == after:
        return typ
    if before is None or after is None or len(shape) != len(after):
        return with_shape(typ, None)
    triples = zip(shape, before, after, strict=True)
    return with_shape(typ, tuple(dim if was == stays else None for dim, was, stays in triples))


def wider_carries(loop: Node, *, gives_up_lengths: bool) -> list[Info] | None:
    """Parameters for a Loop whose body gives back other types than it gets, or else None."""
    (body,) = loop.subgraphs
    widened = by_rule(flow_rules.widened_carries, checked_call(loop.op, loop.inputs, ()), body)
    parameters = [parameter.info for parameter in body.parameters]
    if [info.key for info in widened] == [info.key for info in parameters[2:]]:
        return None
    return [*parameters[:2], *(ranks_only(widened, body) if gives_up_lengths else widened)]


def until_settled(outputs: Seq[Info], parameters: Seq[Info]) -> tuple[Info, ...]:
    """What surely holds for a Loop's outputs while its parameters are still too narrow."""
    carried = parameters[2:]
    return (*carried, *(Info(without_lengths(info.type)) for info in outputs[len(carried) :]))
