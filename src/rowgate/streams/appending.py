"""A local file, or standard output, that takes batch after batch."""

import csv
import fcntl
import io
import os
import sys
from contextlib import suppress
from copy import replace
from pathlib import Path
from typing import BinaryIO

import polars as pl

from rowgate.errors import DataError, SurroundingsError, UsageError
from rowgate.io import formats
from rowgate.io.block import Batch, Layout
from rowgate.io.places.local import sync_folder
from rowgate.io.places.location import Location
from rowgate.io.places.place import Destination, Staged
from rowgate.streams.records import nulls


class GrowingFile(Destination):
    appends = True

    def __init__(self, location: Location) -> None:
        location.allow_only()
        self.path = None if location.scheme == "-" else location.path
        self.name = str(self.path or "stdout")
        suffix = self.path.suffix.lower() if self.path else ".jsonl"
        if suffix not in (".csv", *formats.SUFFIXES["jsonl"]) or (self.path and self.path.is_dir()):
            raise UsageError(f"{self.name}: a stream adds to its files as it goes; name a .jsonl or a .csv file")
        self.copies = None if suffix == ".csv" else "json"

    def stage(self, layout: Layout, run_id: str) -> Staged:
        return _Addition(self, layout)


class _Addition(Staged):
    def __init__(self, place: GrowingFile, layout: Layout) -> None:
        self._place, self._layout, self.copies = place, layout, place.copies
        self._batches: list[Batch] = []
        if place.path and not self.copies:
            with suppress(OSError), place.path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                self._header(file)

    def write(self, encoded: Batch) -> None:
        self._batches += [encoded] if encoded.values.height or encoded.records is not None else []

    def publish(self) -> None:
        try:
            if self._place.path:
                self._append(self._place.path)
            else:
                sys.stdout.buffer.write(self._encoded(None))
                sys.stdout.buffer.flush()
        except OSError as error:
            raise SurroundingsError(f"cannot write {self._place.name}: {error.strerror or error}") from error

    def _append(self, path: Path) -> None:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            sync_folder(path.parent)
        if not self._batches:
            return
        # It tells which bytes are being written, so that half a batch can be taken back after a crash.
        note = path.with_name(f".{path.name[:200]}.rowgate-adding")
        with path.open("a+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = _mend(file, note)
            with path.open("rb") as start:
                data = self._encoded(None if self.copies else self._header(start))
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                data = b"\n" + data
            note.write_text(f"{os.fstat(file.fileno()).st_ino} {size} {size + len(data)}")
            try:
                left = memoryview(data)
                while left:
                    left = left[file.write(left) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
            finally:
                note.unlink()

    def _header(self, file: BinaryIO) -> list[str] | None:
        names = next(csv.reader([file.readline().decode("utf-8-sig", "replace")]), None)
        if names and (new := [name for name in self._layout.schema if name not in names]):
            cure = "write to a new file or to .jsonl, or leave undeclared keys out with extra: drop"
            raise DataError(f"{self._place.name} has no column {', '.join(new)}; {cure}")
        return names or None

    def _encoded(self, header: list[str] | None) -> bytes:
        out = io.BytesIO()
        writer = formats.write("jsonl" if self.copies else "csv", out, self._layout)
        writer.finish() if header else None
        start = out.tell()  # past the header, where the file has one
        for batch in self._batches:
            if header:
                own, empty = batch.values.to_dict(), nulls(batch.values.height)
                batch = replace(batch, values=pl.DataFrame({name: own.get(name, empty) for name in header}))
            writer.write(writer.encode(batch))
        return out.getvalue()[start:]


def _mend(file: BinaryIO, note: Path) -> int:
    """Cut off what a killed worker left half written, which will be delivered again. Gives the file's size."""
    facts = os.fstat(file.fileno())
    with suppress(FileNotFoundError, ValueError):
        inode, start, end = map(int, note.read_text().split())
        if inode == facts.st_ino and start < facts.st_size < end:
            return file.truncate(start)
    return facts.st_size
