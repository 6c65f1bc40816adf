"""What recipes are written with. A recipe is a function that gives NumPy's result in nodes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
import numpy.typing as npt

from spoxlite._arrays.promotion import as_value, common_dtype, kind_of, promoted
from spoxlite._arrays.selecting import selected
from spoxlite._arrays.syntax import Operators
from spoxlite._graph.nodes import Value
from spoxlite._inference.mixed import MixedList
from spoxlite._making.context import emit
from spoxlite._types.algebra import shape_within
from spoxlite._types.dtypes import FLOATS, DType, as_dtype
from spoxlite._types.kinds import Shape
from spoxlite.errors import BadTypeError

RECIPES: dict[str, Callable[..., Any]] = {}
"""By NumPy's name. A ufunc's recipe gets promoted Terms, and any other the user's arguments."""

_Recipe = TypeVar("_Recipe", bound=Callable[..., Any])


def recipe(*names: str) -> Callable[[_Recipe], _Recipe]:
    """Enter a function in RECIPES."""

    def enter(function: _Recipe) -> _Recipe:
        RECIPES.update(dict.fromkeys(names, function))
        return function

    return enter


class Term(Operators):
    """A tensor inside a recipe. It computes as an array does, so that formulas read as such."""

    __slots__ = ("is_literal", "value")

    # NumPy's scalars then leave `scalar * term` to `__rmul__`.
    __array_ufunc__ = None

    def __init__(self, value: Value, is_literal: bool = False) -> None:
        self.value = value
        self.is_literal = is_literal
        """Whether it is made of data alone, with no Var."""

    @property
    def dtype(self) -> DType:
        """The dtype."""
        return self.value.dtype

    @property
    def is_float(self) -> bool:
        """Whether it may hold a NaN."""
        return self.dtype in FLOATS

    @property
    def ndim(self) -> int:
        """The rank, which must be known."""
        shape = shape_within(self.value.info.believed.type)
        if shape is None:
            raise BadTypeError("the rank of the Var is unknown. `assume` can state it.")
        return len(shape)

    @property
    def shape(self) -> Shape:
        """The lengths that are proven, and so may decide which nodes are made."""
        return shape_within(self.value.type) or (None,) * self.ndim

    @property
    def number(self) -> float | None:
        """A literal's only entry. A constant Var has none, since an edit may replace it."""
        entries = self.value.info.constant if self.is_literal else None
        return entries[0] if entries and len(entries) == 1 else None

    def is_made_by(self, operator: str) -> bool:
        """Whether it is the result of this operator, as it is or cast."""
        maker = self.value.node
        while maker.op.name in ("Cast", "Identity") and maker.op.name != operator:
            maker = cast(Value, maker.inputs[0]).node
        return maker.op.name == operator

    def astype(self, dtype: npt.DTypeLike) -> Term:
        """The tensor as `dtype`, which takes no node if it has that already."""
        return Term(emit.cast(self.value, as_dtype(dtype)), self.is_literal)

    def _operate(self, ufunc: np.ufunc, *operands: object) -> Term:
        return compute(ufunc, *operands)

    def __eq__(self, other: object) -> Term:  # type: ignore[override]
        return compute(np.equal, self, other)

    def __ne__(self, other: object) -> Term:  # type: ignore[override]
        return compute(np.not_equal, self, other)

    def __bool__(self) -> bool:
        raise BadTypeError("a Var is given where a Python value is needed.")

    def __getitem__(self, key: object) -> Term:
        parts = key if isinstance(key, tuple) else (key,)
        return Term(selected(self.value, *map(bare, parts)))

    __iter__ = None


def bare(operand: Any) -> Any:
    """An operand or index as `emit` takes it, with Values in place of Terms."""
    if isinstance(operand, Term):
        return operand.value
    if isinstance(operand, slice):
        return slice(bare(operand.start), bare(operand.stop), bare(operand.step))
    return MixedList(list(map(bare, operand))) if has_terms(operand) else operand


def has_terms(operand: object) -> bool:
    """Whether it is a Term, or a list with one at any depth."""
    if isinstance(operand, list | tuple):
        return any(map(has_terms, operand))
    return isinstance(operand, Term)


def node(name: str, *operands: object, **attributes: object) -> Term:
    """One ONNX operator."""
    is_literal = all(map(_is_literal, operands))
    return Term(emit(name, *map(bare, operands), **attributes), is_literal)


def one_node(name: str) -> Callable[..., Term]:
    """The recipe that is just this operator."""
    return partial(node, name)


def compute(ufunc: np.ufunc, *operands: object, dtype: DType | None = None) -> Term:
    """`ufunc(*operands)`, where each is a Term, a Value or a literal."""
    values = promoted(ufunc, list(map(bare, operands)), dtype)
    return cast(Term, RECIPES[ufunc.__name__](*map(Term, values, map(_is_literal, operands))))


def _is_literal(operand: object) -> bool:
    if isinstance(operand, Term):
        return operand.is_literal
    return not (isinstance(operand, Value | MixedList) or has_terms(operand))


def term(operand: object, dtype: npt.DTypeLike | None = None) -> Term:
    """`np.asarray`, for Terms, data and lists of both. `dtype` must hold data exactly."""
    if isinstance(operand, list | tuple) and has_terms(operand):
        operand = RECIPES["stack"](operand)
    given = bare(operand)
    own = kind_of(given, "it")
    value = as_value(given, as_dtype(own if dtype is None else dtype))
    return Term(value, _is_literal(operand))


def in_common(*operands: object) -> list[Term]:
    """The operands in one dtype, to which Python's numbers yield."""
    given = [term(each) if has_terms(each) else each for each in operands]
    dtype = common_dtype(*map(bare, given))
    return [term(each, dtype) for each in given]


def in_at_least(dtype: DType) -> Callable[[_Recipe], _Recipe]:
    """Make a ufunc's recipe compute in `dtype` where its operands are narrower."""

    def decorate(function: _Recipe) -> _Recipe:
        @wraps(function)
        def widened(*operands: Term) -> Any:
            own = operands[0].dtype
            if own.itemsize >= dtype.itemsize:
                return function(*operands)
            return function(*(operand.astype(dtype) for operand in operands)).astype(own)

        return cast(_Recipe, widened)

    return decorate
