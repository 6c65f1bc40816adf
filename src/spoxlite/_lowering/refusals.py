"""Explaining why a model cannot be written in an opset, and which opset would work."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from typing import NamedTuple

from spoxlite._graph.nodes import NodeRecord
from spoxlite._lowering.conversions.convert import convert, needs_conversion
from spoxlite._lowering.conversions.draft import Refusal
from spoxlite._lowering.placement import Placement
from spoxlite._lowering.targets import Targets, needed_version
from spoxlite._ops.domains import domain_name
from spoxlite.errors import OpsetError


class _Failure(NamedTuple):
    node: NodeRecord
    reason: str
    nearest_opset: int


def explain_refusal(targets: Targets, refused: NodeRecord, placement: Placement) -> OpsetError:
    """Why a node did not convert, or else the node of the graph that is furthest from the opset."""
    domain = refused.op.domain
    target, domain_text = targets.opsets[domain], domain_name(domain)
    failure = _worst_failure(placement, domain, target)
    if failure is None:
        return OpsetError(f"{_named(refused)} cannot be written in {domain_text} {target}.")

    node, reason, nearest = failure
    problem = f"{_named(node)} cannot be written in {domain_text} {target}: {reason}."
    if nearest > target:
        if domain not in targets.asked_opsets:
            problem += f" ir_version {targets.asked_ir_version} allows no newer one."
        return OpsetError(f"{problem} The lowest opset that works is {nearest}.")

    problem += f" The highest opset that works is {nearest}."
    rival = targets.newest_nodes.get(domain)
    if domain in targets.asked_opsets or rival is None:
        return OpsetError(problem)
    lowest_for_rival = _nearest_opset(rival, [True] * len(rival.outputs), nearest - 1)
    if lowest_for_rival <= nearest:
        return OpsetError(
            f"{problem} {_named(rival)} raised the opset, and can be "
            f"converted down: pass opset={{{domain_text!r}: {nearest}}}."
        )
    return OpsetError(
        f"{node.op.name} and {rival.op.name} share no opset. {problem} "
        f"{_named(rival)} needs {lowest_for_rival}."
    )


def _named(node: NodeRecord) -> str:
    return f"{node.op.name} ({node.source})"


def _worst_failure(placement: Placement, domain: str, target: int) -> _Failure | None:
    failures = []
    for node in placement.nodes:
        keep = placement.kept_outputs(node)
        if node.op.domain != domain or not needs_conversion(node.op, target):
            continue
        if (reason := _reason_against(node, keep, target)) is not None:
            failures.append(_Failure(node, reason, _nearest_opset(node, keep, target)))
    return max(failures, key=lambda failure: abs(failure.nearest_opset - target), default=None)


def _reason_against(node: NodeRecord, keep: Seq[bool], opset: int) -> str | None:
    try:
        conversion = convert(node, keep, opset)
    except Refusal as refusal:
        return str(refusal)
    for helper, helper_keep in conversion.nodes.items():
        if helper.op.domain != node.op.domain or not needs_conversion(helper.op, opset):
            continue
        if (reason := _reason_against(helper, helper_keep, opset)) is not None:
            return f"it needs {helper.op.name}, and {reason}"
    return None


def _nearest_opset(node: NodeRecord, keep: Seq[bool], target: int) -> int:
    """The first opset that works, going from `target` towards the node's own."""
    own = needed_version(node.op)
    direction = 1 if own > target else -1
    for opset in range(target + direction, own, direction):
        if _reason_against(node, keep, opset) is None:
            return opset
    return own
