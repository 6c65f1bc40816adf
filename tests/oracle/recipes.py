"""For each operator, how to draw a node that is likely to be valid."""

import numpy as np
import onnx

from spoxlite._ops.standard import REDUCTIONS
from tests.oracle.draws import Draw, f32, i64

RECIPES = {}
ML = "ai.onnx.ml"
# How the names of the random operators start.
RANDOM = ("Random", "Bernoulli", "Multinomial")
_TENSOR = onnx.TensorProto


def recipe(names, domain=""):
    def register(function):
        RECIPES.update(dict.fromkeys(names.split(), (domain, function)))
        return function

    return register


def draw_node(name, seed):
    """The dice too, for whatever else the case draws."""
    domain, function = RECIPES[name]
    d = Draw(f"{name} {seed}")
    d.start(name, domain)
    return d, function(d)


# Elementwise


@recipe(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh DynamicQuantizeLinear Elu "
    "Erf Exp Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg NonZero "
    "Not Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Size Softplus Softsign Sqrt Swish "
    "Tan Tanh ThresholdedRelu Bernoulli RandomNormalLike RandomUniformLike Optional"
)
def _unary(d):
    return d.node(d.data(d.shape()), alpha=d.maybe(0.5))


@recipe(
    "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less "
    "LessOrEqual Mod Mul Or Pow PRelu StringConcat Sub Xor"
)
def _binary(d):
    shape = d.shape()
    first = d.broadcasting(shape) if d.chance() else shape
    return d.node(d.data(first), d.data(d.broadcasting(shape)))


@recipe("Max Mean Min Sum")
def _variadic(d):
    shape = d.shape()
    return d.node(*(d.data(d.broadcasting(shape)) for _ in range(d.randint(1, 3))))


@recipe("Where")
def _where(d):
    shape, dtype = d.shape(), d.choice([f32, i64, str])
    return d.node(*(d.data(d.broadcasting(shape), each) for each in (bool, dtype, dtype)))


@recipe("Clip")
def _clip(d):
    return d.node(d.data(d.shape()), min=d.maybe(d.data([])), max=d.maybe(d.data([])))


@recipe("Cast")
def _cast(d):
    codes = [_TENSOR.FLOAT, _TENSOR.INT64, _TENSOR.UINT8, _TENSOR.BOOL, _TENSOR.STRING]
    return d.node(d.data(d.shape()), to=d.choice([*codes, _TENSOR.INT32, _TENSOR.FLOAT16]))


@recipe("CastLike")
def _cast_like(d):
    return d.node(d.data(d.shape()), d.data(d.shape(), d.choice([f32, i64, np.uint8, bool, str])))


@recipe("BitCast")
def _bit_cast(d):
    return d.node(d.data(d.shape(), f32), to=_TENSOR.INT32)


@recipe("Dropout")
def _dropout(d):
    return d.node(d.data(d.shape()), ratio=d.maybe(np.array(0.25, f32)))


@recipe("RandomNormal RandomUniform")
def _random(d):
    return d.node(shape=d.shape(1), dtype=d.maybe(_TENSOR.DOUBLE))


@recipe("Multinomial")
def _multinomial(d):
    return d.node(d.data(d.shape(2, 2, 1)), sample_size=d.length(1), dtype=d.maybe(_TENSOR.INT64))


@recipe("QuantizeLinear DequantizeLinear")
def _quantize(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    scales = [shape[axis]] if d.op.version >= 13 and d.chance() else []
    x = d.data(shape, f32 if d.op.name == "QuantizeLinear" else np.int8)
    return d.node(x, np.full(scales, 0.5, f32), d.data(scales, np.int8), axis=axis)


# Along axes


@recipe(" ".join(REDUCTIONS) + " ReduceSum")
def _reduce(d):
    shape = d.shape()
    return d.node(d.data(shape), axes=d.maybe(d.axes(len(shape)), 0.8))


@recipe("ArgMax ArgMin Hardmax LogSoftmax LpNormalization Softmax")
def _on_axis(d):
    shape = d.shape(1)
    return d.node(d.data(shape), axis=d.maybe(d.axis(len(shape)), 0.8), p=d.randint(1, 2))


@recipe("CumProd CumSum")
def _cumulative(d):
    shape = d.shape(1)
    return d.node(d.data(shape), axis=d.axis(len(shape)))


@recipe("TopK")
def _top_k(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    k = d.randint(0, shape[axis])
    return d.node(d.data(shape), k=[k] if d.op.version >= 10 else k, axis=axis)


@recipe("Unique")
def _unique(d):
    shape = [d.length(), *d.shape(0, 2, 1)] if d.chance(0.9) else []
    data = d.data(shape)
    if data.dtype.kind == "f":
        # A NaN breaks the order that onnxruntime sorts by.
        data = np.nan_to_num(data, posinf=9, neginf=-9)
    return d.node(
        np.asarray(data),
        axis=d.maybe(d.axis(len(shape))) if data.size else None,
        sorted=d.randint(0, 1),
    )


# Shapes


@recipe("Constant")
def _constant(d):
    if d.op.version >= 12 and d.chance():
        return d.node(value_ints=d.ints(d.length(1), -3, 3))
    return d.node(value=d.data(d.shape(), d.choice([f32, i64, bool])))


@recipe("ConstantOfShape")
def _constant_of_shape(d):
    return d.node(np.array(d.shape(), i64), value=d.maybe(d.data([1], d.choice([f32, i64, bool]))))


@recipe("EyeLike")
def _eye_like(d):
    return d.node(d.data(d.shape(2, 2)), k=d.randint(-2, 2), dtype=d.maybe(_TENSOR.INT64))


@recipe("Range")
def _range(d):
    unit = d.choice([1, 0.1, 0.25]) if d.dtype.kind == "f" else 1
    start, limit, delta = d.randint(-2, 3), d.randint(-2, 9), d.choice([1, 1, 2, 3, -1, -2])
    return d.node(*(np.array(bound * unit, d.dtype) for bound in (start, limit, delta)))


@recipe("Shape")
def _shape(d):
    return d.node(d.data(d.shape()), start=d.maybe(d.randint(-4, 4)), end=d.maybe(d.randint(-4, 4)))


@recipe("Reshape")
def _reshape(d):
    shape = d.shape()
    target = d.sample(shape, len(shape)) if d.chance() else list(shape)
    if len(target) > 1 and d.chance(0.3):
        target[:2] = [target[0] * target[1]]
    if d.chance(0.3):
        target.insert(d.randint(0, len(target)), d.choice([1, 1, 0, -1]))
    if target and d.chance():
        target[d.randrange(len(target))] = d.choice([-1, -1, 0])
    return d.node(d.data(shape), shape=target)


@recipe("Flatten")
def _flatten(d):
    shape = d.shape()
    return d.node(d.data(shape), axis=d.randint(-len(shape), len(shape)))


@recipe("Squeeze")
def _squeeze(d):
    shape = [d.choice([1, n]) for n in d.shape()]
    ones = [axis for axis in d.axes(len(shape)) if shape[axis] == 1]
    return d.node(d.data(shape), axes=d.maybe(ones, 0.7))


@recipe("Unsqueeze")
def _unsqueeze(d):
    shape, added = d.shape(), d.randint(1, 2)
    axes = d.axes(len(shape) + added, least=added)[:added]
    return d.node(d.data(shape), axes=axes)


@recipe("Transpose")
def _transpose(d):
    shape = d.shape()
    return d.node(d.data(shape), perm=d.maybe(d.sample(range(len(shape)), len(shape)), 0.8))


@recipe("Expand")
def _expand(d):
    shape = d.shape()
    return d.node(d.data(d.broadcasting(shape)), shape=d.broadcasting(shape))


@recipe("Tile")
def _tile(d):
    shape = d.shape()
    return d.node(d.data(shape), repeats=d.ints(len(shape), 0, 3))


def _alike_but_on(d, shape, axis, count):
    shapes = [list(shape) for _ in range(count)]
    for each in shapes:
        each[axis] = d.length()
    return [d.data(each) for each in shapes]


@recipe("Concat")
def _concat(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    return d.node(*_alike_but_on(d, shape, axis, d.randint(1, 3)), axis=axis)


@recipe("Split")
def _split(d):
    shape, parts = d.shape(1), d.shape(1)
    axis = d.axis(len(shape))
    if d.chance():
        return d.node(d.data(shape), axis=axis, num_outputs=len(parts), outputs=len(parts))
    shape[axis] = sum(parts)
    return d.node(d.data(shape), axis=axis, split=parts, outputs=len(parts))


@recipe("Slice")
def _slice(d):
    shape = d.shape(1)
    axes = d.axes(len(shape), least=1)

    def bounds():
        far = [2**63 - 1, -(2**63), 2**31 - 1, -(2**31)]
        return [d.choice([d.randint(-8, 8), d.choice(far), shape[axis], 0, -1]) for axis in axes]

    steps = d.maybe([d.choice([1, 1, 2, -1, -1, -3]) for _ in axes])
    return d.node(
        d.data(shape), starts=bounds(), ends=bounds(), axes=d.maybe(axes, 0.8), steps=steps
    )


@recipe("Pad")
def _pad(d):
    shape = d.shape(1)
    axes = d.maybe(d.axes(len(shape))) if d.op.version >= 18 else None
    pads = d.ints(2 * len(shape if axes is None else axes), -d.chance(0.3), 2)
    fill = d.maybe(d.data([]))
    return d.node(d.data(shape), pads=pads, axes=axes, constant_value=fill, value=fill)


@recipe("CenterCropPad")
def _center_crop_pad(d):
    shape = d.shape(1, least=1)
    axes = d.maybe(d.axes(len(shape), least=1))
    return d.node(d.data(shape), shape=d.ints(len(axes or shape), 0, 5), axes=axes)


@recipe("Trilu")
def _trilu(d):
    return d.node(d.data(d.shape(2)), k=d.maybe(d.randint(-3, 3)))


@recipe("ReverseSequence")
def _reverse_sequence(d):
    shape, time = d.shape(2), d.randint(0, 1)
    lengths = d.ints(shape[1 - time], 0, shape[time])
    return d.node(d.data(shape), sequence_lens=lengths, time_axis=time, batch_axis=1 - time)


# Indexing


@recipe("Gather")
def _gather(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    return d.node(d.data(shape), d.indices(d.shape(0, 2), shape[axis]), axis=axis)


@recipe("GatherElements Scatter ScatterElements")
def _elements(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    indices = d.indices([d.randint(min(n, 1), n) for n in shape], shape[axis])
    return d.node(d.data(shape), indices, updates=d.data(indices.shape), axis=axis)


@recipe("GatherND ScatterND")
def _tuples(d):
    shape = d.shape(1, least=1)
    batch = d.randint(0, len(shape) - 1) if "batch_dims" in d.op.signature.defaults else 0
    width, leading = d.randint(1, len(shape) - batch), shape[:batch] + d.shape(0, 2)
    indices = np.stack([d.indices(leading, n) for n in shape[batch : batch + width]], -1)
    return d.node(d.data(shape), indices, updates=d.data(leading + shape[width:]), batch_dims=batch)


@recipe("Compress")
def _compress(d):
    shape = d.shape(1)
    return d.node(d.data(shape), d.data([d.length()], bool), axis=d.maybe(d.axis(len(shape))))


@recipe("OneHot")
def _one_hot(d):
    shape, depth = d.shape(), d.length(1)
    depth_data = np.array(depth, d.choice([i64, f32])).reshape(d.choice([[], [1]]))
    values = d.data([2], d.choice([f32, i64]))
    return d.node(d.indices(shape, depth + 1), depth_data, values, axis=d.axis(len(shape) + 1))


@recipe("TensorScatter")
def _tensor_scatter(d):
    batch, heads, longest, width = d.shape(4, 4, 1)
    new = d.randint(0, longest)
    cache, update = (d.data([batch, heads, n, width]) for n in (longest, new))
    return d.node(cache, update, write_indices=d.maybe(d.ints(batch, 0, longest - new)))


# Products and layers


@recipe("MatMul MatMulInteger QLinearMatMul")
def _matmul(d):
    batch, (rows, inner, columns) = d.shape(0, 2), d.shape(3, 3)
    if d.op.name != "MatMul":
        # onnxruntime leaves their sums over no entries uninitialized.
        inner = inner or 1
    a = [inner] if d.chance(0.2) else [*d.broadcasting(batch), rows, inner]
    b = [inner] if d.chance(0.2) else [*d.broadcasting(batch), inner, columns]
    if d.op.name == "QLinearMatMul":
        return d.node(*_quantized(d, a), *_quantized(d, b), *_quantized(d, [])[1:])
    return d.node(d.data(a), d.data(b))


def _quantized(d, shape):
    return d.data(shape, np.uint8), np.array(0.5, f32), np.array(1, np.uint8)


@recipe("Gemm")
def _gemm(d):
    (rows, inner, columns), (flip_a, flip_b) = d.shape(3, 3), d.ints(2, 0, 1)
    a, b = d.data([rows, inner]), d.data([inner, columns])
    c = d.maybe(d.data(d.broadcasting([rows, columns])), 0.7)
    a, b = (a.T.copy() if flip_a else a), (b.T.copy() if flip_b else b)
    return d.node(a, b, c=c, transA=flip_a, transB=flip_b, beta=d.maybe(0.5))


@recipe("Det")
def _det(d):
    return d.node(d.data(d.shape(0, 2) + [d.length(1)] * 2))


@recipe("Einsum")
def _einsum(d):
    # onnxruntime crashes on some empty operands.
    lengths, batch = {label: d.length(1) for label in "ijkB"}, d.maybe(d.shape(0, 2, 1), 0.3)
    terms = ["".join(d.choices("ijkB", k=d.randint(0, 3))) for _ in range(d.randint(1, 3))]
    operands = []
    for term in terms:
        own = {label: 1 if d.chance(0.2) else length for label, length in lengths.items()}
        leading = [1 if d.chance(0.3) else n for n in batch or []]
        operands.append(d.data(leading + [own[label] for label in term]))
    dots, used = "" if batch is None else "...", sorted(set("".join(terms)))
    equation = ",".join(dots + term for term in terms)
    if d.chance(0.7):
        equation += "->" + dots + "".join(d.sample(used, d.randint(0, len(used))))
    return d.node(*operands, equation=equation)


@recipe("BatchNormalization InstanceNormalization GroupNormalization")
def _by_channel(d):
    # onnxruntime crashes on an empty image.
    shape, groups = [d.length(), *d.shape(2, 3, 1)], d.randint(1, 2)
    shape[1] = groups * d.length(1)
    count = groups if (d.op.name, d.op.version) == ("GroupNormalization", 18) else shape[1]
    parameters = [abs(d.data([count])) for _ in d.op.signature.inputs[1:]]
    trains = "training_mode" in d.op.signature.defaults and d.chance()
    return d.node(
        d.data(shape),
        *parameters,
        num_groups=groups,
        training_mode=int(trains),
        outputs=1 + 2 * trains,
    )


@recipe("LayerNormalization RMSNormalization")
def _by_trailing_axes(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    return d.node(d.data(shape), d.data(shape[axis:]), b=d.maybe(d.data(shape[axis:])), axis=axis)


@recipe("MeanVarianceNormalization")
def _mean_variance(d):
    shape = d.shape(4, 4)
    return d.node(d.data(shape), axes=d.maybe(d.axes(4, least=1)))


@recipe("LRN")
def _lrn(d):
    return d.node(d.data(d.shape(4, 4)), size=d.choice([1, 3, 5]), alpha=0.5)


@recipe("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def _loss(d):
    rows, classes, rest = d.length(), d.length(1), d.shape(0, 2)
    labels, weights = d.indices([rows, *rest], classes, False), d.maybe(d.data([classes]))
    scores = d.data([rows, classes, *rest])
    return d.node(scores, labels, weight=weights, weights=weights, ignore_index=d.maybe(1))


@recipe("GRU LSTM RNN")
def _recurrent(d):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[d.op.name]
    (steps, batch, width), hidden = d.shape(3, 3, 1), d.length(1)
    direction = d.choice(["forward", "reverse", "bidirectional"])
    ways = 1 + (direction == "bidirectional")
    return d.node(
        d.data([steps, batch, width]),
        d.data([ways, gates * hidden, width]),
        d.data([ways, gates * hidden, hidden]),
        b=d.maybe(d.data([ways, 2 * gates * hidden])),
        sequence_lens=d.maybe(np.array(d.ints(batch, 0, steps), np.int32), 0.3),
        initial_h=d.maybe(d.data([ways, batch, hidden])),
        hidden_size=hidden,
        direction=direction,
        activations=None,
    )


@recipe("Attention")
def _attention(d):
    batch, queries, keys, width, value_width = d.shape(5, 5, 1)
    kv_heads = d.randint(1, 2)
    heads, past = kv_heads * d.randint(1, 2), d.maybe(d.length())
    shapes = [(heads, queries, width), (kv_heads, keys, width), (kv_heads, keys, value_width)]
    named = {}
    if d.chance():
        operands = [d.data([batch, length, count * size]) for count, length, size in shapes]
        named = {"q_num_heads": heads, "kv_num_heads": kv_heads}
    else:
        operands = [d.data([batch, *shape]) for shape in shapes]
    if past is not None:
        named["past_key"] = d.data([batch, kv_heads, past, width])
        named["past_value"] = d.data([batch, kv_heads, past, value_width])
    mask = d.maybe(
        d.data([queries, d.choice([keys + (past or 0)] * 3 + [1])], d.choice([bool, d.dtype]))
    )
    outputs = d.choice([3, 4] if past is not None else [1, 1, 3, 4])
    return d.node(*operands, attn_mask=mask, outputs=outputs, **named)


@recipe("RotaryEmbedding")
def _rotary(d):
    batch, heads, steps, half = d.shape(4, 4, 1)
    is_flat, positions = d.chance(), d.maybe(d.indices([batch, steps], 7, False))
    x = d.data([batch, steps, heads * 2 * half] if is_flat else [batch, heads, steps, 2 * half])
    cache = [batch, steps, half] if positions is None else [7, half]
    named = {"position_ids": positions, "num_heads": heads if is_flat else None}
    return d.node(x, d.data(cache), d.data(cache), **named)


@recipe("LinearAttention")
def _linear_attention(d):
    batch, steps, heads, width = d.shape(4, 4, 1)
    operands = [d.data([batch, steps, heads * width]) for _ in "qkv"]
    return d.node(*operands, q_num_heads=heads, kv_num_heads=heads, update_rule="linear")


# Images


def _window(d, rank):
    auto_pad = d.choice(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    kernel = d.ints(rank, 1, 3)
    pads = [d.randint(0, size - 1) for size in kernel * 2]
    return {
        "kernel_shape": kernel,
        "auto_pad": auto_pad,
        "pads": d.maybe(pads) if auto_pad == "NOTSET" else None,
        "strides": d.maybe(d.ints(rank, 1, 3)),
        "dilations": d.maybe(d.ints(rank, 1, 2)),
    }


def _image(d, channels, rank):
    return [d.choice([0, 1, 1, 1, 2, 2]), channels, *d.ints(rank, 1, 7)]


@recipe("Conv ConvInteger QLinearConv")
def _conv(d):
    rank, group, channels, maps = d.ints(4, 1, 2)
    window = _window(d, rank)
    x, w = _image(d, group * channels, rank), [group * maps, channels, *window["kernel_shape"]]
    window |= {"group": group, "kernel_shape": d.maybe(window["kernel_shape"])}
    if d.op.name == "QLinearConv":
        return d.node(*_quantized(d, x), *_quantized(d, w), *_quantized(d, [])[1:], **window)
    return d.node(d.data(x), d.data(w), b=d.maybe(d.data(w[:1])), **window)


@recipe("ConvTranspose")
def _conv_transpose(d):
    rank, group, channels, maps = d.ints(4, 1, 2)
    window = _window(d, rank)
    x, w = _image(d, group * channels, rank), [group * channels, maps, *window["kernel_shape"]]
    strides = window["strides"] or [1] * rank
    lengths = [n * stride + d.randint(-1, 1) for n, stride in zip(x[2:], strides, strict=True)]
    window |= {
        "output_padding": d.maybe([d.randrange(stride) for stride in strides]),
        "output_shape": d.maybe(d.choice([lengths, lengths, [x[0], group * maps, *lengths]]), 0.3),
    }
    return d.node(d.data(x), d.data(w), group=group, **window)


@recipe("DeformConv")
def _deform_conv(d):
    batch, channels, height, width = _image(d, d.randint(1, 2), 2)
    x, offsets = (
        d.data([batch, channels, height + 1, width + 1]),
        np.zeros([batch, 8, height, width]),
    )
    return d.node(x, d.data([2, channels, 2, 2]), offsets.astype(d.dtype))


@recipe("AveragePool LpPool MaxPool")
def _pool(d):
    rank = d.randint(1, 2)
    return d.node(d.data(_image(d, d.randint(1, 2), rank)), **_window(d, rank))


@recipe("GlobalAveragePool GlobalLpPool GlobalMaxPool")
def _global_pool(d):
    return d.node(d.data(_image(d, d.length(1), d.randint(1, 3))), p=d.randint(1, 3))


@recipe("MaxUnpool")
def _max_unpool(d):
    rank = d.randint(1, 2)
    shape, window = _image(d, 2, rank), _window(d, rank)
    whole = d.maybe(shape[:2] + [3 * n + 1 for n in shape[2:]], 0.3)
    return d.node(d.data(shape), np.zeros(shape, i64), output_shape=whole, **window)


@recipe("MaxRoiPool RoiAlign")
def _regions(d):
    x, count, pooled = d.data(d.shape(4, 4, 1), f32), d.length(), d.ints(2, 1, 3)
    if d.op.name == "MaxRoiPool":
        return d.node(x, np.tile(f32([0, 0, 0, 1, 2]), (count, 1)), pooled_shape=pooled)
    regions = np.tile(f32([0, 0, 1, 2]), (count, 1))
    return d.node(x, regions, np.zeros(count, i64), output_height=pooled[0], output_width=pooled[1])


@recipe("NonMaxSuppression")
def _suppression(d):
    batch, classes, boxes = d.shape(3, 3)
    most = d.maybe([d.length()], 0.8)
    scores = np.nan_to_num(d.data([batch, classes, boxes]))
    return d.node(d.data([batch, boxes, 4]), scores, max_output_boxes_per_class=most)


@recipe("Resize Upsample")
def _resize(d):
    shape = [d.length(), d.length(1), *d.ints(2, 1, 10)]
    axes = d.maybe([d.choice([2, -2]), 3], 0.3) if d.op.version >= 18 else None
    leading = 0 if axes else 2
    choices = [1, 1.5, 2, 1.1, 1.3] + [0.5, 0.9, 0.7, 0.3] * (d.op.name == "Resize")
    scales = f32([1] * leading + d.choices(choices, k=2))
    empty = f32([]) if d.op.version == 11 else None
    named = {"scales": scales, "roi": empty, "axes": axes}
    if d.op.version >= 11 and d.chance(0.4):
        named |= {"scales": empty, "sizes": shape[:leading] + d.ints(2, 1, 9)}
    else:
        named["keep_aspect_ratio_policy"] = None
    if d.chance(0.7):
        named["antialias"] = named["exclude_outside"] = None
    if d.op.name == "Upsample":
        named["mode"] = d.choice(["nearest", "linear"])
    drawn = d.node(d.data(shape), **named)
    if drawn.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        drawn.inputs[1] = f32([0] * leading + [0.25, 0] + [1] * leading + [0.75, 0.5])
    return drawn


@recipe("GridSample")
def _grid_sample(d):
    d.dtype = np.dtype(f32)
    shape = _image(d, d.length(1), 2)
    grid = np.nan_to_num(d.data([shape[0], *d.shape(2, 2), 2]), posinf=1, neginf=-1) / 1.7
    return d.node(d.data(shape), grid.clip(-3, 3))


@recipe("AffineGrid")
def _affine_grid(d):
    rank = d.randint(2, 3)
    size = _image(d, d.length(1), rank)
    # For other types onnxruntime has no kernel, and runs onnx's faulty definition.
    theta = d.data([size[0], rank, rank + 1], d.choice([f32, np.float64]))
    return d.node(theta, size=size)


@recipe("DepthToSpace SpaceToDepth")
def _blocks(d):
    batch, channels, height, width = d.shape(4, 4)
    block = d.randint(1, 2)
    if d.op.name == "DepthToSpace":
        return d.node(d.data([batch, channels * block**2, height, width]), blocksize=block)
    return d.node(d.data([batch, channels, height * block, width * block]), blocksize=block)


@recipe("Col2Im")
def _col2im(d):
    block, places = d.ints(2, 1, 2), d.ints(2, 1, 3)
    image = [size + count - 1 for size, count in zip(block, places, strict=True)]
    columns = d.data([d.length(), d.length(1) * np.prod(block), np.prod(places)])
    return d.node(columns, image_shape=image, block_shape=block)


# Signals


@recipe("BlackmanWindow HammingWindow HannWindow")
def _signal_window(d):
    return d.node(size=d.length(), output_datatype=d.maybe(_TENSOR.DOUBLE))


@recipe("DFT")
def _dft(d):
    shape = [*d.shape(2, 3, 1), d.randint(1, 2)]
    axis = d.maybe(d.choice([1, -2, len(shape) - 2]), 0.7)
    return d.node(d.data(shape), dft_length=d.maybe(d.length(1)), axis=axis)


@recipe("STFT")
def _stft(d):
    frame, signal = d.randint(1, 4), d.data([d.length(1), d.randint(4, 9), 1])
    window = d.maybe(d.data([frame]))
    length = frame if window is None else d.maybe(frame)
    onesided = d.maybe(d.randint(0, 1))
    return d.node(
        signal, frame_step=d.length(1), window=window, frame_length=length, onesided=onesided
    )


@recipe("MelWeightMatrix")
def _mel(d):
    edges = {"lower_edge_hertz": np.array(0, f32), "upper_edge_hertz": np.array(3000, f32)}
    return d.node(num_mel_bins=d.length(1), dft_length=d.randint(8, 17), sample_rate=8000, **edges)


# Text


@recipe("RegexFullMatch")
def _regex(d):
    return d.node(d.data(d.shape()), pattern=d.choice(["a.*", r"\w", r"\d+", ""]))


@recipe("StringNormalizer")
def _string_normalizer(d):
    shape = [1] * d.chance() + [d.length()]
    return d.node(d.data(shape), stopwords=d.maybe(["a", "b"]), locale="C.UTF-8")


@recipe("StringSplit")
def _string_split(d):
    return d.node(d.data(d.shape()), delimiter=d.maybe(" "), maxsplit=d.maybe(d.randint(0, 2)))


@recipe("TfIdfVectorizer")
def _tf_idf(d):
    return d.node(
        d.data(d.shape(1, 2), i64),
        pool_int64s=[1, 2, 1, 2],
        ngram_counts=[0, 2],
        ngram_indexes=d.sample(range(5), 3),
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=d.randint(0, 1),
    )


# Sequences


def _sequence(d, least=1):
    d.dtype = np.dtype(d.choice([f32, i64]))
    return _alike_but_on(d, d.shape(1, 2), 0, d.randint(least, 3))


@recipe("SequenceConstruct")
def _sequence_construct(d):
    return d.node(*_sequence(d), *[d.data(d.shape())] * d.chance(0.3))


@recipe("SequenceEmpty")
def _sequence_empty(d):
    return d.node(dtype=d.maybe(_TENSOR.INT64))


@recipe("SequenceAt SequenceErase SequenceInsert SequenceLength")
def _on_sequence(d):
    items = _sequence(d)
    position = d.randint(-len(items), len(items) - (d.op.name != "SequenceInsert"))
    tensor = d.data(d.choice([items[0].shape, d.shape()]))
    return d.node(items, tensor=tensor, position=d.maybe(position, 0.8))


@recipe("ConcatFromSequence")
def _concat_from_sequence(d):
    # onnxruntime stacks an empty item with longer ones, from uninitialized memory.
    items = _sequence(d)
    items = [item for item in items if item.size] or items[:1]
    return d.node(d.choice([items, items[:1] * 2]), axis=d.choice([0, d.axis(items[0].ndim)]))


@recipe("SplitToSequence")
def _split_to_sequence(d):
    shape, parts = d.shape(1), d.shape(1)
    axis, split = d.axis(len(shape)), d.choice([None, d.length(1), parts])
    if split is parts:
        shape[axis] = sum(parts)
    return d.node(d.data(shape), split=split, axis=axis)


@recipe("OptionalGetElement OptionalHasElement")
def _on_optional(d):
    return d.node(d.data(d.shape()))


# ai.onnx.ml


def _samples(d, features):
    return d.data([features] if d.chance(0.2) else [d.length(), features])


def _post_transform(d):
    """With PROBIT, onnxruntime leaves the second score of two classes uninitialized."""
    return d.choice(["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])


def _labels(d, count, int_name):
    if d.chance():
        return {int_name: list(range(5, 5 + count))}
    return {"classlabels_strings": list("pqrs")[:count]}


@recipe("Binarizer Normalizer", ML)
def _ml_unary(d):
    return d.node(d.data(d.shape(1, 2)), threshold=0.5)


@recipe("Scaler Imputer", ML)
def _by_feature(d):
    shape = d.shape(1, 3)
    count = d.choice([1, shape[-1], shape[min(1, len(shape) - 1)]]) or 1
    imputed = {
        "imputed_value_floats": d.floats(count),
        "replaced_value_float": d.choice([0.0, np.nan]),
    }
    if d.dtype.kind == "i":
        imputed = {"imputed_value_int64s": d.ints(count, 5, 9)}
    return d.node(d.data(shape), scale=d.floats(count), offset=d.floats(count), **imputed)


@recipe("ArrayFeatureExtractor", ML)
def _extractor(d):
    shape = d.shape(1)
    return d.node(d.data(shape), d.indices(d.shape(0, 2), shape[-1], False))


@recipe("CategoryMapper OneHotEncoder", ML)
def _categories(d):
    categories = {"cats_strings": ["a", "b", "0"], "cats_int64s": [1, 2, 0]}
    if d.op.name == "OneHotEncoder":
        del categories["cats_int64s" if d.dtype.kind == "U" else "cats_strings"]
    return d.node(d.data(d.shape()), **categories)


@recipe("LabelEncoder", ML)
def _label_encoder(d):
    if d.op.version == 1:
        return d.node(d.data(d.shape()), classes_strings=d.choices("ab0", k=3))
    columns = {"floats": [0.0, 0.25, np.nan], "int64s": [0, 1, 2], "strings": ["a", "b", ""]}
    keys, values = d.choices(list(columns), k=2)
    # The reference evaluator is used only if no key is repeated.
    pick = d.choice([d.choices, d.sample])
    table = {f"keys_{keys}": pick(columns[keys], k=3), f"values_{values}": columns[values]}
    return d.node(d.data(d.shape(), {"floats": f32, "int64s": i64, "strings": str}[keys]), **table)


@recipe("FeatureVectorizer", ML)
def _feature_vectorizer(d):
    leading, count = d.shape(0, 1, 1), d.randint(1, 2)
    operands = [d.data(leading + d.shape(1, 1 + len(leading), 1)) for _ in range(count)]
    return d.node(*operands, inputdimensions=d.ints(count, 1, 4))


@recipe("CastMap", ML)
def _cast_map(d):
    return d.node(dict.fromkeys(range(d.length(1)), 1.5), max_map=8)


@recipe("DictVectorizer", ML)
def _dict_vectorizer(d):
    return d.node({"a": 1.5}, string_vocabulary=list("cabd")[: d.randint(1, 4)])


@recipe("ZipMap", ML)
def _zip_map(d):
    count = d.randint(1, 3)
    return d.node(_samples(d, count), **_labels(d, count, "classlabels_int64s"))


@recipe("LinearClassifier LinearRegressor", ML)
def _linear(d):
    features, targets = d.ints(2, 1, 3)
    return d.node(
        _samples(d, features),
        post_transform=_post_transform(d),
        coefficients=d.floats(features * targets),
        intercepts=d.floats(targets),
        targets=targets,
        **_labels(d, d.choice([targets, max(targets, 2)]), "classlabels_ints"),
    )


@recipe("SVMClassifier", ML)
def _svm_classifier(d):
    # With one class, onnxruntime leaves the scores uninitialized.
    features, classes = d.randint(1, 3), d.randint(2, 4)
    pairs = max(classes * (classes - 1) // 2, 1)
    named = {"coefficients": d.floats(classes * features), "rho": d.floats(1)}
    if d.chance(0.7):
        named = {
            "vectors_per_class": [1] * classes,
            "support_vectors": d.floats(classes * features),
            "coefficients": d.floats(max(classes - 1, 1) * classes),
            "rho": d.floats(pairs),
        }
        if d.chance():
            named |= {"prob_a": d.floats(pairs), "prob_b": d.floats(pairs)}
    named |= _labels(d, classes, "classlabels_ints")
    return d.node(
        _samples(d, features),
        kernel_params=[0.5, 1.0, 2.0],
        post_transform=_post_transform(d),
        **named,
    )


@recipe("SVMRegressor", ML)
def _svm_regressor(d):
    features, supports = d.randint(1, 3), d.randint(0, 2)
    return d.node(
        _samples(d, features),
        n_supports=supports,
        support_vectors=d.floats(supports * features) or None,
        coefficients=d.floats(supports or features),
        rho=[0.5],
        one_class=d.randint(0, 1),
        kernel_params=[0.5, 1.0, 2.0],
    )


@recipe("TreeEnsembleClassifier TreeEnsembleRegressor", ML)
def _stump(d):
    prefix = "class" if "Classifier" in d.op.name else "target"
    # onnxruntime crashes on a single class.
    count = d.randint(2 if prefix == "class" else 1, 3)
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": d.ints(2, 0, count - 1)}
    leaves["weights"] = [0.25, d.choice([0.75, -0.5])]
    return d.node(
        _samples(d, 2),
        post_transform=_post_transform(d),
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[1, 0, 0],
        nodes_values=[0.0, 0.0, 0.0],
        nodes_modes=[d.choice(["BRANCH_LEQ", "BRANCH_GT", "BRANCH_NEQ"]), "LEAF", "LEAF"],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        n_targets=count,
        **{f"{prefix}_{name}": column for name, column in leaves.items()},
        **_labels(d, count, "classlabels_int64s"),
    )


@recipe("TreeEnsemble", ML)
def _tree_ensemble(d):
    count = d.randint(1, 3)
    return d.node(
        _samples(d, 2),
        tree_roots=[0],
        nodes_featureids=[1],
        nodes_modes=np.uint8([d.randint(0, 5)]),
        nodes_splits=np.zeros(1, d.dtype),
        nodes_trueleafs=[1],
        nodes_truenodeids=[0],
        nodes_falseleafs=[1],
        nodes_falsenodeids=[1],
        leaf_targetids=d.ints(2, 0, count - 1),
        leaf_weights=np.array([0.25, -0.5], d.dtype),
        n_targets=count,
    )
