"""The Gregorian calendar in integer arithmetic.

Years here start on 1 March, so that the leap day comes last. They are counted from far before any
int64 time, so that no number is negative and Div, which is one node, rounds down.
"""

from __future__ import annotations

import numpy as np

import spoxlite.opset.ai.onnx.v17 as op
from spoxlite import Var

MISSING = -(2**63)
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

DAYS_IN_400_YEARS = 146_097
_DAYS_IN_4_YEARS = 1461
_YEARS_BEFORE_0 = 400_000
_DAYS_BEFORE_1970 = _YEARS_BEFORE_0 // 400 * DAYS_IN_400_YEARS + 719_468
_DAYS_BEFORE_JANUARY = 306

_FROM_MARCH = np.arange("1999-03", "2000-03", dtype="M8[D]")
_MONTHS = _FROM_MARCH.astype("M8[M]").astype(np.int64) % 12 + 1
_DAYS = (_FROM_MARCH - _FROM_MARCH.astype("M8[M]")).astype(np.int64) + 1


def days_in(t: Var) -> Var:
    """Whole days, rounded down."""
    return op.div(t - t % DAY, DAY)


class Date:
    """The fields of a count of days since 1970. A graph keeps only those that it uses."""

    def __init__(self, days: Var) -> None:
        # In quarter days, all centuries are as long, and so are all years within one.
        quarters = days * 4 + (_DAYS_BEFORE_1970 * 4 + 3)
        century = op.div(quarters, DAYS_IN_400_YEARS)
        quarters = op.div(quarters - century * DAYS_IN_400_YEARS, 4) * 4 + 3
        year_of_century = op.div(quarters, _DAYS_IN_4_YEARS)
        since_march = op.div(quarters - year_of_century * _DAYS_IN_4_YEARS, 4)

        is_next_year = since_march >= _DAYS_BEFORE_JANUARY
        self.year = century * 100 + year_of_century - _YEARS_BEFORE_0 + is_next_year
        self.month = op.gather(_MONTHS, since_march)
        self.day = op.gather(_DAYS, since_march)
        is_leap = op.where(year_of_century == 0, century, year_of_century) % 4 == 0
        since_january = since_march - (_DAYS_BEFORE_JANUARY - 1)
        self.day_of_year = op.where(is_next_year, since_january, since_march + 60 + is_leap)


def first_of_month(months: Var) -> Var:
    """The days since 1970 at which a month starts, where January of the year 0 is month 0."""
    from_march = months + (_YEARS_BEFORE_0 * 12 - 2)
    year = op.div(from_march, 12)
    leap_days = op.div(year, 4) - op.div(year, 100) + op.div(year, 400)
    since_march = op.gather(np.flatnonzero(_DAYS == 1), from_march % 12)
    return year * 365 + leap_days + since_march - _DAYS_BEFORE_1970
