"""A name means one thing throughout the package."""

import ast
from collections import Counter
from pathlib import Path

import spoxlite

PACKAGE = Path(spoxlite.__file__).parent
FILES = [path for path in PACKAGE.rglob("*.py") if "opset" not in path.relative_to(PACKAGE).parts]


def repeated(names):
    counts = Counter(names)
    assert len(counts) > 100
    return {name for name, count in counts.items() if count > 1}


def test_no_two_classes_share_a_name():
    statements = (each for path in FILES for each in ast.parse(path.read_bytes()).body)
    assert not repeated(each.name for each in statements if isinstance(each, ast.ClassDef))


def test_files_share_a_name_only_for_one_subject():
    in_several_layers = {"functions", "layers", "workarounds"}
    assert repeated(path.stem for path in FILES) <= {"__init__", *in_several_layers}
