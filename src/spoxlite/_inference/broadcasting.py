"""NumPy's broadcasting, for dimensions that may be names or unknown."""

from __future__ import annotations

from spoxlite._inference.checks import require
from spoxlite._types.algebra import dims_differ
from spoxlite._types.kinds import Dim, Shape


def broadcast(a: Shape, b: Shape) -> Shape:
    """The shape that both broadcast to."""
    rank = max(len(a), len(b))
    padded_a = (1,) * (rank - len(a)) + a
    padded_b = (1,) * (rank - len(b)) + b
    return tuple(map(broadcast_dim, padded_a, padded_b))


def broadcast_dim(a: Dim, b: Dim) -> Dim:
    """The same for one axis."""
    if a == 1:
        return b
    if b == 1 or a == b:
        return a
    require(not dims_differ(a, b), f"{a} does not broadcast with {b}")
    # A name may stand for 1, and a number other than 1 prevails.
    if isinstance(a, int):
        return a
    return b if isinstance(b, int) else None
