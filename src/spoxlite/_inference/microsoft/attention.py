"""The shapes that onnxruntime's attention operators give."""

from __future__ import annotations

from spoxlite._graph.calls import Call
from spoxlite._inference.checks import require
from spoxlite._inference.microsoft.shapes import Lengths, lengths_of, of_rank, shapes
from spoxlite._inference.optional_outputs import COMPANIONS
from spoxlite._ops.domains import MICROSOFT
from spoxlite._types import sizes
from spoxlite._types.sizes import Size


def _head_count(call: Call, name: str) -> int:
    count: int = call.attr(name)
    require(count > 0, f"{name} must be positive")
    return count


def _head_width(hidden: Size, heads: int) -> Size:
    is_whole = not isinstance(hidden, int) or hidden % heads == 0
    require(is_whole, f"{hidden} features cannot be split among {heads} heads")
    return sizes.divide_exactly(hidden, heads)


def _cached_length(call: Call, past: str, past_length: Size, new_length: Size) -> Size:
    if not call.has(past):
        return new_length
    if call.attr("past_present_share_buffer"):
        return past_length
    return sizes.add(past_length, new_length)


@shapes("Attention", "DecoderMaskedSelfAttention", "QAttention")
def _with_projection(call: Call) -> list[Lengths]:
    heads = _head_count(call, "num_heads")
    batch, length, _ = of_rank(call, 0, 3)
    stated = call.attr("qkv_hidden_sizes")
    require(stated is None or len(stated) == 3, "qkv_hidden_sizes must have 3 entries")
    hidden = stated[2] if stated else sizes.divide_exactly(of_rank(call, 1, 2)[1], 3)
    total = _cached_length(call, "past", of_rank(call, "past", 5)[3], length)
    return [[batch, length, hidden], [2, batch, heads, total, _head_width(hidden, heads)]]


@shapes("MultiHeadAttention")
def _multi_head(call: Call) -> list[Lengths]:
    heads, query = _head_count(call, "num_heads"), lengths_of(call, "query") or [None] * 3
    require(len(query) in (3, 5), "query must have rank 3, or 5 if it is packed")
    batch, length, *_ = query
    width = query[4] if len(query) == 5 else _head_width(query[2], heads)
    new_length, value_width = (None, None) if call.has("value") else (None, width)
    match lengths_of(call, "value"):
        case [_, own_length, hidden]:
            new_length, value_width = own_length, _head_width(hidden, heads)
        case [_, _, _, own_width]:
            value_width = own_width
    total = None
    if not call.has("past_sequence_length"):
        total = _cached_length(call, "past_key", of_rank(call, "past_key", 4)[2], new_length)
    return [
        [batch, length, sizes.multiply(heads, value_width)],
        [batch, heads, total, width],
        [batch, heads, total, value_width],
        [batch, heads, length, total],
    ]


@shapes("DecoderMaskedMultiHeadAttention")
def _one_token(call: Call) -> list[Lengths]:
    heads = _head_count(call, "num_heads")
    batch, length, hidden = of_rank(call, "query", 3)
    if not call.has("key"):
        hidden = sizes.divide_exactly(hidden, 3)
    cache = [batch, heads, None, _head_width(hidden, heads)]
    return [[batch, length, hidden], cache, cache, [batch, heads, length, None]]


@shapes("DynamicSparseAttention", "GroupQueryAttention", "SparseAttention")
def _grouped(call: Call) -> list[Lengths]:
    heads, shared = _head_count(call, "num_heads"), _head_count(call, "kv_num_heads")
    require(heads % shared == 0, "num_heads must be a multiple of kv_num_heads")
    batch, length, hidden = of_rank(call, "query", 3)
    width = _head_width(hidden, heads if call.has("key") else heads + 2 * shared)
    # A cache may be quantized and packed. Its length follows from the feeds' values.
    stored_width = None if call.attr("kv_cache_bit_width") else width
    if call.has("past_key"):
        stored_width = of_rank(call, "past_key", 4)[3] or stored_width
    cache = [batch, shared, None, stored_width]
    scores = [batch, heads, length, None] if call.op.name == "GroupQueryAttention" else None
    return [[batch, length, sizes.multiply(heads, width)], cache, cache, scores]


@shapes("LinearAttention")
def _linear(call: Call) -> list[Lengths]:
    heads, shared = _head_count(call, "q_num_heads"), _head_count(call, "kv_num_heads")
    batch, length, hidden = of_rank(call, "query", 3)
    width = _head_width(hidden, heads)
    value_width = _head_width(of_rank(call, "value", 3)[2], shared)
    state: list[Size] = [batch, shared, width, value_width]
    window = call.attr("state_window")
    result = [batch, length, sizes.multiply(max(heads, shared), value_width)]
    return [result, [window, *state] if window > 0 else state]


@shapes("PackedAttention", "PackedMultiHeadAttention", "PagedAttention", "SparsePagedAttention")
def _without_padding(call: Call) -> list[Lengths]:
    tokens, *_ = lengths_of(call, 0) or [None]
    return [[tokens, None], lengths_of(call, "key_cache"), lengths_of(call, "value_cache")]


@COMPANIONS.rule("Attention", "QAttention", domain=MICROSOFT)
def _past_needs_present(call: Call, kept: set[int]) -> set[int]:
    return {1} if call.has("past") else set()


@COMPANIONS.rule("GroupQueryAttention", domain=MICROSOFT)
def _reads_its_own_cache(call: Call, kept: set[int]) -> set[int]:
    return {1, 2, 3} if call.attr("qk_output") else {1, 2}
