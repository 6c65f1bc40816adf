"""Making, reshaping, cutting and indexing tensors."""

from __future__ import annotations

import math

import numpy as np

from spoxlite._attributes.classes import AttrTensor
from spoxlite._graph.nodes import Value
from spoxlite._lowering.conversions.draft import END, Draft, refuse_unless
from spoxlite._lowering.conversions.steps import (
    OPSET_IF_UNTYPED,
    becomes,
    default_attr,
    down,
    only_grew,
    reads_old_nodes,
    up,
)
from spoxlite._payloads.arrays import to_tensor
from spoxlite._types import sizes
from spoxlite._types.dtypes import FLOAT64, FLOATS, INT64

# These opsets each added element types to every operator that takes any type.
_NEW_TYPES = (21, 23, 24, 25)

only_grew("Constant", at=(11, 13, 19, *_NEW_TYPES))
only_grew("ConstantOfShape", at=(20, *_NEW_TYPES))
only_grew("Flatten", at=(9, 13, *_NEW_TYPES))
only_grew("Identity", at=(13, 14, 16, 19, *_NEW_TYPES))
only_grew("Pad", "Reshape", "Shape", "Size", at=(13, 19, *_NEW_TYPES))
only_grew("Squeeze", "Unsqueeze", at=_NEW_TYPES)
only_grew("Transpose", at=(13, *_NEW_TYPES))
only_grew("Concat", "Expand", "Gather", "GatherElements", "NonZero", "Slice", "Tile", at=(13,))
only_grew("GatherND", at=(12, 13, 29))
only_grew("ScatterElements", "ScatterND", at=(13, 16, 18, 29))
only_grew("EyeLike", at=(22,))
only_grew("Range", at=(27,))
only_grew("Compress", "OneHot", "ReverseSequence", at=(28,))

reads_old_nodes("Compress", "Concat", "Flatten", "Gather", "Slice", "Split", at=(11,))
reads_old_nodes("Squeeze", "Unsqueeze", at=(11,))
reads_old_nodes("Constant", at=(9, 12))
reads_old_nodes("Reshape", at=(14,))
reads_old_nodes("Shape", at=(15,))
reads_old_nodes("Pad", at=(18,))
# Version 9 does not allow a negative index, and onnxruntime counts it from the back in both.
reads_old_nodes("OneHot", at=(11,))

down(11, "Compress", "Concat", "Gather", "Split", "Squeeze")(Draft.positive_axes)

up(4, "Concat")(default_attr("axis", 1))
up(11, "Scatter")(becomes("ScatterElements", 11))


# Constant


@down(12, "Constant")
def _value_as_tensor(draft: Draft) -> None:
    (name,) = draft.attrs
    if name not in ("value", "sparse_value") and draft.node.outputs[0].type is not None:
        data = to_tensor(draft.pop_attr(name), name, draft.node.value().dtype)
        draft.attrs["value"] = AttrTensor(data, "value")


@down(9, "Constant")
def _integers_as_floats(draft: Draft) -> None:
    """The first version holds only floats. An int64 may need two, since a float64 has 53 bits."""
    emit, array = draft.emit, draft.attr("value")
    if array.dtype.kind not in "biu":
        return
    low = np.fmod(array, 2**32) if array.itemsize == 8 else array
    draft.attrs["value"] = AttrTensor(np.asarray(low, FLOAT64), "value")

    def restore(floats: Value) -> Value:
        if (low == array).all():
            return emit.cast(floats, array.dtype)
        high = emit.constant(np.asarray(array - low, FLOAT64))
        return emit("Add", emit.cast(high, array.dtype), emit.cast(floats, array.dtype))

    draft.then(restore)


# Flatten


@down(11, "Flatten")
def _positive_flatten_axis(draft: Draft) -> None:
    axis = draft.attr("axis")
    if axis < 0 and draft.rank(0) is None:
        matrix = draft.emit("Concat", draft.count(0, axis), draft.count(axis, END), axis=0)
        draft.set_input(0, draft.reshape(draft.input(0), matrix))
        draft.set_attr("axis", 1)
    draft.positive_axes()


# Pad

# Its value becomes an input of a dtype that only CastLike, of opset 15, can give.
OPSET_IF_UNTYPED.add(15, "Pad", before=11)


@up(2, "Pad")
def _rename_paddings(draft: Draft) -> None:
    draft.set_attr("pads", draft.pop_attr("paddings"))


@up(11, "Pad")
def _pads_to_inputs(draft: Draft) -> None:
    draft.attr_to_input("pads", 1)
    draft.attr_to_scalar_like_data("value", 2)


@down(11, "Pad")
def _pads_to_attrs(draft: Draft) -> None:
    draft.inputs_to_attrs("pads")
    refuse_unless(draft.dtype(0) in FLOATS, "data must be a float")
    draft.scalar_to_attr(2, "value")


@down(18, "Pad")
def _pads_for_all_axes(draft: Draft) -> None:
    if (axes := draft.pop_ints(3)) is not None:
        pads = draft.pop_ints(1) or ()
        starts, ends = pads[: len(axes)], pads[len(axes) :]
        draft.set_input(1, draft.for_all_axes(axes, starts, ends, fill=0, dtype=INT64))


# Reshape

up(5, "Reshape")(lambda draft: draft.attr_to_input("shape", 1))


@down(14, "Reshape")
def _allowzero_without_zeros(draft: Draft) -> None:
    target = draft.constant(1)
    if (target is not None and 0 not in target) or _has_only_own_lengths(draft):
        draft.pop_attr("allowzero")


def _has_only_own_lengths(draft: Draft) -> bool:
    """Whether each length that may be 0 is the data's on that axis, so both readings of 0 agree."""
    target, own = draft.sizes(1), dict(enumerate(map(sizes.of_dim, draft.shape(0) or ())))
    return target is not None and all(
        sizes.at_least(length, 1) or (length is not None and length == own.get(axis))
        for axis, length in enumerate(target)
    )


# Shape


@down(15, "Shape")
def _slice_the_whole_shape(draft: Draft) -> None:
    start, end = draft.pop_attr("start"), draft.pop_attr("end")
    if start or end is not None:
        starts = draft.emit.constant([start])
        ends = draft.emit.constant([END if end is None else end])
        draft.then(lambda whole: draft.emit("Slice", whole, starts, ends))


# Slice


@up(10, "Slice")
def _bounds_to_inputs(draft: Draft) -> None:
    for position, name in enumerate(("starts", "ends", "axes"), 1):
        draft.attr_to_input(name, position)


@down(10, "Slice")
def _bounds_to_attrs(draft: Draft) -> None:
    refuse_unless(set(draft.pop_ints(4) or ()) <= {1}, "every step must be 1")
    draft.inputs_to_attrs("starts", "ends", "axes")


@down(11, "Slice")
def _positive_slice_axes(draft: Draft) -> None:
    if (axes := draft.pop_ints(3)) is not None:
        draft.set_input(3, draft.emit.constant(draft.from_the_front(axes), draft.dtype(1)))


# Split

up(13, "Split")(lambda draft: draft.attr_to_input("split", 1))
down(13, "Split")(lambda draft: draft.inputs_to_attrs("split"))


@up(2, "Split")
def _parts_to_attr(draft: Draft) -> None:
    if (parts := draft.pop_ints(1)) is not None:
        draft.set_attr("split", parts)


@up(18, "Split")
def _state_the_count(draft: Draft) -> None:
    if not draft.has("split"):
        draft.set_attr("num_outputs", draft.output_count)


@down(18, "Split")
def _state_uneven_parts(draft: Draft) -> None:
    """The older version fails on a length that does not divide evenly."""
    if draft.pop_attr("num_outputs") is None:
        return
    emit, shape, count = draft.emit, draft.shape(0) or (), draft.output_count
    axis = draft.attr("axis")
    length = shape[axis] if -len(shape) <= axis < len(shape) else None
    if not isinstance(length, int):
        total = emit("Gather", emit("Shape", draft.input(0)), [axis])
        each = emit("Div", emit("Add", total, [count - 1]), [count])
        last = emit("Sub", total, emit("Mul", each, [count - 1]))
        draft.set_input(1, emit("Concat", *[each] * (count - 1), last, axis=0))
    elif length % count:
        full_parts = [math.ceil(length / count)] * (count - 1)
        draft.set_input(1, emit.constant([*full_parts, length - sum(full_parts)]))


# Squeeze and Unsqueeze

up(13, "Squeeze", "Unsqueeze")(Draft.axes_to_input)


@down(13, "Squeeze", "Unsqueeze")
def _axes_to_attr(draft: Draft) -> None:
    refuse_unless(draft.constant(1) != (), "axes must not be empty")
    draft.inputs_to_attrs("axes")


@down(11, "Unsqueeze")
def _positive_new_axes(draft: Draft) -> None:
    draft.positive_axes(new_axes=draft.length("axes"))


# Tile


@up(6, "Tile")
def _repeats_for_all_axes(draft: Draft) -> None:
    """The first version repeats one axis, and has its count and the axis as floats."""
    (count,), (axis,) = draft.pop_ints(1) or (1,), draft.pop_ints(2) or (0,)
    draft.set_input(1, draft.for_all_axes([axis], [count], fill=1, dtype=INT64))
