"""Append mean pooling and normalization to all-MiniLM-L6-v2, a quantized model of opset 11."""

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op

REPOSITORY, FILE = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def embedding_model() -> onnx.ModelProto:
    tokens = spoxlite.Tensor(np.int64, ("sentences", "tokens"))
    inputs = {name: spoxlite.argument(tokens) for name in INPUTS}
    hidden = spoxlite.inline(hf_hub_download(REPOSITORY, FILE))(**inputs)["last_hidden_state"]
    mask = op.cast(inputs["attention_mask"], to=np.float32)[..., None]
    mean = op.reduce_sum(hidden * mask, [1], keepdims=0) / op.reduce_sum(mask, [1], keepdims=0)
    return spoxlite.build(inputs, {"embedding": op.lp_normalization(mean)})


def tokenize(sentences: list[str]) -> dict[str, npt.NDArray[np.int64]]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.padding = Padding()
    rows = [
        (each.ids, each.attention_mask, each.type_ids)
        for each in tokenizer.compile().encode_batch(sentences)
    ]
    return dict(zip(INPUTS, np.array(rows, np.int64).swapaxes(0, 1).copy(), strict=True))


def main() -> None:
    sentences = ["A cat sleeps on the sofa.", "The kitten is napping.", "Interest rates rose."]
    session = onnxruntime.InferenceSession(embedding_model().SerializeToString())
    (embeddings,) = session.run(None, tokenize(sentences))
    for sentence, similarity in zip(sentences, embeddings @ embeddings[0], strict=True):
        print(f"{similarity:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
