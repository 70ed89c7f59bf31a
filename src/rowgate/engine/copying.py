"""Valid rows that nothing changed go out as they came in, which costs far less than spelling them again."""

from collections.abc import Callable
from copy import replace

import numpy as np
import polars as pl

from rowgate.engine.plan import Plan, Value
from rowgate.engine.rows import FLAGS, RAW, Barrier
from rowgate.engine.scope import sentence
from rowgate.io.block import Verbatim
from rowgate.values.buffers import mask_of
from rowgate.values.spelling import as_json
from rowgate.values.stages import evaluated

_MOST_RESPELT = 0.2  # of a block's valid rows; beyond that, it is cheaper to spell them all
_BLOCKS_UNTRIED = 12


def _unchanged(plan: Plan, test_of: Callable[[Value], pl.Expr | None]) -> pl.Expr | None:
    """Where a row would be written just as it arrived; None if the plan reshapes every row."""
    values = plan.columns.values()
    if [value.sources for value in values] != [(column.slot,) for column in plan.arrival.columns]:
        return None
    tests = [test for value in values if (test := test_of(value)) is not None]
    if len(tests) < len(values):
        return None
    return pl.all_horizontal([test for test in tests if not test.meta.is_literal()] or [pl.lit(True)])


class CsvCopying:
    """Either way gives the same bytes, so it is free to give up."""

    def __init__(self, plan: Plan, flags: str | None) -> None:
        keeps_blocks = all(stage.keeps_pace for stage in plan.stages() if isinstance(stage, Barrier))
        self._same = _unchanged(plan, lambda value: value.same_in_csv) if keeps_blocks and not flags else None
        self._null_words = tuple(value.null_words for value in plan.columns.values())
        self._untried = 0

    def is_worth_trying(self) -> bool:
        """Asked once a block. After one that could not be copied, the next few are not tested."""
        self._untried -= 1
        return self._same is not None and self._untried < 0

    def valid_bytes(self, frame: pl.DataFrame, valid: pl.Series, rows: Verbatim) -> tuple[Verbatim, pl.Series] | None:
        """The bytes of a block's valid rows, and the rows among them that must be spelt anew."""
        if self._same is None:
            return None
        kept = mask_of(valid)
        is_exact = rows.is_exact & mask_of(evaluated(frame, self._same))
        respelt = np.flatnonzero(kept & ~is_exact)
        if len(respelt) > _MOST_RESPELT * np.count_nonzero(kept):
            self._untried = _BLOCKS_UNTRIED
            return None
        chosen = replace(rows, starts=rows.starts[kept], ends=rows.ends[kept], is_exact=is_exact[kept])
        return replace(chosen, null_words=self._null_words), pl.Series(respelt)


def json_records(plan: Plan, flags: str | None) -> pl.Expr | None:
    """The text of each record that nothing changed, with its flags put in; null for the others."""
    if not plan.arrival.is_json or list(plan.columns) != [column.name for column in plan.arrival.columns]:
        return None
    same, record = _unchanged(plan, lambda value: value.same_in_json), pl.col(RAW)
    if same is None:
        return None
    if flags is None:
        return pl.when(same).then(record)
    raised = pl.col(flags)
    if FLAGS in plan.columns:
        return pl.when(same & raised.is_null()).then(record)
    body = record.str.strip_chars_end().str.strip_suffix("}").str.strip_chars_end()
    comma = pl.when(~body.str.ends_with("{")).then(pl.lit(","))
    flagged = sentence(body, comma, f'"{FLAGS}":', as_json(raised, pl.String()), "}")
    can_hold = raised.is_not_null() & record.str.strip_chars_start().str.starts_with("{")
    return pl.when(same & can_hold).then(flagged).when(same).then(record)
