"""A local file whose bulk goes straight to disk, beside the work on later rows.

An output is on disk before it is published. The way there through the system's cache costs four times as much.
"""

import errno
import io
import mmap
import os
from collections import deque
from collections.abc import Buffer, Iterable
from pathlib import Path
lazy from concurrent.futures import Future, ThreadPoolExecutor

_STRETCH = 4 << 20
_MOST_UNDER_WAY = 5  # blocks finish in bursts
_STRETCHES_A_FLUSH = 6
_PAST_THE_CACHE = getattr(os, "O_DIRECT", 0)


class DirectFile(io.RawIOBase):
    """Written from start to end. Bytes gather in one stretch of memory while others are on their way to disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: ThreadPoolExecutor | None = None
        self._under_way: deque[Future[mmap.mmap]] = deque()
        self._flushes: list[Future[None]] = []
        self._filling, self._sent = _new_stretch(), 0
        self._file = io.FileIO(path, "xb")

    def fileno(self) -> int:
        return self._file.fileno()

    def writable(self) -> bool:
        return True

    def write(self, data: Buffer, /) -> int:
        view = left = memoryview(data).cast("B")
        while len(left) > (room := _STRETCH - self._filling.tell()):
            self._filling.write(left[:room])
            left = left[room:]
            self._send()
        self._filling.write(left)
        return len(view)

    def writelines(self, pieces: Iterable[Buffer], /) -> None:
        for piece in pieces:
            try:
                self._filling.write(piece)
            except ValueError:  # it does not fit
                self.write(piece)

    def _send(self) -> None:
        self._writer = self._writer or ThreadPoolExecutor(2, thread_name_prefix="rowgate-disk")
        self._under_way.append(self._writer.submit(self._put_on_disk, self._filling, self._sent))
        self._sent += 1
        # The disk has a cache too, and little should be left for the end.
        if self._sent % _STRETCHES_A_FLUSH == 0 and (not self._flushes or self._flushes[-1].done()):
            self._flushes.append(self._writer.submit(os.fsync, self._file))
        if self._under_way[0].done() or len(self._under_way) > _MOST_UNDER_WAY:
            self._filling = self._under_way[0].result()  # a failure stays first in line, so `sync` meets it too
            self._under_way.popleft()
        else:
            self._filling = _new_stretch()

    def _put_on_disk(self, stretch: mmap.mmap, number: int) -> mmap.mmap:
        try:
            with io.FileIO(os.open(self._path, os.O_WRONLY | _PAST_THE_CACHE), "w") as direct:
                _put(direct, stretch, number)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EACCES):  # the file system or the file's mode may not allow it
                raise
            _put(self._file, stretch, number)
        stretch.seek(0)
        return stretch

    def sync(self) -> None:
        """Only this makes the file whole."""
        for sent in self._under_way:
            sent.result()
        for flush in self._flushes:  # the system reports a failed one only once
            flush.result()
        _put(self._file, self._filling, self._sent)
        os.fsync(self._file)

    def close(self) -> None:
        if self._writer:
            self._writer.shutdown(cancel_futures=True)
        if hasattr(self, "_file"):  # absent if it could not be opened
            self._file.close()
        super().close()


def _new_stretch() -> mmap.mmap:
    """Unlike other memory, a mapping is aligned as a direct write needs."""
    return mmap.mmap(-1, _STRETCH, mmap.MAP_PRIVATE)


def _put(file: io.FileIO, stretch: mmap.mmap, number: int) -> None:
    left, offset = memoryview(stretch)[: stretch.tell()], number * _STRETCH
    while left:
        written = os.pwrite(file.fileno(), left, offset)
        left, offset = left[written:], offset + written
