"""A replay: corrected rejects go through the contract again, and each passes at most once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import replace
from functools import partial
from pathlib import PurePath

import msgspec
import polars as pl

from rowgate.contract.column import Column
from rowgate.contract.compile import draft_plans, first_plan
from rowgate.contract.model import Terms
from rowgate.engine.across import ByPartition, OverAll
from rowgate.engine.arrival import arrive
from rowgate.engine.plan import Drop
from rowgate.engine.route import Router, Words
from rowgate.engine.rows import FILE, POSITION, Barrier, Rows, RunState
from rowgate.errors import SurroundingsError, UsageError
from rowgate.io import places
from rowgate.io.block import Block, Source, Wanted
from rowgate.io.places.location import Location
from rowgate.io.places.place import Destination, Input
from rowgate.io.places.tables.options import for_reading
from rowgate.ledger.replays import passed_positions, raw_digests_since, replays_of
from rowgate.ledger.runs import Run
from rowgate.running.corrected import Corrected, is_format
from rowgate.running.keeping import Keeping
from rowgate.running.published import PublishedKeys
from rowgate.running.request import Request
from rowgate.running.respelling import as_sampled, as_written
from rowgate.running.restoring import RestoredTable
from rowgate.running.tables import Tables
from rowgate.running.traces import DIGEST_BYTES
from rowgate.steps.job import Job
lazy from rowgate.running.mending import mended_records

_PASSED = "this row has passed already"
_REPEATED = "this row is in the file twice"
# Columns of the working frame: where each row was first rejected.
_FIRST = {"_id": "first_id", "_file": "first_file", "_line": "first_line"}


class Replay:
    def __init__(
        self, request: Request, tables: Tables, keeping: Keeping, inputs: Sequence[Input], valid: Destination
    ) -> None:
        if len(inputs) != 1:
            raise UsageError(f"replay takes one reject file at a time, and this is {len(inputs)}")
        self._tables, self._keeping = tables, keeping
        location = None if isinstance(request.valid, Destination) else Location.of(request.valid, tables.variables)
        self._refuse_to_replace(valid, location)
        corrected = Corrected.read(inputs[0])
        self._firsts = {
            name: self._first_run(corrected, name) for name in corrected.run_ids.unique(maintain_order=True)
        }
        if not self._firsts:
            raise UsageError(f"{corrected.name} has no row to replay")
        first = next(iter(self._firsts.values()))
        if any(_shape(other) != _shape(first) for other in self._firsts.values()):
            raise UsageError(f"{corrected.name} mixes rejects of inputs with different columns; replay them apart")
        if valid.may_refuse and len(self._firsts) > 1:  # it knows a row by its position, which two runs can share
            raise UsageError(f"{corrected.name} mixes rejects of several runs; replay them to an API one run at a time")
        self.first_token = first.token
        for run in self._firsts.values():
            tables.terms = _with_sensitive(tables.terms, run.for_replay.get("sensitive", {}))
        # An apostrophe that guards a formula in CSV stays in the cell when that is saved as a workbook.
        was_csv = is_format(PurePath(first.places.get("rejected", "")).suffix, "csv")
        is_guarded = is_format(inputs[0].suffix, "csv") or (was_csv and is_format(inputs[0].suffix, "excel"))
        self._corrected = corrected.unguarded() if is_guarded else corrected
        for run in self._firsts.values():
            self._undo_respelling(run)
        self._rows = self._trace_rows()
        self._once = _Once(self._rows, "", "")
        self.input = replace(inputs[0], open=self._open)
        assert keeping.memory is not None
        given = {valid.identity: for_reading(location)} if location and valid.keeps_rows else {}
        earlier = [run for first in self._firsts.values() for run in (first, *replays_of(keeping.history, first))]
        keeping.memory.also = PublishedKeys(earlier, given, keeping.memory.secret, tables.stack)

    @property
    def has_passed_rows(self) -> bool:
        return bool(self._rows["done"].is_not_null().any())

    @property
    def _numbers(self) -> list[str]:
        types = {name: rule.value for name, one in self._tables.terms.columns.items() if (rule := one.rule("type"))}
        return [name for name in types if types[name] in ("integer", "decimal", "float")]

    def router(self, sources: Sequence[Source], wanted: Wanted) -> Router:
        terms = self._tables.terms
        plan = first_plan(terms, arrive(sources, wanted, terms.extra), self._tables.surroundings())
        if plan.mistakes:
            raise self._tables.origin.error(plan.mistakes)
        plans = draft_plans(terms, self._tables.surroundings())[1:]
        is_in_job = any(isinstance(step, Job) and step.needs_every_row for step in terms.steps)
        if is_in_job or any(_is_window(stage) for one in (plan, *plans) for stage in one.stages()):
            raise UsageError(
                "the contract has an aggregate or a window, which would see only the corrected rows and so judge them"
                " wrongly; correct the delivery and run it whole"
            )
        self._once = _Once(self._rows, plan.any_of(plan.invalid), plan.new_slot())
        plan.then(self._once)
        why = pl.col(self._once.why)
        plan.drops.append(Drop("replay", plan.hold(why.is_not_null()), why, forgives=True))
        return _TracingRouter(plan)

    def count_as_passed(self, ids: Sequence[str]) -> None:
        self._once.passed = dict.fromkeys(ids, 0) | self._once.passed

    def positions_of(self, ids: Sequence[str]) -> list[int]:
        return [self._once.passed[name] for name in ids if name in self._once.passed]

    def resolved(self, refused: Sequence[str]) -> dict[str, list[int]]:
        """The positions that have passed, by their first run's token."""
        found: dict[str, list[int]] = {}
        for name in self._once.passed.keys() - set(refused):
            run_id, _, position = name.rpartition(":")
            found.setdefault(self._firsts[run_id].token, []).append(int(position))
        return found

    def _refuse_to_replace(self, valid: Destination, location: Location | None) -> None:
        if valid.keeps_rows or location is None or location.scheme == "-":
            return
        try:
            exists = valid.path.exists() if valid.path else places.inputs(for_reading(location), self._tables.stack)
        except SurroundingsError:
            exists = False
        if exists:
            raise UsageError(
                f"{valid.name} exists, and a replay never replaces a file or a table; name a new file, or append"
            )

    def _first_run(self, corrected: Corrected, run_id: str) -> Run:
        history, contract = self._keeping.history, self._keeping.run.result.contract
        own = corrected.run_ids == run_id
        where = f"{corrected.name}, line {corrected.lines.filter(own)[0]}"
        runs = history.where("id = ?", run_id)
        if not runs:
            raise UsageError(
                f"{where}: the home {history.home.folder} has no run {run_id}, so nobody knows what it published;"
                " use the home that it ran with"
            )
        files = set(corrected.column("_file").filter(own))
        # A scheduler gives one id to several tasks and attempts. Of those that fit, the newest wrote the file.
        run = max(
            runs,
            key=lambda run: (
                run.result.contract == contract,
                bool(files & set(run.result.inputs)),
                bool(run.for_replay),
            ),
        )
        if run.result.contract != contract:
            raise UsageError(f"{where}: run {run_id} was of the contract {run.result.contract}, not of {contract}")
        if run.state != "published":
            ending = "failed" if run.result.status == "failed" else f"was {run.state}"
            raise UsageError(
                f"{where}: run {run_id} {ending}, so its valid rows were never published and these rejects are only"
                " a part of what is missing; correct the delivery and run it whole"
            )
        positions = corrected.positions.filter(own)
        if run.command == "replay" or not positions.is_between(1, run.for_replay.get("rows", 0)).all():
            raise UsageError(
                f"{where}: some rows of run {run_id} are no rejects of its input. Those from past a job hold the job's"
                " values, which the contract cannot judge again: delete the rows that have no _line"
            )
        return run

    def _undo_respelling(self, first: Run) -> None:
        path, count = first.places.get("rejected", ""), 0
        is_csv = PurePath(path).suffix.lower() == ".csv"
        if is_csv and first.is_intact("rejected"):
            (item,) = places.inputs(Location(path), self._tables.stack)
            self._corrected, count = as_written(self._corrected, Corrected.read(item).unguarded())
        elif is_csv and not first.for_replay["is_json"]:  # a JSON record has its values in _raw too
            self._corrected, count = as_sampled(self._corrected, first.result, self._numbers)
        if count:
            note = f"cells that a spreadsheet has respelt, as 007 to 7, are read as they were first rejected: {count:,}"
            self._tables.run.notes.append(note)

    def _trace_rows(self) -> pl.DataFrame:
        """For each row, where it was first rejected, and why it is done with if it is."""
        corrected, history = self._corrected, self._keeping.history
        passed = [f"{name}:{at}" for name, run in self._firsts.items() for at in passed_positions(history, run)]
        ids = corrected.run_ids + ":" + corrected.positions.cast(pl.String)
        cells = pl.DataFrame([text.alias(str(number)) for number, text in enumerate(corrected.cells.values())])
        is_first = cells.select(pl.struct(pl.all()).is_first_distinct()).to_series()
        lines = corrected.column("_line").str.strip_chars().cast(pl.Int64, strict=False)
        rows = pl.DataFrame(dict(zip(_FIRST.values(), [ids, corrected.column("_file"), lines], strict=True)))
        is_passed = ids.is_in(pl.Series(passed, dtype=pl.String).implode())
        return rows.with_columns(done=pl.when(is_passed).then(pl.lit(_PASSED)).when(~is_first).then(pl.lit(_REPEATED)))

    def _open(self, wanted: Wanted) -> Source:
        corrected, shape = self._corrected, next(iter(self._firsts.values())).for_replay
        source: Source
        if shape["is_json"]:
            digests = self._raw_digests(), self._keeping.run.result.contract
            source = mended_records(corrected, shape, self._tables, digests, wanted)
        else:
            traces = [self._firsts[name].for_replay for name in corrected.run_ids]
            source = RestoredTable(corrected, traces, wanted, self._numbers)
        return _Sifted(source, dict(zip(corrected.lines, self._rows["done"], strict=True)))

    def _raw_digests(self) -> set[bytes]:
        joined = b"".join(raw_digests_since(self._keeping.history, run) for run in self._firsts.values())
        return {joined[at : at + DIGEST_BYTES] for at in range(0, len(joined), DIGEST_BYTES)}


def _with_sensitive(terms: Terms, names: Mapping[str, Sequence[str]]) -> Terms:
    """What the first run masked of its tables stays masked."""
    hidden = Column(optional=True, sensitive=True)
    tables = {name: table.knowing(dict.fromkeys(names.get(name, ()), hidden)) for name, table in terms.tables.items()}
    return replace(terms, tables=tables) if any(names.values()) else terms


def _is_window(stage: object) -> bool:
    """`unique` and `dedupe` partition rows too, and only they read which file a row is from."""
    return isinstance(stage, OverAll) or (isinstance(stage, ByPartition) and FILE not in stage.reads)


def _shape(run: Run) -> object:
    return run.for_replay["is_json"], {column["name"]: column["aside"] for column in run.for_replay["columns"]}


class _Sifted(Source):
    """Rows that are done with arrive as malformed, so that no step looks at them and they claim no key."""

    def __init__(self, source: Source, done: dict[int, str | None]) -> None:
        self._source, self._done = source, done
        self.name, self.notes = source.name, source.notes
        self.is_sheet, self.is_json, self.has_kinds = source.is_sheet, source.is_json, source.has_kinds
        self.columns = source.columns

    def blocks(self) -> Iterator[Callable[[], Block]]:
        return (partial(self._block, read) for read in self._source.blocks())

    def _block(self, read: Callable[[], Block]) -> Block:
        block = read()
        done = pl.Series([self._done[line] for line in block.lines], dtype=pl.String)
        return replace(block, problems=done if block.problems is None else done.fill_null(block.problems))


class _Once(Barrier, msgspec.Struct):
    """Of the rows that share an id, those after the first that passes are dropped."""

    rows: pl.DataFrame
    invalid: str
    why: str  # slot that it fills: why the row is dropped, or null
    passed: dict[str, int] = {}  # by id: the position in this run

    def flow(self, blocks: Iterator[Rows], run: RunState) -> Iterator[Rows]:
        for rows in blocks:
            frame, traced = rows.frame, self.rows[rows.frame[POSITION] - 1]
            why = []
            for name, done, position, invalid in zip(
                traced["first_id"], traced["done"], frame[POSITION], frame[self.invalid], strict=True
            ):
                why.append(done or (_PASSED if name in self.passed else None))
                if not (invalid or why[-1]):
                    self.passed[name] = position
            yield replace(rows, frame=frame.hstack([*traced.drop("done"), pl.Series(self.why, why, pl.String)]))


class _TracingRouter(Router):
    """A row that is set aside again keeps the id, file and line of its first run."""

    def set_aside(self, frame: pl.DataFrame, rules: Words, reasons: Words, run_id: str) -> pl.DataFrame:
        aside = super().set_aside(frame, rules, reasons, run_id)
        return aside.with_columns(frame[slot].alias(name) for name, slot in _FIRST.items())
