"""Which graph each node goes into: the lowest one that encloses all of its users."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from collections.abc import Sequence as Seq
from functools import cached_property
from operator import attrgetter

from spoxlite._graph.nodes import MAX_DEPTH, NodeRecord, SubgraphRecord, Value, ValueId
from spoxlite._graph.walk import operands, walk
from spoxlite._inference.emitting import emitter_beside
from spoxlite._inference.optional_outputs import kept_outputs
from spoxlite._lowering.names import AskedNames
from spoxlite._lowering.sharing import find_duplicates
from spoxlite._ops.operators import INITIALIZER, PARAMETER, SOURCES, Op
from spoxlite._ops.standard import plainest_op
from spoxlite.errors import BuildError

# In a chain of Ifs, each would sink into the next. Half of what parsers read is left for the
# nesting that users write, also around this model once it is inlined.
_DEEPEST_SINKING = MAX_DEPTH // 2


class PlacedGraph:
    """The main graph, a function's body or a subgraph, with the nodes that go into it."""

    __slots__ = ("depth", "nodes", "parent", "results", "subgraph")

    def __init__(
        self, results: Iterable[Value], parent: PlacedGraph | None, subgraph: SubgraphRecord | None
    ) -> None:
        self.results = list(results)
        self.parent = parent
        self.subgraph = subgraph
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.nodes: list[NodeRecord] = []

    def holds(self, node: NodeRecord) -> bool:
        """Whether the node was written in this graph, or in one that is nested in it."""
        return self.subgraph is None or self.subgraph.region.encloses(node.region)

    def outward(self) -> Iterator[PlacedGraph]:
        """This graph, and then each that encloses it."""
        graph: PlacedGraph | None = self
        while graph is not None:
            yield graph
            graph = graph.parent


class Placement:
    """The nodes of a main graph or of a function's body, each in its graph."""

    def __init__(
        self,
        results: Iterable[Value],
        parameters: Iterable[Value] = (),
        *,
        interface: Mapping[str, Value] | None = None,
        is_loaded: bool = False,
    ) -> None:
        """The walk stops at `parameters`, which are a function's.

        `interface` has the named inputs and outputs of a main graph. Only there are equal weights
        merged: `duplicates` maps each one that is dropped to the node that is written. In a
        model that `is_loaded`, a weight that the user names stays apart, which is how to untie one.
        """
        self.root = PlacedGraph(results, None, None)
        self._parameters = {value.node for value in parameters}
        self.nodes = walk(self.root.results, set(self._parameters))
        self.subgraphs: dict[NodeRecord, list[PlacedGraph]] = {}
        self.node_of_op = {node.op: node for node in self.nodes}
        self.asked = AskedNames(self.nodes, self.root.results, interface or {})
        self.copies: dict[tuple[ValueId, str], Value] = {}
        self.duplicates: dict[NodeRecord, NodeRecord] = {}
        if interface is not None:
            holders = [op for op in self.node_of_op if op is INITIALIZER or op.is_a("Constant")]
            apart = set(self.asked.named_nodes)
            if is_loaded:
                weights = self.nodes_of(INITIALIZER)
                apart.update(n for n in weights if n.labels and n.labels.model is None)
            self.duplicates = find_duplicates(n for n in self.nodes_of(*holders) if n not in apart)
        self._home: dict[NodeRecord, PlacedGraph] = {}
        self._graph_of_parameter: dict[NodeRecord, PlacedGraph] = {}
        if PARAMETER in self.node_of_op or any(map(attrgetter("subgraphs"), self.nodes)):
            self._place()
        else:
            self.root.nodes = list(self.nodes)

    def with_own_results(self, inputs: Container[NodeRecord] = ()) -> Placement:
        """Add the copies that ONNX needs: an output is made in its graph, and has one name."""
        self._copy_for_other_names(inputs)
        self._give_each_result_a_node(self.root)
        for graphs in self.subgraphs.values():
            for graph in graphs:
                self._give_each_result_a_node(graph)
        return self

    def nodes_of(self, *ops: Op) -> list[NodeRecord]:
        """The nodes of these operators, producers first."""
        present = self.node_of_op.keys() & ops
        return [node for node in self.nodes if node.op in present] if present else []

    def kept_outputs(self, node: NodeRecord) -> Seq[bool]:
        """For each of the node's outputs, whether it goes into the model."""
        return kept_outputs(node, self._used_outputs if len(node.outputs) > 1 else ())

    @cached_property
    def _used_outputs(self) -> set[ValueId]:
        """The outputs that something reads, of nodes that have several."""
        read: list[Value | None] = list(self.root.results)
        for node in self.nodes:
            read += operands(node) if node.subgraphs else node.inputs
        return {value.identity for value in read if value and len(value.node.outputs) > 1}

    def _place(self) -> None:
        self._note_uses(self.root.results, self.root)
        # Users come first, so a node's turn comes once all of them are placed.
        for node in reversed(self.nodes):
            home = self._home[node] = self._settle(node, self._home[node])
            self._note_uses(node.inputs, home)
            if node in self.duplicates and self.duplicates[node].op is not INITIALIZER:
                self._note_uses([self.duplicates[node].value()], home)
            if node.subgraphs:
                self.subgraphs[node] = [self._open(subgraph, home) for subgraph in node.subgraphs]
        for node in self.nodes:
            self._home[node].nodes.append(node)

    def _note_uses(self, values: Iterable[Value | None], user: PlacedGraph) -> None:
        for value in values:
            if value is not None:
                self._home[value.node] = _enclosing(self._home.get(value.node, user), user)

    def _open(self, subgraph: SubgraphRecord, parent: PlacedGraph) -> PlacedGraph:
        graph = PlacedGraph(subgraph.results, parent, subgraph)
        for value in subgraph.parameters:
            self._graph_of_parameter[value.node] = graph
        self._note_uses(subgraph.results, graph)
        return graph

    def _settle(self, node: NodeRecord, lowest: PlacedGraph) -> PlacedGraph:
        """A node's graph, given the lowest that encloses its users."""
        if node.op is PARAMETER:
            return self._home_of_parameter(node, lowest)
        if node.op in SOURCES:
            return self.root
        home, is_loaded = lowest, node.labels is not None and node.labels.is_loaded
        for graph in lowest.outward():
            if graph.parent is None or graph.subgraph is None or graph.holds(node):
                break
            # In a loop that it was not written in, the node would run at every step.
            if graph.subgraph.region.repeats or is_loaded:
                home = graph.parent
        if node.subgraphs:
            height = max(subgraph.height for subgraph in node.subgraphs)
            while home.parent and not home.holds(node) and home.depth + height > _DEEPEST_SINKING:
                home = home.parent
        return home

    def _home_of_parameter(self, node: NodeRecord, lowest: PlacedGraph) -> PlacedGraph:
        owner = self._graph_of_parameter.get(node)
        if owner is None or owner not in lowest.outward():
            raise BuildError(
                f"An argument ({node.outputs[0].type}) of the subgraph or function at "
                f"{node.source} is used outside it. Return the value from the callback."
            )
        return owner

    def _copy_for_other_names(self, inputs: Container[NodeRecord]) -> None:
        """A value takes its first firm name, unless it is an input. Each other gets a copy."""
        following: dict[NodeRecord, list[NodeRecord]] = {}
        for (node, index), names in self.asked.firm.items():
            if node not in self._parameters:
                for name in names if node in inputs else names[1:]:
                    copy = self.copies[(node, index), name] = self._copy(node.value(index))
                    following.setdefault(node, []).append(copy.node)
        for graph in {self._home.get(node, self.root) for node in following}:
            graph.nodes = [n for node in graph.nodes for n in (node, *following.get(node, ()))]

    def _give_each_result_a_node(self, graph: PlacedGraph) -> None:
        # A result that the graph renames needs a copy if its value has a firm name to keep.
        has_own_names = graph.subgraph is None or graph.subgraph.names
        taken = set(self.asked.firm if has_own_names else ())
        for position, value in enumerate(graph.results):
            if value.identity in taken or not self._is_computed_in(graph, value.node):
                graph.results[position] = copy = self._copy(value)
                graph.nodes.append(copy.node)
            taken.add(value.identity)

    def _copy(self, value: Value) -> Value:
        copy = _copy_of(value)
        self.nodes.append(copy.node)
        self.node_of_op[copy.node.op] = copy.node
        return copy

    def _is_computed_in(self, graph: PlacedGraph, node: NodeRecord) -> bool:
        if node.op in SOURCES or node in self._parameters or node in self.duplicates:
            return False
        return self._home.get(node, self.root) is graph


def _enclosing(a: PlacedGraph, b: PlacedGraph) -> PlacedGraph:
    """The lowest graph that encloses both."""
    while a is not b:
        if a.depth < b.depth:
            a, b = b, a
        assert a.parent is not None
        a = a.parent
    return a


def _copy_of(value: Value) -> Value:
    node, emit = value.node, emitter_beside(value.node)
    identity = plainest_op("Identity", [value.type])
    if identity.signature.type_problem([value.type]) is None:
        return emit.node(identity, [value], (), [value.info]).value()
    # Identity takes no maps, so the node that made the value is run again.
    if node.op in SOURCES or node.subgraphs:
        raise BuildError(
            f"A value of type {value.type} cannot be passed on as an output, because ONNX's "
            "Identity does not take that type."
        )
    again = emit.node(node.op, node.inputs, node.attrs, node.outputs)
    return Value(again, value.index, value.info)
