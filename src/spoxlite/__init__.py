"""Write ONNX graphs in Python, and export them quickly at any size."""

from spoxlite import attributes, errors, settings
from spoxlite._authoring.building import build, export
from spoxlite._authoring.context import scope
from spoxlite._authoring.custom import custom_op
from spoxlite._authoring.functions import function
from spoxlite._authoring.inlining.inline import inline
from spoxlite._authoring.sources import argument, assume, initializer, named
from spoxlite._authoring.var import Node, Var
from spoxlite._models.diff import diff
from spoxlite._models.edits import nodes, rewrite, substitute
from spoxlite._models.loading import load
from spoxlite._models.model import Model
from spoxlite._tables.bisection import interp, searchsorted
from spoxlite._tables.table import Table, lookup
from spoxlite._toolkit.draw import draw
from spoxlite._toolkit.running import check_runtime, run
from spoxlite._toolkit.summary import summary
from spoxlite._toolkit.trace import trace
from spoxlite._types.kinds import Map, Optional, Sequence, Tensor, Type
from spoxlite._version import __version__

__all__ = [
    "Map",
    "Model",
    "Node",
    "Optional",
    "Sequence",
    "Table",
    "Tensor",
    "Type",
    "Var",
    "__version__",
    "argument",
    "assume",
    "attributes",
    "build",
    "check_runtime",
    "custom_op",
    "diff",
    "draw",
    "errors",
    "export",
    "function",
    "initializer",
    "inline",
    "interp",
    "load",
    "lookup",
    "named",
    "nodes",
    "rewrite",
    "run",
    "scope",
    "searchsorted",
    "settings",
    "substitute",
    "summary",
    "trace",
]
