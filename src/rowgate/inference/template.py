"""What a template table asks of an input. Its values show a type, and never narrow it."""

from collections.abc import Mapping, Sequence
from copy import replace

import polars as pl

from rowgate.contract.column import Column
from rowgate.contract.like import Expected, Template
from rowgate.errors import DataError
from rowgate.inference.sample import Cells, take_sample
from rowgate.inference.types import find_marks, find_type
from rowgate.io.names import fold
from rowgate.io.places.place import Input
from rowgate.io.reading import Read
from rowgate.values.conversion import Conversion
from rowgate.values.spelling import type_name


def read_template(inputs: Sequence[Input], read: Read, columns: Mapping[str, Column]) -> Template:
    """`columns` are those of a table under `tables`, whose types count before any that the values show."""
    sample = take_sample(inputs, read)
    if read.header and not sample.read.header:  # a template is there to give names, even such as 2024-01
        sample = take_sample(inputs, read, finds_header=False)
    if not sample.columns:
        raise DataError(f"the template {sample.names[0]} has no columns; give it a header, or a record with every key")
    read, _ = find_marks(sample)
    declared = {fold(spelling): column for name, column in columns.items() for spelling in (name, *column.from_)}
    template = {}
    for cells in sample.columns:
        if (column := declared.get(fold(cells.name))) and column.rule("type"):
            own = column.conversion(read)
            template[cells.name] = Expected(cells.name, own.type, (own,), null_words=tuple(column.null_values))
        else:
            template[cells.name] = _stored(cells) if sample.is_typed else _inferred(cells, read, sample.is_json)
    return template


def _stored(cells: Cells) -> Expected:
    dtype = cells.values.dtype
    if dtype == pl.Null:
        return Expected(cells.name)
    reading = Conversion.of(dtype) or Conversion("text")
    return Expected(cells.name, type_name(dtype), (reading,), dtype)


def _inferred(cells: Cells, read: Read, is_json: bool) -> Expected:
    typed = find_type(cells, read, is_json=is_json)
    # Long ids stay text in a contract, but a source that stores them as numbers has lost nothing.
    if not typed.readings or (typed.is_code and typed.cells.values.str.contains("^[1-9][0-9]*$").all()):
        return Expected(cells.name)
    readings, name = typed.readings, typed.readings[0].type
    if name in ("decimal", "float"):
        any_number = replace(readings[0], type="float", precision=None, scale=None)
        readings = (any_number, replace(any_number, type="decimal", scale=0))
    plain = (Conversion(reading.type, scale=reading.scale) for reading in readings)
    shown = "number" if name in ("decimal", "float") else name
    return Expected(cells.name, shown, tuple(dict.fromkeys([*readings, *plain])), null_words=typed.null_words)
