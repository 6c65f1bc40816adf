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
from spoxlite._inference import common_types, microsoft, operand_checks  # noqa: F401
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
from spoxlite._types.dtypes import CODE_OF_DTYPE, DType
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
_SOUND_FORMS: Recent[bool] = Recent()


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
    outputs, infos = _outputs(call), call.infos
    for info in infos:
        if info is not None and info.hearsay is not None:
            outputs = with_hearsay(outputs, lambda: _outputs_if_believed(call))
            infos = call.believed.infos
            break
    return Inferred(outputs, _warning_level(infos, outputs))


def _by_types(call: Call) -> Inferred | None:
    """Reuse the output type of a call that differed only in its entries, or give None."""
    if not (TYPED_WITHOUT_ENTRIES.find(call.op) and call.has_entries):
        return None
    parts: list[Hashable] = ["types", call.op, *map(small_encoding, call.attrs.values())]
    for info in call.infos:
        if info is None or info.type is None or info.hearsay:
            return None
        parts.append(key_of(info.type))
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
    for info in infos:
        if info is not None and info.has_floats:
            # A variadic input may repeat one literal thousands of times.
            plain = {
                each: each.without_entries() for each in set(infos) if each and each.has_floats
            }
            return [each and plain.get(each, each) for each in infos]
    return infos


def _form_of(call: Call) -> Hashable:
    """All of a call but its shapes and entries, or None if that would be no small key."""
    parts: list[Hashable] = [call.op, call.output_count, len(call.infos)]
    for info in call.infos:
        if info is None:
            parts.append(None)
        elif type(info.type) is Tensor:
            parts.append(CODE_OF_DTYPE[info.type.dtype])
        else:
            return None
    for attr in call.attrs.values():
        if (encoded := small_encoding(attr)) is None:
            return None
        parts.append(encoded)
    return tuple(parts)


def _outputs(call: Call) -> tuple[Info, ...]:
    # A graph whose shapes all differ still repeats a few forms, which are checked once.
    form = _form_of(call)
    is_new = form not in _SOUND_FORMS
    try:
        if is_new:
            check_form(call)
            if any(info is not None and info.type is None for info in call.infos):
                return _guess(call)
            require_types(call.op, types_of(call.infos))
        for check in CHECKS.find_all(call.op):
            check(call)
        outputs = []
        for index, first_type in enumerate(_first_types(call, checks_dtypes=is_new)):
            typ = _refined(call, index, first_type)
            outputs.append(Info(typ, entries_of_output(call, index, typ)))
    except (InferenceError, BadTypeError) as error:
        raise in_context(error, call.op, call.infos) from None
    if is_new and form is not None:
        _SOUND_FORMS.keep(form, True)
    return tuple(outputs)


def _outputs_if_believed(call: Call) -> tuple[Info, ...]:
    try:
        return _outputs(call.believed)
    except InferenceError:
        # A length is likelier to be wrong than a rank, without which no model can be built.
        ranks = [info and Info(without_lengths(info.believed.type)) for info in call.infos]
        return _outputs(Call(call.op, ranks, call.attrs, call.output_count))


def _first_types(call: Call, *, checks_dtypes: bool) -> Seq[Type | None]:
    """The types from our own rule, else from onnx's, else from the signature alone."""
    op = call.op
    rule = TYPES.find(op)
    if rule is None or (types := rule(call)) is None:
        return ask_onnx(call) if isinstance(op, StandardOp) else [None] * call.output_count
    if checks_dtypes and not LOOSE_OUTPUTS.find(op):
        require_types(op, (), types)
    return types


def _refined(call: Call, index: int, typ: Type | None) -> Type | None:
    typ = typ or from_constraints(call, index)
    rules = SHAPES.find_all(call.op) + DISPUTED_SHAPES.find_all(call.op)
    if typ is None or not rules:
        return typ
    first = shape = shape_within(typ)
    for rule in rules:
        shape = rule(call, index, shape)
    return typ if shape is first else with_shape(typ, shape)


def _warning_level(infos: Seq[Info | None], outputs: Seq[Info]) -> TypeWarningLevel | None:
    level = None
    for info in outputs:
        if lacks_rank(info.believed.type):
            if info.type is None:
                return TypeWarningLevel.CRITICAL
            was_lost_before = any(each is not None and lacks_rank(each.type) for each in infos)
            level = TypeWarningLevel.OUTPUTS if was_lost_before else TypeWarningLevel.INITIAL
    return level
