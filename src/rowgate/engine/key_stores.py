"""Where the keys of a run are kept in full, by their numbers, to confirm what their hashes suggest."""

import mmap
import tempfile
from typing import BinaryIO, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rowgate.values.buffers import joined, mask_of
from rowgate.values.stages import evaluated

Numbers = NDArray[np.int64]

_SIZES = pl.first().str.len_bytes().fill_null(0)
_TAPE_IN_MEMORY = 8 << 20


class KeyStore(Protocol):
    def add(self, keys: pl.Series, holders: Numbers) -> None: ...

    def holders(self, keys: pl.Series, numbers: Numbers) -> Numbers:
        """For each key: the holder stored under the number beside it, or -1 if another key is stored there."""

    def close(self) -> None: ...


class HeldKeys:
    """For an input that is in memory anyway, whose texts the keys share."""

    def __init__(self) -> None:
        self._held = pl.DataFrame(schema={"key": pl.String, "holder": pl.Int64})

    def add(self, keys: pl.Series, holders: Numbers) -> None:
        self._held.vstack(pl.DataFrame({"key": keys, "holder": holders}), in_place=True)

    def holders(self, keys: pl.Series, numbers: Numbers) -> Numbers:
        return np.where(mask_of(self._held["key"][numbers] == keys), self._held["holder"][numbers].to_numpy(), -1)

    def close(self) -> None:
        """Nothing is open."""


class TapedKeys:
    def __init__(self) -> None:
        self._text = _Tape()
        self._notes = _Tape()  # per key, where its text ends and who holds it
        self._notes.append(bytes(16))

    def add(self, keys: pl.Series, holders: Numbers) -> None:
        notes = np.empty((len(keys), 2), np.int64)
        notes[:, 0], notes[:, 1] = evaluated(keys, _SIZES).to_numpy(), holders
        notes[0, 0] += self._text.size
        np.cumsum(notes[:, 0], out=notes[:, 0])
        self._text.append(joined(keys))
        self._notes.append(notes.data.cast("B"))

    def holders(self, keys: pl.Series, numbers: Numbers) -> Numbers:
        notes = np.frombuffer(self._notes.view(), np.int64).reshape(-1, 2)
        starts, ends = notes[numbers, 0], notes[numbers + 1, 0]
        fitting = np.flatnonzero(keys.str.len_bytes().to_numpy() == ends - starts)
        starts, sizes = starts[fitting], (ends - starts)[fitting]
        text = np.frombuffer(joined(keys[fitting]), np.uint8)
        stops = np.cumsum(sizes)
        places = np.repeat(starts + sizes - stops, sizes) + np.arange(len(text))
        differences = np.flatnonzero(np.frombuffer(self._text.view(), np.uint8)[places] != text)
        found = np.full(len(keys), -1, np.int64)
        found[fitting] = notes[numbers[fitting] + 1, 1]
        found[fitting[stops.searchsorted(differences, side="right")]] = -1
        return found

    def close(self) -> None:
        self._text.close()
        self._notes.close()


class _Tape:
    """Bytes that are only added to, and move to a nameless file once they are many."""

    def __init__(self) -> None:
        self._held = bytearray()
        self._file: BinaryIO | None = None
        self.size = 0

    def append(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        if self._file is None and self.size > _TAPE_IN_MEMORY:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
            self._file.write(self._held)
            self._held = bytearray()
        if self._file is None:
            self._held += data
        else:
            self._file.write(data)

    def view(self) -> bytearray | mmap.mmap:
        """Mapped afresh each time, so that the pages it touches do not stay in this process's memory."""
        if self._file is None:
            return self._held
        self._file.flush()
        return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)

    def close(self) -> None:
        if self._file:
            self._file.close()
