import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite._authoring.apply import apply
from spoxlite._ops.standard import standard_op
from spoxlite.errors import OpsetError
from tests.support import IS_RECORDED_RELEASE, arg, evaluate
from tools.opset_gen.modules import generate, generate_microsoft

FOLDER = Path(spoxlite.__file__).parent / "opset"
SPOX_FOLDER = Path(importlib.import_module("spox").__file__).parent / "opset"
SPOX_MODULES = sorted(
    ".".join(path.relative_to(SPOX_FOLDER).with_suffix("").parts)
    for path in SPOX_FOLDER.rglob("v*.py")
)


@pytest.mark.skipif(
    not (FOLDER / f"ai/onnx/v{onnx.defs.onnx_opset_version()}.py").exists()
    or (FOLDER / f"ai/onnx/v{onnx.defs.onnx_opset_version() + 1}.py").exists(),
    reason="the modules come from another release of onnx",
)
def test_regenerating_changes_nothing():
    _assert_is_on_disk(generate(), [FOLDER / "__init__.py", *(FOLDER / "ai").rglob("*.py")])


@pytest.mark.skipif(not IS_RECORDED_RELEASE, reason="it comes from another release of onnxruntime")
def test_regenerating_onnxruntimes_operators_changes_nothing():
    paths = [FOLDER.parent / "_ops/microsoft.json", *(FOLDER / "com").rglob("*.py")]
    _assert_is_on_disk(generate_microsoft(), paths)


def _assert_is_on_disk(generated, paths):
    files = {path.relative_to(FOLDER.parent).as_posix(): path for path in paths}
    assert files.keys() == generated.keys()
    assert [name for name in files if files[name].read_text("utf-8") != generated[name]] == []


@pytest.mark.parametrize(
    "name", ["ai.onnx.v17", "ai.onnx.v29", "ai.onnx.ml.v5", "com.microsoft.v1"]
)
def test_each_docstring_starts_with_a_line_of_its_own(name):
    module = importlib.import_module(f"spoxlite.opset.{name}")
    first_lines = [getattr(module, function).__doc__.splitlines()[0] for function in module.__all__]
    assert len(set(first_lines)) == len(first_lines)
    assert [line for line in first_lines if ", since " in line or not line.endswith(".")] == []


def _differences(theirs, ours):
    theirs, ours = (inspect.signature(function).parameters for function in (theirs, ours))
    if [name for name in ours if name in theirs] != list(theirs):
        yield f"parameters {list(theirs)} are {list(ours)}"
        return
    for name, mine in ours.items():
        other = theirs.get(name)
        if other is None:
            if mine.kind != mine.KEYWORD_ONLY or mine.default is mine.empty:
                yield f"{name} is added, and is no optional keyword"
        elif mine.kind != other.kind or other.default not in (other.empty, mine.default):
            yield f"{other} is {mine}"


@pytest.mark.parametrize("name", SPOX_MODULES)
def test_names_parameters_and_defaults_are_spoxs(name):
    theirs, ours = (
        importlib.import_module(f"{root}.opset.{name}") for root in ("spox", "spoxlite")
    )
    assert set(theirs.__all__) <= set(ours.__all__)
    differences = [
        f"{function}: {difference}"
        for function in theirs.__all__
        for difference in _differences(getattr(theirs, function), getattr(ours, function))
    ]
    assert differences == []
    assert set(ours.__all__) == set(theirs.__all__)


def test_each_attribute_is_constructed_with_its_name():
    calls = re.findall(
        r"Attr\w+(?:\.maybe)?\((\w+), \"(\w+)\"\)",
        "".join(path.read_text("utf-8") for path in FOLDER.rglob("*.py")),
    )
    assert len(calls) > 500
    assert [call for call in calls if call[0] != call[1]] == []


def test_an_unchanged_operator_is_the_earlier_function():
    assert op.relu is importlib.import_module("spoxlite.opset.ai.onnx.v17").relu


@pytest.mark.parametrize("to", [np.int32, "int32", np.dtype("i4"), onnx.TensorProto.INT32])
def test_an_element_type_is_a_dtype_or_onnxs_integer(to):
    assert evaluate(op.cast(op.const(2.0), to=to)).dtype == np.int32


@pytest.mark.parametrize("name", ["Relu", "NotYetInvented"])
def test_an_operator_newer_than_the_installed_onnx_is_refused(name):
    future = standard_op(name, onnx.defs.onnx_opset_version() + 1)
    for operand in (arg(np.float32), 1.0):
        with pytest.raises(OpsetError, match="newer than the installed onnx"):
            apply(future, (operand,))
