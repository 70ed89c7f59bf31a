import errno
import os
import random
import threading

import pytest

from rowgate.io.places.direct import DirectFile

PIECES = [random.Random(size).randbytes(size) for size in (0, 5, 8187, 1, 8192, 30_000, 700, 700)]


@pytest.fixture(autouse=True)
def small_stretches(monkeypatch):
    monkeypatch.setattr("rowgate.io.places.direct._STRETCH", 8192)


def written(path):
    with DirectFile(path) as file:
        file.write(b"head")
        file.writelines(map(memoryview, PIECES))
        file.sync()
    return path.read_bytes()


def test_pieces_of_any_size_arrive_in_order(tmp_path):
    assert written(tmp_path / "out") == b"head" + b"".join(PIECES)


def test_a_short_write_loses_nothing(tmp_path, monkeypatch):
    pwrite = os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda file, data, offset: pwrite(file, data[:1000], offset))
    assert written(tmp_path / "out") == b"head" + b"".join(PIECES)


def test_a_file_system_may_insist_on_its_cache(tmp_path, monkeypatch):
    def refusing(path, flags):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "open", refusing)
    assert written(tmp_path / "out") == b"head" + b"".join(PIECES)


@pytest.mark.parametrize("failing", [0, 4 * 8192])
def test_a_failure_in_the_background_is_not_lost(tmp_path, monkeypatch, failing):
    def pwrite(file, data, offset):
        if offset == failing:
            raise OSError(errno.EIO, "Input/output error")
        return len(data)

    monkeypatch.setattr(os, "pwrite", pwrite)
    with pytest.raises(OSError, match="Input/output"):
        written(tmp_path / "out")


def test_a_failure_of_an_early_flush_is_not_lost(tmp_path, monkeypatch):
    failures = [OSError(errno.EIO, "Input/output error")]

    def fsync(file):
        if failures and threading.current_thread() is not threading.main_thread():
            raise failures.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr("rowgate.io.places.direct._STRETCHES_A_FLUSH", 2)
    with pytest.raises(OSError, match="Input/output"):
        written(tmp_path / "out")
