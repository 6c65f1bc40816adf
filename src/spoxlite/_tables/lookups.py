"""Lookup: a user's view of one place where a graph reads a table."""

from __future__ import annotations

from collections.abc import Hashable
from collections.abc import Sequence as Seq
from dataclasses import dataclass
from typing import Any

from spoxlite._authoring.node import Node
from spoxlite._authoring.var import Var
from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._making.expressions import nodes_of_expression
from spoxlite._payloads.tensors import TensorData
from spoxlite._tables.contents import Asked
from spoxlite._tables.table import Table, table_of
from spoxlite._tables.uses import Survey, Use


@dataclass(frozen=True, eq=False)
class Lookup:
    """One result of a `lookup` or of `contains`, to read. Get them from `Model.lookups`."""

    table: Table[Any]
    """The table that it reads."""
    keys: tuple[Var, ...]
    """The parts of the key, in the table's order."""
    column: Hashable
    """The name of the value column, or None if it has none or this is a `contains`."""
    default: Any
    """A Var or an array, or None for a `contains`."""
    is_contains: bool
    """Whether it tests for the key, and reads no value."""
    result: Var
    """What the call gave."""
    nodes: tuple[Node, ...]
    """The nodes between the keys and the result, producers first, with the table's weights."""


def lookups_among(nodes: Seq[NodeRecord]) -> tuple[Lookup, ...]:
    """`nodes` are all of a graph. A table that an edit has reached into is only nodes."""
    survey = Survey.of(nodes)
    whole = [uses for table, uses in survey.uses.items() if table.owner not in survey.damaged]
    return tuple(_lookup_of(use) for uses in whole for use in uses)


def _lookup_of(use: Use) -> Lookup:
    is_contains, default = use.label is Asked.CONTAINS, use.default
    if isinstance(default, Value | TensorData):
        default = Var(default) if isinstance(default, Value) else default.array()
    return Lookup(
        table=table_of(use.read.contents),
        keys=tuple(map(Var, use.xs)),
        column=None if is_contains else use.label,
        default=default,
        is_contains=is_contains,
        result=Var(use.node.value()),
        nodes=tuple(map(Node, nodes_of_expression(use.node))),
    )
