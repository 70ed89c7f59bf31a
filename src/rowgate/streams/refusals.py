"""What a stream cannot honour, because a record's verdict would depend on where the batches begin and end."""

from collections.abc import Iterator
from copy import replace

from rowgate.api import Contract
from rowgate.contract.compile import draft_plans, step_id
from rowgate.contract.model import Terms
from rowgate.engine.across import ByPartition, Measuring, OverAll
from rowgate.engine.plan import Surroundings
from rowgate.errors import Mistake
from rowgate.steps.job import Job
from rowgate.steps.repeats import Dedupe, Unique
from rowgate.steps.step import Step

_ON_FILES = "use it with rowgate run, on what the stream has written"
_WINDOW = "an aggregate or a window would see one batch only"


def refuse_batch_edges(contract: Contract) -> None:
    around = Surroundings(contract.origin.folder, list(contract.terms.tables))
    if mistakes := list(_mistakes(contract.terms, around)):
        raise contract.origin.error(mistakes)


def _mistakes(terms: Terms, around: Surroundings) -> Iterator[Mistake]:
    if terms.like is not None:
        yield Mistake(("like",), "a stream cannot use like, which judges a table as a whole; declare the columns")
    bare = replace(terms, like=None, json_schema=None, steps=())
    has_windows = _windows(bare, around) > 0
    for name, column in terms.columns.items():
        if column.rule("unique"):
            cure = f"write the step unique: {{by: {name}, remember: 30d}}"
            yield Mistake(("columns", name, "unique"), f"in a stream, unique would hold within one batch only; {cure}")
        others = (
            {other: type(own)(type=own.type, scale=own.scale) for other, own in terms.columns.items()}
            if has_windows
            else {}
        )
        if has_windows and _windows(replace(bare, columns=others | {name: column}), around):
            yield Mistake(("columns", name), f"a stream cannot check {name}: {_WINDOW}; {_ON_FILES}")
    before = _windows(bare, around)
    for index, step in enumerate(terms.steps):
        after = _windows(replace(bare, steps=terms.steps[: index + 1]), around)
        cause = _cause(step, terms, index) or (f"{_WINDOW}; {_ON_FILES}" if after > before else None)
        if cause:
            yield Mistake(("steps", index), f"a stream cannot run {step_id(index, step)}: {cause}")
        before = after


def _cause(step: Step, terms: Terms, index: int) -> str | None:
    earlier = terms.steps[:index]
    if step.kind in ("measure", "distribution") or getattr(step, "drop_empty_columns", False):
        return f"it would see one batch only; {_ON_FILES}"
    if isinstance(step, Job) and step.crosses_rows:
        return f"only a sql job that takes each row by itself gives the same rows in any batch; {_ON_FILES}"
    if not isinstance(step, Dedupe | Unique):
        return None
    if not step.remembers:
        return "it would hold within one batch only; give it remember, such as remember: 30d"
    if any(isinstance(other, Job) for other in earlier):
        return "past a job, a record that is delivered again would be its own duplicate; put it before the job"
    if step.dedupe.order_by if isinstance(step, Dedupe) else step.unique.keep == "none":
        return "the first copy has gone on before the next arrives; leave out order_by and keep: none"
    is_closed = terms.extra != "keep" or any(other.kind == "select" for other in earlier)
    if isinstance(step, Dedupe) and not is_closed and list(map(str.lower, step.dedupe.by or ())) in ([], ["true"]):
        return "the columns of a whole row change from batch to batch; give it by, or set extra: drop"
    return None


def _windows(terms: Terms, around: Surroundings) -> int:
    plans = draft_plans(terms, around)
    return sum(isinstance(stage, ByPartition | OverAll | Measuring) for plan in plans for stage in plan.stages())
