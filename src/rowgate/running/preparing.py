"""A run's first half: finding what is new in its inputs, judging it and staging the rows."""

import datetime as dt
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import replace
from pathlib import Path

import polars as pl

from rowgate.contract.compile import read_by_steps
from rowgate.contract.document import Origin
from rowgate.contract.model import Terms
from rowgate.engine.limits import limit_mistake
from rowgate.engine.plan import Surroundings
from rowgate.engine.rows import RunState
from rowgate.errors import ContractError, DataError, SurroundingsError, UsageError
from rowgate.io.block import ColumnsGrew, Source, Wanted
from rowgate.io.formats import format_of
from rowgate.io.places.place import Destination, Input
from rowgate.ledger.home import Home
from rowgate.ledger.runs import Command, Run, moment_of
from rowgate.result import CheckResult, Counts, Result
from rowgate.running.judging import Judging
from rowgate.running.keeping import Keeping
from rowgate.running.opening import find_inputs, wanted_by
from rowgate.running.outputs import Outputs, find_destinations, refuse_overlap
from rowgate.running.pending import Pending, os_errors_explained
from rowgate.running.plans import PlanCache
from rowgate.running.request import Progress, Request
from rowgate.running.tables import Tables
lazy from rowgate.running.replay import Replay


@contextmanager
def prepare(terms: Terms, origin: Origin, plans: PlanCache, request: Request) -> Iterator[Pending]:
    """Whatever has not been published when this ends is thrown away."""
    began, now = time.monotonic(), request.as_of or dt.datetime.now(dt.UTC)
    if request.fail_above is not None and (message := limit_mistake(request.fail_above)):
        raise UsageError(f"--fail-above: {message}")
    run = RunState(request.run_id or new_run_id(now), now)
    variables = {"run_id": run.id, "date": f"{now:%Y-%m-%d}", **request.variables}
    result = Result(run.id, name_of(terms, origin), started=f"{now:%Y-%m-%dT%H:%M:%SZ}")
    command: Command = "replay" if request.is_replay else "run" if request.routes else "check"
    home = Home.find(terms.home, origin.folder, variables)
    keeping = Keeping(
        terms, origin, request, Run(result, command, moment=moment_of(now), is_forced=request.force), home
    )
    run.earlier = result.earlier = keeping.earlier
    if request.progress:
        request.progress(Progress("opening", 0.0, 0))
    with os_errors_explained(), ExitStack() as stack:
        tables = Tables(terms, origin, request.tables, variables, run, stack)
        pending = Pending(result, Judging(request, tables, Outputs({}, run.id, stack), keeping, stack), began)
        try:
            _open_and_judge(pending, plans)
        except DataError as error:
            result.rows, result.samples = Counts(), []
            result.checks = [CheckResult("schema", "error", kind="schema", figure="failed", example=str(error))]
        result.notes = list(dict.fromkeys([*result.notes, *run.notes]))
        if keeping.memory and result.status == "failed":
            keeping.memory.forget()
        yield pending


def new_run_id(now: dt.datetime) -> str:
    return f"{now:%Y%m%d-%H%M%S}-{os.urandom(4).hex()}"


def name_of(terms: Terms, origin: Origin) -> str:
    return terms.name or (Path(origin.file).stem if origin.file else "contract")


def _open_and_judge(pending: Pending, plans: PlanCache) -> None:
    idle, result = pending.judging, pending.result
    request, keeping, variables = idle.request, idle.keeping, idle.tables.variables
    try:
        inputs = find_inputs(request.inputs, variables, idle.stack)
    except SurroundingsError:
        if not (request.run_id and request.valid):
            raise
        keeping.begin(find_destinations(request, variables, []), idle.stack)
        if (earlier := keeping.retried_without_input()) is None:
            raise
        pending.result, pending.is_retry = earlier, True
        return
    result.inputs = [item.name for item in inputs]
    destinations = find_destinations(request, variables, inputs)
    refuse_overlap(destinations, inputs)
    keeping.begin(destinations, idle.stack)
    if earlier := keeping.retried(inputs):
        pending.result, pending.is_retry = earlier, True
    elif inputs := keeping.new_deliveries(inputs):
        result.inputs = [item.name for item in inputs]
        idle.tables.run.memory = keeping.memory
        pending.judging = _judge(idle, plans, inputs, destinations, result)
    else:
        result.skipped = True


def _judge(
    idle: Judging, plans: PlanCache, inputs: Sequence[Input], destinations: dict[str, Destination], result: Result
) -> Judging:
    tables, run = idle.tables, idle.tables.run
    wanted = _wanted(idle, destinations)
    if idle.request.is_replay:
        idle.replay = Replay(idle.request, tables, idle.keeping, inputs, destinations["valid"])
        inputs = [idle.replay.input]
    inputs = idle.keeping.let_resume(inputs, idle.replay.first_token if idle.replay else None)
    sought = wanted if idle.replay else _header_sought(wanted, inputs, tables)
    sources = [item.open(sought) for item in inputs]
    if wanted.whole_records and not all(source.is_json for source in sources):
        wanted = replace(wanted, whole_records=False)
        sources = [
            item.open(wanted) if source.is_json else source for item, source in zip(inputs, sources, strict=True)
        ]
    while True:
        try:
            router = idle.replay.router(sources, wanted) if idle.replay else plans.router(sources, wanted, tables)
        except ContractError:  # a key that a step names may first appear far down
            has_grown = sum(source.find_more_columns() for source in sources)
            # A stream rehearses with an empty batch, to learn which keys every batch must have.
            if not (has_grown or (not idle.request.is_batch and _assume_keys(sources, tables))):
                raise
            continue
        refuse_overlap(destinations, tables.opened)
        with ExitStack() as attempt:
            judging = replace(idle, outputs=Outputs(destinations, run.id, attempt), stack=attempt)
            try:
                judging.judge(router, inputs, sources, wanted, result)
            except ColumnsGrew:
                run.findings.clear()
                continue
            idle.stack.enter_context(attempt.pop_all())
            result.notes[:0] = [note for source in sources for note in source.notes]
            return judging


def _wanted(judging: Judging, destinations: dict[str, Destination]) -> Wanted:
    terms = judging.tables.terms
    valid = destinations.get("valid")
    reshapes = terms.columns or terms.steps or terms.read.null_values or terms.extra != "keep"
    whole_records = not reshapes and (valid is None or valid.copies == "json")
    wanted = wanted_by(terms, judging.tables.origin.folder)
    return replace(wanted, block_bytes=judging.request.block_bytes, whole_records=whole_records)


def _assume_keys(sources: Sequence[Source], tables: Tables) -> bool:
    """JSON with no record has no header either, so it lacks no key that a step names. Tells whether that added any."""
    if not all(source.is_json and not any(len(read().lines) for read in source.blocks()) for source in sources):
        return False
    first, known = sources[0], len(sources[0].columns)
    first.columns |= dict.fromkeys(_read_by_steps(tables), pl.String())
    return len(first.columns) > known


def _read_by_steps(tables: Tables) -> list[str]:
    return read_by_steps(tables.terms, Surroundings(tables.origin.folder, [*tables.terms.tables, *tables.given]))


def _header_sought(wanted: Wanted, inputs: Sequence[Input], tables: Tables) -> Wanted:
    """A sheet's header is also known by a template's names, or else by those that the steps read."""
    terms = tables.terms
    if not all((terms.read.format or format_of(item.suffix)) in ("csv", "excel") for item in inputs):
        return wanted
    if terms.like:
        return replace(wanted, columns={name: (name,) for name in tables.template()} | dict(wanted.columns))
    if terms.steps and not terms.columns and terms.read.header:
        names = _read_by_steps(tables)
        return replace(wanted, columns={name: (name,) for name in names}, optional=frozenset(names))
    return wanted
