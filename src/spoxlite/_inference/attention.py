"""The shapes that Attention gives. onnx's own rule reads a named dimension as 0."""

from __future__ import annotations

from typing import NamedTuple

from spoxlite._graph.calls import Call
from spoxlite._types import sizes
from spoxlite._types.kinds import Shape
from spoxlite._types.sizes import Size


class _Heads(NamedTuple):
    """An operand, as if it had an axis for its heads."""

    batch: Size = None
    heads: Size = None
    length: Size = None
    width: Size = None


def attention_shape(call: Call, index: int) -> Shape | None:
    """The shape of the result, the cache's keys, the cache's values or the scores."""
    query = _with_heads(call.shape("Q"), call.attr("q_num_heads"))
    key = _with_heads(call.shape("K"), call.attr("kv_num_heads"))
    value = _with_heads(call.shape("V"), call.attr("kv_num_heads"))
    past = _with_heads(call.shape("past_key"), None).length if call.has("past_key") else 0
    total = sizes.add(past, key.length)

    result: tuple[Size, ...] = query._replace(width=value.width)
    if index == 0 and call.rank("Q") is None:
        return None
    if call.rank("Q") == 3:
        result = (query.batch, query.length, sizes.multiply(query.heads, value.width))
    scores = query._replace(width=total)
    outputs = (result, key._replace(length=total), value._replace(length=total), scores)
    return tuple(map(sizes.to_product_dim, outputs[index]))


def _with_heads(shape: Shape | None, heads: int | None) -> _Heads:
    match [sizes.of_dim(dim) for dim in shape or ()]:
        case [batch, length, hidden]:
            return _Heads(batch, heads, length, sizes.divide_exactly(hidden, heads))
        case [batch, own_heads, length, width]:
            return _Heads(batch, own_heads, length, width)
    return _Heads()
