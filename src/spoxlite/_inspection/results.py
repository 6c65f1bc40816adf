"""How far apart two results of a runtime are."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import numpy.typing as npt

Entries = npt.NDArray[Any]


class Tolerance(NamedTuple):
    """As in `np.allclose`."""

    rtol: float
    atol: float


class Result:
    """A tensor, a sequence, a map or an empty optional, as one row of entries."""

    def __init__(self, given: Any) -> None:
        self.given = given
        self.form = _form(given)
        parts = [part.ravel() for part in _arrays(given)]
        self.entries = parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(0)])
        self.is_text = self.entries.dtype.kind in "OU"
        self.is_whole = self.entries.dtype.kind in "biu" or "int" in self.entries.dtype.name

    @property
    def numbers(self) -> Entries:
        """The entries as float64, or complex128."""
        return self.entries.astype(complex if self.entries.dtype.kind == "c" else float)

    @property
    def limits(self) -> Any:
        """NumPy's `finfo` of its dtype, or that of float64 if it has none."""
        is_exact = self.is_text or self.is_whole
        return ml_dtypes.finfo(float if is_exact else self.entries.dtype)  # type: ignore[no-untyped-call]

    @cached_property
    def typical(self) -> float:
        """The size of an ordinary entry. A mask may make most of them huge."""
        sizes = np.abs(self.numbers)
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        return float(min(sizes.mean(), 8 * np.quantile(sizes, 0.1))) if sizes.size else 0

    def __str__(self) -> str:
        if isinstance(self.given, np.ndarray):
            return f"{'str' if self.is_text else self.given.dtype}{list(self.given.shape)}"
        return "empty" if self.given is None else f"{len(self.given):,} items"


def _form(given: Any) -> object:
    if isinstance(given, list):
        return [_form(item) for item in given]
    if isinstance(given, dict):
        return sorted(given)
    return None if given is None else np.shape(given)


def _arrays(given: Any) -> Iterator[Entries]:
    if isinstance(given, list):
        for item in given:
            yield from _arrays(item)
    elif isinstance(given, dict):
        yield np.array([given[key] for key in sorted(given)])
    elif given is not None:
        yield np.asarray(given)


def errors_of(a: Result, b: Result) -> Entries:
    """The absolute error of each entry. It is infinite for other text, or a NaN on one side."""
    if a.is_text or b.is_text:
        return np.where(a.entries.astype(object) == b.entries.astype(object), 0, math.inf)
    ours, theirs = a.numbers, b.numbers
    with np.errstate(all="ignore"):
        errors: Entries = np.abs(ours - theirs)
    is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    errors = np.where(is_same, 0, np.where(np.isnan(errors), math.inf, errors))
    if a.is_whole and b.is_whole and (is_rounded := np.abs(ours) >= 2**53).any():
        exact = a.entries[is_rounded].astype(object) - b.entries[is_rounded].astype(object)
        errors[is_rounded] = np.abs(exact)
    return errors


def largest_error(a: Result, b: Result) -> float:
    """Infinite if their shapes differ."""
    return float(errors_of(a, b).max(initial=0)) if a.form == b.form else math.inf


def beyond(a: Result, b: Result, tolerance: Tolerance) -> Entries:
    """Which entries are too far from a's. An id is not nearly right, so integers get no rtol."""
    errors = errors_of(a, b)
    if a.is_text or b.is_text or a.is_whole or b.is_whole:
        return errors > tolerance.atol
    sizes = np.nan_to_num(np.abs(a.numbers), nan=0, posinf=0)
    return np.asarray(errors > tolerance.atol + tolerance.rtol * sizes)


def agree(a: Result, b: Result, tolerance: Tolerance) -> bool:
    """Whether they have one shape, and all entries are close."""
    return a.form == b.form and not beyond(a, b, tolerance).any()


def gap(a: Result, b: Result) -> float:
    """The largest relative error, whatever their shapes. Entries near 0 do not decide it."""
    if a.entries.size != b.entries.size:
        return math.inf
    errors = errors_of(a, b)
    if a.is_text or b.is_text or not errors.any():
        return float(errors.max(initial=0))
    sizes = np.nan_to_num(np.abs(a.numbers), nan=0, posinf=0) + a.typical
    with np.errstate(all="ignore"):
        return float(np.where(errors > 0, errors / sizes, 0).max())


def difference(a: Result, b: Result, tolerance: Tolerance) -> str:
    """A few words on how they differ."""
    if a.form != b.form:
        return f"{a} became {b}"
    errors, differs = errors_of(a, b), beyond(a, b, tolerance)
    differs = differs if differs.any() else errors > 0
    size = "" if a.is_text or b.is_text else f", by up to {errors.max(initial=0):.3g}"
    first = f"; the first is number {differs.argmax():,}" if differs.any() else ""
    return f"{differs.sum():,} of {differs.size:,} entries differ{size}{first}"
