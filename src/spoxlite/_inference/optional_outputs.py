"""Which of its optional outputs a node can have, and which it must."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import NamedTuple

from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import NodeRecord, ValueId
from spoxlite._ops.domains import MICROSOFT
from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.signature import UNSTATED
from spoxlite.errors import BuildError


class Impossible(NamedTuple):
    """Outputs that the operator's Python function returns but this node lacks, and why."""

    indices: tuple[int, ...] = ()
    condition: str = ""


IMPOSSIBLE: RuleTable[Callable[[Call], Impossible]] = RuleTable("outputs that a call cannot have")
COMPANIONS: RuleTable[Callable[[Call, set[int]], set[int]]] = RuleTable(
    "outputs that are written though nothing uses them"
)
ONE_OR_ALL: RuleTable[bool] = RuleTable("a node lists its first output alone, or all of them")
ONE_OR_ALL.add(True, "BatchNormalization")


def impossible_outputs(call: Call) -> Impossible:
    """The outputs that this call cannot have."""
    rule = IMPOSSIBLE.find(call.op)
    return Impossible() if rule is None else rule(call)


def kept_outputs(node: NodeRecord, used: Container[ValueId]) -> list[bool]:
    """For each output, whether it goes into the model."""
    signature, indices = node.op.signature, range(len(node.outputs))
    if len(indices) == 1:
        return [True]
    if signature is UNSTATED:
        unused = {index for index in node.op.optional_outputs if (node, index) not in used}
        return [not (node.outputs[index].is_absent or index in unused) for index in indices]
    kept = set()
    for index in indices:
        formal = signature.output_at(index)
        if formal is None or not formal.optional or (node, index) in used:
            kept.add(index)
    call = Call.of(node)
    impossible = impossible_outputs(call)
    if refused := kept.intersection(impossible.indices):
        name = signature.outputs[min(refused)].name
        raise BuildError(f"{node.op.name} ({node.source}): {name} exists {impossible.condition}.")
    if (rule := COMPANIONS.find(node.op)) is not None:
        kept |= rule(call, kept)
    return [index in kept for index in indices]


def listed_outputs(op: Op, names: tuple[str, ...]) -> tuple[str, ...]:
    """The names as a node lists them. An output that is left out has the empty name."""
    while names and not names[-1]:
        names = names[:-1]
    if len(names) > 1 and ONE_OR_ALL.find(op):
        return names + ("",) * (len(op.signature.outputs) - len(names))
    return names


@IMPOSSIBLE.rule("BatchNormalization", since=14)
def _statistics_need_training(call: Call) -> Impossible:
    if call.attr("training_mode"):
        return Impossible()
    return Impossible((1, 2), "only with training_mode=1")


@COMPANIONS.rule("BatchNormalization")
def _statistics_mean_training(call: Call, kept: set[int]) -> set[int]:
    # Before version 14, having more outputs is what selects training.
    may_train = call.op.version < 14 or call.attr("training_mode")
    return {1, 2} if may_train else set()


@IMPOSSIBLE.rule("Attention")
def _no_cache_with_lengths(call: Call) -> Impossible:
    if call.has("nonpad_kv_seqlen"):
        return Impossible((1, 2), "only without nonpad_kv_seqlen")
    return Impossible()


@COMPANIONS.rule("Attention")
@COMPANIONS.rule("DecoderMaskedMultiHeadAttention", "MultiHeadAttention", domain=MICROSOFT)
def _cache_comes_in_pairs(call: Call, kept: set[int]) -> set[int]:
    # The cache's keys and values go in and come out together.
    has_cache = kept & {1, 2} or call.has("past_key")
    return {1, 2} if has_cache else set()
