"""Spreads well-formed JSON records into columns, by the names and paths that a contract declares."""

from collections.abc import Container, Iterable, Mapping
from itertools import chain

import polars as pl

from rowgate.io.block import MAX_COLUMNS
from rowgate.io.formats.json.members import TooManyKeys, Values, members
from rowgate.io.names import fold

Declared = Mapping[str, tuple[str, ...]]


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

    def find(self, path: str) -> list[tuple[str, bool, Values]]:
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
            values = self.cells[key]
            self._opened[key] = _Objects(values.text.set(~values.are_objects, None), below)
        return self._opened[key]


class Spread:
    """A block's records by column."""

    def __init__(self, texts: pl.Series, declared: Declared, others: Container[str] | None = ()) -> None:
        """Every key is named, but values are read only for declared columns and `others` (None: all)."""
        self._none = Values.none(len(texts))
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

    def _take(self, objects: _Objects, column: str, spellings: tuple[str, ...]) -> Values:
        roots = [key for spelling in spellings for key in objects.roots(spelling)]
        for key in roots:
            self.takers.setdefault(key, []).append(column)
        found = self._none
        for key, is_whole, values in chain.from_iterable(map(objects.find, spellings)):
            takes = found.text.is_null()
            if is_whole:
                if key in roots:  # `dept` from `dept.name` does not mean the object where the name is missing
                    takes &= ~values.are_objects
                self.takers.setdefault(key, []).append(column)
                self._cells[key] = self._none.where(takes, self._cells[key])
            found = values.where(takes, found)
        return found

    def _is_used_up(self, key: str, objects: _Objects) -> bool:
        return self._cells[key] is not objects.cells[key] and not self._cells[key].text.count()

    def frames(self, columns: Iterable[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The values and kinds of these columns."""
        cells = {name: self._cells.get(name, self._none) for name in columns}
        if not cells:
            return pl.DataFrame(height=len(self._none.text)), pl.DataFrame(height=len(self._none.text))
        texts = pl.DataFrame({name: values.text for name, values in cells.items()})
        return texts, pl.DataFrame({name: values.kinds for name, values in cells.items()})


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

    @property
    def unmet(self) -> frozenset[str]:
        return frozenset(self._declared.keys() - self._places)

    def names(self) -> list[str]:
        return [name for name in self._places | dict.fromkeys(self._declared) if name in self._kept]


def expand(records: pl.Series, declared: Declared | None = None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The values and kinds of well-formed records, with the columns that a source would announce for them."""
    header, spread = Header(declared or {}), Spread(records, declared or {}, others=None)
    header.add(spread)
    return spread.frames(header.names())
