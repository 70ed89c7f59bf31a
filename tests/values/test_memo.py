import pickle
import random

import polars as pl
import pytest
from values.oracle import CONVERSIONS, SAMPLES

from rowgate.values import memo
from rowgate.values.memo import Memo


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    for name, value in {"_MANY": 1, "_WORTH_STARTING": 1, "_TILE": 64}.items():
        monkeypatch.setattr(memo, name, value)


def lengths(texts):
    return [texts.str.len_chars(), texts.str.reverse()]


def assert_same(found, expected):
    assert [(one.dtype, one.to_list()) for one in found] == [(one.dtype, one.to_list()) for one in expected]


@pytest.mark.parametrize("conversion", CONVERSIONS, ids=lambda conversion: conversion.type)
def test_it_gives_what_the_conversion_does(conversion):
    draw, samples = random.Random(1), [text for own in SAMPLES.values() for text in own]
    short = [text for text in samples if len(text.encode()) <= 12]
    remembered = Memo(lambda texts: [conversion.convert(texts)])
    for _ in range(3):
        texts = pl.Series([*draw.choices([*short, None], k=20 * len(short)), *draw.choices(samples, k=20)])
        assert_same(remembered(texts), [conversion.convert(texts)])


@pytest.mark.parametrize("mix", [memo._MIX, memo._MIX * 0], ids=["spread", "all in one slot"])
def test_texts_are_told_apart_by_all_their_bytes(monkeypatch, mix):
    monkeypatch.setattr(memo, "_MIX", mix)
    short = ["", "\0", "a", "a\0", "abcd", "abcde", "abcdefghijkl", "abcdefghijkm", "é"]
    texts = pl.Series(["skipped", *short * 30, None, *["abcdefghijklX", "abcdefghijklY"] * 3]).slice(1)
    hidden = texts.set(texts == "abcd", None)  # the text is still there, under the null
    remembered = Memo(lengths)
    for given in (texts, hidden, pl.concat([hidden, texts], rechunk=False)):
        assert_same(remembered(given), lengths(given))


def test_what_is_learnt_later_moves_nothing():
    def read(texts):
        numbers = texts.cast(pl.Int64, strict=False)
        return [numbers, numbers.is_null() & texts.is_not_null()]

    remembered = Memo(read)
    for more in ([], ["x"], ["x", "7", "y", None]):
        texts = pl.Series(["1", "2", "3", *more] * 100)
        assert_same(remembered(texts), read(texts))


def test_each_text_is_worked_on_once():
    seen = []
    remembered = Memo(lambda texts: seen.extend(texts.drop_nulls()) or lengths(texts))
    for _ in range(3):
        remembered(pl.Series(["a", "b", "c"] * 100))
    assert sorted(seen) == ["a", "b", "c"]


def test_it_gives_up_on_texts_that_do_not_repeat():
    remembered = Memo(lengths)
    assert remembered(pl.Series(map(str, range(1000)))) is None
    assert remembered(pl.Series(["a"] * 1000)) is None


def test_a_copy_takes_no_text_along():
    remembered = Memo(lengths)
    remembered(pl.Series(["secret"] * 100))
    assert b"secret" not in pickle.dumps(remembered, fix_imports=False)
