"""Replacing each node as a rule says."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from collections.abc import Sequence as Seq
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from spoxlite._editing.copier import Copier, Misfit, inheriting
from spoxlite._editing.cutting import Cut
from spoxlite._editing.liveness import LiveUsers
from spoxlite._editing.moving import Additions, written_here
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Inputs, NamedValue, NodeRecord, Value
from spoxlite._graph.origin import tick
from spoxlite._graph.walk import PassOver, operands, walk
from spoxlite._making.context import REGION, setting
from spoxlite._ops.operators import ARGUMENT, INITIALIZER
from spoxlite.errors import SpoxliteError

Rule: TypeAlias = Callable[[NodeRecord], Mapping[int, Value]]
"""Gets a node whose operands are rewritten, and gives the new value of each output that has one."""


def rewritten(
    graph: Cut, rule: Rule, ends: Iterable[Value] = (), users: LiveUsers | None = None
) -> list[Value]:
    """The graph's outputs after the rule has seen each node that comes after `ends`.

    `users` is kept up to date, for a rule that asks who reads a value.
    """
    results, outer = list(graph.outputs.values()), {value.node for value in ends}
    nodes = walk(results, set(outer), bodies=True)
    additions = Additions(nodes, graph)
    additions.known |= outer
    if users is not None:
        users.start(nodes, results)
    try:
        results = _Rewrite(rule, additions, users).copy(results, nodes)
    except _RuleError as failure:
        error = failure.args[0]
    else:
        return written_here(results, {*nodes, *outer})
    raise error


class _RuleError(Exception):
    """Carries a rule's own error past the copier, which would take it for a misfit."""


class _Rewrite(Copier):
    def __init__(self, rule: Rule, additions: Additions, users: LiveUsers | None = None) -> None:
        super().__init__()
        self._users = users
        self._rule = rule
        self._additions = additions
        self._answers: dict[NodeRecord, Mapping[int, Value]] = {}
        self._is_settling = False

    def first_guess(self, loop: NodeRecord, inputs: Inputs) -> Seq[Info]:
        """The rule must not see a body under types that only hold for its first step."""
        if not (self._is_settling or self.claims.are_intact):
            self._is_settling = True
            try:
                with suppress(Misfit, SpoxliteError):
                    (body,) = self.owner(loop, inputs, loop.attrs, None).subgraphs
                    return [parameter.info for parameter in body.parameters[2:]]
            finally:
                self._is_settling = False
        return super().first_guess(loop, inputs)

    def remade(self, node: NodeRecord) -> NodeRecord | Seq[Value]:
        made = super().remade(node)
        if self._is_settling:
            return made
        if self._users is not None:
            self._users.advance(node, made.values() if isinstance(made, NodeRecord) else made)
        if not isinstance(made, NodeRecord):
            return made
        if made not in self._answers:
            self._answers[made] = self._answer(made)
        if not (answer := self._answers[made]):
            return made
        self.replaced.update((node, index) for index in answer)
        values = [answer.get(value.index, value) for value in made.values()]
        if self._users is not None:
            self._users.advance(node, values)
        return values

    def _answer(self, node: NodeRecord) -> Mapping[int, Value]:
        additions, start = self._additions, tick()
        additions.known.add(node)
        for value in node.inputs:
            if value is not None and value.labels is not None and not value.firm_name:
                # A Var drops such labels, and the rule's nodes must not.
                row = additions.copies.get(value.node) or value.node.values()
                named = value.with_info(row[value.index].info)
                additions.copies[value.node] = [*row[: value.index], named, *row[value.index + 1 :]]
        try:
            with setting(REGION, None if node.op is INITIALIZER else node.region):
                answer = self._rule(node)
        except SpoxliteError as error:
            raise _RuleError(error) from None
        if not answer:
            return answer
        values = dict(zip(answer, additions.placed(list(answer.values()), node), strict=True))
        self._label_new_node(node, values, start)
        for index, new in values.items():
            self.claims.note(node.outputs[index], new.info)
        return {index: inheriting(node.value(index), new) for index, new in values.items()}

    def _label_new_node(self, old: NodeRecord, values: dict[int, Value], start: int) -> None:
        """A node that the rule made to stand for `old` is copied under the old node's labels."""
        top = next(iter(values.values())).node
        is_new = top.origin.serial > start and top.op is not ARGUMENT
        if old.labels is None or top.labels is not None or not is_new:
            return
        made = walk(values.values(), PassOver(lambda node: node.origin.serial < start))
        reads = [value for node in made for value in operands(node)]
        names = {value.given_name for value in reads}
        # A name stays with a value that is still read, and a node that others read is not copied.
        if any(value.node in (old, top) for value in reads) or old.value().given_name in names:
            return
        outputs = [""] * len(top.outputs)
        for index, value in values.items():
            if value.node is top and index < len(old.labels.outputs):
                outputs[value.index] = old.labels.outputs[index]
        origin = top.origin.within(old.origin.prefix, top.region)
        labelled = replace(top, origin=origin, labels=old.labels._replace(outputs=tuple(outputs)))
        self._additions.known.add(labelled)
        self._additions.copies[top] = labelled.values()
        for index, value in values.items():
            if value.node is top:
                copy = Value(labelled, value.index, value.info)
                values[index] = copy if value.labels is None else NamedValue(copy, value.labels)
