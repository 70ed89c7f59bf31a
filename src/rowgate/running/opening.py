"""Finding inputs, and telling their reader what a contract wants of them."""

import datetime as dt
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from copy import replace
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from rowgate.contract.compile import column_plan
from rowgate.contract.model import Terms
from rowgate.engine.arrival import Arrival, arrive
from rowgate.engine.plan import Surroundings
from rowgate.engine.route import Router
from rowgate.engine.rows import RunState
from rowgate.engine.runner import judge_alone
from rowgate.errors import UsageError
from rowgate.io import places
from rowgate.io.block import Block, Wanted
from rowgate.io.places.frames import FrameSource, frame_input, library_of
from rowgate.io.places.location import Location
from rowgate.io.places.place import Input


def find_inputs(
    given: Sequence[Any], variables: Mapping[str, str], stack: ExitStack, folder: Path = Path()
) -> list[Input]:
    found: list[Input] = []
    for item in given:
        if isinstance(item, Input):
            found.append(item)
        elif library_of(item):
            found.append(frame_input(item, "frame" if len(given) == 1 else f"frame {len(found) + 1}"))
        else:
            found += places.inputs(Location.of(item, variables, folder), stack)
    if not found:
        raise UsageError("there is no input; give a file, a location or a frame")
    # A file that two patterns match is still one delivery.
    return list({(item.stamp, item.name) if item.stamp else id(item): item for item in found}.values())


def wanted_by(terms: Terms, folder: Path, also: Sequence[str] = ()) -> Wanted:
    """`also` are undeclared columns that the contract needs, which help to find the header."""
    columns = {name: (*column.from_, name) for name, column in terms.columns.items()}
    optional = frozenset(name for name, column in terms.columns.items() if column.optional)
    declared = Wanted(terms.read, columns, optional)

    @cache
    def router_for(arrival: Arrival) -> Router | None:
        plan = column_plan(replace(terms, json_schema=None), arrival, Surroundings(folder, ()))
        return None if plan.mistakes else Router(plan)

    def are_records(rows: pl.DataFrame) -> pl.Series:
        source = FrameSource("", rows, declared)
        source.is_sheet = True
        router = router_for(arrive([source], replace(declared, optional=frozenset(columns))))
        if router is None or not rows.height:
            return pl.repeat(True, rows.height, eager=True)
        block = Block(rows, pl.int_range(rows.height, eager=True), 1.0)
        return judge_alone(router, block, RunState("", dt.datetime.now(dt.UTC)))[router.valid]

    return replace(declared, columns={name: (name,) for name in also} | columns, are_records=are_records)
