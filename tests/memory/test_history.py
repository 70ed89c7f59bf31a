import json
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from casebook import command

import rowgate
from rowgate.ledger import database
from rowgate.ledger.runs import History

NUMBERS = {"name": "numbers", "columns": {"n": {"type": "integer"}}}
REMEMBERS = {**NUMBERS, "steps": [{"unique": {"by": "n", "remember": "forever"}}]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("n\n1\n2\nx\n")


def test_runs_are_listed_and_shown():
    first = rowgate.run(NUMBERS, "in.csv", valid="out.csv")
    second = rowgate.check(NUMBERS, "in.csv")
    rowgate.check({"name": "other"}, "in.csv")
    assert second.earlier() == [first]
    assert History().run(second.run_id).result.earlier() == [first]
    listed = json.loads(command("runs --json --contract numbers").out)
    assert [(run["command"], run["state"]) for run in listed] == [("check", "unpublished"), ("run", "published")]
    assert listed[0]["fingerprint"] == listed[1]["fingerprint"] != History().runs()[0].fingerprint
    assert (
        json.loads(command(["runs", first.run_id, "--json"]).out).items()
        >= json.loads(json.dumps(first.to_dict())).items()
    )
    assert len(command("runs --limit 2").out.splitlines()) == 3
    assert "Data Quality Check" in command(["runs", first.run_id]).out
    assert command("runs nothing").code == 2


def test_pruning_keeps_keys_and_deliveries():
    rowgate.run(REMEMBERS, "in.csv", valid="out.csv")
    assert [command(["runs", "--prune", age]).out for age in ("1d", "0s")] == ["deleted 0 runs\n", "deleted 1 run\n"]
    assert command("runs --prune soon").code == 2
    assert rowgate.run(REMEMBERS, "in.csv", valid="out.csv").status == "skipped"
    assert rowgate.check(REMEMBERS, "in.csv").rows.valid == 0


def test_frames_and_listing_leave_the_home_alone(home):
    assert rowgate.run(NUMBERS, pl.DataFrame({"n": [1]})).earlier() == []
    assert command("runs --json").out == "[]\n"
    assert not home.exists()


def test_the_contracts_home_starts_from_its_folder(home):
    Path("rules").mkdir()
    Path("rules/c.json").write_text(json.dumps({**REMEMBERS, "home": "kept"}))
    result = rowgate.run("rules/c.json", "in.csv", valid="out.csv")
    assert result.run_id in command("runs --home rules/kept").out
    assert not home.exists()


@pytest.mark.parametrize("fault", ["no folder", "newer", "damaged"])
def test_an_unusable_home_stops_only_runs_that_need_it(home, fault):
    if fault == "no folder":
        home.touch()
    else:
        home.mkdir()
        with closing(sqlite3.connect(home / "ledger.sqlite")) as ledger:
            ledger.execute("PRAGMA user_version = 99")
    if fault == "damaged":
        (home / "ledger.sqlite").write_text("no database " * 100)
    result = rowgate.run(NUMBERS, "in.csv", valid="out.csv")
    assert (result.rows.valid, result.earlier()) == (2, [])
    assert "not recorded" in result.notes[0]
    with pytest.raises(rowgate.SurroundingsError, match="newer rowgate" if fault == "newer" else "cannot be used"):
        rowgate.run(REMEMBERS, "in.csv", valid="other.csv")
    assert not Path("other.csv").exists()


def test_an_older_home_is_migrated(home, monkeypatch):
    rowgate.check(NUMBERS, "in.csv")
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, ["CREATE TABLE later (n)"]])
    assert len(History().runs()) == 1
    with closing(sqlite3.connect(home / "ledger.sqlite")) as ledger:
        assert ledger.execute(
            "SELECT user_version, (SELECT count(*) FROM later) FROM pragma_user_version"
        ).fetchone() == (len(database.MIGRATIONS) + 1, 0)


def test_checks_of_a_sample_do_not_move_what_a_run_is_measured_against():
    contract = rowgate.load({"name": "feed", "steps": [{"measure": "count(*)", "change_above": "30%"}]})
    whole, sample = (pl.DataFrame({"n": range(count)}) for count in (100, 72))
    results = [contract.run(whole), contract.check(sample), contract.check(sample), contract.run(whole)]
    assert [result.status for result in results] == ["passed"] * 4
