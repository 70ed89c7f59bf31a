"""Windows. Ordered ones sort their partitions once, and then work on row numbers, however many partitions there are."""

from collections.abc import Callable, Sequence
from copy import replace
from typing import Literal

import msgspec
import polars as pl

from rowgate.errors import Invalid
from rowgate.expressions.aggregates import Rows
from rowgate.expressions.arithmetic import ratio
from rowgate.expressions.kinds import FLOAT, INTEGER, TEXT
from rowgate.expressions.table import function
from rowgate.expressions.terms import NULL, Fallible, Term, Window, failure

# Rows from the current one; None is the partition's edge, and "peers" the edge of the rows that tie with it.
Bound = int | Literal["peers"] | None
Build = Callable[..., Term]

_ROW = pl.int_range(pl.len(), dtype=INTEGER)
_FIRST, _LAST, _FIRST_PEER, _LAST_PEER, _LOW, _HIGH = map(
    pl.col, ("first", "last", "first_peer", "last_peer", "low", "high")
)


class Key(msgspec.Struct, frozen=True):
    term: Term
    descending: bool
    nulls_first: bool


class Over(msgspec.Struct, frozen=True):
    """What follows `over`. With no order, every row is a peer, so the default frame is the partition."""

    partition: tuple[Term, ...] = ()
    order: tuple[Key, ...] = ()
    start: Bound = None
    end: Bound = "peers"

    @property
    def is_whole(self) -> bool:
        edges = (None,) if self.order else (None, "peers")
        return self.start in edges and self.end in edges


class Frames(Rows):
    """Each row's own frame: the rows from `low` to `high` of a sorted table."""

    def __init__(self, table: pl.DataFrame, skips_nulls: bool = False) -> None:
        self.table = table
        self.skips_nulls = skips_nulls

    def total(self, values: pl.Expr) -> pl.Expr:
        through = self._stored(values.fill_null(0).cum_sum())
        within = _at(through, _HIGH) - _at(through.shift(1, fill_value=0), _LOW)
        return self._stored(pl.when(_LOW <= _HIGH).then(within).otherwise(0))

    def _stored(self, values: pl.Expr | pl.Series) -> pl.Expr:
        """An aggregate's guards read its parts several times."""
        name = f"part{self.table.width}"
        self.table = self.table.with_columns(values.alias(name))
        return pl.col(name)

    def count(self, values: pl.Expr) -> pl.Expr:
        return self.total(values.is_not_null().cast(INTEGER))

    def float_sum(self, values: pl.Expr) -> pl.Expr:
        return pl.when(self.count(values) > 0).then(self._fold(values, pl.sum_horizontal))

    def extreme(self, values: pl.Expr, which: Literal["min", "max"]) -> pl.Expr:
        return self._fold(values, pl.min_horizontal if which == "min" else pl.max_horizontal)

    def _fold(self, values: pl.Expr, combine: Callable[..., pl.Expr]) -> pl.Expr:
        """Each frame is pieced together from runs of 1, 2, 4… rows, so nothing outside it can touch its result."""
        run, size, result = pl.col("run"), pl.col("size"), pl.col("result")
        table = self.table.select(
            run=values, low=_LOW, size=(_HIGH - _LOW + 1).clip(0), result=pl.when(False).then(values)
        )
        longest = table.select(size.max()).item() or 0
        for width in (2**power for power in range(longest.bit_length())):
            is_piece = (size & width) > 0
            table = table.with_columns(
                result=pl.when(is_piece).then(combine(result, _at(run, _LOW))).otherwise(result),
                low=_LOW + (size & width),
                run=combine(run, run.shift(-width)),
            )
        return self._stored(table["result"])


def _at(values: pl.Expr, row: pl.Expr) -> pl.Expr:
    return values.gather(pl.when(row.is_between(0, pl.len().cast(INTEGER) - 1)).then(row))


def _finished(result: Term, rows: Rows, arguments: Sequence[Term]) -> Term:
    """An aggregate of no values is null, and that is no fault."""
    if not isinstance(result, Fallible):
        return result
    return Term(result.value, result.dtype, failure(result, result.value, rows.count(arguments[0].value) > 0))


def whole(build: Build, arguments: Sequence[Term], partition: Sequence[Term], is_distinct: bool) -> Window:
    def compute(inputs: Sequence[pl.Expr], keys: Sequence[pl.Expr]) -> Term:
        columns = [column.unique() if is_distinct else column for column in inputs]
        terms = [Term(column, argument.dtype) for column, argument in zip(columns, arguments, strict=True)]
        result = _finished(build(Rows(), *terms), Rows(), terms)
        if not keys:
            return result
        return Term(result.value.over(keys), result.dtype, None if result.fault is None else result.fault.over(keys))

    # Mistakes in the arguments are found now, and not when the rows are there.
    compute([argument.value for argument in arguments], ())
    return Window(tuple(arguments), tuple(partition), compute, is_aggregate=True)


def ordered(build: Build, arguments: Sequence[Term], over: Over, skips_nulls: bool) -> Window:
    terms = [Term(pl.col(f"input{place}"), argument.dtype) for place, argument in enumerate(arguments)]
    order = [
        replace(key, term=Term(pl.col(f"input{place}"), key.term.dtype))
        for place, key in enumerate(over.order, len(terms))
    ]
    inputs = (*arguments, *(key.term for key in over.order))

    def on(table: pl.DataFrame, partition: Sequence[str]) -> tuple[pl.DataFrame, Term]:
        frames = Frames(_framed(table, partition, order, over), skips_nulls)
        result = _finished(build(frames, *terms), frames, terms)
        return frames.table, result

    empty = pl.DataFrame(schema={"position": INTEGER, **{f"input{n}": term.dtype for n, term in enumerate(inputs)}})
    _, sample = on(empty, [])
    no_fault = pl.lit(None, TEXT)

    def evaluate(rows: pl.Series) -> pl.Series:
        table = rows.struct.unnest()
        table, result = on(table, [name for name in table.columns if name.startswith("key")])
        table = table.with_columns(value=result.value, fault=no_fault if result.fault is None else result.fault)
        rows_in_order = table.select(_ROW).to_series()
        input_order = rows_in_order.clone().scatter(table["position"], rows_in_order)
        return table.select("value", "fault").to_struct().gather(input_order)

    def compute(columns: Sequence[pl.Expr], keys: Sequence[pl.Expr]) -> Term:
        named = [column.alias(f"input{place}") for place, column in enumerate(columns)]
        named += [key.alias(f"key{place}") for place, key in enumerate(keys)]
        both = pl.struct(_ROW.alias("position"), *named).map_batches(
            evaluate, pl.Struct({"value": sample.dtype, "fault": TEXT})
        )
        return Term(both.struct["value"], sample.dtype, None if sample.fault is None else both.struct["fault"])

    return Window(inputs, over.partition, compute, is_aggregate=False)


def _framed(table: pl.DataFrame, partition: Sequence[str], order: Sequence[Key], over: Over) -> pl.DataFrame:
    """The table sorted, with the row numbers at which each row's partition, peers and frame start and end."""
    groups = [pl.col(name) for name in partition]
    keys = [*groups, *(key.term.value for key in order)]
    if keys:
        table = table.sort(
            keys,
            descending=[*(False for _ in groups), *(key.descending for key in order)],
            nulls_last=[*(True for _ in groups), *(not key.nulls_first for key in order)],
            maintain_order=True,
        )

    def edge(columns: Sequence[pl.Expr], step: int) -> pl.Expr:
        is_outermost = (0 if step == 1 else pl.len().cast(INTEGER) - 1) == _ROW
        is_edge = pl.any_horizontal(is_outermost, *(column.ne_missing(column.shift(step)) for column in columns))
        return pl.when(is_edge).then(_ROW).fill_null(strategy="forward" if step == 1 else "backward")

    def bound(where: Bound, partition_edge: pl.Expr, peer_edge: pl.Expr) -> pl.Expr:
        return partition_edge if where is None else peer_edge if where == "peers" else _ROW + where

    return table.with_columns(
        first=edge(groups, 1), last=edge(groups, -1), first_peer=edge(keys, 1), last_peer=edge(keys, -1)
    ).with_columns(
        low=pl.max_horizontal(bound(over.start, _FIRST, _FIRST_PEER), _FIRST),
        high=pl.min_horizontal(bound(over.end, _LAST, _LAST_PEER), _LAST),
    )


@function("row_number()", "1, 2, 3… in order. Ties go by position in the input.", calling="window")
def row_number(_: Frames) -> Term:
    return Term(_ROW - _FIRST + 1, INTEGER)


@function("rank()", "The place in order. Ties share one, and leave a gap.", calling="window")
def rank(_: Frames) -> Term:
    return Term(_FIRST_PEER - _FIRST + 1, INTEGER)


@function("dense_rank()", "The place in order. Ties share one, and leave no gap.", calling="window")
def dense_rank(_: Frames) -> Term:
    steps = (_ROW == _FIRST_PEER).cast(INTEGER).cum_sum()
    return Term(steps - _at(steps, _FIRST) + 1, INTEGER)


@function("percent_rank()", "The rank as a float from 0 to 1.", calling="window")
def percent_rank(_: Frames) -> Term:
    return Term(ratio(_FIRST_PEER - _FIRST, (_LAST - _FIRST).clip(1)), FLOAT)


def _neighbour(term: Term, rows_on: int, default: Term) -> Term:
    if abs(rows_on) >= 2**62:
        raise Invalid("the offset is too large")
    row = _ROW + rows_on
    return Term(pl.when(row.is_between(_FIRST, _LAST)).then(_at(term.value, row)).otherwise(default.value), term.dtype)


@function("lag(value, [offset: literal integer], [default: value])", "The value of an earlier row.", calling="window")
def lag(_: Frames, term: Term, offset: int = 1, default: Term = NULL) -> Term:
    return _neighbour(term, -offset, default)


@function("lead(value, [offset: literal integer], [default: value])", "The value of a later row.", calling="window")
def lead(_: Frames, term: Term, offset: int = 1, default: Term = NULL) -> Term:
    return _neighbour(term, offset, default)


def _framed_value(frames: Frames, term: Term, row: pl.Expr, inward: Literal["forward", "backward"]) -> Term:
    if frames.skips_nulls:
        row = _at(pl.when(term.value.is_not_null()).then(_ROW).fill_null(strategy=inward), row)
    return Term(_at(term.value, pl.when(row.is_between(_LOW, _HIGH)).then(row)), term.dtype)


@function("first_value(value)", "The value of the frame's first row. It takes `ignore nulls`.", calling="window")
def first_value(frames: Frames, term: Term) -> Term:
    return _framed_value(frames, term, _LOW, "backward")


@function("last_value(value)", "The value of the frame's last row. It takes `ignore nulls`.", calling="window")
def last_value(frames: Frames, term: Term) -> Term:
    return _framed_value(frames, term, _HIGH, "forward")
