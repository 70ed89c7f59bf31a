"""A stream from start to stop: its workers, its windows and its metrics."""

import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from copy import replace
from typing import Any, Literal

from rowgate.api import ContractSource, Place, load
from rowgate.engine.limits import limit_mistake
from rowgate.errors import Invalid, SurroundingsError, UsageError
from rowgate.io.places.location import Location
from rowgate.io.places.place import Destination
from rowgate.result import Result
from rowgate.settings import Scalar, duration
from rowgate.streams.choosing import feed_for
from rowgate.streams.order import REDIS, Order
from rowgate.streams.records import Feed
from rowgate.streams.refusals import refuse_batch_edges
from rowgate.streams.routing import Routing
from rowgate.streams.windows import Windows
from rowgate.streams.worker import Worker
lazy from rowgate.streams.crew import Crew
lazy from rowgate.streams.metrics import exposition, serving

_TICK = 0.05
_BATCH = 50_000
_SMALL_BATCH = 10_000  # Redis serves no other client during a call, and a stop waits for an API to take a batch
_LAG_PER_WORKER = 10_000  # a large batch is no reason to let more records wait


def stream(
    contract: ContractSource,
    source: Place,
    *,
    valid: Place,
    rejected: Place,
    failover: Place,
    dropped: Place | None = None,
    mode: Literal["realtime", "batch"] = "realtime",
    batch_size: int | None = None,
    max_wait: str | float = "50ms",
    retries: int = 5,
    workers: int | str | tuple[int, int] = 1,
    scale_every: str | float = "5s",
    window: str | float = "1m",
    fail_above: Scalar | None = None,
    stop_on_fail: bool = False,
    metrics_port: int | None = None,
    variables: Mapping[str, str] | None = None,
    tables: Mapping[str, Any] | None = None,
    on_window: Callable[[Result], None] | None = None,
    stop: threading.Event | None = None,
) -> Result:
    """Route records until the source ends, batch mode has drained it, `stop` is set, or SIGTERM or Ctrl-C comes.

    Lengths of time are seconds, or text such as 50ms. The result has all counts, and each check's worst level.
    """
    loaded, variables = load(contract), dict(variables or {})
    refuse_batch_edges(loaded)
    least, most = _worker_range(workers)
    _demand(mode in ("realtime", "batch"), f"mode is realtime or batch, not {mode}")
    _demand(batch_size is None or 1 <= batch_size <= 1_000_000, "the batch size is a number from 1 to 1000000")
    _demand(retries >= 0, "retries is a number from 0")
    if fail_above is not None and (message := limit_mistake(fail_above)):
        raise UsageError(f"--fail-above: {message}")
    places = {"valid": valid, "rejected": rejected, "failover": failover} | ({"dropped": dropped} if dropped else {})
    variables.setdefault("date", time.strftime("%Y-%m-%d", time.gmtime()))
    origin, locations = Location.of(source, variables), {r: Location.of(p, variables) for r, p in places.items()}
    is_slow = any(location.scheme in (*REDIS, "http", "https") for location in (origin, *locations.values()))
    order = Order(
        contract=loaded,
        source=origin,
        places=locations,
        drains=mode == "batch",
        batch_size=batch_size or (_SMALL_BATCH if is_slow else _BATCH),
        max_wait=_seconds("the longest wait", max_wait),
        retries=retries,
        variables=variables,
        tables=tables or {},
    )
    window_seconds, look_seconds = _seconds("the window", window), _seconds("scale-every", scale_every)
    gate = loaded.terms.gate if fail_above is None else replace(loaded.terms.gate, fail_above=fail_above)
    halt = threading.Event()

    def after_window(result: Result) -> None:
        if stop_on_fail and result.status == "failed":
            halt.set()
        if on_window:
            on_window(result)

    with ExitStack() as stack:
        feed = stack.enter_context(closing(feed_for(order)))
        routing = stack.enter_context(closing(Routing(order, halt, waits=feed.is_shared and not order.drains)))
        _refuse_clashes(order, feed, routing, most)
        routing.rehearse()
        lag = _Lag(feed)
        outputs = {role: place.name for role, place in routing.outlets.items()}
        outline = replace(routing.judge.outline, inputs=[feed.name], outputs=outputs)
        windows = Windows(order, outline, gate, window_seconds, after_window)
        stack.enter_context(_stopping_on_signals(halt))
        stack.callback(windows.turn, is_last=True)
        crew = None
        if most > 1:
            crew = Crew(order, least, most, windows.add)
        if metrics_port is not None:

            def figures() -> str:
                return exposition(windows.whole(), windows.statuses, 1 if crew is None else len(crew), lag.latest)

            stack.enter_context(serving(metrics_port, figures))
        if metrics_port is not None or least < most:
            stack.enter_context(lag.watched(look_seconds))
        if crew is None:
            worker = Worker(order, feed_for(order), routing, halt, windows.add)
            working = stack.enter_context(ThreadPoolExecutor(1)).submit(worker.run)
        else:
            stack.callback(crew.close)
        stack.callback(halt.set)
        while not (stop and stop.is_set()) and (not working.done() if crew is None else crew.tend()):
            if crew is not None and (waiting := lag.take()) is not None:
                crew.scale(feed.workers_for(waiting, min(order.batch_size, _LAG_PER_WORKER)))
            windows.turn()
            if halt.is_set():
                break
            time.sleep(_TICK)
    if crew is None:
        working.result()
    return windows.whole()


class _Lag:
    """Asked on a thread of its own, since a broker that is down takes long to say so."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self.latest: int | None = feed.lag()  # which also shows, before all else, that the source is there
        self._is_new = False

    def take(self) -> int | None:
        is_new, self._is_new = self._is_new, False
        return self.latest if is_new else None

    @contextmanager
    def watched(self, seconds: float) -> Iterator[None]:
        over = threading.Event()

        def watch() -> None:
            while not over.wait(seconds):
                try:
                    self.latest, self._is_new = self._feed.lag(), True
                except SurroundingsError:
                    self.latest = None

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()


@contextmanager
def _stopping_on_signals(halt: threading.Event) -> Iterator[None]:
    """The first signal lets the batches under way finish; a second ends the process at once."""
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()

    def handle(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        halt.set()

    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def _refuse_clashes(order: Order, feed: Feed, routing: Routing, workers: int) -> None:
    roles: dict[str, str] = {}
    for role, place in routing.outlets.items():
        folder = str(place.path.resolve().parent) if isinstance(place, Destination) and place.path else None
        is_read = feed.identity in (place.identity, folder)
        _demand(not is_read, f"{place.name} is read by this stream, so the {role} records cannot go there")
        other = roles.setdefault(place.identity, role)
        _demand(other == role, f"{place.name} cannot take both the {other} and the {role} records; give each a place")
    if workers > 1:
        _demand(feed.is_shared, f"{feed.name} cannot be shared by several workers; leave out --workers")
        is_piped = any(place.scheme == "-" for place in order.places.values())
        _demand(not is_piped, "several workers cannot share standard output; write to a file")


def _worker_range(workers: int | str | tuple[int, int]) -> tuple[int, int]:
    text = "..".join(map(str, workers)) if isinstance(workers, tuple) else str(workers)
    found = re.fullmatch(r"([1-9][0-9]{0,2})(?:\.\.([1-9][0-9]{0,2}))?", text)
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise UsageError(f"workers is a number from 1, or MIN..MAX such as 1..4, not {text}")
    return int(found[1]), int(found[2] or found[1])


def _seconds(name: str, given: str | float) -> float:
    try:
        seconds = duration(given).total_seconds() if isinstance(given, str) else given
    except Invalid as error:
        raise UsageError(f"{name}: {error}") from None
    _demand(seconds > 0, f"{name} must be longer than no time")
    return seconds


def _demand(holds: bool, message: str) -> None:
    if not holds:
        raise UsageError(message)
