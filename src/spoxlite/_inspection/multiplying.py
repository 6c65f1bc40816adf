"""The multiply-adds of one node, for the operators that multiply matrices or convolve."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from spoxlite import Node, Tensor, Var
from spoxlite._types.equations import axis_labels, split_equation

_OURS = ("", "ai.onnx.ml", "com.microsoft")
# Such an operator would be most of the total, which is then better unknown than too low.
_SOUNDS_COSTLY = re.compile("MatMul|Matmul|Gemm|Conv(?!ert)|Attention|Attn|MoE|LSTM|GRU|RNN|SVM")


class _NotFixed(Exception):
    """The count needs a length that is not fixed."""


def multiply_adds(node: Node) -> int | None:
    """The products that the node sums, or None if they are unknown. A bias does not count."""
    rule = _RULES.get(node.op_type) if node.domain in _OURS else None
    if rule is None:
        return None if _SOUNDS_COSTLY.search(node.op_type) else 0
    try:
        return rule(node)
    except (_NotFixed, IndexError, ValueError):
        # A file may have operands that do not fit, in a branch that is never taken.
        return None


def fixed_length(var: Var | None, axis: int) -> int | None:
    """The length of one axis, if it is fixed."""
    shape = _proven_shape(var)
    length = shape[axis] if shape and -len(shape) <= axis < len(shape) else None
    return length if isinstance(length, int) else None


def _proven_shape(var: Var | None) -> tuple[int | str | None, ...] | None:
    """A length that a file declares may be that of the one run from which it was exported."""
    return (
        var.proven_type.shape if var is not None and isinstance(var.proven_type, Tensor) else None
    )


def _shape(var: Var | None) -> list[int]:
    shape = _proven_shape(var)
    if shape is None or not all(isinstance(length, int) for length in shape):
        raise _NotFixed
    return [length for length in shape if isinstance(length, int)]


def _size(var: Var | None) -> int:
    return math.prod(_shape(var))


def _attribute(node: Node, name: str, default: Any = 0) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def _operand(node: Node, position: int) -> Var | None:
    return node.inputs[position] if position < len(node.inputs) else None


def _matmul(node: Node) -> int:
    a = _shape(node.inputs[0])
    if _attribute(node, "transBatchA"):
        a = [*a[1:-1], a[0], a[-1]]
    inner = a[-2] if _attribute(node, "transA") and len(a) > 1 else a[-1]
    return _size(node.outputs[0]) * inner


def _conv(node: Node, weights: int = 1) -> int:
    """Each entry of the output reads one filter."""
    return _size(node.outputs[0]) * math.prod(_shape(node.inputs[weights])[1:])


def _conv_transpose(node: Node) -> int:
    """Each entry of the input is spread by one filter."""
    return _size(node.inputs[0]) * math.prod(_shape(node.inputs[1])[1:])


def _recurrent(node: Node) -> int:
    """At each step, each row meets all of both matrices."""
    rows = math.prod(_shape(node.inputs[0])[:2])
    return rows * (_size(node.inputs[1]) + _size(node.inputs[2]))


def _linear_model(node: Node) -> int:
    return math.prod(_shape(node.inputs[0])[:-1]) * len(_attribute(node, "coefficients", ()))


def _einsum(node: Node) -> int:
    """The operands are contracted in pairs, from the left."""
    terms, result = split_equation(_attribute(node, "equation"))
    shapes = zip(terms, map(_shape, node.inputs), strict=True)
    axes = [dict(zip(axis_labels(term, len(shape)), shape, strict=True)) for term, shape in shapes]
    total, left = 0, axes[0]
    for done, right in enumerate(axes[1:], start=2):
        both = left | {axis: left.get(axis, 1) if n == 1 else n for axis, n in right.items()}
        total += math.prod(both.values())
        needed = set(result).union(*axes[done:])
        left = {axis: n for axis, n in both.items() if axis in needed or isinstance(axis, int)}
    return total


def _past(node: Node, position: int) -> int:
    """The length of a cache of keys."""
    cache = _operand(node, position)
    return 0 if cache is None else _shape(cache)[-2]


def _attention(node: Node) -> int:
    """Each key meets all of the queries, and each value all of the output. A mask saves none."""
    if node.domain:
        return _projected_attention(node, past=4)
    keys = _shape(node.inputs[1])[-2] + _past(node, 4)
    return keys * (_size(node.inputs[0]) + _size(node.outputs[0]))


def _projected_attention(node: Node, past: int) -> int:
    """onnxruntime's Attention makes its own queries, keys and values."""
    batch, length, _ = _shape(node.inputs[0])
    widths = _attribute(node, "qkv_hidden_sizes", [_shape(node.inputs[1])[1] // 3] * 3)
    mixing = (length + _past(node, past)) * (widths[0] + widths[2])
    return batch * length * (_size(node.inputs[1]) + int(mixing))


def _multi_head_attention(node: Node, past: int) -> int:
    """Without a key operand, the keys are packed with the queries."""
    query, key = node.inputs[0], _operand(node, 1)
    keys = _shape(query if key is None else key)
    length = (keys[2] if len(keys) == 4 else keys[1]) + _past(node, past)
    queries = node.outputs[0] if key is None else query
    return length * (_size(queries) + _size(node.outputs[0]))


_RULES: dict[str, Callable[[Node], int]] = {
    **dict.fromkeys(["MatMul", "MatMulInteger", "QLinearMatMul", "Gemm"], _matmul),
    **dict.fromkeys(["FusedMatMul", "FusedGemm", "QGemm", "MatMulNBits"], _matmul),
    **dict.fromkeys(["DynamicQuantizeMatMul", "MatMulIntegerToFloat", "MatMulBnb4"], _matmul),
    **dict.fromkeys(["Conv", "ConvInteger", "DeformConv", "FusedConv"], _conv),
    "QLinearConv": lambda node: _conv(node, weights=3),
    "ConvTranspose": _conv_transpose,
    **dict.fromkeys(["RNN", "GRU", "LSTM", "DynamicQuantizeLSTM"], _recurrent),
    **dict.fromkeys(["LinearClassifier", "LinearRegressor"], _linear_model),
    "Einsum": _einsum,
    "Attention": _attention,
    "QAttention": lambda node: _projected_attention(node, past=8),
    "MultiHeadAttention": lambda node: _multi_head_attention(node, past=6),
    "GroupQueryAttention": lambda node: _multi_head_attention(node, past=3),
}
