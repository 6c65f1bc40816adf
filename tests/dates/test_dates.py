"""spoxlite.dates in plain onnxruntime, beside pandas and the standard library."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pytest

from spoxlite import dates
from spoxlite.errors import SpoxliteError
from tests.support import arg, build, evaluate, needs_recent, nodes_of

pytestmark = needs_recent("older string kernels fail on an empty tensor")

NAT = np.datetime64("NaT", "us")


def drawn_times(seed, first="0001-01-08", last="9999-12-24", count=3000):
    """Any times, and those around the turns of years and the ends of February."""
    draw = np.random.default_rng(seed)
    low, high = (np.datetime64(end, "us").astype(np.int64) for end in (first, last))
    anywhere = draw.integers(low, high, count).astype("M8[us]")
    years = np.concatenate([anywhere[:200], np.array(["1900", "1970", "2000", "2100"], "M8[us]")])
    days = np.array([-3, -1, 0, 1, 3, 30, 58, 59, 60], "m8[D]")
    edges = (years.astype("M8[Y]")[:, None] + days).ravel().astype("M8[us]")
    times = np.concatenate([anywhere, edges, edges - np.timedelta64(1, "us")])
    times = times[(times >= low.astype("M8[us]")) & (times <= high.astype("M8[us]"))]
    return pd.Series(np.append(times, NAT))


def micros(times):
    return np.asarray(times, "M8[us]").view(np.int64)


def run(function, *columns):
    """The result for the batch, which each row must get alone and at another rank too."""
    arrays = [each if isinstance(each, np.ndarray) else micros(each) for each in columns]

    def on(index, *dims):
        feeds = {arg(str if a.dtype == object else a.dtype, *dims): a[index] for a in arrays}
        result = function(*feeds)
        assert result.shape == dims
        assert {
            node.domain
            for node in nodes_of(build(dict(zip("ab", feeds, strict=False)), {"y": result}).graph)
        } == {""}
        return evaluate(result, feeds)

    found = on(slice(None), "N")
    for index, dims in [(slice(0), "N"), ((-1, ...), ""), ((slice(2), None), "AB")]:
        np.testing.assert_array_equal(on(index, *dims), found[index], strict=True)
    return found


FIELDS = {
    name: name for name in ("year", "month", "day", "day_of_year", "hour", "minute", "second")
}
FIELDS |= {"weekday": "day_of_week", "week": None}


@pytest.mark.parametrize("name", FIELDS)
def test_a_field_is_pandas(name):
    times = drawn_times(0)
    expected = getattr(times.dt, FIELDS[name]) if FIELDS[name] else times.dt.isocalendar().week
    found = run(lambda t: getattr(dates, name)(t, default=-7), times)
    np.testing.assert_array_equal(found, expected.astype(float).fillna(-7))


@pytest.mark.parametrize(
    ("unit", "code"),
    [("year", "Y"), ("month", "M"), ("week", "W"), ("day", "D"), ("hour", "h"), ("minute", "min")],
)
def test_floor_is_the_start_of_pandas_period(unit, code):
    times = drawn_times(1)
    expected = [
        each if pd.isna(each) else each.asfreq("us", "start").ordinal
        for each in times.dt.to_period(code)
    ]
    assert run(lambda t: dates.floor(t, unit), times).tolist() == [*expected[:-1], -(2**63)]


def test_add_months_is_a_date_offset():
    times = drawn_times(2, "0100-01-01", "9900-01-01")
    for months in (0, 1, -13, 1100):
        expected = micros(times + pd.DateOffset(months=months))
        np.testing.assert_array_equal(run(lambda t: dates.add_months(t, months), times), expected)  # noqa: B023
    steps = np.random.default_rng(0).integers(-30, 30, 300).astype(np.int8)
    moved = [
        time + pd.DateOffset(months=int(n)) for time, n in zip(times[-300:], steps, strict=True)
    ]
    np.testing.assert_array_equal(
        run(dates.add_months, times[-300:], steps), micros(pd.Series(moved))
    )


def test_days_and_years_between():
    start = drawn_times(3)
    end = start.sample(frac=1, random_state=0, ignore_index=True)
    soon = start[:900] + pd.to_timedelta(np.arange(900), "D").as_unit("us")
    end[:900] = soon.where(soon.dt.year < 9999)
    np.testing.assert_array_equal(run(dates.days_between, start, end), (end - start).dt.days)
    is_early = end.dt.month * 100 + end.dt.day < start.dt.month * 100 + start.dt.day
    np.testing.assert_array_equal(
        run(dates.years_between, start, end), end.dt.year - start.dt.year - is_early
    )
    np.testing.assert_array_equal(run(dates.is_missing, end), end.isna())


def written(time, draw):
    hyphen, colon = draw.choice([("-", ":"), ("-", ":"), ("", "")])
    day = hyphen.join([f"{time.year:04}", f"{time.month:02}", f"{time.day:02}"])
    clock = colon.join(time.strftime("%H %M %S").split()[: draw.choice([1, 2, 3, 3, 3])])
    if len(clock) > 5 and draw.random() < 0.5:
        clock += f".{time.microsecond:06}789"[: draw.randint(2, 10)]
    offset = draw.choice(["", "", "Z", "+01", f"-09{colon}30", f"+23{colon}59"])
    return draw.choice([day, *[day + draw.choice("T ") + clock + offset] * 4])


def test_parse_reads_iso_8601():
    draw = random.Random(0)
    rows = [written(time, draw) for time in drawn_times(4)[:-1]]
    times = [datetime.fromisoformat(row) for row in rows]
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    expected = [
        (t.replace(tzinfo=t.tzinfo or UTC) - epoch) // timedelta(microseconds=1) for t in times
    ]
    assert run(dates.parse, np.array(rows, object)).tolist() == expected
    rows = ["2024", "2024-02", "2024-02-29", "2024-02-29 13:45:00.25+01:00", "20240229T1345"]
    expected = pd.to_datetime(rows, format="ISO8601", utc=True).tz_localize(None)
    np.testing.assert_array_equal(run(dates.parse, np.array(rows, object)), micros(expected))


def test_anything_else_is_missing():
    rows = "x 2023-02-29 1900-02-29 2024-04-31 2024-13-01 2024-00-10 0000-01-01 01/02/2024 2024-1-5"
    rows += (
        " 2024-01-01T 2024-01-01T24:00 2024-01-01T10:60 2024-01-01T10:00:00. 2024-01-01Z ٢٠٢٤ NaT"
    )
    rows = [*rows.split(), "", " ", "2024-01-01\n", "2024-01-01 10:00 PM", "9" * 5000, "- : T\0"]
    assert set(run(dates.parse, np.array(rows, object))) == {-(2**63)}


def assert_is_the_wall_clock(zone):
    recent = pd.Series(pd.date_range("2011-01-01", "2012-01-01", freq="30min", unit="us"))
    times = pd.concat(
        [
            drawn_times(5, "1850", "2110")[:-1],
            recent,
            recent - timedelta(microseconds=1),
            drawn_times(6),
        ]
    )
    expected = [
        time.replace(tzinfo=UTC).astimezone(ZoneInfo(zone)).replace(tzinfo=None)
        for time in np.asarray(times[:-1], "M8[us]").tolist()
    ]
    np.testing.assert_array_equal(
        run(lambda t: dates.in_zone(t, zone), times), micros([*expected, NAT])
    )


@pytest.mark.parametrize("zone", ["UTC", "Europe/Oslo", "Australia/Lord_Howe", "Pacific/Apia"])
def test_in_zone_is_zoneinfos_wall_clock(zone):
    assert_is_the_wall_clock(zone)


@pytest.mark.large
@pytest.mark.parametrize(
    "zone", ["Africa/Casablanca", "Asia/Manila", "Asia/Gaza", *sorted(available_timezones())[::60]]
)
def test_in_more_zones(zone):
    assert_is_the_wall_clock(zone)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda t: dates.year(t.astype(np.int32)), "int64 microseconds"),
        (lambda t: dates.year(t.astype(str)), "dates.parse"),
        (lambda t: dates.year(t, default=np.nan), "default must be an int"),
        (lambda t: dates.add_months(t, timedelta(31)), "months must be an int"),
        (lambda t: dates.days_between(t, "2025-01-01"), "datetime64"),
        (lambda t: dates.floor(t, "D"), "year, month"),
        (lambda t: dates.add_months(t, 1.5), "1.5"),
        (lambda t: dates.in_zone(t, "Oslo"), "no zone 'Oslo'"),
        (dates.parse, "Var of text"),
    ],
)
def test_a_mistake_is_refused(call, words):
    with pytest.raises(SpoxliteError, match=words):
        call(arg(np.int64, "N"))
