"""Dates, times and durations beside an int64 Var, against NumPy's datetime64 and timedelta64."""

import operator
from datetime import date, datetime, time, timedelta, timezone

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v17 as op
from spoxlite import Tensor
from spoxlite.errors import SpoxliteError
from tests.support import arg, evaluate, needs_recent

pd = pytest.importorskip("pandas")

DAY, HOUR = np.datetime64("2024-03-01", "us"), np.timedelta64(3600 * 10**6, "us")
SPANS = np.r_[0, 1, np.random.default_rng(0).integers(-999, 999, 20)] * HOUR
TIMES = DAY + SPANS
DAYS = [
    date(2024, 3, 1),
    datetime(2024, 3, 1),
    datetime(2024, 3, 1, 2, tzinfo=timezone(timedelta(hours=2))),
    np.datetime64("2024-03"),
    np.datetime64("2024-03-01", "ns"),
    np.array("2024-03-01", "M8[D]"),
    pd.Timestamp("2024-03-01"),
    pd.Timestamp("2024-03-01 01:00", tz="Europe/Oslo"),
    [date(2024, 3, 1)],
    np.array(["2024-03-01"], "M8[s]"),
    pd.Series(pd.DatetimeIndex(["2024-03-01"], tz="UTC")),
    pd.Series([date(2024, 3, 1)]),
]
HOURS = [
    timedelta(hours=1),
    time(1),
    np.timedelta64(1, "h"),
    np.timedelta64(3600 * 10**9, "ns"),
    pd.Timedelta("1h"),
    [timedelta(hours=1)],
    np.array([60], "m8[m]"),
]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
ON_DAYS = [*COMPARISONS, operator.sub, np.maximum, np.minimum, np.subtract, np.less]
ON_HOURS = [*COMPARISONS, operator.add, operator.sub, operator.truediv, np.add]


def counted(array):
    return array.view(np.int64) if array.dtype.kind in "Mm" else array


def assert_agree(pairs, x, data):
    found = evaluate([var for var, _ in pairs], {x: counted(data)})
    assert len(found) == len(pairs) > 0
    for position, (actual, (_, expected)) in enumerate(zip(found, pairs, strict=True)):
        np.testing.assert_array_equal(actual, counted(expected), str(position), strict=True)


@pytest.mark.parametrize(
    ("literal", "same", "data", "functions"),
    [(each, DAY, TIMES, ON_DAYS) for each in DAYS]
    + [(each, HOUR, SPANS[1:], [*ON_HOURS, operator.floordiv, operator.mod]) for each in HOURS],
)
def test_a_literal_stands_on_either_side(literal, same, data, functions):
    t = arg(np.int64, "N")
    pairs = [(function(t, literal), function(data, same)) for function in functions]
    pairs += [(function(literal, t), function(same, data)) for function in functions]
    assert_agree(pairs, t, data)


@pytest.mark.parametrize("form", [list, np.array, pd.DatetimeIndex, lambda x: x.tolist()])
@pytest.mark.parametrize("count", [3, 12])
def test_numpys_functions_take_times(form, count):
    t, edges = arg(np.int64, "N"), np.sort(TIMES[:count])
    given, nat = form(edges), np.datetime64("NaT", "us")
    low, high = given[0], given[-1]
    pairs = [
        (np.where(t > low, t, pd.NaT), np.where(edges[0] < TIMES, TIMES, nat)),
        (np.where(t > low, low, high), np.where(edges[0] < TIMES, edges[0], edges[-1])),
        (np.select([t > low], [t], nat), np.where(edges[0] < TIMES, TIMES, nat)),
        (np.clip(t, low, high), np.clip(TIMES, edges[0], edges[-1])),
        (t.clip(min=low), TIMES.clip(min=edges[0])),
        (np.isin(t, given), np.isin(TIMES, edges)),
        (np.searchsorted(given, t, "right"), np.searchsorted(edges, TIMES, "right")),
        (np.searchsorted(np.sort(t), given), np.searchsorted(np.sort(TIMES), edges)),
        (np.digitize(t, given), np.searchsorted(edges, TIMES, "right")),
        (np.concatenate([t, given]), np.concatenate([TIMES, edges])),
        (np.full_like(t, low), np.full_like(TIMES, edges[0])),
        (
            np.interp(t, given, range(count)),
            np.interp(counted(TIMES), counted(edges), range(count)),
        ),
    ]
    assert_agree(pairs, t, TIMES)


def test_operators_constants_and_defaults_take_times():
    t = arg(np.int64, "N")
    start = spoxlite.argument(Tensor(np.int64, ()), default=date(2024, 3, 1))
    pairs = [
        (op.add(t, timedelta(hours=1)), TIMES + HOUR),
        (op.less(pd.Timestamp(DAY), t), DAY < TIMES),
        (op.concat([t, [t[0], date(2024, 3, 1)]], axis=0), np.r_[TIMES, TIMES[0], DAY]),
        (t - op.const(date(2024, 3, 1)), SPANS),
        (t - start, SPANS),
        (timedelta(days=1) * (t * 0 + 2), SPANS * 0 + 48 * HOUR),
    ]
    assert_agree(pairs, t, TIMES)


@needs_recent("Max puts some int64 in a wrong order")
def test_an_operator_takes_a_time_in_its_list_of_operands():
    t = arg(np.int64, "N")
    assert_agree([(op.max([t, date(2024, 3, 1)]), np.maximum(TIMES, DAY))], t, TIMES)


def test_an_edit_makes_the_call_again_with_its_literal():
    t, matrix = arg(np.int64, "N"), arg(np.int64, 2, 11)
    edited = spoxlite.substitute((t - date(2024, 3, 1)) / pd.Timedelta("1h"), {t: matrix})
    assert_agree([(edited, (SPANS / HOUR).reshape(2, 11))], matrix, TIMES.reshape(2, 11))


@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float64, bool, str])
@pytest.mark.parametrize(
    "call",
    [
        lambda x: x < date(2024, 1, 1),
        lambda x: op.identity(x == date(2024, 1, 1)),
        lambda x: np.timedelta64(1, "s") + x,
        lambda x: np.where(True, x, pd.NaT),
        lambda x: np.clip(x, timedelta(0), timedelta(1)),
        lambda x: np.isin(x, [date(2024, 1, 1)]),
        lambda x: np.digitize(x, TIMES[:2]),
        lambda x: np.full_like(x, timedelta(0)),
        lambda x: op.where(True, x, timedelta(0)),
        lambda x: spoxlite.argument(x.type, default=[timedelta(0)]),
    ],
)
def test_another_dtype_is_refused(call, dtype):
    with pytest.raises(SpoxliteError, match="goes with int64 microseconds"):
        call(arg(dtype, "N"))


@pytest.mark.parametrize(
    "literal",
    [
        np.timedelta64(1, "M"),
        np.timedelta64(1, "Y"),
        np.timedelta64(1500, "ns"),
        pd.Timedelta(1),
        pd.Timestamp("2024-01-01 00:00:00.000000001"),
        np.datetime64(10**7, "Y"),
        timedelta.max,
    ],
)
def test_what_microseconds_cannot_hold_is_refused(literal):
    for function in (operator.add, op.add):
        with pytest.raises(SpoxliteError, match="no whole number of microseconds"):
            function(arg(np.int64, "N"), literal)
