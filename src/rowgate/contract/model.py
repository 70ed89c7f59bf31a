"""A contract's top-level keys."""

from collections.abc import Iterator, Mapping, Sequence
from copy import replace
from dataclasses import MISSING, dataclass
from typing import Any

from rowgate.contract.column import Column
from rowgate.contract.like import Like
from rowgate.engine.arrival import Extra
from rowgate.engine.limits import Gate
from rowgate.errors import Invalid
from rowgate.io.names import fold
from rowgate.io.reading import Read
from rowgate.jsonschema import JsonSchema
from rowgate.settings import Part, duration, setting
from rowgate.steps.step import Step


@dataclass(frozen=True)
class Table(Part):
    """Another table, for steps to match against."""

    shorthand = "from"
    from_: Any = setting("Its location; in Python, also a frame.", MISSING)
    table: str | None = setting("Its name in a database.")
    query: str | None = setting("The query that gives it, in a database.")
    read: Read = setting("How it is read.", Read())
    columns: Mapping[str, Column] = setting("Its columns' types and checks. A row that breaks one fails the run.", {})

    def knowing(self, known: Mapping[str, Column]) -> Table:
        """With columns known from elsewhere. What the contract says stands, but cannot make a sensitive one plain."""
        merged = {**known, **self.columns}
        merged |= {name: replace(merged[name], sensitive=True) for name, column in known.items() if column.sensitive}
        return replace(self, columns=merged)


@dataclass(frozen=True)
class Context(Part):
    """The names under which a run's outcome is written for the next step of a pipeline."""

    run_id: str = setting("The name for the run's id.", "DQRunId")
    status: str = setting("The name for passed, warned, failed or skipped.", "DQStatus")
    errors: str = setting("The name for the number of errors.", "DQErrors")
    warnings: str = setting("The name for the number of warnings.", "DQWarnings")
    valid: str = setting("The name for where the valid rows were published.", "DQValid")
    rejected: str = setting("The name for where the rejects were written.", "DQRejected")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        names = list(vars(self).values())
        for key, name in self.given().items():
            if not name.replace("-", "_").replace(".", "_").isidentifier():
                yield key, f"{name!r} cannot be a variable's name; use letters, digits and underscores"
            elif names.count(name) > 1:
                yield key, f"{name} is given to two keys"


@dataclass(frozen=True)
class Terms(Part):
    """All that a contract says."""

    name: str | None = setting("Its name in results and history; the file's stem by default.")
    description: str | None = setting("For people; it changes nothing.")
    read: Read = setting("How inputs are read.", Read())
    like: Like | None = setting("A template table, whose columns and types the input must have.")
    json_schema: JsonSchema | None = setting("A JSON Schema that each record must meet as it arrived.")
    columns: Mapping[str, Column] = setting("The declared columns, in the order they are written.", {})
    extra: Extra = setting("What undeclared columns do: pass unchanged, get left out, or fail the run.", "keep")
    tables: Mapping[str, Table] = setting("Other tables by name.", {})
    steps: Sequence[Step] = setting("Row rules and changes, from top to bottom.", ())
    gate: Gate = setting("Limits on the rejected rows.", Gate())
    context: Context = setting("The names that --context writes.", Context())
    home: str | None = setting("The folder for history, remembered keys and staging tables.")
    retention: str = setting("How long a job's staging tables are kept, such as 10d or 12h.", "10d")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        try:
            duration(self.retention)
        except Invalid as error:
            yield "retention", str(error)
        seen: dict[str, str] = {}
        for name in self.columns:
            if (first := seen.setdefault(fold(name), name)) != name:
                yield "columns", f"{first} and {name} are the same name, since case, spaces and hyphens do not count"
