"""What the types that a model declares mean for one call of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from spoxlite._graph.nodes import Value
from spoxlite._types.algebra import compatible, map_dims, narrow, shape_within
from spoxlite._types.kinds import Dim, Type


class Declarations(NamedTuple):
    """How far declared types are believed, and in which dimensions."""

    dims: Mapping[str, Dim]
    """The caller's dimension for each name in the model's types."""
    trusts_shapes: bool = True

    @staticmethod
    def for_call(declared: Mapping[str, Type], given: Mapping[str, Value]) -> Declarations:
        """A name that gets two of the caller's dimensions means neither."""
        meanings: dict[str, set[Dim]] = {}
        for name, value in given.items():
            stated_shape = shape_within(declared.get(name)) or ()
            for stated, dim in zip(stated_shape, shape_within(value.type) or (), strict=False):
                if isinstance(stated, str) and dim is not None:
                    meanings.setdefault(stated, set()).add(dim)
        return Declarations({name: dims.pop() for name, dims in meanings.items() if len(dims) == 1})

    def in_loop(self) -> Declarations:
        """In a Loop, declared shapes often describe only the first step."""
        return self._replace(trusts_shapes=False)

    def for_caller(self, declared: Type | None) -> Type | None:
        """A declared type in the caller's dimensions."""
        return None if declared is None else map_dims(declared, self._callers_dim)

    def merged(self, value: Value, declared: Type | None) -> Value:
        """The value with what the model declares of it, unless inference knows better."""
        if declared is None or declared == value.type:
            return value
        if value.type is not None and not self.trusts_shapes:
            return value
        declared = self.for_caller(declared)
        if not compatible(value.type, declared):
            return value
        return value.with_type(narrow(value.type, declared, _inferred_first))

    def _callers_dim(self, dim: Dim) -> Dim:
        # A name that no input binds may mean another length at each call.
        return self.dims.get(dim) if isinstance(dim, str) else dim


def _inferred_first(inferred: Dim, stated: Dim) -> Dim:
    return stated if inferred is None else inferred
