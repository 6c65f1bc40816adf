"""The shapes that onnxruntime's normalizations, activations, embeddings and convolutions give."""

from __future__ import annotations

from functools import reduce

from spoxlite._graph.calls import Call
from spoxlite._graph.info import Info
from spoxlite._inference.broadcasting import broadcast
from spoxlite._inference.checks import checked_axis, require
from spoxlite._inference.microsoft.shapes import (
    Lengths,
    as_lengths,
    lengths_of,
    of_rank,
    shapes,
    with_last,
)
from spoxlite._inference.onnx_rules import ask_onnx
from spoxlite._inference.optional_outputs import COMPANIONS
from spoxlite._inference.type_rules import TYPES
from spoxlite._inference.workarounds import DISPUTED_SHAPES
from spoxlite._ops.domains import MICROSOFT
from spoxlite._ops.standard import plainest_op
from spoxlite._types import sizes
from spoxlite._types.algebra import shape_within
from spoxlite._types.dtypes import FLOAT32
from spoxlite._types.kinds import Shape, Type, tensor

# Outputs in the shape of an input


@shapes("BiasGelu", "FastGelu", "Gelu", "QuickGelu", "ScaledSiLU", "BiasSoftmax")
@shapes("BranchwiseRMSNorm", "GatedRMSNorm", "GroupNorm", "MRotaryEmbedding", "RotaryEmbedding")
@shapes("DequantizeLinear", "DequantizeWithOrder", "QuantizeLinear", "QuantizeWithOrder")
@shapes("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax")
@shapes("QOrderedGelu", "QOrderedLayerNormalization", "QOrderedLongformerAttention")
@shapes("DecoderAttention", "LongformerAttention", "MoE", "MoEPacked", "QMoE")
@shapes("BiasAdd", "BitmaskBiasDropout", "BitmaskDropout", "GatedAdd", "HyperConnectionPostMix")
@shapes("Inverse", "MurmurHash3", "SampleOp", "Trilu")
def _first_as_input(call: Call) -> list[Lengths]:
    return [lengths_of(call, 0)]


@shapes("BiasDropout", "EngramGate", "LinearAttentionGate", "SkipGroupNorm")
def _all_as_input(call: Call) -> list[Lengths]:
    return [lengths_of(call, 0)] * call.output_count


@shapes("GemmaRotaryEmbedding")
def _as_queries_and_keys(call: Call) -> list[Lengths]:
    return [lengths_of(call, "q"), lengths_of(call, "k")]


@shapes("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def _with_residual(call: Call) -> list[Lengths]:
    data = lengths_of(call, 0)
    for name in ("skip", "gamma"):
        other = lengths_of(call, name)
        differs = data and other and sizes.is_equal(data[-1], other[-1]) is False
        require(not differs, f"input and {name} must have as many features")
    return [data, with_last(data, 1), with_last(data, 1), data]


@TYPES.rule("SimplifiedLayerNormalization")
def _rms_norm(call: Call) -> list[Type]:
    """onnxruntime's optimizer writes this one into ai.onnx, which lacks it."""
    require(call.type(0) and call.type(1), "it takes a tensor and a scale")
    statistics = [tensor(FLOAT32, None)] * (call.output_count - 1)
    return [tensor(call.dtype(1), call.shape(0)), *statistics]


@shapes("BiasSplitGelu", "SwiGLU")
def _gated(call: Call) -> list[Lengths]:
    data = lengths_of(call, 0)
    if not data or call.has("up"):
        return [data]
    return [with_last(data, sizes.divide_exactly(data[-1], 2))]


def _broadcast_of(name: str, *positions: int) -> None:
    @shapes(name)
    def rule(call: Call) -> list[Lengths]:
        known = [shape for shape in map(call.shape, positions) if shape is not None]
        return [as_lengths(reduce(broadcast, known))] if len(known) == len(positions) else []


_broadcast_of("MulInteger", 0, 2)
_broadcast_of("QLinearAdd", 0, 3)
_broadcast_of("QLinearMul", 0, 3)
_broadcast_of("QLinearWhere", 0, 1, 4)


# Embeddings


@shapes("EmbedLayerNormalization", "QEmbedLayerNormalization")
def _embedded_and_normalized(call: Call) -> list[Lengths]:
    batch, length = of_rank(call, "input_ids", 2)
    embedded = [batch, length, of_rank(call, 2, 2)[1]]
    return [embedded, [batch], embedded]


@COMPANIONS.rule("EmbedLayerNormalization", domain=MICROSOFT)
def _inference_sets_the_mask_index(call: Call, kept: set[int]) -> set[int]:
    return set() if call.attr("mask_index_type") == 0 else {1}


@shapes("GatherBlockQuantized")
def _quantized_rows(call: Call) -> list[Lengths]:
    data, indices, bits = lengths_of(call, "data"), lengths_of(call, "indices"), call.attr("bits")
    if data is None or indices is None:
        return []
    axis = checked_axis(call.attr("gather_axis"), len(data))
    # Any other dtype has one number in each element, whatever `bits` says.
    if call.dtype("data").name == "uint8":
        require(bits in (2, 4, 8), "bits must be 2, 4 or 8")
        data[-1] = sizes.multiply(data[-1], 8 // bits)
    return [[*data[:axis], *indices, *data[axis + 1 :]]]


@shapes("GatherPacked", "TorchEmbedding")
def _rows(call: Call) -> list[Lengths]:
    indices = lengths_of(call, "indices")
    width = call.attr("K") if call.has("K") else of_rank(call, 0, 2)[1]
    return [] if indices is None else [[*indices, width]]


# What a standard operator does in floats


def _as_standard(call: Call, name: str, operands: list[Shape | None]) -> Shape | None:
    op = plainest_op(name)
    infos = [Info(tensor(FLOAT32, shape)) for shape in operands]
    attrs = {key: attr for key, attr in call.attrs.items() if key in op.signature.defaults}
    standard = Call(op, infos, attrs, output_count=1)
    shape = shape_within(ask_onnx(standard)[0])
    for rule in DISPUTED_SHAPES.find_all(op):
        shape = rule(standard, 0, shape)
    return shape


def _spatial(name: str, standard: str, *weights: int) -> None:
    @shapes(name)
    def rule(call: Call) -> list[Lengths]:
        data = call.shape(0)
        if data is None:
            return []
        require(len(data) > 2, "the data needs a batch, channels and a spatial axis")
        are_channels_last = call.attr("channels_last") or name.startswith("Nhwc")
        if are_channels_last:
            data = (data[0], data[-1], *data[1:-1])
        found = _as_standard(call, standard, [data, *map(call.shape, weights)])
        batch, channels, *rest = found or (None,) * len(data)
        dims = (batch, *rest, channels) if are_channels_last else (batch, channels, *rest)
        return [as_lengths(dims)]


_spatial("FusedConv", "Conv", 1)
_spatial("QLinearConv", "Conv", 3)
_spatial("NhwcMaxPool", "MaxPool")
_spatial("QLinearAveragePool", "AveragePool")
_spatial("QLinearGlobalAveragePool", "GlobalAveragePool")


@shapes("QLinearConcat")
def _joined(call: Call) -> list[Lengths]:
    count = len(call.infos)
    require(count % 3 == 2, "inputs must have a tensor, a scale and a zero point for each part")
    return [as_lengths(_as_standard(call, "Concat", [call.shape(i) for i in range(2, count, 3)]))]


@shapes("DynamicQuantizeLSTM")
def _recurrent(call: Call) -> list[Lengths]:
    length, batch, _ = of_rank(call, "X", 3)
    state = [2 if call.attr("direction") == "bidirectional" else 1, batch, call.attr("hidden_size")]
    return [[length, *state], state, state]
