"""Keeping what a loaded file said beside its nodes and `build`'s options."""

from __future__ import annotations

from collections.abc import Iterator

from spoxlite._graph.nodes import Value
from spoxlite._lowering.plan import Annotation, Declaration, GraphPlan, Original
from spoxlite._types.algebra import compatible, narrow, shape_within
from spoxlite._types.kinds import Dim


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
    """A number is hearsay, which `declarations` has left out where it could do harm."""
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


def with_weights_as_inputs(graph: GraphPlan) -> GraphPlan:
    """As IR version 3 has them."""
    weights = [Declaration(name, data.type) for name, data in graph.initializers]
    return graph._replace(inputs=graph.inputs + weights)
