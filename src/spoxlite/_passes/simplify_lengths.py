"""Inference a second time, with a name made up for each length that is unknown.

A Conv's output may have a length that no type can state. Once that length has a name, the usual
inference shows that Relu keeps it, and that a Reshape further on asks for just that length.
The names stay here: no node and no type of the graph gets one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from spoxlite._graph.info import Info
from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._inference.infer import infer
from spoxlite._ops.standard import StandardOp
from spoxlite._types.algebra import compatible, narrow
from spoxlite._types.kinds import Tensor, tensor
from spoxlite.errors import SpoxliteError

_MADE_UP = "\1"


class Lengths:
    """What is proven of each value, with every length of a tensor a number or a name."""

    def __init__(self) -> None:
        self.misfits: set[NodeRecord] = set()
        """The nodes whose operands do not fit, as in a branch that is never taken."""
        self._outputs: dict[NodeRecord, list[Info]] = {}
        self._numbers: dict[NodeRecord, int] = defaultdict(count().__next__)

    def of(self, value: Value) -> Info:
        """What is known of a value."""
        node = value.node
        if node not in self._outputs:
            self._outputs[node] = self._named(node, node.outputs)
        known = self._outputs[node][value.index]
        return known if value.info is node.outputs[value.index] else joined(value.info, known)

    def learn(self, node: NodeRecord, original: NodeRecord | None = None) -> None:
        """Infer a node whose operands are learnt. It may be the copy of an `original`."""
        if node in self._outputs or not node.inputs:
            return
        if node.subgraphs or not isinstance(node.op, StandardOp):
            return
        inputs = tuple([value and value.with_info(self.of(value)) for value in node.inputs])
        try:
            inferred = infer(node.op, inputs, node.attrs, len(node.outputs)).outputs
        except SpoxliteError:
            self.misfits.add(node)
            return
        if original in self._numbers:
            # With the names of the last sweep, most nodes are found in inference's cache.
            self._numbers[node] = self._numbers[original]
        self._outputs[node] = self._named(node, map(joined, node.outputs, inferred))

    def _named(self, node: NodeRecord, outputs: Iterable[Info]) -> list[Info]:
        named = []
        for index, info in enumerate(outputs):
            typ = info.type
            if isinstance(typ, Tensor) and typ.shape and None in typ.shape:
                stem = f"{_MADE_UP}{self._numbers[node]}.{index}"
                shape = [f"{stem}.{axis}" if d is None else d for axis, d in enumerate(typ.shape)]
                typ = tensor(typ.dtype, tuple(shape))
            is_same = typ is info.type and info.hearsay is None
            named.append(info if is_same else Info(typ, info.entries))
        return named


def joined(first: Info, second: Info) -> Info:
    """All that two proofs say about one value. Of two names for a length, it has the first."""
    if first.key == second.key and first.hearsay is None and first.entries == second.entries:
        return first
    if not compatible(first.type, second.type):
        return Info(first.type, first.entries)
    entries = first.entries or second.entries
    if first.entries and second.entries:
        pairs = zip(first.entries, second.entries, strict=True)
        entries = tuple([b if a is None else a for a, b in pairs])
    return Info(narrow(first.type, second.type), entries)
