"""The operators of ai.onnx.ml."""

from __future__ import annotations

from typing import NamedTuple

from spoxlite._attributes import face
from spoxlite._attributes.classes import Attr, AttrFloat32s, AttrInt64s, AttrStrings
from spoxlite._lowering.conversions.draft import Draft, refuse_unless
from spoxlite._lowering.conversions.steps import down, refused, unchanged, up
from spoxlite._ops.domains import ML
from spoxlite._types.dtypes import FLOAT32, INT64, STRING

_TREES = ("TreeEnsembleClassifier", "TreeEnsembleRegressor")
down(3, *_TREES, domain=ML)(unchanged)
up(5, *_TREES, domain=ML)(refused("the operator is deprecated there"))


@up(3, *_TREES, domain=ML)
def _one_sample_as_a_row(draft: Draft) -> None:
    if draft.rank(0) == 1:
        draft.set_input(0, draft.emit("Unsqueeze", draft.input(0), [0]))


# LabelEncoder


class _ListForm(NamedTuple):
    """How a column of one dtype is given without a tensor."""

    suffix: str
    attr_class: type[Attr]


_LIST_FORMS = {
    FLOAT32: _ListForm("float", AttrFloat32s),
    INT64: _ListForm("int64", AttrInt64s),
    STRING: _ListForm("string", AttrStrings),
}


@up(2, "LabelEncoder", domain=ML)
def _classes_to_table(draft: Draft) -> None:
    classes = draft.attrs.pop("classes_strings", AttrStrings([], "classes_strings"))
    texts, codes = ("values", "keys") if draft.dtype(0) == INT64 else ("keys", "values")
    numbers = range(face.length_of(classes))
    if texts == "keys" and len(set(classes.value)) < len(numbers):
        # Of repeated classes, version 1 takes the last and version 2 the first.
        classes, numbers = AttrStrings(classes.value[::-1], classes.name), numbers[::-1]
    draft.set_attr(f"{texts}_strings", classes)
    draft.set_attr(f"{codes}_int64s", numbers)


def _has_nan_key(draft: Draft) -> bool:
    keys = draft.attrs.get("keys_floats")
    return keys is not None and face.records_of(keys).has_nan


@up(4, "LabelEncoder", domain=ML)
def _nan_keys_never_match(draft: Draft) -> None:
    if not _has_nan_key(draft):
        return
    dtype = draft.node.value().dtype
    default = draft.emit.constant(draft.attr(f"default_{_LIST_FORMS[dtype].suffix}"), dtype)
    is_nan = draft.emit("IsNaN", draft.input(0))
    draft.then(lambda y: draft.emit("Where", is_nan, default, y))


@down(4, "LabelEncoder", domain=ML)
def _table_as_lists(draft: Draft) -> None:
    for role in ("keys", "values", "default"):
        attr = draft.attrs.pop(f"{role}_tensor", None)
        if attr is None:
            continue
        data = face.tensor_of(attr)
        refuse_unless(data.dtype in _LIST_FORMS, f"{role} cannot be {data.dtype}")
        form = _LIST_FORMS[data.dtype]
        if role == "default":
            draft.set_attr(f"default_{form.suffix}", data.array().item())
        else:
            name = f"{role}_{form.suffix}s"
            draft.attrs[name] = form.attr_class(data.column(), name)
    refuse_unless(not _has_nan_key(draft), "a NaN key would never match")
