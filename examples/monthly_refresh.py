"""Refresh the table of a shipped model from a Parquet file, and print what changed."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq

import spoxlite


def refresh(shipped: Path, customers: Path, refreshed: Path) -> None:
    model = spoxlite.load(shipped)
    rows = pq.ParquetFile(customers).iter_batches()
    table = spoxlite.Table.from_frame(rows, key="id", layout="hashed")
    spoxlite.substitute(model, {model.tables["customers"]: table}).export(refreshed)
    print(spoxlite.diff(shipped, refreshed).tables["customers"])


def ship(ids: np.ndarray, rates: np.ndarray, path: Path) -> None:
    """A known customer pays their own rate, and any other the list price."""
    table = spoxlite.Table.from_frame(
        {"id": ids, "rate": rates}, key="id", name="customers", layout="hashed"
    )
    customer = spoxlite.argument(spoxlite.Tensor(np.int64, ("N",)))
    rate = spoxlite.lookup(customer, table, default=0)["rate"]
    price = 100 * rate + 120 * ~table.contains(customer)
    spoxlite.export({"customer": customer}, {"price": price}, path)


def main() -> None:
    ids, rates = np.arange(200_000), np.ones(200_000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ship(ids, rates, folder / "january.onnx")

        # Three customers leave, three join, and 25 get a discount.
        rates[100:125] = 0.5
        pq.write_table(pa.table({"id": ids + 3, "rate": rates}), folder / "february.parquet")
        refresh(folder / "january.onnx", folder / "february.parquet", folder / "february.onnx")

        session = onnxruntime.InferenceSession(folder / "february.onnx")
        (prices,) = session.run(None, {"customer": np.array([0, 103, 200_002])})
        np.testing.assert_array_equal(prices, [120, 50, 100])


if __name__ == "__main__":
    main()
