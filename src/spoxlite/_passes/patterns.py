"""`Pattern`: a rule that finds some code in a graph.

The nodes that `find` makes depend on its operands' types, which are known only once it has
matched. So it is first traced on types of the graph, which gives outlines that suggest what each
parameter may be. It is then traced on the types of just those values, and must match exactly.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterator
from collections.abc import Sequence as Seq
from itertools import combinations, product
from typing import Any

from spoxlite._authoring.node import Node
from spoxlite._authoring.operands import checked_value
from spoxlite._authoring.var import Var
from spoxlite._editing.calling import without_functions
from spoxlite._editing.cutting import Cut
from spoxlite._editing.liveness import LiveUsers
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._graph.origin import Region
from spoxlite._graph.walk import walk
from spoxlite._making.context import REGION, emit, setting
from spoxlite._models.edits import GraphRule
from spoxlite._models.graphs import AnyGraph, Graph
from spoxlite._ops.operators import ARGUMENT
from spoxlite._passes.pattern_matching import Match, Matcher, Traced
from spoxlite._types.algebra import map_dims
from spoxlite._types.dtypes import BOOL, FLOAT32, INT64, STRING
from spoxlite._types.kinds import Tensor, Type, tensor
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadTypeError, BadValueError
from spoxlite.settings import TypeWarningLevel, type_warning_level

_USUAL_TYPES = [
    *(tensor(FLOAT32, (dim,) * rank) for rank in (2, 1, 3, 4) for dim in (None, 2)),
    *(tensor(dtype, (None, None)) for dtype in (INT64, BOOL, STRING)),
]


class Pattern(GraphRule):
    """A rule for `rewrite`: where the graph computes `find(*xs)`, it gets `put(*xs)`.

    `find` is plain code whose parameters match any Var. It is called several times, on Vars of
    various types. `put` gets the matched Vars and returns a Var, or None to decline. Nothing
    outside the match may use a value inside it.
    """

    def __init__(self, find: Callable[..., Var], put: Callable[..., Any]) -> None:
        self._find, self._put = find, put
        self._names = _parameter_names(find)
        signature = _signature_of(put, "put")
        try:
            signature.bind(*self._names)
        except TypeError:
            raise BadTypeError(
                f"Pattern: put must take the parameters of find, ({', '.join(self._names)})."
            ) from None

    def why_not(self, graph: AnyGraph, node: Node | Var) -> str | None:
        """Why `rewrite` would not replace this node of the graph, or None if it would.

        The node is the last one of the code to find. The graph is taken as it is, without the
        matches that would come earlier.
        """
        cut = Graph.of(graph, "why_not", reads_files=False).cut()
        var = node.outputs[0] if isinstance(node, Node) else node
        root = cut.inside(checked_value(var, "why_not: node")).node
        nodes, users = walk(cut.outputs.values(), bodies=True), LiveUsers()
        if root not in nodes:
            raise BadValueError(f"why_not: {root} is no node of this graph.")
        users.start(nodes, cut.outputs.values())
        for each in nodes:
            users.advance(each, each.values())
        search = _Search(self._find, self._put, self._names, cut, users)
        return None if search.replacements(root) else search.matcher.reason

    def _for_graph(self, graph: Cut, users: LiveUsers) -> Callable[[Node], object]:
        search = _Search(self._find, self._put, self._names, graph, users)
        return lambda node: search.replacements(checked_value(node.outputs[0], "node").node)

    def __repr__(self) -> str:
        return f"<Pattern {getattr(self._find, '__name__', 'find')}({', '.join(self._names)})>"


def _signature_of(function: object, role: str) -> inspect.Signature:
    if callable(function):
        try:
            return inspect.signature(function)
        except ValueError:
            pass
    raise BadTypeError(f"Pattern: {role} must be a Python function of Vars, not {show(function)}.")


def _parameter_names(find: object) -> list[str]:
    """A parameter that has a default keeps it, and matches nothing."""
    names = [
        name
        for name, each in _signature_of(find, "find").parameters.items()
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        and each.default is each.empty
    ]
    if not names:
        raise BadTypeError("Pattern: find needs a named parameter for each Var that it reads.")
    return names


class _Search:
    """One pattern in one graph."""

    def __init__(
        self,
        find: Callable[..., Var],
        put: Callable[..., Any],
        names: Seq[str],
        graph: Cut,
        users: LiveUsers,
    ) -> None:
        self._find, self._put, self._names, self._users = find, put, names, users
        self._traces: dict[Hashable, Traced | Exception] = {}
        self.matcher = Matcher()
        nodes = walk(graph.outputs.values(), bodies=True)
        types = [info.type for node in nodes for info in node.outputs]
        self._outlines = self._all_outlines(list(dict.fromkeys([*types, *_USUAL_TYPES, None])))

    def replacements(self, root: NodeRecord) -> list[object] | None:
        """What `put` gives for an output of the node, with None for the others."""
        self.matcher.forget_misses()
        for value in root.values():
            for operands in self._matches(value):
                if (new := self._put(*map(Var, operands))) is not None:
                    return [new if i == value.index else None for i in range(len(root.outputs))]
                self.matcher.veto("The nodes match, but put declined.")
        return None

    def _matches(self, value: Value) -> Iterator[Seq[Value]]:
        """Each choice of operands for which `find` gives this value."""
        tried = set()
        for outline in self._outlines:
            for operands in self.matcher.suggestions(outline, value):
                if (key := tuple(each.identity for each in operands)) in tried:
                    continue
                tried.add(key)
                traced = self._traced([_as_seen(each.info) for each in operands])
                if isinstance(traced, Exception):
                    types = ", ".join(str(each.type) for each in operands)
                    self.matcher.veto(f"find fails on {types}: {shorten(str(traced), 300)}")
                    continue
                for match in self.matcher.matches(traced, value, operands):
                    if (reason := self._obstacle(match, value)) is None:
                        yield operands
                        break
                    self.matcher.veto(f"The nodes match, but {reason}.")

    def _obstacle(self, match: Match, root: Value) -> str | None:
        """Why the matched nodes cannot go, if they cannot."""
        inner = match.inner
        for operand in match.operands.values():
            if operand.node in inner:
                return f"{operand.node} is both a part of the pattern and an operand"
        for node in inner:
            if _loop_around(node.region) is not _loop_around(root.node.region):
                return f"{node} lies outside the loop or function"
            for value in node.values():
                for user in self._users.of(value.identity):
                    if value.identity == root.identity:
                        break
                    if user is None:
                        return f"{node} gives an output of the graph"
                    if user not in inner:
                        return f"{node} is also used by {user}"
        return None

    def _all_outlines(self, types: Seq[Type | None]) -> list[Traced]:
        """The forms that `find` takes on these types. It may need several types at once."""
        count = len(self._names)
        traces = {typ: self._traced([Info(typ)] * count) for typ in types}
        found = list(traces.values())
        kinds: dict[Hashable, list[Tensor]] = {}
        for typ in types:
            if isinstance(typ, Tensor) and typ.shape is not None:
                kinds.setdefault((typ.dtype, len(typ.shape)), []).append(typ)
        for alike in kinds.values():
            if alike[0].dtype.kind == "f" and not any(isinstance(traces[t], Traced) for t in alike):
                found += self._on_a_mixture(alike[0])
        outlines = {each.form: each for each in found if isinstance(each, Traced)}
        if not outlines:
            errors = [each for each in found if isinstance(each, _Unusable)]
            error = errors[0] if errors else traces[_USUAL_TYPES[0]]
            assert isinstance(error, Exception)
            raise BadValueError(f"Pattern: {error}") if errors else error
        return list(outlines.values())

    def _on_a_mixture(self, usual: Tensor) -> list[Traced | Exception]:
        """`find` on the first mixture of types that suits it, with lengths and without."""
        for types in _mixtures(usual, len(self._names)):
            fixed = [map_dims(typ, lambda _: 2) for typ in types]
            traces = [self._traced(list(map(Info, each))) for each in (types, fixed)]
            if any(isinstance(each, Traced) for each in traces):
                return traces
        return []

    def _traced(self, infos: Seq[Info]) -> Traced | Exception:
        """`find` on values of these types, or its error. It need not suit every type."""
        key = tuple(info.key for info in infos)
        if key not in self._traces:
            try:
                with setting(REGION, None), type_warning_level(TypeWarningLevel.NONE):
                    self._traces[key] = self._trace(infos)
            except Exception as error:
                self._traces[key] = error
        return self._traces[key]

    def _trace(self, infos: Seq[Info]) -> Traced:
        parameters = [emit.node(ARGUMENT, (), (), [info]).value() for info in infos]
        given = self._find(*map(Var, parameters))
        if not isinstance(given, Var):
            raise _Unusable(f"find must return one Var, not {show(given)}.")
        (result,) = without_functions(Cut({}, {"result": checked_value(given, "find")}))
        traced = Traced(parameters, result)
        if result.node.op is ARGUMENT:
            raise _Unusable("find must compute something from its parameters.")
        for name, parameter in zip(self._names, parameters, strict=True):
            if parameter.node not in traced.nodes:
                raise _Unusable(f"find does not use its parameter {name}.")
        if owners := [node for node in traced.nodes if node.subgraphs]:
            raise _Unusable(f"find makes {owners[0]}, and subgraphs cannot be matched.")
        return traced


class _Unusable(Exception):
    """`find` ran, and what it gave is no pattern."""


def _as_seen(info: Info) -> Info:
    """What `find` may know of an operand: its proven type, and integers that may shape a result."""
    return Info(info.type, info.sizes)


def _mixtures(usual: Tensor, count: int) -> Iterator[list[Tensor]]:
    """Operands of one type, but for up to three that are conditions, indices or of other ranks."""
    loose = tensor(usual.dtype, (None,) * len(usual.shape or ()))
    others = [tensor(usual.dtype, (None,)), tensor(usual.dtype, None)]
    others += [tensor(dtype, shape) for dtype, shape in ((INT64, (None,)), (BOOL, None))]
    for how_many in (1, 2, 3) if count <= 5 else (1, 2):
        for places in combinations(range(count), how_many):
            for types in product(others, repeat=how_many):
                chosen = dict(zip(places, types, strict=True))
                yield [chosen.get(place, loose) for place in range(count)]


def _loop_around(region: Region | None) -> Region | None:
    while region is not None and not region.repeats:
        region = region.parent
    return region
