"""What a reader is told and gives back, and what a writer is given."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, Protocol

import msgspec
import polars as pl
lazy import numpy as np
lazy from numpy.typing import NDArray

from rowgate.io.reading import Read

BLOCK_BYTES = 8 << 20
MAX_RECORD_BYTES = 16 << 20
MAX_COLUMNS = 10_000


class Wanted(msgspec.Struct, frozen=True):
    """What the contract looks for in an input."""

    read: Read = msgspec.field(default_factory=Read)
    # Each declared column with the names it may go by, in the order they are tried.
    columns: Mapping[str, tuple[str, ...]] = {}
    optional: frozenset[str] = frozenset()
    # Given rows of tidied text under an input's own header: which would pass the column checks?
    are_records: Callable[[pl.DataFrame], pl.Series] = lambda rows: pl.repeat(True, rows.height, eager=True)
    block_bytes: int = BLOCK_BYTES
    whole_records: bool = False  # JSON records pass on as they are, so their undeclared keys need no columns


class File(msgspec.Struct, frozen=True):
    """One input's bytes, already fetched and with any compression taken off."""

    name: str  # as people know it; never holds a credential
    suffix: str  # names the format: lower case, with its dot; empty if there is none
    size: int | None  # of what `open` gives, where that is known
    open: Callable[[], BinaryIO]  # from the start, as often as needed; seekable unless it is being unpacked


class Verbatim(msgspec.Struct, frozen=True):
    """The bytes of a block's rows, which the CSV writer can use in place of their values."""

    data: bytes
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]  # just past each row's line feed
    is_exact: NDArray[np.bool_]  # the rows whose bytes are what the writer would print, but for what follows
    edges: NDArray[np.uint64]  # a bit for each byte: it ends a cell
    returns: NDArray[np.uint64] | None = None  # the same for the carriage returns of line ends
    null_words: Sequence[Sequence[str]] = ()  # for each column


class Block(msgspec.Struct, frozen=True):
    """Consecutive records of one input. Every frame and series has a row per record, malformed ones included."""

    values: pl.DataFrame  # exactly the source's columns, in order; all null where a record is malformed
    lines: pl.Series  # Int64: the physical line where each record starts, or its position from 1
    progress: float  # the share of the source that is done once this block is
    # Null, but for malformed records: a sentence that says why and quotes no value. None where the block has none.
    problems: pl.Series | None = None
    # The record's text. Needed for malformed records; a JSON source gives it for all, each on one line.
    raw: pl.Series | None = None
    kinds: pl.DataFrame | None = None  # a `Cell` per value, under the same names, where `Source.has_kinds`
    verbatim: Verbatim | None = None
    vouched: pl.Series | None = None  # Boolean: the JSON records that `Source.sieve` cleared


class FileParts(msgspec.Struct, frozen=True):
    """An input cut so that other processes can each read a block of it alone."""

    file: File
    # In order. Each can be pickled, and is called with the file's bytes, open and seekable.
    reads: Iterator[Callable[[BinaryIO], Block]]


class Source:
    """One opened input whose header has been read. Opening it raises `DataError` if it holds no table."""

    name: str
    columns: dict[str, pl.DataType]  # under the input's own names, which must not repeat
    notes: Sequence[str] = ()  # what was passed over and should be reported: titles, footers
    is_sheet = False  # CSV and Excel: cells are text, and undeclared names get underscores
    is_json = False  # a missing key is null, not a missing column, and `Block.raw` is the whole record
    has_kinds = False
    unmet: frozenset[str] = frozenset()  # wanted columns that are null since no record read so far has such a key
    is_in_memory = False  # all of it, for the whole run, so holding on to its values costs little
    # From a plan with a JSON Schema: which of some texts may be malformed or invalid. One pass then serves for both.
    sieve: Callable[[pl.Series], pl.Series] | None = None
    # Of delimited text, so that a corrected record can be split again: the separator, and every field's name.
    fields: tuple[str, Sequence[str]] | None = None

    def blocks(self) -> Iterator[Callable[[], Block]]:
        """Cut the input, in order and cheaply. The costly part goes in the callables, which run on any thread."""
        raise NotImplementedError

    def parts(self) -> FileParts | None:
        """In place of `blocks`, where the format allows it. If a part raises `ColumnsGrew`, `find_more_columns`."""
        return None

    def find_more_columns(self) -> bool:
        """Where `columns` came from the first records only, complete them. Tells whether that added any."""
        return False


class ColumnsGrew(Exception):
    """A source met a column that it had not announced. Its `columns` are now complete: read it again."""


class Batch(msgspec.Struct, frozen=True):
    """Rows on their way to one output."""

    values: pl.DataFrame  # in the output's schema
    kinds: Mapping[str, pl.Series] = {}  # of text columns that hold JSON or Excel cells
    records: pl.Series | None = None  # the JSON text of each record that nothing changed; null for the others
    verbatim: Verbatim | None = None  # the rows as CSV; `values` then holds only those that are not exact
    failing: pl.Series | None = None  # for rejects, a list per row: the columns at fault
    lines: pl.Series | None = None  # for valid rows: where each arrived, as in `Block.lines`
    origins: pl.DataFrame | None = None  # for a destination that may refuse rows: each as a reject would show it


class Layout(msgspec.Struct, frozen=True):
    """What an output will be given."""

    schema: pl.Schema
    set_aside: bool = False  # rejected or dropped rows, which people open in spreadsheets
    sensitive: frozenset[str] = frozenset()  # columns whose values no message may repeat


class Writer(Protocol):
    """Writes one format to a binary file that it neither opens nor closes. An output with no batch is still whole."""

    def encode(self, batch: Batch) -> Any:
        """Do the work that needs no order. Called on any thread."""

    def write(self, encoded: Any) -> None:
        """Called once per batch, in order, by one thread at a time."""

    def finish(self) -> None: ...

    def abandon(self) -> None:
        """Let go of threads and temporary files; the output will be thrown away."""
