"""What writing a contract in another language shares: its plain checks, and the list of what is left out."""

from collections.abc import Collection, Sequence
from copy import replace
from decimal import Decimal
from typing import Any

from rowgate.contract.column import Column
from rowgate.contract.document import Origin
from rowgate.contract.model import Terms
from rowgate.engine.limits import Rule
from rowgate.errors import KeyPath, Mistake
from rowgate.settings import Part, Scalar


class Export:
    def __init__(self, terms: Terms, origin: Origin, language: str) -> None:
        self.terms, self._origin, self._language = terms, origin, language
        self.left_out: list[Mistake] = []

    def leave_out(self, *path: str | int, what: str = "this") -> None:
        self.left_out.append(self._origin.place(Mistake(path, f"{self._language} cannot express {what}")))

    def leave_out_others(self, part: Part, path: KeyPath, expressed: Collection[str]) -> None:
        for key in part.given():
            if key not in expressed:
                self.leave_out(*path, key)

    def keys_of(self, name: str) -> dict[str, Any]:
        """A column's keys, with the checks that always reject in their short form. The writer pops what it says."""
        keys = {}
        for key, given in self.terms.columns[name].given().items():
            if not isinstance(given, Rule):
                keys[key] = given
            elif key != "type" and (given.when is not None or given.action != "reject"):
                self.leave_out("columns", name, key, what="a check with when or action, so all of it is left out")
            else:
                self.leave_out_others(given, ("columns", name, key), ["value"])
                keys[key] = given.value
        return {key: value for key, value in keys.items() if value is not False}

    def leave_out_rest(self, name: str, keys: Collection[str]) -> None:
        for key in keys:
            self.leave_out("columns", name, key)

    def values(self, column: Column, given: Sequence[Scalar]) -> list[Any]:
        """As JSON holds them."""
        typed = replace(column.conversion(self.terms.read), round=None, precision=None).scalars(given)
        return [_as_json(value) for value in typed]


def _as_json(value: Any) -> Any:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else Decimal(repr(value))
    return value.isoformat() if hasattr(value, "isoformat") else value


def anchored(pattern: str) -> str:
    return f"^(?:{pattern})$"
