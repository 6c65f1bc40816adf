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
    assert_enough(Counter(map(compare_with_single_runs, range(70))), equal=14, refused=14)


def written_for(seed, **lengths):
    """A drawn program. Each axis is a list of factors, of which "B" and "S" have these lengths."""
    draw, axes = random.Random(seed), [["B"], ["S"], [2, 3]]

    def shape_of(axes):
        return [math.prod(lengths.get(factor, factor) for factor in each) for each in axes]

    x = y = arg(f32, *shape_of(axes))
    for _ in range(6):
        at, step = draw.randrange(len(axes)), draw.randrange(7)
        if step < 2:
            factors, axes = [factor for each in axes for factor in each], [[]]
            for factor in factors:
                axes[-1].append(factor)
                axes += [[]] * (draw.random() < 0.6)
                axes = [list(each) for each in axes]
            y = op.reshape(y, shape_of(axes))
        elif step == 2:
            order = draw.sample(range(len(axes)), len(axes))
            y, axes = op.transpose(y, perm=order), [axes[each] for each in order]
        elif step == 3:
            y = op.cum_sum(y, at)
        elif step == 4:
            axes = [*axes[:at], [draw.choice(["B", "S", 2, 3])], *axes[at:]]
            y = op.expand(op.unsqueeze(y, [at]), shape_of(axes))
        elif step == 5:
            y, axes = op.reduce_max(y, [at]), [*axes[:at], [], *axes[at + 1 :]]
        else:
            y = op.max([y, np.full(shape_of(axes), -1, f32)])
    return spoxlite.load(spoxlite.build({"x": x}, {"y": y}))


def compare_with_the_program(seed):
    draw = random.Random(seed)
    batch, steps = draw.choice([(2, 5), (5, 7), (3, 3), (4, 2)])
    try:
        new = draw.choice([(6, 4, 6), ("B", "S", 6)])
        changed = spoxlite.with_shapes(written_for(seed, B=batch, S=steps), {"x": new})
    except errors.InferenceError:
        return "refused"
    feeds = {"x": numbers(draw, 6, 4, 6)}
    (expected,) = session(written_for(seed, B=6, S=4).build(), False).run(None, feeds)
    (actual,) = session(changed.build(), False).run(None, feeds)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
    return "equal"


def test_other_lengths_give_the_program_written_for_them():
    assert_enough(Counter(map(compare_with_the_program, range(40))), equal=15, refused=5)
