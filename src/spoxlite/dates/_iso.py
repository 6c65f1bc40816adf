"""Reading ISO 8601.

A pattern picks the valid rows, so that no Cast can fail. Hyphens and colons are then taken out,
and what is left is five runs of digits: the date, the clock, its fraction, and an offset each way.
"""

from __future__ import annotations

import numpy as np

import spoxlite.opset.ai.onnx.v20 as op
from spoxlite import Var, searchsorted
from spoxlite.dates._calendar import DAY, HOUR, MINUTE, MISSING, SECOND, first_of_month

_MONTH, _DAY = "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_HOUR, _SIXTY = r"(?:[01]\d|2[0-3])", r"[0-5]\d"
_SECOND = rf"{_SIXTY}(?:\.\d{{1,18}})?"
_CLOCK = f"{_HOUR}(?::{_SIXTY}(?::{_SECOND})?|{_SIXTY}(?:{_SECOND})?)?"
_OFFSET = f"(?:Z|[+-]{_HOUR}(?::?{_SIXTY})?)"
_VALID = rf"\d{{4}}(?:-{_MONTH}|(?:-{_MONTH}-{_DAY}|{_MONTH}{_DAY})(?:[T ]{_CLOCK}{_OFFSET}?)?)?"
_POWERS = 10 ** np.arange(19)


def _cut(text: Var, separator: str, count: int) -> list[Var]:
    """The first `count` parts of each row, where one that it lacks is empty."""
    parts, _ = op.string_split(text + separator * count, delimiter=separator, maxsplit=count)
    return [parts[:, column] for column in range(count)]


def _first_digits(runs: list[Var], counts: list[int]) -> Var:
    """The number in the first `count` places of each run, with zeros for those that it lacks."""
    # Cast stops at the first character that is no digit. The 1 shows how many there were.
    marked = op.cast("1" + op.concat([run[None] for run in runs], axis=0), to=np.int64)
    found = searchsorted(_POWERS[1:], marked, side="right")
    powers, wanted = op.const(_POWERS), op.const(counts)[:, None]
    shortened = op.div(marked, powers[(found - wanted).clip(0)])
    return shortened * powers[(wanted - found).clip(0)] - powers[wanted]


def read(s: Var) -> Var:
    """`dates.parse`."""
    # StringSplit gives no columns for no rows, so one is added.
    rows = op.concat([op.reshape(s, [-1]), [""]], axis=0)
    is_valid = op.regex_full_match(rows, pattern=_VALID)
    before, after = _cut(op.where(is_valid, rows, ""), " ", 2)
    date, time = _cut(before + "T" + after, "T", 2)
    years, months, days = _cut(date, "-", 3)
    hours, minutes, seconds, rest = _cut(time, ":", 4)
    time = hours + minutes + seconds + rest
    runs = [years + months + days, time, *(_cut(time, sign, 2)[1] for sign in ".+-")]
    numbers = _first_digits(runs, [8, 6, 6, 6, 6])

    def in_pairs(number: Var) -> tuple[Var, Var, Var]:
        return op.div(number, 10_000), op.div(number, 100) % 100, number % 100

    year, month, day = in_pairs(numbers[0])
    month_count = year * 12 + month.clip(1) - 1
    day_count = first_of_month(month_count) + day.clip(1) - 1
    is_valid &= (day_count < first_of_month(month_count + 1)) & (year > 0)
    hour, minute, second = in_pairs(numbers)
    clocks = hour * HOUR + minute * MINUTE + second * SECOND
    utc = day_count * DAY + clocks[1] + numbers[2] - clocks[3] + clocks[4]
    return op.reshape(op.where(is_valid, utc, MISSING)[:-1], op.shape(s), allowzero=1)
