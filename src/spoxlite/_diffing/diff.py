"""`diff`: what differs between two models."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from collections.abc import Sequence as Seq
from itertools import islice

import numpy as np

from spoxlite._attributes import face
from spoxlite._attributes.classes import Attr
from spoxlite._diffing.matching import INPUT, OUTPUT, WEIGHT, Item, Items, Matching
from spoxlite._diffing.shared_tables import SharedTables
from spoxlite._editing.calling import without_functions
from spoxlite._inspection.comparison import compare
from spoxlite._lowering.declarations import with_repeated_outputs
from spoxlite._lowering.missing import MISSING_KEY, listed_missing
from spoxlite._lowering.plan import ModelPlan
from spoxlite._models.by_name import ByName
from spoxlite._models.feeds import Feeds
from spoxlite._models.graphs import Graph, Readable
from spoxlite._models.model import Model, cut_of, parts_of, with_results
from spoxlite._models.planning import planned
from spoxlite._ops.domains import domain_name
from spoxlite._output.proto import model_head
from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData
from spoxlite._tables.comparing import TableDiff
from spoxlite._types.dtypes import Array
from spoxlite._types.text import printable, shorten

_MOST_LINES = 20
_BLOCK = 1 << 18


class Diff:
    """What `diff` found. It is false if nothing differs, and its text says what does."""

    def __init__(self, differences: Seq[str], remark: str, tables: dict[str, TableDiff]) -> None:
        self.differences = tuple(differences)
        """Every difference, a line each. The text shows only the first 20."""
        self.tables: Mapping[str, TableDiff] = ByName(tables, "shared table")
        """For each table that both models have under one name, how its entries changed."""
        self._remark = remark

    def __bool__(self) -> bool:
        return bool(self.differences)

    def __repr__(self) -> str:
        lines = list(self.differences[:_MOST_LINES]) or ["The models are the same."]
        for name, table in self.tables.items():
            if (line := _table_line(name, table)) in lines:
                after = lines.index(line) + 1
                lines[after:after] = [f"    {sample}" for sample in table.samples]
        if (more := len(self.differences) - _MOST_LINES) > 0:
            lines.append(f"... and {more:,} more differences")
        return "\n".join(map(printable, filter(None, [*lines, self._remark])))


def diff(a: Readable, b: Readable, feeds: Feeds = None) -> Diff:
    """What differs between two Models or files, as they would be exported.

    Nodes are matched by structure, so the names of nodes and inner values make no difference.
    A named table is compared by its entries, in `.tables`. With `feeds`, both are run, and if
    their outputs do not agree, the culprit of `compare` is named.
    """
    given = [Graph.of(each, "diff").as_model() for each in (a, b)]
    shared = SharedTables(*given)
    plans, has_functions = zip(*(_comparable(model, shared) for model in given), strict=True)
    # A function's nodes sink into branches one by one once it is expanded, but not in a file.
    ours, theirs = (Items(plan, places_all=not any(has_functions)) for plan in plans)
    matching = Matching(ours, theirs)
    tables = shared.compared()
    differences = [_table_line(name, table) for name, table in tables.items() if table]
    differences += [
        *shared.other_differences(),
        *_of_graphs(ours, theirs, matching),
        *_of_descriptions(*plans),
    ]
    renamed = sum(item.name != other.name for item, other in matching.pairs.items())
    remark = f"{renamed:,} nodes and weights have other names." if renamed else ""
    if feeds is not None:
        found = compare(given[0], given[1], feeds)
        if not found.agree:
            differences.insert(0, found.finding)
        elif differences:
            largest = max(found.errors.values(), default=0)
            verdict = f"agree to {largest:.3g}" if largest else "are the same"
            remark += f"{remark and ' '}On these feeds, the results {verdict}."
    return Diff(differences, remark, tables)


def _comparable(model: Model, tables: SharedTables) -> tuple[ModelPlan, bool]:
    """The plan to match, and whether the model has functions. The opsets stay the model's."""
    plan = _plan(model)
    simpler = tables.as_single_nodes(model)
    if simpler is model and not plan.functions:
        return plan, False
    simpler = _expanded(simpler.replace(opset=plan.opsets, ir_version=plan.ir_version))
    return _plan(simpler)._replace(opsets=plan.opsets), bool(plan.functions)


def _plan(model: Model) -> ModelPlan:
    return planned(cut_of(model), parts_of(model)[2])


def _expanded(model: Model) -> Model:
    """`load` expands a file's functions, so a Model's are expanded too."""
    graph = cut_of(model)
    return with_results(model, without_functions(graph))


def _table_line(name: str, table: TableDiff) -> str:
    return f"~ table {shorten(name, 100)!r}: {str(table).splitlines()[0]}"


def _title(item: Item) -> str:
    return f"{item.kind} {shorten(item.name, 100)!r}"


def _of_graphs(ours: Items, theirs: Items, matching: Matching) -> Iterator[str]:
    # The interface comes first, as what a caller notices.
    for item in sorted(ours, key=lambda item: item.kind not in (INPUT, OUTPUT)):
        other = matching.pairs.get(item)
        if other is None:
            yield f"- {_title(item)}"
        elif changes := list(_changes(item, other, matching)):
            yield f"~ {_title(item)}{_reader(item)}: {shorten('; '.join(changes), 300)}"
    yield from (f"+ {_title(item)}" for item in theirs if item not in matching.paired_in_b)
    for kind in (INPUT, OUTPUT):
        a, b = ([item.name for item in side if item.kind == kind] for side in (ours, theirs))
        if a != b and Counter(a) == Counter(b):
            yield f"~ the {kind}s are in another order"


def _reader(item: Item) -> str:
    """For a Constant, its first user, since a Constant's own name says little."""
    return f" of {_title(item.users[0][0])}" if item.kind == "Constant" and item.users else ""


def _changes(a: Item, b: Item, matching: Matching) -> Iterator[str]:
    if a.kind != b.kind or (a.name != b.name and a.kind in (INPUT, OUTPUT)):
        yield f"became {_title(b)}"
        if a.kind != b.kind:
            return
    if a.type != b.type:
        yield f"{a.type} became {b.type}"
    for name in dict.fromkeys([*a.attrs, *b.attrs]):
        label = "its default" if a.kind == INPUT else name
        if name not in a.attrs or name not in b.attrs:
            yield f"{label} is {'left out' if name in a.attrs else 'added'}"
        elif (words := _attr_difference(a.attrs[name], b.attrs[name])) is not None:
            yield words if a.kind in (WEIGHT, "Constant") else f"{label}: {words}"
    for what, fact in a.facts.items():
        if fact != b.facts.get(what):
            yield f"{what}: {shorten(repr(fact))} became {shorten(repr(b.facts.get(what)))}"
    if len(a.operands) != len(b.operands):
        yield f"{len(a.operands)} operands became {len(b.operands)}"
    for position, (ours, theirs) in enumerate(zip(a.operands, b.operands, strict=False)):
        if ours is None or theirs is None:
            if ours is not theirs:
                yield f"operand {position} is {'left out' if ours else 'added'}"
            continue
        # An operand that only one model has is reported on its own.
        are_paired = ours.item in matching.pairs and theirs.item in matching.paired_in_b
        if are_paired and (matching.pairs[ours.item], ours.output) != theirs:
            yield f"operand {position} comes from {_title(theirs.item)}"


def _descriptions(plan: ModelPlan) -> dict[str, object]:
    head, notes = model_head(plan), plan.graph.notes
    found: dict[str, object] = {
        f"the opset of {domain_name(domain)}": version for domain, version in plan.opsets.items()
    }
    found |= {
        "the IR version": plan.ir_version,
        "the producer": f"{head.producer_name} {head.producer_version}".strip(),
        "the model's version": head.model_version,
        "the model's domain": head.domain,
        "the doc string": head.doc_string,
        "the graph's name": plan.graph.name,
        "the graph's description": tuple(notes.own),
        "the quantization annotations": [each[:2] for each in notes.annotations],
    }
    outputs = Counter(name for name, _ in with_repeated_outputs(plan).graph.outputs)
    found["the outputs that are listed again"] = {name: n for name, n in outputs.items() if n > 1}
    metadata = plan.options.metadata or {}
    found |= {f"missing= of input {name!r}": v for name, v in listed_missing(metadata).items()}
    return found | {f"metadata {key!r}": v for key, v in metadata.items() if key != MISSING_KEY}


def _of_descriptions(a: ModelPlan, b: ModelPlan) -> Iterator[str]:
    ours, theirs = _descriptions(a), _descriptions(b)
    for what in dict.fromkeys([*ours, *theirs]):
        if ours.get(what) != theirs.get(what):
            before, after = (shorten(repr(side.get(what))) for side in (ours, theirs))
            yield f"~ {shorten(what)}: {before} became {after}"


# How two payloads differ. Large ones are read a block at a time.


def _attr_difference(a: Attr, b: Attr) -> str | None:
    """A few words on the difference, or None if there is none."""
    ours, theirs = face.payload_of(a), face.payload_of(b)
    if ours is theirs or face.identity_of(a) == face.identity_of(b):
        return None
    if isinstance(ours, TensorData) and isinstance(theirs, TensorData):
        if ours.type != theirs.type:
            return f"{ours.type} became {theirs.type}"
        if ours.size == 1:
            return f"{ours.array().item()!r:.60} became {theirs.array().item()!r:.60}"
    elif not face.is_large(a) or face.kind_of(a) is not face.kind_of(b):
        return f"{face.describe(a)} became {face.describe(b)}"
    if face.length_of(a) != face.length_of(b):
        return f"{face.length_of(a):,} entries became {face.length_of(b):,}"
    if face.kind_of(a).dtype is None and isinstance(ours, Records):
        return "its contents differ"
    return _entry_differences(ours, theirs)


def _blocks(payload: Records | TensorData) -> Iterator[Array]:
    if isinstance(payload, TensorData) and not isinstance(payload.source, Records):
        for start in range(0, payload.size, _BLOCK):
            yield payload.entries(start, _BLOCK)
        return
    records = payload if isinstance(payload, Records) else payload.source
    assert isinstance(records, Records)
    entries = records.entries()
    while block := list(islice(entries, _BLOCK)):
        yield np.array(block, object if isinstance(block[0], bytes) else None)


def _entry_differences(ours: Records | TensorData, theirs: Records | TensorData) -> str:
    total = count = 0
    first, gaps = None, []
    for a, b in zip(_blocks(ours), _blocks(theirs), strict=True):
        differs = (a != b) & ((a == a) | (b == b))
        if differs.any():
            first = total + int(differs.argmax()) if first is None else first
            count += int(differs.sum())
            if a.dtype.kind not in "OUb":
                with np.errstate(all="ignore"):
                    deltas = a[differs].astype(complex) - b[differs].astype(complex)
                    gaps.append(np.abs(deltas).max())
        total += len(a)
    if not count:
        return "only the bits of zeros or NaNs differ"
    size = f", by up to {np.max(gaps):.3g}" if gaps else ""
    return f"{count:,} of {total:,} entries differ{size}; the first is number {first:,}"
