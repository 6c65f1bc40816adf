"""Calling a callback on new parameters, and keeping what it makes as a subgraph."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import TypeAlias

from spoxlite._authoring.context import setting
from spoxlite._authoring.making import make_node
from spoxlite._graph.nodes import MAX_DEPTH, Info, Subgraph, Value, tick
from spoxlite._graph.ops import PARAMETER
from spoxlite.errors import BuildError

Body: TypeAlias = Callable[..., Iterable[Value]]

# For each callback that is running, the height of the subgraphs traced inside it so far.
OPEN_CALLBACKS: ContextVar[tuple[list[int], ...]] = ContextVar("open callbacks", default=())


def parameter(info: Info) -> Value:
    return make_node(PARAMETER, (), (), [info]).value()


def trace(name: str, body: Body, infos: Iterable[Info], *, repeats: bool) -> Subgraph:
    enclosing, height = OPEN_CALLBACKS.get(), [0]
    if len(enclosing) >= MAX_DEPTH:
        raise BuildError(
            f"Subgraphs are nested more than {MAX_DEPTH} deep, which is the most that protobuf "
            "parsers read. Flatten the nesting, with op.where or a loop."
        )
    began = tick()
    parameters = tuple(map(parameter, infos))
    with setting(OPEN_CALLBACKS, (*enclosing, height)):
        results = tuple(body(*parameters))
    if enclosing:
        enclosing[-1][0] = max(enclosing[-1][0], height[0] + 1)
    return Subgraph(name, parameters, results, began if repeats else None, height[0] + 1)
