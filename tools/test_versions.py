"""Install a wheel in clean environments and run the tests in each.

Each Python gets the newest dependencies, and then the oldest that pyproject.toml allows.
Give the interpreters as arguments; by default they are python3.11 and python3.13.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[1]


def oldest_requirements() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    bounds = project["dependencies"] + project["optional-dependencies"]["onnxruntime"]
    return [bound.replace(">=", "==") for bound in bounds]


def executable_of(interpreter: str) -> str:
    """The program behind a name. pyenv's shim runs only if its version is selected."""
    version = {"PYENV_VERSION": interpreter.removeprefix("python")}
    command = [interpreter, "-c", "import sys; print(sys.executable)"]
    for extra in ({}, version):
        with suppress(OSError, subprocess.CalledProcessError):
            return subprocess.check_output(
                command, env=os.environ | extra, text=True, stderr=subprocess.DEVNULL
            ).strip()
    sys.exit(f'{interpreter} does not run. Give paths, as in PYTHONS="/path/to/python".')


def passes(interpreter: str, pins: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "Scripts" if os.name == "nt" else "bin", "python")
        commands: list[list[str | Path]] = [
            [interpreter, "-m", "venv", folder],
            [python, "-m", "pip", "install", "--quiet", ".[test]", *pins],
            [python, "-m", "pytest", "-q", "--tb=short", "-n", "2", "--dist", "worksteal"],
        ]
        return all(subprocess.run(command, cwd=ROOT).returncode == 0 for command in commands)


if __name__ == "__main__":
    found = {each: executable_of(each) for each in sys.argv[1:] or ["python3.11", "python3.13"]}
    results = {
        f"{interpreter}, {name} dependencies": passes(executable, pins)
        for interpreter, executable in found.items()
        for name, pins in (("newest", []), ("oldest", oldest_requirements()))
    }
    for title, passed in results.items():
        print(f"{title}: {'passed' if passed else 'FAILED'}")
    sys.exit(not all(results.values()))
