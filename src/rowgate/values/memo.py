"""Remembering what short texts came to. Days and counts repeat, and a look-up costs less than reading them."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from rowgate.values.buffers import views_of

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
        texts = texts.rechunk()
        places, missed = known.find(texts)
        rest, least = texts[missed], _LEARN_ABOVE * len(texts)
        self._pause -= 1
        if len(rest) > least and len(known.texts) < _MOST_TEXTS and self._pause < 0:
            repeats = rest.filter(~rest.is_first_distinct() & (rest.str.len_bytes() <= _SHORT))
            if len(repeats) > least:
                # Nothing changes in place, so a thread that holds the older one is still right.
                self._known = known = known.and_also(repeats.unique(), self._compute)
                places[missed], still = known.find(rest)
                missed, rest = missed[still], rest[still]
            else:
                self._pause = _PAUSE
        if len(rest) > _QUIT_ABOVE * len(texts):
            self._has_quit, self._known = True, None
            return None
        index = pl.Series(places)
        results = [_spread(result, index) for result in known.results]
        if len(missed):
            parts = self._compute(rest)
            results = [result.scatter(missed, part) for result, part in zip(results, parts, strict=True)]
        return results


class _Known(msgspec.Struct, frozen=True):
    texts: pl.Series  # the first is null
    results: Sequence[pl.Series]
    views: Words
    table: Places  # by hash; 0 where it is free

    @classmethod
    def of(cls, texts: pl.Series, results: Sequence[pl.Series]) -> _Known:
        views = views_of(texts).copy()
        views[0] = np.iinfo(np.uint64).max  # no text is as long as this says
        known = cls(texts, results, views, np.zeros(max(1 << (4 * len(texts)).bit_length(), 1 << 16), np.uint32))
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
        all_views = views_of(texts)
        is_text = texts.is_not_null().to_numpy() if texts.null_count() else None
        for start in range(0, len(texts), _TILE):
            views, own = all_views[start : start + _TILE], places[start : start + _TILE]
            slots = self._slots(views)
            self.table.take(slots, out=own, mode="wrap")
            left = self._differ(own, views)
            if is_text is not None:
                own *= is_text[start : start + _TILE]
                left = left[is_text[left + start]]
            unsettled.append((left + start, slots[left], views.take(left, axis=0)))
        rows, slots, views = map(np.concatenate, zip(*unsettled, strict=True))
        left = np.flatnonzero(places[rows])
        while len(left):  # another text is in their slot
            slots[left] += 1
            places[rows[left]] = tried = self.table.take(slots[left], mode="wrap")
            differing = self._differ(tried, views.take(left, axis=0))
            left = left[differing[tried[differing] != 0]]
        return places, rows[places[rows] == 0]


def _spread(result: pl.Series, index: pl.Series) -> pl.Series:
    # Indexing takes a fraction of the time that `gather` does.
    is_all_false = result.dtype == pl.Boolean and not result.null_count() and not result.any()
    return result.new_from_index(0, len(index)) if is_all_false else result[index]
