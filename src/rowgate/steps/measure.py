"""`measure`: one figure over the rows still valid, against bounds and against earlier runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import MISSING, dataclass
from functools import partial
from operator import methodcaller
from typing import Any
lazy from statistics import median

import msgspec
import polars as pl

from rowgate.engine.across import Measuring, Reduction
from rowgate.engine.plan import Plan
from rowgate.engine.rows import LINE, NOW, RunState
from rowgate.engine.scope import MASK, Scope
from rowgate.errors import Invalid
from rowgate.expressions import Term, Window, compile_aggregate
from rowgate.expressions.kinds import read_literal
from rowgate.result import CheckResult, Level
from rowgate.settings import Scalar, setting
from rowgate.steps.faults import reject_faults
from rowgate.steps.figures import Figure, exact
from rowgate.values.spelling import as_text, type_name

RECENT_RUNS = 10
_ROWS = "rows"


class _Aggregates(Scope):
    """Parts an expression in three: what each row brings, the aggregates of that, and what is made of those."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.inputs: dict[str, pl.DataType] = {LINE: pl.Int64()}
        self.faults: list[pl.Expr] = []
        self.aggregates: dict[str, pl.Expr] = {_ROWS: pl.len()}
        self.afterwards: dict[str, pl.Expr] = {}
        self.only_counts = True
        self._figures: set[str] = set()  # slots that no row has

    def hold(self, term: Term) -> Term:
        value = self._held(term.value, term.dtype)
        return Term(value, term.dtype, None if term.fault is None else self._held(term.fault, pl.String()))

    def _held(self, expr: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        roots = set(expr.meta.root_names())
        if roots & self._figures:
            self._figures.add(slot := self.plan.new_slot())
        else:
            slot = super().hold(Term(expr, dtype)).value.meta.output_name()
        if roots <= {NOW, *self._figures, *self.afterwards}:  # a constant may be read on either side
            self.afterwards.setdefault(slot, expr)
        return pl.col(slot)

    def across(self, window: Window) -> Term:
        inputs = {self.unbroken(term): term.dtype for term in window.inputs}
        self.inputs |= inputs
        faults = [Term(term.fault, pl.String()) for term in window.inputs if term.fault is not None]
        self.faults += [pl.col(self.unbroken(fault)) for fault in faults]
        result = window.compute([pl.col(slot) for slot in inputs], ())
        # Of all aggregates, only a count has a value where there is no row.
        self.only_counts &= pl.DataFrame(schema=inputs).select(result.value).item() == 0
        parts = {self.plan.new_slot(): part for part in (result.value, result.fault) if part is not None}
        self.aggregates |= parts
        self._figures |= parts.keys()
        value, *fault = map(pl.col, parts)
        return Term(value, result.dtype, *fault)


@dataclass(frozen=True)
class Measure(Figure):
    """One figure over the rows still valid. Outside its bounds, null or false, it fails the run."""

    kind = "measure"
    measure: str = setting("An expression of aggregates, such as count(*) or avg(amount).", MISSING)
    min: Scalar | None = setting("The least that the figure may be.")
    max: Scalar | None = setting("The most that the figure may be.")
    change_above: Scalar | None = setting("How far it may lie from the median of recent runs: 30%, or an amount.")

    @property
    def needs_home(self) -> bool:
        return self.change_above is not None

    def mistakes(self) -> Iterator[tuple[str, str]]:
        yield from super().mistakes()
        try:
            if self.change_above is not None and exact(self.change_above) < 0:
                yield "change_above", "cannot be negative: it limits a change in either direction"
        except Invalid as error:
            yield "change_above", str(error)

    def compile(self, plan: Plan, default_id: str) -> None:
        scope = _Aggregates(plan)
        figure = compile_aggregate(self.measure, scope)
        reject_faults(plan, self, default_id, scope.read, scope.faults, plan.invalid)
        is_hidden = not scope.only_counts and any(value.sensitive for value in scope.read.values())
        low, high = (self._bound(plan, key, figure.dtype) for key in ("min", "max"))
        if low is not None and high is not None and low > high:
            raise Invalid("min is above max, so no figure can pass")
        if self.change_above is not None and is_hidden:
            raise Invalid("change_above needs earlier figures, and of a sensitive column only counts are kept")
        if self.change_above is not None and not (figure.dtype.is_numeric() or figure.dtype == pl.Unknown):
            raise Invalid(f"change_above needs a number, and this figure is {type_name(figure.dtype)}")
        reduction = Reduction(
            pl.Schema(scope.inputs), plan.any_of(plan.invalid), methodcaller("select", **scope.aggregates)
        )
        finish = partial(_finish, [expr.alias(slot) for slot, expr in scope.afterwards.items()], figure)
        plan.then(Measuring(reduction, _Verdict(self, default_id, finish, low, high, is_hidden)))

    def _bound(self, plan: Plan, key: str, dtype: pl.DataType) -> Any:
        given = getattr(self, key)
        if given is None or dtype == pl.Unknown:
            return None
        with plan.at(key):
            if dtype.is_numeric():
                return exact(given)
            if not dtype.is_temporal():
                raise Invalid(f"needs a number or a time, and this figure is {type_name(dtype)}")
            return read_literal(str(given), dtype).literal
        return None


def _finish(afterwards: Sequence[pl.Expr], figure: Term, frame: pl.DataFrame) -> tuple[Any, ...]:
    """The figure, its text and its fault."""
    for expr in afterwards:
        frame = frame.with_columns(expr)
    fault = pl.lit(None) if figure.fault is None else figure.fault
    frame = frame.with_columns(value=figure.value, fault=fault)
    return frame.select("value", as_text(pl.col("value"), figure.dtype).alias("text"), "fault").row(0)


class _Verdict(msgspec.Struct, frozen=True):
    step: Measure
    id: str
    finish: partial[tuple[Any, ...]]
    low: Any
    high: Any
    is_hidden: bool

    @property
    def setting(self) -> str:
        return " ".join(self.step.measure.split())

    def __call__(self, aggregates: pl.DataFrame, run: RunState) -> CheckResult:
        step, level = self.step, self.step.level
        value, text, fault = self.finish(aggregates.with_columns(pl.lit(run.now, pl.Datetime("us", "UTC")).alias(NOW)))
        shown = "null" if text is None else MASK if self.is_hidden else text
        problem = f"since it met {fault}" if fault else self._out_of_bounds(value, text)
        passed: Level = "ok"
        if problem is None and step.change_above is not None:
            if earlier := self._earlier(run):
                problem = _sudden_change(text, earlier, step.change_above)
            else:
                passed = "not_evaluated"
        return CheckResult(
            self.id,
            passed if problem is None else level,
            checked=aggregates[_ROWS].item(),
            kind=step.kind,
            setting=self.setting,
            action="count",
            figure=shown,
            example=step.said(problem and f"{self.setting} is {shown}, {problem}", shown),
        )

    def _out_of_bounds(self, value: Any, text: str) -> str | None:
        if value is None:
            return "since no valid row gives it a value"
        if value is False:
            return "but must be true"
        if isinstance(value, float):
            if not math.isfinite(value):
                return "which is no finite number"
            value = exact(text)  # as it is shown, so that 0.1 is not above 0.1
        if self.low is not None and value < self.low:
            return f"below the minimum of {self.step.min}"
        if self.high is not None and value > self.high:
            return f"above the maximum of {self.step.max}"
        return None

    def _earlier(self, run: RunState) -> list[str]:
        figures = [
            check.figure
            for result in run.earlier()
            if result.status in ("passed", "warned")
            for check in result.checks
            if (check.id, check.setting) == (self.id, self.setting) and check.figure and check.figure[-1].isdigit()
        ]
        return figures[:RECENT_RUNS]


def _sudden_change(text: str, earlier: Sequence[str], limit: Scalar) -> str | None:
    usual = median(map(exact, earlier))
    change = exact(text) - usual
    if abs(change) <= exact(limit) * (abs(usual) if str(limit).endswith("%") else 1):
        return None
    runs = f"the last {len(earlier)} runs" if len(earlier) > 1 else "the last run"
    return f"more than {limit} {'above' if change > 0 else 'below'} {float(usual):.12g}, the median of {runs}"
