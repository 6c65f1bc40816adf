"""Products that sum over axes, all by MatMul.

onnxruntime's Einsum dies on an empty batch, and sums integers as float64.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from spoxlite._arrays.axes import (
    Axes,
    all_axes,
    flat,
    is_several,
    length,
    lengths,
    listed,
    merged_last,
    permuted,
    positions,
    reshaped,
    size,
    whole,
)
from spoxlite._arrays.extremes import max_, min_
from spoxlite._arrays.folds import reduced
from spoxlite._arrays.kernels import bridged
from spoxlite._arrays.sums import sum_
from spoxlite._arrays.terms import Term, in_common, node, recipe, term
from spoxlite._types.algebra import dims_differ, shape_within
from spoxlite._types.dtypes import FLOAT64
from spoxlite._types.equations import split_equation
from spoxlite._types.text import show
from spoxlite.errors import BadValueError


@recipe("matmul")
def matmul(a: Term, b: Term) -> Term:
    if a.is_float and _rank(b) == 1 and _rank(a) != 1:
        # onnxruntime 1.32 takes a Transpose into the MatMul after it, wrongly if `b` is a vector.
        return node("Squeeze", node("MatMul", a, b[:, None]), [-1])
    return bridged("MatMul", a, b)


def _rank(x: Term) -> int | None:
    shape = shape_within(x.value.info.believed.type)
    return None if shape is None else len(shape)


@recipe("matvec")
def matvec(matrix: Term, vector: Term) -> Term:
    return matmul(matrix, vector[..., None])[..., 0]


@recipe("vecmat")
def vecmat(vector: Term, matrix: Term) -> Term:
    return matmul(vector[..., None, :], matrix)[..., 0, :]


@recipe("vecdot")
def vecdot(a: Term, b: Term) -> Term:
    return vecmat(a, b[..., None])[..., 0]


@recipe("outer")
def outer(a: object, b: object) -> Term:
    return flat(term(a))[:, None] * flat(term(b))


@recipe("dot")
def dot(a: object, b: object) -> Term:
    left, right = term(a), term(b)
    if not (left.ndim and right.ndim):
        return left * right
    return left @ right if right.ndim <= 2 else tensordot(left, right, (-1, -2))


class _Labelled(NamedTuple):
    """A tensor with a label for each axis, as in `einsum`."""

    x: Term
    labels: list[Hashable]

    def axes(self, labels: Collection[Hashable]) -> list[int]:
        return [self.labels.index(label) for label in labels]

    def as_matrices(self, *groups: list[Hashable]) -> Term:
        """The axes of the first group, then one axis for each other group."""
        batch, rows, columns = map(self.axes, groups)
        moved = permuted(self.x, [*batch, *rows, *columns])
        if len(rows) == len(columns) == 1:
            return moved
        return reshaped(moved, [*lengths(self.x, batch), size(self.x, rows), size(self.x, columns)])


def _contracted(a: _Labelled, b: _Labelled, kept: Collection[Hashable]) -> _Labelled:
    """The product, summed over the labels that both have and that are not kept."""
    shared = [label for label in a.labels if label in b.labels]
    batch = [label for label in shared if label in kept]
    summed = [label for label in shared if label not in kept]
    for first, second in zip(a.axes(summed), b.axes(summed), strict=True):
        if dims_differ(a.x.shape[first], b.x.shape[second]):
            raise BadValueError(f"the summed axes of {a.x.value.type} and {b.x.value.type} differ.")
    rows, columns = ([label for label in each.labels if label not in shared] for each in (a, b))
    product = a.as_matrices(batch, rows, summed) @ b.as_matrices(batch, summed, columns)
    if not len(rows) == len(columns) == 1:
        own = [*lengths(a.x, a.axes(rows)), *lengths(b.x, b.axes(columns))]
        product = reshaped(product, [*lengths(product, range(len(batch))), *own])
    return _Labelled(product, [*batch, *rows, *columns])


@recipe("tensordot")
def tensordot(a: object, b: object, axes: Any = 2) -> Term:
    left, right = term(a), term(b)
    if not is_several(axes):
        axes = range(-whole(axes, "axes"), 0), range(axes)
    of_left, of_right = all_axes(listed(axes[0]), left.ndim), all_axes(listed(axes[1]), right.ndim)
    if len(of_left) != len(of_right):
        raise BadValueError(f"it cannot pair {len(of_left)} axes with {len(of_right)}.")
    pairs = dict(zip(of_right, of_left, strict=True))
    labels: list[Hashable] = [pairs.get(axis, left.ndim + axis) for axis in range(right.ndim)]
    return _contracted(_Labelled(left, [*range(left.ndim)]), _Labelled(right, labels), ()).x


@recipe("einsum")
def einsum(
    subscripts: str, *operands: object, dtype: npt.DTypeLike | None = None, optimize: object = False
) -> Term:
    """The operands are multiplied from left to right, which `optimize` does not change."""
    terms = in_common(*map(term, operands))
    if dtype is not None:
        if not np.can_cast(terms[0].dtype, dtype):
            raise BadValueError(f"dtype cannot hold {terms[0].dtype}. Use astype.")
        terms = [each.astype(dtype) for each in terms]
    inputs, output = _parsed(subscripts, [each.ndim for each in terms])
    waiting = [_without_repeats(*pair) for pair in zip(terms, inputs, strict=True)]

    def wanted(*others: _Labelled) -> set[Hashable]:
        return {*output, *(label for each in others for label in each.labels)}

    result = waiting.pop(0)
    while waiting:
        factor = _summed(waiting.pop(0), wanted(result, *waiting))
        result = _contracted(_summed(result, wanted(factor, *waiting)), factor, wanted(*waiting))
    result = _summed(result, output)
    return permuted(result.x, result.axes(output))


def _parsed(subscripts: object, ranks: list[int]) -> tuple[list[list[Hashable]], list[Hashable]]:
    """The labels of each operand and of the result. Those under `...` are negative numbers."""
    misfit = BadValueError(f"{show(subscripts)} are no subscripts for operands of ranks {ranks}.")
    texts, wanted = split_equation(str(subscripts))

    def labels(text: str, hidden: int) -> list[Hashable]:
        front, dots, back = text.partition("...")
        if not re.fullmatch("[a-zA-Z]*", front + back) or hidden < 0 or (hidden and not dots):
            raise misfit
        return [*front, *range(-hidden, 0), *back]

    if len(texts) != len(ranks):
        raise misfit
    hidden = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks, strict=True)]
    output = labels(wanted, max(hidden))
    inputs = list(map(labels, texts, hidden))
    if len(set(output)) < len(output) or set(output).difference(*inputs):
        raise misfit
    return inputs, output


def _without_repeats(x: Term, labels: list[Hashable]) -> _Labelled:
    """With the diagonal of two axes that have one label."""
    for label in labels:
        if labels.count(label) > 1:
            axes = [axis for axis, each in enumerate(labels) if each == label][:2]
            count = length(x, axes[0])
            rest = [each for axis, each in enumerate(labels) if axis not in axes]
            square = merged_last(x, axes)
            # It fails unless both axes are as long.
            square = reshaped(square, [*lengths(square)[:-1], count * count])
            return _without_repeats(square[..., positions(count) * (count + 1)], [*rest, label])
    return _Labelled(x, labels)


def _summed(operand: _Labelled, kept: Collection[Hashable]) -> _Labelled:
    axes = operand.axes([label for label in operand.labels if label not in kept])
    x = sum_(operand.x, axes, operand.x.dtype) if axes else operand.x
    return _Labelled(x, [label for label in operand.labels if label in kept])


@recipe("linalg.norm")
def norm(x: object, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Term:
    given = term(x)
    given = given if given.is_float else given.astype(FLOAT64)
    axes = all_axes(axis, given.ndim)
    if ord is None or (len(axes), ord) in [(1, 2), (2, "fro")]:
        return reduced("ReduceL2", given, axes, keepdims) if axes else abs(given)
    if len(axes) == 1 and not isinstance(ord, str):
        return _vector_norm(given, ord, axes, keepdims)
    if len(axes) != 2 or ord not in (1, -1, math.inf, -math.inf):
        raise BadValueError(f"ONNX has no norm of ord={show(ord)} over {len(axes)} axes.")
    summed, across = axes if abs(ord) == 1 else axes[::-1]
    sums = reduced("ReduceL1", given, [summed], keepdims=True)
    return _vector_norm(sums, ord * math.inf, [summed, across], keepdims)


def _vector_norm(x: Term, ord: float, axes: list[int], keepdims: bool) -> Term:
    if ord == math.inf:
        return max_(abs(x), axes, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return min_(abs(x), axes, keepdims=keepdims)
    if ord == 0:
        return sum_(x != 0, axes, x.dtype, keepdims=keepdims)
    if ord == 1:
        return reduced("ReduceL1", x, axes, keepdims)
    return sum_(abs(x) ** float(ord), axes, keepdims=keepdims) ** (1 / float(ord))
