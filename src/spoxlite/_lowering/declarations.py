"""Which types and descriptions are written into a model.

A runtime folds a declared length into the nodes that read it, so only what is proven is
written where a node can. What an inlined model merely declared is hearsay.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from spoxlite._graph.nodes import NodeRecord, SubgraphRecord, Value
from spoxlite._graph.walk import operands
from spoxlite._lowering.plan import Annotation, Declaration, GraphPlan, ModelPlan, Original
from spoxlite._lowering.workarounds import HIDES_LENGTHS, NEEDS_RANKS
from spoxlite._ops.operators import Op
from spoxlite._types.algebra import compatible, map_dims, narrow, shape_within, without_lengths
from spoxlite._types.kinds import Dim, Type


def inner_type(value: Value) -> Type | None:
    """The type to write for a value that other nodes read."""
    if HIDES_LENGTHS.find(value.node.op):
        return without_lengths(value.type)
    return value.type


def model_outputs(outputs: dict[str, Value], nodes: Iterable[NodeRecord]) -> list[Declaration]:
    """The declarations of a model's outputs.

    Tools that read the model want every length, so an output that no node reads gets its hearsay.
    """
    read = set()
    if any(value.info.hearsay for value in outputs.values()):
        read = {value.identity for node in nodes for value in operands(node)}
    return [
        Declaration(name, _with_rank(value) if value.identity in read else value.info.believed.type)
        for name, value in outputs.items()
    ]


def with_declarations(
    graph: GraphPlan, owner: Op, subgraph: SubgraphRecord, *, in_function: bool
) -> GraphPlan:
    """The plan of a subgraph, with the types that its owner needs."""
    if subgraph.names:
        # An operator that reads its subgraph's names may read the lengths there too.
        inputs = [value.info.believed.type for value in subgraph.parameters]
        outputs = [value.info.believed.type for value in subgraph.results]
    else:
        inputs = [value.type for value in subgraph.parameters]
        outputs = [inner_type(value) for value in subgraph.results]

    rule = NEEDS_RANKS.find(owner)
    ranked = range(0) if rule is None else rule(subgraph)
    for position in ranked:
        if shape_within(outputs[position]) is None:
            outputs[position] = _with_rank(subgraph.results[position])

    if in_function:
        graph = graph._replace(value_infos=[])
        if ranked:
            # Dimension names come from one caller, and the body serves them all.
            inputs, outputs = _without_names(inputs), _without_names(outputs)
        else:
            # One body then serves operands of any type. Loop's counter and condition are fixed.
            fixed = 2 if owner.is_a("Loop") else 0
            inputs = inputs[:fixed] + [None] * len(inputs[fixed:])
            outputs = [None] * len(outputs)
    return graph._replace(
        inputs=_retyped(graph.inputs, inputs), outputs=_retyped(graph.outputs, outputs)
    )


def _with_rank(value: Value) -> Type | None:
    """The proven type, or if that has no rank, the rank that is believed."""
    if shape_within(value.type) is not None:
        return value.type
    return without_lengths(value.info.believed.type)


def _without_names(types: list[Type | None]) -> list[Type | None]:
    return [
        typ and map_dims(typ, lambda dim: dim if isinstance(dim, int) else None) for typ in types
    ]


def _retyped(declarations: list[Declaration], types: list[Type | None]) -> list[Declaration]:
    return [Declaration(each.name, typ) for each, typ in zip(declarations, types, strict=True)]


# What a loaded file declared


def with_original(graph: GraphPlan, original: Original, outputs: dict[str, Value]) -> GraphPlan:
    """The main graph with the file's descriptions of all that it still has."""
    declared = [_as_declared(each, outputs[each.name], original) for each in graph.outputs]
    weights = dict(graph.initializers)
    annotations = list(_annotations(graph, original))
    for annotation in annotations:
        # No node need read the tensors that an annotation names.
        weights = annotation.weights | weights
    return graph._replace(
        outputs=declared,
        initializers=[*(dict(graph.initializers) | weights).items()],
        notes=original.notes._replace(annotations=tuple(annotations)),
    )


def with_repeated_outputs(plan: ModelPlan) -> ModelPlan:
    """Callers read outputs by position, so until they change, each keeps all its places."""
    names, by_name = plan.options.output_list, {each.name: each for each in plan.graph.outputs}
    if names is None or list(by_name) != list(dict.fromkeys(names)):
        return plan
    outputs = [by_name[name] for name in names]
    return plan._replace(graph=plan.graph._replace(outputs=outputs))


def _as_declared(ours: Declaration, value: Value, original: Original) -> Declaration:
    """An output whose type no edit has changed is declared as it was."""
    stated = original.outputs.get(ours.name)
    if stated is None or stated.known != value.info.key:
        return ours
    if not (ours.type and stated.type and compatible(ours.type, stated.type)):
        return ours
    if shape_within(stated.type) is None:
        return Declaration(ours.name, stated.type)
    return Declaration(ours.name, narrow(ours.type, stated.type, pick=_as_stated))


def _as_stated(ours: Dim, stated: Dim) -> Dim:
    """The file's name for a dimension is kept. Its number is hearsay, left to `model_outputs`."""
    return ours if isinstance(stated, int) else stated


def _annotations(graph: GraphPlan, original: Original) -> Iterator[Annotation]:
    if not original.notes.annotations:
        return
    names = {name for name, _ in (*graph.inputs, *graph.initializers)}
    names.update(name for step in graph.steps for name in step.outputs)
    for annotation in original.notes.annotations:
        needed = {annotation.tensor, *(name for _, name in annotation.parameters)}
        if annotation.tensor in names and needed - annotation.weights.keys() <= names:
            yield annotation
