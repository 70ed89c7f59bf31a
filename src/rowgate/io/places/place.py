"""What every place offers: inputs to read, and destinations that change all at once or not at all."""

from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
import polars as pl

from rowgate.io.block import Batch, Layout, Source, Wanted

Copies = Literal["csv", "json"] | None


class Input(msgspec.Struct, frozen=True):
    """One delivery: a file, a table or a frame."""

    name: str
    open: Callable[[Wanted], Source]
    digest: Callable[[], bytes]  # of the content; costs a pass over it
    path: Path | None = None  # the local file that holds it
    stamp: Hashable | None = None  # stays equal while the content is unchanged; None where that cannot be told
    suffix: str = ""
    is_encrypted: bool = False
    is_frame: bool = False


class Sink:
    """Takes one output's rows."""

    copies: Copies = None  # the format whose unchanged rows it can take as they arrived
    marks_cells = False  # it wants `Batch.failing`
    may_refuse = False  # it wants `Batch.origins`

    def encode(self, batch: Batch) -> Any:
        """Do the work that needs no order. Called on any thread."""
        return batch

    def write(self, encoded: Any) -> None:
        """Called once per batch, in order, by one thread at a time."""
        raise NotImplementedError


class Staged(Sink):
    """Rows on their way to a destination, which nobody sees before `publish`."""

    def finish(self) -> dict[str, Any]:
        """Do all that can fail short of publishing. Gives a ticket for `recover`: JSON values, no credential."""
        return {}

    def deliver(self) -> Iterator[pl.DataFrame]:
        """Where `may_refuse`: send the rows, and give the origins of the refused ones with `_reasons` filled in."""
        return iter(())

    def publish(self) -> None:
        """One atomic change."""
        raise NotImplementedError

    def close(self) -> None:
        """Always called last. Throws away whatever was not published."""


class Login(msgspec.Struct, frozen=True):
    """Credentials that may choose where the rows go."""

    fingerprint: str
    is_of_one_account: bool  # whatever they are, says the user


class Destination:
    name: str  # as people know it; never holds a credential
    path: Path | None = None  # the local file or folder
    appends = False  # publishing adds to what is there
    copies: Copies = None
    marks_cells = False
    may_refuse = False

    @property
    def identity(self) -> str:
        """The same for the same destination, however it is spelt and whatever the working folder."""
        return str(self.path.resolve()) if self.path else self.name

    @property
    def keeps_rows(self) -> bool:
        """Publishing appends to what is there, or updates it by key."""
        change = getattr(self, "change", None)
        return self.appends or (change is not None and change.mode == "upsert")

    @property
    def login(self) -> Login | None:
        return None

    def resume_in(self, folder: Callable[[], Path], delivery: str, *, may_repeat: bool = True) -> None:
        """Called before `stage`, with a private folder and a digest that stays the same over retries of a delivery.

        A destination that cannot change all at once notes there how far it got. Calling `folder` creates it.
        Without `may_repeat`, it refuses to go on where it cannot tell which rows it has.
        """

    def positions_taken(self, folder: Path) -> list[int]:
        """The rows that it has from earlier tries of this delivery, by the notes in that folder."""
        return []

    def stage(self, layout: Layout, run_id: str) -> Staged:
        raise NotImplementedError

    def recover(self, ticket: dict[str, Any]) -> bool:
        """After a crash around `publish`: finish it if that can be done, and tell whether the rows are published."""
        return False

    def for_rejects(self) -> Destination | None:
        """NAME.rejected.csv beside this, if there is such a place."""
        return None
