"""From a judged block to its valid, rejected and dropped rows. All come from the same masks, so they agree."""

import re
from collections.abc import Sequence
from itertools import compress, count

import polars as pl

from rowgate.engine.copying import CsvCopying, json_records
from rowgate.engine.plan import Check, Plan
from rowgate.engine.reasons import BETWEEN_REASONS, Wording
from rowgate.engine.rows import FILE, FLAGS, LINE, POSITION, PROBLEM, RAW, Rows
from rowgate.engine.scope import sentence
from rowgate.io.block import Batch, Layout
from rowgate.io.places.place import Copies
from rowgate.values.stages import as_written

type Words = pl.Expr | pl.Series

ASIDE_COLUMNS = ("_id", "_file", "_line", "_rules", "_reasons", "_raw")
_MANY = 0.05
_OURS = re.compile(f"({'|'.join(ASIDE_COLUMNS)})_*")


def aside_name(name: str) -> str:
    """An input's own `_id` is `_id_` among rejects. One underscore is always added, so it can be taken off again."""
    return f"{name}_" if _OURS.fullmatch(name) else name


def _named(mask: str, name: str) -> pl.Expr:
    return pl.when(mask).then(pl.lit(name))


class Router:
    """Finishes a plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.dropped = plan.any_of(drop.slot for drop in plan.drops)
        forgiving = [drop.slot for drop in plan.drops if drop.forgives]
        self.forgiven = plan.any_of(forgiving) if forgiving else None
        rejects = pl.col(plan.any_of(plan.invalid.difference(drop.slot for drop in plan.drops)))
        self.rejected = plan.hold(rejects & ~pl.col(self.dropped) if plan.drops else rejects)
        self.valid = plan.hold(~(rejects | pl.col(self.dropped)))
        self._failing = self.rejected
        if kept := [check.failed for check in plan.checks if check.failed != check.rejects]:
            counts = ~pl.col(self.forgiven) if self.forgiven else pl.lit(True)
            self._failing = plan.hold(pl.any_horizontal(self.rejected, *kept) & counts)
        self._slots = {name: value.slot for name, value in plan.columns.items()}
        schema = pl.Schema({name: value.dtype for name, value in plan.columns.items()})
        self.flags = self._flags()
        if self.flags:
            schema[FLAGS] = pl.String()
            self._slots[FLAGS] = self.flags
        self.valid_layout = Layout(
            schema, sensitive=frozenset(n for n, value in plan.columns.items() if value.sensitive)
        )
        self._kinds = {name: value.kind for name, value in plan.columns.items() if value.kind is not None}
        self._aside = {aside_name(name): value for name, value in plan.arrived.items()}
        aside = dict.fromkeys([*self._aside, *ASIDE_COLUMNS], pl.String()) | {"_line": pl.Int64()}
        self.aside_layout = Layout(pl.Schema(aside), set_aside=True)
        self._aside_values = [value.text.alias(f"o{number}") for number, value in enumerate(self._aside.values())]
        self.wording = Wording()
        self.copying = CsvCopying(plan, self.flags)
        self._records = json_records(plan, self.flags)
        self._sums = self._counted()
        self.stages = plan.stages()

    def _counted(self) -> list[pl.Expr]:
        plan, nothing = self.plan, pl.lit(False)
        flags = self.flags or (plan.columns[FLAGS].slot if FLAGS in plan.columns and not plan.arrival.has_lines else "")
        forgiven = pl.col(self.forgiven) if self.forgiven else nothing
        rows = {
            "valid": pl.col(self.valid),
            "rejected": pl.col(self.rejected),
            "dropped": pl.col(self.dropped),
            "flagged": pl.col(self.valid) & pl.col(flags).is_not_null() if flags else nothing,
            "forgiven": forgiven,
        }
        masks = pl.col(list({slot: None for check in plan.checks for slot in (check.skipped, check.failed)}))
        return [
            *(mask.sum().alias(name) for name, mask in rows.items()),
            (masks & ~forgiven if self.forgiven else masks).sum(),
        ]

    def sums(self, frame: pl.DataFrame) -> dict[str, int]:
        """The rows of each fate; and under the slots of the checks' masks, their rows that are not forgiven."""
        return as_written(frame.lazy().select_seq(self._sums)).row(0, named=True)

    def _flags(self) -> str | None:
        plan = self.plan
        ids = [_named(check.failed, check.id) for check in plan.checks if check.terms.action == "flag"]
        if not ids:
            return None
        earlier = [plan.columns[FLAGS].text] if FLAGS in plan.columns else []
        joined = pl.col(plan.hold(pl.concat_str([*earlier, *ids], separator=";", ignore_nulls=True)))
        return plan.hold(pl.when(joined != "").then(joined))

    def valid_rows(self, rows: Rows, copies: Copies = None) -> Batch:
        frame, valid = rows.frame, rows.frame[self.valid]
        if copies == "csv" and rows.verbatim and (copied := self.copying.valid_bytes(frame, valid, rows.verbatim)):
            verbatim, respelt = copied
            return Batch(self._values(frame)[respelt] if len(respelt) else pl.DataFrame(), verbatim=verbatim)
        values = self._values(frame)
        values = values.filter(valid) if values.width else values
        lines = frame[LINE].filter(valid)
        if copies == "csv" or not (self._kinds or self.plan.arrival.is_json):
            return Batch(values, lines=lines)
        extras = [kind.alias(f"k{number}") for number, kind in enumerate(self._kinds.values())]
        if copies == "json" and self._records is not None:
            extras.append(self._records.alias("records"))
        more = frame.select(self.valid, *extras).filter(valid)
        kinds = {name: more[f"k{number}"] for number, name in enumerate(self._kinds)}
        return Batch(values, kinds, more.get_column("records", default=None), lines=lines)

    def _values(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([frame.get_column(slot).alias(name) for name, slot in self._slots.items()])

    def failing_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The rows with a failure that counts, whatever its action."""
        failing = frame[self._failing]
        if self.plan.arrival.is_in_memory or failing.sum() > _MANY * frame.height:
            return frame.filter(failing)
        few = frame[failing.arg_true()]
        # Text that is picked from one chunk would keep all of that chunk's text in memory.
        shared = [cells.name for cells in frame.get_columns() if cells.dtype == pl.String and cells.n_chunks() == 1]
        return few.with_columns([few[name] + "" for name in shared])

    def cells_at_fault(self, rejected: pl.DataFrame, checks: Sequence[Check]) -> list[list[str]]:
        """For each rejected row, the columns that its failed checks read."""
        names = {value.slot: name for name, value in self._aside.items()}
        marks: list[dict[str, None]] = [{} for _ in range(rejected.height)]
        for check in checks:
            columns = dict.fromkeys([names[source] for source in check.sources if source in names] or ["_raw"])
            for row in compress(count(), rejected[check.rejects].to_list() if check.rejects else ()):
                marks[row] |= columns
        return [list(columns) for columns in marks]

    def dropped_rows(self, frame: pl.DataFrame, run_id: str) -> Batch:
        drops = self.plan.drops
        rules = pl.concat_str([_named(drop.slot, drop.id) for drop in drops], separator=";", ignore_nulls=True)
        reasons = [pl.when(drop.slot).then(drop.reason) for drop in drops]
        joined = pl.concat_str(reasons, separator=BETWEEN_REASONS, ignore_nulls=True)
        return Batch(self.set_aside(frame.filter(frame[self.dropped]), rules, joined, run_id))

    def origins(self, frame: pl.DataFrame, run_id: str) -> pl.DataFrame:
        """The valid rows as rejects would show them, for a destination that may yet refuse some."""
        return self.set_aside(frame.filter(frame[self.valid]), pl.lit(""), pl.lit(""), run_id)

    def set_aside(self, frame: pl.DataFrame, rules: Words, reasons: Words, run_id: str) -> pl.DataFrame:
        """The rows as they arrived, with where and why."""
        if not frame.height:
            return self.aside_layout.schema.to_frame()
        arrival = self.plan.arrival
        query = frame.lazy().select_seq(
            *self._aside_values,
            _id=sentence(f"{run_id}:", pl.col(POSITION)),
            _file=arrival.file_name(pl.col(FILE)),
            _line=pl.col(LINE) if arrival.has_lines else pl.lit(None, pl.Int64),
            _rules=rules,
            _reasons=reasons,
            _raw=pl.col(RAW) if arrival.is_json else pl.when(pl.col(PROBLEM).is_not_null()).then(RAW),
        )
        aside = as_written(query)
        aside.columns = self.aside_layout.schema.names()
        return aside
