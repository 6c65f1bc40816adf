import gc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import (
    Model,
    Tensor,
    assume,
    initializer,
    load,
    named,
    nodes,
    rewrite,
    run,
    substitute,
)
from spoxlite.errors import InferenceError, SpoxliteError
from tests.support import arg, assert_same, build, evaluate, op_types, parse, run_model

f32 = np.float32


def kinds(graph):
    return [node.op_type for node in nodes(graph) if node.op_type != "Constant"]


def relu_to_abs(node):
    return op.abs(node.inputs[0]) if node.op_type == "Relu" else None


def test_every_way_to_a_value_gives_one_var():
    x, w = arg(f32, 4), initializer(f32([1]), name="w")
    low, high = op.split(x + w, num_outputs=2)
    narrow, called = assume(arg(f32, None), Tensor(f32, (2,))), named(low, "low")
    same = x == x
    y = op.sum([called, high, narrow])
    assert x.node is None and w.node.op_type == "Initializer" and w.node.name == "w"
    assert low.node is high.node is called.node
    assert all(a is b for a, b in zip(low.node.outputs, [low, high], strict=True))
    assert all(a is b for a, b in zip(y.node.inputs, [called, high, narrow], strict=True))
    assert low.node.inputs[0] is low.node.inputs[0] and +x is x
    assert op.not_(same).node.inputs[0] is same
    assert op.clip(x, None, 1.0).node.inputs[1] is None
    again = op.split(x, **low.node.attributes)
    assert again[0].shape == (2,)
    with pytest.raises(AttributeError):
        y.node.name = "other"


def test_a_graph_is_freed_without_the_collector():
    gc.disable()
    try:
        array = np.ones(5000)
        array.flags.writeable = False
        alive, y = weakref.ref(array), -initializer(array)
        assert y.node.inputs[0].node.op_type == "Initializer"
        del array, y
        assert alive() is None
    finally:
        gc.enable()


def test_an_edit_gives_back_the_same_kind_and_shares_what_it_left_alone():
    x, w = arg(f32, 2), initializer(f32([1, 2]), name="w")
    untouched, y = op.relu(x), op.relu(x) * w
    change = {w: [3, 4]}
    assert run(substitute(y, change), {x: [1, 1]}).tolist() == [3, 4]
    assert substitute([untouched, y], change)[0] is untouched
    assert substitute({"a": untouched, "b": y}, change)["a"] is untouched
    assert substitute(y, change).node.inputs[0] is y.node.inputs[0]
    assert substitute(y, {}) is y and rewrite(y, lambda node: None) is y
    assert rewrite(y, lambda node: node.outputs) is y
    model = substitute(Model({"x": x}, {"y": y}, doc="Kept."), change)
    assert (model.weights["w"].value.tolist(), model.options["doc"]) == ([3, 4], "Kept.")
    assert run(y, {x: [1, 1]}).tolist() == [1, 2]


def test_new_values_may_be_computed_from_old_ones():
    a, b = arg(np.int64), arg(np.int64)
    first = a + 1
    second = first * 3
    y, feeds = second - b, {a: 1, b: 100}
    for change, expected in [
        ({first: first * 10}, 60 - 100),
        ({first: first * 10, second: -second}, -60 - 100),
        ({second: -second, first: first * 10}, -60 - 100),
        ({a: b, b: a}, 303 - 1),
        ({a: first}, 9 - 100),
        ({a: second + 1}, 24 - 100),
        ({b: second, a: a * 2}, 0),
        ({y: y + b, b: b * 2}, 6 - 200 + 100),
    ]:
        assert evaluate(substitute(y, change), feeds) == expected


def program(x, w, activation=op.relu):
    """Every kind of nesting, with `w` and the activation inside each."""

    @spoxlite.function("Inner", domain="test")
    def inner(a, *, slope: float):
        return op.leaky_relu(activation(a * w), alpha=slope) - 1

    @spoxlite.function("Outer", domain="test")
    def outer(a):
        return inner(inner(a, slope=0.5)[::-1], slope=0.25) + op.cast_like(op.shape(a)[0], a)

    def step(i, onward, carried, grown):
        (row_sums,) = op.scan([carried], body=lambda row: [activation(row + w)], num_scan_inputs=1)
        (chosen,) = op.if_(
            i == 0, then_branch=lambda: [outer(row_sums)], else_branch=lambda: [activation(-x) + w]
        )
        return [onward, chosen - carried, op.concat([grown, x], axis=0), op.shape(grown)]

    carried, grown, shapes = op.loop(3, v_initial=[x, x], body=step)
    (mapped,) = op.sequence_map(op.sequence_construct([x, grown]), body=lambda item: [item * w])
    return [carried, grown[::-1], shapes, op.sequence_at(mapped, 1), outer(x)]


@settings(max_examples=30)
@given(st.sampled_from([1, 3, "N", None]), st.booleans(), st.booleans())
def test_an_edited_program_is_the_program_written_anew(batch, swaps, is_loaded):
    x, w = arg(f32, 1, 2), initializer(f32([2, -1]), name="w")
    new_x, new_w = arg(f32, batch, 2), initializer(f32([-3, 0.5]))
    old = program(x, w)
    model = Model({"x": x}, {f"y{i}": y for i, y in enumerate(old)})
    if is_loaded:
        model = load(model.build())
    if swaps:
        model = rewrite(model, relu_to_abs)
    model = substitute(model, {model.inputs["x"]: new_x, model.weights["w"]: new_w})
    edited, expected = (
        list(model.outputs.values()),
        program(new_x, new_w, op.abs if swaps else op.relu),
    )
    assert model.inputs["x"] is new_x
    assert [y.shape for y in edited] == [y.shape for y in expected]
    data = np.linspace(-1, 2, 2 if batch == 1 else 6, dtype=f32).reshape(-1, 2)
    assert_same(evaluate(edited, {new_x: data}), evaluate(expected, {new_x: data}))


def test_the_old_graph_and_the_edited_one_meet_in_one_model():
    x, w = arg(f32, "N", 2), initializer(f32([2, -1]))
    old, feeds = program(x, w), {x: f32([[1, -2], [3, 4]])}
    edits = [substitute(old, {w: -w}), rewrite(old, relu_to_abs)]
    expected = [program(x, w), program(x, -w), program(x, w, op.abs)]
    results = [result for graph in expected for result in evaluate(graph, feeds)]
    assert_same(evaluate([*old, *edits[0], *edits[1]], feeds), results)


def test_a_rule_sees_each_node_once_with_its_inputs_rewritten():
    x = arg(f32, "N", 2)
    graph, seen = program(x, initializer(f32([2, -1]))), []
    rewrite(graph, seen.append)
    assert sorted(map(id, seen)) == sorted(map(id, nodes(graph)))
    order = {node: position for position, node in enumerate(nodes(graph))}
    assert all(
        order[v.node] < order[n] for n in order for v in n.inputs if v is not None and v.node
    )

    def fuse(node):
        before = node.inputs[0].node if node.op_type == "Neg" else None
        return before.inputs[0] if before and before.op_type == "Neg" else None

    assert kinds(rewrite(op.neg(op.neg(op.neg(op.neg(op.neg(x))))), fuse)) == ["Neg"]


def test_a_loop_whose_carried_value_now_grows_is_typed_again():
    start, extra = arg(f32, 1, 4), arg(f32, 1, 4)
    (y,) = op.loop(
        2,
        v_initial=[start],
        body=lambda i, go, total: [go, total + extra + op.cast(op.shape(total)[0], to=f32)],
    )
    tall = arg(f32, 3, 4)
    edited = substitute(op.shape(y), {extra: tall})
    assert substitute(y, {extra: tall}).shape == (3, 4)
    feeds = {start: np.zeros((1, 4), f32), tall: np.zeros((3, 4), f32)}
    assert evaluate(edited, feeds).tolist() == [3, 4]
    assert evaluate(substitute(y, {extra: tall}), feeds).max() == 1 + 3


def test_a_value_inside_a_body_can_be_replaced():
    x, outside, inner = arg(f32), arg(f32), []

    @spoxlite.function("Scaled", domain="test")
    def scaled(a):
        inner.append(op.const(f32(2)))
        return a * inner[-1]

    def step(i, onward, carried):
        inner.append(scaled(carried))
        return [onward, inner[-1] + 1]

    (y,) = op.loop(2, v_initial=[x], body=step)
    factor, doubled = inner
    assert evaluate(substitute(y, {doubled: -doubled}), {x: 1}) == 3
    assert evaluate(substitute(y, {factor: outside * 1}), {x: 1, outside: 10}) == 111
    assert evaluate(substitute(y, {factor: initializer(f32(3))}), {x: 1}) == 13


def bodies(model):
    (loop,) = (node for node in model.graph.node if node.op_type == "Loop")
    return op_types(model.graph), op_types(loop.attribute[0].g)


def test_edits_move_no_work_into_or_out_of_a_loop():
    x, w = arg(f32, 2), initializer(f32([1, 2]))
    outside = op.relu(x * w)

    def step(i, onward):
        return [onward, op.relu(op.random_uniform_like(x)) + outside + w]

    (y,) = op.loop(3, body=step)
    inside = ["RandomUniformLike", "Relu", "Add", "Add"]
    for edited, main, body in [
        (substitute(y, {x: op.neg(x)}), ["Neg", "Mul", "Relu"], inside),
        (substitute(y, {w: op.exp(w)}), ["Exp", "Mul", "Relu"], inside),
        (substitute(y, {outside: op.sin(op.cos(x))}), ["Cos", "Sin"], inside),
        (rewrite(y, relu_to_abs), ["Mul", "Abs"], ["RandomUniformLike", "Abs", "Add", "Add"]),
        (Model({"x": x}, {"y": y})(op.neg(x))["y"], ["Neg", "Mul", "Relu"], inside),
    ]:
        found_main, found_body = bodies(build({"x": x}, {"y": edited}))
        assert found_main == [*main, "Loop"]
        assert [name for name in found_body if name != "Identity"] == body


def test_a_rule_may_make_a_loop_and_an_edit_may_be_made_in_one():
    x = arg(f32)
    y = op.relu(x) * 2

    def as_loop(node):
        if node.op_type == "Relu":
            return op.loop(
                3, v_initial=[node.inputs[0]], body=lambda i, go, v: [go, v + op.exp(x * 0)]
            )

    (stacked,) = op.loop(2, body=lambda i, go: [go, y + 0])
    assert evaluate(rewrite(stacked, as_loop), {x: 1}).tolist() == [8, 8]

    def thrice(edit, inner):
        return op.loop(3, v_initial=[x], body=lambda i, go, v: [go, edit(inner, v)])[0]

    for inner in (y, op.reduce_max(stacked, keepdims=0)):
        assert evaluate(thrice(lambda g, v: substitute(g, {x: v}), inner), {x: 1}) == 8
        assert evaluate(thrice(lambda g, v: Model({"x": x}, {"y": g})(v)["y"], inner), {x: 1}) == 8


FIXED = """
    g (float[1, 2] x) => (float[1, 3] y)
    <float[2, 3] w = {1, 2, 3, 4, 5, 6}, int64[4] pads = {0, 0, 0, 0},
     float[1, 3] h, float[1, 3] g> {
        ["dense"] h = MatMul(x, w)
        g = com.microsoft.Pad(h, pads)
        shape = Shape<end = 1>(x)
        one = Constant<value_ints = [1]>()
        is_single = Equal(shape, one)
        y = If(is_single) <
            then_branch = a () => (float[1, 3] t) {
                axes = Constant<value_ints = [0]>()
                flat = Squeeze(g, axes)  t = Unsqueeze(flat, axes)
            },
            else_branch = b () => (float[1, 3] e) { e = Neg(g) }
        >
    }
"""


@pytest.mark.parametrize("batch", [3, "batch"])
def test_a_fixed_batch_becomes_another_and_no_declaration_is_left_stale(batch):
    model, x = load(parse(FIXED)), arg(f32, batch, 2)
    edited = substitute(model, {model.inputs["x"]: x})
    assert edited.values["h"].shape == (batch, 3) and edited.outputs["y"].shape[0] != 1
    rows = f32([[1, 2], [3, 4], [5, 6]])
    expected = np.concatenate([run_model(parse(FIXED), x=row[None])[0] for row in rows])
    assert_same(run_model(edited.build(value_info=True), x=rows)[0], -expected)


def test_what_was_assumed_holds_only_while_nothing_can_have_changed_it():
    x, w = arg(f32, 2, 3), initializer(f32([1, 2, 3]))
    fixed = spoxlite.custom_op("Gelu", domain="com.microsoft", output_types=Tensor(f32, (2, 3)))
    follows = spoxlite.custom_op("Gelu", domain="com.microsoft", output_types=lambda a: a.type)
    kept = assume(op.compress(x * w, arg(bool, None), axis=0), Tensor(f32, (2, 3)))
    graph = [-kept, fixed(x * w), follows(x * w)]
    assert [y.shape for y in substitute(graph, {w: [4, 5, 6]})] == [(2, 3)] * 3
    assert [y.shape for y in substitute(graph, {x: arg(f32, "N", 3)})] == [
        (None, 3),
        (None, None),
        ("N", 3),
    ]


def test_a_misfit_names_the_node_that_it_broke():
    model, x, flag = load(parse(FIXED)), arg(f32, 2), arg(bool)
    w = initializer(f32([1, 2]))
    with pytest.raises(InferenceError, match=r"substitute: The node MatMul 'dense' \(.*test_edits"):
        substitute(model, {model.weights["w"]: np.ones((5, 3), f32)})
    with pytest.raises(SpoxliteError, match="The node MatMul 'dense'"):
        rewrite(model, lambda node: np.ones((2, 3), int) if node.name == "w" else None)
    for (y,) in (
        op.if_(flag, then_branch=lambda: [x * w], else_branch=lambda: [x]),
        op.loop(2, body=lambda i, go: [go, x * w]),
        [spoxlite.function("F", domain="test")(lambda a: a * w)(x)],
    ):
        with pytest.raises(InferenceError, match="The node Mul"):
            substitute(y, {w: [1, 2, 3]})
    (y,) = op.if_(flag, then_branch=lambda: [w], else_branch=lambda: [x])
    with pytest.raises(InferenceError, match=r"The node If .* then_branch"):
        substitute(y, {w: np.arange(2)})


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x, y: substitute(y, {-x: x}), "Neg .* is not in the graph"),
        (lambda x, y: substitute(y, {"x": x}), "must be a Var"),
        (lambda x, y: substitute(y, [(x, x)]), "Give a dict"),
        (lambda x, y: substitute(y, {x: None}), "is None"),
        (lambda x, y: substitute(y, {x: -x, named(x, "x"): -x}), "one value"),
        (lambda x, y: substitute("m.onnx", {}), "`load` makes a Model"),
        (lambda x, y: substitute(Model({"y": y}, {"z": -y}), {x: -x}), "not in the graph"),
        (lambda x, y: rewrite(y, lambda node: [x, x]), "gave 2 values for Relu"),
        (lambda x, y: rewrite(y, lambda node: "Relu"), "no Var"),
        (lambda x, y: rewrite(y, None), "must be a function"),
        (lambda x, y: Model({}, {"y": y}), "not among the inputs"),
        (lambda x, y: Model({"x": x}, {"y": y}, opest=17), "'opest' is no option"),
        (lambda x, y: Model({"x": x}, {"y": y}, producer="me"), "a name and a version"),
        (lambda x, y: Model({"x": x}, {"y": y}, model_version=1.5), "must be an int"),
        (lambda x, y: Model({"x": x}, {"y": y})(arg(f32, 3)), "input 'x' must be"),
    ],
)
def test_mistakes_are_refused(mistake, words):
    x = arg(f32, 2)
    with pytest.raises(SpoxliteError, match=words):
        mistake(x, op.relu(x))


def test_the_inputs_of_a_model_follow_an_edit():
    x, z, unused = arg(f32, 2), arg(f32, 2), arg(f32, 1)
    w, raw = initializer(f32([1, 2]), name="w"), arg(np.uint8, 2)
    model = Model({"x": x, "z": z, "unused": unused}, {"y": x * w + z})
    for change, names in [
        ({x: x * 2}, ["x", "z", "unused"]),
        ({x: op.cast(raw, to=f32), unused: arg(f32, "N")}, ["x", "z", "unused"]),
        ({x: op.cast(named(raw, "pixels"), to=f32)}, ["pixels", "z", "unused"]),
        ({x: z}, ["z", "unused"]),
        ({z: [0, 0]}, ["x", "unused"]),
        ({w: arg(f32, 2)}, ["x", "z", "unused", "w"]),
        ({x: x * arg(f32)}, ["x", "z", "unused", "input"]),
    ]:
        assert [each.name for each in substitute(model, change).build().graph.input] == names


def test_any_var_is_an_input(tmp_path):
    x, flag, w = arg(f32, 2, 3), arg(bool), initializer(f32([1, 1, 1]))
    shape = op.shape(x)
    low, high = op.split(x * w, num_outputs=2)
    (y,) = op.if_(flag, then_branch=lambda: [op.expand(low, shape) + high], else_branch=lambda: [x])
    feeds = {x: np.ones((2, 3)), flag: True}
    assert run(y, feeds | {low: [[5, 6, 7]]})[0].tolist() == [6, 7, 8]
    assert run(y, feeds | {w: [0, 1, 2]})[0].tolist() == [0, 2, 4]
    model = Model({"low": low, "shape": shape}, {"y": op.shape(op.expand(low, shape))}, opset=17)
    assert model.inputs["low"] is low and model.values["shape"] is shape
    assert kinds(model) == ["Expand", "Shape"]
    model.export(tmp_path / "m.onnx")
    found = run_model(tmp_path / "m.onnx", low=f32([[5, 6, 7]]), shape=np.array([4, 3]))
    assert found[0].tolist() == [4, 3]
    assert evaluate(model(f32([[1, 2, 3]]), [7, 1])["y"]).tolist() == [7, 3]
    doubled = substitute(model, {shape: shape * [2, 1]})
    assert doubled.run({"low": [[5, 6, 7]], "shape": [4, 3]})["y"].tolist() == [8, 3]


def test_edits_take_no_recursion():
    x, flag = arg(f32, 1), arg(bool)
    y = x
    for _ in range(3000):
        y = op.relu(y)
    for _ in range(1200):
        (y,) = op.if_(flag, then_branch=lambda y=y: [y], else_branch=lambda y=y: [-y])
        (y,) = op.loop(1, v_initial=[y], body=lambda i, go, v: [go, v + x])
    assert substitute(y, {x: arg(f32, "N")}).shape == ("N",)
    assert kinds(rewrite(y, relu_to_abs)).count("Abs") == 3000


def test_a_rule_runs_once_however_deep_loops_nest():
    x, calls = arg(f32), []

    def nested(value, depth):
        if not depth:
            return op.relu(value)
        return op.loop(1, v_initial=[value], body=lambda i, go, v: [go, nested(v, depth - 1)])[0]

    y = rewrite(nested(x, 25), lambda node: calls.append(node) or relu_to_abs(node))
    assert len(calls) == len(nodes(y))
    assert substitute(y, {x: arg(f32, "N")}).shape == ("N",)


def test_an_edit_reads_no_payload(tmp_path):
    x = arg(f32, 999)
    weights = [initializer(np.full(999, i, f32), name=f"w{i}") for i in range(2)]
    Model({"x": x}, {"y": x * weights[0] + weights[1]}).export(
        tmp_path / "m.onnx", external_data=True
    )
    model = load(tmp_path / "m.onnx")
    (tmp_path / "m.onnx.data").write_bytes(b"")
    edited = rewrite(substitute(model, {model.weights["w0"]: np.ones(999, f32)}), relu_to_abs)
    assert list(edited.weights) == ["w0", "w1"]
    with pytest.raises(SpoxliteError, match="was changed"):
        edited.build()
