"""From the inputs' own columns to one table under the contract's names."""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Literal

import msgspec
import polars as pl

from rowgate.engine.rows import COPYING, FILE, LINE, NOW, PROBLEM, RAW, VOUCHED, Rows, RunState
from rowgate.errors import DataError, nearest
from rowgate.io.block import Block, Source, Wanted
from rowgate.io.names import fold, match, underscored
from rowgate.ledger.runs import moment_of
from rowgate.values.cells import Cell
from rowgate.values.conversion import Conversion

Extra = Literal["keep", "drop", "fail"]
# An input's own name for a column, then the fields to go down into.
Address = tuple[str, ...]
_NO_RAW, _NO_PROBLEM = (pl.lit(None, pl.String).alias(name) for name in (RAW, PROBLEM))


class Arrived(msgspec.Struct, frozen=True):
    name: str
    slot: str
    dtype: pl.DataType
    has_kinds: bool
    is_declared: bool

    @property
    def kind_slot(self) -> str:
        return f"{self.slot}_kind"


class Arrival(msgspec.Struct, frozen=True):
    """The table that the inputs make together. Equal arrivals can share a plan."""

    columns: tuple[Arrived, ...] = ()
    files: tuple[str, ...] = ()
    addresses: tuple[tuple[Address | None, ...], ...] = ()  # for each input, where it has each column
    is_json: bool = False
    is_sheet: bool = False
    is_in_memory: bool = False
    has_lines: bool = True  # not past a job

    def rows(self, number: int, block: Block, run: RunState) -> Rows:
        """A block of the input with this number, as the plan's first stage expects it."""
        height, values, addresses = len(block.lines), block.values, self.addresses[number]
        is_as_read = addresses == tuple((name,) for name in values.columns)
        columns = [block.lines.alias(LINE)]
        for column, address in zip(self.columns, addresses, strict=True):
            series = values.get_column(address[0]) if address else pl.Series(dtype=column.dtype).clear(height)
            for name in (address or ())[1:]:
                series = series.struct.field(name)
            if column.has_kinds:
                kinds = (
                    block.kinds.get_column(address[0], default=None) if address and block.kinds is not None else None
                )
                kinds = pl.repeat(kind_of(series.dtype), height, dtype=pl.UInt8, eager=True) if kinds is None else kinds
                columns.append(kinds.alias(column.kind_slot))
            if series.dtype != column.dtype:
                series = Conversion("text").convert(series) if column.dtype == pl.String else series.cast(column.dtype)
            columns.append(series.alias(column.slot))
        if self.is_json:
            columns.append(
                (pl.repeat(False, height, eager=True) if block.vouched is None else block.vouched).alias(VOUCHED)
            )
        verbatim = block.verbatim if is_as_read else None
        frame = pl.DataFrame(columns).with_columns_seq(
            *_constants(number, run.now, verbatim is not None),
            _NO_RAW if block.raw is None else block.raw.alias(RAW),
            _NO_PROBLEM if block.problems is None else block.problems.alias(PROBLEM),
        )
        return Rows(frame, (number + block.progress) / len(self.files), verbatim)

    def twins(self) -> dict[str, list[str]]:
        """The undeclared keys that records spell in several ways, by their folded names. A step would read just one."""
        spellings: dict[str, list[Arrived]] = {}
        for column in self.columns if self.is_json else ():
            spellings.setdefault(fold(column.name), []).append(column)
        return {
            name: [column.name for column in columns]
            for name, columns in spellings.items()
            if len(columns) > 1 and not any(column.is_declared for column in columns)
        }

    def file_name(self, number: pl.Expr) -> pl.Expr:
        if len(self.files) == 1:
            return pl.lit(self.files[0])
        return number.replace_strict(range(len(self.files)), self.files, return_dtype=pl.String)


@lru_cache(maxsize=16)
def _constants(file: int, now: dt.datetime, is_copying: bool) -> tuple[pl.Expr, ...]:
    moment = pl.lit(moment_of(now), pl.Int64).cast(pl.Datetime("us", "UTC"))
    return pl.lit(file, pl.UInt32).alias(FILE), moment.alias(NOW), pl.lit(is_copying).alias(COPYING)


def arrive(sources: Sequence[Source], wanted: Wanted, extra: Extra = "keep", *, has_lines: bool = True) -> Arrival:
    """Match each input's columns by name. Raises `DataError` with every difference in shape."""
    spellings: dict[str, str] = {}
    placed = [_place(source, wanted, spellings) for source in sources]
    differences = [
        f"{source.name}: {difference}"
        for source, addresses in zip(sources, placed, strict=True)
        for difference in _differences(source, addresses, wanted, extra)
    ]
    if differences:
        raise DataError("\n".join(differences))
    # Undeclared columns stay where they were, and declared ones fill the other places in the contract's order.
    declared = iter(wanted.columns)
    seen = dict.fromkeys(name for addresses in placed for name in addresses)
    names = [next(declared) if name in wanted.columns else name for name in seen]
    columns = []
    for number, name in enumerate([*names, *declared]):
        having = [(source, at[name]) for source, at in zip(sources, placed, strict=True) if name in at]
        dtypes = {_dtype_at(source, address) for source, address in having} - {pl.Null()}
        dtype = _common(dtypes)
        has_kinds = dtype == pl.String and (len(dtypes) > 1 or any(source.has_kinds for source, _ in having))
        columns.append(Arrived(name, f"a{number}", dtype, has_kinds, name in wanted.columns))
    return Arrival(
        tuple(columns),
        tuple(source.name for source in sources),
        tuple(tuple(at.get(column.name) for column in columns) for at in placed),
        is_json=all(source.is_json for source in sources),
        is_sheet=all(source.is_sheet for source in sources),
        is_in_memory=all(source.is_in_memory for source in sources),
        has_lines=has_lines,
    )


def _place(source: Source, wanted: Wanted, spellings: dict[str, str]) -> dict[str, Address]:
    """Each column of one input under the table's name for it, in the input's order."""
    if source.is_json:  # its reader has looked for the declared columns record by record
        return {_as_spelt_before(own, source, spellings): (own,) for own in source.columns}
    reachable = {".".join(address): address for address in _nested(source.columns)} | {n: (n,) for n in source.columns}
    found = {column: reachable[name] for column, name in match(reachable, wanted.columns).items()}
    by_address: dict[Address, list[str]] = {}
    for column, address in found.items():
        by_address.setdefault(address, []).append(column)
    placed: dict[str, Address] = {}
    for own in source.columns:
        if (own,) in by_address:
            placed |= dict.fromkeys(by_address[own,], (own,))
            continue
        name = _as_spelt_before(own, source, spellings)
        while name in wanted.columns or name in placed:  # a declared column took its values from another name
            name += "_"
        placed[name] = (own,)
    return placed | found


def _as_spelt_before(own: str, source: Source, spellings: dict[str, str]) -> str:
    """An undeclared column goes by the name it had in the first input. Of two alike in one input, only the first."""
    name = underscored(own) if source.is_sheet else own
    earlier = spellings.setdefault(fold(name), name)
    if earlier == name or earlier in source.columns:
        return name
    return earlier if next(other for other in source.columns if fold(other) == fold(own)) == own else name


def _nested(columns: Mapping[str, object], above: Address = ()) -> Iterator[Address]:
    for name, dtype in columns.items():
        if above:
            yield (*above, name)
        if isinstance(dtype, pl.Struct):
            yield from _nested(dtype.to_schema(), (*above, name))


def _differences(source: Source, placed: dict[str, Address], wanted: Wanted, extra: Extra) -> Iterator[str]:
    undeclared = [address[0] for name, address in placed.items() if name not in wanted.columns]
    for name in wanted.columns:
        if name not in placed and name not in wanted.optional:
            alike = nearest(name, undeclared)
            cure = f"if {alike} is it, give the column `from: {alike}`" if alike else "if it may be, make it optional"
            yield f"the column {name} is missing; {cure}"
    if extra == "fail" and undeclared:
        yield f"the contract does not declare {', '.join(undeclared)}, and says extra: fail"


def _dtype_at(source: Source, address: Address) -> pl.DataType:
    dtype = source.columns[address[0]]
    for name in address[1:]:
        assert isinstance(dtype, pl.Struct)
        dtype = pl.Schema(dtype.to_schema())[name]
    return dtype


def _common(dtypes: set[pl.DataType]) -> pl.DataType:
    """Where inputs disagree on a column's type, its values travel as text with their kinds, which loses nothing."""
    if len(dtypes) == 1:
        return next(iter(dtypes))
    return (
        pl.Int64()
        if dtypes and all(dtype.is_signed_integer() and dtype != pl.Int128 for dtype in dtypes)
        else pl.String()
    )


def kind_of(dtype: pl.DataType) -> int:
    if dtype.is_numeric():
        return int(Cell.NUMBER)
    if dtype.is_temporal() and dtype != pl.Duration:
        return int(Cell.MOMENT)
    return int(Cell.BOOLEAN if dtype == pl.Boolean else Cell.NESTED if dtype.is_nested() else Cell.TEXT)
