"""What a table's column can hold, and values converted for it without loss."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import polars as pl

from rowgate.values.cells import Cell
from rowgate.values.conversion import RULES, Conversion
from rowgate.values.spelling import as_text, is_text

VALUE = pl.col("value")
TEXT = Conversion("text")
# True where a converted value breaks it, and what to call such a value.
Limit = tuple[pl.Expr, str]
SINGLE_PRECISION: Limit = (
    VALUE.cast(pl.Float32).pipe(lambda x: (x != VALUE) & (x.cast(pl.String).cast(pl.Float64) != VALUE)),
    "a number with more digits than it keeps",
)


def within_bits(bits: int) -> Limit:
    return ~VALUE.is_between(-(1 << bits - 1), (1 << bits - 1) - 1), "a number outside its range"


def within_length(length: int) -> Limit:
    return VALUE.str.len_chars() > length, f"text of more than {length} characters"


def within_second_digits(digits: int) -> Limit:
    return VALUE.dt.nanosecond() % 10 ** (9 - digits) != 0, "a finer fraction of a second than it keeps"


class Column(msgspec.Struct, frozen=True):
    """One column of a table, as it is or as it will be made."""

    type: str  # in the table's own words
    conversion: Conversion | None  # None: it takes values of `only` as they are
    limits: tuple[Limit, ...] = ()
    only: pl.DataType | None = None
    is_required: bool = False
    has_default: bool = False
    # Makes text of the values and their kinds, where the table reads more than the conversion does.
    spell: Callable[[pl.Series, pl.Series | None], pl.Series] | None = None

    def takes(self, dtype: pl.DataType) -> bool:
        conversion = self.conversion
        if dtype == pl.Null or conversion is None:
            return dtype in (pl.Null, self.only)
        if is_text(dtype) or conversion.type in ("text", "json"):
            return True
        return RULES[conversion.type](conversion).from_typed(VALUE, dtype) is not None


def converted(conversion: Conversion | None, values: pl.Series, kinds: pl.Series | None) -> pl.Series:
    """Null where a value would change."""
    if conversion is None or (values.dtype == conversion.dtype and conversion.type != "json"):
        return values
    if conversion.type == "text":
        return spelled(values)
    if conversion.type == "float" and values.dtype.is_float():  # a table may hold NaN, which no contract's float does
        return values.cast(pl.String).cast(pl.Float64)
    exact = conversion.convert(values) if kinds is None else conversion.convert_cells(values, kinds)
    if conversion.type == "float" and not values.dtype.is_integer():  # a contract's float takes the nearest
        return exact.set((_digits(values) != _digits(exact)).fill_null(False), None)
    return exact


def _digits(numbers: pl.Series) -> pl.Series:
    return spelled(numbers).str.replace_all(r"[eE].*|\D", "").str.strip_chars("0")


def evaluated(values: pl.Series, expression: pl.Expr) -> pl.Series:
    return values.to_frame("value").select(expression).to_series().alias(values.name)


def spelled(values: pl.Series) -> pl.Series:
    return evaluated(values, as_text(VALUE, values.dtype))


def all_of_kind(kind: Cell, height: int) -> pl.Series:
    return pl.repeat(int(kind), height, dtype=pl.UInt8, eager=True)


@dataclass(frozen=True)
class Dialect:
    """What a kind of table makes of new columns."""

    column_for: Callable[[pl.DataType], Column]
    name_bytes: int = 1 << 16
    ignores_case: bool = False
    holds_nul: bool = True
