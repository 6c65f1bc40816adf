"""`Pattern`: what it finds, what it must not, and the reasons that it gives."""

from collections import Counter

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v17 as op17
import spoxlite.opset.ai.onnx.v21 as op
import spoxlite.opset.com.microsoft.v1 as ms
from spoxlite import Model, Pattern, Tensor, rewrite
from spoxlite.errors import BadTypeError, BadValueError, InferenceError
from tests.support import arg, assert_enough, assert_same, evaluate, parse, run_model


def silu(x):
    return op.mul(x, op.sigmoid(x))


SILU = Pattern(silu, lambda x: ms.quick_gelu(x, alpha=1.0))


def layer_norm(x, scale, bias):
    centred = x - op.reduce_mean(x, [-1])
    return centred / op.sqrt(op.reduce_mean(centred**2, [-1]) + 1e-12) * scale + bias


def layer_norm_in_numpy(x, scale, bias):
    centred = x - x.mean(-1, keepdims=True)
    return bias + scale * (centred / np.sqrt(x.var(-1, keepdims=True) + 1e-12))


def fused_norm(x, scale, bias):
    if scale.shape == bias.shape == x.shape[-1:]:
        return op.layer_normalization(x, scale, bias, epsilon=1e-12)[0]


def count(graph, op_type):
    return sum(node.op_type == op_type for node in spoxlite.nodes(graph))


def matches(find, graph):
    """How often the pattern fires, with `find` itself in place of what it finds."""
    calls = []

    def put(*operands):
        calls.append(operands)
        return find(*operands)

    rewrite(graph, Pattern(find, put))
    return len(calls)


def loaded(body, opset=17, inputs="float[2,3,4] x"):
    header = f'<ir_version: 8, opset_import: ["": {opset}]>'
    return spoxlite.load(parse(f"{header} g ({inputs}) => (y) {{ {body} }}"))


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("find", [layer_norm, layer_norm_in_numpy])
@pytest.mark.parametrize("opset", [11, 13, 18])
def test_one_pattern_fuses_a_layer_norm_in_any_opset(find, opset):
    x = arg(np.float32, "N", 3, 4)
    scale, bias = (spoxlite.initializer(normal(4) + k) for k in (1, 2))
    y = layer_norm(layer_norm(x, scale, bias), bias, scale)
    proto = spoxlite.build({"x": x}, {"y": y}, opset=opset)
    fused = rewrite(spoxlite.load(proto), Pattern(find, fused_norm))
    assert (count(fused, "LayerNormalization"), count(fused, "ReduceMean")) == (2, 0)
    data = normal(2, 3, 4)
    assert_same(run_model(fused.build(opset=21), x=data), run_model(proto, x=data), 1e-4, 1e-4)


def test_it_matches_in_branches_loops_and_functions():
    x, flag = arg(np.float32, 3), arg(bool)
    function = spoxlite.function("Act", domain="test")(silu)

    def body(step, onward, grown):
        (chosen,) = op.if_(flag, then_branch=lambda: [silu(grown)], else_branch=lambda: [grown])
        return [onward, op.concat([silu(chosen), function(x)], axis=0)]

    (y,) = op.loop(2, None, [x], body=body)
    fused, feeds = rewrite(y, SILU), {x: normal(3), flag: True}
    assert (count(fused, "QuickGelu"), count(fused, "Sigmoid")) == (3, 0)
    assert_same(evaluate(fused, feeds), evaluate(y, feeds))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
@pytest.mark.parametrize("shape", [(), (3,), ("N", 2, None), None])
def test_parameters_match_any_dtype_and_shape(dtype, shape):
    x = spoxlite.argument(Tensor(dtype, shape))
    assert matches(lambda a: op.abs(op.add(a, 1)), op.abs(op.add(x, 1))) == 1
    assert matches(lambda a: a // 3 + 1, x // 3 + 1) == 1
    assert matches(lambda a: a // 3 + 1, x // 2 + 1) == 0


def test_parameters_may_be_of_several_dtypes_and_ranks():
    def picked(table, index, flag):
        return op.where(flag, op.gather(table, index) * 2, 0.0)

    def conv(x, w, b):
        return np.maximum(op.conv(x, w, b), 0).mean(-1)

    assert matches(picked, picked(arg(np.float32, 5, 2), arg(np.int32, 3), arg(bool, 2))) == 1
    operands = arg(np.float32, 1, 2, 5, 5), arg(np.float32, 3, 2, 1, 1), arg(np.float32, 3)
    assert matches(conv, conv(*operands)) == 1
    assert matches(lambda a, b: a * b + 1, arg(np.float32, 2) * arg(np.int8, 2) + 1) == 1


def test_a_parameter_may_be_a_constant_or_an_attribute_of_an_older_opset():
    seen = []
    pattern = Pattern(
        lambda x, axes, eps: op.add(op.reduce_max(x, axes), eps),
        lambda x, axes, eps: seen.append((axes.value.tolist(), eps.value)),
    )
    rewrite(
        loaded("m = ReduceMax<axes=[1]>(x) e = Constant<value_float=0.5>() y = Add(e, m)"), pattern
    )
    assert seen == [([1], 0.5)]


HALF = "h = Constant<value = float {0.5}>()"
LAST = "a = Constant<value_ints=[-1]>()"
SPELLINGS = [
    (lambda x: op.softmax(x), "y = Softmax<axis=2>(x)", 11, True),
    (lambda x: op.softmax(x), "y = Softmax(x)", 11, False),
    (lambda x: op.softmax(x, axis=1), "y = Softmax<axis=1>(x)", 11, False),
    (lambda x: op.softmax(x, axis=1), "y = Softmax<axis=-2>(x)", 13, True),
    (lambda x: op.reduce_max(x, [-1, 0]), "y = ReduceMax<axes=[0,2]>(x)", 13, True),
    (lambda x: op.reduce_max(x, [-1]), "y = ReduceMax<axes=[1]>(x)", 13, False),
    (lambda x: op.reduce_max(x, [-1]), "y = ReduceMax<axes=[2],keepdims=0>(x)", 13, False),
    (lambda x: op.reduce_max(x), "y = ReduceMax<axes=[0,1,2]>(x)", 13, True),
    (lambda x: op17.reduce_max(x), "y = ReduceMax<noop_with_empty_axes=1>(x)", 18, False),
    (lambda x: op17.reduce_max(x, axes=[2]), f"{LAST} y = ReduceMax(x, a)", 18, True),
    (lambda x: op.unsqueeze(x, [-1]), "y = Unsqueeze<axes=[3]>(x)", 11, True),
    (lambda x: op.unsqueeze(x, [-1]), "y = Unsqueeze<axes=[2]>(x)", 11, False),
    (lambda x: op.slice(x, [0], [1], [0], [1]), "y = Slice<starts=[0],ends=[1]>(x)", 9, True),
    (lambda x: op.slice(x, [0], [2], [0], [2]), "y = Slice<starts=[0],ends=[2]>(x)", 9, False),
    (lambda x: op.transpose(x), "y = Transpose<perm=[2,1,0]>(x)", 13, True),
    (lambda x: op.transpose(x), "y = Transpose<perm=[0,2,1]>(x)", 13, False),
    (lambda x: op.leaky_relu(x), "y = LeakyRelu<alpha=0.01>(x)", 13, True),
    (lambda x: op.leaky_relu(x), "y = LeakyRelu<alpha=0.02>(x)", 13, False),
    (lambda x: op.clip(x, 0.0, 6.0), "y = Clip<min=0.0,max=6.0>(x)", 9, True),
    (lambda x: op.clip(x, 0.0), "y = Clip<min=0.0,max=6.0>(x)", 9, False),
    (lambda x: op.cast(x, to=np.int32), "y = Cast<to=7>(x)", 13, False),
    (lambda x: op.split(x, axis=2, num_outputs=2)[0], "y, z = Split<axis=2>(x)", 13, True),
    (lambda x: op.split(x, axis=2, num_outputs=2)[0], "y, a, b, c = Split<axis=2>(x)", 13, False),
    (lambda x: op.split(x, axis=2, num_outputs=2)[0], "z, y = Split<axis=2>(x)", 13, False),
    (lambda x: x * 0.5, f"{HALF} y = Mul(h, x)", 13, True),
    (lambda x: x * 0.5, f"{HALF} i = Identity(h) y = Mul(i, x)", 13, True),
    (lambda x: x * 0.5, "h = Constant<value = float[1,1] {0.5}>() y = Mul(h, x)", 13, True),
    (lambda x: x * 0.5, "h = Constant<value = float[1,1,1,1] {0.5}>() y = Mul(h, x)", 13, False),
    (lambda x: x - 0.5, f"{HALF} y = Sub(h, x)", 13, False),
    (lambda x: x > 0.5, f"{HALF} y = Less(h, x)", 13, True),
    (lambda x: x > 0.5, f"{HALF} y = Less(x, h)", 13, False),
    (lambda x: x / 2**0.5, "r = Constant<value_float=1.414214>() y = Div(x, r)", 13, True),
    (lambda x: x / 2**0.5, "r = Constant<value_float=1.4142>() y = Div(x, r)", 13, False),
    (lambda x: x + 1e-12, "e = Constant<value_float=0.0>() y = Add(x, e)", 13, False),
    (lambda x: x**2, "y = Mul(x, x)", 13, True),
    (lambda x: x * x, "n = Constant<value_int=2>() y = Pow(x, n)", 13, True),
    (lambda x: x**2, "n = Constant<value_float=2.0000002>() y = Pow(x, n)", 13, False),
    (lambda x: x * x, "r = Relu(x) y = Mul(x, r)", 13, False),
    (lambda x: op.reduce_sum(x, [2]) / 4, "y = ReduceMean<axes=[2]>(x)", 13, True),
    (lambda x: op.reduce_sum(x, [2]) / 3, "y = ReduceMean<axes=[2]>(x)", 13, False),
    (silu, "s = Sigmoid(x) i = Identity(s) y = Mul(i, x)", 13, True),
    (silu, "r = Relu(x) s = Sigmoid(r) y = Mul(x, s)", 13, False),
    (silu, "c = Cast<to=10>(x) s = Sigmoid(c) t = Cast<to=1>(s) y = Mul(x, t)", 13, False),
]  # fmt: skip


@pytest.mark.parametrize(("find", "body", "opset", "is_same"), SPELLINGS)
def test_it_matches_the_same_computation_and_no_other(find, body, opset, is_same):
    model = loaded(body, opset)
    pattern = Pattern(find, find)
    assert matches(find, model) == is_same
    assert (pattern.why_not(model, model.outputs["y"]) is None) == is_same
    if is_same:
        feeds = {model.inputs["x"]: normal(2, 3, 4)}
        assert_same(*evaluate([rewrite(model, pattern).outputs["y"], model.outputs["y"]], feeds))


def test_the_defaults_of_a_convolution_may_be_spelled_out():
    inputs = "float[1,1,4,4] x, float[1,1,3,3] w"
    stated = "y = Conv<kernel_shape=[3,3],strides=[1,1],dilations=[1,1],pads=[{}]>(x, w)"
    for pads, expected in (("0,0,0,0", 1), ("1,1,1,1", 0)):
        assert (
            matches(lambda x, w: op.conv(x, w), loaded(stated.format(pads), 11, inputs)) == expected
        )


def test_a_weight_is_a_constant_and_an_inputs_default_is_none():
    x = arg(np.float32, 2)
    assert matches(lambda a: a * 2, x * spoxlite.initializer(2, np.float32)) == 1
    model = loaded("y = Mul(x, d)", inputs="float[2] x, float d = {2.0}")
    assert matches(lambda a: a * 2, model) == 0


def test_a_functions_attribute_is_no_constant():
    @spoxlite.function("Leaky", domain="test")
    def leaky(a, *, slope: float):
        return op.leaky_relu(a, alpha=slope) * op.constant(value_float=slope)

    y = leaky(arg(np.float32, 2), slope=0.5)
    assert matches(lambda a: op.leaky_relu(a, alpha=0.5), y) == matches(lambda a: a * 0.5, y) == 0


def test_random_values_must_be_shared_as_in_the_pattern():
    def twice(x):
        return op.random_normal_like(x) - op.random_normal_like(x)

    def once(x):
        return (noise := op.random_normal_like(x)) - noise

    x = arg(np.float32, 2)
    assert [matches(f, g(x)) for f in (twice, once) for g in (twice, once)] == [1, 0, 0, 1]


def test_a_custom_operator_matches_by_its_address_and_attributes():
    def custom(name, version=1):
        types = Tensor(np.float32, (2,))
        return spoxlite.custom_op(name, domain="test", version=version, output_types=types)

    x = arg(np.float32, 2)
    graphs = [custom("A")(x, k=1), custom("A")(x, k=2), custom("B")(x, k=1), custom("A", 2)(x, k=1)]
    assert [matches(lambda a: custom("A")(a, k=1), y) for y in graphs] == [1, 0, 0, 0]


# Users


def test_an_inner_value_may_have_no_other_user():
    x, flag = arg(np.float32, 2), arg(bool)
    gate = op.sigmoid(x)
    y = x * gate
    (branched,) = op.if_(flag, then_branch=lambda: [gate], else_branch=lambda: [x])
    for other in (gate, -gate, branched):
        assert matches(silu, [y, other]) == matches(silu, [other, y]) == 0
    assert matches(silu, [y, y + x]) == 1


def test_work_from_before_a_loop_is_not_drawn_into_it():
    x = arg(np.float32, 2)
    gate = op.sigmoid(x)
    (y,) = op.loop(2, None, [x], body=lambda step, onward, a: [onward, a + x * gate])
    assert matches(silu, y) == 0


def test_a_user_that_an_earlier_match_removed_does_not_count():
    x = arg(np.float32, 2)
    gate = op.sigmoid(x)
    drop = Pattern(lambda a, b: op.shape(op.max([a, b])), lambda a, b: op.const([2]))
    outputs = [op.shape(op.max([gate, x])), x * gate]
    assert count(rewrite(outputs, SILU), "QuickGelu") == 0
    assert count(rewrite(outputs, [SILU, drop]), "QuickGelu") == 1


def test_a_user_that_an_earlier_match_added_counts():
    x = arg(np.float32, 2)
    twice = op.neg(op.neg(op.sigmoid(x)))
    rules = [Pattern(lambda a: op.neg(op.neg(a)), lambda a: a), SILU]
    assert count(rewrite(x * twice, rules), "QuickGelu") == 1
    assert count(rewrite([x * twice, op.exp(twice)], rules), "QuickGelu") == 0
    assert count(rewrite([x * twice, twice], rules), "QuickGelu") == 0


def test_users_are_counted_in_a_body_that_is_typed_again():
    x = arg(np.float32, 2)

    def body(step, onward, a):
        gate = op.sigmoid(a)
        return [onward, op.concat([a * gate, gate, silu(a)], axis=0)]

    def widen(node):
        return op.concat([x, x], axis=0) if node.op_type == "Relu" else None

    (y,) = op.loop(2, None, [op.relu(x)], body=body)
    fused = rewrite(y, [widen, SILU])
    assert (count(fused, "QuickGelu"), count(fused, "Sigmoid")) == (1, 1)


def test_random_graphs_keep_their_results_and_compute_nothing_twice():
    rules = [SILU, Pattern(lambda a: op.neg(op.neg(a)), lambda a: a)]
    rules.append(Pattern(lambda a, b: op.add(a, op.neg(b)), lambda a, b: op.sub(a, b)))
    compared = Counter()
    for seed in range(25):
        rng, x = np.random.default_rng(seed), arg(np.float32, 3)
        pool = [x]
        for _ in range(14):
            a, b = (pool[-int(rng.integers(1, min(len(pool), 3) + 1))] for _ in range(2))
            choices = [op.neg(a), op.neg(a), op.sigmoid(a), silu(a), a * b, a + b]
            pool.append(choices[rng.integers(len(choices))])
        before = [pool[-1], pool[rng.integers(1, 14)]]
        after = rewrite(before, rules)
        results = evaluate(before + after, {x: normal(3)})
        assert_same(results[2:], results[:2], 1e-4, 1e-5)
        assert count(after, "Sigmoid") + count(after, "QuickGelu") == count(before, "Sigmoid")
        compared.update(fused=count(after, "QuickGelu"), left=count(after, "Sigmoid"))
    assert_enough(compared, fused=15, left=15)


# put, lists and reasons


def test_put_may_decline_and_then_gets_the_other_order():
    x, w = arg(np.float32, 2), spoxlite.initializer(normal(2))
    y = op.relu(w * x)
    assert rewrite(y, Pattern(lambda a, b: a * b, lambda a, b: None)) is y
    pattern = Pattern(lambda a, b: a * b, lambda a, b: None if b.value is None else a / (1 / b))
    assert_same(*evaluate([rewrite(y, pattern), y], {x: normal(2)}))
    assert count(rewrite(y, pattern), "Mul") == 0


def test_the_first_rule_that_changes_a_node_has_it():
    y = op.relu(arg(np.float32, 2))
    rules = [
        lambda node: None,
        lambda node: node,
        Pattern(op.relu, op.abs),
        Pattern(op.relu, op.neg),
    ]
    assert rewrite(y, rules).node.op_type == "Abs" and rewrite(y, []) is y


def test_the_new_node_takes_over_the_name():
    fused = rewrite(loaded("s = Sigmoid(x) act = Mul(x, s) y = Neg(act)"), SILU)
    assert fused.values["act"].node.op_type == "QuickGelu"


def test_it_says_why_it_does_not_match():
    x = arg(np.float32, 2, 4)
    gate = op.sigmoid(x)

    def why(y, pattern=SILU, others=()):
        model = Model({"x": x}, {f"y{i}": each for i, each in enumerate([y, *others])})
        return pattern.why_not(model, y.node)

    assert why(x * gate) is None
    assert "pattern has Sigmoid where the graph has" in why(op.tanh(x) * op.tanh(x))
    assert "pattern has Sigmoid where the graph has Tanh" in why(x * op.tanh(x))
    assert "is also used by Neg" in why(x * gate, others=[-gate])
    assert "gives an output of the graph" in why(x * gate, others=[gate])
    assert "put declined" in why(x * gate, Pattern(silu, lambda x: None))
    assert "reads 3.0 where the pattern has 2.0" in why(x * 3, Pattern(lambda a: a * 2, op.neg))
    assert "axis=0, and the pattern 1" in why(op.softmax(x, axis=0), Pattern(op.softmax, op.neg))
    with pytest.raises(BadValueError, match="is no node of this graph"):
        SILU.why_not(gate, -x)


def in_a_loop(x):
    return op.loop(1, None, [x], body=lambda step, onward, a: [onward, a])[0]


@pytest.mark.parametrize(
    ("find", "put", "error", "words"),
    [
        ("Relu", op.neg, BadTypeError, "find must be a Python function"),
        (silu, None, BadTypeError, "put must be a Python function"),
        (lambda *xs: xs[0], op.neg, BadTypeError, "needs a named parameter"),
        (silu, lambda a, b: a, BadTypeError, r"put must take the parameters of find, \(x\)"),
        (lambda x: x, op.neg, BadValueError, "must compute something"),
        (lambda x: (-x, x), op.neg, BadValueError, "must return one Var"),
        (lambda x, y: -x, op.add, BadValueError, "does not use its parameter y"),
        (in_a_loop, op.neg, BadValueError, "subgraphs"),
        (lambda x: op.no_such(x), op.neg, AttributeError, "no_such"),
        (silu, lambda x: op.not_(x), (BadTypeError, InferenceError), "Not"),
        (silu, lambda x: "x", BadTypeError, "no Var"),
    ],
)  # fmt: skip
def test_a_bad_pattern_gets_a_short_error(find, put, error, words):
    with pytest.raises(error, match=words):
        rewrite(silu(arg(np.float32, 2)), Pattern(find, put))


@pytest.mark.large
@pytest.mark.parametrize("opset", [11, 18])
def test_all_layer_norms_of_minilm_are_fused(opset):
    from examples import sentence_embeddings as example

    path = example.hf_hub_download(example.REPOSITORY, "onnx/model.onnx")
    model = spoxlite.load(spoxlite.load(path).build(opset=opset))
    feeds = example.tokenize(["A cat sleeps on the sofa.", "Hi."])
    for find in (layer_norm, layer_norm_in_numpy):
        fused = rewrite(model, Pattern(find, fused_norm))
        assert (count(fused, "LayerNormalization"), count(fused, "ReduceMean")) == (13, 0)
    assert_same(run_model(fused.build(opset=18), **feeds), run_model(path, **feeds), 1e-3, 1e-4)
