"""Shapes where onnx's inference has none, loses the rank or a name, or is wrong.

A rule gets the call and onnx's shape for an output, and gives the better shape.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias

from spoxlite._graph.calls import Call
from spoxlite._graph.ops import REDUCTIONS, op_at
from spoxlite._inference import sizes
from spoxlite._inference.checks import checked_axis, require
from spoxlite._inference.onnx_rules import ask_onnx
from spoxlite._inference.sizes import Size, of_dim, to_dim
from spoxlite._inference.slicing import bounds_by_axis, sliced_length
from spoxlite._types.algebra import dims_differ
from spoxlite._types.kinds import Dim, Shape
from spoxlite._types.text import shorten
from spoxlite.errors import InferenceError

ShapeRule: TypeAlias = Callable[[Call, int, Shape | None], Shape | None]


def _unknown(rank: int | None) -> Shape | None:
    return None if rank is None or rank < 0 else (None,) * rank


def _dims(entries: Iterable[Size]) -> Shape:
    return tuple(None if isinstance(e, int) and e < 0 else to_dim(e) for e in entries)


def _replaced(shape: Shape, axis: int, dim: Dim) -> Shape:
    axis = checked_axis(axis, len(shape))
    return (*shape[:axis], dim, *shape[axis + 1 :])


def _as_input(position: int) -> ShapeRule:
    return lambda call, index, found: call.shape(position) if found is None else found


def _rank_of_input(call: Call, index: int, found: Shape | None) -> Shape | None:
    return _unknown(call.rank(0)) if found is None else found


def _of_rank(rank: int) -> ShapeRule:
    return lambda call, index, found: _unknown(rank) if found is None else found


def _reshape(call: Call, index: int, found: Shape | None) -> Shape | None:
    entries, shape = call.entries("shape"), call.shape(0)
    if entries is None:
        return found
    # An unnamed dimension gets a name of its own here, so that it can cancel out.
    old = (
        None
        if shape is None
        else [of_dim(f"\0{i}" if d is None else d) for i, d in enumerate(shape)]
    )
    new: list[Size] = list(entries)
    for axis, entry in enumerate(entries):
        if entry == 0 and not call.attr("allowzero"):
            require(
                old is None or axis < len(old), f"shape[{axis}] is 0, but data has no such axis"
            )
            new[axis] = old[axis] if old else None
        elif isinstance(entry, int):
            require(entry >= -1, f"shape[{axis}] is {entry}")
        elif not sizes.at_least(entry, 0):
            new[axis] = None
    require(new.count(-1) <= 1, "shape has more than one -1")
    total = None if old is None else sizes.product(old)
    given = sizes.product(size for size in new if size != -1)
    if -1 in new:
        new[new.index(-1)] = rest = sizes.divide_exactly(total, given)
        fits = rest is not None or not sizes.same_names(total, given)
    else:
        fits = total == given or not sizes.same_names(total, given)
        # Whatever the names stand for, 4 * N entries are not 6.
        if isinstance(given, int) and isinstance(total, sizes.Polynomial):
            ((_, factor),) = total
            fits = given % factor == 0
    target = shorten(", ".join("?" if to_dim(e) is None else str(to_dim(e)) for e in entries))
    require(fits, f"the shape [{target}] changes the number of elements")
    return tuple(None if str(dim).startswith("\0") else dim for dim in _dims(new))


def _broadcast(a: Dim, b: Dim) -> Dim:
    if 1 in (a, b) or a == b:
        return b if a == 1 else a
    if dims_differ(a, b):
        raise InferenceError(f"{a} does not broadcast with {b}")
    return a if isinstance(a, int) else b if isinstance(b, int) else None


def _expand(call: Call, index: int, found: Shape | None) -> Shape | None:
    entries, shape = call.known(1), call.shape(0)
    if entries is None or shape is None:
        return found
    require(all(not isinstance(e, int) or e >= 0 for e in entries), "shape has a negative length")
    return broadcast_shapes(shape, _dims(entries))


def broadcast_shapes(a: Shape, b: Shape) -> Shape:
    if a == b:
        return a
    rank = max(len(a), len(b))
    return tuple(map(_broadcast, (1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b))


def _compare(call: Call, index: int, found: Shape | None) -> Shape | None:
    a, b = call.shape(0), call.shape(1)
    return found if a is None or b is None else broadcast_shapes(a, b)


def _constant_of_shape(call: Call, index: int, found: Shape | None) -> Shape | None:
    entries = call.known(0)
    return found if entries is None else _dims(entries)


def _range(call: Call, index: int, found: Shape | None) -> Shape | None:
    start, limit, delta = ((call.known(position) or (None,))[0] for position in range(3))
    if all(isinstance(entry, int) for entry in (start, limit, delta)):
        require(delta, "delta is 0")
        return (max(-((start - limit) // delta), 0),)
    if call.dtype(0).kind != "i":
        # Runtimes round the count differently, unless every step is exact.
        exact = all(
            isinstance(e, float) and (e * 256).is_integer() and abs(e) < 2**15
            for e in (start, limit, delta)
        )
        return found if exact and found is not None else (None,)
    count = sizes.divide_exactly(sizes.subtract(limit, start), delta)
    return (to_dim(count) if sizes.at_least(count, 0) else None,)


def _slice(call: Call, index: int, found: Shape | None) -> Shape | None:
    shape = call.shape(0)
    bounds = None if shape is None else bounds_by_axis(call, len(shape))
    if shape is None or bounds is None:
        return _unknown(call.rank(0))
    return tuple(
        to_dim(sliced_length(of_dim(dim), bounds[axis])) if axis in bounds else dim
        for axis, dim in enumerate(shape)
    )


def _by_axes_count(sign: int) -> ShapeRule:
    def rule(call: Call, index: int, found: Shape | None) -> Shape | None:
        axes, rank = call.entries("axes"), call.rank(0)
        if sign < 0 and call.has("axes") and axes == () and 1 in (call.shape(0) or ()):
            # onnx squeezes nothing here, and onnxruntime every axis of length one.
            return None
        if found is not None or axes is None or rank is None:
            return found
        return _unknown(rank + sign * len(axes))

    return rule


def _reduce(call: Call, index: int, found: Shape | None) -> Shape | None:
    shape, axes = call.shape(0), call.entries("axes") if call.has("axes") else ()
    if axes == () and call.attr("noop_with_empty_axes"):
        return shape
    if axes == () and not call.attr("keepdims"):
        return ()
    if shape is None or (found is not None and (axes == () or call.ints("axes"))):
        return found
    if call.attr("keepdims"):
        return tuple(1 if dim == 1 or axes == () else None for dim in shape)
    return None if axes is None else _unknown(len(shape) - len(axes))


def _split(call: Call, index: int, found: Shape | None) -> Shape | None:
    shape, parts = call.shape(0), call.entries("split")
    if shape is None or (found is not None and (parts is None or call.ints("split"))):
        return found
    return _replaced(shape, call.attr("axis"), to_dim(parts[index]) if parts else None)


def _pad(call: Call, index: int, found: Shape | None) -> Shape | None:
    shape, pads = call.shape(0), call.entries("pads")
    if shape is None:
        return found
    axes = call.ints("axes") if call.has("axes") else tuple(range(len(shape)))
    if axes is None:
        return _unknown(len(shape))
    require(pads is None or len(pads) == 2 * len(axes), f"pads must have {2 * len(axes)} entries")
    for position, axis in enumerate(axes):
        added = sizes.add(pads[position], pads[position + len(axes)]) if pads else None
        old = of_dim(shape[checked_axis(axis, len(shape))])
        shape = _replaced(shape, axis, _dims([sizes.add(old, added)])[0])
    return shape


def _tile(call: Call, index: int, found: Shape | None) -> Shape | None:
    shape, repeats = call.shape(0), call.known(1)
    if shape is None or repeats is None or call.op.version < 6:
        return _rank_of_input(call, index, found)
    require(len(repeats) == len(shape), f"repeats must have {len(shape)} entries")
    return _dims(map(sizes.multiply, map(of_dim, shape), repeats))


def _top_k(call: Call, index: int, found: Shape | None) -> Shape | None:
    shape = call.shape(0)
    k = (call.attr("k"),) if call.op.version < 10 else call.known(1) or (None,)
    return found if shape is None else _replaced(shape, call.attr("axis"), _dims(k)[0])


def _compress(call: Call, index: int, found: Shape | None) -> Shape | None:
    shape, axis = call.shape(0), call.attr("axis")
    if axis is None:
        return (None,)
    return shape and _replaced(shape, axis, None)


def _max_unpool(call: Call, index: int, found: Shape | None) -> Shape | None:
    shape = call.shape(0)
    if call.has("output_shape") and (entries := call.entries("output_shape")):
        return _dims(entries)
    if shape is None or (found is not None and not call.has("output_shape")):
        return found
    return (*shape[:2], *(None,) * (len(shape) - 2))


def _pool(call: Call, index: int, found: Shape | None) -> Shape | None:
    """Before version 22, onnx counts a last window that onnxruntime leaves out."""
    newer = op_at(call.op.name, 22)
    if found is None or newer is None or call.op.version >= 22 or not call.attr("ceil_mode"):
        return found
    other = ask_onnx(Call(newer, call.infos, call.attrs, 1))[0]
    other_shape = other.unwrap_tensor().shape if other else None
    return tuple(a if a == b else None for a, b in zip(found, other_shape or found, strict=True))


def _batch_norm(call: Call, index: int, found: Shape | None) -> Shape | None:
    return call.shape(3 if index else 0) if found is None else found


def _spatial(extra: int, entries_of: int) -> ShapeRule:
    """The rank is the length of an input, plus `extra`."""

    def rule(call: Call, index: int, found: Shape | None) -> Shape | None:
        entries = call.known(entries_of)
        return found if found is not None or entries is None else _unknown(len(entries) + extra)

    return rule


_RULES: dict[str, ShapeRule] = {
    "AffineGrid": _spatial(0, 1),
    "Attention": lambda call, index, found: _unknown(4) if index and found is None else found,
    "AveragePool LpPool MaxPool": _pool,
    "BatchNormalization": _batch_norm,
    "BlackmanWindow HammingWindow HannWindow": _of_rank(1),
    "CenterCropPad DFT Resize Upsample": _rank_of_input,
    "Col2Im": _spatial(2, 1),
    "Compress": _compress,
    "ConstantOfShape": _constant_of_shape,
    "Dropout GroupNormalization MeanVarianceNormalization": _as_input(0),
    "Expand": _expand,
    "GreaterOrEqual LessOrEqual": _compare,
    "MaxUnpool": _max_unpool,
    "MelWeightMatrix": _of_rank(2),
    "Pad": _pad,
    "Range": _range,
    f"{REDUCTIONS} ReduceSum": _reduce,
    "Reshape": _reshape,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _by_axes_count(-1),
    "STFT": _of_rank(4),
    "Tile": _tile,
    "TopK": _top_k,
    "Unsqueeze": _by_axes_count(+1),
}
SHAPE_RULES = {name: rule for names, rule in _RULES.items() for name in names.split()}
