"""How a check is named and judged, and how the gate is."""

import re
from collections.abc import Iterator
from dataclasses import MISSING, dataclass
from decimal import Decimal
from typing import Literal, TypeVar

from rowgate.result import Level
from rowgate.settings import Part, Scalar, setting

T = TypeVar("T")
_LIMIT = re.compile(r"[0-9]+|([0-9]+\.?[0-9]*|\.[0-9]+) ?%")


def limit_mistake(limit: Scalar) -> str | None:
    if not _LIMIT.fullmatch(str(limit)):
        return f"a limit is a count such as 10 or a share such as 5%, not {limit}"
    if str(limit).endswith("%") and Decimal(str(limit).rstrip(" %")) > 100:
        return f"a share cannot be above 100%, as {limit} is"
    return None


def exceeds(failed: int, checked: int, limit: Scalar | None) -> bool:
    if limit is None:
        return False
    text = str(limit)
    if not text.endswith("%"):
        return failed > int(text)
    percent, parts = Decimal(text.rstrip(" %")).as_integer_ratio()
    return failed * 100 * parts > percent * checked


def level_of(failed: int, checked: int, warn_above: Scalar | None, fail_above: Scalar | None) -> Level:
    if not checked:
        return "not_evaluated"
    if exceeds(failed, checked, fail_above):
        return "error"
    return "warning" if exceeds(failed, checked, warn_above) else "ok"


@dataclass(frozen=True, kw_only=True)
class Limits(Part):
    warn_above: Scalar | None = setting("Warn when more rows fail than this count (10) or share (5%).")
    fail_above: Scalar | None = setting("Fail the run when more rows fail than this count or share.")

    @property
    def is_limited(self) -> bool:
        return self.warn_above is not None or self.fail_above is not None

    def mistakes(self) -> Iterator[tuple[str, str]]:
        for key in ("warn_above", "fail_above"):
            if getattr(self, key) is not None and (message := limit_mistake(getattr(self, key))):
                yield key, message


@dataclass(frozen=True)
class Gate(Limits):
    """Limits on the rejected rows, as a share of the rows read. It fails above 50% unless told otherwise."""

    allow_empty: bool = setting("With true, a run that leaves no valid row does not fail.", False)


@dataclass(frozen=True, kw_only=True)
class Named(Part):
    name: str | None = setting("Its id in results and rejects.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.name is not None and (not self.name.strip() or ";" in self.name):
            yield "name", "cannot be empty or hold a semicolon, which separates ids in rejects"


@dataclass(frozen=True, kw_only=True)
class Judged(Limits, Named):
    """The keys that any check takes."""

    when: str | None = setting("An expression; other rows are not checked.")
    action: Literal["reject", "flag", "count"] = setting(
        "What a failing row meets: it is rejected, stays valid with a flag, or is only counted.", "reject"
    )
    message: str | None = setting("Replaces the reason; {column} is the row's value.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        yield from Named.mistakes(self)
        yield from Limits.mistakes(self)


@dataclass(frozen=True)
class Rule[T](Judged):
    """The long form of a column's check: `min: {value: 0, action: flag}`."""

    shorthand = "value"
    value: T = setting("What the short form would hold.", MISSING)
