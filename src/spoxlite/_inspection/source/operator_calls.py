"""The call of an operator's function, with literals where they fit and no needless keyword."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from collections.abc import Sequence as Seq
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from spoxlite import Node, Var
from spoxlite._inspection.source.side_file import SideFile
from spoxlite._inspection.source.snippets import Code, called, listed, written
from spoxlite._inspection.source.spelling import (
    LARGE,
    Unspellable,
    attribute_value,
    holds,
    nested,
    spelled,
)
from spoxlite.attributes import Attr, AttrDtype, AttrInt64, AttrInt64s
from spoxlite.errors import BadValueError, SpoxliteError


@lru_cache(maxsize=1024)
def _parameters_of(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def operator_call(
    callee: Code,
    node: Node,
    inputs: Seq[Var | None],
    literals: set[Var],
    operand: Callable[[Var], Code],
    attributes: Mapping[str, Attr | Code],
    side: SideFile,
) -> Code:
    """The call that makes the node. Those of the `literals` that get their dtype stand bare."""
    parameters = _parameters_of(callee.value)
    keywords = _keywords(parameters, attributes, side)
    if "output_types" in parameters:
        keywords["output_types"] = spelled([var.type for var in node.outputs])
    if "outputs_count" in parameters and "num_outputs" not in keywords:
        sizes = inputs[1] if len(inputs) > 1 else None
        if sizes is None or operand(sizes).value.shape != (len(node.outputs),):
            keywords["outputs_count"] = spelled(len(node.outputs))

    def call(bare: set[int]) -> Code:
        operands = [
            spelled(None) if var is None else nested(var.value) if at in bare else operand(var)
            for at, var in enumerate(inputs)
        ]
        return called(callee, *_positional(parameters, operands), **keywords)

    bare = {at for at, var in enumerate(inputs) if var in literals}
    if node.subgraphs:
        # A callback is too dear to try twice. A count and a condition have but one dtype.
        return call(bare & {0, 1} if node.op_type == "Loop" else set())
    with suppress(SpoxliteError):
        while bare:
            code = call(bare)
            made = (code.value if isinstance(code.value, Var) else code.value[0]).node.inputs
            wrong = [at for at in sorted(bare) if not holds(made[at], inputs[at].value)]  # type: ignore[union-attr]
            if not wrong:
                return code
            # The others may follow this one's dtype.
            bare.remove(wrong[0])
    return call(set())


def _positional(parameters: Mapping[str, inspect.Parameter], operands: list[Code]) -> list[Code]:
    formals = [each for each in parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
    if formals and str(formals[-1].annotation).startswith("Sequence["):
        fixed = len(formals) - 1
        operands = operands + [spelled(None)] * (fixed - len(operands))
        return [*operands[:fixed], listed(operands[fixed:])]
    required = sum(each.default is each.empty for each in formals)
    while formals and len(operands) > required and operands[-1].value is None:
        operands = operands[:-1]
    if formals and len(operands) > len(formals):
        raise BadValueError(f"It has {len(operands)} inputs, and takes {len(formals)}.")
    return operands + [spelled(None)] * (required - len(operands))


def _keywords(
    parameters: Mapping[str, inspect.Parameter],
    attributes: Mapping[str, Attr | Code],
    side: SideFile,
) -> dict[str, Code]:
    is_custom = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    known = {name: each for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY}
    needed = {name for name, each in known.items() if each.default is each.empty}
    if unknown := needed - {*attributes, "output_types"}:
        raise BadValueError(f"It lacks the attribute {min(unknown)}.")
    keywords = {}
    for name, attr in attributes.items():
        if not is_custom and name not in known:
            raise BadValueError(f"It has the unknown attribute {name!r}.")
        if isinstance(attr, Code):
            keywords[name] = attr
        elif is_custom:
            keywords[name] = _with_its_kind(attribute_code(attr, side))
        else:
            if "DTypeLike" in str(known[name].annotation):
                attr = _as_dtype(attr)
            if not _is_default(attr, known[name]):
                keywords[name] = attribute_code(attr, side)
    return keywords


def attribute_code(attr: Attr, side: SideFile) -> Code:
    """The attribute's value, or the attribute from the side file."""
    try:
        return replace(attribute_value(attr), value=attr)
    except Unspellable:
        return side.attribute(attr)


def _with_its_kind(code: Code) -> Code:
    """With no schema, an empty list would be one of ints."""
    attr = code.value
    if code.text != "[]" or isinstance(attr, AttrInt64s):
        return code
    return written(attr, f"spoxlite.attributes.{type(attr).__name__}", [code, spelled(attr.name)])


def _as_dtype(attr: Attr) -> Attr:
    """0, which some operators take for no dtype, stays a number."""
    if isinstance(attr.value, int):
        with suppress(SpoxliteError):
            as_dtype = AttrDtype(attr.value, attr.name)
            return attr if as_dtype.value is None else as_dtype
    elif attr.value is None:
        return AttrInt64(attr.proto.i, attr.name)
    return attr


def _is_default(attr: Attr, parameter: inspect.Parameter) -> bool:
    if parameter.default is None or parameter.default is parameter.empty or attr.nbytes > LARGE:
        return False
    return type(attr)(parameter.default, attr.name).proto == attr.proto
