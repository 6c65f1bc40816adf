"""Write ONNX graphs in Python, and export them quickly at any size."""

from importlib import import_module
from typing import TYPE_CHECKING

from spoxlite import attributes, errors, settings
from spoxlite._authoring.custom import custom_op
from spoxlite._authoring.functions import function
from spoxlite._authoring.node import Node, Subgraph
from spoxlite._authoring.sources import argument, assume, initializer, named
from spoxlite._authoring.var import Var
from spoxlite._making.context import scope
from spoxlite._models.building import build, export
from spoxlite._models.edits import nodes, rewrite, substitute
from spoxlite._models.graphs import as_model
from spoxlite._models.loading import inline, load
from spoxlite._models.model import Model
from spoxlite._tables.comparing import TableDiff
from spoxlite._tables.curves import interp, searchsorted
from spoxlite._tables.lookups import Lookup
from spoxlite._tables.table import Table, lookup
from spoxlite._toolkit.draw import Drawing, draw
from spoxlite._toolkit.running import check_runtime, run
from spoxlite._toolkit.summary import Summary, summary
from spoxlite._toolkit.trace import Trace, trace
from spoxlite._types.kinds import Map, Optional, Sequence, Tensor, Type
from spoxlite._version import __version__

__all__ = [
    "Comparison",
    "Cost",
    "Diff",
    "Drawing",
    "Lookup",
    "Map",
    "Model",
    "Node",
    "Optional",
    "Pattern",
    "Sequence",
    "Stats",
    "Subgraph",
    "Summary",
    "Table",
    "TableDiff",
    "Tensor",
    "Trace",
    "Type",
    "Var",
    "__version__",
    "argument",
    "as_model",
    "assume",
    "attributes",
    "build",
    "check_runtime",
    "compare",
    "custom_op",
    "dates",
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
    "retype",
    "rewrite",
    "run",
    "scope",
    "searchsorted",
    "settings",
    "simplify",
    "stats",
    "substitute",
    "summary",
    "text",
    "to_python",
    "trace",
    "with_shapes",
]

# Most programs need none of these, and would wait for them in vain.
_ON_FIRST_USE = {
    "Comparison": "_inspection.comparison",
    "Cost": "_inspection.costs",
    "Diff": "_diffing.diff",
    "Pattern": "_passes.patterns",
    "Stats": "_inspection.costs",
    "compare": "_inspection.comparison",
    "dates": "dates",
    "diff": "_diffing.diff",
    "retype": "_passes.retyping",
    "simplify": "_passes.simplifying",
    "stats": "_inspection.costs",
    "text": "text",
    "to_python": "_inspection.source.writing",
    "with_shapes": "_passes.resizing.with_shapes",
}

if TYPE_CHECKING:
    from spoxlite import dates, text
    from spoxlite._diffing.diff import Diff, diff
    from spoxlite._inspection.comparison import Comparison, compare
    from spoxlite._inspection.costs import Cost, Stats, stats
    from spoxlite._inspection.source.writing import to_python
    from spoxlite._passes.patterns import Pattern
    from spoxlite._passes.resizing.with_shapes import with_shapes
    from spoxlite._passes.retyping import retype
    from spoxlite._passes.simplifying import simplify
else:

    def __getattr__(name):
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'spoxlite' has no attribute {name!r}")
        module = import_module(f"spoxlite.{_ON_FIRST_USE[name]}")
        return module if name == _ON_FIRST_USE[name] else getattr(module, name)

    def __dir__():
        return [*globals(), *_ON_FIRST_USE]
