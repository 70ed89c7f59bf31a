"""Dates, times of day, wall-clock datetimes and timestamps."""

import datetime as dt
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from copy import replace
from typing import ClassVar

import polars as pl

from rowgate.errors import Invalid
from rowgate.values.calendar import CLOCK, DAY, OFFSET, read_moment
from rowgate.values.iso import ISO_CLOCK, ISO_DAY, ISO_INSTANT, ISO_WALL, WALL, iso_instant, iso_walls, parse_wall
from rowgate.values.layouts import USUAL_MOMENT, USUAL_TIME, layout_of, parts_in
from rowgate.values.rules import Rule, Settings
from rowgate.values.spelling import TICKS_PER_SECOND
from rowgate.values.stages import IT, first_of, given, matching, only, staged
from rowgate.values.zones import MICROS_A_DAY, near_to_utc, to_utc, zone_mistake

FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # the years 1 to 9999
_UTC_ENDING = re.compile("(?:Z|UTC|GMT)$")
_NULL = pl.lit(None, pl.Int64)


def _in_calendar(micros: pl.Expr) -> pl.Expr:
    return only(micros, IT.is_between(FIRST_DAY * MICROS_A_DAY, (LAST_DAY + 1) * MICROS_A_DAY - 1))


def _wall_micros() -> pl.Expr:
    return pl.when((CLOCK % 1000 == 0) & DAY.is_between(FIRST_DAY, LAST_DAY)).then(DAY * MICROS_A_DAY + CLOCK // 1000)


class MomentRule(Rule):
    keys: ClassVar[tuple[str, ...]] = ("formats",)
    noun: ClassVar[str]
    example: ClassVar[str]
    usual = USUAL_MOMENT
    # The text that the shortcuts read in full, so that what they leave of it is refused.
    settled: ClassVar[str]

    @abstractmethod
    def assemble(self) -> pl.Expr:
        """The value that DAY, CLOCK and OFFSET make."""

    def causes(self, parts: Mapping[str, pl.Expr]) -> list[tuple[pl.Expr, str]]:
        """Why text in a known spelling makes no value, other than that no calendar has it."""
        return []

    def _patterns(self) -> list[str]:
        return [layout_of(strftime).pattern for strftime in self.settings.formats] or [self.usual]

    def from_text(self, text: pl.Expr) -> pl.Expr:
        patterns = self._patterns()
        if len(patterns) == 1:
            return read_moment(text, patterns[0], self.assemble())
        # A format that reads the text takes part even if its reading is then refused, as by daylight saving.
        refused = -(2**63)
        count = self.assemble().to_physical().cast(pl.Int64).fill_null(refused)
        reading = pl.when(DAY.is_not_null() | (self.usual == USUAL_TIME)).then(count)
        readings = {f"reading{place}": read_moment(IT, pattern, reading) for place, pattern in enumerate(patterns)}
        least, most = pl.min_horizontal(map(pl.field, readings)), pl.max_horizontal(map(pl.field, readings))
        agreed = pl.when((least == most) & (least != refused)).then(least).cast(self.dtype)
        return staged(pl.struct(it=text), readings, result=agreed)

    def from_moment(self, iso: pl.Expr) -> pl.Expr:
        return read_moment(iso, self.usual, self.assemble())

    def from_typed(self, value: pl.Expr, source: pl.DataType) -> pl.Expr | None:
        if source == pl.Date:
            day, clock, offset = IT, pl.lit(0, pl.Int64), _NULL
        elif isinstance(source, pl.Datetime):
            ticks = TICKS_PER_SECOND[source.time_unit]
            day, clock = IT // (86_400 * ticks), IT % (86_400 * ticks) * (10**9 // ticks)
            offset = pl.lit(0, pl.Int64) if source.time_zone else _NULL
        else:
            return None
        count = value.to_physical().cast(pl.Int64)
        if source == self.dtype:
            return (only(count, IT.is_between(FIRST_DAY, LAST_DAY)) if source == pl.Date else _in_calendar(count)).cast(
                source
            )
        return staged(pl.struct(it=count), {"DAY": day, "CLOCK": clock, "OFFSET": offset}, result=self.assemble())

    def _declared_walls(self, text: pl.Expr) -> list[pl.Expr]:
        """What Polars' own parser can be trusted to read: text at full width that fits one format alone."""
        layouts = [layout_of(strftime) for strftime in self.settings.formats]
        walls = []
        for layout in layouts:
            if layout.padded:
                rivals = [~text.str.contains(other.pattern) for other in layouts if other != layout]
                sure = pl.when(text.str.contains(f"^{layout.padded}$"), *rivals).then(text)
                walls.append(parse_wall(sure, layout.strftime))
        return [pl.coalesce(walls)] if walls else []

    def refusal(self, text: pl.Expr) -> pl.Expr:
        patterns = self._patterns()
        shaped = pl.any_horizontal(IT.str.contains(pattern) for pattern in patterns)
        unread = [(shaped, f"is not {self.noun} that exists")]
        if formats := self.settings.formats:
            alone = [type(self)(replace(self.settings, formats=(one,))).from_text(IT) for one in formats]
            readable = pl.any_horizontal(value.is_not_null() for value in alone)
            unread = [(readable, "is read differently by two of its formats; keep one of them")]
            otherwise = f"is not {self.noun} in its formats ({', '.join(formats)})"
        else:
            otherwise = f"is not {self.noun}"
            unread.append(
                (IT.str.contains("[0-9]"), f"{otherwise} in a known spelling; set formats to say how it is written")
            )
        found = [self._cause(IT, pattern) for pattern in patterns]
        return given(text, pl.coalesce(*found, first_of(*unread, otherwise=otherwise)))

    def _cause(self, text: pl.Expr, pattern: str) -> pl.Expr:
        absent = dict.fromkeys(("hour", "minute", "second", "fraction", "offset"), pl.lit(None, pl.String))
        causes = [
            pl.when(condition).then(pl.lit(words)) for condition, words in self.causes(absent | parts_in(pattern))
        ]
        return staged(text.str.extract_groups(pattern), result=pl.coalesce(*causes, pl.lit(None, pl.String)))

    def unsettled(self, text: pl.Expr) -> pl.Expr:
        readable = pl.any_horizontal(text.str.contains(pattern) for pattern in self._patterns())
        return readable if self.settings.formats else readable & ~text.str.contains(f"^(?:{self.settled})$")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        for strftime in self.settings.formats:
            try:
                self._check_parts(layout_of(strftime).parts)
            except Invalid as error:
                yield "formats", f"the format {strftime!r} {error}; formats are strftime, such as {self.example!r}"

    def _check_parts(self, parts: frozenset[str]) -> None:
        calendar = {{"shortyear": "year", "name": "month"}.get(part, part) for part in parts}
        dated = calendar - {"dayname", "hour", "half", "minute", "second", "fraction", "offset"}
        if self.usual == USUAL_TIME:
            if dated or "dayname" in parts or "hour" not in parts:
                raise Invalid("must give an hour and no date")
        elif "epoch" in parts:
            if len(parts) > 1:
                raise Invalid("can have no other code beside %s")
        elif len(calendar) < len(parts) or dated not in (
            {"year", "month", "day"},
            {"year", "ordinal"},
            {"weekyear", "week", "weekday"},
        ):
            raise Invalid("must give a year, a month and a day, once each")
        for small, large in (("fraction", "second"), ("second", "minute"), ("minute", "hour")):
            if small in parts and large not in parts:
                raise Invalid(f"has a {small} but no {large}")
        if parts & {"offset", "epoch"} and self.settings.type != "timestamp":
            raise Invalid("gives an instant, which needs type timestamp")


def _has_offset(parts: Mapping[str, pl.Expr]) -> tuple[pl.Expr, str]:
    return parts["offset"].is_not_null(), "has an offset from UTC; use type timestamp"


def _too_fine(parts: Mapping[str, pl.Expr]) -> tuple[pl.Expr, str]:
    return parts["fraction"].str.contains("^[0-9]{6}0*[1-9]"), "has digits beyond the microsecond"


class DateRule(MomentRule):
    noun = "a date"
    settled = ISO_DAY
    example = "%d/%m/%Y"

    @property
    def dtype(self) -> pl.DataType:
        return pl.Date()

    def assemble(self) -> pl.Expr:
        return pl.when((CLOCK == 0) & OFFSET.is_null() & DAY.is_between(FIRST_DAY, LAST_DAY)).then(DAY).cast(pl.Date)

    def causes(self, parts: Mapping[str, pl.Expr]) -> list[tuple[pl.Expr, str]]:
        clock = pl.concat_str((parts[part] for part in ("hour", "minute", "second", "fraction")), ignore_nulls=True)
        timed = (clock.str.contains("[1-9]"), "has a time of day, which is never cut off; use type datetime")
        return [_has_offset(parts), timed]

    def shortcuts(self, text: pl.Expr) -> list[pl.Expr]:
        formats = self.settings.formats or ("%Y-%m-%d",)
        strftime = layout_of(formats[0]).strftime
        if len(formats) == 1 and re.fullmatch(r"%Y([-/.])%[md]\1%[md]|%[md]([-/.])%[md]\2%Y", strftime):
            # Polars takes a short or signed year and a leading space. These tests cost less than a pattern.
            sure = (text.str.len_bytes() == 10) & (text >= "0") & (text < ":")
            if strftime.endswith("%Y"):
                sure &= text.str.slice(5, 1) == strftime[2]
            dates = text.str.to_date(strftime, strict=False, cache=False)
            return [pl.when(sure).then(only(dates, dt.date(1000, 1, 1) <= IT))]
        return [only(wall, IT.to_physical() % MICROS_A_DAY == 0).cast(pl.Date) for wall in self._declared_walls(text)]

    def is_plain(self, text: pl.Expr, value: pl.Expr) -> pl.Expr | None:
        if any(layout_of(strftime).strftime != "%Y-%m-%d" for strftime in self.settings.formats):
            return None
        return text.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}$")


class TimeRule(MomentRule):
    noun = "a time of day"
    settled = ISO_CLOCK
    example = "%H.%M"
    usual = USUAL_TIME

    @property
    def dtype(self) -> pl.DataType:
        return pl.Time()

    def assemble(self) -> pl.Expr:
        return CLOCK.cast(pl.Time)

    def from_typed(self, value: pl.Expr, source: pl.DataType) -> pl.Expr | None:
        return value if source == pl.Time else None

    def shortcuts(self, text: pl.Expr) -> list[pl.Expr]:
        if self.settings.formats:
            return []
        hour, minute, second = (IT.str.slice(start, 2).cast(pl.Int64) for start in (0, 3, 6))
        return [given(matching(text, ISO_CLOCK), ((hour * 3600 + minute * 60 + second) * 10**9).cast(pl.Time))]

    def is_plain(self, text: pl.Expr, value: pl.Expr) -> pl.Expr | None:
        return None if self.settings.formats else text.str.contains(f"^{ISO_CLOCK}$")


class DatetimeRule(MomentRule):
    noun = "a date and time"
    settled = ISO_WALL
    example = "%d/%m/%Y %H:%M"

    @property
    def dtype(self) -> pl.DataType:
        return WALL

    def assemble(self) -> pl.Expr:
        return pl.when(OFFSET.is_null()).then(_wall_micros()).cast(WALL)

    def causes(self, parts: Mapping[str, pl.Expr]) -> list[tuple[pl.Expr, str]]:
        return [_has_offset(parts), _too_fine(parts)]

    def shortcuts(self, text: pl.Expr) -> list[pl.Expr]:
        return self._declared_walls(text) if self.settings.formats else iso_walls(text)

    def is_plain(self, text: pl.Expr, value: pl.Expr) -> pl.Expr | None:
        return None if self.settings.formats else text.str.contains(f"^{ISO_DAY}T{ISO_CLOCK}$")


class TimestampRule(MomentRule):
    keys = ("formats", "timezone")
    noun = "a timestamp"
    settled = ISO_INSTANT
    example = "%d/%m/%Y %H:%M %z"

    def __init__(self, settings: Settings) -> None:
        # A format that ends in the letter Z means UTC, whatever `timezone` says.
        formats = (one if re.search("%[:#]?[zZ+]", one) else _UTC_ENDING.sub("%Z", one) for one in settings.formats)
        super().__init__(replace(settings, formats=tuple(formats)))

    @property
    def dtype(self) -> pl.DataType:
        return pl.Datetime("us", "UTC")

    def assemble(self) -> pl.Expr:
        zone = self.settings.timezone
        local = to_utc(pl.when(OFFSET.is_null()).then(_wall_micros()), zone) if zone else _NULL
        return _in_calendar(pl.coalesce(_wall_micros() - OFFSET * 10**6, local)).cast(self.dtype)

    def causes(self, parts: Mapping[str, pl.Expr]) -> list[tuple[pl.Expr, str]]:
        if self.settings.timezone:
            return [_too_fine(parts)]
        dated = pl.any_horizontal(parts.get(part, _NULL).is_not_null() for part in ("year", "shortyear", "weekyear"))
        local = (dated & parts["offset"].is_null(), "has no offset from UTC; set timezone to say where its clock is")
        return [_too_fine(parts), local]

    def _cause(self, text: pl.Expr, pattern: str) -> pl.Expr:
        cause = super()._cause(text, pattern)
        if not (zone := self.settings.timezone):
            return cause
        unsure = OFFSET.is_null() & DAY.is_not_null() & to_utc(_wall_micros(), zone).is_null()
        words = pl.lit(f"is skipped or repeated by daylight saving in {zone}; give it an offset")
        return pl.coalesce(cause, read_moment(text, pattern, pl.when(unsure).then(words)))

    def shortcuts(self, text: pl.Expr) -> list[pl.Expr]:
        local = []
        if zone := self.settings.timezone:
            walls = DatetimeRule(self.settings).shortcuts(text)
            local = [near_to_utc(wall.to_physical(), zone).cast(self.dtype) for wall in walls]
        if self.settings.formats:
            return local
        zulu = parse_wall(matching(text, f"{ISO_DAY}T{ISO_CLOCK}Z"), "%Y-%m-%dT%H:%M:%SZ").to_physical()
        widest = pl.coalesce(_in_calendar(iso_instant(text)).cast(self.dtype), *local[-1:])
        return [zulu.cast(self.dtype), *local[:-1], widest]

    def is_plain(self, text: pl.Expr, value: pl.Expr) -> pl.Expr | None:
        return None if self.settings.formats else text.str.contains(f"^{ISO_DAY}T{ISO_CLOCK}Z$")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        yield from super().mistakes()
        if self.settings.timezone is not None and (mistake := zone_mistake(self.settings.timezone)):
            yield "timezone", mistake
