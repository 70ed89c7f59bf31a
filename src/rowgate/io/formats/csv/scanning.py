"""Proves with bit masks which records of a chunk are regular, and has the splitter read the others.

A regular record has the table's width, no escape, and quotes only around whole fields. Polars reads those just as
the splitter would.
"""

import io
from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rowgate.io.formats.csv import bits
from rowgate.io.formats.csv.bits import Mask, Positions
from rowgate.io.formats.csv.cutting import Chunk, bare_row
from rowgate.io.formats.csv.splitting import Record, Splitter

_MOST_PADDING = 64
_FEW = 100


class Scan:
    """The records of one chunk. Lines count from 0, which is the chunk's leading row."""

    def __init__(self, chunk: Chunk, splitter: Splitter) -> None:
        self.chunk, self.splitter, self.dialect = chunk, splitter, splitter.dialect
        self.text = np.frombuffer(chunk.data, np.uint8)
        self.bounds = np.append(0, bits.positions(chunk.line_ends) + 1)  # where each line starts, and the last ends
        self._separators = self._find(self.dialect.separator)
        self._quotes = self._find(self.dialect.quote)
        self._breaks = chunk.line_ends if chunk.returns is None else chunk.line_ends | chunk.returns
        self._edges = self._separators | self._breaks
        self.has_quotes = bool(self._quotes.any())
        self._inside = bits.between(self._quotes) if self.has_quotes else self._quotes
        self._padded = False
        self._regular: Mask | None = None  # None where every record is

        self.irregular: dict[int, Record] = {}  # by the line where each starts
        self.firsts = self._follow()  # the line where each record starts, and the number of lines
        self.offsets = self.bounds if len(self.firsts) == len(self.bounds) else self.bounds[self.firsts]

    def _find(self, marks: bytes) -> Mask:
        masks = [bits.where(self.text, mark) for mark in marks if mark in self.chunk.data] or [bits.empty(self.text)]
        for mask in masks[1:]:
            masks[0] |= mask
        return masks[0]

    def _follow(self) -> Positions:
        """Go from one irregular record to the next.

        A stray quote turns inside and outside around for all that follows, so the chunk is judged both ways round.
        """
        bounds = self.bounds
        odd = np.append(False, bits.are_set(self._inside, bounds[1:] - 1))
        faults: dict[bool, list[int]] = {}
        stretches = []  # the lines that lead up to each irregular record, and which way round they are
        line, lines = 0, len(bounds) - 1
        while line < lines:
            turned = bool(odd[line])
            if turned not in faults:
                faults[turned] = [*self._faults(odd, turned), lines]
            fault = faults[turned][bisect_left(faults[turned], line)]
            stretches.append((line, fault, turned))
            if fault == lines:
                break
            record = self.irregular[fault] = self.splitter.record(self.chunk.data, int(bounds[fault]))
            line = fault + 1 if record.end == bounds[fault + 1] else int(bounds.searchsorted(record.end))
        if not self.irregular:
            return np.flatnonzero(~odd)

        starts, stops, turns = np.array(stretches).T
        regular = self._regular = bits.spans(self.text, bounds[starts], bounds[stops])
        turned_round = bits.spans(self.text, bounds[starts[turns == 1]], bounds[stops[turns == 1]])
        # From here on the masks describe the regular records alone.
        self._inside = (self._inside ^ turned_round) & regular
        self._quotes = self._quotes & regular
        self._edges = self._edges & regular
        begins = np.append(True, bits.are_set(regular & ~self._inside, bounds[1:] - 1))
        begins[starts] = begins[list(self.irregular)] = begins[-1] = True
        return np.flatnonzero(begins)

    def _faults(self, odd: NDArray[np.bool_], turned: bool) -> list[int]:
        """The lines that would start an irregular record."""
        inside = ~self._inside if turned else self._inside
        firsts = np.flatnonzero(odd == turned)
        offsets = self.bounds[firsts]
        sizes = np.diff(offsets)
        wrong = np.diff(bits.rank(self._separators & ~inside, offsets)) != self.splitter.width - 1
        if len(ragged := np.flatnonzero(wrong)):
            # Polars makes a row of nulls of an empty line, which is what a blank row comes to anyway.
            wrong[ragged] = ~bits.are_set(self._breaks, offsets[ragged])
        wrong |= sizes > self.dialect.limit
        stray = self._stray_quotes(inside) if self.has_quotes else self._quotes
        if self.dialect.escape:
            stray = stray | self._find(self.dialect.escape)
        if stray.any():
            wrong |= np.diff(bits.rank(stray, offsets)) > 0
        unclosed = [] if odd[-1] == turned else [int(firsts[-1])]
        return [*firsts[:-1][wrong].tolist(), *unclosed]

    def _stray_quotes(self, inside: Mask) -> Mask:
        neighbours = self._edges | self._quotes
        # An opening quote must follow a neighbour, and a closing one must come before one.
        sound, precedes = bits.after(neighbours), bits.before(neighbours)
        sound ^= precedes
        sound &= inside
        sound ^= precedes
        strays = np.invert(sound, out=sound)
        strays &= self._quotes
        if not strays.any():
            return strays
        opening, closing = strays & inside, strays & ~inside
        if self.dialect.padding:
            for stray, step in ((opening, bits.after), (closing, bits.before)):
                if stray.any() and (padded := stray & self._past_padding(stray, step)).any():
                    stray ^= padded
                    self._padded = True
        opening |= closing
        return opening

    @cached_property
    def _padding(self) -> Mask:
        return self._find(self.dialect.padding)

    def _past_padding(self, quotes: Mask, step: Callable[[Mask], Mask]) -> Mask:
        """Those of the quotes that only padding parts from a field's edge."""
        reached = bits.empty(self.text)
        if (quotes & step(self._padding)).any():
            front = step(self._edges)
            for _ in range(_MOST_PADDING):
                front &= self._padding
                if not front.any():
                    break
                front = step(front)
                reached |= front
        return reached

    @cached_property
    def _outer_edges(self) -> Mask:
        """The separators and line ends of the regular records."""
        return self._edges & ~self._inside if self.has_quotes else self._edges

    @property
    def cell_ends(self) -> Mask:
        """Those, and the ends of the irregular records too, since a regular record's first cell follows them."""
        return self._outer_edges | (self.chunk.line_ends & ~self._inside) if self.irregular else self._outer_edges

    @cached_property
    def returns(self) -> Mask | None:
        """The carriage returns that end regular records."""
        return None if self.chunk.returns is None else self.chunk.returns & self._outer_edges

    @cached_property
    def _field_quotes(self) -> tuple[Mask, Mask]:
        """The quotes that open a field, and those that close one."""
        if not self.has_quotes:
            return self._quotes, self._quotes
        opening = self._quotes & self._inside
        closing = self._quotes ^ opening
        second = bits.after(closing)  # of a doubled quote
        second &= opening
        opening ^= second
        closing ^= bits.before(second)
        return opening, closing

    def for_polars(self) -> bytes:
        """The chunk with a bare row for each irregular record, and with what else Polars would misread put right."""
        data, returns = self.chunk.data, self.chunk.returns
        lone_returns = np.empty(0, np.int64)
        if returns is not None:
            lone_returns = bits.positions(returns & self.chunk.line_ends & ~self._inside)
        if self._padded or len(lone_returns):
            copy = io.BytesIO(data)  # unlike an array, it turns back into bytes without a second copy
            text = np.frombuffer(copy.getbuffer(), np.uint8)
            text[lone_returns] = bits.LF
            if self._padded:
                self._move_padding_inside(text)
            del text
            data = copy.getvalue()
        if not self.irregular:
            return data
        view = memoryview(data)
        starts = [0, *(record.end for record in self.irregular.values())]
        stops = [*self.bounds[list(self.irregular)].tolist(), len(view)]
        return bare_row(self.splitter).join([view[start:stop] for start, stop in zip(starts, stops, strict=True)])

    def _move_padding_inside(self, text: bits.Bytes) -> None:
        """Within the quotes, trimming removes it."""
        opening, closing = self._field_quotes
        for quotes, step in ((opening & bits.after(self._padding), -1), (closing & bits.before(self._padding), 1)):
            at = bits.positions(quotes)
            while len(at):
                text[at] = text[at + step]
                at = at + step
                text[at] = self.dialect.quote[0]
                at = at[bits.are_set(self._padding, at + step)]

    def untidy_cells(self, wide_spaces: tuple[Positions, Positions]) -> Mask:
        """A byte of each value that is to be trimmed or is `""`. `wide_spaces` bound the spaces outside ASCII."""
        opening, closing = self._field_quotes
        if not self.dialect.trim:
            return closing & bits.after(opening)
        edges = self._outer_edges
        spaces = bits.where(self.text, ord(" "), np.less_equal)
        if len(wide_spaces[0]):
            spaces |= bits.spans(self.text, *wide_spaces)
        if self._regular is not None:
            spaces &= self._regular
            edges = edges | ~self._regular
        spaces &= ~edges
        if not (self.has_quotes or spaces.any()):
            return spaces
        untidy = bits.after(edges | opening)
        untidy &= spaces | closing
        spaces &= bits.before(edges | closing)
        untidy |= spaces
        return untidy

    def records_at(self, at: Positions) -> Positions:
        return self.offsets.searchsorted(at, "right") - 1

    def cells_at(self, at: Positions) -> tuple[Positions, Positions]:
        """The record and the field of each byte. The field means nothing in an irregular record."""
        records = self.records_at(at)
        passed = bits.rank(self._separators & self._outer_edges, np.concatenate((at, self.offsets[records])))
        return records, passed[: len(at)] - passed[len(at) :]

    def enclosed_lines(self) -> Positions:
        """The lines within one quoted field of a regular record that have a record's width."""
        within = bits.are_set(self._inside, self.bounds[1:] - 1)
        is_wide = np.diff(bits.rank(self._separators, self.bounds[1:])) == self.splitter.width - 1
        lines = np.flatnonzero(within[:-1] & within[1:] & is_wide) + 1
        lines = lines[~bits.are_set(self.chunk.line_ends, self.bounds[lines])]
        return lines[self._count(self._field_quotes[1], lines) == 0]

    def copy_of(self, lines: Positions) -> Chunk:
        starts, ends = self.bounds[lines], self.bounds[lines + 1]
        return Chunk.of(bare_row(self.splitter) + self.text[bits.flags_of(self.text, starts, ends)].tobytes())

    def quoted_fields(self, quote: bytes) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Of enclosed lines, scanned with no quote mark: those with a field that starts with one, and those malformed.

        Their quotes are all doubled, so such a field closes at once, and no text may follow.
        """
        quotes, lines = self._find(quote), np.arange(1, len(self.bounds) - 1)
        starts = quotes & (bits.after(self._edges) | self._past_padding(quotes, bits.after))
        text_follows = bits.before(bits.before(~(quotes | self._edges | self._padding)))
        return self._count(starts, lines) > 0, self._count(starts & text_follows, lines) > 0

    def _count(self, mask: Mask, lines: Positions) -> Positions:
        if not len(lines):
            return lines
        marks = bits.rank(mask, self.bounds[np.concatenate((lines, lines + 1))])
        return marks[len(lines) :] - marks[: len(lines)]

    def plainly_written(self) -> NDArray[np.bool_] | None:
        """The regular records with commas, a line feed, and quotes only where a value needs them. None if few are."""
        chunk, is_plain = self.chunk, np.ones(len(self.offsets) - 1, np.bool_)
        if self.dialect.separator != b"," or (self.returns is not None and (self.returns & chunk.line_ends).any()):
            return None
        if self.dialect.quote != b'"':
            return None if self.has_quotes or b'"' in chunk.data else is_plain
        if self.has_quotes:
            opening = self._field_quotes[0]
            reasons = (self._edges | (self._quotes ^ opening)) & self._inside
            if bits.count(opening) > 2 * bits.count(reasons) + _FEW:
                return None
            at = bits.positions(opening)
            needless = at[np.diff(bits.rank(reasons, np.append(at, len(self.text)))) == 0]
            is_plain[self.records_at(needless)] = False
        return is_plain
