"""The names that Spox keeps in `spox._future`."""

from collections.abc import Iterator
from contextlib import contextmanager

from spoxlite._authoring.sources import initializer
from spoxlite.settings import (
    TypeWarningLevel,
    ValuePropBackend,
    set_type_warning_level,
    set_value_prop_backend,
    type_warning_level,
    value_prop_backend,
)

__all__ = [
    "TypeWarningLevel",
    "ValuePropBackend",
    "initializer",
    "set_type_warning_level",
    "set_value_prop_backend",
    "type_warning_level",
    "value_prop_backend",
]


@contextmanager
def operator_overloading(
    op: object, type_promotion: bool = False, constant_promotion: bool = True
) -> Iterator[None]:
    """Do nothing: Python's operators always work on a Var, with NumPy's promotion."""
    yield
