import datetime as dt
import json
import sys
from contextlib import ExitStack, closing
from copy import replace
from decimal import Decimal

import polars as pl
import pytest
from casebook import command
from servers.postgres import postgres
from servers.relay import relay

import rowgate
from rowgate.errors import DataError, SurroundingsError, UsageError
from rowgate.io import places
from rowgate.io.block import Batch, Layout, Wanted
from rowgate.io.places.location import Location

pytestmark = pytest.mark.slow
BILLS = {"columns": {"id": {"type": "integer", "required": True}, "amount": {"type": "decimal", "scale": 2, "min": 0}}}
ROWS = pl.DataFrame({"id": ["1", "2", "3"], "amount": ["1.5", "-2", "3"]})
MANY = pl.DataFrame({"id": range(60_000)}).with_columns(note=pl.lit("x" * 200))


@pytest.fixture(scope="module")
def server():
    with postgres() as started:
        yield started


@pytest.fixture
def db(server):
    server.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return server


def target(db, table="t", **options):
    return places.destination(Location(db.url, {"table": table, **options}))


def staged(destination, frame, set_aside=False):
    stage = destination.stage(Layout(frame.schema, set_aside), "run")
    try:
        stage.write(stage.encode(Batch(frame)))
    except BaseException:
        stage.close()
        raise
    return closing(stage)


def write(db, frame, table="t", set_aside=False, **options):
    with staged(target(db, table, **options), frame, set_aside) as stage:
        stage.finish()
        stage.publish()


def read(db, **options):
    return rowgate.load({}).run({"from": db.url, **options}).valid


def tables(db):
    return [name for (name,) in db.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")]


def test_the_command_routes_a_table_to_two_others(db, tmp_path):
    write(db, ROWS, "raw")
    (tmp_path / "c.json").write_text(json.dumps(BILLS))
    raw, ok, bad = (f"{db.url}?table={name}" for name in ("raw", "public.ok", "bad"))
    done = command(["run", "c.json", raw, "--valid", ok, "--rejected", bad, "--json"], tmp_path)
    assert done.code == 0, done.err
    assert db.sql("SELECT * FROM ok") == [("1", "1.50"), ("3", "3.00")]
    assert db.sql("SELECT id, amount, _line, _rules FROM bad") == [("2", "-2", "2", "amount.min")]
    assert db.password not in done.out + done.err + str(db.sql("SELECT * FROM bad"))


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_failed_gate_changes_and_makes_no_table(db, mode):
    write(db, pl.DataFrame({"id": [9], "amount": [9]}), "old")
    for table in ("old", "new"):
        valid, rejected = {"to": db.url, "table": table, "mode": mode}, f"{db.url}?table=bad"
        assert rowgate.load(BILLS | {"gate": {"fail_above": 0}}).run(ROWS, valid=valid, rejected=rejected).errors
    assert (tables(db), db.sql("SELECT * FROM old")) == (["bad", "old"], [("9", "9")])


def test_every_type_survives_a_round_trip(db):
    db.sql(r"""
        CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN cents AS numeric(5,2);
        CREATE TABLE a (i smallint, n numeric, w numeric(60,20), d numeric(38,9), e numeric(4,1), r real, f float8,
            b bool, t text, u uuid, j jsonb, ints int[], texts text[], js jsonb[], day date, at timestamptz,
            open timestamptz, wall timestamp, clock time, span interval, bytes bytea, m mood, c cents, cash money,
            ip inet, code char(3), ats timestamptz[], blobs bytea[]);
        CREATE TABLE b (LIKE a);
        INSERT INTO a VALUES (-1, 1e-50, 123456789012345678901234567890123456789.00000000000000000001,
            12345678901234567890123456789.123456789, 'NaN', 0.1, 'NaN', true, E'a,"b"\r\n\\.', gen_random_uuid(),
            '{"a": [1.10, null]}', '{{1,2},{3,NULL}}', ARRAY['a"\', NULL, 'NULL', E'[\n]'], ARRAY['{"a":1}'::jsonb],
            'infinity', '2024-03-31 02:30:00.123456+05:30', '-infinity', '0001-01-01', '24:00', '1 mon 2 days 3s',
            '\x00ff', 'ok', 1.5, 1234.5, '10.0.0.1/8', 'a', ARRAY[now()], ARRAY['\x00'::bytea]);
        INSERT INTO a (n, f, r, t, j, ints, day, open, clock, e, bytes) VALUES
            ('Infinity', '-Infinity', 'Infinity', '', '"a\"b"', '{}', '0044-03-15 BC', now(), '10:00:01.5', 1, ''),
            (5, 0.1::float8 + 0.2::float8, 1e30, NULL, 'null', NULL, '2024-02-29', '0001-01-01 BC', NULL, NULL, NULL),
            (NULL, 5e-324, NULL, ' é', '7', NULL, '12024-01-01', NULL, NULL, NULL, NULL);
        INSERT INTO a DEFAULT VALUES""")
    result = rowgate.load({}).run(f"{db.url}?table=a", valid=f"{db.url}?table=b", rejected=f"{db.url}?table=bad")
    assert result.status == "passed", result.checks
    assert db.sql("SELECT * FROM b") == db.sql("SELECT * FROM a")
    first = read(db, query="SELECT d, at, bytes FROM a LIMIT 1;").row(0)
    moment = dt.datetime(2024, 3, 30, 21, 0, 0, 123456, dt.UTC)
    assert first == (Decimal("12345678901234567890123456789.123456789"), moment, b"\0\xff")


def test_values_that_no_type_has_are_rejected_not_nulled(db):
    contract = rowgate.load({"columns": {"n": {"type": "decimal", "scale": 1}, "d": {"type": "date"}}})
    query = "SELECT n::numeric(3,1), d::date FROM (VALUES ('1', 'epoch'), ('NaN', 'infinity')) v(n, d)"
    result = contract.run({"from": db.url, "query": query})
    assert result.valid.rows() == [(Decimal(1), dt.date(1970, 1, 1))]
    assert result.rejected.select("n", "d", "_rules").rows() == [("NaN", "infinity", "n.type;d.type")]


@pytest.mark.parametrize("values", [[None, "\\.", "", "\ufeffa", None, None], [None], ["\r", '"']])
def test_a_single_column_keeps_nulls_and_end_marks(db, values):
    write(db, pl.DataFrame({"v": values}, schema={"v": pl.String}))
    assert read(db, table="t")["v"].to_list() == values


def test_a_made_table_keeps_every_type(db):
    at = dt.datetime(2024, 1, 2, 3, 4, 5, 6)
    row = (1, 0.1, Decimal("1.50"), True, at.date(), at.time(), at, at.replace(tzinfo=dt.UTC), b"\0", "")
    frame = pl.DataFrame([row, (None,) * len(row)], orient="row")
    write(db, frame)
    assert read(db, table="t").rows() == frame.rows()


@pytest.mark.parametrize(
    "query", ["DELETE FROM t RETURNING *", "SELECT 1) q; COMMIT; DELETE FROM t; SELECT (1", "SELECT wipe()"]
)
def test_reading_changes_nothing(db, query):
    write(db, ROWS)
    db.sql("CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM t; SELECT 1' LANGUAGE sql")
    with pytest.raises((UsageError, SurroundingsError)):
        read(db, query=query)
    assert db.sql("SELECT count(*) FROM t") == [("3",)]


def test_the_digest_is_of_the_rows_that_are_read(db):
    write(db, ROWS)
    with ExitStack() as stack:
        first, same, later = (places.inputs(Location(f"{db.url}?table=t"), stack)[0] for _ in range(3))
        assert first.digest() == same.digest()
        write(db, ROWS)
        assert first.digest() != later.digest()
        assert sum(block().values.height for block in first.open(Wanted()).blocks()) == 3
    other_spelling = f"postgres://localhost:{db.port}/postgres?table=public.T&user={db.user}&password={db.password}"
    assert places.destination(Location(other_spelling)).identity == first.name


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("varchar(2)", "ab "),
        ("numeric(5,1)", Decimal("1.25")),
        ("numeric(50,1)", "125e-2"),
        ("numeric(2,0)", 100),
        ("smallint", 40_000),
        ("bigint", 1.5),
        ("real", 0.123456789),
        ("float8", 2**53 + 1),
        ("date", "01/02/2024"),
        ("date", "infinity"),
        ("timestamp(0)", dt.datetime(2024, 1, 1, 0, 0, 0, 5)),
        ("numeric(3,1)[]", "[1.25]"),
        ("text", "secret\0"),
        ("uuid", "secret"),
        ("jsonb", "secret"),
        ("text NOT NULL", None),
    ],
)
def test_a_value_is_never_changed_to_fit(db, declared, value):
    db.sql(f"CREATE TABLE t (price {declared})")
    with pytest.raises(DataError, match="price") as caught:
        write(db, pl.DataFrame({"price": [value]}))
    assert "secret" not in str(caught.value)
    assert db.sql("SELECT * FROM t") == []


def test_values_convert_where_nothing_is_lost(db):
    db.sql("CREATE TABLE t (id serial, f float8, unit_price numeric(9,3), day date, n int, big numeric(50,1))")
    write(db, pl.DataFrame({"F": 1, "Unit Price": 0.1, "day": "31 Jan 2024", "n": Decimal("6.0"), "big": "1.500"}))
    assert db.sql("SELECT * FROM t") == [("1", "1", "0.100", "2024-01-31", "6", "1.5")]


def test_every_difference_is_named_before_any_row(db):
    db.sql("CREATE TABLE t (amount int, day int, needed text NOT NULL)")
    with pytest.raises(UsageError, match=r"(?s)amont: amount.*day is integer.*needs needed"):
        target(db).stage(Layout(pl.Schema({"amont": pl.Int64, "day": pl.Date})), "run")


def test_modes(db):
    write(db, pl.DataFrame({"id": [1, 2], "v": ["a", "b"]}))
    write(db, pl.DataFrame({"id": [3], "v": ["c"]}))
    write(db, pl.DataFrame({"id": [2, 4], "v": ["B", "D"]}), mode="upsert", key="id")
    for ids, words in ([5, 5], "same key"), ([5, None], "key id is null"):
        with pytest.raises(DataError, match=words):
            write(db, pl.DataFrame({"id": ids, "v": ["x", "y"]}), mode="upsert", key=["id"])
    assert db.sql("SELECT string_agg(v, '' ORDER BY id) FROM t") == [("aBcD",)]
    with staged(target(db, mode="replace"), pl.DataFrame({"id": [7]})) as stage:
        stage.finish()
        assert read(db, table="t").height == 4
        stage.publish()
    assert db.sql("SELECT * FROM t") == [("7", None)]


def test_replacing_never_cascades(db):
    db.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE)")
    with pytest.raises(UsageError, match="child"):
        write(db, pl.DataFrame({"id": [1]}), mode="replace")


def test_rejects_always_land(db):
    write(db, pl.DataFrame({"a": ["x\0y"]}), set_aside=True)
    for _ in range(2):
        write(db, pl.DataFrame({"é" * 40 + "1": ["1"], "é" * 40 + "2": ["2"], "": ["3"]}), set_aside=True)
    assert db.sql("SELECT * FROM t") == [("x␀y", None, None, None), *[(None, "1", "2", "3")] * 2]


def test_hostile_names_stay_names(db):
    table = 'x"; DROP TABLE t; -- %s'
    frame = pl.DataFrame({'a"); --': [1], "*": ["%s"], "^a$": [2], "{0} %s": [3]})
    for _ in range(2):
        write(db, frame, table, mode="upsert", key=["*"])
    write(db, frame, '"a.b"')
    assert read(db, table=table).equals(frame)
    assert tables(db) == ["a.b", table]
    for long in ({"table": "t" * 64, "frame": frame}, {"frame": pl.DataFrame({"c" * 64: [1]})}):
        with pytest.raises(UsageError, match=r"63 bytes|too long"):
            write(db, **long)


def test_outputs_that_are_staged_together_do_not_wait_for_each_other(db):
    db.sql("CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES parent)")
    one = pl.DataFrame({"id": [1]})
    with ExitStack() as stack:
        stages = [stack.enter_context(staged(target(db, name), one)) for name in ("parent", "child", "new", "new")]
        stages += [stack.enter_context(staged(target(db, "bad"), pl.DataFrame({c: ["x"]}), True)) for c in "ab"]
        for stage in stages:
            stage.finish()
        for stage in stages:
            stage.publish()
    assert [len(db.sql(f"SELECT * FROM {name}")) for name in ("child", "new", "bad")] == [1, 2, 2]


def test_a_flow_loads_related_tables(db, tmp_path):
    db.sql("CREATE TABLE parent (id int PRIMARY KEY, amount numeric)")
    db.sql("CREATE TABLE child (id int REFERENCES parent, amount numeric)")
    write(db, ROWS, "raw")
    (tmp_path / "c.json").write_text(json.dumps(BILLS))
    shared = {"contract": "c.json", "from": f"{db.url}?table=raw"}
    inputs = {
        name: shared | {"valid": {"to": db.url, "table": name}, "rejected": f"{db.url}?table=bad_{name}"}
        for name in ("parent", "child")
    }
    (tmp_path / "flow.json").write_text(json.dumps({"inputs": inputs}))
    done = command("flow flow.json", tmp_path)
    assert done.code == 0, done.err
    assert [len(db.sql(f"SELECT * FROM {name}")) for name in ("parent", "child", "bad_child")] == [2, 2, 1]


@pytest.mark.parametrize("is_published", [True, False])
def test_a_ticket_tells_whether_the_commit_happened(db, is_published):
    with staged(target(db), ROWS) as stage:
        ticket = json.loads(json.dumps(stage.finish()))
        if is_published:
            stage.publish()
        assert target(db).recover(ticket) is is_published
    assert tables(db) == ["t"] * is_published


def test_a_server_that_crashes_gives_a_tickets_number_to_nobody_else():
    with postgres() as db:
        db.sql("CREATE TABLE t (id text, amount text); CREATE TABLE other (n int); CHECKPOINT")
        with staged(target(db), ROWS) as stage:
            ticket = stage.finish()
            db.crash(ticket["backend"])
        for _ in range(3):
            db.sql("INSERT INTO other VALUES (1)")
        assert (target(db).recover(ticket), db.sql("SELECT * FROM t")) == (False, [])


@pytest.mark.parametrize(("declared", "value"), [("name", "é" * 32), ('"char"', "ab")])
def test_text_that_the_server_would_cut_in_silence(db, declared, value):
    db.sql(f"CREATE TABLE t (v {declared})")
    with pytest.raises(DataError, match="more than"):
        write(db, pl.DataFrame({"v": [value]}))


def test_a_commit_is_on_disk_whatever_the_servers_habit(db):
    db.sql("CREATE TABLE t (id text, amount text, how text DEFAULT current_setting('synchronous_commit'))")
    write(db, ROWS, options="-c synchronous_commit=off")
    assert db.sql("SELECT DISTINCT how FROM t") == [("local",)]


@pytest.mark.parametrize(
    "cut", [{"cut_after_sent": 3_000_000}, {"cut_after_received": 9_000_000}, {"cut_before": b"COMMIT\0"}]
)
def test_a_cut_connection_loses_and_doubles_no_row(db, cut):
    write(db, MANY, "a")
    with relay(db.port) as line:
        vars(line).update(cut)
        url = replace(db, port=line.port).url
        places_ = {"valid": f"{url}?table=b", "rejected": f"{url}?table=bad"}
        with pytest.raises(SurroundingsError, match="connection was lost"):
            rowgate.load({}).run(f"{url}?table=a", **places_)
        assert (line.cuts, tables(db)) == (1, ["a"])
        rowgate.load({}).run(f"{url}?table=a", **places_)
    assert db.sql("SELECT count(*), count(DISTINCT id) FROM b") == [("60000", "60000")]


def test_a_commit_whose_answer_is_lost_is_settled(db):
    with relay(db.port) as line:
        line.cut_answer_to = b"COMMIT\0"
        write(replace(db, port=line.port), ROWS)
        line.cut_answer_to, line.refuses_after_cut, line.cuts = b"COMMIT\0", True, 0
        with pytest.raises(SurroundingsError, match="all of the rows or none"):
            write(replace(db, port=line.port), ROWS)
    assert db.sql("SELECT count(*) FROM t") == [("6",)]


@pytest.mark.parametrize(
    ("url", "options", "words"),
    [
        ("loader:hunter2@HERE?table=t", {}, "password authentication failed"),
        ("loader:hunter2@x/hunter2@HERE?table=t", {}, "password authentication failed"),
        ("loader@HERE?table=t&password=x@hunter2", {}, "password authentication failed"),
        ("loader@HERE?table=t", {"password": "hunter2"}, "password authentication failed"),
        ("loader:hunter2?hunter2@HERE?table=t", {}, "cannot be read"),
        ("loader:hunter2@HERE?tabel=t", {}, "did you mean table"),
    ],
)
def test_no_credential_is_in_any_error(db, url, options, words):
    with pytest.raises((SurroundingsError, UsageError), match=words) as caught:
        places.destination(Location("postgresql://" + url.replace("HERE", f"127.0.0.1:{db.port}/postgres"), options))
    assert "hunter2" not in str(caught.value)
    assert caught.value.__context__ is None


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    for name in [name for name in sys.modules if name.startswith("rowgate.io.places.postgres")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(UsageError, match="postgres extra"):
        places.destination(Location("postgresql://127.0.0.1:1/db?table=t"))
