"""`simplify`: sweeps over a graph until no rule applies."""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence as Seq
from typing import TypeVar

from spoxlite._graph.nodes import Value
from spoxlite._graph.walk import walk
from spoxlite._lowering.plan import Options
from spoxlite._lowering.targets import Targets
from spoxlite._models.edits import in_given_form
from spoxlite._models.graphs import AnyGraph, Graph
from spoxlite._models.model import Model, parts_of, with_results
from spoxlite._ops.domains import ONNX
from spoxlite._output.progress import Advance
from spoxlite._passes.simplify_lengths import Lengths
from spoxlite._passes.simplify_site import Context
from spoxlite._passes.simplify_storage import Growth, Store
from spoxlite._passes.simplify_survey import GraphSurvey
from spoxlite._passes.simplify_sweep import Sweep
from spoxlite._types.collector import collector_paused

_Graph = TypeVar("_Graph", bound=AnyGraph)

# Real networks take about five. The bound only keeps a fault in a rule from becoming a hang.
_MOST_SWEEPS = 100


def simplify(graph: _Graph) -> _Graph:
    """The graph with fewer nodes and the same results, up to the rounding of floats.

    It folds constants and shape arithmetic, drops what does nothing, merges equal nodes and
    chains, and folds scales and biases into weights. Inputs, outputs, opsets, tables,
    quantization and the names of what stays are kept.
    """
    return simplified(graph, lambda count: None)


def simplified(graph: _Graph, advance: Advance) -> _Graph:
    """`simplify`, which calls `advance(1)` for each node that it looks at, in every sweep."""
    whole = Graph.of(graph, "simplify", reads_files=False)
    cut, model = whole.cut(), whole.model
    old = list(cut.outputs.values())
    options = Options() if model is None else parts_of(model)[2]
    opset = _opset_of(old, options)
    with collector_paused():
        results = _fixed_point(old, opset, advance)
    if model is None:
        return in_given_form(whole, cut, results, [])  # type: ignore[no-any-return]
    simpler: Model = with_results(model, results)
    if _opset_of(results, options) != opset:
        # The model named no opset, and the node that needed this one is gone.
        asked = options.opset if isinstance(options.opset, Mapping) else {}
        simpler = simpler.replace(opset={**asked, ONNX: opset})
    return simpler  # type: ignore[return-value]


def _opset_of(results: Seq[Value], options: Options) -> int:
    return Targets(walk(results, bodies=True), options).opsets[ONNX]


def _fixed_point(results: list[Value], opset: int, advance: Advance) -> list[Value]:
    lengths, store, survey = Lengths(), Store(), GraphSurvey(results)
    growth = Growth(survey.weight_bytes)
    for number in range(_MOST_SWEEPS):
        context = Context(survey, lengths, store, growth, opset)
        # The first sweep leaves much shape arithmetic unused, which merging would bring back.
        swept = Sweep(context, advance, merges_lengths=number > 0).copy(results, survey.nodes)
        is_same = [value.identity for value in swept] == [value.identity for value in results]
        if not growth.next_sweep(is_settled=is_same) and is_same and number > 0:
            break
        results, survey = swept, GraphSurvey(swept)
    return results
