import io
import os
import runpy
import subprocess
import sys

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite.__main__ import main
from tests.models.test_diff import layers
from tests.support import arg, run_model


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


def one_row_model():
    x = arg(np.float32, 1, 2, 3)
    w = spoxlite.initializer(np.linspace(-1, 1, 2400).reshape(400, 6), np.float32)
    spoxlite.export({"x": x}, {"y": op.identity(op.reshape(x, [1, 6])) @ w.T}, "row.onnx")
    return w.value


def test_simplify_reshapes_simplifies_and_halves_a_file(capsys):
    weights, rows = one_row_model(), np.random.default_rng(0).random((5, 2, 3), np.float32)
    assert main(["simplify", "row.onnx", "out.onnx", "--shape", "x=batch, 2, 3", "--float16"]) == 0
    (found,) = run_model("out.onnx", x=rows)
    np.testing.assert_allclose(found, rows.reshape(5, 6) @ weights.T, atol=0.01)
    assert os.path.getsize("out.onnx") < 0.6 * os.path.getsize("row.onnx")
    out, err = capsys.readouterr()
    table = [line.split() for line in out.splitlines()]
    assert ["Transpose", "1", "0"] in table and not err
    assert ["x", "float32[1][2][3]", "float32[batch][2][3]"] in table


def test_simplify_shows_progress_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("spoxlite._output.progress._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main(["simplify", "a.onnx", "a.onnx"]) == 0
    assert "simplify: " in sys.stderr.getvalue()


@pytest.mark.parametrize("shapes", ["1,2,3", "x=-1,2,3", "x=1x2x3", "y=1", "x=5,2,3 x=6,2,3"])
def test_a_bad_shape_gets_one_line_and_no_file(shapes, capsys):
    one_row_model()
    assert (
        main(["simplify", "row.onnx", "out.onnx", *(f"--shape={s}" for s in shapes.split())]) == 2
    )
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and not os.path.exists("out.onnx")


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


def test_stats_prints_the_whole_table(capsys):
    assert main(["stats", "a.onnx"]) == 0
    assert capsys.readouterr().out == f"{spoxlite.stats('a.onnx')}\n"


def test_compare_exits_as_diff_does(capsys):
    np.savez("feeds.npz", x=np.full((1, 20), 1e-30))
    assert main(["compare", "a.onnx", "a.onnx", "feeds.npz"]) == 0
    assert main(["compare", "a.onnx", "b.onnx", "feeds.npz", "--rtol", "0.5"]) == 0
    capsys.readouterr()
    assert main(["compare", "a.onnx", "b.onnx", "feeds.npz"]) == 1
    assert "first result that differs is 'a3/MatMul" in capsys.readouterr().out
    np.save("one.npy", np.ones(3))
    np.savez("objects.npz", x=np.array([None]))
    np.savez("unnamed.npz", np.ones((1, 20)))
    for path, words in [
        ("one.npy", "no .npz file"),
        ("objects.npz", "astype(str)"),
        ("unnamed.npz", "the inputs are 'x'"),
        ("absent.npz", "absent.npz"),
    ]:
        assert main(["compare", "a.onnx", "b.onnx", path]) == 2
        out, err = capsys.readouterr()
        assert not out and words in err and len(err.splitlines()) == 1


def test_python_writes_a_program_that_gives_the_model(capsys):
    assert main(["python", "a.onnx", "a.py"]) == 0
    assert spoxlite.compare(
        "a.onnx", runpy.run_path("a.py")["model"], {"x": np.eye(20) / 1e30}
    ).agree
    assert main(["python", "a.onnx", "b.onnx"]) == 2
    assert "will not be replaced" in capsys.readouterr().err
