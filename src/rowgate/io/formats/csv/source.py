"""A delimited file as a source of blocks."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from copy import replace
from functools import partial
from typing import BinaryIO

import polars as pl

from rowgate.io.block import Block, ColumnsGrew, File, FileParts, Source, Wanted
from rowgate.io.formats.csv.cutting import Chunk, Cutter, bare_row
from rowgate.io.formats.csv.decoding import placing_faults
from rowgate.io.formats.csv.opening import open_table
from rowgate.io.formats.csv.parsing import Parser
from rowgate.io.formats.text_ranges import keeps_offsets, lines_at

_PREVIEW_BYTES = 1 << 16
# The engine pays for each column of each block, so wider tables get larger blocks.
_NARROW_COLUMNS = 50
_MOST_GROWTH = 1.5


class DelimitedText(Source):
    is_sheet = True

    def __init__(self, file: File, wanted: Wanted) -> None:
        self.name = file.name
        self._file, self._wanted = file, wanted
        self._opening = open_table(file, wanted)
        self._header = self._opening.header
        self._parser = Parser(self._opening.dialect, self._header, wanted)
        self.notes = self._header.notes
        self.fields = self._opening.dialect.separator.decode(), self._header.names
        self._block_bytes = int(
            wanted.block_bytes * min(max(len(self._header.names) / _NARROW_COLUMNS, 1), _MOST_GROWTH)
        )
        self._growing = threading.Lock()
        self._is_complete = not self._header.unnamed
        self._announce(set())
        if self._header.unnamed:
            with closing(self._cutter().chunks(_PREVIEW_BYTES)) as chunks:
                first = next(chunks, None)
            self._announce(self._filled(self._parse(first)) if first else set())

    def blocks(self) -> Iterator[Callable[[], Block]]:
        kept = self._kept
        return (partial(self._block, chunk, kept) for chunk in self._chunks())

    def parts(self) -> FileParts | None:
        return FileParts(self._file, self._ranges()) if keeps_offsets(self._wanted.read.encoding) else None

    def _ranges(self) -> Iterator[Callable[[BinaryIO], Block]]:
        alone = copy.copy(self)
        alone._is_complete = True  # whoever reads a part must not search the whole file for columns
        start, lead = self._opening.offset, len(bare_row(self._parser.splitter))
        for chunk in self._chunks():
            size = len(chunk.data) - lead
            yield partial(alone._block_at, start, size, chunk.first_line)
            start += size

    def _block_at(self, start: int, size: int, line: int, stored: BinaryIO) -> Block:
        return self._block(Chunk.of(bare_row(self._parser.splitter) + lines_at(stored, start, size), line), self._kept)

    def _chunks(self) -> Iterator[Chunk]:
        cutter = self._cutter()
        yield from cutter.chunks(self._block_bytes)
        self.notes = (*self._header.notes, *cutter.notes)

    def _cutter(self) -> Cutter:
        return Cutter(self._file, self._wanted.read, self._opening, self._parser.splitter)

    def _announce(self, filled: set[int]) -> None:
        self._kept = self._header.kept(filled)
        self.columns = {name: pl.String() for name in self._kept.values()}

    def _parse(self, chunk: Chunk) -> Block:
        with placing_faults(chunk.data, chunk.first_line, self.name, self._wanted.read.encoding):
            return self._parser.parse(chunk)

    def _filled(self, block: Block) -> set[int]:
        """The unnamed columns that hold a value."""
        return {at for at in self._header.unnamed if block.values.to_series(at).null_count() < block.values.height}

    def _block(self, chunk: Chunk, kept: dict[int, str]) -> Block:
        block = self._parse(chunk)
        if self._filled(block) - kept.keys():
            self.find_more_columns()
            raise ColumnsGrew
        if len(kept) < block.values.width:
            block = replace(block, values=block.values[:, list(kept)], verbatim=None)
        block.values.columns = list(kept.values())
        return block

    def find_more_columns(self) -> bool:
        with self._growing:
            if self._is_complete:
                return False
            known, filled = len(self.columns), set[int]()
            with closing(self._cutter().chunks(self._block_bytes)) as chunks:
                for chunk in chunks:
                    filled |= self._filled(self._parse(chunk))
                    if filled == self._header.unnamed:
                        break
            self._announce(filled)
            self._is_complete = True
            return len(self.columns) > known
