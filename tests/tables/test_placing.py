"""The placing of a hashed table's keys, at sizes that take many blocks."""

import numpy as np
import pytest

from spoxlite import Table, lookup
from spoxlite._tables import perfect
from spoxlite.errors import BadValueError
from tests.support import arg, evaluate


@pytest.mark.parametrize("count", [1, 7, 8, 9, 500])
def test_blocks_of_any_size_place_every_key(count, monkeypatch):
    monkeypatch.setattr(perfect, "_BLOCK", 8)
    monkeypatch.setattr(perfect, "_BUCKETS_AT_ONCE", 1)
    x, asked = arg(np.int64, "N"), np.random.default_rng(count).integers(-(2**62), 2**62, 2 * count)
    y = lookup(x, Table(asked[:count], range(count), layout="hashed"), default=-1)
    assert evaluate(y, {x: asked}).tolist() == [*range(count), *[-1] * count]


@pytest.mark.parametrize("copies", [2, 40, 50_000])
def test_repeated_keys_are_refused_without_trying_every_multiplier(copies, monkeypatch):
    tries, slot_of = [], perfect.slot_of
    monkeypatch.setattr(perfect, "slot_of", lambda *given: tries.append(1) or slot_of(*given))
    with pytest.raises(BadValueError, match=r"keys\[\d+\] and keys\[\d+\] are both"):
        Table(np.arange(50_000) // copies, layout="hashed")
    assert len(tries) < 100
