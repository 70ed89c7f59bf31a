"""Fuzz the reader of delimited text: `python fuzz/records.py SECONDS [SEED]`.

Each input is read in blocks of two sizes, and again a record at a time by the splitter alone. The readings must agree,
account for every line, and offer as verbatim only what the writer would print.
"""

import io
import random
import sys
import time
from copy import replace
from itertools import zip_longest
from unittest.mock import patch

import polars as pl

from rowgate.errors import DataError
from rowgate.io.block import MAX_RECORD_BYTES, Batch, ColumnsGrew, File, Layout, Wanted
from rowgate.io.formats import csv
from rowgate.io.formats.csv.opening import open_table
from rowgate.io.formats.csv.parsing import REPEATED_HEADER, SWALLOWED
from rowgate.io.formats.csv.splitting import LineTooLong, Splitter
from rowgate.io.header import is_blank, tidy
from rowgate.io.reading import Read

PLAIN = ["1", "22", "x", "Graz", "Köln", "", "a b", "x^", "東京", "y" * 70]
AWKWARD = [",", ";", '"', '""', "\n", "\r\n", "\r", " ", "\t", "\xa0", "\u3000", "o\u0308", "\u212b", "\ufeff", "\\"]
AWKWARD += ["'", "\0", "\x1f", "\n1,2\n", "\n1\n", "\n1;x;2\n", "\u1100\u1161", "\U0001d15e", "😀"]
DAMAGE = [*(piece.encode() for piece in AWKWARD), b',"', b'",', b'"\n', b'\n"', b"\n\n", b"\na,b\n", b" " * 70]


def starts_with_digit(rows):
    return rows.to_series().str.contains(r"^\d").fill_null(False)


def write_table(rng, rows, separator, read):
    """Spell rows the way one of many programs would."""
    ending, padding = rng.choice(["\n", "\n", "\r\n", "\r"]), rng.choice(["", "", "", " ", "   "])
    always = rng.random() < 0.2

    def spell(cell):
        if read.escape:
            for mark in filter(None, (read.escape, separator, read.quote, "\n")):
                cell = cell.replace(mark, read.escape + mark)
        elif read.quote and (always or any(mark in cell for mark in (separator, read.quote, "\r", "\n"))):
            cell = read.quote + cell.replace(read.quote, read.quote * 2) + read.quote
        return cell

    lines = [separator.join(rows[0]), *((separator + padding).join(map(spell, row)) for row in rows[1:])]
    return (ending.join(lines) + ending * rng.choice([0, 1, 1, 3])).encode()


def make_input(rng):
    """A table in some dialect, with some damage below its header."""
    separator = rng.choice(",,,,;\t| ")
    read = Read(
        separator=separator,
        quote=rng.choice(['"'] * 8 + ["'", ""]),
        escape=rng.choice([None] * 7 + ["\\"]),
        trim=rng.random() < 0.8,
        multiline=rng.random() < 0.2,
        skip_footer=rng.choice([0] * 8 + [1, 3]),
    )
    names = ["a", "b", "c", rng.choice(["d", ""])][: rng.randint(1, 4)]
    awkwardness = rng.choice([0, 0.05, 0.3, 0.7])
    awkward = rng.sample(AWKWARD, rng.choice([1, 3, len(AWKWARD)]))

    def cell():
        return "".join(rng.choice(awkward if rng.random() < awkwardness else PLAIN) for _ in range(rng.randint(1, 3)))

    rows = [[cell() for _ in names] for _ in range(rng.choice([1, 3, 8, 20, 20, 150]))]
    data = bytearray(write_table(rng, [names, *rows], separator, read))
    body = len(separator.join(names)) + 2
    for _ in range(rng.choice([0, 0, 1, 2, 8])):
        at = rng.randint(body, max(len(data), body))
        piece = rng.choice(DAMAGE) if rng.random() < 0.97 else rng.randbytes(1)
        data[at : at + rng.choice([0, 0, 1, 5])] = piece * rng.choice([0, 1, 1, 1])
    if rng.random() < 0.9:
        data = data.decode(errors="ignore").encode()
    return bytes(data), Wanted(read, {"a": ("a",)}, are_records=starts_with_digit)


def as_file(data):
    return File("in.csv", ".csv", len(data), lambda: io.BytesIO(data))


def read_blocks(source):
    try:
        return [parse() for parse in source.blocks()]
    except ColumnsGrew:
        return [parse() for parse in source.blocks()]


def written(batch):
    out = io.BytesIO()
    writer = csv.write(out, Layout(batch.values.schema))
    writer.write(writer.encode(batch))
    writer.finish()
    return out.getvalue()


def read_fast(data, wanted):
    """(line, values, problem, raw) for each record."""
    source = csv.read(as_file(data), wanted)
    records = []
    for block in read_blocks(source):
        assert block.values.schema == pl.Schema(source.columns)
        assert (block.problems is None) == (block.raw is None)
        nothing = pl.Series(dtype=pl.String).clear(block.values.height)
        problems, raw = (nothing, nothing) if block.problems is None else (block.problems, block.raw)
        records += zip(block.lines, block.values.rows(), problems, raw, strict=True)
        if block.verbatim:
            good = problems.is_null().to_numpy()
            rows, values = block.verbatim, block.values.filter(good)
            verbatim = replace(rows, starts=rows.starts[good], ends=rows.ends[good], is_exact=rows.is_exact[good])
            respelt = values.filter(~verbatim.is_exact)
            assert written(Batch(respelt, verbatim=verbatim)) == written(Batch(values))
    return records


def read_carefully(data, wanted):
    """The same, with no blocks, masks or Polars. Each turn of the loop accounts for the lines that it passes."""
    read = wanted.read
    opening = open_table(as_file(data), wanted)
    header, dialect = opening.header, opening.dialect
    width, named = len(header.names), header.kept()

    def are_records(rows):
        return [(tidy(cells[0], read.trim) or " ")[0].isdecimal() for cells in rows]

    def drop_last_blanks():
        while lines and not lines[-1].strip(b" \t\r\n" + dialect.separator):
            lines.pop()

    lines = data[opening.offset :].splitlines(keepends=True)
    if read.skip_footer or width == 1:
        drop_last_blanks()
        del lines[max(len(lines) - read.skip_footer, 0) :]
        drop_last_blanks()
    data = b"".join(lines)
    data += b"" if data.endswith((b"\r", b"\n")) or not data else b"\n"

    splitter = Splitter(dialect, width, are_records)
    records, start, line = [], 0, opening.line
    while start < len(data):
        end, cells, problem, _ = splitter.record(data, start)
        assert end > start
        text = data[start:end]
        span = text.splitlines()
        values = [tidy(cell, read.trim) for cell in cells]
        enclosed = [*filter(None, map(splitter.cells_alone, dialect.enclosed(text)))] if cells else []
        if cells and all(is_name(cells[at], name, at, len(named)) for at, name in named.items()):
            problem = REPEATED_HEADER
        if problem:
            records.append((line, None, problem, text.rstrip(b"\r\n").decode()))
        elif any(are_records(enclosed)) and not read.multiline:
            problem = SWALLOWED.format(line, line + len(span) - 1)
            records += [(line + at, None, problem, part.decode()) for at, part in enumerate(span) if part.strip()]
        elif cells and (width == 1 or not is_blank(cells)):
            records.append((line, values, None, None))
        start, line = end, line + len(span)
    assert line == opening.line + len(lines)
    kept = header.kept({at for _, values, _, _ in records for at, value in enumerate(values or ()) if value})
    return [(line, tuple(values and values[at] for at in kept), *rest) for line, values, *rest in records]


def is_name(cell, name, at, names):
    spellings = [name, name.upper()] if names > 1 else [name]
    marked = [f"\ufeff{quote}{text}{quote}" for text in spellings for quote in ("", '"') if at == 0]
    return tidy(cell) in spellings + marked


def check(data, wanted, block_sizes):
    expected = []  # the records, or else the errors: of an undecodable and a long line, either may be met first
    try:
        data.decode()
    except UnicodeDecodeError as error:
        expected.append(f"in.csv, line {len(data[: error.start + 1].splitlines())}: the bytes are not utf-8 text")
    try:
        records = None if expected else read_carefully(data, wanted)
    except LineTooLong:
        records = None
    except DataError as error:
        records, expected = None, [str(error).split(";")[0]]
    for size in block_sizes:
        try:
            found = read_fast(data, replace(wanted, block_bytes=size))
        except DataError as error:
            is_long = "over the limit" in str(error) and (records is None or wanted.read.skip_footer)
            assert is_long or str(error).split(";")[0] in expected, error
            continue
        assert records is not None, f"in blocks of {size} there was no error: {expected}"
        for fast, careful in zip_longest(found, records):
            assert fast == careful, f"in blocks of {size}: {fast!r}\nrecord by record: {careful!r}"


def check_random(rng):
    data, wanted = make_input(rng)
    limit = rng.choice([MAX_RECORD_BYTES] * 5 + [200, 400])
    try:
        with patch("rowgate.io.formats.csv.splitting.MAX_RECORD_BYTES", limit):
            check(data, wanted, [1 << 20, rng.randint(1 + len(data) // 20, 1 + len(data) // 2)])
    except Exception as error:
        error.add_note(f"{data!r}\n{wanted.read}\nwith a limit of {limit} bytes a record")
        raise


def main(seconds, seed):
    began, first = time.monotonic(), seed
    try:
        while time.monotonic() - began < seconds:
            check_random(random.Random(seed))
            seed += 1
    finally:
        print(f"{seed - first} inputs passed in {time.monotonic() - began:.0f} s; the next seed is {seed}")


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else random.randrange(1 << 32))
