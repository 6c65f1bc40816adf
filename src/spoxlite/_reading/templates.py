"""A model as plain records, parsed once. A function or a Loop's body may be replayed many times."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from spoxlite._attributes.classes import Attr
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import Attrs, Value
from spoxlite._ops.operators import Op
from spoxlite._types.kinds import Type


class FunctionKey(NamedTuple):
    """What a node names to call a local function."""

    domain: str
    name: str
    overload: str


def member_name(attribute: str, position: int) -> str:
    """The name of one subgraph of a list, such as `branches[0]`."""
    return f"{attribute}[{position}]"


def list_name(subgraph: str) -> str:
    """The attribute that holds a subgraph, alone or in a list."""
    return re.sub(r"\[\d+\]$", "", subgraph)


class NodeTemplate(NamedTuple):
    """A NodeProto, read."""

    op: Op
    overload: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: Attrs
    graphs: Mapping[str, GraphTemplate]
    references: Mapping[str, str]
    """For each attribute that is a reference, the enclosing function's that it refers to."""
    labels: Labels

    @property
    def function_key(self) -> FunctionKey:
        """The local function that the node calls, if the model has one of that name."""
        return FunctionKey(self.op.domain, self.op.name, self.overload)

    @property
    def output_count(self) -> int:
        """How many outputs there are: up to the last that has a name, or that is required."""
        count, formals = len(self.outputs), self.op.signature.outputs
        if formals and formals[-1].variadic and not self.graphs:
            # A Split has as many parts as it lists.
            return count
        while count > 1 and not self.outputs[count - 1]:
            count -= 1
        while count < len(formals) and not formals[count].optional:
            count += 1
        return count

    def reads(self) -> list[str]:
        """The names that the node needs, itself or in its subgraphs."""
        names = list(filter(None, self.inputs))
        for graph in self.graphs.values():
            names += graph.outer_names
        return names


class GraphTemplate(NamedTuple):
    """A GraphProto or a function's body, read. Its nodes come producers first."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: list[NodeTemplate]
    constants: dict[str, Value]
    """The weights and large constants, which are made once."""
    declared: dict[str, Type]
    outer_names: list[str]
    title: str = ""
    doc: str = ""

    @property
    def parameters(self) -> list[str]:
        """The inputs that must be given. Up to IR version 3, initializers are inputs too."""
        return [name for name in self.inputs if name not in self.constants]


class FunctionTemplate(NamedTuple):
    """A FunctionProto, read."""

    body: GraphTemplate
    defaults: dict[str, Attr]


class ModelTemplate(NamedTuple):
    """A ModelProto, read."""

    graph: GraphTemplate
    functions: dict[FunctionKey, FunctionTemplate]
    stray_ops: set[Op]
    """The standard operators that it uses although its opsets lack them."""
