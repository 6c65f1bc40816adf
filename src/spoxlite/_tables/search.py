"""What the two layouts have in common."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence as Seq
from typing import Any, NamedTuple, Protocol

from spoxlite._graph.nodes import Value
from spoxlite._making.context import PREFIX, emit, setting
from spoxlite._output.progress import Advance
from spoxlite._payloads.tensors import TensorData
from spoxlite._tables.table_data import Column
from spoxlite._types.dtypes import DType

PICKED_TO_COLLIDE = "The keys seem to be picked to collide. Use layout='encoder'."


class Found(NamedTuple):
    """The outcome of a search, for each element."""

    row: Value
    """A row of the table, which is the key's only where that is present."""
    is_present: Value


class SameKeys(Exception):
    """Two rows have keys that a layout cannot tell apart."""

    def __init__(self, first: int, second: int) -> None:
        self.rows = first, second


class Weights(NamedTuple):
    """Makes one table's initializers, under its own names wherever it is used."""

    prefix: str
    is_named: bool
    is_mapped: bool

    def store(self, data: TensorData, name: str) -> Value:
        """An initializer."""
        with setting(PREFIX, self.prefix):
            return emit.weight(data.described("", self.is_mapped), name if self.is_named else None)


class Index(Protocol):
    """A table's keys in one layout."""

    def search(self, xs: Seq[Value]) -> Found:
        """Find the keys whose parts are `xs`."""


class Layout(NamedTuple):
    """One way to store keys."""

    stored_dtype: Callable[[DType], DType]
    """For the dtype of some numeric keys, the dtype in which the layout stores them."""
    read_text: Callable[[Column, int, Advance], Any]
    """Reads strings into the layout's form, which has a `len`. The int counts the attempts."""
    make_index: Callable[[Seq[Any], Weights, Advance], Index]
    """Indexes the key's parts, each from `read_text` or an array of numbers. Raises SameKeys."""
    is_mapped: bool = False
    """Whether its weights belong in the data file."""
