"""Shapes where onnx's inference has none, or loses the rank or a name.

A rule gets the call, an output's index and onnx's shape for it, and gives the better shape.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from spoxlite._graph.calls import Call
from spoxlite._inference.broadcasting import broadcast, broadcast_dim
from spoxlite._inference.checks import checked_axis, require
from spoxlite._inference.reshaping import reshaped
from spoxlite._inference.slicing import bounds_by_axis, sliced_length
from spoxlite._inference.workarounds import ShapeRule
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import REDUCTIONS
from spoxlite._types import formulas, sizes
from spoxlite._types.equations import split_equation
from spoxlite._types.kinds import Dim, Shape, is_product
from spoxlite._types.sizes import Size

SHAPES: RuleTable[ShapeRule] = RuleTable("improves an output's shape")


def _of_rank(rank: int | None) -> Shape | None:
    """A shape of which only the rank is known."""
    if rank is None or rank < 0:
        return None
    return (None,) * rank


def _as_dim(length: Size) -> Dim:
    return sizes.to_product_dim(length) if sizes.at_least(length, 0) else None


def _as_shape(lengths: Iterable[Size]) -> Shape:
    return tuple(map(_as_dim, lengths))


def _with_length(shape: Shape, axis: int, length: Size) -> Shape:
    axis = checked_axis(axis, len(shape))
    return (*shape[:axis], _as_dim(length), *shape[axis + 1 :])


def _first_entry(call: Call, which: int | str) -> Size:
    entries = call.sizes(which)
    return entries[0] if entries else None


@SHAPES.rule("Dropout", "MeanVarianceNormalization")
def _shape_of_input(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    return call.shape(0) if by_onnx is None else by_onnx


@SHAPES.rule("CenterCropPad", "DFT", "Resize", "Tile", "Upsample")
def _rank_of_input(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    return _of_rank(call.rank(0)) if by_onnx is None else by_onnx


def _fixed_rank(rank: int) -> ShapeRule:
    return lambda call, index, by_onnx: _of_rank(rank) if by_onnx is None else by_onnx


SHAPES.add(_fixed_rank(1), "BlackmanWindow", "HammingWindow", "HannWindow")
SHAPES.add(_fixed_rank(2), "MelWeightMatrix")
SHAPES.add(_fixed_rank(4), "STFT")


def _rank_from_length(name: str, extra_axes: int) -> ShapeRule:
    def rule(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
        entries = call.entries(name)
        if by_onnx is not None or entries is None:
            return by_onnx
        return _of_rank(len(entries) + extra_axes)

    return rule


SHAPES.add(_rank_from_length("size", extra_axes=0), "AffineGrid")
SHAPES.add(_rank_from_length("image_shape", extra_axes=2), "Col2Im")


@SHAPES.rule("Squeeze", "Unsqueeze")
def _rank_changed_by_axes(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    axes, rank = call.entries("axes"), call.rank(0)
    if by_onnx is not None or axes is None or rank is None:
        return by_onnx
    return _of_rank(rank - len(axes) if call.op.is_a("Squeeze") else rank + len(axes))


@SHAPES.rule("BatchNormalization")
def _batch_norm(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    if by_onnx is not None:
        return by_onnx
    data, mean = call.shape(0), call.shape(3)
    return data if index == 0 else mean


@SHAPES.rule("GreaterOrEqual", "LessOrEqual")
def _comparison(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    a, b = call.shape(0), call.shape(1)
    return by_onnx if a is None or b is None else broadcast(a, b)


BROADCASTING = (
    *("Add", "Div", "Mod", "Mul", "Pow", "Sub", "Max", "Mean", "Min", "Sum", "StringConcat"),
    *("And", "Or", "Xor", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Where"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
)
"""The operators that broadcast all their operands, from version 7 on."""


@SHAPES.rule(*BROADCASTING, since=7)
def _broadcast(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    if by_onnx is None or None not in by_onnx:
        return by_onnx
    shapes = [shape for shape in map(call.shape, range(len(call.infos))) if shape is not None]
    return reduce(broadcast, shapes) if len(shapes) == len(call.infos) else by_onnx


@SHAPES.rule("Concat", since=4)
def _concat(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    if not by_onnx or set(map(type, by_onnx)) == {int}:
        return by_onnx
    shapes = [shape for shape in map(call.shape, range(len(call.infos))) if shape is not None]
    if len(shapes) < len(call.infos):
        return by_onnx
    joined, dims = checked_axis(call.attr("axis"), len(by_onnx)), list(by_onnx)
    for axis, column in enumerate(zip(*shapes, strict=True)):
        if axis == joined and dims[axis] is None:
            dims[axis] = _as_dim(formulas.total(map(sizes.of_dim, column)))
        elif axis != joined and is_product(dims[axis]):
            # All are equal, and a name that users can see says more.
            dims[axis] = next((d for d in column if d and not is_product(d)), dims[axis])
    return tuple(dims)


@SHAPES.rule("Compress")
def _compress(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    shape, axis = call.shape(0), call.attr("axis")
    if axis is None:
        return (None,)
    return _with_length(shape, axis, None) if shape else shape


@SHAPES.rule("ConstantOfShape")
def _constant_of_shape(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    lengths = call.sizes(0)
    return by_onnx if lengths is None else _as_shape(lengths)


@SHAPES.rule("Expand")
def _expand(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    shape, target = call.shape(0), call.sizes("shape")
    if shape is None or target is None:
        return by_onnx
    is_negative = any(isinstance(length, int) and length < 0 for length in target)
    require(not is_negative, "shape has a negative length")
    return broadcast(shape, _as_shape(target))


@SHAPES.rule("Flatten")
def _flatten(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    shape, axis = call.shape(0), call.attr("axis")
    if shape is None:
        return (1 if axis == 0 else None, None)
    lengths = list(map(sizes.of_dim, shape))
    rows, columns = sizes.product(lengths[:axis]), sizes.product(lengths[axis:])
    return sizes.to_product_dim(rows), sizes.to_product_dim(columns)


@SHAPES.rule("MaxUnpool")
def _max_unpool(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    if lengths := call.sizes("output_shape"):
        return _as_shape(lengths)
    shape = call.shape(0)
    if shape is None or (by_onnx is not None and not call.has("output_shape")):
        return by_onnx
    batch_and_channels, spatial = shape[:2], shape[2:]
    return batch_and_channels + (None,) * len(spatial)


@SHAPES.rule("Pad")
def _pad(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    shape, pads = call.shape(0), call.sizes("pads")
    if shape is None:
        return by_onnx
    axes = call.ints("axes") if call.has("axes") else range(len(shape))
    if axes is None:
        return _of_rank(len(shape))
    if pads is None:
        pads = (None,) * 2 * len(axes)
    require(len(pads) == 2 * len(axes), f"pads must have {2 * len(axes)} entries")
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        length = sizes.of_dim(shape[checked_axis(axis, len(shape))])
        shape = _with_length(shape, axis, sizes.add(length, sizes.add(before, after)))
    return shape


@SHAPES.rule("Range")
def _range(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    if call.dtype(0).kind != "i":
        return by_onnx or (None,)
    start, limit, delta = (_first_entry(call, name) for name in ("start", "limit", "delta"))
    if isinstance(start, int) and isinstance(limit, int) and isinstance(delta, int):
        require(delta, "delta is 0")
        rounded_up = -((start - limit) // delta)
        return (max(rounded_up, 0),)
    count = sizes.divide_exactly(sizes.subtract(limit, start), delta)
    return _as_shape([count]) if sizes.at_least(count, 0) else (None,)


@SHAPES.rule(*REDUCTIONS, "ReduceSum")
def _reduction(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    shape, keeps_axes = call.shape(0), call.attr("keepdims") == 1
    axes = call.entries("axes") if call.has("axes") else ()
    if axes == ():
        if call.attr("noop_with_empty_axes"):
            return shape
        if not keeps_axes:
            return ()
        return by_onnx if shape is None else (1,) * len(shape)
    if shape is None or (by_onnx is not None and call.ints("axes")):
        return by_onnx
    # Any of the axes may be reduced.
    if keeps_axes:
        return tuple(1 if dim == 1 else None for dim in shape)
    return None if axes is None else _of_rank(len(shape) - len(axes))


@SHAPES.rule("Reshape")
def _reshape(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    target = call.sizes("shape")
    if target is None:
        return by_onnx
    return reshaped(call.shape(0), target, allows_zero=bool(call.attr("allowzero")))


@SHAPES.rule("Resize", since=11)
def _resize(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    shape, lengths = call.shape(0), call.sizes("sizes")
    is_as_asked = call.attr("keep_aspect_ratio_policy") in (None, "stretch")
    if shape is None or not lengths or call.ints("sizes") or not is_as_asked:
        return by_onnx
    axes = call.attr("axes") or range(len(shape))
    require(len(lengths) == len(axes), f"sizes must have {len(axes)} entries")
    for axis, length in zip(axes, lengths, strict=True):
        shape = _with_length(shape, axis, length)
    return shape


@SHAPES.rule("Slice")
def _slice(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    shape = call.shape(0)
    if shape is None:
        return None
    by_axis = bounds_by_axis(call, len(shape))
    if by_axis is None:
        return _of_rank(len(shape))
    for axis, bounds in by_axis.items():
        shape = _with_length(shape, axis, sliced_length(sizes.of_dim(shape[axis]), bounds))
    return shape


@SHAPES.rule("Split")
def _split(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    shape, parts = call.shape(0), call.sizes("split")
    onnx_knows_all = by_onnx is not None and (parts is None or call.ints("split"))
    if shape is None or onnx_knows_all:
        return by_onnx
    return _with_length(shape, call.attr("axis"), parts[index] if parts else None)


@SHAPES.rule("Tile", since=6)
def _tile(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    shape, repeats = call.shape(0), call.sizes("repeats")
    if shape is None or repeats is None:
        return by_onnx
    require(len(repeats) == len(shape), f"repeats must have {len(shape)} entries")
    lengths = map(sizes.of_dim, shape)
    return _as_shape(map(sizes.multiply, lengths, repeats))


@SHAPES.rule("TopK")
def _top_k(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    shape = call.shape(0)
    if shape is None:
        return by_onnx
    k = call.attr("k") if call.has("k") else _first_entry(call, "K")
    return _with_length(shape, call.attr("axis"), k)


@SHAPES.rule("Einsum")
def _einsum(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    """onnx has accepted the equation. Each label broadcasts, as each axis of an ellipsis does."""
    shapes = [shape for shape in map(call.shape, range(len(call.infos))) if shape is not None]
    if len(shapes) < len(call.infos):
        return None
    terms, result = split_equation(call.attr("equation"))
    lengths: dict[str, Dim] = {}
    batch: Shape = ()
    for term, shape in zip(terms, shapes, strict=False):
        front, dots, back = term.partition("...")
        unlabelled = len(shape) - len(front) - len(back)
        require(unlabelled == 0 or (dots and unlabelled > 0), f"{term!r} does not fit its operand")
        end_of_batch = len(front) + unlabelled
        batch = broadcast(batch, shape[len(front) : end_of_batch])
        labelled = shape[: len(front)] + shape[end_of_batch:]
        for label, dim in zip(front + back, labelled, strict=True):
            lengths[label] = broadcast_dim(lengths.get(label, 1), dim)
    front, dots, back = result.partition("...")
    require(set(front + back) <= lengths.keys(), "the result has a label that no operand has")
    return (*map(lengths.get, front), *(batch if dots else ()), *map(lengths.get, back))


class _Heads(NamedTuple):
    """An operand of Attention, as if it had an axis for its heads."""

    batch: Size = None
    heads: Size = None
    length: Size = None
    width: Size = None


@SHAPES.rule("Attention")
def attention_shape(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
    """The shape of the result, the cache's keys, the cache's values or the scores.

    onnx's own rule reads a named dimension as 0.
    """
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
