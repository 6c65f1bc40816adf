"""Settings for the process, each with an override that is local to a thread."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Generic, TypeVar

from spoxlite.errors import BadTypeError

__all__ = [
    "TypeWarningLevel",
    "ValuePropBackend",
    "set_type_warning_level",
    "set_value_prop_backend",
    "type_warning_level",
    "value_prop_backend",
]


class ValuePropBackend(enum.Enum):
    """What computes `Var.value`. With NONE, only constants have a value.

    REFERENCE needs no onnxruntime, but asks it wherever onnx's own evaluator would differ.
    """

    NONE = 0
    REFERENCE = 1
    ONNXRUNTIME = 2


class TypeWarningLevel(enum.IntEnum):
    """When an operator warns about its outputs.

    CRITICAL warns of an unknown type. INITIAL also warns where a rank is first
    lost, and OUTPUTS wherever one is unknown.
    """

    NONE = 0
    CRITICAL = 1
    INITIAL = 2
    OUTPUTS = 3


_Choice = TypeVar("_Choice", bound=enum.Enum)


class _Setting(Generic[_Choice]):
    def __init__(self, default: _Choice) -> None:
        self._default = default
        self._override: ContextVar[_Choice] = ContextVar(type(default).__name__)

    def _checked(self, choice: _Choice) -> _Choice:
        expected = type(self._default)
        if not isinstance(choice, expected):
            raise BadTypeError(f"Expected a {expected.__name__}, not {choice!r}.")
        return choice

    def get(self) -> _Choice:
        return self._override.get(self._default)

    def set(self, choice: _Choice) -> None:
        self._default = self._checked(choice)

    @contextmanager
    def override(self, choice: _Choice) -> Iterator[None]:
        token = self._override.set(self._checked(choice))
        try:
            yield
        finally:
            self._override.reset(token)


BACKEND = _Setting(ValuePropBackend.REFERENCE)
WARNING_LEVEL = _Setting(TypeWarningLevel.INITIAL)


def set_value_prop_backend(backend: ValuePropBackend) -> None:
    """Choose what computes `Var.value` in this process."""
    BACKEND.set(backend)


def value_prop_backend(backend: ValuePropBackend) -> AbstractContextManager[None]:
    """Choose what computes a `Var.value` that this thread reads inside the block."""
    return BACKEND.override(backend)


def set_type_warning_level(level: TypeWarningLevel) -> None:
    """Choose when operators warn in this process."""
    WARNING_LEVEL.set(level)


def type_warning_level(level: TypeWarningLevel) -> AbstractContextManager[None]:
    """Choose when operators that this thread calls inside the block warn."""
    return WARNING_LEVEL.override(level)
