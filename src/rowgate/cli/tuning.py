"""Settings for a process that is rowgate's alone. The Python API leaves its caller's process as it is."""

import ctypes
import gc
import mmap
import os
import sys
from importlib import import_module

from rowgate.io.panics import hide_panics

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = 1, -1, -3, -8
_PIECE, _PIECES = 24 << 20, 8  # each too small for a mapping of its own, and all too small to be given back
_WHILE_LOADING = {
    "OPENBLAS_NUM_THREADS": "1",  # threads for linear algebra would spin while we start up
    "_RJEM_MALLOC_CONF": "narenas:1,dirty_decay_ms:5000,oversize_threshold:0",  # what is freed, the next block uses
}
# Others may count on what their imports do on the side. Ours pass too, or those marked lazy would not be.
_LAZY = sys.stdlib_module_names | {"polars", "sqlglot", "msgspec", "confluent_kafka"}


def _may_wait(importer: str | None, imported: str, names: tuple[str, ...] | None) -> bool:
    # A module that loaded late would take the place of the function that has its name, such as polars.repeat.
    is_namesake = imported.rpartition(".")[2] in (names or ())
    package = (importer or "").partition(".")[0]
    return package == "rowgate" or (package in _LAZY and not is_namesake)


def defer_imports() -> None:
    """A run uses a small part of these packages, and loading the rest would be a fifth of a small one."""
    sys.set_lazy_imports_filter(_may_wait)
    sys.set_lazy_imports("all")


def tune_process(*, for_stream: bool = False) -> None:
    hide_panics()
    if for_stream:
        # A loop over messages keeps the interpreter's lock until it is asked for, and judging asks often.
        sys.setswitchinterval(0.0003)
    # Imports make many objects and no garbage.
    gc.set_threshold(200_000)
    if sys.platform == "linux":
        _tune_heap(ctypes.CDLL(None), for_stream)
    # Both read these as they load. A user's job, in a process of its own, should not inherit them.
    ours = {name: value for name, value in _WHILE_LOADING.items() if name not in os.environ}
    os.environ.update(ours)
    import_module("numpy")
    import_module("polars").thread_pool_size()  # its compiled part loads on first use
    for name in ours:
        del os.environ[name]


def _tune_heap(libc: ctypes.CDLL, for_stream: bool) -> None:
    """Blocks come and go at one size. By default glibc gives each one's pages back, and fresh pages are dear."""
    if not hasattr(libc, "mallopt"):
        return
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
    if for_stream:  # a broker's client allocates for each message, and its threads would queue for one heap
        libc.mallopt(_M_MXFAST, 0)  # or each large allocation first merges all the small ones that were freed
        return
    libc.mallopt(_M_ARENA_MAX, 1)
    # Stretch the heap, which costs nothing until it is used, and ask for huge pages there.
    libc.malloc.restype = ctypes.c_void_p
    for piece in filter(None, [libc.malloc(_PIECE) for _ in range(_PIECES)]):
        libc.madvise(ctypes.c_void_p(piece & -mmap.PAGESIZE), _PIECE + mmap.PAGESIZE, mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(piece))
