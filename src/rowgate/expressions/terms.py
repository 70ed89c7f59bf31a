"""What an expression compiles to, and what it asks of whoever evaluates it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
import polars as pl

from rowgate.values.rules import Marks

OVERFLOW = "overflow"


@dataclass(frozen=True)
class Term:
    """A typed value for each row. Evaluating it never raises: a row that fails has a `fault` and a null value.

    `fault` is text, null on good rows, and None where no row can fail. The dtype `pl.Unknown` stands for
    a column whose type is not known yet; an expression that reads one is checked, but must not be evaluated.
    """

    value: pl.Expr
    dtype: pl.DataType
    fault: pl.Expr | None = None


@dataclass(frozen=True)
class Constant(Term):
    """A value that was written out in the expression."""

    literal: Any = None


@dataclass(frozen=True)
class Fallible(Term):
    """The result of an operation that gives null where it fails. `settle` turns those nulls into a fault."""

    cause: str | pl.Expr = OVERFLOW


class Window(msgspec.Struct, frozen=True):
    """An aggregate or window function, which needs the whole input.

    `compute(input_columns, partition_columns)` is evaluated on a frame of whole partitions in input order.
    With `is_aggregate` and no partition it is a plain reduction to one value.
    """

    inputs: tuple[Term, ...]
    partition: tuple[Term, ...]
    compute: Callable[[Sequence[pl.Expr], Sequence[pl.Expr]], Term]
    is_aggregate: bool


class Scope(Protocol):
    """The columns that an expression can read."""

    @property
    def now(self) -> pl.Expr:
        """The run's instant, as Datetime("us", "UTC")."""

    @property
    def marks(self) -> Marks:
        """The decimal and the thousands mark of the input's numbers."""

    def column(self, name: str) -> Term:
        """Raises `Invalid` for a name that is not there."""

    def hold(self, term: Term) -> Term:
        """Store the term's value and fault as columns, and give a term that reads them."""

    def across(self, window: Window) -> Term:
        """Compute the window over the whole input, and give a term that reads the result."""


def constant(literal: object, dtype: pl.DataType) -> Constant:
    return Constant(pl.lit(literal, dtype), dtype, literal=literal)


NULL = constant(None, pl.Null())
TRUE = constant(True, pl.Boolean())
UNKNOWN = Term(pl.lit(None), pl.Unknown())


def is_unknown(*terms: Term) -> bool:
    return any(isinstance(term.dtype, pl.Unknown) for term in terms)


def held(scope: Scope, term: Term) -> Term:
    """The same term, cheap to read more than once."""
    is_stored = term.value.meta.is_column() and (term.fault is None or term.fault.meta.is_column())
    return term if is_stored or isinstance(term, Constant) or is_unknown(term) else scope.hold(term)


def first_fault(faults: Iterable[pl.Expr | None]) -> pl.Expr | None:
    possible = [fault for fault in faults if fault is not None]
    return pl.coalesce(possible) if len(possible) > 1 else next(iter(possible), None)


def failure(result: Fallible, value: pl.Expr, is_due: pl.Expr) -> pl.Expr:
    """The fault of the rows where a value is due and there is none."""
    return pl.when(value.is_null() & is_due).then(
        pl.lit(result.cause) if isinstance(result.cause, str) else result.cause
    )


def settle(scope: Scope, result: Term, operands: Sequence[Term]) -> Term:
    """Give a result the faults of its operands, which must be held, and then its own."""
    inherited = first_fault(operand.fault for operand in operands)
    if isinstance(result, Fallible):
        value = scope.hold(Term(result.value, result.dtype)).value
        is_due = pl.all_horizontal(operand.value.is_not_null() for operand in operands)
        return Term(value, result.dtype, first_fault([inherited, failure(result, value, is_due)]))
    if inherited is None or is_unknown(result):
        return result
    return Term(pl.when(inherited.is_null()).then(result.value), result.dtype, inherited)


def apply(scope: Scope, operation: Callable[..., Term], *operands: Term) -> Term:
    """Run an operation that knows nothing of faults, and may read each operand several times."""
    operands = tuple(held(scope, operand) for operand in operands)
    return settle(scope, operation(*operands), operands)
