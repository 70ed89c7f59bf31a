"""Looks through a sheet's XML before calamine loads it.

calamine holds a sheet as a full rectangle, and gives some faulty cells as empty. A survey finds how far a sheet reaches
and where those cells are.
"""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import product
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile, ZipInfo

import msgspec

from rowgate.errors import DataError
from rowgate.io.block import MAX_RECORD_BYTES

NO_RESULT = "#UNCALCULATED"
_READ_BYTES = 1 << 20
# A rectangle of this many cells is always affordable. A larger one needs a byte of XML for each cell.
_FREE_CELLS = 4_000_000
# How XlsxWriter, which stores 0 for every formula, asks for the true results to be worked out.
_PLACEHOLDERS = {"calcId": "124519", "fullCalcOnLoad": "1"}
_PLACE = rb"""\sr=["']([A-Z]{1,3})(\d{1,10})["']"""
_TIME_OF_DAY = re.compile(r"PT([01]\d|2[0-3])H[0-5]\dM[0-5]\d(\.\d+)?S")
_FILLED = rb"[^>]*(?<!/)>(?!\s*</)"


class Survey(msgspec.Struct):
    height: int = 0
    width: int = 0
    # Text for the cells that calamine would give as empty or 0, by row and column from 0.
    errors: dict[tuple[int, int], str] = {}
    # The durations that it would give as their ISO text.
    durations: dict[tuple[int, int], timedelta] = {}

    def refuse_far_cells(self, place: str, size: int) -> None:
        if self.height * self.width > max(_FREE_CELLS, size):
            raise DataError(
                f"{place} reaches to row {self.height:,} and column {self.width:,} but is nearly empty, which is over "
                "the limit of cells in memory; delete the stray cells far from the table, or save the table as CSV"
            )


def place_of(name: str, sheet: str) -> str:
    return f"{name}, sheet '{sheet}'"


def members_of(archive: ZipFile) -> dict[str, ZipInfo]:
    return {info.filename.lower().replace("\\", "/"): info for info in archive.infolist()}


def linked_parts(archive: ZipFile, workbook: str) -> dict[str, str]:
    """The member that each of a workbook's links leads to."""
    targets = {link.get("Id", ""): link.get("Target", "") for link in _parse(archive, f"xl/_rels/{workbook}.rels")}
    return {
        link: posixpath.normpath(posixpath.join("/xl", target.removeprefix("xl/")))[1:].lower()
        for link, target in targets.items()
    }


def _parse(archive: ZipFile, part: str) -> ElementTree.Element:
    with archive.open(members_of(archive)[part]) as stream:
        return ElementTree.parse(stream).getroot()


class XlsxSheets:
    """Byte searches, since parsing the XML a second time would double the cost of reading."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._members, parts = members_of(archive), linked_parts(archive, "workbook.xml")
        workbook = _parse(archive, "xl/workbook.xml")
        self._parts = {
            sheet.get("name"): parts[link]
            for sheet in workbook.iterfind("{*}sheets/{*}sheet")
            for key, link in sheet.items()
            if key.endswith("}id")
        }
        self._has_placeholders = any(calc.attrib == _PLACEHOLDERS for calc in workbook.iterfind("{*}calcPr"))

    def survey(self, sheet: str, place: str) -> Survey:
        found, widest = Survey(), b""
        for prefix, rows in self._rows(sheet, place):
            if beyond := re.findall(_filled_beyond(widest), rows):
                widest = max(set(beyond), key=lambda letters: (len(letters), letters))
                found.width = _column(widest) + 1
            if last := re.match(rb"(?s:.*)" + _PLACE + _FILLED, rows):
                found.height = max(found.height, int(last[2]))
            if b"f" in rows and b"<%bf" % prefix in rows:  # one byte is found much faster than two
                for attributes, result in re.findall(self._uncalculated(prefix), rows):
                    # A formula's result may well be empty text.
                    if not (result and re.search(rb"""\st=["']str["']""", attributes)):
                        found.errors[_position(attributes, place)] = NO_RESULT
        found.refuse_far_cells(place, self._members[self._parts[sheet]].file_size)
        return found

    def negative_cells(self, sheet: str, place: str) -> set[tuple[int, int]]:
        return {
            (int(row) - 1, _column(letters))
            for prefix, rows in self._rows(sheet, place)
            for letters, row in re.findall(_PLACE + rb"[^>]*>\s*(?:%b)?<%bv>-" % (_formula(prefix), prefix), rows)
        }

    def _uncalculated(self, prefix: bytes) -> bytes:
        result = rb"<%bv\s*/>|<%bv>%b</%bv>" % (prefix, prefix, b"0?" if self._has_placeholders else b"", prefix)
        return rb"<%bc\b([^>]*)>\s*%b(%b)?\s*</%bc>" % (prefix, _formula(prefix), result, prefix)

    def _rows(self, sheet: str, place: str) -> Iterator[tuple[bytes, bytes]]:
        """The namespace's prefix, and runs of whole rows. Reading to the end has the archive's checksum verified."""
        with self._archive.open(self._members[self._parts[sheet]]) as stream:
            held = stream.read(_READ_BYTES)
            root = re.search(rb"<([\w.-]+:)worksheet\b", held)
            prefix = root[1] if root else b""
            while more := stream.read(_READ_BYTES):
                if (cut := held.rfind(b"<%brow" % prefix)) > 0:
                    yield prefix, held[:cut]
                    held = held[cut:]
                elif len(held) > MAX_RECORD_BYTES:
                    if (end := held.find(b"</%bsheetData" % prefix)) < 0:
                        raise DataError(f"{place}: a row is over the limit of 16 MiB a record; shorten its cells")
                    held, more = held[: end + 32], b""
                held += more
            yield prefix, held


def _formula(prefix: bytes) -> bytes:
    return rb"<%bf\b[^>]*(?:/>|>[^<]*</%bf>)\s*" % (prefix, prefix)


def _filled_beyond(letters: bytes) -> bytes:
    """A pattern for the column of a cell that holds something and lies to the right of `letters`."""
    later = [b"[A-Z]{%d,}" % (len(letters) + 1)]
    for at, letter in enumerate(letters):
        if letter != ord("Z"):
            later.append(b"%b[%c-Z][A-Z]{%d}" % (letters[:at], letter + 1, len(letters) - at - 1))
    return rb""" r=["'](%b)\d+["']""" % b"|".join(later) + _FILLED


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _position(attributes: bytes, place: str) -> tuple[int, int]:
    if found := re.search(_PLACE, attributes):
        return int(found[2]) - 1, _column(found[1])
    raise DataError(f"{place} has formulas with no stored result; open the workbook in a spreadsheet and save it")


class OdsSheets:
    """Rows and cells carry no address here, and each may stand for many, so they are counted by a parser."""

    def __init__(self, content: IO[bytes], name: str) -> None:
        self.surveys: dict[str, Survey] = {}
        self._survey = Survey()
        self._rows = self._columns = range(0)
        self._faults: list[tuple[Survey, range, range, list[str]]] = []
        self._durations: list[tuple[Survey, range, range, timedelta]] = []
        self._shown: list[str] = []  # the text of the faulty cell that is being parsed
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        self._parser.ParseFile(content)
        # calamine loads every sheet of this format at once.
        for sheet, survey in self.surveys.items():
            survey.refuse_far_cells(place_of(name, sheet), content.tell())
        for survey, rows, columns, words in self._faults:
            if words:
                survey.errors.update(dict.fromkeys(product(rows, columns), "".join(words).strip()))
        for survey, rows, columns, duration in self._durations:
            survey.durations.update(dict.fromkeys(product(rows, columns), duration))

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "text:p":
            self._shown.clear()
        if not tag.startswith("table:"):
            return
        self._parser.CharacterDataHandler, self._shown = None, []
        if tag in ("table:table-cell", "table:covered-table-cell"):
            self._columns = _following(self._columns, attributes.get("table:number-columns-repeated"))
            self._cell(attributes)
        elif tag == "table:table-row":
            self._rows, self._columns = _following(self._rows, attributes.get("table:number-rows-repeated")), range(0)
        elif tag == "table:table":
            self._survey, self._rows = self.surveys.setdefault(attributes.get("table:name", ""), Survey()), range(0)

    def _cell(self, attributes: dict[str, str]) -> None:
        if "office:value-type" in attributes or "table:formula" in attributes:
            self._survey.height, self._survey.width = self._rows.stop, max(self._survey.width, self._columns.stop)
            is_error = attributes.get("calcext:value-type") == "error"
            # A formula with no type has no result, unless an empty paragraph follows to say that it is empty text.
            if is_error or "office:value-type" not in attributes:
                self._shown = [NO_RESULT]
                self._parser.CharacterDataHandler = self._shown.append if is_error else None
                self._faults.append((self._survey, self._rows, self._columns, self._shown))
            elif (time := attributes.get("office:time-value")) and not _TIME_OF_DAY.fullmatch(time):
                with suppress(msgspec.ValidationError):  # months and years have no fixed length, and stay text
                    self._durations.append((self._survey, self._rows, self._columns, msgspec.convert(time, timedelta)))


def _following(span: range, repeats: str | None) -> range:
    return range(span.stop, span.stop + int(repeats or 1))
