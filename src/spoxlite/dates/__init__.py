"""What pandas gives for dates and times, in standard operators.

A time is an int64 count of microseconds since 1970, as in tables and feeds. A missing time is
NumPy's NaT, the lowest int64, and stays missing. A date or time of Python, NumPy or pandas may
stand where a Var does.
"""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

import spoxlite.opset.ai.onnx.v17 as op
from spoxlite import Var, searchsorted
from spoxlite.dates import _iso
from spoxlite.dates._calendar import (
    DAY,
    HOUR,
    MINUTE,
    MISSING,
    SECOND,
    Date,
    days_in,
    first_of_month,
)
from spoxlite.dates._zones import CYCLE, REPEATS_FROM, offsets_of
from spoxlite.errors import BadTypeError, BadValueError

__all__ = [
    "add_months",
    "day",
    "day_of_year",
    "days_between",
    "floor",
    "hour",
    "in_zone",
    "is_missing",
    "minute",
    "month",
    "parse",
    "second",
    "week",
    "weekday",
    "year",
    "years_between",
]


_Time: TypeAlias = Var | datetime.date | np.datetime64


def _times(t: Any) -> Var:
    if isinstance(t, str):
        raise BadTypeError("A time cannot be text. Write np.datetime64(text), or use dates.parse.")
    times: Var = t if isinstance(t, Var) else op.add(op.const(0), t)
    if times.dtype != np.int64:
        hint = "dates.parse reads text" if times.dtype.kind == "U" else "Declare it as np.int64"
        raise BadTypeError(f"A time is int64 microseconds, not {times.type}. {hint}.")
    return times


def _integers(given: object, name: str) -> Var:
    if isinstance(given, Var) and given.dtype.kind in "iu":
        return given.astype(np.int64)
    if isinstance(given, int | np.integer) and not isinstance(given, np.timedelta64):
        return op.const(given, np.int64)
    shown = given.type if isinstance(given, Var) else repr(given)
    raise BadTypeError(f"{name} must be an int or a Var of them, not {shown!s:.40}.")


def is_missing(t: _Time) -> Var:
    """Whether each time is missing, as `isna`."""
    return op.equal(_times(t), MISSING)


def _unless_missing(t: Var, compute: Callable[[Var], Var], default: int = MISSING) -> Var:
    return op.where(is_missing(t), _integers(default, "default"), compute(_times(t)))


def year(t: Var, *, default: int = -1) -> Var:
    """The year, or `default` for a missing time."""
    return _unless_missing(t, lambda t: Date(days_in(t)).year, default)


def month(t: Var, *, default: int = -1) -> Var:
    """The month from 1 to 12, or `default` for a missing time."""
    return _unless_missing(t, lambda t: Date(days_in(t)).month, default)


def day(t: Var, *, default: int = -1) -> Var:
    """The day of the month from 1, or `default` for a missing time."""
    return _unless_missing(t, lambda t: Date(days_in(t)).day, default)


def _weekday(days: Var) -> Var:
    return (days + 3) % 7  # 1970 began on a Thursday.


def weekday(t: Var, *, default: int = -1) -> Var:
    """The day of the week, with Monday as 0, or `default` for a missing time."""
    return _unless_missing(t, lambda t: _weekday(days_in(t)), default)


def day_of_year(t: Var, *, default: int = -1) -> Var:
    """The day of the year from 1, or `default` for a missing time."""
    return _unless_missing(t, lambda t: Date(days_in(t)).day_of_year, default)


def week(t: Var, *, default: int = -1) -> Var:
    """ISO's week from 1 to 53, or `default` for a missing time."""

    def of_its_thursday(t: Var) -> Var:
        days = days_in(t)
        return op.div(Date(days - _weekday(days) + 3).day_of_year + 6, 7)

    return _unless_missing(t, of_its_thursday, default)


def hour(t: Var, *, default: int = -1) -> Var:
    """The hour from 0 to 23, or `default` for a missing time."""
    return _unless_missing(t, lambda t: op.div(t % DAY, HOUR), default)


def minute(t: Var, *, default: int = -1) -> Var:
    """The minute from 0 to 59, or `default` for a missing time."""
    return _unless_missing(t, lambda t: op.div(t % HOUR, MINUTE), default)


def second(t: Var, *, default: int = -1) -> Var:
    """The second from 0 to 59, or `default` for a missing time."""
    return _unless_missing(t, lambda t: op.div(t % MINUTE, SECOND), default)


_FLOORS: dict[str, Callable[[Var], Var]] = {
    "year": lambda t: ((days := days_in(t)) - Date(days).day_of_year + 1) * DAY,
    "month": lambda t: ((days := days_in(t)) - Date(days).day + 1) * DAY,
    "week": lambda t: t - (t + 3 * DAY) % (7 * DAY),
    "day": lambda t: t - t % DAY,
    "hour": lambda t: t - t % HOUR,
    "minute": lambda t: t - t % MINUTE,
}


def floor(t: Var, unit: Literal["year", "month", "week", "day", "hour", "minute"]) -> Var:
    """The start of the year, month, week, day, hour or minute. A week starts on Monday."""
    if not isinstance(unit, str) or unit not in _FLOORS:
        raise BadValueError(f"unit is one of {', '.join(_FLOORS)}, not {unit!r:.40}.")
    return _unless_missing(t, _FLOORS[unit])


def add_months(t: Var, months: int | Var) -> Var:
    """`t + DateOffset(months=months)`: a day that the month lacks becomes its last."""
    steps = _integers(months, "months")

    def moved(t: Var) -> Var:
        date = Date(days_in(t))
        target = date.year * 12 + date.month - 1 + steps
        days = (first_of_month(target) + date.day).clip(max=first_of_month(target + 1)) - 1
        return days * DAY + t % DAY

    return _unless_missing(t, moved)


def _unless_either_is_missing(start: _Time, end: _Time, count: Var) -> Var:
    return op.where(is_missing(start) | is_missing(end), math.nan, count.astype(np.float64))


def days_between(start: _Time, end: _Time) -> Var:
    """`(end - start).dt.days`, which rounds down, as float64. NaN if either is missing."""
    return _unless_either_is_missing(start, end, days_in(_times(end) - _times(start)))


def years_between(start: _Time, end: _Time) -> Var:
    """The age on the day of `end` of one born on the day of `start`, as float64.

    It is NaN if either is missing. One born on 29 February gets older on 1 March in other years.
    """
    born, now = Date(days_in(_times(start))), Date(days_in(_times(end)))
    is_early = now.month * 32 + now.day < born.month * 32 + born.day
    return _unless_either_is_missing(start, end, now.year - born.year - is_early)


def parse(s: Var) -> Var:
    """The time that each ISO 8601 text stands for, such as "2024-02-29T13:45:00.25+01:00".

    The text may end after any field, have a space for the T, or have no hyphens and colons. One
    with an offset gives UTC. Anything else, such as "" or 30 February, is missing. Needs opset 20.
    """
    if not isinstance(s, Var) or s.dtype.kind != "U":
        shown = s.type if isinstance(s, Var) else type(s).__name__
        raise BadTypeError(f"s must be a Var of text, not {shown}.")
    return _iso.read(s)


def in_zone(t: Var, zone: str) -> Var:
    """The wall clock in a zone such as "Europe/Oslo", for a time in UTC.

    It covers the years 1 to 9999, with the rules that `zoneinfo` has when the graph is written.
    """
    if isinstance(zone, Var):
        raise BadTypeError("zone must be one name. Choose among several zones with np.where.")
    changes, offsets = offsets_of(zone)

    def local(t: Var) -> Var:
        if not changes:
            return t + offsets[0]
        alike = t.clip(max=(t - REPEATS_FROM) % CYCLE + REPEATS_FROM)
        return t + op.const(offsets)[searchsorted(changes, alike, side="right")]

    return _unless_missing(t, local)
