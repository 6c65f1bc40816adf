"""Jobs at two sizes, which must start equally warm for their ratio to show the code's growth."""

from __future__ import annotations

import numpy as np

from benchmarks.job import Work, prepared

_WARM_UP_SIZE = "30"
_WARM_BYTES = 2 << 30


def warmed(name: str, *arguments: str) -> Work:
    """The job whose last argument is its size, without the costs that are not its own."""
    # The first call of an operator reads its schema, which would weigh only on the small job.
    prepared(name, *arguments[:-1], _WARM_UP_SIZE)()
    work = prepared(name, *arguments)
    # A virtual machine may be slow to give pages that have lain free, of which only the large
    # job needs many. So both find as many that were freed just now.
    np.ones(_WARM_BYTES, np.uint8)
    return work
