"""How each barrier is spread over executors. Only the slots that it reads are shuffled, to its own code."""

from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl
from pyspark.sql import DataFrame

from rowgate.contract.differences import Comparison
from rowgate.engine.across import IN_MEMORY, ByPartition, Measuring, OverAll
from rowgate.engine.claims import Claims
from rowgate.engine.plan import Compute
from rowgate.engine.rows import FILE, LINE, Barrier, InOrder, Rows, RowStage, RunState
from rowgate.errors import UsageError
from rowgate.io.spill import Spill

PART, ROW = "of_part", "of_row"  # where an answer must go back to
_NEVER = "never"


class Crossing:
    by: Sequence[str] = ()  # rows that agree in these slots meet in one task; with none, all rows do
    least_lanes = 1

    def ask(self, frame: pl.DataFrame) -> pl.DataFrame:
        """What is shuffled of a part."""
        raise NotImplementedError

    def joined(self, asked: DataFrame, lanes: int, run: RunState) -> DataFrame:
        """The parcels, with any others that must meet them."""
        return asked


class PerRow(Crossing):
    """Gives rows new slots. A row that gets no answer has nulls there."""

    def answer(self, asked: Iterator[pl.DataFrame], run: RunState) -> Iterator[pl.DataFrame]:
        """From one task's rows, in order, to their PART, ROW and new slots."""
        raise NotImplementedError

    def blank(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The new slots, with no row."""
        raise NotImplementedError

    def fill(self, frame: pl.DataFrame, answers: Sequence[pl.DataFrame]) -> pl.DataFrame:
        if not answers:
            return frame.hstack(self.blank(frame).clear(frame.height))
        answer = pl.concat(answers, rechunk=True)
        nowhere = pl.Series(dtype=pl.UInt32).clear(frame.height)
        places = nowhere.scatter(answer[ROW], pl.int_range(answer.height, dtype=pl.UInt32, eager=True))
        return frame.hstack([column.gather(places) for column in answer.drop(ROW)])


class Whole(Crossing):
    """One task boils all rows down to a summary, which the driver acts on."""

    holds_rows = False  # the stages after it need what it finds

    def summary(self, asked: Iterator[pl.DataFrame], run: RunState) -> Any:
        raise NotImplementedError

    def conclude(self, summary: Any, run: RunState) -> list[RowStage]:
        """Gives the stages that take its place."""
        raise NotImplementedError


def crossings_of(stage: RowStage | Barrier | Crossing) -> list[RowStage | Crossing]:
    match stage:
        case InOrder():
            return []
        case ByPartition():
            return [_Partitioned(stage)]
        case Claims(keys=(key,)):
            return [_Claiming(stage, (key.text,), pl.col(key.text).is_not_null())]
        case Claims():
            return _contests(stage)
        case OverAll() | Measuring():
            return [_Reducing(stage)]
        case Comparison():
            return [_Comparing(stage)]
        case Barrier():
            raise UsageError(f"{type(stage).__name__} cannot run on Spark; leave out the engine")
    return [stage]


def _contests(claims: Claims) -> list[RowStage | Crossing]:
    """A row gets all of its keys or none, which chains keys together. So all rows that share any key meet."""
    stages: list[RowStage | Crossing] = []
    for key in claims.keys:
        absent, shared = f"{key.holder}_absent", f"{key.holder}_shared"
        barrier = ByPartition((key.text,), (key.text,), absent, partial(_shared, key.text, shared))
        stages += [Compute([[pl.col(key.text).is_null().alias(absent)]]), _Partitioned(barrier)]
    return [*stages, _Claiming(claims, (), pl.any_horizontal(f"{key.holder}_shared" for key in claims.keys))]


def _shared(key: str, slot: str, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(pl.when(pl.col(key).is_duplicated()).then(True).alias(slot))


def _through(barrier: Barrier, asked: Iterator[pl.DataFrame], read: set[str], run: RunState) -> Iterator[pl.DataFrame]:
    for rows in barrier.flow(map(Rows, asked), run):
        new = [slot for slot in rows.frame.columns if slot not in {*read, PART, ROW}]
        yield rows.frame.select(PART, ROW, *new).filter(pl.any_horizontal(pl.col(new).is_not_null()))


class _Partitioned(PerRow):
    def __init__(self, barrier: ByPartition) -> None:
        self._barrier, self.by = barrier, barrier.partition

    def ask(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.select(ROW, *self._barrier.reads).filter(~frame[self._barrier.left_out])

    def answer(self, asked: Iterator[pl.DataFrame], run: RunState) -> Iterator[pl.DataFrame]:
        frames = (frame.with_columns(pl.lit(False).alias(_NEVER)) for frame in asked)
        return _through(replace(self._barrier, left_out=_NEVER), frames, {*self._barrier.reads, _NEVER}, run)

    def blank(self, frame: pl.DataFrame) -> pl.DataFrame:
        return self._barrier.compute(frame.select(self._barrier.reads).clear())


class _Claiming(PerRow):
    def __init__(self, claims: Claims, by: Sequence[str], takes_part: pl.Expr) -> None:
        self.claims, self.by, self.takes_part = claims, by, takes_part
        self._reads = list(dict.fromkeys([FILE, LINE, *(key.text for key in claims.keys)]))

    def ask(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.lazy().filter(self.takes_part).select(ROW, *self._reads).collect()

    def answer(self, asked: Iterator[pl.DataFrame], run: RunState) -> Iterator[pl.DataFrame]:
        return _through(self.claims, asked, set(self._reads), run)

    def blank(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame(schema={key.holder: pl.Int64 for key in self.claims.keys})


class _Reducing(Whole):
    def __init__(self, barrier: OverAll | Measuring) -> None:
        self._barrier, self._reduction, self.holds_rows = barrier, barrier.reduction, isinstance(barrier, OverAll)

    def __getstate__(self) -> dict[str, Any]:
        return {"_reduction": self._reduction}  # the verdict is the driver's

    def ask(self, frame: pl.DataFrame) -> pl.DataFrame:
        return self._reduction.inputs(frame)

    def summary(self, asked: Iterator[pl.DataFrame], run: RunState) -> pl.DataFrame:
        with Spill(IN_MEMORY) as inputs:
            for frame in asked:
                inputs.append(frame.drop(PART))
            return self._reduction.over(inputs)

    def conclude(self, summary: pl.DataFrame, run: RunState) -> list[RowStage]:
        if isinstance(self._barrier, OverAll):
            return [partial(_repeated, summary)]
        run.findings.append(self._barrier.judge(summary, run))
        return []


def _repeated(figures: pl.DataFrame, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.hstack([figure.new_from_index(0, frame.height) for figure in figures])


@dataclass
class _Comparing(Whole):
    comparison: Comparison

    def ask(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Values travel only for the row where each difference first shows."""
        faults, keys = self.comparison.faults, self.comparison.keys_slot
        masks = sorted({fault.mask for fault in faults})
        quoted = {slot for fault in faults for slot in fault.example.meta.root_names()}
        sparse = sorted({LINE, *quoted, keys or LINE}.difference(masks))
        is_first = pl.any_horizontal(pl.col(ROW) == 0, *(pl.col(ROW) == pl.col(mask).arg_max() for mask in masks))
        return frame.select(FILE, *masks, *(pl.when(is_first).then(slot) for slot in sparse))

    def summary(self, asked: Iterator[pl.DataFrame], run: RunState) -> Any:
        parts = (Rows(part) for frame in asked for part in frame.partition_by(PART))
        for _ in self.comparison.flow(parts, run):
            pass
        return run.findings

    def conclude(self, summary: Any, run: RunState) -> list[RowStage]:
        run.findings += summary
        return []
