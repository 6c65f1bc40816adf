"""How much of a stated shape outlives a change to the graph."""

from __future__ import annotations

from collections.abc import Container, Iterable

from spoxlite._graph.info import Info
from spoxlite._graph.nodes import NodeRecord, ValueId
from spoxlite._graph.walk import bodies_of
from spoxlite._ops.operators import ARGUMENT
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import StandardOp
from spoxlite._types.algebra import (
    compatible,
    map_dims,
    narrow,
    shape_within,
    visible,
    with_shape,
    without_lengths,
)
from spoxlite._types.kinds import Dim, Type

SHAPED_BY_DATA: RuleTable[int] = RuleTable("from this input on, the data decides a length")
SHAPED_BY_DATA.add(0, "ConstantOfShape", "If", "ImageDecoder", "Loop", "NonMaxSuppression")
SHAPED_BY_DATA.add(0, "NonZero", "Range", "StringNormalizer", "StringSplit", "Unique")
SHAPED_BY_DATA.add(0, "BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix")
SHAPED_BY_DATA.add(
    1, "AffineGrid", "CenterCropPad", "Col2Im", "Compress", "DFT", "Expand", "OneHot"
)
SHAPED_BY_DATA.add(
    1, "MaxUnpool", "Pad", "Reshape", "Resize", "STFT", "SequenceAt", "Slice", "Split"
)
SHAPED_BY_DATA.add(1, "SplitToSequence", "Squeeze", "Tile", "TopK", "Unsqueeze")


class Claims:
    """Judges the shapes that were stated, and not inferred.

    `assume`, custom operators and a file's declarations speak of the old values. Nothing can
    prove them again, so each keeps only the part that the changes cannot have touched.
    """

    def __init__(self) -> None:
        self.are_intact = True
        """Whether no shape has changed so far."""
        self._ranks_hold = self._lengths_hold = True
        self._has_other_data: set[NodeRecord] = set()
        self._data_shaped_a_value = False
        self._dims: dict[str, Dim] = {}
        self._heard: dict[tuple[Info, Info], Info] = {}

    @staticmethod
    def for_call(pairs: Iterable[tuple[Info, Info]]) -> Claims:
        """For a model's inputs, each with the caller's operand.

        A dimension's name becomes the caller's dimension. One that no input has may mean
        another length at each call, and one that gets two dimensions means neither.
        """
        claims, meanings = Claims(), dict[str, set[Dim]]()
        for declared, given in pairs:
            claims.note(Info(declared.type), given)
            shapes = (shape_within(info.type) or () for info in (declared, given.believed))
            for was, now in zip(*shapes, strict=False):
                if isinstance(was, str) and now is not None:
                    meanings.setdefault(was, set()).add(now)
        claims._dims = {name: found.pop() for name, found in meanings.items() if len(found) == 1}
        claims.are_intact = False
        return claims

    def note(self, old: Info, new: Info) -> None:
        """One value is replaced by another."""
        old, new = old.believed, new.believed
        self._heard.clear()
        if old.sizes is not None and old.sizes != new.sizes:
            # The value may be a shape, or a list of axes.
            self._lengths_hold = self.are_intact = False
        before, after = shape_within(old.type), shape_within(new.type)
        if before is None or before == after:
            return
        self.are_intact = False
        if after is not None and len(before) != len(after):
            self._ranks_hold = False
            return
        for was, now in zip(before, after or [None] * len(before), strict=True):
            if isinstance(was, int) and was != now:
                self._lengths_hold = False

    def follow_data(self, node: NodeRecord, replaced: Container[ValueId]) -> None:
        """Note whether replaced data reaches the node, and there decides a length.

        Other data for an input does not count, since the user's word covers every feed.
        """
        is_other = [
            value is not None
            and value.node.op is not ARGUMENT
            and (value.identity in replaced or value.node in self._has_other_data)
            for value in (*node.inputs, *(v for body in bodies_of(node) for v in body.results))
        ]
        if not any(is_other) or node.op.is_a("Shape") or node.op.is_a("Size"):
            return
        self._has_other_data.add(node)
        first = SHAPED_BY_DATA.find(node.op) if isinstance(node.op, StandardOp) else 0
        shapes = [shape_within(visible(info.type)) for info in node.outputs]
        is_vague = any(shape is None or None in shape for shape in shapes)
        self._data_shaped_a_value |= first is not None and is_vague and any(is_other[first:])

    def _surviving(self, stated: Type | None, elements: Type | None) -> Type | None:
        """A type of these `elements`, with what still holds of the stated shape."""
        if elements is None or stated is None or not self._ranks_hold:
            return elements and with_shape(elements, None)
        return with_shape(elements, shape_within(map_dims(stated, self._dim)))

    def _dim(self, dim: Dim) -> Dim:
        if self.are_intact:
            return dim
        if isinstance(dim, str):
            return self._dims.get(dim)
        return dim if self._lengths_hold else None

    def stated(self, old: Info) -> Info:
        """What still holds for a value of which nothing can be inferred."""
        return old if old.is_absent else self.heard(Info(self._surviving(old.type, old.type)), old)

    def assumed(self, info: Info, stated: Type | None) -> Info:
        """What is known, with what still holds of the user's word."""
        claim = self._surviving(stated, info.type or stated)
        if self._data_shaped_a_value:
            claim = without_lengths(claim)
        if not compatible(claim, info.type):
            return info
        return Info(narrow(claim, info.type), info.entries).with_hearsay(info.believed)

    def heard(self, info: Info, old: Info) -> Info:
        """What is known, with what still holds of the old value's hearsay.

        A file's declaration is not kept where it was proven. So if the rank is now lost, the
        old proof serves as hearsay.
        """
        if old.hearsay is None and shape_within(info.believed.type) is not None:
            return info
        return self._heard.get((info, old)) or self._heard.setdefault(
            (info, old), self.declared(info, old.believed.type)
        )

    def declared(self, info: Info, stated: Type | None) -> Info:
        """What is known, with what holds of a declared type as hearsay.

        Its element type is taken on trust, since a runtime refuses a model that has one wrong.
        """
        if stated is None:
            return info
        if info.type is None:
            info = Info(with_shape(stated, None))
        return info.with_hearsay(Info(self._surviving(stated, info.type)))
