"""The transactions feed, and the contenders on it, which several jobs share."""

import shutil

from harness import HERE, Bench, Contender, peer, rowgate

OUTPUTS = ("--valid", "out/ok.csv", "--rejected", "out/bad.csv")


def make_feed(bench: Bench, rows: int, name: str = "feed.csv", bad_share: float = 0.02) -> list[int]:
    """Writes the feed with its contract and stores. Gives rowgate's number of rejects, then its peers'."""
    shutil.copy(HERE / "transactions.yaml", bench.folder)
    return bench.make("transactions.py", rows, name, bad_share, bench.seed)


def on_feed(rejects: int | None, source: str = "feed.csv", name: str = "rowgate") -> Contender:
    return rowgate("run", "transactions.yaml", source, *OUTPUTS, name=name, rejects=rejects)


def peer_on_feed(library: str, rejects: int, name: str | None = None, source: str = "feed.csv") -> Contender:
    return peer(name or library, f"transactions_{library}.py", source, "out/ok.csv", "out/bad.csv", rejects=rejects)
