"""The masks find in any well-formed record what Python's own parser does."""

import json
import random

import msgspec
import polars as pl
import pytest

from rowgate.io.formats.json.members import members
from rowgate.values.cells import Cell

PIECES = [
    "a",
    "null",
    " ",
    ",",
    ":",
    '"',
    "\\",
    "\\\\",
    '\\"',
    "{",
    "}",
    "[",
    "]",
    "é",
    "😀",
    "\n",
    "\0",
    "~",
    "x" * 13,
]
NUMBERS = ["0", "-0", "1.10", "1e400", "-12345678901234567890.5E-3"]


def word(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(4)))


def spell(rng, gaps, depth=0, keys=None):
    def padded(text):
        return rng.choice(gaps) + text + rng.choice(gaps)

    def quoted(text):
        return json.dumps(text, ensure_ascii=rng.random() < 0.3 and len(gaps) > 1)

    kind = (
        "object" if keys is not None else rng.choice(["text", "text", "bare", "object", "list"][: 5 - 2 * (depth > 2)])
    )
    if kind == "object":
        keys = dict.fromkeys(word(rng) for _ in range(rng.randrange(3))) if keys is None else keys
        inner = ",".join(f"{padded(quoted(key))}:{padded(spell(rng, gaps, depth + 1))}" for key in keys)
        return "{" + (inner or rng.choice(gaps)) + "}"
    if kind == "list":
        return "[" + ",".join(padded(spell(rng, gaps, depth + 1)) for _ in range(rng.randrange(3))) + "]"
    return quoted(word(rng)) if kind == "text" else rng.choice([*NUMBERS, "true", "false", "null"])


def expected(raw):
    text = "null" if raw is None else bytes(raw).decode()
    if text[0] in 'n"':
        return json.loads(text), Cell.TEXT
    return text, Cell.NESTED if text[0] in "{[" else Cell.BOOLEAN if text[0] in "tf" else Cell.NUMBER


@pytest.mark.parametrize("seed", range(10))
def test_members_are_those_that_a_parser_finds(seed):
    rng = random.Random(seed)
    for _ in range(40):
        gaps = rng.choice([[""], [" "], ["", "", " ", "\t", "   ", " " * 70]])
        keys, is_uniform = list(dict.fromkeys(word(rng) for _ in range(rng.randrange(6)))), rng.random() < 0.4
        depth = rng.choice([0, 3])
        texts = [
            spell(rng, gaps, depth, keys if is_uniform else rng.sample(keys, rng.randrange(len(keys) + 1)))
            for _ in range(rng.randrange(12))
        ]
        if not is_uniform:
            texts.insert(rng.randrange(len(texts) + 1), rng.choice([None, '[{"a":1}]', '"{"', "5"]))
        parsed = [msgspec.json.decode(t, type=dict[str, msgspec.Raw]) if t and t[0] == "{" else {} for t in texts]
        found = members(pl.Series(texts, dtype=pl.String), lambda key: key != "a")
        assert list(found) == list(dict.fromkeys(key for record in parsed for key in record))
        assert found.pop("a", None) is None
        for key, values in found.items():
            assert list(zip(values.text, values.kinds, strict=True)) == [expected(one.get(key)) for one in parsed]
