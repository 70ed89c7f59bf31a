"""JSON and Excel cells keep their types past a job that only passes them on."""

import json

import openpyxl
import polars as pl
import pytest

import rowgate

ROWS = [
    {"id": 1, "a": 1, "ok": True, "deep": {"x": [1]}, "code": "7", "mixed": 1},
    {"id": 2, "a": 2.5, "ok": False, "deep": [], "code": "8", "mixed": "1"},
    {"id": 3, "a": None, "ok": True, "deep": None, "code": "9", "mixed": "x"},
]


@pytest.fixture
def past(tmp_path):
    def run(job, rows=ROWS, source=None):
        (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        step = {"sql" if isinstance(job, str) else "python": job}
        contract = rowgate.load({"steps": [step], "gate": {"allow_empty": True}})
        contract.run(source or tmp_path / "in.jsonl", valid=tmp_path / "out.jsonl")
        return list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))

    return run


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ("select * from input", ROWS),
        ("select * from input order by id desc", ROWS[::-1]),
        ("select * from input where code = '8'", ROWS[1:2]),
        ("select * from input where code = ''", []),
        ("select mixed from input", [{"mixed": 1}, {"mixed": "1"}, {"mixed": "x"}]),
        ("with t as (select a as b from input) select b as c from t limit 1", [{"c": 1}]),
        ("select ok, count(*) as n from input group by ok", [{"ok": True, "n": 2}, {"ok": False, "n": 1}]),
        ("select ok from input union select ok from input", [{"ok": True}, {"ok": False}]),
        ("select id, y.a from input x join input y using (id) limit 1", [{"id": 1, "a": 1}]),
        ("select cast(a as string) as a, code as id from input limit 1", [{"a": "1", "id": "7"}]),
        (lambda rows: rows, ROWS),
        (lambda rows: rows.reverse(), ROWS[::-1]),
        (lambda rows: rows.clear(), []),
        (lambda rows: rows.select("a", pl.col("id").str.zfill(2)).head(1), [{"a": 1, "id": "01"}]),
    ],
)
def test_what_a_job_passes_on_keeps_its_type_and_what_it_makes_is_text(past, job, expected):
    assert past(job) == expected


def test_cells_of_a_workbook_keep_their_types(past, tmp_path):
    book = openpyxl.Workbook()
    for row in (["n", "ok", "code"], [5, True, "5"]):
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    assert past("select * from input", source=tmp_path / "in.xlsx") == [{"n": 5, "ok": True, "code": "5"}]
