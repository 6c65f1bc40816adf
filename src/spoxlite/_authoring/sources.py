"""Vars that no operator makes: arguments, weights, and a Var with a narrower type."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy.typing as npt

from spoxlite._authoring.making import make_node
from spoxlite._authoring.var import Var, checked_value
from spoxlite._graph.nodes import Info, Value
from spoxlite._graph.ops import ARGUMENT, INITIALIZER
from spoxlite._inference.entries import constant_info
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.algebra import compatible, narrow
from spoxlite._types.dtypes import as_dtype
from spoxlite._types.kinds import Type, checked_type
from spoxlite._types.text import checked_text
from spoxlite.attributes import Attr, AttrString, AttrTensor
from spoxlite.errors import InferenceError


def argument(typ: Type) -> Var:
    """A model input of type `typ`. It gets its name from `build` or `export`."""
    return Var(make_node(ARGUMENT, (), (), [Info(checked_type(typ, "argument: typ"))]).value())


def assume(var: Var, typ: Type) -> Var:
    """The same value with a narrower type, on your word. Nothing checks it at run time."""
    value = checked_value(var, "assume: var")
    if not compatible(value.type, checked_type(typ, "assume: typ")):
        raise InferenceError(f"assume: {typ} contradicts the known type {value.type}.")
    return Var(Value(value.node, value.index, Info(narrow(typ, value.type), value.info.known)))


def initializer(
    value: npt.ArrayLike | Iterable[Any],
    dtype: npt.DTypeLike | None = None,
    *,
    name: str | None = None,
) -> Var:
    """A weight. It is stored once, however many nodes use it.

    A read-only array or memory map is held without a copy, provided that no array it
    is a view of is writable; its contents must then stay as they are. Any other data
    is copied now. `name` is kept unless another value has it.
    """
    wanted = None if dtype is None else as_dtype(dtype)
    if isinstance(value, AttrTensor):
        value = value._payload if wanted is None else value.value
    data = to_tensor(value, "value", wanted, exact=False, hold=True)
    return Var(weight(data, None if name is None else checked_text(name, "initializer: name")))


def weight(data: TensorData, name: str | None) -> Value:
    # Past the cache of small attributes, which would keep the base of a held view alive.
    value = AttrTensor._of(data, "value")
    attrs: list[Attr] = [value, AttrString(name, "name")] if name else [value]
    return make_node(INITIALIZER, (), attrs, [constant_info(data)]).value()
