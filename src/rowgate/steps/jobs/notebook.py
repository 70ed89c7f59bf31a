"""A job that is a Databricks notebook, run on this machine."""

import tempfile
from dataclasses import MISSING, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

import msgspec

from rowgate.engine.plan import Plan
from rowgate.errors import Invalid, UsageError, install_hint
from rowgate.io.block import Source
from rowgate.ledger.staging import staging_folder
from rowgate.settings import setting
from rowgate.steps.job import JobInput
from rowgate.steps.jobs.call import Call, other_table, streamed
from rowgate.steps.jobs.cells import cells_of
from rowgate.steps.jobs.process import run_apart
from rowgate.steps.jobs.staging import StagedJob, write_for_spark

_DATABASE, _INPUT, _OUTPUT = "rowgate", "job_input", "job_output"


@dataclass(frozen=True)
class Notebook(StagedJob):
    """Run a notebook that reads inputTable and writes outputTable in database_name."""

    kind: ClassVar[str] = "notebook"
    notebook: str = setting("A .py, .sql or .ipynb file, relative to the contract.", MISSING)

    @property
    def needs_home(self) -> bool:
        return True

    def check(self, plan: Plan) -> None:
        list(cells_of(plan.surroundings.folder / self.notebook))
        if not plan.is_draft and not all(map(find_spec, ("pysail", "pyspark"))):
            raise install_hint("A notebook job", "notebook")

    def run(self, table: JobInput, name: str) -> Source:
        path = (table.surroundings.folder / self.notebook).absolute()
        try:
            cells = list(cells_of(path))
        except Invalid as error:  # it has changed since the contract was loaded
            raise UsageError(f"{name}: {error}") from None
        call = Call(self, table, name, "\n".join(cell.code for cell in cells))
        widgets = self.widgets(table, _DATABASE, _INPUT, _OUTPUT)
        tables = {other: other_table(table, other).values.lazy() for other in table.surroundings.table_names}
        tables[_INPUT] = streamed(table.schema, table.frames)
        with (
            staging_folder(table.home(), table.run.now, self.kept_since(table)) as folder,
            tempfile.TemporaryDirectory() as scratch,
        ):
            # Sail misplaces the files of a table whose path has a space, as a home often does.
            link = Path(scratch, "staging")
            link.symlink_to(folder)
            files = {other: str(link / f"{number}.parquet") for number, other in enumerate(tables)}
            for other, rows in tables.items():
                write_for_spark(rows, Path(files[other]))
            order = {"file": str(path), "cells": msgspec.to_builtins(cells), "widgets": widgets, "tables": files}
            return run_apart(call, "rowgate.steps.jobs.notebook_worker", order | {"folder": str(link)})
