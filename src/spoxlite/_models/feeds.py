"""A graph and its feeds, checked against each other and ready to run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from spoxlite._authoring.operands import checked_value
from spoxlite._editing.cutting import Cut, as_input, cut
from spoxlite._graph.nodes import Value
from spoxlite._lowering.plan import Declaration, ModelPlan, Options, Step
from spoxlite._models.binding import listed
from spoxlite._models.inputs import free_name
from spoxlite._models.planning import planned
from spoxlite._payloads.columns import refuse_unordered
from spoxlite._payloads.fill_values import Filling, to_filled
from spoxlite._payloads.frames import column_in, column_names, is_instance
from spoxlite._payloads.tensors import TensorData
from spoxlite._runtime.diagnosis import diagnosed
from spoxlite._runtime.sessions import Intake, SessionSettings, onnxruntime, run_plan
from spoxlite._types.algebra import compatible, shape_within, visible, with_shape
from spoxlite._types.dtypes import INT64
from spoxlite._types.kinds import Map, Optional, Sequence, Type
from spoxlite._types.text import ErrorsOf, show
from spoxlite.errors import BadTypeError, BadValueError, MissingInputError, RunError

Feeds: TypeAlias = Mapping[Any, object] | Any
"""Data by Var or by the name of a Model's input, or a DataFrame."""

_ADVICE = "Name one with argument(..., missing=)."
_ADVICE_FOR_INT64 = f"{_ADVICE} For times, that is np.datetime64('NaT')."


class Runnable(NamedTuple):
    """A plan, the data for its inputs, and the graph that it was made from."""

    plan: ModelPlan
    data: dict[str, object]
    graph: Cut

    @staticmethod
    def of(
        caller: str,
        inputs: Mapping[str, Value],
        outputs: dict[str, Value],
        options: Options,
        feeds: Feeds,
    ) -> Runnable:
        """`inputs` are those that have names. Any other Var that is fed becomes one."""
        onnxruntime()
        with ErrorsOf(caller):
            inputs, data = _matched(dict(inputs), outputs, feeds)
            graph = cut(inputs, outputs)
            plan = planned(graph, options._replace(drop_unused_inputs=True))
            return Runnable(plan, _completed(data, Intake.of(plan)), graph)

    def results(self, settings: SessionSettings) -> list[object]:
        """The outputs, in order."""
        try:
            with diagnosed(self.plan, settings):
                return run_plan(self.plan, self.data, settings)
        except RunError as error:
            raise RunError(f"{error}{self._unequal_lengths()}") from None

    def of_steps(self, steps: list[Step]) -> Runnable:
        """Only these steps of the main graph. All that they give is an output, constants aside."""
        outputs = [
            Declaration(name, info.type and with_shape(info.type, None))
            for step in steps
            for name, info in zip(step.outputs, step.node.outputs, strict=False)
            if name and step.node.tensor is None
        ]
        graph = self.plan.graph._replace(steps=steps, outputs=outputs, value_infos=[])
        return self._replace(plan=self.plan._replace(graph=graph))

    def _unequal_lengths(self) -> str:
        """A runtime does not check that a name stands for one length, but may then fail."""
        first_seen: dict[str, tuple[str, int]] = {}
        for name, typ in self.plan.graph.inputs:
            lengths = getattr(self.data.get(name), "shape", ())
            for dim, length in zip(shape_within(typ) or (), lengths, strict=False):
                if isinstance(dim, str):
                    other, expected = first_seen.setdefault(dim, (name, length))
                    if length != expected:
                        return (
                            f"\nThe dimension {show(dim)} is {expected} in the feed "
                            f"{show(other)}, and {length} in {show(name)}."
                        )
        return ""


def session_feeds(inputs: Mapping[str, Value], intake: Intake, feeds: Feeds) -> dict[str, Any]:
    """What a session of a Model with these inputs is to be given."""
    with ErrorsOf("Model.feeds"):
        matched, data = _matched(dict(inputs), {}, feeds)
        if others := [value for name, value in matched.items() if name not in inputs]:
            raise BadValueError(f"The Var made at {others[0].node.source} is no input.")
        return intake.feeds(_completed(data, intake))


def _completed(data: dict[str, object], intake: Intake) -> dict[str, object]:
    """The data, with None for each Optional that it lacks. Only a default excuses another."""
    absent: dict[str, object] = {}
    for name, typ in intake.inputs:
        if name not in data and name not in intake.with_default:
            if not isinstance(typ, Optional):
                raise MissingInputError(f"feeds lacks the input {show(name)} ({typ}).")
            absent[name] = None
    return data | absent


def _matched(
    inputs: dict[str, Value], outputs: Mapping[str, Value], feeds: Feeds
) -> tuple[dict[str, Value], dict[str, object]]:
    """All the inputs, and the data by their names."""
    own_names, data = list(inputs), {}
    names = {value.identity: name for name, value in inputs.items()}
    columns = None if isinstance(feeds, Mapping) else column_names(feeds)
    for key, given in _items(feeds, columns, inputs):
        if isinstance(key, str) and own_names:
            if key not in own_names:
                raise BadValueError(
                    f"feeds has {show(key)}, but the inputs are {listed(own_names)}."
                )
            name, what = key, f"the feed {show(key)}"
        else:
            value = checked_value(key, "each key of feeds")
            new_name = free_name(f"input{len(inputs)}", inputs, outputs)
            name = names.setdefault(value.identity, new_name)
            inputs.setdefault(name, value)
            what = f"the feed {show(name)}" if name in own_names else _described(value)
        if name in data:
            raise BadValueError(f"{what} is given twice.")
        typ = visible(inputs[name].info.believed.type)
        missing = as_input(inputs[name]).node.missing
        data[name] = _converted(given, typ, what, missing, is_column=columns is not None)
    return inputs, data


def _items(feeds: Any, columns: list[Any] | None, inputs: Iterable[str]) -> list[tuple[Any, Any]]:
    if columns is not None and inputs:
        return [
            (name, column_in(feeds, name, f"the feed {show(name)}"))
            for name in inputs
            if name in columns
        ]
    if not isinstance(feeds, Mapping | None):
        raise BadTypeError(f"feeds must be a dict from inputs to data, not {show(feeds)}.")
    return list((feeds or {}).items())


def _described(value: Value) -> str:
    name = value.given_name and f" {show(value.given_name)}"
    return f"the feed{name} for the Var made at {value.node.source}"


def _converted(
    given: Any,
    typ: Type | None,
    what: str,
    missing: TensorData | None = None,
    *,
    is_column: bool = False,
) -> object:
    if isinstance(typ, Optional):
        return None if given is None else _converted(given, typ.elem_type, what)
    if isinstance(typ, Sequence):
        refuse_unordered(given, what)
        if isinstance(given, str | bytes):
            raise BadTypeError(f"{what} must be a list, not {show(given)}.")
        return [_converted(item, typ.elem_type, f"{what}[{i}]") for i, item in enumerate(given)]
    if isinstance(typ, Map):
        return dict(given)
    if typ is None:
        raise BadTypeError(f"{what} has no known type. `assume` can state it.")
    if is_instance(given, "pyarrow", "ListScalar") and given.is_valid:
        given = given.values
    dtype, row_shape = typ.unwrap_tensor().dtype, (shape_within(typ) or ())[1:]
    filling = Filling(missing, _ADVICE_FOR_INT64 if dtype == INT64 else _ADVICE)
    lengths = tuple(dim if isinstance(dim, int) else 0 for dim in row_shape)
    known_shape = lengths if all(lengths) else ()
    data = to_filled(given, what, dtype, filling, hold=True, row_shape=known_shape)
    # scikit-learn's converters make each column an input of one column.
    if is_column and len(data.shape) == 1 and row_shape == (1,):
        return _converted(data.array()[:, None], typ, what)
    # A column of lists that has no rows cannot tell how long they would be.
    if data.shape == (0,) and row_shape:
        return _converted(data.array().reshape(0, *lengths), typ, what)
    if not compatible(data.type, typ):
        raise BadValueError(f"{what} has shape {data.shape}, but must be {typ}.")
    return data.array()
