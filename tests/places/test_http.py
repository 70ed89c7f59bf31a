import json
import os
import subprocess
import sys
import threading
from decimal import Decimal

import polars as pl
import pytest
from casebook import command, table
from servers.api import api

import rowgate
from rowgate.errors import SurroundingsError, UsageError
from rowgate.io.places import destination
from rowgate.io.places.http import client
from rowgate.io.places.location import Location

IDS = list(range(1, 21))
QUICK = "rowgate.backoff=0&rowgate.concurrency=1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text("columns: {id: {type: integer}}\n")
    (tmp_path / "in.csv").write_text("id,name\n" + "".join(f"{n},name{n}\n" for n in IDS))
    return tmp_path


def words(server, query=QUICK):
    return ["run", "c.yaml", "in.csv", "--valid", f"{server.url}?{query}", "--rejected", "bad.csv", "--json"]


def send(server, source="in.csv", contract="c.yaml", **options):
    valid = {"to": server.url, "backoff": 0, **options}
    return rowgate.load(contract).run(source, valid=valid, rejected="bad.csv")


def ids(body):
    return [row["id"] for row in (body if isinstance(body, list) else [body])]


def taken(server):
    return [number for body in server.accepted for number in ids(body)]


def test_values_stay_values_in_a_nested_body():
    hostile = '", "admin": true, "x": "{id}\n\\'
    frame = pl.DataFrame({"id": [2**63 - 1], "amount": ["12345678901234567890.10"], "^a.*$": [hostile], "no": [None]})
    contract = {"columns": {"amount": {"type": "decimal", "scale": 2}}}
    body = {
        "who": {"id": "ID", 'no"te': "^a.*$"},
        "lines": [{"amount": "{amount}", "rate": Decimal("0.10")}, "no"],
        "text": "#{id}{no}: {^a.*$}",
        "from": {"const": "id"},
    }
    with api() as server:
        send(server, frame, contract, body=body, method="put", headers={"X-Key": "k"}, batch=5, batch_key="data.rows")
    [call] = server.calls
    row = {
        "who": {"id": 2**63 - 1, 'no"te': hostile},
        "lines": [{"amount": Decimal("12345678901234567890.10"), "rate": Decimal("0.10")}, None],
        "text": f"#{2**63 - 1}: {hostile}",
        "from": "id",
    }
    assert (call.json, call.method, call.headers["X-Key"]) == ({"data": {"rows": [row]}}, "PUT", "k")


def test_json_records_keep_their_digits_and_nesting(folder):
    record = '{"a":1.10,"b":{"c":[1e400]}}'
    (folder / "in.jsonl").write_text(record + "\n")
    with api() as server:
        send(server, "in.jsonl", {})
        send(server, "in.jsonl", {"name": "mapped"}, body={"x": "a", "y": "b"})
    assert [call.body.decode() for call in server.calls] == [record, '{"x":1.10,"y":{"c":[1e400]}}']


def test_options_in_the_query_are_not_sent_and_the_rest_is():
    query = "table=a%20b&rowgate.batch=8&rowgate.body.user.id=id&rowgate.body.v=2&rowgate.headers.X-Key=a+b"
    with api() as server:
        assert command(words(server, f"{query}&{QUICK}")).code == 0
    assert [len(body) for body in server.accepted] == [8, 8, 4]
    assert server.accepted[0][0] == {"user": {"id": 1}, "v": 2}
    assert {(call.path, call.headers["X-Key"]) for call in server.calls} == {("/rows?table=a%20b", "a+b")}


def test_the_query_tells_destinations_apart_but_its_credentials_do_not():
    queries = ["table=a&token=1", "token=2&table=a&rowgate.batch=2", "table=b&token=1"]
    first, same, other = (destination(Location(f"http://127.0.0.1/rows?{query}")).identity for query in queries)
    assert first == same != other


@pytest.mark.parametrize(
    ("name", "counts"),
    [(name, True) for name in ("X-Tenant", "X-Tenant-Key", "country_code", "author", "design")]
    + [(name, False) for name in ("Authorization", "X-Api-Key", "access_token", "code", "Ocp-Apim-Subscription-Key")],
)
def test_all_but_a_credential_tells_destinations_apart(name, counts):
    for spelling in (f"?{name}=", f"?rowgate.headers.{name}="):
        first, other = (destination(Location(f"http://127.0.0.1/rows{spelling}{value}")) for value in "ab")
        assert (first.identity != other.identity) is counts


def test_each_tenant_gets_the_input_once(home):
    with api() as server:
        for number, tenant in enumerate(["north-co", "south-co", "north-co"]):
            headers = {"X-Tenant": tenant, "X-Request-Id": number, "Authorization": f"t0ps3cret{number}"}
            send(server, headers=headers, same_account=True)
        for user in ("ann", "bob", "ann"):
            send(server, to=server.url.replace("//", f"//{user}:t0ps3cret@"))
    assert [call.headers["X-Tenant"] for call in server.calls[::20]] == ["north-co", "south-co", None, None]
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert (b"t0ps3cret" in stored, b"north-co" in stored) == (False, False)


@pytest.mark.parametrize("status", [401, 503])
def test_other_credentials_go_on_with_a_delivery_only_if_the_first_expired_or_on_request(status):
    old, new = ({"headers": {"X-Api-Key": key}, "concurrency": 1, "retries": 0} for key in ("old", "new"))
    with api(lambda call: status if len(server.calls) == 6 else 200) as server:
        with pytest.raises(SurroundingsError, match="taken 5 of 20"):
            send(server, **old)
        if status != 401:
            with pytest.raises(UsageError, match="5 of these rows with other credentials"):
                send(server, **new)
        send(server, **new, same_account=status != 401)
    assert taken(server) == IDS


def test_concurrency_is_bounded_and_connections_are_kept():
    together = threading.Barrier(4, timeout=20)
    with api(lambda call: 200 + together.wait() * 0) as server:
        send(server, concurrency=4)
    assert (sorted(taken(server)), len({call.client_port for call in server.calls})) == (IDS, 4)
    assert len({call.key for call in server.calls}) == len(IDS)


def test_a_row_that_is_repeated_is_not_overtaken():
    with api(lambda call: 503 if len(server.calls) == 1 else 200) as server:
        send(server, backoff=0.1)
    assert taken(server) == IDS


def test_a_failed_gate_sends_nothing():
    with api() as server:
        result = send(server, contract={"columns": {"id": {"type": "integer", "max": 3}}})
    assert (result.status, server.calls) == ("failed", [])


def refusing(call):
    bad = {3, 14} & set(ids(call.json))
    return (422, f"no {bad} for {call.headers['Authorization']} at {call.path}") if bad else 201


def test_refused_rows_are_found_in_a_batch_and_become_rejects():
    with api(refusing) as server:
        valid = {"to": f"{server.url}?sig=hush%2F1", "headers": {"Authorization": "Bearer t0ps3cret"}, "batch": 8}
        result = rowgate.load("c.yaml").run("in.csv", valid=valid, rejected="bad.csv")
    assert (result.rows.valid, result.rows.rejected, result.status) == (18, 2, "warned")
    assert sorted(taken(server)) == [n for n in IDS if n not in (3, 14)]
    assert [(row["name"], row["_line"]) for row in table("bad.csv")] == [("name3", "4"), ("name14", "15")]
    assert table("bad.csv")[0]["_reasons"].endswith(": no {3} for *** at /rows?sig=***")


@pytest.mark.parametrize("steps", [[], [{"derive": {"name": "upper(name)"}}], [{"drop_empty_columns": True}]])
def test_an_answer_that_may_echo_a_sensitive_value_is_withheld(steps):
    with api(lambda call: (400, call.body.decode()) if call.json["id"] == "3" else 200) as server:
        send(server, contract={"columns": {"name": {"sensitive": True}}, "steps": steps})
    [reject] = table("bad.csv")
    assert ("withheld" in reject["_reasons"], "name3" in reject["_reasons"].lower()) == (True, False)


@pytest.mark.parametrize("failures", [[500, 503], [429], [None], [None, 409]])
def test_a_retry_bears_the_same_key(failures):
    answers = iter(failures)
    with api(lambda call: next(answers, 200)) as server:
        assert send(server, concurrency=1).rows.valid == len(IDS)
    assert (taken(server), len({call.key for call in server.calls[: len(failures) + 1]})) == (IDS, 1)


def test_retry_after_is_honoured(monkeypatch):
    clock, answers = [0.0], iter([(429, "", {"Retry-After": "7"})])

    class Clock:
        def monotonic(self=None):
            return clock[0]

    class Stop(threading.Event):
        def wait(self, seconds):
            clock[0] += seconds

    make = client.Client.__init__
    monkeypatch.setattr(client, "time", Clock)
    monkeypatch.setattr(client.Client, "__init__", lambda own, to: make(own, to) or setattr(own, "stop", Stop()))
    with api(lambda call: next(answers, 200 if clock[0] >= 7 else 403)) as server:
        send(server, concurrency=1)
    assert (taken(server), clock) == (IDS, [7])


@pytest.mark.parametrize(
    ("answer", "says", "tries"),
    [
        ((401, "name1"), "401 Unauthorized; check the credentials", 1),
        (403, "403", 1),
        (404, "check the address", 1),
        (207, "only some", 1),
        ((307, "", {"Location": "/elsewhere"}), "redirects are not followed", 1),
        ((429, "", {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), "asks for a wait", 1),
        (429, "429 Too Many Requests, at the last of 6 tries", 6),
        ((500, "name1"), "500 Internal Server Error, at the last of 6 tries", 6),
        (None, "connection was cut", 6),
    ],
)
def test_what_ends_the_run(answer, says, tries):
    with api(lambda call: answer) as server:
        outcome = command(words(server, f"token=hush&{QUICK}"))
    assert (outcome.code, says in outcome.err, len(server.calls)) == (3, True, tries)
    assert ("hush" in outcome.err, "name1" in outcome.err, os.path.exists("bad.csv")) == (False, False, False)


def test_a_silent_api():
    released = threading.Event()
    with api(lambda call: released.wait() and None) as server, pytest.raises(SurroundingsError, match="no answer in"):
        send(server, timeout=0.05, retries=0)
    released.set()


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_interrupted_delivery_resumes(home, is_killed):
    def failing(call):
        if ids(call.json) != [11, 12, 13, 14, 15]:
            return refusing(call)
        if is_killed:
            first.kill()
        return None

    with api(failing) as server:
        line = words(server, f"rowgate.batch=5&{QUICK}")
        first = subprocess.Popen([sys.executable, "-m", "rowgate", *line], stderr=subprocess.DEVNULL)
        assert first.wait() == (-9 if is_killed else 3)
        server.answer, count = refusing, len(server.calls)
        second = command(line)
        assert command(line).code == 4
    assert server.calls[count].key == server.calls[count - 1].key
    assert taken(server) == [n for n in IDS if n not in (3, 14)]
    assert ([row["id"] for row in table("bad.csv")], json.loads(second.out)["rows"]["valid"]) == (["3", "14"], 18)
    assert not list(home.rglob("*.answers"))


@pytest.mark.slow
def test_a_certificate_is_verified(folder):
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", "key.pem", "-out", "ca.pem"], check=True, capture_output=True)
    (folder / "both.pem").write_text((folder / "key.pem").read_text() + (folder / "ca.pem").read_text())
    with api(certificate="both.pem") as server:
        with pytest.raises(SurroundingsError, match="certificate is not trusted"):
            send(server)
        assert server.calls == []
        send(server, ca_file="ca.pem")
    assert sorted(taken(server)) == IDS


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"body": {"a": "nmae"}}, "did you mean name"),
        ({"body": {"a": {"name": None}}}, "without braces"),
        ({"bacth": 2}, "did you mean batch"),
        ({"headers": {"Accept-Encoding": "gzip"}}, "cannot be given"),
        ({"batch": 0}, "at least 1"),
        ({"batch_key": "rows"}, "needs batch"),
        ({"headers": "Authorization: hush"}, "names with values"),
        ({"headers": {"A": "hush\r\nB: 1"}}, "one line"),
    ],
)
def test_mistakes(options, says):
    with api() as server, pytest.raises(UsageError, match=says) as caught:
        send(server, **options)
    assert (server.calls, "hush" in str(caught.value)) == ([], False)


def test_http_is_no_input_and_takes_no_rejects():
    with api() as server:
        for line in (f"check c.yaml {server.url}", f"run c.yaml in.csv --valid ok.csv --rejected {server.url}"):
            outcome = command(line)
            assert (outcome.code, "HTTP takes valid rows" in outcome.err) == (2, True)
    assert (server.calls, os.path.exists("ok.csv")) == ([], False)


@pytest.mark.parametrize(
    "failure",
    [{"ok": False}, {"errors": [{"code": 7}]}, {"status": "FAILED"}, {"response": {"status": {"success": "false"}}}],
)
def test_a_row_that_fails_inside_a_success_is_rejected(failure):
    fine = {"ok": True, "errors": [], "error": {"code": 0}, "failureCount": 0, "last_payment": {"status": "failed"}}
    with api(lambda call: (200, json.dumps(failure if call.json["id"] == 3 else fine))) as server:
        assert send(server).rows.valid == 19
        [reject] = table("bad.csv")
        assert reject["id"] == "3"
        assert reject["_reasons"].endswith(f"reported a failure: {json.dumps(failure)}")
        assert send(server, pl.DataFrame({"id": [3]}), trust_status=True).rows.valid == 1


@pytest.mark.parametrize("batch", [{}, {"batch": 2}])
def test_a_row_that_the_api_repeats_is_no_report_of_failure(batch):
    rows = pl.DataFrame({"id": [1, 2], "status": ["failed", "paid"], "error": ["declined", None]})
    with api(lambda call: (201, call.body.decode())) as server:
        assert send(server, rows, **batch).rows.valid == 2


def test_failures_within_a_batch_outlast_an_interruption_and_nothing_is_sent_twice():
    def answer(call):
        if len(server.calls) == 2:
            return 401
        return 200, json.dumps({"results": [{"success": number % 7 != 0} for number in ids(call.json)]})

    with api(answer) as server:
        with pytest.raises(SurroundingsError, match="taken 9 of 20"):
            send(server, batch=10, concurrency=1)
        assert send(server, batch=10, concurrency=1).rows.valid == 18
    assert (taken(server), [row["id"] for row in table("bad.csv")]) == (IDS, ["7", "14"])


def test_a_failed_row_that_is_corrected_meanwhile_is_sent_again():
    def answer(call):
        return 403 if len(server.calls) == 5 else (200, json.dumps({"ok": call.json["name"] != "name3"}))

    with api(answer) as server:
        with pytest.raises(SurroundingsError, match="taken 3 of 20"):
            send(server, concurrency=1)
        assert send(server, concurrency=1, body={"id": "id", "name": "{name}!"}).rows.valid == 20
    assert taken(server) == [1, 2, 3, 4, 3, *IDS[4:]]


def test_a_report_that_is_cut_short_is_asked_for_again():
    answers = iter([(200, '{"errors": ["no', {"Content-Length": 99, "Connection": "close"})])
    with api(lambda call: next(answers, (200, '\ufeff{"errors": ["no"]}'))) as server:
        assert send(server, pl.DataFrame({"id": [1]})).rows.rejected == 1
    assert [call.key for call in server.calls] == [server.calls[0].key] * 2


def test_a_web_page_is_no_acknowledgement():
    with api(lambda call: (200, "\n<!DOCTYPE html><title>Log in</title>")) as server:
        with pytest.raises(SurroundingsError, match=r"web page.*taken 0 of 20"):
            send(server)
        assert send(server, trust_status=True).rows.valid == 20


def test_failures_that_name_no_row_of_a_batch_end_the_run():
    with api(lambda call: (200, '{"failed": 1}')) as server, pytest.raises(SurroundingsError, match="leave out batch"):
        send(server, batch=20)
    assert len(server.calls) == 1


def test_a_secret_in_the_path_is_never_shown_and_still_tells_places_apart():
    with api(lambda call: (422, call.path) if call.json["id"] == 3 else 200) as server:
        lines = [f"run c.yaml in.csv --valid {server.url}/T0ps3cret{n} --rejected bad.csv --json" for n in (1, 2)]
        outcomes = [command(line) for line in [*lines, "runs --json"]]
    assert len(taken(server)) == 38
    assert "T0ps3cret" not in str([outcomes, table("bad.csv")])


def test_a_port_out_of_range_is_not_taken_for_another():
    with pytest.raises(UsageError, match="HOST:PORT"):
        destination(Location("http://127.0.0.1:99999/rows"))
