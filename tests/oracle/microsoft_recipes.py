"""How to draw a valid node of each of onnxruntime's own operators that has a shape rule."""

from functools import partial

import numpy as np

from spoxlite._ops.microsoft import microsoft_op
from tests.oracle.draws import Draw, Drawn, f32, i64

RECIPES = {}
i8, u8, i32 = np.int8, np.uint8, np.int32
SCALE = np.array(0.5, f32)


def recipe(names):
    return lambda function: RECIPES.update(dict.fromkeys(names.split(), function))


def draw_node(name, seed):
    d = Draw(f"microsoft {name} {seed}")
    d.op, d.dtype, d.is_wild = microsoft_op(name), np.dtype(f32), False
    return d, RECIPES[name](d, partial(_node, d))


def _node(d, *inputs, outputs=None, **named):
    """As `Draw.node`, with no attribute but those given, and every output."""
    signature, inputs, attrs = d.op.signature, list(inputs), {}
    for name, value in named.items():
        position = signature.position_of(name)
        if value is not None and position is not None:
            inputs += [None] * (position + 1 - len(inputs))
            inputs[position] = value
        elif value is not None and name in signature.defaults:
            attrs[name] = value
    return Drawn(d.op, inputs, attrs, outputs or len(signature.outputs))


def _lengths(d, count):
    return d.shape(count, count, least=1)


def _zero(dtype):
    return np.zeros((), dtype)


# Activations and normalizations


@recipe("Gelu FastGelu QuickGelu ScaledSiLU SampleOp BranchwiseRMSNorm Trilu")
def _unary(d, node):
    return node(d.data(d.shape(2, 4, least=1)))


@recipe("Inverse")
def _square(d, node):
    return node(d.data([*d.shape(0, 2, least=1), 2, 2]))


@recipe("MurmurHash3")
def _hash(d, node):
    return node(
        d.data(d.shape(), d.choice([str, i32, i64, f32])), positive=d.maybe(d.randint(0, 1))
    )


@recipe("BiasGelu")
def _with_bias(d, node):
    shape = d.shape(1, 3, least=1)
    return node(d.data(shape), d.data(shape[-1:]))


@recipe("GatedRMSNorm")
def _gated_norm(d, node):
    shape = d.shape(2, 3, least=1)
    return node(d.data(shape), d.data(shape[-1:]), d.data(shape))


@recipe("GatedAdd")
def _gated_add(d, node):
    shape = d.shape(2, 3, least=1)
    return node(d.data(shape), d.data(shape), d.data([*shape[:-1], 1]))


@recipe("HyperConnectionPostMix")
def _post_mix(d, node):
    batch, streams, hidden = _lengths(d, 3)
    return node(d.data([batch, streams, hidden]), d.data([batch, hidden]), d.data([batch, streams]))


@recipe("EngramGate")
def _engram(d, node):
    shape = _lengths(d, 4)
    scales = [d.data(shape[2:]) for _ in range(3)]
    return node(d.data(shape), d.data(shape), d.data([*shape[:2], shape[3]]), *scales)


@recipe("LinearAttentionGate")
def _gates(d, node):
    shape = _lengths(d, 3)
    return node(d.data(shape), d.data(shape[2:]), d.data(shape[2:]), d.data(shape))


@recipe("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def _skip_norm(d, node):
    shape = d.shape(2, 3, least=1)
    skip = d.choice([shape, shape[-2:], [1, *shape[1:]]])
    return node(d.data(shape), d.data(skip), d.data(shape[-1:]), bias=d.maybe(d.data(shape[-1:])))


@recipe("RotaryEmbedding MRotaryEmbedding")
def _rotary(d, node):
    batch, length, heads = _lengths(d, 3)
    shape = d.choice([[batch, length, heads * 6], [batch, heads, length, 6]])
    positions = np.zeros([3] * (d.op.name[0] == "M") + [batch, length], i64)
    return node(d.data(shape), positions, d.data([8, 3]), d.data([8, 3]), mrope_section=[1, 1, 1])


@recipe("MoE")
def _experts(d, node):
    rows, experts = d.shape(1, 2, least=1), d.randint(1, 3)
    routes, weights = d.data([int(np.prod(rows)), experts]), d.data([experts, 16, 8])
    gating = {"activation_type": "swiglu", "swiglu_fusion": 1}
    return node(d.data([*rows, 8]), routes, weights, None, d.data([experts, 8, 8]), **gating)


@recipe("QMoE")
def _quantized_experts(d, node):
    rows, experts = d.shape(1, 2, least=1), d.randint(1, 3)
    layers = [
        part
        for count in (32, 16)
        for part in (d.data([experts, count, 16], u8), d.data([experts, count]), None)
    ]
    routes = d.data([int(np.prod(rows)), experts])
    options = {"activation_type": "swiglu", "swiglu_fusion": 1, "expert_weight_bits": 8}
    return node(d.data([*rows, 16]), routes, *layers, **options)


# Attention


@recipe("Attention QAttention")
def _projecting(d, node):
    batch, length, hidden, heads, width, past = _lengths(d, 6)
    cache, columns = d.maybe(d.data([2, batch, heads, past, width])), [heads * width] * 3
    if d.op.name == "QAttention":
        data, weights = d.data([batch, length, hidden], u8), d.data([hidden, sum(columns)], i8)
        return node(
            data, weights, d.data([sum(columns)]), SCALE, SCALE, past=cache, num_heads=heads
        )
    stated = cache is None and d.chance()
    columns[2] += heads * stated
    operands = (
        d.data([batch, length, hidden]),
        d.data([hidden, sum(columns)]),
        d.data([sum(columns)]),
    )
    sizes = columns if stated else None
    return node(*operands, past=cache, num_heads=heads, qkv_hidden_sizes=sizes, outputs=2 - stated)


@recipe("MultiHeadAttention")
def _multi_head(d, node):
    batch, length, others, heads, width, value_width, past = _lengths(d, 7)
    query = d.data([batch, length, heads * width])
    if d.chance(0.2):
        key = d.data([batch, heads, others, width])
        return node(query, key, key, num_heads=heads, outputs=1)
    if d.chance():
        key, cache = d.data([batch, length, heads * width]), d.data([batch, heads, past, width])
        return node(query, key, key, past_key=cache, past_value=cache, num_heads=heads)
    key, value = (d.data([batch, others, heads * each]) for each in (width, value_width))
    return node(query, key, value, num_heads=heads, outputs=d.choice([1, 3, 4]))


@recipe("DecoderMaskedMultiHeadAttention")
def _cross_attention_of_one_token(d, node):
    batch, others, heads, width = _lengths(d, 4)
    key = d.data([batch, heads, others, width])
    return node(d.data([batch, 1, heads * width]), key, key, num_heads=heads, outputs=1)


@recipe("GroupQueryAttention")
def _grouped(d, node):
    length, shared, group, past = _lengths(d, 4)
    batch, heads, cache = d.randint(1, 2), shared * group, None
    if d.chance():
        cache = d.data([batch, shared, past + d.choice([0, length + 2]), 8])
    total = length + past * (cache is not None)
    parts = [d.data([batch, length, count * 8]) for count in (heads, shared, shared)]
    if d.chance():
        parts = [np.concatenate(parts, axis=2), None, None]
    lengths = np.full(batch, total - 1, i32), np.array(total, i32)
    scores = d.maybe(1)
    counts = {"num_heads": heads, "kv_num_heads": shared, "outputs": 4 if scores else 3}
    return node(*parts, cache, cache, *lengths, qk_output=scores, **counts)


@recipe("LinearAttention")
def _linear(d, node):
    batch, length, heads, shared, width, value_width = _lengths(d, 6)
    counts = heads * width, shared * width, shared * value_width
    operands = [d.data([batch, length, count]) for count in counts]
    return node(*operands, q_num_heads=heads, kv_num_heads=shared, update_rule="linear")


# Matrix products


def _matrices(d, dtypes=(f32, f32), least_rank=1):
    rows, inner, columns = _lengths(d, 3)
    batch = d.shape(0, 2, least=1)
    a = d.choice([[*batch, rows, inner], [inner]][: 3 - least_rank])
    b = d.choice([[*d.broadcasting(batch), inner, columns], [inner]][: 3 - least_rank])
    return d.data(a, dtypes[0]), d.data(b, dtypes[1])


@recipe("FusedMatMul TransposeMatMul")
def _fused(d, node):
    operands, flags = list(_matrices(d)), {}
    for position, side in enumerate("AB"):
        if d.chance():
            flags[f"trans{side}"] = 1
            operands[position] = np.swapaxes(
                operands[position], -1, -min(operands[position].ndim, 2)
            )
        if operands[position].ndim > 2 and d.op.name == "FusedMatMul" and d.chance(0.3):
            flags[f"transBatch{side}"] = 1
            operands[position] = np.moveaxis(operands[position], -2, 0)
    return node(*map(np.ascontiguousarray, operands), **flags)


@recipe("FusedGemm QGemm")
def _gemm(d, node):
    rows, inner, columns = _lengths(d, 3)
    flags = {"transA": d.randint(0, 1), "transB": d.randint(0, 1)}
    a, b = [rows, inner][:: 1 - 2 * flags["transA"]], [inner, columns][:: 1 - 2 * flags["transB"]]
    if d.op.name == "FusedGemm":
        return node(d.data(a), d.data(b), activation="Relu", **flags)
    result = d.choice([[], [None, SCALE, _zero(u8)]])
    return node(d.data(a, u8), SCALE, _zero(u8), d.data(b, i8), SCALE, _zero(i8), *result, **flags)


@recipe("DynamicQuantizeMatMul")
def _dynamic(d, node):
    return node(*_matrices(d, (f32, i8)), SCALE)


@recipe("MatMulIntegerToFloat")
def _to_float(d, node):
    return node(*_matrices(d, (u8, i8)), SCALE, SCALE)


@recipe("MatMulInteger16")
def _wide_integers(d, node):
    return node(*_matrices(d, (np.int16, np.int16), least_rank=2))


@recipe("MatMulNBits")
def _few_bits(d, node):
    data, columns = d.data([*d.shape(0, 2, least=1), 32]), d.length(1)
    weights = d.data([columns, 2, 8], u8), d.data([columns * 2])
    return node(data, *weights, K=32, N=columns, block_size=16)


@recipe("MatMulBnb4")
def _bits_and_bytes(d, node):
    data, columns = d.data([*d.shape(0, 2, least=1), 32]), d.length(1)
    weights = d.data([columns * 16], u8), d.data([columns * 2])
    return node(data, *weights, K=32, N=columns, block_size=16, quant_type=1)


# Embeddings


@recipe("EmbedLayerNormalization QEmbedLayerNormalization")
def _bert_embedding(d, node):
    batch, length, hidden = _lengths(d, 3)
    dtype, ids = u8 if d.op.name[0] == "Q" else f32, np.ones((batch, length), i32)
    tables, scales = [d.data([8, hidden], dtype)] * 2, [d.data([hidden], dtype)] * 2
    operands = [ids, None, *tables, None, *scales, d.maybe(ids)]
    if dtype is u8:
        for each in (SCALE, _zero(u8)):
            operands += [each, each, None, each, each]
    return node(*operands)


@recipe("GatherBlockQuantized")
def _quantized_rows(d, node):
    rows, bits = d.length(1), d.choice([4, 8])
    data, indices = d.data([rows, 4 * bits], u8), d.indices(d.shape(least=1), rows)
    return node(data, indices, d.data([rows, 2]), bits=bits, block_size=16)


@recipe("GatherPacked")
def _packed_rows(d, node):
    # Type 8 has 32 bytes and a float16 scale for each 32 values.
    data, indices = np.zeros((3, 34), u8), d.indices(d.shape(least=1), 3, negative=False)
    return node(data, indices, K=32, packed_type=8, output_dtype=d.choice([1, 10]))


# Quantization


@recipe("QuantizeLinear")
def _quantize(d, node):
    return node(d.data(d.shape()), SCALE, d.maybe(_zero(d.choice([u8, i8, np.int16]))))


@recipe("DequantizeLinear")
def _dequantize(d, node):
    return node(d.data(d.shape(), d.choice([u8, i8])), SCALE)


def _quantized(d, shape):
    return d.data(shape, u8), SCALE, _zero(u8)


@recipe("QLinearLeakyRelu QLinearSigmoid QLinearSoftmax")
def _quantized_unary(d, node):
    return node(*_quantized(d, d.shape(1, 3, least=1)), SCALE, _zero(u8), opset=13)


@recipe("QLinearAdd QLinearMul QLinearWhere")
def _quantized_binary(d, node):
    shape = d.shape(least=1)
    condition = [d.data(d.broadcasting(shape), bool)] * (d.op.name == "QLinearWhere")
    operands = *_quantized(d, d.broadcasting(shape)), *_quantized(d, d.broadcasting(shape))
    return node(*condition, *operands, SCALE, _zero(u8))


@recipe("QLinearConcat")
def _quantized_concat(d, node):
    shape = d.shape(1, 3, least=1)
    return node(SCALE, _zero(u8), *_quantized(d, shape) * d.randint(1, 3), axis=d.axis(len(shape)))


@recipe("FusedConv QLinearConv NhwcMaxPool QLinearAveragePool QLinearGlobalAveragePool")
def _windows(d, node):
    (batch, channels, filters), name = _lengths(d, 3), d.op.name
    spatial, kernel = d.ints(2, 4, 9), d.ints(2, 1, 3)
    are_last = int(name == "NhwcMaxPool" or (name != "FusedConv" and d.chance()))
    shape = [batch, *spatial, channels] if are_last else [batch, channels, *spatial]
    attrs = {"kernel_shape": kernel, "strides": d.ints(2, 1, 3), "channels_last": are_last}
    attrs |= d.choice([{"auto_pad": "SAME_UPPER"}, {"pads": [k - 1 for k in kernel] * 2}, {}])
    attrs["ceil_mode"] = d.randint(0, 1)
    if name == "FusedConv":
        return node(d.data(shape), d.data([filters, channels, *kernel]), activation="Relu", **attrs)
    if name == "NhwcMaxPool":
        return node(d.data(shape, u8), **attrs)
    weights = _quantized(d, [filters, channels, *kernel]) if name == "QLinearConv" else ()
    return node(*_quantized(d, shape), *weights, SCALE, _zero(u8), **attrs)


@recipe("DynamicQuantizeLSTM")
def _recurrent(d, node):
    (length, batch, width, hidden), directions = _lengths(d, 4), d.randint(1, 2)
    weights = [d.data([directions, rows, 4 * hidden], u8) for rows in (width, hidden)]
    scales = [np.ones(directions, f32), np.zeros(directions, u8)] * 2
    attrs = {"hidden_size": hidden, "direction": ["forward", "bidirectional"][directions - 1]}
    return node(d.data([length, batch, width]), *weights, *[None] * 5, *scales, **attrs)
