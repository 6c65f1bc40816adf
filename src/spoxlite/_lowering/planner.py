"""Turning placed nodes into steps, each converted to its opset and named."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from collections.abc import Sequence as Seq
from itertools import chain
from typing import cast

from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import (
    Aliases,
    FunctionOp,
    NamedValue,
    NodeRecord,
    SubgraphRecord,
    Value,
    firmly_named,
)
from spoxlite._inference.optional_outputs import listed_outputs
from spoxlite._lowering.conversions.convert import convert, needs_conversion
from spoxlite._lowering.conversions.draft import Conversion, Refusal
from spoxlite._lowering.declarations import inner_type, with_declarations
from spoxlite._lowering.names import Names
from spoxlite._lowering.placement import PlacedGraph, Placement
from spoxlite._lowering.plan import Declaration, Description, GraphNotes, GraphPlan, Step
from spoxlite._lowering.refusals import explain_refusal
from spoxlite._lowering.targets import Targets
from spoxlite._ops.domains import BASE_OPSET, ONNX
from spoxlite._ops.operators import ARGUMENT, INITIALIZER, SOURCES, Op
from spoxlite._ops.standard import StandardOp


class Planner:
    """Plans one main graph or function body, with its subgraphs."""

    def __init__(
        self,
        placement: Placement,
        targets: Targets,
        inputs: dict[str, Value],
        output_names: Seq[str],
        *,
        in_function: bool,
        declares_all: bool = False,
    ) -> None:
        self._placement = placement
        self._targets = targets
        self._inputs = inputs
        self._output_names = output_names
        self._in_function = in_function
        self._declares_all = declares_all
        self._names = Names([*inputs, *output_names], placement.asked, placement.copies)
        self.conversions: dict[NodeRecord, Conversion] = {}
        self._plain_ops = set(filter(self._is_plain, placement.node_of_op))

    def plan(self, name: str, weights: Mapping[NodeRecord, str] = {}) -> GraphPlan:
        """The plan of the graph, under this name. `weights` are outputs under their own names."""
        initializers = []
        for input_name, value in self._inputs.items():
            self._names.bind(value, input_name)
            if not self._in_function and value.node.default is not None:
                initializers.append((input_name, value.node.default))
        given = {value.node for value in self._inputs.values()}
        for node in dict.fromkeys([*self._placement.nodes_of(INITIALIZER, ARGUMENT), *weights]):
            # An argument that has a default and is no input is a weight.
            data = node.tensor or node.default
            if data and node not in given and node not in self._placement.duplicates:
                weight_name = weights.get(node) or self._source_name(node, "initializer")
                self._names.bind(node.value(), weight_name)
                initializers.append((weight_name, data))
        inputs = _declared(self._inputs, [value.believed for value in self._inputs.values()])
        graph = self._graph(name, self._placement.root, inputs, self._output_names)
        self._drop_leftovers(graph)
        return graph._replace(initializers=initializers)

    def _drop_leftovers(self, graph: GraphPlan) -> None:
        """Older opsets take constants as attributes, and then nothing reads the Constants."""
        opset, placement = self._targets.opsets[ONNX], self._placement
        ops = (
            op for op in placement.node_of_op if op.domain == ONNX and needs_conversion(op, opset)
        )
        # A step up may make helper nodes, which are of the base opset and may have to go down.
        if any(max(op.version, BASE_OPSET) > opset for op in ops):
            # `trace` asks the runtime for each value that the user's own nodes compute.
            computing = {node for node in placement.nodes if node.inputs}
            traced = [name for name, v in self.named_values(graph).items() if v.node in computing]
            _drop_unread(graph, read=set(chain(traced, *placement.asked.firm.values())))

    def named_values(self, graph: GraphPlan) -> dict[str, Value]:
        """The value behind each name of the planned graph."""
        values = dict(self._inputs)
        for step in graph.steps:
            values.update(zip(step.outputs, step.node.values(), strict=False))
        aliases = self._aliases()
        # A node that was converted or copied stands for the one that the user has.
        for node in self._placement.root.nodes:
            if node not in self._placement.duplicates:
                values.update(zip(self._names.of_outputs(node), node.values(), strict=False))
        for name, value in values.items():
            if value.node in aliases:
                values[name] = NamedValue(value, Labels(outputs=(name,)), aliases[value.node])
        for (node, index), names in self._placement.asked.firm.items():
            for name in values.keys() & names:
                values[name] = firmly_named(node.value(index), name)
        values.pop("", None)
        return values

    @property
    def nodes(self) -> list[NodeRecord]:
        """All nodes of the graph and its subgraphs, before any was converted."""
        return self._placement.nodes

    def names_of(self, values: Iterable[Value]) -> list[str]:
        """The names that the plan has for these values."""
        return self._names.of(values)

    def as_written(self, value: Value) -> Value:
        """The value, or what stands for it if its node was converted."""
        while value.node in self.conversions:
            value = cast(Value, self.conversions[value.node].results[value.index])
        return value

    def _aliases(self) -> dict[NodeRecord, Aliases]:
        """For each weight that is stored for others too, and each node that a conversion adds."""
        aliases: dict[NodeRecord, Aliases] = {}
        for duplicate, kept in self._placement.duplicates.items():
            aliases[kept] = (*aliases.get(kept, ()), (duplicate.value(), kept.value()))
        for node, conversion in self.conversions.items():
            pairs = zip(node.values(), conversion.results, strict=False)
            own = (*aliases.get(node, ()), *((old, new) for old, new in pairs if new is not None))
            aliases.update(dict.fromkeys(conversion.nodes, own))
        return aliases

    def written_out(self) -> list[NodeRecord]:
        """The nodes that were written as several others, since the opset lacks their operator."""
        return [node for node, conversion in self.conversions.items() if conversion.main is None]

    def _source_name(self, node: NodeRecord, stem: str) -> str:
        return self._names.take_asked(node, 0) or self._names.fresh(node.origin.prefix + stem)

    def _is_current(self, op: Op) -> bool:
        is_kept = op in self._targets.stray_ops
        return is_kept or not needs_conversion(op, self._targets.opsets[op.domain])

    def _graph(
        self, name: str, placed: PlacedGraph, inputs: list[Declaration], output_names: Seq[str]
    ) -> GraphPlan:
        for value, output_name in zip(placed.results, output_names, strict=False):
            self._names.promise(value, output_name)
        graph = GraphPlan(name, inputs, outputs=[], steps=[], initializers=[], value_infos=[])
        duplicates = self._placement.duplicates
        self._names.grant_asked(n for n in placed.nodes if n.op not in SOURCES)
        for node in placed.nodes:
            if node.op in self._plain_ops and node not in duplicates:
                graph.steps.append(self._names.plain_step(node))
            elif node in duplicates:
                self._names.alias(node, [duplicates[node].value()])
            elif node.op not in SOURCES:
                self._add(node, self._placement.kept_outputs(node), graph)
        results = self._names.of(placed.results)
        is_result = set(results).__contains__
        return graph._replace(
            outputs=_declared(results, placed.results),
            value_infos=[each for each in graph.value_infos if not is_result(each.name)],
        )

    def _is_plain(self, op: Op) -> bool:
        """Whether the operator's nodes need nothing but names, as nearly all do."""
        if self._declares_all or self._placement.copies:
            return False
        if not self._is_current(op) or _is_opaque_to_onnx(op) or isinstance(op, FunctionOp):
            return False
        outputs = op.signature.outputs
        has_optional_inputs = any(formal.optional for formal in op.signature.inputs)
        return len(outputs) == 1 and not outputs[0].variadic and not has_optional_inputs

    def _add(self, node: NodeRecord, keep: Seq[bool], graph: GraphPlan) -> None:
        if self._is_current(node.op):
            self._add_step(node, node, keep, graph)
            return
        try:
            conversion = convert(node, keep, self._targets.opsets[node.op.domain])
        except Refusal:
            raise explain_refusal(self._targets, node, self._placement) from None
        self.conversions[node] = conversion
        self._names.pass_on_promises(node, conversion.results)
        for new, new_keep in conversion.nodes.items():
            if new is conversion.main:
                self._add_step(new, node, new_keep, graph)
            else:
                self._add(new, new_keep, graph)
        self._names.alias(node, conversion.results)

    def _add_step(
        self, node: NodeRecord, placed_as: NodeRecord, keep: Seq[bool], graph: GraphPlan
    ) -> None:
        op = node.op
        name, own_name = self._names.name_node(placed_as, op.name)
        inputs = self._names.of(node.inputs)
        while len(inputs) > op.signature.min_inputs and not inputs[-1]:
            inputs.pop()
        outputs = listed_outputs(op, self._names.name_outputs(node, own_name, keep))
        step = Step(node, name, tuple(inputs), outputs, self._placement.asked.labels.get(placed_as))
        if node.subgraphs:
            pairs = zip(node.subgraphs, self._placement.subgraphs[placed_as], strict=True)
            step.graphs = {sub.name: self._subgraph(op, own_name, sub, at) for sub, at in pairs}
        graph.steps.append(step)
        if self._declares_all or _is_opaque_to_onnx(op):
            for output, value in zip(outputs, node.values(), strict=False):
                if output and value.type is not None:
                    graph.value_infos.append(Declaration(output, inner_type(value)))

    def _subgraph(
        self, op: Op, stem: str, subgraph: SubgraphRecord, placed: PlacedGraph
    ) -> GraphPlan:
        count = len(subgraph.parameters)
        with self._names.in_subgraph():
            fixed = subgraph.names if self._names.take_all(subgraph.names) else ()
            names = fixed[:count] or [
                self._names.take_asked(*value.identity) or self._names.fresh(f"{stem}_input")
                for value in subgraph.parameters
            ]
            for value, name in zip(subgraph.parameters, names, strict=True):
                self._names.bind(value, name)
            inputs = _declared(names, subgraph.parameters)
            title = subgraph.title or f"{stem}_{subgraph.name}"
            graph = self._graph(title, placed, inputs, fixed[count:])
        graph = graph._replace(notes=GraphNotes(Description(subgraph.doc)))
        return with_declarations(graph, op, subgraph, in_function=self._in_function)


def _is_opaque_to_onnx(op: Op) -> bool:
    """Whether onnx may not infer its outputs. The checker then fails on their users."""
    if isinstance(op, StandardOp):
        return op.domain != ONNX
    return not isinstance(op, FunctionOp)


def _declared(names: Iterable[str], values: Iterable[Value]) -> list[Declaration]:
    return [Declaration(name, value.type) for name, value in zip(names, values, strict=True)]


def _drop_unread(graph: GraphPlan, read: set[str]) -> None:
    read.update(name for name, _ in graph.outputs)
    kept = []
    for step in reversed(graph.steps):
        if not read.isdisjoint(step.outputs):
            kept.append(step)
            read.update(step.inputs)
            for subgraph in step.graphs.values():
                _drop_unread(subgraph, read)
    graph.steps[:] = reversed(kept)
    made = {name for step in kept for name in step.outputs}
    graph.value_infos[:] = [each for each in graph.value_infos if each.name in made]
