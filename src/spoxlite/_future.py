"""The names that Spox keeps in `spox._future`."""

from collections.abc import Iterator
from contextlib import contextmanager

from spoxlite._arrays.overloading import OVERLOADING, Overloading
from spoxlite._authoring.sources import initializer
from spoxlite._making.context import setting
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
    """Inside the block, this thread's `+ - * / //` give Spox's results where it has any.

    Without `type_promotion`, a scalar takes the Var's dtype and integers divide towards
    zero. What Spox refuses works as it does outside the block.
    """
    with setting(OVERLOADING, Overloading(type_promotion, constant_promotion)):
        yield
