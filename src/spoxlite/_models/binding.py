"""Matching the arguments of a call with a model's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence as Seq
from typing import NamedTuple

from spoxlite._authoring.var import unwrap
from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._types.algebra import compatible
from spoxlite._types.kinds import Tensor, Type
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadTypeError


class Parameters(NamedTuple):
    """A model's inputs."""

    names: Seq[str]
    required: Seq[str]
    types: Mapping[str, Type | None]

    def bind(self, args: Seq[object], kwargs: Mapping[str, object]) -> dict[str, Value]:
        """The value for each input that is given. A literal becomes a constant."""
        takes = f"The model takes {listed(self.required)}"
        if len(args) > len(self.names):
            raise BadTypeError(f"{takes}, but got {len(args)} positional arguments.")
        wanted = [name for name in self.required if name not in kwargs]
        # Old models list their weights among their inputs, in any order.
        positional = wanted if len(args) == len(wanted) else self.names
        bound = dict(zip(positional, args, strict=False))
        for name in kwargs:
            if name not in self.names:
                raise BadTypeError(f"{takes}, and has no input {show(name)}.")
            if name in bound:
                raise BadTypeError(f"{takes}, and got {show(name)} twice.")
        if missing := [name for name in wanted if name not in bound]:
            raise BadTypeError(f"{takes}, and is missing {listed(missing)}.")
        return {name: self._checked(name, arg) for name, arg in {**bound, **kwargs}.items()}

    def _checked(self, name: str, arg: object) -> Value:
        declared, what = self.types.get(name), f"The model's input {show(name)}"
        value = unwrap(arg)
        if not isinstance(value, Value):
            dtype = declared.dtype if isinstance(declared, Tensor) else None
            value = emit.constant(value, dtype, what)
        if not compatible(value.type, declared):
            raise BadTypeError(f"{what} must be {declared}, not {value.type}.")
        return value


def listed(names: Seq[str]) -> str:
    """Some of a model's names, for a message."""
    return shorten(", ".join(map(show, names[:10])), 200) or "no inputs"
