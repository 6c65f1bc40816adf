"""The package as a user installs it, in a fresh environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import spoxlite

pytestmark = pytest.mark.large

ROOT = Path(__file__).parents[2]
# Nothing may come from the checkout, and each module is compiled once.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_DIR"))
}
ADVICE = "This needs onnxruntime. Install the extra"

# Without onnxruntime, a block ends at the first statement that runs a model.
README_RUNNER = r"""
import ast, importlib.util, re, sys
from spoxlite.errors import MissingDependencyError

names, can_run = {}, importlib.util.find_spec("onnxruntime")
for block in sys.argv[1:]:
    for statement in ast.parse(block).body:
        try:
            exec(source := ast.unparse(statement), names)
        except ImportError as error:
            assert not can_run
            assert isinstance(error, MissingDependencyError) or error.name == "onnxruntime"
            assert re.search(r"onnxruntime|\b(run|compare|trace|check_runtime)\(", source), source
            print("stopped")
            break
"""

WRITES_AND_EDITS = """
import sys
import numpy as np
import spoxlite
import spoxlite.opset.com.microsoft.v1 as ms
from spoxlite import Tensor, dates, text

assert spoxlite.__file__.startswith(sys.prefix)
x, s = spoxlite.argument(Tensor(np.float32, (1, 4))), spoxlite.argument(Tensor(str, (1,)))
table = spoxlite.Table(["a", "b"], [1, 2], name="codes", layout="hashed")
weight = spoxlite.initializer(np.ones((300, 4), np.float32), name="w")
outputs = {
    "y": ms.gelu(np.negative(-x) @ weight.T),
    "code": spoxlite.lookup(text.lower(s), table, default=0),
    "year": dates.year(dates.parse(s)),
}
spoxlite.export({"x": x, "s": s}, outputs, "a.onnx", external_data=True)
np.savez("feeds.npz", x=np.ones((1, 4), np.float32), s=["A"])

a = spoxlite.load("a.onnx")
b = spoxlite.substitute(a, {a.tables["codes"]: spoxlite.Table(["a"], [3])})
b.export("b.onnx")
assert spoxlite.diff(a, b).tables["codes"].removed == 1
assert spoxlite.inline("a.onnx")(x=x, s=s)["y"].shape == (1, 300)
assert spoxlite.stats(a).multiply_adds == 1200
assert "Neg" not in spoxlite.stats(spoxlite.simplify(a.outputs["y"])).operators
assert weight.T.value.shape == (4, 300)
"""

RUNS = """
import numpy as np
import spoxlite
from spoxlite.errors import MissingDependencyError

a, feeds = spoxlite.load("a.onnx"), dict(np.load("feeds.npz"))
for run in (
    lambda: a.run(feeds),
    lambda: spoxlite.run(a, feeds),
    lambda: spoxlite.trace(a, feeds),
    lambda: spoxlite.compare(a, "b.onnx", feeds),
    lambda: spoxlite.diff(a, "b.onnx", feeds),
    lambda: spoxlite.retype(a, np.float32, np.float16, feeds=feeds),
    a.check_runtime,
):
    try:
        run()
        print("ran")
    except MissingDependencyError as error:
        print(error)
"""

# The words, the status, and a part of the output.
COMMANDS = [
    ("--version", 0, f"spoxlite {spoxlite.__version__}"),
    ("summary a.onnx --limit 0", 0, "Gelu"),
    ("draw a.onnx", 0, "flowchart"),
    ("stats a.onnx", 0, "1,200"),
    ("python a.onnx written.py", 0, ""),
    ("diff a.onnx b.onnx", 1, "codes"),
    ("simplify a.onnx small.onnx --shape x=batch,4 --float16", 0, "nodes"),
]


def run(*command, cwd, status=0):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture
def wheel(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
    (path,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(path) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    sources = (each for each in ROOT.glob("src/**/*.*") if "__pycache__" not in each.parts)
    assert packed == {each.relative_to(ROOT / "src").as_posix() for each in sources}
    assert {"spoxlite/py.typed", "spoxlite/_ops/microsoft.json"} <= packed
    return path.as_uri()


@pytest.fixture
def git_url(tmp_path):
    """Of a repository with the files as they are now, committed or not."""
    folder = tmp_path / "repository"
    shutil.copytree(ROOT / "src", folder / "src")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=Tests", "-c", "user.email=tests@example.invalid"]
    for words in ("init", "add .", "commit --no-gpg-sign -m Release"):
        run(*git, *words.split(), cwd=folder)
    # pip 23 takes a URL after "name @" only if it has a host.
    return folder.as_uri().replace("file://", "git+file://localhost")


def use(scripts, folder, has_runtime):
    """Run everything in a new folder, and give the models that the README wrote there."""
    folder.mkdir()
    python, command = scripts / "python", scripts / "spoxlite"
    blocks = re.findall(
        r"^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.S | re.M
    )
    stops = run(python, "-c", README_RUNNER, *blocks, cwd=folder).stdout.splitlines()
    assert ("stopped" in stops) != has_runtime
    written = {path.name for path in folder.glob("*.onnx")}

    answers = run(python, "-c", WRITES_AND_EDITS + RUNS, cwd=folder).stdout.splitlines()
    assert len(answers) == 7
    assert all(each == "ran" if has_runtime else ADVICE in each for each in answers), answers

    listed = re.search(r"\{(.*?)\}", run(command, "--help", cwd=folder).stdout)[1].split(",")
    assert set(listed) <= {"compare", *(words.split()[0] for words, _, _ in COMMANDS)}
    for words, status, part in COMMANDS:
        assert part in run(command, *words.split(), cwd=folder, status=status).stdout
    run(python, "written.py", cwd=folder)
    assert spoxlite.load(folder / "small.onnx").inputs["x"].shape == ("batch", 4)
    words = ["compare", "a.onnx", "small.onnx", "feeds.npz", "--rtol", "0.01"]
    compared = run(command, *words, cwd=folder, status=0 if has_runtime else 2)
    if not has_runtime:
        (line,) = compared.stderr.splitlines()
        assert line.startswith("spoxlite: ") and ADVICE in line and not compared.stdout
    return written


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_readme_and_the_command_work_without_onnxruntime_and_with_it(source, tmp_path, request):
    url = request.getfixturevalue(source)
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    install = [sys.executable, "-m", "pip", "--python", "venv", "install", "--no-compile"]

    run(*install, f"spoxlite @ {url}", cwd=tmp_path)
    written = use(scripts, tmp_path / "without", has_runtime=False)
    run(*install, f"spoxlite[onnxruntime] @ {url}", cwd=tmp_path)
    assert written == use(scripts, tmp_path / "with", has_runtime=True) != set()
