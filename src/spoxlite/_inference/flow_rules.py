"""Types of the arguments and outputs of If, Loop, Scan and SequenceMap."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from functools import reduce

from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import Info, Subgraph
from spoxlite._inference import sizes
from spoxlite._inference.checks import checked_axis, require
from spoxlite._types.algebra import (
    compatible,
    dims_differ,
    may_be_single,
    most_exact,
    same_elements,
    static_shape,
    widen,
)
from spoxlite._types.dtypes import BOOL, INT64, DType
from spoxlite._types.kinds import Dim, Optional, Sequence, Tensor, Type, tensor
from spoxlite.errors import InferenceError


def check_single(info: Info | None, name: str, dtype: DType) -> None:
    """A count or a condition: one element of the right dtype."""
    if info is None or (typ := info.type) is None:
        return
    if not (isinstance(typ, Tensor) and typ.dtype == dtype and may_be_single(typ.shape)):
        raise InferenceError(f"{name} must be one {dtype}, not {typ}")


def truth(info: Info | None) -> bool | None:
    """The value of a condition, if exact rules know it."""
    entries = info and info.constant
    return bool(entries[0]) if entries else None


def if_outputs(condition: Info, then: Subgraph, otherwise: Subgraph) -> list[Info]:
    counts = len(then.results), len(otherwise.results)
    require(
        counts[0] == counts[1], "then_branch gives {} results and else_branch {}".format(*counts)
    )
    outputs = []
    for position, (a, b) in enumerate(zip(then.results, otherwise.results, strict=True)):
        if not same_elements(a.type, b.type):
            raise InferenceError(
                f"result {position} is {a.type} in then_branch and {b.type} in else_branch"
            )
        if (taken := truth(condition)) is not None:
            outputs.append(a.info if taken else b.info)
        else:
            outputs.append(a.info if a.info.key == b.info.key else Info(widen(a.type, b.type)))
    return outputs


def loop_condition_type(count: Info | None, condition: Info | None) -> Tensor:
    """The type of the body's condition: that of the one given, or one of shape (1,)."""
    check_single(count, "M", INT64)
    check_single(condition, "cond", BOOL)
    for info in (count, condition):
        shape = info.type.unwrap_tensor().shape if info and info.type else None
        require(len(shape or ()) <= 1, "M and cond must have rank 0 or 1")
    is_scalar = condition is not None and static_shape(condition.type) == ()
    return tensor(BOOL, () if is_scalar else (1,))


def widened_carries(carried: Seq[Type | None], body: Subgraph) -> list[Type | None]:
    """Types that hold for each carried value before and after a step."""
    require(
        len(body.results) > len(carried),
        f"body must give the condition and {len(carried)} carried values, "
        f"but gives {len(body.results)} results",
    )
    check_single(body.results[0].info, "the condition that body gives", BOOL)
    widened = []
    for position, (before, result) in enumerate(zip(carried, body.results[1:], strict=False)):
        after = result.type
        if isinstance(before, Optional) and after is not None and not isinstance(after, Optional):
            after = Optional(after)
        require(
            same_elements(before, after),
            f"carried value {position} enters body as {before} and leaves as {after}",
        )
        widened.append(widen(before, after))
    return widened


def _stacked(typ: Type | None, axis: int, length: Dim, *, names: bool = True) -> Type | None:
    if typ is None:
        return None
    require(isinstance(typ, Tensor), f"a scan output must be a tensor, not {typ}")
    dtype, shape = typ.unwrap_tensor().dtype, typ.unwrap_tensor().shape
    if shape is None:
        return typ
    axis = checked_axis(axis, len(shape) + 1)
    dims = [dim if names or isinstance(dim, int) else None for dim in shape]
    return tensor(dtype, [*dims[:axis], length, *dims[axis:]])


def loop_outputs(count: Info | None, condition: Info | None, body: Subgraph) -> list[Info]:
    limit = count.known[0] if count is not None and count.known else None
    starts = condition is None or truth(condition) is True
    runs = starts and (count is None or sizes.at_least(limit, 1))
    onward = body.results[0]
    while onward.node.is_a("Identity") or onward.node.is_a("Reshape"):
        onward = onward.node.inputs[0] or onward
    never_breaks = truth(onward.info) or onward.node is body.parameters[1].node
    steps = sizes.to_dim(limit) if starts and never_breaks and sizes.at_least(limit, 0) else None

    carried = body.parameters[2:]
    types = []
    for parameter, result in zip(carried, body.results[1:], strict=False):
        typ = parameter.type
        if isinstance(typ, Optional) and not isinstance(result.type, Optional):
            typ = typ.elem_type
        types.append(result.type if runs and result.type else typ)
    # After no steps, onnxruntime gives a named dimension of a scan output the length 0.
    types += [_stacked(r.type, 0, steps, names=runs) for r in body.results[1 + len(carried) :]]
    require(types, "body must carry or collect at least one value")
    return [Info(typ) for typ in types]


def _per_value(call: Call, name: str, count: int) -> Seq[int]:
    entries: Seq[int] = call.attr(name) or [0] * count
    require(len(entries) == count, f"{name} must have {count} entries, not {len(entries)}")
    require("axes" in name or set(entries) <= {0, 1}, f"each of {name} must be 0 or 1")
    return entries


def scan_parameters(call: Call) -> tuple[list[Type | None], Dim]:
    """The types of the body's arguments, and the number of steps."""
    scanned = call.attr("num_scan_inputs")
    require(0 < scanned <= len(call.infos), f"num_scan_inputs must be from 1 to {len(call.infos)}")
    _per_value(call, "scan_input_directions", scanned)
    types = [call.type(position) for position in range(len(call.infos))]
    lengths: list[Dim] = [None]
    for position, axis in enumerate(
        _per_value(call, "scan_input_axes", scanned), len(types) - scanned
    ):
        if (shape := call.shape(position)) is not None:
            axis = checked_axis(axis, len(shape))
            lengths.append(shape[axis])
            types[position] = tensor(call.dtype(position), shape[:axis] + shape[axis + 1 :])
    steps = reduce(most_exact, lengths)
    require(not any(dims_differ(n, steps) for n in lengths), "the scan inputs differ in length")
    return types, steps


def scan_outputs(call: Call, steps: Dim, body: Subgraph) -> list[Info]:
    states = [call.type(i) for i in range(len(call.infos) - call.attr("num_scan_inputs"))]
    collected = body.results[len(states) :]
    require(
        len(body.results) >= len(states),
        f"body must give the {len(states)} states first, but gives {len(body.results)} results",
    )
    for position, (before, after) in enumerate(zip(states, body.results, strict=False)):
        require(
            compatible(before, after.type),
            f"state {position} enters body as {before} and leaves as {after.type}",
        )
    _per_value(call, "scan_output_directions", len(collected))
    axes = _per_value(call, "scan_output_axes", len(collected))
    stacked = [_stacked(r.type, axis, steps) for r, axis in zip(collected, axes, strict=True)]
    return [Info(typ) for typ in states + stacked]


def sequence_map_parameters(infos: Seq[Info]) -> list[Type | None]:
    return [i.type.elem_type if isinstance(i.type, Sequence) else i.type for i in infos]


def sequence_map_outputs(body: Subgraph) -> list[Info]:
    return [Info(result.type and Sequence(result.type)) for result in body.results]
