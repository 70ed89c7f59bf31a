"""The home's SQLite file. Its version is that of the whole home's format."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from rowgate.errors import SurroundingsError
from rowgate.ledger.home import Home, open_private

_LOGINS = """CREATE TABLE logins (
    contract TEXT, destination TEXT, digest TEXT, login TEXT,
    PRIMARY KEY (contract, destination, digest, login)) WITHOUT ROWID"""
# The statements that take a home from each version to the next, starting from version 1.
MIGRATIONS: Sequence[Sequence[str]] = ((_LOGINS,),)
_TABLES = (
    """CREATE TABLE runs (
        token TEXT PRIMARY KEY, id TEXT NOT NULL, contract TEXT NOT NULL, command TEXT NOT NULL, state TEXT NOT NULL,
        moment INTEGER NOT NULL, is_told INTEGER NOT NULL, record TEXT NOT NULL, raw_digests BLOB NOT NULL)""",
    "CREATE INDEX runs_by_id ON runs (id)",
    "CREATE INDEX runs_by_contract ON runs (contract, moment)",
    "CREATE INDEX runs_by_moment ON runs (moment)",
    """CREATE TABLE deliveries (
        contract TEXT, destination TEXT, digest TEXT, run_id TEXT NOT NULL,
        PRIMARY KEY (contract, destination, digest)) WITHOUT ROWID""",
    """CREATE TABLE unfinished (
        name TEXT PRIMARY KEY, contract TEXT NOT NULL, destination TEXT NOT NULL, reading TEXT NOT NULL,
        inputs TEXT NOT NULL)""",
    "CREATE TABLE resolved (first TEXT, position INTEGER, replay TEXT, PRIMARY KEY (first, position)) WITHOUT ROWID",
    """CREATE TABLE segments (
        name TEXT PRIMARY KEY, contract TEXT NOT NULL, key TEXT NOT NULL, size INTEGER NOT NULL,
        newest INTEGER NOT NULL)""",
    "CREATE TABLE secret (bytes BLOB NOT NULL)",
    _LOGINS,
)
_PATIENCE_SECONDS = 60


@contextmanager
def connected(home: Home, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
    """With `writes`, all that is done is one transaction. To read a home that does not exist creates nothing."""
    path = home.folder / "ledger.sqlite"
    try:
        if writes and not path.exists():
            home.private()
            os.close(open_private(path, os.O_CREAT))
        address = path if writes or path.exists() else ":memory:"
        with closing(sqlite3.connect(address, timeout=_PATIENCE_SECONDS, isolation_level=None)) as database:
            database.execute("PRAGMA secure_delete = ON")
            _upgrade(database, home)
            if writes:
                database.execute("BEGIN IMMEDIATE")
            yield database
            database.commit()
    except (sqlite3.DatabaseError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SurroundingsError(f"the home {home.folder} cannot be used: {cause}") from error


def file_segments(database: sqlite3.Connection, contract: str, added: Iterable[Sequence[object]]) -> None:
    rows = [(contract, *segment) for segment in added]
    database.executemany("INSERT OR IGNORE INTO segments (contract, name, key, size, newest) VALUES (?,?,?,?,?)", rows)


def _upgrade(database: sqlite3.Connection, home: Home) -> None:
    current = len(MIGRATIONS) + 1
    if _version(database) == current:
        return
    database.execute("BEGIN IMMEDIATE")
    found = _version(database)  # another run may have been quicker
    if found > current:
        raise SurroundingsError(
            f"the home {home.folder} has format {found}, from a newer rowgate; this one reads up to {current}."
            " Upgrade rowgate, or use another home"
        )
    for statement in [step for steps in MIGRATIONS[found - 1 :] for step in steps] if found else _TABLES:
        database.execute(statement)
    database.execute(f"PRAGMA user_version = {current}")
    database.commit()


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])
