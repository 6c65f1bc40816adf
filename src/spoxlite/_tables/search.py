"""What the layouts have in common."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from collections.abc import Sequence as Seq
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from spoxlite._graph.nodes import Holding, Value
from spoxlite._making.context import PREFIX, emit, setting
from spoxlite._output.progress import Advance
from spoxlite._payloads.tensors import TensorData
from spoxlite._tables.table_data import Column
from spoxlite._types.dtypes import Array, DType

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


class Spec(NamedTuple):
    """What a table is, apart from its entries. A file's manifest has the same fields."""

    layout: str
    rows: int = 0
    keys: tuple[tuple[Hashable, str], ...] = ()
    """For each part of the key, its column's name or None, and its dtype."""
    values: tuple[tuple[Hashable, str, tuple[int, ...]], ...] = ()
    """For each column, its name or None, its dtype, and the shape of one value."""
    gives_dict: bool = False
    exact: bool = False
    attempt: int = 0
    """Which seeds its strings were hashed with."""
    match: str = "equal"
    """Or "asof": the last part is a time. Or pandas' `closed`: the two parts are an interval."""
    tolerance: float | None = None


@dataclass(eq=False)
class Owner:
    """Stands for a table in the nodes that hold its data, which must not keep it alive."""

    name: str | None


class Weights(NamedTuple):
    """Makes one table's initializers, under its own names wherever it is used."""

    owner: Owner
    prefix: str
    is_mapped: bool
    may_cut: bool = False
    """Whether many strings go in pieces, which takes StringConcat."""
    group: str = ""
    """What goes before the names and roles of an index that is part of another."""

    def store(self, data: TensorData, name: str, role: str | None = None) -> Value:
        """An initializer. A file's reader finds it by its `role`, by default its name."""
        label = None if self.owner.name is None else self.group + name
        with setting(PREFIX, self.prefix):
            return self.held(emit.weight(data.described("", self.is_mapped), label), role or name)

    def held(self, value: Value, *roles: str) -> Value:
        """Note that the value's node, which is being made, holds this data of the table."""
        value.node.holdings += tuple(Holding(self.owner, self.group + role) for role in roles)
        return value


@dataclass(frozen=True)
class Fingerprinted:
    """A column of strings as 96 bits of hash."""

    fingerprints: Array
    """Two of the three hashes, as one int64."""
    checks: Array
    """The third, as int32."""
    attempt: int
    """Which seeds were used."""
    strings: TensorData | None = None
    """The strings themselves, if the table is exact."""

    def __len__(self) -> int:
        return len(self.checks)

    def at(self, rows: Array) -> Fingerprinted:
        """The hashes of these rows."""
        return Fingerprinted(self.fingerprints[rows], self.checks[rows], self.attempt)


Kept: TypeAlias = TensorData | Fingerprinted
"""A column, as far as its table keeps it."""
Stored: TypeAlias = Mapping[str, TensorData]
"""A file's data of one table, by role."""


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
    read_back: Callable[[Stored, Spec], list[Kept]]
    """The key's parts, from what the index stored. Numbers may come in their stored dtypes."""
    is_mapped: bool = False
    """Whether its weights belong in the data file."""
    may_cut: bool = False
    """Whether it stores many strings in pieces."""
