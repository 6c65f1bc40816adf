"""Mistakes that onnx's own inference lets through, or words poorly."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from collections.abc import Sequence as Seq

from spoxlite._attributes.classes import Attr, AttrString, AttrStrings
from spoxlite._attributes.face import is_large, tensor_of
from spoxlite._graph.calls import Call
from spoxlite._ops.choices import choices
from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable
from spoxlite._types.algebra import dims_differ
from spoxlite._types.kinds import Dim, Type
from spoxlite._types.sizes import Size
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadIndexError, BadTypeError, InferenceError

CHECKS: RuleTable[Callable[[Call], None]] = RuleTable("refuses a mistake")


def require(holds: object, problem: str) -> None:
    """Refuse the call unless this holds. The operator and its operands are added later."""
    if not holds:
        raise InferenceError(problem)


def require_types(op: Op, inputs: Seq[Type | None], outputs: Seq[Type | None] = ()) -> None:
    """Refuse types that the signature does not allow."""
    if (problem := op.signature.type_problem(inputs, outputs)) is not None:
        raise InferenceError(problem)


def require_inner(left: Dim, right: Dim) -> None:
    """Refuse a matrix product whose inner dimensions differ."""
    require(not dims_differ(left, right), f"inner dimensions differ ({left} and {right})")


def checked_axis(axis: int, rank: int) -> int:
    """The axis, counted from the front."""
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def check_form(call: Call) -> None:
    """What every operator needs: its required parts, and strings that it knows."""
    signature = call.op.signature
    for position, formal in enumerate(signature.inputs[: signature.min_inputs]):
        if not formal.optional and call.info(position) is None:
            raise BadTypeError(f"the input {formal.name} is required")
    for name in signature.required:
        if name not in call.attrs:
            raise BadTypeError(f"the attribute {name} is required")
    for attr in call.attrs.values():
        check_choice(call.op, attr)


def check_choice(op: Op, attr: Attr) -> None:
    """Refuse a string that is not among an attribute's choices."""
    if not isinstance(attr, AttrString | AttrStrings) or is_large(attr):
        return
    allowed = choices(op, attr.name)
    if not allowed:
        return
    # Runtimes read the names of activations in any case.
    fold = str.lower if attr.name == "activations" else str
    given = attr.value if isinstance(attr, AttrStrings) else [attr.value]
    for string in given:
        if fold(str(string)) not in map(fold, allowed):
            listed = ", ".join(map(repr, allowed))
            raise InferenceError(f"{attr.name} is {show(string)}; the choices are {listed}")


def _check_range(indices: Iterable[Size], length: Dim, axis: int) -> None:
    if not isinstance(length, int):
        return
    for index in indices:
        if isinstance(index, int) and not -length <= index < length:
            raise BadIndexError(f"index {index} is out of range for axis {axis} of length {length}")


@CHECKS.rule("Gather", "GatherElements", "ScatterElements")
def _indices_on_axis(call: Call) -> None:
    if (shape := call.shape(0)) is not None:
        axis = checked_axis(call.attr("axis"), len(shape))
        _check_range(call.sizes("indices") or (), shape[axis], axis)


@CHECKS.rule("GatherND", "ScatterND")
def _index_tuples(call: Call) -> None:
    shape, index_shape, indices = call.shape(0), call.shape("indices"), call.sizes("indices")
    require((call.attr("batch_dims") or 0) >= 0, "batch_dims must not be negative")
    if shape is None or not index_shape or not indices:
        return
    width = index_shape[-1]
    if isinstance(width, int):
        first_axis = call.attr("batch_dims") or 0
        for column, length in enumerate(shape[first_axis : first_axis + width]):
            _check_range(indices[column::width], length, first_axis + column)


@CHECKS.rule("Transpose")
def _permutation(call: Call) -> None:
    perm, rank = call.attr("perm"), call.rank(0)
    if perm is None:
        return
    axes = len(perm) if rank is None else rank
    if sorted(perm) != list(range(axes)):
        listed = shorten(str(list(perm)))
        raise InferenceError(f"perm {listed} must name each of the {axes} axes once")


@CHECKS.rule("Gemm", "MatMul", "MatMulInteger")
def _inner_dimensions(call: Call) -> None:
    a, b = call.shape(0), call.shape(1)
    if not a or not b:
        return
    left = a[-2] if call.attr("transA") and len(a) > 1 else a[-1]
    right = b[-1] if call.attr("transB") or len(b) == 1 else b[-2]
    require_inner(left, right)


@CHECKS.rule("CumProd", "CumSum")
def _axis_input(call: Call) -> None:
    axes, rank = call.ints("axis"), call.rank(0)
    if axes and rank is not None:
        checked_axis(axes[0], rank)


@CHECKS.rule("ArgMax", "ArgMin", "LpNormalization")
def _axis_attribute(call: Call) -> None:
    if (rank := call.rank(0)) is not None:
        checked_axis(call.attr("axis"), rank)


@CHECKS.rule("ConstantOfShape")
def _single_fill(call: Call) -> None:
    if (attr := call.attrs.get("value")) is not None:
        shape = tensor_of(attr).shape
        require(shape == (1,), f"value must have shape (1,), not {shape}")


@CHECKS.rule("OneHot")
def _single_depth(call: Call) -> None:
    # onnx 1.19 crashes on an empty one.
    require(0 not in (call.shape("depth") or ()), "depth must have exactly one element")


@CHECKS.rule("Split")
def _parts_fill_the_axis(call: Call) -> None:
    parts, count = call.sizes("split"), call.output_count
    is_negative = any(isinstance(part, int) and part < 0 for part in parts or ())
    require(not is_negative, "split has a negative length")
    require(not parts or len(parts) == count, f"split must have {count} entries")
    require(call.attr("num_outputs") in (None, count), f"num_outputs must be {count}")
    shape = call.shape(0)
    if shape is None or not call.has("num_outputs"):
        return
    length = shape[checked_axis(call.attr("axis"), len(shape))]
    if isinstance(length, int):
        # All parts but the last have the same length, which is rounded up.
        all_but_last = (count - 1) * math.ceil(length / count)
        require(all_but_last <= length, f"{length} cannot be cut in {count} parts")
