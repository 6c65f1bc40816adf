"""Mistakes that onnx's own inference lets through, or words poorly."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from spoxlite._graph.calls import Call
from spoxlite._graph.choices import choices
from spoxlite._graph.ops import REDUCTIONS
from spoxlite._types.algebra import dims_differ, may_be_single
from spoxlite._types.kinds import Dim
from spoxlite._types.text import shorten, show
from spoxlite.attributes import AttrString, AttrStrings
from spoxlite.errors import BadIndexError, BadTypeError, InferenceError


def require(holds: object, problem: str) -> None:
    if not holds:
        raise InferenceError(problem)


def checked_axis(axis: int, rank: int) -> int:
    """The axis, counted from the front."""
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def check_form(call: Call) -> None:
    """What every operator needs: its required parts, and strings that it knows."""
    op = call.op
    for position, formal in enumerate(op.inputs):
        absent = call.info(position) is None
        if absent and not formal.optional and (position < op.schema.min_input):
            raise BadTypeError(f"the input {formal.name} is required")
    for name in op.required:
        if name not in call.attrs:
            raise BadTypeError(f"the attribute {name} is required")
    for name, attr in call.attrs.items():
        if not isinstance(attr, AttrString | AttrStrings) or attr._is_large:
            continue
        if (allowed := choices(op, name)) is not None:
            # Runtimes read the names of activations in any case.
            fold = str.lower if name == "activations" else str
            for given in attr.value if isinstance(attr, AttrStrings) else [attr.value]:
                if fold(str(given)) not in map(fold, allowed):
                    listed = ", ".join(map(repr, allowed))
                    raise InferenceError(f"{name} is {show(given)}; the choices are {listed}")


def _check_range(indices: Iterable[object], size: Dim, axis: int) -> None:
    for index in indices if isinstance(size, int) else ():
        if isinstance(index, int) and isinstance(size, int) and not -size <= index < size:
            raise BadIndexError(f"index {index} is out of range for axis {axis} of length {size}")


def _indices_on_axis(call: Call) -> None:
    if (shape := call.shape(0)) is not None:
        axis = checked_axis(call.attr("axis"), len(shape))
        _check_range(call.known(1) or (), shape[axis], axis)


def _index_tuples(call: Call) -> None:
    shape, index_shape, known = call.shape(0), call.shape(1), call.known(1)
    if shape is not None and index_shape and known and isinstance(width := index_shape[-1], int):
        first = call.attr("batch_dims") or 0
        for offset, size in enumerate(shape[first : first + width]):
            _check_range(known[offset::width], size, first + offset)


def _perm(call: Call) -> None:
    perm, rank = call.attr("perm"), call.rank(0)
    if perm is not None:
        axes = len(perm) if rank is None else rank
        if sorted(perm) != list(range(axes)):
            listed = shorten(str(list(perm)))
            raise InferenceError(f"perm {listed} must name each of the {axes} axes once")


def _inner_dimensions(call: Call) -> None:
    a, b = call.shape(0), call.shape(1)
    if a and b:
        left = a[-2] if call.attr("transA") and len(a) > 1 else a[-1]
        right = b[-1] if call.attr("transB") or len(b) == 1 else b[-2]
        require(not dims_differ(left, right), f"inner dimensions differ ({left} and {right})")


def _axis_input(call: Call) -> None:
    axes, rank = call.ints("axis"), call.rank(0)
    if axes and rank is not None:
        checked_axis(axes[0], rank)


def _axis_attribute(call: Call) -> None:
    if (rank := call.rank(0)) is not None:
        checked_axis(call.attr("axis"), rank)


def _vectors(*names: str) -> Callable[[Call], None]:
    def check(call: Call) -> None:
        for name in names:
            position = call.position(name)
            rank = None if position is None else call.rank(position)
            require(rank in (None, 1), f"{name} must have rank 1, not {rank}")

    return check


def _single_bounds(call: Call) -> None:
    for position, name in ((1, "min"), (2, "max")):
        require(may_be_single(call.shape(position)), f"{name} must be a scalar")


def _single_fill(call: Call) -> None:
    if (attr := call.attrs.get("value")) is not None:
        shape = attr._payload.shape
        require(shape == (1,), f"value must have shape (1,), not {shape}")


CHECKS: dict[str, Callable[[Call], None]] = {
    **dict.fromkeys([*REDUCTIONS.split(), "ReduceSum", "Squeeze"], _vectors("axes")),
    "Clip": _single_bounds,
    "ConstantOfShape": _single_fill,
    "CumProd": _axis_input,
    "CumSum": _axis_input,
    "Gather": _indices_on_axis,
    "GatherElements": _indices_on_axis,
    "GatherND": _index_tuples,
    "Gemm": _inner_dimensions,
    "LpNormalization": _axis_attribute,
    "MatMul": _inner_dimensions,
    "MatMulInteger": _inner_dimensions,
    "Reshape": _vectors("shape"),
    "ScatterElements": _indices_on_axis,
    "ScatterND": _index_tuples,
    "Slice": _vectors("starts", "ends", "axes", "steps"),
    "TopK": _vectors("K"),
    "Transpose": _perm,
}
