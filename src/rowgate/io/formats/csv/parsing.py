"""Turns a chunk into rows of tidy text, and sets aside what is malformed."""

from collections.abc import Sequence
from copy import replace
from functools import reduce
from operator import or_

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from rowgate.io.block import Block, Verbatim, Wanted
from rowgate.io.formats.csv.bits import Positions
from rowgate.io.formats.csv.cutting import Chunk
from rowgate.io.formats.csv.scanning import Scan
from rowgate.io.formats.csv.splitting import Dialect, Splitter
from rowgate.io.formats.csv.tidying import tidy_scanned
from rowgate.io.header import Header, tidy

REPEATED_HEADER = "the header is repeated here"
SWALLOWED = (
    "a quoted field on lines {} to {} encloses a line that is itself a valid record; "
    "remove the stray quotes, or set read.multiline: true if it is one value"
)


class _Rows(msgspec.Struct, frozen=True):
    """A row for each record of a scan. Columns are named by position."""

    values: pl.DataFrame
    malformed: dict[int, str]  # by row
    blank: NDArray[np.bool_]
    altered: NDArray[np.bool_]  # the rows where some value differs from its bytes


class Parser:
    def __init__(self, dialect: Dialect, header: Header, wanted: Wanted) -> None:
        self._header, self._wanted = header, wanted
        self._schema = pl.Schema({str(at): pl.String for at in range(len(header.names))})
        self.splitter = Splitter(dialect, len(header.names), lambda rows: self._pass(self._frame(rows)).tolist())
        unquoted = Dialect(dialect.separator.decode(), "", dialect.escape.decode(), dialect.trim)
        self._unquoted = Splitter(unquoted, len(header.names), lambda rows: [False] * len(rows))

    def parse(self, chunk: Chunk) -> Block:
        """The block has a column for every field, named by its position."""
        scan = Scan(chunk, self.splitter)
        rows = self._rows(scan)
        malformed = rows.malformed | dict.fromkeys(self._repeated_headers(rows.values), REPEATED_HEADER)
        lines, starts, ends = scan.firsts[:-1], scan.offsets[:-1], scan.offsets[1:]
        kept = ~rows.blank
        faults = {int(lines[row]): (problem, starts[row], ends[row]) for row, problem in malformed.items()}
        sources = None  # for each row of the block, the record it comes from
        if swallowing := [row for row in self._swallowing(scan) if row not in malformed]:
            repeats = kept.astype(np.int64)
            for row in swallowing:
                span = range(scan.firsts[row], scan.firsts[row + 1])
                problem = SWALLOWED.format(chunk.first_line + span[0], chunk.first_line + span[-1])
                filled = [at for at in span if chunk.data[scan.bounds[at] : scan.bounds[at + 1]].strip()]
                faults |= {at: (problem, scan.bounds[at], scan.bounds[at + 1]) for at in filled}
                repeats[row] = len(filled)
            sources = np.repeat(np.arange(len(kept)), repeats)
            lines = np.union1d(lines[kept], list(faults))
        elif not kept[1:].all():
            sources = np.flatnonzero(kept)
            lines = lines[sources]
        else:
            lines = lines[1:]

        picked = slice(1, None) if sources is None else sources
        values = rows.values.slice(1) if sources is None else rows.values[sources]
        verbatim = None
        if (is_plain := scan.plainly_written()) is not None:
            is_exact = (is_plain & ~rows.altered)[picked]
            verbatim = Verbatim(chunk.data, starts[picked], ends[picked], is_exact, scan.cell_ends, scan.returns)
        block = Block(values, pl.Series(lines + chunk.first_line), chunk.progress, verbatim=verbatim)
        if not faults:
            return block
        ordered = sorted(faults)
        at = lines.searchsorted(ordered)
        nothing = pl.Series(dtype=pl.String)
        problems = nothing.clear(len(lines)).scatter(at, [faults[line][0] for line in ordered])
        raws = [chunk.data[faults[line][1] : faults[line][2]].rstrip(b"\r\n").decode() for line in ordered]
        if len(faults) > len(rows.malformed):
            values = values.select(pl.when(problems.is_null()).then(pl.all()).name.keep())
        return replace(block, values=values, problems=problems, raw=nothing.clear(len(lines)).scatter(at, raws))

    def _rows(self, scan: Scan) -> _Rows:
        dialect = scan.dialect
        try:
            values = pl.scan_csv(
                scan.for_polars(),
                has_header=False,
                schema=self._schema,
                separator=dialect.separator.decode(),
                quote_char=dialect.quote.decode() if scan.has_quotes else None,
            ).collect()
        except pl.exceptions.ComputeError:
            scan.chunk.data.decode()  # Polars does not say where the bytes are wrong
            raise
        if values.height != len(scan.firsts) - 1:
            raise AssertionError(f"Polars found {values.height} rows in {len(scan.firsts) - 1} records")
        values, altered = tidy_scanned(values, scan)

        irregular = dict(
            zip(scan.firsts.searchsorted(list(scan.irregular)).tolist(), scan.irregular.values(), strict=True)
        )
        if split := {row: record.cells for row, record in irregular.items() if record.cells}:
            order = np.arange(values.height, dtype=np.uint32)
            altered[list(split)] = True
            order[list(split)] = np.arange(len(split)) + values.height
            values = pl.concat([values, self._frame(list(split.values()))], rechunk=True)[order]
        malformed = {row: record.problem for row, record in irregular.items() if record.problem}

        if values.width == 1:  # here a blank line is a null
            blank = np.zeros(values.height, np.bool_)
            blank[[0, *(row for row, record in irregular.items() if not (record.cells or record.problem))]] = True
            altered |= values.to_series().is_null().to_numpy()
        else:
            blank = self._blank(values, len(malformed) + 1)
            blank[list(malformed)] = False
            blank[0] = True
        return _Rows(values, malformed, blank, altered)

    def _blank(self, values: pl.DataFrame, known: int = 0) -> NDArray[np.bool_]:
        """The rows with nothing in them, unless there are no more than the `known` ones."""
        trim = self.splitter.dialect.trim
        found, blank = np.zeros(values.height, np.bool_), None
        columns = sorted(values.get_columns(), key=pl.Series.null_count)
        if trim and columns[0].null_count() <= known:
            return found
        for column in columns:
            is_empty = column.is_null() if trim else (column.str.strip_chars() == "").fill_null(True)
            blank = is_empty if blank is None else blank & is_empty
            if blank.sum() <= known:
                return found
        return found if blank is None else blank.to_numpy(writable=True)

    def _frame(self, rows: Sequence[Sequence[str]]) -> pl.DataFrame:
        trim = self.splitter.dialect.trim
        return pl.DataFrame(
            [[tidy(cell, trim) for cell in cells] for cells in zip(*rows, strict=True)], self._schema, orient="col"
        )

    def _pass(self, values: pl.DataFrame) -> NDArray[np.bool_]:
        """Which rows would pass the contract's column checks."""
        named = pl.DataFrame({name: values.to_series(at) for at, name in self._header.kept().items()})
        if not named.width:
            return np.ones(values.height, np.bool_)
        return self._wanted.are_records(named).fill_null(False).to_numpy()

    def _repeated_headers(self, values: pl.DataFrame) -> list[int]:
        names = self._header.kept() if self._header.line else {}
        rows = None
        for at, name in reversed(names.items()):
            spellings = {name, name.lower(), name.upper(), name.title()} if len(names) > 1 else {name}
            if at == 0:  # files that were joined end to end each bring their byte order mark
                spellings |= {f"\ufeff{quote}{text}{quote}" for text in spellings for quote in ("", '"')}
            cells = values.to_series(at) if rows is None else values.to_series(at)[rows]
            cells = cells if self.splitter.dialect.trim else cells.str.strip_chars()
            if rows is None:  # lengths are the cheapest thing to compare
                sizes = cells.str.len_bytes()
                rows = reduce(or_, (sizes == size for size in {len(text.encode()) for text in spellings})).arg_true()
                cells = cells[rows]
            rows = rows.filter(reduce(or_, (cells == spelling for spelling in spellings))) if len(rows) else rows
            if rows.is_empty():
                break
        return [] if rows is None else rows.to_list()

    def _swallowing(self, scan: Scan) -> list[int]:
        """The records with a quoted field that encloses a line which would be a valid record."""
        if self._wanted.read.multiline or len(scan.firsts) == len(scan.bounds):
            return []
        found = self._valid_lines(scan, scan.enclosed_lines())
        suspects = [
            (line, cells)
            for line, record in scan.irregular.items()
            if record.cells and record.end > scan.bounds[line + 1]
            for text in scan.dialect.enclosed(scan.chunk.data[scan.bounds[line] : record.end])
            if (cells := self.splitter.cells_alone(text))
        ]
        if suspects:
            lines, rows = zip(*suspects, strict=True)
            found += np.array(lines)[self._pass(self._frame(rows))].tolist()
        swallowing: list[int] = np.unique(scan.firsts.searchsorted(found, "right") - 1).tolist()
        return swallowing

    def _valid_lines(self, scan: Scan, lines: Positions) -> list[int]:
        """Read enclosed lines as a table of their own. Their quotes are all doubled, so each is one record."""
        if not len(lines):
            return []
        alone = Scan(scan.copy_of(lines), self._unquoted)
        is_quoted, is_malformed = alone.quoted_fields(scan.dialect.quote)
        found: list[int] = lines[self._valid_rows(alone) & ~is_quoted].tolist()
        if len(quoted := lines[is_quoted & ~is_malformed]):
            found += quoted[self._valid_rows(Scan(scan.copy_of(quoted), self.splitter))].tolist()
        return found

    def _valid_rows(self, scan: Scan) -> NDArray[np.bool_]:
        values = self._rows(scan).values.slice(1)
        return self._pass(values) & ~self._blank(values)
