"""Frames in memory: Polars, pandas and Arrow in, and the same kind out."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from importlib.util import find_spec
from typing import Any
lazy import hashlib

import numpy as np
import polars as pl
lazy import pandas
lazy import pyarrow

from rowgate.errors import DataError, UsageError, install_hint
from rowgate.io.block import Batch, Block, Layout, Source, Wanted
from rowgate.io.formats.column_types import MAX_DIGITS, uuid_text
from rowgate.io.places.place import Destination, Input, Staged
from rowgate.values.cells import Cell
from rowgate.values.spelling import as_text

# Nothing is parsed or copied, so a block can hold more than one from a file does.
_BYTES_A_CELL = 2


def library_of(value: object) -> str | None:
    """The library whose frame this is, told without importing any."""
    packages = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    known = next((name for name in ("polars", "pandas", "pyspark", "pyarrow") if name in packages), None)
    return known or ("pyarrow" if hasattr(value, "__arrow_c_stream__") else None)


def frame_input(value: Any, name: str = "frame") -> Input:
    frame = cache(partial(_to_polars, value, name))

    def source(wanted: Wanted) -> Source:
        return FrameSource(name, frame(), wanted, _mixed_kinds(value, frame()) if library_of(value) == "pandas" else {})

    return Input(name, source, lambda: digest_of(iter([frame()])))


def digest_of(frames: Iterator[pl.DataFrame]) -> bytes:
    """Of the values' plain spellings, which stay the same across versions of Polars and cuts into blocks."""
    digest = hashlib.sha256()
    for frame in frames:
        texts = [as_text(pl.nth(number), dtype) for number, dtype in enumerate(frame.dtypes)]
        for part in frame.iter_slices(100_000):
            digest.update(part.select(texts).write_csv(include_header=False).encode())
    return digest.digest()


class FrameSource(Source):
    is_in_memory = True

    def __init__(self, name: str, frame: pl.DataFrame, wanted: Wanted, kinds: Mapping[str, pl.Series] = {}) -> None:
        self.name, self.columns, self.has_kinds = name, dict(frame.schema), bool(kinds)
        self._frame, self._kinds = frame, pl.DataFrame(dict(kinds)) if kinds else None
        self._rows = max(1, wanted.block_bytes // (_BYTES_A_CELL * max(frame.width, 1)), wanted.block_bytes >> 7)

    def blocks(self) -> Iterator[Callable[[], Block]]:
        return (partial(self._block, start) for start in range(0, self._frame.height, self._rows))

    def _block(self, start: int) -> Block:
        values = self._frame.slice(start, self._rows)
        end = start + values.height
        lines = pl.Series(np.arange(start + 1, end + 1, dtype=np.int64))
        kinds = None if self._kinds is None else self._kinds.slice(start, self._rows)
        return Block(values, lines, end / self._frame.height, kinds=kinds)


def _to_polars(value: Any, name: str) -> pl.DataFrame:
    try:
        frame = _converted(value)
    except pl.exceptions.DuplicateError as error:
        raise DataError(f"{name}: a column's name is repeated; give each its own ({error})") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:  # its words may quote a value
        cure = "collect() it" if isinstance(value, pl.LazyFrame) else "give it to polars.DataFrame"
        raise DataError(f"{name}: Polars cannot read it ({type(error).__name__}); {cure} to see why") from None
    if objects := [column for column, dtype in frame.schema.items() if dtype == pl.Object]:
        raise DataError(f"{name}: {', '.join(objects)} holds Python objects; turn them into text or numbers first")
    return frame


def _converted(value: Any) -> pl.DataFrame:
    if isinstance(value, pl.DataFrame | pl.LazyFrame):
        return value.collect() if isinstance(value, pl.LazyFrame) else value
    if not hasattr(value, "__arrow_c_stream__") and not hasattr(value, "iloc"):
        raise UsageError(f"an input is a file, a location or a frame, not {type(value).__name__}")
    if library_of(value) == "pandas":
        return _from_pandas(value.to_frame() if value.ndim == 1 else value)
    if type(value).__module__.startswith("pyarrow") and hasattr(value, "schema"):
        table = pyarrow.table(value)
        return pl.DataFrame(list(map(_from_arrow, table.column_names, table.columns, strict=True)))
    return pl.DataFrame(value)


def _from_arrow(name: str, column: Any) -> pl.Series:
    """The types that Polars lacks become ones that hold the same values."""
    kind = column.type
    if pyarrow.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        column = column.cast(pyarrow.timestamp(kind.unit, "UTC"))
    elif pyarrow.types.is_decimal256(kind):
        column = column.cast(
            pyarrow.decimal128(kind.precision, kind.scale) if kind.precision <= MAX_DIGITS else "string"
        )
    elif isinstance(kind, pyarrow.UuidType):
        return uuid_text(pl.Series(name, pl.from_arrow(column.cast(kind.storage_type))))
    return pl.Series(name, pl.from_arrow(column))


def _from_pandas(frame: Any) -> pl.DataFrame:
    try:
        import pyarrow
    except ImportError:
        raise install_hint("A pandas frame", "pandas") from None
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)  # a named index is data
    columns = []
    for name, series in frame.items():
        column = None
        is_period = series.dtype.name.startswith("period")  # Arrow would keep its number, not its name
        if not is_period and (series.dtype != object or _is_of_one_type(series.dropna().tolist())):
            with suppress(pyarrow.ArrowException, OverflowError):
                column = pyarrow.array(series, from_pandas=True)
        if column is None:
            column = pyarrow.array(series.map(str).astype(object).where(series.notna(), None).tolist(), "string")
        columns.append(_from_arrow(str(name), column))
    return pl.DataFrame(columns)


def _mixed_kinds(given: Any, frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Numbers that stood among text stay numbers, as in a workbook, so that the marks of `read` do not apply."""
    found = {}
    for name, series in (given.to_frame() if given.ndim == 1 else given).items():
        is_text = series.dtype == object and frame.schema[str(name)] == pl.String
        if is_text and pandas.api.types.infer_dtype(series) != "string":
            are_numbers = [type(one) is int or (isinstance(one, float) and math.isfinite(one)) for one in series.array]
            if any(are_numbers):
                found[str(name)] = pl.Series(np.where(are_numbers, Cell.NUMBER, Cell.TEXT).astype(np.uint8))
    return found


def _is_of_one_type(objects: list[Any]) -> bool:
    """Arrow would bend the others to the first: it cuts the time off a datetime that follows a date."""
    kinds = set(map(type, objects))
    if kinds and all(issubclass(kind, datetime) for kind in kinds):
        return len({moment.tzinfo is None for moment in objects}) == 1
    return kinds <= {int, float} or len(kinds) == 1


def _to_pandas(frame: pl.DataFrame) -> Any:
    converted = frame.to_pandas()
    for series in frame.get_columns():
        # NumPy has no null for these, and pandas would make floats or objects of them.
        if series.null_count() and (series.dtype.is_integer() or series.dtype == pl.Boolean):
            nullable = "boolean" if series.dtype == pl.Boolean else str(series.dtype)
            converted[series.name] = pandas.api.types.pandas_dtype(nullable).__from_arrow__(series.to_arrow())
        elif isinstance(series.dtype, pl.Struct | pl.List | pl.Array):  # the same holds inside these
            converted[series.name] = pandas.Series(series.to_list(), dtype=object)
    return converted


class InMemory(Destination, Staged):
    """Keeps an output's rows, to give them back as a frame of the library named."""

    name = "memory"

    def __init__(self, library: str | None = None) -> None:
        self._library = library

    def stage(self, layout: Layout, run_id: str) -> Staged:
        self._schema = layout.schema
        self._parts: list[pl.DataFrame] = []
        return self

    def write(self, encoded: Batch) -> None:
        self._parts.append(encoded.values)

    def publish(self) -> None:
        """The caller gets the rows from `frame`."""

    def frame(self) -> Any:
        frame = pl.concat(self._parts, rechunk=False) if self._parts else self._schema.to_frame()
        if self._library == "pandas":
            return _to_pandas(frame)
        # A Polars frame is an Arrow stream too, for whoever gave one without having pyarrow.
        return frame.to_arrow() if self._library == "pyarrow" and find_spec("pyarrow") else frame
