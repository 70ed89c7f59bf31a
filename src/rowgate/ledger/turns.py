"""Runs under one contract's name take turns, between processes and between threads."""

import errno
import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import msgspec

from rowgate.errors import SurroundingsError
from rowgate.ledger.home import Home, open_private


class Turn(msgspec.Struct):
    """A thread that has the turn can take it again, as a flow does for each of its inputs."""

    lock: threading.RLock = msgspec.field(default_factory=threading.RLock)
    depth: int = 0
    memories: list[Any] = []  # of the open runs, which must see each other's keys


_TURNS: dict[str, Turn] = {}
os.register_at_fork(after_in_child=_TURNS.clear)


@contextmanager
def take_turn(home: Home, name: str, *, waits: bool = True) -> Iterator[Turn | None]:
    """None if another run has the turn and this one does not wait. However a process ends, its turn ends with it."""
    path = str(home.private("turns").resolve() / name)
    turn = _TURNS.setdefault(path, Turn())
    with ExitStack() as stack:
        has_it = turn.lock.acquire(waits)
        if has_it:
            stack.callback(turn.lock.release)
        if has_it and not turn.depth:
            descriptor = open_private(path, os.O_RDWR | os.O_CREAT)
            stack.callback(os.close, descriptor)
            has_it = _lock(descriptor, waits)
        if not has_it:
            yield None
            return
        turn.depth += 1
        try:
            yield turn
        finally:
            turn.depth -= 1


def _lock(descriptor: int, waits: bool) -> bool:
    """Unlike flock, lockf notices when two processes wait for each other."""
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
    except OSError as error:
        if error.errno == errno.EDEADLK:
            raise SurroundingsError(
                "this flow and another each wait for keys that the other holds; run this one again"
            ) from None
        if waits or error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        return False
    return True
