"""The types that are read as words: text, boolean and json."""

from collections.abc import Iterator
from itertools import product

import polars as pl
lazy import msgspec

from rowgate.values.numbers import IntegerRule
from rowgate.values.rules import Rule, Settings
from rowgate.values.spelling import as_json, as_text
from rowgate.values.stages import IT, given

TRUE_WORDS = ("true", "t", "yes", "y", "1")
FALSE_WORDS = ("false", "f", "no", "n", "0")


class TextRule(Rule):
    @property
    def dtype(self) -> pl.DataType:
        return pl.String()

    def from_text(self, text: pl.Expr) -> pl.Expr:
        return text

    def from_typed(self, value: pl.Expr, source: pl.DataType) -> pl.Expr:
        text = as_text(value, source)
        # In pandas a column of ids is float as soon as it has a gap. A workbook's 5012 is 5012 too.
        return text.str.strip_suffix(".0") if source.is_float() else text

    def from_number(self, digits: pl.Expr) -> pl.Expr:
        return digits

    def from_moment(self, iso: pl.Expr) -> pl.Expr:
        return iso

    def is_plain(self, text: pl.Expr, value: pl.Expr) -> pl.Expr:
        return text.is_not_null()

    def refusal(self, text: pl.Expr) -> pl.Expr:
        return pl.lit("is not text")


class BooleanRule(Rule):
    keys = ("true_values", "false_values")

    @property
    def dtype(self) -> pl.DataType:
        return pl.Boolean()

    def _words(self) -> tuple[list[str], list[str]]:
        """A list that is given is matched to the letter. One that is not keeps the usual words left to it."""
        true, false = self.settings.true_values, self.settings.false_values
        return list(true) or _in_any_case(TRUE_WORDS, false), list(false) or _in_any_case(FALSE_WORDS, true)

    def from_text(self, text: pl.Expr) -> pl.Expr:
        return _either(*(text.is_in(words) for words in self._words()))

    def shortcuts(self, text: pl.Expr) -> list[pl.Expr]:
        true, false = self._words()
        if "true" in true and "false" in false:
            return [_either(text == "true", text == "false"), self.from_text(text)]
        return []

    def from_typed(self, value: pl.Expr, source: pl.DataType) -> pl.Expr | None:
        if source == pl.Boolean:
            return value
        number = IntegerRule(Settings()).from_typed(value, source)
        return None if number is None else self._from_integer(number)

    def from_number(self, digits: pl.Expr) -> pl.Expr:
        return self._from_integer(IntegerRule(Settings()).from_number(digits))

    def _from_integer(self, number: pl.Expr) -> pl.Expr:
        # Where the lists give numbers a meaning (1 for no, 2 for yes), taking 1 as true would be a misreading.
        coded = any(word.lstrip("-").isdigit() for word in self.settings.true_values + self.settings.false_values)
        if coded:
            return given(number.cast(pl.String), self.from_text(IT))
        return given(number, _either(IT == 1, IT == 0))

    def is_plain(self, text: pl.Expr, value: pl.Expr) -> pl.Expr:
        return pl.when(value).then(text == "true").otherwise(text == "false")

    def refusal(self, text: pl.Expr) -> pl.Expr:
        if self.settings.true_values or self.settings.false_values:
            return pl.lit("is in neither true_values nor false_values")
        return pl.lit("is not a boolean; set true_values and false_values to read other words")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if both := [word for word in self.settings.false_values if word in self.settings.true_values]:
            yield "false_values", f"{', '.join(both)} cannot be in both true_values and false_values"


def _either(true: pl.Expr, false: pl.Expr) -> pl.Expr:
    return pl.when(true).then(True).when(false).then(False)


def _in_any_case(words: tuple[str, ...], taken: tuple[str, ...]) -> list[str]:
    """Every casing, since one look-up costs less than lowering the case of each value."""
    free = [word for word in words if word not in map(str.lower, taken)]
    return ["".join(letters) for word in free for letters in product(*({c, c.upper()} for c in word))]


class JsonRule(Rule):
    @property
    def dtype(self) -> pl.DataType:
        return pl.String()

    def from_text(self, text: pl.Expr) -> pl.Expr:
        checked = text.map_batches(_only_json, pl.String, is_elementwise=True)
        # In valid JSON a line break is mere spacing, and it would split a record of JSON Lines.
        return checked.str.replace_all(r"[\r\n]+", " ")

    def from_typed(self, value: pl.Expr, source: pl.DataType) -> pl.Expr:
        return as_json(value, source)

    def from_number(self, digits: pl.Expr) -> pl.Expr:
        return digits

    def from_moment(self, iso: pl.Expr) -> pl.Expr:
        return as_json(iso, pl.String())

    def is_plain(self, text: pl.Expr, value: pl.Expr) -> pl.Expr:
        return text == value

    def refusal(self, text: pl.Expr) -> pl.Expr:
        return pl.lit("is not JSON")


def _only_json(texts: pl.Series) -> pl.Series:

    skim = msgspec.json.Decoder(msgspec.Raw).decode
    refused = []
    for text in texts.drop_nulls().unique().to_list():
        try:
            skim(text)
        except msgspec.DecodeError, RecursionError:
            refused.append(text)
    return texts.set(texts.is_in(refused).fill_null(False), None) if refused else texts
