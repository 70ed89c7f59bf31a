from collections.abc import Iterator, Mapping
from copy import replace
from dataclasses import MISSING, dataclass

import polars as pl

from rowgate.engine.plan import Plan, Value
from rowgate.engine.scope import Scope, unless
from rowgate.expressions import Term, compile_expression
from rowgate.settings import setting
from rowgate.steps.faults import reject_faults
from rowgate.steps.reshape import known_as
from rowgate.steps.step import Step


@dataclass(frozen=True)
class Derive(Step):
    """Adds or replaces columns, from top to bottom: each expression sees the ones above it."""

    kind = "derive"
    derive: Mapping[str, str] = setting("Each column's name with its expression.", MISSING)

    def mistakes(self) -> Iterator[tuple[str, str]]:
        yield from super().mistakes()
        if not all(name.strip() for name in self.derive):
            yield "derive", "a column needs a name"

    def compile(self, plan: Plan, default_id: str) -> None:
        faults, names = [], []
        quoted: dict[str, Value] = {}
        for given, expression in self.derive.items():
            name, made = known_as(given, plan.columns) or given, plan.unknown()
            with plan.at("derive", given):
                scope = Scope(plan)
                term = scope.hold(compile_expression(expression, scope))
                made = _column(scope, term)
                if term.fault is not None:
                    faults.append(unless(plan, scope.broken, term.fault))
                    quoted = quoted | scope.read | quoted
            plan.columns[name] = made
            names.append(name)
        failed = reject_faults(plan, self, default_id, quoted, faults)
        for name in names:
            plan.columns[name] = replace(plan.columns[name], broken=plan.columns[name].broken | failed)


def _column(scope: Scope, term: Term) -> Value:
    if term.dtype == pl.Null:
        term = Term(term.value.cast(pl.String), pl.String())
    # The alias gives even a plain copy a slot of its own.
    made = scope.value_of(Term(unless(scope.plan, scope.broken, term.value).alias("made"), term.dtype))
    copied = next((value for value in scope.read.values() if term.value.meta.eq(value.expr)), None)
    return made if copied is None else replace(made, kind=copied.kind, conversion=copied.conversion)
