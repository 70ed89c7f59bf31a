"""Counting first, judging after. Tallies of blocks, batches and executors add up."""

from collections import Counter

import msgspec
import polars as pl

from rowgate.engine.limits import Gate, level_of
from rowgate.engine.plan import Check, Plan
from rowgate.engine.route import ASIDE_COLUMNS, Router, aside_name
from rowgate.engine.rows import FILE, LINE
from rowgate.engine.scope import MASK
from rowgate.result import CheckResult, Counts, Sample, percent

SAMPLES = 20
_VALUES_COUNTED = 10_000
_VALUES_SHOWN = 5
_SHOWN_LENGTH = 300


class Tally(msgspec.Struct):
    """Checks go by their ids."""

    rows: Counts = msgspec.field(default_factory=Counts)
    checked: Counter[str] = msgspec.field(default_factory=Counter)
    failed: Counter[str] = msgspec.field(default_factory=Counter)
    examples: dict[str, tuple[str, str]] = {}  # place and reason
    bad_values: dict[str, list[str | None]] = {}
    samples: list[Sample] = []
    summaries: dict[str, Counter[str]] = {}

    def add(self, later: Tally) -> None:
        self.rows.add(later.rows)
        self.checked.update(later.checked)
        self.failed.update(later.failed)
        self.examples = later.examples | self.examples
        for name, values in later.bad_values.items():
            kept = self.bad_values.setdefault(name, [])
            kept += values[: _VALUES_COUNTED - len(kept)]
        self.samples += later.samples[: SAMPLES - len(self.samples)]
        for name, counts in later.summaries.items():
            self.summaries.setdefault(name, Counter()).update(counts)

    @classmethod
    def of(cls, frame: pl.DataFrame, router: Router) -> Tally:
        plan = router.plan
        sums = router.sums(frame)
        counts = {name: sums[name] for name in ("valid", "rejected", "dropped", "flagged")}
        tally = cls(Counts(read=frame.height, **counts))
        for check in plan.checks:
            tally.checked[check.id] = frame.height - sums["forgiven"] - sums[check.skipped]
            tally.failed[check.id] = sums[check.failed]
        for name, slot in plan.summaries.items():
            tally.summaries[name] = Counter(
                dict(frame.get_column(slot).explode().drop_nulls().value_counts().iter_rows())
            )
        return tally

    def wants_words(self, check: Check) -> bool:
        """Whether it is still short of an example or of bad values."""
        counted = len(self.bad_values.get(check.id, ()))
        return check.id not in self.examples or (check.bad_value is not None and counted < _VALUES_COUNTED)

    def illustrate(self, check: Check, own: pl.DataFrame, failing: pl.DataFrame, plan: Plan) -> None:
        """Take an example and bad values from a check's own failures."""
        if check.bad_value is not None:
            found = own["value"].head(_VALUES_COUNTED).to_list()
            self.bad_values[check.id] = [value and value[:_SHOWN_LENGTH] for value in found]
        row, _, reason, *_ = own.row(0)
        self.examples[check.id] = _place(plan, failing[FILE][row], failing[LINE][row]), _short(reason)

    def sample(self, rejects: pl.DataFrame, at_fault: list[list[str]], plan: Plan) -> None:
        hidden = {aside_name(name) for name, value in plan.arrived.items() if value.sensitive}
        for row, marked in zip(rejects.iter_rows(named=True), at_fault, strict=True):
            values = {name: value for name, value in row.items() if name not in ASIDE_COLUMNS}
            if row["_raw"] is not None and not any(values.values()):
                values["_raw"] = MASK if hidden else row["_raw"]
            shown = {name: value and (MASK if name in hidden else _short(value)) for name, value in values.items()}
            place = f"{row['_file']}:{row['_line']}" if row["_line"] else row["_file"]
            self.samples.append(Sample(place, shown, marked, _short(row["_reasons"], 2000)))

    def results(self, checks: list[Check], *, is_strict: bool = False) -> list[CheckResult]:
        """With `is_strict`, a rejecting check that has no limit of its own fails the run on its first row."""
        results = []
        for check in checks:
            terms, checked, failed = check.terms, self.checked[check.id], self.failed[check.id]
            if not (check.is_listed or failed):
                continue
            warn_above = 0 if terms.warn_above is None else terms.warn_above
            fail_above = 0 if is_strict and terms.action == "reject" and not terms.is_limited else terms.fail_above
            place, reason = self.examples.get(check.id, (None, None))
            values = Counter(self.bad_values.get(check.id, ()))
            del values[None]
            results.append(
                CheckResult(
                    id=check.id,
                    level=level_of(failed, checked, warn_above, fail_above),
                    checked=checked,
                    failed=failed,
                    kind=check.kind,
                    column=check.column,
                    setting=check.setting,
                    action=terms.action,
                    warn_above=str(warn_above),
                    fail_above=None if fail_above is None else str(fail_above),
                    example=reason,
                    example_place=place,
                    common_values=[(str(value), times) for value, times in values.most_common(_VALUES_SHOWN)],
                )
            )
        return results


def judge_gate(rows: Counts, gate: Gate, inputs: list[str]) -> CheckResult:
    if rows.read + rows.added != rows.valid + rows.rejected + rows.dropped:
        raise RuntimeError(f"rowgate lost count of its rows, and published nothing: {rows}")
    fail_above = "50%" if gate.fail_above is None else gate.fail_above
    level = level_of(rows.rejected, rows.read, gate.warn_above, fail_above)
    example = None
    if level in ("warning", "error"):
        limit = fail_above if level == "error" else gate.warn_above
        share = percent(rows.rejected, rows.read)
        example = f"{share} of the rows were rejected, above the limit of {limit}"
        if rows.added:
            example = f"the rejects are {share} of the rows read before a job added more, above the limit of {limit}"
    if not rows.valid and not gate.allow_empty and level != "error":
        cause = "no valid row is left" if rows.read else f"there is no row in {', '.join(inputs)}"
        level, example = "error", f"{cause}; if that is in order, set gate: {{allow_empty: true}}"
    return CheckResult(
        "gate",
        level,
        rows.read,
        rows.rejected,
        kind="gate",
        setting=str(fail_above),
        warn_above=None if gate.warn_above is None else str(gate.warn_above),
        fail_above=str(fail_above),
        example=example,
    )


def _place(plan: Plan, file: int, line: int) -> str:
    return f"{plan.arrival.files[file]}:{line}" if plan.arrival.has_lines else plan.arrival.files[file]


def _short(text: str, length: int = _SHOWN_LENGTH) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-length // 2 :]}"
