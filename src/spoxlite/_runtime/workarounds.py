"""Operands on which onnxruntime takes the process down.

Each entry gives the release in which that was seen.
"""

from __future__ import annotations

import numpy as np

from spoxlite._types.dtypes import Array


def division_kills(dividend: Array, divisor: Array) -> bool:
    """Whether 1.32 may take the process down, dividing the lowest integer by -1.

    Release 1.23 also dies when it divides an integer by 0.
    """
    if dividend.dtype.kind in "iu" and not divisor.all():
        return True
    if dividend.dtype.kind != "i":
        return False
    return bool((dividend == np.iinfo(dividend.dtype).min).any() and (divisor == -1).any())


def may_crash_on(operand: object) -> bool:
    """On an empty tensor with several axes, 1.32 dies in Einsum, Unique and some others."""
    return isinstance(operand, np.ndarray) and operand.size == 0 and operand.ndim > 1
