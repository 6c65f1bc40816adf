"""Integer arithmetic that is exact, wraps as NumPy's does, and never fails in onnxruntime."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from spoxlite._arrays.kernels import where
from spoxlite._arrays.terms import Term, node, recipe, term
from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._making.makers import make_from_bodies
from spoxlite._ops.standard import plainest_op
from spoxlite._types import sizes
from spoxlite._types.dtypes import INT64, integer_range
from spoxlite._types.kinds import Tensor
from spoxlite.errors import BadValueError


def _is_never_negative(x: Term) -> bool:
    entries = x.value.info.sizes
    if x.dtype.kind == "u":
        return True
    return entries is not None and all(sizes.at_least(entry, 0) for entry in entries)


def _safe_divisor(divisor: Term) -> Term:
    """The divisor with 1 for 0 and for -1.

    onnxruntime 1.32 fails on an integer division by 0, and dies on the lowest one over -1.
    """
    entries = divisor.value.info.constant
    if entries and 0 not in entries and -1 not in entries:
        return divisor
    is_unsafe = divisor == 0
    if divisor.dtype.kind == "i":
        is_unsafe |= divisor == -1
    # It has no Where for most integer types.
    return divisor + is_unsafe * (1 - divisor)


def remainder(a: Term, b: Term) -> Term:
    """With the sign of `b`."""
    return node("Mod", a, _safe_divisor(b))


def fmod(a: Term, b: Term) -> Term:
    """With the sign of `a`. onnxruntime's own goes through floating point."""
    rest = remainder(a, b)
    return rest if a.dtype.kind == "u" else rest - b * ((rest != 0) & ((a < 0) != (b < 0)))


def floor_divide(a: Term, b: Term) -> Term:
    """Rounded down, and 0 where `b` is."""
    divisor = _safe_divisor(b)
    quotient = node("Div", a, divisor)
    if not (_is_never_negative(a) and _is_never_negative(b)):
        # Div rounds towards zero. It is one too high where its remainder is not Mod's.
        quotient -= a - quotient * divisor != node("Mod", a, divisor)
    # For 0 and -1 the quotient is `a` so far, and NumPy's is `a * b`.
    return quotient if divisor is b else quotient * (b - divisor + 1)


def power(base: Term, exponent: Term) -> Term:
    """By squaring, since onnxruntime's Pow goes through floating point."""
    exponents = [int(entry) for entry in exponent.value.info.constant or ()]
    if min(exponents, default=0) < 0:
        raise BadValueError("power: an integer cannot be raised to a negative integer power.")
    if exponent.value.type == Tensor(base.dtype, ()) and any(exponents):
        return _unrolled_power(base, exponents[0])
    bits = max(exponents).bit_length() if exponents else 8 * base.dtype.itemsize
    return _repeated(bits, _one_bit_of_power, (base + exponent) * 0 + 1, base, exponent)


def _unrolled_power(base: Term, exponent: int) -> Term:
    result = base
    for bit in f"{exponent:b}"[1:]:
        result *= result
        if bit == "1":
            result *= base
    return result


def _one_bit_of_power(result: Term, square: Term, bits: Term) -> list[Term]:
    square_or_one = bits % 2 * (square - 1) + 1
    return [result * square_or_one, square * square, node("Div", bits, 2)]


def _repeated(times: int, step: Callable[..., Iterable[Term]], *state: Term) -> Term:
    """The first part of the state after a Loop. That part keeps its type."""

    def body(counter: Value, onward: Value, *carried: Value) -> list[Value]:
        return [onward, *(each.value for each in step(*map(Term, carried)))]

    inputs = (emit.constant(times), emit.constant(True), *(each.value for each in state))
    loop = make_from_bodies(plainest_op("Loop"), inputs, (), body=body)
    return Term(Value(loop, 0, state[0].value.info.without_entries()))


@recipe("gcd")
def gcd(a: Term, b: Term) -> Term:
    def euclid(a: Term, b: Term) -> list[Term]:
        return [a + (b != 0) * (b - a), a % b]

    # Neighbours among Fibonacci's numbers take the most steps, under 1.5 for each bit.
    zeros = (a + b) * 0
    return abs(_repeated(12 * a.dtype.itemsize, euclid, a + zeros, b + zeros))


@recipe("lcm")
def lcm(a: Term, b: Term) -> Term:
    return abs(a // gcd(a, b)) * abs(b)


def _two_to_the(count: Term, bits: int) -> Term:
    """`2 ** count` in the dtype of `count`, or 0 unless `0 <= count < bits`."""
    powers = np.array([*(1 << bit for bit in range(bits)), 0], np.uint64).astype(count.dtype)
    if count.number is not None and not count.ndim:
        return term(powers[int(count.number) if 0 <= count.number < bits else bits])
    place = where((count >= 0) & (count < bits), count.astype(INT64), bits)
    return node("Gather", powers, place)


@recipe("left_shift")
def left_shift(x: Term, count: Term) -> Term:
    """BitShift has no signed dtypes, and leaves a count past the width undefined."""
    return x * _two_to_the(count, 8 * x.dtype.itemsize)


@recipe("right_shift")
def right_shift(x: Term, count: Term) -> Term:
    divisor = _two_to_the(count, integer_range(x.dtype)[1].bit_length())
    if x.dtype.kind == "u" or divisor.number:
        return x // divisor
    return x // divisor - ((divisor == 0) & (x < 0))


@recipe("bitwise_count")
def bitwise_count(x: Term) -> Term:
    ones_in_byte = term(np.bitwise_count(np.arange(256)))
    magnitude = abs(x).astype(f"uint{8 * x.dtype.itemsize}")
    counts = [
        ones_in_byte[(magnitude >> 8 * byte).astype(np.uint8).astype(INT64)]
        for byte in range(x.dtype.itemsize)
    ]
    return sum(counts[1:], counts[0])
