"""Records on their way through a stream, and what they come from and go to."""

import hashlib
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from rowgate.errors import DataError, SurroundingsError

Headers = Sequence[tuple[str, bytes | None]]
ID_HEADER = "rowgate-id"


class Broken(SurroundingsError):
    """A feed that must not be asked again, since it might go on past records that it never gave."""


class Refusal(DataError):
    """A broker took every message but those with these values."""

    values: Collection[bytes] = ()


def nulls(count: int, dtype: type[pl.DataType] = pl.String) -> pl.Series:
    return pl.Series([None], dtype=dtype).new_from_index(0, count)


@dataclass(frozen=True)
class Records:
    name: str  # of the topic, stream or file
    # A row per record. id: stays the same when it is delivered again. line: rises from row to row.
    # value and key: bytes. problem: null, unless its reader found it malformed.
    frame: pl.DataFrame
    headers: Sequence[Headers | None] | None = None  # None where no record has any
    receipts: Sequence[Any] = field(default=(), kw_only=True)  # for `Feed.acknowledge`

    @classmethod
    def of(
        cls,
        name: str,
        ids: pl.Series,
        lines: pl.Series | int,
        values: pl.Series | Sequence[bytes | None],
        *,
        keys: Sequence[bytes | None] | None = None,
        headers: Sequence[Headers | None] | None = None,
        problems: pl.Series | None = None,
        receipts: Sequence[Any] = (),
    ) -> Records:
        """`lines` may be just the first."""
        count = len(ids)
        columns = {
            "id": ids,
            "line": np.arange(lines, lines + count) if isinstance(lines, int) else lines,
            "value": pl.Series(values, dtype=pl.Binary),
            "key": pl.Series(keys, dtype=pl.Binary) if keys and keys.count(None) < count else nulls(count, pl.Binary),
            "problem": nulls(count) if problems is None else problems,
        }
        return cls(name, pl.DataFrame(columns), headers if headers and any(headers) else None, receipts=receipts)

    @classmethod
    def none(cls, name: str, receipts: Sequence[Any] = ()) -> Records:
        return cls.of(name, pl.Series(dtype=pl.String), 1, [], receipts=receipts)

    @classmethod
    def joined(cls, parts: Sequence[Records]) -> Records:
        headers = None
        if any(part.headers for part in parts):
            headers = list(chain.from_iterable(part.headers or [None] * len(part) for part in parts))
        receipts = [receipt for part in parts for receipt in part.receipts]
        return cls(parts[0].name, pl.concat([part.frame for part in parts], rechunk=True), headers, receipts=receipts)

    def __len__(self) -> int:
        return self.frame.height

    @cached_property
    def size(self) -> float:
        """In bytes."""
        return self.frame.estimated_size()

    def at(self, rows: pl.Series) -> Records:
        return Records(self.name, self.frame[rows], self.headers and [self.headers[row] for row in rows.to_list()])

    def where(self, mask: pl.Series) -> Records:
        return self if mask.all() else self.at(mask.arg_true())

    def on(self, lines: pl.Series) -> Records:
        rows = self.frame["line"].to_numpy().searchsorted(lines.to_numpy())
        return self.at(pl.Series(rows.astype(np.uint32)))

    def digests(self) -> list[bytes]:
        """Eight bytes that tell a record from all others. Its value counts, since a topic made anew repeats its ids."""
        pairs = zip(self.frame["id"].cast(pl.Binary).to_list(), self.frame["value"].to_list(), strict=True)
        return [hashlib.blake2b(name + b"\0" + (value or b""), digest_size=7).digest() + b"\1" for name, value in pairs]

    def distinct(self) -> Records:
        """Without those that were delivered again."""
        return self.where(self.frame.select(pl.struct("id", "value").is_first_distinct()).to_series())


class Feed:
    """Where records come from. It touches nothing before `start`, and one thread uses it."""

    name: str
    identity: str
    is_shared = True  # several workers can take from it, and it has no end
    most_at_once = sys.maxsize  # records in one fetch
    is_drained = False  # it has ended or, in batch mode, given all that was there
    on_unreadable: Callable[[str], None]  # told why a whole file was put aside

    def start(self, settle: Callable[[], None]) -> None:
        """`settle` returns once all that was fetched is acknowledged."""

    def fetch(self, most: int, seconds: float) -> Records | None:
        raise NotImplementedError

    def rest(self, most: int) -> Records | None:
        """At a stop: what was read ahead, and would never be delivered again."""
        return None

    def acknowledge(self, receipts: Sequence[Any]) -> None:
        """Called in the order of fetching."""

    def keep_hold(self) -> None:
        """Called often: tell the other workers that what is not yet acknowledged is still being worked on."""

    def lag(self) -> int:
        """How much is not yet acknowledged. Needs no `start`, and fails if the source cannot be reached."""
        return 0

    def workers_for(self, lag: int, share: int) -> int:
        """How many workers this lag would keep busy, at `share` records each."""
        return lag // share

    def close(self) -> None:
        """Always called last."""


class Broker:
    """A topic or stream to write to."""

    name: str
    identity: str

    def connect(self) -> None:
        """Get ready for the first batch, without waiting."""

    def send(self, values: list[bytes], origins: Records) -> None:
        """Returns once the broker has them all, each with the id, key and headers of its origin."""
        raise NotImplementedError

    def close(self) -> None:
        """Always called last."""
