"""New tensors of one entry, and ranges."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from spoxlite._arrays.advice import NO_SUCH_NAME
from spoxlite._arrays.axes import Length, expanded, positions, shape_from
from spoxlite._arrays.promotion import common_dtype
from spoxlite._arrays.terms import Term, bare, node, recipe, term
from spoxlite._payloads.times import holds_times
from spoxlite._types.dtypes import FLOAT64, INT64, STRING, as_dtype
from spoxlite.errors import BadTypeError, BadValueError

_DType = npt.DTypeLike | None


def _filled(shape: list[Length] | Term, fill: object, dtype: _DType) -> Term:
    if dtype is not None and holds_times(fill):
        fill = term(fill, dtype)
    if dtype is not None and not isinstance(fill, Term | list | tuple):
        if isinstance(fill, str) and as_dtype(dtype) != STRING:
            raise BadTypeError(f"the fill is text, and the dtype is not. {NO_SUCH_NAME}")
        fill = np.asarray(fill).astype(as_dtype(dtype))
    return expanded(term(fill) if dtype is None else term(fill).astype(dtype), shape)


@recipe("full_like")
def full_like(a: object, fill_value: object, dtype: _DType = None, *, shape: object = None) -> Term:
    x = term(a)
    lengths = node("Shape", x) if shape is None else shape_from(shape)
    return _filled(lengths, fill_value, x.dtype if dtype is None else dtype)


@recipe("zeros_like")
def zeros_like(a: object, dtype: _DType = None, *, shape: object = None) -> Term:
    zero = np.zeros((), term(a).dtype if dtype is None else dtype)
    return full_like(a, zero, zero.dtype, shape=shape)


@recipe("ones_like")
def ones_like(a: object, dtype: _DType = None, *, shape: object = None) -> Term:
    return full_like(a, 1, dtype, shape=shape)


@recipe("full")
def full(shape: object, fill_value: object, dtype: _DType = None) -> Term:
    return _filled(shape_from(shape), fill_value, dtype)


@recipe("zeros")
def zeros(shape: object, dtype: _DType = None) -> Term:
    return full(shape, np.zeros((), dtype))


@recipe("ones")
def ones(shape: object, dtype: _DType = None) -> Term:
    return full(shape, np.ones((), dtype))


@recipe("arange")
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: _DType = None) -> Term:
    if start is None and stop is None:
        raise BadValueError(f"it has no stop. {NO_SUCH_NAME}")
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    ends = [start, stop, 1 if step is None else step]
    if not isinstance(step, Term) and step == 0:
        raise BadValueError("step cannot be 0.")
    target = as_dtype(common_dtype(np.int64(0), *map(bare, ends)) if dtype is None else dtype)
    if all(term(each).dtype.kind in "biu" for each in ends):
        return node("Range", *(term(each, INT64) for each in ends)).astype(target)
    # Range would add up its steps, and their errors with them.
    begin, end, stride = (term(each, FLOAT64) for each in ends)
    count = node("Ceil", (end - begin) / stride).astype(INT64)
    first, second = begin.astype(target), (begin + stride).astype(target)
    return first + positions(count).astype(target) * (second - first)
