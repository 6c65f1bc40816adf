"""Pairing the nodes of two plans by their structure. Names only break ties."""

from __future__ import annotations

from collections import ChainMap, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from spoxlite._attributes import face
from spoxlite._attributes.classes import Attr, AttrTensor
from spoxlite._graph.calls import Call
from spoxlite._graph.labels import Labels
from spoxlite._lowering.plan import Description, GraphPlan, ModelPlan, Step
from spoxlite._ops.random import may_draw
from spoxlite._output.proto import SOURCE_KEY
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.algebra import visible
from spoxlite._types.kinds import Type

INPUT, OUTPUT, WEIGHT, PARAMETER = "input", "output", "weight", "subgraph input"


class Edge(NamedTuple):
    """One output of an item."""

    item: Item
    output: int


@dataclass(eq=False)
class Item:
    """A node, a weight, an input or an output. A subgraph's results and parameters count as
    its owner's operands.
    """

    kind: str
    name: str
    attrs: dict[str, Attr] = field(default_factory=dict)
    operands: list[Edge | None] = field(default_factory=list)
    type: Type | None = None
    facts: dict[str, object] = field(default_factory=dict)
    """Whatever else tells it from its like, each under the words for a report."""
    users: list[tuple[Item, int]] = field(default_factory=list)

    @cached_property
    def sketch(self) -> Hashable:
        """A key that is equal for equal items. It only samples a large payload."""
        return self.kind, self.type, tuple(sorted(map(_sketch, self.attrs.values())))

    @cached_property
    def signature(self) -> Hashable:
        """Its sketch, with those of the constants and weights that it reads."""
        leaves = (e.item.sketch if e and not e.item.operands else None for e in self.operands)
        return self.sketch, tuple(leaves)


def _sketch(attr: Attr) -> tuple[str, int, bytes]:
    payload = face.payload_of(attr)
    sample = payload.sample() if isinstance(payload, TensorData) and face.is_large(attr) else b""
    return attr.name, payload.nbytes, face.small_encoding(attr) or sample


_Scope: TypeAlias = MutableMapping[str, Edge]


class Items(list[Item]):
    """A plan's items, producers first. It must have no functions."""

    def __init__(self, plan: ModelPlan, *, places_all: bool) -> None:
        """Unless `places_all`, it counts only for a random node which subgraph it lies in."""
        self._places_all = places_all
        graph, scope = plan.graph, {}
        weights = dict(graph.initializers)

        def described(name: str) -> dict[str, object]:
            return _facts_of(graph.notes.of_values.get(name, Description()))

        for name, typ in graph.inputs:
            if plan.ir_version >= 4 or name not in weights:
                attrs = {"value": _attr(weights.pop(name))} if name in weights else {}
                scope[name] = self._add(Item(INPUT, name, attrs, [], visible(typ), described(name)))
        for name, data in weights.items():
            facts = _facts_of(Description(data.doc_in_file))
            scope[name] = self._add(Item(WEIGHT, name, {"value": _attr(data)}, facts=facts))
        self._steps(graph, scope, ())
        for name, typ in graph.outputs:
            self._add(Item(OUTPUT, name, {}, [scope[name]], visible(typ), described(name)))
        # A conversion may leave a weight unread, which `load` drops.
        self[:] = [item for item in self if item.users or item.kind not in (WEIGHT, "Constant")]

    def _add(self, item: Item) -> Edge:
        self.append(item)
        for position, edge in enumerate(item.operands):
            if edge is not None:
                edge.item.users.append((item, position))
        return Edge(item, 0)

    def _steps(self, graph: GraphPlan, scope: _Scope, owners: tuple[str, ...]) -> list[Edge]:
        """`owners` are the operators whose subgraphs enclose this one."""
        for step in graph.steps:
            operands = list(map(scope.get, step.inputs))
            kind = ".".join(filter(None, (step.node.op.domain, step.op_type)))
            item = Item(kind, step.name or next(iter(step.outputs), ""), _attrs(step), operands)
            item.facts = self._facts_of_step(step, owners)
            for name, subgraph in sorted(step.graphs.items()):
                operands += self._subgraph(subgraph, scope, (*owners, kind))
                item.facts[f"the doc string of {name}"] = subgraph.notes.own.doc
            self._add(item)
            scope.update((name, Edge(item, i)) for i, name in enumerate(step.outputs) if name)
        return [scope[name] for name, _ in graph.outputs]

    def _facts_of_step(self, step: Step, owners: tuple[str, ...]) -> dict[str, object]:
        labels = step.labels or Labels()
        facts = _facts_of(Description(labels.doc, labels.metadata))
        facts["its outputs"] = [index for index, name in enumerate(step.outputs) if name]
        if self._places_all and step.op_type != "Constant":
            facts["the nodes around it"] = owners
        elif may_draw(step.node.op):
            facts["the loops around it"] = tuple(owner for owner in owners if owner != "If")
        return facts

    def _subgraph(self, graph: GraphPlan, outer: _Scope, owners: tuple[str, ...]) -> list[Edge]:
        own = {
            name: self._add(Item(f"{PARAMETER} {position}", name))
            for position, (name, _) in enumerate(graph.inputs)
        }
        return [*self._steps(graph, ChainMap({}, own, outer), owners), *own.values()]


def _facts_of(description: Description) -> dict[str, object]:
    """The line of the program that made a node counts as little as its name."""
    metadata = {key: text for key, text in description.metadata if key != SOURCE_KEY}
    return {"its doc string": description.doc, "its metadata": metadata}


def _attr(data: TensorData) -> Attr:
    return face.from_payload(AttrTensor, data, "value")


def _attrs(step: Step) -> dict[str, Attr]:
    """The step's attributes that are not at their default."""
    defaults = step.node.op.signature.defaults
    call = Call(step.node.op, (), {attr.name: attr for attr in step.attrs}, len(step.outputs))
    return {
        name: attr
        for name, attr in call.attrs.items()
        if defaults.get(name) is None or face.is_large(attr) or call.attr(name) != defaults[name]
    }


_Key: TypeAlias = Callable[[Item], Hashable]


class Matching:
    """Which item of `b` stands for each of `a`."""

    def __init__(self, a: Items, b: Items) -> None:
        self._sides = a, b
        self._start()
        self._spread(lambda item: item.kind)
        if len(self.pairs) == len(a) == len(b) and all(map(self._is_wired_alike, a)):
            return
        # From the items that are sure, pairs spread first over equal items, then over alike ones.
        self._start()
        ends = list(self.pairs)
        self._anchor(lambda item: (item.name, item.signature), lambda item: item.signature)
        self._anchor(lambda item: item.signature, lambda item: item.signature)
        self._spread(lambda item: item.signature, ends)
        self._spread(lambda item: item.kind)
        self._anchor(lambda item: (item.name, item.kind), lambda item: item.kind)
        self._spread(lambda item: bool(item.operands))

    def _start(self) -> None:
        """Start again with only the inputs and outputs paired: by name, and the rest in order."""
        self.pairs: dict[Item, Item] = {}
        self.paired_in_b: set[Item] = set()
        for kind in (OUTPUT, INPUT):
            a, b = ([item for item in side if item.kind == kind] for side in self._sides)
            self._pair_alike(a, b, key=lambda item: item.name)
            self._pair_alike(a, b, key=lambda item: None)

    def _is_wired_alike(self, item: Item) -> bool:
        expected = [edge and (self.pairs[edge.item], edge.output) for edge in item.operands]
        return expected == self.pairs[item].operands

    def _is_free(self, item: Item) -> bool:
        return item not in self.pairs and item not in self.paired_in_b

    def _pair_alike(
        self, a: Iterable[Item], b: Iterable[Item], key: _Key, most: float = float("inf")
    ) -> list[Item]:
        """Pair, in order, the free items that have one key, if both sides have as many."""
        groups: dict[Hashable, tuple[list[Item], list[Item]]] = {}
        for side, items in enumerate((a, b)):
            for item in dict.fromkeys(filter(self._is_free, items)):
                groups.setdefault(key(item), ([], []))[side].append(item)
        paired = []
        for ours, theirs in groups.values():
            if len(ours) == len(theirs) <= most:
                self.pairs.update(zip(ours, theirs, strict=True))
                self.paired_in_b.update(theirs)
                paired += ours
        return paired

    def _anchor(self, unique: _Key, key: _Key) -> None:
        a, b = ([i for i in side if i.kind not in (INPUT, OUTPUT)] for side in self._sides)
        self._spread(key, self._pair_alike(a, b, key=unique, most=1))

    def _spread(self, key: _Key, seeds: Iterable[Item] | None = None) -> None:
        """Pair the neighbours of paired items, where their keys are equal.

        Operands go before users, since an operand is identified by its position and a user is not.
        """
        backward = deque(self.pairs if seeds is None else seeds)
        forward: deque[Item] = deque()
        while backward or forward:
            if backward:
                item = backward.popleft()
                forward.append(item)
                neighbours = _operands(item, self.pairs[item])
            else:
                item = forward.popleft()
                neighbours = _users(item, self.pairs[item])
            for ours, theirs in neighbours:
                backward += self._pair_alike(ours, theirs, key)


def _operands(a: Item, b: Item) -> Iterator[tuple[list[Item], list[Item]]]:
    for ours, theirs in zip(a.operands, b.operands, strict=False):
        if ours and theirs and INPUT not in (ours.item.kind, theirs.item.kind):
            yield [ours.item], [theirs.item]


def _users(a: Item, b: Item) -> Iterator[tuple[list[Item], list[Item]]]:
    by_position: dict[int, tuple[list[Item], list[Item]]] = {}
    for side, item in enumerate((a, b)):
        for user, position in item.users:
            if user.kind != OUTPUT:
                by_position.setdefault(position, ([], []))[side].append(user)
    return iter(by_position.values())
