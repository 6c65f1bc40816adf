"""Finding the tables that a graph reads, and giving it others in their place."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from collections.abc import Sequence as Seq
from copy import copy
from typing import NamedTuple, cast

from spoxlite._graph.nodes import Expression, FunctionOp, NodeRecord, Value
from spoxlite._graph.walk import operands
from spoxlite._making.expressions import nodes_of_expression
from spoxlite._tables.contents import Asked, Contents, TableRead, key_labels
from spoxlite._tables.search import Owner, Spec
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadValueError


class Use(NamedTuple):
    """One result of a lookup or of `contains`, whose nodes no edit has touched."""

    node: NodeRecord
    read: TableRead
    xs: list[Value]
    label: Hashable
    default: object

    @staticmethod
    def of(node: NodeRecord) -> Use | None:
        """The use whose last node this is, if any."""
        if node.expression is None or not isinstance(read := node.expression.make, TableRead):
            return None
        xs, defaults = cast(tuple[list[Value], list[object]], node.expression.operands)
        part = node.expression.part or 0
        return Use(node, read, xs, read.labels[part], defaults[part])


class Survey(NamedTuple):
    """The tables of a graph."""

    uses: dict[Contents, list[Use]]
    damaged: set[Owner]
    """The tables that a node of no use holds or reads a part of, as after an edit in a lookup."""

    @staticmethod
    def of(nodes: Seq[NodeRecord]) -> Survey:
        """`nodes` are all of the graph, with those of its functions."""
        uses: dict[Contents, list[Use]] = {}
        owner_of: dict[NodeRecord, Owner] = {}
        for use in filter(None, map(Use.of, [node for node in nodes if node.expression])):
            uses.setdefault(use.read.contents, []).append(use)
            owner_of |= dict.fromkeys(nodes_of_expression(use.node), use.read.contents.owner)
        strays = [node for node in nodes if node.holdings and node not in owner_of]
        damaged = {cast(Owner, held.owner) for node in strays for held in node.holdings}
        inner = owner_of.keys() - {use.node for each in uses.values() for use in each}
        for node in nodes if inner else ():
            # A call is handed the weights that its function reads.
            if node not in owner_of and not isinstance(node.op, FunctionOp):
                damaged.update(owner_of[v.node] for v in operands(node) if v.node in inner)
        return Survey(uses, damaged)

    def by_name(self) -> dict[str, Contents]:
        """The tables that have a name and are whole. Of two with one name, one gets a number."""
        named: dict[str, Contents] = {}
        for contents in self.uses:
            if contents.name is not None and contents.owner not in self.damaged:
                name, number = contents.name, 1
                while name in named:
                    number += 1
                    name = f"{contents.name}_{number}"
                named[name] = contents
        return named


def refreshed(survey: Survey, tables: Mapping[Contents, Contents]) -> dict[NodeRecord, Expression]:
    """For each use of an old table, the expression that reads the new one."""
    expressions: dict[NodeRecord, Expression] = {}
    for old, new in tables.items():
        if old not in survey.uses and old.owner not in survey.damaged:
            raise BadValueError(f"The graph does not read the table{_titled(old)}.")
        if not new.spec.rows:
            # The columns of an empty frame often have no types, and the graph's must stay.
            new = old.emptied(new.name or old.name)
        elif new.name is None:
            new = copy(new)
            new.name = old.name
        order = _key_order(old, new)
        # A lookup that was copied has one TableRead for several searches.
        by_search: dict[Hashable, list[Use]] = {}
        for use in survey.uses.get(old, ()):
            by_search.setdefault((use.read, *(x.identity for x in use.xs)), []).append(use)
        for uses in by_search.values():
            read = TableRead(new, tuple(_column_for(use.label, old, new) for use in uses))
            given = [uses[0].xs[place] for place in order], [use.default for use in uses]
            expressions |= {use.node: Expression(read, given, n) for n, use in enumerate(uses)}
    return expressions


def uncut_lookups(nodes: Seq[NodeRecord]) -> dict[NodeRecord, Expression]:
    """For each use of a table with values in pieces, the expression that reads them whole."""
    survey = Survey.of(nodes)
    cut = {held.owner for node in nodes for held in node.holdings if held.role == "values/pieces"}
    return refreshed(survey, {table: table.uncut for table in survey.uses if table.owner in cut})


def refuse_remains(survey: Survey, tables: Mapping[Contents, Contents]) -> None:
    """Half a refresh would answer from two months' data."""
    still_wanted = {new.owner for new in tables.values()}
    for old in tables:
        if old.owner not in still_wanted and (old.owner in survey.damaged or old in survey.uses):
            raise BadValueError(
                f"Some nodes would still read the old table{_titled(old)}: an earlier edit changed "
                "the nodes or weights of a lookup, or reads them. Swap the table before that edit."
            )


def _titled(table: Contents) -> str:
    return "" if table.name is None else f" {show(table.name)}"


def _listed(labels: Iterable[Hashable]) -> str:
    return shorten(", ".join(map(show, labels)), 200) or "none"


def _kind_of_match(spec: Spec) -> str:
    return {"equal": "equal keys", "asof": "time, with asof"}.get(spec.match, "intervals")


def _key_order(old: Contents, new: Contents) -> list[int]:
    """For each part of x in the new table, its place in the old one."""
    was, now = _kind_of_match(old.spec), _kind_of_match(new.spec)
    if was != now:
        raise BadValueError(f"The table{_titled(old)} matches by {was}, and the new one by {now}.")
    ours, theirs = ([label for label, _ in table.spec.keys] for table in (old, new))
    are_named = None not in (*ours, *theirs)
    is_last_apart = old.spec.match != "equal" and ours[-1] != theirs[-1]
    if len(ours) != len(theirs) or (are_named and (set(ours) != set(theirs) or is_last_apart)):
        raise BadValueError(
            f"The key of the table{_titled(old)} is {_listed(key_labels(old.spec))}, "
            f"but the new one's is {_listed(key_labels(new.spec))}."
        )
    order = list(map(ours.index, theirs)) if are_named else list(range(len(ours)))
    for place, label, (_, dtype) in zip(order, key_labels(new.spec), new.spec.keys, strict=True):
        had = old.spec.keys[place][1]
        if (had == "str") != (dtype == "str") and old.spec.rows:
            raise BadValueError(
                f"The key {show(label)} was {had}, but is {dtype} in the new table."
            )
    return order


def _column_for(label: Hashable, old: Contents, new: Contents) -> Hashable:
    """The new table's column, if it is of the same type. The graph's results keep theirs."""
    if label is Asked.CONTAINS:
        return label
    name = show("value" if label is None else label)
    own = new.labels[0] if len(new.labels) == 1 and None in (label, *new.labels) else label
    if own not in new.labels:
        raise BadValueError(
            f"The graph reads the column {name} of the table{_titled(old)}, "
            f"but the new one has {_listed(new.labels)}."
        )
    was, now = (t.spec.values[t.labels.index(k)][1:] for t, k in ((old, label), (new, own)))
    if was != now and old.spec.rows:
        before, after = (f"{dtype}{list(shape) or ''}" for dtype, shape in (was, now))
        raise BadValueError(
            f"The column {name} was {before}, but is {after} in the new table. Cast it."
        )
    return own


def table_nodes(nodes: Iterable[NodeRecord]) -> set[NodeRecord]:
    """The nodes of each lookup, and all that hold a part of a table."""
    found = set()
    for node in nodes:
        if Use.of(node) is not None:
            found.update(nodes_of_expression(node))
        # A table without a name leaves no other mark in a file than being mapped.
        elif node.holdings or (node.tensor is not None and node.tensor.is_mapped):
            found.add(node)
    return found
