"""Nodes, their outputs, and the graphs nested in them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeAlias

from spoxlite._attributes.classes import Attr, AttrTensor
from spoxlite._attributes.face import tensor_of
from spoxlite._graph.info import Info
from spoxlite._graph.labels import Labels
from spoxlite._graph.origin import Origin, SourceLine
from spoxlite._ops.operators import ARGUMENT, INITIALIZER, Op
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.dtypes import DType
from spoxlite._types.kinds import Type
from spoxlite._types.shared import Shared
from spoxlite._types.text import shorten

MAX_DEPTH = 31
"""Protobuf parsers refuse subgraphs that are nested deeper."""

tick = itertools.count().__next__
"""The clock that orders all nodes and loop bodies. Each reading is later than the last."""


class Value:
    """Output `index` of `node`. Two Values with the same pair are the same value."""

    __slots__ = ("index", "info", "node")

    name = ""
    is_firm = False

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
        return self.with_info(self.info.believed)

    def with_info(self, info: Info) -> Value:
        """The same value, of which more or less is known."""
        return Value(self.node, self.index, info)

    @property
    def given_name(self) -> str:
        """The name that it asks for, or an empty one."""
        labels = self.node.labels
        own = labels.outputs[self.index] if labels and self.index < len(labels.outputs) else ""
        if self.is_firm or not own:
            return self.name
        return self.node.origin.prefix + own

    def __reduce__(self) -> tuple[object, ...]:
        return Value, (self.node, self.index, self.info)


class NamedValue(Value):
    """A value as its users get it once it has been given a name.

    A firm name is the user's. Any other is taken over from a value that this one replaced,
    and holds only if that is gone and this one has none.
    """

    __slots__ = ("is_firm", "name")

    def __init__(self, value: Value, name: str, is_firm: bool) -> None:
        super().__init__(value.node, value.index, value.info)
        self.name = name
        self.is_firm = is_firm

    def with_info(self, info: Info) -> Value:
        """The same value under the same name, of which more or less is known."""
        return NamedValue(super().with_info(info), self.name, self.is_firm)

    def __reduce__(self) -> tuple[object, ...]:
        return NamedValue, (Value(self.node, self.index, self.info), self.name, self.is_firm)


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
    title: str = ""
    doc: str = ""
    """The name and doc string that it had in a loaded file."""

    @property
    def believed(self) -> Subgraph:
        """The same subgraph, with hearsay taken for proof."""
        return self._replace(
            parameters=tuple(value.believed for value in self.parameters),
            results=tuple(value.believed for value in self.results),
        )


class Node(Shared):
    """One use of an operator. It refers to its inputs, and nothing refers back."""

    __slots__ = (
        "attrs",
        "computed",
        "inputs",
        "labels",
        "made_at",
        "op",
        "origin",
        "outputs",
        "subgraphs",
        "var",
    )

    def __init__(
        self,
        op: Op,
        inputs: Inputs,
        attrs: Attrs,
        outputs: tuple[Info, ...],
        subgraphs: tuple[Subgraph, ...],
        origin: Origin,
        labels: Labels | None = None,
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.attrs = attrs
        self.outputs = outputs
        self.subgraphs = subgraphs
        self.origin = origin
        self.labels = labels
        self.made_at = tick()
        # Memos, which may change at any time: of what follows from the graph, such as
        # `Var.value`, and a weak reference to the Var of the first output.
        self.computed: dict[Hashable, object] | None = None
        self.var: Callable[[], object] | None = None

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
    def default(self) -> TensorData | None:
        """The default of an argument that has one."""
        return tensor_of(self.attrs[0]) if self.op is ARGUMENT and self.attrs else None

    @property
    def name(self) -> str:
        """The name that the node asks for, or an empty one. A weight has its value's."""
        if self.op is INITIALIZER:
            return self.value().given_name
        return self.origin.prefix + self.labels.name if self.labels and self.labels.name else ""

    def __str__(self) -> str:
        name = self.name or (self.value().given_name if self.outputs else "")
        return f"{self.op.name}{name and f' {shorten(name, 100)!r}'} ({self.source})"

    @property
    def source(self) -> SourceLine:
        """The user's file and line that made this node."""
        return self.origin.source

    def __reduce__(self) -> tuple[object, ...]:
        parts = (self.op, self.inputs, self.attrs, self.outputs, self.subgraphs, self.origin)
        return _restore, (self.made_at, parts, self.labels)


_Parts: TypeAlias = tuple[Op, Inputs, Attrs, tuple[Info, ...], tuple[Subgraph, ...], Origin]


def _restore(made_at: int, parts: _Parts, labels: Labels | None) -> Node:
    node = Node(*parts, labels)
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

    The body's parameters are the function's `own_count`, then the outer values that it uses.
    """

    def __init__(self, address: Op, definition: Definition, body: Subgraph, own_count: int) -> None:
        super().__init__(address.name, address.domain, address.version)
        self.definition = definition
        self.body = body
        self.own_count = own_count
