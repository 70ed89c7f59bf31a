"""A series' memory, for NumPy and for files. What stands in the place of a null means nothing."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy import nanoarrow

_MANY = 20_000


def _array(series: pl.Series) -> Any:
    (array,) = nanoarrow.c_array_stream(series.rechunk())
    return array


def mask_of(marks: pl.Series) -> NDArray[np.bool_]:
    """A copy, in which null is false. Polars would take five times as long, and hold the interpreter's lock."""
    marks = marks.fill_null(False) if marks.null_count() else marks
    if len(marks) < _MANY:
        return marks.to_numpy(writable=True)
    array = _array(marks)
    unpacked = np.unpackbits(np.frombuffer(array.view().buffer(1), np.uint8), bitorder="little")
    return unpacked[array.offset : array.offset + array.length].view(np.bool_)


def joined(texts: pl.Series, between: str = "") -> bytes:
    whole: bytes = texts.str.join(between).cast(pl.Binary).item()
    return whole


def views_of(texts: pl.Series) -> NDArray[np.uint64]:
    """Two words a text. Arrow keeps up to 12 bytes there with their length, so equal views of those are equal texts."""
    array = _array(texts)
    assert array.schema.format == "vu"
    words = np.frombuffer(array.view().buffer(1), np.uint64).reshape(-1, 2)
    return words[array.offset : array.offset + array.length]


def bytes_of(rows: pl.Series, width: int) -> NDArray[np.uint8]:
    """Of arrays of `width` bytes, end to end."""
    array = _array(rows)
    start = array.child(0).offset + array.offset * width
    return np.frombuffer(array.child(0).view().buffer(1), np.uint8)[start : start + array.length * width]


def cut_out(text: NDArray[np.uint8], starts: NDArray[np.int64], ends: NDArray[np.int64]) -> pl.Series:
    """Ranges of UTF-8 that are in order and split no character. To Arrow, the gaps between them are texts too."""
    edges = np.zeros(2 * len(starts) + 1, np.int64)
    edges[1::2], edges[2::2] = starts, ends
    array = nanoarrow.c_array_from_buffers(
        nanoarrow.large_string(), len(edges) - 1, [None, edges, text], validation_level="none"
    )
    return pl.Series(array).gather_every(2, 1)
