"""How two payloads, or two results, differ. Large ones are read a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from spoxlite._attributes import face
from spoxlite._attributes.classes import Attr
from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.dtypes import Array

_BLOCK = 1 << 18


def attr_difference(a: Attr, b: Attr) -> str | None:
    """A few words on the difference, or None if there is none."""
    ours, theirs = face.payload_of(a), face.payload_of(b)
    if ours is theirs or face.identity_of(a) == face.identity_of(b):
        return None
    if isinstance(ours, TensorData) and isinstance(theirs, TensorData):
        if ours.type != theirs.type:
            return f"{ours.type} became {theirs.type}"
        if ours.size == 1:
            return f"{ours.array().item()!r:.60} became {theirs.array().item()!r:.60}"
    elif not face.is_large(a) or face.kind_of(a) is not face.kind_of(b):
        return f"{face.describe(a)} became {face.describe(b)}"
    if face.length_of(a) != face.length_of(b):
        return f"{face.length_of(a):,} entries became {face.length_of(b):,}"
    if face.kind_of(a).dtype is None and isinstance(ours, Records):
        return "its contents differ"
    pairs = zip(_blocks(ours), _blocks(theirs), strict=True)
    return _entry_differences(pairs) or "only the bits of zeros or NaNs differ"


def result_difference(a: Any, b: Any) -> str | None:
    """A few words on how two results of a runtime differ, or None if they do not."""
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return next(filter(None, map(result_difference, a, b)), None)
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        is_same = type(a) is type(b) and not isinstance(a, list) and repr(a) == repr(b)
        return None if is_same else "their contents differ"
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return f"{a.dtype}{list(a.shape)} became {b.dtype}{list(b.shape)}"
    return _entry_differences([(a.ravel(), b.ravel())])


def _blocks(payload: Records | TensorData) -> Iterator[Array]:
    if isinstance(payload, TensorData) and not isinstance(payload.source, Records):
        for start in range(0, payload.size, _BLOCK):
            yield payload.entries(start, _BLOCK)
        return
    records = payload if isinstance(payload, Records) else payload.source
    assert isinstance(records, Records)
    entries = records.entries()
    while block := list(islice(entries, _BLOCK)):
        yield np.array(block, object if isinstance(block[0], bytes) else None)


def _entry_differences(pairs: Iterable[tuple[Array, Array]]) -> str | None:
    total = count = 0
    first, gaps = None, []
    for a, b in pairs:
        differs = (a != b) & ((a == a) | (b == b))
        if differs.any():
            first = total + int(differs.argmax()) if first is None else first
            count += int(differs.sum())
            if a.dtype.kind not in "OUb":
                with np.errstate(all="ignore"):
                    deltas = a[differs].astype(complex) - b[differs].astype(complex)
                    gaps.append(np.abs(deltas).max())
        total += len(a)
    if not count:
        return None
    size = f", by up to {np.max(gaps):.3g}" if gaps else ""
    return f"{count:,} of {total:,} entries differ{size}; the first is number {first:,}"
