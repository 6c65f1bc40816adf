"""The kind of attribute that a Python value or annotation stands for, without a schema."""

from __future__ import annotations

import types
import typing
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

from spoxlite import attributes as kinds
from spoxlite._payloads.blocks import PackedText
from spoxlite._payloads.columns import blocks_of, consume
from spoxlite._types.kinds import Type
from spoxlite._types.text import show
from spoxlite.attributes import Attr
from spoxlite.errors import BadTypeError

# Python's classes, the kind for one such value, and the kind for a list of them.
_KINDS: list[tuple[Any, type[Attr], type[Attr] | None]] = [
    (str | bytes, kinds.AttrString, kinds.AttrStrings),
    (float | np.floating, kinds.AttrFloat32, kinds.AttrFloat32s),
    (int | np.integer | np.bool_, kinds.AttrInt64, kinds.AttrInt64s),
    (np.ndarray, kinds.AttrTensor, kinds.AttrTensors),
    (Type, kinds.AttrType, kinds.AttrTypes),
    (onnx.SparseTensorProto, kinds.AttrSparseTensor, kinds.AttrSparseTensors),
    (onnx.GraphProto, kinds.AttrGraph, kinds.AttrGraphs),
    (np.dtype | type, kinds.AttrDtype, None),
]


def _kind(classes: Iterable[Any], *, of_list: bool) -> type[Attr] | None:
    for python, single, many in _KINDS:
        if any(isinstance(each, type) and issubclass(each, python) for each in classes):
            return many if of_list else single
    return None


def attribute_of(value: Any, name: str) -> Attr:
    """An attribute of the kind that the value's own type suggests. An empty list is of ints."""
    if isinstance(value, Attr):
        return value._named(name)
    if (kind := _kind([type(value)], of_list=False)) is not None:
        return kind(value, name)
    value = list(value) if isinstance(value, Iterator) else value
    classes: set[type] = set()

    def note(block: Any) -> None:
        if isinstance(block, PackedText):
            classes.add(str)
        elif isinstance(block, np.ndarray) and block.dtype.kind != "O":
            classes.add(block.dtype.type)
        else:
            classes.update(map(type, block))

    consume(blocks_of(value, name), name, note)
    if (kind := _kind(classes or [int], of_list=True)) is None:
        raise BadTypeError(f"{name} is {show(value)}, which no kind of attribute holds.")
    return kind(value, name)


def kind_of_annotation(annotation: Any) -> type[Attr] | None:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        rest = [each for each in arguments if each not in (type(None), Attr, kinds.AttrRef)]
        is_dtype = any(typing.get_origin(each) is np.dtype for each in rest)
        return (
            kinds.AttrDtype if is_dtype else kind_of_annotation(rest[0]) if len(rest) == 1 else None
        )
    if annotation is npt.DTypeLike or origin is npt.NDArray:
        return kinds.AttrDtype if annotation is npt.DTypeLike else kinds.AttrTensor
    if isinstance(annotation, type) and issubclass(annotation, Attr):
        return annotation if annotation not in (Attr, kinds.AttrRef) else None
    if (kind := _kind([origin or annotation], of_list=False)) is not None:
        return kind
    is_list = isinstance(origin, type) and issubclass(origin, Iterable)
    return (
        _kind([typing.get_origin(a) or a for a in arguments[:1]], of_list=True) if is_list else None
    )
