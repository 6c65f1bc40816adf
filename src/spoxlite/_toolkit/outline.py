"""A graph laid out for people to read: what `summary` and `draw` both show."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from spoxlite._authoring.var import Var, checked_value, checked_values
from spoxlite._graph.nodes import Node, Subgraph, Value
from spoxlite._graph.ops import INITIALIZER, PARAMETER, StandardOp
from spoxlite._graph.walk import free_sources, walk
from spoxlite._lowering.placement import Layout, Scope
from spoxlite._types.text import shorten
from spoxlite.attributes import Attr, AttrDtype, AttrRef

Outputs: TypeAlias = Var | Iterable[Var] | Mapping[str, Var]
MOST_NODES = 60
MOST_OPERANDS = 8


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} GiB"


def payload_size(attr: Attr) -> int:
    return 0 if isinstance(attr, AttrRef) else int(attr._payload.nbytes)


class Outline:
    """The nodes in their scopes. Of a large graph, those nearest the outputs are shown."""

    def __init__(self, outputs: Outputs, caller: str) -> None:
        if isinstance(outputs, Mapping):
            self.outputs = {
                str(k): checked_value(v, f"{caller}: each output") for k, v in outputs.items()
            }
        else:
            values = checked_values(
                [outputs] if isinstance(outputs, Var) else outputs, f"{caller}: outputs"
            )
            self.outputs = {f"output {position}": value for position, value in enumerate(values)}
        self.nodes = walk(self.outputs.values())
        # Inside a callback, its parameters are not yet bound to a subgraph.
        self._loose = [node for node in free_sources(self.nodes) if node.op is PARAMETER]
        self._layout = Layout(self.outputs.values(), [node.value() for node in self._loose])
        self.numbers = {node: number for number, node in enumerate(self.nodes)}
        self.shown = set(self.nodes[-MOST_NODES:])
        self.hidden = len(self.nodes) - len(self.shown)

    def members(self, scope: Scope | None = None) -> list[Node]:
        nodes = [*self._loose, *self._layout.root.nodes] if scope is None else scope.nodes
        return [node for node in nodes if node in self.shown]

    def subgraphs(self, node: Node) -> Iterator[tuple[Subgraph, Scope]]:
        pairs = zip(node.subgraphs, self._layout.children.get(node, ()), strict=True)
        # If stores its branches in alphabetical order, and people read "then" first.
        yield from sorted(pairs, key=lambda pair: pair[0].name != "then_branch")

    def name(self, value: Value) -> str:
        suffix = f".{value.index}" if len(value.node.outputs) > 1 else ""
        return f"%{self.numbers[value.node]}{suffix}"


def title(node: Node) -> str:
    label = f" {node.label}" if node.op is INITIALIZER and node.label else ""
    return shorten(node.prefix, 40) + shorten(node.op.name + label)


def types(node: Node) -> str:
    shown = [shorten(str(info.type or "?")) for info in node.outputs[:3]]
    return ", ".join(shown + ["..."] * (len(node.outputs) > 3))


def details(node: Node) -> list[str]:
    """The attributes that are not at their default; a table by its length and size."""
    defaults = node.op.defaults if isinstance(node.op, StandardOp) else {}
    found = []
    for attr in node.attrs[:1] if node.op is INITIALIZER else node.attrs:
        name = shorten(attr.name, 30)
        if attr._is_large:
            count = f"{attr._payload.count:,} entries, " if attr._is_list else ""
            found.append(f"{name}=<{count}{size_text(payload_size(attr))}>")
        elif node.tensor is not None and node.tensor.size <= 8:
            found.append(shorten(repr(node.tensor.array().tolist())))
        elif isinstance(attr, AttrDtype) and attr.value is not None:
            found.append(f"{name}={attr.value.name}")
        elif attr._describe() != repr(defaults.get(attr.name)):
            found.append(f"{name}={attr._describe()}")
    return found[:MOST_OPERANDS] + ["..."] * (len(found) > MOST_OPERANDS)
