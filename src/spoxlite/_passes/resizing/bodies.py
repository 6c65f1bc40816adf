"""If, Loop and Scan: the values that enter and leave their subgraphs."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence as Seq
from dataclasses import replace

from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._graph.walk import nodes_within
from spoxlite._inference.shape_rules import BROADCASTING
from spoxlite._ops.rules import RuleTable
from spoxlite._passes.resizing.moving_axes import dims_of
from spoxlite._passes.resizing.sites import FOLLOW, Site
from spoxlite._passes.resizing.stretching import stretched
from spoxlite._types import sizes
from spoxlite._types.kinds import Tensor

SETTLE: RuleTable[Callable[[Site, NodeRecord], NodeRecord]] = RuleTable(
    "fits the results of its subgraphs to new lengths"
)
"""A rule gets the node's copy. The nodes inside have had their rows checked one by one."""

_KEEP_A_COUNTER = {"Abs", "Cast", "Concat", "Identity", "Neg", "Reshape", "Squeeze", "Unsqueeze"}


def _states(site: Site) -> range:
    """The positions of the initial states among the operands."""
    if site.node.op.is_a("Loop"):
        return range(2, len(site.inputs))
    return range(len(site.inputs) - site.call.attr("num_scan_inputs"))


def _require_no_rows(site: Site, value: Value | None, at: int | None = None) -> None:
    for position, axis in site.axes.of(value).items():
        if axis.rows and (at is None or at % len(dims_of(value)) == position):
            site.refuse_mixing(axis.rows[0])


@FOLLOW.rule("Loop", "Scan")
def _initial_states(site: Site) -> None:
    """A state of zeros for one row follows if the body gives it back for all."""
    for position in _states(site):
        wanted, value = {}, site.operand(position)
        for at, dim in enumerate(site.dims(position) if isinstance(value.type, Tensor) else ()):
            options = site.axes.that_were(dim) if isinstance(dim, int) else []
            if axis := site.choose((site.node, position, at), [None, *options]):
                wanted[at] = axis
        site.inputs[position] = stretched(site, value, wanted, broadcasts=False)


@FOLLOW.rule("Loop")
def _limit(site: Site) -> None:
    """A limit follows if the body picks the entries of an axis by the counter."""
    (limit,) = site.call.ints("M") or [0]
    options = site.axes.that_were(limit) if limit > 1 else []
    axis = site.attempt.limits[site.node] = site.choose(site.node, [None, *options])
    if not limit:
        (computed,) = site.call.sizes("M") or [None]
        site.attempt.limits[site.node] = site.axes.get(sizes.to_dim(computed))
    if axis:
        site.inputs[0] = site.emit("Reshape", site.length(axis), site.dims(0))
        for index in range(len(_states(site)), len(site.node.outputs)):
            if site.old_result(index)[:1] == (limit,):
                site.gives[index, 0] = site.axes.name(axis)


def counters_of(loop: NodeRecord) -> list[Value]:
    """The parameters that may count the steps: the Loop's own, and states of one integer."""
    own, _, *states = loop.subgraphs[0].parameters
    return [own, *(each for each in states if _is_integers(each) and {*dims_of(each)} <= {1})]


def _is_integers(value: Value | None) -> bool:
    return value is not None and isinstance(value.type, Tensor) and value.dtype.kind in "iu"


def _step_constants(site: Site, loop: NodeRecord) -> list[float]:
    """The limit, and the constants that the counters start from, or are combined with."""
    counters = {counter.node for counter in counters_of(loop)}
    starts = zip(loop.subgraphs[0].parameters, loop.inputs, strict=False)
    values = [value for parameter, value in starts if parameter.node in counters]
    for node in nodes_within(loop.subgraphs):
        inputs = list(filter(None, node.inputs))
        if counters.isdisjoint(value.node for value in inputs) or any(map(site.axes.of, inputs)):
            continue
        if node.op.name in (*BROADCASTING, "Clip", "Range"):
            values += inputs
        elif node.op.is_a("Gather") and _is_integers(inputs[0]):
            values.append(inputs[0])
        elif node.op.name not in _KEEP_A_COUNTER:
            continue
        counters.add(node)
    return [number for value in values if value for number in value.info.constant or ()]


def _require_no_old_steps(site: Site, loop: NodeRecord) -> None:
    """Of 7 entries, a Loop may take the first 3 at any length. But 6 may be all but one."""
    (limit,) = site.call.ints("M") or [0]
    for axis in site.attempt.stepped.get(site.node, ()):
        if not isinstance(old := axis.old, int):
            continue
        for number in _step_constants(site, loop):
            if abs(number) > 1 and (old / 2 <= abs(number) <= old + 1 or number * limit == old):
                site.refuse(
                    f"steps through {axis} by the constant {number}, which may or may not "
                    "change with it."
                )


def _require_steady(site: Site, results: Seq[Value]) -> None:
    """A state must keep each length that it kept in the old model."""
    for index, (position, result) in enumerate(zip(_states(site), results, strict=False)):
        triples = zip(site.old_result(index), site.dims(position), dims_of(result), strict=False)
        for at, (old, before, after) in enumerate(triples):
            if isinstance(old, int) and before != after:
                site.refuse(f"has a state, its operand {position}, whose axis {at} cannot follow.")


@SETTLE.rule("Loop")
def _loop(site: Site, made: NodeRecord) -> NodeRecord:
    condition, *results = made.subgraphs[0].results
    for value in (*site.inputs[:2], condition):
        if site.axes.of(value):
            site.refuse("has a condition for each row.")
    _require_steady(site, results)
    _require_no_old_steps(site, made)
    # Inference drops these names, since they are 0 after a Loop of no steps.
    for index in range(len(_states(site)), len(results)):
        for at, axis in site.axes.of(results[index]).items():
            site.gives[index, at + 1] = site.axes.name(axis)
    return made


@SETTLE.rule("Scan")
def _scan(site: Site, made: NodeRecord) -> NodeRecord:
    scanned = site.inputs[len(_states(site)) :]
    axes = site.call.attr("scan_input_axes") or [0] * len(scanned)
    is_a_map = not _states(site) and not any(site.call.attr("scan_input_directions") or ())
    is_a_map &= not any(site.call.attr("scan_output_directions") or ())
    for value, at in () if is_a_map else zip(scanned, axes, strict=True):
        _require_no_rows(site, value, at)
    _require_steady(site, made.subgraphs[0].results)
    return made


@SETTLE.rule("If")
def _if(site: Site, made: NodeRecord) -> NodeRecord:
    """A branch that gives a constant must give one of the other branch's shape."""
    if site.moving():
        site.refuse("has a condition for each row.")
    branches = []
    for branch, other in zip(made.subgraphs, reversed(made.subgraphs), strict=True):
        origin = made.origin.within(made.origin.prefix, branch.region)
        inside = Site(site.attempt, replace(site.node, origin=origin), (), site.attrs)
        results = list(branch.results)
        for index, (own, theirs) in enumerate(zip(branch.results, other.results, strict=True)):
            dims, old = dims_of(own), site.old_result(index)
            if len(old) != len(dims) or len(dims) != len(dims_of(theirs)):
                continue
            moving = {at: a for at, a in site.axes.of(theirs).items() if isinstance(old[at], int)}
            wanted = {at: axis for at, axis in moving.items() if dims[at] == old[at]}
            results[index] = stretched(inside, own, wanted, broadcasts=False)
            for at, axis in moving.items():
                if at in wanted or dims[at] == site.axes.name(axis):
                    site.gives[index, at] = site.axes.name(axis)
        branches.append(branch._replace(results=tuple(results)))
    for index in range(len(made.outputs)):
        for branch in branches:
            for at, axis in site.axes.of(branch.results[index]).items():
                is_kept = dims_of(made.value(index))[at : at + 1] == (site.axes.name(axis),)
                if axis.rows and not is_kept and (index, at) not in site.gives:
                    site.refuse_mixing(axis.rows[0])
    return replace(made, subgraphs=tuple(branches))
