"""Where onnx's reference evaluator gives what onnxruntime gives.

The two differ on some sixty operators: on NaN, large integers, empty tensors, strings and
many attributes. So an operator is evaluated there only if it is listed here, and
tests/oracle holds each listed one against onnxruntime.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from collections.abc import Sequence as Seq
from typing import TypeAlias

import numpy as np

from spoxlite._graph.calls import Call
from spoxlite._inference.slicing import Bounds, python_slice
from spoxlite._lowering.plan import ModelPlan
from spoxlite._ops.domains import ML
from spoxlite._ops.rules import RuleTable
from spoxlite._output.proto import to_model
from spoxlite._runtime.sessions import as_feed
from spoxlite._types.dtypes import BOOL, FLOAT32, FLOAT64, INT64, Array

_Condition: TypeAlias = Callable[[Call, Seq[Array]], bool]

EXACT: RuleTable[bool] = RuleTable("the reference evaluator is exact on any operands")
CLOSE: RuleTable[_Condition] = RuleTable(
    "the reference evaluator is right to rounding on ordinary operands"
)

EXACT.add(True, "Abs", "Add", "Ceil", "Floor", "Mul", "Neg", "Sub", since=7)
EXACT.add(True, "And", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Not", "Or", "Xor")
EXACT.add(True, "Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual")
EXACT.add(True, "Concat", "ConstantOfShape", "Expand", "Flatten", "Reshape", "Shape", "Size")
EXACT.add(True, "StringConcat", "Tile", "Transpose", "Unsqueeze")
EXACT.add(True, "SequenceAt", "SequenceConstruct", "SequenceEmpty", "SequenceLength")


def _always(call: Call, operands: Seq[Array]) -> bool:
    return True


def _on_floats(call: Call, operands: Seq[Array]) -> bool:
    return operands[0].dtype.kind == "f"


def _on_numbers(call: Call, operands: Seq[Array]) -> bool:
    return all(operand.dtype.kind not in "OU" for operand in operands)


CLOSE.add(_always, "ArgMax", "ArgMin", "Clip", "Max", "Min", "Relu", "Round", "Sign", "TopK")
CLOSE.add(_always, "CumSum", "Gemm", "MatMul", "Mean", "Sum", "Where")
CLOSE.add(_always, "ReduceMax", "ReduceMin", "ReduceSum", "Split", "Squeeze", "Trilu")
CLOSE.add(_on_numbers, "Cast", "CastLike", "Gather", "GatherElements", "GatherND", "Pad")
CLOSE.add(_on_floats, "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin")
CLOSE.add(_on_floats, "Erf", "Exp", "Log", "Pow", "Reciprocal", "Sinh", "Sqrt", "Tan", "Tanh")
CLOSE.add(_on_floats, "Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish")
CLOSE.add(_on_floats, "Selu", "Sigmoid", "Softplus", "Softsign")
CLOSE.add(_on_floats, "LogSoftmax", "Softmax", since=13)
CLOSE.add(_on_floats, "Einsum", "ReduceL1", "ReduceL2", "ReduceLogSum")
CLOSE.add(_on_floats, "ReduceMean", "ReduceProd", "ReduceSumSquare")


@CLOSE.rule("Div", "Mod")
def _no_zero_divisor(call: Call, operands: Seq[Array]) -> bool:
    return bool(operands[1].all())


@CLOSE.rule("Slice", since=10)
def _undisputed_bounds(call: Call, operands: Seq[Array]) -> bool:
    data, starts, ends, *_ = operands
    steps = call.ints("steps") if call.has("steps") else [1] * len(starts)
    bounds = map(Bounds, starts.tolist(), ends.tolist(), steps or ())
    return steps is not None and all(
        python_slice(min(data.shape), each) is not None for each in bounds
    )


@CLOSE.rule("LabelEncoder", domain=ML, since=2)
def _distinct_keys(call: Call, operands: Seq[Array]) -> bool:
    """Of repeated keys the reference evaluator takes the last, and onnxruntime the first."""
    columns = [attr.value for name, attr in call.attrs.items() if name.startswith("keys_")]
    return all(len(set(keys)) == len(keys) for keys in columns)


def is_close(call: Call, operands: Iterable[object]) -> bool:
    """Whether the reference evaluator is right to rounding, provided its results are ordinary."""
    condition = CLOSE.find(call.op)
    given = [operand for operand in operands if operand is not None]
    arrays = [operand for operand in given if isinstance(operand, np.ndarray)]
    if condition is None or len(arrays) < len(given):
        return False
    # A Slice's bounds may be huge, since they are not computed with.
    computed_with = arrays[:1] if call.op.is_a("Slice") else arrays
    is_plain = all(array.dtype.kind in "OU" or is_ordinary(array) for array in computed_with)
    return is_plain and condition(call, arrays)


def is_ordinary(array: object) -> bool:
    """Whether the array is not empty, and has bools, finite floats or integers that float32 holds.

    Text is never ordinary, so the reference evaluator's Cast to text is never used.
    """
    if not isinstance(array, np.ndarray) or not array.size:
        return False
    if array.dtype in (FLOAT32, FLOAT64):
        return bool(np.isfinite(array).all())
    if array.dtype in (np.int32, INT64):
        return bool(array.min() > -(2**24) and array.max() < 2**24)
    return bool(array.dtype == BOOL)


def run_in_reference(plan: ModelPlan, feeds: dict[str, object]) -> list[object]:
    """The plan's outputs. Feeds for inputs that it lacks are passed over."""
    from onnx.reference import ReferenceEvaluator  # Slow to import.

    given = {name: as_feed(feeds[name]) for name, _ in plan.graph.inputs}
    with np.errstate(all="ignore"):
        return list(ReferenceEvaluator(to_model(plan)).run(None, given))
