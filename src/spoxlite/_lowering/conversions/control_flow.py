"""Subgraphs, sequences and optionals."""

from __future__ import annotations

from spoxlite._graph.nodes import types_of
from spoxlite._lowering.conversions.draft import Draft, refuse_unless
from spoxlite._lowering.conversions.steps import down, only_grew, reads_old_nodes, refused, up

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
