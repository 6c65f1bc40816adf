"""What to say when a function of NumPy's is given a Var."""

from __future__ import annotations

import numpy as np

from spoxlite._ops.standard import versions_of
from spoxlite.errors import BadTypeError

# Any other function is named as its operator is, or has none.
_INSTEAD = {
    "absolute": "op.abs",
    "all": "op.reduce_min",
    "amax": "op.reduce_max",
    "amin": "op.reduce_min",
    "any": "op.reduce_max",
    "arange": "op.range",
    "arccos": "op.acos",
    "arccosh": "op.acosh",
    "arcsin": "op.asin",
    "arcsinh": "op.asinh",
    "arctan": "op.atan",
    "arctanh": "op.atanh",
    "argmax": "op.arg_max",
    "argmin": "op.arg_min",
    "argsort": "op.top_k",
    "around": "op.round",
    "astype": "Var.astype",
    "bitwise_and": "the operator &",
    "bitwise_or": "the operator |",
    "bitwise_xor": "the operator ^",
    "broadcast_to": "op.expand",
    "concatenate": "op.concat",
    "cumsum": "op.cumsum",
    "divide": "op.div, or the operator /",
    "dot": "op.matmul",
    "expand_dims": "op.unsqueeze",
    "fabs": "op.abs",
    "flip": "a slice with a step of -1",
    "floor_divide": "the operator //",
    "fmod": "op.mod",
    "full_like": "op.expand",
    "greater_equal": "op.greater_or_equal",
    "hstack": "op.concat",
    "interp": "spoxlite.interp",
    "invert": "the operator ~",
    "isin": "Table.contains",
    "isinf": "op.isinf",
    "isnan": "op.isnan",
    "less_equal": "op.less_or_equal",
    "logical_and": "op.and_",
    "logical_not": "op.not_",
    "logical_or": "op.or_",
    "logical_xor": "op.xor",
    "matmul": "op.matmul",
    "max": "op.reduce_max",
    "maximum": "op.max",
    "mean": "op.reduce_mean",
    "min": "op.reduce_min",
    "minimum": "op.min",
    "moveaxis": "op.transpose",
    "multiply": "op.mul, or the operator *",
    "negative": "op.neg",
    "nonzero": "op.non_zero",
    "norm": "op.reduce_l2",
    "not_equal": "the operator !=",
    "ones_like": "op.constant_of_shape",
    "power": "op.pow",
    "prod": "op.reduce_prod",
    "ravel": "op.reshape",
    "remainder": "the operator %",
    "rint": "op.round",
    "searchsorted": "spoxlite.searchsorted",
    "sort": "op.top_k",
    "square": "op.mul",
    "stack": "op.unsqueeze and op.concat",
    "subtract": "op.sub, or the operator -",
    "sum": "op.reduce_sum",
    "swapaxes": "op.transpose",
    "take": "op.gather",
    "take_along_axis": "op.gather_elements",
    "tril": "op.trilu",
    "triu": "op.trilu",
    "vstack": "op.concat",
    "zeros_like": "op.constant_of_shape",
}

REFLECTED: dict[np.ufunc, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}
"""The method of a Var that answers `array + var`, for each ufunc that NumPy turns such into."""


def refusal(function: str) -> BadTypeError:
    """The error, with the operator to use."""
    instead = _INSTEAD.get(function)
    if instead is None and versions_of(function.capitalize()):
        instead = f"op.{function}"
    return BadTypeError(
        f"np.{function} computes on data, and a Var has none yet. "
        f"Use {instead or 'the operators of spoxlite.opset.ai.onnx'}."
    )
