"""A record's verdict is that of a file, whatever shares its batch."""

import csv
import json
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from casebook import command

import rowgate
from rowgate.ledger.runs import History
from rowgate.streams import stream

PLACES = {"valid": "ok.jsonl", "rejected": "bad.jsonl", "failover": "failover.jsonl"}
ID = {"id": {"type": "integer", "required": True}}


def run(contract, lines, **options):
    Path("in.jsonl").write_bytes(b"\n".join(line if isinstance(line, bytes) else line.encode() for line in lines))
    return stream(contract, "in.jsonl", **PLACES | options)


def drop(name, text):
    path = Path("in", name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    os.utime(path, (1e9, 1e9))


@pytest.mark.parametrize("batch_size", [1, 3, 100])
def test_verdicts_are_those_of_a_file(desk, batch_size):
    contract = {
        "name": "orders",
        "columns": ID | {"amount": {"type": "decimal", "scale": 2, "min": {"value": 0, "fail_above": "60%"}}},
        "steps": [{"filter": "id <> 7"}, {"unique": {"by": "id", "remember": "1d"}}],
    }
    lines = ['{"id":1,"amount":1.50}', '{"id":2,"amount":-1}', "[1]", '{"id":1}', '{"ID":"3"}', '{"id":7}', "{", "{}"]
    result = run(contract, lines, batch_size=batch_size, dropped="gone.jsonl")
    whole = rowgate.run(contract | {"name": "other", "gate": {"fail_above": "100%"}}, "in.jsonl")
    assert (result.rows, result.status) == (whole.rows, whole.status)
    assert desk.ids("ok.jsonl") == whole.valid["id"].to_list()
    assert [(r["_line"], r["_rules"]) for r in desk.records("bad.jsonl")] == whole.rejected["_line", "_rules"].rows()
    assert desk.ids("gone.jsonl") == [7]


def test_a_redelivered_record_is_not_its_own_duplicate_and_keeps_its_random_fill(desk):
    columns = ID | {"tag": {"fill": {"random": "uuid"}}}
    contract = {"name": "orders", "columns": columns, "steps": [{"unique": {"by": "id", "remember": "1d"}}]}
    run(contract, [f'{{"id":{n}}}' for n in range(5)], batch_size=2)
    assert stream(contract, "in.jsonl", batch_size=3, **PLACES).rows.valid == 5
    tags = [record["tag"] for record in desk.records("ok.jsonl")]
    assert tags[:5] == tags[5:] and len(set(tags)) == 5
    assert run(contract, ['{"id": 4}']).rows.rejected == 1


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"columns": {"id": {"unique": True}}}, "columns.id.unique"),
        ({"columns": {"id": {"type": "integer", "fill": {"expr": "max(id)"}}}}, "cannot check id"),
        ({"steps": [{"check": "id > 0"}, {"check": "id < 2 * avg(id)"}]}, "check_2"),
        ({"steps": [{"derive": {"n": "count(*) over (partition by other)"}}]}, "derive_1: an aggregate"),
        ({"steps": [{"dedupe": {"by": "id"}}]}, "give it remember"),
        ({"steps": [{"dedupe": {"remember": "1d"}}]}, "give it by"),
        ({"steps": [{"dedupe": {"by": "id", "remember": "1d", "order_by": "id"}}]}, "order_by"),
        ({"steps": [{"unique": {"by": "id", "remember": "1d", "keep": "none"}}]}, "keep: none"),
        ({"steps": [{"measure": "count(*)", "min": 1}]}, "measure_1"),
        ({"steps": [{"drop_empty_columns": True}]}, "drop_empty_columns_1"),
        ({"steps": [{"sql": "select count(*) as n from input"}]}, "sql_1"),
        ({"steps": [{"sql": "select id from input"}, {"check": "id < max(id)"}]}, "check_2"),
        ({"steps": [{"python": lambda frame: frame}]}, "python_1"),
        ({"steps": [{"filter": "other = 'x'"}]}, "declared under columns"),
        ({"like": {"table": "in.jsonl"}}, "cannot use like"),
    ],
)
def test_what_depends_on_batch_edges_is_refused(desk, terms, words):
    with pytest.raises(rowgate.ContractError, match=words):
        run({"name": "orders", "columns": ID} | terms, ['{"id":1}'])
    assert not Path("ok.jsonl").exists()


def test_a_step_may_read_a_schemas_property_that_a_batch_lacks(desk):
    schema = {"value": {"properties": {"id": {"type": "integer"}, "state": {"type": "string"}}}}
    contract = {"json_schema": schema, "steps": [{"check": "state = 'open'"}]}
    run(contract, ['{"id":1}', '{"id":2,"state":"open"}'], batch_size=1)
    assert (desk.ids("ok.jsonl"), desk.ids("bad.jsonl")) == ([2], [1])


def test_a_job_that_takes_each_row_by_itself_runs(desk):
    run({"columns": ID, "steps": [{"sql": "select id * 2 as id from input"}]}, ['{"id":1}', '{"id":2}', "{}"])
    assert desk.ids("ok.jsonl") == [2, 4]


def test_bytes_that_are_no_text_are_malformed(desk):
    result = run({"columns": ID}, [b'{"id":1,"a":"\\\xff"}', b'\xef\xbb\xbf{"id":2}', b"\x00"])
    assert (result.rows.valid, [r["_rules"] for r in desk.records("bad.jsonl")]) == (1, ["malformed"] * 2)


def test_only_the_records_at_fault_fail_over(desk):
    lines = ['{"id":1}', '{"id":2,"new":1}', '{"id":3}', '{"id":' + "[" * 300 + "]" * 300 + "}", '{"id":5}']
    result = run({"columns": ID, "extra": "fail"}, lines)
    failed = desk.records("failover.jsonl")
    assert (desk.ids("ok.jsonl"), result.status) == ([1, 3, 5], "failed")
    assert {r["_raw"]: "extra: fail" in r["_cause"] for r in failed} == {lines[1]: True, lines[3]: False}


@pytest.mark.parametrize("failover", ["failover.jsonl", "sqlite:///kept.db?table=failover"])
def test_failover_records_can_be_fed_in_again(desk, failover):
    Path("out").write_text("a file stands where the folder should be")
    options = {"valid": "out/ok.jsonl", "retries": 1, "failover": failover}
    result = run("orders.yaml", [*desk.orders(0, 20), b"\xff\x00"], **options)
    assert (result.status, result.rows.read, len(desk.records("bad.jsonl"))) == ("failed", 0, 3)
    Path("out").unlink()
    again = stream("orders.yaml", failover, valid="out/ok.jsonl", rejected="again.jsonl", failover="second.jsonl")
    assert (again.rows.valid, again.rows.rejected) == (18, 3)
    first, second = ([(r["_id"], r["_raw"]) for r in desk.records(name)] for name in ("bad.jsonl", "again.jsonl"))
    assert first == second


def test_with_no_place_at_all_the_stream_stops(desk):
    Path("out").touch()
    with pytest.raises(rowgate.SurroundingsError, match="the failover failed too"):
        run("orders.yaml", desk.orders(1, 9), valid="out/a.jsonl", failover="out/b.jsonl", retries=0, batch_size=2)


def test_csv_files_grow_under_one_header(desk):
    places = {"valid": "ok.csv", "rejected": "bad.csv", "batch_size": 2}
    run("orders.yaml", ['{"id":1,"note":"a"}', '{"id":"x"}', '{"id":3}', '{"id":"y","z":1}'], **places)
    run("orders.yaml", ['{"note":"b","id":4}', '{"id":5,"unheard":1}'], **places)
    assert Path("ok.csv").read_text() == "id,note,amount\n1,a,\n3,,\n4,b,\n"
    assert [row["id"] for row in csv.DictReader(Path("bad.csv").read_text().splitlines())] == ["x", "y"]
    assert "has no column unheard" in desk.records("failover.jsonl")[0]["_cause"]


def test_half_a_batch_that_a_crash_left_is_taken_back(desk):
    Path("ok.jsonl").write_text('{"id":1}\n{"id":2}\n{"i')
    Path(".ok.jsonl.rowgate-adding").write_text(f"{Path('ok.jsonl').stat().st_ino} 9 27")
    run({}, ['{"id":2}', '{"id":3}'])
    assert desk.ids("ok.jsonl") == [1, 2, 3]


def test_tables_take_batch_after_batch(desk):
    tables = {role: f"sqlite:///shop.db?table={role}" for role in ("valid", "rejected")}
    run("orders.yaml", [*desk.orders(0, 20), '{"id":"x","new":1}'], batch_size=7, **tables)
    with closing(sqlite3.connect("shop.db")) as database:
        assert [database.execute(f"select count(*) from {name}").fetchone()[0] for name in tables] == [18, 3]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--valid ok.parquet", "name a .jsonl or a .csv file"),
        ("--valid sqlite:///a.db?table=t&mode=replace", "would replace"),
        ("--valid in.jsonl", "is read by this stream"),
        ("--valid bad.jsonl", "cannot take both"),
        ("--valid ok.jsonl --failover f.csv", "byte for byte"),
        ("--valid ok.jsonl --workers 2", "cannot be shared"),
        ("--valid ok.jsonl --workers 3..2", "MIN..MAX"),
        ("--valid ok.jsonl --window soon", "a length of time"),
        ("--valid ok.jsonl --batch-size 0", "from 1"),
        ("--valid redis://127.0.0.1", "name the server and the stream"),
    ],
)
def test_a_wrong_command_routes_nothing(desk, words, message):
    Path("in.jsonl").write_text('{"id":1}\n')
    code, _, err = vars(
        command(f"stream orders.yaml in.jsonl --rejected bad.jsonl --failover f.jsonl {words}")
    ).values()
    assert (code, message in err, Path("bad.jsonl").exists()) == (2, True, False)


def test_a_folder_is_drained_whatever_its_formats(desk):
    drop("a.jsonl", "\n".join(desk.orders(0, 10)))
    drop("b.csv", "Export\nID,Amount,Shop Name\n11,5,x\n12,-5,y\n13\n")
    drop("c.json", '[{"id":21},{"id":22,"amount":-1}]')
    drop("d.csv", "other,names\n1,2\n")
    drop("e.jsonl.part", "{")
    result = stream("orders.yaml", "in", mode="batch", batch_size=4, **PLACES)
    assert (result.rows.valid, result.rows.rejected, result.status) == (11, 4, "failed")
    assert {"id": 11, "amount": 5, "Shop_Name": "x"} in desk.records("ok.jsonl")
    places = [(r["_file"], r["_line"], r["_rules"]) for r in desk.records("bad.jsonl")]
    assert places[1:3] == [("in/b.csv", 4, "amount.min"), ("in/b.csv", 5, "malformed")]
    left = sorted(str(path) for path in Path("in").rglob("*.*"))
    assert left == ["in/done/a.jsonl", "in/done/b.csv", "in/done/c.json", "in/e.jsonl.part", "in/failed/d.csv"]


def test_limits_are_judged_over_each_window_and_recorded(desk):
    stop, windows = threading.Event(), []

    def next_file(result):
        windows.append(result.status)
        drop("b.jsonl", "\n".join(desk.orders(1, 10) * 10)) if len(windows) == 1 else stop.set()

    drop("a.jsonl", "\n".join(desk.orders(0, 2)))
    result = stream("orders.yaml", "in", window="200ms", fail_above="10%", on_window=next_file, stop=stop, **PLACES)
    assert (windows, result.status, result.rows.valid) == (["failed", "passed"], "failed", 91)
    assert [(run.command, run.result.rows.read) for run in History().runs()] == [("stream", 90), ("stream", 2)]


def test_a_failed_window_can_stop_the_stream(desk):
    drop("a.jsonl", desk.orders(0, 1)[0])
    assert stream("orders.yaml", "in", window=0.1, fail_above=0, stop_on_fail=True, **PLACES).status == "failed"


def test_there_is_no_default_gate(desk):
    assert run("orders.yaml", ["no"] * 3).status == "warned"


@pytest.mark.slow
def test_standard_input_is_routed_as_it_comes_and_ends_with_it(desk):
    process = desk.start("-", "--json", stdin=subprocess.PIPE)
    process.stdin.write(b'{"id":1}\r\n\n{"id"')
    process.stdin.flush()
    desk.until(lambda: desk.ids() == [1])
    process.communicate(b':2,"amount":-1}')
    assert (process.returncode, desk.records("bad.jsonl")[0]["_line"]) == (0, 3)
    assert json.loads(desk.log[desk.log.index("{") :])["rows"]["read"] == 2


def test_a_column_that_turns_up_late_in_a_file_repeats_no_row(desk):
    drop("a.csv", "id,amount,note,\n" + "".join(f"{n},1,{'x' * 500},\n" for n in range(5000)) + "5000,1,y,late\n")
    stream("orders.yaml", "in", mode="batch", **PLACES)
    assert desk.ids() == list(range(5001))


def test_keys_of_records_that_failed_over_are_not_remembered(desk):
    contract = {"name": "orders", "columns": ID, "steps": [{"unique": {"by": "id", "remember": "1d"}}]}
    Path("out").touch()
    run(contract, ['{"id":1}', '{"id":2}'], valid="out/ok.jsonl", retries=0)
    run(contract, ['{"id": 2}'])
    stream(contract, "failover.jsonl", **PLACES | {"failover": "second.jsonl"})
    assert (desk.ids("ok.jsonl"), desk.ids("bad.jsonl")) == ([1, 2], [2])


@pytest.mark.slow
def test_workers_share_a_folder_and_their_remembered_keys(desk):
    contract = {"name": "orders", "columns": ID, "steps": [{"dedupe": {"by": "id", "remember": "1d"}}]}
    for number in range(8):
        drop(f"{number}.jsonl", "\n".join(desk.orders(number * 50, number * 50 + 100)))
    result = stream(contract, "in", mode="batch", workers=2, batch_size=30, **PLACES)
    assert (desk.ids(), result.rows.read, result.rows.dropped) == (list(range(450)), 800, 350)


def test_failover_records_that_share_an_id_are_one_only_if_they_are_alike(desk):
    wrapping = {"_failed_at": "", "_id": "orders:0:0", "_message": None}
    run("orders.yaml", [json.dumps(wrapping | {"_raw": f'{{"id":{n}}}'}) for n in (1, 2, 1)])
    assert desk.ids() == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who writes to a file")
def test_a_file_is_left_alone_while_its_writer_pauses(desk):
    drop("a.csv", "id,amount\n1,5")
    drop("b.csv", "id,amount\n2,7\n")
    stop = threading.Event()
    with Path("in/a.csv").open("a") as writer:
        stream("orders.yaml", "in", window=0.05, on_window=lambda _: stop.set(), stop=stop, **PLACES)
        writer.write("00\n")
    stream("orders.yaml", "in", mode="batch", **PLACES)
    assert [record["amount"] for record in desk.records("ok.jsonl")] == [7, 500]


def test_a_missing_extra_is_named(desk, monkeypatch):
    monkeypatch.setitem(sys.modules, "hiredis", None)
    with pytest.raises(rowgate.UsageError, match="needs the redis extra"):
        stream("orders.yaml", "redis://127.0.0.1", **PLACES)


@pytest.mark.parametrize("text", ['{"id":1}\r{"id":"x"}\r{"id":3}\r', '{"id":1}\n\x0c\n \t\n{"id":3}\n'])
def test_a_file_is_cut_into_the_records_that_a_run_finds(desk, text):
    result, whole = run({"columns": ID}, [text]), rowgate.run({"columns": ID}, "in.jsonl")
    assert (result.rows, desk.ids("ok.jsonl")) == (whole.rows, [1, 3])
    assert [record["_line"] for record in desk.records("bad.jsonl")] == [2]
