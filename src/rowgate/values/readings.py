"""Reading values at the least cost: the cheapest way first, and each later one on what is left."""

from collections.abc import Callable, Sequence

import msgspec
import polars as pl

from rowgate.values.stages import evaluated, in_layers

VALUE, TYPED = pl.col("value"), pl.col("typed")
_LEFT = (TYPED.is_null() & VALUE.is_not_null()).alias("left")
# From this many values on, it pays to look for repeats before the careful reading.
_MANY = 2_000


class Readings(msgspec.Struct, frozen=True):
    """Expressions over `VALUE`, each of which gives null for what it cannot read."""

    cheap: Sequence[pl.Expr]
    careful: Callable[[], pl.Expr]  # takes long to build and plan, which a few plainly bad values should not pay for
    is_hopeful: pl.Expr | None = None  # false where the careful reading too would refuse what the others left

    def read(
        self, values: pl.Series, *, before: pl.Expr | None = None, is_unusual: pl.Expr | None = None, start: int = 0
    ) -> list[pl.Series]:
        """The typed values, and where they are refused. `before` may first turn some values into null.

        With `is_unusual`, over `VALUE` and `TYPED`, a third series marks those rows and all that took a later reading.
        """
        is_careful, places = start == len(self.cheap), None
        if is_careful and len(values) >= _MANY and values.dtype == pl.String:
            distinct = values.unique()
            if len(distinct) * 2 < len(values):
                places, values = values.replace_strict(distinct, pl.int_range(len(distinct), eager=True)), distinct
        reading = self.careful() if is_careful else self.cheap[start]
        marks = [_LEFT] if is_unusual is None else [_LEFT, is_unusual]
        layers = [[] if before is None else [before], [reading.alias("typed")], marks]
        _, typed, left, *unusual = in_layers(values.to_frame("value"), filter(None, layers)).get_columns()
        if not is_careful and left.any():
            rows = left.arg_true()
            if (found := self._read_left(values[rows], start + 1)) is not None:
                typed.scatter(rows, found)
                rows = rows.filter(found.is_not_null())
                left.scatter(rows, False)
                unusual = [mark.scatter(rows, True) for mark in unusual]
        return [series if places is None else series[places] for series in (typed.alias(values.name), left, *unusual)]

    def _read_left(self, values: pl.Series, start: int) -> pl.Series | None:
        """None where all are refused."""
        hope = self.is_hopeful if start == len(self.cheap) else None
        if hope is not None and not evaluated(values.to_frame("value"), hope).any():
            return None
        found = self.read(values, start=start)[0]
        return found if found.null_count() < len(found) else None
