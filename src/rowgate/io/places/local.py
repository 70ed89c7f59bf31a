"""Files on this machine. An output is written under a hidden name beside its place, then renamed over it."""

import errno
import fcntl
import glob
import os
import shutil
import stat
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from rowgate.errors import SurroundingsError, UsageError, nearest
from rowgate.io.block import Layout
from rowgate.io.places.direct import DirectFile
from rowgate.io.places.files import FileDestination, StagedFile, stored_inputs, writing
from rowgate.io.places.location import Location
from rowgate.io.places.pipe import piped_inputs
from rowgate.io.places.place import Destination, Input, Staged


def inputs(location: Location, stack: ExitStack) -> list[Input]:
    location.allow_only()
    found = []
    for path in _matches(location):
        facts = path.stat()
        if stat.S_ISDIR(facts.st_mode):
            raise UsageError(f"{path} is a folder; name a file, or a pattern such as '{path / '*.csv'}'")
        if not stat.S_ISREG(facts.st_mode):
            with path.open("rb") as stream:
                found += piped_inputs(str(path), stream, location, stack)
            continue
        mark = (facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
        found += stored_inputs(str(path), facts.st_size, partial(_open, path), location, stack, path=path, stamp=mark)
    return found


def _open(path: Path) -> BinaryIO:
    return path.open("rb")


def _matches(location: Location) -> list[Path]:
    path = location.path
    if path.exists():
        return [path]
    if not glob.has_magic(location.address):
        alike = nearest(path.name, os.listdir(path.parent)) if path.parent.is_dir() else None
        raise SurroundingsError(f"{path}: no such file" + (f"; did you mean {path.parent / alike}?" if alike else ""))
    # A folder that exists is no pattern, though its name may hold brackets.
    start = next(folder for folder in path.parents if folder.is_dir())
    names = glob.glob(str(path.relative_to(start)), root_dir=start, recursive=True)
    # Excel keeps a lock file named ~$NAME beside an open workbook.
    paths = [start / name for name in sorted(names) if not Path(name).name.startswith("~$")]
    if paths := [path for path in paths if path.is_file()]:
        return paths
    raise SurroundingsError(f"{path}: no file matches this pattern")


def destination(location: Location) -> Destination:
    location.allow_only()
    return LocalFile(location.path)


class LocalFile(FileDestination):
    path: Path

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is no ordinary file; name a file to write, or - for standard output")
        super().__init__(str(path))
        self.path = path

    def stage(self, layout: Layout, run_id: str) -> Staged:
        return _StagedLocal(self, layout)

    def recover(self, ticket: dict[str, Any]) -> bool:
        with suppress(FileNotFoundError):
            _rename(Path(ticket["ready" if is_waiting(ticket) else "partial"]), Path(ticket["target"]))
        return self.path.exists() and stamp(self.path) == list(ticket["stamp"])

    def for_rejects(self) -> Destination:
        return LocalFile(Path(self.rejects_name))


def is_local(ticket: dict[str, Any]) -> bool:
    """Told by the ticket, since a destination may be wrapped in another."""
    return ticket.get("place") == "local"


def hold(ticket: dict[str, Any]) -> None:
    """Once a journal has the ticket: keep the file, even past its run, until it is published or discarded."""
    Path(ticket["partial"]).rename(ticket["ready"])
    sync_folder(Path(ticket["ready"]).parent)


def is_waiting(ticket: dict[str, Any]) -> bool:
    return Path(ticket["ready"]).exists()


def recover(ticket: dict[str, Any]) -> bool:
    """A held file that is no longer under its hidden name has been renamed into place."""
    target = Path(ticket["target"])
    if is_waiting(ticket):
        _rename(Path(ticket["ready"]), target)
    return True


def discard(ticket: dict[str, Any]) -> None:
    for name in ("partial", "ready"):
        Path(ticket[name]).unlink(missing_ok=True)


def stamp(path: Path) -> list[int]:
    """Stays equal while a file is unchanged, under any name."""
    facts = path.stat()
    return [facts.st_size, facts.st_mtime_ns]


def sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(folder)


def _rename(hidden: Path, target: Path) -> None:
    hidden.replace(target)
    sync_folder(target.parent)


class _StagedLocal(StagedFile):
    def __init__(self, destination: LocalFile, layout: Layout) -> None:
        self._target = destination.path.resolve()  # a link stays a link
        with writing(destination.name):
            self._target.parent.mkdir(parents=True, exist_ok=True)
            _sweep(self._target.parent)
            self._partial, self._local = _new_partial(self._target)
            self._ready = self._partial.with_suffix(".ready")
            if self._target.exists():
                shutil.copymode(self._target, self._partial)
        try:
            super().__init__(destination, cast("BinaryIO", self._local), layout)
        except BaseException:
            self._partial.unlink()
            raise

    def finish(self) -> dict[str, Any]:
        super().finish()
        with writing(self.name):
            self._local.sync()
            names = {"partial": self._partial, "ready": self._ready, "target": self._target}
            return {key: str(path) for key, path in names.items()} | {"place": "local", "stamp": stamp(self._partial)}

    def publish(self) -> None:
        with writing(self.name):
            _rename(self._ready if self._ready.exists() else self._partial, self._target)

    def close(self) -> None:
        self._partial.unlink(missing_ok=True)
        super().close()


def _new_partial(target: Path) -> tuple[Path, DirectFile]:
    while True:
        path = target.with_name(f".{target.name[:50]}.rowgate-{os.urandom(6).hex()}.partial")
        file = DirectFile(path)
        fcntl.flock(file, fcntl.LOCK_EX)
        if path.exists():  # else another run swept it away before it was locked
            return path, file
        file.close()


def _sweep(folder: Path) -> None:
    """Remove what killed runs left. A live run holds a lock on its file."""
    for left in folder.glob(".*.rowgate-????????????.partial"):
        with suppress(OSError), left.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            left.unlink()
