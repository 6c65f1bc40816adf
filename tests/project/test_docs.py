import re
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import spoxlite

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text("utf-8"), re.S | re.M)


def anchors(path):
    """The anchors that GitHub makes of a page's headings. A repeated one gets -1, -2 and so on."""
    prose = re.sub(r"^```.*?^```", "", path.read_text("utf-8"), flags=re.S | re.M)
    headings = re.findall(r"^#+ (.+)", prose, re.M)
    slugs = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def run_page(page):
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    return names


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_code_runs_and_its_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert any(isinstance(value, spoxlite.Var) for value in run_page(page).values())


def test_the_picture_is_that_of_its_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = run_page("inspecting.md")["model"]
    assert blocks("inspecting.md", "mermaid") == [spoxlite.draw(model) + "\n"]


def test_the_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = spoxlite.argument(spoxlite.Tensor(float, (1, 3, 224, 224)))
    for name in ("model", "old", "new"):
        spoxlite.export({"image": x}, {"y": -x}, f"{name}.onnx")
    np.savez("feeds.npz", image=np.ones(x.shape))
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


@pytest.mark.parametrize("page", PAGES)
def test_anchors_lead_to_headings(page):
    path = PAGES[page]
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", path.read_text("utf-8"))
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links
        if anchor not in anchors(path.parent / file if file else path)
    ]
    assert broken == []


def test_the_reference_names_everything_public():
    words = set(re.findall(r"\w+", PAGES["api.md"].read_text("utf-8")))
    modules = (spoxlite, spoxlite.attributes, spoxlite.errors, spoxlite.settings)
    assert {name for module in modules for name in module.__all__} - words == set()
