"""Nodes, their outputs, and the graphs nested in them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from spoxlite._attributes.classes import Attr, AttrTensor
from spoxlite._attributes.face import tensor_of
from spoxlite._graph.info import Info
from spoxlite._graph.labels import Labels
from spoxlite._graph.origin import Origin, Region, SourceLine
from spoxlite._ops.operators import ARGUMENT, INITIALIZER, Op
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.dtypes import DType
from spoxlite._types.kinds import Type
from spoxlite._types.shared import Shared
from spoxlite._types.text import shorten

MAX_DEPTH = 31
"""Protobuf parsers refuse subgraphs that are nested deeper."""


class Value:
    """Output `index` of `node`. Two Values with the same pair are the same value."""

    __slots__ = ("index", "info", "node")

    labels: Labels | None = None
    firm_name = ""
    aliases: Aliases = ()

    def __init__(self, node: NodeRecord, index: int, info: Info) -> None:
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
        if self.labels is not None:
            return self.labels.outputs[0]
        names = self.node.labels.outputs if self.node.labels else ()
        own = names[self.index] if self.index < len(names) else ""
        return own and self.node.origin.prefix + own

    @property
    def plain(self) -> Value:
        """The same value, without the labels that it was given after it was made."""
        return Value(self.node, self.index, self.info)

    def __reduce__(self) -> tuple[object, ...]:
        return Value, (self.node, self.index, self.info)


class NamedValue(Value):
    """A value that got labels after its node was made: from `named`, or as a replacement.

    A node never changes, so the labels travel with the value to the nodes that read it.
    `labels.outputs` has just this value's name, with its prefix.
    """

    __slots__ = ("aliases", "firm_name", "labels")

    labels: Labels

    def __init__(self, value: Value, labels: Labels, aliases: Aliases = ()) -> None:
        super().__init__(value.node, value.index, value.info)
        self.aliases = aliases
        self.labels = labels
        self.firm_name = labels.outputs[0] if labels.is_firm else ""

    def with_info(self, info: Info) -> Value:
        """The same value under the same name, of which more or less is known."""
        return NamedValue(super().with_info(info), self.labels)

    def __reduce__(self) -> tuple[object, ...]:
        return NamedValue, (self.plain, self.labels, self.aliases)


def firmly_named(value: Value, name: str) -> Value:
    """The value under a name that no other value may have."""
    return NamedValue(value, Labels(outputs=(name,), is_firm=True))


ValueId: TypeAlias = "tuple[NodeRecord, int]"
Aliases: TypeAlias = tuple[tuple[Value, Value], ...]
"""Pairs of a value of the graph, and the value that is written in its place.

A file may store two weights as one, and write an operator as several. `Model.values` lists what
is written, so each of those values carries the pairs that lead to it from the graph.
"""
Inputs: TypeAlias = tuple[Value | None, ...]
Attrs: TypeAlias = tuple[Attr, ...]
Body: TypeAlias = Callable[..., Iterable[Value]]
"""What makes a subgraph's results from its parameters."""
TypeRule: TypeAlias = "Callable[[NodeRecord, Inputs, Attrs], list[Info] | None]"
"""Gives a node's outputs for other operands and attributes, or None if it cannot tell."""


def infos_of(values: Iterable[Value | None]) -> list[Info | None]:
    """What is known of each operand that is there."""
    return [None if value is None else value.info for value in values]


def types_of(operands: Iterable[Value | Info | None]) -> list[Type | None]:
    """The type of each operand that is there and has one."""
    return [None if operand is None else operand.type for operand in operands]


class SubgraphRecord(NamedTuple):
    """A traced callback, which becomes the attribute `name` of its node."""

    name: str
    parameters: tuple[Value, ...]
    results: tuple[Value, ...]
    region: Region
    height: int
    """The levels of subgraph that were written inside it, and itself."""
    names: tuple[str, ...] = ()
    """Names for the parameters and results, for an operator that reads their names."""
    title: str = ""
    doc: str = ""
    """The name and doc string that it had in a loaded file."""

    @property
    def believed(self) -> SubgraphRecord:
        """The same subgraph, with hearsay taken for proof."""
        return self._replace(
            parameters=tuple(value.believed for value in self.parameters),
            results=tuple(value.believed for value in self.results),
        )


class Expression(NamedTuple):
    """A call such as `a // b` or `x[1]`, whose nodes were chosen by its operands' types."""

    make: Callable[..., Any]
    operands: tuple[object, ...]
    """Values and data, which may lie in lists and slices."""
    part: int | None = None
    """Which result this is, if `make` gives a list."""


class Holding(NamedTuple):
    """Some of a table's data, in a weight or in a node's attribute."""

    owner: object
    role: str
    """Which of its data, such as "keys"."""


@dataclass(slots=True, eq=False, repr=False)
class NodeRecord(Shared):
    """One use of an operator. It refers to its inputs, and nothing refers back.

    Only the memos change once it is made. `dataclasses.replace` makes a changed copy.
    """

    op: Op
    inputs: Inputs
    attrs: Attrs
    outputs: tuple[Info, ...]
    subgraphs: tuple[SubgraphRecord, ...]
    origin: Origin
    labels: Labels | None = None
    """Each name goes under the origin's prefix."""
    type_rule: TypeRule | None = None
    """The `output_types` of a custom operator, if that is a callable."""
    expression: Expression | None = None
    """What the first output is the result of. An edit may have to choose its nodes again."""
    holdings: tuple[Holding, ...] = ()

    memo: dict[Hashable, object] | None = field(default=None, init=False)
    """What follows from the graph and is slow to work out, such as `Var.value`."""
    var: Callable[[], object] | None = field(default=None, init=False)
    """A memo too: a weak reference to the Var of the first output."""

    def remember(self, key: Hashable, result: object) -> object:
        """Put a result in the memo. Of two threads that do, both get the first one's."""
        if self.memo is None:
            self.memo = {}
        return self.memo.setdefault(key, result)

    @property
    def region(self) -> Region | None:
        """The body in which the node was made."""
        return self.origin.region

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
        return self._argument_data("default") if self.op is ARGUMENT else None

    @property
    def missing(self) -> TensorData | None:
        """The value that a null is fed as, for an argument that names one."""
        return self._argument_data("missing") if self.op is ARGUMENT else None

    def _argument_data(self, name: str) -> TensorData | None:
        return next((tensor_of(attr) for attr in self.attrs if attr.name == name), None)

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
        return NodeRecord, (*parts, self.labels, self.type_rule, self.expression, self.holdings)

    def branch(self, condition: bool) -> SubgraphRecord:
        """The branch that an If takes."""
        (taken,) = (each for each in self.subgraphs if (each.name == "then_branch") == condition)
        return taken


class Definition(NamedTuple):
    """What a user's `@function` is: `token` tells it from another of the same name."""

    token: object
    attributes: tuple[str, ...]


class FunctionOp(Op):
    """A model-local function, traced for one set of operand types and attributes.

    The body's parameters are the function's `own_count`, then the outer values that it uses.
    """

    def __init__(
        self, address: Op, definition: Definition, body: SubgraphRecord, own_count: int
    ) -> None:
        super().__init__(address.name, address.domain, address.version)
        self.definition = definition
        self.body = body
        self.own_count = own_count


def are_alike(new: Value | None, old: Value | None) -> bool:
    """Whether inference cannot tell the two apart."""
    if new is None or old is None:
        return new is old
    return new.info is old.info or (new.info.key, new.info.entries) == (
        old.info.key,
        old.info.entries,
    )
