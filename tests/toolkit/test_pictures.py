import html
import re

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import draw, summary
from tests.support import arg

AWKWARD = ['a"b', "<b>x</b>", "end", "a --> b", "%%{init}%%", "`**x**`", "$$x$$", "#35;", "[é]😀"]


def branching():
    x = arg(str, "N")
    y = ml.label_encoder(x, keys_strings=map(str, range(10**5)), values_floats=range(10**5))
    return op.if_(y[0] > 0, then_branch=lambda: [op.sqrt(y)], else_branch=lambda: [y])[0]


def test_summary_lists_nodes_types_and_sizes():
    text = summary({"result": branching()})
    assert re.search(
        r"LabelEncoder\(%0, keys_strings=<100,000 entries, 672.7 KiB>.*float32\[N\]", text
    )
    assert re.search(r"If\(.*\n  then_branch -> %\d+\n    %\d+ = Sqrt", text)
    assert "result <- " in text


def test_draw_puts_a_subgraph_in_a_box():
    drawing = draw(branching())
    assert re.search(r'subgraph \w+\["then_branch"\]\n +\w+\["Sqrt.*\n +end', drawing)
    assert drawing._repr_markdown_() == f"```mermaid\n{drawing}\n```"


@pytest.mark.parametrize("show", [summary, draw])
def test_one_var_a_list_and_a_dict_are_taken(show):
    y = branching()
    assert show(y) == show([y]) == show({"output 0": y})
    with pytest.raises(TypeError, match="must be a Var"):
        show([1])


@pytest.mark.parametrize("show", [summary, draw])
def test_a_huge_graph_stays_short(show):
    chain = [arg(np.float32, *["n" * 999] * 9)]
    for _ in range(5000):
        chain.append(op.add(chain[-1], chain[0]))
    for outputs in (chain[-1], chain, op.sum(chain)):
        assert len(show(outputs)) < 15_000


@pytest.mark.parametrize("name", AWKWARD)
def test_names_stay_text_in_the_picture(name):
    with spoxlite.scope(name):
        y = op.neg(arg(np.float32, name))
    labels = re.findall(r'\["(.*)"\]', draw({name: y}))
    assert len(labels) == 3
    for label in labels:
        assert re.fullmatch(r"([\w ,./=?]|#\d+;|<br>|\[\w+\])*", label)
        assert name in html.unescape(re.sub(r"#(\d+);", r"&#\1;", label))
