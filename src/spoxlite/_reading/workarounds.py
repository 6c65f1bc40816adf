"""What onnxruntime loads although the specification forbids it.

Each entry gives the release of onnxruntime in which it was seen.
"""

from __future__ import annotations

from spoxlite._attributes.classes import Attr, AttrSparseTensor, AttrString
from spoxlite._attributes.face import kind_of, renamed
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import versions_of
from spoxlite._reading.templates import NodeTemplate

OWN_DOMAINS = frozenset(["com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc"])
"""1.32 knows these, and the standard domains, even in a model that does not import them."""

OWN_STANDARD_OPERATORS: RuleTable[bool] = RuleTable("onnxruntime has it, and onnx does not")
OWN_STANDARD_OPERATORS.add(True, "SimplifiedLayerNormalization", "MemcpyFromHost", "MemcpyToHost")
OWN_STANDARD_OPERATORS.add(True, "GivenTensorFill", "GRUUnit")
OWN_STANDARD_OPERATORS.add(True, "DisentangledAttention_TRT", "EfficientNMS_TRT")
OWN_STANDARD_OPERATORS.add(True, "MultilevelCropAndResize_TRT", "PyramidROIAlign_TRT")

TAKES_ANY_ATTRIBUTE: RuleTable[bool] = RuleTable("onnxruntime ignores attributes that it lacks")
TAKES_ANY_ATTRIBUTE.add(True, "LayerNormalization")


def is_ignored_attribute(attr: Attr) -> bool:
    """1.32 passes over tools' notes on a standard node, and reads an empty auto_pad as unset."""
    is_empty_pad = attr.name == "auto_pad" and isinstance(attr, AttrString) and attr.value == ""
    return is_empty_pad or attr.name.startswith("__")


def plain_constant(node: NodeTemplate) -> NodeTemplate:
    """1.32 reads a Constant's first attribute by its type alone, and in any opset."""
    if not node.attrs or node.references:
        return node
    attr, op = node.attrs[0], node.op
    name = "sparse_value" if type(attr) is AttrSparseTensor else kind_of(attr).constant_attribute
    if name is None or (len(node.attrs) == 1 and attr.name == name and name in op.signature.kinds):
        return node
    later = (each for each in versions_of("Constant") if each.version >= op.version)
    op = next(each for each in later if name in each.signature.kinds)
    return node._replace(op=op, attrs=(renamed(attr, name),))
