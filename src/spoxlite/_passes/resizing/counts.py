"""Lengths that a model reads as numbers, which no shape gives away.

A factor of 7/6 after a mean over 7 entries holds the old length. A division by the computed length
of a batch that was 1 makes each row depend on how many others there are.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from collections.abc import Sequence as Seq

import numpy as np

from spoxlite._graph.nodes import FunctionOp, NodeRecord, Value
from spoxlite._graph.walk import bodies_of
from spoxlite._inference.slicing import bounds_by_axis
from spoxlite._ops.domains import ONNX
from spoxlite._passes.resizing.moving_axes import Axes, Axis, dims_of
from spoxlite._passes.resizing.row_checks import rows_in
from spoxlite._passes.resizing.sites import Attempt, Scaling, Site, Summation
from spoxlite._runtime.values import value_of
from spoxlite._types import sizes
from spoxlite._types.equations import axis_labels, split_equation
from spoxlite._types.kinds import Shape
from spoxlite._types.sizes import Size
from spoxlite.settings import ValuePropBackend

_MEANS = {"ReduceMean", "GlobalAveragePool"}
_SUMS = {"ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2"}
_MOVERS = {
    *("Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split"),
    *("Squeeze", "Transpose", "Unsqueeze"),
}
# A factor means the same on either side of these. Weights and activations end its reach.
_KEEP_A_FACTOR = {
    *("Abs", "Add", "Cast", "CastLike", "Clip", "Div", "Max", "Min", "Mul", "Neg", "Pow"),
    *("Reciprocal", "Sqrt", "Sub", "Sum", "Where"),
    *_MOVERS,
    *_MEANS,
    *_SUMS,
}
# A larger constant is a weight, and is not read.
_LARGEST_FACTOR = 1024
# Along a chain of normalizations, the products of their counts would multiply without end.
_MOST_ENTRIES = 2**24


def _name(site: Site) -> str:
    return site.node.op.name if site.node.op.domain == ONNX else ""


def _body_results(node: NodeRecord) -> list[Value]:
    return [value for body in bodies_of(node) for value in body.results]


def check_numbers(site: Site, results: Seq[Value]) -> None:
    """Refuse a node that reads a length as a number, and note what its users need to know."""
    _check_factors(site)
    _check_row_counts(site, results)


def is_noted(attempt: Attempt, old: Value | None) -> bool:
    """Whether the users of an old value need `check_numbers`."""
    return old is not None and (old.node in attempt.sums or old.node in attempt.row_counts)


def enter_function(site: Site) -> None:
    """What is known of a call's operands holds for the function's parameters."""
    attempt, parameters = site.attempt, bodies_of(site.node)[0].parameters
    for parameter, old, new in zip(parameters, site.node.inputs, site.inputs, strict=False):
        if old and new:
            attempt.sums[parameter.node] = attempt.sums.get(old.node, set())
            attempt.factors[parameter.node] = attempt.factors.get(old.node, {})
            if _counts_rows(site, old, new):
                attempt.row_counts.add(parameter.node)


# An old length as a factor


def _check_factors(site: Site) -> None:
    """Refuse a constant factor that fits the count of a nearby sum over a moving axis."""
    node, attempt = site.node, site.attempt
    sums, factors = set[Summation](), dict[float, Scaling]()
    near = filter(None, node.inputs) if _name(site) in _KEEP_A_FACTOR else _body_results(node)
    for value in near:
        sums |= attempt.sums.get(value.node, set())
        factors |= attempt.factors.get(value.node, {})
    if own := _summation(site):
        nested = (Summation(own.entries * each.entries, own.axes | each.axes) for each in sums)
        sums |= {own, *(each for each in nested if each.entries <= _MOST_ENTRIES)}
        before = [attempt.factors.get(value.node, {}) for value in filter(None, node.inputs)]
        for scaling in (each for found in before for each in found.values()):
            for n in _counts(own):
                is_mean = _name(site) in _MEANS
                fitting = (n, n / (n - 1)) if is_mean else (1 / n, 1 / (n - 1))
                _require_none_of(site, scaling, own, fitting)
    # A mean by hand has followed already.
    for scaling in () if site.becomes else _scalings(site):
        factors[scaling.factor] = scaling
        moving = {axis for p in range(len(site.inputs)) for axis in site.moving(p).values()}
        for each in sums:
            for n in _counts(each):
                # Once the axis is back, as after a normalization, other numbers are coincidences.
                forms = [n] if each.axes & moving else [n, n - 1, n / (n - 1)]
                forms += [] if each.axes & moving else [math.sqrt(form) for form in forms]
                _require_none_of(site, scaling, each, [*forms, *(1 / form for form in forms)])
    attempt.sums[node], attempt.factors[node] = sums, factors


def _counts(summation: Summation) -> set[int]:
    olds = [summation.entries, *(axis.old for axis in summation.axes)] if summation.axes else []
    return {old for old in olds if isinstance(old, int) and old > 1}


def _require_none_of(site: Site, scaling: Scaling, near: Summation, forms: Seq[float]) -> None:
    if any(math.isclose(scaling.factor, form, rel_tol=scaling.tolerance) for form in forms):
        site.refuse(
            f"is near a sum or mean over {' and '.join(sorted(map(str, near.axes)))}, and "
            f"{scaling.label} may hold the old length. Compute it from the shape, or start from "
            "a model of another length."
        )


def _summation(site: Site) -> Summation | None:
    dims = [site.axes.get(dim) or dim for dim in _summed_dims(site)]
    olds = [dim.old if isinstance(dim, Axis) else dim for dim in dims]
    count = math.prod(old for old in olds if isinstance(old, int))
    axes = frozenset(dim for dim in dims if isinstance(dim, Axis))
    return Summation(count, axes) if dims else None


def _summed_dims(site: Site) -> Shape:
    name, dims = _name(site), site.dims(0)
    if name == "Loop":
        axis = site.attempt.limits.get(site.node)
        return (site.axes.name(axis),) if axis else ()
    if not dims:
        return ()
    if name == "GlobalAveragePool":
        return dims[2:]
    if name in _MEANS or name in _SUMS:
        return tuple(dims[at] for at in site.call.ints("axes") or range(len(dims)))
    if name == "CumSum":
        return tuple(dims[at] for at in site.call.ints("axis") or ())
    if name in ("MatMul", "Gemm"):
        dim = dims[-2 if site.call.attr("transA") else -1]
        return (dim,) if site.axes.get(dim) else ()
    if name == "Einsum":
        terms, result = split_equation(site.call.attr("equation"))
        summed = {}
        for position, term in enumerate(terms):
            shape = site.dims(position)
            for label, dim in zip(axis_labels(term, len(shape)), shape, strict=False):
                if isinstance(label, str) and label not in result and site.axes.get(dim):
                    summed[label] = dim
        return tuple(summed.values())
    return ()


def _scalings(site: Site) -> Iterator[Scaling]:
    name = _name(site)
    if name == "Gemm" and (alpha := abs(site.call.attr("alpha"))) != 1:
        yield Scaling(alpha, 1e-5, f"its alpha of {alpha:g}")
    for position in (0, 1) if name in ("Div", "Mul") else ():
        value = site.operand(position)
        size = sizes.product(map(sizes.of_dim, dims_of(value)))
        if not isinstance(size, int) or not 0 < size <= _LARGEST_FACTOR:
            continue
        array = value_of(value, ValuePropBackend.REFERENCE)
        if not isinstance(array, np.ndarray) or (array != array.flat[0]).any():
            continue
        if (number := abs(float(array.flat[0]))) not in (0, 1):
            factor = 1 / number if (name, position) == ("Div", 1) else number
            is_coarse = array.itemsize == 2 and array.dtype.kind not in "iu"
            tolerance = (2**-10 if array.dtype == np.float16 else 2**-8) if is_coarse else 1e-5
            yield Scaling(factor, tolerance, f"the constant {number:g} of {site.node}")


# The number of rows as a number

# The operands of these, from this position on, only say how long the result is.
_FIRST_LENGTH = {
    **dict.fromkeys(("ConstantOfShape", "Shape", "Size"), 0),
    **dict.fromkeys(("CastLike", "Expand", "Reshape", "Resize", "Split", "Tile", "Upsample"), 1),
}


def _has_rows(axes: Axes, size: Size) -> bool:
    return any(length.is_rows for length in axes.lengths_in(size))


def _shows_rows(axes: Axes, value: Value) -> bool:
    """Whether inference sees the number of rows in the value's entries."""
    return any(not isinstance(e, float) and _has_rows(axes, e) for e in value.info.entries or ())


def _counts_rows(site: Site, old: Value, new: Value) -> bool:
    """Whether the value's entries depend on the number of rows."""
    return old.node in site.attempt.row_counts or _shows_rows(site.axes, new)


def _check_row_counts(site: Site, results: Seq[Value]) -> None:
    """Refuse a node that gives each row something that depends on the number of rows."""
    node, name, hidden = site.node, _name(site), site.attempt.row_counts
    first_length = 1 if name == "Slice" and _cuts_rows_only(site) else _FIRST_LENGTH.get(name)
    pairs = zip(node.inputs[:first_length], site.inputs, strict=False)
    # A function's body has been checked node by node.
    read = [] if isinstance(node.op, FunctionOp) else [(o, n) for o, n in pairs if o and n]
    is_hidden = any(v.node in hidden for v in [*(old for old, _ in read), *_body_results(node)])
    is_hidden |= name == "Size" and bool(rows_in(site, site.inputs[0]))
    if not is_hidden and not any(_shows_rows(site.axes, new) for _, new in read):
        return
    for value in results:
        entries = value.info.entries
        if rows := next(iter(rows_in(site, value)), None):
            site.refuse(
                f"reads the length of {rows} as a number, so a row would not get what it gets "
                "alone. Put the old number in its place first, as `simplify` does."
            )
        # Where entries were only moved, an unknown one is some other length.
        if entries is None or (None in entries and (is_hidden or name not in _MOVERS)):
            hidden.add(node)


def _cuts_rows_only(site: Site) -> bool:
    """Whether a Slice has the number of rows only as a bound of their own axis."""
    hidden, moving = site.attempt.row_counts, site.moving()
    if any(value and value.node in hidden for value in site.node.inputs[1:]):
        return False
    by_axis = bounds_by_axis(site.call, len(site.dims(0))) if site.dims(0) else None
    others = [b for at, b in (by_axis or {}).items() if not (at in moving and moving[at].rows)]
    return not any(_has_rows(site.axes, bound) for bounds in others for bound in bounds)
