import inspect
import pickle

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
import spoxlite.opset.com.microsoft.v1 as ms
from spoxlite import Tensor, custom_op
from spoxlite._ops.microsoft import microsoft_op
from spoxlite._types.protos import DTYPE_OF_SCHEMA_NAME
from spoxlite.errors import SpoxliteError
from tests.support import (
    IS_RECORDED_RELEASE,
    arg,
    assert_same,
    build,
    evaluate,
    in_new_process,
    parse,
)
from tools.opset_gen import conventions, schemas

f32 = np.float32
X, ONES = f32([[[1, 2, 3, 4]]]), np.ones(4, f32)


@pytest.mark.skipif(not IS_RECORDED_RELEASE, reason="it comes from another release of onnxruntime")
def test_every_operator_has_a_function_that_gives_dtypes():
    found = schemas.of_onnxruntime()
    assert len(found) == len(ms.__all__)
    for schema in found:
        function = getattr(ms, conventions.function_name(schema.name))
        signature = microsoft_op(schema.name).signature
        if schema.name == "SparseToDenseMatMul":
            continue
        operands = []
        for formal in signature.inputs[: max(signature.min_inputs, 1)]:
            var = spoxlite.argument(Tensor(DTYPE_OF_SCHEMA_NAME[min(formal.allowed)]))
            operands.append([var] * 3 if formal.variadic else None if formal.optional else var)
        examples = {"INT": 1, "INTS": [1], "STRING": "a", "GRAPH": onnx.GraphProto()}
        attrs = {a.name: examples[a.type] for a in schema.attributes if a.required}
        if "output_types" in inspect.signature(function).parameters:
            attrs["output_types"] = [Tensor(f32)]
        outputs = function(*operands, **attrs)
        for var in [outputs] if isinstance(outputs, spoxlite.Var) else outputs:
            assert var.type is not None, schema.name


def test_it_builds_and_loads_without_onnxruntime():
    program = """
        import sys
        sys.modules["onnxruntime"] = None
        import spoxlite, spoxlite.opset.com.microsoft.v1 as ms
        x = spoxlite.argument(spoxlite.Tensor("f4", ("N", 4)))
        model = spoxlite.load(spoxlite.build({"x": x}, {"y": -ms.quick_gelu(x)}))
        print(model.outputs["y"].node.inputs[0].type)
    """
    assert in_new_process(program) == "float32[N][4]"


def test_unused_outputs_and_defaults_are_left_out():
    x, types = arg(f32, "B", "S", 4), Tensor(f32, ("B", "S", 4))
    address = {"name": "SkipLayerNormalization", "domain": "com.microsoft"}
    with_gaps = custom_op(**address, output_types=[types, None, None, types])
    optional = custom_op(**address, output_types=[types] * 4, optional_outputs=[1, 2, 3])
    assert with_gaps(x, x, ONES)[1:3] == (None, None)
    for function in (ms.skip_layer_normalization, with_gaps, optional):
        x, (y, _, _, total) = pickle.loads(pickle.dumps((x, function(x, x, ONES))))
        node = build({"x": x}, {"y": y, "total": total}).graph.node[-1]
        assert (list(node.output), list(node.attribute)) == (["y", "", "", "total"], [])
        assert_same(evaluate([y, total], {x: X}), [(X - 2.5) / X.std(), 2 * X])
        alone = build({"x": x}, {"y": y}).graph.node[-1]
        assert len(alone.output) == (4 if function is with_gaps else 1)


def test_a_name_that_both_domains_have_takes_its_own_rule():
    x, indices = arg(f32, 2, 3), op.const([[1, 2]])
    pairs = [
        (ms.unique(op.const(f32([3, 1, 3])))[0], f32([3, 1])),
        (ms.range(op.const(1), 4), np.arange(1, 4)),
        (ms.gather_nd(x, indices), f32([1])),
        (ms.pad(x, [0, 0, 0, 1]), f32([[1, 1, 1, 0]] * 2)),
        (ms.gelu(x * 0), np.zeros((2, 3), f32)),
    ]
    for var, expected in pairs:
        assert var.value is None
        ranked = spoxlite.assume(var, Tensor(expected.dtype, [None] * expected.ndim))
        for opset in (11, 21):
            assert_same(evaluate(ranked, {x: np.ones((2, 3), f32)}, opset=opset), expected)


Q = arg(f32, "B", "S", 32)
LENGTHS = {"past_key": None, "past_value": None, "seqlens_k": [0], "total_sequence_length": 1}


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: ms.gelu(arg(np.int32, 2)), "Gelu: X cannot be tensor.int32"),
        (lambda: ms.bias_gelu(Q, arg(np.float16, 32)), "must have one element type"),
        (lambda: ms.quick_gelu(Q, alpha="big"), "QuickGelu: alpha is 'big'"),
        (lambda: ms.fused_matmul(Q, np.ones((32, 5), f32), transB=1), "inner dimensions differ"),
        (lambda: ms.skip_layer_normalization(Q, Q, ONES), "as many features"),
        (lambda: ms.fused_conv(Q, Q, auto_pad="same"), "the choices are"),
        (lambda: ms.multi_head_attention(Q, Q, Q, num_heads=5), "among 5 heads"),
        (lambda: ms.multi_head_attention(Q, num_heads=None), "num_heads is None"),
        (
            lambda: ms.group_query_attention(Q, Q, Q, **LENGTHS, num_heads=4, kv_num_heads=3),
            "multiple",
        ),
        (lambda: custom_op("A", domain="a", output_types=[None]), "output_types"),
    ],
)
def test_mistakes_are_refused_at_the_call(mistake, words):
    with pytest.raises(SpoxliteError, match=words):
        mistake()


def test_a_node_for_another_release_is_kept_as_it_is():
    for node in ("Gelu<newer = 1>(x)", "Gelu(x, x)", "NotYet(x)", "BiasGelu(x, b)"):
        model = parse(
            '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>'
            f"g (float[2] x, bool[2] b) => (float[2] y) {{ y = com.microsoft.{node} }}"
        )
        (kept,) = spoxlite.load(model).build().graph.node
        assert kept == model.graph.node[0]


def test_a_model_from_onnxruntimes_optimizer_has_types(tmp_path):
    x, w = arg(f32, "B", "S", 4), spoxlite.initializer(np.eye(4, dtype=f32))
    hidden = op.gelu(x @ w + ONES)
    squares = op.reduce_mean(op.pow(hidden, 2.0), [-1])
    normal = hidden / op.sqrt(squares + 1e-5) * spoxlite.initializer(ONES * 2)
    y = (normal * op.sigmoid(normal)) @ op.transpose(normal, perm=[0, 2, 1])
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    spoxlite.check_runtime({"x": x}, {"y": y}, session_options=options, opset=17)
    fused = onnx.load(tmp_path / "fused.onnx")
    del fused.graph.value_info[:]
    model = spoxlite.load(fused)
    kinds = {node.op_type for node in spoxlite.nodes(model)}
    assert kinds >= {"QuickGelu", "FusedMatMul", "SimplifiedLayerNormalization"}
    assert all(var.shape is not None for var in model.values.values())
    assert spoxlite.inline(fused)(arg(f32, 2, "T", 4))["y"].shape == (2, "T", "T")
    assert_same(model.run({"x": X})["y"], spoxlite.run(y, {x: X}), 1e-4)
