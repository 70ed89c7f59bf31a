"""`dedupe` and `unique`: what becomes of the valid rows that share a key."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import replace
from dataclasses import MISSING, dataclass
from functools import partial
from typing import Literal

import polars as pl

from rowgate.engine.across import ByPartition
from rowgate.engine.checks import NewCheck
from rowgate.engine.claims import Claims, Key, describe_place, key_text, place_of_row
from rowgate.engine.limits import Judged
from rowgate.engine.plan import Drop, Plan, Value
from rowgate.engine.rows import FILE, LINE
from rowgate.engine.scope import Scope, broken_in, named_values, sentence
from rowgate.errors import Invalid
from rowgate.settings import Part, duration, setting
from rowgate.steps.faults import reject_faults
from rowgate.steps.ranking import Order, held_order, ranked
from rowgate.steps.reshape import known_as, named_columns
from rowgate.steps.step import Step
from rowgate.values.cells import Cell

_ROW = "row"


@dataclass(frozen=True)
class Remembering(Part):
    shorthand = "by"
    remember: str | None = setting("Also hold keys against those that earlier runs published: 90d, or forever.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        try:
            if self.remember not in (None, "forever") and not duration(str(self.remember)):
                yield "remember", "a key that is remembered for no time is not remembered; leave this out"
        except Invalid:
            yield "remember", f"expected forever or a length of time such as 90d or 12h, not {self.remember!r}"
        if getattr(self, "by", None) == ():
            yield "by", "needs at least one column"


@dataclass(frozen=True)
class Copies(Remembering):
    by: Sequence[str] | None = setting("The key: a column or a list. Without it, whole rows are compared.")
    order_by: str | None = setting("Which copy is kept, such as: version desc. Without it, the first.")


@dataclass(frozen=True)
class UniqueKey(Remembering):
    by: Sequence[str] = setting("The key: a column or a list.", MISSING)
    keep: Literal["first", "none"] = setting("With none, every copy fails, the first one too.", "first")


@dataclass(frozen=True)
class Dedupe(Step):
    """Of the rows still valid, keeps one per key and drops the rest."""

    kind = "dedupe"
    dedupe: Copies = setting("The key, and which copy to keep.", MISSING)

    @property
    def remembers(self) -> bool:
        return self.dedupe.remember is not None

    def compile(self, plan: Plan, default_id: str) -> None:
        names = self.dedupe.by or ()
        if [name.lower() for name in names] == ["true"] and not known_as("true", plan.columns):  # dedupe: true
            names = ()
        by = named_columns(plan, names) if names else dict(plan.columns) or {"": plan.unknown()}
        if not (names or plan.columns or plan.is_open):
            raise Invalid("there is no column to compare")
        scope = Scope(plan)
        order = held_order(self.dedupe.order_by, scope) if self.dedupe.order_by else []
        terms = [term for term, _ in order]
        skips = plan.invalid | broken_in(by.values()) | scope.broken
        skips |= reject_faults(plan, self, default_id, scope.read, [term.fault for term in terms], skips)
        slots = [plan.hold(term.value) for term in terms]
        rival = partial(_first_in_order, order) if order else None
        repeats, place = _find_repeats(plan, by, skips, self.dedupe.remember, rival, slots, is_whole_row=not names)
        reason = sentence(named_values(by) if names else "the row", " repeats ", place)
        plan.drops.append(Drop(default_id, plan.hold(repeats), reason, forgives=False))


@dataclass(frozen=True)
class Unique(Judged, Step):
    """Of the rows still valid, no two may share a key."""

    kind = "unique"
    unique: UniqueKey = setting("The key, and whether its first row passes.", MISSING)

    @property
    def remembers(self) -> bool:
        return self.unique.remember is not None

    def compile(self, plan: Plan, default_id: str) -> None:
        by = named_columns(plan, self.unique.by)
        if not by:
            return
        check = NewCheck(plan, self, default_id, self.kind, by, column=",".join(by), setting="true", skips=plan.invalid)
        rival = _another_copy if self.unique.keep == "none" else None
        repeats, place = _find_repeats(plan, by, check.skips, self.unique.remember, rival)
        check.fails_where(repeats, sentence(named_values(by), " repeats ", place))


def _find_repeats(
    plan: Plan,
    by: Mapping[str, Value],
    skips: frozenset[str],
    remember: str | None,
    rival: Callable[[str, str, pl.DataFrame], pl.DataFrame] | None,
    also_reads: Sequence[str] = (),
    *,
    is_whole_row: bool = False,
) -> tuple[pl.Expr, pl.Expr]:
    """Which rows lose their key, and to what, in words. With no `rival` the first row wins, and nothing need wait."""
    compared = {name: _with_stored_type(plan, value) for name, value in by.items()} if is_whole_row else by
    lost, lost_to = pl.lit(False), pl.lit(None, pl.String)
    if rival is not None:
        text, place = plan.hold(key_text(list(compared.values()), nulls_match=is_whole_row)), plan.new_slot()
        left_out = plan.any_of(skips | {plan.hold(pl.col(text).is_null())})
        reads = tuple(dict.fromkeys([text, FILE, LINE, *also_reads]))
        plan.then(ByPartition(reads, (text,), left_out, partial(rival, text, place)))
        lost, lost_to = pl.col(place).is_not_null(), describe_place(plan, pl.col(place))
        skips |= {plan.hold(lost)}
    # Winners are claimed even when no two can share a key, since earlier runs and later replays meet them there.
    key = Key.of(plan, compared, plan.any_of(skips), remember, nulls_match=is_whole_row)
    # A replay reads keys that were not remembered back from the output's own columns.
    own = tuple(value if compared[name] is not value else replace(value, kind=None) for name, value in by.items())
    plan.then(Claims((key if remember else replace(key, values=own),), plan.arrival.is_in_memory))
    return lost | key.is_taken, pl.when(lost).then(lost_to).otherwise(key.taken_by(plan))


def _with_stored_type(plan: Plan, value: Value) -> Value:
    """Tells the JSON number 1 from the string "1". Text stays as it is, to match text from any other format."""
    if value.kind is None or (value.conversion and value.conversion.type == "json"):
        return value
    is_text = (value.kind == int(Cell.TEXT)) & ~value.text.str.starts_with("\0")
    marked = pl.concat_str(pl.lit("\0"), value.kind, value.text)
    return Value(plan.hold(pl.when(is_text).then(value.text).otherwise(marked)), pl.String(), sensitive=value.sensitive)


def _first_in_order(order: Order, key: str, slot: str, frame: pl.DataFrame) -> pl.DataFrame:
    """For each row that another outranks, the place of the winner."""
    copies = frame.with_row_index(_ROW).filter(pl.col(key).is_duplicated())
    placed = ranked(copies, [key], order).with_columns(place_of_row().first().over(key).alias(slot))
    losers = placed.remove(pl.col(key).is_first_distinct())
    return pl.Series(slot, dtype=pl.Int64).clear(frame.height).scatter(losers[_ROW], losers[slot]).to_frame()


def _another_copy(key: str, slot: str, frame: pl.DataFrame) -> pl.DataFrame:
    """For each row whose key repeats, the place of its first copy; for that one, of its last."""
    place = place_of_row()
    other = pl.when(pl.col(key).is_first_distinct()).then(place.last().over(key)).otherwise(place.first().over(key))
    return frame.select(pl.when(pl.col(key).is_duplicated()).then(other).alias(slot))
