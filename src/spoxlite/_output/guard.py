"""The guard: two nodes that make onnxruntime fail if the data file is from another export.

No output needs them. onnxruntime runs them all the same, and `load` drops them.
"""

from __future__ import annotations

from onnx import GraphProto, TensorProto, helper

from spoxlite._payloads import wire
from spoxlite._payloads.marks import GUARD_PREFIX, STAMP_IN_DATA, STAMP_IN_MODEL
from spoxlite._payloads.stamps import STAMP_SIZE

_ONE_ENTRY, _DIFFERENCE, _CHECKED = (GUARD_PREFIX + n for n in ("entry", "difference", "checked"))
# onnxruntime's error quotes the name of the node that failed.
_COMPLAINT = "spoxlite: the data file is from another export than the model"


def guard(reference: wire.Pieces, stamp: wire.Stream, ir_version: int) -> wire.Pieces:
    """Fields to add to the main graph. `reference` points to the stamp in the data file."""
    nodes = [
        helper.make_node("Sub", [STAMP_IN_DATA, STAMP_IN_MODEL], [_DIFFERENCE], _DIFFERENCE),
        # Unless the stamps are equal, the indices are out of range.
        helper.make_node("Gather", [_ONE_ENTRY, _DIFFERENCE], [_CHECKED], _COMPLAINT),
    ]
    pieces: wire.Pieces = [GraphProto(node=nodes).SerializeToString()]
    for name, size, contents in (
        (STAMP_IN_DATA, STAMP_SIZE, reference),
        (STAMP_IN_MODEL, STAMP_SIZE, wire.nested(TensorProto.RAW_DATA_FIELD_NUMBER, [stamp])),
        (_ONE_ENTRY, 4, [wire.delimited(TensorProto.RAW_DATA_FIELD_NUMBER, bytes(4))]),
    ):
        # Not int64, which OpenVINO computes as int32.
        head = TensorProto(name=name, data_type=TensorProto.INT32, dims=[size // 4])
        tensor = [head.SerializeToString(), *contents]
        pieces += wire.nested(GraphProto.INITIALIZER_FIELD_NUMBER, tensor)
        if ir_version < 4:
            # IR version 3 lists every initializer among the inputs.
            listed = helper.make_tensor_value_info(name, head.data_type, head.dims)
            pieces.append(GraphProto(input=[listed]).SerializeToString())
    return pieces
