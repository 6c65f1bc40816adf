"""The outputs of one operator: checks, then types, then entries."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from collections.abc import Sequence as Seq
from functools import lru_cache
from typing import NamedTuple

from spoxlite._attributes.classes import AttrTensor
from spoxlite._attributes.face import resolved_by_name, small_encoding, tensor_of
from spoxlite._graph.calls import Call, describe_operands
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Attrs, Inputs, infos_of, types_of
from spoxlite._inference import microsoft, operand_checks  # noqa: F401
from spoxlite._inference.checks import CHECKS, check_choice, check_form, require_types
from spoxlite._inference.entries import TYPED_WITHOUT_ENTRIES, constant_info, entries_of_output
from spoxlite._inference.onnx_rules import ask_onnx, from_constraints
from spoxlite._inference.shape_rules import SHAPES
from spoxlite._inference.type_rules import LOOSE_OUTPUTS, TYPES
from spoxlite._inference.workarounds import DISPUTED_SHAPES
from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.signature import UNSTATED
from spoxlite._ops.standard import StandardOp
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.algebra import lacks_rank, shape_within, with_shape, without_lengths
from spoxlite._types.dtypes import DType
from spoxlite._types.kinds import Tensor, Type, key_of
from spoxlite._types.protos import schema_name
from spoxlite._types.recent import Recent
from spoxlite.errors import BadTypeError, InferenceError, SpoxliteError
from spoxlite.settings import TypeWarningLevel


class Inferred(NamedTuple):
    """What inference found for one call."""

    outputs: tuple[Info, ...]
    warning_level: TypeWarningLevel | None
    """The lowest level at which the outputs deserve a warning, if any."""


READS_FLOATS: RuleTable[bool] = RuleTable("its inference reads the entries of float inputs")
READS_FLOATS.add(True, "Identity", "OneHot", "Range", "Resize", "Upsample")

_RECENT: Recent[Inferred] = Recent()


def infer(op: Op, inputs: Inputs, attrs: Attrs, output_count: int) -> Inferred:
    """The outputs of a call. Raises if its operands and attributes do not fit together."""
    if not inputs and (data := _constant_data(op, attrs)) is not None:
        return Inferred((constant_info(data),), None)
    parts: list[Hashable] = [op, output_count, len(inputs)]
    for value in inputs:
        parts.append(None if value is None else value.info.key)
    for attr in attrs:
        parts.append(small_encoding(attr))
    key = tuple(parts)
    if (seen := _RECENT.get(key)) is not None:
        return seen

    # The key says nothing of float entries, large attributes or references.
    reads_floats = READS_FLOATS.find(op)
    infos = infos_of(inputs) if reads_floats else _without_floats(infos_of(inputs))
    call = Call(op, infos, resolved_by_name(attrs), output_count)
    if reads_floats or None in parts[len(parts) - len(attrs) :]:
        return _inferred(call)
    return _RECENT.keep(key, _by_types(call) or _inferred(call))


def _constant_data(op: Op, attrs: Attrs) -> TensorData | None:
    """The tensor of a Constant whose version takes its dtype. Such a node needs no other check."""
    if len(attrs) == 1 and type(attrs[0]) is AttrTensor:
        data = tensor_of(attrs[0])
        return data if can_hold(op, data.dtype) else None
    return None


@lru_cache(maxsize=256)
def can_hold(op: Op, dtype: DType) -> bool:
    """Whether the operator is a version of Constant that takes the dtype."""
    return op.is_a("Constant") and schema_name(Tensor(dtype)) in op.signature.outputs[0].allowed


def _inferred(call: Call) -> Inferred:
    outputs = _outputs(call)
    if any(info is not None and info.hearsay for info in call.infos):
        outputs = with_hearsay(outputs, lambda: _outputs_if_believed(call))
    return Inferred(outputs, _warning_level(call.believed.infos, outputs))


def _by_types(call: Call) -> Inferred | None:
    """Reuse the output type of a call that differed only in its entries, or give None."""
    if not TYPED_WITHOUT_ENTRIES.find(call.op):
        return None
    parts: list[Hashable] = ["types", call.op, *map(small_encoding, call.attrs.values())]
    has_entries = False
    for info in call.infos:
        if info is None or info.type is None or info.hearsay:
            return None
        parts.append(key_of(info.type))
        has_entries |= bool(info.entries)
    if not has_entries:
        return None
    if (alike := _RECENT.get(key := tuple(parts))) is None:
        return _RECENT.keep(key, _inferred(call))
    try:
        for check in CHECKS.find_all(call.op):
            check(call)
    except (InferenceError, BadTypeError) as error:
        raise in_context(error, call.op, call.infos) from None
    typ = alike.outputs[0].type
    entries = entries_of_output(call, 0, typ)
    if entries is None and alike.outputs[0].entries is None:
        return alike
    return Inferred((Info(typ, entries),), alike.warning_level)


def with_hearsay(outputs: Seq[Info], if_believed: Callable[[], Seq[Info]]) -> tuple[Info, ...]:
    """The outputs, with what their rule gives when it takes hearsay for proof."""
    try:
        claims = if_believed()
    except InferenceError:
        # The hearsay may be what is wrong.
        return tuple(outputs)
    return tuple(info.with_hearsay(claim) for info, claim in zip(outputs, claims, strict=True))


def can_infer(op: Op) -> bool:
    """Whether a signature or a rule says what the operator gives."""
    return op.signature is not UNSTATED or TYPES.find(op) is not None


def _guess(call: Call) -> tuple[Info, ...]:
    """The little that holds for the outputs of a call that cannot be inferred."""
    return tuple(Info(from_constraints(call, index)) for index in range(call.output_count))


def infer_or_guess(op: Op, inputs: Inputs, attrs: Attrs, output_count: int) -> tuple[Info, ...]:
    """The outputs of a call, which are vague if its operands do not fit together."""
    try:
        return infer(op, inputs, attrs, output_count).outputs
    except InferenceError:
        return _guess(Call(op, infos_of(inputs), resolved_by_name(attrs), output_count))


def faults(op: Op, inputs: Inputs, attrs: Attrs, output_count: int) -> dict[str, SpoxliteError]:
    """A call's errors by kind: each unknown string is one kind, and so are dtypes and shapes.

    `infer` stops at the first error, which may be one that a runtime forgives.
    """
    found, known = {}, []
    for attr in resolved_by_name(attrs).values():
        try:
            check_choice(op, attr)
            known.append(attr)
        except InferenceError as error:
            found[str(error)] = in_context(error, op, infos_of(inputs))
    try:
        infer(op, inputs, tuple(known), output_count)
    except (InferenceError, BadTypeError) as error:
        found["dtypes" if op.signature.type_problem(types_of(inputs)) else "shapes"] = error
    return found


def in_context(error: SpoxliteError, op: Op, infos: Seq[Info | None]) -> SpoxliteError:
    """The error with its operator in front and the operands' types behind."""
    return type(error)(f"{op.name}: {error}. {describe_operands(op, infos)}".rstrip())


def _without_floats(infos: Seq[Info | None]) -> Seq[Info | None]:
    # A variadic input may repeat one literal thousands of times.
    plain = {info: info.without_entries() for info in set(infos) if info and info.has_floats}
    return [info and plain.get(info, info) for info in infos] if plain else infos


def _outputs(call: Call) -> tuple[Info, ...]:
    try:
        check_form(call)
        if any(info is not None and info.type is None for info in call.infos):
            return _guess(call)
        require_types(call.op, types_of(call.infos))
        for check in CHECKS.find_all(call.op):
            check(call)
        outputs = []
        for index, first_type in enumerate(_first_types(call)):
            typ = _refined(call, index, first_type)
            outputs.append(Info(typ, entries_of_output(call, index, typ)))
        return tuple(outputs)
    except (InferenceError, BadTypeError) as error:
        raise in_context(error, call.op, call.infos) from None


def _outputs_if_believed(call: Call) -> tuple[Info, ...]:
    try:
        return _outputs(call.believed)
    except InferenceError:
        # A length is likelier to be wrong than a rank, without which no model can be built.
        ranks = [info and Info(without_lengths(info.believed.type)) for info in call.infos]
        return _outputs(Call(call.op, ranks, call.attrs, call.output_count))


def _first_types(call: Call) -> Seq[Type | None]:
    """The types from our own rule, else from onnx's, else from the signature alone."""
    op = call.op
    rule = TYPES.find(op)
    if rule is None and isinstance(op, StandardOp):
        return ask_onnx(call)
    if rule is None:
        return [None] * call.output_count
    types = rule(call)
    if not LOOSE_OUTPUTS.find(op):
        require_types(op, (), types)
    return types


def _refined(call: Call, index: int, typ: Type | None) -> Type | None:
    typ = typ or from_constraints(call, index)
    if typ is not None:
        for rule in SHAPES.find_all(call.op) + DISPUTED_SHAPES.find_all(call.op):
            typ = with_shape(typ, rule(call, index, shape_within(typ)))
    return typ


def _warning_level(infos: Seq[Info | None], outputs: Seq[Info]) -> TypeWarningLevel | None:
    vague = [info for info in outputs if lacks_rank(info.believed.type)]
    if not vague:
        return None
    if any(info.type is None for info in vague):
        return TypeWarningLevel.CRITICAL
    was_lost_before = any(info is not None and lacks_rank(info.type) for info in infos)
    return TypeWarningLevel.OUTPUTS if was_lost_before else TypeWarningLevel.INITIAL
