"""A workflow's Data Quality Validation activity, read as a flow that counts errors and routes nothing."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from copy import replace
from dataclasses import MISSING, dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import msgspec

from rowgate.contract.document import Origin
from rowgate.engine.limits import limit_mistake
from rowgate.errors import KeyPath, Mistake, SurroundingsError
from rowgate.settings import Decoder, Part, setting
from rowgate.values.conversion import TypeName

_KIND = "DataQualityValidationWorkflowActivity"
_CANVAS_KEYS = ("activityId", "positionX", "positionY", "advanceRule")
_CONTEXT_KEYS = {
    "run_id": "activityRunIdContextKey",
    "errors": "noOfErrorsContextKey",
    "warnings": "noOfWarningsContextKey",
}
_DATABASES = ("postgresql://", "postgres://", "sqlite://")
_BOUNDS = ("min", "max", "above", "below")
RuleName = Literal[
    "required", "unique", "type", "min", "max", "above", "below", "min_length", "max_length",
    "in", "not_in", "pattern", "format", "check", "distribution",
]  # fmt: skip


@dataclass(frozen=True)
class Setting(Part):
    """One rule on one column."""

    rule: RuleName = setting("What the rows must meet.", MISSING)
    column: str | None = setting("The column; a check names its columns itself.")
    value: Any = setting("What the rule takes, as in a contract.")
    errorThreshold: str = setting("It is an error when more than this percentage of the rows fail.", "0")
    warningThreshold: str = setting("It is a warning when more than this percentage of the rows fail.", "0")

    @property
    def limits(self) -> dict[str, str]:
        return {"warn_above": _share(self.warningThreshold), "fail_above": _share(self.errorThreshold)}

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.column is None and self.rule != "check":
            yield "column", f"is missing: say which column {self.rule} is for"
        if self.value is None and self.rule not in ("required", "unique"):
            yield "value", f"is missing: {self.rule} needs one"
        for key in ("errorThreshold", "warningThreshold"):
            if limit_mistake(_share(getattr(self, key))):
                yield key, "is a percentage from 0 to 100"


@dataclass(frozen=True)
class StagingTable(Part):
    tableName: str = setting("The table's name.", MISSING)
    settings: Sequence[Setting] = setting("Its rules.", ())
    from_: Any = setting("Its location, where its name does not find it.")


@dataclass(frozen=True)
class Activity(Part):
    discriminator: Literal["DataQualityValidationWorkflowActivity"] = setting("The activity's kind.", _KIND)
    name: str | None = setting("Its name in reports.")
    stagingTables: Sequence[StagingTable] = setting("The tables to check.", ())
    activityRunIdContextKey: str = setting("The name for the run's id.", f"{_KIND}_ActivityRunIdContextKey")
    noOfErrorsContextKey: str = setting("The name for the errors.", f"{_KIND}_NoOfErrorsContextKey")
    noOfWarningsContextKey: str = setting("The name for the warnings.", f"{_KIND}_NoOfWarningsContextKey")
    then: Any = setting("Actions, as in a flow.")


class Staging(msgspec.Struct, frozen=True):
    """A table that is known only by its name until a run's variables say where to look."""

    name: str

    def locate(self, variables: Mapping[str, str], folder: Path) -> Any:
        if self.name in variables:
            return variables[self.name]
        staging = variables.get("STAGING", os.environ.get("STAGING", ""))
        if staging.startswith(_DATABASES):
            return {"from": "${STAGING}", "table": self.name}
        if "://" in staging:
            return f"{staging.rstrip('/')}/{self.name}.*"
        found = glob.glob(f"{glob.escape(self.name)}.*", root_dir=folder / staging)
        found = [name for name in found if not name.endswith((".yaml", ".yml", ".html", ".rejected.csv"))]
        if len(found) == 1:
            return os.path.join(staging, found[0])
        cause = f"{' and '.join(sorted(found))} could each be" if found else f"no file in {folder / staging} is"
        cure = f"pass --var {self.name}=LOCATION, or --var STAGING=FOLDER_OR_DATABASE"
        raise SurroundingsError(f"{cause} the staging table {self.name}; {cure}")


def is_activity(document: Mapping[str, Any]) -> bool:
    return "discriminator" in document or "stagingTables" in document


def as_flow(document: Mapping[str, Any], origin: Origin) -> tuple[dict[str, Any], Origin]:
    decoder = Decoder()
    activity = decoder.part(Activity, {key: value for key, value in document.items() if key not in _CANVAS_KEYS})
    names = [table.tableName for table in activity.stagingTables]
    mistakes = [*origin.mistakes, *decoder.mistakes]
    mistakes += [Mistake(("stagingTables",), f"{name} is listed twice") for name in names if names.count(name) > 1]
    if not names and not mistakes:
        mistakes.append(Mistake(("stagingTables",), "at least one staging table is needed"))
    if mistakes:
        raise origin.error(mistakes)
    inputs, lines = {}, dict(origin.lines)
    for number, table in enumerate(activity.stagingTables):
        contract, paths = _contract(table, ("stagingTables", number, "settings"), mistakes)
        source = Staging(table.tableName) if table.from_ is None else table.from_
        inputs[table.tableName] = {"contract": contract, "from": source}
        for path, written in paths.items():
            if written in origin.lines:
                lines["inputs", table.tableName, "contract", *path] = origin.lines[written]
    context = {key: getattr(activity, name) for key, name in _CONTEXT_KEYS.items()}
    flow = {"name": activity.name, "inputs": inputs, "context": context, "then": activity.then}
    return flow, replace(origin, lines=lines, mistakes=tuple(mistakes))


def _contract(
    table: StagingTable, place: KeyPath, mistakes: list[Mistake]
) -> tuple[dict[str, Any], dict[KeyPath, KeyPath]]:
    """With the setting that each of its keys came from."""
    columns: dict[str, dict[str, Any]] = {}
    steps: list[dict[str, Any]] = []
    paths: dict[KeyPath, KeyPath] = {(): place}
    for number, given in enumerate(table.settings):
        counted = {"action": "count", **given.limits}
        if given.rule in ("check", "distribution"):
            paths["steps", len(steps)] = (*place, number)
            distance = Decimal(given.limits["fail_above"].rstrip("%")) / 100
            compared = {"column": given.column, "like": given.value, "max_distance": f"{distance:f}"}
            steps.append({"check": given.value, **counted} if given.rule == "check" else {"distribution": compared})
            continue
        column = columns.setdefault(str(given.column), {})
        if given.rule in column:
            mistakes.append(Mistake((*place, number), f"{given.column} has the rule {given.rule} twice; keep one"))
        column[given.rule] = {"value": True if given.value is None else given.value, **counted}
        paths["columns", str(given.column), given.rule] = (*place, number)
    for column in columns.values():
        bound = next((column[key] for key in _BOUNDS if key in column), None)
        if bound and "type" not in column:
            column["type"] = bound | {"value": _type_of(str(bound["value"]))}
    return {"columns": columns, "steps": steps}, paths


def _type_of(bound: str) -> TypeName:
    if not re.match(r"\d{4}-\d\d-\d\d", bound):
        return "time" if ":" in bound else "float"
    return "date" if len(bound) == 10 else "timestamp" if re.search(r"(Z|[+-]\d\d:?\d\d)$", bound) else "datetime"


def _share(percentage: str) -> str:
    return f"{percentage.rstrip(' %')}%"
