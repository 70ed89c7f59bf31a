"""Cutting inputs into parts that any executor can read alone, with rowgate's own readers."""

import io
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from copy import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pyspark.sql import DataFrame

from rowgate.errors import SurroundingsError
from rowgate.io.block import Block, File, Source
from rowgate.io.places.local import stamp
from rowgate.spark.session import Cluster

type Read = Callable[[], Block]
_NONCE = bytes(12)  # each key is used once


class Parts(msgspec.Struct):
    """The inputs of one plan."""

    rows: DataFrame  # a row per part, in order: its number, and its data if that is in Spark
    inputs: dict[int, int]  # which input each part is of
    read: Callable[[dict[str, Any]], Block]  # from such a row
    heights: dict[int, int] | None = None  # None until the records have been counted


def parts_of_files(sources: Sequence[Source], cluster: Cluster) -> Parts:
    cut = [(number, read) for number, source in enumerate(sources) for read in _cut(source, cluster)]
    rows = cluster.session.range(0, len(cut), 1, cluster.tasks_for(len(cut))).toDF("part")
    inputs = {part: number for part, (number, _) in enumerate(cut)}
    return Parts(rows, inputs, partial(_read, [read for _, read in cut]))


def _read(reads: Sequence[Read], row: dict[str, Any]) -> Block:
    part: int = row["part"]
    return reads[part]()


class _Stored(msgspec.Struct, frozen=True):
    """A file that is read once for each pass, and so must stay as it is."""

    path: Path
    stamp: list[int]

    @classmethod
    def behind(cls, file: File) -> _Stored | None:
        """None unless it opens as a named file's own bytes."""
        with file.open() as stream:
            raw = getattr(stream, "raw", None)
        if not (isinstance(raw, io.FileIO) and isinstance(raw.name, str) and os.path.isfile(raw.name)):
            return None
        return cls(path := Path(raw.name).resolve(), stamp(path))

    def read(self, part: Callable[[BinaryIO], Block]) -> Block:
        try:
            with self.path.open("rb") as file:
                try:
                    return part(file)
                finally:  # a change would also explain a part that cannot be read
                    if stamp(self.path) != self.stamp:
                        raise SurroundingsError(f"{self.path} changed while it was read; run again once it is complete")
        except OSError as error:
            raise SurroundingsError(
                f"an executor cannot read {self.path}: {error.strerror}; all must see it under that path"
            ) from None


def _cut(source: Source, cluster: Cluster) -> Iterator[Read]:
    if (parts := source.parts()) and (stored := _Stored.behind(parts.file)):
        return (partial(stored.read, part) for part in parts.reads)
    return _handed_over(source, cluster.folder)


def _handed_over(source: Source, folder: Path) -> Iterator[Read]:
    """What can only be read from its start, or only with the driver's credentials, is read there.

    It may have come encrypted, and a killed run leaves its folder behind. So the keys travel only with the tasks.
    """
    for read in source.blocks():
        path, key = folder / f"in-{os.urandom(8).hex()}", AESGCM.generate_key(256)
        path.write_bytes(AESGCM(key).encrypt(_NONCE, pickle.dumps(replace(read(), verbatim=None)), None))
        yield partial(_Stored(path, stamp(path)).read, partial(_taken_over, key))


def _taken_over(key: bytes, file: BinaryIO) -> Block:
    block: Block = pickle.loads(AESGCM(key).decrypt(_NONCE, file.read(), None))
    return block
