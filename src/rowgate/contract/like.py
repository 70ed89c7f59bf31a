"""`like:` holds an input to the shape of a template table: all of it passes, or every difference is listed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import replace
from dataclasses import MISSING, dataclass
from typing import Any

import msgspec
import polars as pl

from rowgate.engine.arrival import Arrival
from rowgate.engine.plan import Surroundings
from rowgate.errors import Invalid, suggest
from rowgate.io.names import fold
from rowgate.settings import Part, setting
from rowgate.values.conversion import Conversion


@dataclass(frozen=True)
class Like(Part):
    """A template table, whose columns and types the input must have. Any difference fails the whole run."""

    shorthand = "table"
    table: Any = setting("The template's location, or its name under tables; in Python, also a frame.", MISSING)
    columns: Sequence[str] = setting("The template's columns to confirm; all of them by default.", ())
    not_null: Sequence[str] = setting("The columns that may hold no null.", ())

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.table is None or (isinstance(self.table, str) and self.table in ("", "~", "null")):
            yield "table", "needs the template's location, or its name under tables"


class Expected(msgspec.Struct, frozen=True):
    """What a template asks of one column."""

    name: str
    type: str | None = None  # in the user's words; None where any will do
    readings: tuple[Conversion, ...] = ()  # a value has the type if one of these converts it
    stored: pl.DataType | None = None  # in a template whose columns have stored types
    null_words: tuple[str, ...] = ()


type Template = Mapping[str, Expected]


@dataclass(frozen=True, kw_only=True)
class WithTemplate(Surroundings):
    template: Callable[[], Template]


def in_template(names: Sequence[str], template: Template) -> list[str]:
    """The template's own spelling of each name."""
    known = {fold(name): name for name in template}
    if unknown := [name for name in names if fold(name) not in known]:
        raise Invalid("; ".join(f"the template has no column {name}{suggest(name, template)}" for name in unknown))
    return [known[fold(name)] for name in names]


def as_headed(arrival: Arrival) -> Arrival:
    """With undeclared columns under their header's own names, since a table that is like its template is unchanged."""
    taken = {column.name for column in arrival.columns}
    columns = []
    for column, *addresses in zip(arrival.columns, *arrival.addresses, strict=True):
        own = next((address[0] for address in addresses if address), column.name)
        is_free = not column.is_declared and own not in taken
        columns.append(replace(column, name=own) if is_free else column)
        taken.add(own)
    return replace(arrival, columns=tuple(columns))
