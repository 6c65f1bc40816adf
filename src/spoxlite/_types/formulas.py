"""Lengths that are sums and minimums of named ones, such as N + 1 and min(S, 512).

Such a length gets a name that spells its formula, which users see as unknown. To all other
rules that is a name like any other. Slice and Concat write it out again, so that `x[:1]` and
`x[:-1]` add up to min(N, 1) + (N - min(N, 1)), which is N.

Every size that these functions take is a length, and so is not negative.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import NamedTuple

from spoxlite._types import sizes
from spoxlite._types.kinds import Dim
from spoxlite._types.sizes import FORMULA_MARK, Polynomial, Size

# A formula holds the names of those that it is made from, so a long chain must end somewhere.
_LONGEST_NAME = 600
# onnxruntime reads the largest int32 as "to the end".
_LARGEST_CAP = 2**31 - 2


class _Formula(NamedTuple):
    """min(size, cap), or just the size if there is no cap."""

    size: Polynomial
    cap: int | None


def _name(formula: _Formula) -> Size:
    name = FORMULA_MARK + json.dumps([sorted(formula.size), formula.cap], ensure_ascii=False)
    return sizes.of_dim(name) if len(name) <= _LONGEST_NAME else None


@lru_cache(maxsize=1024)
def _read(dim: Dim) -> _Formula | None:
    if not isinstance(dim, str) or not dim.startswith(FORMULA_MARK):
        return None
    terms, cap = json.loads(dim.removeprefix(FORMULA_MARK))
    return _Formula(Polynomial((tuple(names), factor) for names, factor in terms), cap)


def named(length: Size) -> Size:
    """The length in a form that a dimension can hold: a sum becomes one name."""
    is_sum = isinstance(length, Polynomial) and len(length) > 1
    return _name(_Formula(length, None)) if is_sum else length  # type: ignore[arg-type]


def written_out(length: Size) -> Size:
    """The length, with each sum in place of its name."""
    if not isinstance(length, Polynomial):
        return length
    terms = (sizes.product([factor, *map(_sum_called, names)]) for names, factor in length)
    return reduce(sizes.add, terms)


def _sum_called(name: str) -> Size:
    formula = _read(name)
    return formula.size if formula and formula.cap is None else sizes.of_dim(name)


def total(lengths: Iterable[Size]) -> Size:
    """The sum of the lengths, in a form that a dimension can hold."""
    return named(reduce(sizes.add, map(written_out, lengths)))


def least(a: Size, b: Size) -> Size:
    """`min(a, b)`, if one is sure to be the smaller or is a number."""
    a, b = written_out(a), written_out(b)
    if 0 in (a, b):
        return 0
    if (known := sizes.smaller(a, b)) is not None:
        return known
    size, cap = (b, a) if isinstance(a, int) else (a, b)
    if not isinstance(size, Polynomial) or not isinstance(cap, int) or cap > _LARGEST_CAP:
        return None
    if (inner := _read(sizes.to_dim(size))) and inner.cap:
        size, cap = inner.size, min(cap, inner.cap)
    return _name(_Formula(_zero_alike(size) if cap == 1 else size, cap))


def _zero_alike(size: Polynomial) -> Polynomial:
    """A plainer size that is 0 just when this one is: N for N + min(N, 1)."""
    if not sizes.at_least(size, 0):
        return size
    terms = set()
    for names, _ in size:
        inner = _read(names[0]) if len(names) == 1 else None
        is_plain = inner is not None and sizes.at_least(inner.size, 0)
        terms |= {each for each, _ in inner.size} if inner and is_plain else {names}
    return Polynomial((names, 1) for names in terms)


def without(length: Size, count: int) -> Size:
    """What is left once up to `count` entries are taken away."""
    return sizes.subtract(written_out(length), least(length, count))


def is_capped(dim: Dim, whole: Dim) -> bool:
    """Whether `dim` is the smaller of `whole` and a number from 1 up."""
    formula = _read(dim)
    if formula is None or formula.cap is None:
        return False
    return formula.size == written_out(sizes.of_dim(whole))
