"""Model: a graph with its names and options."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from collections.abc import Sequence as Seq
from copy import deepcopy
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Unpack

import onnx

from spoxlite._authoring.node import Node
from spoxlite._authoring.operands import checked_value
from spoxlite._authoring.var import Var, VarLike
from spoxlite._editing.calling import called
from spoxlite._editing.claims import Claims
from spoxlite._editing.cutting import Cut, cut, weights_for_defaults
from spoxlite._editing.moving import holds_data
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import Aliases, Value, ValueId
from spoxlite._graph.walk import walk
from spoxlite._lowering.lower import needed_arguments
from spoxlite._lowering.plan import Options
from spoxlite._making.context import PREFIX, emit, setting
from spoxlite._models.binding import bind, listed
from spoxlite._models.building import build_plan, checked_interface, export_plan, plan_cut
from spoxlite._models.by_name import ByName
from spoxlite._models.feeds import Feeds, Runnable, session_feeds
from spoxlite._models.options import BuildOptions, overridden
from spoxlite._models.planning import planned
from spoxlite._ops.operators import ARGUMENT
from spoxlite._runtime.diagnosis import check_loads
from spoxlite._runtime.sessions import Intake, Provider, SessionSettings
from spoxlite._tables.lookups import Lookup, lookups_among
from spoxlite._tables.table import Table, table_of
from spoxlite._tables.uses import Survey
from spoxlite._types.collector import collector_paused
from spoxlite._types.shared import Shared
from spoxlite._types.text import ErrorsOf
from spoxlite.errors import MissingNameError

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
        self._cut = self._cut_with(())

    def _cut_with(self, aliases: Aliases) -> Cut:
        inputs, outputs = self._input_values, self._output_values
        return cut(inputs, outputs, aliases + weights_for_defaults(inputs, outputs))

    def _check(self) -> None:
        nodes = walk(self._cut.outputs.values())
        needed_arguments([n for n in nodes if n.op is ARGUMENT], self._cut.inputs.values())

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
    def tables(self) -> Mapping[str, Table[Any]]:
        """Each Table that has a name, by that name. `substitute` swaps one for another."""
        survey = Survey.of(walk(self._cut.outputs.values(), bodies=True))
        return ByName({name: table_of(each) for name, each in survey.by_name().items()}, "table")

    @cached_property
    def lookups(self) -> tuple[Lookup, ...]:
        """Each place where it reads a Table. A file tells only those of tables with a name."""
        return lookups_among(walk(self._cut.outputs.values(), bodies=True))

    @cached_property
    def _values(self) -> tuple[Mapping[str, Var], Mapping[str, Var]]:
        plan = planned(self._cut, self._options)
        values = {name: Var(v) for name, v in self._cut.as_listed(plan.named_values()).items()}
        for name, var in (self._inputs | self._outputs).items():
            if name in values:
                values[name] = var
        weights = {name: values[name] for name, _ in plan.graph.initializers if name in values}
        return ByName(values, "value"), ByName(weights, "weight")

    def users(self, var: Var) -> list[Node]:
        """The Nodes that read the value, in subgraphs and functions too, in the order of `nodes`.

        An If or a loop reads the results of its subgraphs.
        """
        value = checked_value(var, "users: var")
        graph = cut_of(self, value.aliases)
        if (users := graph.users.get(graph.inside(value).identity)) is None:
            raise MissingNameError(f"users: the Var from {value.node} is not in the model.")
        return list(map(Node, users))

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

    def detached(self) -> Model:
        """The same model, with nothing behind its inputs, as if it had been loaded from its file.

        Each input is an argument, and each argument that is not among the inputs a weight.
        """
        inputs, outputs = (
            {name: Var(value) for name, value in side.items()}
            for side in (self._cut.inputs, self._cut.outputs)
        )
        return model_of(inputs, outputs, self._options)

    def build(self, **options: Unpack[BuildOptions]) -> onnx.ModelProto:
        """As the function `build`. These options go before the model's own."""
        return build_plan(lambda: plan_cut(self._cut, overridden(self._options, options)))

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

    def feeds(self, data: Feeds = None) -> dict[str, Any]:
        """The arrays by input name that `run` would give onnxruntime, for a session of your own.

        `data` is what `run` takes: a dict, or a frame whose other columns are ignored. It must
        have each input of the exported file that has no default, even one that nothing reads.
        """
        return session_feeds(self._input_values, self._intake, data)

    @cached_property
    def _intake(self) -> Intake:
        return Intake.of(planned(self._cut, self._options))

    def check_runtime(
        self,
        *,
        providers: Seq[Provider] | None = None,
        session_options: SessionOptions | None = None,
        **options: Unpack[BuildOptions],
    ) -> None:
        """As the function `check_runtime`."""
        plan = plan_cut(self._cut, overridden(self._options, options))
        check_loads(plan, SessionSettings(providers, session_options))

    def __call__(self, /, *args: VarLike, **kwargs: VarLike) -> dict[str, Var]:
        """Add the model's nodes to your graph, on these inputs, given by position or by name.

        Nodes and values keep their names, under the `scope` of the call.
        """
        inputs = self._callable_inputs
        bound = bind(inputs, args, kwargs)
        claims = Claims.for_call((inputs[name].info, value.info) for name, value in bound.items())
        given = dict(self._shared)
        for name, value in bound.items():
            info = claims.declared(value.info, inputs[name].type)
            given[inputs[name].identity] = value if info is value.info else value.with_info(info)
        with ErrorsOf("The model does not take these inputs"), collector_paused():
            results = called(list(self._cut.outputs.values()), given, claims)
        return dict(zip(self._outputs, map(Var, results), strict=True))

    @cached_property
    def _callable_inputs(self) -> dict[str, Value]:
        """Before IR version 4 a file lists its weights as inputs, and a call may give them."""
        inputs, original = self._cut.inputs, self._options.original
        listed = original.inputs if original else {}
        is_as_listed = inputs == {name: v for name, v in listed.items() if v.node.op is ARGUMENT}
        return dict(listed) if is_as_listed and listed else inputs

    @cached_property
    def _shared(self) -> dict[ValueId, Value]:
        """What all calls share: a weight for each default, and the large Constants of a file."""
        names = {value.node: name for name, value in self._cut.inputs.items()}
        shared = {}
        for node in walk(self._cut.outputs.values()):
            if node.inputs:
                continue
            if node.default is not None:
                with setting(PREFIX, ""):
                    name = names.get(node) or node.value().given_name
                    shared[node, 0] = emit.weight(node.default, name, model=id(self))
            elif node.labels and holds_data(node):
                labels = Labels(node.labels.name, node.labels.outputs)
                shared[node, 0] = dataclasses.replace(node, labels=labels).value()
        return shared

    def __repr__(self) -> str:
        return f"<Model: {listed(list(self._inputs))} -> {listed(list(self._outputs))}>"

    def _repr_html_(self) -> str:
        # It needs `stats`, which reads a Model as a user does.
        from spoxlite._inspection.notebook import as_html

        return as_html(self)

    def __reduce__(self) -> tuple[object, ...]:
        return model_of, (self._inputs, self._outputs, self._options)


def model_of(inputs: Mapping[str, Var], outputs: Mapping[str, Var], options: Options) -> Model:
    """A Model whose options are checked, and whose inputs are known to suffice."""
    model = Model.__new__(Model)
    model._fill(inputs, outputs, options)
    return model


def with_results(model: Model, results: Seq[Value]) -> Model:
    """The Model with these outputs, which are an edit of its cut graph that needs no new input."""
    outputs = dict(zip(model.outputs, map(Var, model._cut.uncut(results)), strict=True))
    return model_of(model.inputs, outputs, model._options)


def parts_of(model: Model) -> tuple[dict[str, Value], dict[str, Value], Options]:
    """The inputs and outputs as the user gave them, and the options."""
    return model._input_values, model._output_values, model._options


def cut_of(model: Model, aliases: Aliases = ()) -> Cut:
    """The model's graph, with arguments for all its inputs, and with these aliases followed."""
    return model._cut_with(aliases) if aliases else model._cut
