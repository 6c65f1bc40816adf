"""Record which values a release gets right, in the folder that is named for its version.

    python -m tests.releases.record_values RELEASE/src

A line of the record has a group of cases, a digest of what they are, and a mark for each of
their outputs: `+` if its value is right and `-` if not. A group is an operator's draws, or the
node cases that share a first word. When its cases change, only its own line goes stale.
"""

import hashlib
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.conformance import cases
from tests.oracle.trials import feeds_of, model_of
from tests.oracle.value_draws import WITH_VALUES, is_same, solved, tolerance_of

HERE = Path(__file__).parent
MODES = ("with", "without")
DRAWS = 20


class Case(NamedTuple):
    name: str
    model: object
    feeds: dict
    expected: list
    tolerance: tuple
    is_node_case: bool = False


def all_cases():
    """The cases by their group."""
    groups = defaultdict(list)
    for case in sorted(cases.node_cases(), key=lambda case: case.name):
        feeds, expected = cases.feeds_of(case), cases.expected_of(case)
        group = "_".join(case.name.split("_")[:2])
        tolerance = case.rtol, case.atol
        groups[group].append(
            Case(case.name, case.model, feeds, expected, tolerance, is_node_case=True)
        )
    for name in WITH_VALUES:
        for seed, _, drawn, truth in solved(name, DRAWS):
            case = Case(
                f"{seed}: {drawn}", model_of(drawn), feeds_of(drawn), truth, tolerance_of(drawn)
            )
            groups[name].append(case)
    return groups


def digest(group):
    return hashlib.sha256(str([case.name for case in group]).encode()).hexdigest()[:8]


def judged(groups, source, mode):
    """The version of the package in `source`, and each group's marks."""
    models = [
        (case.model.SerializeToString(), case.feeds) for case in itertools.chain(*groups.values())
    ]
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "models"), Path(folder, "values")
        asked.write_bytes(pickle.dumps(models))
        command = [sys.executable, HERE / "read_values.py", asked, answered, mode]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(source)})
        version, imported, values = pickle.loads(answered.read_bytes())
    assert Path(imported).is_relative_to(source), f"{source} holds no spoxlite"
    values = iter(values)
    return version, {
        name: "".join(_marks(case, next(values), mode) for case in group)
        for name, group in groups.items()
    }


def _marks(case, values, mode):
    values = values or [None] * len(case.expected)
    is_right = [is_same(*pair, case.tolerance) for pair in zip(values, case.expected, strict=True)]
    if case.is_node_case and mode == "with" and not all(is_right):
        # A value is what `run` gives, even in the few cases that onnxruntime fails.
        with suppress(Exception):
            pairs = zip(values, cases.in_onnxruntime(case.model, case.feeds), strict=True)
            is_right = list(map(max, is_right, (is_same(*pair, (1e-3, 1e-3)) for pair in pairs)))
    return "".join("+" if each else "-" for each in is_right)


def record_of(version, mode):
    return HERE / version / f"values_{mode}_onnxruntime.txt"


def main(source):
    groups = all_cases()
    for mode in MODES:
        version, marks = judged(groups, source, mode)
        lines = [f"{name} {digest(group)} {marks[name]}\n" for name, group in groups.items()]
        record_of(version, mode).parent.mkdir(exist_ok=True)
        record_of(version, mode).write_text("".join(lines), "utf-8")
        everything = "".join(marks.values())
        print(f"{version} {mode} onnxruntime: {everything.count('+')} of {len(everything)} right")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
