"""Remembering what short texts came to. Days and counts repeat, and a look-up costs less than reading them."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import xor

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from rowgate.values.buffers import mask_of, views_of

Compute = Callable[[pl.Series], Sequence[pl.Series]]
Words = NDArray[np.uint64]
Places = NDArray[np.uint32]

_SHORT = 12
_MANY = 20_000  # fewer values are not worth a look-up
_WORTH_STARTING = 100_000
_TILE = 1 << 16  # views that stay in the cache
_MOST_TEXTS = 100_000  # beyond the cache, a look-up is no quicker
_LEARN_ABOVE, _QUIT_ABOVE = 0.005, 0.25  # shares of the values
_PAUSE = 8  # calls without an attempt to learn, after one that found few repeats
_MIX = np.uint64(0x9E3779B97F4A7C15)
_BOTH_TRUE = 0x0101


class Memo:
    """Stands in for a function that looks at each text alone. Any thread may call it."""

    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self._known: _Known | None = None
        self._has_quit = False
        self._seen = self._pause = 0

    def __reduce__(self) -> tuple[type[Memo], tuple[Compute]]:
        return Memo, (self._compute,)

    def __call__(self, texts: pl.Series) -> Sequence[pl.Series] | None:
        """What the function gives; None where calling it is the quicker way."""
        self._seen += len(texts)
        if self._has_quit or len(texts) < _MANY or self._seen < _WORTH_STARTING or texts.dtype != pl.String:
            return None
        known = self._known or _Known.of(texts.clear(1), self._compute(texts.clear(1)))
        places, missed = known.find(texts)
        rest, least = texts[missed], _LEARN_ABOVE * len(texts)
        self._pause -= 1
        if len(rest) > least and len(known.texts) < _MOST_TEXTS and self._pause < 0:
            repeats = rest.filter(~rest.is_first_distinct() & (rest.str.len_bytes() <= _SHORT))
            if len(repeats) > least:
                # Nothing changes in place, so a thread that holds the older one is still right.
                self._known = known = known.and_also(repeats.unique(), self._compute)
                places, missed = known.find(texts)
                rest = texts[missed]
            else:
                self._pause = _PAUSE
        if len(rest) > _QUIT_ABOVE * len(texts):
            self._has_quit, self._known = True, None
            return None
        index = pl.Series(places)
        results = [spread(index) for spread in known.spreads]
        if len(missed):
            parts = self._compute(rest)
            results = [result.scatter(missed, part) for result, part in zip(results, parts, strict=True)]
        return results


class _Known(msgspec.Struct, frozen=True):
    texts: pl.Series  # the first is null
    results: Sequence[pl.Series]
    views: Words
    table: Places  # by hash; 0 where it is free
    spreads: Sequence[_Spread]

    @classmethod
    def of(cls, texts: pl.Series, results: Sequence[pl.Series]) -> _Known:
        # Texts with the same marks go side by side, so that a mark can be told from the place alone.
        order = np.lexsort([*(_marks(result).to_numpy() for result in results), texts.is_not_null().to_numpy()])
        texts, results = texts[order], [result[order] for result in results]
        views = views_of(texts).copy()
        views[0] = np.iinfo(np.uint64).max  # no text is as long as this says
        table = np.zeros(max(1 << (6 * len(texts)).bit_length(), 1 << 16), np.uint32)
        known = cls(texts, results, views, table, list(map(_Spread, results)))
        waiting, slots = np.arange(1, len(texts)), known._slots(views[1:])
        while len(waiting):
            is_free = known.table[slots] == 0
            known.table[slots[is_free]] = waiting[is_free]
            lost = known.table[slots] != waiting
            waiting, slots = waiting[lost], (slots[lost] + 1) % len(known.table)
        return known

    def and_also(self, texts: pl.Series, compute: Compute) -> _Known:
        results = [pl.concat(pair, rechunk=True) for pair in zip(self.results, compute(texts), strict=True)]
        return _Known.of(pl.concat([self.texts, texts], rechunk=True), results)

    def _slots(self, views: Words) -> NDArray[np.int64]:
        mixed = views[:, 0] * _MIX
        mixed ^= views[:, 1]
        mixed *= _MIX
        mixed >>= np.uint64(65 - len(self.table).bit_length())
        return mixed.view(np.int64)

    def _differ(self, places: Places, views: Words) -> NDArray[np.int64]:
        return np.flatnonzero((self.views.take(places, axis=0) == views).view(np.uint16) != _BOTH_TRUE)

    def find(self, texts: pl.Series) -> tuple[Places, NDArray[np.int64]]:
        """The place of each text, and those that have none."""
        places, unsettled = np.empty(len(texts), np.uint32), []
        for start in range(0, len(texts), _TILE):
            tile = texts.slice(start, _TILE)
            views, own = views_of(tile), places[start : start + _TILE]
            slots = self._slots(views)
            self.table.take(slots, out=own, mode="wrap")
            left = self._differ(own, views)
            if tile.null_count():
                is_text = mask_of(tile.is_not_null())
                own *= is_text
                left = left[is_text[left]]
            unsettled.append((left + start, slots[left], views.take(left, axis=0)))
        rows, slots, views = map(np.concatenate, zip(*unsettled, strict=True))
        left = np.flatnonzero(places[rows])
        while len(left):  # another text is in their slot
            slots[left] += 1
            places[rows[left]] = tried = self.table.take(slots[left], mode="wrap")
            differing = self._differ(tried, views.take(left, axis=0))
            left = left[differing[tried[differing] != 0]]
        return places, rows[places[rows] == 0]


def _is_mask(result: pl.Series) -> bool:
    return result.dtype == pl.Boolean and not result.null_count()


def _marks(result: pl.Series) -> pl.Series:
    """Where a mask is true, or where values are null."""
    return result if _is_mask(result) else result.is_null()


class _Spread:
    """Does what `result[index]` does, but picks no single bits, which would take three times as long."""

    def __init__(self, result: pl.Series) -> None:
        self._name, self._null = result.name, result.clear(1)
        self._values = None if _is_mask(result) else result.fill_null(strategy="backward").fill_null(strategy="forward")
        self._turns = np.flatnonzero(np.diff(_marks(result).to_numpy(), prepend=False)).tolist()

    def __call__(self, index: pl.Series) -> pl.Series:
        marks = reduce(xor, [index >= turn for turn in self._turns] or [index < 0])
        return marks.alias(self._name) if self._values is None else self._null.zip_with(marks, self._values[index])
