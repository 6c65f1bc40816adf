"""A named table is one thing before and after a file, and is swapped as a whole."""

import json
import pickle
import warnings
from functools import partial

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Model, Table, diff, load, lookup, rewrite, substitute
from spoxlite.errors import SpoxliteError
from tests.support import arg, assert_same

f32 = np.float32
LAYOUTS = ["encoder", "hashed", "sorted"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def month(seed, rows=40):
    rng = np.random.default_rng(seed)
    ids = rng.permutation(60)[:rows]
    return pd.DataFrame(
        {
            "id": ids.astype(np.int32),
            "code": [f"ü{each}" for each in ids],
            "price": rng.integers(3, size=rows).astype(f32),
            "visits": rng.integers(2, size=rows).astype(np.int16),
            "segment": rng.choice(["", "gold\0"], rows),
            "unread": 1,
        }
    )


def customers(frame, layout, key="id", **options):
    values = ["price", "visits", "segment", "unread"]
    options = {"name": "customers", "values": values} | options
    return Table.from_frame(frame, key=key, layout=layout, **options)


def scoring(table):
    """Reads the table in the main graph, a branch, a loop and a function."""
    x = arg(np.int64, "N")

    @spoxlite.function("Visits", domain="test")
    def visits(ids):
        return lookup(ids, table, default={"price": 0, "visits": 7, "segment": "", "unread": 0})[
            "visits"
        ]

    defaults = {"price": x.astype(f32), "visits": -1, "segment": "none", "unread": 0}
    row = lookup(x, table, default=defaults)
    (known,) = op.if_(
        op.shape(x)[0] > 1,
        then_branch=lambda: [table.contains(x)],
        else_branch=lambda: [table.contains(x + 1)],
    )
    (later,) = op.loop(
        2, None, [], body=lambda i, go: [go, lookup(x + i, table, default=defaults)["price"]]
    )
    outputs = {
        "price": spoxlite.named(row["price"], "base") * 2,
        "segment": row["segment"],
        "visits": visits(x) + visits((x + 2).astype(np.int32)),
        "known": known,
        "later": later,
    }
    return Model({"x": x}, outputs)


def assert_same_answers(a, b):
    for ids in (np.arange(60), [3], []):
        ours, theirs = (each.run({"x": np.array(ids, np.int64)}) for each in (a, b))
        assert_same(list(ours.values()), list(theirs.values()))


def called(model):
    x = arg(np.int64, "M")
    with spoxlite.scope("inner"):
        return Model({"x": x}, model(x))


def fold(node):
    return [output.value for output in node.outputs] if node.inputs else None


FORMS = {
    "as written": lambda m: m,
    "loaded": lambda m: load(m.build()),
    "loaded twice": lambda m: load(load(m.build()).build(opset=23)),
    "old opsets": lambda m: load(m.build(opset={"": 15, "ai.onnx.ml": 2})),
    "called": lambda m: load(called(load(m.build())).build()),
    "edited": lambda m: substitute(m := load(m.build()), {m.inputs["x"]: arg(np.int64, None)}),
    "folded": lambda m: rewrite(load(m.build()), fold),
    "pickled": lambda m: pickle.loads(pickle.dumps(load(m.build()))),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_refresh_is_the_model_written_with_the_new_table(layout, form):
    january, february = month(1), month(2, rows=55)
    model = form(scoring(customers(january, layout)))
    (name,) = model.tables
    columns = model.tables[name].columns()
    assert name == "customers" and {"id", "price", "visits", "segment"} <= set(columns)
    for label, array in columns.items():
        assert array.tolist() == january[label].tolist()
    assert (columns["id"].dtype, columns["visits"].dtype) == (np.int32, np.int16)
    for new_layout in LAYOUTS[:2] if layout == "hashed" else [layout]:
        new = customers(february, new_layout)
        refreshed = substitute(model, {model.tables[name]: new})
        assert refreshed.tables[name] is new
        again = load(refreshed.build(opset={"": 21, "ai.onnx.ml": 4}))
        assert_same_answers(again, scoring(new))
        assert len(again.tables[name]) == 55


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_export_and_its_refresh_keep_names_and_metadata(layout, tmp_path):
    model = scoring(customers(month(1), layout))
    model.export(tmp_path / "m.onnx", external_data=True, metadata={"owner": "pricing"})
    loaded = load(tmp_path / "m.onnx")
    assert loaded.options["metadata"] == {"owner": "pricing"}
    assert not diff(model.replace(metadata={"owner": "pricing"}), loaded)
    unnamed = customers(month(2), layout, name=None)
    substitute(loaded, {loaded.tables["customers"]: unnamed}).export(tmp_path / "m.onnx")
    again = load(tmp_path / "m.onnx")
    assert list(again.tables) == ["customers"] and "base" in again.values


KEYS = {
    "floats": (f32, [0.5, np.nan, -np.inf, -3]),
    "bools": (bool, [True, False]),
    "large": (np.uint64, np.uint64([2**64 - 1, 0])),
    "none": (np.int64, np.int64([])),
}
VALUES = [
    lambda n: np.arange(n, dtype=np.uint8),
    lambda n: np.arange(n * 4, dtype=np.float16).reshape(n, 2, 2),
    lambda n: np.arange(n).astype(str),
    lambda n: np.arange(n * 2).astype(str).reshape(n, 2),
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "keys"), KEYS.values(), ids=KEYS)
def test_columns_come_back_from_a_file_and_serve_new_lookups(dtype, keys, layout):
    x, keys = arg(dtype, "N"), np.array(keys, dtype)
    for make in VALUES:
        values = make(len(keys))
        default = "" if values.dtype.kind == "U" else 9
        table = Table(keys, values, name="t", layout=layout)
        loaded = load(spoxlite.build({"x": x}, {"y": lookup(x, table, default=default)})).tables[
            "t"
        ]
        for each in (table, loaded):
            assert list(each.columns()) == ["key", "value"]
            assert_same(list(each.columns().values()), [keys, values])
        assert_same(spoxlite.run(lookup(x, loaded, default=default), {x: keys}), values)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_a_composite_key_goes_by_column_name(layout):
    frame, code, ids = month(1), arg(str, "N"), arg(np.int64, "N")
    table = customers(frame, layout, key=["code", "id"], values="price")
    key = {"id": ids, "code": code}
    outputs = {"y": lookup(key, table, default=-1), "known": table.contains(key)}
    model, later = load(spoxlite.build(key, outputs)), month(2)
    if layout == "encoder":
        assert model.tables["customers"].columns()["code"].tolist() == frame["code"].tolist()
    else:
        with pytest.raises(SpoxliteError, match="exact=True"):
            model.tables["customers"].columns()
    asked = frame[["id", "code"]]
    again = lookup(key, model.tables["customers"], default=-1)
    assert_same(
        spoxlite.run(again, {ids: asked["id"], code: asked["code"]}), frame["price"].to_numpy()
    )
    new = customers(later, layout, key=["id", "code"], values="price")
    results = substitute(model, {model.tables["customers"]: new}).run(asked)
    joined = asked.merge(later, how="left")["price"]
    assert_same(list(results.values()), [joined.fillna(-1).to_numpy(), joined.notna().to_numpy()])
    with pytest.raises(SpoxliteError, match="x has 'id', but the key is 'code', 'id'"):
        table.contains({"id": ids})


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (lambda f: customers(f, "hashed", values=["price"]), "reads the column 'segment'"),
        (lambda f: customers(f.astype({"price": float}), "hashed"), "'price' was float32"),
        (lambda f: customers(f, "hashed", key="code"), "is 'id', but the new one's is 'code'"),
        (lambda f: customers(f.astype({"id": str}), "hashed"), "key 'id' was int32"),
        (lambda f: f, "replaced by a Table"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_by_name(new, words):
    model = load(scoring(customers(month(1), "hashed")).build())
    with pytest.raises(SpoxliteError, match=words):
        substitute(model, {model.tables["customers"]: new(month(2))})


def test_weights_of_another_size_and_half_a_refresh_are_refused():
    model, other = (load(scoring(customers(month(1, n), "hashed")).build()) for n in (40, 50))
    with pytest.raises(SpoxliteError, match=r"model\.tables"):
        substitute(model, {var: other.weights[name].value for name, var in model.weights.items()})
    table, prices = model.tables["customers"], model.weights["customers/values/price"]
    for edited in (
        substitute(model, {prices: prices.value * 2}),
        model.replace(outputs={**model.outputs, "all": prices}),
    ):
        with pytest.raises(SpoxliteError, match="still read the old table"):
            substitute(edited, {table: other.tables["customers"]})
    with pytest.warns(UserWarning, match="changed the nodes of the table 'customers'"):
        assert not load(substitute(model, {prices: prices.value * 2}).build()).tables
    with pytest.raises(SpoxliteError, match="does not read the table"):
        substitute(other, {table: table})


def test_two_tables_with_one_name_stay_apart():
    x, frames = arg(np.int64, "N"), [month(1), month(1).assign(price=f32(9))]
    models = [load(scoring(customers(frame, "hashed")).build()) for frame in frames]
    both = load(spoxlite.build({"x": x}, {f"y{n}": m(x)["price"] for n, m in enumerate(models)}))
    prices = [table.columns()["price"].tolist() for table in both.tables.values()]
    assert list(both.tables) == ["customers", "customers_2"]
    assert prices == [frame["price"].tolist() for frame in frames]


def zeroed(position, proto):
    weight = proto.graph.initializer[position]
    weight.raw_data = bytes(len(weight.raw_data))


def tampered_forms(proto):
    """The model with each node or weight of its table changed, or its notes damaged."""
    for position in range(len(proto.graph.node)):
        copy = onnx.ModelProto.FromString(proto.SerializeToString())
        node = copy.graph.node[position]
        if node.op_type == "Constant":
            old = onnx.numpy_helper.to_array(node.attribute[0].t)
            new = ~old if old.dtype == bool else old + 1
            node.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(np.asarray(new)))
        elif node.op_type in ("Add", "Mul"):
            node.op_type = "Sub"
        elif node.op_type == "LabelEncoder":
            node.attribute[-1].t.raw_data = node.attribute[-1].t.raw_data[::-1]
        else:
            continue
        yield copy
    changes = [partial(zeroed, position) for position in range(len(proto.graph.initializer))]
    changes += [
        lambda m: m.ClearField("metadata_props"),
        lambda m: setattr(m.graph.node[-1], "doc_string", ""),
        lambda m: setattr(m.graph.node[-1], "doc_string", m.graph.node[-1].doc_string[:-9]),
    ]
    text = proto.metadata_props[0].value
    for damaged in (
        "[]",
        "{",
        text.replace('"rows":40', '"rows":9'),
        text.replace(":1,", ":2,", 1),
    ):
        changes.append(lambda m, damaged=damaged: setattr(m.metadata_props[0], "value", damaged))
    for change in changes:
        copy = onnx.ModelProto.FromString(proto.SerializeToString())
        change(copy)
        yield copy


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_manifest_that_no_longer_fits_is_dropped(layout):
    x, table = arg(np.int64, "N"), customers(month(1), layout, values="price")
    proto = spoxlite.build({"x": x}, {"known": table.contains(x), "y": lookup(x, table, default=0)})
    assert json.loads(proto.metadata_props[0].value)["version"] == 1
    forms = list(tampered_forms(proto))
    assert len(forms) >= 10
    for changed in forms:
        with pytest.warns(UserWarning, match="manifest|another tool"):
            model = load(changed)
        assert not model.tables and not load(model.build()).tables


def test_onnxruntimes_optimizer_leaves_no_false_table(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "m.onnx")
    model = scoring(customers(month(1), "hashed"))
    onnxruntime.InferenceSession(model.build().SerializeToString(), options)
    with warnings.catch_warnings(record=True, action="always") as said:
        optimized = load(tmp_path / "m.onnx")
    assert len(said) == 1 and not optimized.tables
    assert_same_answers(optimized, model)


@pytest.mark.parametrize("key", ["id", "code", ["code", "id"]])
@pytest.mark.parametrize("seed", range(4))
def test_diff_counts_keys_as_pandas_does(seed, key):
    frames = month(seed), month(seed + 9, rows=20 + 10 * seed)
    layouts = LAYOUTS[seed % 2], LAYOUTS[seed // 2]
    xs = {k: arg(str if k == "code" else np.int64, "N") for k in np.atleast_1d(key).tolist()}
    protos = []
    for frame, layout in zip(frames, layouts, strict=True):
        defaults = {"price": 0, "visits": 0, "segment": "", "unread": 0}
        row = lookup(xs, customers(frame.assign(unread=len(protos)), layout, key), default=defaults)
        protos.append(
            spoxlite.build(xs, {"price": row["price"], "segment": row["segment"]}, opset=21)
        )
    joined = frames[0].merge(frames[1], on=key, how="outer", indicator=True)
    both = joined[joined["_merge"] == "both"]
    is_changed = (both["price_x"] != both["price_y"]) | (both["segment_x"] != both["segment_y"])
    found = diff(*protos)
    counts = found.tables["customers"]
    assert (counts.added, counts.removed, counts.changed) == (
        (joined["_merge"] == "right_only").sum(),
        (joined["_merge"] == "left_only").sum(),
        is_changed.sum(),
    )
    assert ("cannot show keys" in str(found)) == ("hashed" in layouts and key != "id")
    if layouts[0] == layouts[1]:
        assert len(found.differences) == 1


def test_diff_shows_samples_and_sees_defaults_but_not_the_order_of_rows():
    def model(entries, default=0.0):
        x = arg(str, "N")
        return Model({"x": x}, {"y": lookup(x, Table(entries, name="t"), default=default)})

    old = model({"a": 1.0, "b": np.nan, "c": 3.0})
    assert not diff(old, model({"c": 3.0, "b": np.nan, "a": 1.0}))
    assert str(diff(old, model({"b": np.nan, "c": 4.0, "d": 5.0}))).splitlines()[:4] == [
        "~ table 't': 1 added, 1 removed, 1 changed",
        "    + 'd'",
        "    - 'a'",
        "    ~ 'c': value 3.0 became 4.0",
    ]
    other = diff(old, model({"a": 1.0, "b": np.nan, "c": 3.0}, default=1.0))
    assert "default: 0.0 became 1.0" in str(other) and not other.tables["t"]


def refreshed(model, table):
    return load(substitute(model, {model.tables["t"]: table}).build())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("between", [{5: 1.0}, {}])
def test_no_table_decides_a_branch_for_good(between, layout):
    first = Table({0: 1.0, 5: 1.0}, name="t", layout=layout)
    branches = {"then_branch": lambda: [op.const(100)], "else_branch": lambda: [op.const(200)]}
    model = Model({}, {"y": op.if_(first.contains(op.const(0)), **branches)[0]})
    model = refreshed(model, Table(between, layout=layout))
    assert model.run()["y"] == 200
    assert refreshed(Model({}, model()), first).run()["y"] == 100


def test_the_levels_of_a_multiindex_go_by_name():
    frame = pd.DataFrame({"a": [1, 2], "b": [2, 1], "v": [5.0, 9.0]})
    xs = {name: arg(np.int64, "N") for name in "ab"}
    table = Table(frame.set_index(["a", "b"])["v"], name="t")
    model = refreshed(
        Model(xs, {"y": lookup(xs, table, default=0)}), Table(frame.set_index(["b", "a"])["v"])
    )
    assert model.run(frame[["a", "b"]])["y"].tolist() == [5, 9]


@pytest.mark.parametrize(("values", "default"), [(["a"], "007"), (f32([[1, 2]]), 3)])
def test_an_empty_table_keeps_the_types(values, default):
    x, table = arg(np.int64, "N"), Table([1], values, name="t")
    model = Model({"x": x}, {"y": lookup(x, table, default=default)})
    empty = refreshed(model, Table({}))
    assert_same(empty.run({"x": [1]})["y"], model.run({"x": [2]})["y"])
    assert not diff(model, refreshed(empty, table)).tables["t"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_keys_that_x_rounds_are_no_difference(layout):
    x, table = arg(f32, "N"), Table({0.1: 1.0, 0.2: 2.0}, name="t", layout=layout)
    model = Model({"x": x}, {"y": lookup(x, table, default=0)})
    assert not diff(model, model.build())


def test_hashed_strings_raise_the_opset_of_a_file():
    x = arg(str, "N")
    model = load(spoxlite.build({"x": x}, {"y": lookup(x, Table({"a": 1}, name="t"), default=0)}))
    assert refreshed(model, Table({"a": 2}, layout="hashed")).run({"x": ["a"]})["y"] == 2


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("read", ["x", "a"])
def test_a_lookup_that_no_output_needs_is_no_sign_of_another_tool(layout, read):
    def prices(a):
        frame = {"id": [1, 2], "a": a, "b": [7, 8]}
        return Table.from_frame(frame, key="id", name="prices", layout=layout)

    @spoxlite.function("Priced", domain="test")
    def priced(x):
        return -x, *lookup(x, prices([5, 6]), default=0).values()

    x = arg(np.int64, "N")
    proto = spoxlite.build({"x": x}, {"y": priced(x)["xab".index(read)]})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = load(proto)
        assert set(model.tables) == set(load(model.build()).tables)
    assert list(model.tables) == (["prices"] if read == "a" else [])
    if read == "a":
        assert model.tables["prices"].columns()["a"].tolist() == [5, 6]
        model = substitute(model, {model.tables["prices"]: prices([-1, -2])})
    assert model.run({"x": [1, 2]})["y"].tolist() == [-1, -2]
