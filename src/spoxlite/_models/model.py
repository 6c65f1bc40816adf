"""Model: a graph with its names and options."""

from __future__ import annotations

import os
from collections.abc import Mapping
from collections.abc import Sequence as Seq
from copy import deepcopy
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Unpack

import onnx

from spoxlite._authoring.building import build_plan, checked_interface, export_plan, plan_cut
from spoxlite._authoring.context import PREFIX, setting
from spoxlite._authoring.editing.cutting import Cut, cut
from spoxlite._authoring.editing.drift import Drift
from spoxlite._authoring.editing.editor import Edit, edited
from spoxlite._authoring.inlining.binding import Parameters, listed
from spoxlite._authoring.inlining.declared import Declarations
from spoxlite._authoring.making import emit
from spoxlite._authoring.options import BuildOptions, overridden
from spoxlite._authoring.var import Var, VarLike
from spoxlite._graph.nodes import Value, ValueId
from spoxlite._graph.walk import walk
from spoxlite._lowering.lower import lower, needed_arguments
from spoxlite._lowering.plan import Options
from spoxlite._models.by_name import ByName
from spoxlite._models.feeds import Feeds, Runnable
from spoxlite._ops.operators import ARGUMENT
from spoxlite._runtime.sessions import Provider, SessionSettings
from spoxlite._types.shared import Shared
from spoxlite._types.text import ErrorsOf

if TYPE_CHECKING:
    from onnxruntime import SessionOptions


class Model(Shared):
    """A graph with the names of its inputs and outputs, and the options of `build`.

    It never changes. Any Var may be an input: the graph is cut there.
    """

    def __init__(
        self,
        inputs: Mapping[str, Var],
        outputs: Mapping[str, Var],
        **options: Unpack[BuildOptions],
    ) -> None:
        self._fill(inputs, outputs, overridden(Options(), options))
        self._check()

    def _fill(
        self, inputs: Mapping[str, Var], outputs: Mapping[str, Var], options: Options
    ) -> None:
        self._input_values, self._output_values = checked_interface(inputs, outputs)
        self._inputs, self._outputs, self._options = dict(inputs), dict(outputs), options

    def _check(self) -> None:
        nodes = walk(self._cut.outputs.values())
        needed_arguments([n for n in nodes if n.op is ARGUMENT], self._cut.inputs.values())

    @cached_property
    def _cut(self) -> Cut:
        return cut(self._input_values, self._output_values)

    @property
    def inputs(self) -> Mapping[str, Var]:
        """The inputs by name, those with a default included."""
        return MappingProxyType(self._inputs)

    @property
    def outputs(self) -> Mapping[str, Var]:
        """The outputs by name."""
        return MappingProxyType(self._outputs)

    @property
    def options(self) -> Mapping[str, Any]:
        """Each option of `build`, as the model has it."""
        options = {name: getattr(self._options, name) for name in BuildOptions.__annotations__}
        return MappingProxyType(deepcopy(options))

    @property
    def values(self) -> Mapping[str, Var]:
        """Every value of the main graph, by the name that it has in the exported file."""
        return self._values[0]

    @property
    def weights(self) -> Mapping[str, Var]:
        """Those of the `values` that are initializers."""
        return self._values[1]

    @cached_property
    def _values(self) -> tuple[Mapping[str, Var], Mapping[str, Var]]:
        plan = lower(self._cut.inputs, self._cut.outputs, self._options)
        values = {name: Var(self._cut.original(v)) for name, v in plan.named_values().items()}
        for name, var in (self._inputs | self._outputs).items():
            if name in values:
                values[name] = var
        weights = {name: values[name] for name, _ in plan.graph.initializers if name in values}
        return ByName(values, "value"), ByName(weights, "weight")

    def replace(
        self,
        *,
        inputs: Mapping[str, Var] | None = None,
        outputs: Mapping[str, Var] | None = None,
        **options: Unpack[BuildOptions],
    ) -> Model:
        """A Model with these in place of its own."""
        inputs = self._inputs if inputs is None else inputs
        outputs = self._outputs if outputs is None else outputs
        model = model_of(inputs, outputs, overridden(self._options, options))
        model._check()
        return model

    def build(self, **options: Unpack[BuildOptions]) -> onnx.ModelProto:
        """As the function `build`. These options go before the model's own."""
        return build_plan(plan_cut(self._cut, overridden(self._options, options)))

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        external_data: Literal["auto"] | bool = "auto",
        progress: bool | None = None,
        **options: Unpack[BuildOptions],
    ) -> None:
        """As the function `export`. The path may be the one that the model was loaded from."""
        merged = overridden(self._options, options)
        export_plan(lambda: plan_cut(self._cut, merged), path, external_data, progress)

    def run(
        self,
        feeds: Feeds = None,
        *,
        providers: Seq[Provider] | None = None,
        session_options: SessionOptions | None = None,
    ) -> dict[str, Any]:
        """The outputs by name, from onnxruntime. `feeds` is a dict or a DataFrame by input name."""
        runnable = Runnable.of("run", self._input_values, self._output_values, self._options, feeds)
        results = runnable.results(SessionSettings(providers, session_options))
        return dict(zip(self._outputs, results, strict=True))

    def __call__(self, /, *args: VarLike, **kwargs: VarLike) -> dict[str, Var]:
        """Add the model's nodes to your graph, on these inputs, as the result of `inline` does."""
        inputs = self._cut.inputs
        types = {name: value.type for name, value in inputs.items() if value.type is not None}
        required = [name for name, value in inputs.items() if value.node.default is None]
        bound = Parameters("The model", list(inputs), required, types).bind(args, kwargs)
        declarations, drift = Declarations.for_call(types, bound), Drift(is_call=True)
        given = dict(self._defaults)
        for name, value in bound.items():
            given[inputs[name].identity] = declarations.applied_to(value, types.get(name))
            drift.note(inputs[name].info, value.info)
        edit = Edit(drift=drift, is_now=True, copies_all=True, call_prefix=PREFIX.get())
        with ErrorsOf("The model does not take these inputs"):
            results = edited(list(self._cut.outputs.values()), edit, given)
        return dict(zip(self._outputs, map(Var, results), strict=True))

    @cached_property
    def _defaults(self) -> dict[ValueId, Value]:
        """A weight for each argument that has a default, which all calls share."""
        names = {value.node: name for name, value in self._cut.inputs.items()}
        with setting(PREFIX, ""):
            return {
                (node, 0): emit.weight(node.default, names.get(node) or node.value().given_name)
                for node in walk(self._cut.outputs.values())
                if node.default is not None
            }

    def __repr__(self) -> str:
        return f"<Model: {listed(list(self._inputs))} -> {listed(list(self._outputs))}>"

    def __reduce__(self) -> tuple[object, ...]:
        return model_of, (self._inputs, self._outputs, self._options)


def model_of(inputs: Mapping[str, Var], outputs: Mapping[str, Var], options: Options) -> Model:
    """A Model whose options are checked, and whose inputs are known to suffice."""
    model = Model.__new__(Model)
    model._fill(inputs, outputs, options)
    return model


def parts_of(model: Model) -> tuple[dict[str, Value], dict[str, Value], Options]:
    """The inputs and outputs as the user gave them, and the options."""
    return model._input_values, model._output_values, model._options


def cut_of(model: Model) -> Cut:
    """The model's graph, with arguments for all its inputs."""
    return model._cut
