"""A view of one use of an operator, for the rules that reason about it."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from typing import Any, cast

from spoxlite._attributes.classes import Attr, AttrDtype, AttrInt64, AttrInt64s
from spoxlite._attributes.face import is_large, length_of, resolved_by_name
from spoxlite._graph.info import Entry, Info
from spoxlite._graph.nodes import NodeRecord, infos_of
from spoxlite._ops.operators import Op
from spoxlite._types.dtypes import CODE_OF_DTYPE, DType
from spoxlite._types.kinds import Shape, Tensor, Type
from spoxlite._types.sizes import Size
from spoxlite._types.text import shorten

_SHOWN_OPERANDS = 8
_LONGEST_UNKNOWN_VECTOR = 64


def describe_operands(op: Op, infos: Seq[Info | None]) -> str:
    """`A: float32[B][768], B: float32[3072][768]`."""
    parts = []
    for position, info in enumerate(infos[:_SHOWN_OPERANDS]):
        if info is not None:
            typ = shorten(str(info.believed.type or "unknown"), 100)
            parts.append(f"{_operand_name(op, position)}: {typ}")
    if len(infos) > _SHOWN_OPERANDS:
        parts.append(f"and {len(infos) - _SHOWN_OPERANDS} more")
    return ", ".join(parts)


def _operand_name(op: Op, position: int) -> str:
    formal = op.signature.input_at(position)
    if formal is None:
        return f"input {position}"
    if formal.variadic:
        return f"{formal.name}[{position - len(op.signature.inputs) + 1}]"
    return formal.name


class Call:
    """An operator with what is known of its inputs, its attributes and its output count.

    Where a method takes `which`, that is an input's position, or a name. A name may be
    an input in one version of the operator and an attribute in another.
    """

    __slots__ = ("attrs", "infos", "op", "output_count")

    def __init__(
        self, op: Op, infos: Seq[Info | None], attrs: dict[str, Attr], output_count: int
    ) -> None:
        self.op = op
        self.infos = infos
        self.attrs = attrs
        self.output_count = output_count

    @staticmethod
    def of(node: NodeRecord) -> Call:
        """The view of a node that is made already."""
        return Call(node.op, infos_of(node.inputs), resolved_by_name(node.attrs), len(node.outputs))

    @property
    def believed(self) -> Call:
        """The same call, with hearsay taken for proof."""
        infos = [None if info is None else info.believed for info in self.infos]
        return Call(self.op, infos, self.attrs, self.output_count)

    @property
    def has_entries(self) -> bool:
        """Whether those of any input are known."""
        for info in self.infos:  # noqa: SIM110 - a generator takes three times as long.
            if info is not None and info.entries is not None:
                return True
        return False

    def info(self, which: int | str) -> Info | None:
        """What is known of an input, or None if it is left out."""
        position = self.op.signature.position_of(which) if isinstance(which, str) else which
        if position is None or position >= len(self.infos):
            return None
        return self.infos[position]

    def has(self, name: str) -> bool:
        """Whether the input or attribute is given."""
        return name in self.attrs or self.info(name) is not None

    def type(self, which: int | str) -> Type | None:
        """An input's type, if it is known."""
        info = self.info(which)
        return None if info is None else info.type

    def dtype(self, which: int | str) -> DType:
        """The dtype of an input that is known to be a tensor."""
        typ = self.type(which)
        assert isinstance(typ, Tensor)
        return typ.dtype

    def shape(self, which: int | str) -> Shape | None:
        """An input's shape, if its rank is known."""
        typ = self.type(which)
        return typ.shape if isinstance(typ, Tensor) else None

    def rank(self, which: int | str) -> int | None:
        """An input's rank, if it is known."""
        shape = self.shape(which)
        return None if shape is None else len(shape)

    def entries(self, which: int | str) -> tuple[Entry, ...] | None:
        """The entries. Of a short vector at least the length is known."""
        if isinstance(which, str) and self.op.signature.position_of(which) is None:
            return cast(tuple[Entry, ...] | None, self.attr(which))
        info = self.info(which)
        if info is not None and info.entries is not None:
            return info.entries
        match self.shape(which):
            case (int(length),) if length <= _LONGEST_UNKNOWN_VECTOR:
                return (None,) * length
        return None

    def sizes(self, which: int | str) -> tuple[Size, ...] | None:
        """The entries of integers, some of which may be names or unknown."""
        entries = self.entries(which)
        if entries is None:
            return None
        return tuple([None if isinstance(entry, float) else entry for entry in entries])

    def ints(self, which: int | str) -> tuple[int, ...] | None:
        """The entries, if all are known ints."""
        entries = self.entries(which)
        if entries is None or not all(type(entry) is int for entry in entries):
            return None
        return cast(tuple[int, ...], entries)

    def constant(self, which: int | str) -> tuple[float, ...] | None:
        """An input's entries, if all are known numbers."""
        info = self.info(which)
        if info is None:
            return None
        return () if self.shape(which) == (0,) else info.constant

    def attr(self, name: str) -> Any:
        """A small attribute's value, else its default, else None. A dtype is ONNX's integer."""
        attr = self.attrs.get(name)
        if attr is None:
            return self.op.signature.defaults.get(name)
        if isinstance(attr, AttrInt64):
            # Nearly every rule reads an axis, which the cached proto gives without parsing.
            return attr.proto.i
        if isinstance(attr, AttrInt64s) and not is_large(attr):
            return tuple(attr.proto.ints[:])
        if isinstance(attr, AttrDtype):
            return CODE_OF_DTYPE.get(attr.value, 0)
        return attr.value

    def length(self, name: str) -> int:
        """How many entries a list or tensor attribute has, without reading them."""
        attr = self.attrs.get(name)
        return 0 if attr is None else length_of(attr)
