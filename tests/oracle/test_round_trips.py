"""A model that is loaded and written again is as valid as it was, and gives what it gave."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import helper

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite.errors import OpsetError
from tests.oracle.oddities import ODDITIES
from tests.oracle.recipes import RANDOM, RECIPES
from tests.oracle.trials import depths, feeds_of, has_halves, model_of, truths
from tests.support import arg, assert_enough, assert_same, needs_recent, parse, session

pytestmark = needs_recent("the models are those that onnxruntime 1.32 runs")
f32 = np.float32


def validity(model):
    """How many of onnx's two checks the model passes."""
    for passed, is_full in enumerate((False, True)):
        try:
            onnx.checker.check_model(model, full_check=is_full)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            return passed
    return 2


def results_of(model, feeds):
    return session(model, optimize=False).run(None, feeds)


def round_trips(original, feeds, truth, opsets, tolerance=1e-4):
    """Compare the model at its own opset and at these. Gives a word for each comparison."""
    model, as_valid_as = spoxlite.load(original), validity(original)
    for options in ({}, *({"opset": opset} for opset in opsets)):
        try:
            written = model.build(**options)
        except OpsetError:
            assert options
            continue
        assert validity(written) >= as_valid_as, options
        assert [o.name for o in written.graph.output] == [o.name for o in original.graph.output]
        try:
            results = results_of(written, feeds)
        except Exception as error:
            assert options and "NOT_IMPLEMENTED" in str(error), (options, error)
            continue
        assert_same(results, truth, tolerance, tolerance)
        yield "converted" if options else "as_found"


# Any operator, written in odd ways


def _is_ordinary(d, drawn):
    """onnxruntime's own versions of an operator disagree on extreme numbers and empty axes."""
    arrays = [data for data in drawn.inputs if isinstance(data, np.ndarray)]
    is_empty_top = drawn.op.name == "TopK" and 0 in np.ravel(arrays[1:])
    return not (d.is_wild or has_halves(drawn) or is_empty_top) and all(a.size for a in arrays)


def _declared(drawn, truth):
    model = model_of(drawn)
    for output, result in zip(model.graph.output, truth, strict=True):
        if isinstance(result, np.ndarray):
            code = helper.np_dtype_to_tensor_dtype(result.dtype)
            output.type.CopyFrom(helper.make_tensor_type_proto(code, [None] * result.ndim))
    return model


@pytest.mark.parametrize("part", range(4))
@depths(quick=2, deep=20)
def test_a_drawn_node_that_is_written_oddly(part, count):
    compared, names = Counter(), [name for name in sorted(RECIPES) if not name.startswith(RANDOM)]
    for name in names[part::4]:
        for d, drawn, plain_truth in truths(name, count, only=_is_ordinary):
            model, feeds = _declared(drawn, plain_truth), feeds_of(drawn)
            changes = d.sample(ODDITIES, d.randint(1, 4))
            for change in changes:
                change(d, model, feeds)
            try:
                truth = results_of(model, feeds)
            except Exception:
                continue
            applied = [change.__name__ for change in changes]
            try:
                compared.update(round_trips(model, feeds, truth, d.sample([7, 9, 11, 13, 21], 2)))
            except Exception as error:
                raise AssertionError(f"{drawn} with {applied}: {error}") from error
            compared.update([*applied, "valid" if validity(model) else "invalid"])
    each_oddity = {change.__name__: count for change in ODDITIES}
    floor = 25 * count
    assert_enough(compared, as_found=floor, converted=floor, valid=floor, **each_oddity)


# Forms that no drawn node has


def _model(text, opset=21):
    header = f'<ir_version: {3 if opset < 9 else 10}, opset_import: ["": {opset}, "my": 1]>'
    signature = "" if text.startswith("g (") else "g (float[2] x) => (float[2] y) "
    function = f'<domain: "my", opset_import: ["": {opset}, "my": 1]>'
    return parse(header + signature + text.replace("def ", function))


def _changed(text, change):
    model = _model(text)
    change(model)
    return model


_FLOAT_KEYS = helper.make_map_type_proto(1, helper.make_tensor_type_proto(1, []))
_NORMALIZED = """g (float[2, 1] x, float[1] a, float[1] b, float[1] c, float[1] d)
    => (float[2, 1] y) {{ {} = BatchNormalization(x, a, b, c, d) }}"""
_CHOOSE = (
    "def Choose <t> (c) => (r) { r = If(c) <then_branch: graph = @t, else_branch: graph = @t> }"
)

ODD_MODELS = {
    "five statistics": _model(_NORMALIZED.format("y, m, v, saved_m, saved_v"), 12),
    "three of five statistics": _model(_NORMALIZED.format('y, m, v, "", ""'), 7),
    "axes that are a weight": _model(
        "g (float[1, 2, 3] x, float[2] b) => (float[1, 2, 3] y)"
        "<int64[1] one = {1}> { column = Unsqueeze(b, one) y = Add(x, column) }"
    ),
    "a Constant with two values": _model(
        "{ c = Constant<value_float = 3.0, value_floats = [5.0, 6.0]>() y = Add(x, c) }"
    ),
    "a Constant's value of another name": _model(
        "{ c = Constant<value = [5.0, 6.0]>() y = Add(x, c) }"
    ),
    "a Constant's attribute before its opset": _model(
        "{ c = Constant<value_float = 3.0>() y = Add(x, c) }", 9
    ),
    "Constants and a weight of one name": _model(
        "<float c = {1}> { c = Constant<value_float = 2.0>() c = Constant<value_float = 3.0>()"
        "y = Add(x, c) }"
    ),
    "one of two references bound": _model(
        "{ y = my.Scale<k = 3.0>(x) } def Scale <k, ks> (a) => (b)"
        "{ c = Constant<value_floats: floats = @ks, value_float: float = @k>() b = Mul(a, c) }"
    ),
    "a graph handed on by two functions": _model(
        "g (bool c) => (float y) { y = my.Pass<u = t () => (float a)"
        "{ a = Constant<value_float = 2.0>() }>(c) }"
        "def Pass <u> (c) => (r) { r = my.Choose<t: graph = @u>(c) }" + _CHOOSE
    ),
    "an unread weight that is cut short": _model("<float[3] w = {1, 2}> { y = Neg(x) }"),
    "a node without outputs": _changed(
        "g (float[1, 1, 1] x, float[1, 4, 1] w) => (float[1, 1, 1] y)"
        "{ y = Neg(x) unread = LSTM<hidden_size = 1>(x, w, w) }",
        lambda model: model.graph.node[1].ClearField("output"),
    ),
    "an unused domain of version 0": _changed(
        "{ y = Neg(x) }", lambda model: model.opset_import.add(domain="ai.onnx.ml", version=0)
    ),
    "a type that cannot exist": _changed(
        "{ y = Neg(x) }", lambda model: model.graph.value_info.add(name="q", type=_FLOAT_KEYS)
    ),
    "integers of every size": _model(
        "g (int64[5] x) => (int64[5] y) { y = Add(x, c) c = Constant<value_ints = "
        "[-9223372036854775808, -4294967297, -3, 9007199254740993, 9223372036854775800]>() }"
    ),
    "a slice to the end": _model(
        "g (float[3] x) => (float[2] y) { a = Constant<value_ints = [1]>()"
        "b = Constant<value_ints = [9223372036854775807]>() y = Slice(x, a, b) }"
    ),
}


def _feeds(model):
    feeds, dice = {}, np.random.default_rng(0)
    for name, var in spoxlite.load(model).inputs.items():
        feeds[name] = np.asarray(dice.integers(1, 5, var.shape), var.dtype)
    return feeds


@pytest.mark.parametrize("name", ODD_MODELS)
def test_an_odd_model(name):
    model = ODD_MODELS[name]
    feeds = _feeds(model)
    compared = Counter(round_trips(model, feeds, results_of(model, feeds), (7, 9, 13, 21)))
    assert_enough(compared, as_found=1, converted=3 if "graph" in name else 4)


def test_a_constant_that_became_an_attribute_is_not_written():
    model = spoxlite.load(
        _model(
            "g (float[1, 2, 3] x, float[2] b) => (float[1, 2, 3] y)"
            "{ y = Add<broadcast = 1, axis = 1>(x, b) }",
            opset=6,
        )
    )
    x, b = np.ones((1, 2, 3), f32), f32([1, 2])
    for opset in (7, 11):
        written = model.build(opset=opset, value_info=True)
        assert [node.op_type for node in written.graph.node] == ["Unsqueeze", "Add"]
        assert (validity(written), len(written.graph.value_info)) == (2, 1)
        assert_same(results_of(written, {"x": x, "b": b}), [x + b[:, None]])


def test_a_named_or_computed_value_that_became_an_attribute_stays():
    x = arg(f32, 2)
    first, second = spoxlite.named(op.const([0]), "first"), op.neg(op.const([-1]))
    y = op.unsqueeze(op.unsqueeze(x, first), second)
    model = spoxlite.Model({"x": x}, {"y": y}, opset=11)
    assert "first" in [node.output[0] for node in model.build().graph.node]
    assert spoxlite.trace(model, {"x": [1, 2]})[second].tolist() == [1]


# Legal forms that onnxruntime does not run


@pytest.mark.parametrize(
    "nodes, expected",
    [
        ('y, "" = Split<num_outputs = 2>(x)', [1]),
        ("k = Constant<value_ints = [1]>() y = TopK(x, k)", [2]),
        ('y = Neg(x, "")', [-1, -2]),
    ],
)
def test_empty_and_missing_names(nodes, expected):
    written = spoxlite.load(_model(f"g (float[2] x) => (float[?] y) {{ {nodes} }}")).build()
    assert validity(written) == 2
    assert_same(results_of(written, {"x": f32([1, 2])}), [f32(expected)])


def test_a_graph_reads_its_callers_values_inside_a_function():
    model = _model(
        "g (bool k, float[2] x) => (float[2] y) { c = Neg(x)"
        "y = my.Choose<t = t () => (float[2] r) { r = Add(c, c) }>(k) }" + _CHOOSE
    )
    assert spoxlite.load(model).run({"k": True, "x": [1, 2]})["y"].tolist() == [-2, -4]


def test_a_list_of_graphs_reads_outer_values_and_is_converted(tmp_path):
    model = _model("{ t = Neg(x) y = my.Switch(x) }", 11)
    texts = ("Relu(t)", "ReduceSum<axes = [0]>(t)")
    graphs = [onnx.parser.parse_graph(f"b () => (float[?] p) {{ p = {text} }}") for text in texts]
    model.graph.node[1].attribute.append(helper.make_attribute("branches", graphs))
    loaded = spoxlite.load(model)
    assert list(loaded.outputs["y"].node.subgraphs) == ["branches[0]", "branches[1]"]
    for opset in (11, 21):
        written = loaded.build(opset=opset)
        loaded.export(tmp_path / "m.onnx", opset=opset)
        assert (tmp_path / "m.onnx").read_bytes() == written.SerializeToString()
        assert validity(written) == 2
        (branches,) = written.graph.node[-1].attribute
        assert (branches.name, branches.type) == ("branches", branches.GRAPHS)
        assert [graph.node[-1].op_type for graph in branches.graphs] == ["Relu", "ReduceSum"]


@pytest.mark.parametrize(
    "typ",
    [
        onnx.TypeProto(opaque_type={"domain": "my", "name": "Handle"}),
        helper.make_sparse_tensor_type_proto(1, ["N", 2]),
        helper.make_sequence_type_proto(helper.make_sparse_tensor_type_proto(1, [2])),
    ],
)
def test_an_input_and_an_output_keep_a_type_that_spoxlite_lacks(typ):
    model = _model("{ y = my.Use(x) }")
    for info in (*model.graph.input, *model.graph.output):
        info.type.CopyFrom(typ)
    written = spoxlite.load(model).build()
    assert (written.graph.input, written.graph.output) == (model.graph.input, model.graph.output)


def test_a_custom_operator_in_a_standard_domain_loads_under_any_producer():
    typ = spoxlite.Tensor(f32, (2,))
    x = spoxlite.argument(typ)
    y = spoxlite.custom_op("Mine", domain="", output_types=typ)(x)
    model = spoxlite.Model({"x": x}, {"y": y}, producer=("me", "1"))
    loaded = spoxlite.load(model.build())
    assert not spoxlite.diff(model, loaded)
    inlined = spoxlite.build({"x": x}, loaded(x), producer=("you", "2"))
    assert spoxlite.load(inlined).outputs["y"].node.op_type == "Mine"
