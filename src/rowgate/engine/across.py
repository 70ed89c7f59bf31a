"""The barriers that need the whole input. Each states what it reads and a pure function of that.

`flow` runs the function on one machine, spilling to disk; another engine can run it in its own way.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate

import msgspec
import polars as pl

from rowgate.engine.rows import Barrier, Rows, RunState
from rowgate.io.spill import Spill
from rowgate.result import CheckResult

# What one spill may keep in memory, and about how much a barrier works on at a time.
IN_MEMORY = 32 << 20
_ROW, _BUCKET = "row", "bucket"


class ByPartition(Barrier, msgspec.Struct, frozen=True):
    """Fills slots from the rows that share a key. With no `partition`, all rows do."""

    reads: tuple[str, ...]  # the partition's slots among them
    partition: tuple[str, ...]
    left_out: str  # mask of the rows that take no part; their new slots are null
    # From the `reads` of whole partitions, in POSITION order, to the new slots, row for row. The frame may be empty.
    compute: Callable[[pl.DataFrame], pl.DataFrame]

    def flow(self, blocks: Iterator[Rows], run: RunState) -> Iterator[Rows]:
        with ExitStack() as stack:
            waiting, stretches = _Waiting(stack), stack.enter_context(Spill(IN_MEMORY))
            heights: list[list[int]] = []  # of each stretch's blocks
            for frames in _stretches(rows.frame.select(*self.reads, self.left_out) for rows in waiting.keep(blocks)):
                heights.append([frame.height for frame in frames])
                stretches.append(pl.concat(frames).with_row_index(_ROW).remove(self.left_out).drop(self.left_out))
            if not heights:
                return
            answers = self._answers(stretches, stack)
            per_block = (part for both in zip(answers, heights, strict=True) for part in _in_row_order(*both))
            for rows, new in zip(waiting, per_block, strict=True):
                yield Rows(rows.frame.hstack(new), rows.progress)

    def _answers(self, stretches: Spill, stack: ExitStack) -> Iterator[pl.DataFrame]:
        """Each stretch's new slots, beside their row numbers. Only one bucket of partitions is in memory at a time."""
        buckets = stretches.size // IN_MEMORY + 1 if self.partition else 1
        pieces = stretches if buckets == 1 else stack.enter_context(Spill())
        if buckets > 1:
            for stretch in stretches:
                bucket_of = (stretch.select(self.partition).hash_rows() % buckets).alias(_BUCKET)
                split = stretch.hstack([bucket_of]).partition_by(_BUCKET, as_dict=True, include_key=False)
                for bucket in range(buckets):
                    pieces.append(split.get((bucket,), stretch.clear()))
        answers = stack.enter_context(Spill(IN_MEMORY))
        for bucket in range(buckets):
            parts = [pieces[number] for number in range(bucket, len(pieces), buckets)]
            frame = pl.concat(parts)
            answer = self.compute(frame.drop(_ROW)).hstack([frame[_ROW]])
            for part in _cut(answer, [part.height for part in parts]):
                answers.append(part)
        for first in range(len(stretches)):
            yield pl.concat(answers[number] for number in range(first, len(answers), len(stretches)))


class Reduction(msgspec.Struct, frozen=True):
    """From all the rows that take part to a few."""

    reads: pl.Schema
    left_out: str  # mask of the rows that take no part
    reduce: Callable[[pl.LazyFrame], pl.LazyFrame]

    def inputs(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.select(*self.reads, self.left_out).remove(self.left_out).select(self.reads.names())

    def over(self, inputs: Spill) -> pl.DataFrame:
        query = self.reduce(inputs.scan(self.reads))
        return query.collect(engine="in-memory" if inputs.size < IN_MEMORY else "streaming")


class OverAll(Barrier, msgspec.Struct, frozen=True):
    """Gives every row the one row of a reduction."""

    reduction: Reduction

    def flow(self, blocks: Iterator[Rows], run: RunState) -> Iterator[Rows]:
        with ExitStack() as stack:
            waiting, inputs = _Waiting(stack), stack.enter_context(Spill(IN_MEMORY))
            for rows in waiting.keep(blocks):
                inputs.append(self.reduction.inputs(rows.frame))
            figures = self.reduction.over(inputs)
            for rows in waiting:
                repeated = [figure.new_from_index(0, rows.frame.height) for figure in figures]
                yield Rows(rows.frame.hstack(repeated), rows.progress)


class Measuring(Barrier, msgspec.Struct, frozen=True):
    """Judges the table as a whole. Rows pass at once, since none of them waits for the verdict."""

    keeps_pace = True
    reduction: Reduction
    judge: Callable[[pl.DataFrame, RunState], CheckResult]

    def flow(self, blocks: Iterator[Rows], run: RunState) -> Iterator[Rows]:
        with Spill(IN_MEMORY) as inputs:
            for rows in blocks:
                inputs.append(self.reduction.inputs(rows.frame))
                yield rows
            run.findings.append(self.judge(self.reduction.over(inputs), run))


class _Waiting:
    """Blocks that cannot go on until the last one has been seen."""

    def __init__(self, stack: ExitStack) -> None:
        self._frames = stack.enter_context(Spill(IN_MEMORY))
        self._progress: list[float] = []

    def keep(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        for rows in blocks:
            self._frames.append(rows.frame)
            self._progress.append(rows.progress)
            yield rows

    def __iter__(self) -> Iterator[Rows]:
        return map(Rows, self._frames, self._progress, strict=False)


def _stretches(frames: Iterable[pl.DataFrame]) -> Iterator[list[pl.DataFrame]]:
    """Consecutive frames, enough of them together that their pieces are not tiny."""
    stretch, size = [], 0.0
    for frame in frames:
        stretch.append(frame)
        size += frame.estimated_size()
        if size >= IN_MEMORY / 2:
            yield stretch
            stretch, size = [], 0.0
    if stretch:
        yield stretch


def _in_row_order(answer: pl.DataFrame, heights: Sequence[int]) -> Iterator[pl.DataFrame]:
    nowhere = pl.Series(dtype=pl.UInt32).clear(sum(heights))
    places = nowhere.scatter(answer[_ROW], pl.int_range(answer.height, dtype=pl.UInt32, eager=True))
    return _cut(pl.DataFrame([column.gather(places) for column in answer.drop(_ROW)]), heights)


def _cut(frame: pl.DataFrame, heights: Sequence[int]) -> Iterator[pl.DataFrame]:
    return map(frame.slice, accumulate(heights, initial=0), heights, strict=False)
