"""A node on its way from one version of its operator to another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from collections.abc import Sequence as Seq
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spoxlite._attributes.choosing import attribute_of
from spoxlite._attributes.classes import AttrRef
from spoxlite._attributes.face import resolved_by_name
from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import Attrs, NodeRecord, Value, infos_of
from spoxlite._inference.emitting import emitter_beside
from spoxlite._ops.standard import standard_op
from spoxlite._types.dtypes import FLOAT32, INT64, DType

END = 2**63 - 1
"""The end of a slice that goes as far as there is anything."""


class Refusal(Exception):
    """The node cannot be expressed in the other version. The argument says why."""


def refuse_unless(holds: object, reason: str) -> None:
    """Give the conversion up, unless this holds."""
    if not holds:
        raise Refusal(reason)


class Conversion(NamedTuple):
    """What stands for a node in another opset."""

    nodes: Mapping[NodeRecord, Seq[bool]]
    """In order, each with the outputs that it keeps. All but `main` are still to be converted."""
    main: NodeRecord | None
    """The node of the same operator, unless that was written out."""
    results: Seq[Value | None]
    """The value for each output of the old node that is kept."""


class _Finisher(NamedTuple):
    output: int
    apply: Callable[[Value], Value]


class Draft(Call):
    """A mutable copy of a node. `emit` makes the helper nodes that its conversion needs."""

    __slots__ = ("_finishers", "_first_attrs", "_made", "emit", "inputs", "keep", "node", "opset")

    def __init__(self, node: NodeRecord, keep: Seq[bool], opset: int) -> None:
        super().__init__(node.op, (), resolved_by_name(node.attrs), len(node.outputs))
        self.node = node
        self.keep = keep
        self.opset = opset
        self.set_inputs(node.inputs)
        self._first_attrs = dict(self.attrs)
        self._finishers: list[_Finisher] = []
        self._made: list[NodeRecord] = []
        self.emit = emitter_beside(node, log=self._made)

    def input(self, position: int) -> Value:
        """An input that is there."""
        value = self.inputs[position]
        assert value is not None
        return value

    def set_inputs(self, inputs: Iterable[Value | None]) -> None:
        """Replace all inputs."""
        self.inputs = list(inputs)
        self.infos = infos_of(self.inputs)

    def set_input(self, position: int, value: Value | None) -> None:
        """Replace, add or remove one input."""
        inputs = self.inputs + [None] * (position + 1 - len(self.inputs))
        inputs[position] = value
        self.set_inputs(inputs)

    def set_attr(self, name: str, value: object) -> None:
        """Replace or add an attribute, of the kind that the value suggests."""
        self.attrs[name] = attribute_of(value, name)

    def pop_attr(self, name: str) -> Any:
        """Remove an attribute, and give its value or default."""
        value = self.attr(name)
        self.attrs.pop(name, None)
        return value

    def attr_to_input(self, name: str, position: int, dtype: DType = INT64) -> None:
        """Move an attribute, if it is given, into a constant input."""
        if name in self.attrs:
            # A bound past the dtype's range is as good as infinity.
            with np.errstate(over="ignore"):
                array = np.array(self.pop_attr(name), dtype)
            self.set_input(position, self.emit.constant(array))

    def inputs_to_attrs(self, *names: str) -> None:
        """Move the inputs after the first, which must be constants, into these attributes."""
        for position, name in enumerate(names, 1):
            if (entries := self.pop_constant(position)) is not None:
                self.set_attr(name, entries)

    def scalar_to_attr(self, position: int, name: str) -> None:
        """Move a constant input of one element, if it is given, into an attribute."""
        if (entries := self.pop_constant(position)) is not None:
            self.set_attr(name, entries[0])
            refuse_unless(self.attr(name) == entries[0], f"{name} must fit in float32")

    def pop_constant(self, position: int) -> tuple[float, ...] | None:
        """Remove an input that must be a constant, and give its entries if it was there."""
        if self.info(position) is None:
            return None
        entries = self.constant(position)
        refuse_unless(entries is not None, f"{self._name_of(position)} must be a constant")
        self.set_input(position, None)
        return entries

    def pop_ints(self, position: int) -> tuple[int, ...] | None:
        """`pop_constant` for an input of integers."""
        entries = self.pop_constant(position)
        return None if entries is None else tuple(map(int, entries))

    def dtype(self, which: int | str) -> DType:
        """An input's dtype, without which the conversion is refused."""
        refuse_unless(self.type(which), f"the type of {self._name_of(which)} must be known")
        return super().dtype(which)

    def needed_rank(self) -> int:
        """The first input's proven rank, without which the conversion is refused."""
        rank = self.rank(0)
        if rank is None:
            raise Refusal(f"the rank of {self._name_of(0)} must be known; state it with assume")
        return rank

    def lengths(self, start: int, end: int) -> Value:
        """A slice of the first input's shape, taken when the model runs."""
        # The first version needs no Constant of integers, which came with opset 9.
        bounds = attribute_of([start], "starts"), attribute_of([end], "ends")
        shape = self.emit("Shape", self.input(0))
        return self.emit.inferred(standard_op("Slice", 1), (shape,), bounds).value()

    def count(self, start: int, end: int) -> Value:
        """The product of those lengths, as a vector of one entry."""
        return self.emit("ReduceProd", self.lengths(start, end))

    def reshape(self, data: Value, shape: Value) -> Value:
        """A Reshape in which 0 is a length, if the opset can say that."""
        return self.emit("Reshape", data, shape, allowzero=int(self.opset >= 14))

    def then(self, finisher: Callable[[Value], Value], output: int = 0) -> None:
        """Pass an output through more nodes. Later steps wrap the operator more closely."""
        self._finishers.insert(0, _Finisher(output, finisher))

    def axes_to_input(self) -> None:
        """Move `axes` into the second input. An empty list meant the same as none."""
        if self.length("axes"):
            self.attr_to_input("axes", 1)
        self.attrs.pop("axes", None)

    def positive_axes(self, new_axes: int = 0) -> None:
        """Count `axis` and `axes` from the front, as versions before 11 require."""
        axis, axes = self.attr("axis"), self.attr("axes") or ()
        if axis is not None and axis < 0:
            self.set_attr("axis", *self.from_the_front([axis]))
        if min(axes, default=0) < 0:
            self.set_attr("axes", self.from_the_front(axes, new_axes))

    def from_the_front(self, axes: Seq[int], new_axes: int = 0) -> list[int]:
        """The same axes, none of them negative.

        If the rank is unknown, the node runs on transposed operands, whose axis 0 is axis -1.
        """
        if self.rank(0) is not None or not axes or max(axes) >= 0:
            return [axis + self.needed_rank() + new_axes if axis < 0 else axis for axis in axes]
        transposed = partial(self.emit, "Transpose")
        for position, value in enumerate(self.inputs):
            if value is not None and self.rank(position) not in (0, 1):
                self.set_input(position, transposed(value))
        for output in range(len(self.keep)):
            self.then(transposed, output)
        return [-1 - axis for axis in axes]

    def attr_to_scalar_like_data(self, name: str, position: int) -> None:
        """A float attribute becomes an input of the first input's dtype."""
        if self.type(0) is not None:
            self.attr_to_input(name, position, self.dtype(0))
        elif name in self.attrs:
            number = self.emit.constant(self.pop_attr(name), FLOAT32)
            self.set_input(position, self.emit("CastLike", number, self.input(0)))

    def for_all_axes(self, axes: Seq[int], *runs: Seq[float], fill: int, dtype: DType) -> Value:
        """Spread each run of entries for `axes` over all axes, with `fill` for the others.

        Pad has two runs: its starts, and then its ends.
        """
        emit, rank = self.emit, self.rank(0)
        if rank is not None:
            spread = np.full((len(runs), rank), fill, dtype)
            spread[:, list(axes)] = runs
            return emit.constant(spread.ravel())
        ranks = emit("Shape", emit("Shape", self.input(0)))
        filled = emit("Tile", emit.constant([fill], dtype), ranks)
        places = emit.constant(axes, INT64)
        return emit("Concat", *(emit("ScatterElements", filled, places, r) for r in runs), axis=0)

    def run_on_matrix(self, axis: int) -> None:
        """Flatten the first input at `axis`, and give the result the first shape again."""
        x = self.input(0)
        self.set_input(0, self.emit("Flatten", x, axis=axis))
        self.then(lambda y: self.reshape(y, self.emit("Shape", x)))

    def finish(self) -> Conversion:
        """Make the converted node, and those that follow it."""
        inputs, attrs, old = tuple(self.inputs), self._attrs_with_references(), self.node
        if self._finishers or len(self.keep) != len(old.outputs):
            main = self.emit.inferred(self.op, inputs, attrs, len(self.keep))
        else:
            main = self.emit.node(self.op, inputs, attrs, old.outputs, old.subgraphs)
        results = main.values()
        for finisher in self._finishers:
            results[finisher.output] = finisher.apply(results[finisher.output])
        nodes = {node: self.keep if node is main else [True] for node in self._made}
        return Conversion(nodes, main, results)

    def _attrs_with_references(self) -> Attrs:
        """In a function, a reference stays one unless a step has changed its attribute."""
        attrs = dict(self.attrs)
        for attr in self.node.attrs:
            is_untouched = attrs.get(attr.name) is self._first_attrs.get(attr.name)
            still_exists = attr.name in self.op.signature.defaults
            if isinstance(attr, AttrRef) and is_untouched and still_exists:
                attrs[attr.name] = attr
        return tuple(attrs.values())

    def _name_of(self, which: int | str) -> str:
        if isinstance(which, str):
            return which
        formal = self.op.signature.input_at(which)
        return formal.name if formal else f"input {which}"
