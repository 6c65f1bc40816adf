"""What Python's `str` gives, for each element of a Var of any rank.

No row's content fails a batch, or changes another row's result. The functions need opset 20.
Each says whether it takes only standard operators, or onnxruntime's Tokenizer too.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import numpy.typing as npt

import spoxlite.opset.ai.onnx.v20 as op
from spoxlite import Var
from spoxlite.errors import BadTypeError, BadValueError
from spoxlite.text import _case, _numerals
from spoxlite.text._regex import ANYTHING, any_of, literal, searched, up_to, whitespace
from spoxlite.text._search import first_match
from spoxlite.text._tokens import (
    characters,
    count_characters,
    head,
    joined,
    np,
    only_token,
    padded_safely,
    pieces,
    row_by_row,
    tail,
    without,
)

__all__ = [
    "contains",
    "endswith",
    "extract",
    "length",
    "lower",
    "matches",
    "part",
    "replace",
    "slice",
    "startswith",
    "strip",
    "to_number",
    "upper",
    "zfill",
]

_FEW_PARTS = 4
"""Padding each row to so many parts costs less than keeping the long rows apart."""


def _text(given: object, name: str) -> str:
    if not isinstance(given, str):
        raise BadTypeError(f"{name} must be a str, not {type(given).__name__}.")
    return given


def _whole(given: int, name: str) -> int:
    try:
        return operator.index(given)
    except TypeError:
        raise BadTypeError(f"{name} must be an int, not {type(given).__name__}.") from None


def _checked(s: object) -> Var:
    if not isinstance(s, Var) or s.dtype.kind != "U":
        shown = s.type if isinstance(s, Var) else type(s).__name__
        raise BadTypeError(f"s must be a Var of text, not {shown}.")
    return s


def _each(s: Var, function: Callable[[Var], Var]) -> Var:
    return row_by_row(function, _checked(s))


def _fits(s: Var, pattern: str) -> Var:
    return op.regex_full_match(_checked(s), pattern=pattern)


def _one_of(given: str | tuple[str, ...], name: str) -> str:
    options = given if isinstance(given, tuple) else (given,)
    patterns = [literal(_text(each, name)) for each in options]
    return f"(?:{'|'.join(patterns)})" if patterns else any_of("")


def lower(s: Var) -> Var:
    """`s.lower()`, for all of Unicode and whatever the host's locale. It uses Tokenizer."""
    return _each(s, _case.lower)


def upper(s: Var) -> Var:
    """`s.upper()`, so "ß" gives "SS", whatever the host's locale. It uses Tokenizer."""
    return _each(s, _case.upper)


def strip(s: Var, chars: str | None = None) -> Var:
    """`s.strip(chars)`: without those characters, or whitespace, at its ends. It uses Tokenizer."""
    kept = any_of(whitespace() if chars is None else _text(chars, "chars"), negated=True)
    return _each(s, partial(only_token, pattern=f"{kept}(?:{ANYTHING}{kept})?"))


def length(s: Var) -> Var:
    """`len(s)` as int64, which counts code points. It uses Tokenizer."""
    return _each(s, partial(padded_safely, count_characters))


def replace(s: Var, old: str, new: str) -> Var:
    """`s.replace(old, new)`. Both are plain text. Standard operators, unless `old` is empty."""
    old, new = _text(old, "old"), _text(new, "new")

    def replaced(rows: Var) -> Var:
        if not old:
            letters = characters(rows)
            return new + joined(letters + op.where(letters == "", "", new))
        parts, count = pieces(rows, old)
        is_inner = np.arange(np.shape(parts)[1], like=parts) < count[:, None] - 1
        return joined(parts + op.where(is_inner, new, ""))

    return _each(s, partial(padded_safely, replaced))


def zfill(s: Var, width: int) -> Var:
    """`s.zfill(width)`: with zeros in front, after any sign. It uses Tokenizer."""
    width = max(_whole(width, "width"), 0)

    def filled(rows: Var) -> Var:
        sign, rest = only_token(rows, "^[+-]"), without(rows, "^[+-]")
        padded = "0" * width + rest
        digits = op.where(sign == "", tail(padded, width), tail(padded, max(width - 1, 0)))
        return op.where(_fits(rows, up_to(width)), sign + digits, rows)

    return _each(s, filled)


def startswith(s: Var, prefix: str | tuple[str, ...]) -> Var:
    """`s.startswith(prefix)`, for plain text or a tuple of such. Standard operators."""
    return _fits(s, _one_of(prefix, "prefix") + ANYTHING)


def endswith(s: Var, suffix: str | tuple[str, ...]) -> Var:
    """`s.endswith(suffix)`, for plain text or a tuple of such. Standard operators."""
    return _fits(s, ANYTHING + _one_of(suffix, "suffix"))


def contains(s: Var, part: str) -> Var:
    """`part in s`, for plain text. See `matches` for a pattern. Standard operators."""
    return _fits(s, ANYTHING + literal(_text(part, "part")) + ANYTHING)


def slice(s: Var, start: int | None = None, stop: int | None = None) -> Var:
    """`s[start:stop]`, where a negative end counts from the back. It uses Tokenizer."""
    first = 0 if start is None else _whole(start, "start")
    last = None if stop is None else _whole(stop, "stop")

    def sliced(rows: Var) -> Var:
        if first < 0:
            rows = tail(rows, -first)
        if last is not None:
            rows = head(rows, last) if last >= 0 else without(rows, f"(?s:.){up_to(-last - 1)}$")
        return without(rows, f"^(?s:.){up_to(first - 1)}") if first > 0 else rows

    def by_length(rows: Var) -> Var:
        letters = characters(rows)
        count = (letters != "").sum(axis=1, keepdims=True)
        place = np.arange(np.shape(letters)[1], like=letters)
        return joined(op.where((place >= count + first) & (place < last), letters, ""))

    if first < 0 and last is not None and last >= 0:
        # A start from the back and a stop from the front are apart by what the length makes them.
        return _each(s, partial(padded_safely, by_length))
    return _each(s, sliced)


def part(s: Var, separator: str, index: int, *, default: str = "") -> Var:
    """`s.split(separator)[index]`, or `default` where there is no such part. Standard operators.

    The separator is plain text, and a negative index counts from the back.
    """
    index, default = _whole(index, "index"), _text(default, "default")
    if not _text(separator, "separator"):
        raise BadValueError("The separator cannot be empty.")

    def picked(rows: Var) -> Var:
        parts, count = pieces(rows, separator, most=index + 1 if index >= 0 else None)
        place = count + index if index < 0 else np.minimum(count - 1, index)
        found = op.gather_elements(parts, np.maximum(place, 0)[:, None], axis=1)[:, 0]
        return op.where(count > (index if index >= 0 else -index - 1), found, default)

    return _each(s, picked if 0 <= index < _FEW_PARTS else partial(padded_safely, picked))


def matches(s: Var, pattern: str) -> Var:
    """Whether `re.search(pattern, s)` finds a match. Standard operators.

    The pattern means what it does in Python, Unicode included. One that ONNX cannot express, such
    as a look-ahead, is refused with the reason. Flags go in the pattern, as in `(?i)`.
    """
    return _fits(s, searched(pattern))


def extract(s: Var, pattern: str, *, default: str = "") -> Var:
    """The whole text that `re.search(pattern, s)` matches, or `default`. It uses Tokenizer.

    Beside what `matches` refuses, so is a pattern that may stop short of its longest match.
    """
    found = _each(s, partial(first_match, pattern=pattern))
    return op.where(matches(s, pattern), found, default) if _text(default, "default") else found


def to_number(s: Var, dtype: npt.DTypeLike, *, default: float) -> Var:
    """`float(s)` or `int(s)` as `dtype`, and `default` where that raises. It uses Tokenizer.

    An integer that `dtype` cannot hold gives `default` too.
    """
    return _each(s, partial(_numerals.read, dtype=dtype, default=default))
