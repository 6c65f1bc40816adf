"""Which graph each node goes into: the lowest one that encloses all of its users."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from operator import attrgetter

from spoxlite._graph.nodes import MAX_DEPTH, Node, Subgraph, Value
from spoxlite._graph.ops import ARGUMENT, INITIALIZER, PARAMETER, plainest_op
from spoxlite._graph.walk import operands, walk
from spoxlite.errors import BuildError

SOURCES = (ARGUMENT, INITIALIZER, PARAMETER)


class Scope:
    """The main graph, a function's body or a subgraph."""

    __slots__ = ("began", "depth", "nodes", "parent", "results")

    def __init__(self, parent: Scope | None, results: Iterable[Value], began: int | None) -> None:
        self.parent, self.results, self.began = parent, list(results), began
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.nodes: list[Node] = []

    def outward(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent


class Layout:
    """The nodes of a main graph or of a function's body, in their scopes."""

    def __init__(self, results: Iterable[Value], given: Iterable[Value] = ()) -> None:
        """`given` are the parameters of a function, where the walk stops."""
        self.root = Scope(None, results, None)
        self._given = {value.node for value in given}
        self.nodes = walk(self.root.results, set(self._given))
        self.children: dict[Node, list[Scope]] = {}
        self._home: dict[Node, Scope] = {}
        self._owner: dict[Node, Scope] = {}
        # One node for each operator in use.
        self.ops = {node.op: node for node in self.nodes}
        if PARAMETER in self.ops or any(map(attrgetter("subgraphs"), self.nodes)):
            self._place()
        else:
            self.root.nodes = list(self.nodes)

    def with_own_results(self) -> Layout:
        """Add the copies that ONNX needs: an output is made in its graph, and has one name."""
        for scope in (self.root, *(s for scopes in self.children.values() for s in scopes)):
            self._give_each_result_a_node(scope)
        return self

    def _place(self) -> None:
        home = self._home
        home.update((value.node, self.root) for value in self.root.results)
        for node in reversed(self.nodes):
            scope = home[node] = self._settle(node, home[node])
            for value in node.inputs:
                if value is not None:
                    home[value.node] = _enclosing(home.get(value.node, scope), scope)
            if node.subgraphs:
                self.children[node] = [self._open(sub, scope) for sub in node.subgraphs]
        for node in self.nodes:
            home[node].nodes.append(node)

    def _open(self, subgraph: Subgraph, parent: Scope) -> Scope:
        scope = Scope(parent, subgraph.results, subgraph.began)
        for value in subgraph.parameters:
            self._owner[value.node] = scope
        for value in subgraph.results:
            self._home[value.node] = _enclosing(self._home.get(value.node, scope), scope)
        return scope

    def _settle(self, node: Node, lowest: Scope) -> Scope:
        if node.op is PARAMETER:
            if node not in self._owner or self._owner[node] not in lowest.outward():
                raise BuildError(
                    f"An argument ({node.outputs[0].type}) of the subgraph or function at "
                    f"{node.place} is used outside it. Return the value from the callback."
                )
            return self._owner[node]
        if node.op in SOURCES:
            return self.root
        scope = lowest
        for outer in lowest.outward():
            # Inside a body that began after it was made, it would be run at every step.
            if outer.began is not None and node.serial < outer.began and outer.parent:
                scope = outer.parent
        # A long chain of Ifs would sink past the limit. Where it was written, a node fits.
        while node.subgraphs and scope.parent:
            if scope.depth + max(sub.height for sub in node.subgraphs) <= MAX_DEPTH:
                break
            scope = scope.parent
        return scope

    def _give_each_result_a_node(self, scope: Scope) -> None:
        taken = set()
        for position, value in enumerate(scope.results):
            node = value.node
            is_local = self._home.get(node, self.root) is scope and node not in self._given
            if not is_local or node.op in SOURCES or value.identity in taken:
                copy = _copy_of(value)
                scope.results[position] = Value(copy.node, copy.index, value.info)
                scope.nodes.append(copy.node)
                self.nodes.append(copy.node)
                self.ops[copy.node.op] = copy.node
            taken.add(value.identity)

    def used_outputs(self) -> set[tuple[Node, int]]:
        """The outputs that something reads, of nodes that have several."""
        values = (value for node in self.nodes for value in operands(node))
        return {v.identity for v in (*self.root.results, *values) if len(v.node.outputs) > 1}


def _enclosing(a: Scope, b: Scope) -> Scope:
    while a is not b:
        deeper, other = (a, b) if a.depth >= b.depth else (b, a)
        assert deeper.parent is not None
        a, b = deeper.parent, other
    return a


def _copy_of(value: Value) -> Value:
    node, identity = value.node, plainest_op("Identity", [value.type])
    if identity.misfit([value.type]) is None:
        return node.sibling(identity, [value], (), [value.info]).value()
    # Identity takes no maps, so the node that made the value is run again.
    if node.op in SOURCES or node.subgraphs:
        raise BuildError(
            f"A value of type {value.type} cannot be passed on as an output, because ONNX's "
            "Identity does not take that type."
        )
    return node.sibling(node.op, node.inputs, node.attrs, node.outputs).value(value.index)
