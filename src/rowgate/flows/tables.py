"""An earlier input's valid rows as a later one's table."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import polars as pl

from rowgate.api import Contract
from rowgate.contract.column import Column
from rowgate.contract.compile import draft_arrival, first_plan, legs_of
from rowgate.contract.model import Terms
from rowgate.engine.limits import Gate
from rowgate.engine.plan import Surroundings
from rowgate.errors import DataError
from rowgate.io.block import Batch, Layout
from rowgate.io.names import fold
from rowgate.io.places.location import Location
from rowgate.io.places.place import Copies, Destination, Input, Login, Staged
from rowgate.io.places.tables.options import Change
from rowgate.io.spill import Spill
from rowgate.running.request import Request
from rowgate.running.traces import column_terms


def tables_named(terms: Terms) -> Iterator[tuple[int, str]]:
    """Each step's index with the table it matches against."""
    for index, step in enumerate(terms.steps):
        setting = getattr(step, step.kind, None)
        for key in ("table", "like"):
            if isinstance(name := getattr(setting, key, None), str):
                yield index, name


def tables_used(terms: Terms, names: Iterable[str]) -> list[str]:
    named = {name for _, name in tables_named(terms)}
    queries = " ".join(str(getattr(step, "sql", "")) for step in terms.steps)
    return [name for name in names if name in named or re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", queries)]


def unusable(name: str, why: str) -> Input:
    """An input that fails the run which opens it."""

    def refuse(*_: object) -> NoReturn:
        raise DataError(why)

    return Input(name, refuse, refuse)


class Kept(Destination):
    """Stands before a destination, and keeps a copy on disk of the rows that are on their way there."""

    def __init__(self, onward: Destination) -> None:
        self.name, self.path, self.appends = onward.name, onward.path, onward.appends
        # `copies` is not passed on, since whole records would come without columns.
        self.marks_cells, self.may_refuse = onward.marks_cells, onward.may_refuse
        change = getattr(onward, "change", None)
        # How the rows join those that a table keeps; None where they take their place.
        self.change: Change | None = change if change and change.mode != "replace" else None
        self.layout: Layout | None = None  # None until rows are staged
        self._onward, self._rows = onward, Spill()

    @property
    def identity(self) -> str:
        return self._onward.identity

    @property
    def login(self) -> Login | None:
        return self._onward.login

    def resume_in(self, folder: Callable[[], Path], delivery: str, *, may_repeat: bool = True) -> None:
        self._onward.resume_in(folder, delivery, may_repeat=may_repeat)

    def positions_taken(self, folder: Path) -> list[int]:
        return self._onward.positions_taken(folder)

    def recover(self, ticket: dict[str, Any]) -> bool:
        return self._onward.recover(ticket)

    def stage(self, layout: Layout, run_id: str) -> Staged:
        self._rows.close()  # an input is read again when it turns out to have more columns
        self.layout, self._rows = layout, Spill()
        return _Keeping(self._onward.stage(layout, run_id), self._rows, self._onward.copies)

    def frame(self) -> pl.DataFrame:
        assert self.layout is not None
        return pl.concat(self._rows) if len(self._rows) else self.layout.schema.to_frame()

    def after(self, published: Location, columns: dict[str, Column]) -> pl.DataFrame | Input:
        """The destination's rows as they will be once these have joined them."""
        reader = Contract(columns=columns, gate=Gate(fail_above=0, allow_empty=True))
        result = reader.execute(Request(inputs=[published], is_recorded=False))
        if result.status == "failed":
            return unusable(published.shown, f"{published.shown} cannot be read back as a table: {result.why_failed()}")
        new = self.frame()
        by_fold = {fold(name): name for name in new.columns}
        # A database may have changed the names' case, and may have columns of its own.
        old = pl.DataFrame(
            [cells.alias(by_fold[fold(cells.name)]) for cells in result.valid if fold(cells.name) in by_fold]
        )
        rows = pl.concat([new.clear(), old, new], how="diagonal_relaxed")
        if self.change and (key := [new.get_column_index(by_fold[fold(name)]) for name in self.change.key]):
            return rows.filter(pl.struct(pl.nth(key)).is_last_distinct())
        return rows

    def sensitive_columns(self) -> dict[str, Column]:
        assert self.layout is not None
        return {name: Column(**column_terms(self.layout.schema[name], True)) for name in self.layout.sensitive}

    def close(self) -> None:
        self._rows.close()


class Discard(Destination):
    def __init__(self, name: str) -> None:
        self.name = name

    def stage(self, layout: Layout, run_id: str) -> Staged:
        return _Nowhere()


class _Nowhere(Staged):
    def write(self, encoded: Any) -> None:
        """Nobody wants these rows."""


class _Keeping(Staged):
    def __init__(self, onward: Staged, rows: Spill, copies: Copies) -> None:
        self._onward, self._rows = onward, rows
        # Rows that are copied as CSV come without their values.
        self.copies = "json" if copies == "json" else None
        self.marks_cells, self.may_refuse = onward.marks_cells, onward.may_refuse

    def encode(self, batch: Batch) -> tuple[pl.DataFrame, Any]:
        return batch.values, self._onward.encode(batch)

    def write(self, encoded: tuple[pl.DataFrame, Any]) -> None:
        self._rows.append(encoded[0])
        self._onward.write(encoded[1])

    def finish(self) -> dict[str, Any]:
        return self._onward.finish()

    def deliver(self) -> Iterator[pl.DataFrame]:
        return self._onward.deliver()

    def publish(self) -> None:
        self._onward.publish()

    def close(self) -> None:
        self._onward.close()


def published_columns(terms: Terms, folder: Path, noted: Mapping[str, Mapping[str, Any]]) -> dict[str, Column]:
    """What valid rows hold, for reading them back: as their run noted it, or as far as the contract shows it."""
    plan = first_plan(terms, draft_arrival(terms.columns), Surroundings(folder, list(terms.tables)), is_draft=True)
    has_job = len(legs_of(terms)) > 1
    known = {
        name: column_terms(pl.String() if has_job else value.dtype, value.sensitive)
        for name, value in plan.columns.items()
        if value.sensitive or (value.is_known and not has_job)
    }
    for name, own in noted.items():
        known[name] = {**own, "sensitive": own["sensitive"] or known.get(name, own)["sensitive"]}
    return {name: Column(**own, optional=True) for name, own in known.items()}


def may_hide_secrets(terms: Terms, flow: Iterable[Terms]) -> bool:
    """Which of its columns are sensitive shows only in a run, as a job or a table may bring in such values."""
    declared = [own for other in flow for own in (other.columns, *(table.columns for table in other.tables.values()))]
    has_secrets = any(column.sensitive for columns in declared for column in columns.values())
    return has_secrets and (len(legs_of(terms)) > 1 or any(tables_named(terms)))
