"""Going along axes: by an operator of reduction, or entry by entry with any ufunc."""

from __future__ import annotations

from collections.abc import Sequence as Seq

import numpy as np

from spoxlite._arrays.axes import expanded, lengths, merged_last, other_axes, permuted, unsqueezed
from spoxlite._arrays.terms import Term, compute, node, term
from spoxlite._attributes.classes import AttrInt64
from spoxlite._graph.nodes import Value
from spoxlite._making.makers import make_from_bodies
from spoxlite._ops.standard import plainest_op
from spoxlite._types.dtypes import BOOL, DType, integer_range


def reduced(name: str, x: Term, axes: Seq[int], keepdims: bool) -> Term:
    """An operator such as ReduceMax. With no axes, ONNX would reduce them all."""
    if not axes:
        return x
    if name == "ReduceSum":
        return node(name, x, axes, keepdims=int(bool(keepdims)))
    return node(name, x, axes=axes, keepdims=int(bool(keepdims)))


def neutral(ufunc: np.ufunc, dtype: DType) -> Term:
    """The number that a fold with `ufunc` starts from."""
    if ufunc.identity is not None:
        return term(np.array(ufunc.identity).astype(dtype))
    seeks_smallest = ufunc in (np.minimum, np.fmin)
    if dtype.kind in "iu":
        return term(integer_range(dtype)[seeks_smallest], dtype)
    if dtype == BOOL:
        return term(seeks_smallest)
    if ufunc in (np.fmax, np.fmin):
        return term(np.nan, dtype)
    return term(np.inf if seeks_smallest else -np.inf, dtype)


def _scanned(ufunc: np.ufunc, x: Term, axis: int) -> Term:
    """The start and each partial result, along a new first axis. Scan fails on an empty one."""
    others = other_axes([axis], x.ndim)
    start = expanded(neutral(ufunc, x.dtype), lengths(x, others))
    rows = node("Concat", start[None], permuted(x, [axis, *others]), axis=0)

    def step(so_far: Value, row: Value) -> list[Value]:
        return [compute(ufunc, so_far, row).value] * 2

    attrs = (AttrInt64(1, "num_scan_inputs"),)
    scan = make_from_bodies(plainest_op("Scan"), (start.value, rows.value), attrs, body=step)
    return Term(scan.values()[1])


def folded(ufunc: np.ufunc, x: Term, axes: Seq[int], keepdims: bool) -> Term:
    """`ufunc.reduce`, with one step of a Scan for each entry."""
    rows = merged_last(x, axes)
    result = _scanned(ufunc, rows, rows.ndim - 1)[-1]
    return unsqueezed(result, axes) if keepdims else result


def accumulated(ufunc: np.ufunc, x: Term, axis: int) -> Term:
    """`ufunc.accumulate`, likewise."""
    order = [*range(1, axis + 1), 0, *range(axis + 1, x.ndim)]
    partial_results = permuted(_scanned(ufunc, x, axis)[1:], order)
    return node("Reshape", partial_results, node("Shape", x), allowzero=1)
