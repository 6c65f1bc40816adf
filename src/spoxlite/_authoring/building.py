"""`build` and `export`: named inputs and outputs become a model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Literal

import onnx

from spoxlite._authoring.var import Var, checked_value
from spoxlite._graph.nodes import Node, Value
from spoxlite._lowering.lower import lower
from spoxlite._lowering.plan import Declaration, ModelPlan, Options
from spoxlite._ops.operators import ARGUMENT
from spoxlite._output.limits import check_size
from spoxlite._output.proto import to_model
from spoxlite._output.save import checked_target, save
from spoxlite._types.kinds import Tensor
from spoxlite._types.text import checked_text, show
from spoxlite.errors import BadTypeError, BadValueError, BuildError


def build(
    inputs: Mapping[str, Var],
    outputs: Mapping[str, Var],
    *,
    drop_unused_inputs: bool = False,
    opset: int | Mapping[str, int] | None = None,
    ir_version: int | None = None,
    name: str = "main",
    doc: str | None = None,
    metadata: Mapping[str, str] | None = None,
    source_lines: bool = False,
) -> onnx.ModelProto:
    """The model that computes `outputs` from `inputs`, in their order and under their names.

    `opset` is a version of ai.onnx, or a mapping from domain to version. By default it
    is the highest that a node needs, and `ir_version` the lowest that the model needs.
    `name` is the graph's; `doc` and `metadata` are the model's. `source_lines` writes
    each node's file and line into its metadata.
    """
    options = Options(drop_unused_inputs, opset, ir_version, name, doc, metadata, source_lines)
    plan = plan_model(inputs, outputs, options)
    check_size(plan)
    return to_model(plan)


def export(
    inputs: Mapping[str, Var],
    outputs: Mapping[str, Var],
    path: str | os.PathLike[str],
    *,
    external_data: Literal["auto"] | bool = "auto",
    progress: bool | None = None,
    drop_unused_inputs: bool = False,
    opset: int | Mapping[str, int] | None = None,
    ir_version: int | None = None,
    name: str = "main",
    doc: str | None = None,
    metadata: Mapping[str, str] | None = None,
    source_lines: bool = False,
) -> None:
    """Write the model that `build` would return, without making it in memory.

    Large tensors go to `<path>.data` if `external_data` is True, or if it is "auto" and
    one file cannot hold them. A big hashed Table goes there under "auto" too. An existing
    model is replaced only once the new one is safely on disk. `progress` shows or hides a
    bar; by default a long export shows one on a terminal or in a notebook.
    """
    if not isinstance(external_data, bool) and external_data != "auto":
        raise BadValueError(
            f"external_data must be 'auto', True or False, not {show(external_data)}."
        )
    target = checked_target(path)
    options = Options(drop_unused_inputs, opset, ir_version, name, doc, metadata, source_lines)
    forced = external_data if isinstance(external_data, bool) else None
    save(plan_model(inputs, outputs, options), target, forced, progress)


def plan_model(
    inputs: Mapping[str, Var], outputs: Mapping[str, Var], options: Options
) -> ModelPlan:
    """Check what the user gave, and plan its model."""
    arguments, results = _named_values(inputs, "input"), _named_values(outputs, "output")
    if not results:
        raise BuildError("A model needs at least one output.")
    _check_arguments(arguments)
    plan = lower(arguments, results, _checked(options))
    _check_ranks(plan.graph.inputs, "input")
    _check_ranks(plan.graph.outputs, "output")
    return plan


def _check_arguments(arguments: dict[str, Value]) -> None:
    names: dict[Node, str] = {}
    for name, value in arguments.items():
        if value.node.op is not ARGUMENT:
            raise BadTypeError(
                f"The input {show(name)} comes from {value.node.op.name}. An input must be made "
                "by `argument`."
            )
        first_name = names.setdefault(value.node, name)
        if first_name != name:
            raise BuildError(f"The inputs {show(first_name)} and {show(name)} are one argument.")


def _check_ranks(declarations: list[Declaration], side: str) -> None:
    for name, typ in declarations:
        if typ is None or (isinstance(typ, Tensor) and typ.shape is None):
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


def _checked(options: Options) -> Options:
    if not isinstance(options.metadata, Mapping | None):
        raise BadTypeError(f"metadata must be a dict of strings, not {show(options.metadata)}.")
    metadata = {}
    for key, text in (options.metadata or {}).items():
        key = checked_text(key, "A key of metadata")
        metadata[key] = checked_text(text, f"metadata[{show(key)}]", empty=True)
    return options._replace(
        name=checked_text(options.name, "name"),
        doc=None if options.doc is None else checked_text(options.doc, "doc", empty=True),
        metadata=metadata,
        source_lines=bool(options.source_lines),
    )
