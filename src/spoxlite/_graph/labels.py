"""The names and descriptions that a node brings with it."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

Metadata: TypeAlias = tuple[tuple[str, str], ...]


class Labels(NamedTuple):
    """The names and descriptions that a node is to have in the file."""

    name: str = ""
    outputs: tuple[str, ...] = ()
    """A name for each output, or an empty one."""
    model: int | None = None
    """For a weight, a number for the model that it came from, or None if it is the user's."""
    doc: str = ""
    metadata: Metadata = ()
    is_loaded: bool = False
    """Whether the node is written as it was found: in the same graph, and unnamed if it was."""
    is_firm: bool = False
    """Whether a clash of names is an error, as for `named`. Otherwise one name gets a suffix."""

    def under(self, prefix: str) -> Labels:
        """With the prefix before each name."""
        if not prefix:
            return self
        outputs = tuple([name and prefix + name for name in self.outputs])
        return Labels(self.name and prefix + self.name, outputs, *self[2:])
