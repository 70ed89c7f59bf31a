"""Spellings of dates and times as regular expressions whose groups are named for the parts they hold."""

import re
from functools import cache

import msgspec
import polars as pl

from rowgate.errors import Invalid

MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def _names(names: tuple[str, ...]) -> str:
    return "(?i-u:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in names) + ")"


_MONTH = f"(?:{_names(MONTHS)}|(?i-u:sept))"
_WEEKDAY = _names(WEEKDAYS)
_UTC = "(?i-u:z|utc|gmt)"
_OFFSET = f"{_UTC}|[+-][0-9]{{2}}(?::?[0-9]{{2}})?"
_YEAR, _TWO, _SHORT = "[0-9]{4}", "[0-9]{2}", "[0-9]{1,2}"

# A part that several spellings hold has a group in each, told apart by a digit at the end.
_DAY = "|".join(
    (
        rf"(?<year1>{_YEAR})(?:-\s*(?<month1>{_SHORT})-\s*|/(?<month2>{_SHORT})/|\.(?<month3>{_SHORT})\."
        rf"|[-/ ]?(?<name1>{_MONTH})[-/ ]?)(?<day1>{_SHORT})",
        rf"(?<year2>{_YEAR})(?<month4>{_TWO})(?<day2>{_TWO})",
        rf"(?<year3>{_YEAR})年(?<month5>{_SHORT})月(?<day3>{_SHORT})日",
        rf"(?<year4>{_YEAR})-(?<ordinal>[0-9]{{3}})",
        rf"(?<weekyear>{_YEAR})-?W(?<week>{_TWO})-?(?<weekday>[1-7])",
        rf"(?:(?<dayname>{_WEEKDAY}),? +)?(?:(?<day4>{_SHORT})(?:st|nd|rd|th|\.)?[-/ ]?(?<name2>{_MONTH})\.?,?[-/ ]?"
        rf"|(?<name3>{_MONTH})\.?[-/ ] ?(?<day5>{_SHORT})(?:st|nd|rd|th)?(?:, ?|[-/ ]))(?<year5>{_YEAR})",
    )
)
_FRACTION = "(?:[.,](?<fraction{}>[0-9]+))?"
_CLOCK = f"(?<hour1>{_SHORT}):(?<minute1>{_TWO})(?::(?<second1>{_TWO}){_FRACTION.format(1)})?(?: ?(?<half>[AaPp])[Mm])?"
_BASIC_CLOCK = f"[Tt](?<hour2>{_TWO})(?:(?<minute2>{_TWO})(?:(?<second2>{_TWO}){_FRACTION.format(2)})?)?"
USUAL_MOMENT = f"^(?:{_DAY})(?:(?:(?:[Tt]|,? +){_CLOCK}|{_BASIC_CLOCK})(?: ?(?<offset>{_OFFSET}))?)?$"
USUAL_TIME = f"^(?:[Tt]?{_CLOCK}|{_BASIC_CLOCK})$"


class _Code(msgspec.Struct, frozen=True):
    part: str
    pattern: str
    # Its spelling at full width, where Polars' own parser reads that just as we do.
    padded: str | None = None
    before: str = ""


_SIXTY = "[0-5][0-9]"
_CODES = {
    "Y": _Code("year", _YEAR, "[1-9][0-9]{3}"),
    "y": _Code("shortyear", _TWO, "(?:[0-57-9][0-9]|6[0-8])"),  # Polars alone takes 69 for 2069
    "m": _Code("month", _SHORT, _TWO),
    "b": _Code("name", _MONTH, "(?:" + "|".join(month[:3].title() for month in MONTHS) + ")"),
    "B": _Code("name", _MONTH),
    "d": _Code("day", _SHORT, _TWO),
    "j": _Code("ordinal", "[0-9]{1,3}"),
    "G": _Code("weekyear", _YEAR),
    "V": _Code("week", _SHORT),
    "u": _Code("weekday", "[1-7]"),
    "a": _Code("dayname", _WEEKDAY),
    "H": _Code("hour", _SHORT, "(?:[01][0-9]|2[0-3])"),
    "I": _Code("hour", _SHORT),
    "p": _Code("half", "(?i-u:am|pm)"),
    "M": _Code("minute", _SHORT, _SIXTY),
    "S": _Code("second", _SHORT, _SIXTY),
    "f": _Code("fraction", "[0-9]+"),
    ".f": _Code("fraction", "[0-9]+", before=r"\."),
    "z": _Code("offset", _OFFSET),
    "Z": _Code("offset", _UTC),
    "s": _Code("epoch", "-?[0-9]{1,12}"),
}
_SAME_AS = {"e": "d", "h": "b", "A": "a", "k": "H", "l": "I", "P": "p", ":z": "z", "#z": "z"}
_SAME_AS |= {f"{dot}{places}f": f"{dot}f" for dot in ("", ".") for places in "369"}
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%+": "%Y-%m-%dT%H:%M:%S%.f%z"}
_TOKEN = re.compile(r"%[-_0]?(\.?[369]?f|[:#]z|.?)|.", re.DOTALL)
_FULL_WIDTH = {_SHORT: _TWO, "[0-9]{1,3}": "[0-9]{3}"}


class Layout(msgspec.Struct, frozen=True):
    pattern: str
    parts: frozenset[str]
    # The format as Polars takes it, and the text that it may be given; None unless every code has a `padded`.
    strftime: str
    padded: str | None


@cache
def layout_of(strftime: str) -> Layout:
    """Polars' parser takes 24 for a year and 60 for a second, and drops digits, so a format is matched here."""
    whole = re.sub(r"%.", lambda code: _SHORTHANDS.get(code[0], code[0]), strftime)
    names = [_name_of(token) for token in _TOKEN.finditer(whole)]
    codes = [_CODES.get(name[1:]) for name in names]
    parts = [code.part for code in codes if code]
    if len(set(parts)) < len(parts):
        raise Invalid("names the same part twice (%m is the month and %M the minute)")
    if ("%I" in names) != ("%p" in names):
        raise Invalid("needs %I and %p together, or %H alone")
    numeric = [False, *(code is not None and "[0-9]" in code.pattern[:7] and not code.before for code in codes), False]
    pattern = ""
    for place, (name, code) in enumerate(zip(names, codes, strict=True)):
        if code is None:
            pattern += " +" if name == " " else pl.escape_regex(name)
        elif code.before:
            pattern += f"(?:{code.before}(?<{code.part}>{code.pattern}))?"
        elif numeric[place] or numeric[place + 2]:
            # With no mark between two numbers, only their widths tell 1 November from 11 January.
            pattern += f"(?<{code.part}>{_FULL_WIDTH.get(code.pattern, code.pattern)})"
        else:
            padding = r"\s*" if place and code.part in ("day", "month") else ""
            pattern += f"{padding}(?<{code.part}>{code.pattern})"
    padded = [code.padded if code else pl.escape_regex(name) for name, code in zip(names, codes, strict=True)]
    readable = all(padded) and "%" not in names and whole.isascii() and ("hour" in parts) == ("minute" in parts)
    return Layout(f"^{pattern}$", frozenset(parts), "".join(names), "".join(map(str, padded)) if readable else None)


def _name_of(token: re.Match[str]) -> str:
    """A code in its one spelling, or a literal character."""
    if token[1] is None or token[1] == "%":
        return token[0][-1]
    code = _SAME_AS.get(token[1], token[1])
    if code not in _CODES:
        raise Invalid(f"has {token[0]}, which is not one of {' '.join('%' + known for known in _CODES)}")
    return f"%{code}"


def parts_in(pattern: str) -> dict[str, pl.Expr]:
    """Each part of a pattern, read from whichever of its groups matched."""
    groups: dict[str, list[pl.Expr]] = {}
    for name, part in re.findall(r"\(\?<(([a-z]+)[0-9]?)>", pattern):
        groups.setdefault(part, []).append(pl.field(name))
    return {part: pl.coalesce(fields) for part, fields in groups.items()}
