"""Cuts JSON Lines into records."""

import codecs
import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

import numpy as np
import polars as pl

from rowgate.io.block import MAX_RECORD_BYTES, Block, File, FileParts, Wanted
from rowgate.io.formats.csv import bits
from rowgate.io.formats.json.pieces import as_text, ends_lines_in_cr, pieces
from rowgate.io.formats.json.source import SPACE, Cut, JsonSource, too_long
from rowgate.io.formats.text_ranges import keeps_offsets, lines_at
from rowgate.values.stages import evaluated

_ALL_ARE_BARE = (pl.first().str.starts_with("{") & pl.first().str.ends_with("}")).all()


class LinesSource(JsonSource):
    def __init__(self, file: File, wanted: Wanted) -> None:
        self._file, self._encoding = file, wanted.read.encoding
        super().__init__(file.name, wanted, partial(_cut_lines, file, self._encoding))

    def parts(self) -> FileParts | None:
        is_as_stored = keeps_offsets(self._encoding) and not ends_lines_in_cr(self._file, self._encoding)
        return FileParts(self._file, self._ranges()) if is_as_stored else None

    def _ranges(self) -> Iterator[Callable[[BinaryIO], Block]]:
        alone = copy.copy(self)
        alone._is_complete = True  # whoever reads a part must not search the whole file for columns
        with self._file.open() as stored:
            start = len(codecs.BOM_UTF8) * (stored.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8)
        for data, line, _ in _runs(self._file, self._encoding, self._block_bytes):
            yield partial(alone._block_at, start, len(data) - 1, line)
            start += len(data) - 1

    def _block_at(self, start: int, size: int, line: int, stored: BinaryIO) -> Block:
        records = partial(_records, b"\n" + lines_at(stored, start, size), line, self.name, self._encoding)
        return self._block(Cut(records, 0.0), dict.fromkeys(self.columns))


def _cut_lines(file: File, encoding: str, size: int) -> Iterator[Cut]:
    for data, line, progress in _runs(file, encoding, size):
        yield Cut(partial(_records, data, line, file.name, encoding), progress, b"\r" in data)


def _runs(file: File, encoding: str, size: int) -> Iterator[tuple[bytes, int, float]]:
    """Whole lines after a line feed that is not the file's, the number of the first, and the progress."""
    held, line = b"", 1
    for piece, progress in pieces(file, encoding, size):
        if end := piece.rfind(b"\n") + 1:
            data = b"".join((b"\n", held, memoryview(piece)[:end]))
            yield data, line, progress
            held, line = piece[end:], line + bits.count(bits.where(np.frombuffer(data, np.uint8), bits.LF)) - 1
        else:
            held += piece
        if len(held) > MAX_RECORD_BYTES + len("\r"):
            raise too_long(file.name, line)
    if held:
        yield b"\n" + held, line, 1.0


def _records(data: bytes, line: int, name: str, encoding: str) -> tuple[pl.Series, pl.Series]:
    """The lines that are not blank. `data` starts with a line feed, or Polars might take it for a packed file."""
    try:
        texts = pl.read_lines(data).to_series().slice(1)
    except pl.exceptions.PolarsError:
        as_text([data], [line - 1], name, encoding)
        raise
    if evaluated(texts, _ALL_ARE_BARE).item():
        return texts, pl.int_range(line, line + len(texts), eager=True)
    texts = texts.str.strip_chars(SPACE)
    filled = texts != ""
    return texts.filter(filled), filled.arg_true().cast(pl.Int64) + line
