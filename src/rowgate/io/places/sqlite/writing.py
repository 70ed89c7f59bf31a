"""A SQLite table as an output. A file has one writer at a time, so rows wait on disk and go in when published."""

import os
import re
import sqlite3
from contextlib import suppress
from copy import replace
from typing import Any

import polars as pl

from rowgate.io.block import Layout
from rowgate.io.names import fold
from rowgate.io.places.place import Destination, Staged
from rowgate.io.places.sqlite.database import Database
from rowgate.io.places.tables import options as table_options
from rowgate.io.places.tables.columns import TEXT, VALUE, Column, Dialect, spelled, within_length
from rowgate.io.places.tables.fit import Fit
from rowgate.io.places.tables.options import Change, quoted
from rowgate.io.places.tables.waiting import LoadedLate
from rowgate.values.conversion import Conversion
from rowgate.values.spelling import type_name

_COMMITS = "_rowgate_commits"
# A decimal is kept as text, since SQLite's only fractions are floats.
_DECLARED = {
    "integer": "INTEGER",
    "float": "REAL",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "time": "TIME",
    "datetime": "DATETIME",
    "timestamp": "TIMESTAMP",
    "binary": "BLOB",
}
_FOREIGN_KEYS = """
    SELECT DISTINCT lower(made.name), lower(link."table")
    FROM sqlite_master made, pragma_foreign_key_list(made.name) link
    WHERE made.type = 'table' AND lower(?) IN (lower(made.name), lower(link."table"))
"""
# This process's outputs that are finished and not yet published, oldest first.
_FINISHED: list[_StagedTable] = []
_NOT_NAN = (VALUE.is_nan(), "NaN, which SQLite would store as null")
_NOT_NUMERIC = (
    VALUE.str.contains(r"^\s*[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\s*$"),
    "text that SQLite would turn into a number",
)


class SqliteTable(Destination):
    def __init__(self, database: Database) -> None:
        self.database, self.change = database, Change.of(database.name, database.options)
        self.table = table_options.table_to_write(database.name, database.options)
        self.name, self.appends = database.url(self.table), self.change.mode == "append"

    def stage(self, layout: Layout, run_id: str) -> Staged:
        return _StagedTable(self, layout, run_id)

    def recover(self, ticket: dict[str, Any]) -> bool:
        if not self.database.path.exists():
            return False
        with self.database.opened(self.name, "rw") as connection:  # a reader could not undo a half-made change
            return bool(
                connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [_COMMITS]).fetchall()
                and connection.execute(f"SELECT 1 FROM {_COMMITS} WHERE id = ?", [ticket["commit"]]).fetchall()
            )


def _column(declared: str, dtype: pl.DataType | None) -> Column:
    """By SQLite's rules of affinity, in their order. `dtype` is that of the rows, which some types leave open."""
    upper, own = declared.upper(), Conversion.of(dtype) if dtype else None
    if "INT" in upper:
        return Column(declared, Conversion("integer"))
    if re.search("CHAR|CLOB|TEXT", upper):
        length = re.search(r"\(\s*(\d+)", upper)
        return Column(declared, TEXT, (within_length(int(length[1])),) if length else ())
    if "BLOB" in upper or upper in ("", "ANY"):
        if dtype == pl.Binary:
            return Column(declared, None, only=dtype)
        natural = _DECLARED.get(type_name(dtype), "TEXT") if dtype else "TEXT"
        return replace(_column(natural, dtype), type=declared or "untyped")
    if re.search("REAL|FLOA|DOUB", upper) or (re.match("NUM|DEC", upper) and own != Conversion("integer")):
        return Column(declared, Conversion("float"), (_NOT_NAN,))
    if re.match("NUM|DEC", upper):
        return Column(declared, own)
    if upper in ("BOOL", "BOOLEAN"):
        return Column(declared, Conversion("boolean"))
    if upper in ("DATE", "TIME"):
        return Column(declared, Conversion("date" if upper == "DATE" else "time"))
    return Column(declared, TEXT, (_NOT_NUMERIC,))


_DIALECT = Dialect(lambda dtype: _column(_DECLARED.get(type_name(dtype), "TEXT"), dtype), ignores_case=True)


class _StagedTable(LoadedLate):
    def __init__(self, target: SqliteTable, layout: Layout, run_id: str) -> None:
        self._target, self._layout, self._run_id = target, layout, run_id
        self._commit, self._sql = os.urandom(12).hex(), f"main.{quoted(target.table)}"
        self._has_rules = False
        self._linked = {target.name}
        super().__init__(self._look() if target.database.path.exists() else self._fit_to(None))

    def _look(self) -> Fit:
        with self._target.database.opened(self._target.name, "rw") as connection:
            made = "SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE"
            definitions = str(connection.execute(made, [self._target.table]).fetchall())
            links = connection.execute(_FOREIGN_KEYS, [self._target.table]).fetchall()
            self._linked |= {self._target.database.url(table) for link in links for table in link}
            self._has_rules = bool(
                links or re.search("(?i)unique|primary|check|trigger|view|strict|collate", definitions)
            )
            return self._fit_to(connection)

    def _fit_to(self, connection: sqlite3.Connection | None) -> Fit:
        target, schema = self._target, self._layout.schema
        facts = 'SELECT name, type, "notnull", dflt_value, pk FROM pragma_table_info(?)'
        dtypes = {fold(name): dtype for name, dtype in schema.items()}
        existing = {
            name: replace(
                _column(declared, schema.get(name, dtypes.get(fold(name)))),
                is_required=bool(is_required),
                has_default=default is not None or (bool(is_key) and declared.upper() == "INTEGER"),
            )
            for name, declared, is_required, default, is_key in (
                connection.execute(facts, [target.table]) if connection else ()
            )
        }
        return Fit(target.name, self._layout, target.change, existing or None, _DIALECT)

    def finish(self) -> dict[str, Any]:
        """Where the table may refuse rows, a rehearsal finds that out before anything is published."""
        target = self._target
        if self._fit.key:
            self._waiting.refuse_repeated_keys(self._fit)
        if self._has_rules:
            with target.database.opened(target.name, "rw") as connection:
                connection.execute("BEGIN IMMEDIATE")
                for earlier in list(_FINISHED):  # they may hold the rows that these refer to, or clash with
                    if earlier._target.name in self._linked:
                        earlier._load(connection)
                self._load_intact(connection)
                connection.execute("ROLLBACK")
        _FINISHED.append(self)
        return {"commit": self._commit}

    def publish(self) -> None:
        target = self._target
        target.database.path.parent.mkdir(parents=True, exist_ok=True)
        with target.database.opened(target.name, "rwc") as connection:
            connection.execute("BEGIN IMMEDIATE")
            self._load_intact(connection)
            connection.execute(f"CREATE TABLE IF NOT EXISTS {_COMMITS} (id TEXT PRIMARY KEY, run_id TEXT, name TEXT)")
            connection.execute(f"INSERT INTO {_COMMITS} VALUES (?, ?, ?)", [self._commit, self._run_id, target.table])
            connection.execute("COMMIT")
        self._withdraw()

    def close(self) -> None:
        self._withdraw()
        super().close()

    def _withdraw(self) -> None:
        with suppress(ValueError):
            _FINISHED.remove(self)

    def _load_intact(self, connection: sqlite3.Connection) -> None:
        """Counts the rows that refer to nothing, since SQLite's own enforcement would cascade into other tables."""
        target, mode = self._target, self._target.change.mode
        orphans = "SELECT count(*) FROM pragma_foreign_key_check(?) WHERE lower(parent) = ?"
        allowed = {}
        for child, parent in connection.execute(_FOREIGN_KEYS, [target.table]).fetchall():
            is_own = target.database.url(child) == target.name
            if is_own and mode == "replace":
                allowed[child, parent] = 0
            elif is_own or mode != "append":
                allowed[child, parent] = connection.execute(orphans, [child, parent]).fetchone()[0]
        self._load(connection)
        for (child, parent), count in allowed.items():
            if connection.execute(orphans, [child, parent]).fetchone()[0] > count:
                is_own = target.database.url(child) == target.name
                cure = "reject such rows with an exists step" if is_own else "keep those with mode=upsert"
                raise self._fit.unfit(
                    f"rows of {child} would refer to rows that {parent} lacks (a foreign key); {cure}"
                )

    def _load(self, connection: sqlite3.Connection) -> None:
        fit = self._fit_to(connection)
        names, key = list(map(quoted, fit.columns)), list(map(quoted, fit.key))
        added = [f"{quoted(name)} {column.type}" for name, column in fit.added.items()]
        if fit.is_new:
            unique = [f"UNIQUE ({', '.join(key)})"] if key else []
            connection.execute(f"CREATE TABLE {self._sql} ({', '.join(added + unique)})")
        for column in [] if fit.is_new else added:
            connection.execute(f"ALTER TABLE {self._sql} ADD {column}")
        if self._target.change.mode == "replace":
            connection.execute(f"DELETE FROM {self._sql}")
        listed, into = ", ".join(names), "temp.incoming" if key else self._sql
        if key:
            connection.execute(f"CREATE TABLE {into} AS SELECT {listed} FROM {self._sql} LIMIT 0")
        # OR ABORT overrules a table that would ignore or replace clashing rows without a word.
        insert = f"INSERT OR ABORT INTO {into} ({listed}) VALUES ({', '.join('?' * len(names))})"
        for batch in self._waiting:
            rows = pl.DataFrame([spelled(cells) if cells.dtype.is_temporal() else cells for cells in fit.rows(batch)])
            connection.executemany(insert, rows.iter_rows())
        if key:
            same = " AND ".join(f"t.{name} = s.{name}" for name in key)
            if changes := ", ".join(f"{name} = s.{name}" for name in names if name not in key):
                connection.execute(f"UPDATE OR ABORT {self._sql} AS t SET {changes} FROM {into} s WHERE {same}")
            connection.execute(
                f"INSERT OR ABORT INTO {self._sql} ({listed}) "
                f"SELECT s.* FROM {into} s LEFT JOIN {self._sql} t ON {same} WHERE t.{key[0]} IS NULL"
            )
            # The table's collation may take two of the keys for one.
            clashes = (
                f"SELECT 1 FROM {into} s JOIN {self._sql} t ON {same} GROUP BY {', '.join(f't.{name}' for name in key)}"
            )
            if connection.execute(f"{clashes} HAVING count(DISTINCT s._rowid_) > 1").fetchall():
                raise fit.repeated_key()
            connection.execute(f"DROP TABLE {into}")
