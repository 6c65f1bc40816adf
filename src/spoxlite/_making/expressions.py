"""Remembering the call that chose some nodes, so that an edit can make that call again.

`a // b` is other nodes for floats than for integers, and `x[1]` for strings than for numbers.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from spoxlite._graph.nodes import Expression, NodeRecord, Value
from spoxlite._graph.walk import walk
from spoxlite._inference.mixed import MixedList
from spoxlite._payloads.foreign import as_numpy, has_dtype
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.algebra import with_shape, without_lengths

_Made = TypeVar("_Made", Value, list[Value], tuple[Value, ...])
_FLAT = frozenset([Value, TensorData, bool, int, float, str])


class ByLengths(partial[Any]):
    """A call whose nodes may depend on its operands' lengths too, as those of a mean do."""


def expressed(make: Callable[..., _Made], *operands: object) -> _Made:
    """`make(*operands)`. The node of each result, which nobody has seen yet, records the call."""
    made = make(*operands)
    kept = operands if _FLAT.issuperset(map(type, operands)) else mapped(operands, _unchanging)
    if isinstance(made, Value):
        # `+x` and `x[:]` give x itself, whatever its type.
        if made is not operands[0]:
            made.node.expression = Expression(make, kept)
    else:
        for part, value in enumerate(made):
            value.node.expression = Expression(make, kept, part)
    return made


def _unchanging(operand: object) -> object:
    """The user may write to an array afterwards."""
    if isinstance(operand, Value | TensorData | np.generic | type) or not has_dtype(operand):
        return operand
    return np.array(as_numpy(operand, "the operand"))


def values_in(expression: Expression) -> list[Value]:
    """The operands that are Values, in order."""
    found: list[object] = []
    mapped(expression.operands, found.append)
    return [each for each in found if isinstance(each, Value)]


def nodes_of_expression(last: NodeRecord) -> list[NodeRecord]:
    """The nodes between an expression's operands and its result, producers first."""
    assert last.expression is not None
    return walk([last.value()], {value.node for value in values_in(last.expression)})


def on_values(expression: Expression, values: list[Value]) -> Expression:
    """The same call, with these in place of `values_in(expression)`."""
    remaining = iter(values)

    def swapped(operand: object) -> object:
        return next(remaining) if isinstance(operand, Value) else operand

    return expression._replace(operands=mapped(expression.operands, swapped))


def allows_the_same_nodes(expression: Expression, old: Value, new: Value) -> bool:
    """Whether all still holds that a choice may rest on: the dtype, the rank, known integers."""
    if isinstance(expression.make, ByLengths) and old.info.key != new.info.key:
        return False
    before, after = (without_lengths(each.info.believed.type) for each in (old, new))
    if old.info.sizes not in (None, new.info.sizes) or after is None:
        return False
    return before in (after, with_shape(after, None))


def mapped(nest: Any, change: Callable[[Any], object]) -> Any:
    """Operands, with `change` applied to all that lies in their lists, tuples and slices."""
    kind = type(nest)
    if kind is tuple or kind is list:
        return kind([mapped(each, change) for each in nest])
    if kind is slice:
        return slice(*mapped([nest.start, nest.stop, nest.step], change))
    if kind is MixedList:
        return MixedList(mapped(nest.entries, change))
    return change(nest)
