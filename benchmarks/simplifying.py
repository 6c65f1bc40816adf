"""Jobs that read a public network, simplify it with one tool's defaults, and write it."""

from __future__ import annotations

from collections.abc import Callable

import onnx

from benchmarks.job import OUTPUT, Afterwards, Work

NETWORKS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


def network(tool: str, name: str) -> Work:
    """From file to file. The imports and the download are not measured."""
    from huggingface_hub import hf_hub_download

    path, simplify = hf_hub_download(*NETWORKS[name]), _simplifier(tool)

    def work() -> object:
        simplify(path)
        return Afterwards(lambda: {"nodes": _count(onnx.load(OUTPUT).graph)}, None)

    return work


def _simplifier(tool: str) -> Callable[[str], None]:
    if tool == "onnxslim":
        import onnxslim

        return lambda path: onnx.save(onnxslim.slim(onnx.load(path)), OUTPUT)
    if tool == "onnxsim":
        import onnxsim

        return lambda path: onnx.save(onnxsim.simplify(onnx.load(path))[0], OUTPUT)
    if tool == "onnxscript":
        from onnxscript import optimizer

        return lambda path: onnx.save(optimizer.optimize(onnx.load(path)), OUTPUT)
    import spoxlite

    return lambda path: spoxlite.simplify(spoxlite.load(path)).export(OUTPUT, progress=False)


def _count(graph: onnx.GraphProto) -> int:
    """The nodes other than Constant, in subgraphs too."""
    inner = [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(_count, inner))
