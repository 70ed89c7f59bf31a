"""A source that is read once: standard input, a file or a table."""

import os
from collections.abc import Callable

from rowgate.errors import DataError, SurroundingsError
from rowgate.io.places.pipe import standard_input
from rowgate.streams.order import Order
from rowgate.streams.reading import Portions, json_lines, mark_of, records_in
from rowgate.streams.records import Feed, Records


class Once(Feed):
    is_shared = False

    def __init__(self, order: Order) -> None:
        source = order.source
        if source.scheme == "-":
            self.name = self.identity = "stdin"
            self._reader = Portions(json_lines(standard_input().fileno(), self.name, _fresh(self.name)))
            return
        if not source.scheme and not source.path.exists():
            raise SurroundingsError(f"{source.path}: no such file or folder")
        self.name, self.identity = source.shown, source.shown if source.scheme else str(source.path.resolve())
        mark = _fresh(self.name) if source.scheme or not source.path.is_file() else mark_of(source.path)
        self._reader = Portions(records_in(source, mark, order))

    def start(self, settle: Callable[[], None]) -> None:
        self._settle = settle

    def fetch(self, most: int, seconds: float) -> Records | None:
        try:
            records = self._reader.take(most)
        except DataError:
            self._settle()
            raise
        self.is_drained = self._reader.has_ended
        return records

    def rest(self, most: int) -> Records | None:
        return self._reader.take(most) if self._reader.left else None


def _fresh(name: str) -> str:
    """For what cannot be delivered again: whatever comes is new."""
    return f"{name}@{os.urandom(6).hex()}"
