"""`lookup`, `exists` and `absent` against a table that no one machine holds: its rows meet our keys in the shuffle."""

import datetime as dt
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from copy import replace
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import polars as pl
from pyspark.sql import DataFrame

from rowgate.contract.document import Origin
from rowgate.contract.model import Terms
from rowgate.engine.arrival import Arrival
from rowgate.engine.plan import Compute, Plan, Surroundings, Table
from rowgate.engine.rows import RunState
from rowgate.expressions import names_in
from rowgate.running.tables import Tables
from rowgate.spark.crossings import PART, ROW, PerRow
from rowgate.spark.shipping import Parcel, about, kept, report, reports, spread, unpacked
from rowgate.spark.tasks import in_lanes
from rowgate.steps.lookup import DISAGREES, Gather, Taking, one_per_key
from rowgate.steps.matching import FindRow, Match, pairs
from rowgate.steps.membership import FEW_KEYS
from rowgate.steps.step import Step

_THEIRS = "theirs"
_AHEAD = 1 << 62  # taken off the table's part numbers, so that its rows reach a task before ours


@dataclass(frozen=True)
class SpreadTable:
    parcels: DataFrame  # of its typed rows
    tasks: int
    blank: pl.DataFrame
    typed: Plan


def match_of(step: Step) -> Match | None:
    match = getattr(step, step.kind, None)
    return match if isinstance(match, Match) else None


@dataclass(frozen=True)
class Joined(Step):
    """Compiles a step as usual, against a stand-in for its table, and then replaces the stages that read that."""

    step: Step = field(kw_only=True)
    table: SpreadTable = field(kw_only=True)

    def compile(self, plan: Plan, default_id: str) -> None:
        match, around, first, noted = match_of(self.step), plan.surroundings, len(plan.stages()), len(plan.notes)
        assert match is not None
        table = self.table
        ours = Plan(Arrival(), around, columns=match.ours(plan), marks=table.typed.marks)
        stand_in: Any = (_TakingStandIn if isinstance(match, Taking) else _MatchStandIn)(**vars(match))
        plan.surroundings = _holding(match.table, table.blank, table.typed)
        try:
            replace(self.step, **{self.step.kind: stand_in}).compile(plan, default_id)
        finally:
            plan.surroundings = around
        if_empty, plan.notes[noted:] = plan.notes[noted:], []
        stages = plan.stages()
        find = next(stage for stage in stages[first:] if isinstance(stage, FindRow))
        gathers = [stage for stage in stages[first:] if isinstance(stage, Gather)]
        joining = _Joining(match, ours, table, find, [gather.table.columns for gather in gathers], if_empty)
        swaps: dict[int, Any] = {id(find): joining} | {id(gather): _gathered(gather) for gather in gathers}
        stages[first:] = [swaps.get(id(stage), stage) for stage in stages[first:]]


def _gathered(gather: Gather) -> Compute:
    found = pl.when(pl.col(gather.row).is_not_null())
    return Compute([[found.then(f"{slot}_found").alias(slot) for slot in gather.table.columns]])


def columns_needed(match: Match) -> list[str]:
    texts, taken = [match.where], {}
    if isinstance(match, Taking):
        texts, taken = [*texts, match.order_by], pairs(match.take)
    return [*pairs(match.by).values(), *taken.values(), *(name for text in texts if text for name in names_in(text))]


@dataclass
class _AtHand(Tables):
    """A table whose rows have been read and typed already."""

    typed: Plan = field(kw_only=True)

    def read(self, name: str, needed: Sequence[str], runner: object = None) -> tuple[pl.DataFrame, None, Plan]:
        return self.given[name], None, self.typed


def _holding(name: str, rows: pl.DataFrame, typed: Plan, run: RunState | None = None) -> Surroundings:
    run = run or RunState("", dt.datetime.now(dt.UTC))
    return _AtHand(Terms(), Origin(), {name: rows}, {}, run, ExitStack(), typed=typed).surroundings()


def _found(matches: tuple[Table, list[str]] | None) -> tuple[Table, list[str]]:
    assert matches is not None  # only a draft has no table
    return matches


class _MatchStandIn(Match):
    def theirs(self, plan: Plan, also: Iterable[str] = ()) -> tuple[Table, list[str]] | None:
        """Too many keys to be written into an expression."""
        table, keys = _found(super().theirs(plan, also))
        return Table(pl.DataFrame(dict.fromkeys(keys, range(FEW_KEYS + 1))), table.plan), keys


class _TakingStandIn(Taking):
    def candidates(self, plan: Plan) -> tuple[Table, list[str]] | None:
        """Two matches that disagree."""
        table, keys = _found(super().candidates(plan))
        taken = (table.plan.column(name) for name in pairs(self.take).values())
        columns = {key: pl.Series([0, 0]) for key in keys} | {value.slot: _unequal(value.dtype) for value in taken}
        return Table(pl.DataFrame(columns), table.plan), keys


def _unequal(dtype: pl.DataType) -> pl.Series:
    if isinstance(dtype, pl.Struct):
        return pl.Series([None, dict.fromkeys(dtype.to_schema())], dtype=dtype)
    if dtype.is_nested():
        return pl.Series([None, [None] * getattr(dtype, "size", 0)], dtype=dtype)
    return pl.Series([0, 1])


class _Joining(PerRow):
    def __init__(
        self, match: Match, ours: Plan, table: SpreadTable, find: FindRow, slots: list[list[str]], if_empty: list[str]
    ) -> None:
        """`slots`: of whether matches disagree, where that is asked, and then of the columns taken."""
        self._match, self._ours, self._table, self._if_empty = match, ours, table, if_empty
        self._key_slots, self._row, self._slots = find.ours, find.slot, list(chain(*slots))
        self._marks_disagreement = len(slots) > 1
        self.by, self.least_lanes = [f"key{number}" for number in range(len(find.ours))], table.tasks
        names = {table.typed.name_of(name) for name in columns_needed(match)}
        self._blank = pl.DataFrame([column for column in table.blank if column.name in names])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_table"}

    def ask(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.select(ROW, **dict(zip(self.by, self._key_slots, strict=True))).drop_nulls()

    def joined(self, asked: DataFrame, lanes: int, run: RunState) -> DataFrame:
        theirs = kept(spread(self._table.parcels, partial(self._table_in_lanes, lanes, RunState(run.id, run.now))))
        found, counts = reports(theirs).values(), Counter[str]()
        for note in (note for _, notes in found for note in notes if note not in self._if_empty):
            count, _, words = note.partition(" ")
            counts[words] += int(count.replace(",", ""))
        run.notes += [] if any(height for height, _ in found) or counts else self._if_empty
        run.notes += [f"{count:,} {words}" for words, count in counts.items()]
        return asked.union(about(theirs, _THEIRS))

    def answer(self, asked: Iterator[pl.DataFrame], run: RunState) -> Iterator[pl.DataFrame]:
        theirs, stages = [], None
        for frame in asked:
            if frame[PART][0] < 0:
                theirs.append(frame.drop(PART, *self.by))
                continue
            stages = stages or self._stages(pl.concat(theirs) if theirs else None, run)
            find, gather = stages
            yield gather(find(frame).drop_nulls(self._row)).drop(self.by)
        if stages is None and theirs:
            self._stages(pl.concat(theirs), run)  # a fault in the table fails the run, even where no key meets it

    def blank(self, frame: pl.DataFrame) -> pl.DataFrame:
        _, gather = self._stages(None, RunState("", dt.datetime.now(dt.UTC)))
        return gather(pl.DataFrame(schema={self._row: pl.UInt32}))

    def _against(self, rows: pl.DataFrame, run: RunState) -> Plan:
        return replace(self._ours, surroundings=_holding(self._match.table, rows, self._ours, run), notes=[])

    def _table_in_lanes(self, lanes: int, run: RunState, rows: Iterator[dict[str, Any]]) -> Iterator[Parcel]:
        for row in rows:
            plan = self._against(unpacked(row["data"]), run)
            table, keys = _found(self._match.theirs(plan))
            needed = table.frame.select(*keys, *(table.plan.columns[name].slot for name in self._blank.columns))
            yield from in_lanes(needed, keys, row["part"] - _AHEAD, _THEIRS, lanes)
            yield report(row["part"], (needed.height, plan.notes))

    def _stages(self, rows: pl.DataFrame | None, run: RunState) -> tuple[FindRow, Gather]:
        """Those of the step itself, over the rows of the table that came to this task."""
        if rows is not None:
            rows.columns = self._blank.columns
        match, plan = self._match, self._against(self._blank if rows is None else rows, run)
        table, keys = _found(match.candidates(plan) if isinstance(match, Taking) else match.theirs(plan))
        taken = [table.plan.column(name) for name in pairs(match.take).values()] if isinstance(match, Taking) else []
        firsts = one_per_key(table.frame, keys, taken if self._marks_disagreement else []).rechunk()
        own = [DISAGREES] * self._marks_disagreement + [value.slot for value in taken]
        columns = [firsts[source].alias(f"{slot}_found") for source, slot in zip(own, self._slots, strict=True)]
        return FindRow(firsts.select(keys), self.by, self._row), Gather(pl.DataFrame(columns), self._row)
