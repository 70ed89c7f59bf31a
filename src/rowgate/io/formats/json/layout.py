"""Clears ordinary records in a column operation.

Records mostly share a layout. A regular expression that is made from a few of them vouches for the rest, and only
what it does not match is looked at one by one. It never refuses a record, so a sample can only change the speed.
"""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import msgspec
import polars as pl

from rowgate.io.formats.json.syntax import CODE_POINT, TooDeep, parse_shape, problem_of
from rowgate.values.stages import evaluated

CHARACTER = rf'(?:[^"\\\x00-\x1f]|\\(?:["\\/bfnrt]|u{CODE_POINT}))'
SCALARS = {
    str: f'"{CHARACTER}*"',
    int: r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?",
    bool: "true|false",
}
_GAP = r"[ \t\r\n]*"
_SAMPLE = 64
_MAX_LESSONS = 8
# Past these, the regex engine is no faster than parsing.
_MAX_CHARS = 40_000
_MAX_DEPTH = 8


class Layout(msgspec.Struct):
    """The values seen at one place in some records."""

    scalars: set[type] = set()  # int stands for any number
    items: Layout | None = None
    members: dict[str, Layout] = {}
    order: list[str] = []
    has_objects: bool = False
    seen: int = 0

    @classmethod
    def of(cls, sample: Iterable[str]) -> Layout:
        layout = cls()
        for text in sample:
            try:
                if len(text) < _MAX_CHARS and problem_of(text) is None:
                    layout._learn(parse_shape(text), 0)
            except TooDeep:
                break
        return layout

    def _learn(self, value: Any, depth: int) -> None:
        self.seen += 1
        if depth > _MAX_DEPTH:
            return
        if isinstance(value, list):
            self.items = self.items or Layout()
            for item in value[:_SAMPLE]:
                self.items._learn(item, depth + 1)
        elif isinstance(value, dict):
            self.has_objects = True
            previous = None
            for key, item in value.items():
                if key not in self.members:
                    self.members[key] = Layout()
                    self.order.insert(0 if previous is None else self.order.index(previous) + 1, key)
                self.members[key]._learn(item, depth + 1)
                previous = key
        elif value is not None:
            self.scalars.add(type(value))

    def object_of(self, values: Mapping[str, str], required: Collection[str] = ()) -> str:
        """The pattern of objects with these keys, each at most once and in one order, which rules out repeats."""
        keys = [key for key in self.order if key in values]
        # One key that is always there tells on which side the others have their commas.
        anchor = keys.index(max(required or keys, key=lambda key: self.members[key].seen)) if keys else 0
        parts = []
        for place, key in enumerate(keys):
            member = f"{literal(key)}{_GAP}:{_GAP}{values[key]}{_GAP}"
            member = f"{member},{_GAP}" if place < anchor else f",{_GAP}{member}" if place > anchor else member
            parts.append(member if place == anchor or key in required else f"(?:{member})?")
        return rf"\{{{_GAP}(?:{''.join(parts)}){'' if required else '?'}\}}"


def array_of(item: str, least: int = 0, most: int | None = None) -> str:
    """`most` is 1 or more."""
    more = f"{{{max(least - 1, 0)},{'' if most is None else most - 1}}}"
    return rf"\[{_GAP}(?:{item}{_GAP}(?:,{_GAP}{item}{_GAP}){more}){'' if least else '?'}\]"


def literal(value: str | int) -> str:
    return either(map(pl.escape_regex, sorted({json.dumps(value), json.dumps(value, ensure_ascii=False)})))


def either(options: Iterable[str]) -> str:
    return f"(?:{'|'.join(options)})"


def well_formed(layout: Layout) -> str:
    """A pattern that only well-formed values match."""
    options = ["null", *(pattern for kind, pattern in SCALARS.items() if kind in layout.scalars)]
    if layout.items:
        options.append(array_of(well_formed(layout.items)))
    if layout.has_objects:
        options.append(layout.object_of({key: well_formed(inner) for key, inner in layout.members.items()}))
    return either(options)


class Sieve:
    """Learns the layouts of one input. They only save work, so threads may learn them in any order."""

    def __init__(self, patterns_for: Callable[[Layout], list[str]]) -> None:
        """A record is cleared when it matches all the patterns for one layout. With none, nothing is."""
        self._patterns_for = patterns_for
        self._known: list[list[str]] = []
        self._lessons = 0

    def doubtful(self, texts: pl.Series) -> pl.Series:
        """The positions of the texts that are not cleared."""
        rows = pl.int_range(len(texts), dtype=pl.UInt32, eager=True)
        worth_learning = max(4 * _SAMPLE, len(texts) // 16)
        for patterns in tuple(self._known):
            left = _unmatched(texts, patterns)
            rows, texts = rows.filter(left), texts.filter(left)
        while len(texts) >= worth_learning and self._lessons < _MAX_LESSONS:
            self._lessons += 1
            patterns = self._patterns_for(Layout.of(texts.sample(_SAMPLE, seed=self._lessons)))
            if not patterns or max(map(len, patterns)) > _MAX_CHARS:
                break
            try:
                left = _unmatched(texts, patterns)
            except pl.exceptions.ComputeError:  # too large to compile
                break
            if left.sum() > 0.9 * len(texts):
                break
            self._known.append(patterns)
            rows, texts = rows.filter(left), texts.filter(left)
        return rows


def _unmatched(texts: pl.Series, patterns: list[str]) -> pl.Series:
    matches = (pl.first().str.contains(f"^{pattern}$") for pattern in patterns)
    return evaluated(texts, ~pl.all_horizontal(matches))
