"""Driving blocks through a plan, from the inputs to the outputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from copy import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import polars as pl

from rowgate.engine.parallel import InTurn, Step, through
from rowgate.engine.route import Router
from rowgate.engine.rows import FILE, POSITION, SEED, Barrier, Rows, RowStage, RunState
from rowgate.engine.tally import SAMPLES, Tally
from rowgate.io.block import Batch, Block, Source
from rowgate.io.places.place import Sink

# `run_plan`, or what another engine has in its place.
Runner = Callable[..., Tally]

# Putting failures in words has a high fixed cost, so those of several blocks are gathered up to these limits.
_FAILURES_AT_ONCE = 20_000
_BLOCKS_AT_ONCE = 16


class Routed(msgspec.Struct, frozen=True):
    """The outcome of some rows."""

    tally: Tally
    encoded: dict[str, Any]  # for the sink of each role that gets any of them
    progress: float
    failing: pl.DataFrame | None = None  # those that failed a check, while they are still to be explained


def run_plan(
    router: Router,
    sources: Sequence[Source],
    sinks: Mapping[str, Sink],
    run: RunState,
    *,
    seeds: Sequence[int] = (),
    first_position: int = 1,
    on_block: Callable[[float, int], None] = lambda share, rows: None,
) -> Tally:
    """Row stages run on several blocks at once; barriers, and writing, take the blocks in order."""
    total = Tally()
    writes_csv = "valid" in sinks and sinks["valid"].copies == "csv"
    for source in sources:
        source.sieve = router.plan.sieve

    def load(numbered: tuple[int, Callable[[], Block]]) -> Rows | None:
        number, read = numbered
        block = read()
        if block.verbatim and not (writes_csv and router.copying.is_worth_trying()):
            block = replace(block, verbatim=None)
        return router.plan.arrival.rows(number, block, run) if len(block.lines) else None

    with ExitStack() as stack:

        def own(blocks: Any) -> Any:
            return stack.enter_context(closing(blocks))

        blocks = own((number, read) for number, source in enumerate(sources) for read in source.blocks())
        steps: list[Step] = [load]
        for number, (stages, barrier) in enumerate(_segments(router.stages)):
            steps.append(partial(apply, stages))
            if number == 0:
                steps.append(InTurn(partial(_numbered, position=first_position, seeds=seeds)))
            if barrier and barrier.keeps_pace:
                steps.append(InTurn(partial(barrier.flow, run=run)))
            elif barrier:
                blocks, steps = own(barrier.flow(own(through(steps, blocks)), run)), []
        steps += [
            partial(route, router, sinks=sinks, run_id=run.id),
            InTurn(gathered),
            partial(explained, router, rejects=sinks.get("rejected"), run_id=run.id, so_far=total),
        ]
        for routed in own(through(steps, blocks)):
            for role, part in routed.encoded.items():
                sinks[role].write(part)
            total.add(routed.tally)
            on_block(routed.progress, total.rows.read)
            del routed
    return total


def apply(stages: Sequence[RowStage], rows: Rows) -> Rows:
    frame = rows.frame
    for stage in stages:
        frame = stage(frame)
    return replace(rows, frame=frame)


def route(router: Router, rows: Rows, sinks: Mapping[str, Sink], run_id: str) -> Routed:
    """Count a judged block, and encode its valid and dropped rows."""
    frame = rows.frame
    tally = Tally.of(frame, router)
    batches = {}
    if "valid" in sinks and tally.rows.valid:
        batches["valid"] = router.valid_rows(rows, sinks["valid"].copies)
        if sinks["valid"].may_refuse:
            batches["valid"] = replace(batches["valid"], origins=router.origins(frame, run_id))
    if "dropped" in sinks and tally.rows.dropped:
        batches["dropped"] = router.dropped_rows(frame, run_id)
    failing = router.failing_rows(frame) if any(tally.failed.values()) else None
    return Routed(tally, {role: sinks[role].encode(batch) for role, batch in batches.items()}, rows.progress, failing)


def explained(router: Router, routed: Routed, rejects: Sink | None, run_id: str, so_far: Tally) -> Routed:
    """Put the failures in words: the rejects for their sink, and the examples that `so_far` is still short of."""
    if routed.failing is None:
        return routed
    plan, tally, failing = router.plan, routed.tally, routed.failing.rechunk()
    failed = [check for check in plan.checks if failing[check.failed].any()]
    needs_samples = len(so_far.samples) < SAMPLES
    worded = [check for check in failed if rejects or needs_samples or so_far.wants_words(check)]
    if not worded:
        return replace(routed, failing=None)
    failures = router.wording.failures(failing, worded)
    for check in filter(so_far.wants_words, worded):
        tally.illustrate(check, failures.of(check), failing, plan)
    is_rejected = failing[router.rejected]
    rejected = failing if is_rejected.all() else failing.filter(is_rejected)
    if not rejected.height or not (rejects or needs_samples):
        return replace(routed, failing=None)
    rules, reasons = failures.causes(is_rejected)
    if not rejects:  # only the samples are wanted
        rejected, rules, reasons = rejected.head(SAMPLES), rules.head(SAMPLES), reasons.head(SAMPLES)
    batch = Batch(router.set_aside(rejected, rules, reasons, run_id))
    if needs_samples:
        tally.sample(batch.values.head(SAMPLES), router.cells_at_fault(rejected.head(SAMPLES), failed), plan)
    if rejects and rejects.marks_cells:
        batch = replace(batch, failing=pl.Series(router.cells_at_fault(rejected, failed), dtype=pl.List(pl.String)))
    return Routed(tally, routed.encoded | ({"rejected": rejects.encode(batch)} if rejects else {}), routed.progress)


def gathered(outcomes: Iterator[Routed]) -> Iterator[Routed]:
    """Move each block's failing rows on to a later block, until they are many or it is the last."""
    waiting: list[pl.DataFrame] = []
    for routed in outcomes:
        waiting += [] if routed.failing is None else [routed.failing]
        is_due = routed.progress >= 1 or sum(frame.height for frame in waiting) >= _FAILURES_AT_ONCE
        if waiting and (is_due or len(waiting) >= _BLOCKS_AT_ONCE):
            yield replace(routed, failing=pl.concat(waiting))
            waiting = []
        else:
            yield replace(routed, failing=None)
    if waiting:
        yield Routed(Tally(), {}, 1.0, pl.concat(waiting))


def _segments(stages: Sequence[RowStage | Barrier]) -> list[tuple[list[RowStage], Barrier | None]]:
    """The row stages before each barrier, and then those after the last."""
    segments: list[tuple[list[RowStage], Barrier | None]] = []
    before: list[RowStage] = []
    for stage in stages:
        if isinstance(stage, Barrier):
            segments.append((before, stage))
            before = []
        else:
            before.append(stage)
    return [*segments, (before, None)]


def _numbered(blocks: Iterator[Rows], position: int, seeds: Sequence[int]) -> Iterator[Rows]:
    draws = list(seeds)
    for rows in blocks:
        height = rows.frame.height
        numbers = [pl.Series(POSITION, np.arange(position, position + height, dtype=np.int64))]
        position += height
        if draws and height:
            file = rows.frame[FILE][0]
            numbers.append(pl.Series(SEED, np.arange(height, dtype=np.uint64) + np.uint64(draws[file])))
            draws[file] += height
        yield replace(rows, frame=rows.frame.hstack(numbers))


def judge_alone(router: Router, block: Block, run: RunState) -> pl.DataFrame:
    """Judge one block as if it were the whole input."""
    blocks = _numbered(iter([router.plan.arrival.rows(0, block, run)]), 1, [0])
    for stages, barrier in _segments(router.stages):
        blocks = map(partial(apply, stages), blocks)
        blocks = blocks if barrier is None else barrier.flow(blocks, run)
    return pl.concat(rows.frame for rows in blocks)
