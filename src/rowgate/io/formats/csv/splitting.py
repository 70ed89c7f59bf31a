"""The rules of delimited text, a record at a time. Every faster path must agree with this one."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from rowgate.io.block import MAX_RECORD_BYTES
from rowgate.io.header import is_blank

UNCLOSED = "a quote opens on this line and never closes"
AFTER_QUOTE = "text follows a field's closing quote; double each quote inside a quoted field, or set read.escape"
LINE_END = re.compile(rb"\r\n?|\n")
_NEVER = b"(?!)"


class LineTooLong(Exception):
    """The line that starts at this offset is over the limit."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


class Record(NamedTuple):
    end: int  # just past its line end
    cells: Sequence[str] = ()  # none where it is malformed
    problem: str | None = None
    wants_more: bool = False  # bytes beyond those given could change the outcome


class Dialect:
    """The marks that a file is written with. It reads UTF-8 bytes that end with a line end."""

    def __init__(self, separator: str, quote: str, escape: str | None, trim: bool) -> None:
        self.separator = separator.encode()
        self.quote = quote.encode()
        self.escape = escape.encode() if escape and escape != quote else b""
        self.trim = trim
        self.limit = MAX_RECORD_BYTES
        # May stand between a separator and a quote.
        self.padding = b" \t".translate(None, self.separator + self.quote + self.escape) if trim else b""

        separating, quoting, escaping = map(re.escape, (self.separator, self.quote, self.escape))
        quoting = quoting or _NEVER
        escaped = escaping or _NEVER

        def up_to(stops: bytes, pair: bytes = _NEVER) -> bytes:
            plain = b"[^%b%b]*+" % (stops, escaping)
            return rb"%b(?:(?:%b|%b(?:\r\n|.))%b)*+" % (plain, pair, escaped, plain)

        pad = b"[%b]*+" % self.padding if self.padding else b""
        self._line = re.compile(up_to(rb"\r\n"), re.DOTALL)
        self._plain = re.compile(up_to(separating + rb"\r\n"), re.DOTALL)
        self._opening = re.compile(pad + quoting)
        self._quoted = re.compile(b"(%b)%b%b" % (up_to(quoting, quoting * 2), quoting, pad), re.DOTALL)
        self._needs_care = re.compile(b"%b|(?:^|%b)%b%b" % (escaped, separating, pad, quoting))
        self._escaped = re.compile(rb"%b(\r\n|.)" % escaped, re.DOTALL)
        self._escaped_or_doubled = re.compile(b"%b|%b(%b)" % (self._escaped.pattern, quoting, quoting), re.DOTALL)

    def line(self, data: bytes, start: int) -> tuple[int, int]:
        """Where the text of the line at `start` stops, and where the next line starts."""
        text = self._line.match(data, start, start + self.limit + 3)
        stop = text.end() if text else start
        if stop - start > self.limit:
            raise LineTooLong(start)
        ending = LINE_END.match(data, stop)
        return stop, ending.end() if ending else len(data)

    def split(self, data: bytes, start: int, most: int) -> Record:
        """The record at `start`, of any width. It gives up after `most` fields, so that recovery stays linear."""
        stop, next_line = self.line(data, start)
        text = data[start:stop]
        if not ((self.escape or self.quote in text) and self._needs_care.search(text)):
            return Record(next_line, text.decode().split(self.separator.decode(), most))
        cells: list[str] = []
        at, horizon = start, min(len(data), start + self.limit + 1)
        while True:
            if opening := self._opening.match(data, at, horizon):
                field = self._quoted.match(data, opening.end(), horizon)
                at, value = (field.end(), self._unquote(field[1])) if field else (horizon, b"")
            else:
                field = self._plain.match(data, at, horizon)
                at, value = (field.end(), self._unescape(field[0])) if field else (horizon, b"")
            if at >= horizon:
                return Record(next_line, (), UNCLOSED, wants_more=horizon - start <= self.limit)
            cells.append(value.decode())
            if ending := LINE_END.match(data, at):
                return Record(ending.end(), cells)
            if data[at] != self.separator[0]:
                return Record(next_line, (), AFTER_QUOTE if at < stop else UNCLOSED)
            if len(cells) > most:
                return Record(next_line, cells) if at < stop else Record(next_line, (), UNCLOSED)
            at += 1

    def enclosed(self, record: bytes) -> Iterator[bytes]:
        """The lines of a well-formed record that lie wholly within one quoted field."""
        at = 0
        while at < len(record):
            opening = self._opening.match(record, at)
            field = self._quoted.match(record, opening.end()) if opening else self._plain.match(record, at)
            if field is None:
                return
            if opening:
                yield from (field[1] + self.quote).splitlines(keepends=True)[1:-1]
            at = field.end() + 1

    def _unescape(self, text: bytes) -> bytes:
        return self._escaped.sub(rb"\1", text) if self.escape else text

    def _unquote(self, text: bytes) -> bytes:
        if self.escape and self.escape in text:
            return self._escaped_or_doubled.sub(rb"\1\2", text)
        return text.replace(self.quote * 2, self.quote)


class Splitter(msgspec.Struct, frozen=True):
    """Reads the records of a table whose width is known."""

    dialect: Dialect
    width: int
    are_records: Callable[[Sequence[Sequence[str]]], Sequence[bool]]  # of rows that have the right width

    def record(self, data: bytes, start: int) -> Record:
        """The record at `start`: its cells or its problem. A blank row has neither."""
        most = 2 * self.width + 8
        record = self.dialect.split(data, start, most)
        if record.problem or len(record.cells) == self.width:
            return record
        next_line = self.dialect.line(data, start)[1]
        if record.end > next_line and self._holds_record(data[next_line : record.end]):
            # The wrong width shows that the quote was a stray one, and it may not take good lines with it.
            return Record(next_line, (), UNCLOSED)
        count = len(record.cells)
        if count > most:
            if not data[start : record.end].translate(None, self.dialect.separator + self.dialect.quote).strip():
                return Record(record.end)
        elif is_blank(record.cells):
            return Record(record.end)
        found = f"more than {most} fields" if count > most else f"{count} field{'s' * (count != 1)}"
        return Record(record.end, (), f"the record has {found} where the table has {self.width}")

    def cells_alone(self, line: bytes) -> Sequence[str] | None:
        """The cells of a line that would be a row of the table if it stood alone."""
        cells = self.dialect.split(line, 0, self.width).cells
        return cells if len(cells) == self.width and not is_blank(cells) else None

    def _holds_record(self, lines: bytes) -> bool:
        rows = [cells for line in lines.splitlines(keepends=True) if (cells := self.cells_alone(line))]
        return bool(rows) and any(self.are_records(rows))
