"""The keys that a column of a sample earns. A rule needs enough rows behind it to hold for the next delivery too."""

import re
from itertools import groupby
from typing import Any

import msgspec
import polars as pl

from rowgate.inference.names import suggests
from rowgate.inference.quoting import flow
from rowgate.inference.types import Typed, convert, is_few
from rowgate.values.formats import FORMATS

# Formats that values have by chance, such as a state's code that is a country's too, need the name's word as well.
_SELF_EVIDENT = ("email", "url", "uuid", "ipv4", "ipv6", "iban")
_BY_NAME = ("phone", "card", "country", "currency")
_PERSONAL = ("email", "phone", "card", "iban", "ipv4", "ipv6")
_CLASSES = {"9": r"\d", "A": "[A-Z]", "a": "[a-z]"}
_ENOUGH_ROWS = 20
_LARGEST_SET = 12


class Proposal(msgspec.Struct):
    """A column's keys, and what its reader should know."""

    keys: dict[str, Any] = {}
    remarks: list[str] = []
    to_settle: str | None = None

    def tolerate(self, odd: int, among: int, fault: str) -> None:
        if odd:
            self.remarks.append(f"{odd:,} of {among:,} values would be rejected: {fault}")


def propose(column: Typed, *, may_be_key: bool) -> Proposal:
    cells, made = column.cells, Proposal()
    count = len(cells.values)
    _type(column, made)
    if column.null_words:
        made.keys["null_values"] = list(column.null_words)
    if cells.is_optional:
        made.keys["optional"] = True
    elif count > 1 and not column.nulls and not (cells.values.dtype == pl.String and (cells.values == "").any()):
        made.keys["required"] = True
    elif count >= 1000 and column.nulls * 200 <= count:
        made.remarks.append(f"empty in only {column.nulls:,} of {count + column.nulls:,} rows; is it required?")
    if len(column.readings) == 1:
        reading = column.readings[0]
        values = convert(reading, cells.values, cells.kinds).drop_nulls()
        if may_be_key and reading.type in ("text", "integer") and not column.nulls:
            _key(values, made)
        if reading.type == "text" and len(values):
            _text(cells.name, values, made)
        elif values.dtype.is_numeric() and count >= _ENOUGH_ROWS and suggests(cells.name, "count"):
            made.keys |= {"min": 0} if (values >= 0).all() else {}
    if suggests(cells.name, "secret", "phone") or made.keys.get("format") in _PERSONAL:
        made.keys["sensitive"] = True
    return made


def _type(column: Typed, made: Proposal) -> None:
    if not column.readings:
        made.remarks.append("no value to go by")
        return
    reading, *rivals = column.readings
    if rivals:
        made.to_settle = (
            f"day or month first? Add type: {reading.type} and "
            f"formats: ['{reading.formats[0]}'] or formats: ['{rivals[0].formats[0]}']"
        )
        return
    if reading.type != "text":
        made.keys["type"] = reading.type
    made.keys |= {key: value for key in ("precision", "scale") if (value := getattr(reading, key)) is not None}
    if reading.formats:
        made.keys["formats"] = list(reading.formats)
    if column.is_code:
        made.remarks.append("a code, so its digits stay text")
    made.tolerate(column.dirty, len(column.cells.values), f"not of type {reading.type}")


def _key(values: pl.Series, made: Proposal) -> None:
    repeats = len(values) - values.n_unique()
    if len(values) >= 3 and not repeats:
        made.keys["unique"] = True
    elif repeats and repeats * 100 <= len(values):
        made.remarks.append(f"{repeats:,} of {len(values):,} values repeat; if it is a key, add unique: true")


def _text(name: str, values: pl.Series, made: Proposal) -> None:
    names = [*_SELF_EVIDENT, *(one for one in _BY_NAME if suggests(name, one))]
    # Most columns have no format, which their first values show at little cost.
    for one in names:
        if _lacking(one, values.head(50)) * 2 < min(len(values), 50) and is_few(
            odd := _lacking(one, values), len(values)
        ):
            made.keys["format"] = one
            made.tolerate(odd, len(values), f"not {FORMATS[one].expected}")
            return
    if len(values) < _ENOUGH_ROWS or suggests(name, "secret", "phone"):
        return
    # Names of people, whatever the column is called.
    is_personal = suggests(name, "personal") or values.str.contains(r"@|^\p{Lu}\p{Ll}+,? \p{Lu}[\p{Ll}.]+$").all()
    if not is_personal and not suggests(name, "code") and _small_set(values, made):
        return
    _pattern(values, made, keeps_prefix=not is_personal)


def _lacking(format_name: str, values: pl.Series) -> int:
    return int(values.to_frame("value").select((~FORMATS[format_name].passes(pl.col("value"))).sum()).item())


def _small_set(values: pl.Series, made: Proposal) -> bool:
    """A value that was seen only once or twice hints at others that were not seen at all."""
    counts = dict(values.alias("value").value_counts().iter_rows())
    usual = sorted(value for value, times in counts.items() if times >= 3 and times * 200 >= len(values))
    if not 2 <= len(usual) <= _LARGEST_SET or len(usual) * 5 > len(values):
        return False
    if any(len(value) > 24 or value.count(" ") > 1 or "@" in value for value in usual):
        return False
    odd = len(values) - sum(counts[value] for value in usual)
    if not odd:
        made.keys["in"] = usual
    elif odd * 100 <= len(values):  # mistakes, or rare answers: only the user knows
        made.remarks.append(f"all but {odd:,} of {len(values):,} values would pass in: {flow(usual)}")
    return not odd


def _pattern(values: pl.Series, made: Proposal, *, keeps_prefix: bool) -> None:
    distinct = values.unique()
    shapes = distinct.str.replace_all("[0-9]", "9").str.replace_all("[A-Z]", "A").str.replace_all("[a-z]", "a")
    shape = shapes[0]
    if len(distinct) < 10 or shapes.n_unique() > 1 or not re.fullmatch(r"(?=.*99)[9Aa_./-]{3,24}", shape):
        return
    starts = distinct.str.extract("^([^0-9]*)").unique()
    prefix = starts[0] if keeps_prefix and len(starts) == 1 else ""
    runs = [
        (_CLASSES.get(mark, mark.replace(".", r"\.")), len(list(run))) for mark, run in groupby(shape[len(prefix) :])
    ]
    made.keys["pattern"] = prefix.replace(".", r"\.") + "".join(f"{one}{{{n}}}" if n > 1 else one for one, n in runs)
