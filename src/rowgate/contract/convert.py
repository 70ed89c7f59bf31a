"""The stage that gives columns their types. Those that are alike go end to end, so a wide table costs few calls."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from rowgate.engine.rows import COPYING
from rowgate.values.buffers import mask_of
from rowgate.values.conversion import Conversion
from rowgate.values.memo import Memo
from rowgate.values.readings import VALUE


class Slots(NamedTuple):
    arrived: str
    kinds: str | None
    typed: str
    refused: str


def without_words(value: pl.Expr, text: pl.Expr, words: Sequence[str]) -> pl.Expr:
    """Null where the text is one of the words."""
    return pl.when(text != words[0] if len(words) == 1 else ~text.is_in(words)).then(value)


class Convert(msgspec.Struct, frozen=True, dict=True):
    conversion: Conversion
    source: pl.DataType
    null_words: tuple[str, ...]
    columns: list[Slots]
    plain: str  # slot: every one of these values was written plainly. Known only in a block that may be copied

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        height = frame.height
        is_copying = self.tells_plain and frame.get_column(COPYING).first() is True
        arrived = pl.concat([frame.get_column(slots.arrived) for slots in self.columns], rechunk=True)
        if kinds := [frame.get_column(slots.kinds) for slots in self.columns if slots.kinds]:
            typed = self.conversion.convert_cells(arrived, pl.concat(kinds, rechunk=False))
            refused, unplain = typed.is_null() & arrived.is_not_null(), []
        else:
            typed, refused, *unplain = self._memos[is_copying](arrived) or self._convert(arrived, is_copying)
        if unplain and unplain[0].any():
            made = [pl.Series(self.plain, ~mask_of(unplain[0]).reshape(-1, height).any(axis=0))]
        else:
            made = [pl.Series(self.plain, np.full(height, bool(unplain)))]
        typed, refused = typed.rechunk(), refused.rechunk()
        for number, slots in enumerate(self.columns):
            made.append(typed.slice(number * height, height).alias(slots.typed))
            made.append(refused.slice(number * height, height).alias(slots.refused))
        return frame.hstack(made)

    @cached_property
    def tells_plain(self) -> bool:
        return self.source == pl.String and self.conversion.can_tell_plain

    @cached_property
    def _memos(self) -> list[Memo]:
        return [Memo(partial(self._convert, is_copying=is_copying)) for is_copying in (False, True)]

    def _convert(self, arrived: pl.Series, is_copying: bool) -> list[pl.Series]:
        before = without_words(VALUE, VALUE, self.null_words) if self.null_words else None
        return self.conversion.read(arrived, before=before, tell_plain=is_copying)
