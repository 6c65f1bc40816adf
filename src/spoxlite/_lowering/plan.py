"""A model with every decision made. Both outputs are written from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from spoxlite._graph.nodes import Attrs, Node
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.kinds import Type

_NO_GRAPHS: Mapping[str, GraphPlan] = MappingProxyType({})

FUNCTION_CALL_NOTE = "Calls a local function."
"""Functions come last in a file. With this on their calls, a file cut before them can be told."""


class Options(NamedTuple):
    """The options that `build`, `export` and `check_runtime` share."""

    drop_unused_inputs: bool = False
    opset: int | Mapping[str, int] | None = None
    ir_version: int | None = None
    name: str = "main"
    doc: str | None = None
    metadata: Mapping[str, str] | None = None
    source_lines: bool = False


class Declaration(NamedTuple):
    """A ValueInfoProto to be."""

    name: str
    type: Type | None


class Step:
    """A NodeProto to be."""

    __slots__ = ("attrs", "graphs", "inputs", "name", "node", "op_type", "outputs")

    def __init__(
        self, node: Node, name: str, inputs: tuple[str, ...], outputs: tuple[str, ...]
    ) -> None:
        self.node = node
        self.op_type = node.op.name
        self.name = name
        self.inputs = inputs
        self.outputs = outputs
        self.attrs: Attrs = node.attrs
        self.graphs = _NO_GRAPHS


class GraphPlan(NamedTuple):
    """A GraphProto to be, or the body of a FunctionProto."""

    name: str
    inputs: list[Declaration]
    outputs: list[Declaration]
    steps: list[Step]
    initializers: list[tuple[str, TensorData]]
    value_infos: list[Declaration]

    def all_steps(self) -> Iterator[Step]:
        """This graph's steps and those of its subgraphs."""
        for step in self.steps:
            yield step
            if step.graphs:
                for graph in step.graphs.values():
                    yield from graph.all_steps()


class FunctionPlan(NamedTuple):
    """A FunctionProto to be."""

    name: str
    domain: str
    attributes: tuple[str, ...]
    body: GraphPlan


class ModelPlan(NamedTuple):
    """A ModelProto to be."""

    graph: GraphPlan
    functions: list[FunctionPlan]
    opsets: dict[str, int]
    ir_version: int
    options: Options

    def all_steps(self) -> Iterator[Step]:
        """The steps of the graph, the functions, and all their subgraphs."""
        yield from self.graph.all_steps()
        for function in self.functions:
            yield from function.body.all_steps()
