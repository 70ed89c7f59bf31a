import datetime as dt
import random
import sqlite3
from decimal import Decimal

import polars as pl
import pytest

import rowgate
from rowgate.errors import ContractError, SurroundingsError
from rowgate.steps.jobs.sql import Sql

_draw = random.Random(5)


def _column(choices, size):
    return [_draw.choice([*choices, None]) for _ in range(size)]


ROWS = pl.DataFrame({"id": range(60), "k": _column(range(8), 60), "n": _column(range(20), 60), "t": _column("abc", 60)})
OTHER = pl.DataFrame({"k": _column(range(3, 12), 15), "m": _column(range(20), 15)})


def run(query, rows=ROWS, **more):
    terms = {"tables": {"other": {"from": OTHER}}, "steps": [{"sql": query, **more}]}
    return rowgate.load(terms | {"gate": {"allow_empty": True, "fail_above": "100%"}}).run(rows)


@pytest.mark.parametrize(
    "query",
    [
        "select * from input",
        "SELECT ID, N + 1 AS more FROM Input WHERE T = 'a';",
        "select t, count(*), count(n), sum(n), min(n), count(distinct k) from input group by t",
        "select k % 2 as odd, sum(n) + 1 from input group by k % 2 having count(*) > 2",
        "select k + 1 as j, sum(n) filter (where t = 'a') as s from input group by j",
        "select t, sum(n) as s from input group by 1 having s > (select max(m) from other)",
        "select count(*), sum(n) from input where id < 0",
        "select t, sum(n), sum(sum(n)) over () from input group by t",
        "select k, sum(k), sum(k) over () from input group by k",
        "select distinct t, k from input",
        "select id, m from input join other using (k)",
        "select k, id, other.k as j, m from input left join other using (k)",
        "select k, id, m from input full join other using (k)",
        *(
            f"select i.id, o.k, m from input i {how} join other o on {on}"
            for how in ("inner", "left", "right", "full outer")
            for on in ("o.k = i.k", "i.k = o.k and n > m", "n < m - 15")
        ),
        "select id, m from input, other where input.k = other.k and n > 3",
        "select a.id, b.id as next from input a join input b on a.id + 1 = b.id",
        "select id from input where k in (select k from other)",
        "select id from input where k not in (select k from other)",
        "select id from input where k not in (select k from other where k is not null)",
        "select id from input where k not in (select k from other where k > 99)",
        "select id from input i where exists (select 1 from other o where o.k = i.k and m > n)",
        "select id from input i where not exists (select * from other where k = i.k)",
        "select id from input where exists (select 1 from other)",
        "with big as (select * from input where n > 9) select a.id from big a join big b on a.k = b.k",
        "with input2(a) as (select k from input) select a from input2",
        "select s from (select k, sum(n) s from input group by k) where s > 50",
        "select k from input union select k from other",
        "select k, 'x' as side from input union all select k, null from other",
        "select k from input except select k from other",
        "select k from input intersect select k from other",
        "select id, row_number() over (partition by t order by id desc) r, sum(n) over (partition by k) from input",
        "select id, n from input order by n desc nulls last, id limit 7 offset 2",
        "select id as n from input order by n desc limit 3",
        "select id from input union all select m from other order by 1 desc nulls last limit 4",
        "select 1 as one from input",
        "select id from input limit 5",
    ],
)
def test_a_query_agrees_with_sqlite(query):
    database = sqlite3.connect(":memory:")
    for name, frame in {"input": ROWS, "other": OTHER}.items():
        database.execute(f"create table {name} ({', '.join(frame.columns)})")
        database.executemany(f"insert into {name} values ({', '.join('?' * frame.width)})", frame.rows())
    expected, found = database.execute(query).fetchall(), run(query).valid.rows()
    database.close()
    assert found == expected if "limit" in query else sorted(found, key=repr) == sorted(expected, key=repr)


def test_order_follows_the_input_across_blocks():
    rows = pl.select(id=pl.int_range(300_000, 0, -1)).with_columns(k=pl.col("id") % 1000)
    assert run("select id from input left join other using (k)", rows).valid["id"].is_sorted(descending=True)
    groups = run("select k, count(*) c from input group by all", rows).valid
    assert groups["k"].to_list() == rows["k"].head(1000).to_list()


def test_spark_spellings():
    query = "select * except (t, n) from input qualify row_number() over (partition by k order by id) = 1"
    assert run(query).valid.equals(ROWS.unique("k", keep="first", maintain_order=True).select("id", "k"))
    for how in ("semi", "anti"):
        found = run(f"select `id` from input left {how} join other using (k)").valid
        assert found.equals(ROWS.join(OTHER, on="k", how=how, maintain_order="left").select("id"))


def test_dates_and_decimals_are_exact():
    days = [dt.date(2024, 1, 1), dt.date(2024, 3, 1)]
    rows = pl.DataFrame({"a": days, "b": days[1:] * 2, "x": [Decimal("0.10"), Decimal("0.20")]})
    query = "select datediff(b, a) d, nvl(x, 0) * 3 y from input where b - a <= 30 and a >= '2024-01-01'"
    assert run(query, rows).valid.rows() == [(0, Decimal("0.60"))]
    assert run("select avg(x) m from input group by b", rows).valid.item() == Decimal("0.15")


def test_a_row_that_cannot_be_worked_out_is_rejected():
    rows = pl.DataFrame({"n": [2**62, 1, 0]})
    result = run("select n * 4 as big from input where 8 div n >= 0", rows)
    assert result.valid.rows() == [(4,)]
    assert result.rejected["_reasons"].to_list() == ["sql_1 met overflow", "sql_1 met division by zero"]


@pytest.mark.parametrize(
    "query",
    ["select sum(n) s from input", "select max(n * 2) s from input", "select 1 a from (select n + n from input)"],
)
def test_overflow_that_no_row_can_carry_fails_the_job(query):
    with pytest.raises(SurroundingsError, match="sql_1 met overflow"):
        run(query, pl.DataFrame({"n": [2**62] * 3}))


def test_a_filter_guards_what_follows_it():
    query = "select sum(8 div n) s from (select * from input where n <> 0)"
    assert run(query, pl.DataFrame({"n": [0, 2]})).valid.item() == 4


def test_names_are_never_patterns():
    rows = pl.DataFrame({"*": [1], "^a$": [2], "a": [3], "d.e": [4]})
    assert run("select * from input", rows).valid.equals(rows)
    assert run('select "*" + "^a$" + d.e as "^b$" from input', rows).valid.to_dicts() == [{"^b$": 7}]


def test_a_text_key_is_read_as_the_other_keys_type():
    assert run("select distinct k from input join other using (k)", pl.DataFrame({"k": ["007"]})).valid.rows() == [(7,)]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("select * form input", "cannot read"),
        ("select 1; select 2", "one SELECT"),
        ("delete from input", "one SELECT"),
        ("select * from read_csv('x.csv')", "no file access"),
        ("select * from 'x.csv'", "no table x.csv"),
        ("select * from others", "did you mean other"),
        ("select idd from input", "did you mean id"),
        ("select k from input join other on input.k = other.k", "ambiguous"),
        ("select * from input join other on input.k = other.k", "two columns named k"),
        ("select id, sum(n) from input", "id must be in group by"),
        ("select * from input where sum(n) > 1", "having"),
        ("select * from input where t > 3", "type"),
        ("select * from input natural join other", "natural"),
        ("select distinct on (k) * from input", "distinct on"),
        ("select k from input group by rollup (k)", "rollup"),
        ("with recursive a as (select 1) select * from a", "recursive"),
        ("select * from input tablesample (5)", "sample"),
        ("select (select max(m) from other where k = input.k) from input", "exists"),
    ],
)
def test_mistakes_are_named(query, words):
    with pytest.raises(ContractError, match=words):
        run(query)


@pytest.mark.parametrize(
    ("query", "crosses"),
    [
        ("select id, n + 1 m from input where k in (select max(k) from other)", False),
        ("with a as (select * from input) select * from (select * from a) left join other using (k)", False),
        ("select sum(n) from input", True),
        ("select * from (select distinct k from input)", True),
        ("with a as (select * from input) select * from a join a b using (k)", True),
        ("with input as (select 1 a) select * from input", True),
        ("select * from input where n > (select avg(n) from input)", True),
        ("select lag(n) over () from input", True),
        ("select * from other left join input using (k)", True),
        ("select * from input full join other using (k)", True),
        ("select * from input limit 1", True),
        ("select k from input union all select 1", True),
    ],
)
def test_only_a_row_wise_query_is_said_not_to_cross_rows(query, crosses):
    assert Sql(query).crosses_rows is crosses


def test_json_values_of_a_table_keep_their_types(tmp_path):
    (tmp_path / "rates.jsonl").write_text('{"k":"a","rate":1.5,"other":1}\n{"k":"b","rate":2,"other":"x"}\n')
    query = "select k, rate, other from input left join rates using (k)"
    terms = {"tables": {"rates": {"from": str(tmp_path / "rates.jsonl")}}, "steps": [{"sql": query}]}
    rowgate.load(terms).run(pl.DataFrame({"k": ["b", "a", "c"]}), valid=tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text().splitlines() == [
        '{"k":"b","rate":2,"other":"x"}',
        '{"k":"a","rate":1.5,"other":1}',
        '{"k":"c","rate":null,"other":null}',
    ]
