"""Putting failures in words. Each check's sentence is built for its own rows alone."""

from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl

from rowgate.engine.plan import Check
from rowgate.values.stages import as_written

BETWEEN_REASONS = " | "
_JOINED = pl.col("rule").str.join(";"), pl.col("reason").str.join(BETWEEN_REASONS)


class Failures(msgspec.Struct, frozen=True):
    """A row for each failure, check after check: the failing `row`, `rule`, `reason`, `value`, and if it `rejects`."""

    table: pl.DataFrame
    spans: dict[str, tuple[int, int]]  # by check: where its failures start, and how many there are

    def of(self, check: Check) -> pl.DataFrame:
        return self.table.slice(*self.spans[check.id])

    def causes(self, rejected: pl.Series) -> list[pl.Series]:
        """`_rules` and `_reasons` for each failing row that is rejected."""
        rows = self.table["row"].to_numpy()
        counting = np.flatnonzero(self.table["rejects"].to_numpy() & rejected.to_numpy()[rows])
        order = counting[np.argsort(rows[counting], kind="stable")]
        starts = np.flatnonzero(np.diff(rows[order], prepend=-1))
        firsts = pl.Series(order[starts].astype(np.uint32))
        causes = [self.table["rule"][firsts], self.table["reason"][firsts]]
        if len(starts) == len(order):
            return causes
        counts = np.diff(starts, append=len(order))
        joined = self.table[order[np.repeat(counts > 1, counts)]].group_by("row", maintain_order=True).agg(_JOINED)
        return [cause.scatter(np.flatnonzero(counts > 1), joined[cause.name]) for cause in causes]


class Wording:
    def __init__(self) -> None:
        self._known: dict[Check, tuple[list[str], list[pl.Expr]]] = {}

    def failures(self, failing: pl.DataFrame, checks: Sequence[Check]) -> Failures:
        queries, spans, start = [], {}, 0
        for check in checks:
            slots, columns = self._known.get(check) or self._known.setdefault(check, _words(check))
            rows = failing.get_column(check.failed).arg_true()
            own = pl.DataFrame([rows.alias("row"), *(failing.get_column(slot)[rows] for slot in slots)])
            queries.append(own.lazy().select_seq(columns))
            spans[check.id], start = (start, len(rows)), start + len(rows)
        table = as_written(pl.concat(queries, parallel=False))
        return Failures(table.rechunk(), spans)


def _words(check: Check) -> tuple[list[str], list[pl.Expr]]:
    """The slots that a check's words read, and its columns among the failures."""
    rejects = pl.lit(check.rejects is not None) if check.rejects in (None, check.failed) else pl.col(check.rejects)
    value = pl.lit(None, pl.String) if check.bad_value is None else check.bad_value
    named = {"rule": pl.lit(check.id), "reason": check.reason, "value": value, "rejects": rejects}
    slots = {slot: None for expr in named.values() for slot in expr.meta.root_names()}
    return list(slots), [pl.col("row"), *(expr.alias(name) for name, expr in named.items())]
