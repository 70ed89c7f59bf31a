"""A column's keys. Each check is defined here once: its setting, its documentation, its condition and its words."""

import operator
from collections.abc import Callable, Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from rowgate.engine.limits import Rule
from rowgate.engine.plan import Value
from rowgate.errors import Invalid, suggest
from rowgate.io.reading import Read
from rowgate.settings import Part, Scalar, setting, settings_of
from rowgate.values.conversion import Conversion, TypeName
from rowgate.values.patterns import translate
from rowgate.values.stencils import contains
lazy from rowgate.values.formats import FORMATS

# From a column and the check's setting: where a value passes (null for a null), and what is said of one that does not.
Test = Callable[[Value, Any], tuple[pl.Expr, str]]
Values = Sequence[Scalar]
FormatName = Literal["email", "url", "uuid", "ipv4", "ipv6", "phone", "iban", "card", "country", "currency"]


def check(doc: str, test: Test | None = None) -> Any:
    return setting(doc, test=test, needs_value=True)


def bound(passes: Callable[[pl.Expr, Any], pl.Expr], problem: str) -> Test:
    def test(column: Value, limit: Scalar) -> tuple[pl.Expr, str]:
        if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
            raise Invalid("a bound needs a number or time type; set type, or use min_length and max_length")
        return passes(column.expr, pl.lit(_exactly(column).scalar(limit))), f"{problem} {limit}"

    return test


def _characters(count: int) -> str:
    if count < 0:
        raise Invalid("a length cannot be negative")
    return f"{count} character{'s' * (count != 1)}"


def at_least(column: Value, limit: int) -> tuple[pl.Expr, str]:
    return column.text.str.len_chars() >= limit, f"is shorter than {_characters(limit)}"


def at_most(column: Value, limit: int) -> tuple[pl.Expr, str]:
    # Counting code points is slow, and there are no more of them than bytes.
    long = pl.when(column.text.str.len_bytes() > limit).then(column.text).otherwise(pl.lit(""))
    return long.str.len_chars() <= limit, f"is longer than {_characters(limit)}"


def among(column: Value, values: Values) -> tuple[pl.Expr, str]:
    allowed = pl.Series(_exactly(column).scalars(values), dtype=_exactly(column).dtype)
    shown = ", ".join(map(str, values[:10])) + (f" and {len(values) - 10:,} more" if len(values) > 10 else "")
    if column.sensitive:
        shown = "the values that are allowed"
    if column.dtype == pl.String and 0 < len(values) <= 4:  # comparing beats hashing
        return pl.any_horizontal(column.expr == value for value in allowed), f"is not one of {shown}"
    return column.expr.is_in(allowed.cast(column.dtype, strict=False).implode()), f"is not one of {shown}"


def not_among(column: Value, values: Values) -> tuple[pl.Expr, str]:
    return ~among(column, values)[0], "is one of the values that are not allowed"


def matches(column: Value, pattern: str) -> tuple[pl.Expr, str]:
    return contains(column.text, translate(pattern, whole=True)), f"does not match {pattern}"


def has_format(column: Value, name: str) -> tuple[pl.Expr, str]:

    return FORMATS[name].passes(column.text), f"is not {FORMATS[name].expected}"


def _exactly(column: Value) -> Conversion:
    """What the contract itself says is never rounded, and may be wider than the column."""
    assert column.conversion is not None
    return replace(column.conversion, round=None, precision=None)


@dataclass(frozen=True)
class Fill(Part):
    """What a null becomes."""

    shorthand = "value"
    value: Scalar | None = setting("A value of the column's type.")
    expr: str | None = setting("An expression over the row's other columns.")
    random: Values | None = setting("uuid, or [LOW, HIGH]. A retry draws the same values.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if len(self.given()) != 1:
            yield "value", "fill takes one of a value, expr and random"
        elif self.random is not None and len(self.random) != 2 and list(self.random) != ["uuid"]:
            yield "random", f"is uuid or [LOW, HIGH]{suggest(str(self.random[0]), ['uuid']) if self.random else ''}"


@dataclass(frozen=True)
class Column(Part):
    """How a column is found, cleaned and converted, and what its values must be."""

    shorthand = "type"
    type: Rule[TypeName] | TypeName | None = setting("What its values are converted to; text by default.")
    description: str | None = setting("For people; it changes nothing.")
    from_: Sequence[str] = setting("Other header names, or a path into a nested record; tried before its own.", ())
    optional: bool = setting("With true the column may be absent, and is then all null.", False)
    null_values: Sequence[str] = setting("Words that mean null.", ())
    clean: str | None = setting("An expression over the row's text, applied before typing.")
    fill: Fill | Scalar | None = setting("For nulls: a value, {expr: …}, {random: uuid} or {random: [LOW, HIGH]}.")
    precision: int | None = setting("The most digits of a decimal in all, up to 38.")
    scale: int | None = setting("The digits of a decimal after its mark.")
    round: Literal["half_up", "half_even"] | None = setting("How digits beyond the scale are rounded, not refused.")
    formats: Sequence[str] = setting("The only spellings of a date or time, in strftime's notation.", ())
    timezone: str | None = setting("The zone of timestamps that have no offset, such as Asia/Kolkata.")
    true_values: Sequence[str] = setting("The words for true.", ())
    false_values: Sequence[str] = setting("The words for false.", ())
    sensitive: bool = setting("Keeps its values out of every reason, log, report and stored history.", False)

    required: Rule[bool] | bool | None = check("Not null and not empty.")
    min: Rule[Scalar] | Scalar | None = check("The lowest value allowed.", bound(operator.ge, "is below the minimum"))
    max: Rule[Scalar] | Scalar | None = check("The highest value allowed.", bound(operator.le, "is above the maximum"))
    above: Rule[Scalar] | Scalar | None = check("Values must be greater than this.", bound(operator.gt, "is not above"))
    below: Rule[Scalar] | Scalar | None = check("Values must be less than this.", bound(operator.lt, "is not below"))
    min_length: Rule[int] | int | None = check("The fewest code points.", at_least)
    max_length: Rule[int] | int | None = check("The most code points.", at_most)
    in_: Rule[Values] | Values | None = check("The values allowed.", among)
    not_in: Rule[Values] | Values | None = check("The values not allowed.", not_among)
    pattern: Rule[str] | str | None = check("A regular expression that matches the whole value.", matches)
    format: Rule[FormatName] | FormatName | None = check("A well-known kind of text.", has_format)
    unique: Rule[bool] | bool | None = check("The first otherwise valid row keeps its key. Null keys never clash.")

    def rule(self, key: str) -> Rule[Any] | None:
        """A check in its long form, or None where it is not set or is switched off."""
        given = getattr(self, settings_of(Column)[key][0].name)
        rule = given if given is None or isinstance(given, Rule) else Rule(given)
        return None if rule is None or rule.value is False else rule

    def tests(self) -> Iterator[tuple[str, Rule[Any], Test]]:
        for key, (spec, _) in settings_of(Column).items():
            if spec.metadata.get("test") and (rule := self.rule(key)):
                yield key, rule, spec.metadata["test"]

    def conversion(self, read: Read) -> Conversion:
        rule = self.rule("type")
        name: TypeName = rule.value if rule else "text"
        is_number = name in ("integer", "decimal", "float")
        return Conversion(
            type=name,
            precision=self.precision,
            scale=self.scale,
            round=self.round,
            formats=tuple(self.formats),
            timezone=self.timezone,
            true_values=tuple(self.true_values),
            false_values=tuple(self.false_values),
            decimal=read.decimal if is_number else ".",
            thousands=read.thousands if is_number else None,
        )

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if (rule := self.rule("type")) and rule.when is not None:
            yield "type", "a column has one type in every row, so type takes no when"
