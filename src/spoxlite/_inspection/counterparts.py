"""Which value of one run stands for which of another.

A value is *matched* if the other run has the same numbers, under any name. That sees through
fusions and renaming. One that is not matched may still have a *counterpart*: the value that it
was meant to equal, known by its numbers, its name or its place in the graph.
"""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from spoxlite import Model, Node, Trace, Var
from spoxlite._inspection.results import Entries, Result, gap

_PRODUCTS = ("Conv", "Gemm", "MatMul")
_SAMPLED = 24
_MOST_CANDIDATES = 4
# Numbers with a smaller gap say more than a name, which a fusion may have handed on.
_NEARLY = 0.05


@dataclass(eq=False)
class Computed:
    """An input, or what a node of the main graph gave in one run."""

    var: Var
    name: str
    result: Result
    operands: list[Computed]
    is_fed: bool
    """Whether it depends on an input."""
    users: list[Computed] = field(default_factory=list)

    @property
    def op_type(self) -> str:
        """Empty for an argument."""
        return self.var.node.op_type if self.var.node else ""

    def is_kin_of(self, other: Computed) -> bool:
        """Whether one's operator is a form of the other's, as FusedConv is of Conv."""
        shorter, longer = sorted([self.op_type, other.op_type], key=len)
        return shorter == longer or (shorter in _PRODUCTS and shorter in longer)

    @property
    def fed_operands(self) -> list[Computed]:
        """Those that depend on an input. A pass may have folded the others."""
        return [operand for operand in self.operands if operand.is_fed]

    @property
    def read_by(self) -> list[str]:
        """The operators of its users."""
        return sorted(user.op_type for user in self.users)

    @cached_property
    def sketch(self) -> Entries:
        """A few numbers that are close for close results."""
        entries = self.result.entries
        places = np.random.default_rng(0).integers(max(entries.size, 1), size=_SAMPLED)
        if self.result.is_text or not entries.size:
            codes = [zlib.crc32(repr(each).encode()) for each in entries[:_SAMPLED]]
            return np.resize([*codes, 0], _SAMPLED + 2)
        # The logarithm keeps a few huge entries from deciding.
        numbers = np.arcsinh(np.nan_to_num(self.result.numbers.real))
        return np.array([*numbers[places], numbers.mean(), np.abs(numbers).mean()])


def computed_in(model: Model, trace: Trace) -> dict[str, Computed]:
    """By name, producers first. Constants and weights are left out: passes change them freely."""
    inputs = {trace.name_of(var): var for var in model.inputs.values() if var in trace}
    found: dict[str, Computed] = {}
    for var in trace:
        name, node = trace.name_of(var), var.node
        if node is None or name in inputs:
            found[name] = Computed(inputs.get(name, var), name, Result(trace[var]), [], is_fed=True)
        elif node.op_type not in ("Constant", "Initializer"):
            operands = [found[read] for read in _names_read(node, trace) if read in found]
            is_fed = any(operand.is_fed for operand in operands)
            found[name] = Computed(var, name, Result(trace[var]), operands, is_fed)
            for operand in operands:
                operand.users.append(found[name])
    return found


def _names_read(node: Node, trace: Trace) -> Iterator[str]:
    """The values of the main graph that the node reads, itself or in its subgraphs."""
    waiting, seen = [node], {node}
    for each in waiting:
        results = [var for subgraph in each.subgraphs.values() for var in subgraph.results]
        for var in [*each.inputs, *results]:
            if var is not None and var in trace:
                yield trace.name_of(var)
            elif var is not None and var.node is not None and var.node not in seen:
                seen.add(var.node)
                waiting.append(var.node)


class Pairing:
    """The values of `b`, each with the one of `a` that it stands for."""

    def __init__(self, a: dict[str, Computed], b: dict[str, Computed], noise: float) -> None:
        """Two results are the same if their `gap` is at most `noise`."""
        self._a, self._b, self._noise = a, b, noise
        self._by_size: dict[int, list[Computed]] = defaultdict(list)
        for value in a.values():
            self._by_size[value.result.entries.size].append(value)
        self._sketches = {n: np.array([v.sketch for v in vs]) for n, vs in self._by_size.items()}
        self.matched: dict[Computed, Computed] = {}
        self._claims: dict[Computed, Computed] = {}
        """For each value of `a` that is matched, the first of `b` that has its numbers."""
        self._twins: dict[Computed, Computed] = {}
        """For a value that is not matched, the one that has its very place in `a`."""
        for value in b.values():
            self._match(value)
        for value, match in list(self.matched.items()):
            # A node that lost its effect repeats its operand, which is no proof that it is right.
            namesake = self._namesake(value)
            if namesake and namesake not in self._claims and self._claims[match] is not value:
                del self.matched[value]

    def _match(self, value: Computed) -> None:
        twins = self._twins_of(value)
        expected = filter(None, [self._a.get(value.name), *twins[:_MOST_CANDIDATES]])
        same = [each for each in dict.fromkeys(expected) if self._is_same(each, value)]
        if same and all(_is_reshaped(each, value) for each in same):
            self._twins[value] = same[0]
            return
        if not same:
            alike = self._nearest(value)[:_MOST_CANDIDATES]
            # Where the graphs are built alike, equal numbers at another place are an accident.
            placed = [each for each in alike if not twins or each.read_by == value.read_by]
            same = [each for each in placed if self._is_same(each, value)]
        if same:
            # An Identity or a Reshape makes several values with the same numbers.
            self.matched[value] = min(same, key=self._claims.__contains__)
            self._claims |= {each: value for each in same if each not in self._claims}
        elif twins:
            self._twins[value] = twins[0]

    def _twins_of(self, value: Computed) -> list[Computed]:
        """The free values of `a` with its operands and users, the most alike first."""
        operands = [self.matched.get(each) or self._twins.get(each) for each in value.operands]
        twins = [
            other
            for other in (operands[0].users if operands and operands[0] else ())
            if other not in self._claims
            and other.operands == operands
            and other.read_by == value.read_by
        ]
        twins.sort(key=lambda twin: np.abs(twin.sketch - value.sketch).sum())
        return [twin for twin in twins if twin.is_kin_of(value)] or twins

    def _is_same(self, ours: Computed, theirs: Computed) -> bool:
        return gap(ours.result, theirs.result) <= self._noise

    def _nearest(self, value: Computed) -> list[Computed]:
        """All of a's values of its size, the most alike first."""
        size = value.result.entries.size
        if size not in self._sketches:
            return []
        distances = np.abs(self._sketches[size] - value.sketch).sum(axis=1)
        return [self._by_size[size][place] for place in np.argsort(distances, kind="stable")]

    def _namesake(self, value: Computed) -> Computed | None:
        other = self._a.get(value.name)
        is_alike = other and (
            other.result.form == value.result.form or other.op_type == value.op_type
        )
        return other if is_alike else None

    def counterpart(self, value: Computed, hint: Computed | None) -> Computed | None:
        """For a value that is not matched, the one that it should have equalled, if any.

        `hint` is what the counterpart of one of its users reads in its place.
        """
        if (twin := self._twins.get(value)) and twin not in self._claims:
            return twin
        free = [other for other in self._nearest(value) if other not in self._claims]
        for other in free[:_MOST_CANDIDATES]:
            if other.result.form == value.result.form and gap(other.result, value.result) < _NEARLY:
                return other
        if (namesake := self._namesake(value)) and namesake not in self._claims:
            return namesake
        if hint is not None:
            return hint
        ours, theirs = self._origins
        for other in free:
            is_beside = ours[other] == theirs[value] and other.result.form == value.result.form
            if is_beside and other.is_kin_of(value) and other.name not in self._b:
                return other
        return None

    @cached_property
    def _origins(self) -> tuple[dict[Computed, frozenset[Computed]], ...]:
        """For each value of both runs, the nearest matched values that it is computed from."""
        in_b = {value: self._claims[match] for value, match in self.matched.items()}
        return _origins_in(self._a, self._claims), _origins_in(self._b, in_b)


def _is_reshaped(ours: Computed, theirs: Computed) -> bool:
    """The same operator has the right numbers in another shape, which broadcasts otherwise."""
    return ours.op_type == theirs.op_type and ours.result.form != theirs.result.form


def _origins_in(
    run: dict[str, Computed], known: dict[Computed, Computed]
) -> dict[Computed, frozenset[Computed]]:
    origins: dict[Computed, frozenset[Computed]] = {}
    for value in run.values():
        if value in known:
            origins[value] = frozenset([known[value]] if value.is_fed else [])
        else:
            origins[value] = frozenset().union(*(origins[each] for each in value.operands))
    return origins
