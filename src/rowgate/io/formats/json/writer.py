"""Writes rows as JSON records, on lines or in an array."""

import io
import json
from collections.abc import Mapping
from typing import BinaryIO

import polars as pl

from rowgate.io.block import Batch
from rowgate.values.cells import BARE_IN_JSON
lazy from rowgate.values.spelling import as_json


def built_records(values: pl.DataFrame, kinds: Mapping[str, pl.Series]) -> pl.Series:
    """Each row as a JSON object."""
    if not values.width:
        return pl.repeat("{}", values.height, eager=True)
    parts = []
    for place, (name, dtype) in enumerate(values.schema.items()):
        cell = as_json(pl.nth(place), dtype)
        if dtype == pl.String and name in kinds:
            bare = pl.nth(place).str.replace_all(r"[\r\n][ \t\r\n]*", "")
            cell = pl.when(pl.lit(kinds[name].is_in(BARE_IN_JSON))).then(bare).otherwise(cell)
        parts += [pl.lit(f"{',' if place else '{'}{json.dumps(name, ensure_ascii=False)}:"), cell.fill_null("null")]
    return values.select(pl.concat_str(*parts, pl.lit("}"))).to_series()


def record_texts(batch: Batch) -> pl.Series:
    """Each row's own text where nothing changed it, and else one that is built."""
    if batch.records is None:
        return built_records(batch.values, batch.kinds)
    if not batch.records.null_count():
        return batch.records
    changed = batch.records.is_null()
    kinds = {name: kind.filter(changed) for name, kind in batch.kinds.items()}
    return batch.records.clone().scatter(changed.arg_true(), built_records(batch.values.filter(changed), kinds))


class LinesWriter:
    _ending = "\n"

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def encode(self, batch: Batch) -> memoryview:
        encoded = io.BytesIO()
        records = record_texts(batch).to_frame("record")
        records.write_csv(encoded, include_header=False, quote_style="never", line_terminator=self._ending)
        return encoded.getbuffer()

    def write(self, encoded: memoryview) -> None:
        self._file.write(encoded)

    def finish(self) -> None:
        """The last line is already whole."""

    def abandon(self) -> None:
        """Nothing is held."""


class ArrayWriter(LinesWriter):
    _ending = ",\n"
    _is_empty = True

    def write(self, encoded: memoryview) -> None:
        if encoded:
            self._file.write(b"[\n" if self._is_empty else b",\n")
            self._file.write(encoded[: -len(self._ending)])
            self._is_empty = False

    def finish(self) -> None:
        self._file.write(b"[]\n" if self._is_empty else b"\n]\n")
