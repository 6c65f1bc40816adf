"""Lowering a graph whose tables may have to do without StringConcat."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from spoxlite._editing.copier import Copier
from spoxlite._editing.cutting import Cut
from spoxlite._graph.nodes import Value
from spoxlite._graph.walk import walk
from spoxlite._lowering.lower import lower
from spoxlite._lowering.plan import GraphPlan, ModelPlan, Options
from spoxlite._lowering.planner import Planner
from spoxlite._tables.uses import uncut_lookups
from spoxlite.errors import OpsetError


def planned(
    graph: Cut,
    options: Options,
    describe: Callable[[Mapping[Planner, GraphPlan]], dict[str, str]] | None = None,
) -> ModelPlan:
    """Strings in pieces need opset 20. A model that cannot have that stores its values whole."""
    results, copier = list(graph.outputs.values()), Copier()
    try:
        return lower(graph.inputs, graph.outputs, options, describe)
    except OpsetError:
        copier.new_expressions = uncut_lookups(walk(results, bodies=True))
        if not copier.new_expressions:
            raise
    outputs = dict(zip(graph.outputs, copier.copy(results), strict=True))
    plan = lower(graph.inputs, outputs, options, describe)
    copied = Cut(graph.inputs, outputs, copies=copier.copies)

    def named_values() -> dict[str, Value]:
        return copied.as_listed(plan.named_values())

    return plan._replace(named_values=named_values)
