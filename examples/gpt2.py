"""distilgpt2, written by hand from its weights, with greedy decoding inside the model."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Tensor, Var

REPOSITORY = "distilbert/distilgpt2"
LAYERS, HEADS, HEAD_SIZE, END_OF_TEXT = 6, 12, 64, 50256
Weights = dict[str, Var]


def load_weights() -> Weights:
    arrays = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    named = {name.removeprefix("transformer."): array for name, array in arrays.items()}
    return {name: spoxlite.initializer(array, name=name) for name, array in named.items()}


def linear(x: Var, w: Weights, name: str) -> Var:
    return x @ w[f"{name}.weight"] + w[f"{name}.bias"]


def norm(x: Var, w: Weights, name: str) -> Var:
    return op.layer_normalization(x, w[f"{name}.weight"], w[f"{name}.bias"])[0]


def attention(x: Var, visible: Var, w: Weights, name: str) -> Var:
    q, k, v = (
        op.reshape(part, [0, 0, HEADS, HEAD_SIZE])
        for part in op.split(linear(x, w, f"{name}.c_attn"), num_outputs=3, axis=-1)
    )
    scores = op.einsum([q, k], equation="bqhd,bkhd->bhqk") / HEAD_SIZE**0.5
    weights = op.softmax(op.where(visible, scores, -np.inf))
    mixed = op.transpose(weights @ op.transpose(v, perm=[0, 2, 1, 3]), perm=[0, 2, 1, 3])
    return linear(op.reshape(mixed, [0, 0, -1]), w, f"{name}.c_proj")


def hidden_states(tokens: Var, w: Weights) -> Var:
    positions = op.range(0, op.shape(tokens)[1], 1)
    visible = positions[:, None] >= positions
    x = op.gather(w["wte.weight"], tokens) + op.gather(w["wpe.weight"], positions)
    for layer in (f"h.{number}" for number in range(LAYERS)):
        with spoxlite.scope(layer):
            x += attention(norm(x, w, f"{layer}.ln_1"), visible, w, f"{layer}.attn")
            wide = linear(norm(x, w, f"{layer}.ln_2"), w, f"{layer}.mlp.c_fc")
            x += linear(op.gelu(wide, approximate="tanh"), w, f"{layer}.mlp.c_proj")
    return norm(x, w, "ln_f")


def export(path: Path) -> None:
    """The model gives the prompts' logits, and the prompts continued for up to `steps` tokens."""
    w = load_weights()
    prompts = spoxlite.argument(Tensor(np.int64, ("batch", "length")))
    steps = spoxlite.argument(Tensor(np.int64, ()))
    unembedding = op.transpose(w["wte.weight"])

    def step(_: Var, __: Var, tokens: Var) -> list[Var]:
        chosen = op.arg_max(hidden_states(tokens, w)[:, -1] @ unembedding, axis=1)
        # The end of text has the highest number, so this holds until every row has it.
        goes_on = op.reduce_min(chosen, keepdims=0) < END_OF_TEXT
        return [goes_on, op.concat([tokens, chosen], axis=1)]

    (continued,) = op.loop(steps, True, [prompts], body=step)
    logits = hidden_states(prompts, w) @ unembedding
    spoxlite.export(
        {"prompts": prompts, "steps": steps}, {"logits": logits, "continued": continued}, path
    )


def main(prompt: str = "The capital of France is") -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    with tempfile.TemporaryDirectory() as folder:
        export(Path(folder, "gpt2.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "gpt2.onnx"))
    feeds = {"prompts": np.array([tokenizer.encode(prompt).ids]), "steps": np.array(20)}
    (continued,) = session.run(["continued"], feeds)
    print(tokenizer.decode(continued[0].tolist()))


if __name__ == "__main__":
    main(*sys.argv[1:])
