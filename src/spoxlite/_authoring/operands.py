"""Checking that what a user passed for Vars is Vars."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

from spoxlite._authoring.var import Var
from spoxlite._graph.nodes import Value
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError

_T = TypeVar("_T")


def checked_value(var: object, what: str) -> Value:
    """The Value of what must be a Var. `what` names it in the error."""
    if not isinstance(var, Var):
        raise BadTypeError(f"{what} must be a Var, not {show(var)}.")
    return var._graph_value


def checked_list(operands: Iterable[_T], what: str) -> tuple[_T, ...]:
    """The entries of what must be an ordered iterable."""
    if type(operands) is list:
        return tuple(operands)
    if isinstance(operands, Var):
        raise BadTypeError(f"{what} must be a list of Vars, not one Var.")
    if isinstance(operands, str | set | dict) or not isinstance(operands, Iterable):
        raise BadTypeError(f"{what} must be a list of Vars, not {show(operands)}.")
    return tuple(operands)


def checked_values(variables: Any, what: str) -> list[Value]:
    """The Values of an ordered iterable of Vars."""
    listed = enumerate(checked_list(variables, what))
    return [checked_value(var, f"{what}: entry {position}") for position, var in listed]
