"""One FunctionProto from all the traces of a function.

A function is traced once for each set of operand types and attributes. Traces with
the same nodes share one proto, and an attribute in which they differ, such as the
dtype of a literal, is handed in by each call.
"""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Container, Hashable, Iterable, Iterator
from typing import NamedTuple

from spoxlite._attributes import face
from spoxlite._attributes.classes import AttrRef
from spoxlite._graph.nodes import FunctionOp
from spoxlite._lowering.plan import FunctionPlan, GraphPlan, Step
from spoxlite.errors import BuildError


class _Name(NamedTuple):
    domain: str
    name: str


class _PlannedTrace(NamedTuple):
    """One trace of a function, and the steps that call it."""

    op: FunctionOp
    body: GraphPlan
    calls: list[Step]


def merge_functions(main: GraphPlan, bodies: dict[FunctionOp, GraphPlan]) -> list[FunctionPlan]:
    """The model's functions, each after those that it calls. Edits the calling steps."""
    traces = {op: _PlannedTrace(op, body, []) for op, body in bodies.items()}
    for graph in (main, *bodies.values()):
        for step, callee in _calls_in(graph):
            traces[callee].calls.append(step)
    by_name: dict[_Name, list[_PlannedTrace]] = {}
    for op, trace in traces.items():
        by_name.setdefault(_name_of(op), []).append(trace)

    functions = []
    for name in _callees_first(bodies):
        groups = _groups_with_the_same_nodes(by_name[name])
        for group, proto_name in zip(groups, _proto_names(name, by_name), strict=False):
            handed_in = _hand_in_differences(group)
            for trace in group:
                for call in trace.calls:
                    call.op_type = proto_name
            attributes = (*group[0].op.definition.attributes, *handed_in)
            functions.append(FunctionPlan(proto_name, name.domain, attributes, group[0].body))
    return functions


def _name_of(op: FunctionOp) -> _Name:
    return _Name(op.domain, op.name)


def _calls_in(graph: GraphPlan) -> Iterator[tuple[Step, FunctionOp]]:
    for step in graph.all_steps():
        if isinstance(step.node.op, FunctionOp):
            yield step, step.node.op


def _callees_first(bodies: dict[FunctionOp, GraphPlan]) -> list[_Name]:
    order: graphlib.TopologicalSorter[_Name] = graphlib.TopologicalSorter()
    for op in bodies:
        order.add(_name_of(op))
    for op, body in bodies.items():
        for _, callee in _calls_in(body):
            order.add(_name_of(op), _name_of(callee))
    try:
        return list(order.static_order())
    except graphlib.CycleError as cycle:
        # No function calls itself, so two in the cycle share a name.
        raise _clash(cycle.args[1][0]) from None


def _proto_names(name: _Name, taken: Container[_Name]) -> Iterator[str]:
    yield name.name
    for number in itertools.count(2):
        numbered = f"{name.name}_{number}"
        if _Name(name.domain, numbered) not in taken:
            yield numbered


def _clash(name: _Name) -> BuildError:
    return BuildError(
        f"Two different functions are both named {name.name!r} in domain {name.domain!r}. "
        "Rename one of them."
    )


def _groups_with_the_same_nodes(traces: list[_PlannedTrace]) -> Iterable[list[_PlannedTrace]]:
    if len(traces) == 1:
        return [traces]
    groups: dict[Hashable, list[_PlannedTrace]] = {}
    forms_by_definition: dict[int, set[Hashable]] = {}
    for trace in traces:
        definition = trace.op.definition
        outline = (definition.attributes, _outline(trace.body))
        docs = tuple(step.labels and step.labels.doc for step in trace.body.all_steps())
        groups.setdefault((outline, tuple(filter(None, docs))), []).append(trace)
        forms = forms_by_definition.setdefault(id(definition.token), set())
        forms.add((outline, _attribute_values(trace.body)))
    # A factory may define one function many times. Its traces then agree.
    if not set.intersection(*forms_by_definition.values()):
        raise _clash(_name_of(traces[0].op))
    return groups.values()


def _outline(graph: GraphPlan) -> Hashable:
    """All of a body but its attributes' values."""
    names = tuple(declaration.name for declaration in graph.inputs + graph.outputs)
    return names, tuple(map(_outline_of_step, graph.steps))


def _outline_of_step(step: Step) -> Hashable:
    attrs = tuple((attr.name, face.kind_of(attr).code) for attr in step.attrs)
    graphs = tuple(
        (name, *graph.inputs, *graph.outputs, _outline(graph))
        for name, graph in step.graphs.items()
    )
    return step.node.op.domain, step.op_type, step.inputs, step.outputs, attrs, graphs


def _attribute_values(graph: GraphPlan) -> Hashable:
    return tuple(face.identity_of(attr) for step in graph.all_steps() for attr in step.attrs)


def _hand_in_differences(group: list[_PlannedTrace]) -> list[str]:
    """Make each attribute that differs between the traces a parameter, and give their names."""
    parameters: list[str] = []
    for twins in zip(*(trace.body.all_steps() for trace in group), strict=True):
        shared = twins[0]
        for position, attr in enumerate(shared.attrs):
            variants = [twin.attrs[position] for twin in twins]
            if len(variants) == 1 or len(set(map(face.identity_of, variants))) == 1:
                continue
            parameter = f"{attr.name}_{len(parameters)}"
            while parameter in group[0].op.definition.attributes:
                parameter += "_"
            parameters.append(parameter)
            reference = AttrRef(face.renamed(attr, parameter), attr.name)
            shared.attrs = (*shared.attrs[:position], reference, *shared.attrs[position + 1 :])
            for trace, variant in zip(group, variants, strict=True):
                if (value := face.resolved(variant)) is not None:
                    for call in trace.calls:
                        call.attrs += (face.renamed(value, parameter),)
    return parameters
