"""Standard input and output. Both pass through a temporary file: an input may be read twice, and output is held
back until the gate has passed."""

import codecs
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import PurePath
from typing import BinaryIO

from rowgate.errors import SurroundingsError
from rowgate.io.block import Layout
from rowgate.io.places.files import FileDestination, StagedFile, stored_inputs, writing
from rowgate.io.places.files.nameless import Nameless
from rowgate.io.places.location import Location
from rowgate.io.places.place import Destination, Input, Staged


def inputs(location: Location, stack: ExitStack) -> list[Input]:
    location.allow_only()
    return piped_inputs("stdin", standard_input(), location, stack)


def standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise SurroundingsError("standard input is closed; pipe the rows in, or name a file in place of -")
    return sys.stdin.buffer


def piped_inputs(name: str, stream: BinaryIO, location: Location, stack: ExitStack) -> list[Input]:
    copy = Nameless(stack)
    shutil.copyfileobj(stream, copy.file, 1 << 20)
    with copy.open() as start:
        is_json = start.read(64).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")
    suffixes = name if PurePath(name).suffix else "pipe.jsonl" if is_json else "pipe.csv"
    return stored_inputs(name, copy.size, copy.open, location, stack, suffixes=suffixes)


def destination(location: Location) -> Destination:
    location.allow_only("format")
    return _StandardOutput("stdout", f"pipe.{location.options.get('format', 'csv')}")


class _StandardOutput(FileDestination):
    def stage(self, layout: Layout, run_id: str) -> Staged:
        return _HeldBack(self, tempfile.TemporaryFile(), layout)


class _HeldBack(StagedFile):
    def publish(self) -> None:
        self.file.seek(0)
        with writing(self.name):
            shutil.copyfileobj(self.file, sys.stdout.buffer, 1 << 20)
            sys.stdout.buffer.flush()
