"""A flow's run: judge every input, decide the stops, publish, and only then tell anyone."""

import datetime as dt
import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from copy import replace
from functools import partial
from typing import Any

from rowgate.api import Contract
from rowgate.contract.column import Column
from rowgate.errors import Invalid, Mistake, SurroundingsError, UsageError
from rowgate.flows.actions import Action, filled
from rowgate.flows.result import ActionResult, FlowResult
from rowgate.flows.routes import Opened, open_routes, routes_of
from rowgate.flows.tables import Discard, Kept, may_hide_secrets, published_columns, unusable
from rowgate.io.places.tables.options import for_reading
from rowgate.report.log import log, log_checks
from rowgate.running.pending import Pending
from rowgate.running.preparing import new_run_id
from rowgate.running.request import Progress, Request, State
from rowgate.settings import Scalar
lazy from rowgate.flows.flow import Flow


class FlowRun:
    def __init__(
        self,
        flow: Flow,
        variables: Mapping[str, str],
        run_id: str | None,
        fail_above: Scalar | None,
        force: bool,
        progress: Callable[[Progress], None] | None,
    ) -> None:
        now = dt.datetime.now(dt.UTC)
        self._may_be_retry = run_id is not None
        run_id = run_id or new_run_id(now)
        self.flow, self.progress = flow, progress
        self.outcome = FlowResult(run_id, flow.name, flow.terms.context, only_counts=flow.only_counts)
        self.variables = {"run_id": run_id, "date": f"{now:%Y-%m-%d}", **variables}
        self.routes = routes_of(flow, self.variables)
        self.actions = self._resolved_actions()
        self._request = Request(
            inputs=(), variables=self.variables, fail_above=fail_above, force=force, is_of_flow=True
        )
        self._kept: dict[str, Kept] = {}
        self._pending: dict[str, Pending] = {}
        self._stopped: dict[int, str] = {}
        self._decided_on: tuple[int, int] | None = None

    def run(self) -> FlowResult:
        with ExitStack() as stack:
            opened = open_routes(self.routes, stack, may_be_retry=self._may_be_retry)
            self.outcome.was_encrypted = any(item.is_encrypted for own in opened.values() for item in own.inputs)
            for name in opened:
                self._pending[name] = self._judge(name, opened[name], stack)
            self._publish(self._pending, opened)
            self._report()
            for pending in self._pending.values():  # last, so that a retry after a crash also takes the actions
                pending.judging.keeping.mark_told()
        self._tell("done", 100.0)
        return self.outcome

    def _report(self) -> None:
        for result in self.outcome.results:
            log_checks(result)
        for index, action in enumerate(self.actions):
            if done := self._take(index, action):
                self.outcome.actions.append(done)
                log.log(logging.INFO if done.ok and done.kind != "stop" else logging.ERROR, "%s", done)

    def _resolved_actions(self) -> list[Action]:
        actions, mistakes = [], []
        for index, action in enumerate(self.flow.terms.then):
            try:
                email = action.email and action.email.resolved(self.variables)
                webhook = action.webhook and action.webhook.resolved(self.variables)
                actions.append(replace(action, email=email, webhook=webhook))
            except UsageError as error:
                mistakes.append(Mistake(("then", index, action.kind), str(error)))
        if mistakes:
            raise self.flow.origin.error(mistakes)
        return actions

    def _judge(self, name: str, opened: Opened, stack: ExitStack) -> Pending:
        tables = {other: self._table(other) for other in self.routes[name].tables}
        contract = _with_columns(self.flow.contracts[name], {other: table[1] for other, table in tables.items()})
        valid = opened.destinations.get("valid")
        request = replace(
            self._request,
            inputs=opened.inputs or self.routes[name].sources,
            routes=valid is not None,
            valid=valid,
            rejected=opened.destinations.get("rejected"),
            dropped=opened.destinations.get("dropped"),
            tables={other: table[0] for other, table in tables.items()},
            run_id=f"{self.outcome.run_id}.{name}",
            progress=partial(self._tell_of, name) if self.progress else None,
        )
        if any(name in route.tables for route in self.routes.values()):
            if valid is None:  # a check gives no rows
                self._gather(name, contract, request, stack)
            else:
                self._kept[name] = stack.enter_context(closing(Kept(valid)))
                request = replace(request, valid=self._kept[name])
        pending = stack.enter_context(contract.prepare(request))
        first = pending.judging.keeping.published
        if first and name in self._kept and opened.inputs and not first.can_be_read:
            sent = [item for item in opened.inputs if item.name in first.result.inputs] or opened.inputs
            self._gather(name, contract, replace(request, inputs=sent, as_of=first.start), stack)
        self.outcome.inputs[name] = pending.result
        return pending

    def _gather(self, name: str, contract: Contract, request: Request, stack: ExitStack) -> None:
        """Keep an input's valid rows by a trial that is never published."""
        kept = self._kept[name] = stack.enter_context(closing(Kept(Discard("table"))))
        trial = replace(request, routes=True, valid=kept, rejected=Discard("rejects"), dropped=None, is_recorded=False)
        with contract.prepare(replace(trial, force=True, run_id=None, progress=None)):
            pass

    def _table(self, name: str) -> tuple[Any, dict[str, Column]]:
        """An earlier input's valid rows, and what must be said of their columns."""
        kept, contract = self._kept[name], self.flow.contracts[name]
        if any(check.kind == "schema" and check.level == "error" for check in self.outcome.inputs[name].checks):
            return unusable(name, f"this input needs {name} as a table, and {name} could not be read"), {}
        location = self.routes[name].outputs.get("valid")
        keeping = self._pending[name].judging.keeping
        lacks_older_rows = kept.change is not None and keeping.leaves_out_published
        if location is None or (kept.layout is not None and not lacks_older_rows):
            return kept.frame(), kept.sensitive_columns()
        if location.scheme in ("-", "http", "https"):
            why = f"{name} was loaded before, to a place that cannot be read back as a table; --force loads it again"
            return unusable(name, why), {}
        noted = keeping.columns_published
        if not noted and may_hide_secrets(contract, self.flow.contracts.values()):
            why = f"{name} was loaded by a run that is pruned, and only that knew which of its columns are sensitive"
            return unusable(name, f"{why}; --force loads it again"), {}
        columns = published_columns(contract, contract.origin.folder, noted)
        if kept.layout is None:
            return for_reading(location), columns
        return kept.after(for_reading(location), columns), kept.sensitive_columns()

    def _publish(self, pending: Mapping[str, Pending], opened: Mapping[str, Opened]) -> None:
        """A destination can still fail its input. An API shows that only as it takes rows, so it goes first."""
        refusing = [name for name in pending if any(place.may_refuse for place in opened[name].destinations.values())]
        outcome = self.outcome
        for own in pending.values():  # so that a full disk or a broken constraint stops all of them or none
            own.finish(withhold=self._has_failed())
        for name in sorted(pending, key=lambda name: name not in refusing):
            result, withhold = pending[name].result, self._has_failed()
            if withhold and result.status in ("passed", "warned") and opened[name].destinations and not result.outputs:
                result.notes.append(f"the valid rows were held back, because {outcome.why_failed()}")
            done = [other for other, own in outcome.inputs.items() if "valid" in own.outputs]
            try:
                pending[name].publish(withhold=withhold)
            except SurroundingsError as error:
                if not done:
                    raise
                cure = f"run the flow again with --run-id {outcome.run_id} to publish only the rest"
                raise SurroundingsError(f"{error}. Published already: {', '.join(done)}; {cure}") from error
        self._has_failed()

    def _has_failed(self) -> bool:
        """The stops are decided anew whenever a destination has changed the counts."""
        if (counts := (self.outcome.errors, self.outcome.warnings)) != self._decided_on:
            self._decided_on = counts
            self._decide_stops()
        return self.outcome.status == "failed"

    def _decide_stops(self) -> None:
        values = self.outcome.context
        for index, action in enumerate(self.actions):
            if action.stop is not None and index not in self._stopped:
                try:
                    if action.is_due(values):
                        self._stopped[index] = filled(action.stop, values)
                except Invalid as error:  # nobody knows that it is safe to go on
                    self._stopped[index] = f"{filled(action.stop, values)}; {error}"
        self.outcome.stops = [text for _, text in sorted(self._stopped.items())]

    def _take(self, index: int, action: Action) -> ActionResult | None:
        if action.stop is not None:
            return ActionResult("stop", self._stopped[index]) if index in self._stopped else None
        values, notification = self.outcome.context, action.notification
        try:
            is_due = action.is_due(values)
            if notification is None:
                return ActionResult("log", filled(action.log or "", values)) if is_due else None
            if notification.lack:  # said on good days too, so that it is mended before it matters
                return ActionResult(action.kind, f"{'not sent' if is_due else 'not ready'}: {notification.lack}", False)
            if is_due:
                return ActionResult(action.kind, notification.send(self.outcome, partial(filled, values=values)))
        except (Invalid, SurroundingsError) as error:
            return ActionResult(action.kind, f"failed: {error}", ok=False)
        return None

    def _tell_of(self, name: str, progress: Progress) -> None:
        if progress.state in ("publishing", "done"):
            self._tell("publishing", 99.0)
        else:
            before = list(self.routes).index(name)
            self._tell(progress.state, round((99 * before + progress.percent) / len(self.routes), 1), progress.rows)

    def _tell(self, state: State, percent: float, rows: int = 0) -> None:
        if self.progress:
            rows += sum(result.rows.read for result in self.outcome.inputs.values())
            self.progress(Progress(state, percent, rows))


def _with_columns(contract: Contract, columns: Mapping[str, dict[str, Column]]) -> Contract:
    tables = {**contract.tables, **{name: contract.tables[name].knowing(known) for name, known in columns.items()}}
    return replace(contract, tables=tables) if any(columns.values()) else contract
