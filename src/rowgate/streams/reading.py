"""Files, tables and pipes as records, each with an id that says where it stood."""

import os
import select
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, suppress
from copy import replace
from itertools import repeat
from pathlib import Path

import polars as pl

from rowgate.engine.arrival import arrive
from rowgate.errors import DataError, legible
from rowgate.io import formats, places
from rowgate.io.block import Block, ColumnsGrew, File, Source, Wanted
from rowgate.io.formats.json.pieces import ends_lines_in_cr
from rowgate.io.formats.json.source import SPACE
from rowgate.io.formats.json.writer import built_records
from rowgate.io.places.local import stamp
from rowgate.io.places.location import Location
from rowgate.io.places.place import Input
from rowgate.io.reading import Read
from rowgate.jsonschema import load_judge
from rowgate.ledger.home import short_digest
from rowgate.running.opening import wanted_by
from rowgate.streams.failover import FIRST_COLUMN
from rowgate.streams.order import Order
from rowgate.streams.records import Records

Spelling = Callable[[Block], pl.Series]
_PIECE = 1 << 20


def mark_of(path: Path) -> str:
    return f"{legible(path.name)}@{short_digest(*map(str, stamp(path)))[:12]}"


def json_lines(descriptor: int, name: str, mark: str) -> Iterator[Records | None]:
    """JSON lines as they come, and None while none does."""
    held: list[bytes] = []
    line, is_open = 1, True
    while is_open:
        if not select.select([descriptor], [], [], 0.01)[0]:
            yield None
            continue
        held.append(os.read(descriptor, _PIECE))
        is_open = bool(held[-1])
        if b"\n" in held[-1] or not is_open:
            texts = b"".join(held).split(b"\n")
            held = [texts.pop()] if is_open else []
            numbers = pl.int_range(line, line + len(texts), eager=True)
            line += len(texts)
            records = Records.of(name, f"{mark}:" + numbers.cast(pl.String), numbers, texts)
            sizes = map(len, map(bytes.strip, texts, repeat(SPACE.encode()), strict=False))
            yield records.where(pl.Series(list(sizes), dtype=pl.Int64) > 0)


def records_in(location: Location, mark: str, order: Order) -> Generator[Records | None]:
    path, read = location.path, order.contract.terms.read
    with ExitStack() as stack:
        if not (location.scheme or read.records) and (not path.is_file() or _is_plain_lines(path, read)):
            yield from json_lines(stack.enter_context(path.open("rb")).fileno(), legible(path), mark)
            return
        for number, item in enumerate(places.inputs(location, stack)):
            yield from _rows(item, f"{mark}/{number}" if number else mark, order)


def _is_plain_lines(path: Path, read: Read) -> bool:
    if (read.format or formats.format_of(path.suffix.lower())) != "jsonl" or read.encoding != Read().encoding:
        return False
    return not ends_lines_in_cr(File(legible(path), ".jsonl", None, lambda: path.open("rb")), read.encoding)


def _rows(item: Input, mark: str, order: Order) -> Iterator[Records]:
    """Any other format, each row as a JSON record."""
    terms, folder = order.contract.terms, order.contract.origin.folder
    wanted = replace(wanted_by(terms, folder), block_bytes=_PIECE, whole_records=True)
    source = item.open(wanted)
    position = 1
    for block, as_records in _blocks(source, lambda: _spelling(source, wanted, order)):
        texts = block.raw if source.is_json else as_records(block)
        assert texts is not None
        if block.problems is not None and block.raw is not None:
            texts = block.raw.zip_with(block.problems.is_not_null(), texts)
        positions = pl.int_range(position, position + len(texts), eager=True)
        lines = positions if item.suffix == ".json" or terms.read.records else block.lines  # these may share a line
        position += len(texts)
        values = texts.cast(pl.Binary)
        if terms.read.encoding != Read().encoding:  # as a message would have come
            values = pl.Series(
                [text.encode(terms.read.encoding, "backslashreplace") for text in texts], dtype=pl.Binary
            )
        yield Records.of(legible(item.name), f"{mark}:" + lines.cast(pl.String), lines, values, problems=block.problems)


def _blocks(source: Source, spelling: Callable[[], Spelling]) -> Iterator[tuple[Block, Spelling]]:
    """Each row once, even where a late column makes the source start again."""
    given = 0
    while True:
        as_records, seen = spelling(), 0
        with suppress(ColumnsGrew):
            for read in source.blocks():
                block = read()
                skipped, seen = max(given - seen, 0), seen + len(block.lines)
                if seen > given:
                    parts = {name: getattr(block, name) for name in ("values", "lines", "problems", "raw", "kinds")}
                    given = seen
                    yield (
                        replace(block, **{n: part[skipped:] for n, part in parts.items() if part is not None}),
                        as_records,
                    )
            return


def _spelling(source: Source, wanted: Wanted, order: Order) -> Spelling:
    terms, names = order.contract.terms, {}
    if not source.is_json and FIRST_COLUMN not in source.columns:
        arrival = arrive([source], wanted, terms.extra)
        pairs = zip(arrival.columns, arrival.addresses[0], strict=True)
        names = {at[0]: column.name for column, at in pairs if at and not column.is_declared}
    schema = None if FIRST_COLUMN in source.columns else terms.json_schema
    judge = schema and load_judge(schema, order.contract.origin.folder)

    def renamed(frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([column.alias(names.get(column.name, column.name)) for column in frame])

    def as_records(block: Block) -> pl.Series:
        values, kinds = renamed(block.values), None if block.kinds is None else renamed(block.kinds)
        if judge:
            return judge.records_of(values, kinds, source.is_sheet, terms.read)
        return built_records(values, {} if kinds is None else kinds.to_dict())

    return as_records


class Portions:
    """Hands out what a reader gives, in parts of any size."""

    def __init__(self, parts: Iterator[Records | None]) -> None:
        self._parts, self.has_ended = parts, False
        self.left: Records | None = None

    def take(self, most: int) -> Records | None:
        try:
            part = self.left or next(self._parts)
        except StopIteration:
            self.has_ended = True
            return None
        except OSError as error:
            raise DataError(f"{error.filename or 'the source'}: {error.strerror or error}") from error
        self.left = part and replace(part, frame=part.frame.slice(most))
        return replace(part, frame=part.frame.head(most)) if part else None
