"""What all immutable objects have in common."""

from typing import Self, SupportsIndex


class Shared:
    """An object that never changes, so a copy of it is the object itself."""

    __slots__ = ()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        # Pickle's default for older protocols refuses slots.
        return super().__reduce_ex__(2)
