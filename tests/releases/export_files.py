"""Export a tiny model for each kind of thing that a file can hold. record.py calls it.

It runs with each release, and writes what that release can.
"""

import importlib

import numpy as np

import spoxlite
import spoxlite.opset.ai.onnx.ml.v4 as ml
import spoxlite.opset.ai.onnx.v21 as op

x = spoxlite.argument(spoxlite.Tensor(np.float32, ("N", 3)))
city = spoxlite.argument(spoxlite.Tensor(str, ("N",)))
weight = np.linspace(-1, 1, 300, dtype=np.float32).reshape(3, 100)


@spoxlite.function("Leaky", domain="demo")
def leaky(value, *, slope: float):
    return op.leaky_relu(value, alpha=slope)


def flow():
    (chosen,) = op.if_(
        op.reduce_sum(x, keepdims=0) > 0, then_branch=lambda: [x * 2], else_branch=lambda: [-x]
    )
    total, steps = op.loop(
        op.const(3), v_initial=[chosen], body=lambda i, go, y: [go, y + x, op.reduce_max(y)]
    )
    return {"total": total, "steps": steps}


def joined(layout, **options):
    frame = {"city": ["Oslo", "Łódź", *map(str, range(200))], "rate": np.arange(202.0)}
    frame["country"] = ["Norge", "Polska", *["?"] * 200]
    table = spoxlite.Table.from_frame(frame, key="city", name="cities", layout=layout, **options)
    row = spoxlite.lookup(city, table, default={"rate": -1, "country": ""})
    return row | {"known": table.contains(city)}


def ordered():
    frame = {"city": ["Oslo", "Oslo", "Łódź"], "since": [-1.0, 0.0, 0.5], "tax": [1, 2, 3]}
    taxes = spoxlite.Table.from_frame(frame, key="city", asof="since", name="taxes")
    bands = spoxlite.Table(np.float32([1, 2, 4]), [5, 6, 7], name="bands", layout="sorted")
    band = spoxlite.lookup(x, bands, default=0)
    return spoxlite.lookup([city, x[:, 0]], taxes, default=0) | {"band": band}


def weighted_flow():
    """Large tensors in a subgraph, and in a function."""

    @spoxlite.function("Project", domain="demo")
    def project(value):
        return value @ op.const(weight * 2)

    (y,) = op.if_(
        op.reduce_sum(x, keepdims=0) > 0,
        then_branch=lambda: [x @ spoxlite.initializer(weight) + project(x)],
        else_branch=lambda: [x @ op.const(-weight)],
    )
    return {"y": y}


def since_0_2():
    ms = importlib.import_module("spoxlite.opset.com.microsoft.v1")
    frame = {"city": ["Oslo", "Łódź", "Rome"], "size": [0, 1, 7], "rate": [1.5, 2.5, 3.5]}
    frame["country"] = ["Norge", "Polska", "Italia"]
    table = spoxlite.Table.from_frame(frame, key=["city", "size"], name="pairs", layout="hashed")
    row = spoxlite.lookup(
        [city, x[:, 0].astype(np.int64)], table, default={"rate": 0, "country": ""}
    )
    curves = {
        "bin": spoxlite.searchsorted(np.float32([0, 1, 2.5]), x),
        "y": ms.gelu(
            spoxlite.named(spoxlite.interp(x, [-1, 0, 3], [0, 2, 1]), "level").astype("f4")
        ),
    }
    return {
        "composite": (row, {}),
        "curves": (curves, {"model_version": 7, "value_info": True}),
    }


def since_0_3():
    features = {
        "length": spoxlite.text.length(spoxlite.text.upper(city)),
        "year": spoxlite.dates.year((x * 1e15).astype(np.int64)),
    }
    return {
        "cities_hashed": (joined("hashed"), {"external_data": True}),
        "cities_encoder": (joined("encoder"), {}),
        "cities_exact": (joined("hashed", exact=True), {"external_data": True}),
        "asof": (ordered(), {}),
        "features": (features, {}),
    }


def main(folder):
    dense = {"y": op.softmax(x @ spoxlite.initializer(weight, name="w") + op.const(weight[0]))}
    tables = {
        "rate": spoxlite.lookup(city, {"Oslo": 30.1, "Łódź": 8.5}, default=12.0),
        "code": ml.label_encoder(city, keys_strings=["Oslo"], values_int64s=[7]),
        "country": spoxlite.lookup(city, {"Oslo": "Norge", "Lima": "Perú"}, default=""),
    }
    with spoxlite.scope("head"):
        calls = {"y": leaky(leaky(x, slope=0.1), slope=0.5)}
    models = {
        "dense": (dense, {"doc": "A layer.", "metadata": {"owner": "tests"}}),
        "external": (dense, {"external_data": True}),
        "converted": (dense, {"opset": 11}),
        "tables": (tables, {}),
        "flow": (flow(), {}),
        "functions": (calls, {}),
        "external_flow": (weighted_flow(), {"external_data": True}),
    }
    release = tuple(map(int, spoxlite.__version__.split(".")[:2]))
    if release >= (0, 2):
        models |= since_0_2()
    if release >= (0, 3):
        models |= since_0_3()
    for name, (outputs, options) in models.items():
        spoxlite.export({"x": x, "city": city}, outputs, folder / f"{name}.onnx", **options)
