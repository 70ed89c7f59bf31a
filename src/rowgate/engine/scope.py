"""Expressions and messages over a plan's columns."""

import re
from collections.abc import Iterable, Mapping
from operator import methodcaller

import polars as pl

from rowgate.engine.across import ByPartition, OverAll, Reduction
from rowgate.engine.plan import Plan, Value
from rowgate.engine.rows import LINE, NOW
from rowgate.expressions import Term, Window
from rowgate.expressions.terms import first_fault

MASK = "•••"
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")


class Scope:
    """Serves one expression its columns, and remembers which it read."""

    now = pl.col(NOW)

    def __init__(self, plan: Plan, columns: Mapping[str, Value] | None = None) -> None:
        self.plan = plan
        self.columns, self.marks = columns, plan.marks
        self.read: dict[str, Value] = {}
        self._broken: dict[str, frozenset[str]] = {}  # for each slot that was served or held

    def column(self, name: str) -> Term:
        name = self.plan.name_of(name, self.columns)
        value = self.read[name] = self.plan.column(name, self.columns)
        self._broken[value.slot] = value.broken
        return self._served(value)

    def _served(self, value: Value) -> Term:
        return Term(value.expr, value.dtype)

    def hold(self, term: Term) -> Term:
        fault = None if term.fault is None else pl.col(self.plan.hold(term.fault))
        slot = self.plan.hold(term.value)
        self._broken[slot] = self._broken_under(term)
        return Term(pl.col(slot), term.dtype, fault)

    def across(self, window: Window) -> Term:
        """A window sees every row that is not gone, but for those whose partition cannot be told."""
        plan = self.plan
        inputs, keys = list(map(self.hold, window.inputs)), list(map(self.hold, window.partition))
        reads, key_slots = list(map(self.unbroken, inputs)), [plan.hold(key.value) for key in keys]
        result = window.compute([pl.col(slot) for slot in reads], [pl.col(slot) for slot in key_slots])
        outputs = {plan.new_slot(): part for part in (result.value, result.fault) if part is not None}
        untold = [plan.hold(key.fault.is_not_null()) for key in keys if key.fault is not None]
        left_out = plan.any_of(plan.gone.union(untold, *map(self._broken_under, keys)))
        if window.is_aggregate and not keys:
            schema = pl.Schema(dict(zip(reads, (term.dtype for term in inputs), strict=True)))
            plan.then(OverAll(Reduction(schema, left_out, methodcaller("select", **outputs))))
        else:
            slots = tuple(dict.fromkeys([*reads, *key_slots])) or (LINE,)
            compute = methodcaller("select", **outputs)
            plan.then(ByPartition(slots, tuple(dict.fromkeys(key_slots)), left_out, compute))
        value, *fault = map(pl.col, outputs)
        own = first_fault(term.fault for term in (*inputs, *keys))
        value = value if own is None else pl.when(own.is_null()).then(value)
        return Term(value, result.dtype, first_fault([own, *fault]))

    def unbroken(self, term: Term) -> str:
        """The slot of the term's values, with null wherever a cell that it reads is broken."""
        return self.plan.hold(unless(self.plan, self._broken_under(term), term.value))

    def _broken_under(self, term: Term) -> frozenset[str]:
        return frozenset().union(*(self._broken.get(slot, ()) for slot in term.value.meta.root_names()))

    @property
    def broken(self) -> frozenset[str]:
        return broken_in(self.read.values())

    def value_of(self, term: Term) -> Value:
        """A new column, which is broken or sensitive where anything that it was made from is."""
        read = self.read.values()
        sensitive = any(value.sensitive for value in read)
        return Value(self.plan.hold(term.value), term.dtype, self.broken, sensitive, sources_of(read))


def unless(plan: Plan, masks: frozenset[str], value: pl.Expr) -> pl.Expr:
    """Null in the rows of these masks."""
    return pl.when(~pl.col(plan.any_of(masks))).then(value) if masks else value


def broken_in(values: Iterable[Value]) -> frozenset[str]:
    return frozenset().union(*(value.broken for value in values))


def sources_of(values: Iterable[Value]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(slot for value in values for slot in value.sources))


def sentence(*parts: str | pl.Expr) -> pl.Expr:
    return pl.concat_str([pl.lit(part) if isinstance(part, str) else part for part in parts], ignore_nulls=True)


def shown(value: Value) -> pl.Expr:
    """A value as a reason quotes it."""
    if value.sensitive:
        return pl.when(value.expr.is_null()).then(pl.lit("null")).otherwise(pl.lit(MASK))
    return ("'" + value.text + "'" if value.dtype == pl.String else value.text).fill_null("null")


def listed(values: Mapping[str, Value]) -> pl.Expr:
    """The end of a reason, such as ": sold is 2024-01-31, sent is null"."""
    parts = [part for name, value in values.items() for part in (", ", f"{name} is ", shown(value))]
    return sentence(": ", *parts[1:]) if parts else pl.lit("")


def named_values(values: Mapping[str, Value]) -> pl.Expr:
    """The start of a reason, such as: rack 'R2', slot 5"""
    parts = [part for name, value in values.items() for part in (", ", f"{name} ", shown(value))]
    return sentence(*parts[1:])


def filled_in(plan: Plan, message: str, also: Mapping[str, Value]) -> pl.Expr:
    """A user's message, with the row's value in place of each {column}."""
    parts: list[str | pl.Expr] = []
    end = 0
    for found in _FIELD.finditer(message):
        parts.append(message[end : found.start()])
        end = found.end()
        if found[1] is None:
            parts.append(found[0][0])
        else:
            columns = {**plan.columns, **also}
            name = plan.name_of(found[1].strip(), columns)
            value = plan.column(name, columns)
            parts.append(MASK if value.sensitive else _text_or_arrived(plan, name, value).fill_null("null"))
    return sentence(*parts, message[end:])


def _text_or_arrived(plan: Plan, name: str, value: Value) -> pl.Expr:
    """A broken cell has no value of its type, so it is quoted as it arrived."""
    arrived = plan.arrived.get(name)
    if not value.broken or arrived is None or arrived.sensitive or arrived.sources != value.sources:
        return value.text
    return value.text.fill_null(pl.when(plan.any_of(value.broken)).then(arrived.text))
