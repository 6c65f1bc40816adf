"""`trace`: every value of one run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from spoxlite._authoring.var import Var, unwrap
from spoxlite._editing.cutting import as_input
from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._graph.walk import operands, walk
from spoxlite._models.feeds import Feeds
from spoxlite._models.graphs import Graph, Readable
from spoxlite._ops.operators import SOURCES
from spoxlite._payloads.tensors import TensorData
from spoxlite._runtime.sessions import SessionSettings
from spoxlite._types.dtypes import FLOATS, Array
from spoxlite._types.text import printable, shorten
from spoxlite.errors import MissingNameError


class _TracedValue(NamedTuple):
    value: Value
    name: str
    source: object
    """The result, or for a weight its data, which is read only when it is wanted."""

    @property
    def result(self) -> Any:
        return self.source.array() if isinstance(self.source, TensorData) else self.source


class Trace(Mapping[Var, Any]):
    """The result of each Var of the main graph, in the order of the program.

    Its text lists each value's range and source line.
    """

    def __init__(self, entries: list[_TracedValue]) -> None:
        self._entries = {entry.value.identity: entry for entry in entries}

    def __getitem__(self, var: Var) -> Any:
        value = unwrap(var)
        value = as_input(value) if isinstance(value, Value) else value
        if not isinstance(value, Value) or value.identity not in self._entries:
            raise MissingNameError(f"{shorten(repr(var), 100)} is no Var of the main graph.")
        return self._entries[value.identity].result

    def __iter__(self) -> Iterator[Var]:
        return (Var(entry.value) for entry in self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)

    @cached_property
    def first_nonfinite(self) -> Var | None:
        """The first Var with a NaN or infinity whose node's inputs have none, or None."""
        first = self._first_nonfinite()
        return None if first is None else Var(first.value)

    def _first_nonfinite(self) -> _TracedValue | None:
        # Producers come first, so the first of all has none among its inputs.
        return next((e for e in self._entries.values() if _has_nonfinite(e.result)), None)

    def __repr__(self) -> str:
        lines = list(map(_line, self._entries.values()))
        if (first := self._first_nonfinite()) is not None:
            lines.append(f"The first NaN or infinity is in {_line(first)}")
        return "\n".join(map(printable, lines))


def trace(graph: Readable, feeds: Feeds = None) -> Trace:
    """Run the graph once in onnxruntime, unoptimized, and keep every value of the main graph.

    `feeds` are as for `run`.
    """
    runnable = Graph.of(graph, "trace").runnable("trace", feeds)
    plan, cut = runnable.plan, runnable.graph
    results: dict[str, object] = dict(plan.graph.initializers)
    results |= {step.outputs[0]: step.node.tensor for step in plan.graph.steps if step.node.tensor}
    results |= runnable.data | runnable.all_results(SessionSettings(optimize=False))
    named: dict[ValueId, tuple[str, Value]] = {}
    for name, value in plan.named_values().items():
        named.setdefault(value.identity, (name, value))

    entries = []
    for node in _in_program_order(walk(cut.outputs.values())):
        for plain in node.values():
            name, value = named.get(plain.identity, ("", plain))
            # A weight that equals another has no name of its own.
            if name or node.tensor is not None:
                entries.append(
                    _TracedValue(cut.original(value), name, results.get(name, node.tensor))
                )
    return Trace(entries)


def _in_program_order(nodes: list[NodeRecord]) -> list[NodeRecord]:
    """The nodes in the order of their creation, but after their producers, even edited ones."""
    times: dict[NodeRecord, int] = {}
    for node in nodes:
        own = -1 if node.op in SOURCES else node.origin.serial
        times[node] = max([own, *(times[value.node] for value in operands(node))])
    return sorted(nodes, key=times.__getitem__)


def _arrays(result: object) -> Iterator[Array]:
    if isinstance(result, np.ndarray):
        yield result
    elif isinstance(result, dict):
        yield np.array(list(result.values()))
    elif isinstance(result, list):
        for item in result:
            yield from _arrays(item)


def _has_nonfinite(result: object) -> bool:
    inexact = (a for a in _arrays(result) if a.dtype in FLOATS or a.dtype.kind == "c")
    return not all(np.isfinite(array).all() for array in inexact)


def _range(result: object) -> str:
    if not isinstance(result, np.ndarray):
        return f"{len(result)} items" if isinstance(result, list | dict) else "empty"
    dtype = "str" if result.dtype.kind in "OU" else result.dtype.name
    words = [f"{dtype}{list(result.shape)}"]
    if result.dtype.kind not in "OUc":
        is_finite = np.isfinite(result)
        finite = result if is_finite.all() else result[is_finite]
        if finite.size:
            words.append(f"from {float(finite.min()):.4g} to {float(finite.max()):.4g}")
        nans = int(np.isnan(result).sum()) if finite.size < result.size else 0
        counts = {"NaN": nans, "infinite": result.size - finite.size - nans}
        words += [f"{count:,} {what}" for what, count in counts.items() if count]
    return ", ".join(words)


def _line(entry: _TracedValue) -> str:
    node = entry.value.node
    return f"{shorten(entry.name, 100)} = {node.op.name}: {_range(entry.result)} ({node.source})"
