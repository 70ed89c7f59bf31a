"""A run on Spark: opened, gated, published and recorded like any other, with executors doing the judging."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from copy import replace
from functools import partial
from typing import Any

import polars as pl

from rowgate.contract.compile import legs_of, step_id
from rowgate.contract.document import Origin
from rowgate.contract.model import Terms
from rowgate.engine.route import Router
from rowgate.engine.rows import RunState
from rowgate.engine.runner import run_plan
from rowgate.engine.tally import Tally
from rowgate.errors import Mistake, UsageError
from rowgate.io.block import Source, Wanted
from rowgate.io.places.frames import library_of
from rowgate.io.places.place import Sink
from rowgate.result import Result
from rowgate.running.outputs import ROLES
from rowgate.running.plans import PlanCache
from rowgate.running.preparing import prepare
from rowgate.running.request import Request
from rowgate.running.tables import Tables
from rowgate.spark.driver import Driver
from rowgate.spark.frames import SparkSource
from rowgate.spark.joins import Joined, SpreadTable, columns_needed, match_of
from rowgate.spark.session import Cluster, blaming_spark
from rowgate.spark.settings import Spark
from rowgate.spark.shipping import about
from rowgate.steps.job import Job
from rowgate.steps.matching import Match

# A table in files up to this size is read by the driver and broadcast.
BROADCAST_TABLE_BYTES = 64 << 20


def run_on_spark(terms: Terms, origin: Origin, request: Request, settings: Spark) -> Result:
    is_frame = any(map(_is_spark, request.inputs))
    if mistakes := list(_refusals(terms, is_frame)):
        raise origin.error(mistakes)
    tables = {name: table.from_ for name, table in terms.tables.items()} | dict(request.tables)
    spark_tables = {name: table for name, table in tables.items() if _is_spark(table)}
    template: Any = terms.like.table if terms.like else None
    if isinstance(template, str) and not (template in terms.tables and terms.tables[template].columns):
        template = tables.get(template)
    frames = [item for item in [*request.inputs, *spark_tables.values(), template] if _is_spark(item)]
    with blaming_spark(), ExitStack() as stack:
        cluster = Cluster(settings, frames[0].sparkSession if frames else None, stack)
        if terms.like and _is_spark(template):
            terms = replace(terms, like=replace(terms.like, table=_shape_of(template)))
        run = _OnSpark(cluster, set(spark_tables), _staying(request) if is_frame else set())
        opened = {name: SparkSource(table, "frame").as_input() for name, table in spark_tables.items()}
        given = {**request.tables, **opened}
        ready = replace(request, inputs=_as_inputs(request.inputs), tables=given, runner=run.run_plan)
        with prepare(terms, origin, run, ready) as staged:
            result = staged.publish()
    if run.driver and not any(check.id == "schema" and check.level == "error" for check in result.checks):
        result.frames |= {role: partial(run.driver.frame, role) for role in run.staying}
    return result


def _is_spark(value: object) -> bool:
    return library_of(value) == "pyspark"


def _shape_of(template: Any) -> pl.DataFrame:
    return pl.DataFrame(schema=SparkSource(template, "the template").as_input().open(Wanted()).columns)


def _refusals(terms: Terms, is_frame: bool) -> Iterator[Mistake]:
    for index, step in enumerate(terms.steps):
        name = step_id(index, step)
        if step.remembers:
            yield Mistake(
                ("steps", index),
                f"{name} has remember, and executors cannot reach remembered keys; run without Spark,"
                " or hold the keys against the published table with an absent step",
            )
        elif is_frame and isinstance(step, Job):
            yield Mistake(
                ("steps", index),
                f"{name} is a {step.kind} job, which would bring every row to the driver;"
                " leave it out, and transform result.valid with Spark",
            )


def _staying(request: Request) -> set[str]:
    """The roles whose rows are given back as DataFrames."""
    if not request.routes:
        return {"rejected"}
    return {role for role in ROLES if request.valid is None and getattr(request, role) is None}


def _as_inputs(given: Sequence[Any]) -> list[Any]:
    if any(item.isStreaming for item in given if _is_spark(item)):
        raise UsageError("a streaming DataFrame has no end; give foreachBatch a rowgate.spark.for_each_batch handler")
    return [
        SparkSource(item, f"frame {number + 1}" if len(given) > 1 else "frame", number).as_input()
        if _is_spark(item)
        else item
        for number, item in enumerate(given)
    ]


class _OnSpark(PlanCache):
    """Compiles one run's plan, and runs it."""

    def __init__(self, cluster: Cluster, spark_tables: set[str], staying: set[str]) -> None:
        super().__init__()
        self.staying = staying
        self.driver: Driver | None = None
        self._cluster, self._spark_tables = cluster, spark_tables
        self._spread: dict[str, SpreadTable] = {}

    def router(self, sources: Sequence[Source], wanted: Wanted, tables: Tables) -> Router:
        steps = list(tables.terms.steps)
        for index, step in legs_of(tables.terms)[0].steps.items():
            if (match := match_of(step)) and (table := self._table(match, tables)):
                steps[index] = Joined(name=step_id(index, step), step=step, table=table)
        return super().router(sources, wanted, replace(tables, terms=replace(tables.terms, steps=steps)))

    def run_plan(
        self, router: Router, sources: Sequence[Source], sinks: Mapping[str, Sink], run: RunState, **more: Any
    ) -> Tally:
        if not router.plan.arrival.has_lines:  # a job has left its rows on the driver
            return run_plan(router, sources, sinks, run, **more)
        self.driver = Driver(self._cluster, router, sources, sinks, self.staying, run)
        return self.driver.run(more["seeds"], more["on_block"])

    def _is_big(self, name: str, tables: Tables) -> bool:
        if name in self._spark_tables or name not in tables.surroundings().table_names:
            return name in self._spark_tables
        return sum(path.stat().st_size for item in tables.inputs(name) if (path := item.path)) > BROADCAST_TABLE_BYTES

    def _table(self, match: Match, tables: Tables) -> SpreadTable | None:
        """None for a table that is broadcast. So is one whose cells each have their own type, as in JSON."""
        name, drivers = match.table, list[Driver]()

        def keep_valid(router: Router, sources: Sequence[Source], _: object, run: RunState) -> Tally:
            if any(value.kind is not None for value in router.plan.columns.values()):
                return Tally()
            drivers.append(Driver(self._cluster, router, sources, {}, {"valid"}, run))
            return drivers[-1].run()

        if name not in self._spread and self._is_big(name, tables):
            blank, _, typed = tables.read(name, columns_needed(match), keep_valid)
            for driver in drivers[-1:]:
                self._spread[name] = SpreadTable(about(driver.parcels, "valid"), driver.tasks, blank, typed)
        return self._spread.get(name)
