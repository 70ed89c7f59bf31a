"""Patterns such as T[0-9]{10}, where each place has its own few characters. Most codes have one.

Comparing bytes takes a third of the regex engine's time. The engine says what each place allows, and judges every
text that the stencil does not clear.
"""

import re
from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from operator import and_

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rowgate.values.buffers import bytes_of, mask_of
from rowgate.values.stages import evaluated

Bytes = NDArray[np.uint8]

_PLACE = re.compile(r"(\[(?:[^][]|\[[^][]*\])*\]|\\x\{\w+\}|\\[-.+/]|[\w @#/:,.-])(?:\{([0-9]{1,2})\})?", re.ASCII)
_WHOLE = re.compile(rf"\\A\(\?:\^?((?:{_PLACE.pattern})+)\$?\)\\z", re.ASCII)
_MANY = 1 << 14
_TILE = 40_000
_MOST_PLACES = 64
_MOST_RANGES = 4


def contains(text: pl.Expr, regex: str) -> pl.Expr:
    """`text.str.contains(regex)`, for a regex that `patterns.translate` made."""
    whole = _WHOLE.fullmatch(regex)
    places = tuple(place for place, times in _PLACE.findall(whole[1] if whole else "") for _ in range(int(times or 1)))
    if not 0 < len(places) <= _MOST_PLACES:
        return text.str.contains(regex)
    # Text of another length becomes null.
    rows = text.cast(pl.Binary).bin.reinterpret(dtype=pl.Array(pl.UInt8, len(places)))
    judge = partial(_judge, places=places, matches=pl.first().str.contains(regex))
    return pl.map_batches([text, rows], judge, pl.Boolean, is_elementwise=True)


def _judge(columns: Sequence[pl.Series], places: tuple[str, ...], matches: pl.Expr) -> pl.Series:
    texts, rows = columns
    if len(texts) < _MANY:
        return evaluated(texts, matches)
    codes, ranges = bytes_of(rows, len(places)), _ranges(places)
    cleared = mask_of(rows.is_not_null())
    for start in range(0, len(rows), _TILE):
        part = codes[start * len(places) : (start + _TILE) * len(places)]
        misfits = reduce(and_, (part - lows[: len(part)] > spans[: len(part)] for lows, spans in ranges))
        cleared[start + np.flatnonzero(misfits) // len(places)] = False
    doubtful = pl.Series(np.flatnonzero(~cleared).astype(np.uint32))
    return pl.Series(cleared).scatter(doubtful, evaluated(texts[doubtful], matches))


@lru_cache(maxsize=64)
def _ranges(places: tuple[str, ...]) -> list[tuple[Bytes, Bytes]]:
    """For each range, over a tile of texts: the lowest byte that a place allows, and how many follow it."""
    letters = pl.Series([chr(code) for code in range(128)])
    found = {}
    for place in set(places):
        allowed = letters.str.contains(rf"\A{place}\z").to_numpy()
        edges = np.flatnonzero(np.diff(allowed, prepend=False, append=False)).reshape(-1, 2)
        # The byte 255 is in no text, so such a place clears nothing.
        found[place] = [(low, end - low - 1) for low, end in edges[:_MOST_RANGES].tolist()] or [(255, 0)]
    depth = max(map(len, found.values()))
    table = np.array([(found[place] * depth)[:depth] for place in places], np.uint8)
    return [(np.tile(lows, _TILE), np.tile(spans, _TILE)) for lows, spans in table.transpose(1, 2, 0)]
