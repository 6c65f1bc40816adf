"""Joining tensors, and cutting one into several."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from itertools import pairwise

import numpy as np
import numpy.typing as npt

from spoxlite._arrays.axes import (
    at,
    flat,
    is_several,
    length,
    listed,
    one_axis,
    unsqueezed,
    vector,
    whole,
    with_rank,
)
from spoxlite._arrays.terms import Term, in_common, node, recipe, term
from spoxlite._attributes.classes import AttrInt64
from spoxlite._making.context import emit
from spoxlite._ops.standard import plainest_op
from spoxlite._types.dtypes import as_dtype
from spoxlite.errors import BadTypeError, BadValueError

_DType = npt.DTypeLike | None


@recipe("concatenate")
def concatenate(arrays: Seq[object], axis: int | None = 0, *, dtype: _DType = None) -> Term:
    parts = [term(each) for each in listed(arrays)]
    if axis is None:
        parts, axis = list(map(flat, parts)), 0
    if dtype is None:
        parts = in_common(*parts)
    elif all(np.can_cast(part.dtype, as_dtype(dtype), "same_kind") for part in parts):
        parts = [part.astype(dtype) for part in parts]
    else:
        raise BadTypeError(f"a part is of another kind than {as_dtype(dtype)}. Use astype.")
    return node("Concat", *parts, axis=one_axis(axis, parts[0].ndim))


@recipe("append")
def append(arr: object, values: object, axis: int | None = None) -> Term:
    return concatenate([arr, values], axis)


@recipe("stack")
def stack(arrays: Seq[object], axis: int = 0, *, dtype: _DType = None) -> Term:
    parts = [term(each) for each in listed(arrays)]
    axis = one_axis(axis, parts[0].ndim + 1)
    return concatenate([unsqueezed(part, [axis]) for part in parts], axis, dtype=dtype)


@recipe("hstack")
def hstack(tup: Seq[object], *, dtype: _DType = None) -> Term:
    parts = [with_rank(term(each), 1) for each in listed(tup)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@recipe("vstack")
def vstack(tup: Seq[object], *, dtype: _DType = None) -> Term:
    return concatenate([with_rank(term(each), 2) for each in listed(tup)], 0, dtype=dtype)


@recipe("column_stack")
def column_stack(tup: Seq[object]) -> Term:
    parts = [term(each) for each in listed(tup)]
    return concatenate([unsqueezed(part, range(part.ndim, 2)) for part in parts], 1)


@recipe("split")
def split(ary: object, indices_or_sections: object, axis: int = 0) -> list[Term]:
    x = term(ary)
    axis = one_axis(axis, x.ndim)
    if is_several(indices_or_sections):
        ends = [None, *listed(indices_or_sections), None]
        return [x[at(axis, slice(start, stop))] for start, stop in pairwise(ends)]
    count, total = whole(indices_or_sections, "the number of sections"), x.shape[axis]
    if count < 1 or (isinstance(total, int) and total % count):
        raise BadValueError(f"axis {axis} of {x.value.type} has no {count} equal sections.")
    inputs = (x.value, vector([length(x, axis) // count] * count).value)
    made = emit.inferred(plainest_op("Split"), inputs, (AttrInt64(axis, "axis"),), count)
    return list(map(Term, made.values()))
