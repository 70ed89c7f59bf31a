"""Finds the keys and values of JSON objects with bit masks. They are known to be well-formed, so nothing is checked."""

from collections.abc import Callable
from functools import cached_property

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from rowgate.errors import DataError
from rowgate.io.block import MAX_COLUMNS
from rowgate.io.formats.csv import bits
from rowgate.io.formats.csv.bits import Bytes, Mask, Positions
from rowgate.values.buffers import cut_out, joined
from rowgate.values.cells import Cell
from rowgate.values.stages import evaluated

_QUOTE, _BACKSLASH, _COLON, _SPACE, _NULL = b'"\\: n'
# By a value's first byte. Null, and a missing key, count as text.
_KINDS = np.full(256, Cell.TEXT, np.uint8)
_KINDS[list(b"{[")], _KINDS[list(b"tf")], _KINDS[list(b"-0123456789")] = Cell.NESTED, Cell.BOOLEAN, Cell.NUMBER
_DEPTH_STEPS = np.zeros(256, np.int16)
_DEPTH_STEPS[list(b"{[")], _DEPTH_STEPS[list(b"}]")] = 1, -1
_UNESCAPED = pl.concat_str(pl.lit('"'), pl.first(), pl.lit('"')).str.json_decode(pl.String)


class TooManyKeys(DataError):
    def __init__(self, name: str = "the input") -> None:
        super().__init__(
            f"{name}: the records have more than {MAX_COLUMNS:,} different keys, which is the limit on columns; "
            "put keys that are data inside a nested object"
        )


class Values(msgspec.Struct, frozen=True):
    """One in each record. A string is decoded, and anything else keeps its JSON text, so no digit is lost."""

    text: pl.Series  # null where the value is, or where there is none
    kinds: pl.Series

    @classmethod
    def none(cls, count: int) -> Values:
        return cls(pl.Series(dtype=pl.String).clear(count), pl.Series(np.full(count, Cell.TEXT, np.uint8)))

    @property
    def are_objects(self) -> pl.Series:
        return (self.kinds == int(Cell.NESTED)) & self.text.str.starts_with("{")

    def where(self, chosen: pl.Series, otherwise: Values) -> Values:
        if chosen.all():
            return self
        return Values(self.text.zip_with(chosen, otherwise.text), self.kinds.zip_with(chosen, otherwise.kinds))


def members(texts: pl.Series, needed: Callable[[str], bool]) -> dict[str, Values | None]:
    """Every key in first-seen order and, where needed, its values. A text that is no object has no key."""
    is_object = texts.str.starts_with("{").fill_null(False)
    if not is_object.any():
        return {}
    found = _Members(joined(texts if is_object.all() else texts.zip_with(is_object, pl.Series(["{}"]))), len(texts))
    return {key: found.values(own) if needed(key) else None for key, own in found.by_key().items()}


class _Members:
    """Those of objects that stand end to end, numbered in order."""

    def __init__(self, data: bytes, objects: int) -> None:
        self._text = text = np.frombuffer(data, np.uint8)
        quotes = bits.where(text, _QUOTE)
        escapes = _escapes(text) if _BACKSLASH in data else np.empty(0, np.int64)
        if len(escapes):
            quotes &= ~bits.spans(text, escapes + 1, escapes + 2)
        marks = _top_marks(data, ~bits.between(quotes), objects)
        signs = text.take(marks)
        colons = np.flatnonzero(signs == _COLON)
        self._key_spans = marks.take(colons - 1) + 1, marks.take(colons)
        self._sizes = (np.diff(np.flatnonzero(signs == ord("}")), prepend=-1) - 1) // 2  # of each object, in members
        starts, firsts = _past_spaces(text, self._key_spans[1] + 1, 1)
        ends = _past_spaces(text, marks.take(colons + 1) - 1, -1)[0] + 1
        is_quoted = firsts == _QUOTE
        self._values = cut_out(text, starts + is_quoted, ends - is_quoted)
        self._firsts, self._has_escapes = firsts, np.zeros(len(colons), np.bool_)
        # One in a key marks the value before it, which does no harm.
        self._has_escapes[starts.searchsorted(escapes) - 1] = True
        self._has_escapes &= is_quoted

    def by_key(self) -> dict[str, Positions]:
        """The members that have each key."""
        if not len(self._values):
            return {}
        spelt, width = cut_out(self._text, *self._key_spans), int(self._sizes[0])
        if (self._sizes == width).all() and spelt[width:].equals(spelt[:-width]):  # as most programs write them
            return {key: np.arange(place, len(spelt), width) for place, key in enumerate(_decoded(spelt[:width]))}
        spellings = spelt.unique(maintain_order=True)
        keys = _decoded(spellings)
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        spelling_of = spelt.cast(pl.Enum(spellings)).to_physical().to_numpy()
        codes = np.array([numbers[key] for key in keys], np.uint16).take(spelling_of)
        groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        return dict(zip(numbers, groups, strict=True))

    def values(self, own: Positions) -> Values:
        """Of members that no object has two of."""
        firsts = self._firsts.take(own)
        if len(own) < len(self._sizes):
            places = self._objects.take(own)
            own, firsts = _spread(own, places, len(self._sizes), 0), _spread(firsts, places, len(self._sizes), _NULL)
        is_null = firsts == _NULL
        index = pl.Series(own.astype(np.uint32))
        text = self._values[index.set(pl.Series(is_null), None) if is_null.any() else index]
        if len(escaped := np.flatnonzero(self._has_escapes.take(own) & ~is_null)):
            text.scatter(escaped, evaluated(text[escaped], _UNESCAPED))
        return Values(text, pl.Series(_KINDS.take(firsts)))

    @cached_property
    def _objects(self) -> Positions:
        """The one that each member is in."""
        return np.repeat(np.arange(len(self._sizes)), self._sizes)


def _spread[T: np.integer](some: NDArray[T], places: Positions, count: int, filler: int) -> NDArray[T]:
    whole = np.full(count, filler, some.dtype)
    whole[places] = some
    return whole


def _decoded(spellings: pl.Series) -> list[str]:
    keys: list[str] = msgspec.json.decode(b"[%b]" % joined(spellings, ","))
    if len(set(keys)) > MAX_COLUMNS:
        raise TooManyKeys
    return keys


def _escapes(text: Bytes) -> Positions:
    """The backslashes that start an escape: in a run of them, every other one."""
    at = bits.positions(bits.where(text, _BACKSLASH))
    run_starts = np.maximum.accumulate(np.where(np.diff(at, prepend=-2) > 1, at, 0))
    starting: Positions = at[(at - run_starts) % 2 == 0]
    return starting


def _top_marks(data: bytes, outside_strings: Mask, objects: int) -> Positions:
    """The objects' own braces, colons and commas."""
    text = np.frombuffer(data, np.uint8)
    brackets = bits.where(text, ord("{"), np.greater_equal)  # outside strings, only braces are so high
    if b"[" in data:
        brackets |= bits.where(text, ord("[")) | bits.where(text, ord("]"))
    brackets &= outside_strings
    marks = bits.positions(brackets | ((bits.where(text, _COLON) | bits.where(text, ord(","))) & outside_strings))
    if bits.count(brackets) == 2 * objects:
        return marks
    steps = _DEPTH_STEPS.take(text.take(marks))
    top: Positions = marks[steps.cumsum(dtype=np.int16) + (steps < 0) == 1]
    return top


def _past_spaces(text: Bytes, at: Positions, step: int) -> tuple[Positions, Bytes]:
    """From each position, the nearest in one direction that holds no space, and its byte."""
    found = text.take(at)
    if (is_space := found <= _SPACE).any():
        at = at + step * is_space  # a single space is the rule
        found = text.take(at)
        if len(left := np.flatnonzero(found <= _SPACE)):
            spaces = bits.where(text, _SPACE, np.less_equal)
            beyond = bits.positions((bits.after if step > 0 else bits.before)(spaces) & ~spaces)
            at[left] = beyond[beyond.searchsorted(at[left]) - (step < 0)]
            found[left] = text[at[left]]
    return at, found
