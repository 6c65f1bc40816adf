"""Attr, a subclass for each kind, and the reference to a function's attribute."""

from __future__ import annotations

import math
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, Self, cast

from onnx import AttributeProto

from spoxlite._attributes import attr_kinds
from spoxlite._attributes.attr_kinds import Kind
from spoxlite._payloads import wire
from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.kinds import key_of
from spoxlite._types.recent import Recent
from spoxlite._types.shared import Shared
from spoxlite._types.text import checked_text, shorten
from spoxlite.errors import BadTypeError

_NO_PAYLOAD = Records("i", (), 0)
_ONLY_INT = frozenset([int])
_PROTO_LOCK = threading.Lock()

# Graphs repeat a few small attributes, such as axis=0, thousands of times.
_RECENT: Recent[Attr] = Recent()
# What stands before and after a tensor's numbers depends on its name and type alone.
_FRAMES: Recent[tuple[bytes, bytes]] = Recent()


def _cache_key(cls: type[Attr], value: object, name: str) -> tuple[object, ...] | None:
    """The key of a small attribute in the cache, or None if the value is not cached."""
    if type(name) is not str:
        return None
    if type(value) is int or (type(value) is str and len(value) < 64):
        return cls, name, value
    if type(value) is float and not math.isnan(value):
        # Zero equals -0.0, but its text does not. The text of a NaN hides its sign.
        return cls, name, float, repr(value)
    if cls is AttrInt64s and (type(value) is list or type(value) is tuple) and len(value) <= 8:
        # 1.0, True and 1+0j equal 1, and not all of them are accepted.
        return (cls, name, tuple(value)) if _ONLY_INT.issuperset(map(type, value)) else None
    return None


def _means_its_keys(mapping: Mapping[object, object], cls: type[Attr], name: str) -> bool:
    """Whether the attribute is a list of keys, or could not hold the dict's values."""
    if re.match(r"keys_|cats_|class(es|labels)_|pool_|\w*vocab", name):
        return True
    return cls is AttrStrings and not any(isinstance(v, str | bytes) for v in mapping.values())


class Attr(Shared):
    """A name and an immutable payload. Construct one of the kinds as `Kind(value, name)`."""

    __slots__ = ("_encoded", "_name", "_payload", "_proto")
    _kind: Kind
    _name: str
    _payload: Records | TensorData
    _proto: AttributeProto | None
    _encoded: bytes | None
    """The whole AttributeProto, if it is small and no reference."""

    def __new__(cls, value: object, name: str) -> Self:
        key = _cache_key(cls, value, name)
        if (seen := _RECENT.get(key)) is not None:
            return seen  # type: ignore[return-value]
        if cls is Attr:
            raise BadTypeError("Construct one of Attr's kinds, such as AttrInt64.")
        name = checked_text(name, "An attribute's name")
        if isinstance(value, Attr):
            if value._kind.code != cls._kind.code:
                given = CLASS_OF_CODE[value._kind.code].__name__
                raise BadTypeError(f"{name} takes an {cls.__name__}, not an {given}.")
            return cast(Self, value._named(name))
        if isinstance(value, Mapping) and _means_its_keys(value, cls, name):
            value = value.keys()
        made = cls._of(cls._kind.read(value, name), name)
        if key is not None:
            _RECENT.keep(key, made)
        return made

    @classmethod
    def maybe(cls, value: object, name: str) -> Self | None:
        """The attribute, or None if `value` is None."""
        return None if value is None else cls(value, name)

    @property
    def name(self) -> str:
        """The name that the attribute has in its node."""
        return self._name

    @property
    def value(self) -> Any:
        """The stored value, decoded at each use. A list is a tuple, and a tensor is read-only."""
        if isinstance(self._payload, TensorData):
            return self._payload.array()
        entries = tuple(map(self._kind.decode, self._payload.decode()))
        return entries if self._kind.is_list else entries[0]

    @property
    def nbytes(self) -> int:
        """The bytes that the value takes in a file. None of them is read to tell."""
        return self._payload.nbytes

    @property
    def proto(self) -> AttributeProto:
        """The cached AttributeProto, made on first use. Do not change it."""
        if self._proto is None:
            with _PROTO_LOCK:
                if self._proto is None:
                    self._proto = self._make_proto()
        return self._proto

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._describe()}, {shorten(self._name)!r})"

    def __reduce__(self) -> tuple[Callable[..., Attr], tuple[object, ...]]:
        return self._of, (self._payload, self._name)

    @classmethod
    def _of(cls, payload: Records | TensorData, name: str) -> Self:
        made = object.__new__(cls)
        made._name = name
        made._payload = payload
        made._proto = None
        made._encoded = None if payload.nbytes > wire.LARGE else made._small_encoding()
        return made

    def _small_encoding(self) -> bytes:
        payload = self._payload
        if not isinstance(payload, TensorData) or isinstance(payload.source, Records):
            return wire.joined(self._pieces())
        key = self._name, key_of(payload.type)
        before, after = _FRAMES.get(key) or _FRAMES.keep(key, wire.around_stream(self._pieces()))
        return before + payload.raw() + after

    def _named(self, name: str) -> Attr:
        return self if name == self._name else self._of(self._payload, name)

    def _make_proto(self) -> AttributeProto:
        if self._payload.nbytes <= wire.LARGE:
            return AttributeProto.FromString(self._encoded or wire.joined(self._pieces()))
        proto = AttributeProto(name=self._name, type=self._kind.code)
        if isinstance(self._payload, TensorData):
            self._payload.fill(proto.t)
        else:
            self._payload.fill(proto)
        return proto

    def _pieces(self, external: wire.Pieces | None = None) -> wire.Pieces:
        if isinstance(self._payload, TensorData):
            tensor = self._payload.pieces(external=external)
            body = wire.nested(AttributeProto.T_FIELD_NUMBER, tensor)
        else:
            body = self._payload.pieces()
        name = wire.text(AttributeProto.NAME_FIELD_NUMBER, self._name)
        code = wire.integer(AttributeProto.TYPE_FIELD_NUMBER, self._kind.code)
        # Protobuf writes fields in the order of their numbers, and these come after `type`.
        if self._kind is attr_kinds.SPARSE or self._kind is attr_kinds.SPARSES:
            return [name, code, *body]
        return [name, *body, code]

    def _describe(self) -> str:
        payload = self._payload
        if isinstance(payload, TensorData):
            return f"<{payload.type}, {payload.nbytes:,} bytes>"
        is_plain = self._kind.dtype is not None or self._kind in (attr_kinds.TYPE, attr_kinds.TYPES)
        if is_plain and payload.nbytes <= wire.LARGE:
            return shorten(repr(self.value))
        count = f"{payload.count:,} entries, " if self._kind.is_list else ""
        return f"<{count}{payload.nbytes:,} bytes>"


class AttrString(Attr):
    """A str, or bytes that are stored as they are."""

    __slots__ = ()
    _kind = attr_kinds.STRING


class AttrStrings(Attr):
    """A list or column of strings."""

    __slots__ = ()
    _kind = attr_kinds.STRINGS


class AttrFloat32(Attr):
    """A float. It may round to float32, but not overflow."""

    __slots__ = ()
    _kind = attr_kinds.FLOAT


class AttrFloat32s(Attr):
    """A list or column of floats."""

    __slots__ = ()
    _kind = attr_kinds.FLOATS


class AttrInt64(Attr):
    """An int."""

    __slots__ = ()
    _kind = attr_kinds.INT


class AttrInt64s(Attr):
    """A list or column of ints."""

    __slots__ = ()
    _kind = attr_kinds.INTS


class AttrTensor(Attr):
    """An array, a column, a nested list or a scalar."""

    __slots__ = ()
    _kind = attr_kinds.TENSOR


class AttrTensors(Attr):
    """A list of tensors."""

    __slots__ = ()
    _kind = attr_kinds.TENSORS


class AttrType(Attr):
    """A Type."""

    __slots__ = ()
    _kind = attr_kinds.TYPE


class AttrTypes(Attr):
    """A list of Types."""

    __slots__ = ()
    _kind = attr_kinds.TYPES


class AttrSparseTensor(Attr):
    """An onnx.SparseTensorProto or a SciPy sparse array."""

    __slots__ = ()
    _kind = attr_kinds.SPARSE


class AttrSparseTensors(Attr):
    """A list of sparse tensors."""

    __slots__ = ()
    _kind = attr_kinds.SPARSES


class AttrGraph(Attr):
    """A finished onnx.GraphProto for a custom operator, stored as it is."""

    __slots__ = ()
    _kind = attr_kinds.GRAPH


class AttrGraphs(Attr):
    """A list of finished onnx.GraphProtos."""

    __slots__ = ()
    _kind = attr_kinds.GRAPHS


class AttrDtype(Attr):
    """An element type, given as a NumPy dtype or as ONNX's integer."""

    __slots__ = ()
    _kind = attr_kinds.DTYPE


CLASSES: tuple[type[Attr], ...] = tuple(Attr.__subclasses__())
"""In order of precedence: a list that mixes floats and ints is one of floats."""

CLASS_OF_CODE: dict[int, type[Attr]] = {
    cls._kind.code: cls for cls in CLASSES if cls is not AttrDtype
}


class AttrRef(Attr):
    """Attribute `name` of an operator in a function, which takes the function's `value`.

    `value` is the function's attribute as one call gives it. Its name goes into the
    proto's `ref_attr_name`, and its contents serve type inference for that call.
    """

    __slots__ = ("_given", "_kind", "_parameter")
    _given: Attr | None
    _parameter: str

    def __new__(cls, value: Attr, name: str) -> Self:
        if not isinstance(value, Attr):
            raise BadTypeError("An AttrRef refers to an Attr, named as the function's parameter.")
        name = checked_text(name, "An attribute's name")
        given = value._given if isinstance(value, AttrRef) else value
        return cls._to(value._name, value._kind.code, given, name)

    @classmethod
    def _to(cls, parameter: str, code: int, given: Attr | None, name: str) -> Self:
        made = object.__new__(cls)
        made._name = name
        made._kind = CLASS_OF_CODE[code]._kind
        made._parameter = parameter
        made._given = given
        made._payload = _NO_PAYLOAD
        made._encoded = None
        made._proto = None
        return made

    @property
    def value(self) -> Any:
        """The value in the call that is being traced, or None if that call gives none."""
        return None if self._given is None else self._given.value

    def __reduce__(self) -> tuple[Callable[..., Attr], tuple[object, ...]]:
        return self._to, (self._parameter, self._kind.code, self._given, self._name)

    def __bool__(self) -> NoReturn:
        raise BadTypeError(
            f"{self._parameter} is an attribute of a function, so Python cannot test it. "
            "Pass it to an operator."
        )

    def __eq__(self, other: object) -> bool:
        if other is None or isinstance(other, Attr):
            return self is other
        if hasattr(other, "unwrap_type"):
            # A Var, which compares elementwise.
            return NotImplemented
        # `if mode == "a"` in a body would otherwise be silently false.
        return bool(self)

    __hash__ = Attr.__hash__

    def _named(self, name: str) -> Attr:
        return self._to(self._parameter, self._kind.code, self._given, name)

    def _pieces(self, external: wire.Pieces | None = None) -> wire.Pieces:
        reference = wire.text(AttributeProto.REF_ATTR_NAME_FIELD_NUMBER, self._parameter)
        return [*super()._pieces(), reference]

    def _describe(self) -> str:
        return f"@{shorten(self._parameter)}"
