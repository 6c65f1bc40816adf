"""A graph laid out for people to read: what `summary` and `draw` both show."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from spoxlite._attributes import face
from spoxlite._attributes.classes import Attr, AttrDtype
from spoxlite._authoring.var import Var, checked_value, checked_values
from spoxlite._graph.nodes import Node, Subgraph, Value
from spoxlite._graph.walk import free_sources, walk
from spoxlite._lowering.placement import PlacedGraph, Placement
from spoxlite._ops.operators import INITIALIZER, PARAMETER
from spoxlite._types.text import shorten

Outputs: TypeAlias = Var | Iterable[Var] | Mapping[str, Var]
MOST_NODES = 60
MOST_OPERANDS = 8


def size_text(size: float) -> str:
    """A number of bytes in the unit that suits it."""
    if size < 1024:
        return f"{size:.0f} B"
    for unit in ("KiB", "MiB"):
        size /= 1024
        if size < 1024:
            return f"{size:.1f} {unit}"
    return f"{size / 1024:.1f} GiB"


def _named_values(outputs: Outputs, caller: str) -> dict[str, Value]:
    if isinstance(outputs, Mapping):
        what = f"{caller}: each output"
        return {str(name): checked_value(var, what) for name, var in outputs.items()}
    listed = [outputs] if isinstance(outputs, Var) else outputs
    values = checked_values(listed, f"{caller}: outputs")
    return {f"output {position}": value for position, value in enumerate(values)}


class Outline:
    """The nodes in their graphs. Of a large graph, those nearest the outputs are shown."""

    def __init__(self, outputs: Outputs, caller: str) -> None:
        self.outputs = _named_values(outputs, caller)
        self.nodes = walk(self.outputs.values())
        # Inside a callback, its parameters are not yet bound to a subgraph.
        self._loose = [node for node in free_sources(self.nodes) if node.op is PARAMETER]
        self._placement = Placement(self.outputs.values(), [node.value() for node in self._loose])
        self.numbers = {node: number for number, node in enumerate(self.nodes)}
        self.shown = set(self.nodes[-MOST_NODES:])
        self.hidden = len(self.nodes) - len(self.shown)

    def members(self, graph: PlacedGraph | None = None) -> list[Node]:
        """The shown nodes of a subgraph, or of the main graph."""
        nodes = [*self._loose, *self._placement.root.nodes] if graph is None else graph.nodes
        return [node for node in nodes if node in self.shown]

    def subgraphs(self, node: Node) -> Iterator[tuple[Subgraph, PlacedGraph]]:
        """The node's subgraphs, each with its nodes."""
        pairs = zip(node.subgraphs, self._placement.subgraphs.get(node, ()), strict=True)
        # If stores its branches in alphabetical order, and people read "then" first.
        yield from sorted(pairs, key=lambda pair: pair[0].name != "then_branch")

    def name(self, value: Value) -> str:
        """`%3`, or `%3.1` for one of several outputs."""
        suffix = f".{value.index}" if len(value.node.outputs) > 1 else ""
        return f"%{self.numbers[value.node]}{suffix}"


def cut_short(texts: list[str], most: int = MOST_OPERANDS) -> list[str]:
    """The first few, and dots for any others."""
    return texts if len(texts) <= most else [*texts[:most], "..."]


def title(node: Node) -> str:
    """The operator under its prefix, and a weight's name."""
    name = node.op.name
    if node.op is INITIALIZER and node.weight_name:
        name += f" {node.weight_name}"
    return shorten(node.origin.prefix, 40) + shorten(name)


def types(node: Node) -> str:
    """The types of the outputs."""
    return ", ".join(
        cut_short([shorten(str(info.believed.type or "?")) for info in node.outputs[:4]], 3)
    )


def details(node: Node) -> list[str]:
    """The attributes that are not at their default."""
    attrs = node.attrs[:1] if node.op is INITIALIZER else node.attrs
    described = (_detail(node, attr) for attr in attrs)
    return cut_short([text for text in described if text is not None])


def _detail(node: Node, attr: Attr) -> str | None:
    name = shorten(attr.name, 30)
    if face.is_large(attr):
        count = f"{face.length_of(attr):,} entries, " if face.kind_of(attr).is_list else ""
        return f"{name}=<{count}{size_text(face.payload_of(attr).nbytes)}>"
    if node.tensor is not None and node.tensor.size <= 8:
        return shorten(repr(node.tensor.array().tolist()))
    if isinstance(attr, AttrDtype) and attr.value is not None:
        return f"{name}={attr.value.name}"
    text = face.describe(attr)
    is_default = text == repr(node.op.signature.defaults.get(attr.name))
    return None if is_default else f"{name}={text}"
