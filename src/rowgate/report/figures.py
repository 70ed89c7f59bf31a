"""The report's bars and tables as numbers, ready to be drawn. Lengths are in percent."""

from collections.abc import Sequence

import msgspec

from rowgate.result import CheckResult, Result, Sample

_RUNS_SHOWN = 20
_COLUMNS_SHOWN = 12
_THINNEST = 0.6  # one bad row in a million must still be seen


class Share(msgspec.Struct, frozen=True):
    role: str
    count: int
    start: float
    length: float


def shares(result: Result) -> list[Share]:
    counts = {role: getattr(result.rows, role) for role in ("valid", "rejected", "dropped")}
    total = sum(counts.values())
    lengths = {role: max(100 * count / total, _THINNEST) if count else 0 for role, count in counts.items()}
    scale, start, found = 100 / (sum(lengths.values()) or 1), 0.0, []
    for role, count in counts.items():
        found.append(Share(role, count, round(start, 2), round(lengths[role] * scale, 2)))
        start += lengths[role] * scale
    return found


class Gauge(msgspec.Struct, frozen=True):
    """A check's failures on one scale with its limits."""

    length: float
    marks: dict[str, float]  # by the level that begins there


def gauge(check: CheckResult) -> Gauge | None:
    if check.figure is not None or not check.checked:
        return None
    limits = {"warning": check.warn_above, "error": check.fail_above}
    rows = {
        level: float(limit.rstrip(" %")) * check.checked / 100 if limit.endswith("%") else float(limit)
        for level, limit in limits.items()
        if limit is not None
    }
    rows = {level: count for level, count in rows.items() if 0 < count <= check.checked}
    end = min(check.checked, 1.25 * max(check.failed, *rows.values())) if rows else check.checked
    length = max(100 * check.failed / end, 2 * _THINNEST) if check.failed else 0
    return Gauge(round(length, 2), {level: round(100 * count / end, 2) for level, count in rows.items()})


def sample_columns(samples: Sequence[Sample]) -> tuple[list[str], int]:
    """The columns to show, and how many were left out. The first ones name the row, and each row keeps a fault."""
    names = list(dict.fromkeys(name for sample in samples for name in sample.values if name != "_raw"))
    needed = dict.fromkeys([*names[:2], *(name for sample in samples for name in sample.failing[:1])])
    ranked = dict.fromkeys([*needed, *(name for sample in samples for name in sample.failing), *names])
    chosen = [name for name in ranked if name != "_raw"][: max(len(needed), _COLUMNS_SHOWN)]
    shown = [name for name in names if name in chosen]
    return shown, len(names) - len(shown)


class Trend(msgspec.Struct, frozen=True):
    runs: list[Result]  # oldest first, ending with this one

    @classmethod
    def of(cls, result: Result) -> Trend | None:
        earlier = [run for run in result.earlier() if not run.skipped and run.run_id != result.run_id]
        return cls([*earlier[: _RUNS_SHOWN - 1][::-1], result]) if earlier and not result.skipped else None

    @property
    def read(self) -> list[float]:
        return _heights([run.rows.read for run in self.runs])

    @property
    def rejected(self) -> list[float]:
        return _heights([run.rows.rejected / (run.rows.read or 1) for run in self.runs])

    @property
    def worst(self) -> Result:
        return max(self.runs, key=lambda run: run.rows.rejected / (run.rows.read or 1))

    def before(self, check: CheckResult) -> CheckResult | None:
        """The same check in the run before."""
        return next((other for other in self.runs[-2].checks if other.id == check.id), None)


def _heights(values: Sequence[float]) -> list[float]:
    return [round(max(100 * value / max(values), 3), 2) if value else 1 for value in values]
