"""Where in the user's program a node was made: at which line, and in which body."""

from __future__ import annotations

import itertools
from collections.abc import Container
from dataclasses import dataclass
from types import CodeType
from typing import ClassVar, NamedTuple

tick = itertools.count().__next__
"""Gives each origin a higher serial number than the one before."""


class SourceLine(NamedTuple):
    """A line of the user's program. Its text is `file:line`."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(eq=False, frozen=True)
class Region:
    """A branch, loop body or function body, as a place where nodes are written.

    None stands for the top level, outside every callback. A function's body has no parent.
    """

    parent: Region | None
    repeats: bool
    """Whether it may run many times, unlike a branch."""

    def encloses(self, region: Region | None) -> bool:
        """Whether that is this region, or is nested in it."""
        while region is not None and region is not self:
            region = region.parent
        return region is self


def nearest_of(regions: Container[Region], region: Region | None) -> Region | None:
    """The innermost of `regions` that encloses `region`, or None if none does."""
    while region is not None and region not in regions:
        region = region.parent
    return region


class Origin:
    """The call that made a node, the prefix that `scope` gave it, and its region.

    Finding a line costs time, so the call is kept as an instruction of the caller's code.
    """

    __slots__ = ("_caller", "_instruction", "prefix", "region", "serial")

    latest_at_top_level: ClassVar[list[int]] = [-1]
    """The serial of the last origin without a region, in any thread."""

    def __init__(
        self,
        prefix: str,
        region: Region | None,
        caller: CodeType | SourceLine,
        instruction: int = 0,
        serial: int | None = None,
    ) -> None:
        self.prefix = prefix
        self.region = region
        self._caller = caller
        self._instruction = instruction
        self.serial = tick() if serial is None else serial
        if region is None and serial is None:
            self.latest_at_top_level[0] = self.serial

    @property
    def source(self) -> SourceLine:
        """The user's file and line."""
        caller = self._caller
        if isinstance(caller, SourceLine):
            return caller
        for start, end, line in caller.co_lines():
            if line and start <= self._instruction < end:
                return SourceLine(caller.co_filename, line)
        return SourceLine(caller.co_filename, caller.co_firstlineno)

    def within(self, prefix: str, region: Region | None) -> Origin:
        """The same call, in these scopes and this region."""
        if prefix == self.prefix and region is self.region:
            return self
        return Origin(prefix, region, self._caller, self._instruction)

    def __reduce__(self) -> tuple[object, ...]:
        # Code cannot be pickled. The serial comes before all that the other process gives out.
        return Origin, (self.prefix, self.region, self.source, 0, self.serial - 2**62)
