"""The type of each column of a sample, and the marks in its numbers."""

from collections.abc import Iterator, Sequence
from copy import replace

import msgspec
import polars as pl

from rowgate.inference.names import suggests
from rowgate.inference.sample import Cells, Sample
from rowgate.io.reading import Read
from rowgate.values.cells import Cell
from rowgate.values.conversion import Conversion, TypeName
from rowgate.values.spelling import is_text

# Among text, NA may be Namibia and None an answer; among numbers or dates they are neither.
_NULL_IN_TEXT = r"^(?:#?N/A|n/a|NULL|null|\(null\)|<NA>|\\N)$"
_NULL_ELSEWHERE = r"^(?i:#?n/?a|n\.a\.?|\(?null\)?|<na>|none|nil|nan|nat|unknown|missing|tbd|\\n|[-–—?.]{1,3}|)$"
_NUMERAL = r"^[+-]?[0-9.,][0-9.,'’\s]*(?:[eE][+-]?[0-9]+)?$"
_MARKS = ((".", None), (".", ","), (",", None), (",", "."), (",", " "), (".", " "), (".", "'"))
_DAY_AND_MONTH = r"^[0-9]{1,2}([/.-])[0-9]{1,2}[/.-]([0-9]{4}|[0-9]{2})(?:[ T]|$)"
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f", " %H:%M:%S %z")
_ORDERS = (("%d", "%m"), ("%m", "%d"))
_WITH_CLOCK: tuple[TypeName, ...] = ("datetime", "timestamp", "time")


class Typed(msgspec.Struct, frozen=True):
    """A column of a sample, with its type."""

    cells: Cells  # without its nulls and null words
    nulls: int
    # The ways to read it: one, or two that the sample cannot tell apart, or none where it holds no value.
    readings: tuple[Conversion, ...]
    null_words: tuple[str, ...] = ()
    dirty: int = 0  # the values that are not of its type
    is_code: bool = False  # digits that are kept as text


def is_few(odd: int, among: int) -> bool:
    """So few values differ that they are taken for mistakes."""
    return odd * 20 <= among or (odd == 1 and among >= 10)


def convert(conversion: Conversion, values: pl.Series, kinds: pl.Series | None) -> pl.Series:
    return conversion.convert(values) if kinds is None else conversion.convert_cells(values, kinds)


def find_marks(sample: Sample) -> tuple[Read, bool]:
    """The settings with the marks that read the most numbers, and whether a comma could be either mark."""
    read = sample.read
    columns = [_present(cells, _NULL_ELSEWHERE)[0] for cells in sample.columns if cells.values.dtype == pl.String]
    columns = [cells for cells in columns if _mostly(cells, _NUMERAL) and not _is_code(cells)]
    marked = [cells for cells in columns if cells.values.str.contains(r"[,'’\s]|\..*\.").any()]
    if read.decimal != "." or read.thousands or not marked:
        return read, False

    def numbers_read(marks: tuple[str, str | None]) -> int:
        conversion = Conversion("float", decimal=marks[0], thousands=marks[1])
        counts = ((len(cells.values), _refused(conversion, cells)) for cells in columns)
        return sum(total - odd for total, odd in counts if is_few(odd, total))

    scores = {marks: numbers_read(marks) for marks in _MARKS}
    best = max(scores, key=scores.__getitem__)
    # Three decimal places would be written in every value, but a thousands mark only in the large ones.
    is_in_all = all(cells.values.str.contains(",", literal=True).all() for cells in marked)
    if best == (".", ",") and scores[best] == scores[",", None] and is_in_all:
        return read, True
    return replace(read, decimal=best[0], thousands=best[1]), False


def find_type(cells: Cells, read: Read, *, is_json: bool = False) -> Typed:
    dtype, height = cells.values.dtype, len(cells.values)
    if not is_text(dtype):
        return _stored(cells)
    cells = replace(cells, values=cells.values.cast(pl.String))
    if read.null_values:
        cells = replace(cells, values=cells.values.set(cells.values.is_in(read.null_values).fill_null(False), None))
    present, words = _present(cells, _NULL_ELSEWHERE)
    is_code = _is_code(present)
    best: Typed | None = None
    for readings in _candidates(present, read, is_code, is_json) if len(present.values) else ():
        odd = {reading: _refused(reading, present) for reading in readings}
        dirty = min(odd.values())
        if is_few(dirty, len(present.values)) and (best is None or dirty < best.dirty):
            fitting = tuple(reading for reading in readings if odd[reading] == dirty)
            best = Typed(present, height - len(present.values), fitting, words, dirty)
            if not dirty:
                break
    if best:
        return best
    present, words = _present(cells, _NULL_IN_TEXT)
    count = len(present.values)
    return Typed(present, height - count, (Conversion("text"),) * bool(count), words, is_code=is_code)


def _stored(cells: Cells) -> Typed:
    values = cells.values.drop_nulls()
    words: tuple[str, ...] = ()
    if values.dtype.is_float() and values.is_nan().any():
        values, words = values.drop_nans(), ("NaN",)
    conversion = None if values.dtype == pl.Null else Conversion.of(values.dtype) or Conversion("text")
    present = replace(cells, values=values)
    dirty = _refused(conversion, present) if conversion else 0
    return Typed(present, len(cells.values) - len(values), (conversion,) if conversion else (), words, dirty)


def _present(cells: Cells, null_word: str) -> tuple[Cells, tuple[str, ...]]:
    is_word = cells.values.str.contains(null_word)
    kept = ~is_word.fill_null(True)
    kinds = None if cells.kinds is None else cells.kinds.filter(kept)
    words = tuple(cells.values.filter(is_word).unique().sort())
    return replace(cells, values=cells.values.filter(kept), kinds=kinds), words


def _refused(conversion: Conversion, cells: Cells) -> int:
    return convert(conversion, cells.values, cells.kinds).null_count()


def _mostly(cells: Cells, pattern: str) -> bool:
    count = len(cells.values)
    return count > 0 and is_few(count - int(cells.values.str.contains(pattern).sum()), count)


def _is_code(cells: Cells) -> bool:
    """Digits that name something, and that a number would spoil."""
    values = cells.values
    if not _mostly(cells, r"^\+?[0-9]+(?: [0-9]+)*$"):
        return False
    if suggests(cells.name, "phone", "code") and not suggests(cells.name, "money", "count"):
        return True
    if _is_zero_padded(cells) or values.str.contains(r"^(?:\+[0-9 ]{7,}|[0-9]{16,})$").any():
        return True
    is_long = _mostly(cells, "^[0-9]{10,}$") or (suggests(cells.name, "key") and _mostly(cells, "^[0-9]{9,}$"))
    return is_long and not suggests(cells.name, "money", "count")


def _is_zero_padded(cells: Cells) -> bool:
    """One leading zero is enough to tell, except a stray one in what is plainly a quantity."""
    padded = int(cells.values.str.contains("^[+-]?0[0-9]+$").sum())
    is_quantity = suggests(cells.name, "money", "count") and not suggests(cells.name, "key", "code", "phone")
    return not is_few(padded, len(cells.values)) if is_quantity else padded > 0


def _candidates(cells: Cells, read: Read, is_code: bool, is_json: bool) -> Iterator[Sequence[Conversion]]:
    """What the values look like, narrowest first. Readings that come together are rivals."""
    kinds = set() if cells.kinds is None else set(cells.kinds.unique())
    if Cell.NESTED in kinds:
        yield [Conversion("json")]
        return
    if _mostly(cells, "^(?i:true|false|yes|no)$") or (_mostly(cells, "^[YNyn]$|^[TFtf]$") and _has_both(cells)):
        yield [Conversion("boolean")]
    if suggests(cells.name, "date") and _mostly(cells, "^(?:19|20)[0-9]{6}$"):
        yield [Conversion("date")]
    is_quoted = is_json and Cell.NUMBER not in kinds and _mostly(cells, "^[0-9]+$")
    if _mostly(cells, _NUMERAL) and not (is_code or is_quoted or _is_zero_padded(cells)):
        yield from ([number] for number in _numbers(cells, read))
    if _mostly(cells, r"[0-9].*[-/.:\s\pL].*[0-9]") and _mostly(cells, "^.{4,45}$"):
        yield from _moments(cells)


def _has_both(cells: Cells) -> bool:
    """A lone F, or N, is more often a sex or a compass point."""
    letters = set(cells.values.str.to_uppercase().unique())
    return letters >= {"Y", "N"} or letters >= {"T", "F"}


def _numbers(cells: Cells, read: Read) -> Iterator[Conversion]:
    marked = Conversion("float", decimal=read.decimal, thousands=read.thousands)
    values = cells.values.filter(convert(marked, cells.values, cells.kinds).is_not_null())
    # A number that JSON or Excel stores has a point, whatever the text around it has.
    points = "." + read.decimal if cells.kinds is not None and read.thousands != "." else read.decimal
    places = values.str.extract(f"[{points}]([0-9]+)$").str.len_bytes().fill_null(0)
    most = max(places.unique(), default=0)
    # A tool that had to hold a null may have written 7 as 7.0. As floats, ids would be respelt and could collide.
    is_whole = not values.str.contains(f"[{points}][0-9]*[1-9]").any() and not suggests(cells.name, "money")
    if values.str.contains("[eE]").any():
        yield marked
    elif not most or (is_whole and suggests(cells.name, "key")):
        yield replace(marked, type="integer")
    elif suggests(cells.name, "money") and most <= 4:
        yield replace(marked, type="decimal", scale=max(most, 2))
    elif 1 < most <= 18 and places.n_unique() == 1 and (most == 2 or suggests(cells.name, "money")):
        yield replace(marked, type="decimal", scale=most)
    else:
        yield marked


def _moments(cells: Cells) -> Iterator[Sequence[Conversion]]:
    if _mostly(cells, _DAY_AND_MONTH):
        mark = cells.values.str.extract(_DAY_AND_MONTH, 1).drop_nulls().mode().sort()[0]
        year = "%Y" if _mostly(cells, "^[0-9]{1,2}.[0-9]{1,2}.[0-9]{4}") else "%y"
        if year == "%y" and not _mostly(cells, "^[0-9]{2}.[0-9]{2}.|/"):
            return  # a version, such as 1.2.10
        for clock in _CLOCKS:
            name: TypeName = "timestamp" if "%z" in clock else "datetime" if clock else "date"
            yield [Conversion(name, formats=(mark.join([*order, year]) + clock,)) for order in _ORDERS]
    elif _mostly(cells, "^[0-9]{1,2}[- ][A-Za-z]{3}[- ][0-9]{2}$"):
        yield from ([Conversion("date", formats=(mark.join(["%d", "%b", "%y"]),))] for mark in "- ")
    elif _mostly(cells, "[0-9]{4}.*[-/. \\pL]|[-/. ][0-9]{4}|[0-9]:[0-9]") and not _mostly(
        cells, "^[0-9]{4}-[0-9]{3}$"
    ):
        has_clock = cells.values.str.contains(":", literal=True).any()
        yield from ([Conversion(name)] for name in (_WITH_CLOCK if has_clock else ()))
        yield [Conversion("date")]
