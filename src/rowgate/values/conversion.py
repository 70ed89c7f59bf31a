"""Conversion is exact or refused: a value becomes its column's type without loss, or it becomes null."""

import datetime as dt
import re
from collections.abc import Iterable, Iterator
from copy import replace
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, lru_cache, partial
from typing import Any

import polars as pl

from rowgate.errors import Invalid, suggest
from rowgate.values.cells import Cell
from rowgate.values.moments import DateRule, DatetimeRule, TimeRule, TimestampRule
from rowgate.values.numbers import MAX_PRECISION, NUMBER, DecimalRule, FloatRule, IntegerRule, NumberRule
from rowgate.values.readings import TYPED, VALUE, Readings
from rowgate.values.rules import Rule, Settings, TypeName
from rowgate.values.spelling import as_json, is_text, type_name
from rowgate.values.stages import IT, given, nothing, staged
from rowgate.values.words import BooleanRule, JsonRule, TextRule

__all__ = ["RULES", "Conversion", "TypeName"]

RULES: dict[TypeName, type[Rule]] = {
    "text": TextRule,
    "integer": IntegerRule,
    "decimal": DecimalRule,
    "float": FloatRule,
    "boolean": BooleanRule,
    "date": DateRule,
    "time": TimeRule,
    "datetime": DatetimeRule,
    "timestamp": TimestampRule,
    "json": JsonRule,
}
_TEXT = pl.String()
_NULL_WORD = r"^(?i:n/?a|n\.a\.?|null|\(null\)|<na>|none|nil|nat|unknown|missing|tbd|\\n|[-–—?.]+)$"
_SHEET_ERROR = r"^#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|GETTING_DATA)$"
# Most bounds are these, and a wide contract has hundreds.
_SMALL_WHOLE = re.compile("-?[0-9]{1,15}")
_MOST_KNOWN = 2_000
_FEW = 100


@dataclass(frozen=True)
class Conversion(Settings):
    @property
    def _rule(self) -> Rule:
        return RULES[self.type](self)

    @property
    def dtype(self) -> pl.DataType:
        return self._rule.dtype

    @staticmethod
    def of(dtype: pl.DataType) -> Conversion | None:
        """The conversion whose dtype holds the values of this one."""
        if isinstance(dtype, pl.Decimal):
            return Conversion("decimal", dtype.precision, dtype.scale)
        if dtype.base_type() in (pl.UInt64, pl.Int128, pl.UInt128):
            return Conversion("decimal", 20 if dtype == pl.UInt64 else MAX_PRECISION, 0)
        return next((Conversion(name) for name in RULES if name == type_name(dtype)), None)

    def exact(self, value: pl.Expr, source: pl.DataType) -> pl.Expr:
        """The whole rule: the converted value, or null where it is refused."""
        if is_text(source):
            return self._rule.from_text(value.cast(pl.String))
        converted = None if source == pl.Null else self._rule.from_typed(value, source)
        return nothing(value, self.dtype) if converted is None else converted

    def _shortcuts(self, value: pl.Expr, source: pl.DataType) -> list[pl.Expr]:
        if is_text(source):
            return self._rule.shortcuts(value if source == pl.String else value.cast(pl.String))
        if source.is_numeric() and self.type == "float" and source != pl.Float64:
            if source.is_integer():
                return [given(value.cast(pl.Float64), pl.when(IT.abs() < 2.0**53).then(IT))]
            return self._unmarked._shortcuts(value.cast(pl.String), _TEXT)
        if source.is_float() and self.type == "decimal":
            return self._unmarked._shortcuts(value.cast(pl.String), _TEXT)[-1:]
        return []

    @property
    def _unmarked(self) -> Conversion:
        """This conversion for plain spellings."""
        return replace(self, formats=(), true_values=(), false_values=(), decimal=".", thousands=None)

    def convert(self, values: pl.Series) -> pl.Series:
        """What `exact` gives, at the least cost."""
        if self.type == "text" and values.dtype == pl.String:
            return values
        return self.read(values)[0]

    def convert_cells(self, text: pl.Series, kinds: pl.Series) -> pl.Series:
        """Converts cells of JSON or Excel. Text follows the settings; any other cell goes by its stored type."""
        present = kinds.filter(text.is_not_null()).unique().drop_nulls().to_list()
        if len(present) == 1:
            return self._convert_kind(text, Cell(present[0]))
        converted = pl.Series(text.name, dtype=self.dtype).extend_constant(None, len(text))
        for kind in present:
            chosen = (kinds == kind).fill_null(False)
            converted = converted.scatter(chosen.arg_true(), self._convert_kind(text.filter(chosen), Cell(kind)))
        return converted

    def _convert_kind(self, text: pl.Series, kind: Cell) -> pl.Series:
        if kind == Cell.TEXT and self.type != "json":
            return self.convert(text)
        return _cell_readings(self, kind).read(text)[0]

    @property
    def can_tell_plain(self) -> bool:
        return _unplain(self) is not None

    def read(self, values: pl.Series, *, before: pl.Expr | None = None, tell_plain: bool = False) -> list[pl.Series]:
        """The values and the refusals. With `tell_plain`, also where text may not be its value's plain spelling."""
        unplain = _unplain(self) if tell_plain else None
        return _readings(self, values.dtype).read(values, before=before, is_unusual=unplain)

    def refusal(self, text: pl.Expr) -> pl.Expr:
        """Why each value was refused: the end of a sentence, which holds no part of the value. Null stays null."""
        return text.map_batches(self._refusals, pl.String, is_elementwise=True)

    def _refusals(self, texts: pl.Series) -> pl.Series:
        """Bad values tend to repeat, and the causes are costly to plan, so each value is looked at once."""
        causes, known = _causes(self)
        distinct = texts.drop_nulls().unique()
        few = distinct.to_list() if len(distinct) < _FEW else []
        words = [known.get(text) for text in few]
        if len(few) < len(distinct) or None in words:
            words = distinct.to_frame("value").select(causes).to_series().to_list()
            if len(known) < _MOST_KNOWN:
                known.update(zip(few, words, strict=False))
        return texts.replace_strict(distinct, pl.Series(words, dtype=pl.String), default=None, return_dtype=pl.String)

    def _why_refused(self, text: pl.Expr) -> pl.Expr:
        words = pl.field("words")
        return staged(
            pl.struct(it=text),
            {"words": self._rule.refusal(IT)},
            result=pl.when(IT.str.contains(_SHEET_ERROR))
            .then(pl.lit("is a spreadsheet error"))
            .when(IT.str.contains(_NULL_WORD) | (IT == ""))
            .then(words.str.replace(";.*", "") + "; if it means no value, list it in null_values")
            .when(IT.str.contains(r"^\s|\s$") & (self.type not in ("text", "json")))
            .then(pl.lit("has spaces around it; clean can trim them"))
            .otherwise(words),
        )

    def scalar(self, value: object) -> Any:
        """A value from a contract, as a Python value of this type."""
        return self.scalars([value])[0]

    def scalars(self, values: Iterable[object]) -> list[Any]:
        values = list(values)
        if self.type in ("integer", "float") and all(_SMALL_WHOLE.fullmatch(str(value)) for value in values):
            return [(int if self.type == "integer" else float)(str(value)) for value in values]
        texts = [_spelt(value) for value in values]
        if self.type == "text":
            return texts
        # A bound that was rounded would not be the bound that was written.
        own = replace(self, round=None)
        results = own._unmarked.convert(pl.Series(texts, dtype=pl.String)).to_list()
        for place, value in enumerate(values):
            if isinstance(value, str) and self.type == "boolean" and value in self.true_values + self.false_values:
                results[place] = value in self.true_values
            elif results[place] is None:
                results[place] = own._unusual_scalar(value, texts[place])
        return results

    def _unusual_scalar(self, value: object, text: str) -> Any:
        texts = pl.Series("value", [text])
        if self.type == "json":
            return texts.to_frame().select(as_json(VALUE, _TEXT)).item()
        # What can be a plain number is one: 1.234 must not become 1234 merely because it has too many places.
        number = isinstance(self._rule, NumberRule) and re.match(NUMBER, text)
        stored = number or isinstance(value, float | Decimal)
        reader = self._unmarked if number else self
        result = reader._convert_kind(texts, Cell.NUMBER if stored else Cell.TEXT).item()
        if result is None:
            why = texts.to_frame().select(reader.refusal(VALUE)).item()
            raise Invalid(f"{text!r} {why.partition('; set round')[0].partition('; if it means')[0]}")
        return result

    def mistakes(self) -> Iterator[tuple[str, str]]:
        """The key and the message of each mistake in these settings."""
        if self.type not in RULES:
            yield "type", f"unknown type {self.type}{suggest(self.type, RULES)}"
            return
        for key in dict.fromkeys(key for rule in RULES.values() for key in rule.keys):
            if key not in self._rule.keys and getattr(self, key) not in (None, ()):
                types = " or ".join(name for name, rule in RULES.items() if key in rule.keys)
                yield key, f"{key} applies to type {types}, not {self.type}"
        yield from self._rule.mistakes()


def _spelt(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}" if abs(value.adjusted()) < 400 else str(value)
    if isinstance(value, str | int | float):
        return str(value)
    raise Invalid(f"expected a single value, not {'null' if value is None else 'a ' + type(value).__name__}")


@lru_cache(maxsize=1024)
def _causes(conversion: Conversion) -> tuple[pl.Expr, dict[str, str | None]]:
    """The words for a refused value, and those already found."""
    return conversion._why_refused(VALUE), {}


@lru_cache(maxsize=1024)
def _unplain(conversion: Conversion) -> pl.Expr | None:
    is_plain = conversion._rule.is_plain(VALUE, TYPED)
    return None if is_plain is None else (TYPED.is_not_null() & ~is_plain).alias("unplain")


@lru_cache(maxsize=1024)
def _readings(conversion: Conversion, source: pl.DataType) -> Readings:
    unsettled = conversion._rule.unsettled(VALUE) if source == pl.String else None
    return Readings(conversion._shortcuts(VALUE, source), cache(partial(conversion.exact, VALUE, source)), unsettled)


@lru_cache(maxsize=1024)
def _cell_readings(conversion: Conversion, kind: Cell) -> Readings:
    rule, plain, name = conversion._rule, conversion._unmarked, conversion.type
    cheap, careful = [], None
    if kind == Cell.TEXT:  # for type json alone: other types read text as they do in any file
        careful = as_json(VALUE, _TEXT)
    elif kind == Cell.NUMBER and (careful := rule.from_number(VALUE)) is not None:
        cheap = [] if name == "boolean" else plain._shortcuts(VALUE, _TEXT)
    elif kind == Cell.MOMENT and (careful := rule.from_moment(VALUE)) is not None:
        cheap = plain._shortcuts(VALUE, _TEXT)
    elif kind == Cell.BOOLEAN:
        careful = rule.from_typed(VALUE == "true", pl.Boolean())
    elif kind == Cell.NESTED and name == "json":
        careful = VALUE.str.replace_all(r"[\r\n]+", " ")
    last = nothing(VALUE, conversion.dtype) if careful is None else careful
    return Readings(cheap, lambda: last)
