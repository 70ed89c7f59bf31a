"""A stream's destinations, and each one as a single batch sees it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import replace
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from rowgate.errors import UsageError
from rowgate.io import places
from rowgate.io.block import Batch, Layout
from rowgate.io.formats.json.writer import record_texts
from rowgate.io.places.location import Location
from rowgate.io.places.place import Destination, Staged
from rowgate.streams.appending import GrowingFile
from rowgate.streams.choosing import broker_at
from rowgate.streams.records import Broker, Records, Refusal, nulls

Outlet = Broker | Destination


def outlet(role: str, location: Location) -> Outlet:
    if broker := broker_at(location):
        return broker
    if location.scheme in ("", "-"):
        file = GrowingFile(location)
        if role == "failover" and not file.copies:
            raise UsageError(f"{file.name}: CSV would not keep the failover records byte for byte; end it in .jsonl")
        return file
    place = places.destination(location)
    if not place.keeps_rows:
        raise UsageError(f"{place.name}: each batch would replace the one before; choose a place that appends")
    return place


class Passage(msgspec.Struct):
    """What the attempts at one batch share."""

    aside_schema: pl.Schema  # of the rejects in a table, whose columns cannot follow the records' keys
    valid_names: frozenset[str]  # the columns that every batch has
    keeps_lines: bool  # False where the valid rows come out of a job
    published: dict[str, list[pl.Series]] = {}  # the rows that are set aside already
    taken: dict[str, set[int]] = {}  # the lines that a broker took while it refused others


class ForBatch(Destination):
    """Gives set-aside rows their lasting ids, and a broker's messages their keys and headers."""

    def __init__(self, place: Outlet, role: str, records: Records, passage: Passage) -> None:
        self.place, self.role, self.records, self.passage = place, role, records, passage
        self.name, self.appends, self.copies = place.name, True, "json"
        if isinstance(place, Destination):
            self.path, self.copies, self.may_refuse = place.path, place.copies, place.may_refuse

    @property
    def identity(self) -> str:
        return self.place.identity

    def resume_in(self, folder: Callable[[], Path], delivery: str, *, may_repeat: bool = True) -> None:
        if isinstance(self.place, Destination) and self.passage.keeps_lines:
            # An API's keys are made of the delivery and the row. The row's own id is to decide, whatever its batch.
            self.notes = cache(lambda: _made(folder() / delivery))
            self.place.resume_in(self.notes, "stream")
        elif isinstance(self.place, Destination):
            self.place.resume_in(folder, delivery)

    def recover(self, ticket: dict[str, Any]) -> bool:
        return isinstance(self.place, Destination) and self.place.recover(ticket)

    def stage(self, layout: Layout, run_id: str) -> Staged:
        is_aside = self.role in ("rejected", "dropped")
        if is_aside and self.copies != "json":
            layout = replace(layout, schema=self.passage.aside_schema)
        place = self.place
        if isinstance(place, Destination) and self.role == "valid":
            if place.may_refuse and self.passage.keeps_lines:
                return _Requests(place.stage(layout, run_id), self)
            is_table = not (place.may_refuse or place.copies)
            if is_table and len(self.records) and set(layout.schema) - self.passage.valid_names:
                return _FilledColumns(place, layout, run_id, self.passage.valid_names)
        staged = place.stage(layout, run_id) if isinstance(place, Destination) else _Messages(place, self)
        return _SetAside(staged, self, layout.schema) if is_aside else staged


def _made(folder: Path) -> Path:
    folder.mkdir(0o700, exist_ok=True)
    return folder


class _Around(Staged):
    _inner: Staged

    def finish(self) -> dict[str, Any]:
        return self._inner.finish()

    def publish(self) -> None:
        self._inner.publish()

    def close(self) -> None:
        self._inner.close()


class _FilledColumns(_Around):
    """A table need not have a column for a key that only rejected records carry."""

    def __init__(self, place: Destination, layout: Layout, run_id: str, needed: frozenset[str]) -> None:
        self._place, self._layout, self._run_id, self._needed = place, layout, run_id, needed
        self._inner = Staged()
        self._batches: list[Batch] = []

    def write(self, encoded: Batch) -> None:
        self._batches.append(encoded)

    def finish(self) -> dict[str, Any]:
        filled = {column.name for batch in self._batches for column in batch.values if column.count()} | self._needed
        schema = pl.Schema({name: dtype for name, dtype in self._layout.schema.items() if name in filled})
        if not schema:
            schema = self._layout.schema
        self._inner = self._place.stage(replace(self._layout, schema=schema), self._run_id)
        for batch in self._batches:
            values = pl.DataFrame([column for column in batch.values if column.name in schema])
            kinds = {name: kind for name, kind in batch.kinds.items() if name in schema}
            self._inner.write(self._inner.encode(replace(batch, values=values, kinds=kinds)))
        return super().finish()


class _Requests(_Around):
    may_refuse = True

    def __init__(self, inner: Staged, to: ForBatch) -> None:
        self._inner, self._to, self.copies = inner, to, inner.copies
        self._run_ids: dict[str, str] = {}

    def write(self, encoded: Batch) -> None:
        assert encoded.origins is not None
        marks = pl.Series(self._to.records.on(encoded.origins["_line"]).digests(), dtype=pl.Binary).bin.encode("hex")
        self._run_ids |= zip(marks, encoded.origins["_id"], strict=True)
        self._inner.write(self._inner.encode(replace(encoded, origins=encoded.origins.with_columns(_id=marks))))

    def deliver(self) -> Iterator[pl.DataFrame]:
        for refused in self._inner.deliver():
            yield refused.with_columns(pl.col("_id").replace_strict(self._run_ids))

    def close(self) -> None:
        super().close()
        with suppress(OSError):  # notes of an attempt that failed stay, for the next
            self._to.notes().rmdir()


class _SetAside(_Around):
    def __init__(self, inner: Staged, to: ForBatch, schema: pl.Schema) -> None:
        self._inner, self._records, self._schema = inner, to.records, schema
        self._published = to.passage.published.setdefault(to.role, [])
        self._marks: list[pl.Series] = []

    def write(self, encoded: Batch) -> None:
        own, empty = encoded.values.to_dict(), nulls(encoded.values.height)
        lines = own["_line"]
        marks = lines.cast(pl.String)
        if lines.has_nulls():  # past a job, a row has only its id in this run
            is_known = lines.is_not_null()
            marks = marks.zip_with(is_known, own["_id"])
            own["_id"] = self._records.on(lines.fill_null(0)).frame["id"].zip_with(is_known, own["_id"])
        else:
            own["_id"] = self._records.on(lines).frame["id"]
        values = pl.DataFrame({name: own.get(name, empty) for name in self._schema})
        if self._published:
            values = values.filter(~marks.is_in(pl.concat(self._published).implode()))
        self._marks.append(marks)
        self._inner.write(self._inner.encode(Batch(values, lines=values["_line"])))

    def publish(self) -> None:
        super().publish()
        self._published += self._marks


class _Messages(Staged):
    copies = "json"

    def __init__(self, broker: Broker, to: ForBatch) -> None:
        self._broker, self._to = broker, to
        self._parts: list[tuple[list[bytes], Records]] = []
        self._taken = to.passage.taken.setdefault(to.role, set())

    def write(self, encoded: Batch) -> None:
        to, lines = self._to, encoded.lines
        if not (values := record_texts(encoded).cast(pl.Binary).to_list()):
            return
        if lines is not None and not lines.has_nulls() and (to.passage.keeps_lines or to.role != "valid"):
            if self._taken:
                is_new = ~lines.is_in(self._taken)
                values, lines = list(compress(values, is_new)), lines.filter(is_new)
            origins = to.records.on(lines)
        else:  # a job's rows are known only by their batch
            first, ids = 1 + sum(len(sent) for sent, _ in self._parts), to.records.frame["id"]
            numbers = pl.int_range(first, first + len(values), eager=True).cast(pl.String)
            origins = Records.of(to.name, f"{ids[0]}..{ids[-1]}#" + numbers, 1, values)
        self._parts.append((values, origins))

    def publish(self) -> None:
        for values, origins in self._parts:
            try:
                self._broker.send(values, origins)
            except Refusal as refusal:
                if self._to.passage.keeps_lines:  # or each half, as the batch is split, would send them again
                    pairs = zip(origins.frame["line"], values, strict=True)
                    self._taken.update(line for line, value in pairs if value not in refusal.values)
                raise
