"""What becomes of a row with a value that cannot be worked out."""

from collections.abc import Iterable, Mapping
from copy import replace

import polars as pl

from rowgate.engine.checks import NewCheck
from rowgate.engine.limits import Judged
from rowgate.engine.plan import Plan, Value
from rowgate.engine.scope import sources_of
from rowgate.expressions.terms import first_fault
from rowgate.steps.step import Step


def told_already(plan: Plan, terms: Judged, reads: Mapping[str, Value]) -> list[str]:
    """Masks of the nulls that a lenient `type` left, for a check to skip unless it guards what is published."""
    sources = set() if terms.action == "reject" else set(sources_of(reads.values()))
    lenient = (check for check in plan.checks if check.kind == "type" and not check.rejects)
    return [check.failed for check in lenient if sources.intersection(check.sources)]


def reject_faults(
    plan: Plan,
    step: Step,
    default_id: str,
    reads: Mapping[str, Value],
    faults: Iterable[pl.Expr | None],
    skips: Iterable[str] = (),
) -> frozenset[str]:
    """Claims the step's id, and gives the mask of the rows that it rejects, if there can be any.

    Only gone rows and `skips` are passed over: the caller knows which broken cells bear on which fault.
    """
    fault = first_fault(faults)
    if fault is None:
        plan.claim_id(step.name, default_id)
        return frozenset()
    quoted = {name: replace(value, broken=frozenset()) for name, value in reads.items()}
    check = NewCheck(plan, Judged(name=step.name), default_id, step.kind, quoted, skips=skips)
    return frozenset([check.fails_where(pl.lit(False), pl.lit(""), fault=fault, is_listed=False).failed])
