"""All that later layers may ask of an Attr beyond its name, value and proto.

These are functions, since a member without an underscore would be public for ever.
None of them reads a large payload, except `identity_of` and `types_within`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

from spoxlite._attributes import attr_kinds
from spoxlite._attributes.attr_kinds import Kind
from spoxlite._attributes.classes import Attr, AttrRef
from spoxlite._payloads import wire
from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.dtypes import DTYPE_OF_CODE, DType
from spoxlite._types.kinds import Type, tensor
from spoxlite._types.protos import from_proto


def kind_of(attr: Attr | type[Attr]) -> Kind:
    """The row of the table of kinds."""
    return attr._kind


def payload_of(attr: Attr) -> Records | TensorData:
    """The contents. Those of a reference are empty."""
    return attr._payload


def tensor_of(attr: Attr) -> TensorData:
    """The contents of an AttrTensor."""
    assert isinstance(attr._payload, TensorData)
    return attr._payload


def records_of(attr: Attr) -> Records:
    """The contents of any kind but AttrTensor."""
    assert isinstance(attr._payload, Records)
    return attr._payload


def is_large(attr: Attr) -> bool:
    """Whether the payload is over 1 KiB, so that only its type and length may be read."""
    return attr._payload.nbytes > wire.LARGE


def length_of(attr: Attr) -> int:
    """How many entries a list or a tensor has."""
    payload = attr._payload
    return payload.size if isinstance(payload, TensorData) else payload.count


def dtype_of(attr: Attr) -> DType:
    """The dtype of a tensor, or of plain numbers or strings."""
    if isinstance(attr._payload, TensorData):
        return attr._payload.dtype
    assert attr._kind.dtype is not None
    return attr._kind.dtype


def types_within(attr: Attr) -> list[Type]:
    """The types that an attribute brings into a model: those of its tensors, or its own Types."""
    payload, kind = attr._payload, attr._kind
    if isinstance(payload, TensorData):
        return [payload.type]
    if kind in (attr_kinds.TYPE, attr_kinds.TYPES):
        return list(filter(None, map(from_proto, payload.decode())))
    if kind in (attr_kinds.TENSORS, attr_kinds.SPARSE, attr_kinds.SPARSES):
        dense = [
            entry if kind is attr_kinds.TENSORS else entry.values for entry in payload.decode()
        ]
        codes = {proto.data_type for proto in dense} & DTYPE_OF_CODE.keys()
        return [tensor(DTYPE_OF_CODE[code], None) for code in codes]
    return []


def small_encoding(attr: Attr) -> bytes | None:
    """The whole encoded AttributeProto, or None if it is large or a reference."""
    return attr._encoded


def pieces_of(attr: Attr, external: wire.Pieces | None = None) -> wire.Pieces:
    """The encoded AttributeProto. `external` holds the fields that stand in for a tensor's data."""
    return attr._pieces(external)


def identity_of(attr: Attr) -> Hashable:
    """A key that is equal for attributes of equal contents."""
    if is_large(attr):
        return attr._payload.digest
    return attr._encoded or wire.joined(attr._pieces())


def describe(attr: Attr) -> str:
    """The value in a few words, however large it is."""
    return attr._describe()


def from_payload(cls: type[Attr], payload: Records | TensorData, name: str) -> Attr:
    """An attribute around contents that are checked and encoded already."""
    return cls._of(payload, name)


def renamed(attr: Attr, name: str) -> Attr:
    """The same payload under `name`."""
    return attr._named(name)


def reference_to(parameter: str, cls: type[Attr], given: Attr | None) -> AttrRef:
    """A function's attribute as its body gets it. `given` is its value in this call."""
    return AttrRef._to(parameter, cls._kind.code, given, parameter)


def rebound(attr: Attr, given: Mapping[str, Attr]) -> Attr:
    """The attribute itself, or a reference as it stands in a call with these attributes."""
    if not isinstance(attr, AttrRef):
        return attr
    return AttrRef._to(attr._parameter, attr._kind.code, given.get(attr._parameter), attr._name)


def referent_of(reference: AttrRef) -> tuple[str, Attr | None]:
    """The name of the function's attribute, and its value in this call."""
    return reference._parameter, reference._given


def resolved(attr: Attr) -> Attr | None:
    """The attribute itself, or for a reference its value in this call, if it has one."""
    if not isinstance(attr, AttrRef):
        return attr
    return None if attr._given is None else attr._given._named(attr._name)


def resolved_by_name(attrs: Iterable[Attr]) -> dict[str, Attr]:
    """The attributes that have a value in this call."""
    by_name = {}
    for attr in attrs:
        if (found := resolved(attr)) is not None:
            by_name[attr._name] = found
    return by_name
