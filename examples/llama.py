"""A Llama-style decoder with a KV cache, on onnxruntime's fused operators. Give a prompt."""

import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
import spoxlite.opset.com.microsoft.v1 as ms
from spoxlite import Tensor, Var

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
LONGEST = 2048


class Llama:
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Any]) -> None:
        self.layers, self.epsilon = config["num_hidden_layers"], config["rms_norm_eps"]
        self.heads, self.kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.width = config["hidden_size"] // self.heads
        self.weights = {
            name.removeprefix("model.").removesuffix(".weight"): weight
            for name, weight in weights.items()
        }
        speeds = config["rope_theta"] ** (-np.arange(0, self.width, 2) / self.width)
        angles = np.arange(LONGEST)[:, None] * speeds
        self.cos = spoxlite.initializer(np.cos(angles), np.float32, name="cos")
        self.sin = spoxlite.initializer(np.sin(angles), np.float32, name="sin")

    def weight(self, name: str) -> Var:
        """A matrix is stored as MatMul reads it."""
        return spoxlite.initializer(self.weights[name].T, np.float32, name=name)

    def normalized(self, update: Var, residual: Var, name: str) -> tuple[Var, Var]:
        """The sum of both, normalized and as it is."""
        result, _, _, total = ms.skip_simplified_layer_normalization(
            update, residual, self.weight(name), epsilon=self.epsilon
        )
        return result, total

    def attention(self, q: Var, k: Var, v: Var, cache: list[Var], total: Var) -> list[Var]:
        """The result, and the cache with the new keys and values."""
        count = total.astype(np.int32)
        last_positions = op.expand(count - 1, [op.shape(q)[0]])
        result, keys, values, _ = ms.group_query_attention(
            *(q, k, v, cache[0], cache[1], last_positions, count, self.cos, self.sin),
            num_heads=self.heads,
            kv_num_heads=self.kv_heads,
            do_rotary=1,
        )
        return [result, keys, values]

    def silu(self, x: Var) -> Var:
        return ms.quick_gelu(x, alpha=1.0)

    def model(self) -> spoxlite.Model:
        """From new tokens and the cache of the earlier ones to logits and the longer cache."""
        tokens = spoxlite.argument(Tensor(np.int64, ("batch", "new")))
        cache_type = Tensor(np.float32, ("batch", self.kv_heads, "past", self.width))
        past = [spoxlite.argument(cache_type) for _ in range(2 * self.layers)]
        total = op.shape(past[0])[2] + op.shape(tokens)[1]

        embedding = spoxlite.initializer(self.weights["embed_tokens"], np.float32, name="embedding")
        update = embedding[tokens]
        residual, present = op.constant_of_shape(op.shape(update)), []
        for number in range(self.layers):
            layer, cache = f"layers.{number}", past[2 * number : 2 * number + 2]
            x, residual = self.normalized(update, residual, f"{layer}.input_layernorm")
            q, k, v = (x @ self.weight(f"{layer}.self_attn.{part}_proj") for part in "qkv")
            mixed, *cache = self.attention(q, k, v, cache, total)
            update = mixed @ self.weight(f"{layer}.self_attn.o_proj")
            x, residual = self.normalized(update, residual, f"{layer}.post_attention_layernorm")
            gate, up = (x @ self.weight(f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
            update = (self.silu(gate) * up) @ self.weight(f"{layer}.mlp.down_proj")
            present += cache
        logits = self.normalized(update, residual, "norm")[0] @ embedding.T

        inputs = {"tokens": tokens} | {f"past_{i}": var for i, var in enumerate(past)}
        outputs = {"logits": logits} | {f"present_{i}": var for i, var in enumerate(present)}
        return spoxlite.Model(inputs, outputs)


def greedy(session: onnxruntime.InferenceSession, prompt: list[int]) -> Iterator[tuple[int, Any]]:
    """Each next token, with the logits of the step that chose it."""
    inputs = session.get_inputs()[1:]
    cache = [np.empty((1, each.shape[1], 0, each.shape[3]), np.float32) for each in inputs]
    tokens = prompt
    while True:
        feeds = {each.name: array for each, array in zip(inputs, cache, strict=True)}
        logits, *cache = session.run(None, feeds | {"tokens": np.array([tokens])})
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0], logits[0]


def download() -> tuple[dict[str, Any], dict[str, Any]]:
    """The configuration, and the weights, which are bfloat16."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text("utf-8"))
    return config, load_file(hf_hub_download(REPOSITORY, "model.safetensors"))


def main(prompt: str = "The capital of France is") -> None:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    with tempfile.TemporaryDirectory() as folder:
        Llama(*download()).model().export(Path(folder, "llama.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "llama.onnx"))
    steps = islice(greedy(session, tokenizer.encode(prompt).ids), 30)
    print(prompt + tokenizer.decode([token for token, _ in steps]))


if __name__ == "__main__":
    main(*sys.argv[1:])
