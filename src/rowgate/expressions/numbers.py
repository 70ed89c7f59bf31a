"""Functions of numbers."""

from copy import replace
from functools import partial

import polars as pl

from rowgate.errors import Invalid
from rowgate.expressions import arithmetic
from rowgate.expressions.arithmetic import Units, as_float, finite, is_float
from rowgate.expressions.kinds import FLOAT, INTEGER, MAX_DIGITS, scale_of
from rowgate.expressions.table import function
from rowgate.expressions.terms import OVERFLOW, Fallible, Term

function("mod(number, divisor: number)", "The remainder, with the sign of the number; the same as `%`.")(
    arithmetic.remainder
)
function("div(number, divisor: number)", "The quotient as an integer, cut toward zero; the same as `a div b`.")(
    partial(arithmetic.whole_quotient, arithmetic.truncated)
)


@function("abs(number)", "The number without its sign.")
def absolute(number: Term) -> Term:
    if number.dtype == INTEGER:
        return Fallible(pl.when(number.value != -(2**63)).then(number.value.abs()), INTEGER)
    return Term(number.value.abs(), number.dtype)


@function("sign(number)", "-1, 0 or 1.", also="signum")
def sign(number: Term) -> Term:
    return Term(number.value.to_physical().sign().cast(INTEGER), INTEGER)


@function("round(number, [places: literal integer])", "Rounds half away from zero. Negative places round to tens.")
def rounded(number: Term, places: int = 0) -> Term:
    if abs(places) > MAX_DIGITS - 1:
        raise Invalid(f"round takes from -{MAX_DIGITS - 1} to {MAX_DIGITS - 1} places")
    if is_float(number):
        return _rounded_float(number.value, places)
    scale, units = scale_of(number), Units.of(number)
    if places >= scale:
        return Term(number.value, number.dtype)
    if scale - places < MAX_DIGITS:
        units = arithmetic.half_up(units, Units.exactly(10 ** (scale - places)))
    else:
        # The step has too many digits to write. Digits below the first one that is cut never decide a half.
        tenths = arithmetic.truncated(units, Units.exactly(10 ** (MAX_DIGITS - 1)))
        units = arithmetic.half_up(tenths, Units.exactly(10 ** min(scale - places - MAX_DIGITS + 1, 2)))
    units = replace(units, known=None).shifted(max(-places, 0))
    return units.as_integer() if number.dtype == INTEGER else units.as_decimal(max(places, 0))


def _rounded_float(value: pl.Expr, places: int) -> Term:
    """A float rounds as its shortest text does: 1.005 is a half, though its binary value is just below."""
    step = 10.0 ** abs(places)

    def unscaled(count: pl.Expr) -> pl.Expr:
        return arithmetic.ratio(count, pl.lit(step)) if places >= 0 else count * step

    scaled = value.abs() * step if places >= 0 else value.abs() / step
    below = scaled.floor()
    nearest = unscaled(below + (value.abs() >= unscaled(below + 0.5)).cast(FLOAT)) * value.sign()
    return Term(pl.when(scaled < 2.0**52).then(nearest).otherwise(value), FLOAT)


@function("floor(number)", "The nearest integer at or below.")
def floor(number: Term) -> Term:
    return arithmetic.whole_quotient(arithmetic.floored, number, arithmetic.ONE)


@function("ceil(number)", "The nearest integer at or above.", also="ceiling")
def ceil(number: Term) -> Term:
    return arithmetic.whole_quotient(arithmetic.ceiled, number, arithmetic.ONE)


@function("power(number, exponent: number)", "The number raised to the exponent, as a float.", also="pow")
def power(number: Term, exponent: Term) -> Term:
    base = as_float(number)
    value = base.pow(as_float(exponent))
    cause = (
        pl.when(value.is_nan())
        .then(pl.lit("a fractional power of a negative number"))
        .when(base == 0)
        .then(pl.lit(arithmetic.DIVISION_BY_ZERO))
        .otherwise(pl.lit(OVERFLOW))
    )
    return finite(value, cause)


@function("sqrt(number)", "The square root, as a float.")
def sqrt(number: Term) -> Term:
    return finite(as_float(number).sqrt(), "the square root of a negative number")


@function("exp(number)", "e raised to the number, as a float.")
def exp(number: Term) -> Term:
    return finite(as_float(number).exp())


@function("ln(number)", "The natural logarithm, as a float.")
def ln(number: Term) -> Term:
    return finite(as_float(number).log(), "the logarithm of a number that is not above zero")


@function("log10(number)", "The logarithm to base 10, as a float.")
def log10(number: Term) -> Term:
    return finite(as_float(number).log10(), "the logarithm of a number that is not above zero")
