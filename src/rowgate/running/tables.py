"""The other tables that a contract matches against."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from copy import replace
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from rowgate.contract.cells import take_arrivals
from rowgate.contract.compile import first_plan
from rowgate.contract.document import Origin
from rowgate.contract.like import Template, WithTemplate
from rowgate.contract.model import Table as TableTerms
from rowgate.contract.model import Terms
from rowgate.engine.arrival import arrive
from rowgate.engine.plan import Plan, Surroundings, Table
from rowgate.engine.route import Router
from rowgate.engine.rows import RunState
from rowgate.engine.runner import Runner, run_plan
from rowgate.errors import DataError
from rowgate.io.block import Batch, Block, ColumnsGrew, Source, Wanted
from rowgate.io.places.frames import FrameSource, InMemory
from rowgate.io.places.place import Input
from rowgate.running.opening import find_inputs, wanted_by
lazy from rowgate.inference.template import read_template

# Stands among the names of tables for a template that is given by its location.
_TEMPLATE = "like.table"


class _WithKinds(InMemory):
    """Also keeps which cells were numbers or objects in JSON or a workbook."""

    def __init__(self) -> None:
        super().__init__()
        self.kinds: list[pl.DataFrame] = []

    def write(self, encoded: Batch) -> None:
        super().write(encoded)
        if encoded.kinds:
            self.kinds.append(pl.DataFrame(dict(encoded.kinds)))


@dataclass
class Tables:
    """A run's other tables, each read once and held in memory."""

    terms: Terms
    origin: Origin
    given: Mapping[str, Any]
    variables: Mapping[str, str]
    run: RunState
    stack: ExitStack
    _inputs: dict[str, list[Input]] = field(default_factory=dict)
    _loaded: dict[str, tuple[pl.DataFrame, pl.DataFrame | None, Plan]] = field(default_factory=dict)
    _template: Template | None = None
    _plans: list[Plan] = field(default_factory=list)

    def surroundings(self) -> Surroundings:
        names = list({**self.terms.tables, **self.given})
        return WithTemplate(self.origin.folder, names, self.load, template=self.template)

    def template(self) -> Template:
        assert self.terms.like is not None
        name = self.terms.like.table
        if not (isinstance(name, str) and (name in self.terms.tables or name in self.given)):
            name = _TEMPLATE
        table = self.terms.tables.get(name, TableTerms(None))
        self._template = self._template or read_template(self.inputs(name), table.read, table.columns)
        return self._template

    def inputs(self, name: str) -> list[Input]:
        if name not in self._inputs:
            if name in self.given:
                self._inputs[name] = find_inputs([self.given[name]], self.variables, self.stack)
            else:
                like = self.terms.like
                table = TableTerms(like.table) if like and name == _TEMPLATE else self.terms.tables[name]
                options = {key: value for key in ("table", "query") if (value := getattr(table, key))}
                place = table.from_
                if options:
                    place = {**place, **options} if isinstance(place, Mapping) else {"from": place, **options}
                listed = place if isinstance(place, list | tuple) else [place]
                self._inputs[name] = find_inputs(listed, self.variables, self.stack, self.origin.folder)
        return self._inputs[name]

    @property
    def opened(self) -> list[Input]:
        return [item for inputs in self._inputs.values() for item in inputs]

    @property
    def read_now(self) -> bool:
        """Which of a table's rows count may depend on the date."""
        return any(plan.reads_now for plan in self._plans)

    def stamps(self, names: Sequence[str] | None = None) -> dict[str, Hashable]:
        """What tells whether tables have changed; by default, those that were opened."""
        return {name: tuple(item.stamp or object() for item in self.inputs(name)) for name in names or self._inputs}

    def load(self, name: str, needed: Sequence[str]) -> Table:
        if name not in self._loaded:
            self._loaded[name] = self.read(name, needed)
        frame, kinds, typed = self._loaded[name]
        source = FrameSource(name, frame, Wanted())
        source.has_kinds = kinds is not None
        plan = Plan(arrive([source], Wanted()), Surroundings(self.origin.folder, ()), marks=typed.marks)
        take_arrivals(plan, [column for column, value in typed.columns.items() if value.sensitive])
        block = Block(frame, pl.int_range(frame.height, eager=True), 1.0, kinds=kinds)
        self._plans.append(plan)
        return Table(plan.arrival.rows(0, block, self.run).frame, plan)

    def _open(self, name: str, terms: Terms, needed: Sequence[str]) -> list[Source]:
        """A name that no record has is no column, or a step that misspelt it would just never match."""
        sources = [item.open(wanted_by(terms, self.origin.folder, needed)) for item in self.inputs(name)]
        for source in sources:
            if source.unmet.intersection(needed):
                source.find_more_columns()
        found = [column for column in needed if not all(column in source.unmet for source in sources)]
        return sources if len(found) == len(needed) else self._open(name, terms, found)

    def read(
        self, name: str, needed: Sequence[str], runner: Runner = run_plan
    ) -> tuple[pl.DataFrame, pl.DataFrame | None, Plan]:
        table = self.terms.tables.get(name, TableTerms(None))
        terms = Terms(read=table.read, columns=table.columns)
        sources = self._open(name, terms, needed)
        while True:
            arrival = arrive(sources, wanted_by(terms, self.origin.folder))
            plan = first_plan(terms, arrival, Surroundings(self.origin.folder, ()))
            if plan.mistakes:
                raise self.origin.error([replace(one, path=("tables", name, *one.path)) for one in plan.mistakes])
            router, rows = Router(plan), _WithKinds()
            try:
                tally = runner(router, sources, {"valid": rows.stage(router.valid_layout, "")}, self.run)
            except ColumnsGrew:
                continue
            if tally.rows.rejected:
                first = tally.samples[0]
                bad = f"{tally.rows.rejected:,} bad row{'s' * (tally.rows.rejected > 1)}"
                why = first.reasons
                if any(column.sensitive for column in self.terms.columns.values()):  # its keys may be those values
                    failed = [check for check, (place, _) in tally.examples.items() if place == first.place]
                    why = f"it fails {', '.join(failed)}"
                raise DataError(f"the table {name} has {bad}, so matches cannot be trusted. {first.place}: {why}")
            return rows.frame().rechunk(), pl.concat(rows.kinds) if rows.kinds else None, router.plan
