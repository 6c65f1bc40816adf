"""Calling a callback on new parameters, and keeping what it makes as a subgraph."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from collections.abc import Sequence as Seq
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeAlias

from spoxlite._graph.info import Info
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import MAX_DEPTH, Body, SubgraphRecord
from spoxlite._graph.origin import Region
from spoxlite._making.context import REGION, emit, setting
from spoxlite._ops.operators import PARAMETER, Op
from spoxlite.errors import BuildError


@dataclass
class OpenCallback:
    """A callback that is running."""

    depth: int
    height: int = 1
    """The levels of subgraph that were traced inside it so far, and itself."""


INNERMOST_CALLBACK: ContextVar[OpenCallback | None] = ContextVar("callback", default=None)


Tracer: TypeAlias = Callable[[Seq[Info]], SubgraphRecord]
"""Makes a subgraph whose parameters are of these types. A Loop's may be called several times."""


def trace_body(
    name: str, body: Body, region: Region, infos: Iterable[Info], names: Seq[str] = ()
) -> SubgraphRecord:
    """The subgraph that `body` makes in `region`, on parameters of these types and names."""
    enclosing = INNERMOST_CALLBACK.get()
    callback = OpenCallback(depth=1 if enclosing is None else enclosing.depth + 1)
    if callback.depth > MAX_DEPTH:
        raise BuildError(
            f"Subgraphs are nested more than {MAX_DEPTH} deep, which is the most that protobuf "
            "parsers read. Flatten the nesting, with op.where or a loop."
        )
    with setting(INNERMOST_CALLBACK, callback), setting(REGION, region):
        parameters = []
        for position, info in enumerate(infos):
            labels = Labels(outputs=(names[position],)) if names else None
            parameters.append(emit.node(PARAMETER, (), (), [info], (), labels).value())
        results = tuple(body(*parameters))
    note_height(callback.height)
    return SubgraphRecord(name, tuple(parameters), results, region, callback.height)


def note_height(height: int) -> None:
    """Tell the running callback that it has a subgraph of this height."""
    if (enclosing := INNERMOST_CALLBACK.get()) is not None:
        enclosing.height = max(enclosing.height, height + 1)


def region_in(owner: Op) -> Region:
    """A new region, for a subgraph of a node that is being made."""
    return Region(REGION.get(), repeats=not owner.is_a("If"))
