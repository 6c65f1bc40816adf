"""Keys that are matched by order: a time for an as-of join, or pandas' intervals."""

from __future__ import annotations

import sys
from collections.abc import KeysView, Sized
from itertools import islice
from typing import Any

from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.frames import extension_name, is_instance
from spoxlite._tables.search import Spec
from spoxlite._tables.table_data import Column, TableData
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError, BadValueError, EntryError


def as_of(spec: Spec, time: Column, tolerance: object) -> Spec:
    """The spec of a table whose last key is this time. A duration becomes microseconds."""
    if isinstance(time.data, Sized) and time.is_text():
        raise BadTypeError(f"{time.name} holds text, and asof needs times or numbers. Parse it.")
    if tolerance is None:
        return spec._replace(match="asof")
    data = to_tensor(tolerance, "tolerance", times=True)
    if data.shape or data.dtype.kind not in "iuf" or not data.array() >= 0:
        raise BadValueError(
            f"tolerance must be a duration or number from 0 up, not {show(tolerance)}."
        )
    return spec._replace(match="asof", tolerance=data.array().item())


def with_intervals(source: TableData, spec: Spec) -> tuple[TableData, Spec]:
    """If the last key is of intervals, the same table with a column for each of their ends."""
    *groups, last = source.keys
    data: Any = last.data
    if extension_name(getattr(data, "type", None)) == "pandas.interval":
        data = data.to_pandas()
    if spec.match != "equal" or not _has_intervals(data):
        return source, spec
    try:
        data = data if hasattr(data, "dtype") else list(data)
        intervals = sys.modules["pandas"].IntervalIndex(data)
    except (TypeError, ValueError) as error:
        raise EntryError(f"{last.name} is no column of intervals: {error}") from None
    if intervals.hasnans:
        row = intervals.isna().argmax()
        raise EntryError(f"{last.name}[{row}] is missing. Drop or fill missing values first.")
    ends = [Column(last.name, intervals.left), Column(last.name, intervals.right)]
    return source._replace(keys=[*groups, *ends]), spec._replace(match=intervals.closed)


def _has_intervals(data: Any) -> bool:
    if is_instance(getattr(data, "dtype", None), "pandas", "IntervalDtype"):
        return True
    is_plain = (
        isinstance(data, list | tuple | KeysView)
        or is_instance(data, "pandas", "Series")
        or is_instance(data, "pandas", "Index")
    )
    return is_plain and any(is_instance(each, "pandas", "Interval") for each in islice(data, 1))
