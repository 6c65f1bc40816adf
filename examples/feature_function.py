"""Export the NumPy function that makes a model's features, and check the file against it.

`features` is written once. On arrays it computes, and on Vars it gives a graph.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import spoxlite
from spoxlite import Tensor

PRICE_PER_KM = {"Oslo": 2.1, "Lima": 0.6, "Rome": 1.3}
OTHER_PRICE = 1.0


def price_in(city: Any) -> Any:
    """A dict has no NumPy function, so this step alone is written for each side."""
    if isinstance(city, spoxlite.Var):
        return spoxlite.lookup(city, PRICE_PER_KM, default=OTHER_PRICE)
    return np.array([PRICE_PER_KM.get(each, OTHER_PRICE) for each in city])


def features(city: Any, km: Any, pickup: Any) -> dict[str, Any]:
    km = np.nan_to_num(km, nan=5.0)
    hour = (pickup - np.datetime64("2025-01-01")) // np.timedelta64(1, "h") % 24
    is_night = (hour < 6) | (hour >= 22)
    fare = np.maximum(price_in(city) * km, 4.0) * np.where(is_night, 1.25, 1.0)
    return {"log_km": np.log1p(km), "hour": hour, "is_night": is_night, "fare": fare}


def made_up_trips(count: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    km = random.gamma(2, 4, count).round(1)
    km[2::10] = np.nan
    minutes = random.integers(0, 1_000_000, count).astype("timedelta64[m]")
    return {
        "city": np.resize([*PRICE_PER_KM, "Pune"], count),
        "km": km,
        "pickup": np.datetime64("2024-01-01") + minutes,
    }


def show(columns: dict[str, Any], rows: int = 4) -> None:
    cells = [
        [name, *(f"{x:.2f}" if isinstance(x, float) else str(x) for x in column[:rows])]
        for name, column in columns.items()
    ]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    for row in zip(*padded, strict=True):
        print("", *row, sep="  ")


def main() -> None:
    inputs = {
        "city": spoxlite.argument(Tensor(str, ("N",))),
        "km": spoxlite.argument(Tensor(np.float64, ("N",))),
        # A time is a count of microseconds.
        "pickup": spoxlite.argument(Tensor(np.int64, ("N",))),
    }
    outputs = features(**inputs)
    with tempfile.TemporaryDirectory() as folder:
        spoxlite.export(inputs, outputs, path := Path(folder, "features.onnx"))
        model, session = spoxlite.load(path), onnxruntime.InferenceSession(path)
    print(f"Exported the NumPy function features({', '.join(inputs)}) to {path.name}.")

    trips = made_up_trips(10_000)
    found = dict(zip(outputs, session.run(None, model.feeds(trips)), strict=True))
    print("onnxruntime runs the file on made-up taxi trips. The first few, and their features:")
    show(trips | found)

    for name, expected in features(**trips).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-12, err_msg=name, strict=True)
    print(f"All {len(trips['km']):,} rows equal what the same function gives on NumPy arrays.")


if __name__ == "__main__":
    main()
