"""The tables that two models have under one name, for `diff` to compare as wholes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import partial

from spoxlite._attributes.classes import Attr, AttrString, AttrTensor
from spoxlite._editing.substituting import substituted
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Expression, Value
from spoxlite._graph.walk import walk
from spoxlite._making.context import emit
from spoxlite._models.model import Model, cut_of, with_results
from spoxlite._ops.operators import Op
from spoxlite._payloads.tensors import TensorData
from spoxlite._tables.comparing import TableDiff, as_searched, compare_tables
from spoxlite._tables.contents import Asked, Contents, key_labels
from spoxlite._tables.uses import Survey, Use
from spoxlite._types.text import shorten, show

_LOOKUP, _CONTAINS = Op("lookup", "table", 1), Op("contains", "table", 1)


class SharedTables:
    """For each such name, the table of either model."""

    def __init__(self, a: Model, b: Model) -> None:
        self._surveys = {
            m: Survey.of(walk(cut_of(m).outputs.values(), bodies=True)) for m in (a, b)
        }
        ours, theirs = (self._surveys[model].by_name() for model in (a, b))
        self._pairs = {name: (ours[name], theirs[name]) for name in ours if name in theirs}
        self._models = a, b

    def compared(self) -> dict[str, TableDiff]:
        """The entries, in the columns that both models read."""
        compared = {}
        for name, tables in self._pairs.items():
            ours, theirs = map(self._columns_read, self._models, tables)
            columns = [(label, label) for label in ours if label in theirs]
            if len(ours) == len(theirs) == 1 and None in (*ours, *theirs):
                columns = [(ours[0], theirs[0])]
            a, b = (
                as_searched(t, self._surveys[m].uses[t])
                for m, t in zip(self._models, tables, strict=True)
            )
            compared[name] = compare_tables(a, b, columns)
        return compared

    def _columns_read(self, model: Model, table: Contents) -> list[Hashable]:
        read = {use.label for use in self._surveys[model].uses[table]}
        return [label for label in table.labels if label in read]

    def other_differences(self) -> Iterator[str]:
        """All that differs of the tables but their entries and the order of their rows."""
        for name, tables in self._pairs.items():
            ours, theirs = map(_description, tables)
            for what in (what for what in ours if ours[what] != theirs[what]):
                before, after = shorten(repr(ours[what])), shorten(repr(theirs[what]))
                yield f"~ table {show(name)}: {what}: {before} became {after}"

    def as_single_nodes(self, model: Model) -> Model:
        """The model with one node for each lookup in these tables, however many it takes."""
        survey, expressions = self._surveys[model], {}
        for name, table in survey.by_name().items():
            for use in survey.uses[table] if name in self._pairs else ():
                inputs = [*use.xs, *([use.default] if isinstance(use.default, Value) else [])]
                op = _CONTAINS if use.label is Asked.CONTAINS else _LOOKUP
                make = partial(_single_node, op, _attrs(name, use), use.node.outputs[0])
                expressions[use.node] = Expression(make, tuple(inputs))
        if not expressions:
            return model
        return with_results(model, substituted(cut_of(model), [], expressions))


def _description(table: Contents) -> dict[str, object]:
    spec = table.spec
    return {
        "its layout": spec.layout,
        "exact": spec.exact,
        "its key": key_labels(spec),
        "its match": spec.match,
        "its tolerance": spec.tolerance,
    }


def _attrs(name: str, use: Use) -> list[Attr]:
    attrs: list[Attr] = [AttrString(name, "table")]
    if use.label is not Asked.CONTAINS:
        attrs.append(AttrString(str(use.label), "column"))
    if isinstance(use.default, TensorData):
        attrs.append(AttrTensor(use.default, "default"))
    return attrs


def _single_node(op: Op, attrs: list[Attr], output: Info, *inputs: Value) -> Value:
    return emit.node(op, inputs, attrs, [output]).value()
