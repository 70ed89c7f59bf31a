"""A PostgreSQL table or query as an input: one COPY, whose text is typed block by block."""

import hashlib
import threading
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import count

import msgspec
import polars as pl
lazy import psycopg

from rowgate.errors import DataError
from rowgate.io.block import BLOCK_BYTES, Block, ColumnsGrew, Source
from rowgate.io.places.postgres.session import Server, Session
from rowgate.io.places.tables.columns import VALUE, all_of_kind, evaluated
from rowgate.io.places.tables.options import quoted, refuse_repeated_columns
from rowgate.io.spill import Spill
from rowgate.values.cells import Cell


class _Reading(msgspec.Struct, frozen=True):
    dtype: pl.DataType
    typed: pl.Expr = VALUE  # from PostgreSQL's spelling; null for a value that the dtype lacks, such as infinity
    kind: Cell | None = None  # of the values, when they travel as text
    selected: str = "{}"


def _cast(dtype: pl.DataType, kind: Cell = Cell.NUMBER) -> _Reading:
    return _Reading(dtype, VALUE.cast(dtype, strict=False), kind)


def _moment(dtype: pl.Date | pl.Time | pl.Datetime, spelling: str) -> _Reading:
    return _Reading(dtype, VALUE.str.strptime(dtype, spelling, strict=False), Cell.MOMENT)


_TEXT = _Reading(pl.String())
_NUMBER = _Reading(pl.String(), kind=Cell.NUMBER, selected="{}::numeric")
_JSON = _Reading(pl.String(), kind=Cell.NESTED, selected="to_json({})")
_READINGS = {
    **dict.fromkeys(["int2", "int4", "int8", "oid"], _cast(pl.Int64())),
    **dict.fromkeys(["numeric", "money"], _NUMBER),
    **dict.fromkeys(["json", "jsonb"], _JSON),
    "float4": _cast(pl.Float32()),
    "float8": _cast(pl.Float64()),
    "bool": _Reading(pl.Boolean(), VALUE == "t"),
    "bytea": _Reading(pl.Binary(), VALUE.str.slice(2).str.decode("hex")),
    "date": _moment(pl.Date(), "%Y-%m-%d"),
    "time": _moment(pl.Time(), "%H:%M:%S%.f"),
    "timestamp": _moment(pl.Datetime("us"), "%Y-%m-%d %H:%M:%S%.f"),
    # The session keeps its own zone, which a query may rely on.
    "timestamptz": _Reading(
        pl.Datetime("us", "UTC"),
        VALUE.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False).dt.replace_time_zone("UTC"),
        Cell.MOMENT,
        "{} AT TIME ZONE 'UTC'",
    ),
}
_JSON_KINDS = {'"': Cell.TEXT, "t": Cell.BOOLEAN, "f": Cell.BOOLEAN, **dict.fromkeys("-0123456789", Cell.NUMBER)}


def _readings(session: Session, columns: list[psycopg.Column]) -> Iterator[_Reading]:
    listed = "SELECT oid, typname, typcategory = 'A' FROM pg_type WHERE oid = ANY(%s::oid[])"
    types = {oid: facts for oid, *facts in session.run(listed, [column.type_code for column in columns])}
    for column in columns:
        name, is_array = types[column.type_code]
        if name == "numeric" and column.precision and 0 <= (column.scale or 0) <= column.precision <= 38:
            yield _cast(pl.Decimal(column.precision, column.scale or 0))
        else:
            yield _JSON if is_array else _READINGS.get(name, _TEXT)


class Fetched:
    """A query's rows, asked for once and kept on disk, so that the digest and every pass see the same ones."""

    def __init__(self, server: Server, name: str, query: str) -> None:
        self.name, self._server = name, server
        with server.blaming(name), server.begin("READ ONLY") as session:
            columns = session.describe(query)
            self.readings = dict(zip((column.name for column in columns), _readings(session, columns), strict=True))
            self.expected_rows = session.run(f"EXPLAIN (FORMAT json) {query}")[0][0][0]["Plan"]["Plan Rows"]
        refuse_repeated_columns(name, (column.name for column in columns))
        if not columns:
            raise DataError(f"{name} has no columns; select at least one")
        self._query = query
        self._spill, self._turn = Spill(), threading.Lock()
        self._coming = self._fetch()
        self._failure: BaseException | None = None

    def _fetch(self) -> Generator[pl.DataFrame]:
        selected = ", ".join(reading.selected.format(quoted(name)) for name, reading in self.readings.items())
        with self._server.blaming(self.name), self._server.begin("READ ONLY") as session:
            for data, rows in session.copy_out(f"SELECT {selected} FROM ({self._query}\n) q", BLOCK_BYTES):
                yield pl.DataFrame({"csv": [bytes(data)], "rows": [rows]})

    def parts(self) -> Iterator[tuple[bytes, int]]:
        """Whole rows of CSV, with their number."""
        for number in count():
            with self._turn:
                part = self._spill[number] if number < len(self._spill) else self._next_part()
            if part is None:
                return
            yield part.row(0)

    def _next_part(self) -> pl.DataFrame | None:
        if self._failure:  # or a second pass would take the rows so far for all
            raise self._failure
        try:
            if (part := next(self._coming, None)) is not None:
                self._spill.append(part)
        except BaseException as error:
            self._failure = error
            raise
        return part

    def digest(self) -> bytes:
        digest = hashlib.sha256(repr(list(self.readings)).encode())
        for data, _ in self.parts():
            digest.update(data)
        return digest.digest()

    def close(self) -> None:
        with self._turn:
            self._coming.close()
            self._spill.close()


class QuerySource(Source):
    def __init__(self, fetched: Fetched) -> None:
        self.name, self._fetched = fetched.name, fetched
        self.columns = {name: reading.dtype for name, reading in fetched.readings.items()}
        self.has_kinds = any(reading.kind for reading in fetched.readings.values() if reading.dtype == pl.String)

    def blocks(self) -> Iterator[Callable[[], Block]]:
        line, columns = 1, dict(self.columns)
        for data, rows in self._fetched.parts():
            yield partial(self._block, columns, data, line, rows)
            line += rows

    def _block(self, columns: dict[str, pl.DataType], data: bytes, line: int, rows: int) -> Block:
        schema = {f"c{number}": pl.String for number in range(len(columns))}
        # Under a header, a first value that starts like a byte order mark or a packed file stays a value.
        texts = pl.read_csv(",".join(schema).encode() + b"\n" + data, schema=schema)
        if texts.height != rows:
            raise DataError(f"{self.name}: {rows:,} rows were sent but {texts.height:,} were read; nothing was used")
        values, kinds = {}, {}
        for text, (name, reading) in zip(texts, self._fetched.readings.items(), strict=True):
            if reading is _JSON:
                values[name], kinds[name] = _json_cells(text)
            elif columns[name] != pl.String:
                values[name] = evaluated(text, reading.typed)
            elif reading.kind:
                values[name], kinds[name] = _as_cells(text, reading), all_of_kind(reading.kind, rows)
            else:
                values[name] = text
        if odd := [
            name for name, text in zip(values, texts, strict=True) if values[name].null_count() > text.null_count()
        ]:
            self.has_kinds = True
            self.columns.update(dict.fromkeys(odd, pl.String()))
            raise ColumnsGrew
        done = min((line + rows) / max(self._fetched.expected_rows, 1), 1.0)
        lines = pl.int_range(line, line + rows, dtype=pl.Int64, eager=True)
        return Block(pl.DataFrame(values), lines, done, kinds=pl.DataFrame(kinds) if kinds else None)


def _as_cells(text: pl.Series, reading: _Reading) -> pl.Series:
    if not isinstance(reading.dtype, pl.Datetime):
        return text
    return text.str.replace(r"^(\S+) ([\d:.]+)", "${1}T${2}" + ("Z" if reading.dtype.time_zone else ""))


def _json_cells(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    text = text.str.strip_chars()
    kinds = text.str.head(1).replace_strict(
        {start: int(kind) for start, kind in _JSON_KINDS.items()}, default=int(Cell.NESTED), return_dtype=pl.UInt8
    )
    strings = pl.when(VALUE.str.starts_with('"')).then(VALUE).str.json_path_match("$")
    return evaluated(text, pl.coalesce(strings, VALUE)), kinds
