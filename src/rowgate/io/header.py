"""Finds the header among the first rows of a delimited file or a sheet, and settles the columns' names."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

import msgspec
import polars as pl

from rowgate.errors import DataError
from rowgate.io.block import MAX_COLUMNS, Wanted
from rowgate.io.names import fold, match

# How far down a header is looked for. `read.header_line` reaches further.
SEARCH_ROWS = 1000
# What trimming removes: Unicode's white space, as in Polars' `strip_chars`.
SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))

# A line's number and its cells as they stand. The rows of a sheet are all padded to one width.
Row = tuple[int, Sequence[str | None]]


class Candidate(msgspec.Struct, frozen=True):
    """The row that is most like a header."""

    index: int  # among the rows given
    complete: bool  # it carries every name that the contract needs
    found: int  # how many of the contract's columns it names


class Header(msgspec.Struct, frozen=True):
    line: int  # data starts below it; 0 under `header: false`
    names: tuple[str, ...]  # one for each field, no two alike; an unnamed one is column_N
    unnamed: frozenset[int]  # positions, from 0, that are no data until they hold a value
    notes: tuple[str, ...] = ()

    def kept(self, filled: Collection[int] = ()) -> dict[int, str]:
        """The columns that are data, by position, given the positions known to hold a value."""
        return {at: name for at, name in enumerate(self.names) if at not in self.unnamed or at in filled}


def tidy(cell: str | None, trim: bool = True) -> str | None:
    """A cell as the contract sees it."""
    text = cell or ""
    return unicodedata.normalize("NFC", text.strip(SPACES) if trim else text) or None


def is_blank(cells: Sequence[str | None]) -> bool:
    return not any(cell and cell.strip(SPACES) for cell in cells)


def locate(rows: Sequence[Row], wanted: Wanted) -> Candidate | None:
    """The first row with all the needed names, else the one with most, else the first that is not blank.

    It never fails, so it serves to choose between sheets or separators.
    """
    by_name: dict[str, list[str]] = {}
    for column, spellings in wanted.columns.items() if wanted.read.header else ():
        for spelling in spellings:
            by_name.setdefault(fold(spelling), []).append(column)
    needed = wanted.columns.keys() - wanted.optional
    best = None
    for index, (line, cells) in enumerate(rows):
        if wanted.read.header_line not in (None, line) or is_blank(cells):
            continue
        if not by_name:
            return Candidate(index, True, 0)
        names = (fold(cell or "") or f"column_{at}" for at, cell in enumerate(cells, 1))
        found = {column for name in names for column in by_name.get(name, ())}
        if found and needed <= found:
            return Candidate(index, True, len(found))
        if best is None or len(found) > best.found:
            best = Candidate(index, False, len(found))
    return best


def find_header(rows: Sequence[Row], place: str, wanted: Wanted) -> Header:
    """`rows` are the first `SEARCH_ROWS`, or reach to `read.header_line`. `place` names the file or sheet."""
    candidate = locate(rows, wanted)
    if candidate is None:
        if line := wanted.read.header_line:
            raise DataError(f"{place}: read.header_line is {line}, but no header is there; correct or remove it")
        raise DataError(f"{place} is empty: it has no header and no rows; ask for the delivery again")
    if not wanted.read.header:
        width = usual_width(rows, wanted)
        declared = list(wanted.columns)[:width]
        return Header(0, *_settle([*declared, *[None] * (width - len(declared))], place))

    line, cells = rows[candidate.index]
    given = [tidy(cell) for cell in cells]
    if not candidate.complete and wanted.columns.keys() - wanted.optional:
        # This may be no header at all: the missing columns are the fault to report, and its cells stay unquoted.
        first = {fold(name): at for at, name in reversed(list(enumerate(given))) if name}
        given = [name if name and first[fold(name)] == at else None for at, name in enumerate(given)]
    names, unnamed = _settle(given, f"{place}, line {line}")
    declared_names = match(names, wanted.columns).values()
    unnamed = frozenset(at for at in unnamed if names[at] not in declared_names)
    above = [row for row in rows[: candidate.index] if not is_blank(row[1])]
    if candidate.complete and wanted.read.header_line is None:
        _refuse_records(above, Header(line, names, unnamed), place, wanted)
    notes = (f"{place}: skipped {spell_lines([at for at, _ in above])} above the header",) if above else ()
    return Header(line, names, unnamed, notes)


def usual_width(rows: Sequence[Row], wanted: Wanted) -> int:
    """The width of a table that has no header, so that one ragged row at its top does not set it."""
    widths = Counter(len(cells) for _, cells in rows if not is_blank(cells))
    return max(widths, key=lambda width: (widths[width], width == len(wanted.columns)))


def spell_lines(lines: Sequence[int]) -> str:
    """Ascending line numbers, for a note."""
    return f"line {lines[0]}" if len(lines) == 1 else f"lines {lines[0]} to {lines[-1]}"


def _settle(given: Sequence[str | None], place: str) -> tuple[tuple[str, ...], frozenset[int]]:
    if len(given) > MAX_COLUMNS:
        raise DataError(f"{place}: the table is over the limit of {MAX_COLUMNS:,} columns; split it")
    taken: dict[str, int] = {}
    for at, name in enumerate(given):
        if name and (earlier := taken.setdefault(fold(name), at)) != at:
            raise DataError(
                f"{place}: columns {earlier + 1} and {at + 1} have the same name, "
                f"'{given[earlier]}' and '{name}'; rename one of them"
            )
    names = []
    for at, name in enumerate(given):
        if not name:
            name = f"column_{at + 1}"
            while name in taken:
                name += "_unnamed"
        names.append(name)
    return tuple(names), frozenset(at for at, name in enumerate(given) if not name)


def _refuse_records(above: Sequence[Row], header: Header, place: str, wanted: Wanted) -> None:
    """A record above the header would be lost as a title."""
    suspects = [
        (line, [tidy(cell, wanted.read.trim) for cell in cells])
        for line, cells in above
        if len(cells) == len(header.names) and sum(tidy(cell) is not None for cell in cells) > 1
    ]
    if not suspects:
        return
    columns = {name: [cells[at] for _, cells in suspects] for at, name in header.kept().items()}
    passing = wanted.are_records(pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))).arg_true()
    if len(passing):
        raise DataError(
            f"{place}: line {suspects[passing[0]][0]} is a valid record, but stands above the header on line "
            f"{header.line}; move it below, or set read.header_line: {header.line} if it is a title"
        )
