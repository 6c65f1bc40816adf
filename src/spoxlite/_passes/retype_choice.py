"""Choosing the steps that stay wide. All others become narrow."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping

import numpy as np

from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._ops.operators import ARGUMENT
from spoxlite._passes.retype_extents import MOVING, PRODUCTS, Extents, few_numbers
from spoxlite._passes.retype_guards import Guard, epsilons, masks
from spoxlite._passes.retype_probe import overflowing
from spoxlite._passes.retype_steps import DtypeStep, Freedom, Steps, is_literal
from spoxlite._tables.uses import table_nodes
from spoxlite._types.dtypes import FLOATS
from spoxlite._types.kinds import Tensor

_COMPARING = frozenset(["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"])
_PICKING = frozenset(["Gather", "GatherElements"])
_ROUNDING = frozenset(["Floor", "Ceil", "Round", "Mod"])
_COUNTING = frozenset(["Shape", "Size", "MatMulInteger", "ConvInteger"])
# Their constant says nothing of how large the other operand is.
_CHOOSING = frozenset(["Where", "Clip", "Min", "Max", "Pad", "Concat", ""])
_LARGEST_EXACT_HALF = 2048


def _touches(step: DtypeStep, nodes: Container[NodeRecord]) -> bool:
    """Whether the step is of one of these nodes, or reads one that is a constant."""
    constants = [value.node for value in step.reads.values() if is_literal(value.node)]
    return any(node in nodes for node in [step.node, *constants])


class Narrowing:
    """The narrow steps of a graph.

    `kept` are the nodes that the user keeps. `peaks` are the values' magnitudes in a run.
    """

    def __init__(
        self, steps: Steps, kept: Container[NodeRecord], peaks: Mapping[ValueId, float]
    ) -> None:
        self._steps, self._kept, self._overflowing = steps, kept, overflowing(peaks, steps.new)
        self._are_floats = steps.old in FLOATS
        self._extents = Extents(steps)
        self._counts = self._find_counts()
        self._givers = {value.identity: step for step in steps.all for value in step.gives}
        self.tables = table_nodes(steps.nodes)
        guards = masks(steps, peaks) if self._are_floats else []
        self._masked = {step for guard in guards for step in guard.steps}
        if self._are_floats:
            guards += epsilons(steps)
        while True:
            self._wide = self._find_wide(guards)
            # A mask that is not clamped where it starts would be cast to -inf on its way.
            whole = [guard for guard in guards if self._wide.isdisjoint(guard.steps)]
            if len(whole) == len(guards):
                break
            guards = whole
        self.narrow = [step for step in steps.all if step not in self._wide]

    def _find_wide(self, guards: Iterable[Guard]) -> set[DtypeStep]:
        steps = self._steps
        excused: dict[DtypeStep, set[NodeRecord]] = {}
        for guard in guards:
            for step in guard.steps:
                excused.setdefault(step, set()).add(guard.source)
        self._extents.estimate(excused)
        misfits = {step for step in steps.all if self._has_misfit(step, excused)}
        exact = [step for step in steps.all if self._is_exact(step, step in excused)]
        if not self._are_floats:
            misfits = self._connected(misfits | {s for s in exact if self._is_of_table(s)})
        wide = misfits | self._feeding(exact, self._ends_exactness)
        # Rounding before a quantizer moves its steps, so only a large weight is worth a Cast.
        quantizers = [step for step in exact if "Quantize" in step.name]
        wide |= self._feeding([*quantizers, *filter(self._turns_far, steps.all)], self._has_matrix)
        for step in steps.all:
            if step.freedom is not Freedom.FREE or _touches(step, self._kept):
                wide.add(step)
        self._add_idle(wide)
        return wide

    def _has_misfit(
        self, step: DtypeStep, excused: Mapping[DtypeStep, Container[NodeRecord]]
    ) -> bool:
        """`excused` has the constants that may be clamped for each step."""
        for value in [*step.reads.values(), *step.gives]:
            maker = self._steps.maker.get(value.identity)
            is_clamped = step in excused and (value.node in excused[step] or maker in excused)
            if not (is_clamped or self._extents.fits(value)):
                return True
            is_masked = maker in self._masked and maker in excused
            if value.identity in self._overflowing and not is_masked:
                return True
        return False

    # What must not be rounded

    def _is_exact(self, step: DtypeStep, is_excused: bool) -> bool:
        """Whether the step stays wide together with the arithmetic that feeds it."""
        reads = list(step.reads.values())
        if not (reads or step.gives):
            return False
        if step.freedom is Freedom.EXACT or self._is_of_table(step):
            return True
        if step.name in _COMPARING and any(map(self._may_be_key, reads)):
            # Two keys or times may differ only in what would be lost.
            return True
        if any(value.identity in self._counts for value in step.data):
            return True
        if not self._are_floats:
            return False
        if step.name in ("Cast", "CastLike") and step.outputs[0].type is not None:
            return step.outputs[0].dtype not in FLOATS and step.outputs[0].dtype.kind != "b"
        if step.name in _ROUNDING and self._steps.new.itemsize == 2:
            return True
        if any(value.node.op.name.startswith("Dequantize") for value in reads):
            # A runtime fuses these nodes into one of integers.
            return True
        constants = [value for value in reads if is_literal(value.node)]
        if any(map(self._is_spoilt_by_rounding, constants)):
            return True
        is_telling = not is_excused and step.name not in _CHOOSING | PRODUCTS
        return is_telling and not all(map(self._extents.fits, constants))

    def _is_of_table(self, step: DtypeStep) -> bool:
        return _touches(step, self.tables)

    def _may_be_key(self, value: Value) -> bool:
        """Whether the value is entries of an input, or is picked from a list of constants."""
        seen: set[DtypeStep] = set()
        while (step := self._steps.maker.get(value.identity)) and step.data and step not in seen:
            if step.name not in MOVING | {"", "Split", "Cast"} | _PICKING:
                return False
            seen.add(step)
            value = step.data[0]
        is_picked = is_literal(value.node) and any(step.name in _PICKING for step in seen)
        return is_picked or value.node.op is ARGUMENT

    def _is_spoilt_by_rounding(self, constant: Value) -> bool:
        """Whether a whole number would become another, or a number just short of 1 become 1."""
        numbers = few_numbers(constant)
        if numbers is None or not self._extents.fits(constant):
            return False
        narrow = numbers.astype(self._steps.new)
        is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)
        is_near_one = (np.abs(narrow) == 1) & (numbers.size == 1)
        return bool(((narrow != numbers) & (is_whole | is_near_one)).any())

    def _find_counts(self) -> set[ValueId]:
        """Lengths and sums of quantized products, and what is made of those and constants alone."""
        counts: set[ValueId] = set()
        for step in self._steps.all:
            computed = [value for value in step.data if not is_literal(value.node)]
            is_count = bool(computed) and all(value.identity in counts for value in computed)
            if step.name in _COUNTING or (is_count and step.name != "Sqrt"):
                counts.update(v.identity for v in step.outputs if not self._is_small_count(v))
        return counts

    def _is_small_count(self, value: Value) -> bool:
        if isinstance(value.type, Tensor) and value.dtype.kind == "b":
            return True
        known = value.info.constant if self._are_floats else None
        return known is not None and all(abs(n) <= _LARGEST_EXACT_HALF for n in known)

    def _feeding(
        self, exact: Iterable[DtypeStep], is_end: Callable[[DtypeStep], bool]
    ) -> set[DtypeStep]:
        """These steps, and all that feed them back to an end."""
        found = set(exact)
        stack = [value for step in found for value in step.reads.values()]
        while stack:
            step = self._steps.maker.get(stack.pop().identity)
            if step is not None and step not in found and not is_end(step):
                found.add(step)
                stack += step.data
        return found

    def _ends_exactness(self, step: DtypeStep) -> bool:
        return self._are_floats and self._extents.is_layer(step)

    def _has_matrix(self, step: DtypeStep) -> bool:
        weights = filter(None, (value.node.tensor for value in step.data))
        is_matrix = (sum(length > 1 for length in each.shape) > 1 for each in weights)
        return self._ends_exactness(step) and any(is_matrix)

    def _turns_far(self, step: DtypeStep) -> bool:
        """Whether it is a Sin or Cos of a position or a phase, which grows along a sequence."""
        level = [step] if step.name in ("Sin", "Cos") and self._steps.new.itemsize == 2 else []
        for _ in range(12):
            values = [value for each in level if not self._has_matrix(each) for value in each.data]
            if any(v.node.op.is_a("CumSum") or not self._steps.is_old(v) for v in values):
                return True
            makers = dict.fromkeys(self._steps.maker.get(value.identity) for value in values)
            level = list(filter(None, makers))
        return False

    def _connected(self, misfits: set[DtypeStep]) -> set[DtypeStep]:
        """All steps that share integers with these. Times and hashes are large throughout."""
        found, stack, seen = set(misfits), list(misfits), set[ValueId]()
        while stack:
            step = stack.pop()
            for value in [*step.reads.values(), *step.gives]:
                if is_literal(value.node) or value.identity in seen:
                    continue
                seen.add(value.identity)
                for other in [self._steps.maker.get(value.identity), *self._steps.readers(value)]:
                    if other and other not in found and other.name not in ("Shape", "Size"):
                        found.add(other)
                        stack.append(other)
        return found

    # What would gain nothing

    def _add_idle(self, wide: set[DtypeStep]) -> None:
        """Add the steps for which a value would be narrowed, only to be compared or widened."""

        def arrives_wide(value: Value) -> bool:
            giver = self._givers.get(value.identity)
            return not is_literal(value.node) and (giver is None or giver in wide)

        for step in self._steps.all:
            reads = list(step.reads.values())
            if step.gives and (step.name == "Cast" or step.name in MOVING):
                readers = self._steps.readers(step.gives[0])
                if all(map(arrives_wide, reads)) and wide.issuperset(readers):
                    wide.add(step)
        for step in self._steps.all:
            if not step.gives and any(map(arrives_wide, step.reads.values())):
                wide.add(step)
