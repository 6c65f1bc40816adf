"""Folding what stands before and after a Conv, a Gemm or a MatMul into it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spoxlite._graph.nodes import Value
from spoxlite._ops.rules import RuleTable
from spoxlite._passes.simplify_noops import permutation
from spoxlite._passes.simplify_site import SIMPLER, VIEWS, Answer, RuleSite, is_plain
from spoxlite._passes.simplify_storage import MOST_READ
from spoxlite._types.algebra import static_shape
from spoxlite._types.dtypes import FLOAT64, Array, DType


class Affine(NamedTuple):
    """`x * scale + shift`. Each has one number or one for each channel, or is None."""

    scale: Array | None = None
    shift: Array | None = None


_Absorber = Callable[[RuleSite, RuleSite, Affine], Answer]
ABSORBS: RuleTable[_Absorber] = RuleTable(
    "takes a scale and a shift of its result into its weights"
)
_LAYERS = ("BatchNormalization", "Conv", "ConvTranspose", "Gemm", "MatMul")


def _is_float(site: RuleSite) -> bool:
    return site.type(0) is not None and site.dtype(0).kind == "f" and is_plain(site.dtype(0))


def _numbers(site: RuleSite, position: int) -> Array | None:
    """A constant operand, such as a bias, in float64."""
    data = site.data(position)
    return data.array().astype(FLOAT64) if data and data.nbytes <= MOST_READ // 8 else None


def _by_channel(site: RuleSite, position: int, axis: int) -> Array | None:
    """A constant operand as a vector, if it only varies along one axis of the other operand."""
    data, shape = site.data(position), site.shape(1 - position)
    if data is None or not shape or len(data.shape) > len(shape) or not data.size:
        return None
    padded = (1,) * (len(shape) - len(data.shape)) + data.shape
    if padded[axis] != data.size or padded[axis] not in (1, shape[axis]):
        return None
    numbers = _numbers(site, position)
    return None if numbers is None else numbers.ravel()


@SIMPLER.rule("Add", "Div", "Mul", "Sub", since=7)
def arithmetic_after_a_layer(site: RuleSite) -> Answer:
    """With a constant for each channel."""
    for position in (0, 1):
        layer = site.producer(position, *_LAYERS, read_once=True)
        if layer is None or not _is_float(layer):
            continue
        is_product = layer.op.is_a("MatMul")
        if (numbers := _by_channel(site, 1 - position, -1 if is_product else 1)) is None:
            continue
        match site.op.name, position:
            case "Add", _:
                return _absorbed(site, layer, Affine(shift=numbers))
            case "Sub", 0:
                return _absorbed(site, layer, Affine(shift=-numbers))
            case "Mul", _:
                return _absorbed(site, layer, Affine(scale=numbers))
            case "Div", 0 if numbers.all():
                return _absorbed(site, layer, Affine(scale=1 / numbers))
    return None


def _is_inference(norm: RuleSite) -> bool:
    return norm.output_count == 1 and not norm.attr("training_mode") and norm.attr("spatial") != 0


@SIMPLER.rule("BatchNormalization", since=7)
def normalization_after_a_layer(site: RuleSite) -> Answer:
    """Outside training it is a scale and a shift."""
    layer = site.producer(0, *_LAYERS, read_once=True)
    if layer is None or not _is_float(layer) or not _is_inference(site):
        return None
    if layer.op.is_a("MatMul") and site.rank(0) != 2:
        return None
    scale, bias, mean, variance = (_numbers(site, position) for position in range(1, 5))
    if scale is None or bias is None or mean is None or variance is None:
        return None
    shape = site.shape(0)
    if (
        not shape
        or len(shape) < 2
        or {v.shape for v in (scale, bias, mean, variance)} != {shape[1:2]}
    ):
        return None
    with np.errstate(all="ignore"):
        scale = scale / np.sqrt(variance + site.attr("epsilon"))
        return _absorbed(site, layer, Affine(scale, bias - mean * scale))


def _absorbed(site: RuleSite, layer: RuleSite, affine: Affine) -> Answer:
    absorb = ABSORBS.find(layer.op)
    if absorb is None or not all(part is None or np.isfinite(part).all() for part in affine):
        return None
    with np.errstate(all="ignore"):
        return absorb(site, layer, affine)


def _fitting(exact: Array, dtype: DType) -> Array | None:
    """The numbers in this dtype, unless some overflow, or the largest of all is subnormal."""
    rounded, limits = exact.astype(dtype, copy=False), np.finfo(dtype)
    largest = max(exact.max(initial=0), -exact.min(initial=0))
    return rounded if largest == 0 or limits.smallest_normal <= largest <= limits.max else None


def _scaled(
    layer: RuleSite, factors: Array, grouped: tuple[int, ...] | None = None
) -> Value | None:
    """The layer's weight times `factors`, which broadcast with it in the shape `grouped`."""
    data = layer.data(1)
    if data is None or data.nbytes > MOST_READ:
        return None
    if not layer.context.growth.allows(data.nbytes - layer.freed(1)):
        return None
    working = np.promote_types(data.dtype, np.float32)
    weight = data.array().reshape(grouped or data.shape)
    product = _fitting(weight * factors.astype(working), data.dtype)
    if product is None or (not product.any() and factors.any() and weight.any()):
        return None
    if data.dtype != working and _underflows(weight, factors):
        return None
    return layer.in_place_of(1, product.reshape(data.shape))


def _underflows(weight: Array, factors: Array) -> bool:
    """Whether a channel's float16 weights would be so small that they lose most of their digits."""
    least = abs(factors[factors != 0]).min(initial=np.inf)
    return bool(least * abs(weight).mean(dtype=FLOAT64) < np.finfo(weight.dtype).smallest_normal)


def _operands_with(
    layer: RuleSite, affine: Affine, channels: int, scaled: Callable[[Array], Value | None]
) -> list[Value] | None:
    """The data, weight and bias of a layer that computes `affine` too."""
    scale, shift = affine
    # A weight that is computed may be a quantized one, whose bias must stay as it is.
    if layer.data(1) is None:
        return None
    has_bias = layer.optional(2) is not None
    bias = _numbers(layer, 2) if has_bias else np.zeros(channels)
    if bias is None:
        return None
    if layer.op.is_a("Gemm"):
        bias = bias * layer.attr("beta")
    bias = bias * (1 if scale is None else scale) + (0 if shift is None else shift)
    rounded = _fitting(bias, layer.dtype(1))
    if rounded is None:
        return None
    weight = layer.operand(1) if scale is None else scaled(np.broadcast_to(scale, channels))
    if weight is None:
        return None
    needs_bias = has_bias or shift is not None
    return [layer.operand(), weight, *([layer.in_place_of(2, rounded)] if needs_bias else [])]


@ABSORBS.rule("BatchNormalization", "Conv")
def _into_first_axis(site: RuleSite, layer: RuleSite, affine: Affine) -> Answer:
    data = layer.data(1)
    if data is None or (layer.op.is_a("BatchNormalization") and not _is_inference(layer)):
        return None
    rows = (data.shape[0], data.size // max(data.shape[0], 1))
    inputs = _operands_with(layer, affine, rows[0], lambda s: _scaled(layer, s[:, None], rows))
    return inputs and site.changed([*inputs, *layer.node.inputs[3:]], layer)


@ABSORBS.rule("ConvTranspose")
def _into_conv_transpose(site: RuleSite, layer: RuleSite, affine: Affine) -> Answer:
    data, groups = layer.data(1), layer.attr("group")
    if data is None or not data.size or data.shape[0] % groups:
        return None
    grouped = (groups, data.shape[0] // groups, data.shape[1], -1)

    def scaled(scale: Array) -> Value | None:
        return _scaled(layer, scale.reshape(groups, 1, -1, 1), grouped)

    inputs = _operands_with(layer, affine, groups * data.shape[1], scaled)
    return inputs and site.changed(inputs, layer)


@ABSORBS.rule("Gemm", since=7)
def _into_gemm(site: RuleSite, layer: RuleSite, affine: Affine) -> Answer:
    data, is_transposed = layer.data(1), layer.attr("transB")
    if data is None:
        return None

    def scaled(scale: Array) -> Value | None:
        return _scaled(layer, scale[:, None] if is_transposed else scale)

    inputs = _operands_with(layer, affine, data.shape[0 if is_transposed else 1], scaled)
    return inputs and site.changed(inputs, layer, beta=None)


@ABSORBS.rule("MatMul")
def _into_matmul(site: RuleSite, layer: RuleSite, affine: Affine) -> Answer:
    data = layer.data(1)
    if data is None or len(data.shape) != 2 or affine.scale is None:
        return None
    inputs = _operands_with(layer, affine, data.shape[1], lambda scale: _scaled(layer, scale))
    if inputs is None:
        return None
    return site.changed(inputs, layer) if len(inputs) == 2 else site.emit("Gemm", *inputs)


@SIMPLER.rule("Conv")
def scale_before_conv(site: RuleSite) -> Answer:
    """A scale, unlike a shift, leaves the zeros of the padding as they are."""
    product, data = site.producer(0, "Mul", read_once=True), site.data(1)
    if product is None or data is None or not _is_float(site):
        return None
    groups = site.attr("group")
    for position in (0, 1):
        if (product.rank(position) or 0) < 3 or not data.size or data.shape[0] % groups:
            continue
        scale = _by_channel(product, 1 - position, 1)
        if scale is None or scale.size not in (1, groups * data.shape[1]):
            continue
        factors = np.broadcast_to(scale, groups * data.shape[1]).reshape(groups, 1, -1, 1)
        with np.errstate(all="ignore"):
            weight = _scaled(site, factors, (groups, data.shape[0] // groups, data.shape[1], -1))
        return weight and site.changed([product.operand(position), weight, *site.node.inputs[2:]])
    return None


@SIMPLER.rule("Conv")
def pad_before_conv(site: RuleSite) -> Answer:
    """Zeros around the spatial axes are the Conv's own padding."""
    pad = site.producer(0, "Pad")
    if pad is None or pad.attr("mode") != "constant" or pad.has("axes"):
        return None
    fill = pad.uniform(2) if pad.optional(2) else pad.attr("value") or 0
    pads = pad.ints("pads")
    if fill != 0 or not pads or min(pads) < 0 or site.attr("auto_pad") not in ("NOTSET", "VALID"):
        return None
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    if any(before[:2] + after[:2]):
        return None
    added = before[2:] + after[2:]
    total = [a + b for a, b in zip(added, site.attr("pads") or [0] * len(added), strict=True)]
    return site.changed([pad.operand(), *site.node.inputs[1:]], pads=total, auto_pad=None)


def _is_plain_product(site: RuleSite) -> bool:
    """Whether Gemm can compute this MatMul. Runtimes look for a quantized one by its name."""
    left, right = site.shape(0), site.shape(1)
    if not _is_float(site) or left is None or right is None or not len(left) == len(right) == 2:
        return False
    return not any(site.operand(each).node.op.is_a("DequantizeLinear") for each in (0, 1))


@SIMPLER.rule("Add", since=7)
def product_and_sum(site: RuleSite) -> Answer:
    """MatMul of two matrices, and then Add, is Gemm."""
    for position in (0, 1):
        product = site.producer(position, "Gemm", "MatMul", read_once=True)
        other = site.operand(1 - position)
        if product is None or product.optional(2) or other.node is product.node:
            continue
        if _is_plain_product(product) and site.keeps_shape_of(position):
            inputs = [product.operand(0), product.operand(1), other]
            if product.op.is_a("Gemm"):
                return site.changed(inputs, product, beta=None)
            return site.emit("Gemm", *inputs)
    return None


@SIMPLER.rule("Gemm", "MatMul")
def transposed_operand(site: RuleSite) -> Answer:
    """Gemm can transpose either matrix by itself."""
    for position, flag in enumerate(("transA", "transB")):
        inner = site.producer(position, "Transpose", read_once=True)
        if inner is None or permutation(inner) != [1, 0] or not _is_plain_product(site):
            continue
        inputs = list(site.node.inputs)
        inputs[position] = inner.operand()
        if site.op.is_a("Gemm"):
            return site.changed(inputs, **{flag: int(not site.attr(flag))})
        if site.context.opset >= 11:
            return site.emit("Gemm", *inputs, **{flag: 1})
    return None


@SIMPLER.rule("Reshape")
def product_of_flattened_rows(site: RuleSite) -> Answer:
    """MatMul takes any leading axes, so they need not be flattened before it and restored after."""
    product = site.producer(0, "Gemm", "MatMul", read_once=True)
    flat = product and product.producer(0, *VIEWS, read_once=True)
    if product is None or flat is None or not _is_plain_product(product):
        return None
    old, new, matrix = flat.shape(0), site.result_shape, product.shape(1)
    if (
        not old
        or len(old) < 3
        or not matrix
        or new != (*old[:-1], matrix[1])
        or old[-1] != matrix[0]
    ):
        return None
    if product.op.is_a("Gemm"):
        settings = [product.attr(name) for name in ("alpha", "beta", "transA", "transB")]
        if settings != [1, 1, 0, 0] or (product.optional(2) and product.rank(2) not in (0, 1)):
            return None
    result = site.emit("MatMul", flat.operand(), product.operand(1))
    return site.emit("Add", result, product.operand(2)) if product.optional(2) else result


@SIMPLER.rule("Add", *VIEWS)
def product_between_reshapes(site: RuleSite) -> Answer:
    """With fixed shapes, MatMul and Add on any rank are Gemm between two Reshapes.

    That pays where Reshapes are there already, or where several products share the first.
    """
    total = site if site.op.is_a("Add") else site.producer(0, "Add", read_once=True)
    shape = static_shape(site.context.lengths.of(site.node.value()).type)
    if total is None or not shape or 0 in shape:
        return None
    for position in (0, 1):
        product = total.producer(position, "MatMul", read_once=True)
        if product is None or not _is_float(product) or not total.keeps_shape_of(position):
            continue
        rows, matrix = static_shape(product.type(0)), product.data(1)
        if not rows or len(rows) < 3 or not matrix or len(matrix.shape) != 2 or 0 in rows:
            continue
        view = product.producer(0, *VIEWS, read_once=True)
        x, flat = (view or product).operand(), (math.prod(rows[:-1]), rows[-1])
        needs_first, needs_last = site.shape_of(x) != flat, shape != (flat[0], matrix.shape[1])
        readers = site.context.survey.readers[product.operand().identity]
        is_shared = total is not site and sum(each.op is product.op for each in readers) > 1
        before = 2 + (view is not None) + (total is not site)
        after = 1 + (needs_first and not is_shared) + needs_last
        if after < before and total.rank(1 - position) in (0, 1):
            x = site.emit("Reshape", x, [-1, rows[-1]]) if needs_first else x
            result = site.emit("Gemm", x, product.operand(1), total.operand(1 - position))
            return site.emit("Reshape", result, list(shape)) if needs_last else result
    return None
