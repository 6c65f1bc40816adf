"""Finding the nodes behind an error of onnxruntime's."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from spoxlite._attributes.face import small_encoding
from spoxlite._graph.calls import describe_operands
from spoxlite._graph.nodes import FunctionOp, NodeRecord, infos_of, types_of
from spoxlite._lowering.plan import ModelPlan, Step
from spoxlite._ops.domains import domain_name
from spoxlite._runtime.isolate import isolate
from spoxlite._runtime.sessions import SessionSettings, onnxruntime, session
from spoxlite._types.text import shorten
from spoxlite.errors import BuildError, RunError, SpoxliteError

_MOST_CULPRITS = 3


@contextmanager
def diagnosed(plan: ModelPlan, settings: SessionSettings) -> Iterator[None]:
    """Turn onnxruntime's failure on a plan into a RunError that names the nodes at fault."""
    try:
        yield
    except SpoxliteError:
        raise
    except Exception as error:
        # onnxruntime's errors have no common base.
        words = " ".join(str(error).split())
        culprits = _culprits(plan, words, settings)[:_MOST_CULPRITS]
        lines = [
            f"onnxruntime {onnxruntime().__version__} cannot run the graph.",
            *map(_describe, culprits),
            f"It says: {_both_ends(words)}",
        ]
        raise RunError("\n".join(lines)) from None


def _both_ends(words: str) -> str:
    """onnxruntime names the node first and the reason last, with a C++ signature between."""
    return words if len(words) <= 400 else f"{words[:140]} ... {words[-255:]}"


def check_loads(plan: ModelPlan, settings: SessionSettings) -> None:
    """Raise RunError if onnxruntime cannot load the plan."""
    with diagnosed(plan, settings), session(plan, settings):
        pass


def _describe(node: NodeRecord) -> str:
    op = node.op
    operands = describe_operands(op, infos_of(node.inputs))
    results = shorten(", ".join(map(str, types_of(node.outputs))), 100)
    version = f"{domain_name(op.domain)} {op.version}"
    name = node.name and f" {shorten(node.name, 100)!r}"
    return f"  {op.name}{name} ({version}) at {node.source}. {operands} -> {results}"


def _culprits(plan: ModelPlan, words: str, settings: SessionSettings) -> list[NodeRecord]:
    """The nodes at fault: the one that the error names, else those that fail to load alone."""
    steps = list(plan.all_steps())
    named = [
        step.node
        for step in steps
        if step.name and f"'{step.name}'" in words and step.op_type in words
    ]
    # Each function numbers its own nodes, and an error in a subgraph names its owner too.
    named = [node for node in named if not node.subgraphs] or named
    if len(named) == 1:
        return named
    return _failing_alone(steps, settings) or named


def _failing_alone(steps: list[Step], settings: SessionSettings) -> list[NodeRecord]:
    tried: set[Hashable] = set()
    failing: list[NodeRecord] = []
    # The newest operators come first: if the opset itself is refused, they raised it.
    for step in sorted(steps, key=lambda step: -step.node.op.version):
        node = step.node
        if node.subgraphs or isinstance(node.op, FunctionOp) or node.op.is_a("Constant"):
            continue
        kernel = (node.op, *types_of(node.inputs), *map(small_encoding, node.attrs))
        if kernel not in tried and not _loads_alone(step, settings):
            failing.append(node)
        tried.add(kernel)
        if len(failing) == _MOST_CULPRITS:
            break
    return failing


def _loads_alone(step: Step, settings: SessionSettings) -> bool:
    indices = [index for index, name in enumerate(step.outputs) if name]
    try:
        with session(isolate(step.node, indices), settings):
            return True
    except BuildError:
        # It cannot be tried alone, so it is not to be blamed.
        return True
    except Exception:
        return False
