"""The main job on typed data: Parquet to Parquet, and frames in memory."""

from feed import make_feed
from harness import Bench, peer, rowgate


def run(bench: Bench) -> None:
    for rows, calls in (bench.rows(5_000_000), (1, 5)), (1000, (200,)):
        ours, theirs = make_feed(bench, rows)
        bench.make("respell.py", "feed.csv", "parquet", "feed.parquet")
        if 1 in calls:
            outputs = "out/ok.parquet", "out/bad.csv"
            bench.compare(
                f"Parquet to Parquet, {rows:,} rows",
                rowgate(
                    "run",
                    "transactions.yaml",
                    "feed.parquet",
                    "--valid",
                    outputs[0],
                    "--rejected",
                    outputs[1],
                    rejects=ours,
                ),
                peer("dataframely", "transactions_dataframely.py", "feed.parquet", *outputs, rejects=theirs),
            )
        for count in calls:
            which = f"the median of {count} calls" if count > 1 else "the first call"
            bench.compare(
                f"A Polars frame of {rows:,} rows, the contract already loaded, {which}",
                peer("rowgate", "frame.py", "rowgate", count, rejects=ours, times_itself=True),
                peer("dataframely", "frame.py", "dataframely", count, rejects=theirs, times_itself=True),
            )
