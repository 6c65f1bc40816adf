"""What is known of a value before it is computed."""

from __future__ import annotations

import re
from collections.abc import Container, Hashable, Iterable
from typing import TypeAlias, cast

from spoxlite._types.algebra import compatible, map_dims, narrow, shape_within
from spoxlite._types.kinds import Dim, Tensor, Type, is_product, key_of
from spoxlite._types.sizes import Size

Entry: TypeAlias = Size | float
"""One element of a small tensor: a number, a size by name, or None if it is unknown."""


class Info:
    """A value's type, and for a small tensor its `entries` in C order. Both are proven.

    `hearsay` is what would be known if the shapes that inlined models declare were
    right. Users see it, and it never decides a node, a constant or a branch.
    """

    __slots__ = ("entries", "hearsay", "key", "type")

    def __init__(
        self,
        typ: Type | None,
        entries: tuple[Entry, ...] | None = None,
        hearsay: Info | None = None,
    ) -> None:
        self.type = typ
        self.entries = entries
        self.hearsay = hearsay
        # What caches go by. Floats rarely decide a type, and every model has many that differ.
        self.key: Hashable = "untyped" if typ is None else key_of(typ)
        if entries is not None and not self.has_floats:
            self.key = (self.key, entries)
        if hearsay is not None:
            self.key = (self.key, "or", hearsay.key)

    @property
    def believed(self) -> Info:
        """All that is known, hearsay included."""
        return self.hearsay or self

    def with_hearsay(self, claim: Info) -> Info:
        """With what a claim adds, unless it contradicts what is known."""
        believed = self.believed
        if not compatible(believed.type, claim.type):
            return self
        typ = narrow(believed.type, claim.type, pick=_first_known)
        entries = believed.entries if claim.entries is None else claim.entries
        if typ == believed.type and entries == believed.entries:
            return self
        return Info(self.type, self.entries, Info(typ, entries))

    def without_entries(self) -> Info:
        """Only the types."""
        return Info(self.type).with_hearsay(Info(self.believed.type))

    @property
    def has_floats(self) -> bool:
        """Whether the entries are known, and are floats."""
        if self.entries is None:
            return False
        return isinstance(self.type, Tensor) and self.type.dtype.kind == "f"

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
        return Info, (self.type, self.entries, self.hearsay)


_PLACEHOLDER = re.compile(
    r"[\W_]*|-\d+|any|dyn(amic)?|n/a|nan|none|null|undefined|unk(nown)?", re.IGNORECASE
)


def declared_info(typ: Type | None, doubted: Container[str] = ()) -> Info:
    """What a declared type proves.

    Two dimensions called "?" need not be equal, so such names, and the `doubted`, are hearsay.
    """

    def proven(dim: Dim) -> Dim:
        is_doubted = isinstance(dim, str) and (dim in doubted or _PLACEHOLDER.fullmatch(dim))
        return None if is_doubted else dim

    return Info(typ and map_dims(typ, proven)).with_hearsay(Info(typ))


def repeated_names(types: Iterable[Type | None]) -> set[str]:
    """The names that stand twice in one shape, which exporters write for lengths that differ."""
    shapes = [shape_within(typ) or () for typ in types]
    return {
        dim for shape in shapes for dim in shape if isinstance(dim, str) and shape.count(dim) > 1
    }


def _first_known(a: Dim, b: Dim) -> Dim:
    is_vague = a is None or (is_product(a) and b is not None)
    return b if is_vague else a


ABSENT = Info(None, ())
"""An output that an inlined model leaves out, as "" among its node's outputs."""
