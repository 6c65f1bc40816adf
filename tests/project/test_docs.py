import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import spoxlite

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text("utf-8"), re.S | re.M)


def run_page(page):
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    return names


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_code_runs_and_its_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert any(isinstance(value, spoxlite.Var) for value in run_page(page).values())


def test_the_readmes_picture_is_that_of_its_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert blocks("README.md", "mermaid") == [spoxlite.draw(run_page("README.md")["model"]) + "\n"]


def test_the_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = spoxlite.argument(spoxlite.Tensor(float, (2,)))
    for name in ("model", "old", "new"):
        spoxlite.export({"x": x}, {"y": -x}, f"{name}.onnx")
    np.savez("feeds.npz", x=[1.0, 2.0])
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    assert lines
    for line in lines:
        program, *words = shlex.split(line, comments=True)
        if program == "make":
            # CI runs the tests' target, and the tests run the demo's examples.
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text("utf-8")
        else:
            subprocess.run([sys.executable, "-m", program, *words], check=True)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[page].read_text("utf-8"))
    assert [link for link in links if not (PAGES[page].parent / link).exists()] == []


def test_the_reference_names_everything_public():
    words = set(re.findall(r"\w+", PAGES["api.md"].read_text("utf-8")))
    modules = (spoxlite, spoxlite.attributes, spoxlite.errors, spoxlite.settings)
    assert {name for module in modules for name in module.__all__} - words == set()
