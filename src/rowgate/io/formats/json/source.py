"""Makes blocks of JSON records, whether they were cut from lines, from an array or from a stream."""

import threading
from collections.abc import Callable, Iterator
from copy import replace
from functools import partial

import msgspec
import polars as pl

from rowgate.errors import DataError
from rowgate.io.block import MAX_RECORD_BYTES, Block, ColumnsGrew, Source, Wanted
from rowgate.io.formats.json.cells import Header, Spread
from rowgate.io.formats.json.layout import Sieve, well_formed
from rowgate.io.formats.json.members import TooManyKeys
from rowgate.io.formats.json.syntax import MAX_DEPTH, TooDeep, problem_of

SPACE = " \t\r\n"
# Records with few keys each, out of very many, would make a block of mostly nulls that outgrows memory.
_MAX_CELLS = 2_000_000
_BLOCK_SHARE = 2 / 3  # spreading records takes more memory than splitting lines does


class Cut(msgspec.Struct, frozen=True):
    """A stretch of an input that holds whole records."""

    records: Callable[[], tuple[pl.Series, pl.Series]]  # their texts, with no outer space, and their lines
    progress: float
    may_hold_breaks: bool = True  # within a record


def too_long(name: str, line: int) -> DataError:
    return DataError(
        f"{name}, line {line}: the record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB; "
        "if it is a document that holds the records, give their path in read.records"
    )


def too_deep(name: str, line: int) -> DataError:
    return DataError(f"{name}, line {line}: the record nests deeper than the limit of {MAX_DEPTH} levels; flatten it")


class JsonSource(Source):
    is_json = True
    has_kinds = True

    def __init__(self, name: str, wanted: Wanted, cut: Callable[[int], Iterator[Cut]]) -> None:
        """`cut` goes through the input from its start, about so many bytes at a time."""
        self.name = name
        self._wanted, self._cut = wanted, cut
        self._sieve = Sieve(lambda layout: [well_formed(layout)])
        share = 1 if wanted.whole_records else _BLOCK_SHARE
        self._usual_bytes = self._block_bytes = max(int(wanted.block_bytes * share), 1)
        self._scanning = threading.Lock()
        self._is_complete = False
        self.columns = dict.fromkeys(wanted.columns, pl.String())
        if not wanted.whole_records:
            self._find_columns(whole_input=False)

    def blocks(self) -> Iterator[Callable[[], Block]]:
        columns = dict.fromkeys(self.columns)
        return (partial(self._block, cut, columns) for cut in self._cut(self._block_bytes))

    def _find_columns(self, whole_input: bool) -> None:
        header, records = Header(self._wanted.columns), 0
        try:
            for cut in self._cut(self._usual_bytes):
                sound = self._check(cut)[1]
                header.add(Spread(sound, self._wanted.columns))
                records = max(records, len(sound))
                if records and cut.progress < 1 and not whole_input:
                    break
        except TooManyKeys:
            raise TooManyKeys(self.name) from None
        self.columns = dict.fromkeys(header.names(), pl.String())
        self.unmet = header.unmet if records else frozenset()
        if (cells := records * len(self.columns)) > _MAX_CELLS:
            self._block_bytes = max(self._usual_bytes * _MAX_CELLS // cells, 1)

    def _block(self, cut: Cut, columns: dict[str, None]) -> Block:
        block, sound = self._check(cut)
        whole = self._wanted.whole_records
        try:
            if whole and not columns:
                values = kinds = pl.DataFrame(height=len(sound))
            else:
                spread = Spread(sound, self._wanted.columns, () if whole else columns)
                if not whole and any(key not in columns and key not in spread.used_up for key in spread.keys):
                    self.find_more_columns()
                    raise ColumnsGrew
                values, kinds = spread.frames(columns)
        except TooManyKeys:
            raise TooManyKeys(self.name) from None
        return replace(block, values=values, kinds=kinds)

    def find_more_columns(self) -> bool:
        with self._scanning:
            known = len(self.columns)
            if not (self._is_complete or self._wanted.whole_records):
                self._find_columns(whole_input=True)
                self._is_complete = True
            return len(self.columns) > known

    def _check(self, cut: Cut) -> tuple[Block, pl.Series]:
        """A cut's block, still without values, and its texts with null for the malformed ones."""
        texts, lines = cut.records()
        if len(long := lines.filter(texts.str.len_bytes() > MAX_RECORD_BYTES)):
            raise too_long(self.name, long[0])
        problems = pl.repeat(None, len(texts), dtype=pl.String, eager=True)
        if self._wanted.columns:
            problems = problems.zip_with(texts.str.starts_with("{"), pl.Series(["the record is not a JSON object"]))
        vouched = None
        if self.sieve:
            rows = self.sieve(texts)
            vouched = pl.repeat(True, len(texts), eager=True).scatter(rows, False)
            rows = rows.gather(self._sieve.doubtful(texts.gather(rows)))
        else:
            rows = self._sieve.doubtful(texts)
        found: list[str | None] = []
        try:
            found.extend(map(problem_of, texts.gather(rows).to_list()))
        except TooDeep:
            raise too_deep(self.name, lines[rows[len(found)]]) from None
        flaws = pl.Series(found, dtype=pl.String)
        problems.scatter(rows.filter(flaws.is_not_null()), flaws.drop_nulls())
        # In a well-formed record a line break can only be space between values.
        if cut.may_hold_breaks and (broken := texts.str.contains(r"[\r\n]") & problems.is_null()).any():
            texts = texts.str.replace_all(r"[\r\n][ \t\r\n]*", "").zip_with(broken, texts)
        block = Block(pl.DataFrame(), lines, cut.progress, raw=texts, vouched=vouched)
        if problems.null_count() == len(problems):
            return block, texts
        return replace(block, problems=problems), texts.zip_with(problems.is_null(), problems.clear(1))
