"""What the steps that match a row with another table share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import replace
from dataclasses import MISSING, dataclass

import polars as pl

from rowgate.engine.arrival import Arrival
from rowgate.engine.plan import Plan, Table, Value
from rowgate.engine.scope import Scope
from rowgate.errors import DataError, Invalid
from rowgate.expressions import Term, compile_condition, names_in
from rowgate.expressions.terms import first_fault
from rowgate.settings import Part, setting
from rowgate.values.conversion import Conversion
from rowgate.values.rules import PLAIN_MARKS
from rowgate.values.stages import evaluated
lazy from rowgate.engine.table_index import TableIndex

Names = str | Sequence[str] | Mapping[str, str]


def pairs(names: Names) -> dict[str, str]:
    """Our name for each column, with the other table's."""
    if isinstance(names, Mapping):
        return dict(names)
    return {name: name for name in ([names] if isinstance(names, str) else names)}


@dataclass(frozen=True)
class Match(Part):
    table: str = setting("The other table's name under tables.", MISSING)
    by: Names = setting("The key: a column, a list, or {ours: theirs}.", MISSING)
    where: str | None = setting("An expression over the other table; only its rows where this is true count.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if not self.by:
            yield "by", "needs at least one column"

    def ours(self, plan: Plan) -> dict[str, Value]:
        return {plan.name_of(name): plan.column(name) for name in pairs(self.by)}

    def theirs(self, plan: Plan, also: Iterable[str] = ()) -> tuple[Table, list[str]] | None:
        """The other table's rows that can match, and the slots of their keys in our types. None in a draft."""
        by = pairs(self.by)
        named = [*by.values(), *also, *(names_in(self.where) if self.where else ())]
        table = table_with(plan, self.table, named)
        scope = scope_over(table, plan)
        counts = scope.hold(compile_condition(self.where, scope)) if self.where else None
        if table is None:
            return None
        frame = self.computed(table, str(self.where), [counts]).filter(counts.value) if counts else table.frame
        if not frame.height:
            plan.notes.append(f"the table {self.table} has no rows" + (f" where {self.where}" if self.where else ""))
        keys: list[pl.Series] = []
        for ours, theirs in by.items():
            own = frame[table.plan.column(theirs).slot]
            keys.append(as_ours(Table(frame, table.plan), theirs, plan.column(ours)).alias(f"key{len(keys)}"))
            if lost := keys[-1].null_count() - own.null_count():
                plan.notes.append(f"{lost:,} of the {theirs} values in {self.table} cannot be a {ours}, so never match")
        slots = [key.name for key in keys]
        return Table(frame.with_columns(keys).drop_nulls(slots), table.plan), slots

    def computed(self, table: Table, text: str, terms: Iterable[Term]) -> pl.DataFrame:
        """The table with the held terms of an expression. A row that they fail on leaves every match in doubt."""
        frame, faults = table.computed(), first_fault(term.fault for term in terms)
        if faults is not None and (fault := frame.select(faults.drop_nulls().first()).item()):
            raise DataError(f"{text} met {fault} in the table {self.table}; correct the table or guard the expression")
        return frame


def table_with(plan: Plan, name: str, columns: Sequence[str]) -> Table | None:
    """Another table, which must have these columns. None in a draft."""
    if table := plan.table(name, columns):
        try:
            for column in columns:
                table.plan.name_of(column)
        except Invalid as error:
            raise Invalid(f"in the table {name}, {error}") from None
    return table


def scope_over(table: Table | None, plan: Plan) -> Scope:
    """In a draft any name will do, so that an expression's other mistakes are found."""
    return Scope(table.plan if table else Plan(Arrival(), plan.surroundings, is_draft=True, is_open=True))


def as_ours(table: Table, name: str, ours: Value) -> pl.Series:
    """A column of the table in our column's type. It may be spelt plainly, or as our own input is."""
    theirs = table.plan.column(name)
    values = table.frame[theirs.slot]
    if values.dtype == ours.dtype:
        return values
    own = ours.conversion or Conversion.of(ours.dtype)
    if own is None:
        return values.cast(ours.dtype, strict=False)

    def read(conversion: Conversion) -> pl.Series:
        if theirs.kind is None:
            return conversion.convert(values)
        return conversion.convert_cells(values, evaluated(table.frame, theirs.kind))

    decimal, thousands = table.plan.marks
    plain = Conversion(own.type, own.precision, own.scale, timezone=own.timezone)
    key = read(replace(plain, decimal=decimal, thousands=thousands))
    if own != plain:
        other = read(replace(own, round=None))
        if table.plan.marks == PLAIN_MARKS and (key != other).any():
            raise DataError(
                f"some {name} values of another table read one way plainly and another with this contract's settings,"
                " as 1.000 does; give that column a type under the table's columns, or give the table its own read"
            )
        key = key.fill_null(other)
    return key.cast(ours.dtype, strict=False)


class FindRow:
    """A row stage that fills a slot with the number of the other table's row that has our key, or null."""

    def __init__(self, keys: pl.DataFrame, ours: Sequence[str], slot: str) -> None:
        self._index, self.ours, self.slot = TableIndex(keys), ours, slot

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        keys = pl.DataFrame([frame[slot].alias(f"key{number}") for number, slot in enumerate(self.ours)])
        return frame.hstack([self._index.find(keys).alias(self.slot)])
