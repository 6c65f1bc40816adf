"""Subgraphs, sequences and optionals."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from spoxlite._attributes.classes import Attr, AttrInt64, AttrInt64s
from spoxlite._graph.nodes import Attrs, Body, Inputs, Node, Value, types_of
from spoxlite._inference.emitting import Emitter
from spoxlite._lowering.conversions.draft import Draft, refuse_unless
from spoxlite._lowering.conversions.steps import down, only_grew, reads_old_nodes, refused, up

ScanMaker: TypeAlias = Callable[[Inputs, Attrs, Body], Node]
"""Traces a body and makes today's Scan of it."""

only_grew("If", "Loop", at=(13, 16, 19, 21, 23, 24, 25))
only_grew("Loop", at=(11,))
only_grew("Scan", at=(16, 19, 21, 23, 24, 25))
only_grew("Optional", at=(28,))
only_grew("OptionalGetElement", "OptionalHasElement", at=(18, 28))
only_grew("SplitToSequence", at=(24,))

reads_old_nodes("If", "Scan", at=(11,))
up(9, "Scan")(refused("version 8 is read as a Scan of Scans, and never converted"))


@down(11, "If")
def _branches_of_one_shape(draft: Draft) -> None:
    """The first version has one shape for both, which a runtime then relies on."""
    one, other = (types_of(branch.results) for branch in draft.node.subgraphs)
    refuse_unless(one == other, "its branches must give the same shapes")


@down(11, "Scan")
def _positive_scan_axes(draft: Draft) -> None:
    for name in ("scan_input_axes", "scan_output_axes"):
        refuse_unless(min(draft.attr(name) or [0]) >= 0, "axes must not be negative")


def batched_scan(
    emit: Emitter, scan: ScanMaker, inputs: Inputs, attrs: dict[str, Attr], body: Body
) -> Node:
    """The retired Scan-8, whose operands have a batch axis first, as a Scan of Scans."""
    lengths, *operands = inputs
    state_count = len(operands) - attrs["num_scan_inputs"].value
    inner_attrs: Attrs = (attrs["num_scan_inputs"],)
    if "directions" in attrs:
        inner_attrs += (AttrInt64s(attrs["directions"], "scan_input_directions"),)

    def whole_sample(*rows: Value) -> list[Value]:
        return scan(rows, inner_attrs, body).values()

    def cut_sample(*rows: Value) -> list[Value]:
        states, scanned, length = rows[:state_count], rows[state_count:-1], rows[-1]
        cut = [_first(emit, row, emit("Unsqueeze", length, [0])) for row in scanned]
        results = whole_sample(*states, *cut)
        full_length = _first(emit, emit("Shape", scanned[0]), [1])
        stacked = [_padded(emit, result, full_length) for result in results[state_count:]]
        return results[:state_count] + stacked

    batched = tuple(operands) if lengths is None else (*operands, lengths)
    one_sample = whole_sample if lengths is None else cut_sample
    return scan(batched, (AttrInt64(len(batched), "num_scan_inputs"),), one_sample)


def _first(emit: Emitter, value: Value, count: Value | list[int]) -> Value:
    return emit("Slice", value, [0], count, [0])


def _padded(emit: Emitter, value: Value, length: Value) -> Value:
    """Zeros fill the steps past a sample's own length."""
    shape = emit("Shape", value)
    missing = emit("Sub", length, _first(emit, shape, [1]))
    zeros = emit("Mul", shape, 0)
    other_axes = emit("Slice", zeros, [1], [2**63 - 1], [0])
    return emit("Pad", value, emit("Concat", zeros, missing, other_axes, axis=0))
