"""Types of the arguments and outputs of If, Loop, Scan and SequenceMap."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence as Seq

from spoxlite._graph.calls import Call
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import SubgraphRecord, types_of
from spoxlite._inference.checks import checked_axis, require
from spoxlite._inference.workarounds import stacked_after_no_steps
from spoxlite._types import sizes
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
from spoxlite._types.kinds import Dim, Optional, Sequence, Shape, Tensor, Type, tensor
from spoxlite.errors import InferenceError


def check_single(info: Info | None, name: str, dtype: DType) -> None:
    """A count or a condition: one element of the right dtype."""
    if info is None or info.type is None:
        return
    typ = info.type
    is_single = isinstance(typ, Tensor) and typ.dtype == dtype and may_be_single(typ.shape)
    require(is_single, f"{name} must be one {dtype}, not {typ}")


def truth(info: Info | None) -> bool | None:
    """The value of a condition, if exact rules know it."""
    if info is None or not info.constant:
        return None
    return bool(info.constant[0])


def if_outputs(call: Call, then: SubgraphRecord, otherwise: SubgraphRecord) -> list[Info]:
    """What the taken branch gives, or else what holds for both."""
    require(
        len(then.results) == len(otherwise.results),
        f"then_branch gives {len(then.results)} results and else_branch {len(otherwise.results)}",
    )
    taken = truth(call.info("cond"))
    outputs = []
    for position, (a, b) in enumerate(zip(then.results, otherwise.results, strict=True)):
        require(
            same_elements(a.type, b.type),
            f"result {position} is {a.type} in then_branch and {b.type} in else_branch",
        )
        if taken is not None:
            outputs.append(a.info if taken else b.info)
        elif a.info is b.info or (a.info.key == b.info.key and not a.info.has_floats):
            outputs.append(a.info)
        else:
            outputs.append(Info(widen(a.type, b.type)))
    return outputs


def loop_condition_type(call: Call) -> Tensor:
    """The type of the body's condition: that of the one given, or one of shape (1,)."""
    check_single(call.info("M"), "M", INT64)
    check_single(call.info("cond"), "cond", BOOL)
    for name in ("M", "cond"):
        require(call.rank(name) in (None, 0, 1), "M and cond must have rank 0 or 1")
    is_scalar = static_shape(call.type("cond")) == ()
    return tensor(BOOL, () if is_scalar else (1,))


def widened_carries(call: Call, body: SubgraphRecord) -> list[Info]:
    """What holds for each carried value before and after a step."""
    carried = types_of(body.parameters[2:])
    require(
        len(body.results) > len(carried),
        f"body must give the condition and {len(carried)} carried values, "
        f"but gives {len(body.results)} results",
    )
    condition, *results = body.results
    check_single(condition.info, "the condition that body gives", BOOL)
    widened = []
    for position, (before, after) in enumerate(zip(carried, types_of(results), strict=False)):
        if isinstance(before, Optional) and after is not None and not isinstance(after, Optional):
            after = Optional(after)
        require(
            same_elements(before, after),
            f"carried value {position} enters body as {before} and leaves as {after}",
        )
        widened.append(Info(widen(before, after)))
    return widened


def loop_outputs(call: Call, body: SubgraphRecord) -> list[Info]:
    """The carried values, and then the stacked ones."""
    limit, *_ = call.sizes("M") or (None,)
    starts = not call.has("cond") or truth(call.info("cond")) is True
    surely_runs = starts and (not call.has("M") or sizes.at_least(limit, 1))
    steps = None
    if starts and _never_breaks(body) and sizes.at_least(limit, 0):
        steps = sizes.to_dim(limit)

    carried, results = body.parameters[2:], body.results[1:]
    types = []
    for before, after in zip(types_of(carried), types_of(results), strict=False):
        if isinstance(before, Optional) and not isinstance(after, Optional):
            before = before.elem_type
        types.append(after if surely_runs and after else before)
    for each_step in types_of(results[len(carried) :]):
        if not surely_runs and isinstance(each_step, Tensor) and each_step.shape is not None:
            each_step = tensor(each_step.dtype, stacked_after_no_steps(each_step.shape))
        types.append(_stacked(each_step, 0, steps))
    require(types, "body must carry or collect at least one value")
    return [Info(typ) for typ in types]


def _never_breaks(body: SubgraphRecord) -> bool:
    """Whether the body's condition is true, or the one that it was given."""
    condition = body.results[0]
    while condition.node.op.is_a("Identity") or condition.node.op.is_a("Reshape"):
        source = condition.node.inputs[0]
        assert source is not None
        condition = source
    return bool(truth(condition.info)) or condition.node is body.parameters[1].node


def _stacked(typ: Type | None, axis: int, length: Dim) -> Type | None:
    if typ is None:
        return None
    if not isinstance(typ, Tensor):
        raise InferenceError(f"a scan output must be a tensor, not {typ}")
    if typ.shape is None:
        return typ
    axis = checked_axis(axis, len(typ.shape) + 1)
    return tensor(typ.dtype, [*typ.shape[:axis], length, *typ.shape[axis:]])


def scan_parameters(call: Call) -> list[Info]:
    """The states, and one slice of each scanned input."""
    infos = [Info(typ) for typ in types_of(call.infos)]
    for position, axis, shape in _scanned_inputs(call):
        infos[position] = Info(tensor(call.dtype(position), shape[:axis] + shape[axis + 1 :]))
    _scan_steps(call)
    return infos


def _scanned_inputs(call: Call) -> Iterator[tuple[int, int, Shape]]:
    """The position, axis and shape of each whose rank is known."""
    count, scanned = len(call.infos), call.attr("num_scan_inputs")
    require(0 < scanned <= count, f"num_scan_inputs must be from 1 to {count}")
    _check_directions(call, "scan_input_directions", scanned)
    axes = _one_for_each(call, "scan_input_axes", scanned)
    for position, axis in enumerate(axes, start=count - scanned):
        if (shape := call.shape(position)) is not None:
            yield position, checked_axis(axis, len(shape)), shape


def _scan_steps(call: Call) -> Dim:
    steps: Dim = None
    for _, axis, shape in _scanned_inputs(call):
        require(not dims_differ(steps, shape[axis]), "the scan inputs differ in length")
        steps = most_exact(steps, shape[axis])
    return steps


def scan_outputs(call: Call, body: SubgraphRecord) -> list[Info]:
    """The states, and then the stacked values."""
    states = types_of(call.infos)[: -call.attr("num_scan_inputs")]
    results = types_of(body.results)
    require(
        len(results) >= len(states),
        f"body must give the {len(states)} states first, but gives {len(results)} results",
    )
    for position, (before, after) in enumerate(zip(states, results, strict=False)):
        problem = f"state {position} enters body as {before} and leaves as {after}"
        require(compatible(before, after), problem)
    collected = results[len(states) :]
    _check_directions(call, "scan_output_directions", len(collected))
    axes = _one_for_each(call, "scan_output_axes", len(collected))
    steps = _scan_steps(call)
    stacked = [_stacked(typ, axis, steps) for typ, axis in zip(collected, axes, strict=True)]
    return [Info(typ) for typ in states + stacked]


def _one_for_each(call: Call, name: str, count: int) -> Seq[int]:
    entries: Seq[int] = call.attr(name) or [0] * count
    require(len(entries) == count, f"{name} must have {count} entries, not {len(entries)}")
    return entries


def _check_directions(call: Call, name: str, count: int) -> None:
    require(set(_one_for_each(call, name, count)) <= {0, 1}, f"each of {name} must be 0 or 1")


def sequence_map_parameters(call: Call) -> list[Info]:
    """An element of each sequence, and each tensor whole."""
    types = types_of(call.infos)
    return [Info(typ.elem_type if isinstance(typ, Sequence) else typ) for typ in types]


def sequence_map_outputs(call: Call, body: SubgraphRecord) -> list[Info]:
    """A sequence of each result."""
    return [Info(typ and Sequence(typ)) for typ in types_of(body.results)]
