"""Named tables in a file: the manifest, and the mark that ties each lookup's nodes to it.

docs/tables.md has the format.
"""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping
from collections.abc import Sequence as Seq
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from spoxlite._attributes import face
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import Expression, Holding, NodeRecord, Value
from spoxlite._graph.walk import walk
from spoxlite._lowering.plan import GraphPlan
from spoxlite._lowering.planner import Planner
from spoxlite._making.context import warn_user
from spoxlite._making.expressions import nodes_of_expression
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.marks import TABLE_MARK
from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData, held
from spoxlite._reading.replay import Marked
from spoxlite._tables.checksums import checksum
from spoxlite._tables.contents import Asked, Contents, Entries, TableRead, key_dtypes, no_entries
from spoxlite._tables.layouts import layout_of
from spoxlite._tables.search import Fingerprinted, Kept, Owner, Spec, Stored
from spoxlite._tables.uses import Survey, Use
from spoxlite._tables.value_columns import read_values
from spoxlite._types.dtypes import STRING, DType, as_dtype, dtype_name
from spoxlite._types.text import show

MANIFEST_KEY = "spoxlite.tables"
_VERSION = 1
_Json = dict[str, Any]


def _text(data: object) -> str:
    # A column's name may be a date, and a default a complex number.
    return json.dumps(data, separators=(",", ":"), default=str)


# Writing


def describe_tables(planned: Mapping[Planner, GraphPlan]) -> dict[str, str]:
    """Mark the steps of each named table, and give the model's metadata that lists them."""
    planner_of = {node: planner for planner in planned for node in planner.nodes}
    survey = Survey.of(list(planner_of))
    for name in sorted(filter(None, (owner.name for owner in survey.damaged))):
        warn_user(
            f"An edit changed the nodes of the table {show(name)}, so the file cannot list it."
        )
    if not (tables := survey.by_name()):
        return {}
    step_of = {step.node: step for graph in planned.values() for step in graph.all_steps()}
    manifest = {}
    for name, contents in tables.items():
        uses = survey.uses[contents]
        spec = _as_read(contents, uses)
        checksums = set()
        for use in uses:
            planner = planner_of[use.node]
            mark = _mark(name, spec, use, planner)
            step = step_of[planner.as_written(use.node.value()).node]
            step.labels = (step.labels or Labels())._replace(doc=TABLE_MARK + _text(mark))
            checksums.add(mark["checksum"])
        manifest[name] = spec._asdict() | {"uses": sorted(checksums)}
    return {MANIFEST_KEY: _text({"version": _VERSION, "tables": manifest})}


def _as_read(contents: Contents, uses: Seq[Use]) -> Spec:
    """The file has only the columns that are read. An empty one has the type of its default."""
    dtypes = {use.label: dtype_name(use.node.value().dtype) for use in uses}
    read = [(k, dtypes[k], shape) for k, _, shape in contents.spec.values if k in dtypes]
    return contents.spec._replace(values=tuple(read))


def _mark(name: str, spec: Spec, use: Use, planner: Planner) -> _Json:
    inner, owner = nodes_of_expression(use.node), use.read.contents.owner
    data = {h.role: n.value() for n in inner for h in n.holdings if h.owner is owner}
    mark: _Json = {"table": name, "x": planner.names_of(use.xs)}
    operands = list(use.xs)
    if use.label is not Asked.CONTAINS:
        mark["column"] = [label for label, _, _ in spec.values].index(use.label)
    if isinstance(use.default, Value):
        (mark["default_from"],) = planner.names_of([use.default])
        operands.append(use.default)
    elif isinstance(use.default, TensorData):
        mark["default"] = use.default.array().tolist()
    mark["data"] = dict(zip(data, planner.names_of(data.values()), strict=True))
    facts = _facts(spec._asdict(), mark)
    return mark | {"checksum": checksum(inner, operands, data, facts, planner.conversions)}


def _facts(table: _Json, mark: _Json) -> str:
    """What a use's checksum covers beside its nodes."""
    return _text(
        [[table[field] for field in Spec._fields], mark.get("column"), mark.get("default")]
    )


# Reading


class _MarkedUse(NamedTuple):
    node: NodeRecord
    mark: _Json
    xs: list[Value]
    default: Value | None
    data: dict[str, Value]


def adopt_tables(manifest: str | None, marked: Marked, results: Seq[Value]) -> None:
    """Tie a model's nodes, which are being made, to each table whose manifest still fits them."""
    if manifest is None and not marked:
        return
    marks = {}
    for node in filter(marked.__contains__, walk(results)):
        if node.labels and node.labels.doc.startswith(TABLE_MARK):
            marks[node] = node.labels.doc.removeprefix(TABLE_MARK)
            node.labels = node.labels._replace(doc="")
    try:
        tables = _tables_in(manifest)
        parsed = {node: json.loads(text) for node, text in marks.items()}
        by_table = {
            name: {n: m for n, m in parsed.items() if m["table"] == name} for name in tables
        }
    except (KeyError, TypeError, ValueError):
        warn_user("The model's manifest of tables is missing, damaged or too new, and is dropped.")
        return
    for name, table in tables.items():
        try:
            uses = [_checked_use(n, m, table, marked[n]) for n, m in by_table[name].items()]
            unread = _unread_uses(name, table, marked, uses)
            every = [*uses, *unread]
            if not every or {use.mark["checksum"] for use in every} != set(table["uses"]):
                raise ValueError("A use is missing.")
        except (KeyError, TypeError, ValueError):
            warn_user(
                f"The nodes of the table {show(name)} were changed by another tool, so it is not "
                "among the model's tables. The model itself is loaded as it is."
            )
        else:
            _adopt(name, table, every)


def _unread_uses(
    name: str, table: _Json, marked: Marked, uses: Seq[_MarkedUse]
) -> list[_MarkedUse]:
    """The table's other uses, which are intact but which no output needs.

    A function is written whole, so a file has a lookup even for a result that nothing reads.
    """
    lacking = set(table["uses"]) - {use.mark["checksum"] for use in uses}
    unread = []
    for node, scope in marked.items():
        # The nodes that an output needs have lost their marks by now.
        if lacking and node.labels and node.labels.doc.startswith(TABLE_MARK):
            with suppress(KeyError, TypeError, ValueError):
                mark = json.loads(node.labels.doc.removeprefix(TABLE_MARK))
                if mark["table"] == name and mark["checksum"] in lacking:
                    unread.append(_checked_use(node, mark, table, scope))
                    lacking.remove(mark["checksum"])
    return unread


def _tables_in(manifest: str | None) -> _Json:
    parsed = json.loads(manifest or "")
    if parsed["version"] != _VERSION:
        raise ValueError("Another version.")
    return dict(parsed["tables"])


def _checked_use(
    node: NodeRecord, mark: _Json, table: _Json, scope: Mapping[str, Value | None]
) -> _MarkedUse:
    def named(name: str) -> Value:
        if (value := scope[name]) is None:
            raise KeyError(name)
        return value

    xs = list(map(named, mark["x"]))
    default = named(mark["default_from"]) if "default_from" in mark else None
    data = {role: named(name) for role, name in dict(mark["data"]).items()}
    operands = [*xs, *filter(None, [default])]
    inner = walk([node.value()], {value.node for value in operands})
    if checksum(inner, operands, data, _facts(table, mark), {}) != mark["checksum"]:
        raise ValueError("The nodes differ.")
    return _MarkedUse(node, mark, xs, default, data)


def _hashable(parsed: Any) -> Any:
    return tuple(map(_hashable, parsed)) if isinstance(parsed, list) else parsed


def _adopt(name: str, table: _Json, uses: Seq[_MarkedUse]) -> None:
    spec, owner = Spec(*(_hashable(table[field]) for field in Spec._fields)), Owner(name)
    stored = {}
    by_search: dict[Hashable, list[_MarkedUse]] = {}
    for use in uses:
        stored[use.mark.get("column")] = {r: _payload(v.node, r) for r, v in use.data.items()}
        for role, value in use.data.items():
            value.node.holdings = tuple({*value.node.holdings, Holding(owner, role)})
        search = ("column" in use.mark, *(x.identity for x in use.xs))
        by_search.setdefault(search, []).append(use)
    contents = Contents(owner, spec, _StoredTable(spec, stored).entries)
    for group in by_search.values():
        labels, defaults = zip(*(_label_and_default(use, spec) for use in group), strict=True)
        read, operands = TableRead(contents, labels), (group[0].xs, list(defaults))
        for part, use in enumerate(group):
            use.node.expression = Expression(read, operands, part)


def _label_and_default(use: _MarkedUse, spec: Spec) -> tuple[Hashable, object]:
    if "column" not in use.mark:
        return Asked.CONTAINS, None
    label, dtype, _ = spec.values[use.mark["column"]]
    if use.default is not None:
        return label, use.default
    array = np.array(use.mark["default"], object if dtype == "str" else as_dtype(dtype))
    return label, to_tensor(array, "default", as_dtype(dtype))


def _payload(node: NodeRecord, role: str) -> TensorData | Records:
    """A weight's data, or a LabelEncoder's keys or values, which may be a list in old opsets."""
    start = "values_" if role == "values" else "keys_"
    return node.tensor or next(face.payload_of(a) for a in node.attrs if a.name.startswith(start))


class _StoredTable(NamedTuple):
    spec: Spec
    by_column: dict[int | None, dict[str, TensorData | Records]]
    """What one use of each column reads. Every use has the keys."""

    def entries(self) -> Entries:
        spec = self.spec
        if not spec.rows:
            return no_entries(spec)
        keys = layout_of(spec).read_back(self._stored(next(iter(self.by_column))), spec)
        values = {
            label: read_values(self._stored(column), as_dtype(dtype), (spec.rows, *shape))
            for column, (label, dtype, shape) in enumerate(spec.values)
        }
        return Entries(list(map(_in_dtype, keys, key_dtypes(spec))), values)

    def _stored(self, column: int | None) -> Stored:
        return {role: _as_tensor(payload) for role, payload in self.by_column[column].items()}


def _as_tensor(payload: TensorData | Records) -> TensorData:
    if isinstance(payload, TensorData):
        return payload
    is_text = payload.field == "strings"
    return TensorData(STRING, (payload.count,), payload) if is_text else held(payload.numbers())


def _in_dtype(part: Kept, dtype: DType) -> Kept:
    if isinstance(part, Fingerprinted) or part.dtype == dtype:
        return part
    return held(part.array().astype(dtype))
