"""Refusing a model whose messages are nested deeper than protobuf parsers read."""

from __future__ import annotations

from google.protobuf.message import Message

from spoxlite._attributes import attr_kinds, face
from spoxlite._attributes.classes import Attr, AttrTensor
from spoxlite._lowering.plan import GraphPlan, ModelPlan
from spoxlite._types.kinds import Map, Optional, Sequence, Tensor, Type
from spoxlite.errors import BuildError

_MOST_LEVELS = 100
"""How many messages may lie inside each other, below the model."""

# A subgraph lies in an attribute, in a node, in its graph.
_LEVELS_OF_SUBGRAPH = 3
# An attribute, its tensor, and the entries that point to external data.
_PLAIN_ATTRIBUTE = 3
_NESTING_KINDS = (attr_kinds.TYPE, attr_kinds.TYPES, attr_kinds.GRAPH, attr_kinds.GRAPHS)


def check_nesting(plan: ModelPlan) -> None:
    """Subgraphs, sequences of sequences and attributes that hold graphs all count."""
    for graph in (plan.graph, *(function.body for function in plan.functions)):
        _check_graph(graph, level=1)


def _check_graph(graph: GraphPlan, level: int) -> None:
    for name, typ in graph.inputs + graph.outputs + graph.value_infos:
        _check(level + 1 + _levels_of_type(typ), f"the type of {name}")
    plain_ones_fit = level + 1 + _PLAIN_ATTRIBUTE <= _MOST_LEVELS
    for step in graph.steps:
        for attr in step.attrs:
            if isinstance(attr, AttrTensor) and plain_ones_fit:
                continue
            if face.kind_of(attr).dtype is None:
                _check(level + 1 + _levels_of_attribute(attr), f"{attr.name} of {step.name}")
        if step.graphs:
            for subgraph in step.graphs.values():
                _check_graph(subgraph, level + _LEVELS_OF_SUBGRAPH)


def _check(levels: int, what: str) -> None:
    if levels > _MOST_LEVELS:
        raise BuildError(
            f"Protobuf parsers read {_MOST_LEVELS} levels of messages, and {what} would need "
            f"{levels}. A subgraph takes 3, and a sequence, optional or map 2. Flatten the nesting."
        )


def _levels_of_type(typ: Type | None) -> int:
    """A TypeProto and its kind for each container and for the tensor; then a shape and a dim."""
    levels = 0
    while isinstance(typ, Sequence | Optional | Map):
        typ = typ.value_type if isinstance(typ, Map) else typ.elem_type
        levels += 2
    if isinstance(typ, Tensor):
        levels += 2 + (typ.shape is not None) + bool(typ.shape)
    return levels


def _levels_of_attribute(attr: Attr) -> int:
    if face.kind_of(attr) in _NESTING_KINDS:
        return _levels_of_message(attr.proto)
    return _PLAIN_ATTRIBUTE


def _levels_of_message(message: Message) -> int:
    deepest = 0
    for field, value in message.ListFields():
        if field.message_type is not None:
            inner = [value] if isinstance(value, Message) else value
            deepest = max(deepest, *map(_levels_of_message, inner))
    return 1 + deepest
