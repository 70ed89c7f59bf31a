"""Frames of every type, from Polars, pandas and Arrow."""

import datetime as dt
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import rowgate

MOMENT = dt.datetime(2024, 1, 1, 1, 2, 3)
OPEN_GATE = {"allow_empty": True, "fail_above": "100%"}
EVERY_TYPE = pl.DataFrame(
    {
        "unsigned": pl.Series([2**64 - 1, 1, None], dtype=pl.UInt64),
        "float": pl.Series([0.1, float("nan"), None], dtype=pl.Float32),
        "decimal": [Decimal("1.50"), Decimal("2.00"), None],
        "bytes": [b"\xff", b"a", None],
        "category": pl.Series(["b", "a", None], dtype=pl.Categorical),
        "enum": pl.Series(["b", "a", None], dtype=pl.Enum(["b", "a"])),
        "nanoseconds": pl.Series([1, 2, None]).cast(pl.Datetime("ns")),
        "zoned": pl.Series([MOMENT, MOMENT.replace(day=2), None]).dt.replace_time_zone("Asia/Kolkata"),
        "duration": [dt.timedelta(1), dt.timedelta(0), None],
        "list": [[1], [], None],
        "struct": [{"at": MOMENT}, {"at": None}, None],
    }
)


def run(frame, **keys):
    return rowgate.run({"gate": OPEN_GATE, **keys}, frame)


@pytest.mark.parametrize("column", EVERY_TYPE.columns)
def test_any_type_is_a_key_and_passes_unchanged(column):
    steps = [{"dedupe": {"by": column}}, {"unique": {"by": column, "keep": "none"}}]
    result = run(pl.concat([EVERY_TYPE, EVERY_TYPE.head(2)], rechunk=False), steps=steps)
    assert_frame_equal(result.valid, EVERY_TYPE)


def test_an_empty_lazy_frame_keeps_its_types():
    assert_frame_equal(run(EVERY_TYPE.clear().lazy(), steps=[{"dedupe": {}}]).valid, EVERY_TYPE.clear())


@pytest.mark.parametrize(
    ("values", "kind", "rejected"),
    [
        ([MOMENT.date(), MOMENT], "date", 1),
        ([MOMENT.replace(tzinfo=dt.UTC), MOMENT], "timestamp", 1),
        ([1.5, True], "float", 1),
        ([1, 2.0], "integer", 0),
    ],
)
def test_mixed_objects_are_not_bent_to_the_first_type(values, kind, rejected):
    frame = pd.DataFrame({"x": pd.Series(values, dtype=object)})
    assert run(frame, columns={"x": kind}).rows.rejected == rejected


@pytest.mark.parametrize("library", [pd.DataFrame, pa.table])
def test_a_fixed_offset_is_an_instant(library):
    frame = library({"at": pd.to_datetime(["2024-01-01T05:30:00+05:30"])})
    valid = pl.DataFrame(run(frame, columns={"at": "timestamp"}).valid)
    assert valid["at"].to_list() == [dt.datetime(2024, 1, 1, tzinfo=dt.UTC)]


@pytest.mark.parametrize("library", [pd.DataFrame, pa.table])
def test_uuids_are_text(library):
    key = UUID("123e4567-e89b-42d3-a456-426614174000")
    result = run(library({"id": [key, None]}), columns={"id": {"format": "uuid", "in": [str(key)]}})
    assert result.rows.valid == 2


def test_a_wide_decimal_keeps_its_digits():
    table = pa.table({"n": pa.array([Decimal(10**45 + 1)], pa.decimal256(50, 0))})
    assert run(table).valid["n"].to_pylist() == [str(10**45 + 1)]


def test_integers_inside_pandas_objects_stay_exact():
    values = [{"n": 2**60 + 1}, {"n": None}]
    assert run(pd.DataFrame({"x": values})).valid["x"].tolist() == values


def test_an_index_level_that_is_a_column_too_comes_once():
    frame = pd.DataFrame({"a": [1], "b": [2]}).set_index(["a", "b"], drop=False).drop(columns="b")
    assert run(frame).valid.to_dict("list") == {"b": [2], "a": [1]}


def test_a_lazy_query_that_fails_quotes_no_value():
    why = run(pl.LazyFrame({"a": ["zebra"]}).cast(pl.Int8)).why_failed()
    assert "collect()" in why
    assert "zebra" not in why


def test_what_is_no_frame_is_a_wrong_call():
    with pytest.raises(rowgate.UsageError, match="not Expr"):
        run(pl.col("a"))


def test_an_infinite_figure_fails_its_measure():
    result = run(pl.DataFrame({"x": [float("inf")]}), steps=[{"measure": "max(x)"}])
    assert "no finite number" in result.why_failed()


def test_a_contract_takes_series_and_numpy_numbers():
    column = rowgate.Column(type="integer", in_=pl.Series([1, 5]), max=np.int64(2))
    assert run(pl.DataFrame({"n": [1, 2, 5]}), columns={"n": column}).rejected["_rules"].to_list() == ["n.in", "n.max"]


def test_a_part_of_a_struct_is_no_extra_field_to_a_schema():
    schema = {"properties": {"dept": {}}, "additionalProperties": False}
    frame = pl.DataFrame({"dept": [{"id": 1}]})
    assert run(frame, columns={"dept_id": {"from": "dept.id"}}, json_schema={"value": schema}).rows.valid == 1


def test_threads_share_a_contract_and_nothing_else():
    steps = [{"derive": {"total": "sum(n)"}}, {"dedupe": {"by": "n", "order_by": "n"}}, {"drop_empty_columns": True}]
    contract = rowgate.load({"columns": {"n": {"type": "integer", "unique": True}}, "steps": steps})

    def valid_rows(n):
        frame = pl.DataFrame({"n": [n, n], "note": [None if n % 2 else "even"] * 2}, {"n": pl.Int64, "note": pl.String})
        return contract.run(frame).valid.rows()

    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(valid_rows, range(16)))
    assert found == [[(n, 2 * n) if n % 2 else (n, "even", 2 * n)] for n in range(16)]


def test_a_contract_inferred_from_a_database_is_named_after_the_table(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("create table orders (n); insert into orders values (1)")
    assert "\nname: orders\n" in rowgate.infer(f"sqlite:///{tmp_path}/shop.db?table=orders")


@pytest.mark.parametrize("column", [{}, {"clean": "trim(id)"}])
def test_ids_that_pandas_has_made_floats_still_match(column):
    pandas = pytest.importorskip("pandas")
    with_gap, texts = pandas.DataFrame({"id": [5012, None, 7.5]}), pl.DataFrame({"id": ["5012", "9"]})
    contract = rowgate.load({"columns": {"id": column}, "steps": [{"absent": {"table": "blocked", "by": "id"}}]})
    assert contract.run(texts, tables={"blocked": with_gap}).valid["id"].to_list() == ["9"]
    assert contract.run(with_gap, tables={"blocked": texts}).valid["id"].dropna().to_list() == ["7.5"]


@pytest.mark.parametrize(
    ("clean", "kind", "expected"),
    [
        ("replace(amount, '-', '')", {"type": "float"}, [1.234, 2.5]),
        ("trim(amount)", {"type": "float"}, [-1.234, 2.5]),
        ("trim(amount)", {}, ["-1.234", "2.5"]),
        ("abs(cast(amount as double))", {"type": "float"}, [1.234, 2.5]),
    ],
)
def test_clean_does_not_turn_a_stored_point_into_a_thousands_mark(clean, kind, expected):
    contract = {"read": {"decimal": ",", "thousands": "."}, "columns": {"amount": {"clean": clean, **kind}}}
    assert rowgate.run(contract, pl.DataFrame({"amount": [-1.234, 2.5]})).valid["amount"].to_list() == expected


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.Decimal(8, 2)])
def test_a_null_word_is_found_however_its_number_is_stored(dtype):
    frame = pl.DataFrame({"n": [1, -999]}).cast(dtype)
    valid = rowgate.run({"columns": {"n": {"type": "integer", "null_values": ["-999"]}}}, frame).valid
    assert valid["n"].to_list() == [1, None]


def test_numbers_among_text_and_periods_keep_their_meaning_in_pandas():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"n": [1.234, "-", "1.234"], "month": pandas.PeriodIndex(["2024-01"] * 3, freq="M")})
    read = {"decimal": ",", "thousands": ".", "null_values": ["-"]}
    valid = rowgate.run({"read": read, "columns": {"n": "float"}}, frame).valid
    assert (valid["n"].dropna().to_list(), valid["month"][0]) == ([1.234, 1234], "2024-01")


def test_an_id_is_one_key_as_an_integer_and_as_a_float():
    integers, floats = pl.DataFrame({"id": [1, 2]}), pl.DataFrame({"id": [1.0, 2.5, None]})
    together = rowgate.run({"columns": {"id": {"unique": True}}}, [integers, floats])
    assert together.valid["id"].to_list() == ["1", "2", "2.5", None]
    contract = rowgate.load({"name": "ids", "steps": [{"unique": {"by": "id", "remember": "1d"}}]})
    assert [contract.run(frame).rows.rejected for frame in (integers, floats)] == [0, 1]
