"""Jobs that write one large label encoder, from the operator call to the closed file."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
import onnx
from onnx import helper

from benchmarks.builders import Builder
from benchmarks.job import OUTPUT, Work

ENTRIES = 15_000_000


def _lists(count: int = ENTRIES) -> dict[str, Any]:
    return {
        "keys_strings": [str(i) for i in range(count)],
        "values_floats": [float(i) for i in range(count)],
    }


def _table(kind: str) -> dict[str, Any]:
    """A LabelEncoder's attributes. The kind is a form of column, or a number of entries."""
    if kind.isdigit():
        return _lists(int(kind))
    table = _lists(1_000_000 if kind == "long" else ENTRIES)
    keys = table["keys_strings"]
    match kind:
        case "lists":
            return table
        case "int64":
            return {"keys_int64s": list(range(ENTRIES)), "values_strings": keys}
        case "non-ascii":
            return table | {"keys_strings": [f"é{key}語" for key in keys]}
        case "long":
            return table | {"keys_strings": [key.rjust(200, "x") for key in keys]}
        case "tensor":
            return {"keys_tensor": keys, "values_floats": table["values_floats"]}
    values = np.array(table["values_floats"], np.float32)
    return {"keys_strings": _column(kind, keys), "values_floats": values}


def _column(kind: str, keys: list[str]) -> Any:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    match kind:
        case "arrow":
            return pa.array(keys)
        case "polars":
            return pl.Series(keys)
        case "pandas":
            return pd.Series(keys, dtype="string[pyarrow]")
        case "pandas-object":
            return pd.Series(keys, dtype=object)
    return np.array(keys, kind.removeprefix("numpy-"))


def encoder(name: str, kind: str = "lists") -> Work:
    table, builder = _table(kind), Builder(name, 4 if kind == "tensor" else 3)
    x = builder.argument(np.int64 if "keys_int64s" in table else np.str_, "K")
    return lambda: (builder.write({"x": x}, {"y": builder.ml.label_encoder(x, **table)}), table)


def second_build() -> Work:
    table, builder = _lists(), Builder("build")
    x = builder.argument(np.str_, "K")
    graph = {"x": x}, {"y": builder.ml.label_encoder(x, **table)}
    builder.root.build(*graph)
    return lambda: builder.root.build(*graph)


def lookup() -> Work:
    (keys, values), builder = _lists().values(), Builder("export")
    x = builder.argument(np.str_, "K")
    return lambda: builder.write({"x": x}, {"y": builder.root.lookup(x, keys, values, default=-1)})


def shared_chain() -> Work:
    """String to float to string to float, on two ready attributes."""
    table, builder = _lists(), Builder("export")
    x, encode = builder.argument(np.str_, "K"), builder.ml.label_encoder

    def work() -> object:
        names = builder.root.attributes.AttrStrings(table["keys_strings"], "keys_strings")
        numbers = builder.root.attributes.AttrFloat32s(table["values_floats"], "values_floats")
        y = encode(x, keys_strings=names, values_floats=numbers)
        y = encode(y, keys_floats=numbers, values_strings=names)
        return builder.write({"x": x}, {"y": encode(y, keys_strings=names, values_floats=numbers)})

    return work


def floor(kind: str = "lists") -> Work:
    """Join the strings, pack the numbers, and write as many bytes as the model has."""
    table = _table(kind)
    builder = Builder("export", 4)
    x = builder.argument(np.int64 if "keys_int64s" in table else np.str_, "K")
    builder.write({"x": x}, {"y": builder.ml.label_encoder(x, **table)})
    size = OUTPUT.stat().st_size
    OUTPUT.unlink()

    def packed(column: list[Any]) -> bytes:
        if isinstance(column[0], str):
            return "..".join(column).encode()
        return struct.Struct(f"{len(column)}{'q' if type(column[0]) is int else 'f'}").pack(*column)

    def work() -> None:
        parts = [memoryview(packed(column)) for column in table.values()]
        with OUTPUT.open("wb") as file:
            while file.tell() < size:
                file.writelines(part[: size - file.tell()] for part in parts)

    return work


def onnx_helper() -> Work:
    table = _lists()

    def work() -> object:
        node = helper.make_node("LabelEncoder", ["x"], ["y"], domain="ai.onnx.ml", **table)
        x = helper.make_tensor_value_info("x", onnx.TensorProto.STRING, ["K"])
        y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["K"])
        graph = helper.make_graph([node], "main", [x], [y])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("ai.onnx.ml", 3)])
        onnx.save(model, OUTPUT)
        return node, graph, model

    return work


def onnx_ir() -> Work:
    import onnx_ir as ir

    keys, values = _lists().values()

    def work() -> object:
        x = ir.val("x", ir.DataType.STRING, ["K"])
        y = ir.val("y", ir.DataType.FLOAT, ["K"])
        table = [ir.AttrStrings("keys_strings", keys), ir.AttrFloat32s("values_floats", values)]
        node = ir.Node("ai.onnx.ml", "LabelEncoder", [x], table, outputs=[y])
        graph = ir.Graph([x], [y], nodes=[node], opset_imports={"ai.onnx.ml": 3}, name="main")
        ir.save(ir.Model(graph, ir_version=8), OUTPUT)
        return graph

    return work


def trees(name: str) -> Work:
    """A TreeEnsemble of a million nodes, in trees that are chains of a hundred."""
    count, builder = 1_000_000, Builder(name, 5)
    x, index, random = (
        builder.argument(np.float32, "N", 50),
        np.arange(count),
        np.random.default_rng(0),
    )
    is_last = index % 100 == 99
    table = {
        "leaf_targetids": [0] * (count + 1),
        "leaf_weights": random.random(count + 1, np.float32),
        "nodes_falseleafs": is_last.astype(int).tolist(),
        "nodes_falsenodeids": (index + 1).tolist(),
        "nodes_featureids": (index % 50).tolist(),
        "nodes_modes": np.zeros(count, np.uint8),
        "nodes_splits": random.random(count, np.float32),
        "nodes_trueleafs": [1] * count,
        "nodes_truenodeids": index.tolist(),
        "tree_roots": index[::100].tolist(),
    }
    return lambda: builder.write({"x": x}, {"y": builder.ml.tree_ensemble(x, n_targets=1, **table)})
