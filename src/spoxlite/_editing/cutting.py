"""Cutting a graph at those of its inputs that are no arguments."""

from __future__ import annotations

from collections.abc import Container
from collections.abc import Sequence as Seq
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import cast

from spoxlite._editing.copier import Copier, Copies, inheriting
from spoxlite._editing.order import all_reads
from spoxlite._graph.info import repeated_names
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import (
    Aliases,
    NamedValue,
    NodeRecord,
    Value,
    ValueId,
    are_alike,
    firmly_named,
)
from spoxlite._graph.walk import bodies_of, operands, walk, wholly_among
from spoxlite._inference.emitting import emitter_beside
from spoxlite._ops.operators import ARGUMENT, INITIALIZER
from spoxlite._types.algebra import visible
from spoxlite._types.text import show
from spoxlite.errors import BuildError


@dataclass(frozen=True)
class Cut:
    """A graph whose inputs are all arguments, and how it relates to the one that the user has."""

    inputs: dict[str, Value]
    outputs: dict[str, Value]
    arguments: dict[ValueId, Value] = field(default_factory=dict)
    """The argument for each value at which the graph was cut, and the weight for each default."""
    copies: Copies = field(default_factory=dict)
    """The copies of the nodes that come after those values."""
    aliased: Container[NodeRecord] = ()
    """Those of the copied nodes for which an alias stands."""

    def inside(self, value: Value) -> Value:
        """The value of the cut graph for one that the user has."""
        if value.identity in self.arguments:
            return self.arguments[value.identity]
        return self.copies[value.node][value.index] if value.node in self.copies else value

    def original(self, value: Value) -> Value:
        """The value as the user has it."""
        plain = self._originals.get(value.identity, value.plain)
        return firmly_named(plain, value.firm_name) if value.firm_name else plain

    def as_listed(self, values: dict[str, Value]) -> dict[str, Value]:
        """Values of this graph's plan, each as the user can hand it back."""
        aliased = [value for value in values.values() if value.aliases]
        ends = {v.identity: v.plain for v in chain(aliased, *(chain(*a.aliases) for a in aliased))}
        outside = dict(zip(ends, self.uncut(list(ends.values())), strict=True))
        listed = {}
        for name, value in values.items():
            original = outside[value.identity] if value.aliases else self.original(value)
            aliases = tuple((outside[a.identity], outside[b.identity]) for a, b in value.aliases)
            if value.node.op is INITIALIZER and original.node.op is ARGUMENT:
                original, aliases = value, ((original, self.inside(original)),)
            labels = Labels(outputs=(name,), is_firm=bool(value.firm_name))
            listed[name] = NamedValue(original, labels, aliases) if aliases else original
        return listed

    def uncut(self, results: Seq[Value]) -> list[Value]:
        """An edit of the cut graph, joined to the user's values again.

        Each of those keeps the type that it had in the cut graph, so that nothing behind the
        cut refuses or decides a node.
        """
        if not self.arguments:
            return list(results)
        joining = Copier()
        for (node, index), original in self._originals.items():
            if node.region is None or node.op is ARGUMENT:
                row = list(joining.copies.get(node) or node.values())
                is_alike = original.node.op is ARGUMENT or are_alike(original, row[index])
                row[index] = original if is_alike else original.with_info(row[index].info)
                joining.copies[node] = row
        return joining.copy(results, walk(results, set(joining.copies), bodies=True))

    @cached_property
    def users(self) -> dict[ValueId, dict[NodeRecord, None]]:
        """For each value, the nodes that read it, in order."""
        users: dict[ValueId, dict[NodeRecord, None]] = {
            v.identity: {} for v in self.inputs.values()
        }
        for node in walk(self.outputs.values(), bodies=True):
            parameters = [value for body in bodies_of(node) for value in body.parameters]
            for value in [*node.values(), *parameters]:
                users.setdefault(value.identity, {})
            for value in all_reads(node):
                users[value.identity][node] = None
        return users

    @cached_property
    def _originals(self) -> dict[ValueId, Value]:
        rows = [(node, row) for node, row in self.copies.items() if node not in self.aliased]
        pairs = [((node, index), new) for node, row in rows for index, new in enumerate(row)]
        pairs += self.arguments.items()
        return {new.identity: node.value(index) for (node, index), new in pairs}


def cut(inputs: dict[str, Value], outputs: dict[str, Value], aliases: Aliases = ()) -> Cut:
    """What follows a cut is inferred again, since an input's entries are no longer known."""
    inputs = {name: as_input(value) for name, value in inputs.items()}
    names: dict[ValueId, str] = {}
    arguments = {}
    for name, value in inputs.items():
        if (first := names.setdefault(value.identity, name)) != name:
            raise BuildError(f"The inputs {show(first)} and {show(name)} are one argument.")
        if value.node.op is not ARGUMENT:
            arguments[value.identity] = _argument_for(value)
    targets: dict[NodeRecord, dict[int, Value]] = {}
    for old, new in chain(aliases, *(value.aliases for value in inputs.values())):
        if old.identity in names:
            continue
        if old.node.op is ARGUMENT:
            arguments[old.identity] = new
        else:
            targets.setdefault(old.node, {})[old.index] = new
    if not (arguments or targets):
        return Cut(inputs, outputs)
    copier = _Cutting(arguments, targets)
    results = copier.copy(list(outputs.values()))
    return Cut(
        {name: arguments.get(value.identity, value) for name, value in inputs.items()},
        dict(zip(outputs, results, strict=True)),
        arguments,
        copier.copies,
        targets,
    )


class _Cutting(Copier):
    def __init__(
        self, arguments: dict[ValueId, Value], targets: dict[NodeRecord, dict[int, Value]]
    ) -> None:
        super().__init__(arguments)
        self._targets = targets

    def remade(self, node: NodeRecord) -> NodeRecord | Seq[Value]:
        if (targets := self._targets.get(node)) is None:
            return super().remade(node)
        self._visit(walk(targets.values(), {value.node for value in operands(node)}))
        row = node.values()
        for index, target in targets.items():
            row[index] = inheriting(row[index], self.read(target, node))
        return row


def weights_for_defaults(inputs: dict[str, Value], outputs: dict[str, Value]) -> Aliases:
    """An argument that has a default and is no input is a weight, and always the same one."""
    given = wholly_among({as_input(value).identity for value in inputs.values()})
    pairs = []
    for node in walk(outputs.values(), given):
        if node.op is ARGUMENT and node.default is not None:
            name = node.labels.outputs[0] if node.labels else None
            weight = emitter_beside(node).weight(node.default, name)
            # A value with labels of its own is never merged with an equal weight.
            weight = NamedValue(weight, Labels(outputs=(weight.given_name,)))
            pairs.append((node.value(), cast(Value, node.remember("weight", weight))))
    return tuple(pairs)


def as_input(value: Value) -> Value:
    """The weight for a default becomes the optional input that it was."""
    return next((old for old, _ in value.aliases if old.node.op is ARGUMENT), value)


def _argument_for(value: Value) -> Value:
    """Every cut at a value has the same argument, so a Var of one cut graph serves in the next."""
    typ = visible(value.info.believed.type)
    doubted = repeated_names([typ]) - repeated_names([value.type])
    argument = emitter_beside(value.node).argument(typ, doubted=doubted)
    return cast(Value, value.node.remember(("cut", value.index, typ), argument))
