"""A read-only mapping of a model's many names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeVar

from spoxlite._types.text import shorten
from spoxlite.errors import MissingNameError

_T = TypeVar("_T")


class ByName(Mapping[str, _T]):
    """Vars or Tables by name. A name that is not there gets the nearest ones in its error."""

    def __init__(self, items: dict[str, _T], what: str) -> None:
        self._items = items
        self._what = what

    def __getitem__(self, name: str) -> _T:
        if name in self._items:
            return self._items[name]
        from difflib import get_close_matches  # Rarely needed.

        nearest = ", ".join(map(repr, get_close_matches(str(name), self._items)))
        hint = nearest and f" The nearest are {shorten(nearest, 300)}."
        raise MissingNameError(f"The model has no {self._what} {shorten(repr(name), 100)}.{hint}")

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"<{len(self):,} {self._what}s: {shorten(', '.join(map(repr, self)), 300)}>"
