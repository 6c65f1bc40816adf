"""`==` and `!=` on a Var, whose nodes are made only if the result is used as one."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, time, timedelta
from functools import cached_property

import numpy as np

from spoxlite._arrays.numpy_calls import apply_operator
from spoxlite._graph.nodes import Value
from spoxlite._making.context import made_at, user_origin
from spoxlite.errors import BadTypeError, SpoxliteError

_IMMUTABLE = (Value, str, bytes, int, float, np.generic, date, time, timedelta)


class Equality:
    """A lazy comparison, since `in`, `list.index` and dicts want only its truth and no nodes."""

    def __init__(self, ufunc: np.ufunc, operands: tuple[object, object]) -> None:
        self._ufunc = ufunc
        self._operands = operands
        self._origin = user_origin()
        if not isinstance(operands[1], (Equality, *_IMMUTABLE)):
            # Data may have changed by the time that it is wanted.
            self._outcome  # noqa: B018

    def value(self) -> Value:
        """The elementwise result. Raises if the operands cannot be compared."""
        outcome = self._outcome
        if isinstance(outcome, SpoxliteError):
            raise type(outcome)(f"{outcome} The comparison is at {self._origin.source}.")
        return outcome

    @cached_property
    def _outcome(self) -> Value | SpoxliteError:
        left, right = self._operands
        if right is None:
            return BadTypeError(f"{self._ufunc.__name__}: a Var cannot be compared with None.")
        if isinstance(right, Iterator):
            return BadTypeError(f"{self._ufunc.__name__}: give a list, not an iterator.")
        try:
            operands = [
                each.value() if isinstance(each, Equality) else each for each in (left, right)
            ]
            # The nodes belong where the comparison stands, and so stay outside a later loop.
            with made_at(self._origin):
                return apply_operator(self._ufunc, *operands)
        except SpoxliteError as error:
            return error
