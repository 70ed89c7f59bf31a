import json
import sqlite3
from dataclasses import astuple
from pathlib import Path

import polars as pl
import pytest
from casebook import command, table
from servers.api import api
from servers.postgres import postgres

from rowgate import SurroundingsError, UsageError, load
from rowgate.flows import load_flow
from rowgate.io.places import local
from rowgate.ledger.runs import History

PEOPLE = {
    "name": "people",
    "columns": {"id": {}, "age": {"type": "integer", "sensitive": True}},
    "steps": [{"unique": {"by": "id", "remember": "forever"}}],
}
BILLS = {
    "name": "bills",
    "steps": [{"lookup": {"table": "people", "by": "id", "take": ["age"]}}, {"check": "age - 18 >= 0"}],
}
DATABASE = "sqlite:///w.db?table="


def nightly(people="people.out.csv", **more):
    Path("people.csv").write_text("id,age\np1,30\np2,9898989\np3,-9898989\n")
    inputs = {
        "people": {"contract": PEOPLE, "from": "people.csv", "valid": people, "rejected": "p.csv"},
        "bills": {"contract": BILLS, "from": "bills.csv", "valid": f"{DATABASE}bills", "rejected": "b.csv"},
    }
    return load_flow({"inputs": inputs, **more})


def loaded(name="bills"):
    return sqlite3.connect("w.db").execute(f"SELECT id, age FROM {name}").fetchall()


@pytest.mark.parametrize("place", ["people.out.csv", "people.parquet", f"{DATABASE}people&mode=upsert&key=id"])
def test_a_skipped_input_is_read_back_from_its_destination(place):
    flow = nightly(place)
    Path("bills.csv").write_text("id\np1\n")
    assert flow.run().status == "passed"
    Path("bills.csv").write_text("id\np2\np3\n")
    second = flow.run()
    assert [result.status for result in second.inputs.values()] == ["skipped", "warned"]
    assert loaded() == [("p1", 30), ("p2", 9898989)]
    assert "9898989" not in json.dumps(second.to_dict())
    assert (flow.run().status, len(loaded())) == ("skipped", 2)


def test_a_stopped_flow_remembers_no_key_and_no_delivery():
    Path("bills.csv").write_text("id\np1\n")
    stopped = nightly(then=[{"stop": "not today"}]).run()
    assert (stopped.status, stopped.stops, "valid" in stopped.outputs) == ("failed", ["not today"], False)
    assert nightly().run().inputs["people"].rows.valid == 3


def test_a_retry_under_the_same_id_needs_no_input_and_doubles_nothing():
    flow = nightly()
    Path("bills.csv").write_text("id\np1\n")
    first = flow.run(run_id="night")
    Path("bills.csv").unlink()
    again = flow.run(run_id="night")
    assert (again.status, again.rows, loaded()) == ("passed", first.rows, [("p1", 30)])
    with pytest.raises(SurroundingsError, match="no such file"):
        flow.run(run_id="another")


def test_a_table_that_refuses_its_rows_stops_all_outputs():
    sqlite3.connect("w.db").execute("CREATE TABLE bills (id TEXT CHECK (id = 'other'), age INTEGER)")
    Path("bills.csv").write_text("id\np1\n")
    outcome = nightly(then=[{"if": "DQErrors > 0", "stop": "refused"}]).run()
    assert (outcome.inputs["bills"].status, outcome.stops) == ("failed", ["refused"])
    assert not Path("people.out.csv").exists()


def test_a_failure_between_two_outputs_says_what_is_published_and_a_retry_finishes(monkeypatch):
    Path("bills.csv").write_text("id\np1\n")
    rename = local._rename

    def fail_on_bills(ready, target):
        if target.name == "b.csv":
            raise OSError(5, "Input/output error")
        rename(ready, target)

    with monkeypatch.context() as patch, pytest.raises(SurroundingsError, match=r"already: people.*--run-id n1"):
        patch.setattr(local, "_rename", fail_on_bills)
        nightly(f"{DATABASE}people").run(run_id="n1")
    assert nightly(f"{DATABASE}people").run(run_id="n1").status == "passed"
    assert (len(loaded("people")), loaded()) == (3, [("p1", 30)])


def test_an_api_that_refuses_too_much_holds_back_the_other_outputs():
    with api(lambda call: 422) as server:
        inputs = {
            "file": {"contract": {}, "from": "in.csv", "valid": "ok.csv"},
            "api": {"contract": {}, "from": "in.csv", "valid": server.url, "rejected": "r.csv"},
        }
        outcome = load_flow({"inputs": inputs}).run()
    assert (outcome.status, outcome.inputs["api"].rows.rejected, len(table("r.csv"))) == ("failed", 3, 3)
    assert not Path("ok.csv").exists()
    assert outcome.verdict == "No rows were sent on, because api failed."


def test_frames_are_inputs_and_progress_only_rises():
    item = {"contract": {"columns": {"n": "integer"}}, "from": pl.DataFrame({"n": [1, 2]})}
    seen = []
    outcome = load_flow({"inputs": {"a": item | {"valid": "a.csv"}, "b": item}}).run(progress=seen.append)
    assert (outcome.status, table("a.csv")) == ("passed", [{"n": "1"}, {"n": "2"}])
    assert [step.percent for step in seen] == sorted(step.percent for step in seen)
    assert [(step.percent, step.rows) for step in seen if step.state == "done"] == [(100, 4)]


def test_json_stands_alone_and_holds_each_inputs_result():
    Path("f.yaml").write_text("{inputs: {a: {contract: {}, from: in.csv, valid: ok.csv}}, then: [{log: hello}]}")
    code, out, err = astuple(command("flow f.yaml --json"))
    result = json.loads(out)
    assert (code, result["status"], result["errors"], result["warnings"]) == (0, "passed", 0, 0)
    assert (result["inputs"]["a"]["rows"]["valid"], result["context"]["DQValid"]) == (3, "ok.csv")
    assert "log: hello" in err


def test_an_activity_finds_its_tables_in_a_database():
    sqlite3.connect("w.db").executescript("CREATE TABLE Actuals (n INTEGER); INSERT INTO Actuals VALUES (1), (NULL)")
    activity = {"stagingTables": [{"tableName": "Actuals", "settings": [{"column": "n", "rule": "required"}]}]}
    outcome = load_flow(activity).run(variables={"STAGING": "sqlite:///w.db"})
    assert (outcome.status, outcome.errors) == ("warned", 1)


@pytest.mark.parametrize(("options", "update", "age"), [("", "", 30), ("&mode=upsert&key=id", "p1,31\n", 31)])
def test_files_that_were_loaded_before_stay_in_the_table_beside_new_ones(options, update, age):
    contract = PEOPLE | {"steps": [{"dedupe": {"by": ["id", "age"], "remember": "forever"}}]}
    people = {"contract": contract, "from": "people_*.csv", "rejected": "p.csv"}
    bills = {"contract": BILLS, "from": "bills.csv", "valid": "ok.csv"}
    flow = load_flow({"inputs": {"people": people | {"valid": f"{DATABASE}people{options}"}, "bills": bills}})
    Path("people_1.csv").write_text("id,age\np1,30\n")
    Path("bills.csv").write_text("id\np1\n")
    flow.run()
    Path("people_2.csv").write_text(f"id,age\np2,40\n{update}")
    Path("bills.csv").write_text("id\np1\np2\n")
    assert flow.run().status == "passed"
    assert table("ok.csv") == [{"id": "p1", "age": str(age)}, {"id": "p2", "age": "40"}]


def test_the_audit_trail_knows_a_flow_by_its_id():
    Path("bills.csv").write_text("id\np1\n")
    nightly().run(run_id="night")
    inputs = json.loads(command("runs night --json").out)["inputs"]
    assert {name: run["rows"]["read"] for name, run in inputs.items()} == {"people": 3, "bills": 1}
    assert "night.bills" in command("runs night").out
    assert "has no run nigh" in command("runs nigh").err


def sharing(rejects, second="b.csv"):
    Path("other.csv").write_text("m\n1\n2\nyak\n")
    inputs = {
        "a": {"contract": {"columns": {"n": "integer"}}, "from": "in.csv", "valid": "a.csv", "rejected": rejects},
        "b": {"contract": {"columns": {"m": "integer"}}, "from": "other.csv", "valid": second, "rejected": rejects},
    }
    return load_flow({"inputs": inputs})


@pytest.mark.parametrize("place", ["w.db?table=rejects", "delta://rejects"])
def test_inputs_share_a_table_that_their_rejects_are_appended_to(place):
    assert "," not in sharing(place).run().context["DQRejected"]
    rows = load({}).run(place.removeprefix("delta://")).valid
    assert rows.select("n", "m").sort("m").rows() == [("zebra", None), (None, "yak")]


@pytest.mark.parametrize("place", ["r.csv", "w.db?table=rejects&mode=replace"])
def test_inputs_share_no_place_that_is_replaced(place):
    with pytest.raises(UsageError, match="cannot take both"):
        sharing(place).run()


@pytest.mark.slow
def test_a_shared_table_of_rejects_does_not_block_an_api_that_is_served_first():
    with postgres() as database, api() as server:
        sharing(f"{database.url}?table=rejects", server.url).run()
        assert database.sql("SELECT n, m FROM rejects ORDER BY n") == [("zebra", None), (None, "yak")]


def test_spark_is_refused_by_name():
    assert "a flow cannot run on Spark" in command("flow f.yaml --engine spark").err


@pytest.mark.parametrize("least, status, published", [(1, "failed", 1), (0, "warned", 3)])
def test_a_delta_constraint_is_tested_before_any_output_is_published(least, status, published):
    deltalake = pytest.importorskip("deltalake")
    pl.DataFrame({"m": [5]}).write_delta("lake")
    deltalake.DeltaTable("lake").alter.add_constraint({"large": f"m > {least}"})
    assert sharing("w.db?table=rejects", "lake").run().status == status
    assert (Path("a.csv").exists(), pl.read_delta("lake").height) == (status == "warned", published)


def test_rows_that_an_input_leaves_out_as_remembered_are_still_in_its_table():
    flow = nightly(f"{DATABASE}people")
    Path("bills.csv").write_text("id\np1\n")
    flow.run()
    Path("people.csv").write_text("id,age\np1,30\np4,40\np5,50\n")
    Path("bills.csv").write_text("id\np1\np4\n")
    flow.run()
    assert loaded() == [("p1", 30), ("p1", 30), ("p4", 40)]


def with_job():
    Path("cards.csv").write_text("id,card,most\n1,SECRET,9.50\n")
    columns = {"card": {"sensitive": True}, "most": {"type": "decimal", "scale": 2}}
    cards = {"name": "cards", "columns": columns, "steps": [{"sql": "select id, card as pan, most from input"}]}
    checks = [{"check": "most > 5"}, {"check": "pan = bill", "action": "flag"}]
    bills = {"name": "bills", "steps": [{"lookup": {"table": "cards", "by": "id", "take": ["pan", "most"]}}, *checks]}
    inputs = {
        "cards": {"contract": cards, "from": "cards.csv", "valid": f"{DATABASE}cards", "rejected": "c.csv"},
        "bills": {"contract": bills, "from": "bills.csv", "valid": "bills.out.csv"},
    }
    return load_flow({"inputs": inputs})


def test_a_skipped_input_keeps_the_types_and_secrets_that_its_job_gave():
    Path("bills.csv").write_text("id,bill\n1,A\n")
    first, second = with_job().run(), with_job().run()
    assert (second.inputs["cards"].status, second.inputs["bills"].rows) == ("skipped", first.inputs["bills"].rows)
    assert "pan is •••" in json.dumps(second.to_dict(), ensure_ascii=False)


def test_a_skipped_input_whose_secrets_nobody_knows_any_more_is_no_table():
    Path("bills.csv").write_text("id,bill\n1,A\n")
    with_job().run()
    History().prune("1ms")
    told = json.dumps(with_job().run().to_dict())
    assert "--force loads it again" in told and "SECRET" not in told


def test_a_replay_masks_what_the_flow_masked():
    Path("bills.csv").write_text("id\np1\np3\n")
    nightly().run()
    alone = load(BILLS | {"tables": {"people": {"from": "people.out.csv", "columns": {"age": "integer"}}}})
    result = alone.replay("b.csv", valid="late.csv")
    assert result.rows.rejected == 1 and "9898989" not in json.dumps(result.to_dict())
