import csv
import io
import random
import runpy
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from rowgate.io.block import File, Wanted
from rowgate.io.formats.csv.source import DelimitedText
from rowgate.io.reading import Read

fuzz = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "fuzz" / "records.py")))


@settings(max_examples=250)
@given(st.integers(0, 1 << 32))
def test_damaged_tables_read_alike_on_every_path(seed):
    fuzz.check_random(random.Random(seed))


@settings(max_examples=200)
@given(st.text('1,,""\n\n\r \\', max_size=40), st.integers(1, 20), st.sampled_from(["a\n", "a,b\n"]), st.booleans())
def test_thickets_of_marks_read_alike_on_every_path(text, size, header, escapes):
    wanted = Wanted(Read(escape="\\" if escapes else None), {"a": ("a",)}, are_records=fuzz.starts_with_digit)
    fuzz.check((header + text).encode(), wanted, [size, 1000])


@given(
    st.lists(st.tuples(st.integers(0).map(str), st.text('aé,;"\n\r\t ', max_size=8)), max_size=10),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 200),
)
def test_what_python_writes_is_read_back(rows, separator, quoting, size):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, quoting=quoting).writerows([("a", "b"), *rows])
    records = fuzz.read_fast(out.getvalue().encode(), Wanted(Read(trim=False, multiline=True), block_bytes=size))
    assert [values for _, values, _, _ in records] == [(key, text or None) for key, text in rows]


WIDE = ",".join("abcdefghijklmnopqrstuvwxyz") + "\n"


@given(
    st.lists(st.sampled_from(["\n" * 9, "\r\n" * 4, "\r", '"', "1", "1" + "," * 25, "\\"]), max_size=40), st.booleans()
)
def test_a_wide_table_with_many_short_lines_is_cut_finer(pieces, escapes):
    wanted = Wanted(Read(escape="\\" if escapes else None), {"a": ("a",)}, are_records=fuzz.starts_with_digit)
    with patch("rowgate.io.formats.csv.cutting._CELLS_ALWAYS_ALLOWED", 1):
        fuzz.check((WIDE + "".join(pieces)).encode(), wanted, [60, 1000])


def test_short_lines_do_not_make_a_block_of_very_many_cells():
    data = (WIDE + "x\n" * 200_000).encode()
    source = DelimitedText(File("in.csv", ".csv", len(data), lambda: io.BytesIO(data)), Wanted())
    heights = [read().values.height for read in source.blocks()]
    assert sum(heights) == 200_000
    assert max(heights) * 26 <= 1 << 20
