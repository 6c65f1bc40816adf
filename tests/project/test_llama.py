from itertools import islice

import numpy as np
import onnx
import pytest

from examples.llama import Llama, download, greedy
from tests.support import nodes_of, session


def llama_in_numpy(config, weights, tokens):
    """The logits at each position: no cache, one head at a time, in float64."""
    heads, width = (
        config["num_attention_heads"],
        config["hidden_size"] // config["num_attention_heads"],
    )
    group, count = heads // config["num_key_value_heads"], len(tokens)

    def w(name):
        return weights[f"model.{name}.weight"].astype(np.float64)

    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + config["rms_norm_eps"]) * w(name)

    def rotated(x):
        speeds = config["rope_theta"] ** (-2 * np.arange(width // 2) / width)
        turned = (x[:, : width // 2] + 1j * x[:, width // 2 :]) * np.exp(
            1j * np.outer(range(count), speeds)
        )
        return np.hstack([turned.real, turned.imag])

    x = w("embed_tokens")[tokens]
    for layer in (f"layers.{number}" for number in range(config["num_hidden_layers"])):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            (h @ w(f"{layer}.self_attn.{p}_proj").T).reshape(count, -1, width) for p in "qkv"
        )
        mixed = []
        for head in range(heads):
            scores = rotated(q[:, head]) @ rotated(k[:, head // group]).T / np.sqrt(width)
            shares = np.tril(np.exp(scores - scores.max(1, keepdims=True)))
            mixed.append(shares / shares.sum(1, keepdims=True) @ v[:, head // group])
        x = x + np.hstack(mixed) @ w(f"{layer}.self_attn.o_proj").T
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (h @ w(f"{layer}.mlp.{part}_proj").T for part in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w(f"{layer}.mlp.down_proj").T
    return norm(x, "norm") @ w("embed_tokens").T


def seeded():
    config = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config |= {"num_hidden_layers": 2, "rms_norm_eps": 1e-5, "rope_theta": 10_000}
    shapes = {"embed_tokens": (700, 64), "norm": (64,)}
    for layer in ("layers.0", "layers.1"):
        shapes |= {f"{layer}.{name}_layernorm": (64,) for name in ("input", "post_attention")}
        shapes |= {f"{layer}.self_attn.{p}_proj": (64 if p in "qo" else 32, 64) for p in "qkvo"}
        shapes |= {f"{layer}.mlp.{part}_proj": (96, 64) for part in ("gate", "up")}
        shapes[f"{layer}.mlp.down_proj"] = (64, 96)
    random = np.random.default_rng(0)
    return config, {f"model.{name}.weight": random.normal(0, 0.3, s) for name, s in shapes.items()}


def assert_agrees_with_numpy(cls, config, weights, path):
    model, prompt = cls(config, weights).model(), [504, 357, 282, 460, 314]
    model.export(path)
    onnx.checker.check_model(path, full_check=True)
    tokens, logits = zip(*islice(greedy(session(path), prompt), 12), strict=True)
    expected = llama_in_numpy(config, weights, [*prompt, *tokens[:-1]])
    print(f"largest difference in logits: {np.abs(np.concatenate(logits) - expected).max():.1e}")
    np.testing.assert_allclose(np.concatenate(logits), expected, rtol=0, atol=2e-3)
    assert list(tokens) == expected[len(prompt) - 1 :].argmax(1).tolist()
    return model


def test_a_small_decoder_agrees_with_numpy_and_keeps_its_shapes(tmp_path):
    model = assert_agrees_with_numpy(Llama, *seeded(), tmp_path / "m.onnx")
    assert model.outputs["logits"].shape == ("batch", "new", 700)
    assert model.outputs["present_3"].shape == ("batch", 2, None, 16)
    kinds = {node.op_type for node in nodes_of(model.build().graph)}
    assert kinds >= {"GroupQueryAttention", "SkipSimplifiedLayerNormalization"}


@pytest.mark.large
@pytest.mark.parametrize("kind", ["fused", "standard"])
def test_smollm2_agrees_with_numpy(kind, tmp_path):
    from benchmarks.llama import StandardLlama

    try:
        config, weights = download()
    except OSError as error:
        print(f"seeded weights, since the download failed: {error}")
        config, weights = seeded()
    cls = Llama if kind == "fused" else StandardLlama
    assert_agrees_with_numpy(cls, config, weights, tmp_path / "m.onnx")
