"""What flows through a plan. All that is known of a row sits in one frame, under names that no user chose."""

import datetime as dt
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import msgspec
import polars as pl

from rowgate.io.block import Verbatim
from rowgate.result import CheckResult, Result
lazy from rowgate.engine.claims import Recall

FILE = "file"  # UInt32: which of the inputs
LINE = "line"  # Int64
POSITION = "position"  # Int64, from 1 across all inputs; there from the first barrier on
RAW = "raw"  # the record's text
PROBLEM = "problem"  # why the record is malformed
VOUCHED = "vouched"  # of JSON records: see `Block.vouched`
COPYING = "copying"  # the same for a whole block: its valid rows may go out as the bytes they came in
NOW = "now"  # when the run started
SEED = "seed"  # UInt64, from the input's content and the row's place in it; like POSITION, if the plan needs it

FLAGS = "_flags"  # the user's name for the column of flags


@dataclass(frozen=True)
class Rows:
    frame: pl.DataFrame
    progress: float = 0.0
    verbatim: Verbatim | None = None  # holds only while the frame has the block's own rows, in order


class RunState(msgspec.Struct):
    """What one run knows beyond its rows. A plan keeps nothing of a run, so it can be used again."""

    id: str
    now: dt.datetime
    notes: list[str] = []
    findings: list[CheckResult] = []  # checks of the whole table, which barriers judge
    earlier: Callable[[], list[Result]] = list  # this contract's recent runs, newest first
    memory: Recall | None = None  # the keys that earlier runs published


# Sees one block, adds columns to it, and keeps nothing: it may run on any thread or machine.
RowStage = Callable[[pl.DataFrame], pl.DataFrame]


class Barrier:
    """A stage that looks across rows. It gives back every row, in order, with columns added."""

    __slots__ = ()
    keeps_pace: ClassVar[bool] = False  # it gives back each block before it takes the next

    def flow(self, blocks: Iterator[Rows], run: RunState) -> Iterator[Rows]:
        raise NotImplementedError


class InOrder(Barrier):
    """Does nothing but come first, so that the stages after it have POSITION and SEED."""

    keeps_pace = True

    def flow(self, blocks: Iterator[Rows], run: RunState) -> Iterator[Rows]:
        yield from blocks
