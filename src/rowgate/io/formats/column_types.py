"""The types of Parquet and Arrow that Polars lacks become ones that hold the same values."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import polars as pl

MAX_DIGITS = 38
_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_switching = threading.Lock()


class ForeignTypes(msgspec.Struct, frozen=True):
    """Those of one file."""

    uuids: frozenset[str] = frozenset()
    texts: frozenset[str] = frozenset()  # that Polars may take for bytes
    has_offset_zones: bool = False  # such as +05:30, which Polars refuses

    @contextmanager
    def tolerated(self) -> Iterator[None]:
        """Around reading and `replaced`. Polars' only switch is the whole process's, so it is put back at once."""
        if not self.has_offset_zones:
            yield
            return
        with _switching:
            before = os.environ.get(_ANY_ZONE)
            _switch("1")
            try:
                yield
            finally:
                _switch(before)

    def replaced(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame(list(map(self._replaced, frame))) if self != ForeignTypes() else frame

    def _replaced(self, column: pl.Series) -> pl.Series:
        if column.dtype == pl.Binary and column.name in self.uuids:
            return uuid_text(column)
        if column.dtype == pl.Binary and column.name in self.texts:
            return column.cast(pl.String)
        return column.cast(_in_utc(column.dtype)) if self.has_offset_zones else column


def uuid_text(stored: pl.Series) -> pl.Series:
    digits = stored.alias("").bin.encode("hex")  # Polars would take some names for patterns
    return digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-").alias(stored.name)


def has_too_many_digits(dtype: Any) -> bool:
    match dtype:
        case pl.Struct():
            return any(has_too_many_digits(field.dtype) for field in dtype.fields)
        case pl.List() | pl.Array():
            return has_too_many_digits(dtype.inner)
    return isinstance(dtype, pl.Decimal) and dtype.precision > MAX_DIGITS


def _in_utc(dtype: Any) -> Any:
    match dtype:
        case pl.Struct():
            return pl.Struct({field.name: _in_utc(field.dtype) for field in dtype.fields})
        case pl.List():
            return pl.List(_in_utc(dtype.inner))
        case pl.Array():
            return pl.Array(_in_utc(dtype.inner), dtype.size)
        case pl.Datetime(time_zone=str(zone)) if zone.startswith(("+", "-")):
            return pl.Datetime(dtype.time_unit, "UTC")
    return dtype


def _switch(value: str | None) -> None:
    if value is None:
        del os.environ[_ANY_ZONE]
    else:
        os.environ[_ANY_ZONE] = value
    pl.Config.reload_env_vars()
