"""Exact arithmetic on sizes that are known only by name.

A size is an int, a Polynomial in dimension names, or None where it is unknown.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import reduce
from typing import TypeAlias

from spoxlite._types.kinds import Dim

_Terms: TypeAlias = dict[tuple[str, ...], int]
_MOST_TERMS = 16


class Polynomial(frozenset[tuple[tuple[str, ...], int]]):
    """Terms as (sorted names, coefficient). It is never a plain number."""


Size: TypeAlias = int | Polynomial | None


def of_dim(dim: Dim) -> Size:
    return Polynomial({((dim,), 1)}) if isinstance(dim, str) else dim


def to_dim(size: Size) -> Dim:
    if not isinstance(size, Polynomial):
        return size
    (names, coefficient), *others = size
    return names[0] if not others and len(names) == 1 and coefficient == 1 else None


def _terms(size: int | Polynomial) -> _Terms:
    return dict(size) if isinstance(size, Polynomial) else {(): size}


def _collect(pairs: Iterable[tuple[tuple[str, ...], int]]) -> Size:
    sums: _Terms = {}
    for names, coefficient in pairs:
        sums[names] = sums.get(names, 0) + coefficient
    terms = {names: coefficient for names, coefficient in sums.items() if coefficient}
    if terms.keys() <= {()}:
        return terms.get((), 0)
    is_tame = len(terms) <= _MOST_TERMS and all(
        len(names) <= _MOST_TERMS and abs(coefficient) < 2**31
        for names, coefficient in terms.items()
    )
    return Polynomial(terms.items()) if is_tame else None


def add(a: Size, b: Size) -> Size:
    if a is None or b is None:
        return None
    return _collect([*_terms(a).items(), *_terms(b).items()])


def multiply(a: Size, b: Size) -> Size:
    if a is None or b is None:
        return 0 if 0 in (a, b) else None
    left, right = _terms(a).items(), _terms(b).items()
    return _collect((tuple(sorted(m + n)), p * q) for m, p in left for n, q in right)


def subtract(a: Size, b: Size) -> Size:
    return add(a, multiply(b, -1))


def product(sizes: Iterable[Size]) -> Size:
    start: Size = 1
    return reduce(multiply, sizes, start)


def divide_exactly(a: Size, b: Size) -> Size:
    """The quotient, if there is no remainder whatever the names stand for."""
    if a is None or b is None or b == 0:
        return None
    if a == b:
        return 1
    (divisor_names, divisor), *others = _terms(b).items()
    quotient = []
    for names, coefficient in _terms(a).items():
        if others or coefficient % divisor or Counter(divisor_names) - Counter(names):
            return None
        rest = Counter(names) - Counter(divisor_names)
        quotient.append((tuple(sorted(rest.elements())), coefficient // divisor))
    return _collect(quotient)


def same_names(a: Size, b: Size) -> bool:
    """Whether both are one product of the same names, so that only a factor differs."""
    if a is None or b is None:
        return False
    return len(_terms(a)) == 1 and _terms(a).keys() == _terms(b).keys()


def lowest(size: Size) -> int | None:
    """A lower bound, given that no dimension is negative."""
    if size is None:
        return None
    terms = _terms(size)
    bounded = all(coefficient > 0 for names, coefficient in terms.items() if names)
    return terms.get((), 0) if bounded else None


def at_least(size: Size, bound: int) -> bool:
    least = lowest(size)
    return least is not None and least >= bound
