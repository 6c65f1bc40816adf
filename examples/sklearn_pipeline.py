"""Train a scikit-learn pipeline, and export it with the Python functions that trained it.

It has a FunctionTransformer and a log-transformed target, neither of which skl2onnx converts.
The trips are made up.
"""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import spoxlite


def features(trips: Any) -> Any:
    """The columns are the start's and the end's latitude and longitude, the hour and the riders."""
    lat0, lon0, lat1, lon1 = (np.radians(trips[:, column]) for column in range(4))
    across = np.cos(lat0) * np.cos(lat1) * np.sin((lon1 - lon0) / 2) ** 2
    km = 12742 * np.arcsin(np.sqrt(np.sin((lat1 - lat0) / 2) ** 2 + across))
    hour, riders = trips[:, 4], np.nan_to_num(trips[:, 5], nan=1)
    is_rush_hour = np.isin(np.floor(hour), [7, 8, 16, 17])
    return np.column_stack(
        [np.log1p(km), np.cos(hour * np.pi / 12), is_rush_hour, riders.clip(1, 4)]
    )


def made_up_trips(count: int, seed: int) -> tuple[Any, Any]:
    random = np.random.default_rng(seed)
    ends = random.normal([59.9, 10.7, 59.9, 10.7], 0.05, (count, 4))
    riders = random.choice([1, 2, 3, 6, np.nan], count)
    trips = np.column_stack([ends, random.uniform(0, 24, count), riders])
    fares = np.expm1(2 + features(trips) @ [0.9, 0.1, 0.3, 0.05] + random.normal(0, 0.1, count))
    return trips, fares


def train() -> Any:
    steps = make_pipeline(FunctionTransformer(features), StandardScaler(), Ridge())
    model = TransformedTargetRegressor(steps, func=np.log1p, inverse_func=np.expm1)
    return model.fit(*made_up_trips(5000, seed=0))


def export(model: Any, path: Path) -> None:
    transformer, scaler, ridge = model.regressor_.named_steps.values()
    trips = spoxlite.argument(spoxlite.Tensor(np.float64, ("N", 6)))
    scaled = (transformer.func(trips) - scaler.mean_) / scaler.scale_
    fare = model.inverse_func(scaled @ ridge.coef_ + ridge.intercept_)
    spoxlite.export({"trips": trips}, {"fare": fare}, path)


def main() -> None:
    model = train()
    trips, _ = made_up_trips(1000, seed=1)
    with tempfile.TemporaryDirectory() as folder:
        export(model, Path(folder, "fares.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "fares.onnx"))
    (served,) = session.run(None, {"trips": trips})
    expected = model.predict(trips)
    np.testing.assert_allclose(served, expected, rtol=1e-12)
    error = np.abs(served / expected - 1).max()
    print(f"{len(trips):,} fares equal scikit-learn's, within {error:.0e} relatively.")


if __name__ == "__main__":
    main()
