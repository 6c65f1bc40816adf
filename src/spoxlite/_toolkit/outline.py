"""A graph laid out for people to read: what `summary` and `draw` both show."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from spoxlite._attributes import face
from spoxlite._attributes.classes import Attr, AttrDtype, AttrTensor
from spoxlite._editing.cutting import Cut
from spoxlite._graph.nodes import NodeRecord, SubgraphRecord, Value, ValueId
from spoxlite._graph.walk import free_sources, walk
from spoxlite._lowering.placement import PlacedGraph, Placement
from spoxlite._lowering.plan import Options
from spoxlite._models.graphs import Graph, Readable
from spoxlite._models.model import parts_of
from spoxlite._models.planning import planned
from spoxlite._ops.operators import INITIALIZER, PARAMETER
from spoxlite._types.text import checked_limit, shorten
from spoxlite.errors import BuildError

DEFAULT_LIMIT = 60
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


class Outline:
    """The nodes in their graphs. Of a large graph, those nearest the outputs are shown."""

    def __init__(self, given: Readable, limit: int | None, caller: str) -> None:
        limit = checked_limit(limit, caller)
        graph = Graph.of(given, caller)
        self.is_model = graph.model is not None
        titles = [str(key) if graph.has_names else f"output {key}" for key in graph.keys]
        self.outputs = dict(zip(titles, graph.cut().outputs.values(), strict=True))
        self.nodes = walk(self.outputs.values())
        # Inside a callback, its parameters are not yet bound to a subgraph.
        self._loose = [node for node in free_sources(self.nodes) if node.op is PARAMETER]
        self._placement = Placement(self.outputs.values(), [node.value() for node in self._loose])
        self.numbers = {node: number for number, node in enumerate(self.nodes)}
        self.hidden = 0 if limit is None else max(len(self.nodes) - limit, 0)
        self.shown = set(self.nodes[self.hidden :])
        asked = self._placement.asked
        self._value_names = {key: names[0] for key, names in asked.firm.items()}
        for node, labels in asked.labels.items():
            for index, name in enumerate(labels.outputs):
                self._value_names.setdefault((node, index), name)
        if graph.model is not None:
            self._value_names |= _exported_names(graph.cut(), parts_of(graph.model)[2])

    def value_names(self, node: NodeRecord) -> list[str]:
        """The names of those of the node's outputs that have one."""
        names = (self._value_names.get((node, index)) for index in range(len(node.outputs)))
        return [shorten(name, 100) for name in names if name]

    def members(self, graph: PlacedGraph | None = None) -> list[NodeRecord]:
        """The shown nodes of a subgraph, or of the main graph."""
        nodes = [*self._loose, *self._placement.root.nodes] if graph is None else graph.nodes
        return [node for node in nodes if node in self.shown]

    def subgraphs(self, node: NodeRecord) -> Iterator[tuple[SubgraphRecord, PlacedGraph]]:
        """The node's subgraphs, each with its nodes."""
        pairs = zip(node.subgraphs, self._placement.subgraphs.get(node, ()), strict=True)
        # If stores its branches in alphabetical order, and people read "then" first.
        yield from sorted(pairs, key=lambda pair: pair[0].name != "then_branch")

    def name(self, value: Value) -> str:
        """`%3`, or `%3.1` for one of several outputs."""
        suffix = f".{value.index}" if len(value.node.outputs) > 1 else ""
        return f"%{self.numbers[value.node]}{suffix}"


def _exported_names(graph: Cut, options: Options) -> dict[ValueId, str]:
    """Each value's name in the file. If the model cannot be exported, only inputs have one."""
    names = {value.identity: name for name, value in graph.inputs.items()}
    with suppress(BuildError):
        for name, value in planned(graph, options).named_values().items():
            names.setdefault(value.identity, name)
    return names


def cut_short(texts: list[str], most: int = MOST_OPERANDS) -> list[str]:
    """The first few, and dots for any others."""
    return texts if len(texts) <= most else [*texts[:most], "..."]


def title(node: NodeRecord) -> str:
    """The operator under its prefix, and a weight's name."""
    name = node.op.name
    if node.op is INITIALIZER and node.labels:
        name += f" {node.labels.outputs[0]}"
    return shorten(node.origin.prefix, 40) + shorten(name)


def types(node: NodeRecord) -> str:
    """The types of the outputs."""
    texts = [shorten(str(info.believed.type or "?")) for info in node.outputs[:4]]
    return ", ".join(cut_short(texts, 3))


def details(node: NodeRecord, *, has_digests: bool = False) -> list[str]:
    """The attributes that are not at their default."""
    described = (_detail(node, attr, has_digests) for attr in node.attrs)
    return cut_short([text for text in described if text is not None])


def _detail(node: NodeRecord, attr: Attr, has_digest: bool) -> str | None:
    name = shorten(attr.name, 30)
    if face.is_large(attr):
        count = f"{face.length_of(attr):,} entries, " if face.kind_of(attr).is_list else ""
        payload = face.payload_of(attr)
        digest = f", digest {payload.digest[:4].hex()}" if has_digest else ""
        return f"{name}=<{count}{size_text(payload.nbytes)}{digest}>"
    if node.tensor is not None and node.tensor.size <= 8:
        return shorten(repr(node.tensor.array().tolist()))
    if isinstance(attr, AttrTensor) and face.length_of(attr) <= 8:
        return f"{name}={shorten(repr(attr.value.tolist()))}"
    if isinstance(attr, AttrDtype) and attr.value is not None:
        return f"{name}={attr.value.name}"
    text = face.describe(attr)
    is_default = text == repr(node.op.signature.defaults.get(attr.name))
    return None if is_default else f"{name}={text}"
