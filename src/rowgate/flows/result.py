"""What a flow found and did."""

from copy import replace
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from rowgate.contract.model import Context
from rowgate.report.context import context_values
from rowgate.report.wording import counted, listed, verdict, was_sent
from rowgate.result import Counts, Result, Status
lazy from rowgate.report.html import Overview, embedded, page


@dataclass(frozen=True)
class ActionResult:
    kind: Literal["log", "email", "webhook", "stop"]
    text: str  # of a log or a stop; otherwise what became of it
    ok: bool = True

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


@dataclass
class FlowResult:
    run_id: str
    flow: str
    names: Context = field(default_factory=Context, repr=False)
    inputs: dict[str, Result] = field(default_factory=dict)
    stops: list[str] = field(default_factory=list)  # the text of each that fired
    actions: list[ActionResult] = field(default_factory=list)
    only_counts: bool = False  # errors do not fail it; a stop still does
    was_encrypted: bool = False  # some input was

    @property
    def errors(self) -> int:
        return sum(result.errors for result in self.inputs.values())

    @property
    def warnings(self) -> int:
        return sum(result.warnings for result in self.inputs.values())

    @property
    def rows(self) -> Counts:
        total = Counts()
        for result in self.inputs.values():
            total.add(result.rows)
        return total

    @property
    def status(self) -> Status:
        if self.stops or (self.errors and not self.only_counts):
            return "failed"
        if all(result.skipped for result in self.inputs.values()):
            return "skipped"
        return "warned" if self.errors or self.warnings else "passed"

    @property
    def outputs(self) -> dict[str, str]:
        """The published places by role, joined by commas."""
        places: dict[str, list[str]] = {}
        for result in self.inputs.values():
            for role, place in () if result.skipped else result.outputs.items():
                places.setdefault(role, []).append(place)
        return {role: ",".join(dict.fromkeys(some)) for role, some in places.items()}

    @property
    def context(self) -> dict[str, str | int]:
        return context_values(self, self.names)

    @property
    def results(self) -> list[Result]:
        """Each under its input's name, since two inputs may share a contract."""
        return [replace(result, contract=name) for name, result in self.inputs.items()]

    @property
    def headline(self) -> str:
        return f"{self.flow} {self.status}: {counted(self.errors, 'error')}, {counted(self.warnings, 'warning')}"

    def why_failed(self) -> str:
        failed = [name for name, result in self.inputs.items() if result.status == "failed" and not self.only_counts]
        causes = [f"{listed(failed)} failed"] if failed else []
        return ", and ".join([*causes, *(f"the flow was stopped ({text})" for text in self.stops)])

    @property
    def verdict(self) -> str:
        sent = [name for name, result in self.inputs.items() if was_sent(result) and not result.skipped]
        if self.status == "skipped":
            return "Every delivery was loaded before, so nothing was loaded again."
        if self.status == "failed":
            if sent:
                return f"Only the valid rows of {listed(sent)} were sent on, because {self.why_failed()}."
            return f"No rows were sent on, because {self.why_failed()}."
        if not sent:
            found = f"{counted(self.errors, 'error')} and {counted(self.warnings, 'warning')}"
            return f"The checks found {found}."
        valid = sum(self.inputs[name].rows.valid for name in sent)
        rejected = sum(self.inputs[name].rows.rejected for name in sent)
        return f"No input failed: {counted(valid, 'valid row')} sent on, {rejected:,} rejected."

    def summary(self) -> list[str]:
        """Lines for a notification, which hold no value of any row."""
        lines = [self.verdict]
        for name, result in self.inputs.items():
            lines.append(f"{name} ({result.status}): {verdict(result)}")
        return [*lines, f"Run {self.run_id}"]

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON values."""
        return {
            **{name: getattr(self, name) for name in ("run_id", "flow", "status", "errors", "warnings", "stops")},
            "rows": asdict(self.rows),
            "context": self.context,
            "actions": [asdict(action) for action in self.actions],
            "inputs": {name: result.to_dict() for name, result in self.inputs.items()},
        }

    def to_html(self) -> str:
        """One report on all inputs."""
        return page(self.results, self.flow, self._overview())

    def _repr_html_(self) -> str:
        return embedded(self.results, self.flow, self._overview())

    def _overview(self) -> Overview:
        return Overview(self.status, self.verdict, [str(action) for action in self.actions])
