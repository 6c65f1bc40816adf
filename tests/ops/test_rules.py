import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Tensor
from spoxlite._authoring.apply import apply
from spoxlite._inference.shape_rules import SHAPES
from spoxlite._inference.type_rules import TYPES
from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.signature import Formal, Signature
from spoxlite._ops.standard import versions_of
from spoxlite._reading.retired import RETIRED
from spoxlite._reading.workarounds import OWN_STANDARD_OPERATORS
from spoxlite.errors import InferenceError
from tests.support import arg, evaluate, needs_recent, parse
from tools.rules import all_tables, rules_for

f32 = np.float32
MICROSOFT = "com.microsoft"


def test_a_rule_is_found_by_domain_name_and_version():
    table = RuleTable("test")
    table.add("old", "A", "B", before=11)
    table.add("new", "A", since=11)
    table.add("theirs", "A", domain="other")
    asked = [("A", "", 10), ("A", "", 11), ("B", "", 11), ("A", "other", 3), ("B", "other", 3)]
    assert [table.find(Op(*each)) for each in asked] == ["old", "new", None, "theirs", None]


@needs_recent("some operators are missing")
def test_every_rule_has_an_operator_that_exists():
    for table in all_tables():
        for (domain, name, versions), _ in (
            () if table in (RETIRED, OWN_STANDARD_OPERATORS) else table
        ):
            if domain in ("", "ai.onnx.ml") and not OWN_STANDARD_OPERATORS.find(
                Op(name, domain, 1)
            ):
                found = [each for each in versions_of(name, domain) if each.version in versions]
                assert found, (table.purpose, name, versions)


def test_one_command_lists_what_is_known_of_an_operator():
    text = "\n".join(rules_for("Resize"))
    for place in ("shape_rules.py", "images.py", "nearest_mode"):
        assert place in text


@pytest.fixture
def own_tables(monkeypatch):
    """Rules that a test adds are gone afterwards."""
    for table in (SHAPES, TYPES):
        monkeypatch.setattr(table, "_rules", {k: list(v) for k, v in table._rules.items()})


def test_one_rule_gives_types_to_an_operator_of_another_domain(own_tables):
    model = parse(
        '<ir_version: 8, opset_import: ["": 17, "com.example": 1]>'
        "g (float[N] x) => (float[?] y) { y = com.example.Double(x) }"
    )
    x = arg(f32, "rows")
    assert spoxlite.inline(model)(x)["y"].shape == (None,)
    TYPES.add(lambda call: [call.type(0)], "Double", domain="com.example")
    assert spoxlite.inline(model)(x)["y"].shape == ("rows",)


def test_a_signature_need_not_come_from_onnx(own_tables):
    floats = frozenset(["tensor(float)"])
    signature = Signature((Formal("X", floats, "T"),), (Formal("Y", floats, "T"),), min_inputs=1)
    gelu = Op("Gelu", MICROSOFT, 1, signature)
    SHAPES.add(lambda call, index, shape: call.shape("X"), "Gelu", domain=MICROSOFT)
    (y,) = apply(gelu, ([0, 10],))
    assert y.type == Tensor(f32, (2,))
    assert evaluate(y).tolist() == [0, 10]
    with pytest.raises(InferenceError, match=r"Gelu: X cannot be tensor\(int64\)"):
        apply(gelu, (op.const(1),))


@pytest.mark.parametrize("name", ["Split", "SplitToSequence", "OneHot"])
def test_a_custom_operator_takes_no_rule_of_its_standard_namesake(name, tmp_path):
    x, weight = arg(f32, 1), spoxlite.initializer(np.ones(10**4, f32))
    y = spoxlite.custom_op(name, domain="demo", output_types=x.type)(weight, weight, x)
    spoxlite.export({"x": x}, {"y": y}, tmp_path / "m.onnx", external_data=True)
    assert (tmp_path / "m.onnx").stat().st_size < 1000


def test_ported_code_that_reads_spoxs_private_value_fails():
    assert not hasattr(op.const(1), "_value")
