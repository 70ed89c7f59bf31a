"""First come, first served: the barrier behind `unique` and `dedupe`. It needs no second pass over the rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from copy import replace
from functools import reduce
from operator import or_
from typing import Protocol

import msgspec
import numpy as np
import polars as pl

from rowgate.engine.key_index import Hashed, KeyIndex
from rowgate.engine.key_stores import HeldKeys, Numbers, TapedKeys
from rowgate.engine.plan import Plan, Value
from rowgate.engine.rows import FILE, LINE, Barrier, Rows, RunState
from rowgate.engine.scope import sentence
from rowgate.values.stages import evaluated

_LINES_A_FILE = 1 << 40
_FEW_ROWS = 300
_FIRST_HOLDER = pl.when(pl.col("key").is_first_distinct()).then(-1).otherwise(pl.first("place").over("key"))


def key_text(values: Sequence[Value], *, nulls_match: bool = False) -> pl.Expr:
    """One text per row that is equal just where the typed tuples are; null where a null part can match nothing."""
    texts = [value.text.replace("-0.0", "0.0") if value.dtype.is_float() else value.text for value in values]
    if len(texts) == 1 and not nulls_match:
        return texts[0]
    parts = [pl.concat_str(text.str.len_bytes(), pl.lit(":"), text) for text in texts]
    return pl.concat_str([part.fill_null("-") for part in parts] if nulls_match else parts)


def place_of_row() -> pl.Expr:
    """A row's file and line in one number, which `describe_place` puts in words."""
    return pl.col(FILE).cast(pl.Int64) * _LINES_A_FILE + pl.col(LINE)


def describe_place(plan: Plan, place: pl.Expr) -> pl.Expr:
    words = ["line " if plan.arrival.has_lines else "row ", (place % _LINES_A_FILE).cast(pl.String)]
    if len(plan.arrival.files) > 1:
        words += [" of ", plan.arrival.file_name(place // _LINES_A_FILE)]
    return sentence(*words)


class Key(msgspec.Struct, frozen=True):
    columns: tuple[str, ...]
    text: str  # slot: the key, or null for a row that takes no part
    # Slot that the barrier fills: the place of the row that has the key, or an earlier run's moment negated, or null.
    holder: str
    sensitive: bool
    remember: str | None = None
    values: tuple[Value, ...] = ()

    @classmethod
    def of(
        cls,
        plan: Plan,
        by: Mapping[str, Value],
        skipped: str,
        remember: str | None = None,
        *,
        nulls_match: bool = False,
    ) -> Key:
        text = pl.when(~pl.col(skipped)).then(key_text(list(by.values()), nulls_match=nulls_match))
        sensitive = any(value.sensitive for value in by.values())
        return cls(tuple(by), plan.hold(text), plan.new_slot(), sensitive, remember, tuple(by.values()))

    @property
    def is_taken(self) -> pl.Expr:
        return pl.col(self.holder).is_not_null()

    def taken_by(self, plan: Plan) -> pl.Expr:
        holder = pl.col(self.holder)
        started = (-holder).cast(pl.Datetime("us")).dt.to_string("%Y-%m-%d %H:%M:%S")
        earlier = sentence("a row that the run of ", started, " UTC published")
        return pl.when(holder < 0).then(earlier).otherwise(describe_place(plan, holder.clip(0)))


class Recall(Protocol):
    def recall(self, key: Key, frame: pl.DataFrame) -> tuple[pl.DataFrame, Numbers | None]:
        """The frame with any columns that memory needs later, and per row the moment its key was published, or 0."""


class Claims(Barrier, msgspec.Struct, frozen=True):
    """A row gets all of its keys or none, so one that loses on one key leaves its others free."""

    keeps_pace = True
    keys: tuple[Key, ...]
    is_in_memory: bool = False  # the input is

    def flow(self, blocks: Iterator[Rows], run: RunState) -> Iterator[Rows]:
        with ExitStack() as stack:
            store = HeldKeys if self.is_in_memory else TapedKeys
            indexes = [stack.enter_context(closing(KeyIndex(store()))) for _ in self.keys]
            for rows in blocks:
                yield replace(rows, frame=self._claim(rows.frame, indexes, run.memory))

    def _claim(self, frame: pl.DataFrame, indexes: Sequence[KeyIndex], memory: Recall | None) -> pl.DataFrame:
        places = frame[LINE].to_numpy()
        if frame[FILE].max():
            places = places + frame[FILE].to_numpy().astype(np.int64) * _LINES_A_FILE
        holders = np.full((len(self.keys), frame.height), -1, np.int64)
        blocks: list[Hashed] = []
        published: list[tuple[Numbers, Numbers]] = []
        for key, index, held in zip(self.keys, indexes, holders, strict=True):
            blocks.append(Hashed.of(frame[key.text]))
            index.find_holders(blocks[-1], held)
            frame, moments = memory.recall(key, frame) if memory else (frame, None)
            if moments is not None:
                held[moments > 0] = 0
                published.append((held, moments))
        contested = np.flatnonzero(reduce(or_, map(Hashed.alike, blocks)))
        self._settle(frame, contested[(holders[:, contested] < 0).any(axis=0)], places, holders)
        won = holders.max(axis=0) < 0
        for index, hashed in zip(indexes, blocks, strict=True):
            index.add(hashed, won, places)
        for held, moments in published:
            held[moments > 0] = -moments[moments > 0]
        found = (pl.Series(key.holder, held) for key, held in zip(self.keys, holders, strict=True))
        return frame.hstack([held.set(held == -1, None) for held in found])

    def _settle(self, frame: pl.DataFrame, rows: Numbers, places: Numbers, holders: Numbers) -> None:
        """Go through the rows that may share a key within the block. Each one's fate hangs on those before it."""
        if not len(rows):
            return
        if len(self.keys) == 1 and len(rows) > _FEW_ROWS:  # then only the first of each key matters
            alike = pl.DataFrame([frame[self.keys[0].text][rows].alias("key"), pl.Series("place", places[rows])])
            holders[0, rows] = evaluated(alike, _FIRST_HOLDER).to_numpy()
            return
        texts = zip(*(frame[key.text][rows].to_list() for key in self.keys), strict=True)
        taken: list[dict[str | None, int]] = [{} for _ in self.keys]
        settled = []
        for row_keys, place, before in zip(texts, places[rows].tolist(), holders[:, rows].T.tolist(), strict=True):
            now: list[int] = list(map(dict.get, taken, row_keys, before, strict=True))
            if max(now) < 0:
                for claimed, text in zip(taken, row_keys, strict=True):
                    if text is not None:
                        claimed[text] = place
            settled.append(now)
        holders.T[rows] = settled
