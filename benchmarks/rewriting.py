"""Jobs that read a model's file and write it again."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from benchmarks.job import OUTPUT, Work

_SOURCES = {"rules": ["graphs.rules", "export", "2000"], "encoder": ["tables.encoder", "export"]}


def copy(name: str, source: str) -> Work:
    """Another process writes the source, so that this one starts as cold as a user's."""
    command = [sys.executable, "-m", "benchmarks.job", *_SOURCES[source]]
    subprocess.run(command, check=True, capture_output=True)
    path = OUTPUT.rename(Path("source.onnx"))
    if name == "onnx-ir":
        import onnx_ir as ir

        def with_onnx_ir() -> object:
            model = ir.load(path)
            ir.save(model, OUTPUT)
            return model

        return with_onnx_ir
    import spoxlite

    def with_load() -> object:
        model = spoxlite.load(path)
        model.export(OUTPUT, progress=False)
        return model

    return with_load
