"""What stands under `then`: a condition and a text over the context keys, and one thing to do."""

import datetime as dt
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import polars as pl

from rowgate.errors import Invalid, suggest
from rowgate.expressions import Term, Window, compile_condition
from rowgate.flows.mail import Email
from rowgate.flows.webhook import Webhook
from rowgate.settings import Part, setting
from rowgate.values.rules import PLAIN_MARKS

Kind = Literal["log", "email", "webhook", "stop"]
Values = Mapping[str, str | int]

_KINDS: tuple[Kind, ...] = ("log", "email", "webhook", "stop")
# Workflow tools spell a key {{var:NAME}}.
_WORKFLOW_KEY = r"\{\{var:([\w.-]+)\}\}"
_KEY = re.compile(rf"{_WORKFLOW_KEY}|(?<!\$)\{{([\w.-]+)\}}")


@dataclass(frozen=True)
class Action(Part):
    if_: str | None = setting("An expression over the context keys; without it the action is always taken.")
    log: str | None = setting("A line for the run's log; {NAME} is a context key's value.")
    email: Email | None = setting("A mail with the summary, and the report attached.")
    webhook: Webhook | None = setting("A message to Slack, Teams or any HTTP endpoint.")
    stop: str | None = setting("Fails the flow with this text, so that no valid row is published.")

    @property
    def kinds_given(self) -> list[Kind]:
        return [kind for kind in _KINDS if getattr(self, kind) is not None]

    @property
    def kind(self) -> Kind:
        return self.kinds_given[0]

    @property
    def notification(self) -> Email | Webhook | None:
        return self.email or self.webhook

    @classmethod
    def unreadable(cls) -> Action:
        return cls(log="")

    def mistakes_with(self, values: Values) -> Iterator[tuple[str, str]]:
        """`values` are any of the right types."""
        if self.if_ is not None:
            try:
                _condition(self.if_, _Keys(values))
            except Invalid as error:
                yield "if", str(error)
        for kind in self.kinds_given:
            given = getattr(self, kind)
            for text in [given] if isinstance(given, str) else given.texts:
                try:
                    filled(text, values)
                except Invalid as error:
                    yield kind, str(error)

    def is_due(self, values: Values) -> bool:
        """Raises `Invalid` where the condition cannot be worked out. Unknown is not true."""
        if self.if_ is None:
            return True
        keys = _Keys(values)
        term = _condition(self.if_, keys)
        if term.fault is not None and (fault := keys.value_of(term.fault)):
            raise Invalid(f"its condition met {fault}")
        return bool(keys.value_of(term.value))


def filled(text: str, values: Values) -> str:
    return _KEY.sub(lambda found: str(_value(found[1] or found[2], values)), text)


def _value(name: str, values: Values) -> str | int:
    for key, value in values.items():
        if key == name or (name not in values and key.casefold() == name.casefold()):
            return value
    raise Invalid(f"there is no context key {name}{suggest(name, values)}")


def _condition(text: str, keys: _Keys) -> Term:
    return compile_condition(re.sub(_WORKFLOW_KEY, r'"\1"', text), keys)


class _Keys:
    """The context as the one row that a condition reads."""

    marks = PLAIN_MARKS

    def __init__(self, values: Values) -> None:
        self._values, self._row = values, pl.DataFrame({"0": [0]})
        self.now = pl.lit(dt.datetime.now(dt.UTC))

    def column(self, name: str) -> Term:
        value = _value(name, self._values)
        dtype = pl.Int64() if isinstance(value, int) else pl.String()
        return Term(self._store(pl.lit(value, dtype)), dtype)

    def hold(self, term: Term) -> Term:
        return Term(self._store(term.value), term.dtype, None if term.fault is None else self._store(term.fault))

    def across(self, window: Window) -> Term:
        raise Invalid("a condition reads the context keys, which are single values; leave out the aggregate")

    def value_of(self, expr: pl.Expr) -> object:
        return self._row.with_columns(value=expr)["value"].item()

    def _store(self, expr: pl.Expr) -> pl.Expr:
        name = str(self._row.width)
        self._row = self._row.with_columns(expr.alias(name))
        return pl.col(name)
