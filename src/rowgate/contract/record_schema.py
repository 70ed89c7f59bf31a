"""The `json_schema` key: each record is judged as it arrived."""

from collections.abc import Mapping, Sequence

import msgspec
import polars as pl

from rowgate.contract.column import Column
from rowgate.engine.arrival import Arrival
from rowgate.engine.checks import NewCheck
from rowgate.engine.limits import Judged
from rowgate.engine.plan import Plan
from rowgate.engine.rows import PROBLEM, RAW, VOUCHED
from rowgate.engine.scope import MASK, sentence
from rowgate.io.names import fold
from rowgate.io.reading import Read
from rowgate.jsonschema import JsonSchema, load_judge
lazy from rowgate.jsonschema.judge import Judge


class JudgeRecords(msgspec.Struct, frozen=True):
    judge: Judge
    arrival: Arrival
    read: Read
    slots: dict[str, str]  # for the judge's findings
    keys: dict[str, str]  # for each column of a table that is a field of the record

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        records = frame[RAW] if self.arrival.is_json else self._records(frame)
        if frame[PROBLEM].null_count() < frame.height:
            records = records.set(frame[PROBLEM].is_not_null(), None)
        is_sifted = VOUCHED in frame.columns and frame[VOUCHED].any()
        found = self.judge.judge(records.set(frame[VOUCHED], None) if is_sifted else records, is_sifted=is_sifted)
        return frame.hstack([found[name].alias(slot) for name, slot in self.slots.items()])

    def _records(self, frame: pl.DataFrame) -> pl.Series:
        columns = [column for column in self.arrival.columns if column.name in self.keys]
        values = [frame[column.slot].alias(self.keys[column.name]) for column in columns]
        if self.read.null_values:
            values = [v.set(v.is_in(self.read.null_values), None) if v.dtype == pl.String else v for v in values]
        kinds = [frame[column.kind_slot].alias(self.keys[column.name]) for column in columns if column.has_kinds]
        return self.judge.records_of(
            pl.DataFrame(values), pl.DataFrame(kinds) if kinds else None, self.arrival.is_sheet, self.read
        )


def compile_record_schema(plan: Plan, schema: JsonSchema, read: Read, columns: Mapping[str, Column]) -> None:
    judge = load_judge(schema, plan.surroundings.folder)
    plan.notes += judge.warnings
    plan.sieve = judge.sieve if plan.arrival.is_json else None
    sensitive = [name for name, value in plan.columns.items() if value.sensitive]
    reason, drift = plan.new_slot(), plan.new_slot()
    slots = {"masked_reason" if sensitive else "reason": reason} | ({"drift": drift} if schema.mode == "drift" else {})
    plan.then(JudgeRecords(judge, plan.arrival, read, slots, _keys(plan.arrival, columns, judge.properties)))
    check = NewCheck(plan, Judged(), "json_schema", "json_schema", {}, setting=schema.mode)
    check.fails_where(pl.col(reason).is_not_null(), pl.col(reason))
    if schema.mode == "drift":
        if sensitive:
            paths = [path for name in sensitive for path in (name, *(columns[name].from_ if name in columns else ()))]
            drift = plan.hold(_masked_below(paths, pl.col(drift)))
        check = NewCheck(plan, Judged(action="flag"), "drift", "drift", {}, skips=plan.invalid)
        check.fails_where(pl.col(drift).is_not_null(), sentence("the shape drifted: ", pl.col(drift).list.join(", ")))
        plan.summaries["drift"] = plan.hold(pl.when(~pl.col(check.skipped)).then(drift))


def _masked_below(paths: Sequence[str], changes: pl.Expr) -> pl.Expr:
    """The keys inside a sensitive object are part of its value."""
    tops = "|".join(pl.escape_regex(fold(path).partition(".")[0]).replace("_", r"[\s_-]+") for path in paths)
    masked = pl.element().str.replace(rf"(?is)^(\w+ (?:{tops}))[.\[].*", "${1}." + MASK)
    return changes.list.eval(masked).list.unique(maintain_order=True)


def _keys(arrival: Arrival, columns: Mapping[str, Column], properties: Sequence[str]) -> dict[str, str]:
    """A column that `from` finds goes by whichever of its names the schema knows."""
    known, taken = set(map(fold, properties)), {fold(column.name) for column in arrival.columns}
    keys = {}
    for number, column in enumerate(arrival.columns):
        others = columns[column.name].from_ if column.name in columns and fold(column.name) not in known else ()
        if others and any(len(addresses[number] or ()) > 1 for addresses in arrival.addresses):
            continue  # a part of a nested column, which is in the record whole
        keys[column.name] = next((name for name in others if fold(name) in known - taken), column.name)
        taken.add(fold(keys[column.name]))
    return keys
