"""The reject queue: a run's rejects that have not passed yet, and their corrections on the way to a replay."""

import os
import re
from collections.abc import Mapping
from contextlib import ExitStack
from copy import replace
from pathlib import PurePath
from typing import Any

import polars as pl

from rowgate.api import Contract
from rowgate.engine.reasons import BETWEEN_REASONS
from rowgate.engine.route import ASIDE_COLUMNS
from rowgate.errors import UsageError
from rowgate.io.places.frames import InMemory, frame_input
from rowgate.io.places.location import Location
from rowgate.ledger.replays import passed_positions
from rowgate.ledger.runs import History, Run
from rowgate.result import CheckResult
from rowgate.running.corrected import Corrected, is_format
from rowgate.running.opening import find_inputs
from rowgate.running.request import Request
from rowgate.ui.folder import Folder
from rowgate.ui.grid import PAGE, named_by_schema, page_start

Corrections = Mapping[str, Mapping[str, str]]  # by _id, then by column


class Queue:
    def __init__(self, folder: Folder, history: History, run: Run) -> None:
        self._folder, self.run = folder, run
        if run.state != "published" or run.command != "run":
            raise UsageError(
                "this run sent no rows on, so its rejects cannot follow; correct the file and run it whole"
            )
        place = run.places.get("rejected", "")
        if not os.path.isabs(place):
            raise UsageError("its rejects are in no local file; fetch them, and use rowgate replay")
        with ExitStack() as stack:
            item = find_inputs([Location(os.path.relpath(folder.inside(place)))], {}, stack)[0]
            rejects = Corrected.read(item)
        rejects = rejects.unguarded() if is_format(item.suffix, "csv") else rejects
        if run.result.rows.rejected and not (rejects.run_ids == run.result.run_id).any():
            raise UsageError(f"a later run has replaced {item.name}; open that run's rejects instead")
        is_open = (rejects.run_ids == run.result.run_id) & ~rejects.positions.is_in(passed_positions(history, run))
        self._rows = pl.DataFrame(rejects.cells).filter(is_open)
        self._columns = [name for name in self._rows.columns if name not in ASIDE_COLUMNS]

    def page(self, offset: int) -> dict[str, Any]:
        offset = page_start(offset, self._rows.height)
        rows = [self._shown(row, self.run.result.checks) for row in self._rows.slice(offset, PAGE).to_dicts()]
        page = {"columns": self._columns, "rows": rows, "total": self._rows.height, "offset": offset, "size": PAGE}
        return page | {"valid": self._next_output()}

    def replay(self, contract: Contract, corrections: Corrections, valid: str) -> dict[str, Any]:
        """Rows that fail again stay in the first run's reject file, so they need no new one."""
        rows = self._rows.filter(pl.col("_id").is_in(list(corrections))).to_dicts()
        if not rows:
            raise UsageError("none of these rows is still open; reload the queue")
        for row in rows:
            editable = (*self._columns, "_raw")
            row.update({name: text or None for name, text in corrections[row["_id"]].items() if name in editable})
        # With the extension of a typed file, no apostrophe is taken for a spreadsheet's guard.
        item = replace(frame_input(pl.DataFrame(rows, self._rows.schema), "corrections"), suffix=".arrow")
        result = contract.execute(Request(inputs=[item], is_replay=True, valid=valid, rejected=InMemory()))
        again = result.rejected.to_dicts() if "rejected" in result.frames else []
        return {
            "result": result.to_dict(),
            "why_failed": result.why_failed(),
            "again": [self._shown(row, result.checks) for row in again],
        }

    def _shown(self, row: dict[str, Any], checks: list[CheckResult]) -> dict[str, Any]:
        rules = (row["_rules"] or "").split(";")
        failed = [check for check in checks if check.id in rules]
        words = {word.casefold() for c in failed if not c.column for word in re.findall(r"\w+", c.setting)}
        named = [*(check.column for check in failed), *named_by_schema(row, self._columns)]
        return {
            "id": row["_id"],
            "line": row["_line"],
            "cells": [row.get(name) for name in self._columns],
            "failing": [name for name in self._columns if name in named or name.casefold() in words],
            "reasons": (row["_reasons"] or "").split(BETWEEN_REASONS),
            "raw": row["_raw"] if "malformed" in rules else None,
        }

    def _next_output(self) -> str:
        """A new file beside the run's valid rows."""
        first = self.run.places.get("valid", "")
        if not (os.path.isabs(first) and self._folder.holds(first)) or self.run.appends:
            first = "out/valid.csv"
        path = PurePath(os.path.relpath(first))
        stem, _, suffixes = path.name.partition(".")
        return self._folder.free_name(str(path.with_name(f"{stem}-corrected.{suffixes}")))
