"""A run's outputs: where each role goes, and its rows staged there until the gate has spoken."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from copy import replace

import polars as pl

from rowgate.engine.route import ASIDE_COLUMNS, Router, aside_name
from rowgate.errors import UsageError
from rowgate.io import places
from rowgate.io.block import Batch, Layout
from rowgate.io.places.frames import InMemory, library_of
from rowgate.io.places.location import Location
from rowgate.io.places.place import Destination, Input, Sink, Staged
from rowgate.running.held import Held
from rowgate.running.request import Request
lazy from rowgate.io.formats.jsonl import expand

ROLES = ("valid", "rejected", "dropped")


def find_destinations(
    request: Request, variables: Mapping[str, str], inputs: Sequence[Input]
) -> dict[str, Destination]:
    library = library_of(request.inputs[0])
    if not request.routes:
        return {"rejected": InMemory(library)} if library else {}
    found: dict[str, Destination] = {}
    for role in ROLES:
        given = getattr(request, role)
        if isinstance(given, Destination):
            found[role] = given
        elif given is not None:
            location = Location.of(given, variables)
            if location.scheme == "-" and all(item.suffix in (".jsonl", ".ndjson", ".json") for item in inputs):
                location = replace(location, options={"format": "jsonl", **location.options})
            found[role] = places.destination(location)
        elif request.valid is None:
            found[role] = InMemory(library)
    if "rejected" not in found:
        if any(item.is_encrypted for item in inputs):
            raise UsageError(
                "the input is encrypted, and rejects hold its values in the clear; name their place with --rejected"
            )
        beside = found["valid"].for_rejects()
        if beside is None:
            raise UsageError(f"rejects cannot go beside {found['valid'].name}; name their place with --rejected")
        found["rejected"] = beside
    return found


def refuse_overlap(destinations: Mapping[str, Destination], inputs: Sequence[Input]) -> None:
    read = [item.path for item in inputs if item.path]
    roles: dict[str, str] = {}
    for role, destination in destinations.items():
        if isinstance(destination, InMemory):
            continue
        if (other := roles.setdefault(destination.identity, role)) != role:
            raise UsageError(f"{destination.name} cannot take both the {other} and the {role} rows; give each a place")
        is_read = destination.path and destination.path.exists() and any(map(destination.path.samefile, read))
        if is_read or any(item.name == destination.identity and "://" in item.name for item in inputs):
            raise UsageError(
                f"{destination.name} is an input, so the {role} rows cannot go there; choose another place"
            )


class Outputs:
    """Rows go straight to their staged output where its columns are known beforehand, and are held back otherwise."""

    def __init__(self, destinations: Mapping[str, Destination], run_id: str, stack: ExitStack) -> None:
        self.destinations = destinations
        self.staged: dict[str, Staged] = {}
        self.aside_schema = pl.Schema()
        self._run_id, self._stack = run_id, stack
        self._held: dict[str, Held] = {}

    def aside_sinks(self, router: Router, *, is_final: bool) -> dict[str, Sink]:
        """`is_final`: no other columns will be set aside than this plan's."""
        self._widen(router.aside_layout.schema)
        roles = [role for role in ROLES[1:] if role in self.destinations]
        return {role: self._stage(role, router.aside_layout) if is_final else self._hold(role) for role in roles}

    def valid_sink(self, router: Router) -> dict[str, Sink]:
        if "valid" not in self.destinations:
            return {}
        return {
            "valid": self._hold("valid") if router.plan.drop_if_empty else self._stage("valid", router.valid_layout)
        }

    def release(self, router: Router, *, whole_records: bool) -> None:
        """Stage what was held back, now that the last plan has run."""
        if held := self._held.pop("valid", None):
            plan = router.plan
            empty = {name for name, value in plan.columns.items() if value.slot in plan.drop_if_empty} - held.filled
            kept = {
                name: dtype
                for name, dtype in router.valid_layout.schema.items()
                if name not in empty or not held.filled
            }
            staged = self._stage("valid", replace(router.valid_layout, schema=pl.Schema(kept)))
            for batch in held.batches():
                kinds = {name: kinds for name, kinds in batch.kinds.items() if name in kept}
                staged.write(staged.encode(replace(batch, values=_conformed(batch.values, kept), kinds=kinds)))
        if whole_records:
            for role, held in list(self._held.items()):
                self._held[role] = spread = self._new_held(role)
                for batch in held.batches():
                    spread.write(replace(batch, values=_spread(batch.values)))
                for frame in spread.frames():
                    self._widen(frame.schema)
        for role, held in self._held.items():
            self._stage(role, Layout(self.aside_schema, set_aside=True))
            for batch in held.batches():
                self.set_aside(role, batch)

    def set_aside(self, role: str, batch: Batch) -> None:
        staged = self.staged[role]
        staged.write(staged.encode(replace(batch, values=_conformed(batch.values, self.aside_schema))))

    def _widen(self, schema: pl.Schema) -> None:
        both = {**self.aside_schema, **schema}
        self.aside_schema = pl.Schema(sorted(both.items(), key=lambda column: column[0] in ASIDE_COLUMNS))

    def _stage(self, role: str, layout: Layout) -> Staged:
        staged = self.staged[role] = self.destinations[role].stage(layout, self._run_id)
        self._stack.callback(staged.close)
        return staged

    def _hold(self, role: str) -> Held:
        if role not in self._held:
            self._held[role] = self._new_held(role)
        return self._held[role]

    def _new_held(self, role: str) -> Held:
        destination = self.destinations[role]
        held = Held(marks_cells=destination.marks_cells, may_refuse=destination.may_refuse and role == "valid")
        self._stack.callback(held.close)
        return held


def _conformed(frame: pl.DataFrame, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    own = frame.to_dict()
    return pl.DataFrame([own[n] if n in own else pl.Series(n, dtype=t).clear(frame.height) for n, t in schema.items()])


def _spread(aside: pl.DataFrame) -> pl.DataFrame:
    """Give whole JSON records a column per key, as people expect of rejects."""
    values, _ = expand(aside["_raw"].set(aside["_rules"] == "malformed", None))
    return pl.DataFrame([*(column.alias(aside_name(column.name)) for column in values), *aside])
