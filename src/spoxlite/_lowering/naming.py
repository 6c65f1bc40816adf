"""Turning placed nodes into steps, each converted to its opset and named."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from collections.abc import Sequence as Seq
from functools import cached_property

from spoxlite._graph.nodes import FunctionOp, Node, Subgraph, Value
from spoxlite._graph.ops import INITIALIZER, ML, Op, StandardOp
from spoxlite._lowering.convert import convert, is_current
from spoxlite._lowering.draft import Refusal
from spoxlite._lowering.outputs import kept_outputs
from spoxlite._lowering.placement import SOURCES, Layout, Scope
from spoxlite._lowering.plan import Declaration, GraphPlan, Step
from spoxlite._lowering.targets import Targets


class Namer:
    """Plans one main graph or function body, whose names share one space."""

    def __init__(self, layout: Layout, targets: Targets, *, in_function: bool) -> None:
        self._layout, self._targets, self._in_function = layout, targets, in_function
        self._names: dict[Node, Seq[str]] = {}
        self._claims: dict[Node, dict[int, str]] = {}
        self._reserved: set[str] = set()
        self._numbers = itertools.count()
        # The operators whose nodes need nothing but names.
        self._ready: set[Op] = {
            op
            for op in layout.ops
            if isinstance(op, StandardOp) and op.domain != ML and self._is_current(op)
        }

    def plan(self, name: str, inputs: dict[str, Value], outputs: Seq[str]) -> GraphPlan:
        self._reserved.update(inputs, outputs)
        for input_name, value in inputs.items():
            self._bind(value, input_name)
        initializers = []
        if INITIALIZER in self._layout.ops:
            for node in self._layout.nodes:
                if node.op is INITIALIZER and node.tensor is not None:
                    self._names[node] = [self._reserve(node)]
                    initializers.append((self._names[node][0], node.tensor))
        graph = self._graph(name, self._layout.root, _declared(inputs, inputs.values()), outputs)
        return graph._replace(initializers=initializers)

    def _is_current(self, op: StandardOp) -> bool:
        return is_current(op, self._targets.opsets[op.domain])

    @cached_property
    def _used(self) -> set[tuple[Node, int]]:
        return self._layout.used_outputs()

    def _keep(self, node: Node) -> list[bool]:
        return kept_outputs(node, self._used if len(node.outputs) > 1 else ())

    def _bind(self, value: Value, name: str) -> None:
        names = list(self._names.get(value.node) or [""] * len(value.node.outputs))
        names[value.index] = name
        self._names[value.node] = names

    def _fresh(self, stem: str) -> str:
        """Generated names end in a number of their own, so only a user's can clash."""
        while True:
            name = f"{stem}_{next(self._numbers)}"
            if name not in self._reserved:
                return name

    def _reserve(self, initializer: Node) -> str:
        name = initializer.prefix + (initializer.label or "initializer")
        if not initializer.label or name in self._reserved:
            name = self._fresh(name)
        self._reserved.add(name)
        return name

    def _graph(
        self, name: str, scope: Scope, inputs: list[Declaration], output_names: Iterable[str]
    ) -> GraphPlan:
        for value, output_name in zip(scope.results, output_names, strict=False):
            self._claims.setdefault(value.node, {})[value.index] = output_name
        graph = GraphPlan(name, inputs, [], [], [], [])
        names, ready, claims, append = self._names, self._ready, self._claims, graph.steps.append
        numbers, reserved = self._numbers, self._reserved
        for node in scope.nodes:
            op = node.op
            if op in ready and len(node.outputs) == 1 and not (node.subgraphs or node in claims):
                # Nearly every node takes this path, so it repeats a little of `_emit`.
                # The cyclic collector soon stops tracking a tuple of strings, unlike a list.
                operands = []
                for operand in node.inputs:
                    if operand is None:
                        break
                    operands.append(names[operand.node][operand.index])
                else:
                    step_name = f"{node.prefix}{op.name}_{next(numbers)}"
                    if step_name in reserved:
                        step_name = self._fresh(node.prefix + op.name)
                    outputs = names[node] = (step_name,)
                    append(Step(node, step_name, tuple(operands), outputs))
                    continue
            if op not in SOURCES:
                self._add(node, self._keep(node), graph)
        results = [names[value.node][value.index] for value in scope.results]
        graph.outputs.extend(_declared(results, scope.results))
        graph.value_infos[:] = [d for d in graph.value_infos if d[0] not in results]
        return graph

    def _add(self, node: Node, keep: Seq[bool], graph: GraphPlan) -> None:
        if not isinstance(node.op, StandardOp) or self._is_current(node.op):
            self._emit(node, node, keep, graph)
            return
        try:
            conversion = convert(node, keep, self._targets.opsets[node.op.domain])
        except Refusal:
            raise self._targets.explain(node, self._with_kept_outputs()) from None
        for index, name in self._claims.pop(node, {}).items():
            result = conversion.results[index]
            self._claims.setdefault(result.node, {})[result.index] = name
        for new in conversion.nodes:
            if new is conversion.main:
                self._emit(new, node, conversion.keep, graph)
            else:
                self._add(new, [True], graph)
        self._names[node] = [self._names[value.node][value.index] for value in conversion.results]

    def _with_kept_outputs(self) -> Iterator[tuple[Node, list[bool]]]:
        return ((node, self._keep(node)) for node in self._layout.nodes)

    def _emit(self, node: Node, original: Node, keep: Seq[bool], graph: GraphPlan) -> None:
        op, claims = node.op, self._claims.get(node, {})
        name = self._fresh(node.prefix + op.name)
        outputs = self._names[node] = [
            (claims.get(index) or (self._fresh(name) if index else name)) if kept else ""
            for index, kept in enumerate(keep)
        ]
        inputs = [self._names[v.node][v.index] if v else "" for v in node.inputs]
        fewest = op.schema.min_input if isinstance(op, StandardOp) else 0
        step = Step(node, name, _trimmed(inputs, fewest), _trimmed(outputs, 0))
        if node.subgraphs:
            scopes = zip(node.subgraphs, self._layout.children[original], strict=True)
            step.graphs = tuple((sub.name, self._subgraph(step, sub, s)) for sub, s in scopes)
        graph.steps.append(step)
        # onnx cannot infer these outputs, and its checker then fails on their users.
        if op.domain == ML or not isinstance(op, StandardOp | FunctionOp):
            typed = zip(outputs, node.outputs, strict=False)
            graph.value_infos.extend((n, info.type) for n, info in typed if n and info.type)

    def _subgraph(self, step: Step, subgraph: Subgraph, scope: Scope) -> GraphPlan:
        labels, count = subgraph.labels, len(subgraph.parameters)
        if self._reserved.intersection(labels) or len(set(labels)) < len(labels):
            labels = ()
        names = labels[:count] or [self._fresh(f"{step.name}_input") for _ in range(count)]
        for value, name in zip(subgraph.parameters, names, strict=True):
            self._bind(value, name)
        inputs = _declared(names, subgraph.parameters)
        graph = self._graph(f"{step.name}_{subgraph.name}", scope, inputs, labels[count:])
        if not self._in_function:
            return graph
        # One body serves operands of any type. Only Loop's counter and condition are fixed.
        fixed = 2 if step.node.is_a("Loop") else 0
        return graph._replace(
            inputs=[(n, typ if i < fixed else None) for i, (n, typ) in enumerate(inputs)],
            outputs=[(name, None) for name, _ in graph.outputs],
            value_infos=[],
        )


def _declared(names: Iterable[str], values: Iterable[Value]) -> list[Declaration]:
    return [(name, value.type) for name, value in zip(names, values, strict=True)]


def _trimmed(names: list[str], fewest: int) -> tuple[str, ...]:
    end = len(names)
    while end > fewest and not names[end - 1]:
        end -= 1
    return tuple(names[:end])
