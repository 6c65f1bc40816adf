"""Deciding whether a node whose new operands do not fit is an error."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from functools import cached_property

from spoxlite._graph.nodes import Node, Value
from spoxlite._graph.walk import walk
from spoxlite._inference.infer import can_infer, infer
from spoxlite.errors import InferenceError, SpoxliteError


def broken(node: Node, error: SpoxliteError) -> SpoxliteError:
    """The error, with the node that it is about."""
    return type(error)(f"The node {node} does not fit any more. {error}")


class Misfits:
    """An If often has a branch for shapes that do not occur, so errors in branches wait.

    They are raised unless the branch turns out to be one that is never taken.
    """

    def __init__(self, results: Seq[Value], *, forgives_subgraphs: bool) -> None:
        self._results = results
        self._forgives_subgraphs = forgives_subgraphs
        self._waiting: dict[Node, SpoxliteError] = {}

    def excuses(self, old: Node, error: SpoxliteError) -> bool:
        """Whether the edit may go on, with vague types for the node."""
        if not isinstance(error, InferenceError) or old.subgraphs or not can_infer(old.op):
            return False
        return _never_fitted(old) or old in self._may_not_run

    def note(self, old: Node, new: Node, error: SpoxliteError) -> None:
        """Remember a node that was excused."""
        if not (self._forgives_subgraphs or _never_fitted(old)):
            self._waiting[new] = broken(old, error)

    def check(self, results: Seq[Value]) -> None:
        """Raise for an excused node that is part of the edited graph."""
        reachable = set(walk(results)) if self._waiting else set()
        for node, error in self._waiting.items():
            if node in reachable:
                raise error

    def __bool__(self) -> bool:
        return bool(self._waiting)

    @cached_property
    def _may_not_run(self) -> set[Node]:
        surely_run: set[Node] = set()
        stack = [value.node for value in self._results]
        while stack:
            if (node := stack.pop()) not in surely_run:
                surely_run.add(node)
                stack += [value.node for value in node.inputs if value is not None]
                if not (node.op.is_a("If") or self._forgives_subgraphs):
                    stack += [value.node for body in node.subgraphs for value in body.results]
        return set(walk(self._results)) - surely_run


def _never_fitted(node: Node) -> bool:
    """Runtimes forgive many faults of a model's own."""
    try:
        infer(node.op, node.inputs, node.attrs, len(node.outputs))
    except InferenceError:
        return True
    return False
