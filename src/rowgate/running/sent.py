"""Keeps rows that an API has from earlier tries out of the rejects, from where they would be sent a second time."""

from collections.abc import Sequence
from copy import replace
from typing import Any

import polars as pl

from rowgate.io.block import Batch
from rowgate.io.places.place import Sink


class WithoutTaken(Sink):
    def __init__(self, sink: Sink, positions: Sequence[int], spared: list[pl.DataFrame]) -> None:
        self._sink, self._spared = sink, spared
        self._positions = pl.Series(positions, dtype=pl.Int64).cast(pl.String).implode()
        self.marks_cells = sink.marks_cells

    def encode(self, batch: Batch) -> Any:
        is_taken = batch.values["_id"].str.split(":").list.last().is_in(self._positions)
        failing = None if batch.failing is None else batch.failing.filter(~is_taken)
        rest = replace(batch, values=batch.values.filter(~is_taken), failing=failing)
        return self._sink.encode(rest), batch.values.select("_id", "_file", "_line").filter(is_taken)

    def write(self, encoded: Any) -> None:
        self._sink.write(encoded[0])
        self._spared.append(encoded[1])
