"""JSON lines under the main job's contract; and against a JSON Schema, beside a plain loop over the same validator."""

import json

from feed import make_feed, on_feed, peer_on_feed
from harness import Bench, peer, rowgate

SCHEMA = {
    "type": "object",
    "required": ["txn_id", "customer_id", "email", "amount"],
    "properties": {
        "txn_id": {"type": "string", "pattern": "^T[0-9]{10}$"},
        "customer_id": {"type": "integer", "minimum": 1},
        "store_id": {"type": "string", "pattern": "^S0[0-9]{3}$"},
        "email": {"type": "string", "format": "email"},
        "mobile": {"type": "string", "minLength": 13},
        "amount": {"type": "string", "pattern": "^[0-9]"},
        "quantity": {"type": "integer", "minimum": 1, "maximum": 100},
        "currency": {"enum": ["INR", "USD", "EUR", "GBP"]},
        "txn_date": {"type": "string", "format": "date"},
        "note": {"type": ["string", "null"], "maxLength": 200},
    },
}


def run(bench: Bench) -> None:
    rows = bench.rows(2_000_000)
    ours, theirs = make_feed(bench, rows)
    bench.make("respell.py", "feed.csv", "json", "feed.jsonl")
    bench.compare(
        f"JSON lines to CSV, {rows:,} records",
        on_feed(ours, "feed.jsonl"),
        peer_on_feed("dataframely", theirs, source="feed.jsonl"),
    )
    (bench.folder / "schema.json").write_text(json.dumps(SCHEMA))
    (bench.folder / "contract.yaml").write_text("json_schema: schema.json")
    (bench.folder / "out").mkdir(exist_ok=True)
    (rejects,) = bench.make("peers/records_loop.py")
    outputs = "--valid", "out/ok.jsonl", "--rejected", "out/bad.jsonl"
    bench.compare(
        f"JSON lines against a schema, {rows:,} records",
        rowgate("run", "contract.yaml", "feed.jsonl", *outputs, rejects=rejects),
        peer("a loop over JsonTextValidator", "records_loop.py", rejects=rejects),
    )
