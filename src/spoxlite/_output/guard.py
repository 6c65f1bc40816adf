"""Two nodes that make onnxruntime fail if the data file is from another export.

No output needs them. onnxruntime runs them all the same, and `load` drops them.
"""

from __future__ import annotations

from onnx import GraphProto, TensorProto, helper

from spoxlite._payloads import wire
from spoxlite._payloads.stamps import STAMP_SIZE

_IN_DATA, _IN_MODEL, _ONLY_ENTRY, _DIFFERENCE, _CHECKED = (
    f"spoxlite.stamp.{name}" for name in ("in_data", "in_model", "entry", "difference", "checked")
)
# onnxruntime's error quotes the name of the node that failed.
_COMPLAINT = "spoxlite: the data file is from another export than the model"


def guard(reference: wire.Pieces, stamp: wire.Stream) -> wire.Pieces:
    """Fields to add to the main graph. `reference` points to the stamp in the data file."""
    nodes = [
        helper.make_node("Sub", [_IN_DATA, _IN_MODEL], [_DIFFERENCE], _DIFFERENCE),
        # Unless the stamps are equal, the indices are out of range.
        helper.make_node("Gather", [_ONLY_ENTRY, _DIFFERENCE], [_CHECKED], _COMPLAINT),
    ]
    entry = helper.make_tensor(_ONLY_ENTRY, TensorProto.INT32, [1], [0])
    return [
        GraphProto(node=nodes, initializer=[entry]).SerializeToString(),
        *_stamp_tensor(_IN_DATA, reference),
        *_stamp_tensor(_IN_MODEL, wire.nested(TensorProto.RAW_DATA_FIELD_NUMBER, [stamp])),
    ]


def _stamp_tensor(name: str, contents: wire.Pieces) -> wire.Pieces:
    # OpenVINO computes int64 as int32.
    head = TensorProto(name=name, data_type=TensorProto.INT32, dims=[STAMP_SIZE // 4])
    return wire.nested(GraphProto.INITIALIZER_FIELD_NUMBER, [head.SerializeToString(), *contents])
