"""Which values may hold numbers that the narrow dtype cannot.

A constant is measured. Inputs are taken to be near 1, and what follows from both is estimated,
so that `x * 1e9` is known to be large until it is divided again, or meets a Softmax.
"""

from __future__ import annotations

import math
import re
from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from spoxlite._attributes import face
from spoxlite._attributes.classes import AttrFloat32
from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._ops.domains import ML
from spoxlite._passes.retype_steps import DtypeStep, Steps, is_literal
from spoxlite._payloads.tensors import TensorData
from spoxlite._runtime.evaluation import constant_value
from spoxlite._types.algebra import innermost
from spoxlite._types.dtypes import FLOATS, STRING, Array, DType

PRODUCTS = frozenset(
    ["MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "DeformConv", "com.microsoft.FusedMatMul"]
)
NORMALIZING = frozenset(
    [f"{kind}Normalization" for kind in ("Batch", "Group", "Instance", "Layer", "Lp", "RMS")]
    + ["LSTM", "GRU", "RNN", "Attention", "Softmax", "Hardmax"]
)
_RESHAPING = frozenset(["Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"])
MOVING = _RESHAPING | {"Transpose", "Expand", "Tile", "Slice"}
_RESETTING = NORMALIZING | {"Sigmoid", "HardSigmoid", "Log", "Exp", "Cos", "Sign"}
_BOUNDED = frozenset(["Tanh", "Erf", "Sin", "Atan", "Softsign"])
_GUARDING = frozenset(["Add", "Sub", "Sum", "Max", "Clip"])
_ML_RESULTS = re.compile(
    r"values_|default_|(target|leaf)_weights|base_values|intercepts|cats_|class"
)

_FEW = 16
"""A tensor of more entries may be learned, and then has some near zero by chance."""


class Extent(NamedTuple):
    """The least and greatest magnitude that matter. Zero and what is not finite fit any float."""

    small: float = 1.0
    large: float = 1.0


ORDINARY = Extent()
_UNBOUNDED = Extent(1.0, 1e300)


def limits_of(dtype: DType) -> Extent:
    """What a dtype holds. Below the lower limit, a float is off by more than 1%."""
    if dtype not in FLOATS:
        return Extent(0.0, float(np.iinfo(dtype).max))
    info = np.finfo(dtype)
    return Extent(64 * float(info.smallest_subnormal), float(info.max))


def numbers_in(node: NodeRecord) -> Iterator[Array]:
    """The numbers that a node holds, in blocks. Most hold none."""
    data: object = node.tensor or node.default
    if data is None and node.op.is_a("Constant"):
        data = constant_value(node)
    elif node.op.is_a("ConstantOfShape"):
        data = next((attr.value for attr in face.resolved_by_name(node.attrs).values()), None)
    if isinstance(data, TensorData) and _may_be_extreme(data.dtype):
        yield from (np.frombuffer(raw, data.dtype.newbyteorder("<")) for raw in data.raw_blocks())
    elif isinstance(data, np.ndarray) and _may_be_extreme(data.dtype):
        yield data.ravel()


def few_numbers(value: Value) -> Array | None:
    """The entries of a small constant."""
    data = value.node.tensor
    if not is_literal(value.node) or (data is not None and data.size > _FEW):
        return None
    numbers = next(numbers_in(value.node), None)
    return numbers if numbers is not None and numbers.size <= _FEW else None


def _may_be_extreme(dtype: DType) -> bool:
    return dtype.kind in "fiu" and dtype.itemsize >= 4


class _Census(NamedTuple):
    extent: Extent
    size: int
    has_both_signs: bool


def _census(blocks: Iterator[Array]) -> _Census:
    small, low, high, size = math.inf, 0.0, 0.0, 0
    for block in blocks:
        size += block.size
        block = block[np.isfinite(block) & (block != 0)]
        if block.size:
            low, high = min(low, float(block.min())), max(high, float(block.max()))
            small = min(
                small, float(np.abs(block if block.dtype.kind == "f" else block * 1.0).min())
            )
    large = max(-low, high)
    return _Census(Extent(small, large) if large else ORDINARY, size, low < 0 < high)


class Extents:
    """An estimate for each value. The `excused` steps have constants that may be clamped."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._limits = limits_of(steps.new)
        self._in_network: set[DtypeStep] = set()
        for step in steps.all:
            makers = (steps.maker.get(value.identity) for value in step.data)
            if self.is_layer(step) or not self._in_network.isdisjoint(makers):
                self._in_network.add(step)
        self._held = {(node, 0): self._measured(node) for node in steps.nodes if node.outputs}
        self._known: dict[ValueId, Extent] = {}

    def of(self, value: Value) -> Extent:
        """The estimate."""
        return self._known.get(value.identity) or self._held.get(value.identity, ORDINARY)

    def fits(self, value: Value) -> bool:
        """Whether the narrow dtype holds the value."""
        return self._beyond(self.of(value)) == ORDINARY

    def is_layer(self, step: DtypeStep) -> bool:
        """Whether the step is a part of a network, whose numbers are approximate and near 1."""
        if not step.data:
            return False
        if step.name == "Gather":
            table = step.data[0].node.tensor
            return table is not None and len(table.shape) > 1 and table.size > 1024
        if step.name == "Div":
            return self._normalizes(*step.data)
        return step.name in PRODUCTS or step.name in NORMALIZING

    def estimate(self, excused: Container[DtypeStep]) -> None:
        """Go over the steps until no more values are found not to fit, since loops go back."""
        self._known = {value.identity: ORDINARY for s in self._steps.all for value in s.outputs}
        misfits: set[tuple[ValueId, bool, bool]] = set()
        count = -1
        while count < len(misfits):
            count = len(misfits)
            for step in self._steps.all:
                extent = ORDINARY if step in excused or not step.outputs else self._of_step(step)
                for value in step.outputs:
                    self._known[value.identity] = own = _within_dtype(extent, value)
                    if (beyond := self._beyond(own)) != ORDINARY:
                        misfits.add((value.identity, beyond.small < 1, beyond.large > 1))

    def _beyond(self, extent: Extent) -> Extent:
        """Only the ends that do not fit. The others would add up over a deep network."""
        small, large = extent
        return Extent(
            small if small < self._limits.small else 1.0,
            large if large > self._limits.large else 1.0,
        )

    def _measured(self, node: NodeRecord) -> Extent:
        if node.op.domain == ML:
            names = [attr for attr in node.attrs if _ML_RESULTS.match(attr.name)]
            # Its attributes are what it gives. Their small numbers are summed, or are not read.
            arrays = (np.ravel(attr.value) for attr in names if face.dtype_of(attr) != STRING)
            small, large = self._beyond(_census(a for a in arrays if a.dtype.kind in "fiu").extent)
            return Extent(small if node.op.name == "LabelEncoder" else 1.0, large)
        extent, size, has_both_signs = _census(numbers_in(node))
        if not size and node.op.name != "Clip":
            given = [abs(a.value) for a in node.attrs if isinstance(a, AttrFloat32)]
            return self._beyond(Extent(1.0, max(filter(math.isfinite, given), default=1.0)))
        if size <= _FEW:
            return extent
        if extent.small < self._limits.small and self._is_noise(node, extent, has_both_signs):
            extent = extent._replace(small=1.0)
        return self._beyond(extent)

    def _is_noise(self, weight: NodeRecord, extent: Extent, has_both_signs: bool) -> bool:
        """Whether a weight's tiny entries are of no account beside its others.

        They matter in a divisor, say, and in the scales of raw features, which may be huge.
        """
        readers = self._steps.readers(weight.value())
        names = {step.name for step in readers}
        has_larger = extent.large > 16 * self._limits.small
        if names <= {"Mul", "PRelu"} and self._in_network.issuperset(readers):
            return has_larger
        if has_both_signs and names <= {"Add", "Sub"} | PRODUCTS | NORMALIZING:
            return has_larger or not names & PRODUCTS
        is_matrix = weight.tensor is not None and sum(n > 1 for n in weight.tensor.shape) > 1
        is_learned = has_both_signs and is_matrix and not names & {"Div", "Reciprocal"}
        return has_larger and (is_learned or names <= PRODUCTS | NORMALIZING)

    def _of_step(self, step: DtypeStep) -> Extent:
        name, node = step.name, step.node
        parts = [self.of(value) for value in step.data]
        own = self._held.get((node, 0), ORDINARY) if name else ORDINARY
        if name == "Mul":
            return _capped(parts[0].small * parts[1].small, parts[0].large * parts[1].large)
        if name == "Div" and self._normalizes(*step.data) and self.fits(step.data[0]):
            return ORDINARY
        if name in ("Div", "Reciprocal"):
            above, below = [ORDINARY, *parts][-2:]
            return _capped(above.small / below.large, above.large / below.small)
        exponents = few_numbers(step.data[1]) if name == "Pow" else None
        if name == "Sqrt" or exponents is not None:
            powers = [0.5] if exponents is None else exponents.tolist()
            logs = [math.log(end) * p for end in parts[0] for p in powers if math.isfinite(p)]
            ends = [math.exp(min(max(log, -690), 690)) for log in logs or [0]]
            return Extent(min(ends), max(ends))
        if name in ("Cast", "CastLike", "BitCast") and self._may_be_any_integer(node):
            return _UNBOUNDED
        if name in MOVING or name in ("Cast", "CastLike", "Neg", "Abs"):
            return parts[0] if parts else ORDINARY
        if name in _RESETTING:
            return ORDINARY
        if node.op.domain == ML or name in ("Constant", "ConstantOfShape"):
            return own
        return Extent(self._smallest(step), self._largest(step, own))

    def _may_be_any_integer(self, cast: NodeRecord) -> bool:
        """Hashes are unsigned, and a text may have any number of digits."""
        source = cast.inputs[0]
        if self._steps.old in FLOATS or source is None or source.type is None:
            return False
        is_unsigned = source.dtype.kind == "u" and source.dtype.itemsize >= 4
        return is_unsigned or source.dtype == STRING or cast.op.is_a("BitCast")

    def _smallest(self, step: DtypeStep) -> float:
        computed = [self.of(value).small for value in step.data if not is_literal(value.node)]
        stated = [self.of(value).small for value in step.data if is_literal(value.node)]
        if step.name in ("Clip", "Min") and any(map(self._is_just_below_one, step.data)):
            # The ceiling is there for a `1 - x` that follows.
            return self._limits.small / 2
        if step.name not in _GUARDING:
            return self._beyond(Extent(min(computed + stated, default=1.0), 1.0)).small
        # A tiny term is lost beside an ordinary one. An epsilon is what is left when that is 0.
        return min([self._beyond(Extent(max(computed, default=1.0), 1.0)).small, *stated])

    def _is_just_below_one(self, value: Value) -> bool:
        numbers = few_numbers(value)
        if numbers is None or self._steps.new not in FLOATS:
            return False
        return bool(((numbers < 1) & (numbers > 1 - 16 * np.finfo(self._steps.new).eps)).any())

    def _largest(self, step: DtypeStep, own: Extent) -> float:
        data = step.data
        if step.name in _BOUNDED:
            return 1.0
        is_clipped = step.name == "Clip" and len(data) == 3 and all(map(self.fits, data[1:]))
        if step.name == "Sub" and (divisor := self._divisor_of_remainder(*data)):
            data = [divisor]
        elif is_clipped or (step.name == "Mod" and is_literal(data[1].node)):
            data = data[1:]
        elif step.name in ("Clip", "Min", "Max") and not self._replaces_infinities(step):
            data = [value for value in data if not _is_loose_bound(step.node, value)]
        return self._beyond(Extent(1.0, max([own.large, *(self.of(v).large for v in data)]))).large

    def _replaces_infinities(self, step: DtypeStep) -> bool:
        """Whether it clips to both ends of the dtype, as `nan_to_num` does, and so gives those."""
        if step.name != "Clip" or len(step.data) != 3 or self._steps.old not in FLOATS:
            return False
        bounds, end = map(few_numbers, step.data[1:]), np.finfo(self._steps.old).max
        return all(each is not None and (np.abs(each) == end).all() for each in bounds)

    def _divisor_of_remainder(self, whole: Value, part: Value) -> Value | None:
        """The `n` of `a - a // n * n`."""
        factors = part.node.inputs if part.node.op.is_a("Mul") else ()
        for quotient in filter(None, factors):
            dividend = quotient.node.inputs[0] if quotient.node.op.is_a("Div") else None
            if dividend and dividend.identity == whole.identity:
                return quotient.node.inputs[1]
        return None

    def _normalizes(self, above: Value, below: Value) -> bool:
        """Whether the divisor is made from the dividend, as in `x / (norm(x) + 1e-12)`."""
        level = [below]
        for _ in range(6):
            makers = [self._steps.maker.get(value.identity) for value in level]
            level = [value for step in makers if step for value in step.data][:_FEW]
            if any(value.identity == above.identity for value in level):
                return True
        return False


def _is_loose_bound(node: NodeRecord, value: Value) -> bool:
    """Whether an operand is a negative floor or a positive ceiling, which makes nothing larger."""
    numbers = few_numbers(value)
    if numbers is None or (node.op.name == "Clip" and value is node.inputs[0]):
        return False
    is_floor = node.op.name == "Max" or (node.op.name == "Clip" and value is node.inputs[1])
    return bool((numbers <= 0 if is_floor else numbers >= 0).all())


def _capped(small: float, large: float) -> Extent:
    return Extent(min(max(small, 1e-300), 1e300), min(max(large, 1e-300), 1e300))


def _within_dtype(extent: Extent, value: Value) -> Extent:
    """A bool or a byte is never extreme, and an integer is never tiny."""
    dtype = None if value.type is None else innermost(value.type).dtype
    if dtype is None or (dtype.kind == "f" and dtype.itemsize >= 4):
        return extent
    return Extent(1.0, max(extent.large, 1.0)) if _may_be_extreme(dtype) else ORDINARY
