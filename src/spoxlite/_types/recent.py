"""The one kind of bounded cache."""

from collections.abc import Hashable
from typing import TypeVar

_T = TypeVar("_T")
_LIMIT = 4096


class Recent(dict[Hashable, _T]):
    """A dict that starts again when it is full, so that a hit costs nothing extra."""

    def keep(self, key: Hashable, entry: _T) -> _T:
        """Store the entry, and give it back."""
        if len(self) >= _LIMIT:
            self.clear()
        self[key] = entry
        return entry
