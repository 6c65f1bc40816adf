"""Vars that no operator makes: arguments, weights, and a Var with a name or a narrower type."""

from __future__ import annotations

import numpy.typing as npt
import onnx

from spoxlite._attributes.classes import AttrTensor
from spoxlite._attributes.face import tensor_of
from spoxlite._authoring.operands import checked_value
from spoxlite._authoring.var import Data, Var
from spoxlite._graph.info import Info, declared_info
from spoxlite._graph.nodes import firmly_named
from spoxlite._making.context import emit
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.fill_values import (
    Filling,
    checked_missing,
    not_beside,
    to_filled,
    to_literal,
)
from spoxlite._payloads.tensors import TensorData
from spoxlite._payloads.times import holds_times
from spoxlite._types.algebra import compatible, narrow
from spoxlite._types.dtypes import INT64, as_dtype, dtype_name
from spoxlite._types.kinds import Tensor, Type, checked_type
from spoxlite._types.text import checked_text
from spoxlite.errors import BadTypeError, BadValueError, InferenceError


def argument(typ: Type, *, default: Data | None = None, missing: object = None) -> Var:
    """A model input of type `typ`. It gets its name from `build` or `export`.

    With a `default`, which is converted to its dtype, the input is optional.

    `missing` is the value that `run` and `Model.feeds` put in place of a null or NaN, and the file
    keeps it. Without it a null is NaN among floats and NaT among times, and is otherwise refused.
    """
    typ = checked_type(typ, "argument: typ")
    if default is None and missing is None:
        return Var(emit.argument(typ))
    if not isinstance(typ, Tensor):
        what = "`missing`" if default is None else "a default"
        raise BadTypeError(f"argument: only a tensor can have {what}, not {typ}.")
    fill = None if missing is None else checked_missing(missing, "argument: missing", typ.dtype)
    data = None if default is None else _checked_default(default, typ, fill)
    return Var(emit.argument(typ, data, missing=fill))


def _checked_default(default: object, typ: Tensor, missing: TensorData | None) -> TensorData:
    name = "argument: default"
    if typ.dtype != INT64 and holds_times(default):
        raise not_beside(name, dtype_name(typ.dtype))
    data = to_filled(
        default, name, typ.dtype, Filling(missing, "Name one with missing=."), hold=True
    )
    if not compatible(data.type, typ):
        raise BadValueError(f"{name} has shape {data.shape}, which is no {typ}.")
    return data


def named(var: Var, name: str) -> Var:
    """The same value, which has just this name in the file of any graph that uses the result.

    `load` finds it under that name. Two values with one name are refused by `build`.
    """
    value = checked_value(var, "named: var")
    return Var(firmly_named(value, checked_text(name, "named: name")))


def assume(var: Var, typ: Type) -> Var:
    """The same value with a narrower type, on your word. Nothing checks it at run time."""
    value = checked_value(var, "assume: var")
    if not compatible(value.type, checked_type(typ, "assume: typ")):
        raise InferenceError(f"assume: {typ} contradicts the known type {value.type}.")
    stated = declared_info(typ)
    info = Info(narrow(stated.type, value.type), value.info.entries)
    info = info.with_hearsay(stated.believed).with_hearsay(value.info.believed)
    return Var(value.with_info(info))


def initializer(
    value: Data,
    dtype: npt.DTypeLike | None = None,
    *,
    name: str | None = None,
) -> Var:
    """A weight. It is stored once, however many nodes use it.

    A read-only array or memory map is held without a copy, provided that no array it
    is a view of is writable; its contents must then stay as they are. Any other data
    is copied now. `name`, by default a TensorProto's own, is kept unless another value has it.
    """
    data = data_of(value, dtype, hold=True)
    if name is None and isinstance(value, onnx.TensorProto):
        name = value.name or None
    if name is not None:
        name = checked_text(name, "initializer: name")
    return Var(emit.weight(data, name))


def data_of(value: object, dtype: npt.DTypeLike | None, *, hold: bool) -> TensorData:
    """What `np.array(value, dtype)` would hold, with times as int64 microseconds."""
    wanted = None if dtype is None else as_dtype(dtype)
    if isinstance(value, AttrTensor):
        value = tensor_of(value) if wanted is None else value.value
    if holds_times(value):
        return to_literal(value, "value", wanted)
    return to_tensor(value, "value", wanted, exact=False, hold=hold)
