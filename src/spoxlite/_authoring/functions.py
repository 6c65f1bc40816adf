"""Model-local functions."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Container, Hashable, Iterable
from contextvars import ContextVar
from types import SimpleNamespace
from typing import NamedTuple, TypeVar

from spoxlite._attributes import face
from spoxlite._attributes.choosing import class_for_annotation
from spoxlite._attributes.classes import Attr, AttrRef
from spoxlite._authoring.context import PREFIX, setting
from spoxlite._authoring.custom import checked_op
from spoxlite._authoring.loops import ENCLOSING_LOOP
from spoxlite._authoring.making import emit
from spoxlite._authoring.operands import checked_value, checked_values
from spoxlite._authoring.tracing import INNERMOST_CALLBACK, trace
from spoxlite._authoring.var import Var, outputs_of
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Definition, FunctionOp, Node, Subgraph, Value
from spoxlite._graph.walk import free_sources, operands, walk
from spoxlite._ops.domains import STANDARD_DOMAINS
from spoxlite._ops.operators import ARGUMENT, INITIALIZER, Op
from spoxlite._types.kinds import Tensor
from spoxlite.errors import BadTypeError, BadValueError, BuildError

_Callback = TypeVar("_Callback", bound=Callable[..., object])
_BEING_TRACED: ContextVar[tuple[Definition, ...]] = ContextVar("functions", default=())


def function(name: str, *, domain: str, version: int = 1) -> Callable[[_Callback], _Callback]:
    """Make a Python function a model-local function.

    Positional parameters are Vars. Annotated keyword-only parameters are attributes,
    which the body gets as references to pass to operators. The body returns a Var or
    several, and runs once for each new set of operand types and attribute values.
    """
    op = checked_op(name, domain, version)
    if op.domain in STANDARD_DOMAINS:
        raise BadValueError(f"{name}: a function needs a domain of its own, such as 'com.example'.")

    def decorate(callback: _Callback) -> _Callback:
        defined = _Function(op, callback)

        @functools.wraps(callback)
        def wrapper(*args: object, **kwargs: object) -> Var | tuple[Var, ...]:
            return defined.apply(args, kwargs)

        return typing.cast(_Callback, wrapper)

    return decorate


class _Trace(NamedTuple):
    op: FunctionOp
    returns_one_var: bool


class _Function:
    def __init__(self, op: Op, callback: Callable[..., object]) -> None:
        self._op = op
        self._callback = callback
        self._signature = inspect.signature(callback)
        self._attr_classes = {
            parameter.name: self._attr_class(parameter)
            for parameter in self._signature.parameters.values()
            if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        }
        self._definition = Definition(object(), tuple(self._attr_classes))
        self._traces: dict[Hashable, _Trace] = {}

    def _attr_class(self, parameter: inspect.Parameter) -> type[Attr]:
        # Only this annotation is evaluated: the others may name what is not imported.
        holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
        names = getattr(inspect.unwrap(self._callback), "__globals__", {})
        try:
            cls = class_for_annotation(typing.get_type_hints(holder, names)["it"])
        except (NameError, TypeError):
            cls = None
        if cls is None or parameter.kind is parameter.VAR_KEYWORD:
            raise BadTypeError(
                f"{self._op.name}: annotate the attribute {parameter.name} as float, int, str, "
                "np.ndarray, np.dtype, Type, or a list of one of these."
            )
        return cls

    def apply(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Var | tuple[Var, ...]:
        inputs, attrs = self._bind(args, kwargs)
        infos = [None if value is None else seen_inside(value.info) for value in inputs]
        given = {name: face.resolved(attr) for name, attr in attrs.items()}
        key = _trace_key(infos, map(given.get, self._attr_classes))
        if key not in self._traces:
            self._traces.setdefault(key, self._trace(infos, given))
        op, returns_one_var = self._traces[key]

        passed = [value for value in inputs if value is not None]
        outer_values = op.body.parameters[len(passed) :]
        outputs = [result.info for result in op.body.results]
        variables = outputs_of(emit.node(op, [*passed, *outer_values], attrs.values(), outputs))
        return variables[0] if returns_one_var else variables

    def _bind(
        self, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[list[Value | None], dict[str, Attr]]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise BadTypeError(f"{self._op.name}: {error}.") from None
        bound.apply_defaults()
        inputs = [
            None if var is None else checked_value(var, f"{self._op.name}: argument {position}")
            for position, var in enumerate(bound.args)
        ]
        attrs = {
            name: self._attr_classes[name](value, name)
            for name, value in bound.kwargs.items()
            if value is not None
        }
        return inputs, attrs

    def _trace(self, infos: list[Info | None], given: dict[str, Attr | None]) -> _Trace:
        name = self._op.name
        if self._definition in _BEING_TRACED.get():
            raise BuildError(f"{name} calls itself, which an ONNX function cannot. Use op.loop.")
        references = {
            parameter: face.reference_to(parameter, cls, given.get(parameter))
            for parameter, cls in self._attr_classes.items()
        }
        returns_one_var = False

        def body(*parameters: Value) -> list[Value]:
            nonlocal returns_one_var
            remaining = iter(parameters)
            arguments = [None if info is None else Var(next(remaining)) for info in infos]
            result = self._callback(*arguments, **references)
            returns_one_var = isinstance(result, Var)
            return checked_values([result] if returns_one_var else result, f"{name}'s result")

        with (
            setting(_BEING_TRACED, (*_BEING_TRACED.get(), self._definition)),
            setting(PREFIX, ""),
            setting(INNERMOST_CALLBACK, None),
            setting(ENCLOSING_LOOP, None),
        ):
            graph = trace(name, body, filter(None, infos), repeats=True)
        if not graph.results:
            raise BuildError(f"{name} must return at least one Var.")
        own_count, outer_values = len(graph.parameters), self._outer_values(graph, given)
        graph = graph._replace(parameters=(*graph.parameters, *outer_values))
        return _Trace(FunctionOp(self._op, self._definition, graph, own_count), returns_one_var)

    def _outer_values(self, graph: Subgraph, given: dict[str, Attr | None]) -> list[Value]:
        """What each call must hand in: weights, and values computed before the body began."""
        own = {parameter.node for parameter in graph.parameters}
        needed = walk(graph.results, _KnownClosed(own))
        if sources := free_sources(needed):
            raise BuildError(
                f"{self._op.name} closes over an argument ({sources[0].outputs[0].type}) made at "
                f"{sources[0].source}. Pass that value as a parameter."
            )
        outside = Outside(own, graph.body_start)
        inside = walk(graph.results, outside)
        for node in inside:
            self._check_references(node, given)
        outer_values = outside.read_by(inside, graph.results)
        for value in outer_values:
            _KnownClosed.note(value.node)
        return outer_values

    def _check_references(self, node: Node, given: dict[str, Attr | None]) -> None:
        for attr in node.attrs:
            if not isinstance(attr, AttrRef):
                continue
            parameter, referent = face.referent_of(attr)
            if parameter not in self._attr_classes or referent is not given.get(parameter):
                raise BuildError(
                    f"{self._op.name} closes over {parameter}, an attribute of another "
                    "function. Pass it as a keyword parameter."
                )


def _trace_key(infos: Iterable[Info | None], attrs: Iterable[Attr | None]) -> Hashable:
    parts: list[Hashable] = [None if info is None else info.key for info in infos]
    for attr in attrs:
        parts.append(None if attr is None else face.small_encoding(attr) or face.payload_of(attr))
    return tuple(parts)


def seen_inside(info: Info) -> Info:
    """Integer entries may shape a result. Any others would only force another trace."""
    is_signed = isinstance(info.type, Tensor) and info.type.dtype.kind == "i"
    return info if is_signed else info.without_entries()


class _KnownClosed(set[Node]):
    """Nodes for `walk` to pass over, among them all that are known to need no argument.

    Otherwise each function that closes over a chain would walk all of it again.
    """

    @staticmethod
    def note(node: Node) -> None:
        if node.computed is None:
            node.computed = {}
        node.computed[_KnownClosed] = True

    def __contains__(self, node: object) -> bool:
        is_closed = isinstance(node, Node) and _KnownClosed in (node.computed or ())
        return is_closed or super().__contains__(node)


class Outside(set[Node]):
    """Nodes for `walk` to pass over, among them all that stay outside a function's body."""

    def __init__(
        self, parameters: Iterable[Node], body_start: int, handed_in: Container[Node] = ()
    ) -> None:
        super().__init__(parameters)
        self._handed_in = handed_in
        self._body_start = body_start

    def holds(self, node: Node) -> bool:
        """Large data is handed in wherever it was written, so that it is stored once."""
        if node.op.is_a("Constant"):
            return face.is_large(node.attrs[0])
        is_source = node.op is INITIALIZER or node.op is ARGUMENT
        return is_source or node.made_at < self._body_start or node in self._handed_in

    def read_by(self, inside: Iterable[Node], results: Iterable[Value]) -> list[Value]:
        """The distinct outer values that the body's nodes and results read."""
        read = [*(value for node in inside for value in operands(node)), *results]
        return list({value.identity: value for value in read if self.holds(value.node)}.values())

    def __contains__(self, node: object) -> bool:
        return super().__contains__(node) or (isinstance(node, Node) and self.holds(node))
