"""A checksum of a lookup's nodes, the same in a plan and in the graph read from its file."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from collections.abc import Sequence as Seq

from spoxlite._attributes import face
from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._graph.walk import operands
from spoxlite._lowering.conversions.draft import Conversion
from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData

_READ_WHOLE = 1 << 20
"""Of larger data only a sample counts, so that `load` need not read it."""


def checksum(
    nodes: Seq[NodeRecord],
    given: Seq[Value],
    data: Mapping[str, Value],
    facts: str,
    conversions: Mapping[NodeRecord, Conversion],
) -> str:
    """Of the nodes from the `given` values to the last node, as they are written.

    Each value's hash covers its node and its operands' hashes, so names and order do not count.
    """
    hashes = {value.identity: _hash(position) for position, value in enumerate(given)}
    _add(nodes, hashes, conversions)
    roles = sorted((role, hashes.get(value.identity)) for role, value in data.items())
    return _hash(hashes[nodes[-1], 0], roles, facts)


def _add(
    nodes: Iterable[NodeRecord],
    hashes: dict[ValueId, str],
    conversions: Mapping[NodeRecord, Conversion],
) -> None:
    for node in nodes:
        if (conversion := conversions.get(node)) is not None:
            _add(conversion.nodes, hashes, conversions)
            results = enumerate(conversion.results)
            hashes.update(((node, index), hashes[new.identity]) for index, new in results if new)
            continue
        read = [hashes.get(value.identity) for value in operands(node)]
        if node.tensor is not None:
            # An equal weight may be stored in place of a Constant.
            hashes[node, 0] = _hash(_of_payload(node.tensor))
        elif node.op.is_a("Identity"):
            # A subgraph may gain one for a result.
            hashes[node, 0] = read[0] or ""
        else:
            attrs = sorted((attr.name, _of_payload(face.payload_of(attr))) for attr in node.attrs)
            own = _hash(node.op.domain, node.op.name, attrs, read)
            hashes.update(((node, index), f"{own}{index}") for index in range(len(node.outputs)))


def _of_payload(payload: TensorData | Records) -> str:
    if payload.nbytes <= _READ_WHOLE:
        return payload.digest.hex()
    if isinstance(payload, TensorData):
        return _hash(payload.shape, payload.nbytes, payload.sample())
    return _hash(payload.count, payload.nbytes)


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
