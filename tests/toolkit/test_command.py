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


def _closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return open(writer, "wb")


def _full_disk():
    if not os.path.exists("/dev/full"):
        pytest.skip("this system has no device that is always full")
    return open("/dev/full", "wb")


def _status_and_errors(arguments, unbuffered="", stdout=None, stderr=subprocess.PIPE):
    command = [sys.executable, "-m", "spoxlite", *arguments.split()]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(command, stdout=stdout, stderr=stderr, env=environment, text=True)
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    "arguments, unbuffered",
    [("summary --limit 1 a.onnx", ""), ("diff a.onnx b.onnx", "1"), ("--version", "")],
)
def test_output_that_cannot_be_written_is_trouble(arguments, unbuffered):
    with _closed_pipe() as pipe:
        assert _status_and_errors(arguments, unbuffered, pipe) == (2, "")
    with _full_disk() as disk:
        status, errors = _status_and_errors(arguments, unbuffered, disk)
    assert (status, errors.count("\n")) == (2, 1) and "No space left" in errors


@pytest.mark.parametrize("arguments", ["diff a.onnx missing.onnx", "no-such-command"])
def test_an_error_that_cannot_be_told_is_still_trouble(arguments):
    with _closed_pipe() as pipe:
        assert _status_and_errors(arguments, stderr=pipe) == (2, None)


def test_a_stream_that_was_closed_from_the_start(monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert (main(["diff", "a.onnx", "a.onnx"]), main(["draw", "a.onnx"])) == (0, 2)
