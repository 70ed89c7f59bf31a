"""The keys that a run has met so far, in about ten bytes of memory each.

Memory holds only sorted hashes. A matching hash is confirmed against the keys themselves, which a store keeps.
"""

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from rowgate.engine.key_stores import KeyStore, Numbers
from rowgate.values.buffers import mask_of

Entries = NDArray[np.uint64]

# An entry is the top of a key's hash over its number within a run, so that one plain sort orders both.
_NUMBER_BITS = np.uint64(24)
_NUMBER = np.uint64((1 << 24) - 1)
_RUN_KEYS = 1 << 24
_SEARCH_COST = 4  # of one key in one run, in keys that could be merged in that time
_SEARCH_SETUP = 50  # of a run, in keys searched for
_ROOMY_FILTER = 1 << 21  # words; up to this size the filter grows in long strides, since each one marks all keys again


class Hashed(msgspec.Struct, frozen=True):
    """One block's keys, and the entries of those that are not null, in order of hash."""

    keys: pl.Series
    entries: Entries

    @classmethod
    def of(cls, keys: pl.Series) -> Hashed:
        entries = keys.hash().to_numpy() & ~_NUMBER
        entries |= np.arange(len(keys), dtype=np.uint64)
        if keys.null_count():
            entries = entries[mask_of(keys.is_not_null())]
        entries.sort()
        return cls(keys, entries)

    def alike(self) -> NDArray[np.bool_]:
        """Which keys may have a twin in this block."""
        twins = np.flatnonzero((self.entries[1:] ^ self.entries[:-1]) <= _NUMBER)
        marks = np.zeros(len(self.keys), np.bool_)
        marks[_numbers(self.entries[np.append(twins, twins + 1)])] = True
        return marks


class KeyIndex:
    def __init__(self, store: KeyStore) -> None:
        self._runs: list[tuple[int, Entries]] = []  # the number of the run's first key, and its sorted entries
        self._spent: list[int] = []  # searches in each run
        self._count = 0
        self._waiting: tuple[Hashed, NDArray[np.bool_], Numbers] | None = None
        self._filter = np.zeros(2, np.uint64)  # four bits a key: most new keys need no search
        self._store = store

    def find_holders(self, block: Hashed, found: Numbers) -> None:
        """For each key that is here, puts in `found` the holder that it was added with."""
        if self._waiting:
            self._file(*self._waiting)
            self._waiting = None
        if not self._count:
            return
        maybe = block.entries[self._mark(block.entries)]
        if not len(maybe):
            return
        self._merge_if_due(len(maybe))
        ours, theirs = self._search(maybe)
        if len(ours):
            holders = self._store.holders(block.keys[ours], theirs)
            found[ours[holders >= 0]] = holders[holders >= 0]

    def _search(self, maybe: Entries) -> tuple[Numbers, Numbers]:
        """Pairs of a key's number in its block, and that of a key here with the same hash."""
        pairs = [(np.empty(0, np.int64), np.empty(0, np.int64))]
        lowest = maybe & ~_NUMBER
        for first, run in self._runs:
            asked, at = maybe, run.searchsorted(lowest)
            # Different keys can share the part of the hash that is kept.
            while len(same := ((run.take(at, mode="clip") ^ asked) <= _NUMBER).nonzero()[0]):
                same = same[at[same] < len(run)]
                asked, at = asked[same], at[same]
                pairs.append((_numbers(asked), _numbers(run[at]) + first))
                at += 1
        ours, theirs = map(np.concatenate, zip(*pairs, strict=True))
        return ours, theirs

    def add(self, block: Hashed, kept: NDArray[np.bool_], holders: Numbers) -> None:
        """Add the block just asked about, where `kept`. None of those keys may be here already, or twice in it."""
        self._waiting = block, kept, holders  # until the next block asks, which after the last one none does

    def _file(self, block: Hashed, kept: NDArray[np.bool_], holders: Numbers) -> None:
        lost = np.flatnonzero(~kept)
        if len(lost) == len(kept) or not len(block.entries):
            return
        self._store.add(block.keys, holders)
        run = block.entries[kept.take(_numbers(block.entries))] if len(lost) else block.entries
        self._runs += [(self._count, run)] if len(run) else []
        self._count += len(kept)
        if self._count > 6 * len(self._filter) or self._count == len(kept):
            words = max(self._count, min(32 * self._count, _ROOMY_FILTER))
            self._filter = np.zeros(1 << words.bit_length() - 1, np.uint64)
            for _, run in self._runs:
                for start in range(0, len(run), 1 << 17):
                    self._mark(run[start : start + (1 << 17)])

    def _merge_if_due(self, asked: int) -> None:
        """Join the latest runs once searching them apart has cost as much. Where keys are new, that is seldom."""
        end, best = self._count, None
        self._spent = [spent + asked + _SEARCH_SETUP for spent in self._spent]
        self._spent += [0] * (len(self._runs) - len(self._spent))
        wasted = 0
        for place in range(len(self._runs) - 2, -1, -1):
            wasted += self._spent[place + 1] * _SEARCH_COST
            size = end - self._runs[place][0]
            if size <= min(wasted, _RUN_KEYS):
                best = place
        if best is not None:
            first, last = self._runs[best][0], self._runs[best:]
            merged, end = np.empty(sum(len(run) for _, run in last), np.uint64), 0
            for start, run in last:
                np.add(run, np.uint64(start - first), out=merged[end : (end := end + len(run))])
            merged.sort()
            self._runs[best:], self._spent[best:] = [(first, merged)], [0]

    def _mark(self, entries: Entries) -> NDArray[np.bool_]:
        """Put sorted entries in the filter, and tell which may have been there before."""
        words = (entries >> np.uint64(65 - len(self._filter).bit_length())).view(np.int64)
        bits = _BIT_PATTERNS.take((entries >> _NUMBER_BITS & np.uint64(4095)).view(np.int64))
        before = self._filter.take(words)
        bits |= before
        self._filter[words] = bits
        overwritten = np.flatnonzero(words[1:] == words[:-1])
        shared = np.append(overwritten, overwritten + 1)
        np.bitwise_or.at(self._filter, words[shared], bits[shared])
        was_there: NDArray[np.bool_] = bits == before
        return was_there

    def close(self) -> None:
        self._store.close()


_TWELVE_BITS = np.arange(4096, dtype=np.uint64)
_PICKS = _TWELVE_BITS, _TWELVE_BITS >> 6, _TWELVE_BITS * 2477 >> 5, _TWELVE_BITS * 1531 >> 7
_BIT_PATTERNS: Entries = np.bitwise_or.reduce([np.uint64(1) << (picks & np.uint64(63)) for picks in _PICKS])


def _numbers(entries: Entries) -> Numbers:
    return (entries & _NUMBER).view(np.int64)
