"""A search among the readings of constants that may or may not hold an old length.

With a batch of 1, a Reshape from [S, 1, E] to [S, H, D] may mean [S, B * H, D] or [S * B, H, D].
Only a later node tells, by refusing one of them. The search then goes back to the last guess that
this node depends on (conflict-directed backjumping).
"""

from __future__ import annotations

from collections.abc import Hashable
from collections.abc import Sequence as Seq
from dataclasses import dataclass, field
from typing import TypeVar

from spoxlite._graph.nodes import NodeRecord
from spoxlite._graph.walk import walk

_Option = TypeVar("_Option")


@dataclass
class Guess:
    """Which of `count` readings some nodes take."""

    count: int
    doubt: str
    """What to tell the user if a second reading works too. Without it, the first that works wins."""
    taken: int = 0
    nodes: list[NodeRecord] = field(default_factory=list)
    blamed: set[Hashable] = field(default_factory=set)
    """The earlier guesses that had a part in the failures of its readings so far."""


class Guesses:
    """The guesses of one search, in the order in which they were first made."""

    def __init__(self, *, by_node: bool) -> None:
        """Unless `by_node`, nodes that ask alike get one answer, as the layers of a network do."""
        self._by_node = by_node
        self.made: dict[Hashable, Guess] = {}

    def choose(
        self, node: NodeRecord, question: Hashable, options: Seq[_Option], doubt: str = ""
    ) -> _Option:
        """The option that is being tried."""
        if len(options) == 1:
            return options[0]
        key = (node if self._by_node else node.op, question, tuple(options))
        guess = self.made.setdefault(key, Guess(len(options), doubt))
        guess.nodes.append(node)
        return options[guess.taken]

    def advance(self, failed: NodeRecord) -> bool:
        """Change a guess that led to this node. False if each has been tried."""
        before = set(walk(failed.values(), bodies=True))
        # A node in a body also depends on the guesses of the nodes around it.
        is_inside = failed.region is not None
        blamed = {k for k, g in self.made.items() if is_inside or not before.isdisjoint(g.nodes)}
        while self.made:
            key, guess = self.made.popitem()
            if key not in blamed:
                continue
            blamed = guess.blamed = (blamed | guess.blamed) - {key}
            if guess.taken + 1 < guess.count:
                guess.taken += 1
                self.made[key] = guess
                return True
        return False
