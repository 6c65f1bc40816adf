"""The names and descriptions that a node brings with it."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

Metadata: TypeAlias = tuple[tuple[str, str], ...]


class Labels(NamedTuple):
    """What a model's file, or `initializer`, says of a node. Its prefix goes before each name."""

    name: str = ""
    outputs: tuple[str, ...] = ()
    """A name for each output, or an empty one. These get a suffix if another value has them."""
    model: int | None = None
    """For a weight, a number for the model that it came from, or None if it is the user's."""
    doc: str = ""
    metadata: Metadata = ()
    is_loaded: bool = False
    """Whether it is to be written as it was found: in the same graph, and unnamed if it was."""
