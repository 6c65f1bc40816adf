"""Var: a user's handle on one value of a graph."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterable
from collections.abc import Sequence as Seq
from datetime import date, time, timedelta
from numbers import Number
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self, TypeAlias, cast
from weakref import WeakValueDictionary, ref

import numpy as np
import numpy.typing as npt
import onnx

from spoxlite import settings
from spoxlite._arrays import advice
from spoxlite._arrays.advice import refusing
from spoxlite._arrays.conditions import astype
from spoxlite._arrays.equality import Equality
from spoxlite._arrays.methods import ArrayMethods
from spoxlite._arrays.numpy_calls import apply_operator, call_function, call_ufunc, name_of
from spoxlite._arrays.selecting import select
from spoxlite._arrays.terms import Term
from spoxlite._attributes.classes import Attr
from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._graph.pickling import prelude
from spoxlite._inference.mixed import MixedList
from spoxlite._making.context import emit, warn_user
from spoxlite._making.expressions import mapped
from spoxlite._ops.operators import ARGUMENT, PARAMETER
from spoxlite._runtime.values import value_of
from spoxlite._types.algebra import shape_within, visible
from spoxlite._types.dtypes import Array, DType
from spoxlite._types.kinds import Map, Optional, Sequence, Shape, Tensor, Type
from spoxlite._types.shared import Shared
from spoxlite._types.text import shorten
from spoxlite.errors import BadTypeError, PitfallWarning, SpoxliteError

if TYPE_CHECKING:
    from spoxlite._authoring.node import Node


class Var(Shared, ArrayMethods):
    """A value in a graph. It never changes, and is hashed by identity.

    Get one from `argument`, `initializer` or an operator. NumPy's functions and Python's
    arithmetic, comparisons and indexing work as they do on an array. Only the truth of `==`
    and `!=` differs: it is identity, so a Var can be found in a list or be a dict's key.
    """

    __slots__ = ("__weakref__", "_graph_value")

    # Masked arrays and pandas then leave `array + var` to `__radd__`.
    __array_priority__ = __pandas_priority__ = 5000

    _graph_value: Value

    def __new__(cls, value: Value) -> Var:
        if value.labels is not None and not (value.firm_name or value.aliases):
            value = value.plain
        with _HANDING_OUT:
            var = _known_var(value)
            if var is None:
                var = object.__new__(Var)
                var._graph_value = value
                remember(var, value)
            return var

    @property
    def node(self) -> Node | None:
        """The node that makes the value, or None for an argument."""
        from spoxlite._authoring.node import Node  # Each of the two classes gives the other.

        record = self._graph_value.node
        return None if record.op in (ARGUMENT, PARAMETER) else Node(record)

    @property
    def type(self) -> Type | None:
        """What is known of the value's type, or None if nothing is."""
        return visible(self._graph_value.info.believed.type)

    @property
    def proven_type(self) -> Type | None:
        """The type without the shapes that a loaded file merely declares, which may be wrong."""
        return visible(self._graph_value.type)

    @property
    def name(self) -> str:
        """The name that it was loaded with, or got from `named` or `initializer`. Else empty."""
        return self._graph_value.given_name

    @property
    def original(self) -> Var:
        """The Var of the same value before any `assume` or `named`. Most often that is itself."""
        return Var(self._graph_value.node.value(self._graph_value.index))

    @property
    def default(self) -> Array | None:
        """The read-only default of an argument that has one."""
        data = self._graph_value.node.default
        return None if data is None else data.array()

    @property
    def missing(self) -> Any:
        """The scalar that a null is fed as, for an argument that names one. Else None."""
        data = self._graph_value.node.missing
        return None if data is None else data.array()[()]

    def unwrap_type(self) -> Type:
        """The type, which must be known."""
        if self.type is None:
            raise BadTypeError("The type of this Var is unknown. `assume` can state it.")
        return self.type

    def unwrap_tensor(self) -> Tensor:
        """The type, which must be a Tensor."""
        return self.unwrap_type().unwrap_tensor()

    def unwrap_sequence(self) -> Sequence:
        """The type, which must be a Sequence."""
        return self.unwrap_type().unwrap_sequence()

    def unwrap_optional(self) -> Optional:
        """The type, which must be an Optional."""
        return self.unwrap_type().unwrap_optional()

    def unwrap_map(self) -> Map:
        """The type, which must be a Map."""
        return self.unwrap_type().unwrap_map()

    @property
    def dtype(self) -> DType:
        """The dtype of a tensor."""
        return self.unwrap_tensor().dtype

    @property
    def shape(self) -> Shape | None:
        """The shape of a tensor, or None if its rank is unknown."""
        return self.unwrap_tensor().shape

    @property
    def ndim(self) -> int | None:
        """The rank of a tensor, or None if it is unknown."""
        return None if self.shape is None else len(self.shape)

    @property
    def T(self) -> Var:
        """The tensor with its axes reversed."""
        is_its_own = shape_within(self._graph_value.type) is not None and self.ndim in (0, 1)
        return self if is_its_own else Var(emit("Transpose", self._graph_value))

    @property
    def size(self) -> int | Var:
        """The number of entries: an int if the shape is fixed, and else a scalar Var."""
        return cast("int | Var", QUESTIONS["size"](self))

    def astype(self, dtype: npt.DTypeLike, *, copy: bool = True) -> Var:
        """The tensor cast to `dtype`. That takes no node if it has the dtype already.

        Text is read and written by the runtime's Cast, and not as in NumPy. A Var never changes,
        so `copy` makes no difference.
        """
        self.unwrap_tensor()
        return Var(astype(Term(self._graph_value), dtype).value)

    @property
    def value(self) -> Any:
        """The read-only constant value, computed on first use, or None if it is unknown."""
        return value_of(self._graph_value, settings.BACKEND.get())

    def __repr__(self) -> str:
        typ = shorten(str(self.type or "?"), 200)
        return f"<Var from {self._graph_value.node.op.name} of {typ}>"

    def __reduce__(self) -> tuple[object, ...]:
        return _restore, (prelude(self._graph_value), self._graph_value)

    def __bool__(self) -> bool:
        raise BadTypeError(
            "A Var has no truth value while the graph is being written. "
            "Use op.if_ to branch, or op.where to choose elementwise."
        )

    def __eq__(self, other: object) -> Var:  # type: ignore[override]
        equality = Equality(np.equal, self._operands_with(other))
        return _Comparison(equality, self, other, truth=self._is(other))

    def __ne__(self, other: object) -> Var:  # type: ignore[override]
        equality = Equality(np.not_equal, self._operands_with(other))
        return _Comparison(equality, self, other, truth=not self._is(other))

    __hash__ = object.__hash__

    def _is(self, other: object) -> bool:
        return self is other

    def _operands_with(self, other: object) -> tuple[object, object]:
        """An operand that is itself a comparison is passed on without making its nodes."""
        left, right = (
            each._equality if isinstance(each, _Comparison) else unwrap(each)
            for each in (self, other)
        )
        return left, right

    def __iter__(self) -> NoReturn:
        raise BadTypeError(advice.NO_ITERATION)

    def _operate(self, ufunc: np.ufunc, *operands: object) -> Self:
        other = operands[-1]
        if isinstance(other, Var) and type(other)._operate is not Var._operate:
            return cast(Self, other._operate(ufunc, *operands))
        return cast(Self, Var(apply_operator(ufunc, *map(unwrap, operands))))

    def _call(self, name: str, args: Any, options: dict[str, Any]) -> Any:
        if name in QUESTIONS:
            return QUESTIONS[name](*args, **options)
        given = {key: _with_values(each) for key, each in options.items()}
        return mapped(call_function(name, _with_values(args), given, self._graph_value), Var)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        is_plain = method == "__call__" and not options and ufunc in _OPERATORS
        # This is also how NumPy asks for `array * var`.
        if is_plain and isinstance(operands[0], np.ndarray | np.generic):
            if ufunc in (np.equal, np.not_equal):
                return self == operands[0] if ufunc is np.equal else self != operands[0]
            return self._operate(ufunc, *operands)
        given = {key: _with_values(each) for key, each in options.items()}
        return mapped(call_ufunc(ufunc, method, _with_values(operands), given), Var)

    # With these in sight, a type checker would take `array * var` for an array.
    if not TYPE_CHECKING:

        def __array_function__(self, function, types, args, options):
            if name_of(function) in _NEED_NO_DATA:
                return function._implementation(*args, **options)
            return self._call(name_of(function), args, options)

        __array__ = refusing(advice.NOT_DATA)
        __len__ = refusing(advice.NO_LENGTH)
        __setitem__ = refusing(advice.NO_ASSIGNMENT)
        __float__ = __int__ = refusing(advice.NO_NUMBER)
        sort = refusing(advice.NO_SORTING_IN_PLACE)

    def __getitem__(self, key: object) -> Var:
        parts = key if isinstance(key, tuple) else (key,)
        return Var(select(self._graph_value, [_unwrap_index(part) for part in parts]))


_OPERATORS = frozenset(
    [np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.equal, np.not_equal]
)
"""Those whose operator may mean something else than the ufunc: see `overloading` and `__eq__`."""

_NEED_NO_DATA = frozenset(
    ["can_cast", "common_type", "iscomplexobj", "isrealobj", "result_type", "rollaxis"]
    + [f"{part}_indices_from" for part in ("diag", "tril", "triu")]
)


def _with_values(nest: object) -> Any:
    return mapped(nest, lambda each: each._graph_value if isinstance(each, Var) else each)


QUESTIONS: dict[str, Callable[..., Any]] = {}
"""The functions that give no tensor but a length, which `lengths` enters."""

_DATA = (int, float, str, bytes, list, tuple, range, Attr, Number, date, time, timedelta)


class _Comparison(Var):
    """What `==` and `!=` give. It raises nothing until it is used as a Var."""

    __slots__ = ("_equality", "_is_with_data", "_truth")

    _equality: Equality
    _is_with_data: bool
    _truth: bool

    def __new__(cls, equality: Equality, left: Var, right: object, *, truth: bool) -> _Comparison:
        made = object.__new__(cls)
        made._equality = equality
        made._truth = truth
        if isinstance(left, _Comparison) and isinstance(right, bool):
            # `(a == b) == False` asks no more than `a == b` does.
            made._is_with_data = left._is_with_data
        else:
            made._is_with_data = not isinstance(right, Var) and (
                isinstance(right, _DATA)
                or (hasattr(right, "__array__") and not isinstance(right, type))
            )
        return made

    @property
    def _graph_value(self) -> Value:  # type: ignore[override]
        value = self._equality.value()
        with _HANDING_OUT:
            if _known_var(value) is None:
                remember(self, value)
        return value

    def __bool__(self) -> bool:
        if self._is_with_data:
            warn_user(
                f"This comparison of a Var with data is {self._truth} whatever the Var holds. Use "
                "op.if_ to branch or op.where to choose, and `is` or isinstance to tell a Var from "
                "a constant.",
                PitfallWarning,
            )
        return self._truth

    def __repr__(self) -> str:
        try:
            return super().__repr__()
        except SpoxliteError:
            return f"<comparison that is {self._truth}, and no Var>"

    def _is(self, other: object) -> bool:
        # A program that took it for a bool may compare it with one.
        return self is other or self._truth is other


# A handle is remembered weakly: once nobody holds it, nobody can tell a new one from it.
_HANDING_OUT = threading.RLock()
_OTHER_VARS: WeakValueDictionary[Hashable, Var] = WeakValueDictionary()


def _other_key(value: Value) -> Hashable:
    """The value's key in _OTHER_VARS, or None for a plain first output, which `node.var` has."""
    if value.info is value.node.outputs[0] and not (value.index or value.labels):
        return None
    return value.identity, value.info, value.firm_name, value.aliases


def _known_var(value: Value) -> Var | None:
    if (key := _other_key(value)) is not None:
        return _OTHER_VARS.get(key)
    return None if value.node.var is None else cast(Var | None, value.node.var())


def remember(var: Var, value: Value) -> None:
    """Make `Var(value)` give this Var, for as long as somebody holds it."""
    if (key := _other_key(value)) is not None:
        _OTHER_VARS[key] = var
    else:
        value.node.var = ref(var)


def first_var(node: NodeRecord) -> Var:
    """The Var of the first output of a node that nobody else has seen, which takes no lock."""
    var = object.__new__(Var)
    var._graph_value = Value(node, 0, node.outputs[0])
    node.var = ref(var)
    return var


class _DLPack(Protocol):
    def __dlpack_device__(self) -> object: ...


_Time: TypeAlias = date | time | timedelta

Data: TypeAlias = "npt.ArrayLike | _Time | Iterable[object] | _DLPack | onnx.TensorProto"
"""A scalar, a list, a column, or an array or tensor of any library."""

VarLike: TypeAlias = "Var | npt.ArrayLike | _Time | Seq[object] | _DLPack | onnx.TensorProto"
"""A Var, or a scalar, list or array that becomes a constant."""


def _restore(prelude: object, value: Value) -> Var:
    return Var(value)


_PLAIN = frozenset([bool, int, float, str])


def unwrap(operand: Any) -> object:
    """A Var's Value. Anything else is a literal, and stays as it is unless it holds Vars."""
    if isinstance(operand, Var):
        return operand._graph_value
    if type(operand) not in (list, tuple) or _PLAIN.issuperset(map(type, operand)):
        return operand
    entries = list(map(unwrap, operand))
    return MixedList(entries) if any(isinstance(e, Value | MixedList) for e in entries) else operand


def _unwrap_index(part: object) -> object:
    if isinstance(part, slice):
        return slice(unwrap(part.start), unwrap(part.stop), unwrap(part.step))
    return unwrap(part)


def outputs_of(node: NodeRecord) -> tuple[Var, ...]:
    """A Var for each output."""
    return tuple(map(Var, node.values()))
