"""A contract tried on a sample. Nothing is published or remembered; jobs and remote places wait to be asked for."""

import copy
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import replace
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import polars as pl

from rowgate.api import Contract
from rowgate.contract.compile import step_id
from rowgate.engine.route import Router, aside_name
from rowgate.engine.rows import POSITION, Barrier, Rows, RunState
from rowgate.errors import ContractError, DataError, KeyPath, Mistake, RowgateError, UsageError
from rowgate.flows.tables import tables_named
from rowgate.io.block import Source, Wanted
from rowgate.io.places.frames import InMemory
from rowgate.io.places.place import Input
from rowgate.io.reading import Read
from rowgate.result import Result
from rowgate.running.plans import PlanCache
from rowgate.running.preparing import prepare
from rowgate.running.request import Request
from rowgate.running.tables import Tables
from rowgate.steps.job import Job
from rowgate.ui.drafts import Draft
from rowgate.ui.grid import Grid, Judged
from rowgate.ui.samples import Samples, Start

_GRIDS_KEPT = 4


@dataclass
class Stop:
    """A part of the contract on the rows' path. A reject counts at the first part that it failed."""

    name: str
    kind: str
    step: int | None = None  # its index
    rejected: int = 0
    dropped: int = 0
    passed: int | None = None  # None where it was not previewed


@dataclass
class Preview:
    key: int | None = None  # for its pages; None if the sample cannot be read
    is_sampled: bool = False
    size: int = 0
    columns: list[str] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)
    result: dict[str, Any] | None = None
    path: list[Stop] = field(default_factory=list)
    held_back: list[str] = field(default_factory=list)  # the jobs and remote tables that were left alone
    mistakes: list[Mistake] = field(default_factory=list)
    problem: str | None = None  # why the rows could not be judged


class _NotingFailures(Barrier):
    """Learns which rows fail a check that only flags or counts: no output names all of those."""

    def __init__(self, router: Router) -> None:
        self._checks = [check for check in router.plan.checks if check.failed != check.rejects]
        self._forgiven = pl.col(router.forgiven) if router.forgiven else pl.lit(False)
        self.found: list[pl.DataFrame] = []

    def flow(self, blocks: Iterator[Rows], run: RunState) -> Iterator[Rows]:
        ids = [pl.when(check.failed).then(pl.lit(check.id)) for check in self._checks]
        for rows in blocks:
            if ids:
                noted = pl.concat_str(ids, separator=";", ignore_nulls=True)
                counted = rows.frame.select(position=pl.col(POSITION).cast(pl.Int64), noted=noted, gone=self._forgiven)
                self.found.append(counted.filter(pl.col("noted") != "", ~pl.col("gone")).drop("gone"))
            yield rows


class _NotingCells(PlanCache):
    """Learns which cells each check reads, so that only the rows in view need marking, not every reject."""

    def __init__(self) -> None:
        super().__init__()
        self.cells_read: dict[str, list[str]] = {}
        self.noted: list[pl.DataFrame] = []

    def router(self, sources: Sequence[Source], wanted: Wanted, tables: Tables) -> Router:
        router = copy.copy(super().router(sources, wanted, tables))
        noting = _NotingFailures(router)
        router.stages, self.noted = [*router.stages, noting], noting.found
        names = {value.slot: aside_name(name) for name, value in router.plan.arrived.items()}
        for check in router.plan.checks:
            self.cells_read[check.id] = [names[source] for source in check.sources if source in names]
        return router


class Previews:
    def __init__(self) -> None:
        self._samples, self._lock, self._keys = Samples(), threading.Lock(), count(1)
        self._grids: dict[int, Grid] = {}

    def grid(self, key: int) -> Grid:
        if grid := self._grids.get(key):
            return grid
        raise UsageError("this preview is out of date; reload the page")

    def preview(self, draft: Draft, table: str | None, item: Input, *, reaches_out: bool) -> Preview:
        preview, read, grid = Preview(), Read(), None
        with self._lock:
            try:
                contract, remote = draft.contract(table)
                read = contract.read
                grid = self._judge(contract, None if reaches_out else remote, draft, item, preview)
            except ContractError as error:
                preview.mistakes = error.mistakes
            except RowgateError as error:
                preview.problem = str(error)
            if grid is None:
                with suppress(DataError):  # the problem says so already, or will once the mistakes are mended
                    start = self._samples.start_of(item, Wanted(read))
                    preview.is_sampled = not start.is_whole
                    grid = Grid(start)
            if grid is not None:
                preview.key, preview.columns, preview.types = next(self._keys), grid.columns, grid.types
                self._grids = dict([*self._grids.items(), (preview.key, grid)][-_GRIDS_KEPT:])
        preview.size = item.path.stat().st_size if item.path else 0
        return preview

    def _judge(
        self, whole: Contract, remote: set[KeyPath] | None, draft: Draft, item: Input, preview: Preview
    ) -> Grid | None:
        opened: list[Start] = []

        def open_start(wanted: Wanted) -> Start:
            opened.append(self._samples.start_of(item, wanted))
            return opened[-1]

        plans = _NotingCells()
        caught = {role: InMemory() for role in ("valid", "rejected", "dropped")}
        request = Request(
            # Random fills are seeded by the content, and a digest of it would read all of a large file.
            inputs=[replace(item, open=open_start, digest=lambda: item.name.encode())],
            valid=caught["valid"],
            rejected=caught["rejected"],
            dropped=caught["dropped"],
            variables=draft.variables,
            is_recorded=False,
        )
        with tempfile.TemporaryDirectory(prefix="rowgate-preview-") as home:
            changes = {} if remote is None else _kept_local(whole, remote, preview.held_back)
            contract = replace(whole, home=home, **changes)
            with prepare(contract.terms, contract.origin, plans, request) as pending:
                result = pending.result
        preview.result = result.to_dict()
        if wrong := [check for check in result.checks if check.kind == "schema" and check.level == "error"]:
            preview.problem = "\n".join(check.example or "" for check in wrong)
            return None
        start = opened[-1]
        frames = {role: rows.frame() for role, rows in caught.items()}
        past_jobs = {check.id: [check.column] for check in result.checks if check.column}
        grid = Grid(start, Judged(frames, result.checks, past_jobs | plans.cells_read, plans.noted))
        preview.is_sampled, preview.path = not start.is_whole, _path(whole, len(contract.steps), grid, result)
        return grid


def _kept_local(contract: Contract, remote: set[KeyPath], held_back: list[str]) -> dict[str, Any]:
    """The contract's keys up to the first step that runs a job or needs a remote table."""
    far = {path[1] for path in remote if path[0] == "tables"}
    waiting = {index for index, table in tables_named(contract) if table in far}
    waiting |= {index for index, step in enumerate(contract.steps) if isinstance(step, Job)}
    held_back += [step_id(index, contract.steps[index]) for index in sorted(waiting)]
    like = contract.like
    if like and (("like",) in remote or (isinstance(like.table, str) and like.table in far)):
        held_back.append("the template")
        like = None
    tables = {name: table for name, table in contract.tables.items() if name not in far}
    return {"steps": contract.steps[: min(waiting, default=None)], "tables": tables, "like": like}


def _path(contract: Contract, previewed: int, grid: Grid, result: Result) -> list[Stop]:
    steps = [Stop(step_id(index, step), step.kind, index) for index, step in enumerate(contract.steps)]
    reading, schema = Stop("Read", "malformed"), Stop("JSON Schema", "json_schema")
    columns, unique = Stop("Columns", "columns"), Stop("Unique", "unique")
    stops = {check.id: unique for check in result.checks if check.kind == "unique"}
    stops |= {"malformed": reading, "json_schema": schema} | {stop.name: stop for stop in steps}
    firsts = grid.outcomes.filter(pl.col("at").is_not_null())
    firsts = firsts.group_by("state", pl.col("rules").str.extract("^([^;]*)")).len()
    for state, rule, rows in firsts.iter_rows():
        vars(stops.get(rule, columns))[state] += rows
    has_unique = any(column.rule("unique") for column in contract.columns.values())
    path = [reading, *[schema] * bool(contract.json_schema), columns, *steps, *[unique] * has_unique]
    # A job's rows are matched with its input by number alone, so what the jobs lost or added counts at the last one.
    jobs = [stop for stop in steps[:previewed] if isinstance(contract.steps[stop.step or 0], Job)]
    if jobs:
        jobs[-1].dropped += result.rows.dropped - sum(stop.dropped for stop in path)
    rows = result.rows.read
    for stop in path:
        if stop.step is None or stop.step < previewed:
            rows += result.rows.added * (bool(jobs) and stop is jobs[-1]) - stop.rejected - stop.dropped
            stop.passed = rows
    return path
