"""Model-local functions."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from types import SimpleNamespace
from typing import NamedTuple, TypeVar

from spoxlite._attributes import face
from spoxlite._attributes.choosing import class_for_annotation
from spoxlite._attributes.classes import Attr, AttrRef
from spoxlite._authoring.custom import checked_op
from spoxlite._authoring.operands import checked_value, checked_values
from spoxlite._authoring.var import Var, outputs_of
from spoxlite._editing.moving import with_helper_threads
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Definition, FunctionOp, NodeRecord, SubgraphRecord, Value
from spoxlite._graph.origin import Region
from spoxlite._graph.walk import PassOver, free_sources, walk
from spoxlite._making.context import PREFIX, emit, setting
from spoxlite._making.functions import function_of, nodes_inside, seen_inside
from spoxlite._making.loops import ENCLOSING_LOOP
from spoxlite._making.tracing import INNERMOST_CALLBACK, trace_body
from spoxlite._ops.domains import STANDARD_DOMAINS
from spoxlite._ops.operators import Op
from spoxlite.errors import BadTypeError, BadValueError, BuildError

_Callback = TypeVar("_Callback", bound=Callable[..., object])
_BEING_TRACED: ContextVar[tuple[Definition, ...]] = ContextVar("functions", default=())

# A key in a node's memo. Without it, each function that closes over a chain would walk all of it.
_NEEDS_NO_ARGUMENT = "needs no argument"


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


class _TracedFunction(NamedTuple):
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
        self._traces: dict[Hashable, _TracedFunction] = {}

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

    def _trace(self, infos: list[Info | None], given: dict[str, Attr | None]) -> _TracedFunction:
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
            region = Region(None, repeats=True)
            graph = trace_body(name, with_helper_threads(body), region, filter(None, infos))
        if not graph.results:
            raise BuildError(f"{name} must return at least one Var.")
        self._check_closed(graph)
        for node in nodes_inside(graph):
            self._check_references(node, given)
        op = function_of(self._op, self._definition, graph)
        for value in op.body.parameters[op.own_count :]:
            value.node.remember(_NEEDS_NO_ARGUMENT, True)
        return _TracedFunction(op, returns_one_var)

    def _check_closed(self, graph: SubgraphRecord) -> None:
        seen = PassOver(lambda node: _NEEDS_NO_ARGUMENT in (node.memo or ()))
        seen.update(parameter.node for parameter in graph.parameters)
        if sources := free_sources(walk(graph.results, seen)):
            raise BuildError(
                f"{self._op.name} closes over an argument ({sources[0].outputs[0].type}) made at "
                f"{sources[0].source}. Pass that value as a parameter."
            )

    def _check_references(self, node: NodeRecord, given: dict[str, Attr | None]) -> None:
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
