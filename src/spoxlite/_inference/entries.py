"""The entries of small integer tensors, which may be named sizes.

These exact rules are all that ever feeds a shape. Where runtimes could differ, as on
overflow or division by zero, an entry is unknown. A rule works on arrays of objects,
and gives an array that broadcasts to the output, or one of its size.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection
from functools import reduce
from typing import TypeAlias

import numpy as np

from spoxlite._graph.calls import Call
from spoxlite._graph.info import Entry, Info
from spoxlite._inference.slicing import bounds_by_axis, python_slice
from spoxlite._inference.workarounds import survives_floats
from spoxlite._ops.rules import RuleTable
from spoxlite._payloads.tensors import TensorData
from spoxlite._types import sizes
from spoxlite._types.algebra import static_shape
from spoxlite._types.dtypes import BOOL, Array, DType, integer_range
from spoxlite._types.kinds import Tensor, Type
from spoxlite._types.sizes import Polynomial, Size

EntriesRule: TypeAlias = Callable[[Call, int], Array]

ENTRIES: RuleTable[EntriesRule] = RuleTable("carries the entries of small tensors")
FRESH_ENTRIES: RuleTable[EntriesRule] = RuleTable("gives entries though the inputs have none")

TYPED_WITHOUT_ENTRIES: RuleTable[bool] = RuleTable("no entry decides the type of its one output")
TYPED_WITHOUT_ENTRIES.add(True, "Add", "Div", "Max", "Min", "Mod", "Mul", "Pow", "Sub")
TYPED_WITHOUT_ENTRIES.add(True, "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
TYPED_WITHOUT_ENTRIES.add(True, "Cast", "Concat", "Gather", "GatherElements", "GatherND", "Where")

_MOST_INTS = 1024
_MOST_FLOATS = 16


class _NoEntries(Exception):
    """The rule cannot say anything."""


def constant_info(data: TensorData) -> Info:
    """What is known of a constant."""
    is_small = data.size <= _most_entries(data.dtype)
    return Info(data.type, data.numbers() if is_small else None)


def entries_of_output(call: Call, index: int, typ: Type | None) -> tuple[Entry, ...] | None:
    """The entries of an output, if any of them is known."""
    rule = FRESH_ENTRIES.find(call.op) or (call.has_entries and ENTRIES.find(call.op))
    if not rule or not isinstance(typ, Tensor) or (shape := _small_shape(typ)) is None:
        return None
    if 0 in shape:
        # On its way to an empty result, a rule may still make something huge.
        return ()
    try:
        array = rule(call, index)
    except _NoEntries:
        return None
    if array.size > math.prod(shape):
        # An operand that is not a constant will turn out not to fit.
        return None
    if array.size < math.prod(shape):
        array = np.broadcast_to(array, shape)
    entries = tuple(_as_stored(entry, typ.dtype) for entry in array.flat)
    return None if entries and set(entries) == {None} else entries


def _small_shape(typ: Tensor) -> tuple[int, ...] | None:
    """The shape of a tensor whose entries are worth following."""
    shape = static_shape(typ)
    return shape if shape is not None and math.prod(shape) <= _most_entries(typ.dtype) else None


def _most_entries(dtype: DType) -> int:
    if dtype.kind in "biu":
        return _MOST_INTS
    return _MOST_FLOATS if dtype.char in "efd" else -1


def _as_stored(entry: Entry, dtype: DType) -> Entry:
    """The entry as the dtype holds it, or None if it would overflow or round."""
    if entry is None or isinstance(entry, float):
        return entry
    if dtype == BOOL:
        is_zero = sizes.is_equal(entry, 0)
        return None if is_zero is None else not is_zero
    if dtype.kind not in "iu":
        return None
    if isinstance(entry, Polynomial):
        holds_sign = dtype.kind == "i" or sizes.at_least(entry, 0)
        return entry if holds_sign and dtype.itemsize >= 4 else None
    low, high = integer_range(dtype)
    return int(entry) if low <= entry <= high else None


def _objects(entries: Collection[object]) -> Array:
    return np.fromiter(entries, object, len(entries))


def _operand(call: Call, position: int) -> Array:
    """An input of integers or bools, with None for each unknown entry."""
    info = call.info(position)
    if info is None or not isinstance(info.type, Tensor) or info.type.dtype.kind not in "biu":
        raise _NoEntries
    shape = _small_shape(info.type)
    if shape is None:
        raise _NoEntries
    if info.entries is None:
        return np.full(shape, None)
    return _objects(info.entries).reshape(shape)


def _operands(call: Call) -> list[Array]:
    return [_operand(call, position) for position in range(len(call.infos))]


def _ints(call: Call, name: str) -> tuple[int, ...]:
    entries = call.ints(name)
    if entries is None:
        raise _NoEntries
    return entries


def _elementwise(function: Callable[..., Entry]) -> EntriesRule:
    def rule(call: Call, index: int) -> Array:
        if call.has("axis"):
            # Before version 7, operands were lined up at an axis.
            raise _NoEntries
        operands = _operands(call)
        result = np.frompyfunc(function, len(operands), 1)(*operands)
        # For scalars, NumPy gives the entry itself.
        return result if isinstance(result, np.ndarray) else _objects([result])

    return rule


def _pairwise(function: Callable[[Size, Size], Size]) -> EntriesRule:
    """For any number of operands. One ufunc of NumPy's takes at most 64."""
    combine = np.frompyfunc(function, 2, 1)
    return lambda call, index: np.asarray(reduce(combine, _operands(call)), object)


def _logical(function: Callable[..., object]) -> EntriesRule:
    return _elementwise(lambda *entries: None if None in entries else bool(function(*entries)))


def _negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _truncated_quotient(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int) and b:
        magnitude = abs(a) // abs(b)
        return magnitude if (a < 0) == (b < 0) else -magnitude
    return sizes.divide_exactly(a, b)


def _chosen(condition: Size, a: Size, b: Size) -> Size:
    if condition is None:
        return a if a == b else None
    return a if condition else b


ENTRIES.add(_elementwise(lambda a: sizes.larger(a, sizes.negate(a))), "Abs")
ENTRIES.add(_elementwise(sizes.add), "Add")
ENTRIES.add(_elementwise(_truncated_quotient), "Div")
ENTRIES.add(_elementwise(sizes.multiply), "Mul")
ENTRIES.add(_elementwise(sizes.negate), "Neg")
ENTRIES.add(_elementwise(sizes.subtract), "Sub")
ENTRIES.add(_pairwise(sizes.larger), "Max")
ENTRIES.add(_pairwise(sizes.smaller), "Min")
ENTRIES.add(_elementwise(sizes.is_equal), "Equal")
ENTRIES.add(_elementwise(sizes.is_greater), "Greater")
ENTRIES.add(_elementwise(lambda a, b: _negated(sizes.is_greater(b, a))), "GreaterOrEqual")
ENTRIES.add(_elementwise(lambda a, b: sizes.is_greater(b, a)), "Less")
ENTRIES.add(_elementwise(lambda a, b: _negated(sizes.is_greater(a, b))), "LessOrEqual")
ENTRIES.add(_elementwise(_chosen), "Where")
ENTRIES.add(_logical(operator.and_), "And")
ENTRIES.add(_logical(operator.not_), "Not")
ENTRIES.add(_logical(operator.or_), "Or")
ENTRIES.add(_logical(operator.xor), "Xor")


@ENTRIES.rule("Mod")
def _modulo(call: Call, index: int) -> Array:
    def remainder(a: Size, b: Size) -> Size:
        if not (isinstance(a, int) and isinstance(b, int) and b):
            return None if sizes.divide_exactly(a, b) is None else 0
        if not call.attr("fmod"):
            return a % b
        return int(math.fmod(a, b)) if survives_floats([a, b]) else None

    return _elementwise(remainder)(call, index)


def _reduction(combine: Callable[[Size, Size], Size], start: Size) -> EntriesRule:
    def rule(call: Call, index: int) -> Array:
        if call.rank(0) != 1 or call.attr("noop_with_empty_axes"):
            raise _NoEntries
        entries = _operand(call, 0)
        total = reduce(combine, entries, start)
        # With no negative entry, no partial result is larger than the total.
        has_negative = any(isinstance(entry, int) and entry < 0 for entry in entries)
        if has_negative or not survives_floats([total]):
            raise _NoEntries
        return _objects([total])

    return rule


ENTRIES.add(_reduction(sizes.multiply, start=1), "ReduceProd")
ENTRIES.add(_reduction(sizes.add, start=0), "ReduceSum")


@ENTRIES.rule("Cast", "CastLike", "Expand", "Flatten", "Reshape", "Squeeze", "Unsqueeze")
def _same_entries(call: Call, index: int) -> Array:
    return _operand(call, 0)


@ENTRIES.rule("Identity")
def _identity(call: Call, index: int) -> Array:
    return _objects(call.entries(0) or ())


@ENTRIES.rule("Concat")
def _concat(call: Call, index: int) -> Array:
    return np.concatenate(_operands(call), call.attr("axis"))


@ENTRIES.rule("Gather")
def _gather(call: Call, index: int) -> Array:
    indices = np.array(_ints(call, "indices"), np.intp)
    return np.take(_operand(call, 0), indices, call.attr("axis"))


@ENTRIES.rule("Range")
def _range(call: Call, index: int) -> Array:
    start, limit, delta = (_ints(call, name)[0] for name in ("start", "limit", "delta"))
    return _objects(range(start, limit, delta))


@ENTRIES.rule("Slice")
def _slice(call: Call, index: int) -> Array:
    data = _operand(call, 0)
    by_axis = bounds_by_axis(call, data.ndim)
    if by_axis is None:
        raise _NoEntries
    key = [slice(None)] * data.ndim
    for axis, bounds in by_axis.items():
        part = python_slice(data.shape[axis], bounds)
        if part is None:
            raise _NoEntries
        key[axis] = part
    return np.asarray(data[tuple(key)], object)


@ENTRIES.rule("Split")
def _split(call: Call, index: int) -> Array:
    data, axis = _operand(call, 0), call.attr("axis")
    if call.has("split"):
        parts = _ints(call, "split")
    else:
        parts = (math.ceil(data.shape[axis] / call.output_count),) * call.output_count
    return np.split(data, np.cumsum(parts[:-1], dtype=int), axis)[index]


@ENTRIES.rule("Tile")
def _tile(call: Call, index: int) -> Array:
    return np.tile(_operand(call, 0), _ints(call, "repeats"))


@ENTRIES.rule("Transpose")
def _transpose(call: Call, index: int) -> Array:
    return _operand(call, 0).transpose(call.attr("perm"))


@FRESH_ENTRIES.rule("Constant")
def _constant(call: Call, index: int) -> Array:
    if call.has("sparse_value"):
        raise _NoEntries
    attr = next(iter(call.attrs.values()))
    return np.asarray(attr.value).astype(object)


@FRESH_ENTRIES.rule("ConstantOfShape")
def _fill(call: Call, index: int) -> Array:
    fill = call.attr("value")
    if fill is None or fill.dtype.kind not in "biu":
        raise _NoEntries
    return np.array(fill.item(), object)


@FRESH_ENTRIES.rule("Shape")
def _shape(call: Call, index: int) -> Array:
    shape = call.shape(0)
    if shape is None:
        raise _NoEntries
    dims = shape[call.attr("start") : call.attr("end")]
    return _objects([sizes.of_dim(dim) for dim in dims])


@FRESH_ENTRIES.rule("Size")
def _size(call: Call, index: int) -> Array:
    return _objects([sizes.product(_shape(call, index))])
