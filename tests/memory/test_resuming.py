"""An API that fails part of the way gets each row once, whatever is changed before the retry."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from casebook import table
from servers.api import api

import rowgate
from rowgate.ledger.runs import History


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("b.csv").write_text("n\n1\n2\n3\n4\n")
    Path("a.csv").write_text("n\n5\n6\n")
    with api(lambda call: 404 if call.json["n"] in started.failing else 200) as started:
        started.failing = ()
        yield started


def send(server, source="b.csv", call="run", force=False, **terms):
    contract = rowgate.load({"name": "bills", "columns": {"n": "integer"}, **terms})
    options = {"valid": {"to": server.url, "concurrency": 1}, "rejected": f"{call}.csv"}
    return getattr(contract, call)(source, **options, **({"force": True} if force else {}))


def interrupt(server, *given, at=3, **options):
    server.failing = (at,)
    with pytest.raises(rowgate.SurroundingsError):
        send(server, *given, **options)
    server.failing = ()


def taken(server):
    return [row["n"] for row in server.accepted]


def test_a_changed_contract_sends_only_the_rest(server):
    interrupt(server)
    assert send(server, steps=[{"check": "n <> 3"}]).rows.valid == 3
    assert taken(server) == [1, 2, 4]


def test_an_input_that_has_arrived_since_goes_after_the_rest(server):
    interrupt(server)
    send(server, ["a.csv", "b.csv"])
    assert taken(server) == [1, 2, 3, 4, 5, 6]
    assert send(server, "a.csv").status == "skipped"


@pytest.mark.parametrize("change", [{"source": "a.csv"}, {"source": ["a.csv", "b.csv"], "read": {"skip_footer": 1}}])
def test_a_retry_that_cannot_tell_the_rows_apart_is_refused_unless_forced(server, change):
    interrupt(server, ["a.csv", "b.csv"])
    with pytest.raises(rowgate.UsageError, match=r"may have a part of a.csv, b.csv"):
        send(server, **change)
    assert taken(server) == [5, 6, 1, 2]
    assert send(server, force=True, **change).status == "passed"


def test_a_forced_delivery_has_new_keys_and_resumes_too(server):
    send(server)
    interrupt(server, force=True)
    send(server, force=True)
    assert taken(server) == [1, 2, 3, 4] * 2
    assert len({call.key for call in server.calls}) == 8


def test_a_replay_that_is_corrected_further_sends_only_the_rest(server):
    send(server, steps=[{"check": "n = 1"}], gate={"fail_above": "100%"})
    interrupt(server, "run.csv", "replay")
    header, *lines = Path("run.csv").read_text().splitlines()
    Path("fixed.csv").write_text("\n".join([header, *reversed(lines)]).replace("\n3,", "\n30,"))
    send(server, "fixed.csv", "replay")
    assert (taken(server), table("replay.csv")) == ([1, 2, 4, 30], [])


def test_rejects_of_two_runs_are_not_replayed_to_an_api_together(server):
    texts = []
    for name in ("a.csv", "b.csv"):
        send(server, name, steps=[{"check": "n IN (1, 5)"}], gate={"fail_above": "100%"})
        texts.append(Path("run.csv").read_text())
    Path("both.csv").write_text(texts[0] + texts[1].partition("\n")[2])
    with pytest.raises(rowgate.UsageError, match="one run at a time"):
        send(server, "both.csv", "replay")


def test_a_row_that_the_api_took_is_no_reject_of_a_changed_contract(server):
    interrupt(server)
    result = send(server, steps=[{"check": "n IN (1, 3)"}], gate={"fail_above": "100%"})
    assert (taken(server), [row["n"] for row in table("run.csv")]) == ([1, 2, 3], ["4"])
    assert (result.rows.valid, result.rows.rejected, len(result.samples)) == (3, 1, 1)
    assert any("b.csv:3" in note for note in result.notes)


def test_a_row_that_the_api_took_in_a_replay_has_passed_whatever_the_contract_says_now(server):
    send(server, steps=[{"check": "n = 1"}], gate={"fail_above": "100%"})
    interrupt(server, "run.csv", "replay")
    send(server, "run.csv", "replay", steps=[{"check": "n <> 2"}])
    assert table("replay.csv") == []
    send(server, "run.csv", "replay")
    assert taken(server) == [1, 2, 3, 4]


def test_remembered_keys_hold_against_an_interrupted_delivery(server):
    steps = [{"unique": {"by": "n", "remember": "9d"}}]
    Path("a.csv").write_text("n\n2\n5\n")
    interrupt(server, steps=steps)
    with pytest.raises(rowgate.UsageError, match=r"may have a part of b.csv"):
        send(server, "a.csv", steps=steps)
    send(server, steps=steps)
    send(server, "a.csv", steps=steps)
    assert taken(server) == [1, 2, 3, 4, 5]


def job(query):
    return {"steps": [{"sql": query}]}


def test_past_a_job_rows_may_come_in_another_order_and_equal_ones_all_go(server):
    Path("b.csv").write_text("n\n1\n2\n3\n2\n4\n")
    interrupt(server, **job("SELECT n FROM input"))
    send(server, **job("SELECT n FROM input ORDER BY n DESC"))
    assert taken(server) == [1, 2, 4, 3, 2]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (job("SELECT n FROM input"), job("SELECT n * 10 AS n FROM input")),
        (job("SELECT n FROM input"), {"steps": [{"check": "n > 1"}, {"sql": "SELECT n FROM input"}]}),
        (job("SELECT n FROM input"), {}),
        ({}, job("SELECT n FROM input")),
    ],
)
def test_a_retry_that_lacks_rows_taken_past_a_job_is_refused_unless_forced(server, before, after):
    interrupt(server, **before)
    with pytest.raises(rowgate.UsageError, match=r"interrupted run sent rows that.*--force"):
        send(server, **after)
    assert (taken(server), Path("run.csv").exists()) == ([1, 2], False)
    assert send(server, force=True, **after).rows.read == 4
    assert taken(server)[-1] in (4, 40)


def test_a_refused_retry_is_finished_by_the_contract_that_began_it(server):
    interrupt(server, **job("SELECT n FROM input"))
    with pytest.raises(rowgate.UsageError):
        send(server, **job("SELECT n + 10 AS n FROM input"))
    send(server, **job("SELECT n FROM input"))
    assert taken(server) == [1, 2, 3, 4]


def send_as(server, token, run_id=None, same_account=False, **headers):
    valid = {"to": server.url, "headers": {"Authorization": token, **headers}, "same_account": same_account}
    return rowgate.load({"name": "bills"}).run("a.csv", valid=valid, rejected="bad.csv", run_id=run_id)


@pytest.mark.parametrize("run_id", [None, "nightly"])
def test_other_credentials_neither_skip_nor_repeat_a_delivery_unasked(server, run_id):
    send_as(server, "first", run_id)
    with pytest.raises(rowgate.UsageError, match=r"other credentials.*same_account.*X-Account"):
        send_as(server, "second", run_id)
    send_as(server, "first", run_id)
    send_as(server, "second", run_id, same_account=True)
    assert len(server.calls) == 2
    send_as(server, "second", run_id, **{"X-Account": "south"})
    assert len(server.calls) == 4


def run_flow(server, token="first", **terms):
    """The API's rows are another input's table too."""
    valid = {"to": server.url, "headers": {"Authorization": token}}
    bills = {"contract": {"columns": {"n": "integer"}, **terms}, "from": "b.csv", "valid": valid, "rejected": "run.csv"}
    notes = {"contract": {"steps": [{"absent": {"table": "bills", "by": "n"}}]}, "from": "a.csv", "valid": "ok.csv"}
    Path("flow.json").write_text(json.dumps({"inputs": {"bills": bills, "notes": notes}}))
    return rowgate.load_flow("flow.json").run()


def test_a_flow_asks_about_other_credentials_too(server):
    run_flow(server)
    with pytest.raises(rowgate.UsageError, match="other credentials"):
        run_flow(server, "second")


def test_a_flow_keeps_taken_rows_out_of_the_rejects_too(server):
    server.failing = (3,)
    with pytest.raises(rowgate.SurroundingsError):
        run_flow(server)
    server.failing = ()
    run_flow(server, steps=[{"check": "n <> 2"}])
    assert (taken(server), table("run.csv")) == ([1, 2, 3, 4], [])


def test_a_home_of_format_1_keeps_its_deliveries(server):
    send_as(server, "first")
    with closing(sqlite3.connect(History().home.folder / "ledger.sqlite")) as database:
        database.executescript("DROP TABLE logins; PRAGMA user_version = 1")
    assert send_as(server, "renewed").status == "skipped"
    assert send(server).status == "passed"
