import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import spoxlite
from spoxlite import interp, searchsorted
from spoxlite.errors import SpoxliteError
from tests.support import arg, assert_same, build, evaluate, given_often, op_types

DTYPES = st.sampled_from(["?", "i1", "i2", "i4", "i8", "u1", "u4", "u8", "f2", "f4", "f8"])
SHAPES = hnp.array_shapes(min_dims=0, min_side=0, max_side=4)
SPECIAL = st.sampled_from([-np.inf, -1e308, -1.0, -0.0, 0.1, 1.0, 2.5, 1e308, np.inf])


def arrays(dtype, shape):
    ties = st.sampled_from([0, 1]).map(np.dtype(dtype).type)
    return hnp.arrays(dtype, shape, elements=hnp.from_dtype(np.dtype(dtype)) | ties)


@given_often(
    st.data(), DTYPES, DTYPES, SHAPES, st.sampled_from(["left", "right"]), quick=100, deep=400
)
def test_searchsorted_is_numpys(data, edge_dtype, dtype, shape, side):
    edges = np.sort(data.draw(arrays(edge_dtype, st.integers(0, 9))))
    asked, x = data.draw(arrays(dtype, shape)), arg(dtype, *shape)
    found = evaluate(searchsorted(edges, x, side=side), {x: asked})
    assert_same(found, np.searchsorted(edges, asked, side).astype(np.int64))


@given_often(
    st.lists(st.tuples(SPECIAL, SPECIAL | st.just(np.nan)), min_size=1, max_size=6),
    quick=100,
    deep=400,
)
def test_interp_is_numpys_with_ties_and_infinities(points):
    xp, fp = sorted(x for x, _ in points), [y for _, y in points]
    asked = np.array([*xp, -np.inf, -1e308, -2, -0.5, 0.05, 2, 3, 1e307, np.inf, np.nan])
    x = arg(np.float64, "N")
    assert_same(evaluate(interp(x, xp, fp), {x: asked}), np.interp(asked, xp, fp), 1e-14, 0)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (50, 40)])
def test_many_edges_take_few_steps_and_keep_the_shape(dtype, shape):
    random = np.random.default_rng(0)
    xp, fp = np.sort(random.normal(0, 100, 100_000)), random.random(100_000)
    x = arg(dtype, *"AB"[: len(shape)])
    asked = np.asarray(random.normal(0, 200, shape)).astype(dtype)
    line, place = interp(x, pd.Series(xp), fp), searchsorted(xp, x)
    assert line.shape == place.shape == x.shape
    expected = [np.interp(asked, xp, fp), np.searchsorted(xp, asked)]
    assert_same(evaluate([line, place], {x: asked}), expected, 1e-14, 0)
    assert op_types(build({"x": x}, {"y": place}).graph).count("Where") == 17


def test_dates_are_edges():
    x, edges = arg(np.int64, "N"), pd.date_range("2024-01-01", periods=12, freq="MS")
    asked = np.array(["2023-12-31", "2024-03-01", "2024-03-02"], "M8[D]")
    found = spoxlite.run(searchsorted(edges, x, side="right"), {x: asked})
    assert found.tolist() == edges.searchsorted(asked, "right").tolist()


X = arg(np.float32, "N")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: searchsorted([1, 3, 2], X), r"edges\[1\] is 3 and edges\[2\] is 2"),
        (lambda: searchsorted([np.nan, 1], X), "must be sorted"),
        (lambda: searchsorted([1, None], X), r"edges\[1\] is None"),
        (lambda: searchsorted(["a"], X), "column of numbers"),
        (lambda: searchsorted([[1]], X), "column of numbers"),
        (lambda: searchsorted(X, X), "A Var is not data"),
        (lambda: searchsorted([1], arg(str)), "tensor of numbers"),
        (lambda: searchsorted([1], X, side="up"), "side must be"),
        (lambda: interp(X, [2, 1], [0, 0]), "xp must be sorted"),
        (lambda: interp(X, [1, np.nan], [0, 0]), r"xp\[1\] is NaN"),
        (lambda: interp(X, [1, 2], [0]), "xp has 2 entries and fp 1"),
        (lambda: interp(X, [], []), "Give a point"),
    ],
)
def test_mistakes_are_refused(mistake, words):
    with pytest.raises(SpoxliteError, match=words):
        mistake()
