"""The types that expressions work in, and how values of different types meet."""

from collections.abc import Sequence
from copy import replace
from decimal import Decimal, InvalidOperation
from math import isfinite

import polars as pl

from rowgate.errors import Invalid
from rowgate.expressions.terms import UNKNOWN, Constant, Fallible, Scope, Term, apply, constant, is_unknown
from rowgate.values import spelling
from rowgate.values.conversion import Conversion
from rowgate.values.rules import PLAIN_MARKS

TEXT = pl.String()
INTEGER = pl.Int64()
FLOAT = pl.Float64()
BOOLEAN = pl.Boolean()
DATE = pl.Date()
DATETIME = pl.Datetime("us")
TIMESTAMP = pl.Datetime("us", "UTC")
DURATION = pl.Duration("us")
MAX_DIGITS = 38
_DATETIME_DAYS = 2**63 // (86_400 * 10**6)  # either side of 1970; a date reaches further
DECLARE = "declare the column's type, or use cast(… as TYPE)"


def name_of(dtype: pl.DataType) -> str:
    return "interval" if dtype == DURATION else spelling.type_name(dtype)


def is_moment(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Date | pl.Datetime)


def is_text_literal(term: Term) -> bool:
    return isinstance(term, Constant) and isinstance(term.literal, str)


def scale_of(term: Term) -> int:
    return term.dtype.scale if isinstance(term.dtype, pl.Decimal) else 0


def digits_of(term: Term) -> int:
    """The most digits that an integer or decimal can have, those after the point included."""
    if isinstance(term.dtype, pl.Decimal):
        return term.dtype.precision or MAX_DIGITS
    return len(str(abs(term.literal or 0))) if isinstance(term, Constant) else 19


def number_literal(text: str) -> Constant:
    """An integer where it is written as one, else a decimal, and a float only if it has too many digits."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        raise Invalid(f"{text} is not a number") from None
    if text.lstrip("-").isdigit() and -(2**63) <= number < 2**63:
        return constant(int(number), INTEGER)
    scale = max(-int(number.as_tuple().exponent), 0)
    digits = max(number.adjusted() + 1, 1) + scale
    if digits <= MAX_DIGITS:
        return constant(Decimal(f"{number:f}"), pl.Decimal(digits, scale))
    if not isfinite(float(number)):
        raise Invalid(f"the number {text} is too large")
    return constant(float(number), FLOAT)


def read_literal(text: str, dtype: pl.DataType) -> Constant:
    """Text in quotes, read as a value of the type that it stands beside. A timestamp with no offset is UTC."""
    if dtype == TEXT:
        return constant(text, TEXT)
    conversion = Conversion(type="timestamp", timezone="UTC") if dtype == TIMESTAMP else Conversion.of(dtype)
    if conversion is None or dtype.is_nested():
        raise Invalid(f"'{text}' cannot be read as {name_of(dtype)}")
    return constant(conversion.scalar(text), dtype)


def converted(term: Term, conversion: Conversion) -> Term:
    """As a column of that type would convert it."""
    name = spelling.type_name(conversion.dtype)
    cause = f"a value that is not {'an' if name[0] in 'aeiou' else 'a'} {name}"
    if conversion.type == "timestamp" and conversion.timezone is None and term.dtype == TEXT:
        cause += " with an offset"
    return Fallible(conversion.exact(term.value, term.dtype), conversion.dtype, cause=cause)


def cast(scope: Scope, term: Term, conversion: Conversion) -> Term:
    """Text may still have the input's marks, or may have been respelt on the way. Either will do, but not both."""
    plainly = converted(term, conversion)
    if term.dtype != TEXT or not conversion.dtype.is_numeric() or scope.marks == PLAIN_MARKS:
        return plainly
    decimal, thousands = scope.marks
    with_marks = converted(term, replace(conversion, decimal=decimal, thousands=thousands))
    one, other = (scope.hold(Term(reading.value, reading.dtype)).value for reading in (plainly, with_marks))
    differ = (one != other).fill_null(False)
    ambiguous = "a number whose point may be a thousands mark; give its column a type in place of the cast"
    assert isinstance(plainly, Fallible) and isinstance(plainly.cause, str)
    cause = pl.when(differ).then(pl.lit(ambiguous)).otherwise(pl.lit(plainly.cause))
    return replace(plainly, value=pl.when(~differ).then(pl.coalesce(one, other)), cause=cause)


def normalised(scope: Scope, column: Term) -> Term:
    """A column of any Polars type, in the nearest type that expressions work in."""
    dtype = column.dtype
    if isinstance(dtype, pl.UInt64):
        return _recast(column, pl.Decimal(20, 0))
    if isinstance(dtype, pl.Int128 | pl.UInt128):
        wide = pl.Decimal(MAX_DIGITS, 0)
        return apply(scope, lambda term: Fallible(term.value.cast(wide, strict=False), wide), column)
    if dtype.is_integer():
        return _recast(column, INTEGER)
    if dtype.is_float():
        # A narrow float means its shortest text. NaN would otherwise be greater than every number.
        value = column.value if dtype == FLOAT else column.value.cast(TEXT).cast(FLOAT)
        return Term(value.fill_nan(None), FLOAT, column.fault)
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return _recast(column, TEXT)
    if isinstance(dtype, pl.Duration):
        return _recast(column, DURATION)
    if isinstance(dtype, pl.Datetime) and dtype not in (DATETIME, TIMESTAMP):
        conversion = Conversion(type="timestamp" if dtype.time_zone else "datetime")
        return apply(scope, lambda term: converted(term, conversion), column)
    return column


def _recast(term: Term, dtype: pl.DataType) -> Term:
    return term if term.dtype == dtype else Term(term.value.cast(dtype, strict=False), dtype, term.fault)


def widened(term: Term, dtype: pl.DataType) -> Term:
    """The term as a type that `common_type` chose. It is null where a decimal has too many digits for it."""
    if term.dtype == dtype:
        return term
    if isinstance(term.dtype, pl.Null | pl.Unknown):
        return replace(term, value=pl.lit(None, dtype), dtype=dtype)
    if isinstance(term, Constant) and term.literal is not None:
        if is_text_literal(term):
            return read_literal(term.literal, dtype)
        if dtype == FLOAT:
            return constant(float(term.literal), FLOAT)
    if dtype == TIMESTAMP:
        return Term(term.value.cast(DATETIME, strict=False).dt.replace_time_zone("UTC"), dtype, term.fault)
    return _recast(term, dtype)


def common_type(terms: Sequence[Term], purpose: str) -> pl.DataType:
    """The one type that holds them all. Nulls and text in quotes follow the others."""
    present = [term for term in terms if not isinstance(term.dtype, pl.Null | pl.Unknown)]
    typed = [term for term in present if not is_text_literal(term)]
    dtypes = list(dict.fromkeys(term.dtype for term in typed))
    if not dtypes:
        return pl.Unknown() if is_unknown(*terms) else TEXT if present else pl.Null()
    if all(dtype.is_numeric() for dtype in dtypes):
        return _common_number(typed, [term for term in present if is_text_literal(term)])
    if len(dtypes) == 1:
        return dtypes[0]
    if len(dtypes) == 2 and DATE in dtypes and all(map(is_moment, dtypes)):
        return next(dtype for dtype in dtypes if dtype != DATE)
    names = list(dict.fromkeys(map(name_of, dtypes)))
    is_zoneless = DATETIME in dtypes and TIMESTAMP in dtypes
    cure = "give the datetime its zone with to_utc_timestamp(datetime, 'ZONE')" if is_zoneless else DECLARE
    raise Invalid(f"cannot {purpose} {' with '.join(names)}; {cure}")


def _common_number(numbers: Sequence[Term], quoted: Sequence[Term]) -> pl.DataType:
    if any(term.dtype == FLOAT for term in numbers):
        return FLOAT
    if all(term.dtype == INTEGER for term in numbers):
        return INTEGER
    scale = max(map(scale_of, numbers))
    whole = MAX_DIGITS if quoted else max(digits_of(term) - scale_of(term) for term in numbers)
    return pl.Decimal(min(whole + scale, MAX_DIGITS), scale)


def unified(scope: Scope, terms: Sequence[Term], purpose: str) -> list[Term]:
    """The terms in their common type, for a result that is one of them."""
    dtype = common_type(terms, purpose)
    if is_unknown(*terms):
        return [UNKNOWN] * len(terms)

    def may_not_fit(term: Term) -> bool:
        if not isinstance(dtype, pl.Decimal) or not term.dtype.is_numeric():
            return term.dtype == DATE != dtype
        return digits_of(term) - scale_of(term) + dtype.scale > MAX_DIGITS

    return [
        apply(scope, lambda wide: Fallible(widened(wide, dtype).value, dtype), term)
        if may_not_fit(term)
        else widened(term, dtype)
        for term in terms
    ]


def comparable(terms: Sequence[Term]) -> list[Term]:
    """The terms in types that Polars compares exactly. Unlike `unified`, this cannot overflow."""
    dtype = common_type(terms, "compare")
    if isinstance(dtype, pl.Unknown | pl.Null):
        dtype = TEXT
    if isinstance(dtype, pl.Datetime):
        terms = [_within_reach(term) if term.dtype == DATE else term for term in terms]
    if not isinstance(dtype, pl.Decimal):
        return [widened(term, dtype) for term in terms]
    return [_as_decimal(term, dtype) for term in terms]


def _within_reach(day: Term) -> Term:
    """Databases export infinity as the last date that can be stored, which must stay later than any datetime."""
    return Term(day.value.to_physical().clip(-_DATETIME_DAYS, _DATETIME_DAYS).cast(DATE), DATE, day.fault)


def _as_decimal(term: Term, common: pl.Decimal) -> Term:
    if not term.dtype.is_numeric():
        return widened(term, common)
    if isinstance(term, Constant) and digits_of(term) - scale_of(term) + common.scale <= MAX_DIGITS:
        wide = pl.Decimal(MAX_DIGITS, common.scale)
        return constant(None if term.literal is None else Decimal(term.literal), wide)
    return _recast(term, pl.Decimal(19, 0)) if term.dtype == INTEGER else term


def as_kind(term: Term, kind: str, user: str) -> Term:
    """The term as an argument of a kind: text, integer, number, condition, date or value."""
    dtype = term.dtype
    if kind == "value" or (is_unknown(term) and kind in ("number", "date")):
        return term
    usual = {"text": TEXT, "integer": INTEGER, "number": INTEGER, "condition": BOOLEAN, "date": DATE}[kind]
    if isinstance(dtype, pl.Null | pl.Unknown):
        return widened(term, usual)
    if isinstance(term, Constant) and is_text_literal(term):
        return _quoted_as_kind(term.literal, kind, usual)
    if dtype == usual or (kind == "number" and dtype.is_numeric()) or (kind == "date" and is_moment(dtype)):
        return term
    if kind == "text" and dtype != DURATION:
        return Term(spelling.as_text(term.value, dtype), TEXT, term.fault)
    wanted = "true or false" if kind == "condition" else "an integer" if kind == "integer" else f"a {kind}"
    raise Invalid(f"{user} needs {wanted}, not {name_of(dtype)}; {DECLARE}")


def _quoted_as_kind(text: str, kind: str, usual: pl.DataType) -> Constant:
    if kind == "number":
        read_literal(text, FLOAT)
        return number_literal(text.strip())
    if kind == "date" and ":" in text:
        try:
            return read_literal(text, DATETIME)
        except Invalid:
            return read_literal(text, TIMESTAMP)
    return read_literal(text, usual)
