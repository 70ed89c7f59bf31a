"""Structured Streaming: a handler for `foreachBatch`."""

from collections.abc import Callable, Iterator, Mapping
from copy import replace
from typing import Any

lazy from pyspark.sql import DataFrame

from rowgate.contract.compile import column_plan, draft_arrival, step_id
from rowgate.contract.model import Terms
from rowgate.engine.plan import Plan, Surroundings
from rowgate.engine.rows import Barrier, InOrder
from rowgate.errors import Mistake
from rowgate.result import Result
from rowgate.running.request import Request
from rowgate.steps.job import Job
lazy from rowgate.api import Contract

type Handler = Callable[[DataFrame, int], object]
_EDGES = "so its verdicts would depend on where a batch ends; leave it out, and run it over the whole table later"


def for_each_batch(
    contract: Contract,
    *,
    valid: Handler,
    rejected: Handler,
    dropped: Handler | None = None,
    tables: Mapping[str, Any] | None = None,
    on_result: Callable[[Result, int], object] | None = None,
) -> Callable[[DataFrame, int], None]:
    """Each of `valid`, `rejected` and `dropped` is called as `foreachBatch` would call it, with its own rows.

    A batch that exceeds a stated limit hands over its rejects and raises `GateFailed`, which stops the query.
    """
    if mistakes := list(_edge_mistakes(contract.terms, Surroundings(contract.origin.folder, ()))):
        raise contract.origin.error(mistakes)

    def handle(batch: DataFrame, batch_id: int) -> None:
        # A batch that is delivered again gives its rejects the same ids.
        request = Request(inputs=[batch], tables=tables or {}, run_id=f"batch-{batch_id}", is_batch=True)
        result = contract.execute(request)
        if on_result:
            on_result(result, batch_id)
        for role, handler in (("rejected", rejected), ("dropped", dropped)):
            if handler and role in result.frames:
                handler(getattr(result, role), batch_id)
        valid(result.valid, batch_id)

    return handle


def _edge_mistakes(terms: Terms, around: Surroundings) -> Iterator[Mistake]:
    for name, column in terms.columns.items():
        if column.rule("unique"):
            yield Mistake(("columns", name, "unique"), f"{name}.unique looks across rows, {_EDGES}")
    plan = column_plan(replace(terms, like=None), draft_arrival(terms.columns), around, is_draft=True)
    if known := _barriers(plan):
        yield Mistake(("columns",), f"a window or aggregate here looks across rows, {_EDGES}")
    for index, step in enumerate(terms.steps):
        with plan.at("steps", index):
            step.compile(plan, name := step_id(index, step))
        if isinstance(step, Job):
            yield Mistake(("steps", index), f"{name} is a job, which a DataFrame cannot be given to; leave it out")
        elif _barriers(plan) > known:
            yield Mistake(("steps", index), f"{name} looks across rows, {_EDGES}")
        known = _barriers(plan)


def _barriers(plan: Plan) -> int:
    return sum(isinstance(stage, Barrier) and not isinstance(stage, InOrder) for stage in plan.stages())
