"""Each function of spoxlite.text and spoxlite.dates, in onnxruntime on one thread beside pandas.

Both go from the NumPy array that a service holds to a NumPy array.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import spoxlite
from benchmarks.features import one_thread, ratio_of_times, with_summary
from benchmarks.job import Afterwards, Work
from spoxlite import dates, text

_THEN = np.datetime64("1985-06-15", "us")


def _age(t: Any) -> Any:
    return t.dt.year - 1985 - (t.dt.month * 32 + t.dt.day < 6 * 32 + 15)


def _field(name: str, in_pandas: str | None = None) -> tuple[str, Any, Any]:
    return "times", getattr(dates, name), lambda t: getattr(t.dt, in_pandas or name)


FUNCTIONS: dict[str, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "lower": ("codes", text.lower, lambda s: s.str.lower()),
    "upper": ("codes", text.upper, lambda s: s.str.upper()),
    "strip": ("codes", text.strip, lambda s: s.str.strip()),
    "length": ("codes", text.length, lambda s: s.str.len()),
    "replace": ("codes", lambda s: text.replace(s, "-", "/"), lambda s: s.str.replace("-", "/")),
    "zfill": ("numbers", lambda s: text.zfill(s, 9), lambda s: s.str.zfill(9)),
    "startswith": ("codes", lambda s: text.startswith(s, "Ab"), lambda s: s.str.startswith("Ab")),
    "endswith": ("codes", lambda s: text.endswith(s, "7 "), lambda s: s.str.endswith("7 ")),
    "contains": (
        "codes",
        lambda s: text.contains(s, "7"),
        lambda s: s.str.contains("7", regex=False),
    ),
    "slice": ("codes", lambda s: text.slice(s, 1, 5), lambda s: s.str[1:5]),
    "part": ("codes", lambda s: text.part(s, "-", 1), lambda s: s.str.split("-").str[1]),
    "matches": ("codes", lambda s: text.matches(s, r"-\d+5"), lambda s: s.str.contains(r"-\d+5")),
    "extract": ("codes", lambda s: text.extract(s, r"\d+"), lambda s: s.str.extract(r"(\d+)")[0]),
    "to_number": (
        "numbers",
        lambda s: text.to_number(s, float, default=np.nan),
        partial(pd.to_numeric, errors="coerce"),
    ),
    **{name: _field(name) for name in ("year", "month", "day", "hour", "minute", "second")},
    "weekday": _field("weekday", "day_of_week"),
    "day_of_year": _field("day_of_year"),
    "week": ("times", dates.week, lambda t: t.dt.isocalendar().week),
    "floor": ("times", lambda t: dates.floor(t, "day"), lambda t: t.dt.floor("D")),
    "add_months": (
        "times",
        lambda t: dates.add_months(t, 3),
        lambda t: t + pd.DateOffset(months=3),
    ),
    "days_between": ("times", partial(dates.days_between, _THEN), lambda t: (t - _THEN).dt.days),
    "years_between": ("times", partial(dates.years_between, _THEN), _age),
    "parse": ("iso", dates.parse, partial(pd.to_datetime, format="ISO8601", errors="coerce")),
    "in_zone": (
        "times",
        lambda t: dates.in_zone(t, "Europe/Oslo"),
        lambda t: t.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo").dt.tz_localize(None),
    ),
    "is_missing": ("times", dates.is_missing, lambda t: t.isna()),
}


def _as_served(array: Any) -> Any:
    return array.astype("M8[us]", copy=False).view(np.int64) if array.dtype.kind == "M" else array


def pandas(rows: str) -> Work:
    numbers = np.random.default_rng(0).integers(0, 10**6, int(rows))
    times = (numbers * 1777).astype("M8[s]")
    columns = {
        "codes": np.array([f"Ab-{number}-x " for number in numbers], object),
        "numbers": (numbers / 100).astype(str).astype(object),
        "iso": times.astype(str).astype(object),
        "times": times.astype("M8[us]"),
    }

    def compared(column: str, ours: Callable[[Any], Any], peers: Callable[[Any], Any]) -> float:
        data = columns[column]
        x = spoxlite.argument(spoxlite.Tensor(np.int64 if column == "times" else str, ("N",)))
        session = one_thread(spoxlite.Model({"x": x}, {"y": ours(x)}))
        served = partial(session.run, None, {"x": _as_served(data)})

        def in_pandas() -> Any:
            return peers(pd.Series(data)).to_numpy()

        np.testing.assert_array_equal(served()[0], _as_served(in_pandas()))
        return ratio_of_times(served, in_pandas)

    def measure() -> dict[str, float]:
        return with_summary({name: compared(*each) for name, each in FUNCTIONS.items()})

    return lambda: Afterwards(measure, kept=None)
