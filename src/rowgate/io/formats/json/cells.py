"""Spreads well-formed JSON records into columns. Values stay JSON text until the last step, so no digit is lost."""

from collections.abc import Callable, Container, Iterable, Mapping
from functools import lru_cache, partial
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

import msgspec
import polars as pl

from rowgate.errors import DataError
from rowgate.io.block import MAX_COLUMNS
from rowgate.io.names import fold
from rowgate.values.buffers import joined
from rowgate.values.cells import Cell
from rowgate.values.stages import byte_at

Declared = Mapping[str, tuple[str, ...]]

_members_of = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
# Few enough records at a time that their Python objects stay in the processor's cache.
_AT_ONCE = 2048
_FEW_KEYS = 300


class TooManyKeys(DataError):
    def __init__(self, name: str = "the input") -> None:
        super().__init__(
            f"{name}: the records have more than {MAX_COLUMNS:,} different keys, which is the limit on columns; "
            "put keys that are data inside a nested object"
        )


def members(texts: pl.Series, needed: Callable[[str], bool]) -> dict[str, pl.Series | None]:
    """Every key in first-seen order and, where needed, its value's JSON text in each record (null where absent)."""
    objects = texts.zip_with(texts.str.starts_with("{").fill_null(False), pl.Series(["{}"]))
    parts: dict[str, list[bytes] | None] = {}
    for done in range(0, len(objects), _AT_ONCE):
        some = objects.slice(done, _AT_ONCE)
        if (values_of := _with_known_keys(some, tuple(parts))) is None:
            records = list(map(_members_of, some.to_list()))
            for key in dict.fromkeys(chain.from_iterable(records)):
                if key not in parts:
                    parts[key] = ([b"\n" * (done - 1)] if done else []) if needed(key) else None
            if len(parts) > MAX_COLUMNS:
                raise TooManyKeys
            values_of = partial(_from_dicts, records)
        for key, column in parts.items():
            if column is not None:
                column.append(b"\n".join(values_of(key)))
    return {key: None if column is None else _column(column) for key, column in parts.items()}


def _from_dicts(records: list[dict[str, msgspec.Raw]], key: str) -> Iterable[Any]:
    return map(dict.get, records, repeat(key), repeat(b""), strict=False)


def _with_known_keys(objects: pl.Series, keys: tuple[str, ...]) -> Callable[[str], Iterable[Any]] | None:
    """Gives each key's values, unless there is another key. It builds no dict, and so takes half the time."""
    if not 0 < len(keys) <= _FEW_KEYS:
        return None
    try:
        decode, getters = _decoder_for(keys)
        records = decode(joined(objects, "\n"))
    except msgspec.ValidationError, ValueError:  # the second, for a key that msgspec cannot give a field
        return None
    return lambda key: map(getters[key], records)


@lru_cache(maxsize=64)
def _decoder_for(keys: tuple[str, ...]) -> tuple[Callable[[bytes], list[Any]], dict[str, attrgetter[Any]]]:
    names = {f"key{place}": key for place, key in enumerate(keys)}
    fields = [(name, msgspec.Raw, b"") for name in names]
    record = msgspec.defstruct("Record", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(record).decode_lines, {key: attrgetter(name) for name, key in names.items()}


def _column(parts: list[bytes]) -> pl.Series:
    cells = pl.read_lines(b"\n".join([b"", *parts, b""])).to_series().slice(1).rechunk()
    return cells.set(cells == "", None)


def _nulls(count: int) -> pl.Series:
    return pl.repeat(None, count, dtype=pl.String, eager=True)


def _named(found: Iterable[str], name: str) -> list[str]:
    """The keys that go by a name, the exact spelling first."""
    folded = fold(name)
    return sorted((key for key in found if fold(key) == folded), key=lambda key: (key != name, key))


def _splits(path: str) -> list[tuple[str, str]]:
    """Each way to read a path as a key and a path below it, the longest key first."""
    return [(path[:at], path[at + 1 :]) for at in reversed(range(len(path))) if path[at] == "."]


class _Objects:
    """The objects at one place in a block's records. Nested ones are opened when a path leads into them."""

    def __init__(self, texts: pl.Series, paths: Iterable[str], others: Container[str] | None = ()) -> None:
        self._paths = list(paths)
        heads = {fold(head) for path in self._paths for head in (path, *(head for head, _ in _splits(path)))}
        found = members(texts, lambda key: others is None or key in others or fold(key) in heads)
        self.keys = list(found)
        self.cells = {key: column for key, column in found.items() if column is not None}
        self._by_fold: dict[str, list[str]] = {}
        for key in self.cells:
            self._by_fold.setdefault(fold(key), []).append(key)
        self._opened: dict[str, _Objects] = {}

    def find(self, path: str) -> list[tuple[str, bool, pl.Series]]:
        """Where a path may lead, best first: the key here, whether it is the whole path, and the values."""
        found = [(key, True, self.cells[key]) for key in self._keys(path)]
        for head, rest in _splits(path):
            for key in self._keys(head):
                found += [(key, False, values) for _, _, values in self._open(key).find(rest)]
        return found

    def roots(self, path: str) -> list[str]:
        return [key for head, _ in _splits(path) for key in self._keys(head)]

    def _keys(self, name: str) -> list[str]:
        return _named(self._by_fold.get(fold(name), ()), name)

    def _open(self, key: str) -> _Objects:
        if key not in self._opened:
            below = [rest for path in self._paths for head, rest in _splits(path) if fold(head) == fold(key)]
            self._opened[key] = _Objects(self.cells[key], below)
        return self._opened[key]


class Spread:
    """A block's records by column, each value as JSON text."""

    def __init__(self, texts: pl.Series, declared: Declared, others: Container[str] | None = ()) -> None:
        """Every key is named, but values are read only for declared columns and `others` (None: all)."""
        self._height = len(texts)
        # A table must not lose the records that are no objects.
        if not declared and (bare := ~texts.str.starts_with("{").fill_null(True)).any():
            texts = ('{"value":' + texts + "}").zip_with(bare, texts)
        objects = _Objects(texts, chain.from_iterable(declared.values()), others)
        self.keys = objects.keys
        self.takers: dict[str, list[str]] = {}  # the declared columns that look at each key
        self._cells = dict(objects.cells)
        taken = {column: self._take(objects, column, spellings) for column, spellings in declared.items()}
        # A key that lost to another spelling in some record is not dropped: it stays as a column of its own.
        self.used_up = {key for key in self.takers if self._is_used_up(key, objects)} | declared.keys()
        self._cells |= taken

    def _take(self, objects: _Objects, column: str, spellings: tuple[str, ...]) -> pl.Series:
        roots = [key for spelling in spellings for key in objects.roots(spelling)]
        for key in roots:
            self.takers.setdefault(key, []).append(column)
        found = _nulls(self._height)
        for key, is_whole, values in chain.from_iterable(map(objects.find, spellings)):
            takes = found.is_null() & (values != "null").fill_null(False)
            if is_whole:
                if key in roots:  # `dept` from `dept.name` does not mean the object where the name is missing
                    takes &= ~values.str.starts_with("{").fill_null(False)
                self.takers.setdefault(key, []).append(column)
                self._cells[key] = _nulls(1).zip_with(takes | values.eq_missing("null"), self._cells[key])
            found = values.zip_with(takes, found)
        return found

    def _is_used_up(self, key: str, objects: _Objects) -> bool:
        return self._cells[key] is not objects.cells[key] and self._cells[key].null_count() == self._height

    def frames(self, columns: Iterable[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The values and kinds of these columns."""
        names = list(columns)
        if not names:
            return pl.DataFrame(height=self._height), pl.DataFrame(height=self._height)
        absent = _nulls(self._height)
        texts = pl.DataFrame({str(place): self._cells.get(name, absent) for place, name in enumerate(names)})
        escaped = texts.select_seq(pl.all().str.join("").str.contains("\\", literal=True)).row(0)
        values = texts.select_seq(_value(place, has_escapes) for place, has_escapes in enumerate(escaped))
        kinds = texts.select_seq(_KIND)
        values.columns = kinds.columns = names
        return values, kinds


@lru_cache(maxsize=1024)
def _value(place: int, has_escapes: bool) -> pl.Expr:
    text = pl.col(str(place))
    is_text = text.str.starts_with('"')
    plain = pl.when(is_text).then(text).str.json_decode(pl.String) if has_escapes else text.str.strip_chars('"')
    return pl.when(is_text).then(plain).when(text != "null").then(text)


# A value's first byte tells its kind. Null, and a missing key, count as text.
_KINDS = (
    dict.fromkeys(b"{[", Cell.NESTED) | dict.fromkeys(b"tf", Cell.BOOLEAN) | dict.fromkeys(b"-0123456789", Cell.NUMBER)
)
_BY_FIRST_BYTE = pl.lit(pl.Series([int(_KINDS.get(byte, Cell.TEXT)) for byte in range(256)], dtype=pl.UInt8))
_KIND = _BY_FIRST_BYTE.gather(byte_at(pl.all(), 0)).name.keep()


class Header:
    """Gathers the columns of an input from its blocks, the same wherever their edges fall."""

    def __init__(self, declared: Declared) -> None:
        self._declared = declared
        self._places: dict[str, None] = {}
        self._kept = set(declared)

    def add(self, spread: Spread) -> None:
        for key in spread.keys:
            self._places |= dict.fromkeys((key, *spread.takers.get(key, ())))
        self._kept.update(key for key in spread.keys if key not in spread.used_up)
        if len(self._kept) > MAX_COLUMNS:
            raise TooManyKeys

    def names(self) -> list[str]:
        return [name for name in self._places | dict.fromkeys(self._declared) if name in self._kept]


def expand(records: pl.Series, declared: Declared | None = None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The values and kinds of well-formed records, with the columns that a source would announce for them."""
    header, spread = Header(declared or {}), Spread(records, declared or {}, others=None)
    header.add(spread)
    return spread.frames(header.names())
