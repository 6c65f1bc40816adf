import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Sequence, Tensor
from spoxlite.errors import BuildError, InferenceError
from tests.support import arg, assert_same, build, evaluate, needs_recent, nodes_of, op_types

f32 = np.float32


def if_(condition, then, otherwise):
    return op.if_(condition, then_branch=lambda: [then], else_branch=lambda: [otherwise])[0]


def test_work_that_one_branch_needs_runs_only_there():
    table, index = op.const([10, 20]), arg(np.int64)
    shared = op.abs(index)
    # Written outside, and out of range whenever the other branch is taken.
    picked = op.gather(table, shared)
    y = if_(index < 2, picked, op.neg(shared))
    assert [evaluate(y, {index: i}) for i in (1, 99)] == [20, -99]
    assert op_types(build({"i": index}, {"y": y}).graph) == ["Less", "Abs", "If"]


def test_a_draw_before_a_loop_is_drawn_once_and_one_inside_at_each_step():
    before = op.random_uniform(shape=[1])
    once, each = evaluate(
        op.loop(8, body=lambda i, go: [go, op.neg(before), op.random_uniform(shape=[1])])
    )
    assert (len(np.unique(once)), len(np.unique(each))) == (1, 8)


def test_a_node_made_before_a_loop_stays_out_of_a_branch_inside_it():
    before = op.random_uniform(shape=[1])
    (y,) = op.loop(8, body=lambda i, go: [go, if_(i < 99, before, op.const(f32([0])))])
    assert len(np.unique(evaluate(y))) == 1


@pytest.mark.parametrize("count", [None, 3, [3], 0, "argument"])
@pytest.mark.parametrize("condition", [None, True, [True], False])
def test_loop_takes_a_scalar_or_one_element_count_and_condition(count, condition):
    if count is None and condition is None:
        count = 5
    limit, seen = arg(np.int64), []

    def body(i, go, total):
        seen.append((i.shape, go.shape))
        return [go if condition is None else i < 4, total + 1, i]

    total, counters = op.loop(limit if count == "argument" else count, condition, [0], body=body)
    steps = 0 if condition is False else {"None": 5, "argument": 2}.get(str(count), count)
    results = evaluate([total, counters], {limit: 2})
    assert_same(results, [np.array(steps).reshape(()), np.arange(np.sum(steps)).reshape(-1, 1)])
    assert seen == [((1,), np.shape(condition) if condition is not None else (1,))]


def test_a_carried_value_may_grow():
    x = arg(f32, 1, 3)

    def body(i, go, rows):
        return [go, op.concat([rows, rows], axis=0), op.shape(rows)[0]]

    rows, lengths = op.loop(3, None, [x], body=body)
    assert (rows.shape, lengths.shape) == ((None, 3), (3,))
    found = evaluate([rows, lengths], {x: [[1, 2, 3]]})
    assert (found[0].shape, found[1].tolist()) == ((8, 3), [1, 2, 4])


def test_a_carried_value_may_change_rank():
    y, ranks = op.loop(2, None, [1], body=lambda i, go, v: [go, v[None], op.size(op.shape(v))])
    assert y.shape is None
    assert evaluate(ranks).tolist() == [0, 1]


def test_a_carried_constant_is_not_taken_for_its_first_value():
    def body(i, go, n):
        return [go, n + 1, op.size(op.range(0, n, 1))]

    assert evaluate(op.loop(3, None, [1], body=body)[1]).tolist() == [1, 2, 3]


@needs_recent("onnxruntime crashes on any Loop that stacks strings")
def test_a_loop_stacks_the_same_strings_at_each_step():
    text = arg(str, 1)
    outputs = op.loop(2, None, [text], body=lambda i, go, v: [go, v, v, text, op.const("b")])
    found = [y.tolist() for y in evaluate(outputs, {text: ["a"]})]
    assert found == [["a"], [["a"]] * 2, [["a"]] * 2, ["b"] * 2]


def test_a_loop_builds_a_sequence():
    def body(i, go, items):
        return [go, op.sequence_insert(items, op.range(0, i[0], 1))]

    (items,) = op.loop(3, None, [op.sequence_empty(dtype=np.int64)], body=body)
    assert [item.tolist() for item in evaluate(items)] == [[], [0], [0, 1]]


def test_if_keeps_the_shape_that_both_branches_have():
    test, a, b = arg(bool), arg(f32, "N", 2, 5), arg(f32, "N", 3, 5)
    assert if_(test, a, b).shape == ("N", None, 5)
    assert if_(test, a, a[0]).shape is None


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("backwards", [0, 1])
@pytest.mark.parametrize("out_axis", [0, 1, -1])
def test_scan_honours_axes_and_directions(axis, backwards, out_axis):
    data = np.arange(6, dtype=f32).reshape(2, 3)
    x, rows = arg(f32, 2, 3), np.moveaxis(data, axis, 0)
    state, sums = op.scan(
        [np.zeros(rows.shape[1], f32), x],
        body=lambda total, row: [total + row, total + row],
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_input_directions=[backwards],
        scan_output_axes=[out_axis],
        scan_output_directions=[1],
    )
    expected = np.cumsum(rows[::-1] if backwards else rows, 0)
    expected = [expected[-1], np.moveaxis(expected[::-1], 0, out_axis)]
    assert [state.shape, sums.shape] == [each.shape for each in expected]
    assert_same(evaluate([state, sums], {x: data}), expected)


def test_sequence_map_takes_sequences_and_tensors_and_closes_over_vars():
    items, scale = spoxlite.argument(Sequence(Tensor(f32, (None,)))), arg(f32)
    (y,) = op.sequence_map(items, [items, scale], body=lambda a, b, c: [a * b + c + scale])
    assert y.type == items.type
    assert_same(evaluate(y, {items: [f32([1, 2]), f32([3])], scale: 1}), [f32([3, 6]), f32([11])])


def test_a_sequence_map_may_hold_what_onnxruntime_expands():
    def mapped(v, body):
        (items,) = op.sequence_map(op.sequence_construct([v, v + 1]), body=lambda e: [body(e)])
        return op.concat_from_sequence(items, axis=0)

    def inner(v):
        return mapped(v, op.neg)

    x = arg(f32, 1)
    for body in (inner, spoxlite.function("Inner", domain="test")(inner)):
        assert evaluate(mapped(x, body), {x: [1]}).tolist() == [-1, -2, -2, -3]
    assert evaluate(mapped(x, lambda v: op.mish(v) * x), {x: [50]}).tolist() == [2500, 2550]


def _nested(depth, x):
    if not depth:
        return x + 1
    return op.if_(x > 0, then_branch=lambda: [_nested(depth - 1, x)], else_branch=lambda: [x])[0]


_deep = needs_recent("loading takes time that doubles with each level of nesting")


@_deep
def test_subgraphs_nest_31_deep_and_no_deeper():
    x = arg(f32)
    assert evaluate(_nested(31, x), {x: 1}) == 2
    for depth in (32, 5000):
        with pytest.raises(BuildError, match="more than 31 deep"):
            _nested(depth, x)


@_deep
def test_a_long_chain_of_ifs_is_not_sunk_past_the_limit():
    x = y = arg(f32)
    for _ in range(100):
        y = if_(x > 0, y + 1, x)
    assert evaluate(y, {x: 1}) == 101
    assert sum(node.op_type == "If" for node in nodes_of(build({"x": x}, {"y": y}).graph)) == 100


def test_a_subgraphs_argument_cannot_be_used_outside_it():
    leaked = []
    (y,) = op.loop(2, body=lambda i, go: leaked.append(i) or [go, i])
    for outputs in ({"z": leaked[0] + 1}, {"y": y, "z": leaked[0]}):
        with pytest.raises(BuildError, match=r"argument \(int64\[1\]\).*used outside"):
            build({}, outputs)


@pytest.mark.parametrize(
    ("branch", "error", "words"),
    [
        (lambda x: [x, x], InferenceError, "then_branch gives 2 results and else_branch 1"),
        (lambda x: [x > 0], InferenceError, "bool in then_branch and float32 in else_branch"),
        (lambda x: x, TypeError, "list of Vars, not one Var"),
        (lambda x: None, TypeError, "list of Vars, not None"),
        (lambda x: [1.0], TypeError, "must be a Var, not 1.0"),
    ],
)
def test_bad_branches_are_refused(branch, error, words):
    x = arg(f32)
    with pytest.raises(error, match=f"If: .*{words}"):
        op.if_(x > 0, then_branch=lambda: branch(x), else_branch=lambda: [x])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda x: if_(x > 0, x, x), "cond must be one bool"),
        (lambda x: op.loop([1, 2], body=lambda i, go: [go, x]), "M must be one int64"),
        (lambda x: op.loop(2, None, [x], body=lambda i, go, v: [v]), "the condition and 1"),
        (lambda x: op.loop(2, None, [x], body=lambda i, go, v: [go, i]), "leaves as int64"),
        (lambda x: op.scan([x, x], body=lambda s, e: [e], num_scan_inputs=1), "state 0 enters"),
        (lambda x: op.scan([x, x[:1]], body=lambda a, b: [a], num_scan_inputs=2), "in length"),
    ],
)
def test_operands_that_do_not_fit_are_refused(make, words):
    with pytest.raises(InferenceError, match=words):
        make(arg(f32, 3))
