"""Which tensors go into the external data file, and where in it."""

from __future__ import annotations

import onnx

from spoxlite._attributes import face
from spoxlite._attributes.classes import Attr, AttrTensor
from spoxlite._lowering.plan import ModelPlan, Step
from spoxlite._output.workarounds import MOVABLE_ATTRIBUTES, Pinned
from spoxlite._payloads import wire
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
    """The data file, laid out as the model's tensors are met."""

    def __init__(self, plan: ModelPlan, location: str, *, tables_only: bool = False) -> None:
        self.pieces: wire.Pieces = []
        self._location = location
        self._tables_only = tables_only
        self._size = 0
        self._references: dict[TensorData, bytes] = {}
        self._pinned = Pinned(plan)

    def place_initializer(self, name: str, data: TensorData) -> bytes | None:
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

    def _place(self, data: TensorData) -> bytes | None:
        if data.dtype == STRING or data.nbytes <= wire.LARGE:
            return None
        if self._tables_only and not data.is_mapped:
            return None
        if data not in self._references:
            padding = -self._size % (_WINDOWS_GRANULE if data.nbytes >= _WORTH_MAPPING else _PAGE)
            self._references[data] = self._reference(self._size + padding, data.nbytes)
            self.pieces += [bytes(padding), wire.Stream(data.nbytes, data.raw_blocks)]
            self._size += padding + data.nbytes
        return self._references[data]

    def _reference(self, offset: int, length: int) -> bytes:
        fields = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
        fields.external_data.add(key="location", value=self._location)
        fields.external_data.add(key="offset", value=str(offset))
        fields.external_data.add(key="length", value=str(length))
        return fields.SerializeToString()
