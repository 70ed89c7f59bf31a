"""Rows wait on disk until the gate has passed, and each answer to them is noted as it comes."""

import hashlib
import json
import threading
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from rowgate.errors import Invalid, SurroundingsError, UsageError
from rowgate.io.block import Batch, Layout
from rowgate.io.places.http.answers import Answers
from rowgate.io.places.http.body import Body
from rowgate.io.places.http.client import Answer, Client, Stopped, Unauthorized
from rowgate.io.places.http.credentials import fingerprint
from rowgate.io.places.http.endpoint import Endpoint
from rowgate.io.places.http.verdict import failures_in, is_web_page
from rowgate.io.places.place import Destination, Login, Staged
from rowgate.io.spill import Spill

_LONGEST_REASON = 1000
_DIGEST_LENGTH = 32


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:_DIGEST_LENGTH]


def _is_digest(mark: str) -> bool:
    """Rows from past a job have one for a mark, and the others their position."""
    return len(mark) == _DIGEST_LENGTH


class Api(Destination):
    appends = may_refuse = True

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.name = endpoint, endpoint.name
        self.copies = "json" if endpoint.options.body is None else None
        self.folder: Callable[[], Path] | None = None
        self.delivery = ""
        self.may_repeat = True

    @property
    def identity(self) -> str:
        return self.endpoint.identity

    @cached_property
    def login(self) -> Login:
        return Login(fingerprint(self.endpoint.credentials, self.identity), self.endpoint.options.same_account)

    def positions_taken(self, folder: Path) -> list[int]:
        if not self.answers_in(folder).exists():
            return []
        with closing(Answers(self.answers_in(folder))) as answers:
            return [int(mark) for mark in answers.taken if not _is_digest(mark)]

    def answers_in(self, folder: Path) -> Path:
        return folder / f"{self.delivery}.answers"

    def resume_in(self, folder: Callable[[], Path], delivery: str, *, may_repeat: bool = True) -> None:
        self.folder, self.delivery, self.may_repeat = folder, _digest(self.identity, delivery), may_repeat

    def stage(self, layout: Layout, run_id: str) -> Staged:
        if layout.set_aside:
            raise UsageError(f"{self.name}: HTTP takes valid rows only; send the others to a file or a table")
        try:
            return _Delivery(self, Body(self.endpoint.options.body, layout.schema), layout)
        except Invalid as error:
            raise UsageError(f"{self.name}: body: {error}") from None

    def recover(self, ticket: dict[str, Any]) -> bool:
        if ticket.get("answers"):
            Path(ticket["answers"]).unlink(missing_ok=True)
        return bool(ticket.get("delivered"))


class _Row(NamedTuple):
    block: int
    place: int  # in its block
    mark: str  # the same in each retry of the delivery
    body: str

    @property
    def version(self) -> str:
        """A row that failed gets another try once a changed contract has corrected it."""
        return _digest(self.mark, self.body)


class _Delivery(Staged):
    may_refuse = True

    def __init__(self, api: Api, body: Body, layout: Layout) -> None:
        self._api, self._body, self._options, self.copies = api, body, api.endpoint.options, api.copies
        self._withholds = bool(body.columns & layout.sensitive)
        self._client = Client(api.endpoint)
        self._bodies, self._origins = Spill(), Spill()
        self._path: Path | None = None
        self._is_past_job = self._is_delivered = False
        self._failure: Exception | None = None
        self._counting, self._taken = threading.Lock(), 0

    def encode(self, batch: Batch) -> tuple[pl.DataFrame, pl.DataFrame]:
        assert batch.origins is not None
        marks = batch.origins["_id"]
        if self._api.delivery:  # the position, without the run
            marks = marks.str.split(":").list.last()
        return pl.DataFrame({"mark": marks, "body": self._body.of(batch)}), batch.origins

    def write(self, encoded: tuple[pl.DataFrame, pl.DataFrame]) -> None:
        self._bodies.append(encoded[0])
        self._origins.append(encoded[1])
        self._is_past_job |= encoded[1]["_line"].has_nulls()

    def deliver(self) -> Iterator[pl.DataFrame]:
        if self._api.folder:
            self._path = self._api.answers_in(self._api.folder())
        with closing(Answers(self._path)) as answers:
            self._demand_same_account(answers)
            self._demand_same_rows(answers)
            block, reasons = 0, dict[int, str]()
            for row, reason in self._refusals(answers):
                if row.block != block and reasons:
                    yield self._rejects(block, reasons)
                    reasons = {}
                block, reasons[row.place] = row.block, reason
            if reasons:
                yield self._rejects(block, reasons)
        self._is_delivered = True

    def _demand_same_account(self, answers: Answers) -> None:
        """Rows that one account has taken must not count as delivered to another."""
        login = self._api.login.fingerprint
        if answers.taken and answers.login not in (None, login) and not self._options.same_account:
            raise UsageError(
                f"{self._api.name}: an interrupted run sent {len(answers.taken):,} of these rows with other"
                " credentials. If the account is the same, set the option same_account to send the rest;"
                " if it is another, add a header that names it, such as X-Account"
            )
        answers.note(login=login)

    def _demand_same_rows(self, answers: Answers) -> None:
        """Past a job a row is known by its values alone, so one that has changed would pass for a new one."""
        if self._api.may_repeat or not answers.taken:
            return
        gone = answers.taken if self._is_past_job else set(filter(_is_digest, answers.taken))
        if gone and (gone := gone.difference(row.mark for row in self._rows())):
            raise UsageError(
                f"{self._api.name}: an interrupted run sent rows that this run does not make ({len(gone):,}), and"
                " past a job nothing tells what became of them. Finish it with the contract and tables that it had;"
                " or give --force to send the rows as they are now, so that the API may have some in both forms"
            )

    def _rejects(self, block: int, reasons: dict[int, str]) -> pl.DataFrame:
        return self._origins[block][list(reasons)].with_columns(pl.Series("_reasons", list(reasons.values())))

    def _rows(self) -> Iterator[_Row]:
        seen = Counter[str]()
        for block, frame in enumerate(self._bodies):
            for place, (mark, body) in enumerate(frame.iter_rows()):
                if self._is_past_job:  # another row may stand at this position next time
                    values = _digest(mark.rpartition(":")[0], body)
                    seen[values] += 1
                    mark = _digest(values, seen[values])
                yield _Row(block, place, mark, body)

    def _refusals(self, answers: Answers) -> Iterator[tuple[_Row, str]]:
        """In the order of the rows. Requests are cut without regard to blocks, so a retry cuts the same ones."""
        rows, workers = self._rows(), self._options.concurrency
        sent: deque[Future[list[tuple[_Row, str]]]] = deque()
        try:
            with ThreadPoolExecutor(workers) as pool, ExitStack() as first:
                first.callback(self._client.stop.set)
                while group := list(islice(rows, self._options.batch or 1)):
                    sent.append(pool.submit(self._settle_or_stop, group, answers))
                    if len(sent) > 4 * workers:
                        yield from sent.popleft().result()
                while sent:
                    yield from sent.popleft().result()
        except Stopped:
            assert self._failure is not None
            if not isinstance(self._failure, SurroundingsError):
                raise self._failure from None
            if isinstance(self._failure, Unauthorized):
                answers.note(login=None)
            taken = f"It has taken {self._taken + len(answers.taken):,} of {self._bodies.height:,} rows"
            cure = "; the same command sends the rest" if self._path else ""
            raise SurroundingsError(f"{self._failure}. {taken}{cure}") from None

    def _settle_or_stop(self, rows: Sequence[_Row], answers: Answers) -> list[tuple[_Row, str]]:
        try:
            return self._settle(rows, answers)
        except (SurroundingsError, OSError) as error:
            self._failure = self._failure or error
            self._client.stop.set()
            raise Stopped from None

    def _settle(self, rows: Sequence[_Row], answers: Answers) -> list[tuple[_Row, str]]:
        """Send these rows, and halve a request that is refused until the rows at fault stand alone."""
        marks = [row.mark for row in rows]
        failed = [
            (row, answers.failed[row.version]) for row in rows if answers.failed and row.version in answers.failed
        ]
        failed = [(row, reason) for row, reason in failed if row.mark not in answers.taken]
        settled = len(failed) + sum(mark in answers.taken for mark in marks)
        if settled == len(rows):
            return failed
        if not settled:
            body = self._wrapped(rows)
            key = str(uuid.UUID(_digest(self._api.delivery, marks, body), version=4))
            reason = answers.refused.get(key)
            if reason is None:
                answer = self._client.send(body.encode(), key)
                if answer.is_success:
                    return self._failed_within(answer, rows, answers)
                reason = self._reason(answer) if len(rows) == 1 else ""
                answers.note(refused={key: reason})
            if len(rows) == 1:
                return [(rows[0], reason)]
        half = len(rows) // 2
        return self._settle(rows[:half], answers) + self._settle(rows[half:], answers)

    def _failed_within(self, answer: Answer, rows: Sequence[_Row], answers: Answers) -> list[tuple[_Row, str]]:
        """Such a request is never halved, since the API has its other rows."""
        if is_web_page(answer.text) and not self._options.trust_status:
            raise SurroundingsError(
                f"{self._api.name}: it answered {answer.title} with a web page, which may be a login form; "
                "check the address and the credentials, or set trust_status if that page means success"
            )
        said = {} if self._options.trust_status else failures_in(answer.text, [row.body for row in rows])
        if said is None:
            raise SurroundingsError(
                f"{self._api.name}: it answered {answer.title} to {len(rows):,} rows and reports failures, but not "
                "whose, so it may have some of them; leave out batch, or set trust_status if none failed"
            )
        failed = [(rows[place], self._reason(Answer(answer.status, text))) for place, text in said.items()]
        taken = [row.mark for place, row in enumerate(rows) if place not in said]
        answers.note(taken=taken, failed={row.version: reason for row, reason in failed})
        with self._counting:
            self._taken += len(taken)
        return failed

    def _wrapped(self, rows: Sequence[_Row]) -> str:
        if not self._options.batch:
            return rows[0].body
        body = f"[{','.join(row.body for row in rows)}]"
        for key in reversed(self._options.batch_key.split(".") if self._options.batch_key else []):
            body = f"{{{json.dumps(key)}:{body}}}"
        return body

    def _reason(self, refusal: Answer) -> str:
        said = f"the API answered {refusal.title}{' and reported a failure' * refusal.is_success}"
        if self._withholds:
            return f"{said}; its words are withheld, as they may repeat a sensitive value"
        text = " ".join(self._api.endpoint.masked(refusal.text).replace("\0", " ").split())
        return f"{said}: {text[:_LONGEST_REASON]}{'…' * (len(text) > _LONGEST_REASON)}" if text else said

    def finish(self) -> dict[str, Any]:
        return {"delivered": self._is_delivered, "answers": self._path and str(self._path)}

    def publish(self) -> None:
        """The rows are there already, so all that is left is to forget how far they got."""
        assert self._is_delivered
        if self._path:
            self._path.unlink(missing_ok=True)

    def close(self) -> None:
        for held in (self._client, self._bodies, self._origins):
            held.close()
