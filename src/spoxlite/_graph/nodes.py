"""Nodes, their outputs, and the graphs nested in them."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Hashable, Iterable
from types import CodeType
from typing import Any, NamedTuple

from spoxlite._graph.ops import INITIALIZER, ONNX, Op, StandardOp
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.kinds import Type
from spoxlite._types.shared import Shared
from spoxlite.attributes import Attr, AttrTensor

MAX_DEPTH = 31
"""Protobuf parsers refuse subgraphs that are nested deeper."""

_CLOCK = itertools.count()
tick = _CLOCK.__next__


class Info:
    """What is known of a value before it is computed.

    `known` holds the entries of a small tensor in C order: numbers, symbolic sizes,
    or None for an unknown one.
    """

    __slots__ = ("key", "known", "type")

    def __init__(self, typ: Type | None, known: tuple[Any, ...] | None = None) -> None:
        self.type, self.known = typ, known
        type_key = "untyped" if typ is None else typ._key
        self.key: Hashable = type_key if known is None else (type_key, known)

    @property
    def constant(self) -> tuple[Any, ...] | None:
        """The entries, if every one is a number."""
        if self.known is None or not all(isinstance(e, int | float) for e in self.known):
            return None
        return self.known

    @property
    def is_absent(self) -> bool:
        return self.type is None and self.known == ()

    def __reduce__(self) -> tuple[Any, ...]:
        return Info, (self.type, self.known)


ABSENT = Info(None, ())
"""An output that an inlined model leaves out, as "" among its node's outputs."""


class Value:
    """Output `index` of `node`. Two Values with the same pair are the same value."""

    __slots__ = ("index", "info", "node")

    def __init__(self, node: Node, index: int, info: Info) -> None:
        self.node, self.index, self.info = node, index, info

    @property
    def type(self) -> Type | None:
        return self.info.type

    @property
    def identity(self) -> tuple[Node, int]:
        return self.node, self.index

    def __reduce__(self) -> tuple[Any, ...]:
        return Value, (self.node, self.index, self.info)


def infos_of(values: Iterable[Value | None]) -> list[Info | None]:
    return [None if value is None else value.info for value in values]


def types_of(operands: Iterable[Value | Info | None]) -> list[Type | None]:
    return [None if operand is None else operand.type for operand in operands]


class Subgraph(NamedTuple):
    """A traced callback, which becomes the attribute `name` of its node.

    `began` is the clock when a body that runs many times began, and None for a branch.
    `height` counts the levels of subgraph that were written inside it, and itself.
    `labels` name the parameters and results, for an operator that reads their names.
    """

    name: str
    parameters: tuple[Value, ...]
    results: tuple[Value, ...]
    began: int | None
    height: int
    labels: tuple[str, ...] = ()


class Node(Shared):
    """One use of an operator. It refers to its inputs, and nothing refers back."""

    __slots__ = (
        "attrs",
        "code",
        "inputs",
        "offset",
        "op",
        "outputs",
        "prefix",
        "remembered",
        "serial",
        "subgraphs",
    )

    def __init__(
        self,
        op: Op,
        inputs: tuple[Value | None, ...],
        attrs: tuple[Attr, ...],
        outputs: tuple[Info, ...],
        subgraphs: tuple[Subgraph, ...],
        prefix: str,
        code: CodeType | str,
        offset: int,
    ) -> None:
        """`code` and `offset` are the user's, since finding a line costs time; or file and line."""
        self.op = op
        self.inputs = inputs
        self.attrs = attrs
        self.outputs = outputs
        self.subgraphs = subgraphs
        self.prefix = prefix
        self.code = code
        self.offset = offset
        self.serial = tick()
        # The one slot that changes once its operator call has returned: values, by backend.
        self.remembered: dict[Any, Any] | None = None

    def value(self, index: int = 0) -> Value:
        return Value(self, index, self.outputs[index])

    def sibling(
        self,
        op: Op,
        inputs: Iterable[Value | None],
        attrs: Iterable[Attr],
        outputs: Iterable[Info],
        subgraphs: tuple[Subgraph, ...] = (),
    ) -> Node:
        """A new node that counts as made by the same line of the user's program."""
        parts = (tuple(inputs), tuple(attrs), tuple(outputs), subgraphs)
        return Node(op, *parts, self.prefix, self.code, self.offset)

    @property
    def tensor(self) -> TensorData | None:
        """The data of an initializer, or of a Constant that has a `value`."""
        if self.op is INITIALIZER or self.is_a("Constant"):
            attr = self.attrs[0]
            return attr._payload if isinstance(attr, AttrTensor) else None
        return None

    @property
    def label(self) -> str:
        """An initializer's name, which may be empty."""
        return str(self.attrs[1].value) if len(self.attrs) > 1 else ""

    def is_a(self, name: str) -> bool:
        return self.op.name == name and self.op.domain == ONNX and isinstance(self.op, StandardOp)

    @property
    def source(self) -> tuple[str, int]:
        """The user's file and line that made this node."""
        code, offset = self.code, self.offset
        if isinstance(code, str):
            return code, offset
        lines = (line for start, end, line in code.co_lines() if start <= offset < end)
        return code.co_filename, next(lines, None) or code.co_firstlineno

    @property
    def place(self) -> str:
        return "{}:{}".format(*self.source)

    def __reduce__(self) -> tuple[Any, ...]:
        parts = (self.op, self.inputs, self.attrs, self.outputs, self.subgraphs, self.prefix)
        return _restore, (self.serial, *parts, *self.source)


def _restore(serial: int, *parts: Any) -> Node:
    node = Node(*parts)
    # Bodies traced from now on must begin after every node that was loaded.
    deque(itertools.islice(_CLOCK, max(serial - node.serial, 0)), maxlen=0)
    node.serial = serial
    return node


class Definition(NamedTuple):
    """What a user's `@function` is: `token` tells it from another of the same name."""

    token: object
    attributes: tuple[str, ...]


class FunctionOp(Op):
    """A model-local function, traced for one set of operand types and attributes.

    The body's parameters are the function's own, then the outer values that it uses.
    """

    def __init__(
        self, name: str, domain: str, version: int, definition: Definition, body: Subgraph
    ) -> None:
        super().__init__(name, domain, version)
        self.definition, self.body = definition, body
