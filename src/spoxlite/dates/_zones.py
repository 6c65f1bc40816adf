"""When a zone's offset changes. zoneinfo has no list of that, so it is asked day by day."""

from __future__ import annotations

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from spoxlite.dates._calendar import DAY, DAYS_IN_400_YEARS, SECOND
from spoxlite.errors import BadValueError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _start_of(year: int) -> int:
    return (datetime(year, 1, 1, tzinfo=UTC) - _EPOCH).days * DAY


_FIRST_CHANGE_AFTER = _start_of(1840)

REPEATS_FROM, CYCLE = _start_of(2100), DAYS_IN_400_YEARS * DAY
"""By then each zone follows a yearly rule, and dates and weekdays come round every 400 years."""


@cache
def offsets_of(name: str) -> tuple[list[int], list[int]]:
    """The times of the changes, and the offset before each and after the last."""
    try:
        zone = name if isinstance(name, ZoneInfo) else ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError, TypeError, ValueError):
        raise BadValueError(
            f"zoneinfo knows no zone {name!r:.60}. Give a name such as 'Europe/Oslo'. "
            "On a host without zones, install tzdata."
        ) from None

    def offset_at(time: int) -> int:
        offset = (_EPOCH + timedelta(microseconds=time)).astimezone(zone).utcoffset()
        return (offset or timedelta()) // timedelta(microseconds=1)

    changes: list[int] = []
    offsets = [offset_at(_FIRST_CHANGE_AFTER)]
    for midnight in range(_FIRST_CHANGE_AFTER, REPEATS_FROM + CYCLE + DAY, DAY):
        while offset_at(midnight) != offsets[-1]:
            seconds = range(max([midnight - DAY, *changes[-1:]]), midnight + 1, SECOND)
            place = bisect_left(seconds, True, key=lambda time: offset_at(time) != offsets[-1])
            changes.append(seconds[place])
            offsets.append(offset_at(seconds[place]))
    return changes, offsets
