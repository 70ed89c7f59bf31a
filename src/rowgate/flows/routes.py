"""Where each input of a flow is read and written, settled for all of them before any row is read."""

import glob
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from rowgate.errors import DataError, SurroundingsError, UsageError
from rowgate.flows.activity import Staging
from rowgate.flows.tables import tables_used, unusable
from rowgate.io.places.frames import library_of
from rowgate.io.places.location import Location
from rowgate.io.places.place import Destination, Input
from rowgate.running.opening import find_inputs
from rowgate.running.outputs import find_destinations
from rowgate.running.request import Request
lazy from rowgate.flows.flow import Flow


class Route(msgspec.Struct, frozen=True):
    """One input's places, with variables filled in."""

    sources: list[Any]  # locations and frames
    outputs: dict[str, Location]
    tables: list[str]  # the earlier inputs that its contract matches against
    table_files: list[Path]  # its contract's other tables

    @property
    def files_read(self) -> list[Path]:
        return [*_local_files(self.sources), *self.table_files]


class Opened(msgspec.Struct, frozen=True):
    inputs: list[Input]
    destinations: dict[str, Destination]


def routes_of(flow: Flow, variables: Mapping[str, str]) -> dict[str, Route]:
    routes: dict[str, Route] = {}
    for name, item in flow.terms.inputs.items():
        contract, folder = flow.contracts[name], flow.origin.folder
        sources = [given.locate(variables, folder) if isinstance(given, Staging) else given for given in item.sources]
        tables = [table.from_ for key, table in contract.tables.items() if key not in routes]
        # A table's variables need only be set if a step opens it.
        plain = [Location(place, {}, contract.origin.folder) for place in tables if isinstance(place, str)]
        routes[name] = Route(
            [given if library_of(given) else Location.of(given, variables, folder) for given in sources],
            {role: Location.of(place, variables, folder) for role, place in item.outputs.items()},
            tables_used(contract, routes),
            list(_local_files(plain)),
        )
    return routes


def _local_files(sources: list[Any]) -> Iterator[Path]:
    for source in sources:
        if isinstance(source, Location) and not source.scheme:
            matches = glob.glob(os.path.expanduser(source.address), root_dir=source.folder, recursive=True)
            yield from [source.path, *(source.folder / name for name in matches)]


def open_routes(routes: Mapping[str, Route], stack: ExitStack, *, may_be_retry: bool) -> dict[str, Opened]:
    opened = {}
    for name, route in routes.items():
        try:
            inputs = find_inputs(route.sources, {}, stack)
        except DataError as error:  # it fails this input, and the others are still judged
            inputs = [unusable(getattr(route.sources[0], "shown", name), str(error))]
        except SurroundingsError:
            if not may_be_retry:
                raise
            inputs = []  # a delivery is often moved away once it is loaded; its own run knows whether it was
        valid, rejected, dropped = map(route.outputs.get, ("valid", "rejected", "dropped"))
        request = Request(inputs=route.sources, valid=valid, rejected=rejected, dropped=dropped)
        try:
            opened[name] = Opened(inputs, find_destinations(request, {}, inputs) if valid else {})
        except UsageError as error:
            raise UsageError(f"inputs.{name}: {str(error).replace('--rejected', 'rejected:')}") from None
    _refuse_overlap(routes, opened)
    return opened


def _refuse_overlap(routes: Mapping[str, Route], opened: Mapping[str, Opened]) -> None:
    read = {item.name: name for name in opened for item in opened[name].inputs if not item.path}
    read |= {str(path.resolve()): name for name in routes for path in routes[name].files_read}
    written: dict[str, str] = {}
    shared: dict[str, str] = {}  # the role that each input so far appends there
    for name in opened:
        for role, place in opened[name].destinations.items():
            rows = f"the {role} rows of {name}"
            other, may_share = written.setdefault(place.identity, rows), place.appends and role != "valid"
            if other == rows and may_share:
                shared[place.identity] = role
            if other != rows and not (may_share and shared.get(place.identity) == role):
                raise UsageError(f"{place.name} cannot take both {other} and {rows}; give each a place")
            if reader := read.get(place.identity) or read.get(place.name):
                cure = "choose another place" if reader == name else f"a later contract has them as the table {name}"
                raise UsageError(f"{place.name} is read by the input {reader}, so {rows} cannot go there; {cure}")
