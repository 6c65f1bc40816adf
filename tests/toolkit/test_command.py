import os
import subprocess
import sys

import numpy as np
import pytest

import spoxlite
from spoxlite.__main__ import main
from tests.models.test_diff import layers


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layers(30).export("a.onnx")
    layers(30, prefix="é", weight=lambda number: number + 1 + (number == 3)).export("b.onnx")


def test_summary_and_draw_print_what_the_functions_give(capsys):
    model = spoxlite.load("a.onnx")
    for arguments, expected in [
        (["summary"], spoxlite.summary(model)),
        (["summary", "--limit", "0"], spoxlite.summary(model, limit=None)),
        (["draw", "--limit", "3"], spoxlite.draw(model, limit=3)),
    ]:
        assert main([*arguments, "a.onnx"]) == 0
        assert capsys.readouterr().out == expected + "\n"


def test_a_summary_of_a_model_has_names_and_digests():
    a, b = (spoxlite.summary(spoxlite.load(path), limit=None) for path in ("a.onnx", "b.onnx"))
    assert len(a.splitlines()) == 1 + 121 + 1 and "# x" in a and "# a0/MatMul_0" in a
    digests = [
        [line.split("digest ")[1][:8] for line in s.splitlines() if "digest" in line]
        for s in (a, b)
    ]
    assert np.flatnonzero(np.not_equal(*digests)).tolist() == [3]
    assert "digest" not in spoxlite.summary(layers().outputs)


def test_diff_exits_as_diff_does(capsys):
    assert (main(["diff", "a.onnx", "a.onnx"]), capsys.readouterr().out) == (0, "")
    assert main(["diff", "a.onnx", "b.onnx"]) == 1
    assert "weight 'a3/w'" in capsys.readouterr().out


@pytest.mark.parametrize("contents", [None, b"", b"not a model\n", "half", "folder"])
@pytest.mark.parametrize("command", [["summary"], ["draw"], ["diff", "a.onnx"]])
def test_a_bad_file_gets_one_line(command, contents, capsys, tmp_path):
    if contents == "folder":
        os.mkdir("bad.onnx")
    elif contents is not None:
        half = (tmp_path / "a.onnx").read_bytes()[:999]
        (tmp_path / "bad.onnx").write_bytes(half if contents == "half" else contents)
    assert main([*command, "bad.onnx"]) == 2
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == err.count("bad.onnx") == 1


def test_the_module_runs_on_a_terminal_that_lacks_a_character():
    command = [sys.executable, "-m", "spoxlite", "diff", "b.onnx", "a.onnx"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (done.returncode, done.stderr) == (1, b"") and rb"\xe93/w" in done.stdout
