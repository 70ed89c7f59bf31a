"""The audit trail: a record of every run, and the ways to look one up."""

import datetime as dt
import json
import os
import sqlite3
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, Literal

from rowgate.errors import Invalid, UsageError
from rowgate.io.places.local import stamp
from rowgate.ledger.database import connected
from rowgate.ledger.home import Home
from rowgate.result import Result
lazy from rowgate.ledger.journal import settle
lazy from rowgate.settings import duration

Command = Literal["run", "check", "replay", "stream"]
# What became of the valid rows.
State = Literal["published", "unpublished", "withheld", "skipped", "interrupted"]
_EARLIER_RUNS = 30
_RESOLVED = "(SELECT count(*) FROM resolved WHERE first = runs.token)"


def moment_of(time: dt.datetime) -> int:
    """Microseconds since 1970."""
    return (time - dt.datetime.fromtimestamp(0, dt.UTC)) // dt.timedelta(microseconds=1)


@dataclass
class Run:
    """One run, as the audit trail has it."""

    result: Result
    command: Command = "run"
    state: State = "unpublished"
    fingerprint: str = ""  # of all that the contract said
    contract_file: str | None = None
    digests: list[str] = field(default_factory=list)  # SHA-256 of each input, where deliveries are recognised
    places: dict[str, str] = field(default_factory=dict)  # each output, whatever the working folder
    resolved: int = 0  # how many of its rejects have passed in a replay since
    token: str = field(default_factory=lambda: os.urandom(12).hex(), repr=False)  # users can give two runs one id
    moment: int = field(default_factory=lambda: moment_of(dt.datetime.now(dt.UTC)), repr=False)
    for_replay: dict[str, Any] = field(default_factory=dict, repr=False)  # how its input was laid out
    columns: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)  # of its valid rows
    remembered: list[str] = field(default_factory=list, repr=False)  # the columns whose keys it filed
    stamps: dict[str, list[int]] = field(default_factory=dict, repr=False)  # of the outputs that are local files
    is_forced: bool = field(default=False, repr=False)
    appends: bool = field(default=False, repr=False)
    can_be_read: bool = field(default=False, repr=False)  # the valid destination gives rows back

    @property
    def start(self) -> dt.datetime:
        return dt.datetime.fromtimestamp(0, dt.UTC) + dt.timedelta(microseconds=self.moment)

    def is_intact(self, role: str) -> bool:
        """These rows are in a local file, just as it wrote them."""
        path = Path(self.places.get(role, ""))
        return role in self.stamps and path.exists() and stamp(path) == self.stamps[role]

    def to_dict(self) -> dict[str, Any]:
        """The result's JSON values, and what the trail adds to them."""
        return self.result.to_dict() | {spec.name: getattr(self, spec.name) for spec in fields(self)[1:] if spec.repr}

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"result": self.result.to_dict()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Run:
        parts: dict[str, Any] = {"result": Result.from_dict(stored["result"])}
        for check in parts["result"].checks:
            check.common_values = list(map(tuple, check.common_values))
        return cls(**{spec.name: stored[spec.name] for spec in fields(cls) if spec.name in stored} | parts)


def insert(database: sqlite3.Connection, run: Run, raw_digests: bytes = b"", *, is_told: bool = True) -> None:
    """`is_told`: whoever started the run has heard how it ended."""
    known_by = (run.token, run.result.run_id, run.result.contract, run.command, run.state, run.moment)
    values = (*known_by, is_told, json.dumps(run.stored()), raw_digests)
    database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)


def mark_told(home: Home, run: Run) -> None:
    with connected(home, writes=True) as database:
        database.execute("UPDATE runs SET is_told = 1 WHERE token = ?", (run.token,))


class History:
    """The runs in a home: the one given, else ROWGATE_HOME, else the user's data folder."""

    def __init__(self, home: str | os.PathLike[str] | Home | None = None) -> None:
        self.home = home if isinstance(home, Home) else Home.find(home)

    def runs(self, contract: str | None = None, *, limit: int | None = 50) -> list[Run]:
        """Newest first; with `contract`, only those under that name."""
        return self.where("?1 IS NULL OR contract = ?1", contract, limit=limit)

    def run(self, run_id: str) -> Run:
        """The newest run with this id."""
        if found := self.where("id = ?", run_id, limit=1):
            return found[0]
        raise UsageError(f"the home {self.home.folder} has no run {run_id}; rowgate runs lists those it has")

    def inputs_of(self, flow_run_id: str) -> dict[str, Run]:
        """A flow's newest run of each input, by the input's name. Empty if no flow ran under this id."""
        is_of_flow = "substr(id, 1, length(?1) + 1) = ?1 || '.' AND ?1 NOT IN (SELECT id FROM runs)"
        found = self.where(is_of_flow, flow_run_id)
        return {run.result.run_id.removeprefix(f"{flow_run_id}."): run for run in reversed(found)}

    def record(self, run: Run, raw_digests: bytes = b"") -> None:
        """Add a run that has nothing else to commit, such as a stream's summary."""
        with connected(self.home, writes=True) as database:
            insert(database, run, raw_digests)

    def earlier(self, contract: str, before: int, command: Command) -> list[Result]:
        """The recent runs that judged a whole delivery, newest first. Checks, being trials, count for checks alone."""
        judged = "command IN ('run', ?) AND state NOT IN ('skipped', 'interrupted')"
        also = "check" if command == "check" else "run"
        runs = self.where(f"contract = ? AND moment < ? AND {judged}", contract, before, also, limit=_EARLIER_RUNS)
        return [run.result for run in runs]

    def prune(self, older_than: str | dt.timedelta, contract: str | None = None) -> int:
        """Delete old runs and tell how many. Keys and deliveries stay known, but their rejects cannot be replayed."""
        try:
            age = duration(older_than) if isinstance(older_than, str) else older_than
        except Invalid as error:
            raise UsageError(f"prune: {error}") from None
        before = moment_of(dt.datetime.now(dt.UTC)) - age // dt.timedelta(microseconds=1)
        with connected(self.home, writes=True) as database:
            old = "moment < ?1 AND (?2 IS NULL OR contract = ?2)"
            count = database.execute(f"DELETE FROM runs WHERE {old}", (before, contract)).rowcount
            database.execute("DELETE FROM resolved WHERE first NOT IN (SELECT token FROM runs)")
        return count

    def settle(self, run_id: str, *, published: bool) -> None:
        """Say what became of the valid rows of an interrupted run, where no run can ask their destination."""
        settle(self.home, run_id, published)

    def where(self, condition: str, *values: object, limit: int | None = None) -> list[Run]:
        query = f"SELECT record, {_RESOLVED} FROM runs WHERE {condition} ORDER BY moment DESC LIMIT {int(limit or -1)}"
        with connected(self.home) as database:
            rows = database.execute(query, values).fetchall()
        runs = [Run.from_stored(json.loads(record) | {"resolved": resolved}) for record, resolved in rows]
        for run in runs:
            run.result.earlier = partial(self.earlier, run.result.contract, run.moment, run.command)
        return runs
