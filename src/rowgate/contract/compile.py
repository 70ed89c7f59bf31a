"""From a contract to a plan, in the order that a row meets its parts."""

from collections.abc import Mapping, Sequence
from copy import replace

import msgspec
import polars as pl

from rowgate.contract.cells import compile_cells, take_arrivals
from rowgate.contract.column import Column
from rowgate.contract.model import Terms
from rowgate.contract.secrecy import sensitive_columns
from rowgate.engine.arrival import Arrival, Arrived
from rowgate.engine.checks import NewCheck
from rowgate.engine.claims import Claims, Key
from rowgate.engine.limits import Judged
from rowgate.engine.plan import MALFORMED, Plan, Surroundings, Value
from rowgate.engine.rows import PROBLEM
from rowgate.engine.scope import MASK, named_values, sentence
from rowgate.errors import Invalid, Mistake
from rowgate.io.names import fold
from rowgate.steps.faults import told_already
from rowgate.steps.job import Job
from rowgate.steps.reshape import known_as
from rowgate.steps.step import Step
lazy from rowgate.contract.differences import compare
lazy from rowgate.contract.record_schema import compile_record_schema

type Columns = Mapping[str, Value]


class Leg(msgspec.Struct, frozen=True):
    """The steps from one job, or the start, up to the next job. Each leg has a plan of its own."""

    steps: dict[int, Step]  # by index in the contract
    next_job: tuple[int, Job] | None

    @property
    def is_last(self) -> bool:
        return self.next_job is None


def legs_of(terms: Terms) -> list[Leg]:
    legs: list[Leg] = []
    steps: dict[int, Step] = {}
    for index, step in enumerate(terms.steps):
        if isinstance(step, Job):
            legs.append(Leg(steps, (index, step)))
            steps = {}
        steps[index] = step
    return [*legs, Leg(steps, None)]


def step_id(index: int, step: Step) -> str:
    return step.name or f"{step.kind}_{index + 1}"


def first_plan(terms: Terms, arrival: Arrival, around: Surroundings, *, is_draft: bool = False) -> Plan:
    plan = column_plan(terms, arrival, around, is_draft=is_draft)
    in_template: set[str] = set()
    if terms.like is not None and not is_draft:
        comparison = compare(plan, terms)
        if comparison.differences:  # the run will fail, and steps might read the columns that are missing
            return plan
        in_template = set(map(fold, comparison.template))
    if terms.extra == "drop":
        kept = [name for name in plan.columns if name in terms.columns or fold(name) in in_template]
        plan.columns = {name: plan.columns[name] for name in kept}
        plan.is_open = is_draft and terms.like is not None
    _compile_leg(plan, terms, legs_of(terms)[0])
    return plan


def later_plan(terms: Terms, leg: Leg, arrival: Arrival, before: Plan, around: Surroundings) -> Plan:
    """Over a job's output. Nobody knows where a job put a sensitive value, so then all it gives is sensitive."""
    is_draft = before.is_draft
    plan = Plan(arrival, around, is_draft=is_draft, marks=before.marks, is_open=is_draft, ids=set(before.ids))
    take_arrivals(plan, [column.name for column in arrival.columns] if sees_secrets(terms, before) else ())
    _compile_leg(plan, terms, leg)
    return plan


def sees_secrets(terms: Terms, before: Plan) -> bool:
    """Whether a job after this plan can read a sensitive value."""
    in_tables = any(column.sensitive for table in terms.tables.values() for column in table.columns.values())
    return in_tables or any(value.sensitive for value in before.columns.values())


def column_plan(terms: Terms, arrival: Arrival, around: Surroundings, *, is_draft: bool = False) -> Plan:
    """Up to the last check that needs only the row itself."""
    is_open = is_draft and (terms.extra != "fail" or terms.like is not None)
    plan = Plan(arrival, around, is_draft=is_draft, marks=(terms.read.decimal, terms.read.thousands), is_open=is_open)
    take_arrivals(plan, sensitive := sensitive_columns(terms.columns, arrival))
    malformed = NewCheck(plan, Judged(), MALFORMED, MALFORMED, {}, sees_all=True)
    problem = pl.col(PROBLEM)
    if sensitive and arrival.is_json:  # the keys inside a sensitive object are part of its value
        problem = problem.str.replace("repeats the key .*", "repeats a key")
    malformed.fails_where(pl.col(plan.malformed), problem)
    if terms.json_schema is not None:
        with plan.at("json_schema"):
            compile_record_schema(plan, terms.json_schema, terms.read, terms.columns)
    compile_cells(plan, terms.columns, terms.read)
    # A `when` skips the rows where what it reads is broken, so the plain ones go first.
    required = [(name, rule) for name, column in terms.columns.items() if (rule := column.rule("required"))]
    for name, rule in sorted(required, key=lambda pair: pair[1].when is not None):
        with plan.at("columns", name, "required"):
            _require(plan, name, rule, terms.columns[name].rule("type"))
    for name, column in terms.columns.items():
        _check_values(plan, name, column)
    return plan


def draft_plans(terms: Terms, around: Surroundings) -> list[Plan]:
    """A plan for each leg, made without an input."""
    plans = [first_plan(terms, draft_arrival(terms.columns), around, is_draft=True)]
    for leg in legs_of(terms)[1:]:
        plans.append(later_plan(terms, leg, Arrival(), plans[-1], around))
    return plans


def find_mistakes(terms: Terms, around: Surroundings) -> tuple[list[Mistake], list[Mistake]]:
    """What can be seen to be wrong without an input, and the unknown names that may be mistakes too."""
    plans = draft_plans(terms, around)
    mistakes = [mistake for plan in plans for mistake in plan.mistakes]
    for name, table in terms.tables.items():
        own = Terms(read=table.read, columns=table.columns)
        found, _ = find_mistakes(own, around)
        mistakes += [replace(mistake, path=("tables", name, *mistake.path)) for mistake in found]
    return mistakes, [mistake for plan in plans for mistake in plan.assumed]


def read_by_steps(terms: Terms, around: Surroundings) -> list[str]:
    """The undeclared columns that steps expect of the input."""
    return first_plan(terms, draft_arrival(terms.columns), around, is_draft=True).undeclared


def draft_arrival(columns: Mapping[str, Column]) -> Arrival:
    return Arrival(tuple(Arrived(name, f"a{n}", pl.String(), False, True) for n, name in enumerate(columns)))


def _column_check(plan: Plan, terms: Judged, name: str, key: str, setting: str) -> NewCheck:
    reads = {name: plan.columns[name]}
    skips = told_already(plan, terms, reads)
    return NewCheck(plan, terms, f"{name}.{key}", key, reads, column=name, setting=setting, skips=skips)


def _require(plan: Plan, name: str, terms: Judged, typing: Judged | None) -> None:
    value = plan.columns[name]
    is_filled = value.expr.is_not_null()
    # A sheet's reader has made null of every empty cell.
    if value.dtype == pl.String and not (plan.arrival.is_sheet and value.slot in value.sources):
        is_filled &= value.expr != ""
    check = _column_check(plan, terms, name, "required", "true")
    meets_unconverted = typing and typing.action != "reject" and terms.action == "reject"
    problem = "empty or not of its type" if meets_unconverted else "empty"
    # A row that is only flagged or counted goes on to be published, so no later check may skip it.
    if rejects := check.passes_where(is_filled, pl.lit(f"{name} is {problem}, but is required")).rejects:
        plan.columns[name] = replace(value, broken=value.broken | {rejects})


def _check_values(plan: Plan, name: str, column: Column) -> None:
    reads = {name: plan.columns[name]}
    for key, rule, test in column.tests() if reads[name].is_known else ():
        with plan.at("columns", name, key):
            passes, problem = test(reads[name], rule.value)
            setting = ", ".join(map(str, rule.value[:20])) if isinstance(rule.value, tuple) else str(rule.value)
            if reads[name].sensitive and isinstance(rule.value, tuple):  # a list names values that rows hold
                setting = MASK
            check = _column_check(plan, rule, name, key, setting)
            check.passes_where(passes, sentence(named_values(reads), f" {problem}"))


def _compile_leg(plan: Plan, terms: Terms, leg: Leg) -> None:
    before_steps = dict(plan.columns)
    met: dict[int, Columns] = {}  # by each step
    keeper = None
    for index, step in leg.steps.items():
        met[index], known = dict(plan.columns), len(plan.checks)
        with plan.at("steps", index):
            step.compile(plan, step_id(index, step))
        if keeper and any(check.rejects == check.failed and check.kind != "unique" for check in plan.checks[known:]):
            plan.notes.append(f"{step_id(index, step)} can reject the one copy that {keeper} kept; put it before that")
        keeper = step_id(index, step) if step.kind in ("dedupe", "unique") else keeper
    if leg.next_job:
        with plan.at("steps", leg.next_job[0]):
            leg.next_job[1].check(plan)
    else:
        # A column's `when` and `message` may name columns that the steps have renamed or left out.
        met[len(terms.steps)] = final = plan.columns
        declared = {name: value for name in terms.columns if (value := _as_it_ends(plan, name, terms.steps, met))}
        plan.columns = before_steps | final | declared
        _check_unique(plan, terms.columns, declared)
        plan.columns = final
    if not (plan.columns or plan.is_open or plan.arrival.is_json):
        plan.mistakes.append(Mistake((), "no column is left to write; declare one, or keep the undeclared ones"))


def _check_unique(plan: Plan, columns: Mapping[str, Column], declared: Columns) -> None:
    """Those that reject share one barrier, since a row that repeats one key must not claim another."""
    for rejecting in (True, False):
        invalid = plan.invalid
        checks: dict[str, tuple[NewCheck, Key]] = {}
        for name, column in columns.items():
            rule = column.rule("unique")
            with plan.at("columns", name, "unique"):
                if rule and (rule.action == "reject") == rejecting:
                    if name not in declared:
                        raise Invalid(f"the job's output has no {name}; check it with a unique step before the job")
                    reads = {name: declared[name]}
                    new = NewCheck(
                        plan, rule, f"{name}.unique", "unique", reads, column=name, setting="true", skips=invalid
                    )
                    checks[name] = new, Key.of(plan, reads, new.skipped)
        if checks:
            plan.then(Claims(tuple(key for _, key in checks.values()), plan.arrival.is_in_memory))
        for name, (check, key) in checks.items():
            with plan.at("columns", name, "unique"):
                check.fails_where(key.is_taken, sentence(named_values(check.reads), " repeats ", key.taken_by(plan)))


def _as_it_ends(plan: Plan, name: str, steps: Sequence[Step], met: Mapping[int, Columns]) -> Value | None:
    """A declared column after the steps, which may rename, replace or leave it out. None if a job loses it."""
    index = 0
    while index < len(steps) and (later := steps[index].name_after(name)):
        name, index = later, index + 1
    if index not in met:
        return None
    if found := known_as(name, met[index]):
        return met[index][found]
    return plan.unknown() if plan.is_draft or plan.mistakes else None
