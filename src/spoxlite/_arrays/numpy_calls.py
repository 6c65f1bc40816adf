"""From an operator or a call of NumPy's to its recipe, recorded so that an edit can redo it."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from itertools import chain, repeat
from typing import Any

import numpy as np

# Each family enters its recipes as it is imported.
from spoxlite._arrays import (  # noqa: F401
    arithmetic,
    conditions,
    contractions,
    extremes,
    filling,
    floats,
    integers,
    joining,
    logic,
    quantiles,
    rearranging,
    repeating,
    searching,
    sorting,
    sums,
    transcendental,
    ufunc_methods,
)
from spoxlite._arrays.advice import IN_PLACE_OF_ARGUMENT, NO_SUCH_NAME, no_recipe
from spoxlite._arrays.axes import length
from spoxlite._arrays.overloading import OVERLOADING, Overloading, as_in_spox
from spoxlite._arrays.promotion import kind_of
from spoxlite._arrays.terms import RECIPES, Term, compute, has_terms, recipe, term
from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._making.expressions import ByLengths, expressed, mapped
from spoxlite._payloads.arrays import to_tensor
from spoxlite._types.algebra import shape_within
from spoxlite._types.dtypes import as_dtype
from spoxlite._types.text import ErrorsOf, show
from spoxlite.errors import BadTypeError, BadValueError

# What NumPy does anyway, and what says only how its memory is used.
_WITHOUT_EFFECT: dict[str, tuple[object, ...]] = {
    "casting": ("same_kind",),
    "copy": (True, False, None),
    "device": (None, "cpu"),
    "order": ("C", "F", "K", "A", None),
    "out": (None,),
    "overwrite_input": (True, False),
    "subok": (True, False),
    "where": (True,),
}
_SHAPES = frozenset(["shape", "newshape", "reps", "repeats", "start", "stop"])
_NOT_GIVEN = inspect.signature(np.sum).parameters["keepdims"].default


def apply_operator(ufunc: np.ufunc, *operands: object) -> Value:
    """One of Python's operators, whose operands are Values or literals."""
    snapshots = [_snapshot(operand, ufunc.__name__) for operand in operands]
    return expressed(_maker(ufunc, OVERLOADING.get()), *snapshots)


def _snapshot(operand: object, name: str) -> object:
    """An array is copied once, for both its Constant and the record of the expression."""
    is_array = type(operand) is np.ndarray and operand.dtype.kind in "biuf" and operand.ndim
    return to_tensor(operand, f"{name}: the operand") if is_array else operand


@cache
def _maker(ufunc: np.ufunc, mode: Overloading | None) -> Callable[..., Value]:
    return partial(_operated, ufunc, mode)


def _operated(ufunc: np.ufunc, mode: Overloading | None, *operands: object) -> Value:
    if (overloaded := as_in_spox(mode, ufunc, operands)) is not None:
        return overloaded
    result = compute(ufunc, *operands).value
    # `+x` is x whatever its dtype.
    return result if ufunc is np.positive else _of_its_own(result, operands)


def _of_its_own(result: Value, operands: Any) -> Value:
    """The result from a node of its own, which can record the call.

    The floor of an integer takes no node, but an edit that makes it a float needs a place for one.
    """
    is_shared = len(result.node.outputs) > 1 and not result.node.subgraphs
    is_operand = any(each is result for each in operands)
    return emit("Identity", result) if result.index or is_shared or is_operand else result


def call_ufunc(ufunc: np.ufunc, method: str, operands: Any, options: dict[str, Any]) -> Any:
    """`ufunc(...)`, or a method such as `ufunc.reduce(...)`. See `call_function`."""
    name = ufunc.__name__
    is_known = any(
        getattr(home, name, None) is ufunc for home in (np, sys.modules.get("scipy.special"))
    )
    if not is_known or name not in RECIPES or f"ufunc.{method}" not in RECIPES:
        raise no_recipe(name if method == "__call__" else f"{name}.{method}")
    if method == "__call__":
        return _recorded("ufunc.__call__", f"np.{name}", (ufunc, *operands), options)
    return _recorded(f"ufunc.{method}", f"np.{name}.{method}", (ufunc, *operands), options)


@recipe("ufunc.__call__")
def _call(ufunc: np.ufunc, *operands: object, dtype: Any = None) -> Term:
    given = [term(each) if has_terms(each) else each for each in operands]
    return compute(ufunc, *given, dtype=None if dtype is None else as_dtype(dtype))


def name_of(function: Callable[..., object]) -> str:
    """The key in RECIPES of a function of NumPy's, such as "sum" or "linalg.norm"."""
    return f"{function.__module__}.{function.__name__}".removeprefix("numpy.")


def call_function(name: str, args: Any, options: dict[str, Any], like: Value) -> Any:
    """A function of NumPy's on Values and data. It gives a Value, or a tuple or list of them.

    `like` is the operand that NumPy asked, which is also what `like=` was given.
    """
    if name not in RECIPES or isinstance(getattr(np, name, None), np.ufunc):
        raise no_recipe(name)
    with ErrorsOf(f"np.{name}"):
        keys = chain(_signature(name).parameters, repeat(""))
        args = [_with_lengths(key, given, like) for key, given in zip(keys, args, strict=False)]
        options = {key: _with_lengths(key, given, like) for key, given in options.items()}
    return _recorded(name, f"np.{name}", args, options)


def _with_lengths(parameter: str, given: object, x: Value) -> object:
    """In a shape, a dimension's name stands for that length of `x`, whatever it is called later."""

    def resolved(dim: object) -> object:
        if dim is not None and not isinstance(dim, str):
            return dim
        names = shape_within(x.info.believed.type) or ()
        if dim is None or dim not in names:
            raise BadValueError(f"{show(dim)} names no axis of {x.type}. {NO_SUCH_NAME}")
        return length(Term(x), names.index(dim)).value

    return mapped(given, resolved) if parameter in _SHAPES and given is not None else given


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(RECIPES[name])


def _recorded(name: str, shown: str, args: Any, options: dict[str, Any]) -> Any:
    options = _checked_options(name, shown, args, options)
    operands = (tuple(args), tuple(options.items()))
    # The results of one call are told from those of another by this object.
    make = (partial if name == "ufunc.__call__" else ByLengths)(_results, name, shown)
    return expressed(make, *operands)


def _checked_options(name: str, shown: str, args: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The keywords that the recipe takes. Any other must ask for nothing."""
    signature, kept = _signature(name), {}
    # Where both are given, the advice for `where` serves for `out` too.
    for key, given in sorted(options.items(), key=lambda option: option[0] != "where"):
        is_plain = isinstance(given, str | bool | None)
        if key in signature.parameters:
            if given is not _NOT_GIVEN:
                kept[key] = given
        elif not (given is _NOT_GIVEN or (is_plain and given in _WITHOUT_EFFECT.get(key, ()))):
            advice = IN_PLACE_OF_ARGUMENT.get(key, "docs/numpy.md lists what it takes.")
            raise BadTypeError(f"{shown} on a Var does not take this {key}=. {advice}")
    try:
        signature.bind(*args, **kept)
    except TypeError as error:
        raise BadTypeError(f"{shown}: {error}. Give the later ones by keyword.") from None
    return kept


def _results(name: str, shown: str, args: Any, options: Any) -> Any:
    values: list[Value] = []

    def as_term(operand: object) -> object:
        if isinstance(operand, Value):
            values.append(operand)
            kind_of(operand, "it")  # It refuses what is no tensor.
            return Term(operand)
        return operand

    # A ufunc's errors name it already.
    with nullcontext() if name == "ufunc.__call__" else ErrorsOf(shown):
        made = RECIPES[name](*mapped(args, as_term), **dict(mapped(options, as_term)))
    if isinstance(made, Term):
        return _of_its_own(made.value, values)
    return type(made)(emit("Identity", each.value) for each in made)
