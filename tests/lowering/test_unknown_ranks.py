"""A model that declares a rank and proves none still converts, whether or not that is true."""

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
import spoxlite.opset.ai.onnx.v29 as v29
from spoxlite import Tensor
from spoxlite.errors import OpsetError
from tests.oracle.hardships import of_declared_rank
from tests.support import arg, assert_same, evaluate, needs_recent, parse

pytestmark = needs_recent("some operators are missing")

f32 = np.float32
RANDOM = np.random.default_rng(0)
DATA, GRID = RANDOM.normal(size=(2, 3, 4, 1)).astype(f32), f32([[[[0.2, -0.5]]]] * 2)
ROW, ONE = f32([1, 2, 3]), f32([2])


def _old(opset, node, *constants):
    """A function of x that applies one node of an old opset."""
    header = f'<ir_version: 8, opset_import: ["": {opset}]>'
    inputs = ", ".join(f"float[] {name}" for name in "xab"[: 1 + len(constants)])
    model = parse(f"{header} g ({inputs}) => (float[] y) {{ y = {node} }}")
    return lambda x: spoxlite.inline(model)(x, *map(op.const, constants))["y"]


def _as_second(opset, node):
    return lambda x: _old(opset, node.replace("(x, a)", "(a, x)"), DATA)(x)


def _matrix(x):
    return op.squeeze(op.reduce_sum(x, [0], keepdims=0), [2])


# A function of DATA, and the lowest opset that it is tried in.
CASES = {
    "Softmax": (lambda x: op.softmax(x, axis=1), 9),
    "Softmax, last": (op.softmax, 8),
    "LogSoftmax": (lambda x: op.log_softmax(x, axis=-2), 9),
    "Hardmax": (lambda x: op.hardmax(x, axis=-3), 8),
    "ReduceMean": (lambda x: op.reduce_mean(x, [-2, -4], keepdims=0), 9),
    "ArgMax": (lambda x: op.arg_max(x, axis=-2), 9),
    "Concat": (lambda x: op.concat([x, op.const(DATA)], axis=-2), 9),
    "Compress": (lambda x: op.compress(x, [True, False, True], axis=-3), 9),
    "Flatten": (lambda x: op.flatten(x, axis=-2), 8),
    "Gather": (lambda x: op.gather(x, [[0, 1, 3], [2, 2, 0]], axis=-2), 9),
    "Slice": (lambda x: op.slice(x, [1, 0], [3, 2], [-2, -3]), 9),
    "Split": (lambda x: op.split(x, [1, 3], axis=-2, outputs_count=2)[1], 9),
    "Squeeze": (lambda x: op.squeeze(x, [-1]), 9),
    "Unsqueeze": (lambda x: op.unsqueeze(x, [-2, -4]), 9),
    "Pad": (lambda x: op.pad(x, [1, 0, 2, 3], None, [-1, 1]), 11),
    "Resize": (lambda x: op.resize(x, None, f32([2]), axes=[-2]), 11),
    "GridSample": (lambda x: op.grid_sample(x, GRID), 16),
    "GridSample, rank 5": (
        lambda x: op.grid_sample(op.unsqueeze(x, [0]), op.unsqueeze(x * ROW, [0])),
        16,
    ),
    "DFT": (op.dft, 17),
    "LayerNormalization": (lambda x: op.layer_normalization(x, ONE, axis=2)[0], 9),
    "its mean": (lambda x: op.layer_normalization(x, ONE, axis=2)[1], 9),
    "Add-6": (_old(6, "Add<broadcast = 1, axis = 1>(x, a)", ROW), 9),
    "Add-6, second": (
        lambda x: _as_second(6, "Add<broadcast = 1, axis = 1>(x, a)")(_matrix(x)),
        9,
    ),
    "PRelu-6": (lambda x: op.flatten(_old(6, "PRelu(x, a)", ROW)(x), axis=0), 9),
    "PRelu-6, slope": (
        lambda x: _as_second(6, "PRelu(x, a)")(op.reduce_sum(x, [0, 2, 3], keepdims=0)),
        9,
    ),
    "PRelu-6, full slope": (_as_second(6, "PRelu(x, a)"), 9),
    "Tile-1": (_old(1, "Tile(x, a, b)", f32(2), f32(1)), 11),
    "Gemm": (lambda x: v29.gemm(_matrix(x), DATA[0, 0]), 9),
    "Gemm, transposed": (lambda x: v29.gemm(_matrix(x), ROW[:, None], transA=1), 11),
}


def _run(make, opset, declared_rank=None, result_rank=None):
    x, no_lengths = arg(f32, *DATA.shape), arg(np.int64, None)
    y = make(x if declared_rank is None else of_declared_rank(x, no_lengths, declared_rank))
    if result_rank is not None:
        y = spoxlite.assume(y, Tensor(y.dtype, [None] * result_rank))
    return evaluate(y, {x: DATA, no_lengths: []}, opset=opset)


@pytest.mark.parametrize("declared_rank", [3, 4, 5])
@pytest.mark.parametrize("name", CASES)
def test_the_result_is_that_of_the_proven_rank(name, declared_rank):
    make, opset = CASES[name]
    expected = _run(make, 21, result_rank=4 if name == "Tile-1" else None)
    assert_same(_run(make, opset, declared_rank, expected.ndim), expected)


def test_axes_of_both_signs_need_a_rank_before_opset_11():
    with pytest.raises(OpsetError, match=r"rank of data must be known; state it with assume.* 11"):
        _run(lambda x: op.reduce_max(x, [0, -1]), 10, declared_rank=4)


def test_the_runtime_refuses_a_transposed_gemm_of_another_rank():
    with pytest.raises(Exception, match=r"ONNXRuntimeError.*Gemm"):
        _run(lambda x: v29.gemm(x, DATA[0, 0], transA=1), 17, declared_rank=2, result_rank=2)
