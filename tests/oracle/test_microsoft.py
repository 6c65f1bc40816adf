"""No false type for onnxruntime's own operators, and no model that it then refuses."""

from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from onnxruntime import OrtValue
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

import spoxlite
import spoxlite.opset.com.microsoft.v1 as ms
from spoxlite._inference.shape_rules import SHAPES
from spoxlite.errors import SpoxliteError
from tests.oracle.draws import f32, spoiled
from tests.oracle.microsoft_recipes import RECIPES, draw_node
from tests.oracle.trials import Operands, assert_is_true_of, depths, model_of, needs_lengths, truths
from tests.support import arg, assert_enough, assert_same, build, needs_recent, session
from tools.opset_gen.conventions import function_name

pytestmark = needs_recent("the recipes are for the kernels of onnxruntime 1.32")
each_operator = pytest.mark.parametrize("name", sorted(RECIPES))

WITHOUT_RESULTS = {"DynamicQuantizeLSTM": "it rounds otherwise once its weights are constants"}


def test_every_rule_with_a_kernel_has_a_recipe():
    kernels = [k for k in get_all_opkernel_def() if k.provider == "CPUExecutionProvider"]
    runnable = {k.op_name for k in kernels if k.domain == "com.microsoft"}
    ruled = {address.name for address, _ in SHAPES if address.domain == "com.microsoft"}
    assert all(hasattr(ms, function_name(name)) for name in ruled)
    assert ruled & runnable == {*RECIPES, "SparseAttention"}


def test_sparse_attention_gives_its_types_on_a_cache_that_it_shares():
    x, cache = arg(f32, 1, "S", 16), arg(f32, 1, 2, 16, 8)
    lengths = {"total_sequence_length": 3, "key_total_sequence_lengths": [3]}
    counts = {"num_heads": 2, "kv_num_heads": 2, "sparse_block_size": 16}
    outputs = ms.sparse_attention(x, x, x, cache, cache, [[0, 1]], [[0]], **lengths, **counts)
    loaded = session(build({"x": x, "cache": cache}, dict(zip("ykv", outputs, strict=True))))
    binding, shared = loaded.io_binding(), OrtValue.ortvalue_from_numpy(np.zeros(cache.shape, f32))
    binding.bind_cpu_input("x", np.ones((1, 3, 16), f32))
    binding.bind_ortvalue_input("cache", shared)
    binding.bind_output("y")
    for name in "kv":
        binding.bind_ortvalue_output(name, shared)
    loaded.run_with_iobinding(binding)
    for var, result in zip(outputs, binding.copy_outputs_to_cpu(), strict=True):
        assert len(var.shape) == result.ndim
        assert_is_true_of(var, result, {"S": 3})


def test_bits_count_only_for_packed_bytes():
    rows = np.arange(32).reshape(2, 16) % 8
    data, scales = spoxlite.initializer(rows.astype(ml_dtypes.float8_e4m3fn)), np.ones((2, 1), f32)
    y = ms.gather_block_quantized(data, np.int64([1]), scales, block_size=16, bits=0)
    assert y.shape == (1, 16)
    assert_same(spoxlite.run(y), f32(rows[1:]))


def _called(drawn, operands):
    inputs = [operands.variables.get(f"x{i}") for i in range(len(drawn.inputs))]
    if drawn.op.signature.inputs[-1].variadic:
        fixed = len(drawn.op.signature.inputs) - 1
        inputs = [*inputs[:fixed], inputs[fixed:]]
    outputs = getattr(ms, function_name(drawn.op.name))(*inputs, **drawn.attrs)
    return [outputs] if isinstance(outputs, spoxlite.Var) else list(outputs[: drawn.outputs])


@each_operator
@depths(quick=10, deep=200)
def test_types_are_true_and_the_node_runs_with_or_without_its_other_outputs(name, count):
    compared = Counter()
    for d, drawn, truth in truths(name, count, draw_node):
        # The kernel of QLinearWhere crashes if only some of its scales are constants.
        operands = Operands(d, drawn, constant=needs_lengths(drawn) or name == "QLinearWhere")
        called = _called(drawn, operands)
        inlined = spoxlite.inline(model_of(drawn))(**operands.variables).values()
        has_ranks = all(var.shape is not None for var in operands.variables.values())
        compared["outputs"] += len(truth)
        for var, other, result in zip(called, inlined, truth, strict=True):
            assert var.type is not None and (var.type == other.type or not has_ranks)
            compared.update(assert_is_true_of(var, result, operands.lengths, drawn))
            assert var.shape is not None or not has_ranks
        for wanted in (called, called[:1]):
            results = spoxlite.run(wanted, operands.feeds)
            assert [each.shape for each in results] == [each.shape for each in truth[: len(wanted)]]
            if np.isfinite(truth[0]).all() and name not in WITHOUT_RESULTS:
                assert_same(results[0], truth[0], 1e-2, 1e-2)
                compared["results"] += 1
    assert_enough(
        compared,
        ranks=compared["outputs"] / 2,
        lengths=compared["outputs"] / 4,
        results=0 if name in WITHOUT_RESULTS else count / 2,
    )


@each_operator
@depths(quick=10, deep=200)
def test_a_mistake_raises_no_other_librarys_error(name, count):
    for seed in range(count):
        d, drawn = draw_node(name, seed)
        drawn = spoiled(d, drawn)
        try:
            outputs = _called(drawn, Operands(d, drawn))
        except SpoxliteError as error:
            assert str(error).startswith(name)
        else:
            assert len(outputs) == drawn.outputs
