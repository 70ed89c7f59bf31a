"""One run's dealings with the home: its turn, the deliveries that are known already, its commit and its record."""

import datetime as dt
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from rowgate.contract.document import Origin
from rowgate.contract.model import Terms
from rowgate.errors import Mistake, SurroundingsError, UsageError
from rowgate.io.places.frames import InMemory, library_of
from rowgate.io.places.local import is_local
from rowgate.io.places.place import Destination, Input, Staged
from rowgate.ledger import journal
from rowgate.ledger.database import connected
from rowgate.ledger.deliveries import SENDING, Deliveries
from rowgate.ledger.home import Home, short_digest
from rowgate.ledger.runs import Command, History, Run, State, mark_told
from rowgate.ledger.staging import expire
from rowgate.ledger.turns import take_turn
from rowgate.result import Result
from rowgate.running.request import Request
from rowgate.settings import Part, duration
lazy from rowgate.running.remembering import Memory
lazy from rowgate.running.resuming import reading_of, resume


class Keeping:
    def __init__(self, terms: Terms, origin: Origin, request: Request, run: Run, home: Home) -> None:
        self.run, self.home, self.history = run, home, History(home)
        self.memory: Memory | None = None
        self.raw_digests = bytearray()
        self.published: Run | None = None  # the run that published these inputs: this one, or one that it repeats
        self._loaded_before: list[str] = []  # the inputs that are left out because an earlier run published them
        self._terms, self._request, self._contract = terms, request, run.result.contract
        self._remembers = any(step.remembers for step in terms.steps)
        self._needs_home = request.is_replay or any(step.needs_home for step in terms.steps)
        self._uses_home = self._needs_home or not all(map(_is_frame, request.inputs))
        self._is_listed = self._uses_home and request.is_recorded and not request.is_batch
        self._knows_deliveries = self._is_journalled = self._is_committing = False
        self._deliveries: list[str] = []
        self._sending: str | None = None
        self._destinations: Mapping[str, Destination] = {}
        if self._remembers:
            _demand_lasting_memory(terms, origin, home)
        if self._uses_home:
            run.fingerprint = fingerprint(terms)
            run.contract_file = origin.file and os.path.abspath(origin.file)

    @property
    def earlier(self) -> Callable[[], list[Result]]:
        """Holds on to nothing of this run, since the result outlives it."""
        if not self._uses_home:
            return list
        return partial(_earlier, self.history, self._contract, self.run.moment, self.run.command, self._needs_home)

    @property
    def leaves_out_published(self) -> bool:
        """Some of the input may be missing from the valid rows just because their destination has it already."""
        place = self._destinations["valid"].name
        return bool(self._loaded_before) or (
            self._remembers and any(result.outputs.get("valid") == place for result in self.earlier())
        )

    @property
    def columns_published(self) -> dict[str, dict[str, Any]]:
        """Those of this run's valid rows, or else of the last that went to the same place. Empty once it is pruned."""
        if self.run.columns:
            return self.run.columns
        return next((run.columns for run in self._published("moment < ?", self.run.moment)), {})

    @property
    def is_replayable(self) -> bool:
        return self._is_listed and "valid" in self.run.places

    def begin(self, destinations: Mapping[str, Destination], stack: ExitStack) -> None:
        """Wait for the turn if this run needs one, and finish what killed runs left."""
        request, valid = self._request, destinations.get("valid")
        self._destinations = destinations
        self.run.places = {role: place.identity for role, place in destinations.items()}
        if valid:
            self.run.appends = valid.appends
            self.run.can_be_read = not valid.may_refuse and (valid.path is not None or "://" in valid.identity)
        if not self._uses_home:
            return
        # A job that stages tables does this itself, since it may have a retention of its own.
        if not any(hasattr(step, "retention") for step in self._terms.steps):
            with suppress(OSError):
                expire(self.home.folder, dt.datetime.now(dt.UTC) - duration(self._terms.retention))
        if valid and not (isinstance(valid, InMemory) or request.is_batch or request.is_replay):
            self._knows_deliveries = self._remembers or valid.appends
        self._is_journalled = self._remembers or self._knows_deliveries or request.is_replay
        if self._needs_home or self._is_journalled:
            with connected(self.home, writes=True):
                pass  # so that a home which cannot be written stops the run before it has done anything
        if not self._is_journalled:
            with suppress(SurroundingsError, OSError):
                self.run.result.notes += journal.finish_interrupted(self.home, None, destinations)
            return
        turn = stack.enter_context(take_turn(self.home, short_digest(self._contract)))
        assert turn is not None
        self.run.result.notes += journal.finish_interrupted(self.home, self._contract, destinations)
        stack.callback(self._ask_after_failure)
        if self._remembers or request.is_replay:
            self.memory = Memory(self.home, self._contract, self.run.moment, turn, request)
            stack.callback(self.memory.close)

    def _ask_after_failure(self) -> None:
        """Once the staged outputs are closed: a later run may not have this destination, and so could not ask it."""
        if self._is_committing:
            with suppress(SurroundingsError, OSError):
                journal.finish_interrupted(self.home, None, self._destinations)

    def retried(self, inputs: Sequence[Input]) -> Result | None:
        """The result of the run that this one repeats: it has the same id, or it published but was never heard of."""
        request, run = self._request, self.run
        if not self._is_listed or run.places.get("valid", InMemory.name) == InMemory.name:
            return None
        if not (self._is_journalled or request.run_id):
            return None
        run.digests = [item.digest().hex() for item in inputs]
        for other in self._published("id = ? OR NOT is_told", request.run_id):
            if other.digests == run.digests and self._stands_for(other):
                return self._repeat(other)
            if other.result.run_id == request.run_id and self._is_journalled:
                raise UsageError(
                    f"run {request.run_id} has published other input to {other.result.outputs['valid']};"
                    " give this delivery an id of its own"
                )
        return None

    def retried_without_input(self) -> Result | None:
        """A delivery is often moved away once it is loaded, and the retry must still succeed."""
        found = self._published("id = ?", self._request.run_id) if self._is_listed and self._request.run_id else []
        return next((self._repeat(other) for other in found if self._stands_for(other)), None)

    def _repeat(self, other: Run) -> Result:
        for digest in other.digests:
            self._demand_same_account(digest, "this input", other.result.run_id)
        self.published = other
        if not self._request.is_of_flow:
            self.mark_told()
        other.result.notes.append(f"run {other.result.run_id} has published this already, and this is its result")
        return other.result

    def mark_told(self) -> None:
        """The caller has heard how the run ended, so from now on the same input is skipped and is no retry."""
        if self.published:
            with suppress(SurroundingsError):
                mark_told(self.home, self.published)

    def _published(self, condition: str, value: object) -> list[Run]:
        condition = f"({condition}) AND contract = ? AND command = ? AND state = 'published'"
        try:
            runs = self.history.where(condition, value, self._contract, self.run.command)
        except SurroundingsError:
            if self._is_journalled:
                raise
            return []
        return [run for run in runs if run.places.get("valid") == self.run.places.get("valid")]

    def _stands_for(self, other: Run) -> bool:
        if self._is_journalled:
            return other.result.run_id == self._request.run_id or other.is_forced or not self._request.force
        # Nothing is doubled by writing a file again, so that is done unless all is as the other run left it.
        return (
            other.fingerprint == self.run.fingerprint and other.places == self.run.places and other.is_intact("valid")
        )

    def new_deliveries(self, inputs: Sequence[Input]) -> list[Input]:
        """The inputs that are not skipped."""
        if not self._knows_deliveries:
            return list(inputs)
        digests = [item.digest().hex() for item in inputs]
        new, first_names, publishers = [], dict[str, str](), self._known.publishers(digests)
        for item, digest in zip(inputs, digests, strict=True):
            known = publishers.get(digest)
            if self._request.force or not (known or digest in first_names):
                new.append(item)
                first_names[digest] = item.name
            else:
                if known:
                    self._demand_same_account(digest, item.name, known)
                    self._loaded_before.append(item.name)
                cause = f"was published by run {known}" if known else f"is that of {first_names[digest]}"
                self.run.result.notes.append(f"{item.name} is skipped: its content {cause}; --force loads it again")
        self._deliveries = list(first_names)
        return new

    def _demand_same_account(self, digest: str, name: str, run_id: str) -> None:
        """A renewed token and another account's look alike. To skip could lose the rows, and to send double them."""
        valid = self._destinations["valid"]
        if valid.login is None or valid.login.is_of_one_account:
            return
        if (logins := self._known.logins(digest)) and valid.login.fingerprint not in logins:
            raise UsageError(
                f"{valid.name}: run {run_id} delivered {name} with other credentials, so this account may not have"
                " it. If the account is the same, set the option same_account to skip it; if it is another, add a"
                " header that names it, such as X-Account"
            )

    def positions_taken(self) -> list[int]:
        """The rows that an API took before this delivery was interrupted."""
        valid = self._destinations.get("valid")
        return valid.positions_taken(self.home.folder / SENDING) if valid else []

    @property
    def _known(self) -> Deliveries:
        return Deliveries(self.home, self._contract, self.run.places["valid"])

    def let_resume(self, inputs: Sequence[Input], replayed: str | None) -> Sequence[Input]:
        """Gives the inputs in the order to read them. `replayed`: the token of the run whose rejects they are."""
        valid, request, read = self._destinations.get("valid"), self._request, self._terms.read
        if valid and valid.may_refuse and self._knows_deliveries:
            self._sending, inputs = resume(
                valid, inputs, read, self._known, force=request.force, remembers=self._remembers
            )
        elif valid and valid.may_refuse:
            content = [replayed] if replayed else [reading_of(read), *(item.digest().hex() for item in inputs)]
            again = [self.run.result.run_id] if request.force else []
            records = [] if request.record_ids is None else map(str, request.record_ids)
            name = short_digest(self._contract, *content, valid.identity, *again, *records)
            valid.resume_in(lambda: self.home.private(SENDING), name)
        return inputs

    def publish(
        self,
        staged: Mapping[str, Staged],
        tickets: dict[str, dict[str, Any]],
        refused: Sequence[int],
        resolved: dict[str, list[int]],
    ) -> None:
        """Publish what is staged and finished, with all that must change along with it."""
        run, places = self.run, self._destinations
        files = [role for role in staged if is_local(tickets[role])]
        if not (run.result.rows.rejected or run.result.rows.dropped):
            run.for_replay = {}
        run.stamps = {role: tickets[role]["stamp"] for role in files}
        if not (self._is_journalled and "valid" in staged):
            for role in staged:
                staged[role].publish()
            return
        run.state = "published"
        appending = [role for role in staged if places[role].appends]
        commit = journal.Commit(run, tickets, files, appending, self._is_listed, self._deliveries, resolved=resolved)
        commit.raw_digests, commit.sending = self.raw_digests.hex(), self._sending
        login = self._destinations["valid"].login if self._deliveries else None
        commit.login = login.fingerprint if login else None
        if self.memory:
            commit.segments, run.remembered = self.memory.stage(refused), self.memory.remembered
            self.memory.hand_over()
        self._is_committing = True
        journal.publish(self.home, commit, staged, is_told=not self._request.is_of_flow)
        self.published = run
        self._is_listed = self._is_committing = False
        if self.memory:
            with suppress(OSError, SurroundingsError):  # the commit stands, and the next run tries again
                self.memory.tidy()

    def record(self, state: State) -> None:
        """Enter the run in the trail, unless its commit did."""
        if self._is_listed:
            self.run.state = state
            try:
                self.history.record(self.run, bytes(self.raw_digests))
            except SurroundingsError as error:
                self.run.result.notes.append(f"this run is not recorded, so its rejects cannot be replayed: {error}")


def _is_frame(given: object) -> bool:
    return given.is_frame if isinstance(given, Input) else library_of(given) is not None


def fingerprint(terms: Terms) -> str:
    """Of what the contract says, however it is laid out. A frame counts only by its type."""

    def plain(value: object) -> object:
        if isinstance(value, Part):
            return value.given()
        if isinstance(value, Mapping):
            return [[str(key), item] for key, item in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(map(str, value))
        return type(value).__name__ if library_of(value) else getattr(value, "__qualname__", None) or str(value)

    return short_digest(json.dumps(terms.given(), default=plain, skipkeys=True))


def _earlier(history: History, contract: str, before: int, command: Command, is_needed: bool) -> list[Result]:
    try:
        return history.earlier(contract, before, command)
    except SurroundingsError:
        if is_needed:
            raise
        return []


def _demand_lasting_memory(terms: Terms, origin: Origin, home: Home) -> None:
    step = ("steps", next(number for number, step in enumerate(terms.steps) if step.remembers))
    needs = {
        "a name, under which its keys are filed; add name: at the top": terms.name,
        "a home that lasts; set ROWGATE_HOME, or home: in the contract, to a folder that you keep": home.is_given,
    }
    if mistakes := [Mistake(step, f"a contract that remembers needs {need}") for need, has in needs.items() if not has]:
        raise origin.error(mistakes)
