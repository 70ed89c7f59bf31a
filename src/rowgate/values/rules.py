"""The settings of a conversion, and what each type must say about itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import polars as pl

TypeName = Literal["text", "integer", "decimal", "float", "boolean", "date", "time", "datetime", "timestamp", "json"]
type Marks = tuple[str, str | None]  # for decimals and for thousands

PLAIN_MARKS: Marks = ".", None


@dataclass(frozen=True)
class Settings:
    type: TypeName = "text"
    precision: int | None = None
    scale: int | None = None
    round: Literal["half_up", "half_even"] | None = None
    formats: tuple[str, ...] = ()
    timezone: str | None = None
    true_values: tuple[str, ...] = ()
    false_values: tuple[str, ...] = ()
    decimal: str = "."
    thousands: str | None = None


class Rule(ABC):
    """How values become one type. Each expression gives null for a value that it refuses, and never raises."""

    # The column keys that apply to this type.
    keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    @abstractmethod
    def dtype(self) -> pl.DataType: ...

    @abstractmethod
    def from_text(self, text: pl.Expr) -> pl.Expr:
        """The whole rule for text."""

    @abstractmethod
    def from_typed(self, value: pl.Expr, source: pl.DataType) -> pl.Expr | None:
        """The whole rule for any other source. None where no value of that source converts."""

    @abstractmethod
    def refusal(self, text: pl.Expr) -> pl.Expr:
        """Why this text was refused, as the end of a sentence."""

    def shortcuts(self, text: pl.Expr) -> list[pl.Expr]:
        """Cheaper readings, each equal to `from_text` or null. The cheapest is first and the widest last."""
        return []

    def unsettled(self, text: pl.Expr) -> pl.Expr | None:
        """Of the text that the shortcuts left, false where `from_text` is sure to refuse it too."""
        return None

    def from_number(self, digits: pl.Expr) -> pl.Expr | None:
        """The rule for a stored number, given in JSON's spelling."""
        return None

    def from_moment(self, iso: pl.Expr) -> pl.Expr | None:
        """The rule for a stored date or time, given in ISO 8601."""
        return None

    def is_plain(self, text: pl.Expr, value: pl.Expr) -> pl.Expr | None:
        """Given text and what its cheapest reading made of it: true only where that text is the plain spelling."""
        return None

    def mistakes(self) -> Iterator[tuple[str, str]]:
        yield from ()
