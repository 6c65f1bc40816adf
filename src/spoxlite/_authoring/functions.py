"""Model-local functions."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, TypeVar

from spoxlite._authoring.attribute_kinds import kind_of_annotation
from spoxlite._authoring.context import PREFIX, setting
from spoxlite._authoring.custom import checked_op
from spoxlite._authoring.making import make_node
from spoxlite._authoring.tracing import OPEN_CALLBACKS, trace
from spoxlite._authoring.var import Var, checked_value, checked_values, outputs_of
from spoxlite._graph.nodes import Definition, FunctionOp, Info, Node, Subgraph, Value
from spoxlite._graph.ops import INITIALIZER, ML, ONNX, Op
from spoxlite._graph.walk import free_sources, operands, walk
from spoxlite._types.kinds import Tensor
from spoxlite.attributes import Attr, AttrRef
from spoxlite.errors import BadTypeError, BadValueError, BuildError

_Callback = TypeVar("_Callback", bound=Callable[..., Any])
_RUNNING: ContextVar[tuple[object, ...]] = ContextVar("running functions", default=())


def function(name: str, *, domain: str, version: int = 1) -> Callable[[_Callback], _Callback]:
    """Make a Python function a model-local function.

    Positional parameters are Vars. Annotated keyword-only parameters are attributes,
    which the body gets as references to pass to operators. The body returns a Var or
    several, and runs once for each new set of operand types and attribute values.
    """
    op = checked_op(name, domain, version)
    if op.domain in (ONNX, ML):
        raise BadValueError(f"{name}: a function needs a domain of its own, such as 'com.example'.")

    def decorate(callback: _Callback) -> _Callback:
        defined = _Function(op, callback)

        @functools.wraps(callback)
        def call(*args: Any, **kwargs: Any) -> Any:
            return defined.call(args, kwargs)

        return typing.cast(_Callback, call)

    return decorate


class _Function:
    def __init__(self, op: Op, callback: Callable[..., Any]) -> None:
        self.op, self.callback, self.signature = op, callback, inspect.signature(callback)
        self.kinds = {
            parameter.name: self._kind(parameter)
            for parameter in self.signature.parameters.values()
            if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        }
        self.definition = Definition(object(), tuple(self.kinds))
        self.traces: dict[Hashable, tuple[FunctionOp, bool]] = {}

    def _kind(self, parameter: inspect.Parameter) -> type[Attr]:
        # Only this annotation is evaluated: the others may name what is not imported.
        holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
        try:
            names = getattr(inspect.unwrap(self.callback), "__globals__", {})
            kind = kind_of_annotation(typing.get_type_hints(holder, names)["it"])
        except (NameError, TypeError):
            kind = None
        if kind is None or parameter.kind is parameter.VAR_KEYWORD:
            raise BadTypeError(
                f"{self.op.name}: annotate the attribute {parameter.name} as float, int, str, "
                "np.ndarray, np.dtype, Type, or a list of one of these."
            )
        return kind

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Var | tuple[Var, ...]:
        name = self.op.name
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise BadTypeError(f"{name}: {error}.") from None
        bound.apply_defaults()
        inputs = [
            None if var is None else checked_value(var, f"{name}: argument {position}")
            for position, var in enumerate(bound.args)
        ]
        attrs = {key: self.kinds[key].maybe(value, key) for key, value in bound.kwargs.items()}
        infos = [None if value is None else _seen_inside(value.info) for value in inputs]
        given = {key: None if attr is None else attr._resolved() for key, attr in attrs.items()}
        key = (
            *(info and info.key for info in infos),
            *(attr and (attr._key or attr._payload) for attr in given.values()),
        )
        op, is_single = self.traces.get(key) or self.traces.setdefault(
            key, self._trace(infos, given)
        )
        passed = [value for value in inputs if value is not None]
        node = make_node(
            op,
            [*passed, *op.body.parameters[len(passed) :]],
            [attr for attr in attrs.values() if attr is not None],
            [result.info for result in op.body.results],
        )
        return outputs_of(node)[0] if is_single else outputs_of(node)

    def _trace(
        self, infos: list[Info | None], given: dict[str, Attr | None]
    ) -> tuple[FunctionOp, bool]:
        name, token = self.op.name, self.definition.token
        if token in _RUNNING.get():
            raise BuildError(f"{name} calls itself, which an ONNX function cannot. Use op.loop.")
        refs = {
            key: AttrRef._to(key, self.kinds[key]._kind, attr, key) for key, attr in given.items()
        }
        is_single = False

        def body(*parameters: Value) -> list[Value]:
            nonlocal is_single
            remaining = iter(parameters)
            result = self.callback(*(info and Var(next(remaining)) for info in infos), **refs)
            is_single = isinstance(result, Var)
            return checked_values([result] if is_single else result, f"{name}'s result")

        with (
            setting(_RUNNING, (*_RUNNING.get(), token)),
            setting(PREFIX, ""),
            setting(OPEN_CALLBACKS, ()),
        ):
            graph = trace(name, body, filter(None, infos), repeats=True)
        if not graph.results:
            raise BuildError(f"{name} must return at least one Var.")
        graph = graph._replace(parameters=(*graph.parameters, *self._outer_values(graph, refs)))
        return FunctionOp(name, self.op.domain, self.op.version, self.definition, graph), is_single

    def _outer_values(self, graph: Subgraph, refs: dict[str, AttrRef]) -> list[Value]:
        """What each call must hand in: weights, and values computed before the body began."""
        own = {parameter.node for parameter in graph.parameters}
        nodes = walk(graph.results, set(own))
        for source in free_sources(nodes):
            raise BuildError(
                f"{self.op.name} closes over an argument ({source.outputs[0].type}) made at "
                f"{source.place}. Pass that value as a parameter."
            )
        outside = {node for node in nodes if _stays_outside(node, graph.began or 0)}
        inside = walk(graph.results, own | outside)
        for ref in (attr for node in inside for attr in node.attrs if isinstance(attr, AttrRef)):
            if ref._parameter not in refs or ref._payload is not refs[ref._parameter]._payload:
                raise BuildError(
                    f"{self.op.name} closes over {ref._parameter}, an attribute of another "
                    "function. Pass it as a keyword parameter."
                )
        read = [*(value for node in inside for value in operands(node)), *graph.results]
        return list({value.identity: value for value in read if value.node in outside}.values())


def _seen_inside(info: Info) -> Info:
    """Integer entries may shape a result. Any others would only force another trace."""
    return (
        info if isinstance(info.type, Tensor) and info.type.dtype.kind == "i" else Info(info.type)
    )


def _stays_outside(node: Node, began: int) -> bool:
    if node.is_a("Constant"):
        return node.serial < began and node.attrs[0]._is_large
    return node.serial < began or node.op is INITIALIZER
