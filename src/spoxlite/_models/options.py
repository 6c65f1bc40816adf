"""Checking the options that `build`, `export` and a Model take."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from collections.abc import Sequence as Seq
from typing import Any, TypedDict, TypeVar

from spoxlite._lowering.plan import Options
from spoxlite._lowering.targets import asked_ir_version, asked_opsets
from spoxlite._types.text import checked_text, show
from spoxlite.errors import BadTypeError, BadValueError


class BuildOptions(TypedDict, total=False):
    """The keywords of `build`."""

    drop_unused_inputs: bool
    opset: int | Mapping[str, int] | None
    ir_version: int | None
    name: str
    doc: str | None
    metadata: Mapping[str, str] | None
    source_lines: bool
    producer: tuple[str, str] | None
    model_version: int | None
    value_info: bool
    allow_unknown_ranks: bool
    output_list: Seq[str] | None


_Function = TypeVar("_Function", bound=Callable[..., object])


def listing_options(function: _Function) -> _Function:
    """Let `help` and `inspect` show each option in place of the function's `**options`."""
    signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    parameters = list(signature.parameters.values())[:-1]
    for name in BuildOptions.__annotations__:
        parameters.append(inspect.Parameter(name, keyword, default=getattr(Options(), name)))
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return function


def _checked_options(options: Options) -> Options:
    """The options as plain values that share nothing with the user's."""
    opsets = asked_opsets(options)
    return options._replace(
        opset=opsets if isinstance(options.opset, Mapping) else options.opset,
        ir_version=asked_ir_version(options.ir_version),
        name=checked_text(options.name, "name"),
        doc=None if options.doc is None else checked_text(options.doc, "doc", empty=True),
        metadata=_checked_metadata(options.metadata),
        source_lines=bool(options.source_lines),
        producer=_checked_producer(options.producer),
        model_version=_checked_model_version(options.model_version),
        output_list=_checked_output_list(options.output_list),
    )


def overridden(options: Options, changes: Mapping[str, Any]) -> Options:
    """The options with some changed. A domain that the new `opset` leaves out keeps its version."""
    for name in changes:
        if name not in BuildOptions.__annotations__:
            known = ", ".join(BuildOptions.__annotations__)
            raise BadTypeError(f"{show(name)} is no option. The options are {known}.")
    changed = options._replace(
        **changes, keeps_opset=options.keeps_opset and "opset" not in changes
    )
    if changes.get("opset") is not None and isinstance(options.opset, Mapping):
        changed = changed._replace(opset=asked_opsets(options) | asked_opsets(changed))
    return _checked_options(changed)


def _checked_metadata(metadata: object) -> dict[str, str]:
    if not isinstance(metadata, Mapping | None):
        raise BadTypeError(f"metadata must be a dict of strings, not {show(metadata)}.")
    checked = {}
    for key, text in (metadata or {}).items():
        key = checked_text(key, "A key of metadata")
        checked[key] = checked_text(text, f"metadata[{show(key)}]", empty=True)
    return checked


def _checked_producer(producer: object) -> tuple[str, str] | None:
    if producer is None:
        return None
    if not isinstance(producer, tuple | list) or len(producer) != 2:
        raise BadTypeError(f"producer must be a name and a version, not {show(producer)}.")
    name, version = (checked_text(text, "Each part of producer", empty=True) for text in producer)
    return name, version


def _checked_output_list(names: object) -> tuple[str, ...] | None:
    if names is None:
        return None
    if not isinstance(names, tuple | list):
        raise BadTypeError(f"output_list must be a list of names, not {show(names)}.")
    return tuple(checked_text(name, "Each name in output_list") for name in names)


def _checked_model_version(version: Any) -> int | None:
    if version is None:
        return None
    if isinstance(version, bool) or not hasattr(version, "__index__"):
        raise BadTypeError(f"model_version must be an int, not {show(version)}.")
    if not -(2**63) <= version < 2**63:
        raise BadValueError(f"model_version must fit in an int64, and {show(version)} does not.")
    return int(version)
