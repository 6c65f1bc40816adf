import itertools
import operator
import pickle
import sys

import numpy as np
import pandas as pd
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite.errors import BadTypeError, InferenceError, PitfallWarning, SpoxliteError
from tests.support import arg, assert_same, build, evaluate, needs_recent, op_types

f32 = np.float32
COLUMNS = [
    np.array([True, False, True]),
    np.int8([-1, 0, 1]),
    np.int32([-1, 0, 300]),
    np.int64([-1, 2**62, 1]),
    np.uint8([255, 0, 1]),
    np.uint64([2**64 - 1, 2**62, 1]),
    np.float16([np.nan, -0.0, 1]),
    f32([0.1, 0, np.nan]),
    np.float64([0.1, 2.0**62, 1]),
]
both = pytest.mark.parametrize("compare", [operator.eq, operator.ne])


@needs_recent("Equal lacks kernels for narrow integers")
@both
def test_each_pair_of_dtypes_gives_numpys_result(compare):
    for a, b in itertools.product(COLUMNS, repeat=2):
        x, y = arg(a.dtype, 3), arg(b.dtype, 3)
        results = evaluate([compare(x, y), compare(x, b), compare(a, y)], {x: a, y: b})
        assert_same(results, [compare(a, b)] * 3)


@needs_recent("Equal lacks kernels for narrow integers")
@both
@pytest.mark.parametrize("number", [0, 1, -1, 300, True, 0.1, np.nan, f32(0.1), np.int64(-1)])
def test_a_number_on_either_side_gives_numpys_result(compare, number):
    for a in COLUMNS:
        x = arg(a.dtype, 3)
        results = evaluate([compare(x, number), compare(number, x)], {x: a})
        assert_same(results, [compare(a, number)] * 2)


@both
@pytest.mark.parametrize(
    "other", ["ev", ["ev", "x"], np.array(["ev", "x"]), pd.Series(["ev", "x"])]
)
def test_text(compare, other):
    x, data = arg(str, 2), np.array(["ev", "gas"])
    expected = np.asarray(compare(data, np.asarray(other, str)))
    assert_same(evaluate([compare(x, other), compare(other, x)], {x: data}), [expected] * 2)


def test_it_serves_wherever_a_var_does():
    x = arg(f32, "N")
    custom = spoxlite.custom_op("Gelu", domain="com.microsoft", output_types=lambda v: v.type)
    negate = spoxlite.function("Negate", domain="demo")(lambda v: v != True)  # noqa: E712
    uses = [
        op.where(x == 1, 5.0, x),
        (x == 1) * f32(3) + (x != 1),
        ~(x == 1) & (x > 0),
        (x == 1) == (x > 1),
        (x == 1)[::-1],
        op.concat([x == 1, x != 1], axis=0),
        op.if_(x[0] == 1, then_branch=lambda: [x == 2], else_branch=lambda: [x == 1])[0],
        spoxlite.lookup(x == 1, {True: 7}, default=0),
        custom(op.cast(x == 9, to=f32)),
        negate(x == 1),
    ]
    results = [result.tolist() for result in evaluate(uses, {x: [1, 2]})]
    no, yes = False, True
    assert results[:5] == [[5, 2], [3, 1], [no, yes], [no, no], [no, yes]]
    assert results[5:] == [[yes, no, no, yes], [no, yes], [7, 0], [0, 0], [no, yes]]
    copy, is_one = pickle.loads(pickle.dumps((x, x == 1)))
    assert evaluate(is_one, {copy: [1, 2]}).tolist() == [yes, no]
    assert ((x == 1).shape, (op.const(2) == 2).value) == (("N",), True)


@pytest.mark.filterwarnings("ignore::spoxlite.errors.PitfallWarning")
def test_its_truth_is_identity_and_never_raises():
    x, other, entries = arg(f32, 2), arg(f32, 3), iter([1, 2])
    strangers = [
        None,
        "a",
        1e99,
        other,
        np.ones(5),
        [[1], [1, 2]],
        object(),
        {},
        entries,
        x == 1,
    ]
    assert not any(x == each for each in strangers)
    assert all(x != each for each in strangers)
    assert x == x and not (x != x)  # noqa: SIM202
    assert [*strangers, x].index(x) == len(strangers)
    assert {x: 1, other: 2}[x] == 1 and (x, other) == (x, other)
    assert [x == x, x == other] == [True, False]
    assert list(entries) == [1, 2]


@both
@pytest.mark.parametrize("data", [0, 0.5, True, "a", b"a", [1, 2], (1, 2), f32(1), np.ones(2)])
def test_its_truth_warns_on_the_users_line_if_one_side_is_data(compare, data):
    x = arg(f32, 2)
    for comparison in (compare(x, data), compare(data, x), compare(x == data, True)):
        with pytest.warns(PitfallWarning, match="op.if_") as said:
            truth, line = bool(comparison), sys._getframe().f_lineno
        assert truth == (compare is operator.ne)
        assert [(each.filename, each.lineno) for each in said] == [(__file__, line)]


@pytest.mark.filterwarnings("error")
def test_a_search_among_vars_and_sentinels_and_a_use_as_a_var_are_silent():
    x, y = arg(f32, 2), arg(f32, 2)
    assert [None, ..., object(), np.ndarray, y, y == 1, x].index(x) == 6
    assert [x == x, x == y, x != y] == [True, False, True]
    assert "Equal" in repr(x == 1)
    assert evaluate((x == 1) & ((x == 2) == False), {x: [1, 2]}).tolist() == [True, False]  # noqa: E712


@pytest.mark.parametrize(
    ("other", "error"), [(None, BadTypeError), ("a", BadTypeError), ([1, 2, 3], InferenceError)]
)
def test_what_does_not_fit_raises_once_it_is_used(other, error):
    comparison, line = arg(f32, 2) == other, sys._getframe().f_lineno
    assert "comparison" in repr(comparison)
    for use in (op.not_, lambda v: v + 1, lambda v: v.type, lambda v: build({}, {"y": v})):
        with pytest.raises(error, match=f"test_equality.py:{line}") as caught:
            use(comparison)
        assert isinstance(caught.value, SpoxliteError)


def test_it_counts_as_made_where_it_stands():
    x, wanted = arg(np.float64, 2), [1.0, 2.0]
    with spoxlite.scope("here"):
        is_one, matches = x == 1, x == wanted
    wanted[0] = 9.0
    (y,) = op.loop(2, None, [[True, True]], body=lambda i, go, v: [go, v & is_one & matches])
    model = build({"x": x}, {"y": y})
    assert op_types(model.graph) == ["Equal", "Equal", "Loop"]
    assert all(
        node.name.startswith("here/") for node in model.graph.node if node.op_type == "Equal"
    )
    assert evaluate(y, {x: [1, 2]}).tolist() == [True, False]


def test_a_functions_attribute_can_be_compared():
    @spoxlite.function("Is", domain="demo")
    def matches(v, *, wanted: float):
        return (v == wanted) & (wanted == v)

    x = arg(f32, 2)
    assert evaluate(matches(x, wanted=2.0), {x: [1, 2]}).tolist() == [False, True]
