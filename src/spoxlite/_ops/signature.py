"""What an operator takes and gives, as a plain record that may come from anywhere."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from collections.abc import Sequence as Seq
from typing import Any, NamedTuple

from spoxlite._types.kinds import Type
from spoxlite._types.protos import schema_name


class Formal(NamedTuple):
    """An input or output."""

    name: str
    allowed: frozenset[str]
    """Types as schemas spell them, such as `tensor(float)`."""
    group: str | None = None
    """The formals of one group must have one type."""
    optional: bool = False
    variadic: bool = False


class Signature(NamedTuple):
    """An operator's inputs, outputs and attributes."""

    inputs: tuple[Formal, ...]
    outputs: tuple[Formal, ...]
    defaults: Mapping[str, Any] = {}
    """Every attribute, with its default value or None."""
    kinds: Mapping[str, int] = {}
    """Every attribute, with its type as AttributeProto numbers it."""
    required: frozenset[str] = frozenset()
    """The attributes that must be given, subgraphs aside."""
    min_inputs: int = 0
    """How many inputs a node lists at least, even if some are empty."""
    is_deprecated: bool = False

    def input_at(self, position: int) -> Formal | None:
        """The formal of the input at `position`, if there is one."""
        return _formal_at(self.inputs, position)

    def output_at(self, position: int) -> Formal | None:
        """The formal of the output at `position`, if there is one."""
        return _formal_at(self.outputs, position)

    def position_of(self, name: str) -> int | None:
        """Where the input of this name comes, if there is one."""
        for position, formal in enumerate(self.inputs):
            if formal.name == name:
                return position
        return None

    def type_problem(self, inputs: Seq[Type | None], outputs: Seq[Type | None] = ()) -> str | None:
        """Why these types are not allowed, or None if they are. None stands for any type."""
        if self is UNSTATED:
            return None
        first_of_group: dict[str, tuple[Formal, str]] = {}
        for side, position, formal, typ in self._paired(inputs, outputs):
            if formal is None:
                return f"it has no {side} {position}"
            spelled = schema_name(typ)
            if spelled not in formal.allowed:
                return f"{formal.name} cannot be {spelled}"
            if formal.group is None:
                continue
            first, expected = first_of_group.setdefault(formal.group, (formal, spelled))
            if spelled != expected and first is formal:
                return f"all of {formal.name} must have one element type"
            if spelled != expected:
                return f"{first.name} and {formal.name} must have one element type"
        return None

    def _paired(
        self, inputs: Seq[Type | None], outputs: Seq[Type | None]
    ) -> Iterator[tuple[str, int, Formal | None, Type]]:
        for position, typ in enumerate(inputs):
            if typ is not None:
                yield "input", position, self.input_at(position), typ
        for position, typ in enumerate(outputs):
            if typ is not None:
                yield "output", position, self.output_at(position), typ


UNSTATED = Signature((), ())
"""The signature of an operator that only its runtime knows. It allows anything."""


def _formal_at(formals: tuple[Formal, ...], position: int) -> Formal | None:
    if position < len(formals):
        return formals[position]
    if formals and formals[-1].variadic:
        return formals[-1]
    return None
