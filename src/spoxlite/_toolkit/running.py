"""`run` and `check_runtime`: a graph in the installed onnxruntime."""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence as Seq
from typing import TYPE_CHECKING, Any, Unpack

from spoxlite._authoring.var import Var
from spoxlite._models.building import plan_model
from spoxlite._models.feeds import Feeds
from spoxlite._models.graphs import Graph, Readable
from spoxlite._models.options import BuildOptions, listing_options
from spoxlite._runtime.diagnosis import check_loads
from spoxlite._runtime.sessions import Provider, SessionSettings, onnxruntime

if TYPE_CHECKING:
    from onnxruntime import SessionOptions


def run(
    outputs: Readable,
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


@listing_options
def check_runtime(
    inputs: Mapping[str, Var],
    outputs: Mapping[str, Var],
    *,
    providers: Seq[Provider] | None = None,
    session_options: SessionOptions | None = None,
    **options: Unpack[BuildOptions],
) -> None:
    """Raise RunError if the installed onnxruntime cannot load the model that `build` gives.

    The error names each operator at fault, its types, and the line that made it.
    """
    onnxruntime()
    check_loads(plan_model(inputs, outputs, options), SessionSettings(providers, session_options))
