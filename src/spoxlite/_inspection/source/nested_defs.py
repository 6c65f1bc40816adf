"""The subgraphs of one node, as `def`s before its call."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from collections.abc import Sequence as Seq
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from spoxlite import Node, Subgraph, Var
from spoxlite._inspection.source.ordering import Block
from spoxlite._inspection.source.preamble import is_standard
from spoxlite._inspection.source.snippets import Code, called, listed, mapped, ours, written
from spoxlite._inspection.source.spelling import spelled
from spoxlite._inspection.source.variables import Listing, rank_option
from spoxlite._types.text import show
from spoxlite.errors import BuildError, MissingInputError


class NestedDefs:
    """A callback writes its own `def`. A Loop may call it again, and then the last text holds."""

    def __init__(self, listing: Listing, node: Node, write_block: Callable[[Block], None]) -> None:
        self._listing, self._node, self._write_block = listing, node, write_block
        self._start = len(listing.lines)
        self._lines: dict[str, list[str]] = {}

    def argument(self, name: str, block: Block) -> Code:
        """What the operator gets for this subgraph: a callback, or else a GraphProto."""
        title = self._listing.names.local((self._node, name), name, "subgraph")
        subgraph = self._node.subgraphs[name]
        if is_standard(self._node):
            return Code(partial(self._callback, title, subgraph, block), title)
        with self._defining(title, []):
            return Code(self._finished_graph(subgraph, block), f"{title}()")

    def insert(self) -> None:
        """Put the `def`s before the call, once that is written."""
        gap = [""] * (1 if self._listing.indent else 2)
        lines = [line for each in self._lines.values() for line in (*gap, *each)]
        self._listing.lines[self._start : self._start] = [*lines, *gap]

    @contextmanager
    def _defining(self, title: str, parameters: list[Code]) -> Iterator[None]:
        listing = self._listing
        outer, listing.lines = listing.lines, []
        try:
            listing.add(written(None, f"def {title}", parameters), ":")
            with listing.indented():
                yield
        finally:
            self._lines[title], listing.lines = listing.lines, outer

    def _callback(self, title: str, subgraph: Subgraph, block: Block, *values: Var) -> Seq[Var]:
        listing, is_loop = self._listing, self._node.op_type == "Loop"
        kinds = ["i", "onward", *["carried"] * len(values)] if is_loop else ["item"] * len(values)
        with self._defining(title, list(map(listing.bind, subgraph.parameters, values, kinds))):
            # `loop` gives its counter the shape (1,), and a file's body may expect a scalar.
            for var, value in zip(subgraph.parameters[: 2 * is_loop], values, strict=False):
                if var in listing.read and var.shape != value.shape:
                    reshape = listing.preamble.function("Reshape")
                    assert reshape is not None
                    listing.assign(
                        [var], called(reshape, listing.codes[var], spelled(var.shape)), ""
                    )
            self._write_block(block)
            results = list(map(listing.result, subgraph.results))
            listing.add(listed(results).after("return "))
        return [each.value for each in results]

    def _finished_graph(self, subgraph: Subgraph, block: Block) -> object:
        listing, count = self._listing, len(subgraph.parameters)
        inputs = list(map(listing.argument, subgraph.names[:count], subgraph.parameters))
        self._write_block(block)
        outputs = [listing.result(var, with_lengths=True) for var in subgraph.results]
        pairs = list(zip(map(spelled, subgraph.names), inputs + outputs, strict=True))
        sides = mapped(pairs[:count]), mapped(pairs[count:])
        opset = spelled(listing.preamble.opsets[""])
        try:
            model = called(ours("build"), *sides, opset=opset, **rank_option(*sides))
        except MissingInputError:
            raise BuildError(
                f"A subgraph of the custom operator {show(self._node.op_type)} depends on an input "
                "of the graph around it, which custom_op cannot express."
            ) from None
        listing.add(replace(model, tail=").graph").after("return "))
        return model.value.graph
