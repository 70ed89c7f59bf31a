"""`lookup`: columns from the row of another table that has our key. The table is prepared once, for all blocks."""

from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import MISSING, dataclass
from typing import Literal

import msgspec
import polars as pl

from rowgate.engine.checks import NewCheck
from rowgate.engine.limits import Judged
from rowgate.engine.plan import Plan, Table, Value
from rowgate.engine.scope import broken_in, named_values, sentence, sources_of
from rowgate.errors import Invalid
from rowgate.expressions import names_in
from rowgate.settings import setting
from rowgate.steps.matching import FindRow, Match, Names, pairs, scope_over
from rowgate.steps.ranking import held_order, ranked
from rowgate.steps.reshape import known_as
from rowgate.steps.step import Step

DISAGREES = "disagrees"


@dataclass(frozen=True)
class Taking(Match):
    take: Names = setting("The columns to add: a list, or {new_name: theirs}.", MISSING)
    missing: Literal["reject", "keep"] = setting("With keep, a row with no match stays, and gets nulls.", "reject")
    order_by: str | None = setting("Which of several matches wins, such as: version desc.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        yield from super().mistakes()
        if not self.take:
            yield "take", "needs at least one column; to check only that the key is there, use exists"

    def candidates(self, plan: Plan) -> tuple[Table, list[str]] | None:
        """As `theirs`, with the preferred rows first."""
        found = self.theirs(plan, [*pairs(self.take).values(), *(names_in(self.order_by) if self.order_by else ())])
        if not self.order_by:
            return found
        scope = scope_over(found[0] if found else None, plan)
        order = held_order(self.order_by, scope)
        if found is None:
            return None
        table, keys = found
        frame = self.computed(table, self.order_by, [term for term, _ in order])
        return Table(ranked(frame, keys, order), table.plan), keys


class Gather(msgspec.Struct, frozen=True):
    """A row stage that adds another table's columns, from the row that a slot names."""

    table: pl.DataFrame
    row: str

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.hstack([column[frame[self.row]] for column in self.table])


@dataclass(frozen=True)
class Lookup(Judged, Step):
    """Adds columns from another table, and never adds rows."""

    kind = "lookup"
    lookup: Taking = setting("The other table, the key and the columns to take.", MISSING)

    def compile(self, plan: Plan, default_id: str) -> None:
        names = list(pairs(self.lookup.take))
        before = list(plan.columns)
        try:
            for number, name in enumerate(names):
                if known := known_as(name, [*before, *names[:number]]):
                    raise Invalid(f"there is a column {known} already; drop it first, or take: {{NEW_NAME: {name}}}")
            self._compile(plan, default_id)
        finally:  # so that one mistake here does not show up again in every later step
            plan.columns |= {name: plan.unknown() for name in names if not known_as(name, plan.columns)}

    def _compile(self, plan: Plan, default_id: str) -> None:
        match, ours = self.lookup, self.lookup.ours(plan)
        found = match.candidates(plan)
        check = NewCheck(plan, self, default_id, self.kind, ours, column=",".join(ours), setting=match.table)
        row, disagrees = plan.new_slot(), pl.lit(False)
        taken = {name: plan.unknown() for name in pairs(match.take)}
        if found:
            table, keys = found
            theirs = {name: table.plan.column(own) for name, own in pairs(match.take).items()}
            rows = one_per_key(table.frame, keys, [] if match.order_by else list(theirs.values())).rechunk()
            plan.then(FindRow(rows.select(keys), [value.slot for value in ours.values()], row))
            if rows[DISAGREES].any():
                disagrees = pl.col(slot := plan.new_slot())
                plan.then(Gather(rows[DISAGREES].alias(slot).to_frame(), row))
            used = plan.hold(pl.when(~pl.col(check.skipped) & ~disagrees).then(row))
            kinds = {name: plan.new_slot() for name, value in theirs.items() if value.kind is not None}
            wanted = {taken[name].slot: value.expr for name, value in theirs.items()}
            plan.then(Gather(rows.select(**wanted, **{slot: theirs[name].kind for name, slot in kinds.items()}), used))
            # Their copy of a sensitive key is as sensitive as ours.
            hidden = {
                table.plan.column(own).slot for name, own in pairs(match.by).items() if plan.column(name).sensitive
            }
            for name, value in theirs.items():
                kind = pl.col(kinds[name]) if name in kinds else None
                sensitive = value.sensitive or value.slot in hidden
                taken[name] = Value(taken[name].slot, value.dtype, sensitive=sensitive, kind=kind)
        broken = broken_in([*ours.values(), *(map(plan.column, names_in(self.when)) if self.when else ())])
        problem = (
            pl.when(disagrees)
            .then(pl.lit(f" has matches in {match.table} that disagree; order_by can pick one"))
            .otherwise(pl.lit(f" is not in {match.table}" + (f" where {match.where}" if match.where else "")))
        )
        fails = disagrees if match.missing == "keep" else pl.col(row).is_null() | disagrees
        rejects = check.fails_where(fails, sentence(named_values(ours), problem)).rejects
        broken |= {rejects} if rejects else set()
        for name, value in taken.items():
            plan.columns[name] = replace(value, broken=broken, sources=sources_of(ours.values()))


def one_per_key(frame: pl.DataFrame, keys: Sequence[str], must_agree: Sequence[Value]) -> pl.DataFrame:
    """Each key's first row, marked where another of its rows has other values."""
    if frame.select(keys).hash_rows().n_unique() == frame.height:
        return frame.with_columns(pl.lit(False).alias(DISAGREES))
    values = [value.text if value.dtype.is_nested() else value.expr for value in must_agree]
    differs = pl.any_horizontal(False, *(value.n_unique().over(keys) > 1 for value in values))
    return frame.with_columns(differs.alias(DISAGREES)).unique(keys, keep="first", maintain_order=True)
