"""A job sees JSON and Excel cells as text. The columns that it only passes on get their stored types back."""

from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from operator import attrgetter

import polars as pl

from rowgate.io.block import Batch
from rowgate.values.cells import Cell

type Batches = Callable[[], Iterable[Batch]]
type Origins = Mapping[str, str]  # for columns of a job's output: the given column that each may come from

_KIND = "kind"


def kinds_past_job(
    given: Batches, output: Iterable[pl.DataFrame], origins: Origins, *, is_traced: bool
) -> dict[str, int | pl.Series]:
    """One kind for a column, or one for each row. `is_traced`: the origins are certain, and not just alike by name."""
    stored: dict[str, set[int]] = {}
    for batch in takewhile(attrgetter("kinds"), given()):  # if the first has none, no other need be read
        for name in batch.kinds.keys() & origins.values():
            stored.setdefault(name, set()).update(batch.kinds[name].filter(batch.values[name].is_not_null()).unique())
    typed = {name: kinds for name, origin in origins.items() if (kinds := stored.get(origin, set())) - {Cell.TEXT}}
    if not typed or (is_traced and all(len(kinds) == 1 for kinds in typed.values())):
        return {name: min(kinds) for name, kinds in typed.items()}

    compared = origins if any(len(kinds) > 1 for kinds in typed.values()) else {name: origins[name] for name in typed}
    keys = {name: str(number) for number, name in enumerate(compared)}
    before = pl.concat(_hashed(batch.values, compared.values()) for batch in given())
    after = pl.concat([before.clear(), *(_hashed(frame, compared) for frame in output)])
    kept = [key for key in keys.values() if after[key].drop_nulls().is_in(before[key].implode()).all()]
    found: dict[str, int | pl.Series] = {}
    for name, kinds in typed.items():
        if keys[name] in kept and len(kinds) == 1:
            found[name] = min(kinds)
        elif keys[name] in kept:
            cells = pl.concat(batch.kinds[origins[name]] for batch in given())
            found[name] = _matched(before.with_columns(cells.alias(_KIND)), after, keys[name], kept)
    return found


def _hashed(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Eight bytes a cell, so that whole columns fit in memory."""
    columns = enumerate(map(frame.get_column, names))
    return pl.DataFrame([column.hash().set(column.is_null(), None).alias(str(number)) for number, column in columns])


def _matched(before: pl.DataFrame, after: pl.DataFrame, key: str, row: list[str]) -> pl.Series:
    """By value; where a column has both 1 and "1", by the rest of the row; and among equal rows, by their order."""

    def where_certain(left: pl.DataFrame, right: pl.DataFrame, on: list[str]) -> pl.Series:
        certain = right.select(*on, _KIND).unique().filter(pl.len().over(on) == 1)
        return left.join(certain, on=on, how="left", nulls_equal=True, maintain_order="left")[_KIND]

    kinds = where_certain(after, before, [key])
    if (kinds.is_null() & after[key].is_not_null()).any():
        order = {"nth": pl.int_range(pl.len()).over(row), "of": pl.len().over(row)}
        kinds = kinds.fill_null(where_certain(after, before, row))
        kinds = kinds.fill_null(
            where_certain(after.with_columns(**order), before.with_columns(**order), [*row, *order])
        )
    return kinds.fill_null(int(Cell.TEXT)).cast(pl.UInt8)
