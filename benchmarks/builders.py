"""Spox and spoxlite behind one face, so that both run the same program."""

from __future__ import annotations

import importlib
from typing import Any

import onnx

from benchmarks.job import OUTPUT


class Builder:
    """`name` is "spox", or for spoxlite the way to the file: "build" or "export"."""

    def __init__(self, name: str, ml_version: int = 3) -> None:
        package = "spox" if name == "spox" else "spoxlite"
        self.name = name
        self.root: Any = importlib.import_module(package)
        self.op: Any = importlib.import_module(f"{package}.opset.ai.onnx.v21")
        self.ml: Any = importlib.import_module(f"{package}.opset.ai.onnx.ml.v{ml_version}")

    def argument(self, dtype: Any, *shape: int | str) -> Any:
        return self.root.argument(self.root.Tensor(dtype, shape))

    def write(self, inputs: dict[str, Any], outputs: dict[str, Any]) -> object:
        """Gives what was made, so that freeing it is not timed."""
        if self.name == "export":
            self.root.export(inputs, outputs, OUTPUT, progress=False)
            return outputs
        model = self.root.build(inputs, outputs)
        onnx.save(model, OUTPUT)
        return outputs, model
