"""Nodes, their outputs, and the graphs nested in them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeAlias

from spoxlite._attributes.classes import Attr, AttrTensor
from spoxlite._attributes.face import tensor_of
from spoxlite._graph.info import Info
from spoxlite._graph.origin import Origin, SourceLine
from spoxlite._ops.operators import INITIALIZER, Op
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.dtypes import DType
from spoxlite._types.kinds import Type
from spoxlite._types.shared import Shared

MAX_DEPTH = 31
"""Protobuf parsers refuse subgraphs that are nested deeper."""

tick = itertools.count().__next__
"""The clock that orders all nodes and loop bodies. Each reading is later than the last."""


class Value:
    """Output `index` of `node`. Two Values with the same pair are the same value."""

    __slots__ = ("index", "info", "node")

    def __init__(self, node: Node, index: int, info: Info) -> None:
        self.node = node
        self.index = index
        self.info = info

    @property
    def type(self) -> Type | None:
        """The type, or None if nothing is known of it."""
        return self.info.type

    @property
    def dtype(self) -> DType:
        """The dtype of a value that is known to be a tensor."""
        assert self.info.type is not None
        return self.info.type.unwrap_tensor().dtype

    @property
    def identity(self) -> ValueId:
        """What is equal for all Values of one value."""
        return self.node, self.index

    @property
    def believed(self) -> Value:
        """The same value, with hearsay taken for proof."""
        return Value(self.node, self.index, self.info.believed)

    def __reduce__(self) -> tuple[object, ...]:
        return Value, (self.node, self.index, self.info)


ValueId: TypeAlias = "tuple[Node, int]"
Inputs: TypeAlias = tuple[Value | None, ...]
Attrs: TypeAlias = tuple[Attr, ...]
Body: TypeAlias = Callable[..., Iterable[Value]]
"""What makes a subgraph's results from its parameters."""


def infos_of(values: Iterable[Value | None]) -> list[Info | None]:
    """What is known of each operand that is there."""
    return [None if value is None else value.info for value in values]


def types_of(operands: Iterable[Value | Info | None]) -> list[Type | None]:
    """The type of each operand that is there and has one."""
    return [None if operand is None else operand.type for operand in operands]


class Subgraph(NamedTuple):
    """A traced callback, which becomes the attribute `name` of its node."""

    name: str
    parameters: tuple[Value, ...]
    results: tuple[Value, ...]
    body_start: int
    """The clock when its callback began."""
    repeats: bool
    """Whether it may run many times, unlike a branch."""
    height: int
    """The levels of subgraph that were written inside it, and itself."""
    labels: tuple[str, ...] = ()
    """Names for the parameters and results, for an operator that reads their names."""

    @property
    def believed(self) -> Subgraph:
        """The same subgraph, with hearsay taken for proof."""
        return self._replace(
            parameters=tuple(value.believed for value in self.parameters),
            results=tuple(value.believed for value in self.results),
        )


class Node(Shared):
    """One use of an operator. It refers to its inputs, and nothing refers back."""

    __slots__ = ("attrs", "computed", "inputs", "made_at", "op", "origin", "outputs", "subgraphs")

    def __init__(
        self,
        op: Op,
        inputs: Inputs,
        attrs: Attrs,
        outputs: tuple[Info, ...],
        subgraphs: tuple[Subgraph, ...],
        origin: Origin,
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.attrs = attrs
        self.outputs = outputs
        self.subgraphs = subgraphs
        self.origin = origin
        self.made_at = tick()
        # The one slot that changes once its operator call has returned: a memo of what
        # follows from the graph, such as `Var.value`.
        self.computed: dict[Hashable, object] | None = None

    def value(self, index: int = 0) -> Value:
        """One output."""
        return Value(self, index, self.outputs[index])

    def values(self) -> list[Value]:
        """All outputs."""
        return [Value(self, index, info) for index, info in enumerate(self.outputs)]

    @property
    def tensor(self) -> TensorData | None:
        """The data of an initializer, or of a Constant that has a `value`."""
        holds_data = self.op is INITIALIZER or self.op.is_a("Constant")
        if holds_data and isinstance(self.attrs[0], AttrTensor):
            return tensor_of(self.attrs[0])
        return None

    @property
    def weight_name(self) -> str:
        """An initializer's name, which may be empty."""
        return str(self.attrs[1].value) if len(self.attrs) > 1 else ""

    @property
    def weight_model(self) -> int | None:
        """A number for the inlined model that an initializer came from, or None for the user's."""
        return int(self.attrs[2].value) if len(self.attrs) > 2 else None

    @property
    def source(self) -> SourceLine:
        """The user's file and line that made this node."""
        return self.origin.source

    def __reduce__(self) -> tuple[object, ...]:
        parts = (self.op, self.inputs, self.attrs, self.outputs, self.subgraphs, self.origin)
        return _restore, (self.made_at, parts)


_Parts: TypeAlias = tuple[Op, Inputs, Attrs, tuple[Info, ...], tuple[Subgraph, ...], Origin]


def _restore(made_at: int, parts: _Parts) -> Node:
    node = Node(*parts)
    node.made_at = made_at
    # Bodies traced from now on must begin after every node that was loaded.
    while tick() < made_at:
        pass
    return node


class Definition(NamedTuple):
    """What a user's `@function` is: `token` tells it from another of the same name."""

    token: object
    attributes: tuple[str, ...]


class FunctionOp(Op):
    """A model-local function, traced for one set of operand types and attributes.

    The body's parameters are the function's own, then the outer values that it uses.
    """

    def __init__(self, address: Op, definition: Definition, body: Subgraph) -> None:
        super().__init__(address.name, address.domain, address.version)
        self.definition = definition
        self.body = body
