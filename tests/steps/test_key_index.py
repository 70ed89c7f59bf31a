"""`unique` finds what a dict finds: in either store, when hashes collide, and however runs of keys are merged."""

import random

import numpy as np
import polars as pl
import pytest

import rowgate
from rowgate.engine import key_index, key_stores
from rowgate.engine.key_index import Hashed, KeyIndex
from rowgate.engine.key_stores import HeldKeys, TapedKeys
from rowgate.running.request import Request

# The cost of a search, and the most keys in a run.
MERGING = {"never": (0, 1 << 24), "eager": (1000, 1 << 24), "capped": (1000, 100)}


@pytest.fixture(params=[None, 7], ids=["distinct", "colliding"], autouse=True)
def hashes(request, monkeypatch):
    monkeypatch.setattr(key_stores, "_TAPE_IN_MEMORY", 2000)
    monkeypatch.setattr(key_index, "_ROOMY_FILTER", 4)
    if count := request.param:
        real, step = pl.Series.hash, (2**64 - 1) // (count - 1)  # from the lowest hash to the highest
        few = lambda keys: pl.Series(real(keys).to_numpy() % np.uint64(count) * np.uint64(step))  # noqa: E731
        monkeypatch.setattr(pl.Series, "hash", few)


def keys_of(chance, count, variety):
    """Some are null, empty, long, or the start of another."""
    numbers = [chance.randrange(variety) for _ in range(count)]
    return [chance.choice([None, "", str(number), str(number), f"{'é' * 40}{number}"]) for number in numbers]


@pytest.mark.parametrize("variety", [20, 600])
@pytest.mark.parametrize("merging", MERGING)
@pytest.mark.parametrize("store", [HeldKeys, TapedKeys])
def test_each_key_leads_to_its_first_holder(monkeypatch, store, merging, variety):
    monkeypatch.setattr(key_index, "_SEARCH_COST", MERGING[merging][0])
    monkeypatch.setattr(key_index, "_RUN_KEYS", MERGING[merging][1])
    chance, index, first, start = random.Random(variety), KeyIndex(store()), {}, 0
    for size in chance.choices([0, 1, 2, 30, 70], k=40):
        keys = keys_of(chance, size, variety)
        block, found = Hashed.of(pl.Series(keys, dtype=pl.String)), np.full(size, -1)
        index.find_holders(block, found)
        assert found.tolist() == [first.get(key, -1) for key in keys]
        # A row may lose on another key, which leaves this one free.
        kept = [
            chance.random() < 0.8 and (key is None or first.setdefault(key, place) == place)
            for place, key in enumerate(keys, start)
        ]
        index.add(block, np.array(kept, np.bool_), np.arange(start, start := start + size))
    index.close()


@pytest.mark.parametrize("names", ["a", "ab"])
@pytest.mark.parametrize("source", ["file", "frame"])
def test_a_row_gets_all_of_its_keys_or_none(tmp_path, source, names):
    chance = random.Random(1)
    columns = {name: [key or None for key in keys_of(chance, 1500, 500)] for name in names}
    frame = pl.DataFrame(columns).with_row_index("id")
    frame.write_csv(tmp_path / "in.csv")
    taken, winners = set(), []
    for row in frame.iter_rows(named=True):
        if taken.isdisjoint(keys := {(name, row[name]) for name in names if row[name]}):
            taken |= keys
            winners.append(row["id"])
    contract = rowgate.Contract(columns={"id": "integer"} | {name: {"unique": True} for name in names})
    given = frame if source == "frame" else tmp_path / "in.csv"
    result = contract.execute(Request(inputs=[given], fail_above="100%", block_bytes=4000))
    assert result.valid["id"].to_list() == winners
