"""The first rows of some inputs, and the `read:` settings that it takes to see them as a table."""

import json
import re
from collections.abc import Iterator, Sequence
from copy import replace
from typing import Any

import msgspec
import polars as pl

from rowgate.engine.arrival import kind_of
from rowgate.errors import DataError
from rowgate.io.block import Block, ColumnsGrew, Source, Wanted
from rowgate.io.formats import format_of
from rowgate.io.names import fold
from rowgate.io.places.place import Input
from rowgate.io.reading import Read
from rowgate.values.cells import Cell
from rowgate.values.spelling import spelled
lazy from rowgate.io.formats.jsonl import expand

SAMPLE_ROWS = 10_000
_BLOCK_BYTES = 1 << 18
_TITLE_ROWS = 30
_FOOTER_ROWS = 10
_UNNAMED = re.compile(r"column_[0-9]+")
# A number, a date or an address. Years head the columns of many a wide table.
_VALUE = re.compile(r"(?!(?:19|20)[0-9]{2}$)[+-]?[0-9][0-9.,:/ TZ-]*|\S+@\S+\.\S+")


class Cells(msgspec.Struct, frozen=True):
    """One column of a sample."""

    name: str
    values: pl.Series
    kinds: pl.Series | None = None  # the `Cell` of each value, from JSON and Excel
    is_optional: bool = False  # some of the inputs lack it


class Sample(msgspec.Struct, frozen=True):
    names: list[str]  # of the inputs
    columns: list[Cells]
    rows: int  # the well-formed ones
    malformed: int
    is_whole: bool
    is_json: bool
    is_typed: bool  # its columns have stored types, as in Parquet or a frame
    read: Read


class _Top(msgspec.Struct, frozen=True):
    """The first records of one input, under one choice of settings."""

    source: Source
    read: Read
    values: pl.DataFrame
    kinds: pl.DataFrame | None
    records: pl.DataFrame  # line, is_malformed, raw, and the number of cells that are filled
    is_whole: bool

    @property
    def malformed(self) -> int:
        return int(self.records["is_malformed"].sum())


def take_sample(inputs: Sequence[Input], read: Read, *, finds_header: bool = True) -> Sample:
    """Several inputs share the rows of the sample between them."""
    tops = [_settled(item, read, max(SAMPLE_ROWS // len(inputs), 1), finds_header) for item in inputs]
    found = {key: value for top in reversed(tops) for key, value in top.read.given().items()}
    for key in ("header_line", "skip_footer"):
        if len({getattr(top.read, key) for top in tops}) > 1:
            del found[key]
    return Sample(
        names=[item.name for item in inputs],
        columns=list(_merged(tops)),
        rows=sum(top.records.height - top.malformed for top in tops),
        malformed=sum(top.malformed for top in tops),
        is_whole=all(top.is_whole for top in tops),
        is_json=all(top.source.is_json for top in tops),
        is_typed=not any(top.source.is_json or top.source.is_sheet for top in tops),
        read=Read(**found),
    )


def _settled(item: Input, read: Read, rows: int, finds_header: bool) -> _Top:
    top = _top(item, read, rows)
    if top.source.is_json:
        is_document = (read.format or format_of(item.suffix)) == "json" and not read.records
        if is_document and top.records.height == 1 and not top.malformed:
            path = max(_arrays(json.loads(top.records["raw"][0], parse_int=str)), default=(0, ""))[1]
            return _top(item, replace(read, records=path), rows) if path else top
        return top
    if not top.source.is_sheet:
        return top
    if finds_header and read.header and read.header_line is None and not _has_header(top):
        top = _below_titles(item, top, rows)
    if read.escape is None and top.records.filter("is_malformed")["raw"].str.contains(r'\\[,;|\t"]').any():
        escaped = _top(item, replace(top.read, escape="\\"), rows)
        top = escaped if escaped.malformed < top.malformed else top
    if top.is_whole and not read.skip_footer and (footer := _footer(top)):
        top = _top(item, replace(top.read, skip_footer=footer), rows)
    return top


def _top(item: Input, read: Read, rows: int) -> _Top:
    # Whole records, since a key that first appears late would have the reader scan all of a JSON file.
    source = item.open(Wanted(read, block_bytes=_BLOCK_BYTES, whole_records=True))
    while True:
        try:
            blocks = _first_blocks(source, rows + 1)
            break
        except ColumnsGrew:
            continue
    schema = pl.Schema({"line": pl.Int64(), "is_malformed": pl.Boolean(), "raw": pl.String()})
    records = pl.concat([schema.to_frame(), *map(_records, blocks)])
    is_whole, records = records.height <= rows, records.head(rows)
    kinds = None
    if source.is_json:
        values, kinds = expand(records["raw"].set(records["is_malformed"], None))
    else:
        values = pl.concat([block.values for block in blocks] or [pl.Schema(source.columns).to_frame()]).head(rows)
        if stored := [block.kinds for block in blocks if block.kinds is not None]:
            kinds = pl.concat(stored).head(rows)
    filled = sum((column.is_not_null().cast(pl.Int32) for column in values), pl.zeros(records.height, eager=True))
    return _Top(source, read, values, kinds, records.with_columns(filled=filled), is_whole)


def _first_blocks(source: Source, rows: int) -> list[Block]:
    blocks = []
    for read in source.blocks():
        blocks.append(read())
        if (rows := rows - len(blocks[-1].lines)) <= 0:
            break
    return blocks


def _records(block: Block) -> pl.DataFrame:
    nothing = pl.lit(None, pl.String)
    return block.lines.to_frame("line").with_columns(
        is_malformed=(nothing if block.problems is None else block.problems).is_not_null(),
        raw=nothing if block.raw is None else block.raw,
    )


def _arrays(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[int, str]]:
    """The length and path of each array of objects in a document."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key and "." not in key:
                yield from _arrays(item, (*path, key))
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield len(value), ".".join(path)


def _has_header(top: _Top) -> bool:
    names = [name for name in top.values.columns if not _UNNAMED.fullmatch(name)]
    if top.values.width == 1:  # a title may hide the separator
        cells = top.values.to_series().drop_nulls()
        if (top.malformed + int(cells.str.contains(r"[;\t|]").sum())) * 2 > top.malformed + len(cells):
            return False
    is_ragged = top.malformed * 2 > top.records.height
    is_sparse = len(names) * 2 <= top.values.width and top.values.width > 2
    return not (is_ragged or is_sparse or any(map(_VALUE.fullmatch, names)))


def _below_titles(item: Input, top: _Top, rows: int) -> _Top:
    """The table under the first line that can be its header. With none, a first line of values is data."""
    is_full = pl.col("is_malformed") | (pl.col("filled") * 2 > top.values.width)
    for line in top.records.head(_TITLE_ROWS).filter(is_full)["line"]:
        read = replace(top.read, header_line=line)
        try:
            tried = _top(item, read, _TITLE_ROWS)
        except DataError:  # such as a repeated name: this line is no header
            continue
        if _has_header(tried) and tried.values.width > 1 and tried.records.height:
            return _top(item, read, rows)
        if tried.values.width > 1 and not tried.malformed and any(map(_VALUE.fullmatch, tried.values.columns)):
            break  # the data has begun
    if any(map(_VALUE.fullmatch, top.values.columns)):
        return _top(item, replace(top.read, header=False), rows)
    return top


def _footer(top: _Top) -> int:
    """How many lines at the end are lone remarks under a table whose rows are fuller."""
    if top.values.width < 3:
        return 0
    lone = pl.Series([None] * top.values.height, dtype=pl.String)
    for column in top.values:
        lone = lone.fill_null(column)
    text = pl.when("is_malformed").then(pl.col("raw").str.strip_chars_end(",;|\t ")).otherwise(lone)
    is_prose = text.str.contains(r"\pL \S+ \S|^[#*(]") & (pl.col("filled") <= 1)
    is_cut_short = pl.col("is_malformed") & text.str.replace_all(r'"[^"]*"', "").str.contains(r"[,;|\t]\S")
    remarks = top.records.select((is_prose & ~is_cut_short).fill_null(False)).to_series()
    count = remarks.reverse().arg_min() or 0
    if not 0 < count <= _FOOTER_ROWS or (top.records["filled"].head(-count) == 1).any():
        return 0
    return int(top.records["line"][-1] - top.records["line"][-count]) + 1


def _merged(tops: Sequence[_Top]) -> Iterator[Cells]:
    parts: dict[str, dict[int, Cells]] = {}
    for number, top in enumerate(tops):
        sound = ~top.records["is_malformed"]
        kinds = {} if top.kinds is None else top.kinds.to_dict()
        for values in top.values:
            own = kinds[values.name].filter(sound) if kinds else None
            parts.setdefault(fold(values.name), {}).setdefault(number, Cells(values.name, values.filter(sound), own))
    for by_input in parts.values():
        having = list(by_input.values())
        name, is_optional = having[0].name, len(having) < len(tops)
        if len({part.values.dtype for part in having}) == 1 and all(part.kinds is None for part in having):
            yield Cells(name, pl.concat(part.values for part in having), None, is_optional)
        else:
            yield Cells(name, pl.concat(spelled(p.values) for p in having), pl.concat(map(_kinds, having)), is_optional)


def _kinds(cells: Cells) -> pl.Series:
    kind = Cell(kind_of(cells.values.dtype))
    return pl.repeat(int(kind), len(cells.values), dtype=pl.UInt8, eager=True) if cells.kinds is None else cells.kinds
