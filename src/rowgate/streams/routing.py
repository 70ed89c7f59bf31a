"""Seeing one batch to a durable outcome: routed, or else whole in the failover."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from copy import replace
from functools import cache
from itertools import count

import msgspec
import polars as pl

from rowgate.errors import DataError, RowgateError, SurroundingsError, UsageError
from rowgate.io.block import Batch
from rowgate.result import Result
from rowgate.steps.job import Job
from rowgate.streams import failover
from rowgate.streams.appending import GrowingFile
from rowgate.streams.judging import MAX_CELLS, Judge
from rowgate.streams.order import Order
from rowgate.streams.outlets import ForBatch, Passage, outlet
from rowgate.streams.records import Broker, Records

log = logging.getLogger("rowgate")
_keys_of = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_MOST_KEYS_TRIED = 200


class FailedOver(msgspec.Struct, frozen=True):
    count: int
    cause: str


Outcome = Result | FailedOver


def pause_after(attempt: int) -> float:
    return min(0.25 * 2.0 ** min(attempt, 8), 10.0)


class Routing:
    def __init__(self, order: Order, stop: threading.Event, *, waits: bool) -> None:
        """`waits`: while even the failover is down, keep trying."""
        self._order, self._stop, self._waits = order, stop, waits
        self.outlets = {role: outlet(role, place) for role, place in order.places.items()}
        self._brokers = [place for place in self.outlets.values() if isinstance(place, Broker)]
        self.judge = Judge(order)
        steps = order.contract.terms.steps
        self._has_job = any(isinstance(step, Job) for step in steps)
        # Remembered keys, and a database's transactions, take one batch at a time.
        self.overlaps = not self.judge.remembers and all(
            isinstance(place, Broker | GrowingFile) for place in self.outlets.values()
        )

    def connect(self) -> None:
        for broker in self._brokers:
            broker.connect()

    def close(self) -> None:
        for broker in self._brokers:
            broker.close()

    def rehearse(self) -> None:
        """Before any record is taken: do the destinations fit? One that is down is what the failover is for."""
        try:
            with suppress(SurroundingsError):
                self._try_shape(())
            with suppress(SurroundingsError):
                ForBatch(self.outlets["failover"], "failover", Records.none(""), self._passage()).stage(
                    failover.LAYOUT, "rehearsal"
                ).close()
        except DataError as error:
            raise UsageError(str(error)) from None

    def route(self, records: Records, wait_for_turn: Callable[[], object]) -> list[Outcome]:
        if not records:
            return []
        records = failover.unwrapped(records)
        if self.judge.remembers:  # a record is not its own duplicate, even within a batch
            records = records.distinct()
        return list(self._route(records, self._passage(), wait_for_turn, cache(self._misfit)))

    def _passage(self) -> Passage:
        return Passage(self.judge.aside_schema, self.judge.valid_names, not self._has_job)

    def _destinations(self, records: Records, passage: Passage) -> dict[str, ForBatch]:
        return {role: ForBatch(place, role, records, passage) for role, place in self.outlets.items()}

    def _route(
        self,
        records: Records,
        passage: Passage,
        wait_for_turn: Callable[[], object],
        misfit: Callable[[tuple[str, ...]], str | None],
    ) -> Iterator[Outcome]:
        for attempt in count():
            try:
                with self.judge.prepared(records, self._destinations(records, passage)) as pending:
                    wait_for_turn()
                    result = pending.publish()
                if "valid" not in result.outputs:
                    raise DataError(result.why_failed())
            except SurroundingsError as error:
                cause, is_final = str(error), attempt >= self._order.retries or self._stop.is_set()
            except (RowgateError, pl.exceptions.PolarsError) as error:
                # Polars' messages quote values.
                cause = str(error) if isinstance(error, RowgateError) else f"Polars raised {type(error).__name__}"
                is_final = True
                if parts := _split(records, misfit):
                    for part in parts:
                        yield from self._route(part, passage, wait_for_turn, misfit)
                    return
            else:
                yield replace(result, earlier=list)
                return
            wait_for_turn()
            if is_final and self._fail_over(records, cause, passage):
                yield FailedOver(len(records), cause)
                return
            log.warning("%s; trying again", cause)
            self._stop.wait(pause_after(attempt))

    def _try_shape(self, keys: Sequence[str]) -> None:
        none = Records.none(self._order.name)
        with self.judge.prepared(none, self._destinations(none, self._passage()), keys):
            pass

    def _misfit(self, keys: tuple[str, ...]) -> str | None:
        """Why no record with these keys can be routed, whatever its values."""
        try:
            self._try_shape([key for key in keys if not self.judge.declares(key)])
        except SurroundingsError:
            return None
        except RowgateError as error:
            return str(error)
        return None

    def _fail_over(self, records: Records, cause: str, passage: Passage) -> bool:
        place = ForBatch(self.outlets["failover"], "failover", records, passage)
        try:
            with closing(place.stage(failover.LAYOUT, f"failover-{os.urandom(8).hex()}")) as staged:
                staged.write(staged.encode(Batch(failover.wrapped(records, cause), lines=records.frame["line"])))
                staged.finish()
                staged.publish()
        except RowgateError as error:
            if isinstance(error, SurroundingsError) and self._waits and not self._stop.is_set():
                log.warning("the failover is down too: %s", error)
                return False
            raise SurroundingsError(
                f"{cause}\nthe failover failed too: {error}\nthe records from {records.frame['id'][0]} on"
                " are not acknowledged; mend either place and start again"
            ) from error
        log.error("%s went to the failover: %s", f"{len(records):,} record{'s' * (len(records) > 1)}", cause)
        return True


def _split(records: Records, misfit: Callable[[tuple[str, ...]], str | None]) -> list[Records]:
    """Parts to try apart, so that only the records at fault fail over. None if all are at fault in one way."""
    if len(records) == 1 or misfit(()):
        return []
    shapes = list(map(_shape, records.frame["value"]))
    keys = dict.fromkeys(key for shape in set(shapes) for key in shape)
    is_worth_trying = len(keys) <= min(_MOST_KEYS_TRIED, MAX_CELLS // len(records))
    unfit = {key for key in keys if is_worth_trying and misfit((key,))}
    faults = pl.Series([min(unfit.intersection(shape), default=None) for shape in shapes], dtype=pl.String)
    if unfit:
        parts = [
            records.where(faults.is_null() if key is None else faults.eq_missing(key))
            for key in faults.unique(maintain_order=True)
        ]
        return parts if len(parts) > 1 else []
    is_early = pl.int_range(len(records), eager=True) < len(records) // 2
    return [records.where(is_early), records.where(~is_early)]


def _shape(value: bytes | None) -> tuple[str, ...]:
    try:
        return tuple(_keys_of(value or b""))
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return ()
