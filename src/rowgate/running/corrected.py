"""A corrected reject file, as people hand it back: saved by a spreadsheet, reordered, with rows missing or doubled."""

from copy import replace

import msgspec
import polars as pl

from rowgate.errors import DataError, UsageError
from rowgate.io import formats
from rowgate.io.block import Block, ColumnsGrew, Source, Wanted
from rowgate.io.formats.csv import unguard
from rowgate.io.places.place import Input
from rowgate.io.reading import Read

_NEEDED = {"_id": ("_id",)}


class Corrected(msgspec.Struct, frozen=True):
    name: str
    cells: dict[str, pl.Series]  # text, by column
    kinds: dict[str, pl.Series]  # of a workbook's cells
    lines: pl.Series
    run_ids: pl.Series
    positions: pl.Series

    @classmethod
    def read(cls, item: Input) -> Corrected:
        source = item.open(Wanted(Read(trim=False, multiline=True), _NEEDED, frozenset(_NEEDED)))
        blocks = _blocks(source)
        if "_id" not in source.columns:
            raise UsageError(f"{item.name} has no _id column; replay takes a run's reject file, with that column kept")
        for block in blocks:
            if block.problems is not None and (at := block.problems.is_not_null().arg_true()).len():
                raise DataError(f"{item.name}, line {block.lines[at[0]]}: {block.problems[at[0]]}; mend that line")
        values = pl.concat([block.values for block in blocks] or [pl.DataFrame(schema=source.columns)])
        cells = {column.name: column.cast(pl.String) for column in values}
        kinds = pl.concat(found).to_dict() if (found := [b.kinds for b in blocks if b.kinds is not None]) else {}
        lines = pl.concat([pl.Series(dtype=pl.Int64), *(block.lines for block in blocks)])
        ids = cells["_id"].str.extract_groups(r"(?s)^\s*'?(.+):([0-9]{1,18})\s*$").struct.unnest()
        if len(lacking := lines.filter(ids["1"].is_null())):
            raise UsageError(
                f"{item.name}, line {lacking[0]}: _id is not as a run wrote it, so the row cannot be traced;"
                " restore it, or send a new row in a delivery of its own"
            )
        return cls(item.name, cells, kinds, lines, ids["1"], ids["2"].cast(pl.Int64))

    def column(self, name: str) -> pl.Series:
        return self.cells[name] if name in self.cells else pl.repeat(None, len(self.lines), dtype=pl.String, eager=True)

    def unguarded(self) -> Corrected:
        cells = {
            name: text.to_frame("text").select(unguard(pl.col("text")))["text"] for name, text in self.cells.items()
        }
        return replace(self, cells=cells)


def is_format(suffix: str, name: str) -> bool:
    return (formats.format_of(suffix.lower()) or "csv") == name


def _blocks(source: Source) -> list[Block]:
    while True:
        try:
            return [read() for read in source.blocks()]
        except ColumnsGrew:
            continue
