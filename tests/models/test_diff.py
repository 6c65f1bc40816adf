import re

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v17 as op17
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Model, diff, initializer, load, lookup, scope
from tests.models.test_edits import program
from tests.support import arg

f32 = np.float32


def layers(count=4, prefix="a", change=lambda number, y: y, weight=lambda number: number + 1):
    x = y = arg(f32, "N", 20)
    for number in range(count):
        with scope(f"{prefix}{number}"):
            w = initializer(np.eye(20, dtype=f32) * weight(number), name="w")
            y = change(number, op.leaky_relu(y @ w, alpha=0.5) + y)
    return Model({"x": x}, {"y": y})


def test_a_model_is_the_same_as_its_file_and_under_other_names(tmp_path):
    x = arg(f32, "N", 2)
    outputs = {f"y{i}": y for i, y in enumerate(program(x, initializer(f32([1, 2]))))}
    for model in (layers(), Model({"x": x}, outputs), Model({"x": x}, {"y": op.gelu(x)}, opset=13)):
        model.export(tmp_path / "m.onnx", external_data=True)
        assert not diff(model, tmp_path / "m.onnx"), diff(model, tmp_path / "m.onnx")
    found = diff(layers(), layers(prefix="b"), {"x": np.ones((1, 20))})
    assert not found and "16 nodes and weights have other names" in str(found)


@pytest.mark.parametrize(
    ("options", "lines"),
    [
        (
            {"weight": lambda n: n + 1 + (n == 150) / 4},
            ["~ weight 'a150/w': 20 of 400 entries differ, by up to 0.25"],
        ),
        (
            {"change": lambda n, y: op.abs(y) if n in (7, 200) else y},
            ["+ Abs 'b7/", "+ Abs 'b200/"],
        ),
        (
            {"count": 299},
            ["- weight 'a299/w'", "- MatMul 'a299/", "- LeakyRelu 'a299/", "- Add 'a299/"],
        ),
    ],
)
def test_a_change_deep_in_a_renamed_model_is_all_that_is_reported(options, lines):
    found = diff(layers(300), layers(**{"count": 300, "prefix": "b"} | options))
    assert len(found.differences) == len(lines), found
    assert all(
        line.startswith(start) for line, start in zip(found.differences, lines, strict=True)
    ), found


def test_many_differences_are_cut_short():
    found = diff(layers(200), layers(200, weight=lambda number: -1))
    assert len(found.differences) == 200 and len(str(found).splitlines()) <= 22


X, Z, FLAG = arg(f32, 2), arg(f32, 2), arg(bool)


def small(y, **options):
    return Model({"x": X, "z": Z, "flag": FLAG}, {"y": y}, **options)


def branch(function):
    return op.if_(FLAG, then_branch=lambda: [function(X)], else_branch=lambda: [Z])[0]


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        (small(X - Z), small(Z - X), "operand 0 comes from input 'z'"),
        (small(X * 2), small(X * 3), "of Mul .* 2.0 became 3.0"),
        (small(op.elu(X)), small(op.elu(X, alpha=2)), "alpha"),
        (small(-op.relu(X)), small(-op.abs(X)), "~ Relu .* became Abs"),
        (small(branch(op.relu)), small(branch(op.abs)), "~ Relu .* became Abs"),
        (small(op.clip(X, 1)), small(op.clip(X, None, 1)), "operand"),
        (*(small(op.split(X, num_outputs=2)[i]) for i in (0, 1)), "operand 0"),
        (small(-X), small(-X, opset=17), "opset of ai.onnx: 14 became 17"),
        (small(-X), small(-X, metadata={"k": "v"}), "metadata 'k': None became 'v'"),
        (small(-X), small(-X).replace(outputs={"w": -X}), "output 'y': became output 'w'"),
        (small(-X), small(-X, drop_unused_inputs=True), "- input 'z'"),
        (small(-X), small(-X).replace(inputs={"z": Z, "x": X, "flag": FLAG}), "another order"),
        (
            small(-X),
            spoxlite.substitute(small(-X), {X: arg(f32, "N")}),
            r"\[2\] became float32\[N\]",
        ),
    ],
)
def test_each_kind_of_difference_is_found(a, b, words):
    assert diff(a, b) and diff(b, a)
    assert re.search(words, str(diff(a, b))), diff(a, b)


def test_tables_and_weights_are_compared_by_content(tmp_path):
    def table(last_key, last_value):
        x, keys = arg(str, "N"), [*map(str, range(300_000)), last_key]
        return Model({"x": x}, {"y": lookup(x, keys, [*range(300_000), last_value], default=0)})

    table("a", 1).export(tmp_path / "m.onnx", external_data=True)
    assert not diff(tmp_path / "m.onnx", table("a", 1))
    for other, name in ((table("b", 1), "keys_strings"), (table("a", 2), "values_tensor")):
        (line,) = diff(tmp_path / "m.onnx", other).differences
        assert f"{name}: 1 of 300,001 entries differ" in line and "number 300,000" in line

    typed = layers(1).build()
    raw = onnx.numpy_helper.to_array(typed.graph.initializer[0])
    typed.graph.initializer[0].CopyFrom(onnx.helper.make_tensor("a0/w", 1, raw.shape, raw.ravel()))
    assert not diff(typed, layers(1))


def test_feeds_name_the_first_value_that_differs():
    a, b = load(layers().build()), layers(prefix="b", weight=lambda n: n + 1 + (n >= 2))
    first = diff(a, b, {"x": np.ones((1, 20))}).differences[0]
    assert first.startswith("The first result that differs is 'a2/MatMul")
    assert "the results are the same" in str(diff(a, b, {"x": np.zeros((1, 20))}))


def test_where_a_node_runs_and_how_many_outputs_it_has_count():
    x, flag = arg(np.float32, "N"), arg(bool)

    def stacked(make):
        return op.loop(3, None, [], body=lambda i, go: [go, op.neg(make())])[0]

    def draw():
        return op.random_uniform(shape=[1], seed=1.0)

    once = draw()
    called = spoxlite.function("Same", domain="test")(lambda a: op.identity(a))
    assert "around it" in str(diff(stacked(lambda: once), stacked(draw)))
    assert "around it" in str(diff(called(stacked(lambda: once)), called(stacked(draw))))
    assert "its outputs" in str(diff(*(op17.split(x, outputs_count=n)[0] for n in (2, 3))))
    (y,) = op.if_(flag, then_branch=lambda: [op.neg(x[5:] + x[9])], else_branch=lambda: [x])
    guarded = spoxlite.build({"x": x, "flag": flag}, {"y": y})
    bare = onnx.ModelProto.FromString(guarded.SerializeToString())
    branch = next(each.g for each in bare.graph.node[0].attribute if each.name == "then_branch")
    for position in range(len(branch.node) - 1):
        bare.graph.node.insert(position, branch.node.pop(0))
    assert "around it" in str(diff(guarded, bare))


@pytest.mark.parametrize("part", ["input", "output", "node", "initializer"])
def test_descriptions_count(part):
    x = arg(np.float32, 1)
    y = x * spoxlite.initializer(np.float32(2))
    a, b = (spoxlite.build({"x": x}, {"y": y}, ir_version=10) for _ in "ab")
    getattr(b.graph, part)[0].doc_string = "in metres"
    assert "its doc string: '' became 'in metres'" in str(diff(a, b))
    if part != "initializer":
        getattr(a.graph, part)[0].doc_string = "in metres"
        getattr(b.graph, part)[0].metadata_props.add(key="unit", value="m")
        assert "its metadata" in str(diff(a, b))


def test_a_weight_that_a_conversion_leaves_unread_is_no_difference():
    x = arg(f32, 2)
    model = Model({"x": x}, {"y": op.unsqueeze(x, initializer([0], name="axes"))}, opset=11)
    assert not diff(model, model.build())
