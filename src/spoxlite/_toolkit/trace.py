"""`trace`: every value of one run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from collections.abc import Sequence as Seq
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spoxlite._authoring.node import Node
from spoxlite._authoring.var import Var, unwrap
from spoxlite._editing.cutting import as_input
from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._graph.walk import operands, walk
from spoxlite._models.by_name import ByName
from spoxlite._models.feeds import Feeds, Runnable
from spoxlite._models.graphs import Graph, Readable
from spoxlite._ops.operators import SOURCES
from spoxlite._payloads.tensors import TensorData
from spoxlite._runtime.sessions import Provider, SessionSettings
from spoxlite._toolkit.salvage import Failure, salvaged
from spoxlite._types.dtypes import FLOATS, Array
from spoxlite._types.text import printable, shorten
from spoxlite.errors import MissingNameError, RunError

if TYPE_CHECKING:
    from onnxruntime import SessionOptions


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

    It also takes the name that a value has in the file. Its text lists each value's range and
    source line.
    """

    def __init__(self, entries: list[_TracedValue], named: list[_TracedValue]) -> None:
        """`named` has the values of the file, where an operator may be written as several."""
        self._entries = {entry.value.identity: entry for entry in entries}
        self._by_name = ByName({entry.name: entry for entry in named}, "traced value")

    def __getitem__(self, key: Var | str) -> Any:
        return (self._by_name[key] if isinstance(key, str) else self._entry_of(key)).result

    def __contains__(self, key: object) -> bool:
        # Mapping's own would read a weight's data.
        return key in self._by_name if isinstance(key, str) else _identity(key) in self._entries

    def name_of(self, var: Var) -> str:
        """The name that the value has in the file. A weight that equals another has none."""
        return self._entry_of(var).name

    def _entry_of(self, var: Var) -> _TracedValue:
        if (identity := _identity(var)) is None or identity not in self._entries:
            raise MissingNameError(f"{shorten(repr(var), 100)} is no Var of the main graph.")
        return self._entries[identity]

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


def trace(
    graph: Readable,
    feeds: Feeds = None,
    *,
    providers: Seq[Provider] | None = None,
    session_options: SessionOptions | None = None,
) -> Trace:
    """Run the graph once in onnxruntime, and keep every value of the main graph.

    The arguments are those of `run`. Without `session_options`, the graph is not optimized.
    If a node fails, the RunError names it and its operands' shapes. The error's `.node` is that
    Node, and its `.trace` has all the values that could be computed without it.
    """
    runnable = Graph.of(graph, "trace").runnable("trace", feeds)
    results, failure = salvaged(runnable, SessionSettings(providers, session_options, False))
    plan = runnable.plan.graph
    results |= runnable.data | {
        name: data for name, data in plan.initializers if name not in runnable.data
    }
    results |= {step.outputs[0]: step.node.tensor for step in plan.steps if step.node.tensor}
    found = _trace_of(runnable, results)
    if failure is not None:
        raise _error_of(failure, runnable, found)
    return found


def _trace_of(runnable: Runnable, results: dict[str, object]) -> Trace:
    cut, values = runnable.graph, runnable.plan.named_values()
    named = {
        name: _TracedValue(cut.original(value), name, results[name])
        for name, value in values.items()
        if name in results
    }
    first_names: dict[ValueId, str] = {}
    for name in named:
        first_names.setdefault(values[name].identity, name)
    entries = []
    for node in _in_program_order(walk(cut.outputs.values())):
        for value in node.values():
            if value.identity in first_names:
                entries.append(named[first_names[value.identity]])
            elif node.tensor is not None:
                entries.append(_TracedValue(cut.original(value), "", node.tensor))
    return Trace(entries, list(named.values()))


def _error_of(failure: Failure, runnable: Runnable, found: Trace) -> RunError:
    step = failure.step
    # A node that was converted to the model's opset stands for the user's.
    value = runnable.plan.named_values()[next(filter(None, step.outputs))]
    value = next((old for old, _ in value.aliases), value)
    node = runnable.graph.original(value).node
    read = [name for name in dict.fromkeys(step.inputs) if name in found]
    error = RunError(
        "\n".join(
            [
                f"trace: {node} failed. This error's .trace has the values before it.",
                *(f"  {printable(shorten(name, 100))}: {_range(found[name])}" for name in read[:8]),
                failure.words,
            ]
        )
    )
    error.node, error.trace = Node(node), found
    return error


def _identity(var: object) -> ValueId | None:
    value = unwrap(var)
    return as_input(value).identity if isinstance(value, Value) else None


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
