"""`draw`: a graph as a Mermaid flowchart."""

from __future__ import annotations

import re
from collections.abc import Iterator
from collections.abc import Sequence as Seq

from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._lowering.placement import PlacedGraph
from spoxlite._models.graphs import Readable
from spoxlite._ops.operators import ARGUMENT, SOURCES
from spoxlite._toolkit import outline
from spoxlite._toolkit.outline import DEFAULT_LIMIT, MOST_OPERANDS, Outline
from spoxlite._types.text import shorten

# Mermaid refuses a chart with more edges or characters than these by default.
_MOST_EDGES, _MOST_LABEL = 400, 500
_MOST_OUTPUTS = 20

# What means nothing to Markdown, and so stays legible in the text: an underscore inside a word,
# a dimension or list, and an attribute's tuple. A link needs more, which is escaped.
_WORDS = r"[A-Za-z0-9 ,.?'-]*"
_HARMLESS = re.compile(rf"(?<=[^\W_])_(?=[^\W_])|\[{_WORDS}\]|(?<==)\({_WORDS}\)")


class Drawing(str):
    """Mermaid text. Jupyter shows it as a picture; for GitHub, use `.markdown`."""

    __slots__ = ()

    def __new__(cls, text: str) -> Drawing:
        return super().__new__(cls, text)

    @property
    def markdown(self) -> str:
        """The text in a fenced block, which GitHub shows as a picture."""
        return f"```mermaid\n{self}\n```"

    def _repr_markdown_(self) -> str:
        return self.markdown

    def __repr__(self) -> str:
        return str(self)


def draw(outputs: Readable, *, limit: int | None = DEFAULT_LIMIT) -> Drawing:
    """A picture of the graph behind a Var, a list or dict of Vars, or a Model.

    It shows the `limit` nodes nearest the outputs, or all for None.
    """
    graph = Outline(outputs, limit, "draw")
    edges: list[str] = []
    lines = ["flowchart TD", *_boxes(graph, None, "  ", edges)]
    if graph.hidden:
        lines.append(f'  hidden["{graph.hidden:,} earlier nodes"]')
    named = list(graph.outputs.items())
    for position, (name, value) in enumerate(named[:_MOST_OUTPUTS]):
        lines.append(f'  out{position}(["{_label([shorten(name)])}"])')
        edges.insert(position, f"  {_id(graph, value.node)} --> out{position}")
    if len(named) > _MOST_OUTPUTS:
        lines.append(f'  more(["{len(named) - _MOST_OUTPUTS:,} more outputs"])')
    most_edges = _MOST_EDGES if len(graph.shown) <= DEFAULT_LIMIT else None
    return Drawing("\n".join(lines + list(dict.fromkeys(edges))[:most_edges]))


def _escaped(character: str) -> str:
    """Mermaid reads HTML, Markdown, math and its own syntax in a label, but not in an entity."""
    if not character.isprintable():
        return "".join(map(_escaped, repr(character)[1:-1]))
    is_plain = (character.isascii() and character.isalnum()) or character in " ,./=?"
    return character if is_plain else f"#{ord(character)};"


def _label(lines: Seq[str]) -> str:
    """Lines of users' text as a label."""
    room = _MOST_LABEL
    escaped_lines: list[str] = []
    for line in lines:
        escaped_lines.append("")
        for piece in _escaped_pieces(line):
            escaped_lines[-1] += piece
            room -= len(piece)
            if room < 0:
                return "<br>".join(escaped_lines) + "..."
    return "<br>".join(escaped_lines).strip() or "#32;"


def _escaped_pieces(line: str) -> Iterator[str]:
    harmless = {at for match in _HARMLESS.finditer(line) for at in range(*match.span())}
    for position, character in enumerate(line):
        yield character if position in harmless else _escaped(character)


def _id(graph: Outline, node: NodeRecord) -> str:
    return f"n{graph.numbers[node]}" if node in graph.shown else "hidden"


def _edges(graph: Outline, values: Seq[Value | None], arrow: str, node: NodeRecord) -> list[str]:
    present = [value for value in values if value is not None]
    return [
        f"  {_id(graph, value.node)} {arrow} {_id(graph, node)}"
        for value in present[-4 * MOST_OPERANDS :]
    ]


def _boxes(
    graph: Outline, placed: PlacedGraph | None, indent: str, edges: list[str]
) -> Iterator[str]:
    for node in graph.members(placed):
        name = _id(graph, node)
        names = graph.value_names(node) if node.op is ARGUMENT else []
        title = " ".join([outline.title(node), *names])
        label = _label([title, outline.types(node), *outline.details(node)])
        box = f'(["{label}"])' if node.op in SOURCES else f'["{label}"]'
        yield indent + name + box
        edges += _edges(graph, node.inputs, "-->", node)
        for position, (subgraph, inner) in enumerate(graph.subgraphs(node)):
            edges += _edges(graph, subgraph.results, "-.->", node)
            if graph.members(inner):
                yield f'{indent}subgraph {name}g{position}["{_label([shorten(subgraph.name)])}"]'
                yield from _boxes(graph, inner, indent + "  ", edges)
                yield f"{indent}end"
