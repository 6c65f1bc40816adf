"""Each example checks itself against an outside oracle, or is checked here."""

import importlib

import numpy as np
import onnx
import pytest

from tests.support import run_model


def example(name):
    return importlib.import_module(f"examples.{name}")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("feature_function", "10,000 rows equal"),
        ("unicode_names", "found every one"),
        ("forest", "150 predictions equal"),
        ("sklearn_pipeline", "1,000 fares equal"),
        pytest.param("flight_delays", "1,000 scores equal", marks=pytest.mark.large),
        ("insurance_tariff", "10,000 premiums equal"),
        ("monthly_refresh", "3 added, 3 removed, 25 changed"),
        ("parquet_encoder", "12,288 rows of 4 columns equal"),
    ],
)
def test_an_example_agrees_with_its_oracle(name, words, capsys):
    example(name).main()
    assert words in capsys.readouterr().out


@pytest.mark.parametrize("count", [100_000, pytest.param(15_000_000, marks=pytest.mark.large)])
def test_the_large_table_answers_in_onnxruntime(count, tmp_path):
    example("large_table").main(tmp_path / "m.onnx", count)
    asked = np.array([*range(0, count, 997), count - 1])
    (found,) = run_model(tmp_path / "m.onnx", s=np.append(asked.astype(str), "absent"))
    np.testing.assert_array_equal(found, [*asked, 0])


@pytest.mark.parametrize("count", [100_000, pytest.param(15_000_000, marks=pytest.mark.large)])
def test_the_hashed_table_is_served(count, tmp_path, capsys):
    example("hashed_table").main(tmp_path / "m.onnx", count)
    assert "10,000 queries right" in capsys.readouterr().out
    assert (tmp_path / "m.onnx").stat().st_size < 6000


@pytest.mark.large
def test_sentence_embeddings_are_the_pooled_states_of_the_original():
    module = example("sentence_embeddings")
    model, feeds = module.embedding_model(), module.tokenize(["A cat sleeps on the sofa.", "Hi."])
    onnx.checker.check_model(model, full_check=True)
    shape = model.graph.output[0].type.tensor_type.shape
    assert [dim.dim_param or dim.dim_value for dim in shape.dim] == ["sentences", 384]
    (hidden,) = run_model(module.hf_hub_download(module.REPOSITORY, module.FILE), **feeds)
    sums = (hidden * feeds["attention_mask"][..., None]).sum(1)
    expected = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    np.testing.assert_allclose(run_model(model, **feeds)[0], expected, atol=1e-5)


def gpt2_in_numpy(w, tokens):
    """One sequence, one head and one position at a time, in float64."""

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * w[name + ".weight"] + w[name + ".bias"]

    def dense(x, name):
        return x @ w[name + ".weight"] + w[name + ".bias"]

    x = w["wte.weight"][tokens].astype(float) + w["wpe.weight"][: len(tokens)]
    for layer in range(6):
        qkv = dense(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn").reshape(-1, 3, 12, 64)
        mixed = np.empty((len(tokens), 12, 64))
        for at, head in np.ndindex(len(tokens), 12):
            scores = qkv[: at + 1, 1, head] @ qkv[at, 0, head] / 8
            weights = np.exp(scores - scores.max())
            mixed[at, head] = weights @ qkv[: at + 1, 2, head] / weights.sum()
        x = x + dense(mixed.reshape(-1, 768), f"h.{layer}.attn.c_proj")
        h = dense(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
        h = h * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))) / 2
        x = x + dense(h, f"h.{layer}.mlp.c_proj")
    return norm(x, "ln_f") @ w["wte.weight"].T


@pytest.mark.large
def test_gpt2_agrees_with_numpy(tmp_path):
    gpt2, prompts = (
        example("gpt2"),
        np.array([[464, 3139, 286, 4881, 318], [40, 588, 284, 4483, 257]]),
    )
    gpt2.export(tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    logits, continued = run_model(tmp_path / "m.onnx", prompts=prompts, steps=np.array(4))
    arrays = gpt2.load_file(gpt2.hf_hub_download(gpt2.REPOSITORY, "model.safetensors"))
    weights = {name.removeprefix("transformer."): array for name, array in arrays.items()}
    for row, tokens in enumerate(continued):
        expected = gpt2_in_numpy(weights, tokens)
        print(f"largest difference in logits: {np.abs(logits[row] - expected[:5]).max():.1e}")
        np.testing.assert_allclose(logits[row], expected[:5], rtol=0, atol=1e-3)
        assert tokens.tolist() == [*prompts[row], *expected[4:8].argmax(1)]
