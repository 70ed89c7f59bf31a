"""Taking the opened inputs through each leg of the contract, and judging what was counted."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import replace

import msgspec
import polars as pl

from rowgate.contract.compile import Leg, later_plan, legs_of, sees_secrets, step_id
from rowgate.engine.arrival import arrive
from rowgate.engine.limits import Gate
from rowgate.engine.route import Router
from rowgate.engine.tally import SAMPLES, Tally, judge_gate
from rowgate.io.block import Source, Wanted
from rowgate.io.places.place import Input
from rowgate.result import CheckResult, Counts, Result
from rowgate.running.held import Held
from rowgate.running.keeping import Keeping
from rowgate.running.outputs import Outputs
from rowgate.running.plans import checked
from rowgate.running.request import Progress, Request
from rowgate.running.sent import WithoutTaken
from rowgate.running.tables import Tables
from rowgate.running.traces import NotingRaws, column_terms, traces_of
from rowgate.settings import duration
from rowgate.steps.job import JobInput
lazy from rowgate.running.replay import Replay


class Judging(msgspec.Struct):
    request: Request
    tables: Tables
    outputs: Outputs
    keeping: Keeping
    stack: ExitStack
    replay: Replay | None = None

    @property
    def gate(self) -> Gate:
        gate = self.tables.terms.gate
        if self.request.fail_above is not None:
            gate = replace(gate, fail_above=self.request.fail_above)
        # Neither a batch nor a handful of corrections is a delivery, so only a stated limit holds for them.
        if gate.fail_above is None and (self.request.is_batch or self.replay):
            gate = replace(gate, fail_above="100%")
        if self.request.is_batch or (self.replay and self.replay.has_passed_rows):
            gate = replace(gate, allow_empty=True)
        return gate

    def judge(
        self, router: Router, inputs: Sequence[Input], sources: Sequence[Source], wanted: Wanted, result: Result
    ) -> None:
        """Stage every row, and fill in the result."""
        terms, run, legs = self.tables.terms, self.tables.run, legs_of(self.tables.terms)
        seeds = [int.from_bytes(item.digest()[:7]) for item in inputs] if router.plan.needs_seed else []
        position = 1
        for leg, following in zip(legs, [*legs[1:], None], strict=True):
            sinks = self.outputs.aside_sinks(router, is_final=len(legs) == 1 and not wanted.whole_records)
            if following:
                for_job = Held()
                self.stack.callback(for_job.close)
            sinks |= {"valid": for_job} if following else self.outputs.valid_sink(router)
            is_first, keeping = leg is legs[0], self.keeping
            if router.plan.arrival.is_json and keeping.is_replayable and "rejected" in sinks:
                sinks["rejected"] = NotingRaws(sinks["rejected"], keeping.raw_digests, result.contract)
            spared: list[pl.DataFrame] = []
            if is_first and (taken := keeping.positions_taken()):
                sinks["rejected"] = WithoutTaken(sinks["rejected"], taken, spared)
            memory = keeping.memory
            tally = self.request.runner(
                memory.watch(router, is_first=is_first, notes=self.request.routes) if memory else router,
                sources,
                sinks,
                run,
                seeds=seeds,
                first_position=position,
                on_block=self._tell(leg, legs, result),
            )
            position += tally.rows.read
            self._record(tally, router, result, is_first=is_first)
            if any(map(len, spared)):
                self._count_as_delivered(pl.concat(spared), result)
            if is_first and keeping.is_replayable:
                keeping.run.for_replay = traces_of(terms, router.plan, sources, tally.rows.read)
            if following:
                sources = [self._run_job(leg, router, for_job, result)]
                arrival = arrive(sources, Wanted(), has_lines=False)
                plan = later_plan(terms, following, arrival, router.plan, self.tables.surroundings())
                router = checked(plan, self.tables.origin)
        if self.keeping.is_replayable:
            columns = router.plan.columns.items()
            self.keeping.run.columns = {name: column_terms(value.dtype, value.sensitive) for name, value in columns}
        self.outputs.release(router, whole_records=wanted.whole_records)
        if self.replay:
            run.findings[:] = map(_not_for_corrections, run.findings)
        faults = {check.id: check for check in result.checks}
        findings = [_with_faults(finding, faults.pop(finding.id, None)) for finding in run.findings]
        result.checks = [*faults.values(), *findings, judge_gate(result.rows, self.gate, result.inputs)]

    def _tell(self, leg: Leg, legs: list[Leg], result: Result) -> Callable[[float, int], None]:
        progress, done = self.request.progress, next(n for n, other in enumerate(legs) if other is leg)

        def tell(share: float, rows: int) -> None:
            if progress:
                progress(Progress("checking", round(99 * (done + share) / len(legs), 1), result.rows.read or rows))

        return tell

    def _record(self, tally: Tally, router: Router, result: Result, *, is_first: bool) -> None:
        rows, counted = result.rows, tally.rows
        # A job's output is matched with its input by number alone.
        gained = 0 if is_first else counted.read - rows.valid
        result.rows = Counts(
            read=counted.read if is_first else rows.read,
            added=rows.added + max(gained, 0),
            valid=counted.valid,
            rejected=rows.rejected + counted.rejected,
            dropped=rows.dropped + counted.dropped + max(-gained, 0),
            flagged=counted.flagged,
        )
        result.checks += tally.results(router.plan.checks, is_strict=not (self.request.routes or self.gate.is_limited))
        result.samples += tally.samples[: SAMPLES - len(result.samples)]
        result.summaries |= {name: dict(counts.most_common()) for name, counts in tally.summaries.items()}
        result.notes += router.plan.notes

    def _count_as_delivered(self, rows: pl.DataFrame, result: Result) -> None:
        places = dict.fromkeys(f"{file}:{line}" for _, file, line in rows.iter_rows())
        result.rows.valid += rows.height
        result.rows.rejected -= rows.height
        result.samples = [sample for sample in result.samples if sample.place not in places]
        result.notes.append(
            "rows that now fail the contract count as valid, since the API took them before the interruption:"
            f" {rows.height:,}, such as {', '.join(list(places)[:SAMPLES])}"
        )
        if self.replay:
            self.replay.count_as_passed(rows["_id"].to_list())

    def _run_job(self, leg: Leg, router: Router, rows: Held, result: Result) -> Source:
        assert leg.next_job is not None
        if self.request.progress:
            legs = legs_of(self.tables.terms)
            self.request.progress(Progress("job", round(99 * (legs.index(leg) + 1) / len(legs), 1), result.rows.read))
        table = JobInput(
            router.valid_layout.schema,
            rows.frames,
            sees_secrets(self.tables.terms, router.plan),
            self.tables.run,
            self.tables.surroundings(),
            dict(self.tables.variables),
            self.keeping.home.private,
            duration(self.tables.terms.retention),
            self.stack,
            rows.batches,
            router.plan.marks,
        )
        return leg.next_job[1].run(table, step_id(*leg.next_job))


def _with_faults(finding: CheckResult, faults: CheckResult | None) -> CheckResult:
    """A figure and the rows that could not take part in it are one check, at the worse of their levels."""
    if faults is None:
        return finding
    if finding.level == "error" or finding.level == faults.level == "warning":
        return replace(finding, checked=faults.checked, failed=faults.failed)
    return replace(faults, setting=finding.setting, figure=finding.figure)


def _not_for_corrections(finding: CheckResult) -> CheckResult:
    """A figure's bounds are those of a whole delivery."""
    is_figure = finding.kind in ("measure", "distribution")
    return replace(finding, level="not_evaluated", example=None) if is_figure else finding
