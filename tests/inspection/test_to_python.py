"""What `to_python` writes, and that running it gives the same model."""

import ast
import runpy
import warnings

import ml_dtypes
import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v17 as op
import spoxlite.opset.ai.onnx.v21 as op21
import spoxlite.opset.com.microsoft.v1 as ms
from spoxlite import Model, Table, Tensor
from spoxlite.attributes import AttrFloat32s
from spoxlite.errors import InferenceError
from tests.support import (
    arg,
    assert_same,
    needs_recent,
    nodes_of,
    op_types,
    opsets,
    parse,
    run_model,
)

ROWS = np.linspace(-2, 2, 6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def again(tmp_path):
    """Writes a graph, and gives the program's text and its model."""

    def write_and_run(graph):
        path = tmp_path / "net.py"
        spoxlite.to_python(graph, path)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return path.read_text("utf-8"), runpy.run_path(str(path))["model"]

    return write_and_run


def assert_same_results(new, old, **feeds):
    before = old.build() if isinstance(old, Model) else old
    assert_same(run_model(new.build(), **feeds), run_model(before, **feeds), 0, 0)


def files_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_small_model_reads_as_if_written_by_hand(again, tmp_path):
    proto = parse("""
        net (float[N, 3] x) => (float[N, 3] y) <float[3] bias = {0.1, -0.0, 1e-5}> {
            shifted = Add(x, bias)
            hidden = LeakyRelu<alpha = 0.2>(shifted)
            half = Constant<value = float {0.5}>()
            scaled = Mul(hidden, half)
            wide = Cast<to = 11>(scaled)
            soft = Softmax<axis = -1>(wide)
            y = Cast<to = 1>(soft)
        }""")
    text, model = again(proto)
    for line in [
        "import spoxlite.opset.ai.onnx.v17 as op",
        'x = spoxlite.argument(Tensor(np.float32, ("N", 3)))',
        'bias = spoxlite.initializer([0.1, -0.0, 1e-05], np.float32, name="bias")',
        "hidden = op.leaky_relu(shifted, alpha=0.2)",
        "scaled = op.mul(hidden, 0.5)",
        "wide = op.cast(scaled, to=np.float64)",
        "soft = op.softmax(wide)",
    ]:
        assert line in text.splitlines()
    assert files_in(tmp_path) == ["net.py"]
    assert_same_results(model, proto, x=ROWS)


def test_vars_in_any_form_are_taken(again):
    x = spoxlite.named(arg(np.float32, "N", 3), "x")
    forms = [(x * 2, "output0"), ([x * 2], "output0"), ({"twice": x * 2}, "twice")]
    for graph, name in forms:
        assert_same(again(graph)[1].run({"x": ROWS})[name], ROWS * 2)


def test_a_literal_that_would_get_another_dtype_is_a_const(again):
    x = arg(np.float32, 2, 3)
    outputs = {"y": op.gather(x, op.const([1], np.int32)), "z": op.pow(x, op.const(2.0))}
    outputs["c"] = op.add(op.const(1, np.int8), op.const(2, np.int8))
    old = Model({"x": x}, outputs)
    text, model = again(old)
    assert "op.gather(x, op.const([1], np.int32))" in text
    assert not spoxlite.diff(model, old)


DTYPES = [np.float16, np.float32, np.float64, np.complex64, np.uint64, np.int8, bool]
DTYPES += [ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


@pytest.mark.parametrize("dtype", DTYPES)
def test_weights_keep_every_bit(again, dtype):
    size, rng = np.dtype(dtype).itemsize, np.random.default_rng(0)
    top = {bool: 2, ml_dtypes.int4: 8}.get(dtype, 256)
    arrays = [rng.integers(0, top, n * size, np.uint8).view(dtype) for n in (1, 0, 9, 60, 3000)]
    arrays += [arrays[0].reshape(()), np.empty((0, 3), dtype)]
    if "float" in np.dtype(dtype).name:
        arrays.append(np.array([np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.1]).astype(dtype))
    weights = [spoxlite.initializer(array, name=f"w{n}") for n, array in enumerate(arrays)]
    stored = again(weights)[1].build().graph.initializer
    found = {each.name: numpy_helper.to_array(each) for each in stored}
    assert len(found) == len(arrays)
    for n, array in enumerate(arrays):
        new = found[f"w{n}"]
        assert (new.dtype, new.shape, new.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_the_interface_and_the_options_are_kept(again):
    x, unused = arg(np.float32, "N", 3), arg(str, None)
    scale = spoxlite.argument(Tensor(np.float32, ()), default=2.5)
    big = spoxlite.argument(Tensor(np.float32, (400,)), default=np.arange(400))
    unlisted = spoxlite.argument(Tensor(np.float32, ()), default=7)
    count = spoxlite.argument(Tensor(np.int64, ("N",)), missing=-1)
    y = spoxlite.named(x * scale, "scaled") + unlisted + op.reduce_max(big)
    inputs = {"unused": unused, "x": x, "scale": scale, "big": big, "count": count}
    options = {"opset": 19, "doc": "A doc.", "metadata": {"a": "b"}, "model_version": 3}
    old = Model(inputs, {"y": y, "x": x, "y again": y, "n": count}, name="net", **options)
    model = again(old)[1]
    assert not spoxlite.diff(model, old)
    assert "scaled" in model.values
    results = model.run({"x": ROWS, "count": [None, 2]})
    assert_same([results["y"], results["n"]], [ROWS * 2.5 + 406, np.array([-1, 2])])


def test_a_model_that_is_cut_starts_at_its_inputs(again):
    middle = op.exp(arg(np.float32, "N", 3))
    text, model = again(Model({"middle": middle}, {"y": -middle}))
    assert "exp" not in text
    assert_same(model.run({"middle": ROWS})["y"], -ROWS)


def test_stated_and_declared_shapes_are_kept(again):
    x, shape = arg(np.float32, 2, 3), arg(np.int64, None)
    y = op.relu(spoxlite.assume(op.reshape(x, shape), Tensor(np.float32, (3, "K"))))
    old = Model({"x": x, "shape": shape}, {"y": y})
    for graph in (old, old.build()):
        model = again(graph)[1]
        assert model.outputs["y"].shape == (3, "K")
        assert_same_results(model, old, x=ROWS, shape=np.array([3, 2]))


def test_a_wrong_declared_length_is_not_taken_for_true(again):
    proto = parse("""
        net (float[N] x) => (float[5] y, int64[1] n) { y = Relu(x) n = Shape(y) }""")
    assert again(proto)[1].run({"x": [1, 2]})["n"].tolist() == [2]


def test_old_operators_are_converted_up_and_the_opset_kept(again):
    proto = parse("""<ir_version: 6, opset_import: ["": 10]>
        net (float[2, 3] x) => (float[1, 2, 3] y) {
            clipped = Clip<min = -1.0, max = 0.5>(x)
            wide = Unsqueeze<axes = [0]>(clipped)
            y = Softmax(wide)
        }""")
    text, model = again(proto)
    assert "clipped = op.clip(x, -1.0, 0.5)" in text
    assert opsets(model.build()) == {"": 10}
    assert_same_results(model, proto, x=ROWS)


def test_operators_of_several_versions_and_domains(again):
    x = arg(np.float32, "N", 3)
    y = op21.gelu(op.reduce_max(x, axes=[1]), approximate="tanh")
    parts = op.split(x, outputs_count=3, axis=1)
    outputs = {"y": ms.quick_gelu(ml.scaler(y, scale=[0.1], offset=[1])), "part": parts[1]}
    outputs["pairs"] = ml.zip_map(x, classlabels_strings=["a", "b", "c"])
    outputs["maybe"] = op.optional(op.sequence_construct([x, x]))
    outputs["top"] = op.top_k(x, [2])[1]
    for opset in (None, 17):
        old = Model({"x": x}, outputs, opset=opset)
        text, model = again(old)
        assert "ms.quick_gelu(" in text
        assert "_, top = op.top_k(x, [2])" in text
        assert opsets(model.build()) == opsets(old.build())
        assert_same_results(model, old, x=ROWS)


def test_a_sparse_constant(again):
    values = numpy_helper.from_array(np.array([5, 6], np.float32))
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([1, 4])), [2, 3])
    model = again(op.constant(sparse_value=sparse) + 1)[1]
    assert model.run()["output0"].tolist() == [[1, 6, 1], [1, 7, 1]]


def test_each_node_stays_in_or_out_of_its_loop(again):
    once = op.random_uniform(shape=[1])

    def step(i, onward, total):
        return [onward, total + op.cast(i, to=np.float32), once + 0, op.random_uniform(shape=[1])]

    old = spoxlite.as_model(op.loop(4, None, [np.zeros(1, np.float32)], body=step))
    for graph in (old, old.build()):
        total, outside, inside = again(graph)[1].run().values()
        assert (total.tolist(), len(np.unique(outside)), len(np.unique(inside))) == ([6], 1, 4)


def test_work_for_one_branch_is_written_in_it(again):
    x, flag = arg(np.float32, 2, 3), arg(bool)
    shared, only = op.abs(x), op.exp(x)
    (y,) = op.if_(flag, then_branch=lambda: [only + shared], else_branch=lambda: [shared])
    old = Model({"x": x, "flag": flag}, {"y": y})
    text, model = again(old)
    assert "\n    exp = op.exp(x)\n" in text
    assert "\nabs_ = op.abs(x)\n" in text
    for flag in (True, False):
        assert_same_results(model, old, x=ROWS, flag=np.array(flag))


def test_loops_that_grow_scan_and_map(again):
    x = arg(np.float32, 2, 3)

    def grow(i, onward, rows):
        (sums,) = op.scan([rows], body=lambda row: [row + x[0]], num_scan_inputs=1)
        return [onward, op.concat([rows, sums], axis=0)]

    (grown,) = op.loop(2, True, [x], body=grow)
    (mapped,) = op.sequence_map(op.sequence_construct([x, grown]), body=lambda each: [each * 2])
    old = Model({"x": x}, {"grown": grown, "mapped": mapped})
    for graph in (old, old.build()):
        assert_same_results(again(graph)[1], old, x=ROWS)


@needs_recent("onnxruntime does not finish loading deeply nested subgraphs")
def test_the_deepest_nesting_and_long_chains(again):
    x, flag = arg(np.float32, 2, 3), arg(bool)

    def nest(depth):
        if depth == 0:
            return [x + 1]
        return op.if_(flag, then_branch=lambda: nest(depth - 1), else_branch=lambda: [x])

    chain = x
    for _ in range(60):
        (chain,) = op.if_(flag, then_branch=lambda c=chain: [c + 1], else_branch=lambda: [x])
    for _ in range(1100):
        chain = op.neg(chain)
    old = Model({"x": x, "flag": flag}, {"deep": nest(30)[0], "chain": chain})
    assert_same_results(again(old)[1], old, x=ROWS, flag=np.array(True))


def test_functions_stay_functions(again):
    weight = spoxlite.initializer(np.arange(3, dtype=np.float32), name="w")

    @spoxlite.function("Leaky", domain="com.example")
    def leaky(x, *, slope: float, axes: list[int] | None = None):
        return op.reduce_max(op.leaky_relu(x, alpha=slope), axes=axes) + 1

    @spoxlite.function("Outer", domain="com.example")
    def outer(x, *, slope: float):
        return leaky(x * weight, slope=slope, axes=[1]), -x

    x = arg(np.float32, 2, 3)
    a, b = outer(x, slope=0.1)
    other = leaky(x.astype(np.float64), slope=0.5)
    old = Model({"x": x}, {"a": a, "b": b, "c": outer(b, slope=0.3)[0], "d": other})
    text, model = again(old)
    assert text.count('@spoxlite.function("Outer"') == 1
    assert "alpha=slope" in text
    assert {"Leaky", "Outer"} <= {each.name for each in model.build().functions}
    assert_same_results(model, old, x=ROWS)


def test_custom_operators_keep_their_attributes_and_outputs(again):
    typ = Tensor(np.float32, ("N", 3))
    custom = spoxlite.custom_op(
        "My Op", domain="a'b", version=2, output_types=[typ, None, typ, typ], optional_outputs=[3]
    )
    attributes = {"lambda": 0.1, "a b": [1, 2], "self": b"\xff", "ﬁ": "x", "fi": np.eye(2)}
    attributes |= {"none": AttrFloat32s([], "none"), "type": typ, "many": list(range(5000))}
    attributes |= {"graph": parse("g (float x) => (float y) { y = Neg(x) }").graph}
    attributes |= {"callee": [np.eye(1)], "__debug__": np.dtype(np.int8), "types": [typ]}
    x = spoxlite.argument(typ)
    old = Model({"x": x}, {"y": custom(x, None, 2.0, **attributes)[0]})
    for graph in (old, old.build()):
        new, was = (each.build().graph.node[-1] for each in (again(graph)[1], old))
        # A graph that was loaded is written anew, with a name for itself and for each node.
        for node in (new, was) if graph is not old else ():
            (inner,) = (each.g for each in node.attribute if each.name == "graph")
            assert op_types(inner) == ["Neg"]
            inner.Clear()
        assert (new.op_type, new.domain) == (was.op_type, was.domain)
        assert {a.name: a for a in new.attribute} == {a.name: a for a in was.attribute}
        assert [bool(name) for name in (*new.input, *new.output)] == [1, 0, 1, 1, 0, 1]


def test_unknown_operators_with_unknown_types_and_subgraphs(again):
    proto = parse("""<ir_version: 8, opset_import: ["": 17, "my": 1]>
        net (float[2] x) => (float[2] y) {
            a = my.First(x)
            b = Relu(a)
            y = my.Second<step = g (float[2] p) => (float[2] q) { q = Neg(p) }>(b)
        }""")
    new = again(proto)[1].build()
    assert [node.op_type for node in nodes_of(new.graph)] == ["First", "Relu", "Second", "Neg"]
    step, was = (each.graph.node[-1].attribute[0].g for each in (new, proto))
    assert (step.input, step.output) == (was.input, was.output)


def test_a_node_that_cannot_be_typed_is_named(tmp_path):
    proto = parse("net (float[2] a, float[3] b) => (float[2] y) { y = Add(a, b) }")
    with pytest.raises(InferenceError, match="to_python: The node 'y' cannot be written"):
        spoxlite.to_python(proto, tmp_path / "net.py")
    assert files_in(tmp_path) == []


def test_long_attributes_and_constants_go_to_the_side_file(again, tmp_path):
    x, keys = arg(str, "N"), [f"key {n}" for n in range(20_000)]
    number = ml.label_encoder(x, keys_strings=keys, values_int64s=range(20_000), default_int64=0)
    old = Model({"x": x}, {"y": op.gather(op.const(keys[::-1]), number)})
    text, model = again(old)
    assert len(text) < 1200
    assert files_in(tmp_path) == ["net.py", "net.weights.onnx"]
    assert model.run({"x": ["key 1", "?"]})["y"].tolist() == ["key 19998", "key 19999"]
    assert op_types(model.build().graph) == op_types(old.build().graph)


@pytest.mark.parametrize("rows", [3, 500])
@pytest.mark.parametrize("layout", ["encoder", "hashed", "sorted"])
def test_a_named_table_is_one_lookup(again, tmp_path, layout, rows):
    keys = [n * 7 if layout == "sorted" else f"k{n}" for n in range(rows)]
    table = Table(keys, [n / 10 for n in range(rows)], name="prices", layout=layout)
    x, fallback = arg(type(keys[0]), "N"), arg(np.float32)
    outputs = {"price": spoxlite.lookup(x, table, default=-1), "known": table.contains(x)}
    outputs["or else"] = spoxlite.lookup(x, table, default=fallback)
    old = Model({"x": x, "fallback": fallback}, outputs)
    feeds = {"x": np.array([keys[2], keys[1] * 9]), "fallback": np.float32(5)}
    for graph in (old, old.build()):
        text, model = again(graph)
        assert (text.count("spoxlite.lookup("), text.count(".contains(")) == (2, 1)
        assert "op." not in text
        assert model.tables["prices"].options == table.options
        assert_same_results(model, old, **feeds)
        assert (len(files_in(tmp_path)) == 1) == (rows == 3 and layout != "hashed")


@pytest.mark.parametrize("rows", [3, 500])
def test_tables_of_frames_times_and_intervals(again, rows):
    n = np.arange(rows)
    frame = {"shop": (n % 2).astype(np.int32), "day": n.astype("datetime64[D]"), 'a"\n': n / 3}
    frame |= {"label": n.astype(str), "unread": n > 1, "row": np.stack([n, n], 1)}
    joined = Table.from_frame(frame, key=["shop", "day"], name="joined")
    latest = Table.from_frame(
        frame, key="shop", asof="day", values="label", tolerance=pd.Timedelta(days=1), name="t"
    )
    bands = Table(pd.IntervalIndex.from_breaks(np.arange(rows + 1)), n * 2, name="t")
    shop, day = arg(np.int32, "N"), arg(np.int64, "N")
    defaults = {'a"\n': np.nan, "label": "?", "unread": False, "row": [-1, -2]}
    outputs = spoxlite.lookup([shop, day], joined, default=defaults)
    del outputs["unread"]
    outputs["latest"] = spoxlite.lookup([shop, day], latest, default="")
    outputs["band"] = spoxlite.lookup(shop, bands, default=-1)
    outputs["in"] = Table([1, 5], name="set").contains(shop)
    old = Model({"shop": shop, "day": day}, outputs)
    feeds = {"shop": np.array([0, 1, 1], np.int32), "day": np.array([2, 2, 1]) * 86_400_000_000}
    for graph in (old, old.build()):
        text, model = again(graph)
        assert text.count("spoxlite.lookup(") == 3
        assert model.tables.keys() == old.tables.keys()
        assert_same_results(model, old, **feeds)


def test_a_lookup_in_a_function_and_a_loop(again):
    table = Table(range(300), np.arange(300) * 2, name="double", layout="hashed")

    @spoxlite.function("Double", domain="com.example")
    def double(x):
        return spoxlite.lookup(x, table, default=0)

    def step(i, onward, x):
        return [onward, spoxlite.lookup(double(x), table, default=x)]

    x = arg(np.int64, "N")
    model = again(Model({"x": x}, {"y": op.loop(2, None, [x], body=step)[0]}))[1]
    assert model.run({"x": [1, 3]})["y"].tolist() == [16, 48]
    assert model.run({"x": np.zeros(0, np.int64)})["y"].tolist() == []


ODD = ['"""', "'''", "'\"", "\\", "a\nraise SystemExit", "\rraise SystemExit", "\f", "\0", "1", "_"]
ODD += ["# coding: utf-7", "\u202e", "\u2028x", "class", "op", "np", "model", "spoxlite", "str"]
ODD += ["ﬁ", "fi", "x" * 3000, "価格", "²", "None", "Tensor", "stored", "__debug__", "{x}", "é"]


def test_text_stays_text(again):
    names, nodes = ["x", *ODD], []
    for before, name in zip(names, ODD, strict=False):
        nodes.append(helper.make_node("Add", [before, f"w{name}"], [name], name, doc_string=name))
    weights = [numpy_helper.from_array(np.float32(n), f"w{name}") for n, name in enumerate(ODD)]
    weights.append(helper.make_tensor("texts", TensorProto.STRING, [len(ODD)], ODD))
    nodes.append(helper.make_node("Identity", ["texts"], ["all"]))
    x, *infos = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [ODD[4]]) for n in names)
    infos.append(helper.make_tensor_value_info("all", TensorProto.STRING, [len(ODD)]))
    graph = helper.make_graph(nodes, ODD[0], [x], infos, weights)
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    proto.doc_string = "\n".join(ODD)
    helper.set_model_props(proto, {text: text for text in ODD})
    text, model = again(proto)
    assert all(line.isprintable() for line in text.split("\n"))
    assert not any(isinstance(each, ast.Raise) for each in ast.walk(ast.parse(text)))
    new = model.build()
    assert (new.doc_string, new.metadata_props) == (proto.doc_string, proto.metadata_props)
    assert (new.graph.input, new.graph.output) == (graph.input, graph.output)
    assert {each.name for each in new.graph.initializer} == {each.name for each in weights}
    assert_same_results(model, proto, x=ROWS[0])


def test_bytes_that_are_no_utf8(again):
    proto = parse("""
        net (float[2] xQQ) => (float[2] y, string[1] s) {
            hQQ = Relu(xQQ)
            y = Neg(hQQ)
            s = Constant<value = string[1] {"QQ"}>()
        }""")
    proto.doc_string = proto.graph.node[0].doc_string = "QQ"
    model = again(proto.SerializeToString().replace(b"QQ", b"\xff\xfe"))[1]
    (constant,) = (node for node in model.build().graph.node if node.op_type == "Constant")
    assert constant.attribute[0].t.string_data == [b"\xff\xfe"]
    assert len(model.inputs) == 1
    onnx.checker.check_model(model.build())


def test_an_output_that_a_file_lists_twice_keeps_its_places(again):
    proto = parse("net (float[3] x) => (float[3] y, float[3] x, float[3] y) { y = Neg(x) }")
    model = again(proto)[1]
    assert [each.name for each in model.build().graph.output] == ["y", "x", "y"]
    assert_same(model.run({"x": ROWS[0]})["y"], -ROWS[0])
    assert_same_results(model, proto, x=ROWS[0])


def test_a_file_without_ranks_can_still_be_built(again):
    proto = parse("net (float[] x) => (float[] y) { y = Neg(x) }")
    text, model = again(proto)
    assert "allow_unknown_ranks=True" in text
    assert_same_results(model, proto, x=ROWS)


def test_attributes_that_the_runtime_passes_over(again):
    proto = parse("""
        net (float[2, 3] x) => (float[1, 2, 3] y) <float[3] s = {1, 2, 3}, int64[1] a = {0}> {
            normal = LayerNormalization<extra = 1>(x, s)
            wide = Unsqueeze<__note = "a">(normal, a)
            y = MaxPool<kernel_shape = [1], auto_pad = "">(wide)
        }""")
    assert_same_results(again(proto)[1], proto, x=ROWS)


def test_a_branch_that_cannot_be_typed_and_is_never_taken_is_left_out(again):
    x = arg(np.float32, 2, 3)
    proto = parse("""
        net (float[2, 3] x) => (float[2, 3] y) <bool no = {0}, float[5] five = {1, 2, 3, 4, 5}> {
            y = If(no) <
                then_branch = a () => (float[2, 3] wrong) { wrong = Add(x, five) },
                else_branch = b () => (float[2, 3] right) { right = Neg(x) }>
        }""")
    assert_same(spoxlite.run(again(proto)[1](x)["y"], {x: ROWS}), -ROWS)


def test_many_outputs_and_long_names_stay_within_the_width(again):
    x = arg(np.float32, 40)
    parts = op.split(x, outputs_count=40)
    weight = spoxlite.initializer(np.ones((400, 40), np.float32), name="layer.weight." * 6)
    old = Model({"x": x}, {"y": weight @ op.concat(parts[::-1], axis=0)})
    text, model = again(old)
    assert max(map(len, text.splitlines())) <= 100
    assert_same_results(model, old, x=np.arange(40, dtype=np.float32))


def test_an_empty_table(again):
    x, table = arg(str, "N"), Table([], [], name="none")
    model = again({"y": spoxlite.lookup(x, table, default=np.float32(2))})[1]
    assert_same(model.run({"input": ["a"]})["y"], np.array([2], np.float32))
