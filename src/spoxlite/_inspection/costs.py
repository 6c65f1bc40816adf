"""`stats`: what a model costs, by operator."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Sequence as Seq
from dataclasses import dataclass
from typing import TYPE_CHECKING

from spoxlite import Model, Node, Var, as_model, nodes
from spoxlite._inspection.layout import aligned
from spoxlite._inspection.multiplying import fixed_length, multiply_adds
from spoxlite._types.text import ErrorsOf, checked_limit, show
from spoxlite.attributes import AttrTensor

if TYPE_CHECKING:
    from spoxlite._models.graphs import Readable

_DATA = ("Constant", "Initializer")
_LARGE_ATTRIBUTE = 1024
_MOST_ROWS = 40


@dataclass
class Cost:
    """What one operator or table costs: a row of `Stats.by_operator` or `Stats.by_table`."""

    count: int = 0
    """The nodes of an operator, or the results that are read from a table."""
    weight_bytes: int = 0
    """Of the constants, weights and lists of data that it is the first to read."""
    multiply_adds: int | None = 0
    """For one run, or None if they are unknown."""


class Stats:
    """What `stats` counted. Its text is a table by operator."""

    def __init__(self, by_operator: dict[str, Cost], by_table: dict[str, Cost]) -> None:
        self.by_operator: Mapping[str, Cost] = by_operator
        """The Cost of each operator, without the data of tables."""
        self.by_table: Mapping[str, Cost] = by_table
        """The Cost of each table, by name. One without a name has a number, such as "#1"."""
        self.operators = Counter({op: row.count for op, row in by_operator.items() if row.count})
        """The count of each operator, without constants and weights."""
        total = _total([*by_operator.values(), *by_table.values()])
        self.weight_bytes = total.weight_bytes
        """The bytes of all weights, constants and tables."""
        self.multiply_adds = total.multiply_adds
        """Those of one run, or None if they depend on a shape that is not fixed."""

    def text(self, *, limit: int | None = _MOST_ROWS) -> str:
        """The table, with the `limit` costliest rows, or all for None."""
        limit = checked_limit(limit, "text")
        rows = [(f"table {show(name)}", row) for name, row in self.by_table.items()]
        rows = sorted([*rows, *self.by_operator.items()], key=self._weight_of, reverse=True)
        if limit is not None and (others := rows[limit:]):
            rows[limit:] = [(f"{len(others):,} others", _total(row for _, row in others))]
        total = Cost(self.operators.total(), self.weight_bytes, self.multiply_adds)
        cells = [[title, *_cells(row)] for title, row in [*rows, ("total", total)]]
        lines = aligned([["operator", "count", "weight bytes", "multiply-adds"], *cells])
        if self.multiply_adds is None:
            lines.append("?: unknown. It needs fixed shapes, which `with_shapes` can give.")
        return "\n".join(lines)

    def _weight_of(self, titled: tuple[str, Cost]) -> tuple[float, int]:
        """A row's share of the bytes, and of the work."""
        row = titled[1]
        work = 1 if row.multiply_adds is None else row.multiply_adds / (self.multiply_adds or 1)
        return min(work, 1) + row.weight_bytes / (self.weight_bytes or 1), row.count

    def __repr__(self) -> str:
        return self.text()


def stats(graph: Readable) -> Stats:
    """Count the operators, weight bytes and multiply-adds of a graph or file.

    A function counts as its nodes, at each call. Multiply-adds are those of matrix products,
    convolutions and attention, with a loop's body at each step and an If's costlier branch.
    """
    with ErrorsOf("stats"):
        model = as_model(graph)
    listed = nodes(model)
    operators = _costs_of(listed)
    tables, table_of = _tables_of(model)
    readers = _first_readers(listed)
    sizes: dict[Node | Var, int] = {node: _data_bytes(node) for node in listed}
    sizes |= {var.original: _default_bytes(var) for var in model.inputs.values()}
    for holder, size in sizes.items():
        if size:
            title = readers.get(holder, "(outputs)")
            if isinstance(holder, Node) and holder.op_type not in _DATA:
                title = holder.op_type
            row = table_of.get(holder) or operators.setdefault(title, Cost())
            row.weight_bytes += size
    return Stats(operators, tables)


def _costs_of(listed: Seq[Node]) -> dict[str, Cost]:
    """The counts and multiply-adds of a graph. `listed` has the nodes of its subgraphs too."""
    nested = {inner for node in listed for each in node.subgraphs.values() for inner in each.nodes}
    rows: dict[str, Cost] = {}
    for node in listed:
        if node not in nested and node.op_type not in _DATA:
            for operator, cost in _costs_of_node(node):
                rows[operator] = _total([rows.get(operator, Cost()), cost])
    return rows


def _costs_of_node(node: Node) -> Iterator[tuple[str, Cost]]:
    if not node.is_call:
        yield node.op_type, Cost(1, 0, multiply_adds(node))
    bodies = [_costs_of(subgraph.nodes) for subgraph in node.subgraphs.values()]
    runs = [_runs_of_body(node)] * len(bodies)
    if node.op_type == "If" and None not in (work := [_work(body) for body in bodies]):
        runs[work.index(min(work, key=lambda each: each or 0))] = 0
    for body, times in zip(bodies, runs, strict=True):
        for operator, cost in body.items():
            yield operator, Cost(cost.count, 0, _repeated(cost.multiply_adds, times))


def _runs_of_body(node: Node) -> int | None:
    """How often the node may run a subgraph, if that is fixed."""
    if node.is_call or node.op_type == "If":
        return 1
    if node.op_type == "Loop" and node.inputs[0] is not None:
        steps = node.inputs[0].value
        # Exporters write a `while` as a loop of the most steps that an integer holds.
        return None if steps is None or steps.item() >= 2**31 - 1 else max(steps.item(), 0)
    if node.op_type == "Scan":
        axes = node.attributes.get("scan_input_axes")
        return fixed_length(node.inputs[-1], axes.value[-1] if axes else 0)
    return None


def _tables_of(model: Model) -> tuple[dict[str, Cost], dict[Node | Var, Cost]]:
    """Each table's row by name, and by each of its nodes."""
    names = {table: name for name, table in model.tables.items()}
    rows: dict[str, Cost] = {}
    row_of: dict[Node | Var, Cost] = {}
    for lookup in model.lookups:
        name = names.setdefault(lookup.table, f"#{len(names) + 1}")
        row = rows.setdefault(name, Cost())
        row.count += 1
        row_of |= dict.fromkeys(lookup.nodes, row)
    return rows, row_of


def _first_readers(listed: Seq[Node]) -> dict[Node | Var, str]:
    """For each node or argument, the first operator that reads it."""
    readers: dict[Node | Var, str] = {}
    for node in listed:
        own = node.subgraphs["body"].parameters if node.is_call else ()
        results = [var for subgraph in node.subgraphs.values() for var in subgraph.results]
        for place, var in enumerate([*node.inputs, *results]):
            reader = readers.get(own[place]) if place < len(own) else node.op_type
            if var is not None and reader is not None:
                readers.setdefault(var.node or var.original, reader)
    return readers


def _data_bytes(node: Node) -> int:
    """The operators of ai.onnx.ml hold their weights in attributes."""
    holds_data = node.op_type in _DATA or node.domain == "ai.onnx.ml"
    sizes = (attr.nbytes for attr in node.attributes.values())
    return sum(size for size in sizes if holds_data or size > _LARGE_ATTRIBUTE)


def _default_bytes(var: Var) -> int:
    default = var.default
    return 0 if default is None else AttrTensor(default, "value").nbytes


def _total(costs: Iterable[Cost]) -> Cost:
    total = Cost()
    for cost in costs:
        total.count += cost.count
        total.weight_bytes += cost.weight_bytes
        if total.multiply_adds is not None:
            more = cost.multiply_adds
            total.multiply_adds = None if more is None else total.multiply_adds + more
    return total


def _work(rows: Mapping[str, Cost]) -> int | None:
    return _total(rows.values()).multiply_adds


def _repeated(work: int | None, times: int | None) -> int | None:
    if work == 0 or times == 0:
        return 0
    return None if work is None or times is None else work * times


def _cells(cost: Cost) -> list[str]:
    work = "?" if cost.multiply_adds is None else f"{cost.multiply_adds:,}"
    return [f"{cost.count:,}", f"{cost.weight_bytes:,}", work]
