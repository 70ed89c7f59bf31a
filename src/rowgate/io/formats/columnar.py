"""What Parquet and Arrow share: typed frames cut into blocks, and a Polars sink that is fed as rows come."""

import struct
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from rowgate.errors import DataError
from rowgate.io.block import MAX_COLUMNS, Batch, Block, File, Layout, Source, Wanted
from rowgate.io.formats.column_types import MAX_DIGITS, ForeignTypes, has_too_many_digits
from rowgate.io.packing import seekable
from rowgate.io.panics import muting_panics

# Each call into Polars' readers has a price of its own, so several blocks are decoded at once.
BLOCKS_PER_READ = 4
# A row group or record batch is held in memory while it is written, and by whoever reads it.
_GROUP_BYTES = 16 << 20
_GROUP_ROWS = 64 << 10
_SAMPLED = 2_000
_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, struct.error, OverflowError)


def rows_within(size: int, sample: pl.DataFrame) -> int:
    """How many rows like these make `size` bytes. A cell counts for something even if it is null or empty."""
    sample = sample[np.arange(0, sample.height, sample.height // _SAMPLED + 1)]
    row_bytes = max(sample.estimated_size() / max(sample.height, 1), 8 * sample.width, 1)
    return max(int(size / row_bytes), 1)


class ColumnarSource(Source):
    """A format gives `_foreign_types`, `_schema` and `_frames`."""

    format_name: str

    def __init__(self, file: File, wanted: Wanted) -> None:
        self.name, self._file = file.name, file
        self._block_bytes = wanted.block_bytes
        self._stored = seekable(file)
        weakref.finalize(self, self._stored.close)
        self._foreign = ForeignTypes()
        with self._blaming():
            self._foreign = self._foreign_types()
        with self._blaming():
            schema = self._schema()
            self._refuse_wide_decimals([name for name, dtype in schema.items() if has_too_many_digits(dtype)])
            self.columns = dict(self._foreign.replaced(schema.to_frame()).schema)
        if not self.columns:
            raise DataError(f"{self.name} has no columns; ask for the delivery again")
        if len(self.columns) > MAX_COLUMNS:
            raise DataError(
                f"{self.name}: {len(self.columns):,} columns is over the limit of {MAX_COLUMNS:,} columns; "
                "split the table"
            )

    def _foreign_types(self) -> ForeignTypes:
        raise NotImplementedError

    def _schema(self) -> pl.Schema:
        raise NotImplementedError

    def _frames(self) -> Iterator[tuple[pl.DataFrame, float]]:
        """All rows in order, each frame with the share of the file that is done once it is."""
        raise NotImplementedError

    def blocks(self) -> Iterator[Callable[[], Block]]:
        line, done = 1, 0.0
        for frame, share in iter(partial(self._next, self._frames()), None):
            count = max(round(frame.height / rows_within(self._block_bytes, frame)), 1)
            step = max(-(-frame.height // count), 1)
            for start in range(0, frame.height, step):
                progress = done + (share - done) * min((start + step) / frame.height, 1)
                yield partial(numbered_block, frame.slice(start, step), line + start, progress)
            line, done = line + frame.height, share

    def _next(self, frames: Iterator[tuple[pl.DataFrame, float]]) -> tuple[pl.DataFrame, float] | None:
        with self._blaming():
            for frame, share in frames:
                return self._foreign.replaced(frame), share
        return None

    def _slice(self, scan: pl.LazyFrame, start: int, stop: int) -> pl.DataFrame:
        frame = scan.slice(start, stop - start).collect()
        if frame.height != stop - start:
            raise self._damaged()
        return frame

    def _refuse_wide_decimals(self, names: list[str]) -> None:
        if names:
            raise DataError(
                f"{self.name}: the column {names[0]} is a decimal256, and the limit is {MAX_DIGITS} digits in "
                "128 bits; have it written as decimal128 or as text"
            )

    def _damaged(self) -> DataError:
        return DataError(
            f"{self.name} is cut short, damaged or not {self.format_name} that can be read; ask for the delivery again"
        )

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            with muting_panics(), self._foreign.tolerated():
                yield
        except pl.exceptions.DuplicateError as error:
            detail = str(error).partition("\n")[0]
            raise DataError(f"{self.name}: two columns have the same name ({detail}); rename one of them") from error
        except _FAULTS as error:
            # Polars reports damaged compression as an OSError too, but without the system's number.
            if isinstance(error, OSError) and (error.errno or "(os error" in str(error)):
                raise
            raise self._damaged() from error


def numbered_block(values: pl.DataFrame, line: int, progress: float) -> Block:
    return Block(values, pl.int_range(line, line + values.height, dtype=pl.Int64, eager=True), progress)


class _Outlet:
    """Keeps the file's own error, which Polars would reword, and keeps Polars from closing the file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file: BinaryIO | None = file
        self.failure: BaseException | None = None

    def write(self, data: bytes) -> int:
        if file := self.file:
            try:
                file.write(data)
            except OSError as error:
                self.file, self.failure = None, error
        return len(data)

    def flush(self) -> None:
        """Whoever opened the file flushes it."""


class SinkWriter:
    """Runs `sink(rows, file, rows_per_group)` on a thread of its own, beside the work on later blocks."""

    def __init__(self, file: BinaryIO, layout: Layout, sink: Callable[[pl.LazyFrame, Any, int], object]) -> None:
        self._outlet, self._schema, self._sink = _Outlet(file), layout.schema, sink
        self._waiting: SimpleQueue[pl.DataFrame | None] = SimpleQueue()
        self._room = threading.Semaphore(1)
        self._thread: threading.Thread | None = None

    def encode(self, batch: Batch) -> pl.DataFrame:
        return batch.values

    def write(self, encoded: pl.DataFrame) -> None:
        if encoded.height:
            if self._thread is None:
                self._start(min(rows_within(_GROUP_BYTES, encoded), _GROUP_ROWS))
            self._raise_failure()
            self._room.acquire()
            self._waiting.put(encoded)

    def finish(self) -> None:
        self._start(_GROUP_ROWS)
        self._stop()
        self._raise_failure()

    def abandon(self) -> None:
        self._outlet.file = None
        self._stop()

    def _start(self, group_rows: int) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, args=(group_rows,), name="rowgate-sink", daemon=True)
            self._thread.start()

    def _stop(self) -> None:
        self._waiting.put(None)
        if self._thread:
            self._thread.join()

    def _raise_failure(self) -> None:
        if self._outlet.failure:
            raise self._outlet.failure

    def _run(self, group_rows: int) -> None:
        try:
            self._sink(register_io_source(self._frames, schema=self._schema), self._outlet, group_rows)
        except BaseException as error:  # noqa: BLE001 - raised again on the thread that writes
            self._outlet.failure = self._outlet.failure or error
        finally:
            self._room.release()

    def _frames(self, *_pushed_down: object) -> Iterator[pl.DataFrame]:
        while (frame := self._waiting.get()) is not None:
            self._room.release()
            yield frame
