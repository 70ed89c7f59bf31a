"""The Python interface: load a contract, then run or check inputs against it."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from copy import replace
from dataclasses import dataclass, field
from typing import Any, Literal

from rowgate.contract.compile import find_mistakes
from rowgate.contract.document import Origin
from rowgate.contract.languages import Source, as_rowgate, read_contract
from rowgate.contract.model import Terms
from rowgate.engine.plan import Surroundings
from rowgate.errors import Mistake, UsageError, suggest
from rowgate.io.places.frames import library_of
from rowgate.report.log import log_checks
from rowgate.result import Result
from rowgate.running.pending import Pending
from rowgate.running.plans import PlanCache
from rowgate.running.preparing import prepare
from rowgate.running.request import Progress, Request
from rowgate.settings import Decoder, Scalar, setting, settings_of
lazy from rowgate.spark import Spark, execute

# None: Spark for Spark DataFrames, and otherwise this process.
type Engine = Literal["embedded", "spark"] | Spark | None
# A path, a URL, or a dict that holds one under `to` beside the place's options.
type Place = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Contract(Terms):
    """A contract whose every key has been checked. Raises `ContractError` with all of its mistakes."""

    # Python may give these in short, and they are parts once checked.
    like: Any = setting("A `Like`, or just its table.")
    json_schema: Any = setting("A `JsonSchema`, or just its schema.")
    columns: Mapping[str, Any] = setting("For each name a `Column`, a dict of its keys, or just its type.", {})
    tables: Mapping[str, Any] = setting("For each name a `Table`, or just its location or frame.", {})
    origin: Origin = field(default_factory=Origin, kw_only=True, repr=False, compare=False)
    terms: Terms = field(init=False, repr=False, compare=False)
    _plans: PlanCache = field(default_factory=PlanCache, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        decoder = Decoder()
        terms = decoder.part(Terms, self.given())
        mistakes, doubts = find_mistakes(terms, Surroundings(self.origin.folder, list(terms.tables)))
        if found := [*self.origin.mistakes, *decoder.mistakes, *mistakes]:
            raise self.origin.error([*found, *doubts])
        vars(self).update(vars(terms), terms=terms)

    def run(
        self,
        *inputs: Any,
        valid: Place | None = None,
        rejected: Place | None = None,
        dropped: Place | None = None,
        variables: Mapping[str, str] | None = None,
        tables: Mapping[str, Any] | None = None,
        fail_above: Scalar | None = None,
        run_id: str | None = None,
        force: bool = False,
        progress: Callable[[Progress], None] | None = None,
        engine: Engine = None,
    ) -> Result:
        """Route the rows of files or frames. With no place for the valid rows, the result holds all rows.

        Bad data gives a failed result; a wrong call or a failure of the surroundings raises a `RowgateError`.
        """
        return self.execute(
            Request(
                inputs=each_input(inputs),
                valid=valid,
                rejected=rejected,
                dropped=dropped,
                variables=variables or {},
                tables=tables or {},
                fail_above=fail_above,
                run_id=run_id,
                force=force,
                progress=progress,
            ),
            engine,
        )

    def check(
        self,
        *inputs: Any,
        variables: Mapping[str, str] | None = None,
        tables: Mapping[str, Any] | None = None,
        fail_above: Scalar | None = None,
        progress: Callable[[Progress], None] | None = None,
        engine: Engine = None,
    ) -> Result:
        """Judge only: nothing is written. Any reject fails it, unless its check or the gate has a limit."""
        return self.execute(
            Request(
                inputs=each_input(inputs),
                routes=False,
                variables=variables or {},
                tables=tables or {},
                fail_above=fail_above,
                progress=progress,
            ),
            engine,
        )

    def replay(
        self,
        corrected: Place,
        *,
        valid: Place,
        rejected: Place | None = None,
        dropped: Place | None = None,
        variables: Mapping[str, str] | None = None,
        fail_above: Scalar | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> Result:
        """Load a reject file that someone has corrected. Each row passes at most once."""
        return self.execute(
            Request(
                inputs=[corrected],
                is_replay=True,
                valid=valid,
                rejected=rejected,
                dropped=dropped,
                variables=variables or {},
                fail_above=fail_above,
                progress=progress,
            )
        )

    def prepare(self, request: Request) -> AbstractContextManager[Pending]:
        """Judge and stage, and leave publishing to the caller."""
        return prepare(self.terms, self.origin, self._plans, request)

    def execute(self, request: Request, engine: Engine = None) -> Result:
        if self._needs_spark(request, engine):
            result = execute(self.terms, self.origin, request, engine)
        else:
            with self.prepare(request) as pending:
                result = pending.publish()
        log_checks(result)
        return result

    def _needs_spark(self, request: Request, engine: Engine) -> bool:
        tables = {name: table.from_ for name, table in self.terms.tables.items()} | dict(request.tables)
        template = self.terms.like and self.terms.like.table
        has_frame = "pyspark" in map(library_of, [*request.inputs, *tables.values(), template])
        if has_frame and engine == "embedded":
            raise UsageError("a Spark DataFrame is judged on Spark; leave out engine, or pass its toArrow()")
        return has_frame or engine not in (None, "embedded")


type ContractSource = Source | Contract


def load(source: ContractSource, *, table: str | None = None) -> Contract:
    """A contract from a YAML or JSON file, or from a dict of the same keys.

    It may also be a JSON Schema, an ODCS contract or a Table Schema; `table` picks one of several in such a file.
    """
    return source if isinstance(source, Contract) else from_document(*read_contract(source, table))


def from_document(document: Any, origin: Origin) -> Contract:
    if not isinstance(document, Mapping):
        raise origin.error([Mistake((), "a contract is keys with values, such as columns:; does it come first?")])
    document, origin = as_rowgate(document, origin)
    known = settings_of(Terms)
    unknown = [Mistake((key,), f"unknown key {key}{suggest(str(key), known)}") for key in document if key not in known]
    origin = replace(origin, mistakes=(*origin.mistakes, *unknown))
    return Contract(**{key: value for key, value in document.items() if key in known}, origin=origin)


def run(contract: ContractSource, *inputs: Any, **options: Any) -> Result:
    """`load(contract).run(...)` in one call."""
    return load(contract).run(*inputs, **options)


def check(contract: ContractSource, *inputs: Any, **options: Any) -> Result:
    """`load(contract).check(...)` in one call."""
    return load(contract).check(*inputs, **options)


def each_input(inputs: Iterable[Any]) -> list[Any]:
    """A list of inputs may stand wherever one does."""
    return [item for given in inputs for item in (given if isinstance(given, list | tuple) else [given])]
