"""Laying the nodes that a pattern's `find` made over those of a graph."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from collections.abc import Sequence as Seq
from itertools import permutations, zip_longest
from typing import NamedTuple, TypeAlias

from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._graph.walk import walk
from spoxlite._ops.random import may_draw
from spoxlite._passes import pattern_forms as forms
from spoxlite._types.algebra import same_elements

_Pair: TypeAlias = tuple[Value | None, Value | None]
"""A value of the pattern and one of the graph. None is an operand that is left out."""

_MOST_PERMUTED = 5
# How far a failed attempt came. The reason of the furthest is the one to tell.
_IN_OUTLINE, _IN_DETAIL, _VETOED = range(3)


class Traced:
    """What `find` made of some parameters."""

    def __init__(self, parameters: Seq[Value], result: Value) -> None:
        self.positions = {value.node: position for position, value in enumerate(parameters)}
        self.result = result
        self.nodes = walk([result])
        self._varies = dict.fromkeys(self.positions, True)
        self._seen = set(self.positions)

    def varies(self, value: Value | None) -> bool:
        """Whether the value depends on a parameter, or is drawn at random."""
        if value is None:
            return False
        for node in walk([value], self._seen):
            is_drawn = may_draw(node.op)
            self._varies[node] = is_drawn or any(v and self._varies[v.node] for v in node.inputs)
        return self._varies[value.node]

    @property
    def form(self) -> Hashable:
        """What is equal for two traces that differ only in types, attributes and constants."""
        nodes = [node for node in self.nodes if node.outputs and self.varies(node.value())]
        numbers = {node: number for number, node in enumerate(nodes)}
        return tuple(
            (
                self.positions.get(node, (node.op.domain, node.op.name)),
                tuple(value and numbers.get(value.node) for value in node.inputs),
                forms.respelled(node) is None,
            )
            for node in nodes
        )


class Match(NamedTuple):
    """The part of a pattern that has matched so far."""

    operands: Mapping[int, Value]
    """The graph's value for each parameter, by position."""
    pairs: frozenset[tuple[ValueId, ValueId]] = frozenset()
    """Values that nodes of the pattern compute, each with the graph's."""

    @property
    def inner(self) -> dict[NodeRecord, None]:
        """The graph's nodes, in the order in which they were made."""
        nodes = {node for _, (node, _) in self.pairs}
        return dict.fromkeys(sorted(nodes, key=lambda node: (node.origin.serial, node.name)))

    def with_pair(self, wanted: Value, found: Value) -> Match:
        """The match, with one more node."""
        return self._replace(pairs=self.pairs | {(wanted.identity, found.identity)})


class Matcher:
    """Finds matches, and keeps the reason for the nearest miss."""

    def __init__(self) -> None:
        self.forget_misses()

    def forget_misses(self) -> None:
        """Start at another node."""
        self._progress = (-1, 0)
        self.reason = "The node has no output."

    def miss(self, stage: int, depth: int, reason: str) -> None:
        """Note why an attempt failed."""
        if (stage, depth) > self._progress:
            self._progress, self.reason = (stage, depth), reason

    def veto(self, reason: str) -> None:
        """Note why operands that seemed to match were turned down."""
        self.miss(_VETOED, 0, reason)

    def suggestions(self, outline: Traced, root: Value) -> Iterator[list[Value]]:
        """The operands under which the operators agree, whatever their attributes and constants."""
        for match in _Attempt(self, outline, _IN_OUTLINE).at(outline.result, root, Match({})):
            if len(match.operands) == len(outline.positions):
                yield [value for _, value in sorted(match.operands.items())]

    def matches(self, traced: Traced, root: Value, operands: Seq[Value]) -> Iterator[Match]:
        """The ways in which the graph computes just what was traced, from these operands."""
        start = Match(dict(enumerate(operands)))
        return _Attempt(self, traced, _IN_DETAIL).at(traced.result, root, start)


class _Attempt:
    """A search by backtracking. Each method yields every way to extend a match."""

    def __init__(self, matcher: Matcher, traced: Traced, stage: int) -> None:
        self._matcher, self._traced, self._stage = matcher, traced, stage
        self._is_exact = stage == _IN_DETAIL

    def _miss(self, match: Match, reason: str) -> None:
        self._matcher.miss(self._stage, len(match.pairs), reason)

    def at(self, wanted: Value, found: Value, match: Match) -> Iterator[Match]:
        """The graph computes `found` as the pattern computes `wanted`."""
        if (position := self._traced.positions.get(wanted.node)) is not None:
            yield from self._parameter(position, found, match)
            return
        if (wanted.identity, found.identity) in match.pairs:
            yield match
            return
        ours, theirs = wanted.node, found.node
        if forms.are_one_operator(ours.op, theirs.op):
            yield from self._node(wanted, found, match.with_pair(wanted, found))
        elif (other := forms.respelled(ours)) and forms.are_one_operator(other.node.op, theirs.op):
            yield from self._node(other, found, match.with_pair(wanted, found))
        elif match.pairs and self._is_passed_over(theirs):
            yield from self.at(wanted, forms.operand(theirs), match.with_pair(wanted, found))
        else:
            self._miss(match, f"The pattern has {ours.op.name} where the graph has {theirs}.")
        if self._is_passed_over(ours):
            yield from self.at(forms.operand(ours), found, match)

    def _is_passed_over(self, node: NodeRecord) -> bool:
        """Other dtypes may need other Casts, so an outline does not count them."""
        return node.op.is_a("Identity") or (not self._is_exact and node.op.is_a("Cast"))

    def _parameter(self, position: int, found: Value, match: Match) -> Iterator[Match]:
        known = match.operands.get(position)
        if known is None:
            yield match._replace(operands={**match.operands, position: found})
        elif known.identity == found.identity or forms.are_equal_constants(known, found):
            yield match
            return
        else:
            self._miss(match, f"One parameter would be both {known.node} and {found.node}.")
        if self._is_passed_over(found.node):
            parameter = list(self._traced.positions)[position].value()
            source = forms.operand(found.node)
            yield from self._parameter(position, source, match.with_pair(parameter, found))

    def _node(self, wanted: Value, found: Value, match: Match) -> Iterator[Match]:
        nodes = forms.in_one_version(wanted, found)
        if self._is_exact and (difference := self._difference(wanted, found, nodes, match)):
            self._miss(match, f"{found.node} {difference}.")
            return
        ours, theirs = nodes or (wanted.node, found.node)
        settings = forms.setting_positions(ours, self._traced.varies)
        orders: Seq[Seq[Value | None]] = [theirs.inputs]
        if forms.COMMUTATIVE.find(theirs.op) and len(theirs.inputs) <= _MOST_PERMUTED:
            orders = list({_identities(o): o for o in permutations(theirs.inputs)}.values())
        may_broadcast = forms.ignores_axes_of_one(wanted, found)
        for order in orders:
            pairs = [p for i, p in enumerate(zip_longest(ours.inputs, order)) if i not in settings]
            # Constants come last, since a difference in them is the nearer miss.
            pairs.sort(key=lambda pair: not self._traced.varies(pair[0]))
            yield from self._operands(pairs, found.node, may_broadcast, match)

    def _difference(
        self, wanted: Value, found: Value, nodes: forms.NodePair | None, match: Match
    ) -> str | None:
        """What sets two uses of one operator apart, their operands aside."""
        if nodes is None:
            return f"means something else in version {wanted.node.op.version}, the pattern's"
        if wanted.index != found.index:
            return f"is read at output {found.index}, and the pattern reads {wanted.index}"
        if not same_elements(wanted.type, found.type):
            return f"gives {found.type}, and the pattern {wanted.type}"
        if may_draw(found.node.op) and any(
            (ours is wanted.node) != (theirs is found.node)
            for (ours, _), (theirs, _) in match.pairs
            if may_draw(ours.op) and may_draw(theirs.op)
        ):
            return "may be random, and is not shared as it is in the pattern"
        return forms.difference_in_settings(*nodes, self._traced.varies)

    def _operands(
        self, pairs: Seq[_Pair], user: NodeRecord, may_broadcast: bool, match: Match
    ) -> Iterator[Match]:
        if not pairs:
            yield match
            return
        (wanted, found), rest = pairs[0], pairs[1:]
        if wanted and found and self._traced.varies(wanted):
            for longer in self.at(wanted, found, match):
                yield from self._operands(rest, user, may_broadcast, longer)
            return
        difference = None
        if self._is_exact or self._traced.varies(wanted):
            difference = forms.difference_in_constants(wanted, found, may_broadcast)
        if difference is None:
            yield from self._operands(rest, user, may_broadcast, match)
        else:
            self._miss(match, f"{user} {difference}.")


def _identities(values: Seq[Value | None]) -> Hashable:
    return tuple(value and value.identity for value in values)
