"""The statements of a program: their order, and the `def` that each one stands in."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from collections.abc import Sequence as Seq
from dataclasses import dataclass, field

from spoxlite import Lookup, Node, Subgraph, Var
from spoxlite._inspection.source.spelling import LARGE
from spoxlite.attributes import AttrRef

_MOST_IN_A_LITERAL = 12


@dataclass(eq=False)
class Statement:
    """A node, one call of `lookup`, or with neither an `assume` or `named`."""

    operands: list[Var]
    results: Seq[Var]
    node: Node | None = None
    lookups: Seq[Lookup] = ()
    blocks: dict[str, Block] = field(default_factory=dict)
    """The statements of each subgraph, or of the function that it calls."""

    @property
    def subgraphs(self) -> Mapping[str, Subgraph]:
        """Those that are written in place, and may read any value around them."""
        return {} if self.node is None or self.lookups or self.node.is_call else self.node.subgraphs


@dataclass(eq=False)
class Block:
    """The statements of the program, of a function or of a subgraph."""

    parent: Block | None = None
    written: Container[Node] = ()
    """The nodes that were written in its subgraph."""
    is_branch: bool = False
    statements: list[Statement] = field(default_factory=list)

    def outward(self) -> list[Block]:
        """This block, and then each that encloses it."""
        return [self, *self.parent.outward()] if self.parent else [self]


def essential(var: Var) -> Var:
    """The Var, or its original if it adds nothing but a shape that a file declares."""
    original = var.original
    is_same = var is original or (var.name, var.proven_type) == (
        original.name,
        original.proven_type,
    )
    return original if is_same else var


def is_literal(var: Var) -> bool:
    """Whether it is a constant that is short enough to be written wherever it is used."""
    node = var.node
    if node is None or (node.domain, node.op_type) != ("", "Constant") or var is not var.original:
        return False
    attrs = node.attributes
    if "sparse_value" in attrs or any(
        isinstance(a, AttrRef) or a.nbytes > LARGE for a in attrs.values()
    ):
        return False
    return var.value is not None and var.value.size <= _MOST_IN_A_LITERAL


class Ordering:
    """The statements that give `results` from the `known` Vars, in the block `top`."""

    def __init__(
        self, results: Iterable[Var], known: Container[Var], lookups: Mapping[Var, Seq[Lookup]]
    ) -> None:
        """`lookups` has, for each result of a lookup, all that the same call gave."""
        self.top = Block()
        self.read: set[Var] = set()
        """The Vars that a statement or a subgraph's result reads."""
        self._known, self._lookups = known, lookups
        self._makers: dict[Var, Statement | None] = {}
        self._homes: dict[Statement, Block] = {}
        wanted = list(map(essential, results))
        order = self._producers_first(wanted)
        self._note_uses(wanted, self.top)
        # Users come first, so a statement's turn comes once all of them have their blocks.
        for statement in reversed(order):
            home = self._homes[statement] = _settled(statement, self._homes[statement])
            self._note_uses(statement.operands, home)
            for name, subgraph in statement.subgraphs.items():
                is_branch = statement.node is not None and statement.node.op_type == "If"
                block = statement.blocks[name] = Block(home, set(subgraph.nodes), is_branch)
                self._note_uses(map(essential, subgraph.results), block)
        for statement in order:
            self._homes[statement].statements.append(statement)
        self.used = self.read.union(wanted)
        """Those, and the results."""

    def _producers_first(self, results: list[Var]) -> list[Statement]:
        order: list[Statement] = []
        seen: set[Statement] = set()
        stack: list[tuple[Statement | None, Iterator[Var]]] = [(None, iter(results))]
        while stack:
            user, needs = stack[-1]
            if (var := next(needs, None)) is None:
                stack.pop()
                order += [user] if user else []
            elif (maker := self._maker(var)) and maker not in seen:
                seen.add(maker)
                inner = [essential(v) for each in maker.subgraphs.values() for v in each.results]
                self.read.update(maker.operands, inner)
                # A weight then stands just before its first user.
                stack.append((maker, iter(sorted(maker.operands + inner, key=_is_data))))
        return order

    def _maker(self, var: Var) -> Statement | None:
        if var not in self._makers:
            maker = self._makers[var] = None if var in self._known else self._statement(var)
            self._makers.update(dict.fromkeys(maker.results if maker else (), maker))
        return self._makers[var]

    def _statement(self, var: Var) -> Statement | None:
        node = var.node
        if var is not var.original:
            return Statement([var.original], [var])
        if node is None or is_literal(var):
            return None
        if lookups := self._lookups.get(var):
            defaults = [each.default for each in lookups if isinstance(each.default, Var)]
            operands = list(map(essential, [*lookups[0].keys, *defaults]))
            return Statement(operands, [each.result for each in lookups], node, lookups)
        operands = [essential(each) for each in node.inputs if each is not None]
        if node.is_call:
            # A table's weights and the literals need not be handed to a function.
            count = len(node.subgraphs["body"].parameters)
            outer = [each.original for each in operands[count:] if not is_literal(each.original)]
            inside = Ordering(node.subgraphs["body"].results, set(outer), self._lookups)
            operands[count:] = [each for each in outer if each in inside.used]
        return Statement(operands, node.outputs, node)

    def _note_uses(self, variables: Iterable[Var], user: Block) -> None:
        for maker in filter(None, map(self._makers.get, variables)):
            others = self._homes.get(maker, user).outward()
            self._homes[maker] = next(block for block in user.outward() if block in others)


def _is_data(var: Var) -> bool:
    return var.node is not None and not var.node.inputs


def _settled(statement: Statement, lowest: Block) -> Block:
    """A statement's block, given the innermost one that encloses its users."""
    node, home = statement.node, lowest
    if node is None:
        return home
    if node.op_type == "Initializer":
        return lowest.outward()[-1]
    for block in lowest.outward():
        if block.parent is None or node in block.written:
            break
        # In a loop, a random operator would draw again. A chain of Ifs would nest without end.
        if not block.is_branch or statement.subgraphs:
            home = block.parent
    return home
