"""Jobs that construct, build and save graphs of many nodes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

import numpy as np

from benchmarks.builders import Builder
from benchmarks.job import Work


def chain(name: str, first: str, count: str) -> Work:
    """Add or Concat, then Relu and Transpose. With Concat every shape is new."""
    builder = Builder(name)
    op, x = builder.op, builder.argument(np.float32, 4, 4, 1)

    def work() -> object:
        y = x
        for _ in range(int(count) // 3):
            y = op.add(y, x) if first == "Add" else op.concat([y, x], axis=2)
            y = op.transpose(op.relu(y), perm=[1, 0, 2])
        return builder.write({"x": x}, {"y": y})

    return work


def rules(name: str, count: str) -> Work:
    """Rules of Gather, Greater, Where, Mul and Add, whose constants all differ."""
    builder = Builder(name)
    op, x = builder.op, builder.argument(np.float32, "N", int(count))

    def number(value: float) -> object:
        return op.const(value, np.float32)

    def work() -> object:
        total = number(0)
        for rule in range(int(count)):
            feature = op.gather(x, op.const(rule), axis=1)
            applies = op.greater(feature, number(rule + 0.5))
            score = op.where(applies, feature, number(-rule - 0.25))
            total = op.add(total, op.mul(score, number(rule + 0.75)))
        return builder.write({"x": x}, {"y": total})

    return work


def attention(name: str, count: str) -> Work:
    """Layers of self-attention with small weights, whose shapes are computed in the graph."""
    builder, heads, hidden = Builder(name), 4, 32
    op, x = builder.op, builder.argument(np.float32, "B", "S", hidden)
    weights = np.random.default_rng(0).normal(size=(int(count), 4, hidden, hidden))
    weights = weights.astype(np.float32)

    def layer(y: object, matrices: Iterable[object]) -> object:
        *projections, last = map(op.const, matrices)
        shape = op.shape(y)
        outer = op.slice(shape, op.const([0]), op.const([2]))
        by_head = op.concat([outer, op.const([heads, hidden // heads])], axis=0)
        q, k, v = (op.reshape(op.matmul(y, matrix), by_head) for matrix in projections)
        scores = op.matmul(op.transpose(q, perm=[0, 2, 1, 3]), op.transpose(k, perm=[0, 2, 3, 1]))
        shares = op.softmax(op.mul(scores, op.const(0.35, np.float32)))
        mixed = op.transpose(
            op.matmul(shares, op.transpose(v, perm=[0, 2, 1, 3])), perm=[0, 2, 1, 3]
        )
        total = op.add(y, op.matmul(op.reshape(mixed, shape), last))
        return op.layer_normalization(total, op.const(np.ones(hidden, np.float32)))[0]

    return lambda: builder.write({"x": x}, {"y": reduce(layer, weights, x)})


def branches(name: str, count: str) -> Work:
    builder = Builder(name)
    op, x, test = builder.op, builder.argument(np.float32, 4), builder.argument(np.bool_)

    def work() -> object:
        y = x
        for _ in range(int(count)):
            (y,) = op.if_(
                test, then_branch=lambda y=y: [op.relu(y)], else_branch=lambda y=y: [op.neg(y)]
            )
        return builder.write({"x": x, "test": test}, {"y": y})

    return work
