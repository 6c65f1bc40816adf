"""Pickling a graph of any depth.

Pickle follows references by recursion. Once a node's producers are in its memo, it
has nothing to follow, so a value is preceded by all of its nodes, producers first.
"""

from __future__ import annotations

import threading
import weakref

from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._graph.walk import walk

_THREAD = threading.local()


class _Written:
    """The nodes that a pickler has written, so that many Vars cost one walk in all.

    Only the pickler's memo keeps this alive. A pickler that has not met it yet has
    not met the nodes either.
    """

    def __init__(self) -> None:
        self.nodes: set[NodeRecord] = set()

    def __reduce__(self) -> tuple[object, ...]:
        self.nodes = set()
        return tuple, ()


class _Producers:
    def __init__(self, value: Value, written: _Written) -> None:
        self.value = value
        self.written = written

    def __reduce__(self) -> tuple[object, ...]:
        # Loading has no use for the list, so it is handed to any harmless function.
        return len, (walk([self.value], self.written.nodes, bodies=True),)


def prelude(value: Value) -> object:
    """What to pickle just before `value`."""
    written = _THREAD.written() if hasattr(_THREAD, "written") else None
    if written is None:
        written = _Written()
        _THREAD.written = weakref.ref(written)
    return written, _Producers(value, written)
