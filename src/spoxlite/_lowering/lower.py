"""From named inputs and outputs to the plan of a model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

from spoxlite._attributes.face import types_within
from spoxlite._graph.nodes import FunctionOp, NodeRecord, Value, types_of
from spoxlite._lowering.conversions.convert import needs_conversion
from spoxlite._lowering.conversions.steps import OPSET_IF_UNTYPED
from spoxlite._lowering.declarations import model_outputs, with_original
from spoxlite._lowering.function_protos import merge_functions
from spoxlite._lowering.nesting import check_nesting
from spoxlite._lowering.placement import Placement
from spoxlite._lowering.plan import Declaration, GraphPlan, ModelPlan, Options
from spoxlite._lowering.planner import Planner
from spoxlite._lowering.targets import Targets
from spoxlite._ops.domains import BASE_OPSET, ONNX
from spoxlite._ops.operators import ARGUMENT, INITIALIZER
from spoxlite._ops.standard import StandardOp
from spoxlite._types.kinds import Type
from spoxlite._types.text import show
from spoxlite.errors import BuildError, MissingInputError


def lower(inputs: dict[str, Value], outputs: dict[str, Value], options: Options) -> ModelPlan:
    """Make every decision about a model."""
    for name, value in outputs.items():
        if name in inputs and inputs[name].node is not value.node:
            raise BuildError(f"The name {show(name)} is given to an input and to another Var.")
    # An input, or a loaded weight, that is an output under its own name needs no node.
    weights = {v.node: name for name, v in outputs.items() if _is_loaded_weight(v, name, options)}
    passed_on = {*inputs, *weights.values()}
    computed = {name: value for name, value in outputs.items() if name not in passed_on}
    main = Placement(computed.values(), interface=inputs | outputs)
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
    _drop_leftovers(graph, planner, main, targets)
    graph.outputs[:] = model_outputs(outputs, main.nodes)
    if options.original is not None:
        graph = with_original(graph, options.original, outputs)
    plans = {op: _plan_body(op, placement, targets) for op, placement in bodies.items()}
    functions = merge_functions(graph, plans) if plans else []

    features = _features(graph, bool(functions), inputs.values(), options)
    opsets = targets.imports(step.node.op for step in graph.all_steps())
    ir_version = targets.ir_version(opsets, features, _free_types(graph, placements))
    if ir_version < 4:
        # IR version 3 lists every initializer among the inputs.
        graph.inputs.extend(Declaration(name, data.type) for name, data in graph.initializers)

    def named_values() -> dict[str, Value]:
        return planner.named_values(graph) | inputs | outputs

    plan = ModelPlan(graph, functions, opsets, ir_version, options, named_values)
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


def _plan_body(op: FunctionOp, placement: Placement, targets: Targets) -> GraphPlan:
    inputs = {f"input_{i}": value for i, value in enumerate(op.body.parameters)}
    outputs = [f"output_{i}" for i in range(len(op.body.results))]
    planner = Planner(placement, targets, inputs, outputs, in_function=True)
    body = planner.plan(op.name)
    _drop_leftovers(body, planner, placement, targets)
    return body


def _drop_leftovers(
    graph: GraphPlan, planner: Planner, placement: Placement, targets: Targets
) -> None:
    """Older opsets take constants as attributes, and then nothing reads the Constants."""
    opset = targets.opsets[ONNX]
    ops = (op for op in placement.node_of_op if op.domain == ONNX and needs_conversion(op, opset))
    # A step up may make helper nodes, which are of the base opset and may have to go down.
    if any(max(op.version, BASE_OPSET) > opset for op in ops):
        # `trace` asks the runtime for each value that the user's own nodes compute.
        computing = {node for node in placement.nodes if node.inputs}
        traced = [name for name, v in planner.named_values(graph).items() if v.node in computing]
        _drop_unread(graph, read=set(chain(traced, *placement.asked.firm.values())))


def _drop_unread(graph: GraphPlan, read: set[str]) -> None:
    read.update(name for name, _ in graph.outputs)
    kept = []
    for step in reversed(graph.steps):
        if not read.isdisjoint(step.outputs):
            kept.append(step)
            read.update(step.inputs)
            for subgraph in step.graphs.values():
                _drop_unread(subgraph, read)
    graph.steps[:] = reversed(kept)
    made = {name for step in kept for name in step.outputs}
    graph.value_infos[:] = [each for each in graph.value_infos if each.name in made]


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
