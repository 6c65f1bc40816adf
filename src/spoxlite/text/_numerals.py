"""Reading numbers as Python does.

onnxruntime's Cast reads "7x" as 7, and fails the batch on "x" or "1e999". So it sees only text
that a pattern has found safe. Other numerals, such as "1_000" or "١٢", are rewritten first.
"""

from __future__ import annotations

import math
from functools import cache, partial
from numbers import Real

import numpy.typing as npt

import spoxlite.opset.ai.onnx.v20 as op
from spoxlite import Table, Tensor, Var, lookup
from spoxlite.errors import BadTypeError
from spoxlite.text._regex import any_of, assigned_characters, whitespace
from spoxlite.text._tokens import (
    characters,
    count_characters,
    head,
    joined,
    np,
    only_token,
    patched,
    tail,
    without,
)

_WORDS = "(?:[iI][nN][fF](?:[iI][nN][iI][tT][yY])?|[nN][aA][nN])"
_SAFE_FLOAT = rf" *[+-]?(?:(?:\d{{1,40}}\.?\d{{0,40}}|\.\d{{1,40}})(?:[eE][+-]?\d\d?)?|{_WORDS}) *"
_SAFE_INTEGER = r" *[+-]?\d{1,18} *"

# The first 18 digits of the largest float64, and of the smallest with all its bits.
_LARGEST, _SMALLEST = 179769313486231580, 222507385850720138


def read(rows: Var, dtype: npt.DTypeLike, default: float) -> Var:
    """`to_number` of a vector."""
    target = Tensor(dtype).dtype
    if target.kind not in "iuf":
        raise BadTypeError(f"dtype must be an integer or a float, not {target}.")
    if not isinstance(default, Real) or (target.kind != "f" and not float(default).is_integer()):
        raise BadTypeError(f"default must be a number that {target} holds, not {default!r:.40}.")
    fallback = op.add(op.const(0, target), default)  # It refuses what is out of range.
    is_float = target.kind == "f"
    is_valid = op.regex_full_match(rows, pattern=_numeral(is_float))
    is_safe = op.regex_full_match(rows, pattern=_SAFE_FLOAT if is_float else _SAFE_INTEGER)

    def quick(rows: Var) -> Var:
        numbers = op.cast(op.where(rows == "", "0", rows), to=float if is_float else np.int64)
        narrowed = numbers.astype(target)
        if is_float or target == np.int64:
            return narrowed
        return _chosen(numbers == narrowed, narrowed, fallback)

    general = partial(_any_float if is_float else _any_integer, fallback=fallback)
    numbers = patched(quick, general, op.where(is_valid, rows, ""), is_safe | ~is_valid)
    return _chosen(is_valid, numbers, fallback)


def _chosen(is_good: Var, numbers: Var, fallback: Var) -> Var:
    """The numbers come last, where onnxruntime keeps the sign of a zero."""
    result: Var = np.where(is_good ^ True, fallback, numbers)
    return result


@cache
def _decimals() -> dict[str, str]:
    return {each: str(int(each)) for each in assigned_characters() if each.isdecimal()}


@cache
def _numeral(is_float: bool) -> str:
    """Python's grammar. Of the whitespace, it does not take the four ASCII separators."""
    digit, space = any_of(_decimals()), any_of(set(whitespace()) - set("\x1c\x1d\x1e\x1f"))
    digits = f"{digit}(?:_?{digit})*"
    real = rf"(?:{digits}(?:\.(?:{digits})?)?|\.{digits})(?:[eE][+-]?{digits})?|{_WORDS}"
    return f"{space}*[+-]?(?:{real if is_float else digits}){space}*"


def _plain(rows: Var) -> Var:
    """In ASCII and lower case, with no spaces, underscores or plus signs."""
    kept = _decimals() | {each: each.lower() for each in "-.eEiInN"}
    return joined(lookup(characters(rows), Table(kept), default=""))


def _integer(digits: Var) -> Var:
    return op.cast("0" + digits, to=np.int64)


def _any_integer(rows: Var, fallback: Var) -> Var:
    text, limits = _plain(rows), np.iinfo(fallback.dtype)
    is_negative, digits = head(text, 1) == "-", only_token(text, r"[1-9]\d*")
    # 20 digits may fit the dtype and not Cast's int64, so the last ten are read apart.
    high, low = _integer(head(without(digits, r"\d{1,10}$"), 11)), _integer(tail(digits, 10))
    most_high, most_low = (
        op.where(is_negative, *ends)
        for ends in zip(divmod(-limits.min, 10**10), divmod(limits.max, 10**10), strict=True)
    )
    fits = (high < most_high) | ((high == most_high) & (low <= most_low))
    number = (high * 10**10 + low) * op.where(is_negative, -1, 1)
    return _chosen(fits, number.astype(fallback.dtype), fallback)


def _any_float(rows: Var, fallback: Var) -> Var:
    text = _plain(rows)
    mantissa, written = only_token(text, r"^-?[\d.]*"), only_token(text, "e.*")
    exponent = _integer(head(only_token(written, r"[1-9]\d*"), 15))
    exponent *= op.where(head(written, 2) == "e-", -1, 1)

    # The number is 0.`digits` times ten to the `scale`.
    fraction = only_token(only_token(mantissa, r"\..*"), r"\d+")
    digits = only_token(only_token(only_token(mantissa, r"^-?\d*"), r"\d+") + fraction, r"[1-9]\d*")
    scale = exponent - count_characters(fraction) + count_characters(digits)
    first = _integer(head(digits + "0" * 18, 18))
    is_huge = (scale > 309) | ((scale == 309) & (first >= _LARGEST))
    is_tiny = (scale < -307) | ((scale == -307) & (first <= _SMALLEST))

    safe_scale = op.where(is_huge, 0, op.where(is_tiny, np.maximum(scale, -400) + 300, scale))
    number = op.cast("0." + digits + "e" + op.cast(safe_scale, to=str), to=float)
    beyond = op.where((scale == 309) & (first == _LARGEST), np.finfo(float).max, math.inf)
    number = op.where(is_huge & (digits != ""), beyond, op.where(is_tiny, number * 1e-300, number))
    word = only_token(text, "[in].*")
    number = op.where(word == "nn", math.nan, op.where(word == "", number, math.inf))
    return (number * op.where(head(text, 1) == "-", -1.0, 1.0)).astype(fallback.dtype)
