"""The order in which an edit makes its nodes."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from spoxlite._graph.nodes import Node, Value, ValueId
from spoxlite._graph.walk import operands


class Replacements(NamedTuple):
    """The values that `substitute` puts in."""

    new: Mapping[ValueId, Value]
    additions: Container[Node]
    """The nodes that only the new values need. They read the old values, not the new."""
    from_own_users: set[ValueId]
    """The old values whose new one is computed from their users, and so is taken as it is."""


class _Need(NamedTuple):
    node: Node
    replacing: ValueId | None = None


class _Visit(NamedTuple):
    need: _Need
    remaining: Iterator[_Need]


def edit_order(
    results: Iterable[Value], replacements: Replacements, ends: Container[ValueId]
) -> list[Node]:
    """The nodes that the edited results need, producers first. Nothing before `ends` is."""

    def needs(values: Iterable[Value], is_replaced: bool) -> Iterator[_Need]:
        for value in values:
            key = value.identity
            if key in ends:
                continue
            if not is_replaced or key not in replacements.new:
                yield _Need(value.node)
            elif key not in replacements.from_own_users:
                yield _Need(replacements.new[key].node, key)

    order: list[Node] = []
    is_done: dict[Node, bool] = {}
    wanted = needs(results, True)
    stack: list[_Visit] = []
    while (need := next(stack[-1].remaining if stack else wanted, None)) or stack:
        if need is None:
            node = stack.pop().need.node
            is_done[node] = True
            order.append(node)
        elif need.node not in is_done:
            is_done[need.node] = False
            is_in_graph = need.node not in replacements.additions
            stack.append(_Visit(need, needs(operands(need.node), is_in_graph)))
        elif not is_done[need.node]:
            # Only a replacement can close a cycle. Back out of the last one that was followed.
            while need.replacing is None:
                need = stack.pop().need
                del is_done[need.node]
            replacements.from_own_users.add(need.replacing)
    return order
