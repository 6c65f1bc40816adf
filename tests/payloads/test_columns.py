"""Every form of a column gives the bytes of the plain list."""

import collections
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite._payloads.blocks import BLOCK
from spoxlite.attributes import AttrFloat32s, AttrInt64s, AttrStrings, AttrTensor
from spoxlite.errors import SpoxliteError
from tests.support import build, in_new_process

TEXT = ["", "NA", " x ", "nan", "é😀", "a\0b", "long" * 50, *map(str, range(BLOCK + 9))]
INTS = [-(2**63), 2**63 - 1, *range(BLOCK + 9)]
FLOATS = [-0.5, np.inf, *(i / 4 for i in range(BLOCK + 9))]


def _chunked(data):
    whole = pa.array(data)
    return pa.chunked_array([whole[:0], whole[:3], whole[:0], whole[3:]])


ANY_FORM = {
    "tuple": tuple,
    "generator": lambda data: (entry for entry in data),
    "deque": collections.deque,
    "dict keys": lambda data: dict.fromkeys(data).keys(),
    "dict values": lambda data: dict(enumerate(data)).values(),
    "numpy": np.array,
    "numpy strided": lambda data: np.repeat(np.array(data), 2)[::2],
    "numpy object": lambda data: np.array(data, object),
    "numpy masked": lambda data: np.ma.array(data, mask=False),
    "pandas": lambda data: pd.Series(data, index=range(len(data), 0, -1)),
    "pandas object": lambda data: pd.Series(data, dtype=object),
    "pandas Index": pd.Index,
    "pandas array": pd.array,
    "pandas categorical": lambda data: pd.Series(data, dtype="category"),
    "pandas CategoricalIndex": pd.CategoricalIndex,
    "pandas nullable": lambda data: pd.Series(pd.array(data)),
    "pandas Arrow": lambda data: pd.Series(pd.arrays.ArrowExtensionArray(_chunked(data))),
    "polars": pl.Series,
    "polars chunked": lambda data: pl.concat([pl.Series(data[:3]), pl.Series(data[3:])]),
    "Arrow": pa.array,
    "Arrow sliced": lambda data: pa.array(data[-3:] + data + data[:2])[3:-2],
    "Arrow chunked": _chunked,
    "Arrow dictionary": lambda data: pa.array(data[::-1] + data).dictionary_encode()[len(data) :],
    "Arrow chunked dictionary": lambda data: _chunked(data).dictionary_encode(),
}
TEXT_FORMS = {
    "numpy S": lambda data: np.array([string.encode() for string in data]),
    "numpy StringDType": lambda data: np.array(data, np.dtypes.StringDType()),
    "pandas python strings": lambda data: pd.Series(data, dtype="string[python]"),
    "polars Categorical": lambda data: pl.Series(data, dtype=pl.Categorical),
    "polars Enum": lambda data: pl.Series(data, dtype=pl.Enum(data[::-1])),
    "polars Binary": lambda data: pl.Series(data).cast(pl.Binary),
} | {
    f"Arrow {name}": lambda data, name=name: pa.array(["x", *data], getattr(pa, name)())[1:]
    for name in ("large_string", "string_view", "binary", "large_binary", "binary_view")
}
CASES = [
    pytest.param(kind, data, form, id=f"{kind.__name__}-{name}")
    for kind, data, forms in [
        (AttrStrings, TEXT, ANY_FORM | TEXT_FORMS),
        (AttrInt64s, INTS, ANY_FORM),
        (AttrFloat32s, FLOATS, ANY_FORM),
    ]
    for name, form in forms.items()
]


@pytest.mark.parametrize(("kind", "data", "form"), CASES)
def test_every_form_gives_the_bytes_of_the_plain_list(kind, data, form):
    def written(make):
        attrs = [kind(make(), "a"), AttrTensor(make(), "a")]
        model = build({}, {"c": op.const(make()), "w": spoxlite.initializer(make())})
        return [proto.SerializeToString() for proto in (model, *(attr.proto for attr in attrs))]

    is_same = written(lambda: form(data)) == written(lambda: data)
    assert is_same


@pytest.mark.parametrize("dtype", ["int8", "uint16", "uint64", "float32", "bool"])
@pytest.mark.parametrize(
    "form", [pd.Series, pd.array, pd.Categorical, pl.Series, pa.array, _chunked]
)
@pytest.mark.parametrize("count", [0, 5])
def test_a_column_keeps_its_dtype(form, dtype, count):
    array = np.arange(count).astype(dtype)
    value = op.const(form(array)).value
    assert (value.dtype, value.tolist()) == (array.dtype, array.tolist())


GAP = BLOCK + 2


@pytest.mark.parametrize(
    ("kind", "fill"), [(AttrStrings, "a"), (AttrInt64s, 1), (AttrFloat32s, 1.5)]
)
@pytest.mark.parametrize(
    "form",
    [
        lambda data: np.ma.array([data[0]] * len(data), mask=[entry is None for entry in data]),
        lambda data: np.array(data, object),
        lambda data: pd.Series(pd.array(data)),
        lambda data: pd.Series(pd.array(data)).astype(object),
        lambda data: pd.Series(data, dtype="category"),
        pl.Series,
        pa.array,
        _chunked,
        lambda data: pa.array(data).dictionary_encode(),
        lambda data: pa.array(data).dictionary_encode(null_encoding="encode"),
    ],
)
def test_a_gap_is_refused_with_its_position(kind, fill, form):
    for attr in (kind, AttrTensor):
        with pytest.raises(SpoxliteError, match=re.escape(f"table[{GAP}] is")):
            attr(form([fill] * GAP + [None, fill]), "table")


def test_a_gap_in_a_string_dtype_is_refused():
    with pytest.raises(SpoxliteError, match=r"table\[1\]"):
        AttrStrings(np.array(["a", None], np.dtypes.StringDType(na_object=None)), "table")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (pd.DataFrame({"a": [1]}), "DataFrame"),
        (pl.DataFrame({"a": [1]}), "DataFrame"),
        (pa.table({"a": [1]}), "Table"),
        (np.ones((2, 1)), "1-D"),
    ],
)
def test_a_table_is_not_a_column(table, words):
    with pytest.raises(SpoxliteError, match=f"keys .*{words}"):
        AttrInt64s(table, "keys")


def test_later_changes_to_a_column_change_nothing():
    array, series = np.arange(2000.0), pd.Series(np.arange(2000.0))
    constants = [op.const(column) for column in (array, pa.array(array), series)]
    array[0] = series.iloc[0] = 9
    assert [constant.value[0] for constant in constants] == [0, 0, 0]


def test_no_library_is_imported_for_other_data():
    found = in_new_process("""
        import sys, numpy, spoxlite, spoxlite.opset.ai.onnx.v21 as op
        spoxlite.build({}, {"a": op.const(["a"]), "b": op.const(numpy.arange(3)) + 1})
        print(sorted({"onnxruntime", "pandas", "polars", "pyarrow", "tqdm"} & sys.modules.keys()))
    """)
    assert found == "[]"


def test_polars_works_without_pyarrow():
    found = in_new_process("""
        import sys
        sys.modules["pyarrow"] = None
        import polars as pl, spoxlite.opset.ai.onnx.v21 as op
        for column in pl.Series(["b", ""]), pl.Series(["b", ""], dtype=pl.Categorical):
            print(op.const(column).value.tolist(), end="")
    """)
    assert found == "['b', '']" * 2


@pytest.mark.parametrize(
    "dense",
    [
        np.array([2**63 + 1, 0, 5], np.uint64),
        np.array([-(2**62) - 1, 0, 0]),
        np.float32([0.1, np.nan, 0]),
        np.array([True, False, False]),
    ],
)
def test_a_sparse_column_gives_what_the_dense_one_does(dense):
    data = np.tile(dense, BLOCK)
    for fill in (None, dense[0].item()):
        column = pd.Series(pd.arrays.SparseArray(data, fill_value=fill))
        np.testing.assert_array_equal(op.const(column).value, data, strict=True)
