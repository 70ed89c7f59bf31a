import csv
import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from casebook import table

import rowgate
from rowgate.ledger.runs import History


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def first_run(terms, name, text=None, valid="first.csv", rejected="bad.csv"):
    if text:
        Path(name).write_text(text)
    contract = rowgate.load({**terms, "gate": {"fail_above": "100%"}})
    contract.run(name, valid=valid, rejected=rejected)
    return contract


def save(rows, name="fixed.csv", encoding="utf-8", **dialect):
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in [list(rows[0]), *(list(row.values()) for row in rows)]:
            book.active.append([cell or None for cell in row])
        book.save(name)
        return name
    with open(name, "w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return name


@pytest.mark.parametrize(
    "how", [{}, {"encoding": "utf-8-sig", "delimiter": ";"}, {"quoting": csv.QUOTE_ALL}, {"name": "fixed.xlsx"}]
)
def test_a_spreadsheet_may_save_it_again(how):
    text = '_id,n,*\na,1,\nb,x,=1+1\nc,x,\'q\nd,x,"two\nlines"\ne,x,é\nf,x,\ng,x,@me\n'
    contract = first_run({"columns": {"_id": {"unique": True}, "n": {"type": "integer"}}}, "in.csv", text)
    b, c, d, e, _, g = table("bad.csv")
    g["*"] = "@me"
    rows = [e, e, d | {"n": 4}, b | {"n": 2}, b | {"n": 2}, b | {"n": 3}, b, c | {"n": " 3 "}, g | {"n": 7}]
    fixed = save([{"comment": "seen", **dict(reversed(row.items()))} for row in rows], **how)
    result = contract.replay(fixed, valid="second.csv", rejected="again.csv", dropped="dropped.csv")
    assert [list(row.values()) for row in table("second.csv")] == [
        ["d", "4", "two\nlines"],
        ["b", "2", "=1+1"],
        ["c", "3", "'q"],
        ["g", "7", "@me"],
    ]
    assert table("again.csv") == [e]
    assert (result.rows.dropped, {row["_rules"] for row in table("dropped.csv")}) == (4, {"replay"})
    assert History().run(e["_id"].partition(":")[0]).resolved == 4
    assert contract.replay(fixed, valid="third.csv").rows.valid == 0


def test_rejects_in_a_workbook_are_corrected_there():
    terms = {"columns": {"day": {"type": "date", "formats": ["%d/%m/%Y"]}}}
    contract = first_run(terms, "in.csv", "day,note\n01/02/2024,\nsoon,'=x\nlater,\n", rejected="bad.xlsx")
    book = openpyxl.load_workbook("bad.xlsx")
    book.active["A2"], book.active["A3"] = dt.date(2024, 3, 4), "05/03/2024"
    book.save("fixed.xlsx")
    contract.replay("fixed.xlsx", valid="second.csv")
    assert table("second.csv") == [{"day": "2024-03-04", "note": "'=x"}, {"day": "2024-03-05", "note": ""}]


def test_typed_input_comes_back_in_its_types():
    columns = {"n": [1, -1], "day": [dt.date(2024, 1, 2)] * 2, "sum": [Decimal("1.25")] * 2, "more": [1.5, 2.5]}
    pl.DataFrame(columns | {"text": ["a", " b "]}).write_parquet("in.parquet")
    declared = {
        "n": {"type": "integer", "min": 0, "unique": True},
        "day": {"type": "date", "formats": ["%d/%m/%Y"]},
        "sum": {"type": "decimal", "scale": 2},
    }
    contract = first_run({"columns": declared, "read": {"decimal": ","}}, "in.parquet", valid="first.parquet")
    (row,) = table("bad.csv")
    contract.replay(save([row | {"n": "one"}, row | {"n": 1}]), valid="none.parquet", rejected="again.csv")
    assert [row["_rules"] for row in table("again.csv")] == ["n.type", "n.unique"]
    contract.replay(save([row | {"n": 2}]), valid="second.parquet")
    second = pl.read_parquet("second.parquet")
    assert second.schema == pl.read_parquet("first.parquet").schema
    assert second.row(0) == (2, dt.date(2024, 1, 2), Decimal("1.25"), 2.5, " b ")


SCHEMA = {"properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.mark.parametrize(
    "terms", [{"columns": {"n": {"type": "integer", "required": True}}}, {"json_schema": {"value": SCHEMA}}]
)
def test_json_is_corrected_in_a_cell_or_in_raw(terms):
    lines = ['{"n":1}', '{"n":"x","zip":"007","more":{"p":1.50}}', '{"n":"y"}', '{"n":4', '{"zip":"1"}', '{"n":"z"}']
    contract = first_run(terms, "in.jsonl", "\n".join(lines), valid="first.jsonl")
    cell, raw, malformed, missing, left = table("bad.csv")
    rows = [cell | {"n": "2", "zip": "7"}, raw | {"_raw": '{"n":3}'}, malformed | {"_raw": '{"n":4}'}]
    contract.replay(save([*rows, missing | {"n": "5"}, left]), valid="second.jsonl", rejected="again.csv")
    assert Path("second.jsonl").read_text().splitlines() == [
        '{"n":2,"zip":"007","more":{"p":1.50}}',
        '{"n":3}',
        '{"n":4}',
        '{"zip":"1","n":5}',
    ]
    (again,) = table("again.csv")
    assert (again["_id"], again["_line"]) == (left["_id"], "6")
    contract.replay(save([again | {"n": "6"}]), valid="third.jsonl")
    assert json.loads(Path("third.jsonl").read_text()) == {"n": 6}


def test_a_nested_value_is_corrected_where_it_lies():
    terms = {"columns": {"dept": {"from": "unit.id", "type": "integer"}}}
    contract = first_run(terms, "in.jsonl", '{"unit":{"id":1}}\n{"unit":{"id":"x"}}')
    contract.replay(save([table("bad.csv")[0] | {"dept": "2"}]), valid="second.csv")
    assert table("second.csv")[0]["dept"] == "2"


def test_rejects_of_several_runs_go_in_one_file():
    terms = {"columns": {"n": {"type": "integer"}}}
    first_run(terms, "a.csv", "n\n1\nx\n", rejected="a_bad.csv")
    contract = first_run(terms, "b.csv", "n\n1\ny\n")
    rows = [row | {"n": number} for number, row in enumerate([*table("a_bad.csv"), *table("bad.csv")], 5)]
    assert contract.replay(save(rows), valid="second.csv").rows.valid == 2
    assert [run.resolved for run in History().runs()] == [0, 1, 1]


@pytest.mark.parametrize("place", ["sqlite:///bills.db?table=bills", {"to": "delta://bills", "mode": "append"}])
def test_a_replay_appends_to_the_table_whose_keys_it_holds(place):
    terms = {"columns": {"bill": {"type": "integer", "unique": True}, "n": {"type": "integer"}}}
    contract = first_run(terms, "in.csv", "bill,n\n1,1\n1,x\n2,y\n", valid=place)
    fixed = save([row | {"n": 5} for row in table("bad.csv")])
    for _ in range(2):
        contract.replay(fixed, valid=place, rejected="again.csv")
        assert [row["_rules"] for row in table("again.csv")] == ["bill.unique"]
    assert sorted(contract.run(place if isinstance(place, str) else place["to"]).valid.rows()) == [(1, 1), (2, 5)]


def test_what_a_spreadsheet_respells_is_put_back():
    kept = {"zip": "007", "phone": "+919876543210", "card": "4111111111111111", "day": "2024-01-31", "paid": "true"}
    saved = {"zip": "7", "phone": "9.19877E+11", "card": "4111111111111110", "day": "1/31/2024", "paid": "TRUE"}
    text = f"code,{','.join(kept)}\n1,,,,,\n" + f"02,{','.join(kept.values())}\n" * 2
    contract = first_run({"columns": {"code": {"max_length": 1}}}, "in.csv", text)
    one, two = (row | saved | {"code": "2"} for row in table("bad.csv"))
    contract.replay(save([two | {"zip": "8"}, one]), valid="second.csv")
    assert table("second.csv") == [kept | {"code": "2", "zip": "8"}, kept | {"code": "2"}]


def saved_over(count, **respelt):
    """The rejects, corrected and respelt, in place of the file that the run wrote."""
    text = "code,zip,price,card\n1,,,\n" + "xx,007,1.50,4111111111111111\n" * count
    contract = first_run({"columns": {"code": {"max_length": 1}, "card": {"sensitive": True}}}, "in.csv", text)
    return contract, save([row | {"code": "2", **respelt} for row in table("bad.csv")], "bad.csv")


def test_respelt_cells_are_put_back_although_the_reject_file_was_saved_over():
    contract, fixed = saved_over(3, zip="7", price="1.5")
    contract.replay(fixed, valid="second.csv")
    assert {(row["zip"], row["price"]) for row in table("second.csv")} == {("007", "1.50")}


@pytest.mark.parametrize(("count", "column", "text"), [(30, "zip", "7"), (1, "card", "4.11111E+15")])
def test_respelt_cells_that_cannot_be_put_back_are_refused(count, column, text):
    contract, fixed = saved_over(count, **{column: text})
    with pytest.raises(rowgate.UsageError, match=f"respelt the column {column}"):
        contract.replay(fixed, valid="second.csv")


def test_a_respelling_that_loses_nothing_stops_no_replay():
    contract, fixed = saved_over(30, price="1.5")
    assert contract.replay(fixed, valid="second.csv").rows.valid == 30


@pytest.mark.parametrize(
    ("dedupe", "valid", "passing"),
    [({}, "first.jsonl", ["1", 2, 3]), ({}, "first.csv", [3]), ({"by": ["a", "n"]}, "first.jsonl", [3])],
)
def test_whole_rows_differ_by_json_type_where_the_output_kept_it(dedupe, valid, passing):
    rows = [(1, 0), ("2", 0), (1, "x"), ("1", "x"), (2, "x"), ("2", "x"), (3, "x")]
    text = "".join(json.dumps({"a": a, "n": n, "b": None}) + "\n" for a, n in rows)
    terms = {"columns": {"n": "integer"}, "steps": [{"dedupe": dedupe}]}
    contract = first_run(terms, "in.jsonl", text, valid=valid)
    contract.replay(save([row | {"n": 0} for row in table("bad.csv")]), valid="second.jsonl", rejected="again.csv")
    assert [json.loads(line)["a"] for line in Path("second.jsonl").read_text().splitlines()] == passing


@pytest.mark.parametrize(("typed", "published"), [("1.234", []), ("1,234", ["1.234"]), ("1234", ["1234.000"])])
def test_a_stored_number_is_not_taken_for_grouped_digits(typed, published):
    save([{"n": "x", "amount": 1.234}, {"n": "x", "amount": 0.125}, {"n": "1", "amount": "2,5"}], "in.xlsx")
    columns = {"n": "integer", "amount": {"type": "decimal", "scale": 3}}
    contract = first_run({"read": {"decimal": ",", "thousands": "."}, "columns": columns}, "in.xlsx")
    first, second = table("bad.csv")
    fixed = save([first | {"n": "1", "amount": typed}, second | {"n": "1"}])
    contract.replay(fixed, valid="late.csv", rejected="still.csv")
    assert [row["amount"] for row in table("late.csv")] == [*published, "0.125"]
    assert ["thousands mark" in row["_reasons"] for row in table("still.csv")] == [True] * (not published)


@pytest.mark.parametrize(
    "steps",
    [
        [{"sql": "select k, n / sum(n) over () as share from input"}],
        [{"sql": "select k, sum(n) as total from input group by k"}],
        [{"sql": "select * from input order by n limit 1"}],
        [{"sql": "select * from input"}, {"derive": {"total": "sum(n) over ()"}}],
    ],
)
def test_rows_are_not_combined_in_or_past_a_job(steps):
    contract = first_run({"columns": {"n": "integer"}, "steps": steps}, "in.csv", "k,n\na,1\na,x\n")
    with pytest.raises(rowgate.UsageError, match="would see only the corrected rows"):
        contract.replay(save([row | {"n": "9"} for row in table("bad.csv")]), valid="late.csv")


def test_a_job_that_only_sorts_is_replayed():
    terms = {"columns": {"n": "integer"}, "steps": [{"sql": "select n, n * 2 as twice from input order by n"}]}
    contract = first_run(terms, "in.csv", "n\n1\nx\n")
    result = contract.replay(save([row | {"n": "9"} for row in table("bad.csv")]), valid="late.csv")
    assert (table("late.csv"), result.notes) == ([{"n": "9", "twice": "18"}], [])


@pytest.mark.parametrize(("mode", "steps"), [("append", [{"dedupe": {"by": "k"}}]), ("upsert&key=k", [])])
def test_a_table_is_named_as_the_run_named_it(mode, steps):
    place = f"w.db?table=t&mode={mode}"
    contract = first_run({"columns": {"n": "integer"}, "steps": steps}, "in.csv", "k,n\na,1\nb,x\n", place)
    contract.replay(save([row | {"n": "9"} for row in table("bad.csv")]), valid=place, rejected="still.csv")
    assert rowgate.run({}, "w.db?table=t").valid.rows() == [("a", 1), ("b", 9)]
