"""Programs for drawn graphs and for nodes that are written oddly, against onnxruntime."""

import runpy
from collections import Counter

import numpy as np
import pytest

import spoxlite
from tests.conformance.cases import Tally
from tests.models import programs
from tests.oracle import microsoft_recipes, recipes
from tests.oracle.oddities import ODDITIES
from tests.oracle.trials import feeds_of, model_of, truths
from tests.support import arg, assert_enough, assert_same, needs_recent, session

pytestmark = [pytest.mark.large, needs_recent("the draws are those that onnxruntime 1.32 runs")]


def results_of(proto, feeds):
    return session(proto, optimize=False).run(None, feeds)


def compare(graph, feeds, truth, path):
    spoxlite.to_python(graph, path)
    assert_same(results_of(runpy.run_path(str(path))["model"].build(), feeds), truth, 1e-4, 1e-4)
    return "same"


def assert_all_same(tally, least):
    assert not tally.failures, f"{len(tally.failures)} failed:\n" + "\n".join(tally.failures)
    print(len(tally.names["same"]))
    assert_enough(Counter(same=len(tally.names["same"])), same=least)


def test_programs_that_nest_every_kind_of_subgraph(tmp_path):
    tally, feeds = Tally(), {"x": np.array([0.5, -1, 2], np.float32)}
    for seed in range(40):
        x = arg(np.float32, "N")
        model = spoxlite.Model({"x": x}, {"y": programs.written(programs.drawn(seed)[0], [x])})
        proto = model.build()
        truth = results_of(proto, feeds)
        tally.attempt(f"{seed}", compare, model, feeds, truth, tmp_path / "net.py")
        tally.attempt(f"{seed}, loaded", compare, proto, feeds, truth, tmp_path / "net.py")
    assert_all_same(tally, 80)


def _is_ordinary(d, drawn):
    arrays = [data for data in drawn.inputs if isinstance(data, np.ndarray)]
    return not d.is_wild and all(each.size and each.dtype != np.float16 for each in arrays)


@pytest.mark.parametrize(("book", "least"), [(recipes, 300), (microsoft_recipes, 60)])
def test_drawn_nodes_that_are_written_oddly(tmp_path, book, least):
    tally = Tally()
    for name in sorted(name for name in book.RECIPES if not name.startswith(recipes.RANDOM)):
        for d, drawn, _ in truths(name, 3, book.draw_node):
            proto, feeds = model_of(drawn), feeds_of(drawn)
            for change in d.sample(ODDITIES, 2) if book is recipes else ():
                change(d, proto, feeds)
            try:
                truth = results_of(proto, feeds) if _is_ordinary(d, drawn) else None
            except Exception:
                continue
            if truth is not None:
                tally.attempt(str(drawn)[:150], compare, proto, feeds, truth, tmp_path / "net.py")
    assert_all_same(tally, least)
