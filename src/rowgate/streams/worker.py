"""One consumer: it fetches and acknowledges on its own thread, while others judge and publish."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from itertools import count

from rowgate.errors import SurroundingsError
from rowgate.streams.order import Order
from rowgate.streams.records import Broken, Feed, Records
from rowgate.streams.routing import FailedOver, Outcome, Routing, log, pause_after

_GLANCE = 0.1  # the longest that it goes without looking whether to stop
_BATCH_BYTES = 32 << 20
_FIRST_FETCH = 32  # records, while their size is not known


class Worker:
    def __init__(
        self, order: Order, feed: Feed, routing: Routing, stop: threading.Event, tell: Callable[[Outcome], None]
    ) -> None:
        self._order, self._feed, self._routing, self._stop, self._tell = order, feed, routing, stop, tell
        self._lanes = 2 if routing.overlaps else 1
        self._gathered: list[Records] = []
        self._due, self._record_bytes = 0.0, _BATCH_BYTES / _FIRST_FETCH
        self._under_way: deque[tuple[Records, Future[list[Outcome]]]] = deque()

    def run(self) -> None:
        feed = self._feed
        feed.on_unreadable = self._tell_unreadable
        with closing(feed), ThreadPoolExecutor(self._lanes, thread_name_prefix="rowgate-stream") as self._pool:
            try:
                self._routing.connect()
                self._persist(partial(feed.start, self._settle))
                while not (self._stop.is_set() or feed.is_drained):
                    self._persist(self._gather)
                    self._finish(leave=self._lanes)  # back-pressure: nothing more is fetched until there is room
                while rest := feed.rest(self._order.batch_size):
                    self._submit()
                    self._gathered = [rest]
                self._settle()
            except BaseException:
                self._stop.set()  # so that no lane goes on waiting for a destination
                raise

    def _tell_unreadable(self, cause: str) -> None:
        log.error("%s", cause)
        self._tell(FailedOver(1, cause))

    def _gather(self) -> None:
        order, now = self._order, time.monotonic()
        seconds = self._due - now if self._gathered else order.max_wait
        room = min(self._room(), self._feed.most_at_once)
        part = self._feed.fetch(room, min(max(seconds, 0.005), _GLANCE))
        if part:
            self._record_bytes = part.size / len(part)
        if part is not None:
            if self._gathered and self._gathered[0].name != part.name:
                self._submit()
            if not self._gathered:
                self._due = now + order.max_wait
            self._gathered.append(part)
        has_more = part is not None and len(part) == room
        # While no lane is free, waiting costs nothing and makes the next batch larger.
        is_due = time.monotonic() >= self._due and len(self._under_way) < self._lanes and not has_more
        if is_due or not self._room():
            self._submit()

    def _room(self) -> int:
        """How many more records the batch takes. A broker is asked for a count, whatever their size."""
        count, size = sum(map(len, self._gathered)), sum(part.size for part in self._gathered)
        return max(min(self._order.batch_size - count, math.ceil((_BATCH_BYTES - size) / self._record_bytes)), 0)

    def _submit(self) -> None:
        if self._gathered:
            records, self._gathered = Records.joined(self._gathered), []
            before = self._under_way[-1][1] if self._under_way else None
            self._under_way.append((records, self._pool.submit(self._route, records, before)))

    def _route(self, records: Records, before: Future[list[Outcome]] | None) -> list[Outcome]:
        def wait_for_turn() -> None:
            if before and before.exception():
                raise _Halted

        outcomes = self._routing.route(records, wait_for_turn)
        wait_for_turn()
        return outcomes

    def _finish(self, leave: int) -> None:
        self._feed.keep_hold()
        while self._under_way and (len(self._under_way) > leave or self._under_way[0][1].done()):
            records, future = self._under_way[0]
            while wait([future], _GLANCE).not_done:
                self._feed.keep_hold()
            if error := future.exception():
                self._stop.set()
                raise error
            self._under_way.popleft()
            for outcome in future.result():
                self._tell(outcome)
            self._persist(partial(self._feed.acknowledge, records.receipts))

    def _settle(self) -> None:
        self._submit()
        self._finish(leave=0)

    def _persist(self, work: Callable[[], None]) -> None:
        """A realtime stream waits for its source as long as it takes."""
        for attempt in count():
            try:
                work()
                return
            except SurroundingsError as error:
                is_over = attempt >= self._order.retries and self._order.drains
                if is_over or isinstance(error, Broken) or self._stop.is_set() or not self._feed.is_shared:
                    raise
                log.warning("%s; trying again", error)
                self._stop.wait(pause_after(attempt))


class _Halted(Exception):
    """An earlier batch found no place, and records keep their order."""
