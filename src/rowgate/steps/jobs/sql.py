"""A job that is one SELECT."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import MISSING, dataclass
from functools import partial
from typing import ClassVar

import polars as pl

from rowgate.engine.plan import Plan, Surroundings
from rowgate.engine.rows import FLAGS
from rowgate.errors import Invalid, suggest
from rowgate.io.block import Source
from rowgate.io.names import fold, match
from rowgate.settings import setting
from rowgate.steps.job import Job, JobInput
from rowgate.steps.jobs.call import Call, other_table
from rowgate.steps.jobs.query import reading
from rowgate.steps.jobs.query.relation import Query
from rowgate.steps.jobs.query.selecting import result_of
from rowgate.steps.jobs.stored_types import Batches

_TABLE_ROWS = 250_000


@dataclass(frozen=True)
class Sql(Job):
    """Replace the valid rows by the result of a query over them."""

    kind: ClassVar[str] = "sql"
    sql: str = setting("One SELECT over input, the rows still valid, and the contract's tables.", MISSING)

    @property
    def crosses_rows(self) -> bool:
        try:
            return not reading.is_row_wise(reading.parse(self.sql))
        except Invalid:
            return True

    @property
    def needs_every_row(self) -> bool:
        tree = reading.parse(self.sql).copy()
        tree.set("order", None)
        return not reading.is_row_wise(tree)

    def _tables_read(self, around: Surroundings) -> Sequence[str]:
        names = reading.tables_in(reading.parse(self.sql))
        found = match(around.table_names, {name: (name,) for name in names if fold(name) != reading.INPUT})
        return list(dict.fromkeys(found.values()))

    def check(self, plan: Plan) -> None:
        tree, around = reading.parse(self.sql), plan.surroundings
        known = [reading.INPUT, *around.table_names]
        for name in reading.tables_in(tree):
            # A contract that declares no tables may still be given some with the run.
            if fold(name) not in map(fold, known) and (around.table_names or not plan.is_draft):
                cure = suggest(name, known) if around.table_names else "; read input, or declare it under tables"
                raise Invalid(f"there is no table {name}{cure}")
        if plan.is_draft or plan.mistakes:
            return
        columns = {name: value.dtype for name, value in plan.columns.items()}
        if any(check.terms.action == "flag" for check in plan.checks):
            columns[FLAGS] = pl.String()
        query = Query(dt.datetime.now(dt.UTC), plan.marks)
        query.add_table(reading.INPUT, pl.Schema(columns), list)
        for name in self._tables_read(around):
            if table := plan.table(name):
                query.add_table(name, pl.Schema({own: value.dtype for own, value in table.plan.columns.items()}), list)
        try:
            result_of(tree, query, None)[1].collect_schema()
        except pl.exceptions.PolarsError as error:
            raise Invalid(f"the query cannot be run: {str(error).splitlines()[0]}") from None

    def run(self, table: JobInput, name: str) -> Source:
        call, query = Call(self, table, name, self.sql), Query(table.run.now, table.marks)
        query.add_table(reading.INPUT, table.schema, table.frames)
        batches: dict[str, Batches] = {reading.INPUT: table.batches}
        for other in self._tables_read(table.surroundings):
            batches[other] = partial(iter, [batch := other_table(table, other)])
            frame = batch.values
            query.add_table(other, frame.schema, partial(frame.iter_slices, _TABLE_ROWS))

        def work() -> Source:
            rejecting = name if self.action == "reject" and self.when is None else None
            fields, rows = result_of(reading.parse(self.sql), query, rejecting)
            names = [own.name for own in fields]
            origins = {own.name: query.origins[own.slot] for own in fields if own.slot in query.origins}
            traced = [
                (given, {own: column for own, (of, column) in origins.items() if of == source})
                for source, given in batches.items()
            ]
            schema = dict(zip(names, rows.collect_schema().dtypes(), strict=True))
            frames = rows.collect_batches(engine="streaming")
            return call.output(schema, (pl.DataFrame(dict(zip(names, part, strict=True))) for part in frames), traced)

        try:
            output = call.in_time(work)
        except Invalid as error:
            raise call.failure(f"failed: {error}") from None
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise call.crash("", type(error).__name__, str(error).partition("\n")[0]) from None
        finally:
            query.is_given_up = True
        if query.faults:
            raise call.failure(f"met {query.faults[0]}; check those rows in a step before it, or guard it with case")
        return output
