"""`with_shapes` on what torch exports, against torch, and on MiniLM, against onnxruntime."""

import numpy as np
import pytest

import spoxlite
from tests.support import session

pytestmark = pytest.mark.large

NETS = ["resnet", "unet", "vit", "encoder", "encoder_by_time", "masked", "gpt", "one_head", "lstm"]
EXPORTS = [(name, 1, 7) for name in [*NETS, "gru"]]
# With 4 heads of width 4, every length of these is 4.
EXPORTS += [("encoder", 4, 4), ("gpt", 4, 4), ("masked", 2, 7), ("lstm", 2, 7)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize(("name", "batch", "steps"), EXPORTS)
def test_a_fixed_export_gives_what_torch_gives(name, batch, steps, dynamo, tmp_path):
    from tests.passes import torch_nets

    torch_nets.export(name, tmp_path / "net.onnx", dynamo, B=batch, S=steps)
    old, net = spoxlite.load(tmp_path / "net.onnx"), torch_nets.net_of(name)
    for fixed, runs in [
        ({"S": steps}, [(5, steps), (1, steps)]),
        ({"B": 5, "S": 9}, [(5, 9)]),
        ({}, [(5, 9), (2, 1)]),
    ]:
        declared = torch_nets.NETS[name][1].items()
        new = spoxlite.with_shapes(old, {k: [fixed.get(d, d) for d in s] for k, s in declared})
        assert all(None not in output.shape for output in new.outputs.values())
        runner = session(new.build())
        for rows, length in runs:
            inputs = torch_nets.inputs_of(name, B=rows, S=length)
            actual = runner.run(None, {key: each.numpy() for key, each in inputs.items()})
            expected = net(*inputs.values())
            expected = expected if isinstance(expected, tuple) else [expected]
            for ours, theirs in zip(actual, expected, strict=True):
                np.testing.assert_allclose(ours, theirs.detach().numpy(), atol=1e-4)


@pytest.fixture(scope="module")
def minilm():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def test_each_product_of_minilm_has_a_full_shape(minilm):
    products = [node for node in spoxlite.nodes(minilm) if node.op_type == "MatMul"]
    assert len(products) == 48
    for node in products:
        assert None not in node.outputs[0].shape
        assert {"batch_size", "sequence_length"} <= set(node.outputs[0].shape)


def test_minilm_becomes_static_and_dynamic_again(minilm):
    def fold(node):
        return [output.value for output in node.outputs] if node.op_type == "Shape" else None

    model = spoxlite.load(minilm)
    static = spoxlite.rewrite(
        spoxlite.with_shapes(model, dict.fromkeys(model.inputs, (1, 12))), fold
    )
    assert static.outputs["last_hidden_state"].shape == (1, 12, 384)
    dynamic = spoxlite.with_shapes(static, dict.fromkeys(model.inputs, ("B", "S")))
    random = np.random.default_rng(0)
    feeds = {
        name: random.integers(0, 9999 if name == "input_ids" else 2, (5, 9))
        for name in model.inputs
    }
    (expected,) = session(minilm).run(None, feeds)
    np.testing.assert_allclose(dynamic.run(feeds)["last_hidden_state"], expected, atol=1e-4)
