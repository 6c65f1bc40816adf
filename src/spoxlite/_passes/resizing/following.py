"""The copy of a graph in which the inputs' changing axes have names, and the constants follow."""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence as Seq
from contextlib import suppress
from dataclasses import replace

from spoxlite._editing.claims import Claims
from spoxlite._editing.copier import Copier, Misfit, Stamp
from spoxlite._graph.nodes import Attrs, Expression, FunctionOp, Inputs, NodeRecord, Value, ValueId
from spoxlite._graph.walk import bodies_of, operands
from spoxlite._making.expressions import ByLengths, nodes_of_expression, on_values, values_in
from spoxlite._ops.random import RANDOM
from spoxlite._passes.resizing import (  # noqa: F401
    aligning,
    defaults,
    positions,
    regrouping,
    spreading,
)
from spoxlite._passes.resizing.bodies import SETTLE, counters_of
from spoxlite._passes.resizing.counts import check_numbers, enter_function, is_noted
from spoxlite._passes.resizing.moving_axes import Axis, Length, dims_of
from spoxlite._passes.resizing.row_checks import check_rows, rows_in
from spoxlite._passes.resizing.sites import FOLLOW, Attempt, Site, with_dims
from spoxlite._types import sizes
from spoxlite._types.algebra import lacks_rank
from spoxlite._types.kinds import Dim, Tensor, is_product
from spoxlite.errors import SpoxliteError


class Following(Copier):
    """Shows each node whose operands move to its rules, and names the axes of its outputs."""

    def __init__(self, attempt: Attempt, given: Mapping[ValueId, Value], claims: Claims) -> None:
        super().__init__(given, claims)
        self._attempt = attempt
        self._altered: set[NodeRecord] = set()
        self._visited = 0
        self.culprits: dict[SpoxliteError, tuple[int, NodeRecord]] = {}
        """For each error, how many nodes came before the one that raised it, and that node."""

    def order(self, results: Seq[Value]) -> list[NodeRecord]:
        nodes, loops = super().order(results), self._attempt.loops
        for node in nodes:
            if node.op.is_a("Loop"):
                loops.update((counter.node, node) for counter in counters_of(node))
        for node in nodes if loops else ():
            for value in operands(node):
                if value.node in loops and not node.subgraphs:
                    loops[node] = loops[value.node]
        drawn = self._attempt.drawn
        for node in nodes:
            is_a_draw = RANDOM.find(node.op) and not node.inputs
            if is_a_draw or (drawn and any(value.node in drawn for value in operands(node))):
                drawn.add(node)
        return nodes

    def remade(self, node: NodeRecord) -> NodeRecord | Seq[Value]:
        self._visited += 1
        try:
            if node.expression is None:
                return self._on_new_operands(node)
            return self._followed_call(node, node.expression)
        except Misfit as misfit:
            self.culprits.setdefault(misfit.args[0], (self._visited, node))
            raise

    def _followed_call(self, node: NodeRecord, call: Expression) -> NodeRecord | Seq[Value]:
        """The last node of a call such as `np.std(x)` or `np.reshape(x, (2, 8))`.

        Making the call again renews the lengths that it read from its operands, as the first
        does. It does not renew those that it was given, which the rules have followed.
        """
        new = [self.read(value, node) for value in values_in(call)]
        call, site = on_values(call, new), Site(self._attempt, node, tuple(new), ())
        reads_lengths = isinstance(call.make, ByLengths)
        try:
            made = self._on_new_operands(node)
        except Misfit:
            if not reads_lengths or any(rows_in(site, value) for value in new):
                raise
            return self._called_again(site, call)
        if made is node or not isinstance(made, NodeRecord):
            return made
        if self._altered.isdisjoint(nodes_of_expression(node)):
            made.expression = call
        elif reads_lengths:
            with suppress(Misfit):
                again = self._called_again(site, call)
                if dims_of(again[0]) == dims_of(made.value()):
                    return again
        return made

    def _called_again(self, site: Site, call: Expression) -> Seq[Value]:
        made = self._chosen_again(site.node, call)
        return _with_moving_axes(site, made).values() if isinstance(made, NodeRecord) else made

    def remade_on(
        self, node: NodeRecord, inputs: Inputs, attrs: Attrs, stamp: Stamp | None
    ) -> NodeRecord | Seq[Value]:
        if inputs == node.inputs and not bodies_of(node):
            # In a function, a node may keep its operands and still read a sum or a count.
            if node.region is not None and any(is_noted(self._attempt, each) for each in inputs):
                check_numbers(Site(self._attempt, node, inputs, attrs), node.values())
            return node
        site = Site(self._attempt, node, inputs, attrs)
        if isinstance(node.op, FunctionOp):
            enter_function(site)
        # The rules go by the old shapes. Reshape's also speaks up where there are none.
        is_known = (
            node.subgraphs
            or node.op.is_a("Reshape")
            or not all(lacks_rank(info.type) for info in node.outputs)
        )
        try:
            for rule in FOLLOW.find_all(node.op) if is_known else ():
                rule(site)
        except SpoxliteError as error:
            site.refuse(f"does not fit any more. {error}")
        if site.becomes or site.attrs is not attrs or tuple(site.inputs) != inputs:
            self._altered.add(node)
        made: NodeRecord | Seq[Value]
        if site.becomes:
            made = replace(site.becomes.node, labels=node.labels)
        else:
            made = super().remade_on(node, tuple(site.inputs), site.attrs, stamp)
        if not isinstance(made, NodeRecord) or made is node:
            return made
        if settle := SETTLE.find(node.op):
            made = _with_moving_axes(site, settle(site, made))
        elif not isinstance(node.op, FunctionOp):
            made = _with_moving_axes(site, made)
            check_rows(site, made.values())
        check_numbers(site, made.values())
        return made


def _with_moving_axes(site: Site, made: NodeRecord) -> NodeRecord:
    """The node, with a name for each axis of its outputs that moves."""
    outputs = list(made.outputs)
    for value in made.values()[: len(site.node.outputs)]:
        old, new = site.old_result(value.index), dims_of(value)
        if not new and (value.index, 0) in site.gives:
            new = (None,) * len(old)
        if len(old) != len(new) or not new:
            continue
        dims = [site.gives.get((value.index, at), dim) for at, dim in enumerate(new)]
        for at, (was, dim) in enumerate(zip(old, dims, strict=True)):
            if isinstance(was, int) and (dim is None or is_product(dim)):
                dims[at] = _derived(site, was, dim, at, len(old))
        outputs[value.index] = with_dims(value.info, tuple(dims))
    if outputs != list(made.outputs):
        made = replace(made, outputs=tuple(outputs))
    for value in made.values() if made.region is None else ():
        for at, axis in site.axes.of(value).items():
            is_exact = axis.marks[0].length.is_a_root and axis not in site.axes.derived
            if axis.is_plain and not is_exact and isinstance(value.type, Tensor):
                site.axes.sources[site.axes.name(axis)] = value, at
    return made


def _derived(site: Site, old: int, dim: Dim, at: int, rank: int) -> Dim:
    """The name of an axis that was `old` long, and whose new length inference cannot tell."""
    moving = [site.moving(p) for p in range(len(site.inputs))]
    beside = [axes[at] for p, axes in enumerate(moving) if at in axes and len(site.dims(p)) == rank]
    lengths = site.axes.lengths_in(sizes.of_dim(dim))
    lengths = lengths or {mark.length for axis in beside for mark in axis.marks}
    if any(length.is_rows for length in lengths):
        return dim
    lengths = lengths or {m.length for axes in moving for a in axes.values() for m in a.marks}
    roots = frozenset(root for each in lengths if not each.is_rows for root in each.roots)
    if not roots:
        return dim
    site.axes.derived.add(axis := Axis.of(Length(old, roots)))
    return site.axes.name(axis)
