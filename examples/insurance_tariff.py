"""A motor tariff that is kept in DataFrames, as a model that gives what pandas gives.

The rates and the policies are made up.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

import spoxlite
from spoxlite import Table, Tensor

TARIFF = pd.DataFrame(
    {
        "region": ["north", "north", "north", "south", "south", "city"],
        "power_band": [0, 1, 2, 0, 1, 0],
        "base": [310.0, 385.0, 520.0, 280.0, 345.0, 450.0],
        "group": ["A", "B", "C", "A", "A", "C"],
    }
)
UNRATED = {"base": 900.0, "group": "refer"}
POWER_EDGES = [75, 150]
AGES, AGE_FACTORS = [18, 30, 60, 85], [1.8, 1.0, 0.9, 1.4]
MAKE_FACTORS = pd.Series({"Fiat": 0.95, "Volvo": 0.9, "Porsche": 1.6})


def export_tariff(path: Path) -> None:
    region, make = (spoxlite.argument(Tensor(str, ("N",))) for _ in range(2))
    power, age = (spoxlite.argument(Tensor(np.int64, ("N",))) for _ in range(2))

    tariff = Table.from_frame(TARIFF, key=["region", "power_band"], name="tariff")
    power_band = spoxlite.searchsorted(POWER_EDGES, power, side="right")
    row = spoxlite.lookup([region, power_band], tariff, default=UNRATED)
    age_factor = spoxlite.interp(age, AGES, AGE_FACTORS)
    premium = row["base"] * age_factor * spoxlite.lookup(make, MAKE_FACTORS, default=1.0)

    inputs = {"region": region, "make": make, "power": power, "age": age}
    spoxlite.export(inputs, {"premium": premium, "group": row["group"]}, path)


def price_in_pandas(policies: pd.DataFrame) -> pd.DataFrame:
    bands = pd.cut(policies["power"], [-np.inf, *POWER_EDGES, np.inf], right=False, labels=False)
    rows = policies.assign(power_band=bands).merge(TARIFF, "left").fillna(UNRATED)
    make_factor = rows["make"].map(MAKE_FACTORS).fillna(1.0)
    return rows.assign(
        premium=rows["base"] * np.interp(rows["age"], AGES, AGE_FACTORS) * make_factor
    )


def main(count: int = 10_000) -> None:
    random = np.random.default_rng(0)
    policies = pd.DataFrame(
        {
            "region": random.choice(["north", "south", "city", "islands"], count),
            "make": random.choice([*MAKE_FACTORS.index, "Tatra"], count),
            "power": random.integers(40, 250, count),
            "age": random.integers(17, 95, count),
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        export_tariff(Path(folder, "tariff.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "tariff.onnx"))
    premium, group = session.run(None, {name: policies[name].to_numpy() for name in policies})

    expected = price_in_pandas(policies)
    np.testing.assert_allclose(premium, expected["premium"], rtol=1e-12)
    np.testing.assert_array_equal(group, expected["group"])
    print(f"{count:,} premiums equal pandas', with a mean of {premium.mean():.2f}.")


if __name__ == "__main__":
    main()
