"""Working on several blocks at once. Polars and NumPy let go of the interpreter's lock, so threads are enough.

One thread takes a block through all of its steps, which keeps few blocks in memory and each in one core's cache.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any
lazy from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

Step = Callable[[Any], Any]

# Beyond this the steps that go in turn set the pace, and more blocks under way only cost memory.
_MOST_WORKERS = 8


class InTurn:
    """A step that takes items one at a time and in order.

    `flow` must give one item for each that it takes, and may give more once there are no more to take.
    """

    def __init__(self, flow: Callable[[Iterator[Any]], Iterator[Any]]) -> None:
        self._given: list[Any] = []
        self.flowing = flow(self._take())

    def _take(self) -> Iterator[Any]:
        while self._given:
            yield self._given.pop()

    def __call__(self, item: Any) -> Any:
        self._given.append(item)
        return next(self.flowing)


def through(steps: Sequence[Step], items: Iterable[Any]) -> Generator[Any]:
    """What the steps make of each item, in order. An item that a step turns into None goes no further."""
    items = iter(items)
    first = list(islice(items, 2))
    try:
        if len(first) < 2:
            yield from _one_by_one(steps, first)
        else:
            yield from _on_threads(steps, chain((first.pop(0) for _ in range(2)), items))
        for number, step in enumerate(steps):
            if isinstance(step, InTurn):
                yield from _one_by_one(steps[number + 1 :], step.flowing)
    finally:
        for step in steps:
            if isinstance(step, InTurn) and isinstance(step.flowing, Generator):
                step.flowing.close()


def _one_by_one(steps: Sequence[Step], items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        for step in steps:
            item = None if item is None else step(item)
        if item is not None:
            yield item


def _on_threads(steps: Sequence[Step], items: Iterator[Any]) -> Iterator[Any]:
    # One more than there are cores, for the time that a thread waits for its turn or for Polars.
    workers = min(pl.thread_pool_size(), _MOST_WORKERS) + 1
    pool, turns = ThreadPoolExecutor(workers, thread_name_prefix="rowgate"), _Turns(steps)
    under_way: deque[Future[Any]] = deque()
    try:
        for number, item in enumerate(chain(items, [None])):
            is_over = item is None
            if not is_over:
                under_way.append(pool.submit(turns.work, number, [item]))
            del item
            while under_way and (is_over or len(under_way) > workers or under_way[0].done()):
                if (made := under_way.popleft().result()) is not None:
                    yield made
    finally:
        turns.give_up_after(-1)
        pool.shutdown(cancel_futures=True)


class _Turns:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._next = [0] * len(steps)  # whose turn it is at each step
        self._last = math.inf  # items after one that failed are not worked on
        self._changed = threading.Condition()

    def work(self, number: int, box: list[Any]) -> Any:
        """The item comes in a box, so that the pool does not keep it alive."""
        item = box.pop()
        try:
            for place, step in enumerate(self._steps):
                in_turn = isinstance(step, InTurn)
                if in_turn:
                    self._wait(number, place)
                if number > self._last:
                    return None
                item = None if item is None else step(item)
                if in_turn:
                    with self._changed:
                        self._next[place] += 1
                        self._changed.notify_all()
        except BaseException:
            self.give_up_after(number)
            raise
        return item

    def _wait(self, number: int, place: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._next[place] == number or number > self._last)

    def give_up_after(self, number: int) -> None:
        with self._changed:
            self._last = min(self._last, number)
            self._changed.notify_all()
