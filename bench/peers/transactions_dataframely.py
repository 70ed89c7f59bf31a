"""The main job in dataframely: `INPUT VALID REJECTED.csv`, CSV, JSON Lines or Parquet.

It rejects every copy of a repeated id, so its count is a little above rowgate's.
"""

import sys
from decimal import Decimal
from pathlib import Path

import dataframely as dy
import polars as pl

stores = pl.read_csv("stores.csv")["store_id"].to_list()


class Transactions(dy.Schema):
    txn_id = dy.String(regex=r"^T[0-9]{10}$", primary_key=True)
    customer_id = dy.Int64(min=1)
    store_id = dy.String(check=lambda store: store.is_in(stores))
    email = dy.String(regex=r"^[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}$")
    mobile = dy.String(regex=r"^\+91[6-9][0-9]{9}$")
    amount = dy.Decimal(12, 2, min=Decimal(0), max=Decimal(100_000))
    quantity = dy.Int64(min=1, max=100)
    currency = dy.String(check=lambda code: code.is_in(["INR", "USD", "EUR", "GBP"]))
    txn_date = dy.Date()
    ship_date = dy.Date()
    status = dy.String(check=lambda status: status.is_in(["paid", "refunded", "pending"]))
    note = dy.String(nullable=True, max_length=200)

    @dy.rule()
    def ships_after_sale(cls) -> pl.Expr:
        return pl.col("ship_date") >= pl.col("txn_date")


if __name__ == "__main__":
    source, valid_path, rejected_path = map(Path, sys.argv[1:4])
    if source.suffix == ".parquet":
        valid, failures = Transactions.filter(pl.read_parquet(source), cast=True)
        valid.write_parquet(valid_path, compression_level=1)
    else:
        dates = pl.col("txn_date", "ship_date").str.to_date("%Y-%m-%d", strict=False)
        rows = pl.scan_ndjson(source) if source.suffix == ".jsonl" else pl.scan_csv(source, infer_schema=False)
        valid, failures = Transactions.filter(rows.with_columns(dates).collect(), cast=True)
        valid.write_csv(valid_path)
    failures.details().write_csv(rejected_path)
    print(len(failures))
