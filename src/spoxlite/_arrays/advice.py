"""What to write in place of the NumPy that a Var cannot do. The tests run each piece of code."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from spoxlite.errors import BadTypeError

INSTEAD = {
    "allclose": "np.isclose(x, y).all()",
    "apply_along_axis": "x.sum(axis=1)",
    "argwhere": "np.stack(np.nonzero(x), axis=1)",
    "array_equal": "(x == y).all()",
    "array_split": "np.split(x, [1], axis=1)",
    "bincount": "(codes[:, None] == np.arange(3)).sum(axis=0)",
    "compress": "x[:, [True, False, True]]",
    "convolve": "x[:, 1:] + x[:, :-1]",
    "copyto": "np.full_like(x, 0.5)",
    "delete": "x[:, [0, 2]]",
    "diag": "np.einsum('ii->i', x[:3])",
    "diagonal": "np.einsum('ii->i', x[:3])",
    "dstack": "np.stack([x, y], axis=2)",
    "empty_like": "np.zeros_like(x)",
    "fix": "np.trunc(x)",
    "fliplr": "np.flip(x, axis=1)",
    "flipud": "np.flip(x, axis=0)",
    "hsplit": "np.split(x, 3, axis=1)",
    "inner": "np.tensordot(x, y, axes=(-1, -1))",
    "insert": "np.hstack([x[:, :1], np.ones_like(x[:, :1]), x[:, 1:]])",
    "isneginf": "x == -np.inf",
    "isposinf": "x == np.inf",
    "nanargmax": "np.where(np.isnan(x), -np.inf, x).argmax(axis=1)",
    "nanargmin": "np.where(np.isnan(x), np.inf, x).argmin(axis=1)",
    "nancumsum": "np.where(np.isnan(x), 0, x).cumsum(axis=1)",
    "nanprod": "np.where(np.isnan(x), 1, x).prod(axis=1)",
    "partition": "np.sort(x)",
    "piecewise": "np.select([x < 0, x > 1], [0, 1], x)",
    "putmask": "np.where(x < 0, 0, x)",
    "sinc": "np.where(x == 0, 1, np.sin(np.pi * x) / (np.pi * x))",
    "trace": "np.einsum('ii', x[:3])",
    "vsplit": "np.split(x, [1])",
}
"""By function."""

IN_PLACE_OF_ARGUMENT = {
    "out": "A Var never changes, so use the result: `y = y + x`.",
    "where": (
        "Choose with np.where, as in `np.where(y != 0, x / y, 0)`. For a reduction, hide the "
        "rest as NaN: `np.nanmean(np.where(x > 0, x, np.nan), axis=1)`."
    ),
    "casting": "Cast the operands: `x.astype(np.float32)`.",
}

NOT_DATA = (
    "A Var is not data, and this call wants an array. Leave out np.asarray, join Vars with "
    "`np.stack([x, y])`, cast with `x.astype(np.float32)`, and index an array as "
    "`spoxlite.initializer(table)[codes]`. Write another library's function with NumPy's."
)
NO_ITERATION = (
    "A Var cannot be iterated or unpacked. Index it, as in `x[:, 0]`, or use op.split or op.scan."
)
NO_LENGTH = "A Var has no len(), since a length may not be fixed. Write `np.shape(x)[0]`."
NO_SUCH_NAME = "For a length that is not fixed, write `np.shape(x)[0]` in place of x.shape[0]."
NO_ASSIGNMENT = (
    "A Var never changes. Make a new one, as in `np.where(x < 0, 0, x)` or "
    "`np.column_stack([np.log1p(x[:, 0]), x[:, 1:]])`."
)
ONE_ARRAY_INDEX = (
    "An index may have one list, array or mask. For one entry of each row, write "
    "`np.take_along_axis(x, codes[:, None], axis=1)[:, 0]`. For more, see op.gather_nd."
)
NO_SORTING_IN_PLACE = "A Var never changes. Write `np.sort(x)`."
NO_NUMBER = (
    "A Var is no Python number. Write `x.astype(float)`, and `np.sqrt(x)` in place of math's."
)
NO_FIXED_LENGTH = (
    "This length is known only when the model runs. Tell NumPy that a Var is wanted, as in "
    "`np.ones(np.shape(x), like=x)` or `np.arange(np.shape(x)[0], like=x)`. np.zeros ignores "
    "that, so write `np.full(np.shape(x), 0.0, like=x)`. For a shape as a vector, see op.shape."
)


def no_recipe(name: str) -> BadTypeError:
    """The error for a function that takes no Var."""
    if name in INSTEAD:
        return BadTypeError(f"np.{name} takes no Var. Write it out, as in `{INSTEAD[name]}`.")
    return BadTypeError(
        f"{name} takes no Var. Write it with the functions that do, which docs/numpy.md lists, "
        "with spoxlite.text and spoxlite.dates, or with the operators of spoxlite.opset.ai.onnx."
    )


def refusing(message: str) -> Callable[..., NoReturn]:
    """A method that only says what to write instead."""

    def refuse(*args: object, **options: object) -> NoReturn:
        raise BadTypeError(message)

    return refuse
