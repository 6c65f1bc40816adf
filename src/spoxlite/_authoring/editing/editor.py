"""One memoised pass, producers first, that makes a node again only if an operand changed."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Mapping
from collections.abc import Sequence as Seq
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from spoxlite._attributes.face import is_large, resolved_by_name
from spoxlite._authoring.custom import TYPE_RULE
from spoxlite._authoring.editing import retyping
from spoxlite._authoring.editing.clock import new_times
from spoxlite._authoring.editing.drift import Drift
from spoxlite._authoring.editing.misfits import Misfits, broken
from spoxlite._authoring.editing.order import Replacements, edit_order
from spoxlite._authoring.functions import Outside, seen_inside
from spoxlite._graph.calls import Call
from spoxlite._graph.info import Info
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import (
    FunctionOp,
    Inputs,
    NamedValue,
    Node,
    Subgraph,
    Value,
    ValueId,
    infos_of,
)
from spoxlite._graph.walk import walk
from spoxlite._inference.flow_rules import truth
from spoxlite._inference.infer import guess
from spoxlite._ops.operators import PARAMETER, SOURCES
from spoxlite.errors import SpoxliteError

Rule: TypeAlias = Callable[[Node], Mapping[int, Value]]
"""Gets a node whose operands are edited, and gives the new value of each output that has one."""


@dataclass
class Edit:
    """What is to change in a graph, and in the functions that it calls."""

    replacements: Replacements = field(default_factory=lambda: Replacements({}, (), set()))
    rule: Rule | None = None
    drift: Drift = field(default_factory=Drift)
    is_now: bool = False
    """Whether the remade nodes count as made now, and not when the old ones were."""
    copies_all: bool = False
    """Whether every node is remade that holds no weight."""
    call_prefix: str | None = None
    """In a call of a Model, the scope that its names go under."""
    kept_firm: Container[str] = ()
    """The firm names that stay with a replaced value, since the new one is computed from it."""
    originals: dict[Node, Node] = field(default_factory=dict)
    """Filled in as it goes: the node that each remade one was made from."""
    functions: dict[Hashable, FunctionOp] = field(default_factory=dict)


def edited(
    results: Seq[Value],
    edit: Edit,
    given: Mapping[ValueId, Value] = {},
) -> list[Value]:
    """The results after the edit. It looks no further back than the values in `given`.

    Each of those has its stand-in there, which may be the value itself.
    """
    step = _Pass(edit, given, set())
    results, count = step.run(results), 1
    stand_ins = {value.identity: value for value in given.values()}
    # Only once a body is done is it known to need parameters of its own, or wider ones.
    while step.unsettled:
        again = Edit(originals=edit.originals)
        step = _Pass(again, stand_ins, step.own_parameters, step.unsettled, count)
        results, count = step.run(results), count + 1
    return list(results)


class _Pass:
    def __init__(
        self,
        edit: Edit,
        given: Mapping[ValueId, Value],
        own_parameters: set[Node],
        reopened: Mapping[Node, Seq[Info] | None] = {},
        count: int = 0,
    ) -> None:
        """The bodies of `reopened` get new parameters, of these types if any are given."""
        self._edit = edit
        self._given = given
        self._reopened = reopened
        self._count = count
        self._remade: dict[Node, Node] = {}
        self._rewritten: dict[ValueId, Value] = {}
        self._opened: set[Node] = set()
        self._times: Mapping[int, int] = {}
        self.own_parameters = own_parameters
        self.unsettled: dict[Node, Seq[Info] | None] = {}

    def run(self, results: Seq[Value]) -> list[Value]:
        edit = self._edit
        order = edit_order(results, edit.replacements, self._given)
        self._misfits = Misfits(results, forgives_subgraphs=edit.call_prefix is not None)
        self._times = new_times(order) if edit.is_now else {}
        owners = {p.node: n for n in order for body in n.subgraphs for p in body.parameters}
        for node in order:
            if node in owners:
                self._open(owners[node])
            elif node.op not in SOURCES:
                self._remake(node)
            if edit.rule is not None and (node, 0) not in self._rewritten:
                current = self._remade.get(node, node)
                self._rewritten |= {(node, i): new for i, new in edit.rule(current).items()}
        new_results = [self._read(value, True) for value in results]
        self._misfits.check(new_results)
        return new_results

    # Values

    def _read(self, old: Value, is_replaced: bool) -> Value:
        """What a user of the old value gets."""
        key, replacements = old.identity, self._edit.replacements
        if (new := self._given.get(key)) is not None:
            return old if new.identity == key else self._restated(old, new)
        if key in self._rewritten:
            return self._heir(old, self._rewritten[key])
        if is_replaced and key in replacements.new:
            new = replacements.new[key]
            is_as_given = key in replacements.from_own_users
            return self._heir(old, new if is_as_given else self._carried(new))
        return self._carried(old)

    def _carried(self, old: Value) -> Value:
        """The same output of the remade node, with what `assume` and `named` added."""
        node = self._remade.get(old.node)
        if node is None:
            return old
        new = self._restated(old, node.value(old.index))
        if not old.name:
            return new
        if (prefix := self._edit.call_prefix) is not None:
            # A Model may be called twice, so its names yield on a clash.
            return NamedValue(new, prefix + old.name, is_firm=False)
        return NamedValue(new, old.name, old.is_firm)

    def _restated(self, old: Value, new: Value) -> Value:
        drift, plain = self._edit.drift, old.node.outputs[old.index]
        if old.info is plain:
            return new
        info = new.info if old.type == plain.type else drift.assumed(new.info, old.type)
        return new.with_info(drift.heard(info, old.info))

    def _heir(self, old: Value, new: Value) -> Value:
        """The new value, with the old one's name if it can have that."""
        name = old.given_name
        if not name or new.is_firm:
            return new
        return NamedValue(new, name, old.is_firm and name not in self._edit.kept_firm)

    def _inputs(self, node: Node) -> Inputs:
        is_replaced = node not in self._edit.replacements.additions
        return tuple([value and self._read(value, is_replaced) for value in node.inputs])

    # Nodes

    def _remake(self, old: Node) -> None:
        inputs, subgraphs = self._inputs(old), self._subgraphs(old)
        op = old.op
        if isinstance(op, FunctionOp):
            op, inputs = self._function(op, inputs)
        is_same = op is old.op and _are_same(inputs, old.inputs)
        is_same = is_same and all(map(_is_same_subgraph, subgraphs, old.subgraphs))
        holds_data = not old.inputs and any(map(is_large, old.attrs)) and op.is_a("Constant")
        if is_same and (holds_data or not self._edit.copies_all):
            return
        if self._pruned(old, inputs, subgraphs):
            return
        misfit = None
        try:
            if isinstance(op, FunctionOp):
                outputs: Seq[Info] = [result.info for result in op.body.results]
            else:
                outputs = retyping.new_outputs(old, inputs, subgraphs, self._edit.drift)
        except SpoxliteError as error:
            if not self._misfits.excuses(old, error):
                raise broken(old, error) from None
            call = Call(op, infos_of(inputs), resolved_by_name(old.attrs), len(old.outputs))
            outputs, misfit = list(map(self._edit.drift.heard, guess(call), old.outputs)), error
        new = self._copy(old, inputs, outputs, subgraphs)
        new.op = op
        if misfit is not None:
            self._misfits.note(old, new, misfit)
        self._check_bodies(old, new)

    def _pruned(self, old: Node, inputs: Inputs, branches: Seq[Subgraph]) -> bool:
        """Let an If become the branch that is taken, where the other may be past loading."""
        taken = truth(infos_of(inputs)[0]) if old.op.is_a("If") else None
        if taken is None:
            return False
        is_as_before = taken == truth(infos_of(old.inputs)[0]) and not self._misfits
        if is_as_before and self._edit.call_prefix is None:
            return False
        (branch,) = (each for each in branches if (each.name == "then_branch") == taken)
        self._rewritten |= {(old, index): value for index, value in enumerate(branch.results)}
        return True

    def _copy(
        self, old: Node, inputs: Inputs, outputs: Seq[Info], subgraphs: Seq[Subgraph] = ()
    ) -> Node:
        origin, labels = old.origin, old.labels
        if (prefix := self._edit.call_prefix) is not None:
            origin, labels = (
                origin.within(prefix + origin.prefix),
                labels and Labels(labels.name, labels.outputs),
            )
        new = Node(old.op, inputs, old.attrs, tuple(outputs), tuple(subgraphs), origin, labels)
        new.made_at = self._times.get(old.made_at, old.made_at)
        if old.computed and TYPE_RULE in old.computed:
            new.computed = {TYPE_RULE: old.computed[TYPE_RULE]}
        self._remade[old] = new
        self._edit.originals[new] = self._edit.originals.get(old, old)
        return new

    # Subgraphs

    def _open(self, owner: Node) -> None:
        """Give the owner's bodies new parameters, if the old ones cannot serve."""
        if owner in self._opened:
            return
        self._opened.add(owner)
        inputs, drift = self._inputs(owner), self._edit.drift
        is_forced = owner in self._reopened or self._edit.copies_all
        if _are_same(inputs, owner.inputs) and not is_forced:
            return
        for body in owner.subgraphs:
            try:
                infos = self._reopened.get(owner) or retyping.new_parameters(
                    owner, body, inputs, drift, only_widens=self._count > 0
                )
            except SpoxliteError as error:
                raise broken(owner, error) from None
            for parameter, info in zip(body.parameters, infos, strict=True):
                self.own_parameters.add(self._copy(parameter.node, (), [info]))

    def _subgraphs(self, owner: Node) -> list[Subgraph]:
        if any(body.parameters for body in owner.subgraphs):
            self._open(owner)
        is_replaced = owner not in self._edit.replacements.additions
        return [
            body._replace(
                parameters=tuple(map(self._carried, body.parameters)),
                results=tuple(self._read(value, is_replaced) for value in body.results),
                body_start=self._times.get(body.body_start, body.body_start),
            )
            for body in owner.subgraphs
        ]

    def _check_bodies(self, old: Node, new: Node) -> None:
        """The old node and the new may meet in one model, so they must share no parameter."""
        parameters = [value.node for body in new.subgraphs for value in body.parameters]
        if not self.own_parameters.issuperset(parameters):
            self.unsettled[new] = None
        if new.op.is_a("Loop"):
            try:
                wider = retyping.wider_carries(new, gives_up_lengths=self._count > 1)
            except SpoxliteError as error:
                raise broken(old, error) from None
            if wider is not None:
                self.unsettled[new] = wider
                new.outputs = retyping.until_settled(new.outputs, wider)

    # Functions

    def _function(self, op: FunctionOp, inputs: Inputs) -> tuple[FunctionOp, Inputs]:
        """The function for a call with these operands, and all that the call must hand in."""
        values = [value for value in inputs if value is not None]
        own, outer = values[: op.own_count], values[op.own_count :]
        infos = [seen_inside(value.info) for value in own]
        key = (op, *(info.key for info in infos), *((v.identity, v.info) for v in outer))
        if key not in self._edit.functions:
            self._edit.functions[key] = self._edited_function(op, infos, outer)
        new = self._edit.functions[key]
        return (op, inputs) if new is op else (new, (*own, *new.body.parameters[op.own_count :]))

    def _edited_function(self, op: FunctionOp, infos: Seq[Info], outer: Seq[Value]) -> FunctionOp:
        body, own = op.body, []
        for parameter, info in zip(body.parameters, infos, strict=False):
            if info.key != parameter.info.key:
                node = Node(PARAMETER, (), (), (info,), (), parameter.node.origin)
                node.made_at = parameter.node.made_at
                parameter = node.value()
            own.append(parameter)
        given = {
            old.identity: new for old, new in zip(body.parameters, [*own, *outer], strict=True)
        }
        # A body has its own names and its own clock.
        edit = replace(self._edit, is_now=False, copies_all=False, call_prefix=None)
        results = edited(body.results, edit, {**self._given, **given})
        if _are_same([*own, *outer, *results], [*body.parameters, *body.results]):
            return op
        handed_in = {value.node for value in outer}
        outside = Outside([value.node for value in own], body.body_start, handed_in)
        inside = walk(results, outside)
        parameters = (*own, *outside.read_by(inside, results))
        new_body = body._replace(parameters=parameters, results=tuple(results))
        return FunctionOp(op, op.definition, new_body, op.own_count)


def _are_same(new: Seq[Value | None], old: Seq[Value | None]) -> bool:
    return len(new) == len(old) and all(a is b for a, b in zip(new, old, strict=True))


def _is_same_subgraph(new: Subgraph, old: Subgraph) -> bool:
    return _are_same([*new.parameters, *new.results], [*old.parameters, *old.results])
