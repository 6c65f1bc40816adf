"""Lengths in the default of an input, which cannot follow, since a caller may give others."""

from __future__ import annotations

from collections.abc import Iterator

from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._graph.walk import PassOver, walk
from spoxlite._inference.entries import constant_info
from spoxlite._ops.operators import ARGUMENT
from spoxlite._passes.resizing.moving_axes import dims_of
from spoxlite._passes.resizing.sites import FOLLOW, Site
from spoxlite._types import sizes


def _is_no_length(node: NodeRecord) -> bool:
    return node.op.is_a("Shape") or node.op.is_a("Size") or len(dims_of(node.value())) > 1


def _defaults(site: Site) -> Iterator[tuple[Value, tuple[float, ...]]]:
    """The inputs that the operands behind the first come from, each with its default."""
    unknown = [value for value in site.inputs[1:] if value and value.info.constant is None]
    for node in walk(unknown, PassOver(_is_no_length)) if site.moving() else ():
        if node.op is ARGUMENT and node.default is not None:
            yield node.value(), constant_info(node.default).constant or ()


def _refuse(site: Site, value: Value, default: tuple[float, ...]) -> None:
    what = f"the input {value.given_name!r}" if value.given_name else "an input"
    site.refuse(
        f"reads {what}, whose default {list(default)} cannot follow "
        f"{next(iter(site.moving().values()))}. Substitute a constant for it first."
    )


@FOLLOW.rule("Reshape")
def _reshape(site: Site) -> None:
    for value, default in _defaults(site):
        is_direct = value.node is site.operand(1).node and site.moving().keys() == {0}
        rest = sizes.product(map(sizes.of_dim, site.dims(0)[1:]))
        keeps = default[:1] == (0,) and not site.call.attr("allowzero")
        infers = default[:1] == (-1,) and sizes.product(map(int, default[1:])) == rest
        if not (is_direct and (keeps or infers)):
            _refuse(site, value, default)


@FOLLOW.rule("Expand", "Resize", "Slice", "Split", "TopK")
def _other_lengths(site: Site) -> None:
    olds = {axis.old for axis in site.moving().values()} - {0, 1}
    for value, default in _defaults(site):
        if olds & {*default} or (site.node.op.is_a("Split") and sum(default) in olds):
            _refuse(site, value, default)
