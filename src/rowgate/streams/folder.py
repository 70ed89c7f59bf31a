"""A watched folder. A file is acknowledged by moving it away."""

import fcntl
import logging
import os
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from copy import replace
from glob import iglob
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from rowgate.errors import DataError, SurroundingsError, UsageError, legible
from rowgate.io import formats, packing
from rowgate.io.places.local import stamp, sync_folder
from rowgate.io.places.location import Location
from rowgate.streams.order import Order
from rowgate.streams.reading import Portions, mark_of, records_in
from rowgate.streams.records import Feed, Records

log = logging.getLogger("rowgate")
_STILL_FOR = 1.0  # seconds without a change, after which a file counts as whole


class _Claim(msgspec.Struct, frozen=True):
    """A file that this worker has to itself, as long as it holds it open."""

    path: Path
    file: BinaryIO
    stamp: list[int]
    is_unreadable: bool = False


class Folder(Feed):
    def __init__(self, order: Order) -> None:
        self._order, self._path = order, order.source.path
        self.name, self.identity = str(self._path), str(self._path.resolve())
        self._claims: list[_Claim] = []
        self._reader: Portions | None = None
        self._queue: list[Path] = []
        self._unfinished: set[Path] = set()
        self._at_start = set(self._waiting())

    def _waiting(self) -> list[Path]:
        """Hidden names and unknown extensions are for files that are still being written."""
        try:
            return sorted(
                path
                for path in self._path.iterdir()
                if not path.name.startswith((".", "~$")) and _is_known(path.name) and path.is_file()
            )
        except OSError as error:
            raise SurroundingsError(f"{self.name}: {error.strerror}") from error

    def start(self, settle: Callable[[], None]) -> None:
        self._settle = settle

    def fetch(self, most: int, seconds: float) -> Records | None:
        if self._reader is None and not self._claim_next():
            self._settle()
            self.is_drained = self._order.drains and not self._at_start.intersection(self._waiting())
            time.sleep(0 if self.is_drained else seconds)
            return None
        assert self._reader is not None
        claim = self._claims[-1]
        try:
            records = self._reader.take(most)
            if not self._reader.has_ended:
                return records
        except (DataError, UsageError) as error:
            claim = replace(claim, is_unreadable=True)
            self.on_unreadable(f"{error}; {legible(claim.path)} is moved to {self._path / 'failed'}")
        self._reader = None
        return Records.none("", [claim])

    def _finished_files(self) -> list[Path]:
        """The last first. A writer that pauses would lose the rest of its file, and perhaps half a row."""
        paths = [path for path in reversed(self._waiting()) if path in self._at_start or not self._order.drains]
        names = _open_for_writing(self.identity) if paths else set()
        unfinished = {path for path in paths if path.name in names}
        for path in unfinished - self._unfinished:
            log.info("%s is open for writing; waiting until it is closed", legible(path))
        self._unfinished = unfinished
        return [path for path in paths if path not in unfinished]

    def _claim_next(self) -> bool:
        self._queue = self._queue or self._finished_files()
        while self._queue:
            path = self._queue.pop()
            with ExitStack() as stack, suppress(FileNotFoundError, BlockingIOError):
                try:
                    file = stack.enter_context(path.open("rb"))
                except PermissionError as error:
                    raise SurroundingsError(f"{path}: {error.strerror}") from error
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                facts = path.stat()
                if os.path.samestat(facts, os.fstat(file.fileno())) and abs(time.time() - facts.st_mtime) >= _STILL_FOR:
                    self._reader = Portions(records_in(Location(str(path)), mark_of(path), self._order))
                    self._claims.append(_Claim(path, file, stamp(path)))
                    stack.pop_all()
                    return True
        return False

    def acknowledge(self, receipts: Sequence[Any]) -> None:
        for claim in receipts:
            try:
                with suppress(FileNotFoundError):
                    if stamp(claim.path) == claim.stamp:  # else it was still being written, and is read again
                        _move(claim.path, self._path / ("failed" if claim.is_unreadable else "done"))
            except OSError as error:
                raise SurroundingsError(f"cannot move {claim.path} out of the way: {error.strerror}") from error
            claim.file.close()
        self._claims = [claim for claim in self._claims if not claim.file.closed]

    def lag(self) -> int:
        return len(self._waiting())

    def workers_for(self, lag: int, share: int) -> int:
        return lag

    def close(self) -> None:
        for claim in self._claims:
            claim.file.close()


def _open_for_writing(folder: str) -> set[str]:
    """The names in it that Linux shows to be so. The mode of a descriptor's link is the one that it was opened in."""
    names = set()
    for link in iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            parent, name = os.path.split(os.readlink(link))
            if parent == folder and os.lstat(link).st_mode & stat.S_IWUSR:
                names.add(name)
    return names


def _is_known(name: str) -> bool:
    suffix, wrapping = packing.split_suffix(name)
    return wrapping == ".zip" or formats.format_of(suffix) is not None


def _move(path: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    names = (folder / (f"{number}-{path.name}" if number else path.name) for number in count())
    path.rename(next(name for name in names if not name.exists()))
    sync_folder(path.parent)
