"""`build` and `export`: named inputs and outputs become a model."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, Unpack

import onnx

from spoxlite._authoring.operands import checked_value
from spoxlite._authoring.var import Var
from spoxlite._editing.cutting import Cut, cut
from spoxlite._graph.nodes import Value
from spoxlite._lowering.declarations import with_repeated_outputs
from spoxlite._lowering.plan import Declaration, ModelPlan, Options
from spoxlite._making.context import warn_user
from spoxlite._models.options import BuildOptions, listing_options, overridden
from spoxlite._models.planning import planned
from spoxlite._ops.domains import ONNX
from spoxlite._output.limits import check_size
from spoxlite._output.proto import to_model
from spoxlite._output.save import checked_target, save
from spoxlite._tables.manifest import describe_tables
from spoxlite._types.algebra import lacks_rank
from spoxlite._types.collector import collector_paused
from spoxlite._types.text import checked_text, show
from spoxlite.errors import BadTypeError, BadValueError, BuildError, PitfallWarning


@listing_options
def build(
    inputs: Mapping[str, Var],
    outputs: Mapping[str, Var],
    **options: Unpack[BuildOptions],
) -> onnx.ModelProto:
    """The model that computes `outputs` from `inputs`, in their order and under their names.

    `opset` is a version of ai.onnx, or a mapping from domain to version. By default it
    is the highest that a node needs, and `ir_version` the lowest that the model needs.
    `name` is the graph's; `doc` and `metadata` are the model's. `source_lines` writes
    each node's file and line into its metadata. `producer` is a name and a version, and
    `value_info` writes the type of every value. An input may be any Var: the graph is cut there.
    `allow_unknown_ranks` writes an input or output without its rank, which onnxruntime takes and
    onnx's checker does not. `output_list` has the outputs' names in order, for a file that lists
    one twice. It has no effect once the outputs are others.
    """
    return build_plan(lambda: plan_model(inputs, outputs, options))


@listing_options
def export(
    inputs: Mapping[str, Var],
    outputs: Mapping[str, Var],
    path: str | os.PathLike[str],
    *,
    external_data: Literal["auto"] | bool = "auto",
    progress: bool | None = None,
    **options: Unpack[BuildOptions],
) -> None:
    """Write the model that `build` would return, without making it in memory.

    Large tensors go to `<path>.data` if `external_data` is True, or if it is "auto" and
    one file cannot hold them. A big hashed Table goes there under "auto" too. An existing
    model is replaced only once the new one is safely on disk. `progress` shows or hides a
    bar; by default a long export shows one on a terminal or in a notebook.
    """
    export_plan(lambda: plan_model(inputs, outputs, options), path, external_data, progress)


def build_plan(make_plan: Callable[[], ModelPlan]) -> onnx.ModelProto:
    """The plan as a model, if one message can hold it."""
    with collector_paused():
        plan = make_plan()
        check_size(plan)
        return to_model(plan)


def export_plan(
    make_plan: Callable[[], ModelPlan], path: object, external_data: object, progress: bool | None
) -> None:
    """Check where and how to write, before the work of planning."""
    if not isinstance(external_data, bool) and external_data != "auto":
        raise BadValueError(
            f"external_data must be 'auto', True or False, not {show(external_data)}."
        )
    target = checked_target(path)
    is_external = external_data if isinstance(external_data, bool) else None
    with collector_paused():
        save(make_plan(), target, is_external, progress)


def plan_model(
    inputs: Mapping[str, Var], outputs: Mapping[str, Var], options: Mapping[str, Any]
) -> ModelPlan:
    """Check what the user gave, and plan its model."""
    return plan_cut(cut(*checked_interface(inputs, outputs)), overridden(Options(), options))


def plan_cut(graph: Cut, options: Options) -> ModelPlan:
    """The plan of a model that is to be written, and so must declare its ranks."""
    plan = planned(graph, options, describe_tables)
    excused = options.original.rankless if options.original else frozenset()
    for side, declarations in (("input", plan.graph.inputs), ("output", plan.graph.outputs)):
        if not options.allow_unknown_ranks:
            _check_ranks([each for each in declarations if each.name not in excused], side)
    if options.keeps_opset:
        _warn_of_written_out(plan)
    return with_repeated_outputs(plan)


def _warn_of_written_out(plan: ModelPlan) -> None:
    """The file had no operator newer than its opset, so an edit put those in, perhaps to fuse."""
    opset = plan.opsets.get(ONNX, 0)
    newer = {node.op for node in plan.written_out if node.op.version > opset}
    # A CastLike becomes one Cast.
    if ops := {op for op in newer if not op.is_a("CastLike")}:
        names = ", ".join(sorted({op.name for op in ops}))
        needed = max(op.version for op in ops)
        warn_user(
            f"The model keeps its file's opset {opset}, so {names} is written out as simpler "
            f"operators. Pass opset={needed} to keep it, or opset={opset} to accept this.",
            PitfallWarning,
        )


def checked_interface(inputs: object, outputs: object) -> tuple[dict[str, Value], dict[str, Value]]:
    """The Values of a model's inputs and outputs, by name."""
    arguments, results = _named_values(inputs, "input"), _named_values(outputs, "output")
    if not results:
        raise BuildError("A model needs at least one output.")
    return arguments, results


def _check_ranks(declarations: list[Declaration], side: str) -> None:
    for name, typ in declarations:
        if lacks_rank(typ):
            raise BuildError(
                f"The {side} {show(name)} has an unknown {'rank' if typ else 'type'}, which "
                "ONNX does not allow. State it with assume(var, Tensor(dtype, shape)); a "
                "dimension may be None."
            )


def _named_values(variables: object, side: str) -> dict[str, Value]:
    if not isinstance(variables, Mapping):
        raise BadTypeError(f"{side}s must be a dict from names to Vars, not {show(variables)}.")
    return {
        checked_text(name, f"An {side}'s name"): checked_value(var, f"The {side} {show(name)}")
        for name, var in variables.items()
    }
