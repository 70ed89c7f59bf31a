"""What PostgreSQL's column types can hold, and rows as the text that COPY reads."""

import io
import json
import re
from copy import replace
from functools import partial

import polars as pl
lazy import msgspec

from rowgate.io.places.postgres.session import NAME_BYTES, Session, Table
from rowgate.io.places.tables.columns import (
    SINGLE_PRECISION,
    TEXT,
    VALUE,
    Column,
    Dialect,
    converted,
    evaluated,
    spelled,
    within_bits,
    within_length,
    within_second_digits,
)
from rowgate.values.cells import Cell
from rowgate.values.conversion import Conversion

# Follows each domain down to the type that it is made of.
_COLUMNS = """
    WITH RECURSIVE columns AS (
        SELECT attnum, attname, atttypid AS type, atttypmod AS size, attnotnull AS required,
               atthasdef OR attidentity <> '' AS filled
        FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, attname, typbasetype, greatest(size, typtypmod), required OR typnotnull,
               filled OR typdefault IS NOT NULL
        FROM columns JOIN pg_type ON oid = type WHERE typtype = 'd'
    )
    SELECT attname, format_type(type, size), required, filled
    FROM columns JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attnum
"""
_PLAIN = {
    "text": TEXT,
    "bigint": Conversion("integer"),
    "double precision": Conversion("float"),
    "boolean": Conversion("boolean"),
    "jsonb": Conversion("json"),
    "json": Conversion("json"),
}
_MOMENTS = {
    "date": Conversion("date"),
    "time without time zone": Conversion("time"),
    "timestamp without time zone": Conversion("datetime"),
    "timestamp with time zone": Conversion("timestamp"),
}
_NARROW = {
    "smallint": ("bigint", within_bits(16)),
    "integer": ("bigint", within_bits(32)),
    "real": ("double precision", SINGLE_PRECISION),
}
_CUT_AT = {"name": NAME_BYTES, '"char"': 1}  # bytes, without an error
# What PostgreSQL holds and no contract's type does.
_BEYOND = r"^(?:NaN|-?[Ii]nfinity|24:00:00|\d{5,}-\d\d-\d\d.*|\d{4}-\d\d-\d\d.* BC)$"
_NUMBER = r"^(?:[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|NaN|-?inf|-?Infinity)$"


def columns_of(session: Session, table: Table) -> dict[str, Column] | None:
    if session.run("SELECT to_regclass(%s) IS NULL", table.sql)[0][0]:
        return None
    return {
        name: replace(_column(declared), is_required=is_required, has_default=has_default)
        for name, declared, is_required, has_default in session.run(_COLUMNS, table.sql)
    }


def _column(declared: str) -> Column:
    name = re.sub(r"\([-\d,]+\)", "", declared)
    sizes = [int(size) for size in re.findall(r"(?<=[(,])-?\d+", declared)]
    if name.endswith("[]"):
        return Column(declared, _PLAIN["json"], spell=partial(_arrays, _column(declared.removesuffix("[]"))))
    if name in _PLAIN:
        return Column(declared, _PLAIN[name])
    if name in _NARROW:
        return Column(declared, _PLAIN[_NARROW[name][0]], (_NARROW[name][1],))
    if name in _MOMENTS:
        digits = sizes[0] if sizes else 6
        return Column(declared, _MOMENTS[name], spell=partial(_or_beyond, _MOMENTS[name], digits))
    if name == "money":
        return Column(declared, Conversion("decimal", 19, 2))
    if name == "numeric" and sizes and 0 <= sizes[1] <= sizes[0] <= 38:
        exact = Conversion("decimal", sizes[0], sizes[1])
        return Column(declared, exact, spell=partial(_or_beyond, exact, 6))
    if name == "numeric":
        return Column(declared, _PLAIN["double precision"], spell=partial(_long_numbers, sizes[1] if sizes else None))
    if name == "bytea":
        return Column(declared, None, only=pl.Binary(), spell=lambda values, _: "\\x" + spelled(values))
    if size := _CUT_AT.get(name):
        return Column(declared, TEXT, ((VALUE.str.len_bytes() > size, f"text of more than {size} bytes"),))
    # The server itself reads uuid, inet, enums and the like, and refuses what is none.
    return Column(declared, TEXT, (within_length(sizes[0]),) if name.startswith("character") and sizes else ())


def _or_beyond(conversion: Conversion, digits: int, values: pl.Series, kinds: pl.Series | None) -> pl.Series:
    """Lets through the infinities and NaN that were read from PostgreSQL, but not text that is spelt like them."""
    exact = converted(conversion, values, kinds)
    if exact.dtype in (pl.Time, pl.Datetime):
        exact = evaluated(exact, pl.when(~within_second_digits(digits)[0]).then(VALUE))
    if kinds is None or exact.null_count() == values.null_count():
        return exact
    return values.zip_with((values.str.contains(_BEYOND) & (kinds != int(Cell.TEXT))).fill_null(False), spelled(exact))


def _long_numbers(scale: int | None, values: pl.Series, kinds: pl.Series | None) -> pl.Series:
    """Numbers of more digits than a decimal has go as text. The server would round them to the scale."""
    fits = VALUE.str.contains(_NUMBER)
    if scale is not None:
        digits = VALUE.str.extract(r"^[+-]?([\d.]+)")
        fraction = digits.str.extract(r"\.(\d*)").str.len_bytes().fill_null(0).cast(pl.Int64)
        bare = digits.str.replace(".", "", literal=True)
        zeros = bare.str.len_bytes() - bare.str.strip_chars_end("0").str.len_bytes()
        exponent = VALUE.str.extract(r"[eE]([+-]?\d+)").cast(pl.Int64, strict=False).fill_null(0)
        fits &= ((fraction - zeros - exponent <= scale) | (zeros == bare.str.len_bytes())).fill_null(True)
    return evaluated(spelled(values), pl.when(fits).then(VALUE))


def _arrays(item: Column, values: pl.Series, kinds: pl.Series | None) -> pl.Series:
    """JSON arrays as PostgreSQL's. The items of all rows are fitted together, as one column."""
    items: list[str] = []

    def shape(text: str, *, is_whole: bool = False) -> str:
        if text == "null":
            return "NULL"
        if text.startswith("[") and (is_whole or item.conversion != _PLAIN["json"]):
            parts = msgspec.json.decode(text, type=list[msgspec.Raw])
            return "{" + ",".join(shape(bytes(part).decode()) for part in parts) + "}"
        items.append(json.loads(text) if text.startswith('"') and item.conversion != _PLAIN["json"] else text)
        return "\0"

    texts = converted(_PLAIN["json"], values, None if values.dtype == pl.String else kinds).str.strip_chars()
    distinct = texts.filter(texts.str.starts_with("[")).unique()
    shapes = [shape(text, is_whole=True) for text in distinct]
    given = pl.Series(items, dtype=pl.String)
    if item.conversion is None:
        fitted = given
    else:
        fitted = item.spell(given, None) if item.spell else converted(item.conversion, given, None)
    if fitted.null_count() or any(evaluated(fitted, is_broken.any()).item() for is_broken, _ in item.limits):
        return texts.clear(len(texts))
    spelt = iter('"' + spelled(fitted).str.replace_all(r'["\\]', r"\$0") + '"')
    literals = [re.sub("\0", lambda _: next(spelt), one) for one in shapes]
    return texts.replace_strict(distinct, pl.Series(literals, dtype=pl.String), default=None, return_dtype=pl.String)


def _column_for(dtype: pl.DataType) -> Column:
    conversion = Conversion.of(dtype) or TEXT
    if conversion.type == "decimal":
        return _column(f"numeric({conversion.precision or 38},{conversion.scale})")
    names = (name for name, other in (_PLAIN | _MOMENTS).items() if other == conversion)
    return _column("bytea" if dtype == pl.Binary else next(names))


DIALECT = Dialect(_column_for, NAME_BYTES, holds_nul=False)


def as_csv(rows: pl.DataFrame) -> memoryview:
    if rows.width == 1:  # a line that is just \. would end the COPY
        quoted = '"' + spelled(rows.to_series()).str.replace_all('"', '""', literal=True) + '"'
        rows = quoted.to_frame()
    text = io.BytesIO()
    rows.write_csv(text, include_header=False, quote_style="never" if rows.width == 1 else "necessary")
    return text.getbuffer()
