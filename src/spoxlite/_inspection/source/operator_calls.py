"""The call of an operator's function, with literals where they fit and no needless keyword."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from spoxlite import Node, Var
from spoxlite._inspection.source.ordering import essential, is_literal
from spoxlite._inspection.source.preamble import is_standard
from spoxlite._inspection.source.side_file import SideFile
from spoxlite._inspection.source.snippets import Code, called, listed, written
from spoxlite._inspection.source.spelling import (
    LARGE,
    Entries,
    Unspellable,
    attribute_value,
    holds,
    nested,
    spelled,
)
from spoxlite._inspection.source.variables import Listing
from spoxlite.attributes import Attr, AttrDtype, AttrInt64, AttrInt64s
from spoxlite.errors import BadValueError, SpoxliteError


@lru_cache(maxsize=1024)
def _parameters_of(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def operator_call(
    listing: Listing, callee: Code, node: Node, subgraphs: Mapping[str, Code]
) -> Code:
    """The call that makes the node. A short constant stands bare if it then gets its own dtype."""
    parameters = _parameters_of(callee.value)
    keywords = _keywords(parameters, node, listing) | dict(subgraphs)
    if "output_types" in parameters:
        keywords["output_types"] = spelled([var.type for var in node.outputs])
    if "outputs_count" in parameters and "num_outputs" not in keywords:
        sizes = node.inputs[1] if len(node.inputs) > 1 else None
        if sizes is None or listing.operand(sizes).value.shape != (len(node.outputs),):
            keywords["outputs_count"] = spelled(len(node.outputs))
    if lacking := [n for n, p in parameters.items() if _is_required(p) and n not in keywords]:
        raise BadValueError(f"It lacks the attribute {lacking[0]}.")

    def call(bare: Mapping[int, Entries]) -> Code:
        operands = [
            spelled(None)
            if var is None
            else nested(bare[at])
            if at in bare
            else listing.operand(var)
            for at, var in enumerate(node.inputs)
        ]
        return called(callee, *_positional(parameters, operands), **keywords)

    inputs = {at: essential(var) for at, var in enumerate(node.inputs) if var is not None}
    bare = {at: v.value for at, v in inputs.items() if v not in listing.codes and is_literal(v)}
    if subgraphs:
        # A callback is too dear to try twice. A Loop's count and condition have but one dtype.
        return call({at: bare[at] for at in (0, 1) if at in bare and node.op_type == "Loop"})
    with suppress(SpoxliteError):
        while bare:
            code = call(bare)
            made: Any = code.value if isinstance(code.value, Var) else code.value[0]
            wrong = [at for at, array in bare.items() if not holds(made.node.inputs[at], array)]
            if not wrong:
                return code
            # The others may follow this one's dtype.
            del bare[wrong[0]]
    return call({})


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.kind is parameter.KEYWORD_ONLY and parameter.default is parameter.empty


def _positional(parameters: Mapping[str, inspect.Parameter], operands: list[Code]) -> list[Code]:
    formals = [each for each in parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
    if formals and str(formals[-1].annotation).startswith("Sequence["):
        fixed = len(formals) - 1
        operands = operands + [spelled(None)] * (fixed - len(operands))
        is_left_out = len(operands) == fixed and formals[-1].default == ()
        return operands if is_left_out else [*operands[:fixed], listed(operands[fixed:])]
    required = sum(each.default is each.empty for each in formals)
    while formals and len(operands) > required and operands[-1].value is None:
        operands = operands[:-1]
    if formals and len(operands) > len(formals):
        raise BadValueError(f"It has {len(operands)} inputs, and takes {len(formals)}.")
    return operands + [spelled(None)] * (required - len(operands))


def _keywords(
    parameters: Mapping[str, inspect.Parameter], node: Node, listing: Listing
) -> dict[str, Code]:
    is_custom = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    known = {name: each for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY}
    keywords, side = {}, listing.preamble.side
    for name, attr in listing.attributes(node).items():
        if not is_custom and name not in known:
            # A standard node is loaded with another attribute only if runtimes pass over it.
            if not is_standard(node):
                raise BadValueError(f"It has the unknown attribute {name!r}.")
        elif isinstance(attr, Code):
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
