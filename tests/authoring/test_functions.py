import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v17 as op17
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Tensor, custom_op, function
from spoxlite.errors import BuildError
from tests.support import arg, assert_same, build, evaluate, opsets

f32 = np.float32
DATA = f32([-4, 2])


@function("Leaky", domain="test")
def leaky(x, *, slope: float = 0.5):
    return op.leaky_relu(x, alpha=slope)


@function("Twice", domain="test", version=2)
def twice(x, *, factor: float):
    return leaky(leaky(x, slope=factor))


def names(model):
    return [each.name for each in model.functions]


def test_one_proto_serves_every_call():
    x, wide = arg(f32, "N"), arg(np.float16, 2, 1)
    outputs = [leaky(x), leaky(x, slope=0.25), twice(x, factor=2.0), leaky(wide)]
    assert [y.type for y in outputs] == [x.type] * 3 + [wide.type]
    model = build({"x": x, "w": wide}, {str(i): y for i, y in enumerate(outputs)})
    assert names(model) == ["Leaky", "Twice"]
    (alpha,) = model.functions[0].node[0].attribute
    assert (alpha.name, alpha.ref_attr_name) == ("alpha", "slope")
    found = evaluate(outputs, {x: DATA, wide: DATA[:, None].tolist()})
    assert [y.flat[0] for y in found] == [-2, -1, -4, -2]


def test_a_function_is_found_in_a_subgraph_and_may_hold_one():
    @function("Repeat", domain="test")
    def repeat(x, *, count: int, slope: float):
        (y,) = op.loop(count, None, [x], body=lambda i, go, v: [go, leaky(v, slope=slope)])
        return op.if_(y[0] < 0, then_branch=lambda: [y], else_branch=lambda: [x])[0]

    x = arg(f32, 2)
    (y,) = op.if_(
        x[1] > 0,
        then_branch=lambda: [repeat(x, count=2, slope=0.5) + repeat(x, count=1, slope=2.0)],
        else_branch=lambda: [x],
    )
    assert names(build({"x": x}, {"y": y})) == ["Leaky", "Repeat"]
    assert evaluate(y, {x: DATA}).tolist() == [-9, 4]


def test_literals_follow_each_calls_dtype():
    halve = function("Halve", domain="test")(lambda x: op.mul(x, 0.1))
    a, b = arg(f32), arg(np.float64)
    assert names(build({"a": a, "b": b}, {"y": halve(a), "z": halve(b)})) == ["Halve"]
    assert_same(evaluate([halve(a), halve(b)], {a: 1, b: 1}), [f32(0.1), np.float64(0.1)], 0, 0)


def test_a_body_that_depends_on_the_rank_is_right_for_each_call():
    flip = function("Flip", domain="test")(lambda x: -x if len(x.shape) == 1 else x + x)
    x = arg(f32, 2)
    assert_same(evaluate([flip(x), flip(x[None])], {x: DATA}), [-DATA, 2 * DATA[None]])


def test_every_kind_of_attribute_reaches_its_operator():
    @function("Many", domain="test")
    def many(
        x, *, perm: list[int], mode: str, to: np.dtype, bias: np.ndarray, axis: int | None = None
    ):
        padded = op.pad(op.transpose(x, perm=perm), [0, 1, 0, 0], mode=mode)
        return op.cast(padded, to=to) + op.constant(value=bias), op.flatten(x, axis=axis)

    x = arg(f32, 1, 2)
    y, flat = many(x, perm=[1, 0], mode="edge", to=np.int64, bias=np.array([1, 2]))
    assert y.type == Tensor(np.int64, (2, 2))
    assert_same(evaluate([y, flat], {x: [DATA]}), [np.array([[-3, -2], [3, 4]]), DATA[None]])


def test_a_function_may_use_constants_and_weights_from_outside():
    weight, shift = spoxlite.initializer(np.full(600, 3, f32)), op.const(f32(1)) + 1
    scaled = function("Scaled", domain="test")(lambda x: x * weight + shift)
    x = arg(f32)
    assert evaluate(scaled(scaled(x)), {x: 1})[0] == 17
    assert scaled(op.const(f32(2))).value[0] == 8


def test_results_may_be_parameters_or_repeated():
    both = function("Both", domain="test")(lambda x: (x, (y := -x), y))
    x = arg(f32)
    assert evaluate(both(x), {x: 1}) == [1, -1, -1]


@pytest.mark.parametrize("opset", [13, 17, 18, 21])
def test_the_opset_holds_in_a_body_whose_attribute_becomes_an_input(opset):
    @function("Top", domain="test")
    def top(x, *, axes: list[int]):
        return op17.reduce_max(x, axes=axes, keepdims=0) + op.reduce_min(x, axes, keepdims=0)

    x, data = arg(f32, 2, 3), np.arange(6, dtype=f32).reshape(2, 3)
    outputs = {"a": top(x, axes=[0]), "b": top(x, axes=[1])}
    model = build({"x": x}, outputs, opset=opset)
    assert names(model) == ["Top"]
    assert opsets(model)[""] == opsets(model.functions[0])[""] == opset
    expected = [data.max(axis) + data.min(axis) for axis in (0, 1)]
    assert_same(evaluate(outputs.values(), {x: data}, opset=opset), expected)


def test_two_functions_cannot_share_a_name():
    x, named = arg(f32), function("Same", domain="test")
    for other in (lambda v: op.abs(v), lambda v: v + 2):
        with pytest.raises(BuildError, match=r"Two different functions.*'Same'"):
            build({"x": x}, {"y": named(lambda v: v + 1)(x), "z": named(other)(x)})


def test_a_function_cannot_call_itself_or_close_over_an_argument():
    @function("Again", domain="test")
    def again(x):
        return again(x)

    x = arg(f32)
    with pytest.raises(BuildError, match="Again calls itself"):
        again(x)
    with pytest.raises(BuildError, match=r"closes over an argument \(float32\)"):
        function("Closed", domain="test")(lambda v: v + op.neg(x))(x)


def test_bad_definitions_and_calls_are_refused():
    def branching(x, *, flag: int):
        return x if flag else -x

    x, named = arg(f32), function("Bad", domain="test")
    for words, call in {
        "annotate the attribute alpha": lambda: named(lambda x, *, alpha: x),
        "Python cannot test it": lambda: named(branching)(x, flag=1),
        "missing a required": lambda: twice(x),
        "slope is 'a'": lambda: leaky(x, slope="a"),
        "must be a Var": lambda: named(lambda x: [1])(x),
    }.items():
        with pytest.raises(TypeError, match=words):
            call()


def test_a_custom_operator_is_one_line():
    gelu = custom_op("QuickGelu", domain="com.microsoft", output_types=lambda x, **_: x.type)
    x = arg(f32, "N")
    y = op.neg(gelu(x, alpha=1.0))
    assert y.type == x.type
    assert_same(evaluate(y, {x: DATA}), -DATA / (1 + np.exp(-DATA)))


def test_a_custom_operator_takes_literals_absent_inputs_and_any_attribute():
    pair = custom_op("Pair", domain="far", version=3, output_types=[Tensor(bool, ())] * 2)
    x = arg(f32)
    a, b = pair(x, None, 0.5, i=1, f=[1, 2.5], s=["é"], t=np.ones(1), d=np.int8, none=None)
    model = build({"x": x}, {"a": a, "b": b})
    constant, node = model.graph.node
    assert (opsets(model)["far"], node.input[1], constant.attribute[0].t.data_type) == (3, "", 1)
    kinds = {each.name: each.AttributeType.Name(each.type) for each in node.attribute}
    assert kinds == {"i": "INT", "f": "FLOATS", "s": "STRINGS", "t": "TENSOR", "d": "INT"}
