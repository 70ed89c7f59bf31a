"""One run's use of remembered keys: it looks its keys up, and notes those of the rows that stay valid."""

import copy
import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from rowgate.engine.claims import Key
from rowgate.engine.plan import Plan
from rowgate.engine.route import Router
from rowgate.engine.rows import POSITION, Barrier, Rows, RunState
from rowgate.io.names import fold
from rowgate.io.places.local import sync_folder
from rowgate.io.spill import Spill
from rowgate.ledger import segments
from rowgate.ledger.home import Home
from rowgate.ledger.keys import Keys, secret_of
from rowgate.ledger.segments import Numbers, Segment
from rowgate.ledger.turns import Turn
from rowgate.running.request import Request
from rowgate.settings import duration
from rowgate.values.cells import BARE_IN_JSON
from rowgate.values.spelling import as_text

_KEYS_AT_ONCE = segments.MOST_KEYS * 7 // 16  # so that two such files can still be merged


def filed_as(key: Key) -> str:
    return "\n".join(sorted(map(fold, key.columns)))


def lasting_text(names: Sequence[str], columns: Sequence[pl.Series]) -> pl.Series:
    """A key's text that is the same in any order of columns, at any decimal scale and under any version of Polars."""
    texts = []
    for number in sorted(range(len(names)), key=lambda number: (fold(names[number]), names[number])):
        value, dtype = pl.nth(number), columns[number].dtype
        text = _float_text(value.cast(pl.Float64)) if dtype.is_float() else as_text(value, dtype)
        if isinstance(dtype, pl.Decimal) and dtype.scale:
            text = text.str.strip_chars_end("0").str.strip_suffix(".")
        texts.append(pl.concat_str(text.str.len_bytes(), pl.lit(":"), text).fill_null("-"))
    frame = pl.DataFrame([column.alias(str(number)) for number, column in enumerate(columns)])
    return frame.select(pl.concat_str(texts)).to_series()


def _float_text(value: pl.Expr) -> pl.Expr:
    """A whole one is its integer, since pandas makes floats of a day's ids if one is missing."""
    whole = pl.when(value == value.floor()).then(value).cast(pl.Int64, strict=False)
    return pl.coalesce(whole.cast(pl.String), "f" + value.reinterpret(dtype=pl.Int64).cast(pl.String))


def with_json_types(texts: pl.Series, frame: pl.DataFrame, kinds: Sequence[pl.Expr]) -> pl.Series:
    """Keys' texts that tell the number 1 from the string "1". `kinds`: for each of the key's values that has one."""
    marks = [kind.is_in(BARE_IN_JSON).cast(pl.UInt8) for kind in kinds]
    return frame.select(pl.concat_str(pl.lit(texts), pl.lit("/"), *marks)).to_series()


class _Noted(msgspec.Struct):
    """The keys of one set of columns that this run may publish."""

    key: Key
    since: int  # older keys have expired for every step that uses these columns
    rows: Spill = msgspec.field(default_factory=Spill)  # the halves of each digest, and the row's position
    lost: list[pl.Series] = []  # the first halves of keys that were rejected past a job


class Memory:
    def __init__(self, home: Home, contract: str, moment: int, turn: Turn, request: Request) -> None:
        self.keys, self.secret = Keys(home, contract), secret_of(home)
        # In a replay: files with the keys that the first run published.
        self.also: Callable[[Key, Plan], list[Path]] | None = None
        self._moment, self._turn, self._looks_back = moment, turn, request.as_of is not None
        record_ids = request.record_ids
        self._record_ids = None if record_ids is None else np.append(np.asarray(record_ids).astype(np.int64), 0)
        self._paths: dict[str, list[Path]] = {}  # by a key's slot
        self._met: dict[str, Key] = {}
        self._noted: dict[str, _Noted] = {}
        self._staged: list[Segment] | None = None
        self._is_filed = False
        if not turn.memories:
            self.keys.sweep()
        turn.memories.append(self)

    @property
    def remembered(self) -> list[str]:
        return list(self._noted)

    def watch(self, router: Router, *, is_first: bool, notes: bool) -> Router:
        """The router for one leg, made to note the keys of its valid rows if `notes`."""
        if is_first:
            self.forget()
        self._plan, self._paths, self._met = router.plan, {}, {}
        watched = copy.copy(router)
        watched.stages = [*router.stages, *([_Noting(self, router, list(self._noted.values()))] if notes else ())]
        return watched

    def recall(self, key: Key, frame: pl.DataFrame) -> tuple[pl.DataFrame, Numbers | None]:
        if not (key.values and (key.remember or self.also)):
            return frame, None
        taking_part = frame[key.text].is_not_null()
        rows = np.flatnonzero(taking_part.to_numpy())
        texts = lasting_text(key.columns, [frame[value.slot].filter(taking_part) for value in key.values])
        digests = segments.digests(texts, self.secret)
        moments, records = segments.search(self._paths_of(key), digests)
        kinds = [pl.when(v.expr.is_not_null()).then(v.kind).otherwise(0) for v in key.values if v.kind is not None]
        if kinds and not key.remember:  # some outputs keep JSON's types, and others only the text
            typed = segments.digests(with_json_types(texts, frame.filter(taking_part), kinds), self.secret)
            moments = np.maximum(moments, segments.search(self._paths_of(key), typed)[0])
        taken = moments >= max(self._since(key), 1)
        if self._looks_back:
            taken &= moments < self._moment
        if self._record_ids is not None:
            taken &= (records == 0) | (records != self._ids_at(frame[POSITION].to_numpy()[rows]))
        found = np.zeros((3, frame.height), np.int64)
        found[0, rows[taken]], found[1:, rows] = moments[taken], digests
        if key.remember:
            self._met[key.holder] = key
            frame = frame.hstack([pl.Series(f"{key.holder}_high", found[1]), pl.Series(f"{key.holder}_low", found[2])])
        return frame, found[0]

    def note(self, frame: pl.DataFrame, valid: str) -> None:
        for slot, key in list(self._met.items()):
            if filed_as(key) not in self._noted:
                self._noted[filed_as(key)] = _Noted(key, self._since(key))
            noted = self._noted[filed_as(key)]
            noted.since = min(noted.since, self._since(key))
            own = frame.select(high=f"{slot}_high", low=f"{slot}_low", position=POSITION)
            noted.rows.append(own.filter(frame[valid] & frame[key.text].is_not_null()))

    def stage(self, refused: Sequence[int] = ()) -> list[Segment]:
        """Write the noted keys, but for those at the refused positions. They count once the journal files them."""
        if self._staged is None or refused:
            self._unstage()
            self._staged = []
            for name, noted in self._noted.items():
                for keys in self._columns(noted, refused):
                    self._staged += filter(None, [segments.write(self.keys.folder, name, keys)])
            sync_folder(self.keys.folder)
        return self._staged

    def hand_over(self) -> None:
        """From here on the staged files are the journal's."""
        self._is_filed = True

    def tidy(self) -> None:
        for name, noted in self._noted.items():
            self.keys.tidy(name, noted.since)

    def forget(self) -> None:
        self._unstage()
        for noted in self._noted.values():
            noted.rows.close()
        self._noted = {}

    def close(self) -> None:
        self._turn.memories.remove(self)
        self.forget()

    def _unstage(self) -> None:
        for segment in () if self._is_filed else self._staged or ():
            (self.keys.folder / segment.name).unlink(missing_ok=True)
        self._staged = None

    def _since(self, key: Key) -> int:
        if key.remember in (None, "forever"):
            return 0
        return self._moment - duration(str(key.remember)) // dt.timedelta(microseconds=1)

    def _ids_at(self, positions: Numbers) -> Numbers:
        """Rows past a job have no record."""
        assert self._record_ids is not None
        ids: Numbers = self._record_ids.take(positions - 1, mode="clip")
        return ids

    def _paths_of(self, key: Key) -> list[Path]:
        if key.holder not in self._paths:
            paths = self.also(key, self._plan) if self.also else []
            if key.remember:
                open_runs = [other for other in self._turn.memories if other is not self and not other._is_filed]
                staged = [segment for other in open_runs for segment in other.stage() if segment.key == filed_as(key)]
                paths += self.keys.paths(filed_as(key), self._since(key))
                paths += [self.keys.folder / segment.name for segment in staged]
            self._paths[key.holder] = paths
        return self._paths[key.holder]

    def _columns(self, noted: _Noted, refused: Sequence[int]) -> Iterator[Numbers]:
        lost = pl.concat([pl.Series(dtype=pl.Int64), *noted.lost]).implode()
        is_kept = ~(pl.col("high").is_in(lost) | pl.col(POSITION).is_in(pl.Series(refused, dtype=pl.Int64).implode()))
        held: list[pl.DataFrame] = []
        for number, part in enumerate(noted.rows, 1):
            held.append(part.filter(is_kept))
            if number == len(noted.rows) or sum(map(len, held)) + len(part) > _KEYS_AT_ONCE:
                high, low, positions = (column.to_numpy() for column in pl.concat(held))
                records = [] if self._record_ids is None else [self._ids_at(positions)]
                held = []
                yield np.stack([high, low, np.full(len(high), self._moment), *records])


class _Noting(Barrier, msgspec.Struct, frozen=True):
    memory: Memory
    router: Router
    before_job: list[_Noted]

    def flow(self, blocks: Iterator[Rows], run: RunState) -> Iterator[Rows]:
        for rows in blocks:
            self.memory.note(rows.frame, self.router.valid)
            for noted in self.before_job:
                self._strike(noted, rows.frame)
            yield rows

    def _strike(self, noted: _Noted, frame: pl.DataFrame) -> None:
        """Past a job a row is known only by its values, so a reject frees the key that it still carries."""
        arrived, names = self.router.plan.arrived, noted.key.columns
        if all(name in arrived for name in names):
            columns = [frame[arrived[name].slot].filter(frame[self.router.rejected]) for name in names]
            digests = segments.digests(lasting_text(names, columns), self.memory.secret)
            noted.lost.append(pl.Series(digests[segments.HIGH]))
