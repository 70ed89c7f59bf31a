"""Named intermediate results, in a frame or inside one expression, so that nothing costly is computed twice."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import polars as pl

_AS_WRITTEN = pl.QueryOptFlags.none()


def in_layers(frame: pl.DataFrame, layers: Iterable[Sequence[pl.Expr]]) -> pl.DataFrame:
    """Adds each layer's columns in turn, in one call and on this thread: blocks are what runs in parallel."""
    query, most = frame.lazy(), 0
    for layer in layers:
        fillers = _fillers(len(layer))
        query, most = query.with_columns_seq([*layer, *fillers]), max(most, len(fillers))
    frame = as_written(query)
    for number in range(most):
        frame.drop_in_place(f"~{number}")
    return frame


def evaluated(rows: pl.DataFrame | pl.Series, expr: pl.Expr) -> pl.Series:
    """One expression, on this thread."""
    frame = rows if isinstance(rows, pl.DataFrame) else rows.to_frame()
    return as_written(frame.lazy().select_seq([expr, *_fillers(1)])).to_series()


@cache
def _fillers(given: int) -> list[pl.Expr]:
    """Given fewer expressions than it has threads, Polars hands each operand to one, which costs more than most do."""
    return [pl.lit(None).alias(f"~{number}") for number in range(pl.thread_pool_size() - given)]


def as_written(query: pl.LazyFrame) -> pl.DataFrame:
    """On one block, planning a query better would cost more than it saves."""
    return query.collect(engine="in-memory", optimizations=_AS_WRITTEN)


def staged(fields: pl.Expr, *stages: Mapping[str, pl.Expr], result: pl.Expr) -> pl.Expr:
    """Starts from the struct `fields`. Each stage, and the result, reads all before it with `pl.field`."""
    for stage in (*stages, {"result": result}):
        fields = fields.struct.with_fields(**stage)
    return fields.struct.field("result")


IT = pl.field("it")


def given(value: pl.Expr, result: pl.Expr) -> pl.Expr:
    """`result`, in which `IT` stands for `value`."""
    return staged(pl.struct(it=value), result=result)


def only(value: pl.Expr, condition: pl.Expr) -> pl.Expr:
    """`value` where the condition on `IT` holds, else null."""
    return given(value, pl.when(condition).then(IT))


def nothing(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A null for each value. A null literal would not have their number."""
    return pl.when(value.is_null() & value.is_not_null()).then(pl.lit(None, dtype))


def byte_at(text: pl.Expr, index: int) -> pl.Expr:
    """Cheaper than a slice. Zero where the text is too short."""
    return text.cast(pl.Binary).bin.get(index, null_on_oob=True).fill_null(0)


def matching(text: pl.Expr, pattern: str) -> pl.Expr:
    return pl.when(text.str.contains(f"^(?:{pattern})$")).then(text)


def first_of(*causes: tuple[pl.Expr, str], otherwise: str) -> pl.Expr:
    """The words beside the first condition that holds."""
    return pl.coalesce(*(pl.when(condition).then(pl.lit(words)) for condition, words in causes), pl.lit(otherwise))
