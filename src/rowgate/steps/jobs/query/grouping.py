"""GROUP BY and aggregates. Groups come in the order of their first rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl
from sqlglot import exp

from rowgate.errors import Invalid
from rowgate.expressions import Term, Window
from rowgate.expressions.clauses import CLAUSES
from rowgate.expressions.terms import Constant
from rowgate.steps.jobs.query.reading import is_aggregate
from rowgate.steps.jobs.query.relation import Relation


@dataclass
class _Members(Relation):
    """The rows before they are grouped. An aggregate is noted, to be computed with all others in one pass."""

    figures: list[pl.Expr] = field(default_factory=list)

    def across(self, window: Window) -> Term:
        term = window.compute(self.columns(window.inputs), ())
        value, fault = self.query.new_slot(), self.query.new_slot()
        self.figures.append(term.value.alias(value))
        if term.fault is None:
            return Term(pl.col(value), term.dtype)
        self.figures.append(term.fault.alias(fault))
        return Term(pl.col(value), term.dtype, pl.col(fault))


def group(source: Relation, keys: Sequence[exp.Expr], nodes: Sequence[exp.Expr]) -> tuple[Relation, list[exp.Expr]]:
    """A row for each group, and the expressions rewritten to read it."""
    query = source.query
    if any(isinstance(node, exp.Window) or is_aggregate(node) for key in keys for node in key.walk()):
        raise Invalid("group by cannot hold an aggregate or a window")
    members = _Members(query, source.rows, source.fields)
    slots = {key: members.sure(members.term(key)) for key in (key.unnest() for key in keys)}
    by = list(slots.values())
    for key, slot in slots.items():
        query.trace(slot, key)

    def rewritten(node: exp.Expr) -> exp.Expr:
        if is_aggregate(node):
            if node not in slots:
                slots[node] = query.new_slot()
                query.terms[slots[node]] = members.term(node)
            return exp.column(slots[node])
        if node in slots and node.find(exp.Column) and not _is_windowed(node):
            return exp.column(slots[node])
        if isinstance(node, exp.Column) and not isinstance(query.terms[node.name], Constant):
            name = next((own.name for own in source.fields if own.slot == node.name), "a subquery")
            raise Invalid(f"{name} must be in group by, or inside an aggregate such as max(…)")
        return node

    over_groups = [node.transform(rewritten) for node in nodes]
    if by:
        rows = members.rows.group_by(by, maintain_order=True).agg(members.figures)
    else:
        rows = members.rows.select(pl.len(), *members.figures)
    return Relation(query, rows, []), over_groups


def _is_windowed(node: exp.Expr) -> bool:
    """In `sum(a) over ()`, the call is not the group's own sum(a)."""
    return node.arg_key == "this" and isinstance(node.parent, CLAUSES)
