"""Reads the top of a file to learn its separator, its header and where its records start."""

import codecs
import json
import re
from copy import replace

import msgspec

from rowgate.errors import DataError
from rowgate.io.block import MAX_COLUMNS, MAX_RECORD_BYTES, File, Wanted
from rowgate.io.formats.csv.decoding import Utf8Stream, count_lines, placing_faults, undecodable
from rowgate.io.formats.csv.splitting import Dialect, Record
from rowgate.io.header import SEARCH_ROWS, Header, Row, find_header, is_blank, locate, usual_width

_SEPARATORS = ",;\t|"
_RARE_SEPARATORS = _SEPARATORS + "^~:#*! \x01\x1f"  # only ever suggested
_SEPARATOR_LINE = re.compile(rb'"?sep=([\t -~])"?[ ,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
# UTF-16 and UTF-32 without a mark can be valid UTF-8, but they give themselves away.
_NUL_IN_FIRST_LINE = re.compile(rb"[^\r\n\0]*+\0")
# Other kinds of file would be taken for text in a wrong encoding.
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive; end its name in .xlsx or .zip",
    b"\xd0\xcf\x11\xe0": "a workbook; end its name in .xls",
    b"\x1f\x8b": "packed; end its name in .gz",
    b"\x28\xb5\x2f\xfd": "packed; end its name in .zst",
    b"PAR1\x15": "Parquet; end its name in .parquet",
    b"ARROW1\0": "Arrow; end its name in .arrow",
}
_JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*"[^"\r\n]*"\s*:')
_FEW_ROWS = 30
_FIRST_BYTES = 1 << 16
_MOST_BYTES = 2 * MAX_RECORD_BYTES


class Opening(msgspec.Struct, frozen=True):
    dialect: Dialect
    header: Header
    offset: int  # of the first record, in the text as UTF-8
    line: int


class _Top(msgspec.Struct):
    """The first rows, as one dialect reads them."""

    dialect: Dialect
    rows: list[Row] = []
    records: dict[int, Record] = {}  # by line
    filled: int = 0  # rows that could be the header

    def read(self, data: bytes, start: int, line: int, count: int, wanted: Wanted, whole: bool) -> None:
        blank_lines = re.compile(rb"[%b\r\n]*[\r\n]" % re.escape(self.dialect.separator + self.dialect.padding))
        while start < len(data) and self.filled < count:
            if blank := blank_lines.match(data, start):
                start, line = blank.end(), line + count_lines(blank[0], blank.end())
                continue
            is_title = line < (wanted.read.header_line or 0)
            stop, next_line = self.dialect.line(data, start)
            record = Record(next_line) if is_title else self.dialect.split(data, start, MAX_COLUMNS)
            if record.wants_more and not whole:
                return
            cells = record.cells or [data[start:stop].decode()]
            if not is_blank(cells):
                self.rows.append((line, cells))
                self.records[line] = record
                self.filled += not is_title
            line += count_lines(data[start : record.end], record.end)
            start = record.end

    def fit(self, wanted: Wanted) -> tuple[int, ...]:
        """Of two dialects the one with the greater fit wins. It starts with 1 if no later row could do better."""
        candidate = locate(self.rows, wanted)
        if candidate is None:
            return (-1,)
        if not wanted.read.header:
            width = usual_width(self.rows, wanted)
            return 0, 1 < width == len(wanted.columns), width
        line, cells = self.rows[candidate.index]
        if candidate.complete and candidate.found:
            return 1, -line, candidate.found
        # Where two separators split the header alike, the rows below show which is real.
        fitting = sum(len(below) == len(cells) > 1 for _, below in self.rows)
        return candidate.complete, candidate.found, len(cells), fitting


def open_table(file: File, wanted: Wanted) -> Opening:
    read = wanted.read
    start_of_file, size = b"", _FIRST_BYTES
    counts = _rows_to_try(wanted)
    with file.open() as raw:
        stream = Utf8Stream(raw, file.name, read.encoding)
        while True:
            start_of_file = stream.extend(start_of_file, size)
            whole = stream.ended or size >= _MOST_BYTES
            if kind := next((kind for mark, kind in _NOT_TEXT.items() if start_of_file.startswith(mark)), None):
                raise DataError(f"{file.name} is not delimited text, but {kind}")
            data = _whole_lines(start_of_file, stream.ended)
            start, line, separators = _preamble(data, wanted)
            if _NUL_IN_FIRST_LINE.match(data):
                raise undecodable(file.name, 1, read.encoding)
            tops = [_Top(Dialect(separator, read.quote, read.escape, read.trim)) for separator in separators]
            with placing_faults(data, 1, file.name, read.encoding):
                for top in tops:
                    top.read(data, start, line, counts[0], wanted, whole)
            if not whole and any(top.filled < counts[0] for top in tops):
                size *= 8
                continue
            best = max(tops, key=lambda top: top.fit(wanted))
            del counts[0]
            if best.fit(wanted)[0] == 1 or not counts:
                return _settle(best, data, start, line, file.name, wanted)


def _rows_to_try(wanted: Wanted) -> list[int]:
    """How many rows to read at each attempt. Most headers are on the first line."""
    if not wanted.read.header:
        return [SEARCH_ROWS]
    if not wanted.columns:
        return [_FEW_ROWS]
    return [1] if wanted.read.header_line else [1, _FEW_ROWS, SEARCH_ROWS]


def _whole_lines(data: bytes, ended: bool) -> bytes:
    if ended:
        return data if data.endswith((b"\n", b"\r")) else data + b"\n"
    end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
    # A line that is over the limit stays, to be refused.
    return data if len(data) - end > MAX_RECORD_BYTES + 1 else data[:end]


def _preamble(data: bytes, wanted: Wanted) -> tuple[int, int, str]:
    """The offset and line past any byte order mark and `sep=` line, and the separators to try."""
    read = wanted.read
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    stated = _SEPARATOR_LINE.match(data, start) if read.header_line != 1 else None
    marks = (read.quote, read.escape)
    if stated and stated[1].decode() not in marks:
        return stated.end(), 2, read.separator or stated[1].decode()
    # In a lone column every separator fits the header, and the one in its numbers must not win.
    separators = sorted(_SEPARATORS, key=lambda mark: mark in (read.decimal, read.thousands))
    return start, 1, read.separator or "".join(mark for mark in separators if mark not in marks)


def _settle(top: _Top, data: bytes, start: int, line: int, name: str, wanted: Wanted) -> Opening:
    _refuse_other_separator(top.rows, name, wanted)
    header = find_header(top.rows, name, wanted)
    if line > 1:
        header = replace(header, notes=(f"{name}: skipped line 1, which names the separator", *header.notes))
    if not header.line:
        return Opening(top.dialect, header, start, line)
    record = top.records[header.line]
    if record.problem and _JSON.match(data, start):
        raise DataError(f"{name} is not delimited text, but JSON; end its name in .json, or set read.format: json")
    if record.problem:
        raise DataError(f"{name}, line {header.line}: the header cannot be read: {record.problem}")
    return Opening(top.dialect, header, record.end, 1 + count_lines(data, record.end))


def _refuse_other_separator(rows: list[Row], name: str, wanted: Wanted) -> None:
    """Otherwise every column would be reported as missing."""
    candidate = locate(rows, wanted)
    if candidate is None or candidate.complete or candidate.found:
        return
    lone = [(line, cells[0] or "") for line, cells in rows[:_FEW_ROWS] if len(cells) == 1]
    for mark in _RARE_SEPARATORS:
        split = [(line, text.split(mark, MAX_COLUMNS)) for line, text in lone if mark in text]
        if (other := locate(split, wanted)) and other.complete:
            shown = "tab" if mark == "\t" else json.dumps(mark)
            raise DataError(
                f"{name}, line {split[other.index][0]}: the header has another separator; set read.separator: {shown}"
            )
