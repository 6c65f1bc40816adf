"""Exact arithmetic on sizes that are known only by name.

A size is an int, a Polynomial in dimension names, or None where it is unknown.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Set
from typing import TypeAlias

from spoxlite._types.kinds import PRODUCT_MARK, Dim

_Factors: TypeAlias = tuple[str, ...]
_Term: TypeAlias = tuple[_Factors, int]
_MOST_TERMS = 16
FORMULA_MARK = PRODUCT_MARK + "= "
"""What starts the name of a length such as N + 1. It is one name here; see `formulas.py`."""


class Polynomial(frozenset[_Term]):
    """Terms as (sorted names, coefficient). It is never a plain number."""


Size: TypeAlias = int | Polynomial | None


def of_dim(dim: Dim) -> Size:
    """A dimension as a size."""
    if not isinstance(dim, str):
        return dim
    if dim.startswith(PRODUCT_MARK) and not dim.startswith(FORMULA_MARK):
        factor, *names = json.loads(dim.removeprefix(PRODUCT_MARK))
        return Polynomial({(tuple(names), factor)})
    return Polynomial({((dim,), 1)})


def to_product_dim(size: Size) -> Dim:
    """As `to_dim`, but a product such as B * S becomes a name that `of_dim` can read back."""
    if not isinstance(size, Polynomial) or len(size) > 1 or to_dim(size) is not None:
        return to_dim(size)
    ((names, factor),) = size
    return PRODUCT_MARK + json.dumps([factor, *names])


def to_dim(size: Size) -> Dim:
    """A size as a dimension. A type can hold a number or one name, and nothing else."""
    if not isinstance(size, Polynomial):
        return size
    (names, coefficient), *other_terms = size
    is_one_name = not other_terms and len(names) == 1 and coefficient == 1
    return names[0] if is_one_name else None


def _terms(size: int | Polynomial) -> dict[_Factors, int]:
    return dict(size) if isinstance(size, Polynomial) else {(): size}


def _sum_of(terms: Iterable[_Term]) -> Size:
    sums: dict[_Factors, int] = {}
    for names, coefficient in terms:
        sums[names] = sums.get(names, 0) + coefficient
    nonzero = {names: coefficient for names, coefficient in sums.items() if coefficient}
    if nonzero.keys() <= {()}:
        return nonzero.get((), 0)
    # Past these bounds a size is of no use, and may overflow in the runtime.
    if len(nonzero) > _MOST_TERMS or max(map(len, nonzero)) > _MOST_TERMS:
        return None
    if max(map(abs, nonzero.values())) >= 2**31:
        return None
    return Polynomial(nonzero.items())


def add(a: Size, b: Size) -> Size:
    """`a + b`."""
    if a is None or b is None:
        return None
    return _sum_of([*_terms(a).items(), *_terms(b).items()])


def multiply(a: Size, b: Size) -> Size:
    """`a * b`."""
    if a is None or b is None:
        return 0 if 0 in (a, b) else None
    products = []
    for left_names, left in _terms(a).items():
        for right_names, right in _terms(b).items():
            products.append((tuple(sorted(left_names + right_names)), left * right))
    return _sum_of(products)


def negate(size: Size) -> Size:
    """`-size`."""
    return multiply(size, -1)


def subtract(a: Size, b: Size) -> Size:
    """`a - b`."""
    return add(a, negate(b))


def product(factors: Iterable[Size]) -> Size:
    """The product of the sizes."""
    total: Size = 1
    for factor in factors:
        total = multiply(total, factor)
    return total


def divide_exactly(a: Size, b: Size) -> Size:
    """The quotient, if there is no remainder whatever the names stand for."""
    if a is None or b is None or b == 0:
        return None
    if a == b:
        return 1
    (divisor_names, divisor), *other_terms = _terms(b).items()
    if other_terms:
        return None
    quotient = []
    for names, coefficient in _terms(a).items():
        if coefficient % divisor or Counter(divisor_names) - Counter(names):
            return None
        rest = Counter(names) - Counter(divisor_names)
        quotient.append((tuple(sorted(rest.elements())), coefficient // divisor))
    return _sum_of(quotient)


def names_in(size: Size) -> set[str]:
    """The dimension names that a size depends on."""
    if not isinstance(size, Polynomial):
        return set()
    return {name for names, _ in size for name in names}


def with_zeros(size: Size, zeros: Set[str]) -> Size:
    """The size, if these names stand for 0."""
    if not isinstance(size, Polynomial):
        return size
    return _sum_of(term for term in size if zeros.isdisjoint(term[0]))


def same_names(a: Size, b: Size) -> bool:
    """Whether both are one product of the same names, so that only a factor differs."""
    if a is None or b is None:
        return False
    return len(_terms(a)) == 1 and _terms(a).keys() == _terms(b).keys()


def at_least(size: Size, bound: int) -> bool:
    """Whether `size >= bound` is certain, given that no dimension is negative."""
    if size is None:
        return False
    terms = _terms(size)
    only_grows = all(coefficient > 0 for names, coefficient in terms.items() if names)
    return only_grows and terms.get((), 0) >= bound


def is_greater(a: Size, b: Size) -> bool | None:
    """Whether `a > b`, or None if that depends on the names."""
    if at_least(subtract(a, b), 1):
        return True
    if at_least(subtract(b, a), 0):
        return False
    return None


def is_equal(a: Size, b: Size) -> bool | None:
    """Whether `a == b`, or None if that depends on the names."""
    if a is not None and a == b:
        return True
    if is_greater(a, b) or is_greater(b, a):
        return False
    return None


def larger(a: Size, b: Size) -> Size:
    """`max(a, b)`."""
    if at_least(subtract(a, b), 0):
        return a
    return b if at_least(subtract(b, a), 0) else None


def smaller(a: Size, b: Size) -> Size:
    """`min(a, b)`."""
    return negate(larger(negate(a), negate(b)))
