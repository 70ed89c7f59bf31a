"""A table in the making. Its columns sit in slots, so that no user's name meets Polars as a pattern."""

import datetime as dt
from collections.abc import Callable, Iterable, Sequence
from copy import replace
from dataclasses import dataclass
from itertools import count

import msgspec
import polars as pl
from sqlglot import exp

from rowgate.errors import Invalid, suggest
from rowgate.expressions import Term, Window, kinds
from rowgate.expressions.compiler import compile_tree, writable_term
from rowgate.io.names import fold
from rowgate.steps.jobs.call import streamed
from rowgate.values.rules import Marks


class Field(msgspec.Struct, frozen=True):
    name: str
    slot: str
    table: str = ""
    is_hidden: bool = False  # a key of `using`, which only its table's name reaches


class Query(msgspec.Struct):
    """What all parts of one query share."""

    now: dt.datetime
    marks: Marks
    tables: dict[str, Callable[[], Relation]] = {}
    terms: dict[str, Term] = {}  # by slot
    origins: dict[str, tuple[str, str]] = {}  # by slot: the table and column whose values it holds unchanged
    faults: list[str] = []  # filled while the rows flow
    is_given_up: bool = False
    _numbers: count[int] = msgspec.field(default_factory=count)

    def new_slot(self, dtype: pl.DataType | None = None) -> str:
        slot = f"s{next(self._numbers)}"
        if dtype is not None:
            self.terms[slot] = Term(pl.col(slot), dtype)
        return slot

    def add_table(self, name: str, schema: pl.Schema, frames: Callable[[], Iterable[pl.DataFrame]]) -> None:
        def read() -> Relation:
            slots = {self.new_slot(dtype): dtype for dtype in schema.values()}
            self.origins |= {slot: (name, own) for slot, own in zip(slots, schema, strict=True)}
            rows = streamed(
                pl.Schema(slots),
                lambda: (self._wanted(pl.DataFrame(dict(zip(slots, f, strict=True)))) for f in frames()),
            )
            return Relation(self, rows, [Field(own, slot) for own, slot in zip(schema, slots, strict=True)])

        self.tables[fold(name)] = read

    def trace(self, slot: str, *parts: exp.Expr) -> None:
        """Note where a slot's values come from, if its parts are all one column of a table."""
        bare = [part.unnest() for part in parts]
        found = {self.origins.get(part.name) if isinstance(part, exp.Column) else None for part in bare}
        if len(found) == 1 and (origin := found.pop()) is not None:
            self.origins[slot] = origin

    def stoppable(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Polars cannot cancel a streaming query, so it is made to fail wherever rows enter or multiply."""
        return rows.map_batches(
            self._wanted, streamable=True, predicate_pushdown=True, projection_pushdown=True, slice_pushdown=True
        )

    def _wanted(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self.is_given_up:
            raise Invalid("the query was given up")
        return rows


@dataclass
class Relation:
    """Also the scope of the expressions over it, in whose trees each column is named by its slot."""

    query: Query
    rows: pl.LazyFrame
    fields: list[Field]

    @property
    def now(self) -> pl.Expr:
        return pl.lit(self.query.now, kinds.TIMESTAMP)

    @property
    def marks(self) -> Marks:
        return self.query.marks

    def column(self, name: str) -> Term:
        return self.query.terms[name]

    def hold(self, term: Term) -> Term:
        fault = None if term.fault is None else pl.col(self.store(Term(term.fault, kinds.TEXT)))
        return Term(pl.col(self.store(term)), term.dtype, fault)

    def across(self, window: Window) -> Term:
        return self.hold(window.compute(self.columns(window.inputs), self.columns(window.partition)))

    def store(self, term: Term) -> str:
        slot = self.query.new_slot(term.dtype)
        self.rows = self.rows.with_columns(term.value.alias(slot))
        return slot

    def columns(self, terms: Iterable[Term]) -> list[pl.Expr]:
        return [pl.col(self.sure(term)) for term in terms]

    def term(self, node: exp.Expr) -> Term:
        return compile_tree(node, self)

    def value(self, node: exp.Expr) -> Term:
        return writable_term(self.term(node))

    def condition(self, node: exp.Expr) -> Term:
        return kinds.as_kind(self.term(node), "condition", "where, on, having or qualify")

    def sure(self, term: Term) -> str:
        """Store a term. A row where it cannot be worked out fails the job."""
        if term.fault is not None:
            faults = self.query.faults

            def note(causes: pl.Series) -> pl.Series:
                faults.extend(causes.drop_nulls().head(0 if faults else 1))
                return causes.is_null()

            causes = pl.col(self.store(Term(term.fault, kinds.TEXT)))
            self.rows = self.rows.filter(causes.map_batches(note, pl.Boolean, is_elementwise=True))
        return self.store(term)

    def keep(self, node: exp.Expr) -> None:
        slot = self.sure(self.condition(node))
        self.rows = self.rows.filter(slot)

    def fitted(self, term: Term, other: pl.DataType) -> Term:
        """The term in the type that it shares with a column of another table."""
        return kinds.unified(self, [term, Term(pl.lit(None, other), other)], "mix")[0]

    def under(self, table: str, names: Sequence[str] = ()) -> Relation:
        if names and len(names) != len(self.fields):
            raise Invalid(f"{table} has {len(self.fields)} columns, but {len(names)} names are given")
        named = zip(self.fields, names or [own.name for own in self.fields], strict=True)
        return replace(self, fields=[Field(name, own.slot, table) for own, name in named])


def find(fields: Sequence[Field], column: exp.Column) -> Field | None:
    """`a.b` is the column b of the table a, or else one name with a dot in it."""
    parts = [part.name for part in column.parts]
    of_table = [own for own in fields if len(parts) > 1 and fold(own.table) == fold(parts[0])]
    name = ".".join(parts[1:] if of_table else parts)
    alike = [own for own in of_table or fields if fold(own.name) == fold(name) and (of_table or not own.is_hidden)]
    if len({own.table for own in alike}) == 1:
        alike = [own for own in alike if own.name == name] or alike
    if len(alike) > 1:
        raise Invalid(f"{name} is ambiguous; write {' or '.join(f'{own.table}.{own.name}' for own in alike)}")
    return next(iter(alike), None)


def missing(fields: Sequence[Field], column: exp.Column) -> Invalid:
    names = dict.fromkeys(f"{own.table}.{own.name}" if column.table else own.name for own in fields)
    name = ".".join(part.name for part in column.parts)
    return Invalid(f"there is no column {name}{suggest(name, names)}")


def slots_in(node: exp.Expr) -> set[str]:
    return {column.name for column in node.find_all(exp.Column)}
