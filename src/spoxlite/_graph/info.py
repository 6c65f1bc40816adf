"""What is known of a value before it is computed."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeAlias, cast

from spoxlite._types.kinds import Tensor, Type, key_of
from spoxlite._types.sizes import Size

Entry: TypeAlias = Size | float
"""One element of a small tensor: a number, a size by name, or None if it is unknown."""


class Info:
    """A value's type, and for a small tensor its `entries` in C order."""

    __slots__ = ("entries", "key", "type")

    def __init__(self, typ: Type | None, entries: tuple[Entry, ...] | None = None) -> None:
        self.type = typ
        self.entries = entries
        # What caches go by. Floats rarely decide a type, and every model has many that differ.
        self.key: Hashable = "untyped" if typ is None else key_of(typ)
        if entries is not None and not self.has_floats:
            self.key = (self.key, entries)

    @property
    def has_floats(self) -> bool:
        """Whether the entries are known, and are floats."""
        is_float = isinstance(self.type, Tensor) and self.type.dtype.kind == "f"
        return is_float and self.entries is not None

    @property
    def constant(self) -> tuple[float, ...] | None:
        """The entries, if every one is a number."""
        if self.entries is None:
            return None
        if all(isinstance(entry, int | float) for entry in self.entries):
            return cast(tuple[float, ...], self.entries)
        return None

    @property
    def sizes(self) -> tuple[Size, ...] | None:
        """The entries, unless they are floats."""
        return None if self.has_floats else cast(tuple[Size, ...] | None, self.entries)

    @property
    def is_absent(self) -> bool:
        """Whether this is ABSENT, or a pickled copy of it."""
        return self.type is None and self.entries == ()

    def __reduce__(self) -> tuple[object, ...]:
        return Info, (self.type, self.entries)


ABSENT = Info(None, ())
"""An output that an inlined model leaves out, as "" among its node's outputs."""
