"""One batch as a run, arranged so that no verdict depends on the other records in it."""

import codecs
import copy
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import replace
from dataclasses import fields
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from rowgate.engine.route import Router
from rowgate.engine.rows import POSITION, SEED, Barrier
from rowgate.errors import ContractError, DataError
from rowgate.io.block import Block, Source, Wanted
from rowgate.io.formats.jsonl import read_records
from rowgate.io.names import fold
from rowgate.io.places.frames import InMemory
from rowgate.io.places.place import Destination, Input
from rowgate.jsonschema import load_judge
from rowgate.result import Result
from rowgate.running.pending import Pending
from rowgate.running.plans import PlanCache
from rowgate.running.preparing import prepare
from rowgate.running.request import Request
from rowgate.running.tables import Tables
from rowgate.settings import Part
from rowgate.streams.order import Order
from rowgate.streams.records import Records

# Records with few keys each, out of very many, would make a table of mostly nulls that outgrows memory.
MAX_CELLS = 8_000_000
_NO_COLUMN = "there is no column"


class Judge:
    def __init__(self, order: Order) -> None:
        self._order, self._plans = order, PlanCache()
        self._terms = terms = order.contract.terms
        self.remembers = any(step.remembers for step in terms.steps)
        self._pinned: Sequence[str] = ()  # undeclared columns that every batch has
        self.outline = self._outline()  # the result of no record: every check, with its limits
        self._terms = _without_limits(terms)
        self._plans = PlanCache()

    def _outline(self) -> Result:
        """A step may read only the columns that no batch can lack: the declared ones, and a schema's properties."""
        origin, schema = self._order.contract.origin, self._terms.json_schema
        while True:
            valid = InMemory()
            try:
                with self.prepared(Records.none("stream"), {"valid": valid, "rejected": InMemory()}) as pending:
                    self.aside_schema = pending.judging.outputs.aside_schema
                    self.valid_names = frozenset(valid.frame().columns)
                    return pending.result
            except ContractError as error:
                unknown = [mistake for mistake in error.mistakes if _NO_COLUMN in mistake.message]
                if unknown and schema and not self._pinned:
                    self._pinned = load_judge(schema, origin.folder).properties
                    if self._pinned:
                        continue
                cure = ". A batch may lack a key, so a stream needs it declared under columns"
                raise ContractError(
                    replace(mistake, message=mistake.message.rstrip("?") + cure) if mistake in unknown else mistake
                    for mistake in error.mistakes
                ) from None

    def declares(self, key: str) -> bool:
        names = (own for name, column in self._terms.columns.items() for own in (name, *column.from_))
        return fold(key) in map(fold, names)

    @contextmanager
    def prepared(
        self, records: Records, destinations: Mapping[str, Destination], also: Sequence[str] = ()
    ) -> Iterator[Pending]:
        """Raises `DataError` if the batch as a whole cannot be used. `also`: keys to pretend that it has."""
        order, numbers = self._order, cache(lambda: b"".join(records.digests()))
        source = partial(_Batch, records, [*self._pinned, *also])
        request = Request(
            inputs=[Input(records.name, source, lambda: hashlib.sha256(numbers()).digest(), suffix=".jsonl")],
            valid=destinations["valid"],
            rejected=destinations["rejected"],
            dropped=destinations.get("dropped"),
            variables=order.variables,
            tables=order.tables,
            is_batch=True,
            record_ids=np.frombuffer(numbers(), np.int64).tolist() if self.remembers else None,
        )
        with prepare(self._terms, order.contract.origin, _Seeded(self._plans, numbers), request) as pending:
            if pending.result.status == "failed":
                raise DataError(pending.result.why_failed())
            yield pending


def _without_limits(value: Any) -> Any:
    """Limits are for a window; in one batch they would hold back records for the faults of their neighbours."""
    if isinstance(value, Part):
        parts = {spec.name: getattr(value, spec.name) for spec in fields(value)}
        made = {name: None if name == "fail_above" else _without_limits(part) for name, part in parts.items()}
        changed = {name: part for name, part in made.items() if part is not parts[name]}
        return replace(value, **changed) if changed else value
    if isinstance(value, Mapping) and any(isinstance(item, Part) for item in value.values()):
        return {key: _without_limits(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and any(isinstance(item, Part) for item in value):
        return tuple(map(_without_limits, value))
    return value


class _Seeded(PlanCache):
    """Draws random fills from each record's identity, in place of its position in the batch."""

    def __init__(self, plans: PlanCache, numbers: Callable[[], bytes]) -> None:
        self._plans, self._numbers = plans, numbers

    def router(self, sources: Sequence[Source], wanted: Wanted, tables: Tables) -> Router:
        router = self._plans.router(sources, wanted, tables)
        if router.plan.needs_seed:
            router, stages = copy.copy(router), router.stages
            numbered = 1 + next(at for at, stage in enumerate(stages) if isinstance(stage, Barrier))
            router.stages = [*stages[:numbered], self._reseed, *stages[numbered:]]
        return router

    def _reseed(self, frame: pl.DataFrame) -> pl.DataFrame:
        seeds = np.frombuffer(self._numbers(), np.uint64)[frame[POSITION].to_numpy() - 1]
        return frame.with_columns(pl.Series(SEED, seeds))


class _Batch(Source):
    is_json = has_kinds = True

    def __init__(self, records: Records, also: Sequence[str], wanted: Wanted) -> None:
        self.name = records.name
        self._texts, self._problems = _texts_of(records, wanted.read.encoding)
        sound = self._texts.set(self._problems.is_not_null(), None) if self._has_problems else self._texts
        self._inner = read_records(sound, records.frame["line"], records.name, wanted)
        self.columns = self._inner.columns = dict.fromkeys(also, pl.String()) | self._inner.columns
        if len(records) * len(self.columns) > MAX_CELLS:
            raise DataError(f"{self.name}: the batch has too many different keys")

    @property
    def _has_problems(self) -> bool:
        return self._problems.null_count() < len(self._problems)

    def blocks(self) -> Iterator[Callable[[], Block]]:
        self._inner.sieve = self.sieve
        for read in self._inner.blocks() if len(self._texts) else ():
            yield partial(self._with_problems, read) if self._has_problems else read

    def _with_problems(self, read: Callable[[], Block]) -> Block:
        block, known = read(), self._problems.is_not_null()
        assert block.problems is not None and block.raw is not None
        return replace(
            block, problems=self._problems.zip_with(known, block.problems), raw=self._texts.zip_with(known, block.raw)
        )


def _texts_of(records: Records, encoding: str) -> tuple[pl.Series, pl.Series]:
    """Each record's text, and why it is malformed where that is known without parsing it."""
    values, problems = records.frame["value"], records.frame["problem"]
    values = values.fill_null(b"") if values.has_nulls() else values
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        try:
            return values.cast(pl.String).str.strip_prefix("\ufeff"), problems
        except pl.exceptions.PolarsError:
            encoding = "utf-8-sig"
    texts, causes = [], problems.to_list()
    for at, value in enumerate(values):
        try:
            texts.append(value.decode(encoding))
        except UnicodeDecodeError:
            texts.append(value.decode(encoding, "backslashreplace"))
            causes[at] = f"the record is not {encoding.removesuffix('-sig').upper()} text; see read.encoding"
    return pl.Series(texts, dtype=pl.String), pl.Series(causes, dtype=pl.String)
