"""A run's second half: publishing what is staged. A flow judges all of its inputs before it publishes any."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
lazy import tempfile

import msgspec
import polars as pl

from rowgate.engine.tally import judge_gate
from rowgate.errors import DataError, SurroundingsError
from rowgate.io.block import Batch
from rowgate.io.places.frames import InMemory
from rowgate.result import CheckResult, Result
from rowgate.running.judging import Judging
from rowgate.running.request import Progress, State

REFUSED = "destination"


class Pending(msgspec.Struct):
    """A judged run whose outputs are staged."""

    result: Result
    judging: Judging
    began: float
    is_retry: bool = False  # the result is that of an earlier run, which published; nothing was read
    _tickets: dict[str, dict[str, Any]] = {}

    def finish(self, *, withhold: bool = False) -> None:
        """Do all that can fail without anybody seeing a row."""
        roles = self._roles(withhold)
        if not ("valid" in roles and self.judging.outputs.staged["valid"].may_refuse):
            with os_errors_explained(), self._failing_on_bad_data():
                self._finish(roles)

    def publish(self, *, withhold: bool = False) -> Result:
        """With `withhold`, the valid rows are not published and no key is remembered, as if the run had failed."""
        self._tell("publishing", 99.0)
        if not self.is_retry:
            with os_errors_explained():
                with self._failing_on_bad_data() as refusals:
                    self._publish(withhold)
                if refusals:
                    self._publish(withhold)
        self._tell("done", 100.0)
        return self.result

    @contextmanager
    def _failing_on_bad_data(self) -> Iterator[list[DataError]]:
        """A destination can still find the valid rows unfit, as by a constraint. That fails the run like any check."""
        refusals: list[DataError] = []
        try:
            yield refusals
        except DataError as error:
            refusals.append(error)
            self.result.outputs.pop("valid", None)
            self.result.checks.insert(
                -1, CheckResult(REFUSED, "error", kind=REFUSED, figure="failed", example=str(error))
            )
            staged = self.judging.outputs.staged
            # If the valid rows got as far as their commit, the other outputs are published already.
            for role in [role for role in staged if "valid" in self._tickets or role not in self._tickets]:
                del staged[role]

    def _roles(self, withhold: bool) -> list[str]:
        """Rejects go first, so that no crash leaves valid rows published and the rest unaccounted for."""
        staged, holds_back = self.judging.outputs.staged, withhold or self.result.status == "failed"
        return [
            role for role in ("rejected", "dropped", "valid") if role in staged and not (role == "valid" and holds_back)
        ]

    def _finish(self, roles: Sequence[str]) -> None:
        staged = self.judging.outputs.staged
        for role in roles:
            if role not in self._tickets:
                self._tickets[role] = staged[role].finish()

    def _publish(self, withhold: bool) -> None:
        result, outputs, keeping, replay = self.result, self.judging.outputs, self.judging.keeping, self.judging.replay
        roles = self._roles(withhold)
        refused = self._deliver() if "valid" in roles and outputs.staged["valid"].may_refuse else []
        self._finish(roles)
        for role in roles:
            destination = outputs.destinations[role]
            if isinstance(destination, InMemory):
                result.frames[role] = destination.frame
            else:
                result.outputs[role] = destination.name
        result.seconds = round(time.monotonic() - self.began, 3)
        keeping.publish(
            {role: outputs.staged[role] for role in roles},
            {role: self._tickets[role] for role in roles},
            replay.positions_of(refused) if replay else [int(name.rpartition(":")[2]) for name in refused],
            replay.resolved(refused) if replay else {},
        )
        if result.skipped or "valid" in roles:
            keeping.record("skipped" if result.skipped else "published")
        else:
            keeping.record("withheld" if result.status != "failed" and "valid" in outputs.staged else "unpublished")

    def _deliver(self) -> list[str]:
        """Rows that the destination refuses become rejects, and the gate judges them too. Gives their ids."""
        result, outputs = self.result, self.judging.outputs
        check = CheckResult(REFUSED, "ok", result.rows.valid, kind=REFUSED, setting=outputs.destinations["valid"].name)
        ids: list[str] = []
        for refused in outputs.staged["valid"].deliver():
            outputs.set_aside("rejected", Batch(refused.with_columns(_rules=pl.lit(REFUSED))))
            check.level, check.example = "warning", "the destination refused rows; its answers are in the rejects"
            ids += refused["_id"].to_list()
        check.failed = len(ids)
        result.rows.valid -= check.failed
        result.rows.rejected += check.failed
        result.checks[-1:] = [check, judge_gate(result.rows, self.judging.gate, result.inputs)]
        return ids

    def _tell(self, state: State, percent: float) -> None:
        if progress := self.judging.request.progress:
            progress(Progress(state, percent, self.result.rows.read))


@contextmanager
def os_errors_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = error.filename or f"while working, perhaps in {tempfile.gettempdir()} (set TMPDIR to move that)"
        raise SurroundingsError(f"{place}: {error.strerror or error}") from error
