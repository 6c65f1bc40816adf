"""Where in the user's program a node was made."""

from __future__ import annotations

from types import CodeType
from typing import NamedTuple


class SourceLine(NamedTuple):
    """A line of the user's program. Its text is `file:line`."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Origin:
    """The prefix that `scope` gave a node, and the call that made it.

    Finding a line costs time, so the call is kept as an instruction of the caller's code.
    """

    __slots__ = ("_caller", "_instruction", "prefix")

    def __init__(self, prefix: str, caller: CodeType | SourceLine, instruction: int = 0) -> None:
        self.prefix = prefix
        self._caller = caller
        self._instruction = instruction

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

    def within(self, prefix: str) -> Origin:
        """The same call, in these scopes."""
        return self if prefix == self.prefix else Origin(prefix, self._caller, self._instruction)

    def __reduce__(self) -> tuple[object, ...]:
        # Code cannot be pickled.
        return Origin, (self.prefix, self.source)
