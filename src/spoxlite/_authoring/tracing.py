"""Calling a callback on new parameters, and keeping what it makes as a subgraph."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass

from spoxlite._authoring.context import setting
from spoxlite._authoring.making import emit
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import MAX_DEPTH, Body, Subgraph, tick
from spoxlite._ops.operators import PARAMETER
from spoxlite.errors import BuildError


@dataclass
class OpenCallback:
    """A callback that is running."""

    depth: int
    height: int = 1
    """The levels of subgraph that were traced inside it so far, and itself."""


INNERMOST_CALLBACK: ContextVar[OpenCallback | None] = ContextVar("callback", default=None)


def trace(name: str, body: Body, infos: Iterable[Info], *, repeats: bool) -> Subgraph:
    """The subgraph that `body` makes. `repeats` says that it may run many times."""
    enclosing = INNERMOST_CALLBACK.get()
    callback = OpenCallback(depth=1 if enclosing is None else enclosing.depth + 1)
    if callback.depth > MAX_DEPTH:
        raise BuildError(
            f"Subgraphs are nested more than {MAX_DEPTH} deep, which is the most that protobuf "
            "parsers read. Flatten the nesting, with op.where or a loop."
        )
    body_start = tick()
    parameters = tuple(emit.node(PARAMETER, (), (), [info]).value() for info in infos)
    with setting(INNERMOST_CALLBACK, callback):
        results = tuple(body(*parameters))
    if enclosing is not None:
        enclosing.height = max(enclosing.height, callback.height + 1)
    return Subgraph(name, parameters, results, body_start, repeats, callback.height)
