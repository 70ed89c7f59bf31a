"""One commit over outputs, keys and ledger. Its plan is written down first, so that the next run can finish it.

The file's suffix tells how far the commit came. To change that is a rename, which a full disk still allows:

    .staged  nothing is published; what was staged is thrown away
    .aside   rejected and dropped rows are being published
    .valid   they are, and the valid rows are being published; once they are too, the commit stands
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rowgate.errors import SurroundingsError, UsageError
from rowgate.io.places import local
from rowgate.io.places.place import Destination, Staged
from rowgate.ledger.database import connected, file_segments
from rowgate.ledger.home import Home, open_private, short_digest
from rowgate.ledger.runs import Run, insert
from rowgate.ledger.turns import take_turn


@dataclass
class Commit:
    """All that changes if a run's valid rows are published. Only the run that has the turn may make or finish one."""

    run: Run
    tickets: dict[str, dict[str, Any]]  # by role
    files: list[str]  # the roles that go to local files, which any run can finish
    appending: list[str]  # the roles that must not be published twice
    is_listed: bool = True  # False for a stream's batch
    deliveries: list[str] = field(default_factory=list)
    segments: list[Any] = field(default_factory=list)
    resolved: dict[str, list[int]] = field(default_factory=dict)  # by the first run's token: positions
    raw_digests: str = ""
    sending: str | None = None  # the name of the unfinished delivery that this ends
    login: str | None = None  # the fingerprint of an API's credentials

    def enter(self, home: Home, *, is_told: bool) -> None:
        """One transaction, which can be repeated."""
        run, contract = self.run, self.run.result.contract
        deliveries = [(contract, run.places["valid"], digest, run.result.run_id) for digest in self.deliveries]
        resolved = [(first, position, run.token) for first, some in self.resolved.items() for position in some]
        with connected(home, writes=True) as database:
            if self.is_listed:
                insert(database, run, bytes.fromhex(self.raw_digests), is_told=is_told)
            database.executemany("INSERT OR REPLACE INTO deliveries VALUES (?, ?, ?, ?)", deliveries)
            if self.login:
                logins = [(*delivery[:3], self.login) for delivery in deliveries]
                database.executemany("INSERT OR IGNORE INTO logins VALUES (?, ?, ?, ?)", logins)
            database.executemany("INSERT OR IGNORE INTO resolved VALUES (?, ?, ?)", resolved)
            file_segments(database, contract, self.segments)
            if self.sending:
                database.execute("DELETE FROM unfinished WHERE name = ?", (self.sending,))


class _Entry:
    """A commit's file in the journal."""

    def __init__(self, home: Home, path: Path, commit: Commit) -> None:
        self.home, self.path, self.commit = home, path, commit

    @classmethod
    def begin(cls, home: Home, commit: Commit) -> _Entry:
        path = home.private("journal") / f"{short_digest(commit.run.result.contract)}-{commit.run.token}.staged"
        with open(path, "x", opener=open_private, encoding="ascii") as file:
            file.write(json.dumps(vars(commit) | {"run": commit.run.stored()}))
            file.flush()
            os.fsync(file.fileno())
        return cls(home, path, commit)

    @classmethod
    def read(cls, home: Home, path: Path) -> _Entry | None:
        try:
            stored = json.loads(path.read_bytes())
        except ValueError:
            if path.suffix != ".staged":
                raise SurroundingsError(f"{path} is damaged; restore the home from a backup") from None
            path.unlink()  # its run ended while writing it
            return None
        return cls(home, path, Commit(**stored | {"run": Run.from_stored(stored["run"])}))

    def reach(self, stage: str) -> None:
        self.path = self.path.replace(self.path.with_suffix(stage))
        local.sync_folder(self.path.parent)

    def complete(self, *, is_told: bool) -> None:
        self.commit.enter(self.home, is_told=is_told)
        self.path.unlink()

    def abandon(self) -> None:
        commit = self.commit
        self.reach(".staged")
        for role in commit.files:
            local.discard(commit.tickets[role])
        commit.run.state, commit.run.result.outputs = "interrupted", {}
        commit.run.result.notes.append("this run was interrupted, and its valid rows were not published")
        with suppress(SurroundingsError):  # the disk may be full, and only the trail would miss this
            if commit.is_listed:
                with connected(self.home, writes=True) as database:
                    insert(database, commit.run)
        self.path.unlink()

    def recover(self, known: Mapping[str, Destination]) -> bool | None:
        """Whether the valid rows are published, once all is done that can be. None if only their place can tell."""
        commit, places = self.commit, self.commit.run.places
        asides = [role for role in commit.tickets if role != "valid"]

        def finish(role: str) -> bool | None:
            if role in commit.files:
                return local.recover(commit.tickets[role])
            if not commit.tickets[role]:  # a pipe or a frame, of which nothing is left
                return False
            return known[places[role]].recover(commit.tickets[role]) if places[role] in known else None

        if self.path.suffix == ".staged":
            return False
        is_waiting = "valid" in commit.files and local.is_waiting(commit.tickets["valid"])
        # A file that the next run is about to replace would be published only to be lost.
        if is_waiting and places["valid"] in known and not set(asides) & set(commit.appending):
            return False
        if self.path.suffix == ".aside":
            if ("valid" in commit.files and not is_waiting) or not all(map(finish, asides)):
                return False
            self.reach(".valid")
        return finish("valid")


def publish(home: Home, commit: Commit, staged: Mapping[str, Staged], *, is_told: bool) -> None:
    """Rejects go first, so that no crash leaves valid rows published and the rest unaccounted for."""
    entry = _Entry.begin(home, commit)
    try:
        for role in commit.files:
            local.hold(commit.tickets[role])
        entry.reach(".aside")
        for role in staged:
            if role != "valid":
                staged[role].publish()
        entry.reach(".valid")
        staged["valid"].publish()
    except BaseException:
        # Whether another place took the rows before it failed is for the next run to ask it.
        if entry.path.suffix != ".valid" or ("valid" in commit.files and local.is_waiting(commit.tickets["valid"])):
            with suppress(OSError):
                entry.abandon()
        raise
    try:
        entry.complete(is_told=is_told)
    except SurroundingsError as error:
        raise SurroundingsError(f"{error}. The rows are published; run this again to finish its record") from error


def finish_interrupted(home: Home, contract: str | None, destinations: Mapping[str, Destination]) -> list[str]:
    """Finish or undo what killed runs left, and give notes on it. `contract`: the one whose memory must be settled."""
    known = {destination.identity: destination for destination in destinations.values()}
    notes = []
    for name in {path.name.partition("-")[0] for path in _paths(home)}:
        with take_turn(home, name, waits=False) as turn:
            for entry in filter(None, [_Entry.read(home, path) for path in (_paths(home, name) if turn else ())]):
                run, is_published = entry.commit.run, entry.recover(known)
                if is_published is None and run.result.contract == contract and _bears_on_others(entry.commit):
                    raise SurroundingsError(_undecided(run))
                if is_published is not None:
                    entry.complete(is_told=False) if is_published else entry.abandon()
                    ending = "its commit is now finished" if is_published else "it published no valid row"
                    notes.append(f"run {run.result.run_id} was interrupted; {ending}")
    return notes


def settle(home: Home, run_id: str, is_published: bool) -> None:
    """Take someone's word for what became of an interrupted run whose destination cannot be asked."""
    for path in _paths(home):
        with take_turn(home, path.name.partition("-")[0]):
            entry = _Entry.read(home, path) if path.exists() else None
            if entry and entry.commit.run.result.run_id == run_id:
                found = entry.recover({})
                entry.complete(is_told=True) if (is_published if found is None else found) else entry.abandon()
                return
    raise UsageError(f"the home {home.folder} has no unfinished commit of run {run_id}")


def _paths(home: Home, name: str = "") -> list[Path]:
    return sorted((home.folder / "journal").glob(f"{name}*-*.*"))


def _bears_on_others(commit: Commit) -> bool:
    return bool(commit.segments or commit.resolved)


def _undecided(run: Run) -> str:
    run_id, place = run.result.run_id, run.result.outputs["valid"]
    return (
        f"run {run_id} was interrupted while it published to {place}, so nobody knows whether its keys are taken."
        f" Run with that destination again, or look there and tell: rowgate runs {run_id} --settle published|lost"
    )
