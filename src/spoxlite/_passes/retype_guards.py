"""The two numbers that do not fit and may be clamped: a mask, and the epsilon of a variance."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._ops.operators import ARGUMENT
from spoxlite._passes.retype_extents import MOVING, few_numbers, limits_of, numbers_in
from spoxlite._passes.retype_steps import DtypeStep, Steps, is_literal
from spoxlite._types.dtypes import FLOATS, Array, DType

_CARRYING = MOVING | {"", "Cast", "Concat", "Gather", "Trilu", "Where", "Add", "Max", "ScatterND"}


class Guard(NamedTuple):
    """A constant that may be clamped, provided that all these steps are narrow."""

    source: NodeRecord
    steps: list[DtypeStep]


def clamped(numbers: Array, dtype: DType) -> Array:
    """The numbers in the narrow dtype, where a mask is still low and an epsilon still positive."""
    with np.errstate(over="ignore"):
        narrow = numbers.astype(dtype)
    if dtype not in FLOATS:
        return narrow
    info = np.finfo(dtype)
    # A quarter of the range leaves room to add a score and a second mask.
    narrow[np.isinf(narrow) & np.isfinite(numbers)] = -(2.0 ** (info.maxexp - 2))
    if numbers.size == 1 and 0 < numbers.item() < limits_of(dtype).small:
        # Runtimes may flush a subnormal float32 to zero.
        least = info.smallest_subnormal if dtype.itemsize == 2 else info.smallest_normal
        narrow[...] = max(narrow.item(), least)
    return narrow


def masks(steps: Steps, peaks: Mapping[ValueId, float]) -> list[Guard]:
    """Each very low constant that only ever reaches a Softmax, with the steps on its way."""
    limits, found = limits_of(steps.new), []
    for node in steps.nodes:
        is_source = is_literal(node) or node.op.is_a("ConstantOfShape")
        if not (is_source and steps.is_old(node.value())):
            continue
        way = _way_to_softmax(steps, node.value())
        if way and _is_mask(node.value(), limits.large):
            found.append(Guard(node, [*way, steps.maker[node, 0]] if node.inputs else way))
    masked = {step for guard in found for step in guard.steps}

    def outweighs_a_mask(score: Value) -> bool:
        is_plain = steps.maker.get(score.identity) not in masked
        return is_plain and peaks.get(score.identity, 0) > limits.large / 16

    return [
        guard
        for guard in found
        if not any(outweighs_a_mask(value) for step in guard.steps for value in step.data)
    ]


def _is_mask(value: Value, limit: float) -> bool:
    """Whether all entries are zero or one very low number."""
    distinct: set[float] = set()
    for block in numbers_in(value.node):
        rest = block[block != 0]
        if rest.size and (rest.max() >= -limit or rest.min() != rest.max()):
            return False
        distinct.update(rest[:1].tolist())
    return len(distinct) == 1 and np.isfinite(distinct.pop())


def _way_to_softmax(steps: Steps, mask: Value) -> list[DtypeStep] | None:
    """The steps that carry a value, if it is added to scores or chosen for them, and no more."""
    results = {value.identity for value in steps.results}
    way: dict[tuple[DtypeStep, bool], None] = {}
    stack = [(mask, False)]
    while stack:
        value, is_applied = stack.pop()
        if value.identity in results or not steps.is_old(value):
            return None
        for step in steps.readers(value):
            if step.name in ("Shape", "Size") or (step.name == "Softmax" and is_applied):
                continue
            is_switch = step.name == "Mul" and not is_applied and _has_flag(steps, step, value)
            if not (step.name in _CARRYING or is_switch):
                return None
            state = (step, is_applied or step.name in ("Add", "Where"))
            if state not in way:
                way[state] = None
                stack += [(output, state[1]) for output in step.outputs]
    return [step for step, _ in way]


def _has_flag(steps: Steps, product: DtypeStep, mask: Value) -> bool:
    """Whether the other factor looks like zeros and ones: `1 - x`, a cast integer, or an input."""
    others = [value for value in product.data if value.identity != mask.identity]
    if len(others) != 1:
        return False
    (flag,) = others
    while (step := steps.maker.get(flag.identity)) and step.name in MOVING and step.data:
        flag = step.data[0]
    if step is None:
        return flag.node.op is ARGUMENT
    if step.name == "Sub":
        ones = few_numbers(step.data[0])
        return ones is not None and bool((ones == 1).all())
    return (
        step.name == "Cast" and step.data[0].type is not None and step.data[0].dtype not in FLOATS
    )


def epsilons(steps: Steps) -> list[Guard]:
    """Each tiny constant that is added to a variance."""
    adds = [step for step in steps.all if _adds_epsilon_to_variance(steps, step)]
    return [Guard(v.node, [step]) for step in adds for v in step.data if is_literal(v.node)]


def _adds_epsilon_to_variance(steps: Steps, step: DtypeStep) -> bool:
    """Whether this is the Add of `1 / sqrt(mean(x * x) + epsilon)`, which only avoids 0 / 0."""
    if step.name != "Add" or not step.gives:
        return False
    epsilon, variance = sorted(step.data, key=lambda value: not is_literal(value.node))
    numbers, maker = few_numbers(epsilon), steps.maker.get(variance.identity)
    if numbers is None or numbers.size != 1 or not 0 < numbers[0] < limits_of(steps.new).small:
        return False
    if maker is None or maker.name != "ReduceMean" or not _is_square(steps, maker.data[0]):
        return False
    roots = steps.readers(step.gives[0])
    if not roots or any(root.name != "Sqrt" for root in roots):
        return False
    results = {value.identity for value in steps.results}
    return results.isdisjoint(each.outputs[0].identity for each in [step, *roots]) and all(
        user.name in ("Div", "Reciprocal") and user.data[-1].node is root.node
        for root in roots
        for user in steps.readers(root.outputs[0])
    )


def _is_square(steps: Steps, value: Value) -> bool:
    step = steps.maker.get(value.identity)
    if step is not None and step.name == "Mul":
        return step.data[0].identity == step.data[1].identity
    return step is not None and step.name == "Pow"
