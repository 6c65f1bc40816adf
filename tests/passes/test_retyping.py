"""`retype`, against onnxruntime's results for the graph as it was."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v18 as op
import spoxlite.opset.com.microsoft.v1 as ms
from spoxlite import Model, Tensor, retype
from spoxlite.errors import BadTypeError, BadValueError
from tests.oracle.recipes import RECIPES, draw_node
from tests.oracle.trials import feeds_of, model_of, truth_of
from tests.support import arg, assert_enough, assert_same, needs_recent, parse, run_model, session

HALF, SINGLE, INT = ("float32", "float16"), ("float64", "float32"), ("int64", "int32")
TOLERANCE = {HALF: 1e-2, SINGLE: 1e-5, INT: 1e-6}
each_pair = pytest.mark.parametrize("pair", [HALF, SINGLE, INT], ids=lambda pair: pair[0])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def checked(outputs, feeds, pair=HALF, *, atol=None, with_feeds=False, **options):
    """The retyped model, once it has given the results of the first one."""
    outputs = outputs if isinstance(outputs, list) else [outputs]
    inputs = {f"x{i}": var for i, var in enumerate(feeds)}
    data = dict(zip(inputs, feeds.values(), strict=True))
    model = Model(inputs, {f"y{i}": var for i, var in enumerate(outputs)})
    narrow = retype(model, *pair, feeds=data if with_feeds else None, **options)
    proto = narrow.build()
    onnx.checker.check_model(proto, full_check=True)
    assert list(narrow.inputs) == list(inputs) and list(narrow.outputs) == list(model.outputs)
    tolerance = TOLERANCE[pair]
    expected = run_model(model.build(), **data)
    assert_same(run_model(proto, **data), expected, tolerance, tolerance if atol is None else atol)
    return narrow


def in_true_halves(model, *data):
    """onnxruntime computes most of float16 in float32, which hides an overflow. NumPy does not."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model.build()).run(
            None, dict(zip(model.inputs, data, strict=True))
        )


def dtypes(graph, op_type):
    """Those of the first outputs of all such nodes."""
    nodes = [node for node in spoxlite.nodes(graph) if node.op_type == op_type]
    return {node.outputs[0].dtype.name for node in nodes}


def casts(graph):
    return sum(node.op_type == "Cast" for node in spoxlite.nodes(graph))


@each_pair
def test_weights_constants_and_nodes_become_narrow(pair):
    old, new = pair
    x = arg(old, "N", 3)
    w = spoxlite.initializer(np.arange(9).reshape(3, 3), old, name="w")
    fill = op.constant_of_shape(op.shape(x), value=np.array([2], old))
    y = spoxlite.named(x @ w, "product") + op.constant(value=np.array([1, 2, 3], old)) * fill
    narrow = checked(y, {x: np.array([[1, 2, 3]], old)}, pair)
    assert narrow.weights["w"].dtype == narrow.values["product"].dtype == new
    assert {new} == dtypes(narrow, "Add") == dtypes(narrow, "Constant")
    assert dtypes(narrow, "ConstantOfShape") == {new} and casts(narrow) == 2
    assert w.dtype == old


def test_every_form_of_graph_comes_back_in_its_form():
    x = arg(np.float32, 2)
    y = spoxlite.named(x + 1, "y")
    assert retype(y, *HALF).dtype == np.float32
    assert [var.dtype for var in retype([y, x], *HALF)] == [np.float32] * 2
    outputs = retype({"y": y, "z": y * 2}, *HALF)
    proto = spoxlite.build({"x": x}, outputs)
    assert [a.tolist() for a in run_model(proto, x=np.ones(2, np.float32))] == [[2, 2], [4, 4]]


def test_constants_of_every_spelling_and_a_default():
    model = spoxlite.load(
        parse("""g (float[2] x, float[2] d = {1, 2}) => (float[2] y) {
            a = Constant<value_float = 2.0>()
            b = Constant<value_floats = [1.0, 3.0]>()
            s = Shape(x)
            zero = ConstantOfShape(s)
            y = Sum(x, a, b, d, zero)
        }""")
    )
    narrow = retype(model, *HALF)
    assert dtypes(narrow, "Constant") == dtypes(narrow, "ConstantOfShape") == {"float16"}
    assert run_model(narrow.build(), x=np.ones(2, np.float32))[0].tolist() == [5, 8]


def test_a_second_time_adds_no_cast():
    x = arg(np.float32, 3)
    once = checked(op.relu(x * 3), {x: normal(3)})
    assert casts(retype(once, *HALF)) == casts(once) == 2


def test_a_cut_model_keeps_its_input():
    x = arg(np.float32, 3)
    middle = op.exp(x)
    narrow = retype(Model({"m": middle}, {"y": middle * 2}), *HALF, feeds={"m": [1, 2, 3]})
    assert run_model(narrow.build(), m=np.ones(3, np.float32))[0].tolist() == [2, 2, 2]
    assert dtypes(narrow, "Mul") == {"float16"}


# Subgraphs


@each_pair
@pytest.mark.parametrize("with_feeds", [False, pytest.param(True, marks=pytest.mark.large)])
def test_it_goes_through_subgraphs_and_functions(pair, with_feeds):
    old, new = pair
    x, flag = arg(old, 2, 3), arg(bool)
    w = spoxlite.initializer([1, 2, 3], old, name="w")

    @spoxlite.function("shifted", domain="test")
    def shifted(a):
        return op.add(a, w)

    def body(step, onward, total):
        (chosen,) = op.if_(
            flag, then_branch=lambda: [shifted(total)], else_branch=lambda: [op.mul(total, x)]
        )
        return [onward, chosen, op.neg(chosen)]

    total, steps = op.loop(3, None, [x], body=body)
    last, rows = op.scan(
        [w, total], body=lambda s, row: [op.add(s, row), op.mul(row, row)], num_scan_inputs=1
    )
    for taken in (True, False):
        feeds = {x: np.array([[1, 2, 1], [2, 1, 0]], old), flag: np.array(taken)}
        narrow = checked([steps, shifted(last), rows], feeds, pair, with_feeds=with_feeds)
    for name in ("Add", "Mul", "Neg", "If", "Loop", "Scan", "Initializer"):
        assert dtypes(narrow, name) == {new}
    assert casts(narrow) == 4


def test_a_large_number_stays_wide_through_a_loop_and_a_function():
    x = arg(np.float32, 2)
    double = spoxlite.function("double", domain="test")(lambda a: a + a)

    def body(step, onward, a, b):
        return [onward, double(a) + 1e6, b * 2]

    narrow = checked(list(op.loop(2, None, [x, x], body=body)), {x: normal(2)})
    assert dtypes(narrow, "Add") == {"float32"} and dtypes(narrow, "Mul") == {"float16"}


def test_a_functions_attribute_is_cast_and_still_follows_its_call():
    @spoxlite.function("scaled", domain="test")
    def scaled(a, *, by: float):
        return a * op.constant(value_float=by)

    x = arg(np.float32, 2)
    checked([scaled(x, by=2.0), scaled(x, by=1e7)], {x: normal(2)})


def test_sequences_stay_wide_and_their_neighbours_do_not():
    x = arg(np.float32, 2, 3)
    parts = op.sequence_insert(op.split_to_sequence(x * 2), x[:1] * 3)
    (mapped,) = op.sequence_map(parts, [], body=lambda part: [op.relu(part)])
    (grown,) = op.loop(2, None, [mapped], body=lambda i, c, s: [c, op.sequence_insert(s, x * 4)])
    y = op.concat_from_sequence(grown, axis=0) * 5
    narrow = checked([y, parts, op.optional_get_element(op.optional(y))], {x: normal(2, 3)})
    assert dtypes(narrow, "Mul") == dtypes(narrow, "Relu") == {"float16"}


# Operands that must be exact


def test_resize_keeps_its_scales_and_their_arithmetic():
    x, factor = arg(np.float32, 1, 1, 3000), arg(np.float32, 1)
    third = factor / 3
    by_constant = op.resize(x * 2, None, np.array([1, 1, 0.7], np.float32))
    by_input = op.resize(x * third, None, op.concat([op.const([1, 1], np.float32), third], axis=0))
    feeds = {x: np.ones((1, 1, 3000), np.float32), factor: np.ones(1, np.float32)}
    narrow = checked([by_constant, by_input], feeds)
    assert dtypes(narrow, "Resize") == {"float16"} and dtypes(narrow, "Div") == {"float32"}


def test_lengths_that_are_computed_in_floats_stay_exact():
    x = arg(np.float32, "N")
    half = (op.shape(x).astype(np.float32) * 0.5).astype(np.int64)
    mean = op.reduce_sum(x) / op.size(x).astype(np.float32)
    checked([op.slice(x, [0], half), mean], {x: np.ones(70_002, np.float32)})


def test_shapes_stay_int64_without_a_cast():
    x = arg(np.float32, "N", 6)
    y = op.reshape(x, op.concat([op.shape(x)[:1] * 2, op.const([3])], axis=0))[1:]
    assert casts(checked(y, {x: normal(2, 6)}, INT)) == 0


def test_the_angles_of_positions_stay_wide_and_other_angles_do_not():
    position, x = arg(np.int64, 2), arg(np.float32, 2)
    y = op.cos(position.astype(np.float32) * 0.7) * op.sin(x + 1)
    narrow = checked(y, {position: np.array([5001, 9003]), x: normal(2)})
    assert dtypes(narrow, "Cos") == {"float32"} and dtypes(narrow, "Sin") == {"float16"}


def test_inputs_are_compared_as_they_are():
    a, b = arg(np.int64, 1), arg(np.int64, 1)
    checked(op.equal(a[:, None], b), {a: np.array([2**32 + 5]), b: np.array([5])}, INT)


# Numbers that do not fit


@pytest.mark.parametrize("low", [-1e9, np.finfo(np.float32).min])
@pytest.mark.parametrize("form", ["product", "choice", "triangle"])
def test_a_mask_is_clamped_and_takes_no_cast(low, form):
    x, seen = arg(np.float32, 3, 3), arg(np.int64, 3, 3)
    scores, low = x * 20, np.float32(low)
    if form == "product":
        masked = scores + (1 - seen.astype(np.float32)) * low
    elif form == "choice":
        masked = op.where(seen.astype(bool), scores, low)
    else:
        masked = scores + op.trilu(op.constant_of_shape(op.shape(x), value=low[None]), 1)
    data = {x: normal(3, 3), seen: np.tri(3, dtype=np.int64)}
    narrow = checked(op.softmax(masked), data, with_feeds=True)
    assert dtypes(narrow, "Softmax") == {"float16"} and casts(narrow) <= 3
    (hidden,) = in_true_halves(narrow, -np.ones((3, 3), np.float32), np.zeros((3, 3), np.int64))
    assert np.isfinite(hidden).all()


@pytest.mark.parametrize("use", ["output", "log_softmax", "sharpening", "kept", "high"])
def test_a_low_number_that_is_no_mere_mask_stays(use):
    x, seen = arg(np.float32, 3), arg(bool, 3)
    masked = op.where(seen, x, -1e9)
    outputs = {
        "output": [op.softmax(masked), masked],
        "log_softmax": [op.log_softmax(masked)],
        "sharpening": [op.softmax(x * -1e9)],
        "high": [op.softmax(masked + np.float32([0, 2e9, 0]))],
        "kept": [op.softmax(masked + x * 0)],
    }[use]
    data = {x: np.array([0, 1e-9, 2e-9], np.float32), seen: np.array([False] * 3)}
    narrow = checked(outputs, data, keep=["Where"] * (use == "kept"))
    assert all(np.isfinite(each).all() for each in in_true_halves(narrow, *data.values()))


def test_the_epsilon_of_a_variance_stays_positive_and_takes_no_cast():
    x = arg(np.float32, 2, 4)
    centred = x - op.reduce_mean(x, [-1])
    y = centred / op.sqrt(op.reduce_mean(centred**2, [-1]) + 1e-12)
    data = np.stack([normal(4), np.ones(4, np.float32)])
    narrow = checked(y, {x: data})
    assert casts(narrow) == 2 and in_true_halves(narrow, data)[0][1].tolist() == [0] * 4
    assert casts(checked(y, {x: data * 1e-4}, with_feeds=True)) <= 2


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: np.log(x + 1e-12),
        lambda x: np.log(1 - np.clip(x, 1e-7, 1 - 1e-7)),
        lambda x: np.log(1 - np.minimum(x, 0.9999)),
        lambda x: (1 / (x + 1e-12)) * 2,
        lambda x: (1 / (x + 1e-5)) * 2,
        lambda x: np.sqrt(x + 1e-12) * 2,
        lambda x: (x * 1e9 + 1) * 2,
        lambda x: x * 300 * 300 + 1,
        lambda x: x * 1e-9 * 2,
        lambda x: op.where(x > 0, x, 1e30) * 2,
        lambda x: (x + 50257) - 50256,
        lambda x: x / np.array([1e-9, *range(1, 20)], np.float32)[:, None],
        lambda x: x * np.array([1e-9, *range(1, 20)], np.float32)[:, None],
        lambda x: op.constant_of_shape(op.shape(x), value=np.float32([1e6])) + x,
        lambda x: ml.linear_regressor(x[:, None], coefficients=[1.0], intercepts=[3e5]) * 2,
    ],
)
def test_any_other_number_that_does_not_fit_stays_wide(formula):
    x = arg(np.float32, 2)
    data = np.array([0, 1], np.float32)
    narrow = checked(formula(x), {x: data}, atol=0)
    (expected,) = run_model(spoxlite.build({"x": x}, {"y": formula(x)}), x=data)
    assert_same(in_true_halves(narrow, data)[0], expected, rtol=1e-2, atol=0)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: np.tanh(x * 1e9),
        lambda x: x * 1e9 / 1e9,
        lambda x: op.clip(x * 1e9, 0.0, 6.0),
        lambda x: op.clip(x, -1e30, 1e30),
        lambda x: x / op.max([op.reduce_l2(x), op.const(1e-12, np.float32)]),
    ],
)
def test_what_is_back_in_range_is_narrow_again(formula):
    x = arg(np.float32, 2)
    narrow = checked(op.matmul(formula(x), normal(2, 2)), {x: normal(2)})
    assert dtypes(narrow, "MatMul") == {"float16"}


def test_what_is_divided_by_a_large_number_is_not_narrowed_first():
    x = arg(np.float32, 2)
    checked((x + 1) / 1e6, {x: np.array([3e6, 5e7], np.float32)})


def test_tiny_entries_of_learned_weights_do_not_count():
    x, w, scale = arg(np.float32, 1, 20), normal(20, 20), np.abs(normal(20))
    w[0, 0] = scale[0] = 1e-20
    narrow = checked(x @ w * scale + normal(20) * 1e-9, {x: normal(1, 20)})
    assert casts(narrow) == 2 and dtypes(narrow, "Constant") == {"float16"}


def test_float64_keeps_what_float32_cannot_hold():
    x = arg(np.float64, 2)
    narrow = checked([x * 1e300 + 1, np.log(x * x + 1e-300), -x], {x: np.arange(2.0)}, SINGLE)
    assert dtypes(narrow, "Neg") == {"float32"}


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (x + 1) * 2**40 - 1,
        lambda x: x * 86_400 * 1_000_000 + 1,
        lambda x: (x.astype(np.uint64) * 2**40).astype(np.int64) + 1,
    ],
)
def test_integers_that_meet_a_large_one_stay_wide(formula):
    x, other = arg(np.int64, 2), arg(np.int64, 2)
    narrow = checked([formula(x), -other], {x: np.array([3, 4]), other: np.array([1, 2])}, INT)
    assert dtypes(narrow, "Neg") == {"int32"}


# keep and feeds


def test_keep_takes_names_or_a_test():
    x, w = arg(np.float32, 2), spoxlite.initializer(normal(2), name="w")
    y = op.relu(op.exp(x * w) * w)
    narrow = checked(y, {x: normal(2)}, keep=["Exp", "Conv"])
    assert dtypes(narrow, "Exp") == {"float32"} and dtypes(narrow, "Mul") == {"float16"}
    narrow = checked(y, {x: normal(2)}, keep=lambda node: node.name == "w")
    assert narrow.weights["w"].dtype == np.float32 and dtypes(narrow, "Relu") == {"float16"}


def test_a_kept_loop_is_kept_with_its_body():
    x = arg(np.float32, 2)
    (y,) = op.loop(2, None, [-x], body=lambda step, onward, a: [onward, a * 3])
    narrow = checked(y, {x: normal(2)}, keep="Loop")
    assert dtypes(narrow, "Mul") == {"float32"} and dtypes(narrow, "Neg") == {"float16"}


def test_a_weight_that_is_read_wide_too_is_stored_once():
    x, w = arg(np.float32, 2), spoxlite.initializer(normal(2), name="w")
    narrow = checked([x + w, x * w], {x: normal(2)}, keep=["Mul"])
    assert [(name, var.dtype) for name, var in narrow.weights.items()] == [("w", np.float32)]


@pytest.mark.parametrize("place", ["graph", "branch", "loop", "scan", "function"])
def test_feeds_show_an_overflow_that_no_constant_does(place):
    def size(a):
        return op.sqrt(a * a)

    x = arg(np.float32, 2)
    y = {
        "graph": lambda: size(x),
        "branch": lambda: op.if_(x[0] > 0, then_branch=lambda: [size(x)], else_branch=lambda: [x]),
        "loop": lambda: op.loop(2, None, [x], body=lambda i, c, a: [c, size(a) / 8]),
        "scan": lambda: op.scan(
            [x], body=lambda a: [size(a)], num_scan_inputs=1, scan_output_axes=[0]
        ),
        "function": lambda: spoxlite.function("size", domain="test")(size)(x),
    }[place]()
    y = op.relu(y if isinstance(y, spoxlite.Var) else y[0])
    narrow = checked(y, {x: np.float32([300, 1])}, with_feeds=True)
    assert dtypes(narrow, "Mul") == {"float32"} and dtypes(narrow, "Relu") == {"float16"}
    assert dtypes(checked(y, {x: np.float32([3, 1])}, with_feeds=True), "Mul") == {"float16"}


def test_feeds_show_large_integers_and_tiny_floats():
    n, x = arg(np.int64, 1), arg(np.float32, 1)
    checked(n * n + 1, {n: np.array([100_000])}, INT, with_feeds=True)
    checked(np.log(x * x), {x: np.float32([1e-5])}, with_feeds=True)


# Other features


@each_pair
@pytest.mark.parametrize("layout", ["encoder", "hashed", "sorted"])
@pytest.mark.parametrize(
    ("name", "through_file"),
    [(None, True), ("prices", False), pytest.param("prices", True, marks=pytest.mark.large)],
)
def test_a_table_gives_the_same_rows(pair, layout, name, through_file, tmp_path):
    old = np.dtype(pair[0])
    keys = np.array([5, 7, 9], old)
    near = keys + 2**32 if old.kind == "i" else np.nextafter(keys, old.type(99))
    table = spoxlite.Table(keys, np.array([100_001, 2, 3], old), layout=layout, name=name)
    x, z = arg(old, "N"), arg(old, "N")
    model = Model({"x": x, "z": z}, {"y": spoxlite.lookup(-x, table, default=1) * 2, "o": z + z})
    if through_file:
        model.export(tmp_path / "m.onnx")
        model = spoxlite.load(tmp_path / "m.onnx")
    narrow = retype(model, *pair)
    feeds = {"x": -np.concatenate([keys, near]), "z": np.ones(6, old)}
    assert run_model(narrow.build(), **feeds)[0].tolist() == [200_002, 4, 6, 2, 2, 2]
    assert pair[1] in dtypes(narrow, "Add")
    if name:
        narrow.export(tmp_path / "narrow.onnx")
        other = spoxlite.Table(keys, np.array([4, 5, 6], old), layout=layout)
        for each in (narrow, spoxlite.load(tmp_path / "narrow.onnx")):
            refreshed = spoxlite.substitute(each, {each.tables[name]: other})
            assert run_model(refreshed.build(), **feeds)[0].tolist() == [8, 10, 12, 2, 2, 2]


def test_times_and_long_digits_stay_int64():
    t, s = arg(np.int64, 1), arg(str, 1)
    outputs = [spoxlite.dates.year(t), spoxlite.dates.second(t - 1), op.cast(s, to=np.int64) + 1]
    checked(outputs, {t: np.array([1_700_000_000_000_000]), s: np.array(["98765432101"])}, INT)


@pytest.mark.large
@each_pair
def test_dates_and_text_give_the_same_results(pair):
    dates, text = spoxlite.dates, spoxlite.text
    t, s = arg(np.int64, "N"), arg(str, "N")
    parsed = dates.parse(s)
    outputs = [dates.year(t), dates.week(parsed), dates.second(t - 1), dates.add_months(t, 13)]
    outputs += [dates.days_between(t, parsed), dates.in_zone(t, "Europe/Oslo"), text.length(s)]
    digits = text.replace(s, "-", "")
    outputs += [text.to_number(digits, np.int64, default=0) + 1, text.slice(s, 1, -1)]
    outputs += [text.to_number(digits, np.float32, default=0) * 2, text.zfill(s, 12)]
    times = np.array(["2024-02-29T12:30:01", "NaT", "1969-07-20"], "M8[us]").view(np.int64)
    words = np.array(["2025-01-31T01:02:03.5+01:00", "98765432101", "1999-12-31"])
    checked(outputs, {t: times, s: words}, pair)


@pytest.mark.large
def test_a_network_on_dates_and_tables_is_still_narrowed():
    t, s = arg(np.int64, "N"), arg(str, "N")
    rate = spoxlite.lookup(s, spoxlite.Table({"a": 0.5}, name="rates"), default=1.0)
    parts = [spoxlite.dates.month(t), spoxlite.dates.hour(t), spoxlite.text.length(s), rate]
    features = np.stack([part.astype(np.float32) for part in parts], axis=1)
    y = op.relu(features @ normal(4, 8)) @ normal(8, 2)
    narrow = checked(y, {t: np.array([1_700_000_000_000_000]), s: np.array(["a"])}, atol=0.1)
    assert "float16" in dtypes(narrow, "MatMul") and dtypes(narrow, "Relu") == {"float16"}


@pytest.mark.parametrize("form", ["dynamic", "static"])
def test_quantized_layers_give_the_very_same_numbers(form):
    x, w = arg(np.float32, 2, 64), np.full((64, 3), 100, np.int8)
    if form == "dynamic":
        bytes_, scale, zero = op.dynamic_quantize_linear(x * 1.1)
        y = op.matmul_integer(bytes_, w, zero).astype(np.float32) * (scale * 0.013)
    else:
        scale = op.const(0.013, np.float32)
        rounded = op.dequantize_linear(op.quantize_linear(x * 1.1, scale), scale)
        y = rounded @ op.dequantize_linear(w, scale)
    narrow = checked([y, -x], {x: np.abs(normal(2, 64))})
    assert dtypes(narrow, "Mul") | dtypes(narrow, "MatMul") == {"float32"}


def test_a_custom_operator_keeps_its_types_and_a_known_one_does_not():
    x = arg(np.float32, 3)
    custom = spoxlite.custom_op("Gelu", domain="com.example", output_types=Tensor(np.float32, (3,)))
    (node,) = (n for n in spoxlite.nodes(retype(-custom(x * 2), *HALF)) if n.op_type == "Gelu")
    assert node.inputs[0].dtype == node.outputs[0].dtype == np.float32
    assert dtypes(checked(ms.gelu(x), {x: normal(3)}), "Gelu") == {"float16"}


def test_a_value_of_unknown_type_is_not_mixed_with_a_narrow_one():
    header = '<ir_version: 8, opset_import: ["": 17, "com.example": 1]>'
    body = "a = Relu(x) b = com.example.Odd(a) c = Add(b, a) y = Neg(c)"
    model = spoxlite.load(parse(f"{header} g (float[2] x) => (float[2] y) {{ {body} }}"))
    (add,) = (node for node in spoxlite.nodes(retype(model, *HALF)) if node.op_type == "Add")
    assert add.inputs[1].dtype == np.float32


@pytest.mark.parametrize("pair", [HALF, SINGLE])
def test_random_operators_are_narrow_where_onnxruntime_has_them(pair):
    x, n = arg(pair[0], 500), arg(np.int32, 500)
    draws = [op.random_normal_like(x), op.random_uniform(shape=[500], dtype=pair[0])]
    draws.append(op.random_uniform_like(n, dtype=pair[0]))
    narrow = retype(Model({"x": x, "n": n}, {f"y{i}": y for i, y in enumerate(draws)}), *pair)
    results = run_model(narrow.build(), x=np.zeros(500, pair[0]), n=np.zeros(500, np.int32))
    assert all(each.dtype == pair[0] and each.std() > 0.1 for each in results)
    assert dtypes(narrow, "RandomNormalLike") == {pair[1]}
    assert dtypes(narrow, "RandomUniform") == {"float32"}


def test_bad_input_gets_a_short_error():
    x = arg(np.float32, 2) + 1
    with pytest.raises(BadValueError, match="and not float16 to float32"):
        retype(x, np.float16, np.float32)
    with pytest.raises(BadTypeError, match="not an ONNX element type"):
        retype(x, "floot", np.float16)
    with pytest.raises(BadValueError, match="'Softmux', and there is no such operator"):
        retype(x, *HALF, keep=["Softmux"])
    with pytest.raises(BadTypeError, match="keep takes operator names"):
        retype(x, *HALF, keep=3)
    with pytest.raises(BadTypeError, match="`load` makes a Model"):
        retype("m.onnx", *HALF)
    with pytest.raises(spoxlite.errors.MissingInputError):
        retype(x, *HALF, feeds={})


# Many graphs


@pytest.mark.large
@needs_recent("the recipes keep clear of the crashes of onnxruntime 1.32 only")
def test_every_drawn_node_that_runs_still_runs():
    compared = Counter()
    for name in sorted(RECIPES):
        for seed in range(30, 60):
            drawn = draw_node(name, seed)[1]
            feeds = feeds_of(drawn)
            if isinstance(truth_of(drawn), Exception):
                continue
            try:
                model = spoxlite.load(model_of(drawn))
            except spoxlite.errors.SpoxliteError:
                continue
            present = {data.dtype.name for data in feeds.values() if isinstance(data, np.ndarray)}
            for pair in TOLERANCE:
                if pair[0] in present or not feeds:
                    session(retype(model, *pair).build()).run(None, feeds)
                    compared[pair[0]] += 1
    assert_enough(compared, float32=2000, float64=300, int64=1200)


@pytest.mark.large
def test_minilm_needs_no_more_casts_than_with_onnxruntimes_converter():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    from examples import sentence_embeddings as example

    path = example.hf_hub_download(example.REPOSITORY, "onnx/model.onnx")
    feeds = example.tokenize(["A cat sleeps on the sofa.", "Hi.", "Stocks fell sharply on Monday"])
    (expected,) = run_model(path, **feeds)
    ours = retype(spoxlite.load(path), *HALF).build()
    theirs = convert_float_to_float16(onnx.load(path), keep_io_types=True)
    counts = [sum(node.op_type == "Cast" for node in m.graph.node) for m in (ours, theirs)]
    errors = [np.std(run_model(m, **feeds)[0] - expected) for m in (ours, theirs)]
    assert counts[0] <= counts[1] and errors[0] <= 1.01 * errors[1]
    assert ours.ByteSize() <= theirs.ByteSize()


@pytest.mark.parametrize(
    "apply",
    [
        lambda x, m: op.where(m, x, -1e9),
        lambda x, m: x - ~m * np.float32(1e9),
        lambda x, m: x + np.float32([0, 0, -1e9]),
    ],
)
def test_a_mask_stays_wide_beside_scores_that_would_outweigh_it(apply):
    x, is_kept = arg(np.float32, "N", 3), op.const([True, True, False])
    scores = np.float32([[-20000, -20000, 20000]])
    checked(op.softmax(apply(x, is_kept)), {x: scores}, with_feeds=True)


@pytest.mark.parametrize("pair", [HALF, SINGLE])
def test_what_stands_in_for_an_infinity_stays_finite(pair):
    x = arg(pair[0], "N")
    checked(np.nan_to_num(x), {x: np.array([np.inf, -np.inf, np.nan, 1], pair[0])}, pair)
