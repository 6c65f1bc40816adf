"""Which tensors go into the external data file, and where in it."""

from __future__ import annotations

import onnx

from spoxlite._graph.ops import StandardOp
from spoxlite._lowering.plan import GraphPlan, ModelPlan, Step
from spoxlite._payloads import wire
from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.dtypes import STRING
from spoxlite.attributes import Attr, AttrTensor

_ALIGNMENT = 4096

# The operators whose tensor attributes onnxruntime reads from external data.
_MOVABLE_ATTRIBUTES = {"Constant", "LabelEncoder", "TreeEnsemble"}

# Inputs that shape inference reads, and that can be large. It cannot read external data.
_READ_BY_INFERENCE: dict[str, tuple[int, ...]] = {
    "OneHot": (0,),
    "Split": (1,),
    "SplitToSequence": (1,),
}


class ExternalData:
    """The data file, laid out as the model's tensors are met."""

    def __init__(self, plan: ModelPlan, location: str) -> None:
        self.pieces: wire.Pieces = []
        self._location, self._size = location, 0
        self._references: dict[TensorData, bytes] = {}
        self._pinned_parameters: dict[tuple[str, str], list[int]] = {}
        self._pinned_steps: set[Step] = set()
        for function in plan.functions:
            pinned = self._pin(function.body)
            positions = [i for i, (name, _) in enumerate(function.body.inputs) if name in pinned]
            self._pinned_parameters[function.domain, function.name] = positions
        self._pinned_names = self._pin(plan.graph)

    def _pin(self, graph: GraphPlan) -> set[str]:
        """Note the steps whose value must stay in the model, and give the values' names."""
        names: set[str] = set()
        for step in reversed(list(graph.all_steps())):
            if names.intersection(step.outputs):
                self._pinned_steps.add(step)
                # onnxruntime removes an Identity, and then infers again.
                names.update(step.inputs if step.op_type == "Identity" else ())
            positions = self._pinned_parameters.get((step.node.op.domain, step.op_type))
            for position in positions or _READ_BY_INFERENCE.get(step.op_type, ()):
                if step.op_type != "OneHot" or step.node.op.version < 11:
                    names.update(step.inputs[position : position + 1])
        return names

    def place_initializer(self, name: str, data: TensorData) -> bytes | None:
        """The fields that point to the tensor, or None if it stays in the model."""
        return None if name in self._pinned_names else self._place(data)

    def place_attribute(self, step: Step, attr: Attr) -> wire.Pieces | None:
        """The attribute as it points to its tensor, or None if that stays in the model."""
        op = step.node.op
        movable = isinstance(op, StandardOp) and op.name in _MOVABLE_ATTRIBUTES
        if not movable or not attr._is_large or step in self._pinned_steps:
            return None
        if attr.name in ("value_floats", "value_ints") and isinstance(attr._payload, Records):
            attr = AttrTensor(attr._payload.numbers(), "value")
        if isinstance(attr, AttrTensor) and (reference := self._place(attr._payload)):
            return attr._pieces(reference)
        return None

    def _place(self, data: TensorData) -> bytes | None:
        if data.dtype == STRING or data.nbytes <= wire.LARGE:
            return None
        if data not in self._references:
            padding = -self._size % _ALIGNMENT
            offset, self._size = self._size + padding, self._size + padding + data.nbytes
            self.pieces += [bytes(padding), wire.Stream(data.nbytes, data.raw_blocks)]
            fields = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
            for key, value in (
                ("location", self._location),
                ("offset", offset),
                ("length", data.nbytes),
            ):
                fields.external_data.add(key=key, value=str(value))
            self._references[data] = fields.SerializeToString()
        return self._references[data]
