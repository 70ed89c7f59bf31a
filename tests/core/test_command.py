import json
import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from casebook import command

ROOT = Path(__file__).parents[2]
ROWGATE = [sys.executable, "-m", "rowgate"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "c.yaml").write_text("columns: {n: {type: integer, min: 0}}")
    (tmp_path / "in.csv").write_text("n,note\n1,a\n2,b\n<\x1b[2J>,c\n")
    (tmp_path / "ok.csv").write_text("yesterday")
    return tmp_path


def test_the_closing_table(folder):
    lines = command("run c.yaml in.csv --valid ok.csv", folder).out.splitlines()
    assert lines[0].startswith("WARNED  c: 0 errors, 1 warning")
    assert [" ".join(line.split()) for line in lines[2:]] == [
        "read 3",
        "valid 2 66.7% -> ok.csv",
        "rejected 1 33.3% -> ok.rejected.csv",
        "",
        r"warning n.type 1 row in.csv:4: n '<\x1b[2J>' is not a whole number",
    ]


def test_junit_context_and_progress(folder):
    (folder / "out.env").write_text("EARLIER=1\n")
    words = (
        "run c.yaml in.csv --valid ${DIR}/ok.csv --var DIR=new --junit j.xml --context out.env --progress json --json"
    )
    outcome = command(words, folder)
    context = dict(line.split("=") for line in (folder / "out.env").read_text().splitlines())
    assert context == {
        "EARLIER": "1",
        "DQRunId": json.loads(outcome.out)["run_id"],
        "DQStatus": "warned",
        "DQErrors": "0",
        "DQWarnings": "1",
        "DQValid": "new/ok.csv",
        "DQRejected": "new/ok.rejected.csv",
    }
    assert json.loads(outcome.err.splitlines()[-1]) == {"state": "done", "percent": 100, "rows": 3}
    assert command("check c.yaml in.csv --junit j.xml", folder).code == 1
    assert [case.get("name") for case in ElementTree.parse(folder / "j.xml").iterfind(".//failure/..")] == ["n.type"]


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("rn", 2, "did you mean run"),
        ("run c.yaml in.csv --valid ok.csv --rejcted r.csv", 2, "did you mean --rejected"),
        ("run c.yaml in.csv --valid ok.xyz", 2, ".parquet"),
        ("run c.yaml in.csv --valid ok.csv --rejected ./ok.csv", 2, "both"),
        ("run c.yaml in.csv --valid ok.csv --junit in.csv", 2, "reads or writes"),
        ("run c.yaml i*.csv --valid ok.csv --junit in.csv", 2, "reads or writes"),
        ("run c.yaml in.csv --valid ok.csv --report ok.rejected.csv", 2, "end the name in .html"),
        ("run c.yaml ${IN} --var IN=in.csv --valid ok.csv --context in.csv", 2, "end the name in .env"),
        ("run c.yaml in.csv --valid ok.csv --report in.csv/report.html", 3, "cannot write"),
        ("run c.yaml in.csv --valid -", 2, "--rejected"),
        ("run c.yaml in.csv --valid ok.csv --fail-above lots", 2, "5%"),
        ("run c.yaml ${NOWHERE} --valid ok.csv", 2, "--var NOWHERE"),
        ("run c.yaml im.csv --valid ok.csv", 3, "did you mean in.csv"),
        ("run c.yaml x*.csv --valid ok.csv", 3, "no file matches"),
        ("run c.yaml *.csv --valid ok.csv", 2, "is an input"),
        ("run c.yaml in.csv --valid in.csv/ok.csv --rejected r.csv", 3, "cannot write"),
    ],
)
def test_a_wrong_command_changes_nothing(folder, words, code, said):
    outcome = command(words, folder)
    assert (outcome.code, said in outcome.err) == (code, True), outcome.err
    assert sorted(os.listdir(folder)) == ["c.yaml", "in.csv", "ok.csv"]
    assert (folder / "ok.csv").read_text() == "yesterday"


@pytest.mark.parametrize(("given", "passed"), [("n\n1\nx\n2\n", "n\n1\n2\n"), ('{"n": 1}\n{"n": -1}\n', '{"n": 1}\n')])
def test_standard_input_and_output_in_an_ascii_locale(folder, given, passed):
    line = [*ROWGATE, "run", "c.yaml", "-", "--valid", "-", "--rejected", "bäd.csv"]
    environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = subprocess.run(line, cwd=folder, env=environment, input=given, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, passed)
    assert "stdin" in (folder / "bäd.csv").read_text()


@pytest.mark.parametrize("words", ["run c.yaml in.csv --valid ok.csv --context out.env", "infer in.csv", "runs"])
def test_output_that_nobody_reads_is_not_blamed_on_the_data(folder, words):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*ROWGATE, *words.split()], cwd=folder, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr.splitlines()[-1].endswith("cannot be printed: Broken pipe")) == (3, True)
    assert (folder / "out.env").exists() == ("--context" in words)


@pytest.mark.parametrize(
    ("words", "code", "said", "is_published"),
    [
        ("in.csv --valid ok.csv >&-", 3, "the work is done, but its outcome cannot be printed", True),
        ("in.csv --valid - --rejected bad.csv >&-", 3, "cannot write stdout", False),
        ("- --valid ok.csv <&-", 3, "standard input is closed", False),
        ("in.csv --valid ok.csv <&- 2>&-", 0, "", True),
        ("absent.csv --valid ok.csv 2</dev/null", 3, "", False),
        ("--help >&-", 0, "", False),
    ],
)
def test_a_closed_stream_loses_no_rows(folder, words, code, said, is_published):
    line = ["sh", "-c", f'"$@" run c.yaml --fail-above 50% {words}', "sh", *ROWGATE]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (code, True, False)
    assert (folder / "ok.csv").read_text() == ("n,note\n1,a\n2,b\n" if is_published else "yesterday")


def test_a_stream_says_that_its_input_is_closed(folder):
    words = "stream c.yaml - --valid ok.jsonl --rejected bad.jsonl --failover failover.jsonl <&-"
    done = subprocess.run(["sh", "-c", f'"$@" {words}', "sh", *ROWGATE], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, "standard input is closed" in done.stderr) == (3, True)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_file_names_that_are_not_utf8(folder):
    data, rules = (os.fsdecode(b"K\xf6ln" + suffix) for suffix in (b".csv", b".yaml"))
    (folder / data).write_text("n\n1\n")
    (folder / "inferred.yaml").write_text(command(["infer", data], folder).out)
    shutil.copy(folder / "c.yaml", folder / rules)
    for words in (["check", "inferred.yaml", data], ["check", rules, data], ["schema", data, data]):
        assert command(words, folder).out.startswith(r"PASSED  K\xf6ln")


def test_a_full_disk_leaves_the_destination_as_it_was(folder):
    (folder / "in.csv").write_text("n\n" + "1\n" * 2_000_000)
    done = subprocess.run(
        [*ROWGATE, "run", "c.yaml", "in.csv", "--valid", "ok.csv"],
        cwd=folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
    )
    assert (done.returncode, "cannot write ok.csv" in done.stderr, "Traceback" in done.stderr) == (3, True, False)
    assert sorted(os.listdir(folder)) == ["c.yaml", "in.csv", "ok.csv"]
    assert (folder / "ok.csv").read_text() == "yesterday"


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_the_destination_as_it_was(folder, how):
    (folder / "in.csv").write_text("n,note\n" + "1,some text to fill the line\n" * 4_000_000)
    line = [*ROWGATE, "run", "c.yaml", "in.csv", "--valid", "ok.csv", "--progress", "json"]
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731 - a background job ignores it
    with subprocess.Popen(line, cwd=folder, stderr=subprocess.PIPE, text=True, preexec_fn=restore) as process:
        next(line for line in process.stderr if "checking" in line)
        process.send_signal(how)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (-how if how == signal.SIGKILL else 128 + how)
    assert (folder / "ok.csv").read_text() == "yesterday"
    (folder / "in.csv").write_text("n\n1\n")
    command("run c.yaml in.csv --valid ok.csv", folder)
    assert [name for name in os.listdir(folder) if name.startswith(".ok.csv")] == []


def test_a_terminal_gets_a_bar_on_long_work(folder):
    script = "import rowgate.cli as c, rowgate.cli.progress as p; p._QUIET_SECONDS = 0; c.main()"
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", script, "check", "c.yaml", "in.csv"], cwd=folder, stderr=terminal)
    assert "#] 100%  3 rows" in os.read(screen, 1 << 16).decode()


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rowgate", "run", "--help"], capture_output=True, text=True
    )
    assert "--valid" in done.stdout
    assert "polars" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_package_runs_the_main_job(tmp_path, way):
    uv, python = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "venv" / "bin" / "python"
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    package = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        subprocess.run([*uv, "build", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
    subprocess.run([*uv, "pip", "install", "--python", python, "-c", ROOT / "requirements.txt", package], check=True)
    shutil.copytree(ROOT / "examples" / "feed", tmp_path / "feed")
    words = ["run", "purchases.yaml", "purchases.csv", "--valid", "ok.parquet", "--report", "report.html", "--json"]
    done = subprocess.run([python.with_name("rowgate"), *words], cwd=tmp_path / "feed", capture_output=True, check=True)
    assert json.loads(done.stdout)["rows"] == {
        "read": 20,
        "added": 0,
        "valid": 12,
        "rejected": 8,
        "dropped": 0,
        "flagged": 1,
    }
