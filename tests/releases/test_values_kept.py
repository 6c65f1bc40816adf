"""Each `Var.value` that a release got right is still right. record_values.py makes the records."""

from collections import Counter
from pathlib import Path

import pytest

import spoxlite
from tests.releases.record_values import HERE, MODES, all_cases, digest, judged, record_of
from tests.support import IS_RECORDED_RELEASE, assert_enough

pytestmark = [
    pytest.mark.large,
    pytest.mark.skipif(not IS_RECORDED_RELEASE, reason="other releases have other cases"),
]

# By mode and group, how many outputs that 0.1.0 got right may differ.
EXCUSED = {
    "with": {
        # A float out of the range of int4 or int2 has no defined result. `run` wraps it.
        "test_cast": 8,
        "test_castlike": 16,
        # onnxruntime's Tanh is off by 5e-7.
        "test_geglu": 1,
    },
    # A fault of the reference evaluator spares these by chance, which its rule cannot foresee.
    "without": {
        "GRU": 2,
        "MaxPool": 1,
        "SequenceInsert": 1,
        "StringNormalizer": 4,
        "SVMClassifier": 3,
        "TreeEnsembleClassifier": 2,
    },
}


@pytest.fixture(scope="module")
def groups():
    return all_cases()


@pytest.mark.parametrize("mode", MODES)
def test_no_right_value_is_lost(groups, mode):
    _, marks = judged(groups, Path(spoxlite.__file__).parents[1], mode)
    releases = sorted(folder.name for folder in HERE.glob("*.*.*/"))
    assert releases
    lost = {}
    for version in releases:
        compared = Counter()
        for line in record_of(version, mode).read_text("utf-8").splitlines():
            name, recorded_digest, recorded = line.split()
            if name not in groups or digest(groups[name]) != recorded_digest:
                print(f"The cases of {name} have changed. Record {version} again.")
                continue
            compared.update(groups=1, right=recorded.count("+"))
            outputs = [(case.name, i) for case in groups[name] for i in range(len(case.expected))]
            for output, then, now in zip(outputs, recorded, marks[name], strict=True):
                if (then, now) == ("+", "-"):
                    lost.setdefault(name, set()).add(output)
        assert_enough(compared, groups=0.95 * len(groups), right=2000)
    excused = EXCUSED[mode]
    assert {name: each for name, each in lost.items() if len(each) > excused.get(name, 0)} == {}
