"""Makes output of the input's own bytes: rows are left out or replaced, and null words and returns are cut."""

import numpy as np
import polars as pl

from rowgate.io.block import Verbatim
from rowgate.io.formats.csv import bits
from rowgate.io.formats.csv.bits import Positions

Pieces = list[bytes | memoryview]

_SHORT_RANGE = 1 << 11  # a view of fewer bytes costs more to make than they cost to copy
_QUOTE = ord('"')


def spliced(rows: Verbatim, respelt: bytes) -> Pieces:
    """The rows, with those of `respelt` in place of the ones that are not exact."""
    data, starts, ends = _compacted(rows)
    stops = np.flatnonzero(~rows.is_exact)
    if len(stops):
        # The second text counts as following the first, with a gap so that no range spans both.
        bounds = _row_bounds(respelt) + len(data) + 1
        starts, ends = starts.copy(), ends.copy()
        starts[stops], ends[stops] = bounds[:-1], bounds[1:]
    own, other, shift = memoryview(data), memoryview(respelt), len(data) + 1
    return [
        own[start:end] if start < shift else other[start - shift : end - shift]
        for start, end in zip(*(edges.tolist() for edges in _joined_up(starts, ends)), strict=True)
    ]


def _joined_up(starts: Positions, ends: Positions) -> tuple[Positions, Positions]:
    if not len(starts):
        return starts, ends
    gaps = np.flatnonzero(starts[1:] != ends[:-1])
    return starts[np.append(0, gaps + 1)], ends[np.append(gaps, -1)]


def _row_bounds(written: bytes) -> Positions:
    text = np.frombuffer(written, np.uint8)
    return np.append(0, bits.positions(bits.where(text, bits.LF) & ~bits.between(bits.where(text, _QUOTE))) + 1)


def _compacted(rows: Verbatim) -> tuple[bytes | memoryview, Positions, Positions]:
    """The rows' bytes without what is surplus in them, and where each row now starts and ends."""
    text = np.frombuffer(rows.data, np.uint8)
    starts, ends = _joined_up(rows.starts, rows.ends)
    cuts = _null_words(text, rows)
    if rows.returns is not None:
        cuts.append((bits.positions(rows.returns), 1))
    if not cuts and len(starts) * _SHORT_RANGE <= len(text):
        return rows.data, rows.starts, rows.ends
    kept = bits.flags_of(text, starts, ends)
    sizes = rows.ends - rows.starts
    for at, length in cuts:
        for offset in range(length):
            kept[at + offset] = False
        if not rows.is_exact.all():  # else the rows go out as one range, and only the total counts
            sizes -= length * (at.searchsorted(rows.ends) - at.searchsorted(rows.starts))
    data = pl.Series(text).filter(pl.Series(kept)).to_numpy()  # quicker than NumPy's indexing
    new_ends = np.cumsum(sizes)
    new_starts = new_ends - sizes
    new_ends[-1:] = len(data)
    return data.data, new_starts, new_ends


def _null_words(text: bits.Bytes, rows: Verbatim) -> list[tuple[Positions, int]]:
    """For each word that is there, the offsets of the cells where it means null, and its length."""
    words = dict.fromkeys(word for own in rows.null_words for word in own)
    cell_starts = bits.after(rows.edges) if words else rows.edges
    cuts = []
    for word in words:
        spelt = word.encode()
        at = bits.positions(bits.where(text, spelt[0]) & cell_starts)
        at = at[: at.searchsorted(len(text) - len(spelt))]
        is_word = bits.are_set(rows.edges, at + len(spelt))
        for offset, byte in enumerate(spelt[1:], 1):
            is_word &= text[at + offset] == byte
        at = at[is_word]
        applies = np.array([word in own for own in rows.null_words])
        if len(at) and not applies.all():
            row_starts = rows.starts[rows.starts.searchsorted(at, "right") - 1]
            passed = bits.rank(rows.edges, np.concatenate((at, row_starts)))
            # In a row that is not written the count may be anything, and so may the outcome.
            at = at[applies.take(passed[: len(at)] - passed[len(at) :], mode="clip")]
        cuts += [(at, len(spelt))] if len(at) else []
    return cuts
