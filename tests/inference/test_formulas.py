"""Lengths that Slice and Concat make from named ones, against NumPy's."""

import itertools
import random

import numpy as np
import onnxruntime
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from tests.support import arg

f32 = np.float32


def first_rows(count, x):
    return op.slice(np.ones((count, 2), f32), [0], op.shape(x, end=1), [0])


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_slice_up_to_a_length_broadcasts_to_that_length(count):
    x = arg(f32, "S", 2)
    rows = first_rows(count, x)
    assert rows.shape == (None, 2)
    y = op.add(rows, x)
    assert y.shape == op.where(x > 0, x, rows).shape == ("S", 2)
    session = onnxruntime.InferenceSession(spoxlite.build({"x": x}, {"y": y}).SerializeToString())
    for length in range(6 if count == 1 else count + 1):
        assert session.run(None, {"x": np.ones((length, 2), f32)})[0].shape == (length, 2)


def test_a_slice_that_may_be_shorter_proves_nothing():
    x, other = arg(f32, "S", 2), arg(f32, "T", 2)
    # With T = 0 and S = 1 the sum has no rows.
    assert op.add(op.slice(other, [0], op.shape(x, end=1), [0]), x).shape == (None, 2)
    assert op.add(first_rows(0, x), x).shape == (0, 2)
    assert op.add(first_rows(5, x), other).shape == (None, 2)
    assert op.add(x[1:], x).shape == (None, 2)


def test_shifts_keep_the_name():
    x = arg(f32, "N", 2)
    assert np.concatenate([x[:1], x[:-1]]).shape == ("N", 2)
    assert np.concatenate([x[-3:], x[:-3]]).shape == ("N", 2)
    assert np.diff(x, axis=0, prepend=x[:1]).shape == ("N", 2)
    assert np.diff(x, axis=0, prepend=f32(0)).shape == ("N", 2)
    assert np.concatenate([x[:2], x[:-1]]).shape == (None, 2)
    assert np.diff(x, axis=0).shape == (None, 2)


def test_every_formula_is_true_at_each_length():
    draw, bounds = random.Random(0), [None, None, 0, 1, 1, 2, 3, -1, -1, -2]
    compared = 0
    for _ in range(150):
        # A Var, with its length in NumPy for each N.
        pool = [(arg(f32, "N"), list(range(7)))]
        for _ in range(8):
            (a, lengths), (b, others) = draw.choice(pool), draw.choice(pool)
            if draw.random() < 0.6:
                part = slice(draw.choice(bounds), draw.choice(bounds))
                pool.append((a[part], [len(range(n)[part]) for n in lengths]))
            else:
                pool.append((np.concatenate([a, b]), np.add(lengths, others).tolist()))
        for (a, lengths), (b, others) in itertools.combinations(pool, 2):
            if op.equal(op.shape(a), op.shape(b)).value == [True]:
                assert lengths == others
                compared += 1
            if a.shape == ("N",) and not isinstance(b.shape[0], int):
                fitting = [(n, m) for n, m in enumerate(others) if n == m or 1 in (n, m)]
                if op.add(a, b).shape == ("N",):
                    assert all(np.broadcast_shapes(n, m) == (n,) for n, m in fitting)
    assert compared > 200
