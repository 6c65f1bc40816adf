"""One sweep of `simplify`: the copier, which tries the rules on each node."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from dataclasses import replace

from spoxlite._editing.copier import Copier, inheriting
from spoxlite._graph.info import Info
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._ops.operators import SOURCES
from spoxlite._ops.standard import StandardOp
from spoxlite._output.progress import Advance
from spoxlite._passes import (  # noqa: F401
    simplify_chains,
    simplify_layers,
    simplify_noops,
    simplify_reshapes,
)
from spoxlite._passes.simplify_folding import folded
from spoxlite._passes.simplify_guards import exposes_a_fault
from spoxlite._passes.simplify_lengths import joined
from spoxlite._passes.simplify_merging import Merger
from spoxlite._passes.simplify_site import SIMPLER, Context, RuleSite, is_legacy

# Below it, lowering cannot convert the nodes that rules make.
_OLDEST_OPSET = 7


class Sweep(Copier):
    """Folds a node, or else applies its first rule that fits, or else merges it with its equal."""

    def __init__(self, context: Context, advance: Advance, *, merges_lengths: bool) -> None:
        super().__init__()
        self._context, self._survey, self._advance = context, context.survey, advance
        self._merger = Merger(context, merges_lengths=merges_lengths)
        self._dropped: set[NodeRecord] = set()

    def decides(self, old: Value, new: Value) -> bool:
        return old.node not in self._survey.kept

    def excuses(self, node: NodeRecord, fault: str) -> bool:
        """A folded constant may reveal that a branch does not fit, which it never did."""
        return True

    def named_as(self, old: Value, new: Value) -> Value:
        return inheriting(old, new, keeps_own=old.node in self._dropped)

    def remade(self, node: NodeRecord) -> NodeRecord | Seq[Value]:
        self._advance(1)
        is_kept = node in self._survey.kept
        # Choosing the nodes of an expression again would undo what the rules did to them.
        made = super().remade(node) if is_kept else self._on_new_operands(node)
        if isinstance(made, NodeRecord):
            self._context.lengths.learn(made, node)
            if is_kept:
                self._survey.kept.add(made)
            elif made.op not in SOURCES:
                made = self._simpler(made, node) or made
        if made is not node:
            self._survey.hand_over(node, made.values() if isinstance(made, NodeRecord) else made)
        return made

    def _simpler(self, node: NodeRecord, old: NodeRecord) -> Seq[Value] | None:
        if node.inputs and (values := self._by_rules(node, old)):
            return values
        equal = self._merger.equal_to(node, old)
        return equal and self._standing_in(node, old, list(map(inheriting, node.values(), equal)))

    def _by_rules(self, node: NodeRecord, old: NodeRecord) -> Seq[Value] | None:
        context = self._context
        if not isinstance(node.op, StandardOp) or node in context.lengths.misfits:
            return None
        site = RuleSite(node, context, old)
        if constants := folded(site):
            return constants
        if context.opset < _OLDEST_OPSET and not node.op.is_a("Identity"):
            return None
        if is_legacy(node) or any(info and info.type is None for info in site.infos):
            return None
        for rule in SIMPLER.find_all(node.op):
            if (answer := rule(site)) is None:
                continue
            values = [answer] if isinstance(answer, Value) else answer
            for made in site.made:
                context.lengths.learn(made)
            if not context.lengths.misfits.isdisjoint(site.made):
                return None
            if values[0].node in site.made:
                return self._in_place(site, values)
            if not exposes_a_fault(site, values[0]):
                return self._standing_in(node, old, values)
        return None

    def _in_place(self, site: RuleSite, values: Seq[Value]) -> list[Value]:
        """The outputs of a new node, with the old one's names and all that was known of them."""
        old, top = site.node, values[0].node
        labels = top.labels or (old.labels and old.labels.under(old.origin.prefix))
        names, outputs = [""] * len(top.outputs), list(top.outputs)
        for value, replaced in zip(values, old.values(), strict=False):
            names[value.index] = replaced.given_name
            outputs[value.index] = _with_all_of(replaced.info, value.info)
        if labels or any(names):
            labels = (labels or Labels())._replace(outputs=tuple(names))
        origin = top.origin.within("", top.region) if labels else top.origin
        new = replace(top, outputs=tuple(outputs), origin=origin, labels=labels)
        self._context.lengths.learn(new)
        return [new.value(value.index) for value in values]

    def _standing_in(
        self, node: NodeRecord, old: NodeRecord, values: Seq[Value]
    ) -> list[Value] | None:
        """Values that exist already, in place of the node's outputs."""
        named = self._survey.named
        if any((old, i) in named and value.identity in named for i, value in enumerate(values)):
            return None
        self._dropped.add(old)
        standing = []
        for value, own in zip(values, node.outputs, strict=True):
            info = _with_all_of(value.info, own)
            standing.append(value if info is value.info else value.with_info(info))
        return standing


def _with_all_of(first: Info, second: Info) -> Info:
    """Both proofs about one value, and their hearsay. It is `first` if the second adds nothing."""
    if first.key == second.key or first.is_absent:
        return first
    both = joined(first, second).with_hearsay(first.believed).with_hearsay(second.believed)
    return first if both.key == first.key else both
