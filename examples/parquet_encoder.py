"""From a Parquet file to a model that encodes its categorical columns.

Give a file and the names of its columns, or nothing for a file of Unicode's properties.
"""

import sys
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.preprocessing import OrdinalEncoder

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op


def export_encoder(table: pa.Table, path: Path) -> None:
    """Each column's categories are numbered in sorted order. An unknown one gets -1."""
    inputs, codes = {}, []
    for name, column in zip(table.column_names, table.columns, strict=True):
        categories = column.unique()
        if pa.types.is_dictionary(column.type):
            categories = categories.dictionary_decode()
        is_text = "string" in str(categories.type)
        dtype = np.str_ if is_text else categories.type.to_pandas_dtype()
        x = inputs[name] = spoxlite.argument(spoxlite.Tensor(dtype, ("N",)))
        code = spoxlite.lookup(x, categories.sort(), range(len(categories)), default=-1)
        codes.append(code[:, None])
    spoxlite.export(inputs, {"codes": op.concat(codes, axis=1)}, path)


def write_sample(path: Path) -> Path:
    characters = [chr(point) for point in range(0x3000)]
    properties = ("category", "bidirectional", "east_asian_width", "combining")
    columns = {name: list(map(getattr(unicodedata, name), characters)) for name in properties}
    pq.write_table(pa.table(columns), path)
    return path


def main(*arguments: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = arguments[0] if arguments else write_sample(Path(folder, "sample.parquet"))
        table = pq.read_table(source, columns=list(arguments[1:]) or None)
        export_encoder(table, Path(folder, "encoder.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "encoder.onnx"))

    frame = table.to_pandas()
    (codes,) = session.run(None, {name: frame[name].to_numpy() for name in frame})
    np.testing.assert_array_equal(codes, OrdinalEncoder().fit_transform(frame))
    print(f"{len(frame):,} rows of {frame.shape[1]} columns equal scikit-learn's OrdinalEncoder.")


if __name__ == "__main__":
    main(*sys.argv[1:])
