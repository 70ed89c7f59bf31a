"""Talking to PostgreSQL: connecting, finding a table, COPY in both directions, and errors in plain words."""

import re
import select
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self
from urllib.parse import quote, unquote

import msgspec

from rowgate.errors import DataError, RowgateError, SurroundingsError, UsageError, install_hint
from rowgate.io.places.location import Location, refuse_unknown
from rowgate.io.places.tables import options as table_options
from rowgate.io.places.tables.options import quoted, without_secrets

try:
    import psycopg
    from psycopg import pq
except ImportError:
    raise install_hint("PostgreSQL", "postgres") from None

NAME_BYTES = 63
_DEFAULTS = {
    "connect_timeout": 15,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 6,
    "tcp_user_timeout": 120_000,
    "fallback_application_name": "rowgate",
}
# Whatever the server's habits, values are spelt one way, a table is scanned from its start, and a commit is on disk.
_SETTINGS = """
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601; SET LOCAL extra_float_digits = 3;
    SET LOCAL bytea_output = hex; SET LOCAL synchronize_seqscans = off;
    SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off';
    SELECT set_config('lock_timeout', '60s', true) WHERE current_setting('lock_timeout') = '0'
"""
_PART = r'"(?:[^"]|"")+"'
_SLICE = 256 << 10


class Server:
    """A location's server, and its options that are not for the driver."""

    def __init__(self, location: Location, own: Sequence[str]) -> None:
        place, options = table_options.split(location)
        login, _, hosts = place.rpartition("@")
        settings: dict[str, Any] | None
        try:
            settings = psycopg.conninfo.conninfo_to_dict(f"postgresql://{hosts}")
        except psycopg.Error:
            settings = None  # its message quotes the URL
        if settings is None or not re.fullmatch(r"[\d,]*", str(settings.get("port", ""))):
            raise table_options.unreadable(location)
        self.name = f"postgresql://{hosts}"
        known = [option.keyword.decode() for option in pq.Conninfo.get_defaults()]
        refuse_unknown(self.name, options, [*own, *known])
        self.options = {key: options.pop(key) for key in own if key in options}
        user, _, password = login.partition(":")
        settings |= {key: unquote(value) for key, value in (("user", user), ("password", password)) if value}
        self._settings = {**_DEFAULTS, **settings, **options, "client_encoding": "UTF8"}

    def begin(self, how: str = "ISOLATION LEVEL READ COMMITTED") -> Session:
        """A new connection, in a transaction."""
        try:
            connection = psycopg.connect(**self._settings, autocommit=True, prepare_threshold=None)
        except psycopg.Error as error:
            why = self._said(error)
        else:
            session = Session(connection)
            with self.blaming(self.name):
                session.run(f"BEGIN {how}; {_SETTINGS}")
            return session
        # Raised out here, since the driver's error carries the connection and so the password.
        raise SurroundingsError(f"cannot connect to {self.name}: {why}; check the address, the user and the password")

    def _said(self, error: psycopg.Error) -> str:
        secrets = {key: value for key, value in self._settings.items() if key.endswith(("password", "secret"))}
        return without_secrets(error.diag.message_primary or str(error).partition("\n")[0], secrets)

    @contextmanager
    def blaming(self, name: str, columns: Iterable[str] = ()) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._explained(error, name, columns) from None

    def _explained(self, error: psycopg.Error, name: str, columns: Iterable[str]) -> RowgateError:
        state, facts = error.sqlstate or "08", error.diag
        if state[:2] in ("22", "23", "P0", "21", "44"):  # the server's own words would quote values
            at = facts.column_name or next((c for c in columns if f", column {c}: " in (facts.context or "")), None)
            cause = re.sub(r"(?<=.)(?=[A-Z])", " ", type(error).__name__).lower()
            places = [f" in {at}" * bool(at), f" of {facts.constraint_name}" * bool(facts.constraint_name)]
            cure = "have the contract reject such rows" if columns else "correct the query or the data"
            if state == "23505":
                cure += ", or update those that the table has with mode=upsert"
            return DataError(f"{name}: PostgreSQL refused a row ({cause}{''.join(places)}); {cure}. Nothing changed")
        if state[:2] == "08" or state[:3] == "57P":
            return SurroundingsError(f"{name}: the connection was lost ({self._said(error)}); it is safe to run again")
        if state[:2] in ("42", "0A", "3F", "54") and state not in ("42501", "42P01"):
            return UsageError(f"{name}: {self._said(error)}; correct the location")
        return SurroundingsError(f"{name}: {self._said(error)}; nothing was changed")

    def locate(self, table: str = "") -> tuple[str, Table | None]:
        """The database's URL, the same however it was spelt, and the table that a name means there."""
        with self.blaming(self.name), self.begin("READ ONLY") as session:
            info = session.connection.info
            host = "127.0.0.1" if info.host.lower() == "localhost" else info.host
            host = quote(host, safe="") if "/" in host else f"[{host}]" if ":" in host else host.lower()
            database = f"postgresql://{host}:{info.port}/{quote(info.dbname, safe='')}"
            return database, _table_named(session, database, table) if table else None


class Table(msgspec.Struct, frozen=True):
    schema: str
    name: str

    @property
    def sql(self) -> str:
        return f"{quoted(self.schema)}.{quoted(self.name)}"

    def url(self, database: str) -> str:
        parts = (quoted(part) if re.search(r'[."]', part) else part for part in (self.schema, self.name))
        return table_options.table_url(database, ".".join(parts))


def _table_named(session: Session, database: str, given: str) -> Table:
    """A name means the table that is spelt so, or else the one in lower case, as it would in SQL."""
    found = re.fullmatch(rf"(?s)(?:({_PART}|[^.]+)\.)??({_PART}|[^.]+)", given)
    if found is None or "\0" in given:
        raise UsageError(f'{database}: write the table as NAME or SCHEMA.NAME, and a name with a dot as "a.b"')
    parts = [part for part in found.groups() if part]
    exact = [part[1:-1].replace('""', '"') if re.fullmatch(_PART, part) else part for part in parts]
    if any(len(part.encode()) > NAME_BYTES for part in exact):
        raise UsageError(f"{database}: PostgreSQL would cut the name {given} at {NAME_BYTES} bytes; shorten it")
    lower = [name if name != part else name.lower() for name, part in zip(exact, parts, strict=True)]
    for spelling in (exact, lower):
        for schema, name in session.run(
            "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE c.oid = to_regclass(%s)",
            ".".join(map(quoted, spelling)),
        ):
            return Table(schema, name)
    schema = exact[0] if len(exact) > 1 else session.run("SELECT current_schema()")[0][0]
    return Table(schema or "public", exact[-1])


class Session:
    """One connection. COPY goes through libpq itself: psycopg's own is slow per row and buffers without bound."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self._wire = connection.pgconn

    def run(self, statement: str, *values: object) -> list[Any]:
        cursor = self.connection.execute(statement.encode(), values or None)
        return cursor.fetchall() if cursor.description else []

    def describe(self, query: str) -> list[psycopg.Column]:
        # Asking for binary results takes the protocol that refuses a second statement.
        return self.connection.execute(f"SELECT * FROM ({query}\n) q LIMIT 0".encode(), binary=True).description or []

    def copy_out(self, query: str, size: int) -> Iterator[tuple[bytearray, int]]:
        """Whole rows of CSV, with their number. It ends only once the server has said that these were all."""
        self.start_copy(f"COPY ({query}) TO STDOUT (FORMAT csv)")
        data, rows, next_row = bytearray(), 0, self._wire.get_copy_data
        while True:
            length, row = next_row(1)
            if length > 0:
                data += row
                rows += 1
            elif length < 0:
                break
            elif len(data) >= size:
                yield data, rows
                data, rows = bytearray(), 0
            else:
                self._wait(select.POLLIN)
        self._finish_copy()
        if rows:
            yield data, rows

    def start_copy(self, statement: str) -> None:
        self._wire.send_query(statement.encode())
        self._answer()

    def copy_in(self, data: memoryview) -> None:
        for start in range(0, len(data), _SLICE):
            while not self._wire.put_copy_data(data[start : start + _SLICE]):
                self._flush()
            self._flush()

    def end_copy_in(self) -> None:
        while not self._wire.put_copy_end():
            self._flush()
        self._finish_copy()

    def _finish_copy(self) -> None:
        while self._answer():
            pass

    def _answer(self) -> bool:
        self._flush()
        while self._wire.is_busy():
            self._wait(select.POLLIN)
        result = self._wire.get_result()
        if result is not None and result.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)
        return result is not None

    def _flush(self) -> None:
        while self._wire.flush():
            self._wait(select.POLLIN | select.POLLOUT)

    def _wait(self, events: int) -> None:
        waiting = select.poll()
        waiting.register(self._wire.socket, events)
        waiting.poll()
        self._wire.consume_input()

    def close(self) -> None:
        """The server rolls back what was not committed."""
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
