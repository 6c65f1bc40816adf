"""Finding large weights and constants that are equal, so that one copy serves for all."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import NodeRecord
from spoxlite._ops.operators import INITIALIZER
from spoxlite._payloads import wire
from spoxlite._payloads.tensors import TensorData

# Each test costs more than the one before, and runs only on tensors that are still alike.
_TESTS: tuple[Callable[[TensorData], Hashable], ...] = (
    lambda data: (data.type, data.nbytes),
    lambda data: data.sample(),
    lambda data: data.digest,
)


def find_duplicates(nodes: Iterable[NodeRecord]) -> dict[NodeRecord, NodeRecord]:
    """For each node that need not be stored, the one that stands for it.

    `nodes` come producers first. What stands for another is an initializer, or comes before it.
    """
    tensors = {node: data for node in nodes if (data := node.tensor) and data.nbytes > wire.LARGE}
    groups = [list(tensors)]
    for test in _TESTS:
        groups = [part for group in groups for part in _split(group, tensors, test)]
    return dict(pair for group in groups for pair in _duplicates_among(group))


def _split(
    group: list[NodeRecord],
    tensors: Mapping[NodeRecord, TensorData],
    test: Callable[[TensorData], Hashable],
) -> list[list[NodeRecord]]:
    """The parts of a group that the test cannot tell apart, if they have more than one node."""
    if not any(_duplicates_among(group)):
        return []
    if len(set(map(tensors.get, group))) == 1:
        return [group]
    parts: dict[Hashable, list[NodeRecord]] = {}
    for node in group:
        parts.setdefault(test(tensors[node]), []).append(node)
    return [part for part in parts.values() if len(part) > 1]


def _duplicates_among(equal: list[NodeRecord]) -> Iterator[tuple[NodeRecord, NodeRecord]]:
    """Pairs of a duplicate and the node that stands for it, among nodes with equal data.

    Weights that have different names in one loaded model, or from the user, are never merged.
    """
    kept: list[NodeRecord] = []
    places: dict[int | None, dict[str, int]] = {}
    for node in sorted(equal, key=_precedence):
        place = 0
        if (labels := _naming(node)) is not None:
            own_places = places.setdefault(labels.model, {})
            name = node.value().given_name
            place = own_places.setdefault(name, len(own_places))
        if place < len(kept):
            yield node, kept[place]
        else:
            kept.append(node)


def _naming(node: NodeRecord) -> Labels | None:
    """The labels of a weight, or of a Constant that is to be written as it was found."""
    labels = node.labels
    return labels if labels and (node.op is INITIALIZER or labels.is_loaded) else None


def _precedence(node: NodeRecord) -> tuple[bool, bool, bool]:
    """Sorts first the weights that the user named, then loaded ones, unnamed ones, Constants."""
    labels = _naming(node) if node.op is INITIALIZER else None
    return (
        node.op is not INITIALIZER,
        labels is None,
        labels is not None and labels.model is not None,
    )
