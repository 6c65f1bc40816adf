"""Read `Var.value` for models whose inputs are constants, through any release's public API.

    python read_values.py MODELS.pickle VALUES.pickle with|without

The last word says whether onnxruntime can be imported.
"""

import pickle
import sys
import warnings
from pathlib import Path

import onnx

if sys.argv[3] == "without":
    sys.modules["onnxruntime"] = None

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op


def constant(data):
    if isinstance(data, list):
        return op.sequence_construct([constant(item) for item in data])
    return spoxlite.initializer(data, str if data.dtype == object else None)


def values_of(model, feeds):
    """The outputs' values, or None if the release refuses the model."""
    try:
        operands = {name: constant(data) for name, data in feeds.items()}
        for declared in model.graph.input:
            if declared.type.HasField("optional_type"):
                operands[declared.name] = op.optional(operands[declared.name])
        return [var.value for var in spoxlite.inline(model)(**operands).values()]
    except Exception:
        return None


warnings.simplefilter("ignore")
models = pickle.loads(Path(sys.argv[1]).read_bytes())
values = [values_of(onnx.load_from_string(model), feeds) for model, feeds in models]
Path(sys.argv[2]).write_bytes(pickle.dumps((spoxlite.__version__, spoxlite.__file__, values)))
