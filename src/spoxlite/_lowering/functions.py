"""One FunctionProto from all the traces of a function.

A function is traced once for each set of operand types and attributes. Traces with
the same nodes share one proto, and an attribute in which they differ, such as the
dtype of a literal, is handed in by each call.
"""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Hashable, Iterable

from spoxlite._graph.nodes import FunctionOp
from spoxlite._lowering.plan import FunctionPlan, GraphPlan, Step
from spoxlite._payloads import wire
from spoxlite.attributes import Attr, AttrRef
from spoxlite.errors import BuildError

_Name = tuple[str, str]


def merge_functions(main: GraphPlan, bodies: dict[FunctionOp, GraphPlan]) -> list[FunctionPlan]:
    """The model's functions, each after those that it calls. Edits the calling steps."""
    traces: dict[_Name, list[FunctionOp]] = {}
    calls: dict[FunctionOp, list[Step]] = {op: [] for op in bodies}
    order: graphlib.TopologicalSorter[_Name] = graphlib.TopologicalSorter()
    for op in bodies:
        traces.setdefault((op.domain, op.name), []).append(op)
        order.add((op.domain, op.name))
    for caller, graph in [(None, main), *bodies.items()]:
        for step in graph.all_steps():
            callee = step.node.op
            if isinstance(callee, FunctionOp):
                calls[callee].append(step)
                if caller is not None:
                    order.add((caller.domain, caller.name), (callee.domain, callee.name))
    try:
        names = list(order.static_order())
    except graphlib.CycleError as cycle:
        raise _clash(cycle.args[1][0]) from None

    functions = []
    for domain, name in names:
        spare = (f"{name}_{n}" for n in itertools.count(2) if (domain, f"{name}_{n}") not in traces)
        for position, group in enumerate(_groups(traces[domain, name], bodies)):
            chosen = next(spare) if position else name
            extra = _hand_in_differences(group, bodies, calls)
            for step in (step for op in group for step in calls[op]):
                step.op_type = chosen
            attributes = (*group[0].definition.attributes, *extra)
            functions.append(FunctionPlan(chosen, domain, attributes, bodies[group[0]]))
    return functions


def _clash(name: _Name) -> BuildError:
    return BuildError(
        f"Two different functions are both named {name[1]!r} in domain {name[0]!r}. "
        "Rename one of them."
    )


def _groups(
    ops: list[FunctionOp], bodies: dict[FunctionOp, GraphPlan]
) -> Iterable[list[FunctionOp]]:
    if len(ops) == 1:
        return [ops]
    groups: dict[Hashable, list[FunctionOp]] = {}
    by_definition: dict[int, set[Hashable]] = {}
    for op in ops:
        outline = (op.definition.attributes, _outline(bodies[op]))
        groups.setdefault(outline, []).append(op)
        contents = tuple(_identity(a) for step in bodies[op].all_steps() for a in step.attrs)
        by_definition.setdefault(id(op.definition.token), set()).add((outline, contents))
    # A factory may define one function many times. Its traces then agree.
    if not set.intersection(*by_definition.values()):
        raise _clash((ops[0].domain, ops[0].name))
    return groups.values()


def _outline(graph: GraphPlan) -> Hashable:
    """All of a body but its attributes' values."""
    return tuple(name for name, _ in graph.inputs + graph.outputs), tuple(
        (
            step.node.op.domain,
            step.op_type,
            step.inputs,
            step.outputs,
            tuple((attr.name, attr._kind) for attr in step.attrs),
            tuple((name, tuple(sub.inputs), _outline(sub)) for name, sub in step.graphs),
        )
        for step in graph.steps
    )


def _identity(attr: Attr) -> Hashable:
    return attr._payload.digest if attr._is_large else attr._key or wire.joined(attr._pieces())


def _hand_in_differences(
    group: list[FunctionOp],
    bodies: dict[FunctionOp, GraphPlan],
    calls: dict[FunctionOp, list[Step]],
) -> list[str]:
    names: list[str] = []
    for twins in zip(*(bodies[op].all_steps() for op in group), strict=True):
        attrs = list(twins[0].attrs)
        for position, versions in enumerate(zip(*(step.attrs for step in twins), strict=True)):
            if len(versions) == 1 or len(set(map(_identity, versions))) == 1:
                continue
            name = f"{versions[0].name}_{len(names)}"
            while name in group[0].definition.attributes:
                name += "_"
            names.append(name)
            attrs[position] = AttrRef(versions[0]._named(name), versions[0].name)
            for op, version in zip(group, versions, strict=True):
                if (value := version._resolved()) is not None:
                    for call in calls[op]:
                        call.attrs += (value._named(name),)
        twins[0].attrs = tuple(attrs)
    return names
