"""What a rule of `with_shapes` gets: one node, its new operands, and the means to change them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from collections.abc import Sequence as Seq
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import groupby
from typing import NamedTuple, NoReturn, TypeAlias, TypeVar

from spoxlite._attributes.choosing import attribute_of
from spoxlite._attributes.face import resolved_by_name
from spoxlite._editing.copier import Misfit
from spoxlite._graph.calls import Call
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Attrs, Inputs, NodeRecord, Value, infos_of
from spoxlite._inference.emitting import Emitter
from spoxlite._ops.rules import RuleTable
from spoxlite._passes.resizing.guesses import Guesses
from spoxlite._passes.resizing.moving_axes import Axes, Axis, Length, dims_of
from spoxlite._types import sizes
from spoxlite._types.algebra import shape_within, with_shape
from spoxlite._types.dtypes import INT64
from spoxlite._types.kinds import Dim, Shape
from spoxlite.errors import InferenceError

Part: TypeAlias = int | Value
"""One entry of a shape: a number, or a vector of one int64."""
_Option = TypeVar("_Option")

FOLLOW: RuleTable[Callable[[Site], None]] = RuleTable("makes its constants follow new lengths")


class Summation(NamedTuple):
    """A sum or mean over so many old entries, and the moving axes among those that it spans."""

    entries: int
    axes: frozenset[Axis]


class Scaling(NamedTuple):
    """A constant that a value is multiplied by, as precise as its dtype allows."""

    factor: float
    tolerance: float
    label: str


@dataclass
class Attempt:
    """What the rules share during one copy of the graph."""

    axes: Axes
    guesses: Guesses
    added: list[NodeRecord] = field(default_factory=list)
    """The nodes that rules have made."""
    shared: dict[Hashable, Value] = field(default_factory=dict)
    """Values that were made in the main graph, and serve every node that needs the same."""
    joined: dict[Dim, Shape] = field(default_factory=dict)
    """For an axis that Concat made, the lengths of its parts."""
    loops: dict[NodeRecord, NodeRecord] = field(default_factory=dict)
    """For each old node that depends on a counter of a Loop, that Loop."""
    stepped: dict[NodeRecord, set[Axis]] = field(default_factory=dict)
    """For each Loop, the moving axes along which it picks entries by a counter."""
    drawn: set[NodeRecord] = field(default_factory=set)
    """The old nodes that depend on a random draw of a fixed shape."""
    limits: dict[NodeRecord, Axis | None] = field(default_factory=dict)
    """For each Loop, the axis whose length is now its limit."""
    sums: dict[NodeRecord, set[Summation]] = field(default_factory=dict)
    """For each old node, the sums that it is near to."""
    factors: dict[NodeRecord, dict[float, Scaling]] = field(default_factory=dict)
    """For each old node, the constant factors that it is near to."""
    row_counts: set[NodeRecord] = field(default_factory=set)
    """The old nodes that depend on the number of rows in a way that inference does not see."""


class Site:
    """An old node on new operands. A rule changes the operands, or says which axes come out."""

    def __init__(self, attempt: Attempt, node: NodeRecord, inputs: Inputs, attrs: Attrs) -> None:
        self.attempt, self.axes = attempt, attempt.axes
        self.node, self.inputs, self.attrs = node, list(inputs), attrs
        self.emit = Emitter(lambda: node.origin, log=attempt.added)
        self.gives: dict[tuple[int, int], Dim] = {}
        """For an output's index and axis, the dimension that it has whatever inference says."""
        self.by_row: set[int] = set()
        """Axes of the first operand along which a rule has made the node work entry by entry."""
        self.becomes: Value | None = None
        """A value that stands for the node's only output."""

    @property
    def call(self) -> Call:
        """The node on its operands as they are now."""
        attrs = resolved_by_name(self.attrs)
        return Call(self.node.op, infos_of(self.inputs), attrs, len(self.node.outputs))

    def operand(self, position: int) -> Value:
        """An operand that the operator cannot do without."""
        value = self.inputs[position]
        assert value is not None
        return value

    def dims(self, position: int) -> Shape:
        """An operand's new dimensions, or none if it is left out."""
        return dims_of(self.inputs[position]) if position < len(self.inputs) else ()

    def moving(self, position: int = 0) -> dict[int, Axis]:
        """An operand's moving axes."""
        return self.axes.of(self.inputs[position]) if position < len(self.inputs) else {}

    def old_dims(self, position: int) -> Shape:
        """An operand's old dimensions."""
        return dims_of(self.node.inputs[position])

    def old_result(self, index: int = 0) -> Shape:
        """An output's old dimensions."""
        return dims_of(self.node.value(index))

    def refuse(self, problem: str) -> NoReturn:
        """Give up on this node, and so on the guesses that led to it."""
        raise Misfit(InferenceError(f"The node {self.node} {problem}"))

    def refuse_mixing(self, rows: Length) -> NoReturn:
        """Give up, since the node does not keep the rows apart."""
        self.refuse(
            f"may mix or drop entries along {rows}, which was 1 long. If it is meant to, start "
            "from a model of another length, or `substitute` the input."
        )

    def choose(self, question: Hashable, options: Seq[_Option], doubt: str = "") -> _Option:
        """One of several readings, the likeliest first. See `Guess` for `doubt`."""
        doubt = doubt and f"The node {self.node} {doubt}"
        return self.attempt.guesses.choose(self.node, (self.dims(0), question), options, doubt)

    def length(self, dim: Dim | Axis) -> Part:
        """A new length, as the model computes it."""
        if isinstance(dim, int):
            return dim
        name = self.axes.name(dim) if isinstance(dim, Axis) else dim
        source, axis = self.axes.sources.get(name), self.axes.get(name)
        if source is None or source[0].node.inputs:
            # Two lengths with one name may have come about in different ways, so the nearest wins.
            for value in filter(None, self.inputs):
                if name is not None and name in dims_of(value):
                    return _length_of(self.emit, value, dims_of(value).index(name))
        if source is not None:
            key = source[0].identity, source[1]
            if key not in self.attempt.shared:
                emit = Emitter(lambda: source[0].node.origin, log=self.attempt.added)
                self.attempt.shared[key] = _length_of(emit, *source)
            return self.attempt.shared[key]
        size = self.axes.size(axis) if axis else sizes.of_dim(name)
        if not isinstance(size, sizes.Polynomial) or sizes.to_dim(size) is not None:
            self.refuse("needs a length that none of its operands has.")
        ((names, factor),) = size
        factors = [*map(self.length, names), *([[factor]] if factor != 1 else [])]
        return reduce(partial(self.emit, "Mul"), factors)  # type: ignore[return-value]

    def vector(self, parts: Seq[Part]) -> Value:
        """The parts as one vector."""
        pieces: list[object] = []
        for are_numbers, run in groupby(parts, lambda part: isinstance(part, int)):
            entries = list(run)
            pieces += [self.emit.constant(entries, INT64)] if are_numbers else entries
        if len(pieces) == 1 and isinstance(pieces[0], Value):
            return pieces[0]
        return self.emit("Concat", *pieces, axis=0) if pieces else self.emit.constant([], INT64)

    def change(self, name: str, changes: Mapping[int, Part]) -> None:
        """Replace some entries of a list of integers, which is an operand or an attribute."""
        if not changes:
            return
        position = self.node.op.signature.position_of(name)
        parts: list[Part] = []
        for at, entry in enumerate(self.call.sizes(name) or ()):
            if at in changes:
                parts.append(changes[at])
            elif isinstance(entry, int):
                parts.append(entry)
            elif position is not None:
                parts.append(
                    self.emit.cast(self.emit("Gather", self.inputs[position], [at]), INT64)
                )
        if position is not None:
            self.inputs[position] = self.emit.cast(self.vector(parts), self.operand(position).dtype)
        elif all(isinstance(part, int) for part in parts):
            others = (attr for attr in self.attrs if attr.name != name)
            self.attrs = (*others, attribute_of(parts, name))
        else:
            self.refuse(f"has an old length in its attribute {name}. Convert to a newer opset.")

    def with_dims(self, value: Value, dims: Shape) -> Value:
        """A value that a rule has just made, with the names of its moving axes."""
        if dims_of(value) == dims:
            return value
        node = replace(value.node, outputs=(with_dims(value.info, dims),))
        self.attempt.added.append(node)
        return node.value()


def with_dims(info: Info, dims: Shape) -> Info:
    """What is known, with other dimensions."""
    if info.type is None or shape_within(info.type) == dims:
        return info
    return Info(with_shape(info.type, dims))


def _length_of(emit: Emitter, value: Value, axis: int) -> Value:
    return emit("Gather", emit("Shape", value), [axis])
