"""Counts over a stretch of time, judged against the contract's limits and entered in the audit trail."""

import datetime as dt
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from copy import replace

from rowgate.engine.limits import Gate, level_of
from rowgate.engine.tally import SAMPLES, judge_gate
from rowgate.errors import SurroundingsError
from rowgate.ledger.home import Home
from rowgate.ledger.runs import History, Run
from rowgate.result import CheckResult, Level, Result
from rowgate.running.keeping import fingerprint
from rowgate.streams.order import Order
from rowgate.streams.routing import FailedOver, Outcome, log

FAILOVER = "failover"
_LEVELS: list[Level] = ["not_evaluated", "ok", "warning", "error"]


class Sum:
    """Outcomes added up. It does not grow with their number."""

    def __init__(self, outline: Result) -> None:
        self._began, now = time.monotonic(), dt.datetime.now(dt.UTC)
        self._result = Result(
            outline.run_id,
            outline.contract,
            started=f"{now:%Y-%m-%dT%H:%M:%SZ}",
            inputs=outline.inputs,
            outputs=outline.outputs,
            notes=outline.notes,
        )
        self.rows = self._result.rows
        self.checks = {
            check.id: replace(check, checked=0, failed=0, example=None)
            for check in outline.checks
            if check.id != "gate"
        }
        self.failover = CheckResult(FAILOVER, "ok", kind=FAILOVER, setting=outline.outputs[FAILOVER], fail_above="0")

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    def add(self, outcome: Outcome) -> None:
        if isinstance(outcome, FailedOver):
            self.failover.checked += outcome.count
            self.failover.failed += outcome.count
            self.failover.example = self.failover.example or outcome.cause
            return
        self.failover.checked += outcome.rows.read
        self.rows.add(outcome.rows)
        self._result.samples += outcome.samples[: SAMPLES - len(self._result.samples)]
        for name, counts in outcome.summaries.items():
            together = Counter(self._result.summaries.get(name, {})) + Counter(counts)
            self._result.summaries[name] = dict(together.most_common(1000))
        for check in outcome.checks:
            if check.id != "gate":
                own = self.checks.setdefault(check.id, replace(check, checked=0, failed=0))
                own.checked += check.checked
                own.failed += check.failed
                if own.example is None:
                    own.example, own.example_place = check.example, check.example_place

    def judged(self, gate: Gate) -> Result:
        checks = [
            replace(check, level=level_of(check.failed, check.checked, check.warn_above or 0, check.fail_above))
            for check in (*self.checks.values(), self.failover)
        ]
        checks.append(judge_gate(self.rows, gate, self._result.inputs))
        return replace(self._result, rows=replace(self.rows), checks=checks, seconds=round(self.age, 3))


class Windows:
    """Any thread may call it."""

    def __init__(
        self, order: Order, outline: Result, gate: Gate, seconds: float, on_window: Callable[[Result], None]
    ) -> None:
        terms, origin = order.contract.terms, order.contract.origin
        self._history = History(Home.find(terms.home, origin.folder, order.variables))
        self._fingerprint, self._file = fingerprint(terms), origin.file and os.path.abspath(origin.file)
        self._outline, self._seconds, self._on_window = outline, seconds, on_window
        self._gate = replace(gate, fail_above="100%" if gate.fail_above is None else gate.fail_above, allow_empty=True)
        self._lock = threading.Lock()
        self._whole, self._window = Sum(outline), Sum(outline)
        self._worst: dict[str, CheckResult] = {}
        self.statuses: Counter[str] = Counter()

    def add(self, outcome: Outcome) -> None:
        with self._lock:
            self._whole.add(outcome)
            self._window.add(outcome)

    def turn(self, *, is_last: bool = False) -> None:
        """Close the window if its time is up. One without records leaves no trace."""
        if not is_last and self._window.age < self._seconds:
            return
        with self._lock:
            window, self._window = self._window, Sum(self._outline)
        if not window.failover.checked:
            return
        result = window.judged(self._gate)
        if earlier := self.statuses.total():
            result.run_id += f"-{earlier + 1}"
        with self._lock:
            self.statuses[result.status] += 1
            for check in result.checks:
                self._worst[check.id] = max(
                    self._worst.get(check.id, check), check, key=lambda c: _LEVELS.index(c.level)
                )
        for level, line in () if is_last else result.log:  # the caller hears of the last one in the result
            log.log({"error": logging.ERROR, "warning": logging.WARNING}.get(level, logging.DEBUG), "%s", line)
        try:
            self._history.record(Run(result, "stream", "published", self._fingerprint, self._file))
        except SurroundingsError as error:
            log.warning("this window is not recorded: %s", error)
        self._on_window(result)

    def whole(self) -> Result:
        """All counts so far. Each check has the worst level that it reached in any window."""
        with self._lock:
            result = self._whole.judged(self._gate)
            for check in result.checks:
                if worst := self._worst.get(check.id):
                    check.level, check.example, check.example_place = worst.level, worst.example, worst.example_place
        return result
