"""Fail an export at each step, then load and run what is on disk."""

import contextlib
import errno
import inspect
import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

import spoxlite
from spoxlite._output import files
from tests.support import in_new_process, run_model

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and signals")
STEPS = ("open", "chmod", "fsync", "replace", "unlink")
FORMS = pytest.mark.parametrize(("old", "new"), list(itertools.product([False, True], repeat=2)))


def write(path, number, external):
    """The model and its weights both say which export they are from."""
    weights = spoxlite.initializer(np.full(50_000, number))
    spoxlite.export({}, {"y": weights[-1] * 10 + number}, path, external_data=external)


def fail_at(step, fail, patch):
    """Call `fail` just before or after one call into the system, counting both moments."""
    moments = itertools.count()

    def wrap(real):
        def wrapped(*arguments, **keywords):
            if next(moments) == step:
                fail()
            result = real(*arguments, **keywords)
            if next(moments) == step:
                fail()
            return result

        return wrapped

    for name in STEPS:
        patch(os, name, wrap(getattr(os, name)))
    return moments


@FORMS
@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt(), MemoryError()], ids=repr
)
def test_after_an_exception_one_whole_model_is_there(old, new, error, tmp_path, monkeypatch):
    def fail():
        raise error

    answers = []
    for step in itertools.count():
        path = tmp_path / str(step) / "m.onnx"
        path.parent.mkdir()
        write(path, 1, old)
        with monkeypatch.context() as patches:
            moments = fail_at(step, fail, patches.setattr)
            with contextlib.suppress(type(error)):
                write(path, 2, new)
        if next(moments) <= step:
            break
        answers.append(run_model(path)[0].item())
        assert set(os.listdir(path.parent)) <= {"m.onnx", "m.onnx.data"}, step
    # The old model stands until the last rename, and the new one from then on.
    assert answers == sorted(answers)
    assert set(answers) == {11, 22}


def test_a_failed_first_export_leaves_nothing(tmp_path, monkeypatch):
    def refuse_the_model(source, target, real=os.replace):
        if str(target).endswith(".onnx"):
            raise OSError(errno.EIO, "broken")
        real(source, target)

    monkeypatch.setattr(os, "replace", refuse_the_model)
    with pytest.raises(OSError, match="broken"):
        write(tmp_path / "m.onnx", 1, True)
    assert os.listdir(tmp_path) == []


def test_an_error_on_the_flushing_thread_is_not_lost(tmp_path, monkeypatch):
    write(tmp_path / "m.onnx", 1, False)
    errors = [OSError(errno.EIO, "broken")]

    def fail_once(descriptor):
        if errors:
            raise errors.pop()

    monkeypatch.setattr(files, "_CHUNK", 1000)
    monkeypatch.setattr(files, "_SYNC_EVERY", 1000)
    monkeypatch.setattr(os, "fsync", fail_once)
    with pytest.raises(OSError, match="broken"):
        write(tmp_path / "m.onnx", 2, False)
    assert run_model(tmp_path / "m.onnx") == [11]


@posix_only
@FORMS
def test_a_full_disk_leaves_the_old_model(old, new, tmp_path):
    write(tmp_path / "m.onnx", 1, old)
    before = sorted(os.listdir(tmp_path))
    program = """
        import resource, sys, numpy, spoxlite
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        weights = spoxlite.initializer(numpy.ones(50_000))
        try:
            spoxlite.export({}, {"y": weights}, sys.argv[1], external_data=sys.argv[2] == "True")
        except OSError as error:
            print(error.errno)
    """
    assert in_new_process(program, tmp_path / "m.onnx", new) == str(errno.EFBIG)
    assert sorted(os.listdir(tmp_path)) == before
    assert run_model(tmp_path / "m.onnx") == [11]


# Importing this module would start onnxruntime's thread, and a fork beside a thread can hang.
_KILLED = f"""
import itertools, os, signal, sys, numpy as np, spoxlite
STEPS = {STEPS}
{inspect.getsource(write)}
{inspect.getsource(fail_at)}
for step in range(40):
    path = os.path.join(sys.argv[1], str(step), "m.onnx")
    os.mkdir(os.path.dirname(path))
    write(path, 1, sys.argv[2] == "True")
    if not os.fork():
        fail_at(step, lambda: os.kill(os.getpid(), signal.SIGKILL), setattr)
        write(path, 2, sys.argv[3] == "True")
        os._exit(0)
    if not os.wait()[1]:
        break
"""


@posix_only
@FORMS
def test_a_killed_process_never_leaves_a_model_beside_the_wrong_weights(
    old, new, tmp_path, pytestconfig
):
    command = [sys.executable, "-c", _KILLED, tmp_path, str(old), str(new)]
    subprocess.run(command, check=True, cwd=pytestconfig.rootpath)
    answers = set()
    for folder in tmp_path.iterdir():
        if not (folder / "m.onnx").exists():
            # The recovery that docs/export.md describes.
            for aside in folder.glob("m.onnx.*.old*"):
                aside.replace(folder / ("m.onnx" + aside.name.rpartition(".old")[2]))
        answers.add(run_model(folder / "m.onnx")[0].item())
    assert answers == {11, 22}
