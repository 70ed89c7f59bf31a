"""Opens a workbook within the stated limits, and gives its sheets' cells."""

import io
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache, cached_property, partial
from itertools import chain, islice, product, repeat
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import ZipFile

import msgspec
import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from rowgate.errors import DataError
from rowgate.io.block import File
from rowgate.io.formats.excel.cells import spell
from rowgate.io.formats.excel.negatives import negative_xls_cells, negative_xlsb_cells
from rowgate.io.formats.excel.survey import OdsSheets, Survey, XlsxSheets, members_of, place_of
from rowgate.io.packing import blaming_zip
from rowgate.io.panics import muting_panics
from rowgate.values.cells import Cell

MAX_UNPACKED_BYTES = 4 << 30
BEFORE_EPOCH = "#NEGATIVE_DATE"
_ZIP = b"PK"
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # xls, and the wrapping of any encrypted Office file
_ENCRYPTED_PACKAGE = "EncryptedPackage".encode("utf-16-le")


class Sheet(msgspec.Struct, frozen=True, dict=True):
    """The smallest rectangle that holds all of a sheet's values. Rows and columns count from 0."""

    name: str
    place: str
    rows: range
    columns: range
    loaded: CalamineSheet
    errors: dict[tuple[int, int], str]
    durations: dict[tuple[int, int], timedelta]
    negative_cells: Callable[[], set[tuple[int, int]]]

    def cells(self, start: int, stop: int, step: int) -> Iterator[tuple[range, list[tuple[pl.Series, pl.Series]]]]:
        """The rows from `start` to before `stop`, `step` at a time, as the text and the kinds of each column."""
        # calamine gives every row from the sheet's first, but only the columns from the first that it found a value in.
        rows: Iterable[Sequence[object]] = ()
        if self.loaded.start:
            rows = self.loaded.iter_rows(preserve_errors=True, empty_as_none=True)
        left, width = self.loaded.start[1] if self.loaded.start else 0, self.loaded.width
        remaining = islice(chain(rows, repeat([None] * width)), start, stop)
        for first in range(start, stop, step):
            span = range(first, min(first + step, stop))
            try:
                # One flat list: keeping a list for each row would set the garbage collector to work.
                flat = list(chain.from_iterable(islice(remaining, step)))
            except OverflowError as error:
                raise DataError(
                    f"{self.place}: a number in rows {first + 1} to {span.stop} is too large for the time format "
                    "that it has; give the cell a number format"
                ) from error
            for row, column in product(span, self._duration_columns):
                if (row, column) in self.durations:
                    flat[(row - first) * width + column - left] = self.durations[row, column]
            columns = (
                flat[at - left :: width] if left <= at < left + width else [None] * len(span) for at in self.columns
            )
            yield span, [self._mended(*spell(cells), span, at) for at, cells in enumerate(columns, self.columns.start)]

    def _mended(self, text: pl.Series, kinds: pl.Series, span: range, column: int) -> tuple[pl.Series, pl.Series]:
        errors = {row - span.start: error for row, error in self._errors_by_column.get(column, ()) if row in span}
        # calamine keeps only the time of day of a date before the epoch, which Excel itself cannot show.
        if (moments := kinds == Cell.MOMENT.value).any():
            for at in (moments & (text.str.slice(2, 1) == ":")).arg_true():
                if (span.start + at, column) in self.negative_cells():
                    errors[at] = BEFORE_EPOCH
        if errors:
            return text.scatter(list(errors), list(errors.values())), kinds.scatter(list(errors), Cell.ERROR.value)
        return text, kinds

    @cached_property
    def _duration_columns(self) -> set[int]:
        return {column for _, column in self.durations if column in self.columns}

    @cached_property
    def _errors_by_column(self) -> dict[int, list[tuple[int, str]]]:
        by_column: dict[int, list[tuple[int, str]]] = {}
        for (row, column), text in self.errors.items():
            by_column.setdefault(column, []).append((row, text))
        return by_column


class Workbook:
    def __init__(self, file: File) -> None:
        self.name = file.name
        self._xlsx: XlsxSheets | None = None
        self._xlsb: ZipFile | None = None
        self._ods: dict[str, Survey] = {}
        self._refuse_size(file.size or 0)
        stored = io.BytesIO()
        with file.open() as stream:
            self._refuse_start(start := stream.read(len(_COMPOUND_FILE)))
            stored.write(start)
            while part := stream.read(1 << 20):
                stored.write(part)
                self._refuse_size(stored.tell())
        data = stored.getvalue()
        if data.startswith(_COMPOUND_FILE) and _ENCRYPTED_PACKAGE in data:
            raise self._locked()
        self._xls = data if data.startswith(_COMPOUND_FILE) else None
        with self._blaming():
            if data.startswith(_ZIP):
                self._look_inside(ZipFile(io.BytesIO(data)))
            self._loaded = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [sheet for sheet in self._loaded.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        # Hidden sheets come last.
        self.sheets = [sheet.name for sheet in sorted(sheets, key=lambda s: s.visible != SheetVisibleEnum.Visible)]

    def _look_inside(self, archive: ZipFile) -> None:
        self._refuse_size(sum(info.file_size for info in archive.infolist()))
        if any(info.flag_bits & 1 for info in archive.infolist()):
            raise self._locked()
        parts = members_of(archive)
        if "xl/workbook.xml" in parts:
            self._xlsx = XlsxSheets(archive)
        elif "xl/workbook.bin" in parts:
            self._xlsb = archive
        elif "content.xml" in parts:
            if b"encryption-data" in archive.read("META-INF/manifest.xml"):
                raise self._locked()
            with archive.open("content.xml") as content:
                self._ods = OdsSheets(content, self.name).surveys
        elif "encrypted-package" in parts:
            raise self._locked()

    def sheet(self, name: str) -> Sheet:
        place = place_of(self.name, name)
        with self._blaming(place):
            survey = self._xlsx.survey(name, place) if self._xlsx else self._ods.get(name, Survey())
            loaded = self._loaded.get_sheet_by_name(name, load_merged_cells=False)
        corners = [*survey.errors, *filter(None, (loaded.start, loaded.end))]
        rows, columns = [range(min(side), max(side) + 1) for side in zip(*corners, strict=True)] or [range(0)] * 2
        negative_cells = cache(partial(self._negative_cells, name, place))
        return Sheet(name, place, rows, columns, loaded, survey.errors, survey.durations, negative_cells)

    def _negative_cells(self, sheet: str, place: str) -> set[tuple[int, int]]:
        with self._blaming(place):
            if self._xlsx:
                return self._xlsx.negative_cells(sheet, place)
            if self._xlsb:
                return negative_xlsb_cells(self._xlsb, sheet)
        return negative_xls_cells(self._xls, sheet, place) if self._xls else set()

    def _refuse_start(self, start: bytes) -> None:
        if not start:
            raise DataError(f"{self.name} is empty; ask for the delivery again")
        if not start.startswith((_ZIP, _COMPOUND_FILE)):
            raise DataError(
                f"{self.name} is not a workbook, whatever its name says; "
                "if it is delimited text set read.format: csv, or else save it from a spreadsheet as .xlsx"
            )

    def _refuse_size(self, size: int) -> None:
        if size > MAX_UNPACKED_BYTES:
            raise DataError(f"{self.name} is over the limit of 4 GiB an unpacked workbook; have it sent as CSV")

    def _locked(self) -> DataError:
        return DataError(f"{self.name} is protected by a password; save a copy without one")

    @contextmanager
    def _blaming(self, place: str | None = None) -> Iterator[None]:
        try:
            with blaming_zip(self.name, "workbook"), muting_panics():
                yield
        except PasswordError as error:
            raise self._locked() from error
        except BaseException as error:
            # A panic in calamine has no class that can be imported.
            is_panic = type(error).__name__ == "PanicException"
            if not (is_panic or isinstance(error, CalamineError | ParseError | ExpatError | KeyError | struct.error)):
                raise
            if "limit exceeded" in str(error).lower():
                raise DataError(
                    f"{place or self.name} is over the limit of cells in memory; "
                    "delete any stray cells far from the table, or save the table as CSV"
                ) from error
            raise DataError(
                f"{place or self.name} is cut short, damaged or not a workbook at all; ask for the delivery again"
            ) from error
