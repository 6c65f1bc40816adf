"""Work and memory that must not grow faster than the graph. Time is in the benchmarks."""

import gc
import tracemalloc

import numpy as np

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from tests.support import arg, build, evaluate

f32 = np.float32


def _memory_of(job):
    """What the job still holds, and its peak, in MiB."""
    tracemalloc.start()
    try:
        job()
        gc.collect()
        return [size / 2**20 for size in tracemalloc.get_traced_memory()]
    finally:
        tracemalloc.stop()


def test_nested_loops_whose_values_grow_are_not_traced_exponentially():
    x, calls = arg(f32, 1), []

    def nest(depth):
        calls.append(depth)
        if not depth:
            return x
        grow = lambda i, go, v: [go, op.concat([v, nest(depth - 1)], axis=0)]  # noqa: E731
        return op.loop(2, None, [x], body=grow)[0]

    nest(12)
    assert calls.count(0) <= 12 * 12
    assert evaluate(nest(7), {x: [1]}).shape == (2**8 - 1,)


def test_a_literal_that_one_call_repeats_is_one_constant():
    x, one = arg(f32, 1), [1]
    y = op.concat([one, x, one, [2], one], axis=0)
    nodes = build({"x": x}, {"y": y}).graph.node
    assert [node.op_type for node in nodes] == ["Constant", "Constant", "Concat"]
    assert evaluate(y, {x: [0]}).tolist() == [1, 0, 1, 2, 1]


def test_a_value_does_not_keep_its_steps():
    y = op.const(np.ones(2**17))
    for _ in range(100):
        y = y + 1.0
    assert _memory_of(lambda: y.value)[1] < 10
    assert y.value[0] == 101


def test_a_value_does_not_expand_nested_functions():
    layer = spoxlite.function("F0", domain="demo")(lambda v: op.neg(v))
    for depth in range(1, 31):
        twice = spoxlite.function(f"F{depth}", domain="demo")
        layer = (lambda inner, twice=twice: twice(lambda v: inner(inner(v))))(layer)
        if depth == 5:
            assert layer(op.const(np.ones(100, f32))).value.tolist() == [1] * 100
    # With a billion calls, giving up is as good as the right value.
    value = layer(op.const(np.ones(100, f32))).value
    assert value is None or value.tolist() == [1] * 100


def test_an_empty_tile_allocates_nothing():
    y = op.tile(op.const([[1, 2]]), [10**9, 0])
    assert _memory_of(lambda: y.value)[1] < 10
    assert y.shape == (10**9, 0)


def test_names_of_custom_operators_are_let_go():
    x = arg(f32)

    def job():
        for i in range(2000):
            y = spoxlite.custom_op(f"C{i}", domain="demo", output_types=x.type)(x)
            spoxlite.build({"x": x}, {"y": y})

    assert _memory_of(job)[0] < 2
