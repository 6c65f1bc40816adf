"""Attributes: each is named once and encoded once.

An attribute is a snapshot of the value that it was given. Pass a ready one to any
number of operators, under any name, and they all share its encoded payload.
"""

from spoxlite._attributes.classes import (
    Attr,
    AttrDtype,
    AttrFloat32,
    AttrFloat32s,
    AttrGraph,
    AttrGraphs,
    AttrInt64,
    AttrInt64s,
    AttrRef,
    AttrSparseTensor,
    AttrSparseTensors,
    AttrString,
    AttrStrings,
    AttrTensor,
    AttrTensors,
    AttrType,
    AttrTypes,
)

__all__ = [
    "Attr",
    "AttrDtype",
    "AttrFloat32",
    "AttrFloat32s",
    "AttrGraph",
    "AttrGraphs",
    "AttrInt64",
    "AttrInt64s",
    "AttrRef",
    "AttrSparseTensor",
    "AttrSparseTensors",
    "AttrString",
    "AttrStrings",
    "AttrTensor",
    "AttrTensors",
    "AttrType",
    "AttrTypes",
]
