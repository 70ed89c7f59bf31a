"""Times one library on feed.parquet as a frame in memory: `LIBRARY CALLS`. Both give valid rows, rejects and why."""

import json
import statistics
import sys
import time

import polars as pl

frame = pl.read_parquet("feed.parquet")
if sys.argv[1] == "rowgate":
    import rowgate

    contract = rowgate.load("transactions.yaml")

    def split():
        result = contract.run(frame)
        return result.valid, result.rejected

else:
    from transactions_dataframely import Transactions

    def split():
        valid, failures = Transactions.filter(frame, cast=True)
        return valid, failures.details()


times = []
for _ in range(int(sys.argv[2])):
    began = time.perf_counter()
    rejected = split()[1]
    times.append(time.perf_counter() - began)
print(json.dumps({"seconds": statistics.median(times), "rejected": rejected.height}))
