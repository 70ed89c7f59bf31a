"""A plan under construction: the table's columns as they now stand, and the stages and checks that lead there.

No value is ever overwritten. Each gets a slot of its own in the working frame, so a reason can quote a value
that a later step replaced, and no user's name meets Polars as a pattern.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import msgspec
import polars as pl

from rowgate.engine.arrival import Arrival
from rowgate.engine.limits import Judged
from rowgate.engine.rows import NOW, PROBLEM, Barrier, RowStage
from rowgate.errors import Invalid, KeyPath, Mistake, nearest, suggest
from rowgate.io.names import fold
from rowgate.values.conversion import Conversion
from rowgate.values.rules import PLAIN_MARKS, Marks
from rowgate.values.spelling import as_text
from rowgate.values.stages import in_layers

MALFORMED = "malformed"
_BUILT_IN = (MALFORMED, "schema", "json_schema", "gate")


class Value(msgspec.Struct, frozen=True, eq=False):
    """A column of the table at one point in the plan."""

    slot: str
    dtype: pl.DataType
    broken: frozenset[str] = frozenset()  # masks of the rows that whatever reads this must skip
    sensitive: bool = False
    sources: tuple[str, ...] = ()  # the slots of the input's columns that it comes from
    kind: pl.Expr | None = None  # the `Cell` of each value, where it is text that stands for a stored type
    conversion: Conversion | None = None
    # True where the value would be written just as it arrived, so that the row can be copied. None: never.
    same_in_csv: pl.Expr | None = None
    same_in_json: pl.Expr | None = None
    null_words: tuple[str, ...] = ()  # what such a copy of CSV must leave out

    @property
    def expr(self) -> pl.Expr:
        return pl.col(self.slot)

    @property
    def text(self) -> pl.Expr:
        return as_text(self.expr, self.dtype) if self.is_known else self.expr

    @property
    def is_known(self) -> bool:
        """False in a draft, for a column that only an input or a table can tell of."""
        return self.dtype != pl.Unknown


class Check(msgspec.Struct, frozen=True, eq=False):
    id: str
    kind: str
    column: str | None
    setting: str
    terms: Judged
    skipped: str  # the slots of three masks
    failed: str
    rejects: str | None
    reason: pl.Expr  # these two are evaluated on failed rows only
    bad_value: pl.Expr | None
    sources: tuple[str, ...]
    is_listed: bool = True  # False for a step that is no check, unless it has failed


class Drop(msgspec.Struct, frozen=True, eq=False):
    id: str
    slot: str
    reason: pl.Expr
    forgives: bool  # the row's failures do not count


class Table(msgspec.Struct, frozen=True, eq=False):
    """Another table's rows, with a plan whose columns read them, for expressions over that table."""

    frame: pl.DataFrame
    plan: Plan

    def computed(self) -> pl.DataFrame:
        """The frame with every slot that its plan has been asked to hold."""
        frame = self.frame
        for stage in self.plan.stages():
            if isinstance(stage, Barrier):
                raise Invalid("aggregates and windows cannot be used over another table")
            frame = stage(frame)
        return frame


@dataclass(frozen=True)
class Surroundings:
    """What a plan may ask for beyond its input."""

    folder: Path  # paths in the contract start here
    table_names: Sequence[str]
    # A table by name, which must have the columns named. None in a draft.
    load_table: Callable[[str, Sequence[str]], Table] | None = None


class Compute(msgspec.Struct, frozen=True):
    """Layers of expressions. Those of one layer do not depend on each other."""

    layers: list[list[pl.Expr]]

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        return in_layers(frame, self.layers)


@dataclass(eq=False)
class Plan:
    arrival: Arrival
    surroundings: Surroundings
    # A draft is compiled before any header is seen, to find mistakes. It is never run.
    is_draft: bool = False
    marks: Marks = PLAIN_MARKS  # of the input's numbers
    is_open: bool = False  # the table may have columns that are not in `columns`
    columns: dict[str, Value] = field(default_factory=dict)
    arrived: dict[str, Value] = field(default_factory=dict)  # the input's own values, under the output's names
    checks: list[Check] = field(default_factory=list)
    drops: list[Drop] = field(default_factory=list)
    summaries: dict[str, str] = field(default_factory=dict)  # slots of lists of findings, to be counted by name
    drop_if_empty: set[str] = field(default_factory=set)  # slots of columns that are left out if they hold nothing
    needs_seed: bool = False
    reads_now: bool = False
    sieve: Callable[[pl.Series], pl.Series] | None = None  # see `Source.sieve`
    mistakes: list[Mistake] = field(default_factory=list)
    assumed: list[Mistake] = field(default_factory=list)  # unknown names in a draft that look like misspellings
    undeclared: list[str] = field(default_factory=list)  # the names that a draft expects of the input
    notes: list[str] = field(default_factory=list)
    path: KeyPath = ()
    ids: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._stages: list[RowStage | Barrier] = []
        self._layers: list[list[pl.Expr]] = []
        self._depths: dict[str, int] = {}
        self._numbers = count()
        self._unions: dict[frozenset[str], str] = {}
        self._twins = self.arrival.twins()
        self.malformed = self.hold(pl.col(PROBLEM).is_not_null())

    @contextmanager
    def at(self, *keys: str | int) -> Iterator[None]:
        """Compile the part of the contract under these keys. A mistake in it is noted, and compiling goes on."""
        outer, self.path = self.path, (*self.path, *keys)
        try:
            yield
        except Invalid as error:
            self.mistakes.append(Mistake(self.path, str(error)))
        finally:
            self.path = outer

    def new_slot(self) -> str:
        return f"s{next(self._numbers)}"

    def hold(self, expr: pl.Expr) -> str:
        """Have a row-wise expression computed, in one pass with all others that it does not depend on."""
        if expr.meta.is_column():
            return expr.meta.output_name()
        slot = self.new_slot()
        reads = expr.meta.root_names()
        self.reads_now |= NOW in reads
        depth = max((self._depths.get(name, -1) for name in reads), default=-1) + 1
        if depth == len(self._layers):
            self._layers.append([])
        self._layers[depth].append(expr.alias(slot))
        self._depths[slot] = depth
        return slot

    def then(self, stage: RowStage | Barrier) -> None:
        """Add a stage that can read every slot so far, and fills slots from `new_slot`."""
        self.stages().append(stage)

    def stages(self) -> list[RowStage | Barrier]:
        self._stages += [Compute(self._layers)] if self._layers else []
        self._layers, self._depths = [], {}
        return self._stages

    def without_stages(self) -> Plan:
        bare = copy.copy(self)
        bare._stages = []
        return bare

    def any_of(self, masks: Iterable[str]) -> str:
        slots = frozenset(masks)
        if slots not in self._unions:
            known = max((part for part in self._unions if part < slots), key=len, default=()) if len(slots) > 8 else ()
            parts = [*([self._unions[known]] if known else []), *sorted(slots.difference(known))]
            either = pl.any_horizontal(parts) if len(parts) > 1 else pl.col(*parts) if parts else pl.lit(False)
            self._unions[slots] = self.hold(either)
        return self._unions[slots]

    @property
    def gone(self) -> frozenset[str]:
        """Masks of the rows that nothing looks at any more: malformed and dropped ones."""
        return frozenset([self.malformed, *(drop.slot for drop in self.drops)])

    @property
    def invalid(self) -> frozenset[str]:
        """Masks of the rows that are no longer valid."""
        return self.gone | {check.rejects for check in self.checks if check.rejects}

    def claim_id(self, terms_name: str | None, default: str) -> str:
        name = terms_name or default
        if name in self.ids or terms_name in _BUILT_IN:
            self.mistakes.append(Mistake((*self.path, "name"), f"{name} is the id of another check; choose another"))
        self.ids.add(name)
        return name

    def name_of(self, name: str, among: Mapping[str, Value] | None = None) -> str:
        """The table's own spelling of a column's name."""
        columns = self.columns if among is None else among
        if self._twins and len(twins := [own for own in self._twins.get(fold(name), ()) if own in columns]) > 1:
            cure = f"declare {name} under columns, which takes them all"
            raise Invalid(f"the records have the keys {' and '.join(twins)}; {cure}")
        if name in columns:
            return name
        if found := next((known for known in columns if fold(known) == fold(name)), None):
            return found
        message = f"there is no column {name}{suggest(name, columns)}"
        if not self.is_open:
            raise Invalid(message)
        self.undeclared.append(name)
        if nearest(name, columns):
            self.assumed.append(Mistake(self.path, message))
        return name

    def column(self, name: str, among: Mapping[str, Value] | None = None) -> Value:
        columns = self.columns if among is None else among
        return columns.get(self.name_of(name, columns)) or self.unknown()

    def unknown(self) -> Value:
        return Value(self.new_slot(), pl.Unknown())

    def table(self, name: str, columns: Sequence[str] = ()) -> Table | None:
        """Another table of the contract; None in a draft."""
        around = self.surroundings
        if name not in around.table_names and (around.table_names or not self.is_draft):
            raise Invalid(f"there is no table {name}{suggest(name, around.table_names) or '; declare it under tables'}")
        return around.load_table(name, columns) if around.load_table else None
