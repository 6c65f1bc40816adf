"""Jobs with unusual shapes, in which a cost could grow faster than the job."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from benchmarks.job import Work
from spoxlite import Tensor, Var

VECTOR = Tensor(np.float32, (1,))


def literals(count: str) -> Work:
    x = spoxlite.argument(VECTOR)
    vectors = [[float(index)] for index in range(int(count))]
    return lambda: op.concat([*vectors, x], axis=0)


def closures(count: str) -> Work:
    """Each function closes over one more link of a chain."""

    def adding(addend: Var) -> Callable[[Var], Var]:
        return lambda v: op.add(v, addend)

    def work() -> object:
        y = link = spoxlite.initializer(np.ones(1, np.float32))
        for index in range(int(count)):
            link = op.relu(link)
            y = spoxlite.function(f"F{index}", domain="demo")(adding(link))(y)
        return spoxlite.build({}, {"y": y})

    return work


def lookups(count: str) -> Work:
    x = spoxlite.argument(Tensor(np.str_, ("N",)))

    def work() -> object:
        outputs = {f"y{i}": spoxlite.lookup(x, {"a": i}, default=0) for i in range(int(count))}
        return spoxlite.build({"x": x}, outputs)

    return work


def carried(count: str) -> Work:
    """The first value grows, and each step hands every value on to the next."""
    x = spoxlite.argument(VECTOR)

    def body(counter: Var, onward: Var, *values: Var) -> list[Var]:
        return [onward, op.concat([values[0], x], axis=0), *values[:-1]]

    def work() -> object:
        results = op.loop(2, None, [x] * int(count), body=body)
        return spoxlite.build({"x": x}, {"y": results[-1]})

    return work


def nested_loops(depth: str) -> Work:
    """Each Loop's value grows."""
    x = spoxlite.argument(VECTOR)

    def nest(levels: int) -> Var:
        def body(counter: Var, onward: Var, value: Var) -> list[Var]:
            return [onward, op.concat([value, nest(levels - 1)], axis=0)]

        return op.loop(2, None, [x], body=body)[0] if levels else x

    return lambda: nest(int(depth))


def value_of_chain(count: str) -> Work:
    y = op.const(np.ones(2**17))
    for _ in range(int(count)):
        y = y + 1.0
    return lambda: y.value


def nested_value(depth: str) -> Work:
    """Each function calls the one before twice, on the same operand."""

    def doubled(inner: Callable[[Var], Var], level: int) -> Callable[[Var], Var]:
        return spoxlite.function(f"F{level}", domain="demo")(lambda v: inner(v) + inner(v))

    layer: Callable[[Var], Var] = op.relu
    for level in range(int(depth)):
        layer = doubled(layer, level)
    y = layer(op.const(np.ones(100)))
    return lambda: y.value


def custom_names(count: str) -> Work:
    x = spoxlite.argument(VECTOR)

    def work() -> None:
        for index in range(int(count)):
            y = spoxlite.custom_op(f"C{index}", domain="demo", output_types=VECTOR)(x)
            assert isinstance(y, Var)
            spoxlite.build({"x": x}, {"y": y})

    return work
