"""The one copier of graphs.

It goes over the nodes, producers first, and makes a node again only if an operand changed.
A node with subgraphs goes through the maker that a user's call goes through, so a Loop's body is
copied again from the old one until its types settle. Each job is a subclass that overrides a few
of the public methods.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from collections.abc import Sequence as Seq
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

from spoxlite._attributes import face
from spoxlite._attributes.classes import AttrRef
from spoxlite._attributes.face import resolved_by_name
from spoxlite._editing.claims import Claims
from spoxlite._editing.order import all_reads, by_body, own_parameters
from spoxlite._graph.info import Info
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import (
    Attrs,
    Expression,
    FunctionOp,
    Inputs,
    NamedValue,
    NodeRecord,
    SubgraphRecord,
    Value,
    ValueId,
    are_alike,
)
from spoxlite._graph.origin import Origin, Region, nearest_of
from spoxlite._graph.walk import PassOver, bodies_of, nodes_within, walk, wholly_among
from spoxlite._inference.flow_rules import truth
from spoxlite._inference.infer import can_infer, faults, infer, infer_or_guess
from spoxlite._making.context import REGION, made_at, setting
from spoxlite._making.expressions import (
    allows_the_same_nodes,
    expressed,
    nodes_of_expression,
    on_values,
    values_in,
)
from spoxlite._making.functions import function_of, seen_inside
from spoxlite._making.loops import as_vague_as_before, traced_from
from spoxlite._making.makers import MAKERS, make
from spoxlite._ops.operators import ARGUMENT, PARAMETER, SOURCES
from spoxlite._ops.random import may_draw
from spoxlite.errors import InferenceError, SpoxliteError

Copies: TypeAlias = dict[NodeRecord, Seq[Value]]
"""For each node that changed, the values that stand for its outputs."""


class Stamp(NamedTuple):
    """The origin and labels of a copy."""

    origin: Origin
    labels: Labels | None


class Misfit(Exception):
    """Carries the error of a node whose new operands do not fit.

    The error passes from each node to its users, and is raised only if it reaches a result.
    An If often has a branch for shapes that do not occur.
    """


def _misfit(node: NodeRecord, error: SpoxliteError) -> Misfit:
    return Misfit(type(error)(f"The node {node} does not fit any more. {error}"))


class Copier:
    """Copies a graph in which each value of `given` has a stand-in."""

    def __init__(self, given: Mapping[ValueId, Value] = {}, claims: Claims | None = None) -> None:
        self.given = given
        self.claims = claims or Claims()
        self.copies: Copies = {}
        self.replaced: set[ValueId] = set()
        """The values whose stand-in is no copy of them."""
        self.new_expressions: Mapping[NodeRecord, Expression] = {}
        """What to compute in place of these nodes' own expressions."""
        self._errors: dict[NodeRecord, SpoxliteError] = {}
        self._groups: dict[NodeRecord | None, Seq[NodeRecord]] = {}
        self._functions: dict[Hashable, FunctionOp] = {}
        self._parts: dict[Hashable, list[Value]] = {}
        self._sharing_bodies: set[NodeRecord] = set()

    def copy(self, results: Seq[Value], nodes: Seq[NodeRecord] | None = None) -> list[Value]:
        """The new results. `nodes` are those that may change, by default all after `given`."""
        self._groups = by_body(self.order(results) if nodes is None else nodes, self.reads)
        self._visit(self._groups[None])
        try:
            results = [self.read(value, None) for value in results]
        except Misfit as misfit:
            raise misfit.args[0] from None
        return self._with_own_bodies(results) if self._sharing_bodies else results

    def copy_node(self, node: NodeRecord, inputs: Inputs, attrs: Attrs, stamp: Stamp) -> NodeRecord:
        """One node on other operands, with all that its subgraphs or its function hold."""
        self._groups = by_body([*nodes_within(bodies_of(node)), node], self.reads)
        self._visit(self._groups[None][:-1])
        try:
            made = (self.owner if node.subgraphs else self.remade_on)(node, inputs, attrs, stamp)
        except Misfit as misfit:
            raise misfit.args[0] from None
        assert isinstance(made, NodeRecord)
        return made

    def _visit(self, nodes: Iterable[NodeRecord]) -> None:
        copies, errors = self.copies, self._errors
        for node in nodes:
            if node.op is PARAMETER or node.op is ARGUMENT:
                continue
            if errors:
                errors.pop(node, None)
            if self.replaced:
                self.claims.follow_data(node, self.replaced)
            try:
                made = self.remade(node)
            except Misfit as misfit:
                errors[node] = misfit.args[0]
                continue
            if made is node:
                copies.pop(node, None)
            else:
                copies[node] = made.values() if isinstance(made, NodeRecord) else made

    # What a job may override

    def order(self, results: Seq[Value]) -> list[NodeRecord]:
        """The nodes to visit, producers first."""
        return walk(results, wholly_among(self.given), bodies=True)

    def reads(self, node: NodeRecord) -> Iterable[Value]:
        """The old values whose stand-ins the node's copy reads."""
        return all_reads(node)

    def stamp(self, node: NodeRecord) -> Stamp | None:
        """None to share the node unless an operand changed. A Stamp forces a copy."""
        return None

    def region_of(self, region: Region) -> Region:
        """The region for a subgraph of a stamped node."""
        return region

    def attrs_of(self, node: NodeRecord) -> Attrs:
        """The attributes of the node's copy."""
        return node.attrs

    def excuses(self, node: NodeRecord, fault: str) -> bool:
        """Whether a copy with this kind of fault is made all the same, with vague types.

        Runtimes forgive many of a model's own faults.
        """
        return fault in faults(node.op, node.inputs, node.attrs, len(node.outputs))

    def decides(self, old: Value, new: Value) -> bool:
        """Whether an If with this old and new condition, which is known, becomes its branch."""
        return old.identity in self.replaced or truth(old.info) != truth(new.info)

    def first_guess(self, loop: NodeRecord, inputs: Inputs) -> Seq[Info]:
        """Types to start a Loop's carried values from, or none to start from `inputs`."""
        carried = [parameter.info for parameter in loop.subgraphs[0].parameters[2:]]
        return list(map(as_vague_as_before, inputs[2:], loop.inputs[2:], carried))

    # Values

    def read(self, old: Value, user: NodeRecord | None) -> Value:
        """What the copy of `user` reads in place of the old value. None is the caller."""
        node = old.node
        if self.given and (new := self.given.get((node, old.index))) is not None:
            return self._with_claims(old, new)
        if self._errors and node in self._errors:
            raise Misfit(self._errors[node])
        if (row := self.copies.get(node)) is None:
            return old
        new = row[old.index]
        if old.labels is None and old.info is node.outputs[old.index]:
            return new
        if old.identity not in self.replaced:
            new = self._with_claims(old, new)
        return new if old.labels is None else self.named_as(old, new)

    def named_as(self, old: Value, new: Value) -> Value:
        """The new value, with the labels that the old one got after it was made."""
        return inheriting(old, new, keeps_own=old.identity in self.replaced)

    def _with_claims(self, old: Value, new: Value) -> Value:
        """The new value, with what still holds of all that `assume` or a file added to the old."""
        made = old.node.outputs[old.index]
        if old.info is made:
            return new
        info = new.info if old.type == made.type else self.claims.assumed(new.info, old.type)
        return new.with_info(self.claims.heard(info, old.info))

    # Nodes

    def remade(self, node: NodeRecord) -> NodeRecord | Seq[Value]:
        """The node itself, its copy, or the values that stand for its outputs."""
        if node.expression is not None:
            return self._expression(node, node.expression)
        return self._on_new_operands(node)

    def _expression(self, node: NodeRecord, expression: Expression) -> NodeRecord | Seq[Value]:
        """The last node of a call such as `a // b`. Other operands may need other nodes."""
        if any(map(self._is_edited, nodes_of_expression(node)[:-1])):
            # The edit is about these very nodes, which are now no expression any more.
            return self._on_new_operands(node)
        expression = self.new_expressions.get(node, expression)
        old = values_in(expression)
        new = [self.read(value, node) for value in old]
        expression = on_values(expression, new)
        still_fits = all(map(partial(allows_the_same_nodes, expression), old, new))
        if node in self.new_expressions or not still_fits:
            return self._chosen_again(node, expression)
        made = self._on_new_operands(node)
        if made is not node and isinstance(made, NodeRecord):
            made.expression = expression
        return made

    def _is_edited(self, node: NodeRecord) -> bool:
        """Whether a stand-in for the node's value is more than that value as a constant."""
        if (node, 0) not in self.replaced and (node, 0) not in self.given:
            return False
        old = node.value()
        return old.info.constant is None or not are_alike(self.read(old, None), old)

    def _chosen_again(self, node: NodeRecord, expression: Expression) -> NodeRecord | Seq[Value]:
        make, operands, part = expression
        try:
            with made_at((self.stamp(node) or node).origin):
                if part is None:
                    result = expressed(make, *operands)
                else:
                    # The columns of one lookup share its search.
                    key = (make, *((v.identity, v.info.key) for v in values_in(expression)))
                    self._parts[key] = self._parts.get(key) or expressed(make, *operands)
                    result = self._parts[key][part]
        except SpoxliteError as error:
            if node not in self.new_expressions and self.excuses(node, "shapes"):
                return self._on_new_operands(node)
            raise _misfit(node, error) from None
        result = inheriting(node.value(), result)
        return (
            result.node if result.info is result.node.outputs[0] and not result.labels else [result]
        )

    def _on_new_operands(self, node: NodeRecord) -> NodeRecord | Seq[Value]:
        operands = node.inputs
        if isinstance(node.op, FunctionOp):
            operands = operands[: node.op.own_count]
        inputs = tuple([value and self.read(value, node) for value in operands])
        return self.remade_on(node, inputs, self.attrs_of(node), self.stamp(node))

    def remade_on(
        self, node: NodeRecord, inputs: Inputs, attrs: Attrs, stamp: Stamp | None
    ) -> NodeRecord | Seq[Value]:
        """The same, for these operands and attributes."""
        try:
            if node.subgraphs:
                return self._branch_or_owner(node, inputs, attrs, stamp)
            if isinstance(node.op, FunctionOp):
                return self._call(node, node.op, inputs, attrs, stamp)
            if stamp is None and inputs == node.inputs and attrs is node.attrs:
                return node
            outputs = self._outputs(node, inputs, attrs)
        except SpoxliteError as error:
            raise _misfit(node, error) from None
        origin, labels = stamp or (node.origin, node.labels)
        rule, held = node.type_rule, node.holdings
        return NodeRecord(node.op, inputs, attrs, outputs, (), origin, labels, rule, None, held)

    def _outputs(self, node: NodeRecord, inputs: Inputs, attrs: Attrs) -> tuple[Info, ...]:
        op, claims, count = node.op, self.claims, len(node.outputs)
        if attrs is node.attrs and all(map(are_alike, inputs, node.inputs)):
            is_proven = not any(info.hearsay for info in node.outputs) and can_infer(op)
            if is_proven or claims.are_intact:
                return node.outputs
        if not can_infer(op):
            ruled = node.type_rule and node.type_rule(node, inputs, attrs)
            return tuple(ruled or map(claims.stated, node.outputs))
        try:
            outputs = infer(op, inputs, attrs, count).outputs
        except InferenceError:
            for fault, error in faults(op, inputs, attrs, count).items():
                if not self.excuses(node, fault):
                    raise error from None
            outputs = infer_or_guess(op, inputs, attrs, count)
        return tuple(map(claims.heard, outputs, node.outputs))

    # Subgraphs

    def _branch_or_owner(
        self, node: NodeRecord, inputs: Inputs, attrs: Attrs, stamp: Stamp | None
    ) -> NodeRecord | Seq[Value]:
        old, new = (node.inputs[0], inputs[0]) if node.op.is_a("If") else (None, None)
        if old is None or new is None or (taken := truth(new.info)) is None:
            return self.owner(node, inputs, attrs, stamp)
        if not self.decides(old, new) or _follows_from_a_table(new):
            # The other branch need not make sense for the new shapes.
            with suppress(Misfit):
                return self.owner(node, inputs, attrs, stamp)
        branch, results = node.branch(taken), []
        outputs = (node if stamp is None else replace(node, **stamp._asdict())).values()
        for output, result in zip(outputs, branch.results, strict=False):
            new = self.read(result, node)
            if (info := self.claims.heard(new.info, output.info)) is not new.info:
                new = new.with_info(info)
            is_outer = not branch.region.encloses(result.node.region)
            results.append(inheriting(output, new, keeps_own=is_outer))
        return results

    def owner(
        self, node: NodeRecord, inputs: Inputs, attrs: Attrs, stamp: Stamp | None
    ) -> NodeRecord:
        """A node with subgraphs, or its copy."""
        tracers = {b.name: partial(self._body, node, b, stamp is not None) for b in node.subgraphs}
        if node.op.is_a("Loop"):
            start = self.first_guess(node, inputs)
            tracers["body"] = partial(traced_from, node, start, tracers["body"])
        origin, labels = stamp or (node.origin, node.labels)
        if MAKERS.find(node.op) is None:
            stated = self.claims.stated
            bodies = [
                tracers[b.name]([stated(p.info) for p in b.parameters]) for b in node.subgraphs
            ]
            outputs = tuple(map(stated, node.outputs))
            new = NodeRecord(node.op, inputs, attrs, outputs, tuple(bodies), origin, labels)
        else:
            with setting(REGION, origin.region):
                new = make(node.op, inputs, attrs, **tracers)
            outputs = tuple(map(self.claims.heard, new.outputs, node.outputs))
            new = replace(new, outputs=outputs, origin=origin, labels=labels)
        if stamp is None:
            if (inputs, attrs, new.subgraphs) == (node.inputs, node.attrs, node.subgraphs):
                return node
            if new.subgraphs[0].region.repeats:
                self._sharing_bodies.add(new)
        return new

    def _body(
        self, owner: NodeRecord, body: SubgraphRecord, is_stamped: bool, infos: Seq[Info]
    ) -> SubgraphRecord:
        """The body for parameters of these types. The old parameters serve if they can."""
        old = own_parameters(owner, body)
        region = self.region_of(body.region) if is_stamped else body.region
        are_new = is_stamped or [p.info.key for p in old] != [info.key for info in infos]
        for parameter, info in zip(old, infos, strict=True):
            self.copies.pop(parameter.node, None)
            if are_new:
                node = parameter.node
                origin, labels = (is_stamped and self.stamp(node)) or (node.origin, node.labels)
                new = NodeRecord(PARAMETER, (), (), (info,), (), origin, labels)
                self.copies[node] = new.values()
        self._visit(self._groups.get(old[0].node, ()) if old else ())
        return body._replace(
            parameters=tuple(self.copies.get(each.node, [each])[0] for each in old),
            results=tuple(self.read(value, owner) for value in body.results),
            region=region,
        )

    def _with_own_bodies(self, results: Seq[Value]) -> list[Value]:
        renewal = Renewal(self._sharing_bodies)
        nodes = walk(results, {value.node for value in self.given.values()}, bodies=True)
        results = renewal.copy(results, nodes)
        for node, row in self.copies.items():
            self.copies[node] = [renewal.read(value, None) for value in row]
        self.copies = renewal.copies | self.copies
        return results

    # Functions

    def _call(
        self, node: NodeRecord, op: FunctionOp, inputs: Inputs, attrs: Attrs, stamp: Stamp | None
    ) -> NodeRecord:
        """A function is copied once for each set of operand types."""
        infos = [seen_inside(value.info) for value in inputs if value is not None]
        key = (op, *(info.key for info in infos))
        if key not in self._functions:
            body = self._body(node, op.body, False, infos)
            is_same = (body.parameters, body.results) == (
                op.body.parameters[: len(infos)],
                op.body.results,
            )
            self._functions[key] = op if is_same else function_of(op, op.definition, body)
        op = self._functions[key]
        if attrs is not node.attrs:
            op = _Rebinding(op, attrs).function()
        if stamp is None and op is node.op and inputs == node.inputs[: op.own_count]:
            return node
        origin, labels = stamp or (node.origin, node.labels)
        outputs = tuple(result.info for result in op.body.results)
        inputs += op.body.parameters[op.own_count :]
        return NodeRecord(op, inputs, attrs, outputs, (), origin, labels)


class Renewal(Copier):
    """Gives loops new parameters and new random draws.

    A loop and its copy may meet in one model. A node that they shared would be computed once,
    before both.
    """

    def __init__(self, owners: set[NodeRecord]) -> None:
        super().__init__()
        self._owners = owners
        self._regions = {
            body.region for node in owners for body in node.subgraphs if body.region.repeats
        }

    def stamp(self, node: NodeRecord) -> Stamp | None:
        is_inside = nearest_of(self._regions, node.region) is not None
        may_differ = node.op not in SOURCES and (node.subgraphs or may_draw(node.op))
        if node in self._owners or (is_inside and may_differ):
            return Stamp(node.origin, node.labels)
        return None

    def _with_own_bodies(self, results: Seq[Value]) -> list[Value]:
        return list(results)


class _Rebinding(Copier):
    """Copies a function for a call with other attributes."""

    def __init__(self, op: FunctionOp, attrs: Attrs) -> None:
        super().__init__()
        self._op = op
        self._attrs = resolved_by_name(attrs)

    def function(self) -> FunctionOp:
        op = self._op
        results = tuple(self.copy(op.body.results, nodes_within([op.body])))
        body = op.body._replace(parameters=op.body.parameters[: op.own_count], results=results)
        return function_of(op, op.definition, body)

    def attrs_of(self, node: NodeRecord) -> Attrs:
        is_own = self._op.body.region.encloses(node.region)
        if not (is_own and any(isinstance(attr, AttrRef) for attr in node.attrs)):
            return node.attrs
        return tuple(face.rebound(attr, self._attrs) for attr in node.attrs)


def _follows_from_a_table(known: Value) -> bool:
    """Whether a known value rests on a table's data, which a refresh may change."""
    unknown = PassOver(lambda n: not n.holdings and all(i.entries is None for i in n.outputs))
    return any(node.holdings for node in walk([known], unknown))


def inheriting(old: Value, new: Value, *, keeps_own: bool = True) -> Value:
    """The new value, asking for the old one's name and its node's name and descriptions.

    With `keeps_own`, a value that has a name gives that up only for a name from `named`.
    """
    if new.firm_name or not old.given_name:
        return new
    if keeps_own and new.given_name and not old.firm_name:
        return new
    labels = old.labels or Labels()
    if not labels.name and old.node.labels and old.node.inputs and new.node.labels is None:
        labels = old.node.labels.under(old.node.origin.prefix)
    return NamedValue(new, labels._replace(outputs=(old.given_name,), is_firm=bool(old.firm_name)))
