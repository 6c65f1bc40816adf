"""Jobs that move weights: 2.5 GiB from a memory map, and a real model inlined."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
import onnx

from benchmarks.builders import Builder
from benchmarks.job import OUTPUT, Work

_TENSORS, _ENTRIES = 10, 64 << 20


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def large(name: str) -> Work:
    """Every way flushes what it wrote to the disk."""
    source, data = Path("weights.bin"), Path(f"{OUTPUT}.data")
    with source.open("wb") as file:
        for number in range(_TENSORS):
            np.full(_ENTRIES, number + 1, np.float32).tofile(file)
    _flush(source)
    weights = np.memmap(source, np.float32, "r", shape=(_TENSORS, _ENTRIES))

    def plain() -> None:
        with data.open("wb") as file:
            file.writelines(row.data for row in weights)
        _flush(data)

    if name == "plain":
        return plain
    if name == "onnx-ir":
        import onnx_ir as ir

        def with_onnx_ir() -> None:
            inputs = [ir.val(f"w{i}", const_value=ir.tensor(row)) for i, row in enumerate(weights)]
            node = ir.Node("", "Sum", inputs, outputs=[ir.val("y", ir.DataType.FLOAT, [_ENTRIES])])
            graph = ir.Graph(
                [], node.outputs, nodes=[node], initializers=inputs, opset_imports={"": 14}
            )
            ir.save(ir.Model(graph, ir_version=8), OUTPUT, external_data=data)
            _flush(data)

        return with_onnx_ir
    builder = Builder(name)
    return lambda: builder.write(
        {}, {"y": builder.op.sum(list(map(builder.root.initializer, weights)))}
    )


def minilm(name: str) -> Work:
    """From a loaded ModelProto to the built one."""
    from huggingface_hub import hf_hub_download

    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))
    builder = Builder(name)
    inputs = {info.name: builder.argument(np.int64, "B", "S") for info in model.graph.input}

    def work() -> object:
        (hidden,) = builder.root.inline(model)(**inputs).values()
        # Without an operator of its own, Spox does not convert the model and cannot build it.
        return builder.root.build(inputs, {"y": builder.op.identity(hidden)})

    return work
