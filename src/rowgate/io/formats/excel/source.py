"""Finds the sheet with the table, and reads the table as blocks of text."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec
import polars as pl

from rowgate.errors import DataError, suggest
from rowgate.io.block import MAX_COLUMNS, MAX_RECORD_BYTES, Block, File, Source, Wanted
from rowgate.io.formats.excel.workbook import Sheet, Workbook
from rowgate.io.header import SEARCH_ROWS, Candidate, Row, find_header, is_blank, locate, spell_lines
from rowgate.io.names import fold

# Cells pass through Python objects, about so many at a time.
_CELLS_AT_ONCE = 250_000
_LINE = "line"  # beside columns that go by their position


class _Top(msgspec.Struct, frozen=True):
    """A sheet's first rows, and the one among them that is most like the header."""

    sheet: str
    rows: list[Row]
    header: Candidate
    has_data: bool

    @property
    def names(self) -> set[str]:
        return {fold(cell) for cell in self.rows[self.header.index][1] if cell}


def _top(sheet: Sheet, wanted: Wanted) -> _Top | None:
    if len(sheet.columns) > MAX_COLUMNS:
        raise DataError(
            f"{sheet.place}: {len(sheet.columns):,} columns is over the limit of {MAX_COLUMNS:,} columns; "
            "split the table, or delete the stray cells beside it"
        )
    stop = min(max(sheet.rows.start + SEARCH_ROWS, wanted.read.header_line or 0), sheet.rows.stop)
    rows: list[Row] = []
    for span, columns in sheet.cells(sheet.rows.start, stop, SEARCH_ROWS):
        cells = zip(*(text.to_list() for text, _ in columns), strict=True)
        rows += enumerate(cells, span.start + 1)
    if header := locate(rows, wanted):
        below = rows[header.index + wanted.read.header :]
        return _Top(sheet.name, rows, header, stop < sheet.rows.stop or not all(is_blank(row) for _, row in below))
    return None


def _choose(workbook: Workbook, wanted: Wanted) -> tuple[Sheet, list[Row], list[str]]:
    """The sheet with the table, its first rows, and the other sheets that hold something."""
    tops: list[_Top] = []
    best: tuple[Sheet, _Top] | None = None
    for name in _named(workbook, wanted.read.sheet):
        sheet = workbook.sheet(name)
        if top := _top(sheet, wanted):
            tops.append(top)
            if best is None or _rank(top) > _rank(best[1]):
                best = sheet, top
    if best is None:
        return sheet, [], []
    sheet, chosen = best
    # With no names to look for, a header is known by being the same as another.
    by_likeness = wanted.read.header and not wanted.columns
    rivals = [top for top in tops if top.has_data and top.header.complete]
    rivals = [top for top in rivals if not by_likeness or top.names == chosen.names]
    if len(rivals) > 1:
        raise DataError(
            f"{workbook.name}: sheets {_listed([top.sheet for top in rivals])} each hold the table, and only one is "
            "read in a run; name it with read.sheet"
        )
    return sheet, chosen.rows, [top.sheet for top in tops if top is not chosen]


def _rank(top: _Top) -> tuple[bool, bool, int, bool]:
    return top.header.complete, top.header.complete and top.has_data, top.header.found, top.has_data


def _named(workbook: Workbook, name: str | None) -> list[str]:
    if not workbook.sheets:
        raise DataError(f"{workbook.name} has no sheet of cells; ask for the delivery again")
    if name is None:
        return workbook.sheets
    if name in workbook.sheets:
        return [name]
    if alike := [sheet for sheet in workbook.sheets if fold(sheet) == fold(name)]:
        return alike
    raise DataError(
        f"{workbook.name}: read.sheet is '{name}', but no such sheet is there{suggest(name, workbook.sheets)}"
    )


def _listed(sheets: Sequence[str]) -> str:
    return ", ".join(f"'{sheet}'" for sheet in sheets)


class SheetSource(Source):
    """Converts the whole table on opening: a workbook cannot be streamed, and columns take less room than cells."""

    is_sheet = True
    has_kinds = True

    def __init__(self, file: File, wanted: Wanted) -> None:
        self.name, self._wanted = file.name, wanted
        sheet, top, others = _choose(Workbook(file), wanted)
        header = find_header(top, sheet.place, wanted)
        notes = list(header.notes)
        if others:
            notes.append(f"{file.name}: read sheet '{sheet.name}' and passed over {_listed(others)}")

        text, kinds = _table(sheet, max(header.line, sheet.rows.start), wanted.read.trim)
        filled = text.select(_any_filled(trimmed=wanted.read.trim)).to_series()
        lines = text[_LINE].filter(filled)
        if wanted.read.skip_footer and len(lines):
            in_footer = lines > lines[-1] - wanted.read.skip_footer
            notes.append(f"{sheet.place}: skipped {spell_lines(lines.filter(in_footer).to_list())} as the footer")
            lines = lines.filter(~in_footer)
        keep = text[_LINE].is_in(lines.implode())
        kept = header.kept([at for at in header.unnamed if text[:, at].filter(keep).str.contains(r"\S").any()])
        if len(kept) == 1 and len(lines):  # a gap between the values of a lone column is a null
            keep = text[_LINE].is_between(lines[0], lines[-1])
        text, kinds = text.filter(keep), kinds.filter(keep)

        self.notes = notes
        self.columns = dict.fromkeys(kept.values(), pl.String())
        self._lines = text[_LINE]
        # Values are named last, since Polars would take some names for patterns.
        self._text = text[:, list(kept)]
        self._kinds = pl.DataFrame({name: kinds[:, at] for at, name in kept.items()})
        self._header = {str(at): name for at, name in kept.items() if header.line and at not in header.unnamed}
        sizes = text.select(pl.sum_horizontal(pl.exclude(_LINE).str.len_bytes().cast(pl.Int64))).to_series()
        if len(long := self._lines.filter(sizes > MAX_RECORD_BYTES)):
            raise DataError(f"{sheet.place}: row {long[0]} is over the limit of 16 MiB a record; shorten its cells")

    def blocks(self) -> Iterator[Callable[[], Block]]:
        height = self._text.height
        step = max(int(self._wanted.block_bytes * height / max(self._text.estimated_size(), 1)), 1)
        for start in range(0, height, step):
            yield partial(self._block, start, min(start + step, height))

    def _block(self, start: int, stop: int) -> Block:
        values = pl.DataFrame({column.name: _composed(column) for column in self._text[start:stop]})
        problems = raw = None
        if repeats := self._repeated_headers(values):
            nothing = pl.repeat(None, values.height, dtype=pl.String, eager=True)
            problems = nothing.clone().scatter(repeats, "the header is repeated here")
            raw = nothing.scatter(repeats, [_as_csv(values.row(at)) for at in repeats])
            values = pl.DataFrame({column.name: column.set(problems.is_not_null(), None) for column in values})
        values.columns = list(self.columns)
        return Block(values, self._lines[start:stop], stop / self._text.height, problems, raw, self._kinds[start:stop])

    def _repeated_headers(self, values: pl.DataFrame) -> list[int]:
        rows = pl.int_range(values.height, eager=True)
        for position, name in self._header.items():
            cells, folded = values[position].gather(rows), fold(name)
            # Folding is for Python, so it gets only the distinct cells that look like the name.
            likely = cells.str.contains(_likeness(name, folded))
            rows = rows.filter(cells.is_in([cell for cell in cells.filter(likely).unique() if fold(cell) == folded]))
            if rows.is_empty():
                break
        return rows.to_list() if self._header else []


def _likeness(name: str, folded: str) -> str:
    spellings = (r"[\s_-]+".join(map(pl.escape_regex, re.split(r"[\s_-]+", text))) for text in (name, folded))
    return rf"(?i)^\s*(?:{'|'.join(spellings)})\s*$"


def _table(sheet: Sheet, start: int, trim: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The text and the kinds of the rows from `start` on. The text has their lines as its last column."""
    positions = [str(at) for at in range(len(sheet.columns))]
    texts = [pl.DataFrame(schema=dict.fromkeys(positions, pl.String))]
    kinds = [pl.DataFrame(schema=dict.fromkeys(positions, pl.UInt8))]
    for _, columns in sheet.cells(start, sheet.rows.stop, max(_CELLS_AT_ONCE // len(positions), SEARCH_ROWS)):
        for frames, spelled in zip((texts, kinds), zip(*columns, strict=True), strict=True):
            frames.append(pl.DataFrame(dict(zip(positions, spelled, strict=True))))
    cells = pl.all().str.strip_chars() if trim else pl.all()
    line = pl.int_range(start + 1, start + 1 + pl.len().cast(pl.Int64)).alias(_LINE)
    return pl.concat(texts).select(cells.replace("", None), line), pl.concat(kinds)


def _any_filled(trimmed: bool) -> pl.Expr:
    cells = pl.exclude(_LINE)
    return pl.any_horizontal(cells.is_not_null() if trimmed else cells.str.contains(r"\S").fill_null(False))


def _composed(text: pl.Series) -> pl.Series:
    is_ascii = text.str.len_bytes().sum() == text.str.len_chars().sum()
    return text if is_ascii else text.str.normalize("NFC")


def _as_csv(cells: Sequence[str | None]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
