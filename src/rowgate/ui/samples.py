"""The start of a file, parsed once and kept in memory, so that a change of rule costs only the judging."""

import io
from collections.abc import Callable, Hashable, Iterator
from copy import replace
from functools import partial

import polars as pl

from rowgate.io import formats
from rowgate.io.block import MAX_RECORD_BYTES, Block, ColumnsGrew, File, Source, Wanted
from rowgate.io.places.place import Input

SAMPLE_ROWS = 100_000
_MOST_BYTES = 64 << 20  # of a sample in memory, which wide rows reach first
_BLOCK_BYTES = 4 << 20
_KEPT = 3


class Start(Source):
    """The first records of an input, with their physical lines and the malformed ones among them."""

    def __init__(self, item: Input, wanted: Wanted) -> None:
        self.wanted = wanted
        self._asked: list[tuple[pl.DataFrame, pl.Series]] = []
        head = _head_of_json_lines(item)
        read = partial(formats.read, head) if head else item.open
        source = read(replace(wanted, are_records=self._are_records, block_bytes=_BLOCK_BYTES))
        while True:
            try:
                self.parsed, is_whole = _first_blocks(source)
                break
            except ColumnsGrew:
                continue
        self.is_whole = is_whole and head is None
        self.name, self.columns, self.notes = source.name, dict(source.columns), source.notes
        self.is_sheet, self.is_json, self.has_kinds = source.is_sheet, source.is_json, source.has_kinds

    def blocks(self) -> Iterator[Callable[[], Block]]:
        return (partial(self.parsed.__getitem__, number) for number in range(len(self.parsed)))

    def serves(self, wanted: Wanted) -> bool:
        """The reader would make the same of the file. Checks have a say in that, over titles and stray quotes."""
        same = replace(wanted, are_records=self.wanted.are_records) == self.wanted
        return same and all(wanted.are_records(rows).equals(answer) for rows, answer in self._asked)

    def _are_records(self, rows: pl.DataFrame) -> pl.Series:
        answer = self.wanted.are_records(rows)
        self._asked.append((rows, answer))
        return answer


class Samples:
    def __init__(self) -> None:
        self._kept: dict[Hashable, Start] = {}

    def start_of(self, item: Input, wanted: Wanted) -> Start:
        key = item.name, item.stamp or object()
        start = self._kept.pop(key, None)
        self._kept[key] = start = start if start and start.serves(wanted) else Start(item, wanted)
        self._kept = dict(list(self._kept.items())[-_KEPT:])
        return start


def _head_of_json_lines(item: Input) -> File | None:
    """Their reader goes through all of a file for its columns, once it meets a key that the first records lack."""
    if not item.path or formats.format_of(item.path.suffix.lower()) != "jsonl":
        return None
    if item.path.stat().st_size <= _MOST_BYTES:
        return None
    with item.path.open("rb") as file:
        head = file.read(_MOST_BYTES) + file.readline(MAX_RECORD_BYTES)
    return File(item.name, item.suffix, len(head), partial(io.BytesIO, head))


def _first_blocks(source: Source) -> tuple[list[Block], bool]:
    blocks: list[Block] = []
    rows, size = SAMPLE_ROWS, 0.0
    for read in source.blocks():
        block = read()
        if len(block.lines) and (rows <= 0 or size > _MOST_BYTES):
            return blocks, False
        parts = {name: getattr(block, name) for name in ("values", "lines", "problems", "raw", "kinds")}
        # The verbatim bytes lie in a buffer that the reader uses again.
        heads = {name: part.head(rows) for name, part in parts.items() if part is not None}
        blocks.append(replace(block, verbatim=None, **heads))
        if len(block.lines) > rows:
            return blocks, False
        rows, size = rows - len(block.lines), size + block.values.estimated_size()
    return blocks, True
