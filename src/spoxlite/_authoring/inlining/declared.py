"""What the types that a model declares mean for one call of it.

Their element types are taken on trust, since a runtime refuses a model that has one
wrong. Their shapes are hearsay: models often contradict their own.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Value
from spoxlite._types.algebra import map_dims, shape_within, with_shape
from spoxlite._types.kinds import Dim, Type


class Declarations(NamedTuple):
    """How far declared shapes are believed, and in which dimensions."""

    dims: Mapping[str, Dim] | None
    """The caller's dimension for each name in the model's types, or None if there is no caller."""
    lengths_hold: bool
    """Whether the numbers in a shape describe this call. If not, only its rank is believed."""
    is_in_loop: bool = False

    @staticmethod
    def for_call(declared: Mapping[str, Type], given: Mapping[str, Value]) -> Declarations:
        """Declared lengths hold only for operands that are sure to fit the declared inputs."""
        meanings: dict[str, set[Dim]] = {}
        operands_fit = True
        for name, value in given.items():
            stated_shape = shape_within(declared.get(name)) or ()
            shape = shape_within(value.info.believed.type) or (None,) * len(stated_shape)
            for stated, dim in zip(stated_shape, shape, strict=False):
                if isinstance(stated, int) and dim != stated:
                    operands_fit = False
                elif isinstance(stated, str) and dim is not None:
                    meanings.setdefault(stated, set()).add(dim)
        # A name that gets two of the caller's dimensions means neither.
        dims = {name: found.pop() for name, found in meanings.items() if len(found) == 1}
        return Declarations(dims, operands_fit)

    def in_loop(self) -> Declarations:
        """In a Loop, declared shapes often describe only the first step."""
        return Declarations({}, lengths_hold=False, is_in_loop=True)

    def merged(self, info: Info, declared: Type | None) -> Info:
        """What is known of a value, with what the model says of it as hearsay."""
        if declared is None or declared == info.type:
            return info
        if info.type is None:
            info = Info(with_shape(declared, None))
        elif self.is_in_loop:
            return info
        return info.with_hearsay(Info(map_dims(declared, self._callers_dim)))

    def applied_to(self, value: Value, declared: Type | None) -> Value:
        """The same for a Value."""
        if declared is None:
            return value
        return value.with_info(self.merged(value.info, declared))

    def _callers_dim(self, dim: Dim) -> Dim:
        if isinstance(dim, str):
            # A name that no input binds may mean another length at each call.
            return dim if self.dims is None else self.dims.get(dim)
        return dim if self.lengths_hold else None
