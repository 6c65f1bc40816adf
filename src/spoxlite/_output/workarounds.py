"""What onnxruntime can and cannot read from external data.

Each entry gives the release of onnxruntime in which it was seen.
"""

from __future__ import annotations

from spoxlite._graph.nodes import FunctionOp
from spoxlite._lowering.plan import GraphPlan, ModelPlan, Step
from spoxlite._ops.domains import ML
from spoxlite._ops.rules import RuleTable

MOVABLE_ATTRIBUTES: RuleTable[bool] = RuleTable("its tensor attributes may be external data")
# 1.32 reads all of these from the data file, and 1.23 only a Constant's.
MOVABLE_ATTRIBUTES.add(True, "Constant")
MOVABLE_ATTRIBUTES.add(True, "LabelEncoder", "TreeEnsemble", domain=ML)

READ_BY_INFERENCE: RuleTable[int] = RuleTable("an input that must not be external data")
# The shape inference of 1.32 cannot read external data. Its other inputs are never large.
READ_BY_INFERENCE.add(0, "OneHot", before=11)
READ_BY_INFERENCE.add(1, "Split", "SplitToSequence")


class Pinned:
    """The steps and initializers whose tensors must stay in the model's own file."""

    def __init__(self, plan: ModelPlan) -> None:
        self.steps: set[Step] = set()
        self._parameters: dict[tuple[str, str], list[int]] = {}
        for function in plan.functions:
            names = self._pin(function.body)
            inputs = enumerate(function.body.inputs)
            positions = [position for position, declared in inputs if declared.name in names]
            self._parameters[function.domain, function.name] = positions
        self.names = self._pin(plan.graph)

    def _pin(self, graph: GraphPlan) -> set[str]:
        """Note the graph's pinned steps, and give the names of its pinned values."""
        names: set[str] = set()
        for step in reversed(list(graph.all_steps())):
            if names.intersection(step.outputs):
                self.steps.add(step)
                # 1.32 removes an Identity, and then infers again.
                if step.node.op.is_a("Identity"):
                    names.update(step.inputs)
            for position in self._pinned_inputs(step):
                names.update(step.inputs[position : position + 1])
        return names

    def _pinned_inputs(self, step: Step) -> list[int]:
        op = step.node.op
        if isinstance(op, FunctionOp):
            return self._parameters[op.domain, step.op_type]
        return READ_BY_INFERENCE.find_all(op)
