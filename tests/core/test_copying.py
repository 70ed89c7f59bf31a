"""Valid rows that are copied from the input are the very bytes that spelling them anew gives."""

import random

import polars as pl
import pytest

import rowgate
from rowgate.engine.copying import CsvCopying
from rowgate.running.request import Request

# For each column: its keys, cells that are written plainly or mean null, and other cells.
COLUMNS = {
    "whole": ({"type": "integer", "max": 50}, ["0", "7", "-12", "99", "", "NA"], ["+7", "07", "-0", "6.0", " 5", "x"]),
    "fee": ({"type": "decimal", "scale": 2}, ["1.50", "0.05", "-0.10", "NA"], ["1.5", "-0.00", "1.e1", ".50", "01.00"]),
    "size": (
        {"type": "float", "null_values": ["-999"]},
        ["1.5", "0.001", "-3.0", "-999", "NA"],
        ["3", "1.50", "1e1", "15e-1", "0.00001", "0.10000000000000001"],
    ),
    "day": ({"type": "date"}, ["2024-01-31", ""], ["2024/02/01", "1 Mar 2024", "2024-02-30"]),
    "flag": ({"type": "boolean", "fill": False}, ["true", "false"], ["Y", "", "NA"]),
    "count": ({"type": {"value": "integer", "action": "count"}}, ["1", "22"], ["many"]),
    "note": (
        {},
        ["NA", "NAN", "-999", "é", '"a,NA,b"', '"say ""hi"""', '"two\nlines"', '"NA\r\nNA"'],
        ['"needless"', '"NA"', '""', "pad ", 'in"side', "e\u0301", "a,ragged"],
    ),
}
CONTRACT = {
    "read": {"null_values": ["NA"]},
    "columns": {name: keys for name, (keys, _, _) in COLUMNS.items()},
    "gate": {"fail_above": "100%"},
}


@pytest.mark.parametrize("seed", range(12))
def test_copying_changes_no_byte(tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    odd_share, ends = draw.choice([0, 0.005, 0.02]), draw.choice([["\n"], ["\r\n"], ["\n", "\r\n", "\n\n"]])
    rows = [
        ",".join(draw.choice(odd if draw.random() < odd_share else plain) for _, plain, odd in COLUMNS.values())
        for _ in range(2000)
    ]
    source = tmp_path / "in.csv"
    source.write_text("".join(row + draw.choice(ends) for row in [",".join(COLUMNS), *rows]), newline="")
    copied, valid_bytes = [], CsvCopying.valid_bytes
    monkeypatch.setattr(CsvCopying, "valid_bytes", lambda *given: copied.append(valid_bytes(*given)) or copied[-1])
    contract = rowgate.load(CONTRACT)
    contract.execute(Request(inputs=[source], valid=tmp_path / "ok.csv", block_bytes=draw.choice([9000, 1 << 20])))
    assert any(copied)
    assert (tmp_path / "ok.csv").read_bytes() == contract.run(source).valid.write_csv().encode()


def test_many_blocks_of_repeating_values(tmp_path):
    numbers = pl.int_range(150_000, eager=True)
    frame = pl.DataFrame({"n": numbers % 97, "f": (numbers % 1000 / 8).cast(pl.String).scatter([5, 140_000], "2.50")})
    frame.write_csv(tmp_path / "in.csv")
    contract = rowgate.load({"columns": {"n": {"type": "integer", "null_values": ["13"]}, "f": "float"}})
    contract.execute(Request(inputs=[tmp_path / "in.csv"], valid=tmp_path / "ok.csv", block_bytes=1 << 18))
    expected = frame.with_columns(pl.col("n").replace(13, None), pl.col("f").cast(pl.Float64))
    assert (tmp_path / "ok.csv").read_text() == expected.write_csv()
