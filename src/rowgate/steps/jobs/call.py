"""One run of one job: the rows it is given, the table it gives back, and which of its words may be shown."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
lazy import ctypes

import msgspec
import polars as pl
from polars.io.plugins import register_io_source

from rowgate.engine.scope import MASK
from rowgate.errors import SurroundingsError
from rowgate.io.block import BLOCK_BYTES, Batch, Block, Source
from rowgate.io.formats.columnar import rows_within
from rowgate.io.names import fold
from rowgate.io.spill import Spill
from rowgate.settings import duration
from rowgate.steps.job import REJECT, Job, JobInput
from rowgate.steps.jobs.stored_types import Batches, Origins, kinds_past_job
from rowgate.values.spelling import is_text, type_name

_WITHHELD = "(its words are withheld, since they may hold a sensitive value)"


class Call(msgspec.Struct, dict=True):
    job: Job
    table: JobInput
    name: str
    code: str = ""  # the job's own text, where it can be seen

    @property
    def is_sensitive(self) -> bool:
        return self.table.is_sensitive

    @property
    def seconds(self) -> float:
        return duration(self.job.timeout).total_seconds()

    @cached_property
    def _quoted(self) -> list[str]:
        """Text that stands in quotes in the job's code was not made from a row, so it is safe to show."""
        return [text for quote in "'\"" for text in re.findall(f"(?={quote}([^{quote}\n]*){quote})", self.code)]

    def shown(self, words: str) -> str:
        return _WITHHELD if self.is_sensitive and words and words not in self._quoted else words

    def failure(self, what: str) -> SurroundingsError:
        return SurroundingsError(f"the job {self.name} {what}")

    def crash(self, place: str, kind: str, words: str) -> SurroundingsError:
        said = ": ".join(part for part in (kind, self.shown(words.strip())) if part)
        return self.failure(f"failed{f' at {place}' if place else ''}: {said}")

    def lateness(self) -> SurroundingsError:
        return self.failure(f"timed out after {self.job.timeout}; if it needs longer, raise its timeout")

    def in_time[T](self, work: Callable[[], T]) -> T:
        """For work in this process. If it is late or the run is interrupted, it ends at its next line of Python."""
        outcome: Future[T] = Future()

        def attempt() -> None:
            with suppress(SystemExit):  # it may arrive while another error is being handled
                try:
                    outcome.set_result(work())
                except BaseException as error:  # noqa: BLE001 - raised again on the thread that waits
                    outcome.set_exception(error)

        thread = threading.Thread(target=attempt, name="rowgate-job", daemon=True)
        thread.start()
        try:
            thread.join(self.seconds)
        finally:
            if is_unfinished := not outcome.done():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
                )
        if is_unfinished:
            raise self.lateness()
        return outcome.result()

    def output(
        self,
        schema: Mapping[str, pl.DataType],
        frames: Iterable[pl.DataFrame],
        traced: Sequence[tuple[Batches, Origins]] = (),
    ) -> Source:
        """`traced`: each table, with the columns known to be its own. Otherwise the input's are sought by name."""
        self._check_columns(schema)
        columns = {name: pl.String() if name == REJECT else dtype for name, dtype in schema.items()}
        output = _Output(self.name, columns, self.table.stack.enter_context(Spill()))
        reason = pl.col(REJECT).cast(pl.String)
        if self.is_sensitive:
            is_safe = reason.is_null() | reason.is_in(["", *self._quoted])
            reason = pl.when(is_safe).then(reason).otherwise(pl.lit(f"{self.name} gave the reason {MASK}"))
        for frame in frames:
            for part in frame.iter_slices(rows_within(BLOCK_BYTES, frame)):
                output.spill.append(part.with_columns(reason.alias(REJECT)) if REJECT in schema else part)
        alike = {name: name for name in schema if schema[name] == self.table.schema.get(name)}
        for given, origins in traced or [(self.table.batches, alike)]:
            flat = {name: own for name, own in origins.items() if name != REJECT and not schema[name].is_nested()}
            output.kinds |= kinds_past_job(given, output.spill, flat, is_traced=bool(traced))
        output.has_kinds = bool(output.kinds)
        return output

    def _check_columns(self, schema: Mapping[str, pl.DataType]) -> None:
        if not schema.keys() - {REJECT}:
            raise self.failure("gave a table with no columns; to keep no row, give an empty table with its columns")
        if (dtype := schema.get(REJECT, pl.Null())) != pl.Null and not is_text(dtype):
            raise self.failure(f"gave {REJECT} as {type_name(dtype)}; make it the reason as text, or null to pass")
        for name in schema:
            if name != REJECT and fold(name) == REJECT:
                raise self.failure(f"gave a column {name}; to reject rows, spell it {REJECT}")


class _Output(Source):
    def __init__(self, name: str, columns: dict[str, pl.DataType], spill: Spill) -> None:
        self.name, self.columns, self.spill = name, columns, spill
        self.kinds: dict[str, int | pl.Series] = {}

    def blocks(self) -> Iterator[Callable[[], Block]]:
        line = 1
        for number, frame in enumerate(self.spill, 1):
            lines = pl.int_range(line, line + frame.height, dtype=pl.Int64, eager=True)
            kinds = {
                name: pl.repeat(kind, frame.height, dtype=pl.UInt8, eager=True)
                if isinstance(kind, int)
                else kind.slice(line - 1, frame.height)
                for name, kind in self.kinds.items()
            }
            yield partial(Block, frame, lines, number / len(self.spill), kinds=pl.DataFrame(kinds) if kinds else None)
            line += frame.height


def streamed(schema: pl.Schema, frames: Callable[[], Iterable[pl.DataFrame]]) -> pl.LazyFrame:
    """Frames as one table that Polars takes in a block at a time."""

    def read(columns: list[str] | None, keep: pl.Expr | None, most: int | None, _: object) -> Iterator[pl.DataFrame]:
        for frame in frames():
            if most is not None:
                frame = frame.head(most)
                most -= frame.height
            frame = frame if keep is None else frame.filter(keep)
            if columns is not None:  # there may be none, where only the number of rows matters
                frame = (
                    pl.DataFrame(list(map(frame.get_column, columns))) if columns else pl.DataFrame(height=len(frame))
                )
            yield frame
            if most == 0:
                return

    return register_io_source(read, schema=schema)


def other_table(table: JobInput, name: str) -> Batch:
    assert table.surroundings.load_table is not None
    loaded = table.surroundings.load_table(name, ())
    columns, frame = loaded.plan.columns.items(), loaded.frame
    kinds = {own: frame.with_columns(kind=value.kind)["kind"] for own, value in columns if value.kind is not None}
    return Batch(pl.DataFrame([frame[value.slot].alias(own) for own, value in columns]), kinds)
