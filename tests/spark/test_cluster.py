"""Spark beside the embedded engine, on a cluster of two executor processes."""

import hashlib
import json
import os
import random
import re
import socket
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from unittest import mock

import polars as pl
import pyspark
import pytest
from casebook import cases_in, command, play
from polars.testing import assert_frame_equal
from pyspark.sql import SparkSession, functions

import rowgate
from rowgate.running.request import Request
from rowgate.spark import Spark, for_each_batch

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("spark")]
ANSI, ZONE = "spark.sql.ansi.enabled", "spark.sql.session.timeZone"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": "2",
        "spark.locality.wait": "0",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.executorEnv.POLARS_MAX_THREADS": "1",
        # Short jobs are over before the optimising compiler pays.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    with mock.patch.dict(os.environ, PYSPARK_PYTHON=sys.executable, SPARK_HOME=str(Path(pyspark.__file__).parent)):
        session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
        yield session
        session.stop()


@pytest.fixture
def spark(cluster):
    cluster.conf.set(ANSI, "true")
    cluster.conf.set(ZONE, "Asia/Kolkata")
    return cluster


def told(result):
    """All that a result says, but for when it ran."""
    return {key: value for key, value in result.items() if key not in ("started", "seconds")}


def digest_of_case(case, folder, words, spark):
    """Plays a case, and sums up its result and every CSV file that it leaves."""
    digest = hashlib.sha256()

    def run(words, folder, env):
        spark.conf.set(ZONE, (env or {}).get("TZ", "America/Denver"))
        outcome = command(words, folder)
        result = json.loads(outcome.out or "{}")
        for text in [json.dumps(told(result)), *(path.read_text() for path in sorted(folder.glob("*.csv")))]:
            digest.update(text.replace(result.get("run_id", "?"), "").encode())
        return outcome

    play(case, folder, words, run)
    return digest.hexdigest()


@pytest.mark.parametrize("case", cases_in("core.yaml", "steps.yaml"), ids=lambda case: case["name"])
def test_case_with_ansi_on_and_off(case, spark, tmp_path):
    embedded = digest_of_case(case, tmp_path / "embedded", [], spark)
    for ansi in ("true", "false"):
        spark.conf.set(ANSI, ansi)
        assert digest_of_case(case, tmp_path / ansi, ["--engine", "spark"], spark) == embedded


CROSSING = {
    "columns": {
        "id": {"type": "integer", "unique": True},
        "card": {"unique": True},
        "team": {},
        "spend": {"type": "decimal", "scale": 2, "min": 0},
        "token": {"fill": {"random": "uuid"}},
    },
    "steps": [
        {"filter": "spend <> 13"},
        {
            "derive": {
                "before": "lag(spend) over (partition by team order by id)",
                "share": "spend / avg(spend) over ()",
            }
        },
        {"dedupe": {"by": ["team", "spend"], "order_by": "id desc"}},
        {"measure": "median(spend)", "min": 1},
    ],
}


def dirty_rows(count=600):
    draw = random.Random(5)
    return pl.DataFrame(
        {
            "id": [str(draw.randrange(2 * count)) for _ in range(count)],
            "card": [draw.choice([None, f"c{draw.randrange(count)}"]) for _ in range(count)],
            "team": [draw.choice([None, "a", 'b,"b"', "c\nc", "é"]) for _ in range(count)],
            "spend": [draw.choice([str(draw.randrange(-5, 200))] * 20 + ["x", None]) for _ in range(count)],
            "token": [draw.choice([None, "t"]) for _ in range(count)],
        }
    )


def on_both(contract, folder, inputs, suffix=".csv", **more):
    """Runs files in many parts on each engine, and demands the same of both."""
    found = []
    for engine in ("spark", None):
        outputs = {role: folder / f"{role}{suffix}" for role in ("valid", "rejected", "dropped")}
        request = Request(inputs=inputs, fail_above="100%", run_id="r", is_recorded=False, block_bytes=3000, **outputs)
        result = rowgate.load(contract).execute(request, engine)
        read = (lambda path: pl.read_parquet(path).rows()) if suffix == ".parquet" else Path.read_bytes
        found.append((told(result.to_dict()), [read(path) for path in outputs.values() if path.exists()]))
        for path in outputs.values():
            path.unlink(missing_ok=True)
    assert found[0] == found[1]
    return result


def test_every_barrier_over_many_parts_of_several_files(spark, tmp_path):
    rows = dirty_rows()
    (tmp_path / "a.csv").write_text("\ufeffExport\n" + rows[:300].write_csv() + "1,short\n7,z,a,1,t")
    rows[300:450].write_parquet(tmp_path / "b.parquet")
    rows[450:].write_csv(tmp_path / "c.csv.gz", compression="gzip")
    result = on_both(CROSSING, tmp_path, [tmp_path / name for name in ("a.csv", "b.parquet", "c.csv.gz")])
    assert min(result.rows.valid, result.rows.rejected, result.rows.dropped) > 20


@pytest.mark.parametrize("suffix", [".json", ".parquet"])
def test_json_lines_with_a_late_key_and_a_schema(spark, tmp_path, suffix):
    (tmp_path / "in.jsonl").write_text("\ufeff" + dirty_rows(200).write_ndjson() + '{"id":\n\n{"id": "1", "late": 2}')
    contract = {
        "columns": {"id": {"unique": True}},
        "json_schema": {"value": {"properties": {"card": {"maxLength": 3}}}},
    }
    assert on_both(contract, tmp_path, [tmp_path / "in.jsonl"], suffix).rows.read == 202


def test_json_lines_that_end_in_carriage_returns(spark, tmp_path):
    (tmp_path / "in.jsonl").write_text(dirty_rows(100).write_ndjson().replace("\n", "\r"))
    assert on_both({}, tmp_path, [tmp_path / "in.jsonl"]).rows.valid == 100


def test_what_the_driver_reads_never_lies_open_in_the_shared_folder(spark, tmp_path):
    pl.DataFrame({"id": ["1"], "pin": ["open sesame"]}).write_csv(tmp_path / "in.csv.gz", compression="gzip")
    lying = []

    def look(progress):
        lying.extend(path.read_bytes() for path in tmp_path.glob("rowgate-*/*"))

    request = Request(inputs=[tmp_path / "in.csv.gz"], valid=tmp_path / "ok.csv", progress=look)
    rowgate.load({"steps": [{"drop": ["pin"]}]}).execute(request, Spark(shared_folder=str(tmp_path)))
    assert lying
    assert b"open sesame" not in b"".join(lying)


def test_bad_bytes_late_in_a_file_fail_the_run_with_their_line(spark, tmp_path):
    (tmp_path / "in.csv").write_bytes(b"a,b\n" + b"1,2\n" * 2000 + b"\xff,2\n")
    assert "line 2002" in on_both({}, tmp_path, [tmp_path / "in.csv"]).why_failed()


def same_rows(ours, theirs):
    assert told(ours.to_dict()) == told(theirs.to_dict())
    for role in ("valid", "rejected", "dropped"):
        assert_frame_equal(pl.DataFrame(getattr(ours, role).toArrow()), getattr(theirs, role))


def test_a_dataframe_in_partitions_with_answers_too_large_to_broadcast(spark, monkeypatch):
    monkeypatch.setattr("rowgate.spark.driver.BROADCAST_BYTES", 0)
    contract = rowgate.load(CROSSING | {"columns": CROSSING["columns"] | {"card": {}}, "steps": CROSSING["steps"][2:3]})
    rows = dirty_rows()
    frame = spark.createDataFrame(spark.sparkContext.parallelize(rows.rows(), 3), "a string," * 4 + "a string")
    same_rows(contract.run(frame.toDF(*rows.columns), run_id="r"), contract.run(rows, run_id="r"))


JOINS = {
    "columns": {"id": {"type": "integer"}},
    "steps": [
        {"lookup": {"table": "people", "by": "id", "take": ["tier", "tags"], "missing": "keep"}},
        {"lookup": {"table": "people", "by": "id", "take": {"last": "tier"}, "order_by": "version desc"}},
        {"absent": {"table": "people", "by": "id", "where": "tier = 'gone'"}},
    ],
}


def people(count=900):
    draw = random.Random(6)
    return pl.DataFrame(
        {
            "id": [draw.choice([str(draw.randrange(1200))] * 30 + ["x", None]) for _ in range(count)],
            "tier": [draw.choice(["gold"] * 4 + ["gone"]) for _ in range(count)],
            "tags": [[{"n": 1}]] * count,
            "version": [draw.randrange(3) for _ in range(count)],
        }
    )


def test_a_dataframe_as_a_table_is_joined_and_never_collected(spark):
    contract, rows, table = rowgate.load(JOINS), dirty_rows(), people()
    halves = [spark.createDataFrame(half.to_arrow()).coalesce(1) for half in (table[:400], table[400:])]
    frame, options = spark.createDataFrame(rows.to_arrow()), {"run_id": "r", "fail_above": "100%"}
    with mock.patch.object(type(frame), "toArrow", side_effect=AssertionError):
        ours = contract.run(frame, tables={"people": halves[0].union(halves[1])}, **options)
    same_rows(ours, contract.run(rows, tables={"people": table}, **options))
    assert all(check.failed for check in ours.checks if check.kind in ("lookup", "absent"))


def test_a_big_table_in_a_file_is_joined(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("rowgate.spark.running.BROADCAST_TABLE_BYTES", 0)
    dirty_rows().write_csv(tmp_path / "in.csv")
    people().drop("tags").write_csv(tmp_path / "people.csv")
    steps = [{"exists": {"table": "people", "by": "id"}}]
    result = on_both(
        {"tables": {"people": str(tmp_path / "people.csv")}, "steps": steps}, tmp_path, [tmp_path / "in.csv"]
    )
    assert result.rows.valid and result.rows.rejected


def test_types_and_odd_names_pass_through(spark):
    frame = spark.sql(
        """select timestamp'2024-03-31 02:30:00Z' `a.b`, timestamp_ntz'2024-03-31 02:30:00' `*`, 1.50BD `x``y`,
        map('k', 1) m, array(named_struct('at', timestamp'2024-01-01 00:00:00Z')) s, x'ff' raw,
        make_dt_interval(2) gap, 1Y tiny, parse_json('[1]') any, '10:30' opens, '' empty, cast(null as string) unused"""
    )
    contract = {"columns": {"opens": {"type": "time"}}, "steps": [{"derive": {"hour": "hour(`a.b`)"}}]}
    valid = rowgate.run(contract, frame).valid
    assert valid.drop("opens", "hour").dtypes == frame.drop("opens").dtypes
    assert valid.drop("opens", "hour").toJSON().collect() == frame.drop("opens").toJSON().collect()
    assert valid.select("opens", "hour").first() == ("10:30:00", 2)
    assert "unused" not in rowgate.run({"steps": [{"drop_empty_columns": True}]}, frame).valid.columns


def test_a_null_record_may_have_fields_that_cannot_be_null(spark):
    frame = spark.sql("select if(id > 0, named_struct('a', id, 'variant', 'x'), null) record from range(2)")
    valid = rowgate.run({"columns": {"record": "json"}}, frame).valid
    assert [row.record for row in valid.collect()] == [None, '{"a":1,"variant":"x"}']


@pytest.mark.parametrize("column", [{"v": "json"}, {"a": {"from": "v.a", "optional": True}}])
def test_a_variant_is_not_checked_as_its_bytes(spark, column):
    with pytest.raises(rowgate.UsageError, match=r"v holds variants.*to_json"):
        rowgate.run({"columns": column}, spark.sql("select parse_json('[1]') v"))


def test_a_source_that_differs_each_time_and_is_retried_is_kept_once(spark):
    def failing_once(batches):
        yield from batches
        if pyspark.TaskContext.get().attemptNumber() == 0:
            raise OSError

    frame = spark.range(0, 400, 1, 2).select(functions.expr("java_method('java.lang.Math', 'random')").alias("n"))
    frame = frame.mapInArrow(failing_once, frame.schema)
    result = rowgate.run({"columns": {"n": {"type": "float", "max": 0.7, "unique": True}}}, frame)
    assert result.rows.read == 400
    valid = result.valid.collect()
    assert (len(valid), result.rejected.count()) == (result.rows.valid, result.rows.rejected)
    assert valid == result.valid.collect()


def test_check_and_like_on_dataframes(spark):
    frame = spark.createDataFrame([(1, Decimal("2.50")), (None, None)], "id long, price decimal(5,2)")
    result = rowgate.check({"columns": {"id": {"type": "integer", "required": True}}}, frame)
    assert (result.status, [row["_line"] for row in result.rejected.collect()]) == ("failed", [2])
    assert rowgate.Contract(like=frame).check(frame).status == "passed"
    failed = rowgate.Contract(like={"table": frame, "not_null": ["price"]}).check(frame)
    assert "price is null in 1 of 2 rows, first at frame:2" in failed.why_failed()


def test_an_empty_dataframe(spark):
    contract = CROSSING | {"gate": {"allow_empty": True}, "steps": CROSSING["steps"][2:]}
    rows = dirty_rows().clear()
    ours = rowgate.run(contract, spark.createDataFrame(rows.to_arrow()), run_id="r")
    assert told(ours.to_dict()) == told(rowgate.run(contract, rows, run_id="r").to_dict())


def test_a_failing_source_is_the_surroundings_fault_and_quotes_no_value(spark):
    frame = spark.range(1).select(functions.expr("cast(concat('secret', id) as int)").alias("n"))
    with pytest.raises(rowgate.SurroundingsError, match="CAST_INVALID_INPUT") as caught:
        rowgate.run({}, frame)
    assert not re.search("secret|master|PYSPARK_PYTHON", str(caught.value))


def test_an_executor_that_lacks_a_module_is_told_so(spark):
    frame = spark.range(1).mapInArrow(lambda batches: __import__("not_installed"), "id long")
    with pytest.raises(rowgate.SurroundingsError, match=r"No module named 'not_installed'.*PYSPARK_PYTHON"):
        rowgate.run({}, frame)


def test_refusals(spark, tmp_path):
    frame = spark.range(1)
    with pytest.raises(rowgate.ContractError, match=r"(?s)unique_1 has remember.*sql_2 is a sql job"):
        rowgate.run({"steps": [{"unique": {"by": "id", "remember": "1d"}}, {"sql": "select * from input"}]}, frame)
    with pytest.raises(rowgate.UsageError, match="cannot hand over term"):
        rowgate.run({}, spark.sql("select interval 1 month term"))
    with pytest.raises(rowgate.UsageError, match=re.escape("another spark.executor.memory")):
        rowgate.run({}, frame, engine=Spark(executor_memory="9g"))
    for words, said in {"--master local": "add --engine spark", "--engine spark --driver-memory 2": "unit"}.items():
        (tmp_path / "c.yaml").write_text("name: c")
        outcome = command(f"check c.yaml in.csv {words}", tmp_path)
        assert (outcome.code, said in outcome.err) == (2, True)


CLIENT = """
import json, sys, rowgate
from pyspark.sql import SparkSession
from rowgate.spark import Spark

contract = rowgate.load({"columns": {"n": {"type": "integer", "unique": True}}})
on_file = contract.run("in.csv", valid="ok.csv", engine=Spark(master=sys.argv[1], shared_folder="."))
result = contract.run(SparkSession.active().createDataFrame([("7",), ("x",), ("8",), ("07",)], "n string"))
print(json.dumps([type(result.valid).__module__, result.valid.collect(), result.rejected.select("_reasons").tail(1)]))
"""


def test_spark_connect(spark, tmp_path):
    (tmp_path / "in.csv").write_text("n\n1\n2\n1\n")
    address = f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}"
    done = subprocess.run([sys.executable, "-c", CLIENT, address], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ["pyspark.sql.connect.dataframe", [[7], [8]], [["n 7 repeats line 1"]]]
    assert (tmp_path / "ok.csv").read_text() == "n\n1\n2\n"
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "ok.csv", "ok.rejected.csv"]


def test_for_each_batch(spark, tmp_path):
    for number, text in enumerate(["1\nx\n", "y\n"]):
        (tmp_path / f"{number}.csv").write_text(text)
    seen = {"valid": [], "rejected": []}
    handler = for_each_batch(
        rowgate.load({"columns": {"n": {"type": "integer"}}}),
        **{
            role: lambda rows, _, found=found: found.extend(row.n for row in rows.collect())
            for role, found in seen.items()
        },
    )
    rows = spark.readStream.option("maxFilesPerTrigger", 1).csv(str(tmp_path / "*.csv"), "n string")
    writer = rows.writeStream.foreachBatch(handler).option("checkpointLocation", str(tmp_path / "progress"))
    writer.trigger(availableNow=True).start().awaitTermination()
    assert (seen["valid"], sorted(seen["rejected"])) == ([1], ["x", "y"])


def test_for_each_batch_refuses_what_depends_on_the_edges():
    with pytest.raises(rowgate.ContractError) as caught:
        for_each_batch(rowgate.load(CROSSING), valid=print, rejected=print)
    named = [mistake.message.split()[0] for mistake in caught.value.mistakes]
    assert named == ["id.unique", "card.unique", "derive_2", "dedupe_3", "measure_4"]
