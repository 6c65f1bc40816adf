"""A node on its way from one version of its operator to another."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from collections.abc import Sequence as Seq
from typing import Any, TypeAlias

import numpy as np

from spoxlite._graph.calls import Call, resolved
from spoxlite._graph.nodes import Info, Node, Value, infos_of, types_of
from spoxlite._graph.ops import StandardOp, plainest_op
from spoxlite._types.dtypes import INT64, DType
from spoxlite._types.kinds import Type, tensor
from spoxlite.attributes import CLASS_OF_KIND, AttrRef, AttrTensor


class Refusal(Exception):
    """The other version cannot say the same thing. The argument says why."""


class Draft(Call):
    """A mutable copy of a node, with the helper nodes that its conversion needs."""

    __slots__ = ("finishers", "inputs", "keep", "node", "nodes", "opset", "outputs", "unchanged")

    def __init__(self, node: Node, keep: Seq[bool], opset: int) -> None:
        assert isinstance(node.op, StandardOp)
        super().__init__(node.op, (), resolved(node.attrs), len(node.outputs))
        self.node, self.keep, self.outputs = node, keep, list(node.outputs)
        self.opset, self.unchanged = opset, dict(self.attrs)
        self.nodes: list[Node] = []
        self.finishers: list[tuple[int, Callable[[Value], Value]]] = []
        self.set_inputs(node.inputs)

    def set_inputs(self, inputs: Iterable[Value | None]) -> None:
        self.inputs = list(inputs)
        self.infos = infos_of(self.inputs)

    def set_input(self, position: int, value: Value | None) -> None:
        padded = self.inputs + [None] * (position + 1 - len(self.inputs))
        self.set_inputs([*padded[:position], value, *padded[position + 1 :]])

    def input(self, position: int) -> Value:
        value = self.inputs[position]
        assert value is not None
        return value

    def set_attr(self, name: str, value: Any) -> None:
        self.attrs[name] = CLASS_OF_KIND[_kind_of(value)](value, name)

    def pop_attr(self, name: str) -> Any:
        value = self.attr(name)
        self.attrs.pop(name, None)
        return value

    def attr_to_input(self, name: str, position: int, dtype: DType = INT64) -> None:
        if name in self.attrs:
            self.set_input(position, self.const(self.pop_attr(name), dtype))

    def pop_constant(self, position: int) -> tuple[Any, ...] | None:
        """Remove an input that must be a constant, and give its entries if it was there."""
        if self.info(position) is None:
            return None
        entries = self.constant(position)
        if entries is None:
            raise Refusal(f"{self.op.inputs[position].name} must be a constant")
        self.set_input(position, None)
        return entries

    def dtype(self, position: int) -> DType:
        if self.type(position) is None:
            raise Refusal(f"the type of {self.op.inputs[position].name} must be known")
        return super().dtype(position)

    def needed_rank(self, position: int = 0) -> int:
        rank = self.rank(position)
        if rank is None:
            raise Refusal(f"the rank of {self.op.inputs[0].name} must be known")
        return rank

    def unshaped(self, position: int = 0) -> Type | None:
        """The type of an input, without its shape."""
        return self.type(position) and tensor(self.dtype(position), None)

    def const(self, value: Any, dtype: DType = INT64) -> Value:
        array = np.array(value, dtype)
        typ = tensor(dtype, array.shape)
        info = Info(typ, tuple(array.ravel().tolist()))
        op = plainest_op("Constant", (), [typ])
        self.nodes.append(self.node.sibling(op, (), [AttrTensor(array, "value")], [info]))
        return self.nodes[-1].value()

    def emit(self, name: str, inputs: Seq[Value | None], typ: Type | None, **attrs: Any) -> Value:
        """Add a node as opset 14 writes it. It is converted to the target in its turn."""
        op = plainest_op(name, types_of(inputs), [typ])
        made = [CLASS_OF_KIND[_kind_of(value)](value, key) for key, value in attrs.items()]
        self.nodes.append(self.node.sibling(op, inputs, made, [Info(typ)]))
        return self.nodes[-1].value()

    def then(self, finisher: Callable[[Value], Value], output: int = 0) -> None:
        """Pass an output through more nodes. Later steps wrap the operator more closely."""
        self.finishers.insert(0, (output, finisher))

    def finish(self) -> tuple[Node, list[Value]]:
        """The converted node, and the values that stand for the old one's outputs."""
        attrs = dict(self.attrs)
        for attr in self.node.attrs:
            untouched = attrs.get(attr.name) is self.unchanged.get(attr.name)
            if isinstance(attr, AttrRef) and untouched and attr.name in self.op.defaults:
                attrs[attr.name] = attr
        node = self.node.sibling(
            self.op, self.inputs, attrs.values(), self.outputs, self.node.subgraphs
        )
        self.nodes.append(node)
        results = [node.value(index) for index in range(len(self.outputs))]
        for index, finisher in self.finishers:
            results[index] = finisher(results[index])
        return node, results


Rule: TypeAlias = Callable[[Draft], None]
_KINDS: dict[type, tuple[int, int]] = {float: (1, 6), int: (2, 7), str: (3, 8)}


def _kind_of(value: Any) -> int:
    """The AttributeProto type of a plain value. An empty list is one of ints."""
    if isinstance(value, list | tuple | range):
        return _KINDS[type(value[0]) if value else int][1]
    return _KINDS[type(value)][0]


def steps(rules: dict[str, Rule]) -> dict[tuple[str, int], Rule]:
    """A table by operator and version, from keys such as "Squeeze Unsqueeze 13"."""
    table = {}
    for key, rule in rules.items():
        *names, version = key.split()
        table.update({(name, int(version)): rule for name in names})
    return table


# These are not the defaults of the attributes that version 29 added.
HAMMING_BEFORE_29 = {"alpha": 25 / 46, "beta": 21 / 46}
