"""From corrected rejects back to a table like the one that they came in."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from rowgate.engine.arrival import kind_of
from rowgate.engine.route import ASIDE_COLUMNS
from rowgate.errors import UsageError
from rowgate.io.block import Block, Source, Wanted
from rowgate.io.formats.csv.splitting import Dialect
from rowgate.io.header import SPACES, tidy
from rowgate.io.names import fold
from rowgate.io.reading import Read
from rowgate.running.corrected import Corrected
from rowgate.values.cells import Cell
from rowgate.values.conversion import Conversion

_ISO = r"^(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?:T[0-9:.]+)?|[0-9]{2}:[0-9]{2}:[0-9.]+)$"
_MAYBE_GROUPED = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"
_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?$"


class RestoredTable(Source):
    """Under the first input's own names and types, so that the contract reads it just as it read that."""

    def __init__(
        self, corrected: Corrected, traces: Sequence[Mapping[str, Any]], wanted: Wanted, numbers: Container[str]
    ) -> None:
        """`traces`: those of each row's first run. `numbers`: the columns that the contract gives a number type."""
        shape, self.name, self._lines = traces[0], corrected.name, corrected.lines
        self.is_sheet = shape["is_sheet"]
        columns = [column for column in shape["columns"] if column["aside"]]
        if missing := [column["aside"] for column in columns if column["aside"] not in corrected.cells]:
            raise UsageError(f"{self.name} has lost the column {', '.join(missing)}; put it back as the rejects had it")
        texts = {column["name"]: corrected.cells[column["aside"]].clone() for column in columns}
        if self.is_sheet and wanted.read.trim:
            texts = {name: text.str.strip_chars(SPACES).replace("", None) for name, text in texts.items()}
        self._raw = corrected.column("_raw")
        self._problems = _split_raws(corrected, traces, texts, wanted.read)
        values, kinds = {}, {}
        for column in columns:
            own = next((address[0] for address in column["own"] if address and len(address) == 1), column["name"])
            own = column["name"] if own in values else own
            stored = corrected.kinds.get(column["aside"])
            values[own], kinds[own] = _typed(texts[column["name"]], stored, column, wanted.read)
            if column["has_kinds"] and wanted.read.thousands == "." and column["name"] in numbers:
                self._problems = self._problems.fill_null(_ambiguities(column["aside"], values[own], kinds[own]))
        known = {*ASIDE_COLUMNS, *(column["aside"] for column in columns)}
        declared = {fold(name) for names in wanted.columns.values() for name in names}
        added = [name for name in corrected.cells if name not in known]
        values = {name: corrected.cells[name] for name in added if fold(name) in declared} | values
        if left_out := [name for name in added if name not in values and corrected.cells[name].count()]:
            self.notes = [f"{self.name}: {', '.join(left_out)} was not among the rejects, and is left out"]
        self._values = pl.DataFrame(values)
        self._kinds = {name: kind for name, kind in kinds.items() if kind is not None}
        self.columns, self.has_kinds = dict(self._values.schema), bool(self._kinds)
        self._rows = max(wanted.block_bytes >> 7, 1)

    def blocks(self) -> Iterator[Callable[[], Block]]:
        return (partial(self._block, slice(at, at + self._rows)) for at in range(0, len(self._lines), self._rows))

    def _block(self, rows: slice) -> Block:
        kinds = pl.DataFrame(self._kinds)[rows] if self._kinds else None
        done = min(rows.stop / len(self._lines), 1)
        return Block(self._values[rows], self._lines[rows], done, self._problems[rows], self._raw[rows], kinds)


def _split_raws(
    corrected: Corrected, traces: Sequence[Mapping[str, Any]], texts: dict[str, pl.Series], read: Read
) -> pl.Series:
    """Fill in the cells of malformed records from `_raw`, unless they were typed in. Gives what is still wrong."""
    raws, files = corrected.column("_raw"), corrected.column("_file")
    is_bare = raws.is_not_null()
    for text in texts.values():
        is_bare &= text.is_null()
    rows = is_bare.arg_true()
    problems: list[str | None] = []
    found: list[dict[str, str | None]] = []
    for row in rows:
        inputs = traces[row]["inputs"]
        number = next((number for number, item in enumerate(inputs) if item["name"] == files[row]), 0)
        cells, problem = _split(raws[row], inputs[number], read)
        owns = {column["name"]: column["own"][number] for column in traces[row]["columns"]}
        found.append({name: cells.get(own[0]) for name, own in owns.items() if own})
        if cells and any(text for name, text in cells.items() if [name] not in owns.values()):
            problem = "the record has a value in a column that the header does not name"
        problems.append(problem)
    for name, text in texts.items():
        filled = [None if problem else cells.get(name) for cells, problem in zip(found, problems, strict=True)]
        text.scatter(rows, pl.Series(filled, dtype=pl.String))
    return raws.clear(len(raws)).scatter(rows, pl.Series(problems, dtype=pl.String))


def _split(raw: str, layout: Mapping[str, Any], read: Read) -> tuple[dict[str, str | None], str | None]:
    if "separator" not in layout:
        return {}, "the record could not be read; type its values into the columns"
    data, names = raw.rstrip("\r\n").encode() + b"\n", layout["fields"]
    record = Dialect(layout["separator"], read.quote, read.escape, read.trim).split(data, 0, len(data))
    if record.problem or record.end < len(data):
        return {}, record.problem or "_raw holds more than one record"
    if len(record.cells) != len(names):
        return {}, f"the record has {len(record.cells)} fields, but the header has {len(names)}"
    cells = {name: tidy(cell, read.trim) for name, cell in zip(names, record.cells, strict=True)}
    if all(fold(text or "") == fold(name) for name, text in cells.items()):
        return {}, "the header is repeated here"
    return cells, None


def _typed(
    text: pl.Series, stored: pl.Series | None, column: Mapping[str, Any], read: Read
) -> tuple[pl.Series, pl.Series | None]:
    """Rejects spell typed values plainly, whatever the contract's `formats` and `decimal` say of text."""
    kinds = pl.repeat(int(Cell.TEXT), len(text), dtype=pl.UInt8, eager=True)
    if len(column["type"]) > 1:
        typed = Conversion(*column["type"]).convert(text)
        if typed.null_count() == text.null_count():
            return typed, None
        return text, kinds.set(typed.is_not_null(), kind_of(typed.dtype))
    if column["type"] == ["json"]:
        return text, kinds.set(text.str.contains(r"^\s*[\[{]").fill_null(False), int(Cell.NESTED))
    if column["has_kinds"]:
        kinds = kinds.set(text.str.contains(_ISO).fill_null(False), int(Cell.MOMENT))
        if read.decimal != ".":
            is_grouped = text.str.contains(_MAYBE_GROUPED) & (read.thousands == ".")
            kinds = kinds.set((text.str.contains(_NUMBER) & ~is_grouped).fill_null(False), int(Cell.NUMBER))
    elif stored is None:
        return text, None
    return text, kinds if stored is None else kinds.zip_with(stored.fill_null(0) == int(Cell.TEXT), stored)


def _ambiguities(name: str, text: pl.Series, kinds: pl.Series | None) -> pl.Series:
    """Where the input had both stored numbers and text, the rejects spell 1.234 and a grouped 1234 alike."""
    assert kinds is not None
    problem = (
        f"{name} has a point before three digits, which may be a stored fraction or a thousands mark;"
        " write it with the decimal mark, or with no mark"
    )
    is_ambiguous = (text.str.contains(_MAYBE_GROUPED) & (kinds == int(Cell.TEXT))).fill_null(False)
    return text.clear(len(text)).set(is_ambiguous, problem)
