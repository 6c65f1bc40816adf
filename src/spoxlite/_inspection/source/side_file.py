"""The file beside a program, which holds its large data.

It is a model of one node, which no runtime knows. The weights and a lookup in each table are that
node's inputs, and the large attributes are its own. So `export` and `load` do all the work, for
any dtype and size.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence as Seq
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx

import spoxlite
from spoxlite import Lookup, Model, Table, Tensor, Var
from spoxlite._inspection.source.snippets import Code, quoted
from spoxlite.attributes import Attr, AttrGraph, AttrGraphs, AttrTensor

# Below this, reading the weights into memory costs less than a third file does.
_WORTH_A_DATA_FILE = 16 << 20
_BYTES_OF_A_KEY = 24
_DATA_FILE_MARK = b"spoxlite stamp"
_HOLDER = spoxlite.custom_op("Stored", domain="spoxlite", output_types=Tensor(bool, ()))


class SideFile:
    """What has been put aside so far. Each method gives the expression that gets it back."""

    def __init__(self, weight_names: set[str]) -> None:
        """A name that is made up avoids `weight_names`."""
        self._taken = set(weight_names)
        self._keys: dict[object, str] = {}
        self._weights: dict[str, Var] = {}
        self._attributes: dict[str, Attr] = {}
        self._lookups: list[Var] = []
        self._nbytes = 0

    def __bool__(self) -> bool:
        return bool(self._weights or self._attributes or self._lookups)

    def weight(self, owner: object, data: Attr, name: str, *, keeps_name: bool = False) -> Code:
        """A weight with the data of `owner`."""
        if owner not in self._keys:
            key = name if keeps_name and name not in self._weights else self._unused(name)
            self._keys[owner] = key
            self._weights[key] = spoxlite.initializer(data, name=key)  # type: ignore[arg-type]
            # Text cannot go to a data file.
            self._nbytes += 0 if self._weights[key].dtype.kind == "U" else data.nbytes
        key = self._keys[owner]
        parts = (Code(key, quoted(key)),)
        return Code(self._weights[key], "stored.weights[", parts, "]", is_subscript=True)

    def tensor(self, owner: Var, data: Attr, name: str) -> Code:
        """The data of a constant or a default."""
        weight = self.weight(owner, data, name)
        # `const` would copy an array, and decode and encode its text, but takes an Attr as it is.
        is_dear = data.nbytes > _WORTH_A_DATA_FILE or weight.value.dtype.kind == "U"
        if owner.node is None:
            return replace(weight, value=weight.value.value, tail="].value")
        return replace(
            weight, value=data, tail='].node.attributes["value"]' if is_dear else "].value"
        )

    def attribute(self, attr: Attr) -> Code:
        """The attribute, which any operator takes in place of a value."""
        if isinstance(attr, AttrGraph | AttrGraphs):
            # `load` would turn a graph into nodes, so it is stored as bytes.
            data = AttrTensor(np.frombuffer(attr.proto.SerializeToString(), np.uint8), "value")
            stored = replace(self.weight(attr, data, attr.name), tail="].value.tobytes()")
            field = "g" if isinstance(attr, AttrGraph) else "graphs[:]"
            return Code(attr, "onnx.AttributeProto.FromString(", (stored,), f").{field}")
        if attr not in self._keys:
            self._keys[attr] = self._unused(attr.name)
            self._attributes[self._keys[attr]] = attr
        return Code(attr, f"stored_attributes[{quoted(self._keys[attr])}]")

    def table(self, lookups: Seq[Lookup]) -> Code:
        """The table that these read, with all of its columns."""
        table: Table[Any] = lookups[0].table
        keys = [spoxlite.argument(Tensor(key.dtype, (None,))) for key in lookups[0].keys]
        types = table.value_types
        defaults = {label: spoxlite.argument(typ) for label, typ in types.items()}
        if not types:
            self._lookups.append(table.contains(keys))
        elif isinstance(table.options["values"], list):
            self._lookups += spoxlite.lookup(keys, table, default=defaults).values()
        else:
            self._lookups.append(spoxlite.lookup(keys, table, default=defaults.popitem()[1]))
        row = sum(typ.dtype.itemsize * math.prod(cast(Any, typ.shape)) for typ in types.values())
        self._nbytes += len(table) * (row + _BYTES_OF_A_KEY)
        by_name = spoxlite.as_model(self._lookups).tables
        name = next(name for name, each in by_name.items() if each is table)
        return Code(table, f"stored.tables[{quoted(name)}]")

    def _unused(self, stem: str) -> str:
        numbered = (f"{stem}_{number}" for number in itertools.count(len(self._keys)))
        name = next(each for each in itertools.chain([stem], numbered) if each not in self._taken)
        self._taken.add(name)
        return name

    def opening(self, file_name: str) -> list[str]:
        """The lines with which the program opens the file."""
        lines = [f"stored = spoxlite.load(Path(__file__).with_name({quoted(file_name)}))"]
        if self._attributes:
            lines.append("stored_attributes = spoxlite.nodes(stored)[-1].attributes")
        return lines

    def export(self, path: Path, program: str) -> None:
        """Write the file, marked as that of the program with this name."""
        holder = _HOLDER(*self._weights.values(), *self._lookups, **self._attributes)
        # The names of inputs and outputs go before those of weights.
        arguments = spoxlite.as_model(holder).inputs.values()
        inputs = {self._unused(f"key_{n}"): var for n, var in enumerate(arguments)}
        has_data = self._nbytes > _WORTH_A_DATA_FILE
        model = Model(inputs, {self._unused("stored"): holder})
        model.export(path, external_data=has_data, producer=_producer(program, has_data))


def _producer(program: str, has_data: bool) -> tuple[str, str]:
    return "spoxlite", f"to_python({program!a}){', with a data file' * has_data}"


def own_files(path: Path, program: str) -> list[Path]:
    """The side file and its data file, if they were written for the program with this name."""
    head = _head_of(path)
    for files in ([path], [path, data_file_of(path)]):
        name, version = _producer(program, has_data=len(files) > 1)
        mark = onnx.ModelProto(producer_name=name, producer_version=version).SerializeToString()
        # Only the IR version comes before the producer.
        if head[2:].startswith(mark):
            return files if _DATA_FILE_MARK in _head_of(files[-1]) else [path]
    return []


def _head_of(path: Path) -> bytes:
    if path.is_symlink() or not path.is_file():
        return b""
    with open(path, "rb") as file:
        return file.read(4096)


def data_file_of(path: Path) -> Path:
    """Where `export` puts a model's external data."""
    return path.with_name(path.name + ".data")
