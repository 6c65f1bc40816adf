"""Finding types for a Loop's carried values that hold at every step."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence as Seq
from contextvars import ContextVar
from dataclasses import dataclass, field

from spoxlite._graph.info import Info
from spoxlite._graph.nodes import NodeRecord, SubgraphRecord, Value
from spoxlite._making.context import setting
from spoxlite._making.tracing import Tracer
from spoxlite._types.algebra import same_elements, shape_within, widen, with_shape, without_lengths

# A change may pass from one carried value to the next at each trace. After this many,
# every value that the body changes loses its lengths at once.
_PATIENCE = 4


@dataclass
class LoopMemory:
    """What the last trace of a Loop found, and of each Loop inside it, in order.

    An inner Loop starts from there when the outer one is traced again. Otherwise each
    level of nesting would double the traces.
    """

    carried: Seq[Info] = ()
    inner: list[LoopMemory] = field(default_factory=list)
    inner_met: int = 0

    def next_inner(self) -> LoopMemory:
        """The memory of the next Loop that the body makes."""
        if self.inner_met == len(self.inner):
            self.inner.append(LoopMemory())
        self.inner_met += 1
        return self.inner[self.inner_met - 1]


ENCLOSING_LOOP: ContextVar[LoopMemory | None] = ContextVar("loop", default=None)


def trace_until_stable(
    initial: Seq[Info],
    trace: Callable[[Seq[Info]], SubgraphRecord],
    widened_by: Callable[[SubgraphRecord], Seq[Info]],
) -> SubgraphRecord:
    """Trace the body again with wider types, until it gives back what it gets."""
    enclosing = ENCLOSING_LOOP.get()
    memory = LoopMemory() if enclosing is None else enclosing.next_inner()
    carried = initial
    if _have_same_elements(initial, memory.carried):
        carried = list(map(either, initial, memory.carried))
    traces = 0
    while True:
        memory.inner_met = 0
        with setting(ENCLOSING_LOOP, memory):
            body = trace(carried)
        traces += 1
        carried, widened = [value.info for value in body.parameters[2:]], widened_by(body)
        if [info.key for info in widened] == [info.key for info in carried]:
            memory.carried = carried
            return body
        carried = widened if traces < _PATIENCE else _ranks_only(widened, body)


def _have_same_elements(a: Seq[Info], b: Seq[Info]) -> bool:
    pairs = zip(a, b, strict=False)
    return len(a) == len(b) and all(same_elements(one.type, other.type) for one, other in pairs)


def either(a: Info, b: Info) -> Info:
    """What holds for a value of either type."""
    return Info(widen(a.type, b.type)).with_hearsay(Info(widen(a.believed.type, b.believed.type)))


def _ranks_only(carried: Seq[Info], body: SubgraphRecord) -> list[Info]:
    """The carried types, without the lengths of any value that the body changes."""
    vague = []
    for info, before, after in zip(carried, body.parameters[2:], body.results[1:], strict=False):
        if after.identity != before.identity:
            ranks = Info(without_lengths(info.believed.type))
            info = Info(without_lengths(info.type)).with_hearsay(ranks)
        vague.append(info)
    return vague


def traced_from(
    loop: NodeRecord, start: Seq[Info], trace: Tracer, infos: Seq[Info]
) -> SubgraphRecord:
    """A Loop's body, traced again with carried types that are at least as wide as `start`.

    The counter and the condition keep the ranks for which the body was written.
    """
    controls = [parameter.info for parameter in loop.subgraphs[0].parameters[:2]]
    return trace([*controls, *(map(either, start, infos[2:]) if start else infos[2:])])


def as_vague_as_before(new: Value | None, old: Value | None, carried: Info) -> Info:
    """A Loop's new initial type, without the lengths that its body changed in the old one."""
    assert new is not None and old is not None
    if new.info.key == old.info.key:
        return carried
    shape, before, after = (shape_within(each.type) for each in (new, old, carried))
    if new.type is None or shape is None or before == after:
        return new.info.without_entries()
    if before is None or after is None or len(shape) != len(after):
        return either(new.info, Info(with_shape(new.type, None)))
    triples = zip(shape, before, after, strict=True)
    kept = tuple(dim if was == stays else None for dim, was, stays in triples)
    return either(new.info, Info(with_shape(new.type, kept)))
