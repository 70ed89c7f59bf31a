"""For a replay: the keys that earlier runs published without remembering them, read back from their outputs."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rowgate.engine.claims import Key
from rowgate.engine.plan import Plan
from rowgate.errors import DataError, SurroundingsError, UsageError
from rowgate.io import places
from rowgate.io.block import Block, Wanted
from rowgate.io.places.location import Location
from rowgate.io.reading import Read
from rowgate.ledger import segments
from rowgate.ledger.runs import Run
from rowgate.running.remembering import filed_as, lasting_text, with_json_types
from rowgate.values.conversion import Conversion


class PublishedKeys:
    def __init__(self, runs: Sequence[Run], given: dict[str, Any], secret: bytes, stack: ExitStack) -> None:
        """`given`: locations by the identity of their destination, for places that need credentials."""
        self._runs, self._given, self._secret, self._stack = runs, given, secret, stack

    def __call__(self, key: Key, plan: Plan) -> list[Path]:
        runs = [run for run in self._runs if run.result.rows.valid]
        runs = [run for run in runs if not (key.remember and filed_as(key) in run.remembered)]
        if not runs:
            return []
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="rowgate-")))
        names = {value.slot: name for name, value in plan.columns.items()}
        # Runs that append to one table are all found by one reading of it.
        for run in {run.places["valid"] if run.appends else run.token: run for run in runs}.values():
            if any(value.slot not in names for value in key.values):
                raise _unknown(key, run, "the contract changes or leaves out those columns afterwards")
            for texts in self._read(run, key, [names[value.slot] for value in key.values], plan.arrival.is_json):
                digests = segments.digests(texts, self._secret)
                segments.write(folder, "", np.vstack([digests, np.full(digests.shape[1], run.moment)]))
        return list(folder.iterdir())

    def _read(self, run: Run, key: Key, names: list[str], is_json: bool) -> Iterator[pl.Series]:
        place, rows = run.places["valid"], 0
        is_file = "valid" in run.stamps
        if is_file and not run.is_intact("valid"):
            raise _unknown(key, run, "it has been changed or moved since")
        if not run.can_be_read:
            raise _unknown(key, run, "it cannot be read back")
        address = place if is_file else run.result.outputs["valid"]
        wanted = Wanted(Read(trim=False, multiline=True), {name: (name,) for name in names})
        untyped = [name for name, value in zip(names, key.values, strict=True) if value.kind is not None]
        try:
            for item in places.inputs(self._given.get(place) or Location(address), self._stack):
                source = item.open(wanted)
                if missing := [name for name in names if name not in source.columns]:
                    raise _unknown(key, run, f"it has no column {missing[0]}")
                for read in source.blocks():
                    block = read()
                    rows += len(block.lines)
                    typed = [_typed(block, name, value.dtype) for name, value in zip(names, key.values, strict=True)]
                    if any(a.null_count() != block.values[b].null_count() for a, b in zip(typed, names, strict=True)):
                        raise _unknown(key, run, "its keys are of another type than the contract's")
                    texts = lasting_text(key.columns, typed)
                    if untyped and is_json and source.is_json and not key.remember:
                        texts = with_json_types(texts, block.values, [_kinds(block, name) for name in untyped])
                    yield texts
        except (DataError, SurroundingsError) as error:
            raise _unknown(key, run, f"it cannot be read ({error})") from None
        if not is_file and (rows < run.result.rows.valid or (rows > run.result.rows.valid and not run.appends)):
            raise _unknown(key, run, "it has been changed since")


def _kinds(block: Block, name: str) -> pl.Expr:
    assert block.kinds is not None
    return pl.lit(block.kinds[name].set(block.values[name].is_null(), 0))


def _typed(block: Block, name: str, dtype: pl.DataType) -> pl.Series:
    values, conversion = block.values[name], Conversion.of(dtype)
    if conversion is None or dtype.is_nested() or values.dtype == dtype:
        return values
    return conversion.convert(values) if block.kinds is None else conversion.convert_cells(values, block.kinds[name])


def _unknown(key: Key, run: Run, cause: str) -> UsageError:
    place = run.result.outputs.get("valid", "memory")
    return UsageError(
        f"replay must hold {', '.join(key.columns)} against what run {run.result.run_id} published to {place}, but"
        f" {cause}. Send the corrected delivery whole; with remember on that key, replays need no output"
    )
