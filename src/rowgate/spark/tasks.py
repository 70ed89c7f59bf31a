"""What executors do: take parts through the stages, and then ask a barrier, answer it, or route the rows."""

import os
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from rowgate.engine.arrival import Arrival
from rowgate.engine.route import Router
from rowgate.engine.rows import POSITION, SEED, Rows, RowStage, RunState
from rowgate.engine.runner import explained, gathered, route
from rowgate.engine.tally import Tally
from rowgate.errors import SurroundingsError
from rowgate.io.block import Batch, Block
from rowgate.io.places.files import StagedFile
from rowgate.io.places.place import Sink
from rowgate.spark.crossings import PART, ROW, Crossing, PerRow, Whole
from rowgate.spark.shipping import Parcel, packed, report, unpacked

Row = dict[str, Any]
_ROWS_AT_ONCE = 250_000


class Ask(msgspec.Struct, frozen=True):
    topic: str
    crossing: Crossing
    lanes: int


class Fill(msgspec.Struct, frozen=True):
    topic: str  # the column that holds each part's answers
    crossing: PerRow


class Walk(msgspec.Struct, frozen=True):
    """A part's way through the plan, as far as it is known. Each pass starts again from the input."""

    read: Callable[[Row], Block]
    inputs: Mapping[int, int]
    arrival: Arrival
    run: RunState
    stages: Sequence[RowStage | Ask | Fill] = ()
    # Each part's first position and seed, once the parts have been counted.
    starts: Mapping[int, tuple[int, int | None]] = {}

    def through(self, row: Row) -> tuple[Rows, list[Parcel]]:
        part = row["part"]
        rows = self.arrival.rows(self.inputs[part], self.read(row), self.run)
        frame, asked = rows.frame, list[Parcel]()
        if not frame.height:
            return rows, asked
        numbers = np.arange(frame.height, dtype=np.uint64)
        position, seed = self.starts.get(part, (0, None))
        frame = frame.hstack(
            [
                pl.Series(ROW, numbers.astype(np.uint32)),
                pl.Series(POSITION, numbers.view(np.int64) + position),
                *([] if seed is None else [pl.Series(SEED, numbers + np.uint64(seed))]),
            ]
        )
        for stage in self.stages:
            if isinstance(stage, Ask):
                asked += in_lanes(stage.crossing.ask(frame), stage.crossing.by, part, stage.topic, stage.lanes)
            elif isinstance(stage, Fill):
                frame = stage.crossing.fill(frame, [unpacked(data) for data in row[stage.topic] or ()])
            else:
                frame = stage(frame)
        return Rows(frame, 0.0, rows.verbatim), asked


def in_lanes(frame: pl.DataFrame, by: Sequence[str], part: int, topic: str, lanes: int) -> Iterator[Parcel]:
    if lanes > 1 and frame.height:
        # The codes of categories differ from process to process.
        keys = frame.select(by).cast({pl.Categorical: pl.String})
        # Barriers bucket their rows by the same hash, so another seed keeps those buckets even.
        lane = (keys.hash_rows(1) % lanes).alias("lane")
        for (number,), rows in frame.hstack([lane]).partition_by("lane", as_dict=True, include_key=False).items():
            yield Parcel(part, topic, number, packed(rows))
    elif frame.height:
        yield Parcel(part, topic, 0, packed(frame))


def asking(walk: Walk, rows: Iterator[Row]) -> Iterator[Parcel]:
    for row in rows:
        judged, asked = walk.through(row)
        yield from asked
        yield report(row["part"], judged.frame.height)


def answering(crossing: PerRow, topic: str, run: RunState, rows: Iterator[Row]) -> Iterator[Parcel]:
    sizes: Counter[int] = Counter()
    for answers in crossing.answer(gathered_asks(rows, sizes), run):
        for (part,), answer in answers.partition_by(PART, as_dict=True, include_key=False).items():
            yield Parcel(part, topic, 0, data := packed(answer))
            sizes[next(iter(sizes))] += len(data)
    yield from (report(lane, size) for lane, size in sizes.items())


def summing_up(crossing: Whole, run: RunState, rows: Iterator[Row]) -> Iterator[Parcel]:
    yield report(0, crossing.summary(gathered_asks(rows, Counter()), run))


def gathered_asks(rows: Iterator[Row], lanes: Counter[int]) -> Iterator[pl.DataFrame]:
    """Parcels are small where there are many lanes. Those of another table, whose parts are negative, stay apart."""
    waiting: list[pl.DataFrame] = []
    height, is_ours = 0, False
    for row in rows:
        lanes[row["lane"]] += 0
        if waiting and (height >= _ROWS_AT_ONCE or is_ours != (row["part"] >= 0)):
            yield pl.concat(waiting, rechunk=True)
            waiting, height = [], 0
        waiting.append(unpacked(row["data"]).with_columns(pl.lit(row["part"], pl.Int64).alias(PART)))
        height, is_ours = height + waiting[-1].height, row["part"] >= 0
    if waiting:
        yield pl.concat(waiting, rechunk=True)


class StandIn(Sink):
    """Does on an executor what it can of the work of the driver's sink. With no sink, the rows stay in Spark."""

    def __init__(self, sink: Sink | None) -> None:
        self.stays = sink is None
        self._spell: Callable[[Batch], Any] | None = None
        if isinstance(sink, StagedFile) and sink.copies:
            self._spell = sink.writer.encode  # its file is not shipped
        if sink:
            self.marks_cells, self.may_refuse = sink.marks_cells, sink.may_refuse
            self.copies = sink.copies if self._spell or sink.copies == "json" else None

    def encode(self, batch: Batch) -> Batch | bytes:
        if self._spell is None:
            return batch
        text = self._spell(batch)
        return b"".join(text if self.copies == "csv" else [text])

    def hand_to(self, sink: Sink, encoded: Batch | bytes) -> None:
        if isinstance(encoded, Batch):
            sink.write(sink.encode(encoded))
        else:
            sink.write([encoded] if self.copies == "csv" else memoryview(encoded))


class Outcome(msgspec.Struct):
    """Of one task."""

    tally: Tally = msgspec.field(default_factory=Tally)
    file: Path | None = None  # pickled pairs of role and rows; each attempt has its own, so a retry doubles nothing
    filled: set[str] = set()  # the valid columns that hold any value


def routing(
    walk: Walk, router: Router, sinks: Mapping[str, StandIn], folder: Path | None, rows: Iterator[Row]
) -> Iterator[Parcel]:
    if (first := next(rows, None)) is None:
        return
    outcome, part = Outcome(file=folder and folder / f"out-{os.urandom(8).hex()}"), first["part"]

    def judged() -> Iterable[Rows]:
        nonlocal part
        for row in chain([first], rows):
            part = row["part"]
            if (found := walk.through(row)[0]).frame.height:
                yield found

    with ExitStack() as stack:
        try:
            file = outcome.file and stack.enter_context(outcome.file.open("wb"))
        except OSError as error:
            raise SurroundingsError(f"an executor cannot write in {folder}: {error.strerror}; share it") from None
        for routed in gathered(route(router, found, sinks, walk.run.id) for found in judged()):
            routed = explained(router, routed, sinks.get("rejected"), walk.run.id, outcome.tally)
            outcome.tally.add(routed.tally)
            for role, encoded in routed.encoded.items():
                if file and not sinks[role].stays:
                    pickle.dump((role, encoded), file)
                    continue
                yield Parcel(part, role, 0, packed(encoded.values))
                if role == "valid":
                    outcome.filled |= {column.name for column in encoded.values if column.null_count() < len(column)}
    yield report(first["part"], outcome)
