"""A progress bar for long work."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias

Advance: TypeAlias = Callable[[int], object]
"""Moves a progress bar on by a count of bytes or entries."""
_Bar: TypeAlias = AbstractContextManager[Advance]

_QUIET_SECONDS = 1.0
_MANY_ENTRIES = 10_000


def _someone_is_watching() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


def progress_bar(name: str, size: int, wanted: bool | None) -> _Bar:
    """Gives the function to call with each count of bytes written."""
    return _bar(wanted, desc=name, total=size, unit="B", unit_scale=True, unit_divisor=1024)


def entries_bar(name: str, count: int) -> _Bar:
    """Gives the function to call with each count of a table's entries that are done."""
    layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
    wanted = None if count >= _MANY_ENTRIES else False
    return _bar(wanted, desc=name, total=count, bar_format=layout)


def nodes_bar(name: str) -> _Bar:
    """Gives the function to call with each count of nodes looked at. Their total is not known."""
    return _bar(None, desc=name, unit=" nodes", leave=False)


@contextmanager
def _bar(wanted: bool | None, **looks: Any) -> Iterator[Advance]:
    if not (_someone_is_watching() if wanted is None else wanted):
        yield lambda done: None
        return
    from tqdm import tqdm  # Importing it costs more than all of spoxlite.

    with tqdm(delay=0 if wanted else _QUIET_SECONDS, **looks) as bar:
        yield bar.update
