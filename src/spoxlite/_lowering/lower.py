"""From named inputs and outputs to the plan of a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from spoxlite._attributes.face import types_within
from spoxlite._graph.nodes import FunctionOp, NodeRecord, Value, types_of
from spoxlite._lowering.conversions.steps import OPSET_IF_UNTYPED
from spoxlite._lowering.declarations import model_outputs, with_original
from spoxlite._lowering.function_protos import merge_functions
from spoxlite._lowering.missing import describe_missing
from spoxlite._lowering.nesting import check_nesting
from spoxlite._lowering.placement import Placement
from spoxlite._lowering.plan import Declaration, GraphPlan, ModelPlan, Options
from spoxlite._lowering.planner import Planner
from spoxlite._lowering.targets import Targets
from spoxlite._ops.operators import ARGUMENT, INITIALIZER
from spoxlite._ops.standard import StandardOp
from spoxlite._types.kinds import Type
from spoxlite._types.text import show
from spoxlite.errors import BuildError, MissingInputError


def lower(
    inputs: dict[str, Value],
    outputs: dict[str, Value],
    options: Options,
    describe: Callable[[Mapping[Planner, GraphPlan]], dict[str, str]] | None = None,
) -> ModelPlan:
    """Make every decision about a model.

    `describe` may label the steps of the graph and its functions, and gives more metadata.
    """
    for name, value in outputs.items():
        if name in inputs and inputs[name].node is not value.node:
            raise BuildError(f"The name {show(name)} is given to an input and to another Var.")
    # An input, or a loaded weight, that is an output under its own name needs no node.
    weights = {v.node: name for name, v in outputs.items() if _is_loaded_weight(v, name, options)}
    passed_on = {*inputs, *weights.values()}
    computed = {name: value for name, value in outputs.items() if name not in passed_on}
    main = Placement(
        computed.values(), interface=inputs | outputs, is_loaded=bool(options.original)
    )
    main = main.with_own_results({value.node for value in inputs.values()})
    needed = needed_arguments(main.nodes_of(ARGUMENT), inputs.values())
    if options.drop_unused_inputs:
        needed.update(value.node for value in outputs.values())
        inputs = {name: value for name, value in inputs.items() if value.node in needed}

    bodies = _place_functions(main)
    placements = [main, *bodies.values()]
    targets = Targets(_node_of_each_op(placements), options)
    planner = Planner(
        main, targets, inputs, list(computed), in_function=False, declares_all=options.value_info
    )
    graph = planner.plan(options.name, weights)
    graph.outputs[:] = model_outputs(outputs, main.nodes)
    if options.original is not None:
        graph = with_original(graph, options.original, outputs)
    planners = {op: _body_planner(op, placement, targets) for op, placement in bodies.items()}
    plans = {op: each.plan(op.name) for op, each in planners.items()}
    written_out = [node for each in (planner, *planners.values()) for node in each.written_out()]
    planned = {planner: graph} | {planners[op]: body for op, body in plans.items()}
    if metadata := describe_missing(inputs) | (describe(planned) if describe else {}):
        options = options._replace(metadata={**(options.metadata or {}), **metadata})
    functions = merge_functions(graph, plans) if plans else []

    features = _features(graph, bool(functions), inputs.values(), options)
    opsets = targets.imports(step.node.op for step in graph.all_steps())
    ir_version = targets.ir_version(opsets, features, _free_types(graph, placements))
    if ir_version < 4:
        # IR version 3 lists every initializer among the inputs.
        graph.inputs.extend(Declaration(name, data.type) for name, data in graph.initializers)

    def named_values() -> dict[str, Value]:
        return planner.named_values(graph) | inputs | outputs

    plan = ModelPlan(graph, functions, opsets, ir_version, options, named_values, written_out)
    check_nesting(plan)
    return plan


def _is_loaded_weight(value: Value, name: str, options: Options) -> bool:
    is_weight = value.node.op is INITIALIZER
    return is_weight and options.original is not None and value.given_name == name


def _features(
    graph: GraphPlan, has_functions: bool, inputs: Iterable[Value], options: Options
) -> dict[str, int]:
    """Each feature that the model uses, with the IR version that introduced it."""
    features = {}
    if graph.initializers and not (options.original and options.original.ir_version < 4):
        features["initializers that are not inputs"] = 4
    if any(value.node.default for value in inputs):
        features["inputs with a default"] = 4
    if has_functions:
        features["local functions"] = 8
    if options.source_lines:
        features["metadata on nodes, which source_lines needs"] = 10
    return features


def needed_arguments(arguments: Iterable[NodeRecord], inputs: Iterable[Value]) -> set[NodeRecord]:
    """The arguments, if each is among the inputs or has a default."""
    needed, given = list(arguments), {value.node for value in inputs}
    for node in needed:
        if node not in given and node.default is None:
            name = node.value().given_name
            what = f"the argument {show(name)}" if name else "an argument"
            raise MissingInputError(
                f"The outputs need {what} of type {node.outputs[0].type}, made at "
                f"{node.source}, which is not among the inputs."
            )
    return set(needed)


def _place_functions(main: Placement) -> dict[FunctionOp, Placement]:
    """The body of each function that the graph calls, itself or through others."""
    bodies: dict[FunctionOp, Placement] = {}
    callers = [main]
    for caller in callers:
        for op in caller.node_of_op:
            if isinstance(op, FunctionOp) and op not in bodies:
                bodies[op] = Placement(op.body.results, op.body.parameters).with_own_results()
                callers.append(bodies[op])
    return bodies


def _node_of_each_op(placements: Iterable[Placement]) -> Iterator[NodeRecord]:
    for placement in placements:
        yield from placement.node_of_op.values()
        yield from placement.nodes_of(*filter(OPSET_IF_UNTYPED.find, placement.node_of_op))


def _body_planner(op: FunctionOp, placement: Placement, targets: Targets) -> Planner:
    inputs = {f"input_{i}": value for i, value in enumerate(op.body.parameters)}
    outputs = [f"output_{i}" for i in range(len(op.body.results))]
    return Planner(placement, targets, inputs, outputs, in_function=True)


def _free_types(graph: GraphPlan, placements: Iterable[Placement]) -> Iterator[Type | None]:
    """The types that may need a newer IR version than the model's opsets imply."""
    for declaration in graph.inputs + graph.outputs:
        yield declaration.type
    for placement in placements:
        free_ops = {op for op in placement.node_of_op if not isinstance(op, StandardOp)}
        free_ops.discard(ARGUMENT)
        for node in placement.nodes_of(*free_ops):
            yield from types_of(node.outputs)
            for subgraph in node.subgraphs:
                yield from types_of(subgraph.parameters)
            for attr in node.attrs:
                yield from types_within(attr)
