"""Drawn programs for a batch of 1: each is refused, or gives what single runs give."""

import math
import random
from collections import Counter

import numpy as np

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import errors
from tests.support import arg, assert_enough, session

f32 = np.float32


def numbers(draw, *shape):
    return np.random.default_rng(draw.randrange(999)).normal(size=shape).astype(f32)


def regrouped(draw, x, other):
    rest, shape = math.prod(x.shape), []
    for _ in range(draw.randrange(4)):
        shape.append(draw.choice([n for n in range(1, rest + 1) if rest % n == 0]))
        rest //= shape[-1]
    shape.append(rest)
    if draw.random() < 0.3:
        shape[draw.randrange(len(shape))] = -1
    return op.reshape(x, shape)


def axis(draw, x):
    return draw.randrange(len(x.shape))


STEPS = [
    regrouped,
    regrouped,
    lambda draw, x, other: op.transpose(x, perm=draw.sample(range(x.ndim), x.ndim)),
    lambda draw, x, other: op.flatten(x, axis=axis(draw, x)),
    lambda draw, x, other: op.unsqueeze(x, [axis(draw, x)]),
    lambda draw, x, other: op.squeeze(x),
    lambda draw, x, other: op.softmax(x, axis=axis(draw, x)),
    lambda draw, x, other: op.cum_sum(x, axis(draw, x)),
    lambda draw, x, other: op.reduce_max(x, [axis(draw, x)]),
    lambda draw, x, other: op.gather(x, [-1], axis=axis(draw, x)),
    lambda draw, x, other: op.slice(x, [0], [draw.choice([1, 2, 99])], [axis(draw, x)]),
    lambda draw, x, other: op.tile(x, [draw.choice([1, 1, 2]) for _ in x.shape]),
    lambda draw, x, other: op.expand(x, [draw.choice([1, 2]) if n == 1 else n for n in x.shape]),
    lambda draw, x, other: op.concat([x, numbers(draw, *x.shape)], axis=axis(draw, x)),
    lambda draw, x, other: op.concat([x, other], axis=axis(draw, x)),
    lambda draw, x, other: op.mul(x, numbers(draw, *x.shape)),
    lambda draw, x, other: op.add(x, other),
    lambda draw, x, other: op.add(x, op.reshape(other, x.shape)),
    lambda draw, x, other: op.matmul(x, numbers(draw, x.shape[-1], 2)),
    lambda draw, x, other: op.matmul(x, other),
]


def drawn_model(draw):
    shape = [draw.choice([1, 2, 3, 4]) for _ in range(3)]
    at = draw.randrange(2)
    shape[at] = 1
    values = [arg(f32, *shape)]
    while len(values) < 6:
        try:
            value = draw.choice(STEPS)(draw, values[-1], draw.choice(values))
        except errors.InferenceError:
            continue
        if value.shape:
            values.append(value)
    return spoxlite.load(spoxlite.build({"x": values[0]}, {"y": values[-1]})), shape, at


def compare_with_single_runs(seed):
    draw = random.Random(seed)
    model, shape, at = drawn_model(draw)
    try:
        new = [*shape[:at], draw.choice(["N", 3]), *shape[at + 1 :]]
        batched = spoxlite.with_shapes(model, {"x": new})
    except errors.InferenceError:
        return "refused"
    rows, single = [numbers(draw, *shape) for _ in range(3)], session(model.build(), False)
    singles = [single.run(None, {"x": row})[0] for row in rows]
    (actual,) = session(batched.build(), False).run(None, {"x": np.concatenate(rows, at)})
    (grown,) = np.flatnonzero(np.not_equal(actual.shape, singles[0].shape))
    np.testing.assert_allclose(actual, np.concatenate(singles, grown), rtol=1e-4, atol=1e-5)
    return "equal"


def test_a_batch_is_its_rows_one_by_one():
    assert_enough(Counter(map(compare_with_single_runs, range(200))), equal=40, refused=40)
