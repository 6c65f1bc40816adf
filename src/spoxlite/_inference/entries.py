"""The entries of small integer tensors, which may be named sizes.

These exact rules are all that ever feeds a shape. Where runtimes could differ, as on
overflow or division by zero, an entry is unknown.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import Info
from spoxlite._inference import sizes
from spoxlite._inference.sizes import Polynomial, Size
from spoxlite._inference.slicing import bounds_by_axis, python_slice
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.algebra import static_shape
from spoxlite._types.dtypes import BOOL, Array, integer_range
from spoxlite._types.kinds import Tensor, Type
from spoxlite.attributes import AttrTensor

# A rule gets the call and the output's index, and gives entries that broadcast to it.
Rule: TypeAlias = Callable[[Call, int], Any]

_MOST_INTS, _MOST_FLOATS = 1024, 16


class _Unknown(Exception):
    """The rule cannot say anything."""


def _is_small(typ: Tensor) -> bool:
    shape = static_shape(typ)
    limit = (
        _MOST_FLOATS if typ.dtype.char in "efd" else _MOST_INTS if typ.dtype.kind in "biu" else -1
    )
    return shape is not None and math.prod(shape) <= limit


def constant_info(data: TensorData) -> Info:
    return Info(data.type, tuple(data.array().ravel().tolist()) if _is_small(data.type) else None)


def _objects(entries: Any) -> Array:
    return np.fromiter(entries, object, len(entries))


def _operand(call: Call, position: int) -> Array:
    typ, info = call.type(position), call.info(position)
    if (
        not isinstance(typ, Tensor)
        or info is None
        or not _is_small(typ)
        or typ.dtype.kind not in "biu"
    ):
        raise _Unknown
    shape = static_shape(typ) or ()
    return np.full(shape, None) if info.known is None else _objects(info.known).reshape(shape)


def _ints(call: Call, name: str) -> tuple[int, ...]:
    if (entries := call.ints(name)) is None:
        raise _Unknown
    return entries


def _elementwise(function: Callable[..., Any]) -> Rule:
    def rule(call: Call, index: int) -> Any:
        if call.op.version < 7 and call.attr("axis") is not None:
            raise _Unknown
        operands = [_operand(call, position) for position in range(len(call.infos))]
        return np.frompyfunc(function, len(operands), 1)(*operands)

    return rule


def _divide(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int) and b:
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return sizes.divide_exactly(a, b)


def _modulo(call: Call, index: int) -> Any:
    def remainder(a: Size, b: Size) -> Size:
        if not (isinstance(a, int) and isinstance(b, int) and b):
            return None if sizes.divide_exactly(a, b) is None else 0
        # onnxruntime computes fmod in floating point.
        if call.attr("fmod"):
            return int(math.fmod(a, b)) if max(abs(a), abs(b)) < 2**24 else None
        return a % b

    return _elementwise(remainder)(call, index)


def _exceeds(a: Size, b: Size, margin: int) -> bool | None:
    """Whether a - b >= margin."""
    if sizes.at_least(sizes.subtract(a, b), margin):
        return True
    return False if sizes.at_least(sizes.subtract(b, a), 1 - margin) else None


def _equal(a: Size, b: Size) -> bool | None:
    if a is not None and a == b:
        return True
    return False if _exceeds(a, b, 1) or _exceeds(b, a, 1) else None


def _extreme(largest: bool) -> Callable[..., Size]:
    def pick(a: Size, b: Size) -> Size:
        if _exceeds(a, b, 0):
            return a if largest else b
        return (b if largest else a) if _exceeds(b, a, 0) else None

    return lambda *entries: reduce(pick, entries)


def _logical(function: Callable[..., Any]) -> Rule:
    return _elementwise(lambda *entries: None if None in entries else bool(function(*entries)))


def _reduction(combine: Callable[[Size, Size], Size], start: Size) -> Rule:
    def rule(call: Call, index: int) -> Any:
        if call.rank(0) != 1 or call.attr("noop_with_empty_axes"):
            raise _Unknown
        # onnxruntime reduces in floating point.
        if any(isinstance(e, int) and e < 0 for e in _operand(call, 0)):
            raise _Unknown
        total = reduce(combine, _operand(call, 0), start)
        return _objects([None if isinstance(total, int) and total >= 2**24 else total])

    return rule


def _shape(call: Call, index: int) -> Any:
    if (shape := call.shape(0)) is None:
        raise _Unknown
    return _objects([sizes.of_dim(dim) for dim in shape[call.attr("start") : call.attr("end")]])


def _gather(call: Call, index: int) -> Any:
    indices = np.array(_ints(call, "indices"), np.intp).reshape(_operand(call, 1).shape)
    return np.take(_operand(call, 0), indices.ravel(), call.attr("axis"))


def _slice(call: Call, index: int) -> Any:
    data = _operand(call, 0)
    bounds = bounds_by_axis(call, data.ndim)
    slices = {axis: python_slice(data.shape[axis], each) for axis, each in (bounds or {}).items()}
    if bounds is None or None in slices.values():
        raise _Unknown
    return data[tuple(slices.get(axis, slice(None)) for axis in range(data.ndim))]


def _split(call: Call, index: int) -> Any:
    data, axis = _operand(call, 0), call.attr("axis")
    each = -(-data.shape[axis] // call.count)
    parts = _ints(call, "split") if call.has("split") else (each,) * call.count
    return np.split(data, np.cumsum(parts[:-1], dtype=int), axis)[index]


def _range(call: Call, index: int) -> Any:
    return _objects(range(*(_ints(call, name)[0] for name in ("start", "limit", "delta"))))


def _constant(call: Call, index: int) -> Any:
    attr = next(iter(call.attrs.values()))
    if attr.name == "sparse_value":
        raise _Unknown
    return np.asarray(attr.value).astype(object)


def _fill(call: Call, index: int) -> Any:
    attr = call.attrs.get("value")
    return attr.value.astype(object).reshape(()) if isinstance(attr, AttrTensor) else 0


def _same_entries(call: Call, index: int) -> Any:
    return _operand(call, 0)


_FROM_NOTHING: dict[str, Rule] = {
    "Constant": _constant,
    "ConstantOfShape": _fill,
    "Shape": _shape,
    "Size": lambda call, index: _objects([sizes.product(_shape(call, index))]),
}
_FROM_ENTRIES: dict[str, Rule] = {
    "Abs": _elementwise(lambda a: _extreme(True)(a, sizes.multiply(a, -1))),
    "Add": _elementwise(sizes.add),
    "And": _logical(lambda a, b: a and b),
    "Concat": lambda call, index: np.concatenate(
        [_operand(call, position) for position in range(len(call.infos))], call.attr("axis")
    ),
    "Div": _elementwise(_divide),
    "Equal": _elementwise(_equal),
    "Gather": _gather,
    "Greater": _elementwise(lambda a, b: _exceeds(a, b, 1)),
    "GreaterOrEqual": _elementwise(lambda a, b: _exceeds(a, b, 0)),
    "Less": _elementwise(lambda a, b: _exceeds(b, a, 1)),
    "LessOrEqual": _elementwise(lambda a, b: _exceeds(b, a, 0)),
    "Max": _elementwise(_extreme(True)),
    "Min": _elementwise(_extreme(False)),
    "Mod": _modulo,
    "Mul": _elementwise(sizes.multiply),
    "Neg": _elementwise(lambda a: sizes.multiply(a, -1)),
    "Not": _logical(lambda a: not a),
    "Or": _logical(lambda a, b: a or b),
    "Range": _range,
    "ReduceProd": _reduction(sizes.multiply, 1),
    "ReduceSum": _reduction(sizes.add, 0),
    "Slice": _slice,
    "Split": _split,
    "Sub": _elementwise(sizes.subtract),
    "Tile": lambda call, index: np.tile(_operand(call, 0), _ints(call, "repeats")),
    "Transpose": lambda call, index: _operand(call, 0).transpose(call.attr("perm")),
    "Where": _elementwise(lambda test, a, b: a if a == b or test else None if test is None else b),
    "Xor": _logical(lambda a, b: a != b),
} | dict.fromkeys(
    ("Cast", "CastLike", "Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"),
    _same_entries,
)


def _held(entry: Any, typ: Tensor) -> Any:
    """The entry as the dtype holds it, or None if it would overflow."""
    if entry is None or isinstance(entry, float):
        return entry
    if typ.dtype == BOOL:
        return None if (is_zero := _equal(entry, 0)) is None else not is_zero
    if isinstance(entry, Polynomial):
        fits = typ.dtype.itemsize >= 4 and (typ.dtype.kind == "i" or sizes.at_least(entry, 0))
        return entry if fits else None
    low, high = integer_range(typ.dtype)
    return int(entry) if low <= entry <= high else None


def known_entries(call: Call, index: int, typ: Type | None) -> tuple[Any, ...] | None:
    name = call.op.name
    rule = _FROM_NOTHING.get(name)
    if rule is None and any(info is not None and info.known is not None for info in call.infos):
        rule = _FROM_ENTRIES.get(name)
    if rule is None or not isinstance(typ, Tensor):
        return None
    if name == "Identity":
        return call.known(0)
    if (typ.dtype.kind not in "biu" and name != "Constant") or not _is_small(typ):
        return None
    try:
        result = rule(call, index)
    except _Unknown:
        return None
    array, shape = (
        result if isinstance(result, np.ndarray) else _objects([result]),
        static_shape(typ) or (),
    )
    flat = (
        array.ravel() if array.size == math.prod(shape) else np.broadcast_to(array, shape).ravel()
    )
    entries = tuple(_held(entry, typ) for entry in flat)
    return entries if not entries or any(entry is not None for entry in entries) else None
