"""From named inputs and outputs to the plan of a model."""

from __future__ import annotations

from collections.abc import Iterator

from spoxlite._graph.nodes import FunctionOp, Value
from spoxlite._graph.ops import ARGUMENT, StandardOp
from spoxlite._lowering.functions import merge_functions
from spoxlite._lowering.naming import Namer
from spoxlite._lowering.placement import Layout
from spoxlite._lowering.plan import GraphPlan, ModelPlan, Options
from spoxlite._lowering.targets import Targets
from spoxlite._types.kinds import Type
from spoxlite._types.text import show
from spoxlite.errors import BuildError, MissingInputError


def lower(inputs: dict[str, Value], outputs: dict[str, Value], options: Options) -> ModelPlan:
    # An input that is an output under its own name needs no node.
    computed = {name: value for name, value in outputs.items() if name not in inputs}
    for name in outputs:
        if name in inputs and inputs[name].node is not outputs[name].node:
            raise BuildError(f"The name {show(name)} is given to an input and to another Var.")
    main = Layout(computed.values()).with_own_results()
    inputs = _needed_inputs(inputs, outputs, main, options.drop_unused_inputs)

    layouts = [main]
    bodies: dict[FunctionOp, Layout] = {}
    for layout in layouts:
        for op in layout.ops:
            if isinstance(op, FunctionOp) and op not in bodies:
                bodies[op] = Layout(op.body.results, op.body.parameters).with_own_results()
                layouts.append(bodies[op])
    targets = Targets((node for layout in layouts for node in layout.ops.values()), options)

    graph = Namer(main, targets, in_function=False).plan(options.name, inputs, list(computed))
    graph.outputs[:] = [(name, value.type) for name, value in outputs.items()]
    plans = {op: _plan_body(op, layout, targets) for op, layout in bodies.items()}
    functions = merge_functions(graph, plans) if plans else []

    features = {
        "initializers that are not inputs": 4 * bool(graph.initializers),
        "local functions": 8 * bool(functions),
        "metadata on nodes, which source_lines needs": 10 * options.source_lines,
    }
    ir_version = targets.ir_version(features, _free_types(graph, layouts))
    return ModelPlan(graph, functions, targets.opsets, ir_version, options)


def _needed_inputs(
    inputs: dict[str, Value], outputs: dict[str, Value], layout: Layout, drop_unused: bool
) -> dict[str, Value]:
    needed = [node for node in layout.nodes if node.op is ARGUMENT]
    given = {value.node for value in inputs.values()}
    for node in needed:
        if node not in given:
            raise MissingInputError(
                f"The outputs need an argument of type {node.outputs[0].type}, made at "
                f"{node.place}, which is not among the inputs."
            )
    used = {*needed, *(value.node for value in outputs.values())} if drop_unused else given
    return {name: value for name, value in inputs.items() if value.node in used}


def _plan_body(op: FunctionOp, layout: Layout, targets: Targets) -> GraphPlan:
    inputs = {f"input_{i}": value for i, value in enumerate(op.body.parameters)}
    outputs = [f"output_{i}" for i in range(len(op.body.results))]
    return Namer(layout, targets, in_function=True).plan(op.name, inputs, outputs)


def _free_types(graph: GraphPlan, layouts: list[Layout]) -> Iterator[Type | None]:
    """The types that no standard operator's version vouches for."""
    yield from (typ for _, typ in graph.inputs + graph.outputs)
    for layout in layouts:
        free = {op for op in layout.ops if not isinstance(op, StandardOp) and op is not ARGUMENT}
        for node in layout.nodes if free else ():
            if node.op in free:
                yield from (info.type for info in node.outputs)
