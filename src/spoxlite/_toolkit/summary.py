"""`summary`: a graph as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from collections.abc import Sequence as Seq

from spoxlite._attributes.face import is_large, payload_of
from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._lowering.placement import PlacedGraph
from spoxlite._models.graphs import Readable
from spoxlite._ops.operators import INITIALIZER
from spoxlite._toolkit import outline
from spoxlite._toolkit.outline import DEFAULT_LIMIT, MOST_OPERANDS, Outline
from spoxlite._types.text import printable, shorten


class Summary(str):
    """Text that shows as itself, not in quotes, at a prompt or in a notebook."""

    __slots__ = ()

    def __new__(cls, text: str) -> Summary:
        return super().__new__(cls, text)

    def __repr__(self) -> str:
        return str(self)


def summary(outputs: Readable, *, limit: int | None = DEFAULT_LIMIT) -> Summary:
    """The nodes behind a Var, a list or dict of Vars, or a Model, with their names and types.

    It shows the `limit` nodes nearest the outputs, or all for None. For a Model, it reads each
    large payload that it shows, to give a digest of it.
    """
    graph = Outline(outputs, limit, "summary")
    attrs = [attr for node in graph.nodes for attr in node.attrs]
    # Whether small payloads are shared depends on the caches, so each use of one counts.
    payloads = [payload_of(attr) for attr in attrs if not is_large(attr)]
    payloads += {payload_of(attr) for attr in attrs if is_large(attr)}
    size = outline.size_text(sum(payload.nbytes for payload in payloads))
    lines = [f"{len(graph.nodes):,} nodes, {size} of payloads"]
    if graph.hidden:
        hidden = graph.nodes[: graph.hidden]
        counts = Counter(shorten(node.op.name) for node in hidden).most_common(MOST_OPERANDS)
        listed = ", ".join(f"{count:,} {name}" for name, count in counts)
        lines.append(f"... {graph.hidden:,} earlier nodes, among them {listed}")
    lines += _lines(graph, None, "")
    named = list(graph.outputs.items())
    lines += [f"{shorten(name)} <- {graph.name(value)}" for name, value in named[:MOST_OPERANDS]]
    if len(named) > MOST_OPERANDS:
        lines.append(f"... {len(named) - MOST_OPERANDS:,} more outputs")
    return Summary("\n".join(map(printable, lines)))


def _names(graph: Outline, values: Seq[Value | None]) -> list[str]:
    first_few = values[: MOST_OPERANDS + 1]
    return outline.cut_short([graph.name(value) if value else "_" for value in first_few])


def _remark(graph: Outline, node: NodeRecord) -> str:
    """The node's name, and after an arrow its outputs'."""
    outputs = ", ".join(outline.cut_short(graph.value_names(node), 3))
    # A weight's name is in its title already.
    if not outputs or (node.op is INITIALIZER and outputs in outline.title(node)):
        return ""
    name = "" if node.op is INITIALIZER or node.name == outputs else shorten(node.name, 100)
    return f"  # {name and f'{name} -> '}{outputs}"


def _lines(graph: Outline, placed: PlacedGraph | None, indent: str) -> Iterator[str]:
    for node in graph.members(placed):
        inputs = list(node.inputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        arguments = _names(graph, inputs) + outline.details(node, has_digests=graph.is_model)
        made = f"{outline.title(node)}({', '.join(arguments)})"
        typed = f"{made}: {outline.types(node)}"
        yield f"{indent}%{graph.numbers[node]} = {typed}{_remark(graph, node)}"
        for subgraph, inner in graph.subgraphs(node):
            results = ", ".join(_names(graph, subgraph.results))
            yield f"{indent}  {shorten(subgraph.name)} -> {results}"
            yield from _lines(graph, inner, indent + "    ")
