"""From a frame of dirty strings, ISO dates and nulls, through two joins and LightGBM, to one file.

`in_pandas` makes the features for training, and `in_onnx` the same for serving. The flights are
made up. It needs lightgbm and onnxmltools.
"""

from __future__ import annotations

import tempfile
from datetime import date
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType

import spoxlite
from spoxlite import Table, Tensor, dates, lookup, text

ZONE = "America/New_York"
AIRPORTS = ["JFK", "LGA", "EWR", "BOS", "ORD"]

ROUTES = pd.MultiIndex.from_product([AIRPORTS[:4], AIRPORTS], names=["origin", "destination"])
ROUTES = ROUTES.to_frame(index=False).assign(
    km=np.linspace(200, 1300, 20), rivals=pd.array([1, 2, None, 4] * 5, "Int64")
)

_HOURS = pd.date_range("2024-01-01", "2024-12-31", freq="7h", unit="us")
WEATHER = pd.DataFrame({"origin": np.resize(AIRPORTS, len(_HOURS)), "time": _HOURS})
WEATHER["wind"] = np.random.default_rng(0).gamma(2, 6, len(WEATHER))
STALE = pd.Timedelta(hours=24)


def made_up_flights(count: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)

    def some(*options: object) -> Any:
        return random.choice(np.array(options, object), count)

    def dirty(column: Any, *others: object) -> Any:
        return np.where(random.random(count) < 0.1, some(*others), column)

    times = pd.Timestamp("2024-01-02") + pd.to_timedelta(random.integers(0, 500_000, count), "min")
    written = times.strftime("%Y-%m-%dT%H:%M") + some("", "Z", ":00+01:00")
    numbers = random.integers(1, 3000, count).astype(str).astype(object)
    return pd.DataFrame(
        {
            "flight": dirty(some("AA", " dl", "Ua", "b6") + numbers + some("", " "), "", None),
            "route": dirty(some(*AIRPORTS) + "-" + some(*AIRPORTS), "jfk-bos", "JFK", None),
            "departure": dirty(written, "", "soon", "2024-02-30", None),
            "booked": pd.Series(times - pd.to_timedelta(random.integers(0, 9000, count), "h"))
            .dt.as_unit("us")
            .mask(random.random(count) < 0.1),
            "built": some("1999-07-01", "2012-02-29", "2021-11-15", "n/a", None),
            "fare": some("$89.50", "$1,240", " 310 ", "free", None),
            "remark": some("", "De-icing", "VIP ÉQUIPE on board", "gate B12", "late crew", None),
            "seats": pd.array(some(76, 150, 189, None), "Int64"),
        }
    )


def in_pandas(frame: pd.DataFrame) -> pd.DataFrame:
    def parsed(column: pd.Series) -> pd.Series:
        return pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")

    strings = frame[["flight", "route", "fare", "remark"]].fillna("").astype(object)
    flight, remark = strings.flight.str.strip().str.upper(), strings.remark.str.lower()
    ends = strings.route.str.upper().str.split("-")
    keys = pd.DataFrame({"origin": ends.str[0], "destination": ends.str[1].fillna("")}).astype(str)
    route = keys.merge(ROUTES, how="left")
    local = parsed(frame.departure).dt.tz_convert(ZONE).dt.tz_localize(None)
    departure, built = (parsed(frame[name]).dt.tz_localize(None) for name in ("departure", "built"))
    known = keys.assign(time=departure).dropna().sort_values("time").reset_index()
    winds = pd.merge_asof(known, WEATHER, on="time", by="origin", tolerance=STALE)
    fare = pd.to_numeric(strings.fare.str.replace(",", "").str.strip("$ "), errors="coerce")
    is_young = departure.dt.month * 32 + departure.dt.day < built.dt.month * 32 + built.dt.day
    columns = {
        "carrier": flight.str[:2].map({"AA": 0, "DL": 1, "UA": 2}).fillna(-1),
        "number": pd.to_numeric(flight.str[2:], errors="coerce"),
        "is_regional": flight.str.zfill(6).str.startswith("0"),
        "is_from_new_york": keys.origin.isin(AIRPORTS[:3]),
        "is_to_boston": strings.route.str.endswith("BOS"),
        "log_km": np.log1p(route.km),
        "rivals": route.rivals.fillna(0),
        "wind": winds.set_index("index").wind.reindex(frame.index),
        "hour": local.dt.hour.fillna(-1),
        "weekday": local.dt.day_of_week.fillna(-1),
        "month": local.dt.month.fillna(-1),
        "week": local.dt.isocalendar().week.astype(float).fillna(-1),
        "season": np.cos(local.dt.day_of_year.fillna(0) / 58.1),
        "days_into_month": local.dt.day - 1,
        "is_summer_schedule": departure >= pd.Timestamp(2024, 3, 31),
        "has_no_time": departure.isna(),
        "days_ahead": (departure - frame.booked).dt.days,
        "is_booked_early": frame.booked + pd.DateOffset(months=6) < departure,
        "plane_age": departure.dt.year - built.dt.year - is_young,
        "fare": fare,
        "fare_per_seat": fare / frame.seats.fillna(100),
        "remark_length": remark.str.len(),
        "is_icy": remark.str.contains("icing", regex=False),
        "is_about_crew": remark.str.contains("crew|équipe"),
        "gate": pd.to_numeric(remark.str.extract(r"(\d+)")[0]).fillna(0),
    }
    return pd.DataFrame(columns).astype(np.float32)


def in_onnx(given: dict[str, Any]) -> dict[str, Any]:
    routes = Table.from_frame(ROUTES, key=["origin", "destination"], missing={"rivals": 0})
    winds = Table.from_frame(WEATHER, key="origin", asof="time", tolerance=STALE, values="wind")

    flight, remark = text.upper(text.strip(given["flight"])), text.lower(given["remark"])
    ends = text.upper(given["route"])
    origin, destination = text.part(ends, "-", 0), text.part(ends, "-", 1)
    route = lookup([origin, destination], routes, default={"km": np.nan, "rivals": 0})
    departure, booked = dates.parse(given["departure"]), given["booked"]
    local = dates.in_zone(departure, ZONE)
    price = text.strip(text.replace(given["fare"], ",", ""), "$ ")
    fare = text.to_number(price, float, default=np.nan)
    numpy: Any = np  # Its type stubs do not know that it takes a Var.
    return {
        "carrier": lookup(text.slice(flight, 0, 2), {"AA": 0, "DL": 1, "UA": 2}, default=-1),
        "number": text.to_number(text.slice(flight, 2), float, default=np.nan),
        "is_regional": text.startswith(text.zfill(flight, 6), "0"),
        "is_from_new_york": numpy.isin(origin, AIRPORTS[:3]),
        "is_to_boston": text.endswith(given["route"], "BOS"),
        "log_km": numpy.log1p(route["km"]),
        "rivals": route["rivals"],
        "wind": lookup([origin, departure], winds, default=np.nan),
        "hour": dates.hour(local),
        "weekday": dates.weekday(local),
        "month": dates.month(local),
        "week": dates.week(local),
        "season": numpy.cos(dates.day_of_year(local, default=0) / 58.1),
        "days_into_month": dates.days_between(dates.floor(local, "month"), local),
        "is_summer_schedule": departure >= date(2024, 3, 31),
        "has_no_time": dates.is_missing(departure),
        "days_ahead": dates.days_between(booked, departure),
        "is_booked_early": (dates.add_months(booked, 6) < departure) & ~dates.is_missing(booked),
        "plane_age": dates.years_between(dates.parse(given["built"]), departure),
        "fare": fare,
        "fare_per_seat": fare / given["seats"],
        "remark_length": text.length(remark),
        "is_icy": text.contains(remark, "icing"),
        "is_about_crew": text.matches(remark, "crew|équipe"),
        "gate": text.to_number(text.extract(remark, r"\d+"), int, default=0),
    }


def train() -> Any:
    features = in_pandas(made_up_flights(4000, seed=0))
    scaled = ((features - features.mean()) / features.std()).fillna(0)
    delays = 15 + scaled @ np.linspace(-3, 3, features.shape[1])
    return lightgbm.LGBMRegressor(n_estimators=60, verbose=-1).fit(features, delays)


def export(booster: Any, path: Path) -> None:
    names = ["flight", "route", "departure", "built", "fare", "remark"]
    inputs = {name: spoxlite.argument(Tensor(str, ("N",)), missing="") for name in names}
    inputs["booked"] = spoxlite.argument(Tensor(np.int64, ("N",)), missing=np.datetime64("NaT"))
    inputs["seats"] = spoxlite.argument(Tensor(np.int64, ("N",)), missing=100)

    features = np.column_stack([each.astype(np.float32) for each in in_onnx(inputs).values()])
    trees = convert_lightgbm(booster, initial_types=[("X", FloatTensorType([None, 25]))])
    (delay,) = spoxlite.load(trees)(features).values()
    spoxlite.export(inputs, {"delay": delay[:, 0], "features": features}, path)  # type: ignore[dict-item]


def main() -> None:
    booster, flights = train(), made_up_flights(1000, seed=1)
    with tempfile.TemporaryDirectory() as folder:
        export(booster, path := Path(folder, "delays.onnx"))
        model, session = spoxlite.load(path), onnxruntime.InferenceSession(path)

    expected = in_pandas(flights)
    delays, features = session.run(None, model.feeds(flights))
    pd.testing.assert_frame_equal(pd.DataFrame(features, columns=expected.columns), expected)
    np.testing.assert_allclose(delays, booster.predict(expected), atol=1e-4)
    alone = [session.run(["delay"], model.feeds(flights[row : row + 1])) for row in flights.index]
    np.testing.assert_allclose(np.ravel(alone), booster.predict(expected), atol=1e-4)
    print(f"{len(flights):,} scores equal those from pandas, in a batch and row by row.")


if __name__ == "__main__":
    main()
