"""`searchsorted` and `interp`, for edges and points that come as columns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from spoxlite._arrays.bisection import (
    check_points,
    check_side,
    checked_order,
    count_passed,
    fit_for_search,
    interpolated,
    is_real,
)
from spoxlite._attributes.classes import Attr
from spoxlite._authoring.operands import checked_value
from spoxlite._authoring.var import Var
from spoxlite._graph.nodes import Value
from spoxlite._making.expressions import expressed
from spoxlite._payloads.tensors import held
from spoxlite._tables.table_data import Column
from spoxlite._types.dtypes import FLOAT64, Array
from spoxlite._types.kinds import Tensor
from spoxlite._types.text import ErrorsOf
from spoxlite.errors import BadTypeError


def searchsorted(
    edges: Iterable[object] | Attr, x: Var, *, side: Literal["left", "right"] = "left"
) -> Var:
    """For each element of `x`, where it would go among the sorted `edges`, as in NumPy.

    That is the int64 count of edges below it, or with `side="right"`, of those not above it.
    NaN comes last. A query takes one step for each doubling of the edges.
    """
    with ErrorsOf("searchsorted"):
        check_side(side)
        value, array = _checked_numbers(x), checked_order("edges", _numbers("edges", edges))
        return Var(expressed(count_passed, held(array), value, side))


def interp(x: Var, xp: Iterable[object] | Attr, fp: Iterable[object] | Attr) -> Var:
    """The straight lines through the points (`xp`, `fp`) at `x`, in float64, as in NumPy.

    `xp` must be sorted. Outside it, the result is the first or last of `fp`. `np.interp`
    takes a Var too, and has `left` and `right`.
    """
    with ErrorsOf("interp"):
        value = _checked_numbers(x)
        xs = _numbers("xp", xp).astype(FLOAT64, copy=False)
        ys = _numbers("fp", fp).astype(FLOAT64, copy=False)
        check_points(xs, ys)
        return Var(expressed(interpolated, value, held(xs), held(ys)))


def _checked_numbers(x: object) -> Value:
    return fit_for_search(checked_value(x, "x"))


def _numbers(name: str, data: object) -> Array:
    array = Column.of(name, data).tensor().array()
    if not is_real(array.dtype) or array.ndim != 1:
        raise BadTypeError(
            f"{name} must be a column of numbers, not {Tensor(array.dtype, array.shape)}."
        )
    return array
