"""What all immutable objects have in common."""

from typing import Self


class Shared:
    """An object that never changes, so a copy of it is the object itself."""

    __slots__ = ()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self
