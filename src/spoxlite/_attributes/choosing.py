"""The kind of attribute that a Python value or annotation stands for, without a schema."""

from __future__ import annotations

import types
import typing
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np
import numpy.typing as npt

from spoxlite._attributes.classes import CLASSES, Attr, AttrDtype, AttrRef, AttrTensor
from spoxlite._attributes.face import kind_of, renamed
from spoxlite._payloads.blocks import Block, PackedText
from spoxlite._payloads.columns import blocks_of, consume
from spoxlite._payloads.foreign import as_numpy
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError


def _class_for(python_classes: Collection[object], *, is_list: bool) -> type[Attr] | None:
    """The first Attr class that stands for any of these classes of Python's."""
    real_classes = [each for each in python_classes if isinstance(each, type)]
    for cls in CLASSES:
        kind = kind_of(cls)
        if kind.is_list == is_list and any(issubclass(each, kind.python) for each in real_classes):
            return cls
    return None


def attribute_of(value: object, name: str) -> Attr:
    """An attribute of the kind that the value's own type suggests. An empty list is of ints."""
    if isinstance(value, Attr):
        return renamed(value, name)
    value = as_numpy(value, name)
    if (cls := _class_for([type(value)], is_list=False)) is not None:
        return cls(value, name)
    if isinstance(value, Iterator):
        value = list(value)
    entries = value.keys() if isinstance(value, Mapping) else value
    cls = _class_for(_classes_of_entries(entries, name) or [int], is_list=True)
    if cls is None:
        raise BadTypeError(f"{name} is {show(value)}, which no kind of attribute holds.")
    return cls(value, name)


def _classes_of_entries(column: object, name: str) -> set[type]:
    classes: set[type] = set()

    def note(block: Block) -> None:
        if isinstance(block, PackedText):
            classes.add(str)
        elif isinstance(block, np.ndarray) and block.dtype.kind != "O":
            classes.add(block.dtype.type)
        else:
            classes.update(map(type, block))

    consume(blocks_of(column, name), name, note)
    return classes


def class_for_annotation(annotation: object) -> type[Attr] | None:
    """The kind of a function's attribute that is annotated so, if there is one."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return _class_for_union(arguments)
    if annotation is npt.DTypeLike:
        return AttrDtype
    if origin is npt.NDArray:
        return AttrTensor
    if annotation in (Attr, AttrRef):
        return None
    if isinstance(annotation, type) and issubclass(annotation, Attr):
        return annotation
    if (cls := _class_for([origin or annotation], is_list=False)) is not None:
        return cls
    if isinstance(origin, type) and issubclass(origin, Iterable) and arguments:
        entry = typing.get_origin(arguments[0]) or arguments[0]
        return _class_for([entry], is_list=True)
    return None


def _class_for_union(members: Iterable[object]) -> type[Attr] | None:
    telling = [member for member in members if member not in (type(None), Attr, AttrRef)]
    if any(typing.get_origin(member) is np.dtype for member in telling):
        return AttrDtype
    return class_for_annotation(telling[0]) if len(telling) == 1 else None
