"""A progress bar for long exports."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 1.0


def _someone_is_watching() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


@contextmanager
def progress_bar(name: str, size: int, wanted: bool | None) -> Iterator[Callable[[int], object]]:
    """Gives the function to call with each count of bytes written."""
    if not (_someone_is_watching() if wanted is None else wanted):
        yield lambda written: None
        return
    from tqdm import tqdm  # Importing it costs more than all of spoxlite.

    delay = 0 if wanted else _QUIET_SECONDS
    with tqdm(
        desc=name, total=size, unit="B", unit_scale=True, unit_divisor=1024, delay=delay
    ) as bar:
        yield bar.update
