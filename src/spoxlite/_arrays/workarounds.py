"""What keeps a comparison of numbers exact in onnxruntime, unless another runtime is named.

Each entry gives the release in which it was seen.
"""

from __future__ import annotations

import numpy as np

from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._types.dtypes import INT64, Array, DType


def rounded(x: Value) -> Value:
    """`x`, such that a Cast to a wider dtype gives just the numbers that its own dtype holds.

    1.32 computes float16 in float32, and drops the rounding before such a Cast, even with its
    optimizer off. It has a float16 Reshape, whose operand it must round.
    """
    return emit("Reshape", x, emit("Shape", x)) if x.dtype == np.float16 else x


def widened(x: Value, dtype: DType) -> Value:
    """`x` as `dtype`, to be compared with keys that may be beyond int32.

    tract 0.23 takes the result of a Cast to int64 for a dimension, and wraps both that and what
    it is compared with to int32. It leaves a CastLike alone.
    """
    return (
        emit("CastLike", x, emit.constant(0)) if x.dtype != dtype == INT64 else emit.cast(x, dtype)
    )


def with_two_lines(xs: Array, ys: Array) -> tuple[Array, Array]:
    """The points of `interp`, with the last one twice if they make only one line.

    The slope and ends of an only line are constants. The optimizer of 1.32 drops a Mul by a
    float64 constant that is 1 as a float32, and an Add or Sub of one that is 0.
    """
    return (xs[[0, 1, 1]], ys[[0, 1, 1]]) if len(xs) == 2 else (xs, ys)
