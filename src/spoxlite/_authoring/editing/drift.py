"""How much of what was stated about a graph's shapes outlives an edit."""

from __future__ import annotations

from spoxlite._graph.info import Info
from spoxlite._types.algebra import compatible, map_dims, narrow, shape_within, with_shape
from spoxlite._types.kinds import Dim, Type


class Drift:
    """What has changed between the replaced values and the new ones.

    `assume`, custom operators and a model's declarations speak of the old values. Nothing can
    prove them again, so each keeps only the part that the changes cannot have touched.
    """

    def __init__(self, *, is_call: bool = False) -> None:
        """In a call, the graph's names for dimensions are not the caller's."""
        self._is_call = is_call
        self._ranks_hold = self._lengths_hold = True
        self._dims: dict[str, Dim] = {}
        self.is_none = not is_call

    def note(self, old: Info, new: Info) -> None:
        """One value is replaced by another."""
        old, new = old.believed, new.believed
        if old.sizes is not None and old.sizes != new.sizes:
            # It may be a shape, or a list of axes.
            self._lengths_hold = self.is_none = False
        before, after = shape_within(old.type), shape_within(new.type)
        if before is None or (before == after and not self._is_call):
            return
        self.is_none = False
        if after is not None and len(before) != len(after):
            self._ranks_hold = False
            return
        for was, now in zip(before, after or [None] * len(before), strict=True):
            if isinstance(was, str) and self._dims.setdefault(was, now) != now:
                self._dims[was] = None
            elif isinstance(was, int) and was != now:
                self._lengths_hold = False

    def shape_of(self, stated: Type | None, elements: Type | None) -> Type | None:
        """A type of these `elements`, with what still holds of a stated shape."""
        if elements is None or stated is None:
            return elements and with_shape(elements, None)
        kept = shape_within(map_dims(stated, self._dim)) if self._ranks_hold else None
        return with_shape(elements, kept)

    def _dim(self, dim: Dim) -> Dim:
        if self.is_none:
            return dim
        if isinstance(dim, str):
            # After an edit, other values may still have the old meaning of a name.
            return self._dims.get(dim) if self._is_call else None
        return dim if self._lengths_hold else None

    def assumed(self, info: Info, stated: Type | None) -> Info:
        """What is known, with what still holds of the user's word."""
        claim = self.shape_of(stated, info.type or stated)
        if not compatible(claim, info.type):
            return info
        return Info(narrow(claim, info.type), info.entries).with_hearsay(info.believed)

    def heard(self, info: Info, old: Info) -> Info:
        """What is known, with what still holds of the old value's hearsay."""
        if old.hearsay is None:
            return info
        return info.with_hearsay(Info(self.shape_of(old.hearsay.type, info.type)))
