"""A view of one use of a standard operator, for the rules that reason about it."""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Sequence as Seq
from typing import Any

from spoxlite._graph.nodes import Info
from spoxlite._graph.ops import Op, StandardOp, formal_at
from spoxlite._types.dtypes import CODE_OF_DTYPE, DType
from spoxlite._types.kinds import Shape, Tensor, Type
from spoxlite._types.text import shorten
from spoxlite.attributes import Attr, AttrDtype, AttrTensor

_SHOWN_OPERANDS = 8


def resolved(attrs: Iterable[Attr]) -> dict[str, Attr]:
    """Attributes by name, with each reference replaced by this call's value."""
    return {attr.name: found for attr in attrs if (found := attr._resolved()) is not None}


def describe_operands(op: Op, infos: Seq[Info | None]) -> str:
    """`A: float32[B][768], B: float32[3072][768]`."""
    parts = []
    for position, info in enumerate(infos[:_SHOWN_OPERANDS]):
        if info is None:
            continue
        name = f"input {position}"
        if isinstance(op, StandardOp) and (formal := formal_at(op.inputs, position)):
            index = position - len(op.inputs) + 1
            name = f"{formal.name}[{index}]" if formal.variadic else formal.name
        parts.append(f"{name}: {shorten(str(info.type or 'unknown'), 100)}")
    if len(infos) > _SHOWN_OPERANDS:
        parts.append(f"and {len(infos) - _SHOWN_OPERANDS} more")
    return ", ".join(parts)


class Call:
    """An operator with what is known of its inputs, its attributes and its output count."""

    __slots__ = ("attrs", "count", "infos", "op")

    def __init__(
        self, op: StandardOp, infos: Seq[Info | None], attrs: dict[str, Attr], count: int
    ) -> None:
        self.op, self.infos, self.attrs, self.count = op, infos, attrs, count

    def info(self, position: int) -> Info | None:
        return self.infos[position] if position < len(self.infos) else None

    def type(self, position: int) -> Type | None:
        info = self.info(position)
        return None if info is None else info.type

    def dtype(self, position: int) -> DType:
        typ = self.type(position)
        assert isinstance(typ, Tensor)
        return typ.dtype

    def shape(self, position: int) -> Shape | None:
        typ = self.type(position)
        return typ.shape if isinstance(typ, Tensor) else None

    def rank(self, position: int) -> int | None:
        shape = self.shape(position)
        return None if shape is None else len(shape)

    def known(self, position: int) -> tuple[Any, ...] | None:
        """An input's entries. Of a short vector at least the length is known."""
        info, shape = self.info(position), self.shape(position)
        if info is not None and info.known is not None:
            return info.known
        if shape is not None and len(shape) == 1 and isinstance(shape[0], int) and shape[0] <= 64:
            return (None,) * shape[0]
        return None

    def constant(self, position: int) -> tuple[Any, ...] | None:
        info = self.info(position)
        if info is None:
            return None
        return () if self.shape(position) == (0,) else info.constant

    def attr(self, name: str) -> Any:
        """A small attribute's value, else its default, else None. A dtype is ONNX's integer."""
        attr = self.attrs.get(name)
        if attr is None:
            return self.op.defaults.get(name)
        return CODE_OF_DTYPE.get(attr.value, 0) if isinstance(attr, AttrDtype) else attr.value

    def length(self, name: str) -> int:
        """How many entries a list or tensor attribute has, without reading them."""
        attr = self.attrs.get(name)
        if attr is None:
            return 0
        return int(attr._payload.size if isinstance(attr, AttrTensor) else attr._payload.count)

    def position(self, name: str) -> int | None:
        return next((i for i, formal in enumerate(self.op.inputs) if formal.name == name), None)

    def has(self, name: str) -> bool:
        """Whether `name` is given, be it an input or an attribute in this version."""
        position = self.position(name)
        return name in self.attrs if position is None else self.info(position) is not None

    def entries(self, name: str) -> tuple[Any, ...] | None:
        """The entries of `name`, be it an input or an attribute in this version."""
        position = self.position(name)
        return self.attr(name) if position is None else self.known(position)

    def ints(self, name: str) -> tuple[int, ...] | None:
        """The entries of `name`, if all are known numbers."""
        entries = self.entries(name)
        return entries if entries is not None and all(type(e) is int for e in entries) else None
