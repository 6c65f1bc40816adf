"""The lengths that change, and where each of them lies in an axis.

An axis *moves* if its length changes with the inputs'. While the graph is copied, each such axis
has a dimension name of our own, which inference carries along like any other.
"""

from __future__ import annotations

from typing import NamedTuple

from spoxlite._graph.nodes import Value
from spoxlite._types import sizes
from spoxlite._types.algebra import shape_within
from spoxlite._types.kinds import Dim, Shape
from spoxlite._types.sizes import Size


class Root(NamedTuple):
    """An axis of an input, whose fixed length changes."""

    label: str
    old: int
    new: Dim


class Length(NamedTuple):
    """A root's length, or one that comes from some roots, as a Conv's output does."""

    old: int
    roots: frozenset[Root]

    @property
    def is_a_root(self) -> bool:
        """Whether it is as long as its root."""
        return [root.old for root in self.roots] == [self.old]

    @property
    def is_rows(self) -> bool:
        """Whether it is an input's length that was 1.

        The old model then says nothing of how entries along it combine, so they must not.
        """
        return self.old == 1 and self.is_a_root

    @property
    def is_fixed(self) -> bool:
        """Whether the new length is a number too."""
        return all(isinstance(root.new, int) for root in self.roots)

    def __str__(self) -> str:
        return " and ".join(sorted(root.label for root in self.roots))


class Mark(NamedTuple):
    """A length's place in an axis: `outer` is the product of the old factors before it."""

    length: Length
    outer: Size


class Axis(NamedTuple):
    """A moving axis. A batch of 2 with 4 heads is 8 long, and is marked at the outer factor 1."""

    old: Size
    marks: tuple[Mark, ...]

    @staticmethod
    def of(length: Length) -> Axis:
        """The axis that is just this length."""
        return Axis(length.old, (Mark(length, 1),))

    @property
    def is_plain(self) -> bool:
        """Whether nothing is merged with its length."""
        return self == Axis.of(self.marks[0].length)

    @property
    def rows(self) -> list[Length]:
        """Those of its lengths that were 1 in an input."""
        return [mark.length for mark in self.marks if mark.length.is_rows]

    def __str__(self) -> str:
        return " and ".join(dict.fromkeys(str(mark.length) for mark in self.marks))


class Axes:
    """Gives each moving axis its dimension name, and knows a value that has each."""

    def __init__(self) -> None:
        self._names: dict[Axis, str] = {}
        self._axes: dict[Dim, Axis] = {}
        self.sources: dict[Dim, tuple[Value, int]] = {}
        """For a name, a value of the main graph and its axis of that length."""
        self.are_tied = False
        """Whether one input's length was found to depend on others."""

    def agree(self, a: Dim, b: Dim) -> bool:
        """Whether two axes are one. An input may be as long as a sum: a mask, as a cache plus 1."""
        one, other = self.get(a), self.get(b)
        if a == b or not (one and other and one.is_plain and other.is_plain):
            return a == b
        is_tie = one.marks[0].length.is_a_root != other.marks[0].length.is_a_root
        is_tie &= one.old == other.old != 1
        self.are_tied |= is_tie
        return is_tie

    def name(self, axis: Axis) -> str:
        """The axis as a dimension."""
        if axis not in self._names:
            self._names[axis] = name = f"<{axis.old}, by {axis}, #{len(self._names)}>"
            self._axes[name] = axis
        return self._names[axis]

    def get(self, dim: Dim) -> Axis | None:
        """The axis that a dimension stands for, if it moves."""
        return self._axes.get(dim)

    def of(self, value: Value | None) -> dict[int, Axis]:
        """A value's moving axes by position."""
        return {at: self._axes[dim] for at, dim in enumerate(dims_of(value)) if dim in self._axes}

    def lengths_in(self, size: Size) -> set[Length]:
        """The changing lengths that an entry of a shape is computed from."""
        axes = filter(None, map(self.get, sizes.names_in(size)))
        return {mark.length for axis in axes for mark in axis.marks}

    def that_were(self, old: Size) -> list[Axis]:
        """The plain axes of the main graph so far that had this length."""
        axes = filter(None, map(self.get, self.sources))
        return [axis for axis in axes if axis.old == old and axis.is_plain]

    def size(self, axis: Axis) -> Size:
        """The new length, as a product of the names of plain axes."""
        lengths = [mark.length for mark in axis.marks]
        rest = sizes.divide_exactly(axis.old, sizes.product(each.old for each in lengths))
        return sizes.product([rest, *(sizes.of_dim(self.name(Axis.of(n))) for n in lengths)])


def dims_of(value: Value | None) -> Shape:
    """The proven dimensions, or none if the rank is unknown."""
    return (value and shape_within(value.type)) or ()
