"""The forms in which users hand over a graph: a Var, a list or dict of Vars, or a Model."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from collections.abc import Sequence as Seq
from typing import Any, NamedTuple, TypeAlias

from spoxlite._authoring.operands import checked_value, checked_values
from spoxlite._authoring.var import Var
from spoxlite._editing.cutting import Cut, cut
from spoxlite._graph.nodes import Aliases, Value
from spoxlite._lowering.plan import Options
from spoxlite._models.feeds import Feeds, Runnable
from spoxlite._models.inputs import inputs_after_edit
from spoxlite._models.loading import load
from spoxlite._models.model import Model, cut_of, parts_of
from spoxlite._reading.opening import ModelSource, is_model_source
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError

AnyGraph: TypeAlias = Var | Iterable[Var] | Mapping[Any, Var] | Model
Readable: TypeAlias = AnyGraph | ModelSource
"""A graph or a file, for the functions that only read."""

_LOAD_IT = "`load` makes a Model of a file."


class Graph(NamedTuple):
    """A graph in any of its forms."""

    given: object
    keys: list[Hashable]
    """For each result, its name or position."""
    results: list[Value]

    @staticmethod
    def of(graph: Any, caller: str = "", *, reads_files: bool = True) -> Graph:
        """`caller` names the function, for errors."""
        prefix = caller and f"{caller}: "
        if is_model_source(graph) and reads_files:
            graph = load(graph)
        if isinstance(graph, Model):
            outputs = parts_of(graph)[1]
            return Graph(graph, list(outputs), list(outputs.values()))
        if isinstance(graph, Mapping):
            values = [checked_value(var, f"{prefix}each output") for var in graph.values()]
            return Graph(graph, list(graph), values)
        if not isinstance(graph, Iterable) or is_model_source(graph):
            start = f"{caller} takes" if caller else "A graph is"
            files = "A path, a ModelProto or bytes will do too." if reads_files else _LOAD_IT
            raise BadTypeError(
                f"{start} a Var, a list or dict of Vars, or a Model, not {show(graph)}. {files}"
            )
        values = checked_values([graph] if isinstance(graph, Var) else graph, f"{prefix}outputs")
        return Graph(graph, list(range(len(values))), values)

    @property
    def model(self) -> Model | None:
        """The Model, if it is one."""
        return self.given if isinstance(self.given, Model) else None

    @property
    def has_names(self) -> bool:
        """Whether its results go by name."""
        return isinstance(self.given, Mapping | Model)

    def cut(self, aliases: Aliases = ()) -> Cut:
        """The graph as far back as a Model's inputs. Of any other, they are not known."""
        if self.model is not None:
            return cut_of(self.model, aliases)
        return cut({}, self._numbered, aliases)

    @property
    def _numbered(self) -> dict[str, Value]:
        return {f"output{position}": value for position, value in enumerate(self.results)}

    def as_model(self) -> Model:
        """The Model, or one whose inputs are the arguments that the Vars need."""
        if self.model is not None:
            return self.model
        names = map(str, self.keys) if self.has_names else self._numbered
        outputs = dict(zip(names, map(Var, self.results), strict=True))
        inputs = inputs_after_edit(self.cut(), self.results, (), outputs)
        return Model({name: Var(value) for name, value in inputs.items()}, outputs)

    def runnable(self, caller: str, feeds: Feeds) -> Runnable:
        """The graph, ready to run on these feeds."""
        parts = ({}, self._numbered, Options()) if self.model is None else parts_of(self.model)
        return Runnable.of(caller, *parts, feeds)

    def arranged(self, items: Seq[object]) -> Any:
        """One item for each result, as the graph holds its results."""
        if isinstance(self.given, Var):
            return items[0]
        return dict(zip(self.keys, items, strict=True)) if self.has_names else list(items)


def as_model(graph: Readable) -> Model:
    """A Var, a list or dict of Vars, a Model, or what `load` takes, as a Model.

    The inputs of Vars are the arguments that they need, under the names that `named` gave them,
    or else "input", "input_" and so on. Outputs without a name are "output0", "output1" and so on.
    """
    # Readers such as `stats` start with this call, and put their own name before its errors.
    return Graph.of(graph).as_model()
