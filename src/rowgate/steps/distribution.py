"""`distribution`: how far a column's values lie from those of a reference table, from 0 to 1.

Each row is put in a bin that the reference defines, so the distance is exact and needs only a count per bin.
"""

from collections.abc import Iterator
from dataclasses import MISSING, dataclass
from fractions import Fraction

import msgspec
import polars as pl

from rowgate.engine.across import Measuring, Reduction
from rowgate.engine.plan import Plan, Value
from rowgate.engine.rows import RunState
from rowgate.engine.scope import MASK
from rowgate.errors import Invalid
from rowgate.result import CheckResult
from rowgate.settings import Part, Scalar, setting
from rowgate.steps.figures import Figure, exact
from rowgate.steps.matching import as_ours, table_with

_BIN, _OURS, _THEIRS = "bin", "ours", "theirs"


@dataclass(frozen=True)
class Likeness(Part):
    column: str = setting("The column to compare, which both tables have.", MISSING)
    like: str = setting("The reference table's name under tables.", MISSING)
    max_distance: Scalar = setting("From 0, for the same distribution, to 1, for nothing in common.", MISSING)

    def mistakes(self) -> Iterator[tuple[str, str]]:
        try:
            if not 0 <= exact(self.max_distance) <= 1:
                yield "max_distance", "a distance is from 0 to 1, such as 0.1"
        except Invalid as error:
            yield "max_distance", str(error)


@dataclass(frozen=True)
class Distribution(Figure):
    """The valid rows' values must be spread like a reference table's. Nulls take no part."""

    kind = "distribution"
    distribution: Likeness = setting("The column, the reference table and the limit.", MISSING)

    def compile(self, plan: Plan, default_id: str) -> None:
        terms = self.distribution
        name, ours = plan.name_of(terms.column), plan.column(terms.column)
        plan.claim_id(self.name, default_id)
        is_ordered = ours.dtype.is_numeric() or ours.dtype.is_temporal()
        reference, is_hidden = pl.Series(dtype=pl.String), ours.sensitive
        if table := table_with(plan, terms.like, [name]):
            theirs = table.plan.column(name)
            reference, is_hidden = as_ours(table, name, ours), is_hidden or theirs.sensitive
            if lost := reference.null_count() - table.frame[theirs.slot].null_count():
                plan.notes.append(f"{lost:,} of the {name} values in {terms.like} are of another type, so are left out")
            reference = reference.alias(ours.slot).to_frame().select(_comparable(ours, is_ordered)).to_series()
        counts = reference.drop_nulls().alias("value").value_counts(name=_THEIRS).sort("value")
        value, bin_slot = plan.hold(_comparable(ours, is_ordered)), plan.new_slot()
        left_out = plan.any_of(plan.invalid | ours.broken | {plan.hold(pl.col(value).is_null())})
        plan.then(_Binning(counts["value"], value, bin_slot))
        bins = counts.select((2 * pl.int_range(pl.len()) + 1).alias(_BIN), _THEIRS)
        reduction = Reduction(pl.Schema({bin_slot: pl.Int64()}), left_out, _count_bins)
        plan.then(Measuring(reduction, _Verdict(self, default_id, name, bins, is_ordered, is_hidden)))


def _comparable(value: Value, is_ordered: bool) -> pl.Expr:
    if value.dtype.is_float():
        return value.expr.fill_nan(None)
    return value.expr.to_physical() if is_ordered else value.text


class _Binning(msgspec.Struct, frozen=True):
    """The reference's Nth value is bin 2N + 1, and the even bins are the gaps around its values."""

    reference: pl.Series  # distinct and sorted
    value: str
    slot: str

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        below = self.reference.search_sorted(frame[self.value], "left").cast(pl.Int64)
        up_to = self.reference.search_sorted(frame[self.value], "right").cast(pl.Int64)
        return frame.hstack([(below + up_to).alias(self.slot)])


def _count_bins(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.group_by(pl.first().alias(_BIN)).len(_OURS)


class _Verdict(msgspec.Struct, frozen=True):
    step: Distribution
    id: str
    column: str
    reference: pl.DataFrame  # its count per bin
    is_ordered: bool
    is_hidden: bool

    def __call__(self, bins: pl.DataFrame, run: RunState) -> CheckResult:
        step, terms = self.step, self.step.distribution
        ours, theirs = int(bins[_OURS].cast(pl.Int64).sum()), int(self.reference[_THEIRS].sum())
        shown, problem = "null", None
        if not (ours and theirs):
            problem = f"{self.column} has no value to compare in {terms.like if ours else 'the valid rows'}"
        else:
            distance = self._distance(bins, ours, theirs)
            shown = MASK if self.is_hidden else f"{float(distance):.6g}"
            if distance > exact(terms.max_distance):
                problem = f"{self.column} lies at a distance of {shown} from {terms.like}, above {terms.max_distance}"
        return CheckResult(
            self.id,
            step.level if problem else "ok",
            checked=ours,
            kind=step.kind,
            column=self.column,
            setting=terms.like,
            action="count",
            figure=shown,
            example=step.said(problem, shown),
        )

    def _distance(self, bins: pl.DataFrame, ours: int, theirs: int) -> Fraction:
        """Kolmogorov-Smirnov for values that have an order, and total variation for categories."""
        both = bins.join(self.reference, _BIN, "full", coalesce=True).fill_null(0).sort(_BIN).cast(pl.Int128)
        gap = pl.col(_OURS) * theirs - pl.col(_THEIRS) * ours
        widest = gap.cum_sum().abs().max() if self.is_ordered else gap.filter(gap > 0).sum()
        return Fraction(both.select(widest).item(), ours * theirs)
