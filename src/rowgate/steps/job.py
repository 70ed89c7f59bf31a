"""A job takes all the rows still valid and gives a new table, from which the steps after it go on."""

import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import msgspec
import polars as pl

from rowgate.engine.checks import NewCheck
from rowgate.engine.limits import Judged
from rowgate.engine.plan import Plan, Surroundings
from rowgate.engine.rows import RunState
from rowgate.errors import Invalid
from rowgate.io.block import Batch, Source
from rowgate.settings import duration, setting
from rowgate.steps.step import Step
from rowgate.values.rules import Marks

REJECT = "_reject"


class JobInput(msgspec.Struct, frozen=True):
    schema: pl.Schema
    frames: Callable[[], Iterator[pl.DataFrame]]  # the rows, in order and from disk, as often as needed
    is_sensitive: bool  # some column is, so the job's own messages may quote what must not be shown
    run: RunState
    surroundings: Surroundings
    variables: dict[str, str]
    home: Callable[[], Path]  # made on the first call
    retention: dt.timedelta
    stack: ExitStack  # ends with the run
    batches: Callable[[], Iterator[Batch]]  # the same rows, with the stored types of JSON and Excel cells
    marks: Marks


@dataclass(frozen=True)
class Job(Judged, Step):
    """Its limits and action apply to the rows that it returns with text in `_reject`."""

    timeout: str = setting("How long the job may take before it is ended, such as 30m.", "6h")

    @property
    def crosses_rows(self) -> bool:
        """What it makes of a row may depend on other rows, so it must see the whole input at once."""
        return True

    @property
    def needs_every_row(self) -> bool:
        """It is known to make wrong rows of a part of its input. Of a program, nobody knows."""
        return False

    def mistakes(self) -> Iterator[tuple[str, str]]:
        yield from super().mistakes()
        yield from duration_mistake("timeout", self.timeout)

    def check(self, plan: Plan) -> None:
        """Raise `Invalid` for what can be seen to be wrong before any row is read."""

    def run(self, table: JobInput, name: str) -> Source:
        """`name` is the step's id, for messages and for the source. A job that fails is a `SurroundingsError`."""
        raise NotImplementedError

    def compile(self, plan: Plan, default_id: str) -> None:
        """The start of the plan over the job's output."""
        reject = plan.columns.pop(REJECT, None)
        plan.arrived.pop(REJECT, None)
        reason = pl.lit(None, pl.String) if reject is None else reject.text
        check = NewCheck(plan, self, default_id, self.kind, {})
        check.fails_where(reason != "", reason, is_listed=reject is not None)


def duration_mistake(key: str, text: str) -> Iterator[tuple[str, str]]:
    try:
        duration(text)
    except Invalid as error:
        yield key, str(error)
