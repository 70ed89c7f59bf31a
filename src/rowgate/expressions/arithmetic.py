"""Exact arithmetic. Polars wraps integers, and rounds or raises on decimals, so both work as 128-bit integers.

A decimal is a count of units of its last place. Each count carries the most digits it can have, and a guard is
added only where that bound passes 38.
"""

import operator
from collections.abc import Callable
from copy import replace
from decimal import Context, Decimal

import msgspec
import numpy as np
import polars as pl

from rowgate.errors import Invalid
from rowgate.expressions.kinds import FLOAT, INTEGER, MAX_DIGITS, digits_of, scale_of, widened
from rowgate.expressions.terms import OVERFLOW, Constant, Fallible, Term, constant

QUOTIENT_SCALE = 10
ONE = constant(1, INTEGER)
DIVISION_BY_ZERO = "division by zero"
# Between 10^38 and 2^127: an estimate below this proves that a 128-bit result has not wrapped.
UNWRAPPED = 1.5e38


def wide(number: int) -> pl.Expr:
    return pl.lit(number, pl.Int128)


class Units(msgspec.Struct, frozen=True):
    """An Int128 below 10^digits, which is null where it overflowed if `may_fail`."""

    count: pl.Expr
    digits: int
    may_fail: bool = False
    known: int | None = None

    @classmethod
    def of(cls, term: Term) -> Units:
        if isinstance(term, Constant) and term.literal is not None:
            return cls.exactly(int(Decimal(term.literal).scaleb(scale_of(term), Context(prec=MAX_DIGITS))))
        count = term.value.to_physical() if isinstance(term.dtype, pl.Decimal) else term.value.cast(pl.Int128)
        return cls(count, digits_of(term))

    @classmethod
    def exactly(cls, number: int) -> Units:
        digits = len(str(abs(number)))
        if digits > MAX_DIGITS:
            return cls(pl.lit(None, pl.Int128), MAX_DIGITS, may_fail=True)
        return cls(wide(number), digits, known=number)

    def shifted(self, places: int) -> Units:
        return self.times_known(10**places)

    def times_known(self, factor: int) -> Units:
        if self.known is not None:
            return Units.exactly(self.known * factor)
        if factor == 1:
            return self
        largest = (10**self.digits - 1) * abs(factor)
        if largest < 10**MAX_DIGITS:
            return Units(self.count * wide(factor), len(str(largest)), self.may_fail)
        limit = (10**MAX_DIGITS - 1) // abs(factor)
        product = self.count * wide(factor) if limit else self.count
        return Units(pl.when(self.count.abs() <= wide(limit)).then(product), MAX_DIGITS, may_fail=True)

    def as_decimal(self, scale: int, cause: str | pl.Expr = OVERFLOW) -> Term:
        dtype = pl.Decimal(max(self.digits, scale), scale)
        value = self.count.reinterpret(dtype=dtype)
        return Fallible(value, dtype, cause=cause) if self.may_fail else Term(value, dtype)

    def as_integer(self, cause: str | pl.Expr = OVERFLOW) -> Term:
        value = self.count.cast(INTEGER, strict=False)
        return Fallible(value, INTEGER, cause=cause) if self.may_fail or self.digits > 18 else Term(value, INTEGER)


def bounded(count: pl.Expr, digits: int, *operands: Units) -> Units:
    """A result below 2 * 10^38. If it wrapped, it is still above 10^38 in size."""
    if digits <= MAX_DIGITS:
        return Units(count, digits, any(operand.may_fail for operand in operands))
    limit = 10**MAX_DIGITS - 1
    return Units(pl.when(count.is_between(wide(-limit), wide(limit))).then(count), MAX_DIGITS, may_fail=True)


def finite(value: pl.Expr, cause: str | pl.Expr = OVERFLOW) -> Fallible:
    return Fallible(pl.when(value.is_finite()).then(value), FLOAT, cause=cause)


def as_float(term: Term) -> pl.Expr:
    return widened(term, FLOAT).value


def _by_numpy(operation: np.ufunc, left: pl.Expr, right: pl.Expr) -> pl.Expr:
    """Polars divides floats by a repeated value through its reciprocal, so that 49 / 49 is below 1 in some blocks."""

    def compute(pair: pl.Series) -> pl.Series:
        with np.errstate(all="ignore"):
            return pl.Series(operation(*(side.to_numpy() for side in pair.struct.unnest())), nan_to_null=True)

    return pl.struct(left=left.cast(FLOAT), right=right.cast(FLOAT)).map_batches(compute, FLOAT, is_elementwise=True)


def ratio(left: pl.Expr, right: pl.Expr) -> pl.Expr:
    """Division of floats, correctly rounded."""
    return _by_numpy(np.divide, left, right)


def is_float(*terms: Term) -> bool:
    return any(term.dtype == FLOAT for term in terms)


def _are_integers(*terms: Term) -> bool:
    return all(term.dtype == INTEGER for term in terms)


def _aligned(left: Term, right: Term) -> tuple[Units, Units, int]:
    scale = max(scale_of(left), scale_of(right))
    return Units.of(left).shifted(scale - scale_of(left)), Units.of(right).shifted(scale - scale_of(right)), scale


def _combined(combine: Callable[[pl.Expr, pl.Expr], pl.Expr], left: Term, right: Term) -> Term:
    if is_float(left, right):
        return finite(combine(as_float(left), as_float(right)))
    a, b, scale = _aligned(left, right)
    result = bounded(combine(a.count, b.count), max(a.digits, b.digits) + 1, a, b)
    return result.as_integer() if _are_integers(left, right) else result.as_decimal(scale)


def add(left: Term, right: Term) -> Term:
    return _combined(operator.add, left, right)


def subtract(left: Term, right: Term) -> Term:
    return _combined(operator.sub, left, right)


def negate(number: Term) -> Term:
    if is_float(number):
        return Term(0.0 - number.value, FLOAT)
    result = Units.of(number).times_known(-1)
    return result.as_integer() if _are_integers(number) else result.as_decimal(scale_of(number))


def multiply(left: Term, right: Term) -> Term:
    if is_float(left, right):
        return finite(as_float(left) * as_float(right))
    scale = scale_of(left) + scale_of(right)
    if scale > MAX_DIGITS:
        raise Invalid(f"this product would have {scale} decimal places, and the most is {MAX_DIGITS}; round a factor")
    result = _product(Units.of(left), Units.of(right))
    return result.as_integer() if _are_integers(left, right) else result.as_decimal(scale)


def _product(a: Units, b: Units) -> Units:
    if a.known is not None:
        return b.times_known(a.known)
    if b.known is not None:
        return a.times_known(b.known)
    product = a.count * b.count
    if a.digits + b.digits <= MAX_DIGITS:
        return Units(product, a.digits + b.digits)
    # Polars skips a branch that no row takes, so everyday amounts do not pay for the estimate.
    long_factors = [factor.count for factor in (a, b) if factor.digits > 19]
    is_small = pl.all_horizontal((factor.abs() < wide(10**19)).fill_null(True) for factor in long_factors)
    estimate = a.count.cast(FLOAT) * b.count.cast(FLOAT)
    fits = (estimate.abs() < UNWRAPPED) & (product.abs() < wide(10**MAX_DIGITS))
    return Units(pl.when(is_small).then(product).when(fits).then(product), MAX_DIGITS, may_fail=True)


def _division_cause(divisor: Term) -> pl.Expr:
    return pl.when(as_float(divisor) == 0).then(pl.lit(DIVISION_BY_ZERO)).otherwise(pl.lit(OVERFLOW))


def _quotient(count: pl.Expr, a: Units, b: Units) -> Units:
    """Polars gives null for an integer divided by zero."""
    digits = max(a.digits - b.digits + 2, 1) if b.known else a.digits
    return Units(count, min(digits, a.digits), a.may_fail or not b.known)


def half_up(a: Units, b: Units) -> Units:
    """a / b to the nearest whole number, with a half going away from zero."""
    size = wide(abs(b.known)) if b.known else b.count.abs()
    return _quotient((a.count.abs() + size // 2) // size * (a.count.sign() * b.count.sign()), a, b)


def floored(a: Units, b: Units) -> Units:
    return _quotient(a.count // b.count, a, b)


def ceiled(a: Units, b: Units) -> Units:
    return _quotient(wide(0) - (wide(0) - a.count) // b.count, a, b)


def truncated(a: Units, b: Units) -> Units:
    return _quotient(a.count.abs() // b.count.abs() * (a.count.sign() * b.count.sign()), a, b)


def divide(left: Term, right: Term) -> Term:
    if is_float(left, right):
        return finite(ratio(as_float(left), as_float(right)), _division_cause(right))
    scale = max(QUOTIENT_SCALE, scale_of(left))
    places = scale - scale_of(left) + scale_of(right)
    a, b = Units.of(left), Units.of(right)
    if b.known and 10**places % b.known == 0:
        return a.times_known(10**places // b.known).as_decimal(scale)
    return half_up(a.shifted(places), b).as_decimal(scale, _division_cause(right))


def whole_quotient(rounding: Callable[[Units, Units], Units], left: Term, right: Term) -> Term:
    """The exact quotient as an integer, with no rounding at a decimal place on the way."""
    if is_float(left, right):
        value = as_float(left) if right is ONE else ratio(as_float(left), as_float(right))
        whole = value.floor() if rounding is floored else value.ceil() if rounding is ceiled else value
        return Fallible(whole.cast(INTEGER, strict=False), INTEGER, cause=_division_cause(right))
    a, b, _ = _aligned(left, right)
    return rounding(a, b).as_integer(_division_cause(right))


def remainder(left: Term, right: Term) -> Term:
    """It has the sign of the dividend, as in SQL."""
    if is_float(left, right):
        return finite(_by_numpy(np.fmod, as_float(left), as_float(right)), _division_cause(right))
    a, b, scale = _aligned(left, right)
    result = Units(a.count.abs() % b.count.abs() * a.count.sign(), min(a.digits, b.digits), a.may_fail or not b.known)
    if _are_integers(left, right):
        return replace(result, digits=min(result.digits, 18)).as_integer(DIVISION_BY_ZERO)
    return result.as_decimal(scale, _division_cause(right))
