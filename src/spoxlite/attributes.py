"""Attributes: each is named once and encoded once.

An attribute is a snapshot of the value that it was given. Pass a ready one to any
number of operators, under any name, and they all share its encoded payload.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any, ClassVar, Self

import onnx
from onnx import AttributeProto

from spoxlite._payloads import fields, wire
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData, decoded
from spoxlite._types.dtypes import DTYPE_OF_CODE
from spoxlite._types.protos import from_proto
from spoxlite._types.recent import Recent
from spoxlite._types.shared import Shared
from spoxlite._types.text import checked_text, shorten
from spoxlite.errors import BadTypeError, SpoxliteError

__all__ = [
    "Attr",
    "AttrDtype",
    "AttrFloat32",
    "AttrFloat32s",
    "AttrGraph",
    "AttrGraphs",
    "AttrInt64",
    "AttrInt64s",
    "AttrRef",
    "AttrSparseTensor",
    "AttrSparseTensors",
    "AttrString",
    "AttrStrings",
    "AttrTensor",
    "AttrTensors",
    "AttrType",
    "AttrTypes",
]

# Graphs repeat a few small attributes, such as axis=0, thousands of times.
_RECENT: Recent[Any] = Recent()
_PROTO_LOCK = threading.Lock()


def _calling_operator() -> str:
    """The start of an error's message, if a generated operator function is making the Attr."""
    frame = sys._getframe(1)
    while frame.f_globals is globals() and frame.f_back is not None:
        frame = frame.f_back
    if not frame.f_globals.get("__name__", "").startswith("spoxlite.opset."):
        return ""
    # Function `leaky_relu` has its operator beside it, as `_LEAKY_RELU`.
    return f"{frame.f_globals['_' + frame.f_code.co_name.rstrip('_').upper()].name}: "


class Attr(Shared):
    """A name and an immutable payload. Construct one of the kinds as `Kind(value, name)`."""

    # `_key` is the whole encoded attribute if that is small, and otherwise None.
    __slots__ = ("_key", "_name", "_payload", "_proto")
    _key: bytes | None
    _name: str
    _payload: Any
    _proto: AttributeProto | None

    _kind: AttributeProto.AttributeType = AttributeProto.UNDEFINED
    _is_list: ClassVar[bool] = False
    _read: ClassVar[Callable[[Any, str], Records | TensorData]]

    def __new__(cls, value: Any, name: str) -> Self:
        form = type(value)
        recent: Any = None
        if form is int or form is float or (form is str and len(value) < 64):
            # Zero equals -0.0, but its text does not.
            recent = (cls, name, form, value or repr(value))
        elif (form is list or form is tuple) and cls is AttrInt64s and len(value) <= 8:
            recent = (cls, name, *value)
        elif form is TensorData and value.nbytes <= wire.LARGE:
            recent = (cls, name, value)
        try:
            return _RECENT[recent]  # type: ignore[no-any-return]
        except KeyError:
            pass
        except (TypeError, ValueError):
            recent = None
        if not cls._kind:
            raise BadTypeError("Construct one of Attr's kinds, such as AttrInt64.")
        name = checked_text(name, "An attribute's name")
        if isinstance(value, Attr):
            if value._kind != cls._kind:
                kind = CLASS_OF_KIND[value._kind].__name__
                raise BadTypeError(f"{name} takes an {cls.__name__}, not an {kind}.")
            return value._named(name)  # type: ignore[return-value]
        try:
            made = cls._of(cls._read(value, name), name)
        except SpoxliteError as error:
            raise type(error)(f"{_calling_operator()}{error}") from None
        if recent is not None:
            _RECENT.keep(recent, made)
        return made

    @classmethod
    def maybe(cls, value: Any, name: str) -> Self | None:
        """The attribute, or None if `value` is None."""
        return None if value is None else cls(value, name)

    @classmethod
    def _of(cls, payload: Any, name: str) -> Self:
        made = object.__new__(cls)
        made._name, made._payload, made._proto = name, payload, None
        made._key = None if made._is_large else wire.joined(made._pieces())
        return made

    def _named(self, name: str) -> Attr:
        """The same payload under `name`."""
        return self if name == self._name else self._of(self._payload, name)

    def _resolved(self) -> Attr | None:
        """The attribute that holds the value. Only a reference is not its own."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._payload, self._name)

    @property
    def _is_large(self) -> bool:
        return bool(self._payload.nbytes > wire.LARGE)

    @property
    def name(self) -> str:
        return self._name

    @property
    def value(self) -> Any:
        """The stored value, decoded at each use. A list comes back as a tuple."""
        entries = tuple(map(self._entry, self._payload.decode()))
        return entries if self._is_list else entries[0]

    @staticmethod
    def _entry(entry: Any) -> Any:
        return entry

    @property
    def proto(self) -> AttributeProto:
        """The cached AttributeProto, made on first use. Do not change it."""
        if self._proto is None:
            with _PROTO_LOCK:
                if self._proto is None:
                    self._proto = self._make_proto()
        return self._proto

    def _make_proto(self) -> AttributeProto:
        if not self._is_large:
            return AttributeProto.FromString(self._key or wire.joined(self._pieces()))
        proto = AttributeProto(name=self._name, type=self._kind)
        self._payload.fill(proto)
        return proto

    def _pieces(self) -> wire.Pieces:
        """The encoded AttributeProto."""
        return self._around(self._payload.pieces())

    def _around(self, body: wire.Pieces) -> wire.Pieces:
        name = wire.text(AttributeProto.NAME_FIELD_NUMBER, self._name)
        kind = wire.integer(AttributeProto.TYPE_FIELD_NUMBER, self._kind)
        # Protobuf writes fields in the order of their numbers, and these come after `type`.
        if self._kind in (AttributeProto.SPARSE_TENSOR, AttributeProto.SPARSE_TENSORS):
            return [name, kind, *body]
        return [name, *body, kind]

    def _describe(self) -> str:
        if self._is_large or self._kind in _MESSAGE_KINDS:
            count = f"{self._payload.count:,} entries, " if self._is_list else ""
            return f"<{count}{self._payload.nbytes:,} bytes>"
        return shorten(repr(self.value))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._describe()}, {shorten(self._name)!r})"


_MESSAGE_KINDS = (
    AttributeProto.GRAPH,
    AttributeProto.GRAPHS,
    AttributeProto.SPARSE_TENSOR,
    AttributeProto.SPARSE_TENSORS,
    AttributeProto.TENSORS,
)


class AttrFloat32(Attr):
    """A float. It may round to float32, but not overflow."""

    __slots__ = ()
    _kind, _read = AttributeProto.FLOAT, fields.read_float


class AttrInt64(Attr):
    """An int."""

    __slots__ = ()
    _kind, _read = AttributeProto.INT, fields.read_int


class AttrDtype(Attr):
    """An element type, given as a NumPy dtype or as ONNX's integer."""

    __slots__ = ()
    _kind, _read = AttributeProto.INT, fields.read_dtype
    _entry = staticmethod(DTYPE_OF_CODE.get)  # type: ignore[assignment]


class AttrString(Attr):
    """A str, or bytes that are stored as they are."""

    __slots__ = ()
    _kind, _read = AttributeProto.STRING, fields.read_string
    _entry = staticmethod(decoded)


class AttrFloat32s(Attr):
    """A list or column of floats."""

    __slots__ = ()
    _kind, _read, _is_list = AttributeProto.FLOATS, fields.read_floats, True


class AttrInt64s(Attr):
    """A list or column of ints."""

    __slots__ = ()
    _kind, _read, _is_list = AttributeProto.INTS, fields.read_ints, True


class AttrStrings(Attr):
    """A list or column of strings."""

    __slots__ = ()
    _kind, _read, _is_list = AttributeProto.STRINGS, fields.read_strings, True
    _entry = staticmethod(decoded)


class AttrTensor(Attr):
    """An array, a column, a nested list or a scalar."""

    __slots__ = ()
    _kind, _read = AttributeProto.TENSOR, to_tensor

    @property
    def value(self) -> Any:
        """The stored tensor, as a read-only array."""
        return self._payload.array()

    def _pieces(self, external: bytes | None = None) -> wire.Pieces:
        tensor = self._payload.pieces(external=external)
        return self._around(wire.nested(AttributeProto.T_FIELD_NUMBER, tensor))

    def _make_proto(self) -> AttributeProto:
        proto = AttributeProto(name=self._name, type=self._kind)
        self._payload.fill(proto.t)
        return proto

    def _describe(self) -> str:
        return f"<{self._payload.type}, {self._payload.nbytes:,} bytes>"


class AttrTensors(Attr):
    """A list of tensors."""

    __slots__ = ()
    _kind, _is_list = AttributeProto.TENSORS, True
    _read = fields.message_reader("tensors", fields.tensor_message, repeated=True)
    _entry = staticmethod(onnx.numpy_helper.to_array)  # type: ignore[assignment]


class AttrType(Attr):
    """A Type."""

    __slots__ = ()
    _kind = AttributeProto.TYPE_PROTO
    _read = fields.message_reader("tp", fields.type_message, repeated=False)
    _entry = staticmethod(from_proto)  # type: ignore[assignment]


class AttrTypes(Attr):
    """A list of Types."""

    __slots__ = ()
    _kind, _is_list = AttributeProto.TYPE_PROTOS, True
    _read = fields.message_reader("type_protos", fields.type_message, repeated=True)
    _entry = staticmethod(from_proto)  # type: ignore[assignment]


class AttrSparseTensor(Attr):
    """An onnx.SparseTensorProto or a SciPy sparse array."""

    __slots__ = ()
    _kind, _read = AttributeProto.SPARSE_TENSOR, fields.read_sparse


class AttrSparseTensors(Attr):
    """A list of sparse tensors."""

    __slots__ = ()
    _kind, _is_list = AttributeProto.SPARSE_TENSORS, True
    _read = fields.message_reader("sparse_tensors", fields.sparse_message, repeated=True)


class AttrGraph(Attr):
    """A finished onnx.GraphProto for a custom operator, stored as it is."""

    __slots__ = ()
    _kind = AttributeProto.GRAPH
    _read = fields.message_reader("g", fields.graph_message, repeated=False)


class AttrGraphs(Attr):
    """A list of finished onnx.GraphProtos."""

    __slots__ = ()
    _kind, _is_list = AttributeProto.GRAPHS, True
    _read = fields.message_reader("graphs", fields.graph_message, repeated=True)


CLASS_OF_KIND: dict[int, type[Attr]] = {
    kind._kind: kind for kind in Attr.__subclasses__() if kind is not AttrDtype
}


class AttrRef(Attr):
    """Attribute `name` of an operator in a function, which takes the function's `value`.

    `value` is the function's attribute as one call gives it. Its name goes into the
    proto's `ref_attr_name`, and its contents serve type inference for that call.
    """

    __slots__ = ("_kind", "_parameter")
    _parameter: str

    def __new__(cls, value: Attr, name: str) -> Self:
        if not isinstance(value, Attr):
            raise BadTypeError("An AttrRef refers to an Attr, named as the function's parameter.")
        name = checked_text(name, "An attribute's name")
        return cls._to(value._name, value._kind, value._resolved(), name)

    @classmethod
    def _to(cls, parameter: str, kind: Any, given: Attr | None, name: str) -> Self:
        made = object.__new__(cls)
        made._parameter, made._kind, made._payload, made._name = parameter, kind, given, name
        made._key = made._proto = None
        return made

    def _named(self, name: str) -> Attr:
        return self._to(self._parameter, self._kind, self._payload, name)

    def _resolved(self) -> Attr | None:
        return None if self._payload is None else self._payload._named(self._name)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._to, (self._parameter, self._kind, self._payload, self._name)

    @property
    def _is_large(self) -> bool:
        return False

    @property
    def value(self) -> Any:
        """The value in the call that is being traced, or None if that call gives none."""
        return None if self._payload is None else self._payload.value

    def _pieces(self) -> wire.Pieces:
        reference = wire.text(AttributeProto.REF_ATTR_NAME_FIELD_NUMBER, self._parameter)
        return [*self._around([]), reference]

    def _describe(self) -> str:
        return f"@{shorten(self._parameter)}"

    def __bool__(self) -> bool:
        raise BadTypeError(
            f"{self._parameter} is an attribute of a function, so Python cannot test it. "
            "Pass it to an operator."
        )

    def __eq__(self, other: object) -> bool:
        # `if mode == "a"` in a body would otherwise be silently false.
        return self is other if other is None or isinstance(other, Attr) else bool(self)

    __hash__ = Attr.__hash__
