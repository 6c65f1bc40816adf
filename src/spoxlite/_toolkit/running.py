"""`run` and `check_runtime`: a graph in the installed onnxruntime."""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence as Seq
from typing import TYPE_CHECKING, Any

from spoxlite._authoring.building import plan_model
from spoxlite._authoring.var import Var
from spoxlite._lowering.plan import Options
from spoxlite._models.feeds import Feeds
from spoxlite._models.graphs import Graph, GraphLike
from spoxlite._runtime.diagnosis import diagnosed
from spoxlite._runtime.sessions import Provider, SessionSettings, onnxruntime, session

if TYPE_CHECKING:
    from onnxruntime import SessionOptions


def run(
    outputs: GraphLike,
    feeds: Feeds = None,
    *,
    providers: Seq[Provider] | None = None,
    session_options: SessionOptions | None = None,
) -> Any:
    """Evaluate a Var in onnxruntime. A list of Vars gives a list, and a dict or a Model a dict.

    `feeds` maps Vars to data, which is converted to their dtypes. A Var that is no argument
    cuts the graph there. A Model also takes its inputs' names, or a DataFrame.
    """
    onnxruntime()
    graph = Graph.of(outputs, "run")
    if not graph.results:
        return graph.arranged([])
    settings = SessionSettings(providers, session_options)
    return graph.arranged(graph.runnable("run", feeds).results(settings))


def check_runtime(
    inputs: Mapping[str, Var],
    outputs: Mapping[str, Var],
    *,
    providers: Seq[Provider] | None = None,
    session_options: SessionOptions | None = None,
    drop_unused_inputs: bool = False,
    opset: int | Mapping[str, int] | None = None,
    ir_version: int | None = None,
    name: str = "main",
    doc: str | None = None,
    metadata: Mapping[str, str] | None = None,
    source_lines: bool = False,
    producer: tuple[str, str] | None = None,
    model_version: int | None = None,
    value_info: bool = False,
) -> None:
    """Raise RunError if the installed onnxruntime cannot load the model that `build` gives.

    The error names each operator at fault, its types, and the line that made it.
    """
    onnxruntime()
    options = Options(
        drop_unused_inputs,
        opset,
        ir_version,
        name,
        doc,
        metadata,
        source_lines,
        producer,
        model_version,
        value_info,
    )
    plan = plan_model(inputs, outputs, options)
    settings = SessionSettings(providers, session_options)
    with diagnosed(plan, settings), session(plan, settings):
        pass
