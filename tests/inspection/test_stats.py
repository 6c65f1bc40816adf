from collections import Counter
from html import unescape

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v23 as op
import spoxlite.opset.com.microsoft.v1 as ms
from spoxlite import Model, Table, Tensor, initializer, lookup, stats
from tests.inspection.test_compare import residual_net
from tests.support import arg, needs_recent

f32 = np.float32


def ones(*shape):
    return initializer(np.ones(shape, f32))


def test_counts_and_bytes_are_those_of_the_file():
    proto = residual_net().build()
    found = stats(proto.SerializeToString())
    assert found.operators == Counter(node.op_type for node in proto.graph.node)
    weights = [onnx.numpy_helper.to_array(each) for each in proto.graph.initializer]
    assert found.weight_bytes == sum(each.nbytes for each in weights)
    assert found.multiply_adds is None and "with_shapes" in str(found)
    fixed = stats(spoxlite.with_shapes(residual_net(), {"x": [1, 4, 6, 6]}))
    rows = [line.split() for line in str(fixed).splitlines()]
    assert rows[1] == ["Conv", "6", f"{6 * 4 * 4 * 9 * 4:,}", f"{6 * 4 * 36 * 4 * 9:,}"]
    assert rows[-1][0] == "total" and fixed.multiply_adds == 6 * 4 * 36 * 4 * 9 + 4 * 5


@pytest.mark.parametrize(
    ("make", "shapes"),
    [
        (op.matmul, [(2, 1, 3, 4), (5, 4, 6)]),
        (op.matmul, [(4,), (2, 4, 3)]),
        pytest.param(op.matmul, [(0, 4), (4,)], marks=needs_recent("MatMul fails on no rows")),
        (lambda a, b: op.gemm(a, b, transA=1, transB=1), [(4, 3), (5, 4)]),
        (lambda a, b: ms.fused_mat_mul(a, b, transA=1), [(2, 4, 3), (4, 5)]),
        (lambda a, b: op.conv(a, b, group=2, strides=[2, 1]), [(2, 4, 7, 5), (6, 2, 3, 2)]),
        (lambda a, b: op.conv_transpose(a, b, group=2, strides=[2]), [(2, 4, 5), (4, 3, 2)]),
        (lambda *ab: op.einsum(ab, equation="...ij, ...jk -> ...ik"), [(2, 1, 3, 4), (1, 5, 4, 6)]),
        (lambda *ab: op.einsum(ab, equation="ij,jk"), [(3, 4), (4, 6)]),
    ],
)
def test_a_product_of_ones_sums_to_its_multiply_adds(make, shapes):
    y = make(*(ones(*shape) for shape in shapes))
    assert stats(y).multiply_adds == spoxlite.run(y).sum()


def test_attention_costs_what_its_products_do():
    q, k, past = ones(2, 4, 5, 8), ones(2, 4, 3, 8), ones(2, 4, 6, 8)
    keys = op.concat([past, k], axis=2)
    expected = stats(q @ np.swapaxes(keys, 2, 3) @ keys).multiply_adds
    assert stats(op.attention(q, k, k, None, past, past)[0]).multiply_adds == expected
    rows, new = ones(2, 5, 32), ones(2, 3, 32)
    fused = ms.multi_head_attention(rows, new, new, None, None, None, past, past, num_heads=4)
    assert stats(fused[0]).multiply_adds == expected
    foreign = spoxlite.custom_op("MyConv", domain="test", output_types=Tensor(f32, (1,)))
    assert stats(foreign(q)).multiply_adds is None


def test_functions_count_at_each_call_and_loops_at_each_step():
    x, flag, w = arg(f32, 3, 3), arg(bool), ones(3, 3)
    once = 27
    square = spoxlite.function("Square", domain="test")(lambda a, b: op.relu(a @ b))
    outside = square(square(x, w), w)
    assert stats(outside).operators == {"MatMul": 2, "Relu": 2}
    assert stats(outside).by_operator["MatMul"] == spoxlite.Cost(2, 36, 2 * once)

    def looped(steps):
        return op.loop(steps, None, [x], body=lambda i, go, y: [go, square(y, outside)])[0]

    (scanned,) = op.scan([ones(7, 3, 3)], body=lambda row: [row @ x], num_scan_inputs=1)
    (chosen,) = op.if_(flag, then_branch=lambda: [x @ x], else_branch=lambda: [looped(1)])
    for y, products in [(looped(5), 7), (scanned, 7), (chosen, 3), (looped(arg(np.int64)), None)]:
        model = spoxlite.as_model(y)
        assert stats(model).multiply_adds == (products and products * once)
        assert stats(model).operators["MatMul"] == stats(model.build()).operators["MatMul"]


@pytest.mark.parametrize("layout", ["encoder", "hashed", "sorted"])
def test_a_table_has_its_own_row(layout, tmp_path):
    x, keys = arg(np.int64, 4), np.arange(5000) * 7
    table = Table(keys, keys.astype(f32), name="prices", layout=layout)
    y = (lookup(x, table, default=0) + lookup(x + 1, table, default=0)) @ ones(4, 100)
    spoxlite.export({"x": x}, {"y": y}, tmp_path / "m.onnx", external_data=False)
    for found in (stats(y), stats(tmp_path / "m.onnx")):
        assert found.by_table["prices"].count == 2
        assert found.by_operator["MatMul"].weight_bytes == 1600
        assert found.weight_bytes - found.by_table["prices"].weight_bytes in (1600, 1608)
        assert 0.8 < found.weight_bytes / (tmp_path / "m.onnx").stat().st_size <= 1
        assert str(found).count("table 'prices'") == 1


def test_a_declared_length_that_the_data_decides_is_not_counted():
    graph = """(float[2,3] x, bool[2] keep, float[3,3] w) => (float[N,3] y) <float[1,3] a> {
        a = Compress<axis=0>(x, keep) y = MatMul(a, w) }"""
    assert (
        stats(
            onnx.parser.parse_model(f'<opset_import: ["": 17], ir_version: 8> g {graph}')
        ).multiply_adds
        is None
    )


def test_a_default_is_a_weight():
    x = spoxlite.argument(Tensor(f32, (5,)), default=np.ones(5, f32))
    assert stats(Model({"x": x}, {"y": -x})).weight_bytes == stats(-x).weight_bytes == 20


def test_a_notebook_shows_a_model_in_a_few_lines_of_text():
    inputs = {f"<b>{number}\n" + "x" * 500: arg(f32, "N") for number in range(300)}
    foreign = [spoxlite.custom_op(name, domain="t", output_types=Tensor(f32)) for name in inputs]
    outputs = {
        f"y{n}": make(x) for n, (make, x) in enumerate(zip(foreign, inputs.values(), strict=True))
    }
    shown = Model(inputs, outputs)._repr_html_()
    assert len(shown.splitlines()) <= 35 and len(shown) < 3000 and shown.count("<") == 2
    assert "<b>0\\nxx" in unescape(shown) and "float32[N]" in shown and "290 others" in shown


@pytest.mark.large
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", ["resnet", "unet", "gpt", "vit", "encoder", "gru"])
def test_multiply_adds_are_half_of_torchs_flops(name, dynamo, tmp_path):
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    from tests.passes import torch_nets

    # The counter does not see into the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        torch_nets.net_of(name)(*torch_nets.inputs_of(name, B=2, S=7).values())
    torch_nets.export(name, tmp_path / "net.onnx", dynamo, B=2, S=7)
    assert 2 * stats(tmp_path / "net.onnx").multiply_adds == counter.get_total_flops() > 0


@pytest.mark.parametrize("limit", [-1, 1.5, "all"])
def test_a_limit_is_a_count_as_in_summary(limit):
    with pytest.raises(ValueError, match="limit must be a count or None"):
        stats(-arg(np.float32, 2)).text(limit=limit)
