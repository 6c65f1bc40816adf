"""Normalization layers."""

from __future__ import annotations

from spoxlite._lowering.conversions.draft import Draft, refuse_unless
from spoxlite._lowering.conversions.steps import (
    down,
    drop_attr,
    only_grew,
    reads_old_nodes,
    run_on_matrix,
    unchanged,
    up,
)
from spoxlite._types.dtypes import FLOAT64

only_grew("BatchNormalization", at=(15,))
only_grew("InstanceNormalization", "LpNormalization", at=(22,))
only_grew("LRN", at=(13,))
only_grew("MeanVarianceNormalization", at=(13,))

reads_old_nodes("BatchNormalization", "InstanceNormalization", at=(6,))
# Version 29 computes the variance in a way that loses less. Going down, it is written out.
reads_old_nodes("MeanVarianceNormalization", at=(29,))


# BatchNormalization

up(7, "BatchNormalization")(drop_attr("is_test"))
down(9, "BatchNormalization")(unchanged)
down(14, "BatchNormalization")(unchanged)


@up(9, "BatchNormalization")
def _each_position_as_a_channel(draft: Draft) -> None:
    if draft.pop_attr("spatial"):
        return
    for position in range(1, 5):
        draft.set_input(position, draft.emit("Reshape", draft.input(position), [-1]))
    run_on_matrix(draft, 1)


@up(14, "BatchNormalization")
def _state_training(draft: Draft) -> None:
    """Before, having more outputs than one is what selected training."""
    refuse_unless(not any(draft.keep[3:]), "it has no saved_mean and saved_var outputs")
    if len(draft.keep) > 1:
        draft.set_attr("training_mode", 1)
        draft.keep = [True] * 3


# GroupNormalization


@up(21, "GroupNormalization")
def _parameters_by_channel(draft: Draft) -> None:
    """Version 18 has one scale and bias for each group, and 21 one for each channel."""
    if draft.type(0) is not None and draft.dtype(0) == FLOAT64:
        # By default, version 21 computes in float32.
        draft.set_attr("stash_type", FLOAT64)
    emit = draft.emit
    channels = emit("Gather", emit("Shape", draft.input(0)), [1])
    group_size = emit("Div", channels, [draft.attr("num_groups")])
    grid = emit("Concat", [1], group_size, axis=0)
    for position in (1, 2):
        column = emit("Unsqueeze", draft.input(position), [1])
        draft.set_input(position, emit("Reshape", emit("Expand", column, grid), channels))
