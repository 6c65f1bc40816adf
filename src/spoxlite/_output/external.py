"""Which tensors go into the external data file, and where in it."""

from __future__ import annotations

from onnx import StringStringEntryProto, TensorProto

from spoxlite._attributes import face
from spoxlite._attributes.classes import Attr, AttrTensor
from spoxlite._lowering.plan import ModelPlan, Step
from spoxlite._output.guard import guard
from spoxlite._output.workarounds import MOVABLE_ATTRIBUTES, Pinned
from spoxlite._payloads import wire
from spoxlite._payloads.marks import DATA_FILE_MARK
from spoxlite._payloads.stamps import STAMP_FIELD, STAMP_SIZE, Stamper
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.dtypes import STRING

_WORTH_MAPPING = 1 << 20
_PAGE = 1 << 12
# Windows maps a file only from multiples of this. It pads a big tensor by a sixteenth at most.
_WINDOWS_GRANULE = 1 << 16


def has_big_hashed_tables(plan: ModelPlan) -> bool:
    """Whether a data file would spare the runtime enough to be worth a second file."""
    tensors = [data for _, data in plan.graph.initializers if data.dtype != STRING]
    return sum(data.nbytes for data in tensors if data.is_mapped) >= _WORTH_MAPPING


class ExternalData:
    """The data file, laid out as the model's tensors are met.

    The stamp is known only once `pieces` are written. They leave room for `header`, which is
    written after them, and the model's file comes last.
    """

    def __init__(
        self, plan: ModelPlan, location: str, *, tables_only: bool, has_header: bool = True
    ) -> None:
        self._stamper = Stamper()
        self._stamp = wire.Stream(STAMP_SIZE, lambda: iter([self._stamper.stamp()]))
        self.header: wire.Pieces = [self._stamp, DATA_FILE_MARK] if has_header else []
        self.pieces: wire.Pieces = []
        self._has_tables = any(data.is_mapped for _, data in plan.graph.initializers)
        self._location = location
        self._tables_only = tables_only
        self._size = 0
        self._references: dict[TensorData, wire.Pieces] = {}
        self._pinned = Pinned(plan)

    @property
    def is_one_small_weight(self) -> bool:
        """Whether the file is cheap to check by reading it, and so needs no header."""
        sizes = [data.nbytes for data in self._references]
        return len(sizes) == 1 and sizes[0] < _WORTH_MAPPING and not self._has_tables

    def guard(self, ir_version: int) -> wire.Pieces:
        """What the main graph needs to check the file, once all tensors are placed."""
        if not (self._has_tables and self.pieces):
            return []
        return guard(self._reference(0, STAMP_SIZE), self._stamp, ir_version)

    def place_initializer(self, name: str, data: TensorData) -> wire.Pieces | None:
        """The fields that point to the tensor, or None if it stays in the model."""
        return None if name in self._pinned.names else self._place(data)

    def place_attribute(self, step: Step, attr: Attr) -> wire.Pieces | None:
        """The attribute as it points to its tensor, or None if that stays in the model."""
        is_movable = MOVABLE_ATTRIBUTES.find(step.node.op) and step not in self._pinned.steps
        if not is_movable or not face.is_large(attr):
            return None
        if attr.name in ("value_floats", "value_ints"):
            attr = AttrTensor(face.records_of(attr).numbers(), "value")
        if isinstance(attr, AttrTensor) and (reference := self._place(face.tensor_of(attr))):
            return face.pieces_of(attr, reference)
        return None

    def _place(self, data: TensorData) -> wire.Pieces | None:
        if data.dtype == STRING or data.nbytes <= wire.LARGE:
            return None
        if self._tables_only and not data.is_mapped:
            return None
        if data not in self._references:
            offset = max(self._size, wire.size_of(self.header))
            offset += -offset % (_WINDOWS_GRANULE if data.nbytes >= _WORTH_MAPPING else _PAGE)
            self._references[data] = self._reference(offset, data.nbytes)
            summed = wire.Stream(data.nbytes, lambda: self._stamper.summing(data.raw_blocks()))
            self.pieces += [bytes(offset - self._size), summed]
            self._size = offset + data.nbytes
        return self._references[data]

    def _reference(self, offset: int, length: int) -> wire.Pieces:
        location = StringStringEntryProto(key="location", value=self._location)
        entry = [location.SerializeToString(), *wire.nested(STAMP_FIELD, [self._stamp])]
        fields = TensorProto(data_location=TensorProto.EXTERNAL)
        fields.external_data.add(key="offset", value=str(offset))
        fields.external_data.add(key="length", value=str(length))
        return [
            *wire.nested(TensorProto.EXTERNAL_DATA_FIELD_NUMBER, entry),
            fields.SerializeToString(),
        ]
