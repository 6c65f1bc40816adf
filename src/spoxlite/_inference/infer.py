"""The outputs of one standard operator: checks, then types, then entries."""

from __future__ import annotations

from collections.abc import Hashable
from collections.abc import Sequence as Seq
from typing import TypeAlias

from spoxlite._graph.calls import Call, describe_operands, resolved
from spoxlite._graph.nodes import Info, types_of
from spoxlite._graph.ops import Op, StandardOp
from spoxlite._inference.checks import CHECKS, check_form, require
from spoxlite._inference.entries import known_entries
from spoxlite._inference.onnx_rules import ask_onnx, from_constraints
from spoxlite._inference.shape_rules import SHAPE_RULES
from spoxlite._inference.shortcuts import Shortcut, family_of, shortcut_for
from spoxlite._inference.table_rules import TABLE_RULES
from spoxlite._lowering.outputs import impossible_outputs
from spoxlite._types.kinds import Tensor, Type, tensor
from spoxlite._types.recent import Recent
from spoxlite.attributes import Attr
from spoxlite.errors import BadTypeError, InferenceError, SpoxliteError
from spoxlite.settings import TypeWarningLevel

# The outputs; the lowest warning level at which they deserve a warning, if any; and the
# attributes, which like nodes then share, so that the cyclic collector has less to visit.
Inferred: TypeAlias = tuple[tuple[Info, ...], TypeWarningLevel | None, tuple[Attr, ...]]

RECENT: Recent[Inferred] = Recent()
"""Results by operator, small attributes and operands' keys. None holds a large payload."""
_SHORTCUTS: Recent[Shortcut] = Recent()


def in_context(error: SpoxliteError, op: Op, infos: Seq[Info | None]) -> SpoxliteError:
    """The error with its operator in front and the operands' types behind."""
    return type(error)(f"{op.name}: {error}. {describe_operands(op, infos)}".rstrip())


def infer(
    op: StandardOp, infos: Seq[Info | None], attrs: tuple[Attr, ...], count: int, key: Hashable
) -> Inferred:
    """Infer a call that is not in RECENT, and put it there under `key` if it is small."""
    attr_keys = [attr._key for attr in attrs]
    if None in attr_keys:
        return *_in_full(Call(op, infos, resolved(attrs), count)), attrs
    family, shapes = family_of(op, infos, attr_keys) if count == 1 else (None, [])
    shortcut = _SHORTCUTS.get(family)
    if shortcut is not None and (output := shortcut(shapes)) is not None:
        inferred: Inferred = (output,), None, attrs
    else:
        call = Call(op, infos, resolved(attrs), count)
        inferred = *_in_full(call), attrs
        if family is not None and (shortcut := shortcut_for(call, inferred[0][0])) is not None:
            _SHORTCUTS.keep(family, shortcut)
    return RECENT.keep(key, inferred)


def _in_full(call: Call) -> tuple[tuple[Info, ...], TypeWarningLevel | None]:
    try:
        check_form(call)
        if any(info is not None and info.type is None for info in call.infos):
            outputs = guess(call)
        else:
            types = enumerate(_types(call))
            outputs = tuple([Info(typ, known_entries(call, index, typ)) for index, typ in types])
    except (InferenceError, BadTypeError) as error:
        raise in_context(error, call.op, call.infos) from None
    return outputs, _warning_level(call.infos, outputs)


def guess(call: Call) -> tuple[Info, ...]:
    """The little that holds for the outputs of a call that cannot be inferred."""
    return tuple(Info(from_constraints(call, index)) for index in range(call.count))


def _types(call: Call) -> Seq[Type | None]:
    op = call.op
    if (table_rule := TABLE_RULES.get(op.name)) is not None:
        misfit = op.misfit(types_of(call.infos))
        require(misfit is None, str(misfit))
        found = table_rule(call)
        # Constant took only floats before version 9, and every exporter ignored that.
        misfit = None if op.name == "Constant" and op.version < 9 else op.misfit((), found)
        require(misfit is None, str(misfit))
        return found
    if (check := CHECKS.get(op.name)) is not None:
        check(call)
    types = ask_onnx(call, impossible_outputs(call))
    shape_rule = SHAPE_RULES.get(op.name)
    for index, typ in enumerate(types):
        typ = types[index] = typ or from_constraints(call, index)
        if shape_rule is not None and isinstance(typ, Tensor):
            types[index] = tensor(typ.dtype, shape_rule(call, index, typ.shape))
    return types


def _lacks_rank(typ: Type | None) -> bool:
    return typ is None or (isinstance(typ, Tensor) and typ.shape is None)


def _warning_level(infos: Seq[Info | None], outputs: Seq[Info]) -> TypeWarningLevel | None:
    vague = [info for info in outputs if _lacks_rank(info.type)]
    if not vague:
        return None
    if any(info is not None and _lacks_rank(info.type) for info in infos):
        is_untyped = any(info.type is None for info in vague)
        return TypeWarningLevel.CRITICAL if is_untyped else TypeWarningLevel.OUTPUTS
    return TypeWarningLevel.CRITICAL if vague[0].type is None else TypeWarningLevel.INITIAL
