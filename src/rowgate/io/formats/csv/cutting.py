"""Cuts a file into chunks that can each be read alone, looking at little but their last lines."""

import io
from collections.abc import Generator, Iterator

import msgspec
import numpy as np

from rowgate.errors import DataError
from rowgate.io.block import BLOCK_BYTES, MAX_RECORD_BYTES, File
from rowgate.io.formats.csv import bits
from rowgate.io.formats.csv.decoding import Utf8Stream, count_lines, placing_faults, too_long
from rowgate.io.formats.csv.opening import Opening
from rowgate.io.formats.csv.splitting import LINE_END, Dialect, Splitter
from rowgate.io.header import spell_lines
from rowgate.io.reading import Read

_TAIL_BYTES = 1 << 12
_CELLS_ALWAYS_ALLOWED = 1 << 20


class Chunk(msgspec.Struct, frozen=True):
    """Whole records, led by a row of bare separators that is not the file's.

    That row gives the first record a line end before it, and hides its first bytes from Polars, which would take
    `x^` for the start of a compressed stream and drop a byte order mark.
    """

    data: bytes
    first_line: int  # the number that the leading row would have
    line_ends: bits.Mask
    returns: bits.Mask | None
    progress: float = 0.0

    @classmethod
    def of(cls, data: bytes, first_line: int = 0, progress: float = 0.0) -> Chunk:
        return cls(data, first_line, *bits.line_ends(data), progress)


def bare_row(splitter: Splitter) -> bytes:
    return splitter.dialect.separator * (splitter.width - 1) + b"\n"


class Cutter:
    """One pass over a file's records."""

    def __init__(self, file: File, read: Read, opening: Opening, splitter: Splitter) -> None:
        self._file, self._read, self._opening, self._splitter = file, read, opening, splitter
        self._dialect = splitter.dialect
        self._lead = len(bare_row(splitter))
        self._line = opening.line - 1
        # Whether these last lines are data depends on what follows them.
        self._holds_back = bool(read.skip_footer) or splitter.width == 1
        self.notes: list[str] = []

    def chunks(self, size: int) -> Generator[Chunk]:
        lead, offset = self._lead, self._opening.offset
        size = usual = min(size, (self._file.size or size) + 1)
        with self._file.open() as raw:
            stream = Utf8Stream(raw, self._file.name, self._read.encoding)
            bare = bare_row(self._splitter)
            data = stream.extend(bare + stream.extend(b"", offset)[offset:], lead + size)
            while not stream.ended:
                if (cut := self._cut(data)) > lead:
                    # Nobody else holds the bytes, so they are cut short where they lie.
                    whole, data = io.BytesIO(data), bare + data[cut:]
                    whole.truncate(cut)
                    yield from self._chunks_of(
                        whole.getvalue(), min(stream.consumed / (self._file.size or np.inf), 1.0)
                    )
                    del whole
                    # No larger than the last, so that it fits the memory which an earlier chunk has left.
                    size = cut - lead if 0.9 * usual < cut - lead <= usual else usual
                left = len(data) - lead
                goal = lead + size if 2 * left < size else len(data) + max(size, min(left, BLOCK_BYTES))
                data = stream.extend(data, goal)
        data += b"" if data.endswith((b"\r", b"\n")) else b"\n"
        cut = self._drop_footer(data) if self._holds_back else len(data)
        if cut > lead:
            yield from self._chunks_of(data[:cut], 1.0)

    def _chunks_of(self, data: bytes, progress: float) -> Iterator[Chunk]:
        """One, unless its lines are so short that a row of the table's width for each would outgrow memory."""
        whole = Chunk.of(data, self._line, progress)
        lines, most = bits.count(whole.line_ends), max(len(data), _CELLS_ALWAYS_ALLOWED) // self._splitter.width
        if lines <= 4 * most:
            self._line += lines - 1
            yield whole
            return
        start, bare = self._lead, data[: self._lead]
        for end in [*(bits.positions(whole.line_ends)[most:-1:most] + 1).tolist(), len(data)]:
            part = bare + data[start:end]
            plain = _without_escapes(part, self._dialect)
            cut = len(part) if end == len(data) else self._record_end(part, plain, _line_start(plain, len(part)))
            if cut > self._lead:
                chunk = Chunk.of(part[:cut], self._line, progress)
                self._line, start = self._line + bits.count(chunk.line_ends) - 1, start + cut - self._lead
                yield chunk

    def _cut(self, buffer: bytes) -> int:
        """The end of a record, as late as can be told without reading on."""
        used, plain = len(buffer), _without_escapes(buffer, self._dialect)
        # A last carriage return may be the first half of a line end.
        end = _line_start(plain, used - (buffer[used - 1] == bits.CR))
        if used - end > self._dialect.limit + 1:
            raise too_long(self._file.name, self._line + count_lines(buffer, end))
        if self._holds_back:
            end = _line_start(plain, self._footer(buffer, end)[0])
            if used - end > 4 * MAX_RECORD_BYTES:
                raise DataError(
                    f"{self._file.name}: over {4 * MAX_RECORD_BYTES >> 20} MiB of blank or footer lines "
                    "stand together; remove them, or lower read.skip_footer"
                )
            # Only a chunk that some value follows may end in blank lines.
            end = _line_start(plain, max(self._filled_end(buffer, end) - 1, self._lead) - 1)
            end = max(end, self._lead)
        return self._record_end(buffer, plain, end)

    def _record_end(self, buffer: bytes, plain: bytes, end: int) -> int:
        """The latest one up to `end`, where a line starts."""
        cut = _certain_cut(plain, end, self._dialect)
        return cut if cut > self._lead else self._walk(buffer[:end])

    def _walk(self, data: bytes) -> int:
        """Where no quote shows which side of it is inside, the records are followed one by one."""
        at, last_quote = self._lead, data.rfind(self._dialect.quote)
        with placing_faults(data, self._line, self._file.name, self._read.encoding):
            while at <= last_quote and at < len(data):
                record = self._splitter.record(data, at)
                if record.wants_more:
                    return at
                at = record.end
        return len(data)

    def _filled_end(self, buffer: bytes, end: int) -> int:
        """The end of the last line before `end` that is not blank."""
        while end > self._lead:
            start = max(end - _TAIL_BYTES, self._lead)
            if kept := len(buffer[start:end].rstrip(b" \t\r\n" + self._dialect.separator)):
                ending = LINE_END.search(buffer, start + kept)
                return ending.end() if ending else end
            end = start
        return self._lead

    def _footer(self, buffer: bytes, end: int) -> tuple[int, int]:
        """Where the footer would start and end if the file ended at `end`."""
        start = end = self._filled_end(buffer, end)
        for _ in range(self._read.skip_footer):
            if start <= self._lead:
                break
            start = _line_start(buffer, start - (2 if buffer.endswith(b"\r\n", 0, start) else 1))
        return start, end

    def _drop_footer(self, buffer: bytes) -> int:
        start, end = self._footer(buffer, len(buffer))
        if start < end:
            data = buffer[:end]
            with placing_faults(data, self._line, self._file.name, self._read.encoding):
                data.decode()
            lines = range(self._line + count_lines(data, start), self._line + count_lines(data, end))
            self.notes.append(f"{self._file.name}: skipped {spell_lines(lines)} as the footer")
        return self._filled_end(buffer, start)


def _line_start(buffer: bytes, at: int) -> int:
    """The start of the line that holds the byte at `at`."""
    feed = buffer.rfind(b"\n", 0, at)
    is_split = buffer.startswith(b"\r\n", max(at - 1, 0))
    return max(feed, buffer.rfind(b"\r", feed + 1, max(at - is_split, 0))) + 1


def _without_escapes(buffer: bytes, dialect: Dialect) -> bytes:
    """The same text with escaped quotes and line ends blotted out."""
    if dialect.escape and dialect.escape in buffer:
        for mark in filter(None, (dialect.escape, dialect.quote, b"\r\n", b"\r", b"\n")):
            buffer = buffer.replace(dialect.escape + mark, b"\xff" * (1 + len(mark)))
    return buffer


def _certain_cut(buffer: bytes, end: int, dialect: Dialect) -> int:
    """The last line start up to `end` that no quoted field can enclose, whatever came before; or 0.

    Inside a quoted field quotes come in pairs. So a field that encloses a place opens with the last odd run of quotes
    before it, just after a field's edge, and closes with the next odd run, just before one.
    """
    last = buffer.rfind(dialect.quote, 0, end) if dialect.quote else -1
    if last < 0:
        return end
    edges = np.zeros(256, np.bool_)
    edges[list(b"\r\n" + dialect.separator + dialect.padding)] = True
    reach = _TAIL_BYTES
    while True:
        start = max(_line_start(buffer, max(last - reach, 0)) - 1, 0)
        text = np.frombuffer(buffer[start : last + 2], np.uint8)
        turns = np.flatnonzero(np.diff(text == dialect.quote[0]))
        runs = turns.reshape(-1, 2)  # the byte before each run of quotes, and its last quote
        runs = runs[(runs[:, 1] - runs[:, 0]) % 2 == 1]
        # Gap N lies before run N.
        may_open = np.append(start > 0, edges[text[runs[:, 0]]])
        may_close = np.append(edges[text[runs[:, 1] + 1]], True)
        certain, lasts = ~(may_open & may_close), runs[:, 1] + start
        cut = end
        while cut > start:
            gap = int(lasts.searchsorted(cut))
            if certain[gap]:
                return cut
            cut = _line_start(buffer, int(lasts[gap - 1])) if gap else 0
        if not start:
            return 0
        reach *= 16
