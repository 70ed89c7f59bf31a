"""What a caller asks of a run."""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from rowgate.engine.runner import Runner, run_plan
from rowgate.io.block import BLOCK_BYTES
from rowgate.settings import Scalar

State = Literal["opening", "checking", "job", "publishing", "done"]


@dataclass(frozen=True)
class Progress:
    state: State
    percent: float
    rows: int  # read so far


class Request(msgspec.Struct, frozen=True, kw_only=True):
    inputs: Sequence[Any]  # locations, frames or ready `Input`s
    routes: bool = True  # False for `check`
    is_replay: bool = False  # the inputs are corrected rejects
    # Locations or ready `Destination`s. With no place for the valid rows, all rows are kept in memory.
    valid: Any = None
    rejected: Any = None
    dropped: Any = None
    variables: Mapping[str, str] = {}
    tables: Mapping[str, Any] = {}  # beside the contract's, or in place of their locations
    fail_above: Scalar | None = None
    run_id: str | None = None
    force: bool = False  # load a delivery although it was published before
    progress: Callable[[Progress], None] | None = None
    runner: Runner = run_plan
    block_bytes: int = BLOCK_BYTES
    is_recorded: bool = True  # False for a trial that the audit trail should not list
    is_of_flow: bool = False  # until its flow has ended, the same input again is a retry
    as_of: dt.datetime | None = None  # judge as a run that started then did, without the keys published since
    # One batch of a stream: it is not recorded as a run, is never skipped, and has no default gate.
    is_batch: bool = False
    # A 64-bit integer other than 0 for each record, in order, that stays the same when the record is delivered again.
    record_ids: Sequence[int] | None = None
