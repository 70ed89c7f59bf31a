"""Joins. Rows come in the order of the left table, then of the right."""

from copy import replace
from typing import Any

import polars as pl
from sqlglot import exp

from rowgate.errors import Invalid
from rowgate.expressions import Term, kinds
from rowgate.expressions.terms import apply, constant
from rowgate.steps.jobs.query.relation import Field, Relation, find, missing, slots_in
from rowgate.values.conversion import Conversion

Keys = list[tuple[str, str]]


def conjuncts(node: exp.Expr | None) -> list[exp.Expr]:
    if node is None:
        return []
    node = node.unnest() if isinstance(node, exp.Paren) else node
    return [*conjuncts(node.this), *conjuncts(node.expression)] if isinstance(node, exp.And) else [node]


def key_pair(left: Relation, ours: Term, right: Relation, theirs: Term) -> tuple[str, str]:
    """Both keys in one type. As in a lookup, text is read as the type of the key that it meets."""
    ours, theirs = _read_as(left, ours, theirs.dtype), _read_as(right, theirs, ours.dtype)
    return left.sure(left.fitted(ours, theirs.dtype)), right.sure(right.fitted(theirs, ours.dtype))


def _read_as(relation: Relation, key: Term, dtype: pl.DataType) -> Term:
    conversion = Conversion.of(dtype) if key.dtype == kinds.TEXT and dtype not in (kinds.TEXT, pl.Null) else None
    return key if conversion is None else apply(relation, lambda text: kinds.converted(text, conversion), key)


def _split(left: Relation, right: Relation, conditions: list[exp.Expr]) -> tuple[Keys, list[exp.Expr]]:
    """The equalities that can be hashed, and the rest."""
    ours, theirs = ({own.slot for own in side.fields} for side in (left, right))
    keys, rest = [], []
    for node in conditions:
        sides = [node.this, node.expression] if isinstance(node, exp.EQ) else []
        mine = [side for side in sides if set() < slots_in(side) <= ours]
        other = [side for side in sides if set() < slots_in(side) <= theirs]
        if mine and other:
            keys.append(key_pair(left, left.term(mine[0]), right, right.term(other[0])))
        else:
            rest.append(node)
    return keys, rest


def _joined(left: pl.LazyFrame, right: pl.LazyFrame, keys: Keys, how: Any) -> pl.LazyFrame:
    if not keys:
        return left.join(right, how="cross", maintain_order="left_right")
    ours, theirs = map(list, zip(*keys, strict=True))
    if how in ("semi", "anti"):
        return left.join(right, left_on=ours, right_on=theirs, how=how, maintain_order="left")
    return left.join(right, left_on=ours, right_on=theirs, how=how, coalesce=False, maintain_order="left_right")


def join(left: Relation, right: Relation, how: str, conditions: list[exp.Expr], keys: Keys | None = None) -> Relation:
    found, rest = _split(left, right, conditions)
    keys = [*(keys or ()), *found]
    fields = left.fields if how in ("semi", "anti") else [*left.fields, *right.fields]
    if keys and not rest:
        return Relation(left.query, left.query.stoppable(_joined(left.rows, right.rows, keys, how)), fields)
    ours, theirs = left.query.new_slot(), left.query.new_slot()
    lefts, rights = left.rows.with_row_index(ours), right.rows.with_row_index(theirs)
    pairs = Relation(left.query, left.query.stoppable(_joined(lefts, rights, keys, "inner")), fields)
    if rest:
        pairs.keep(exp.and_(*rest))
    if how == "inner":
        return pairs
    if how in ("semi", "anti"):
        return replace(pairs, rows=_joined(lefts, pairs.rows, [(ours, ours)], how))
    matched = pairs.rows.select(ours, theirs)
    rows = lefts.join(matched, on=ours, how="inner" if how == "right" else "left", maintain_order="left_right")
    return replace(pairs, rows=_joined(rows, rights, [(theirs, theirs)], how))


def join_using(left: Relation, right: Relation, how: str, names: list[str]) -> Relation:
    """Each key comes out once, first."""
    pairs = []
    for column in map(exp.column, names):
        ours, theirs = find(left.fields, column), find(right.fields, column)
        if ours is None or theirs is None:
            raise missing((right if ours else left).fields, column)
        pairs.append((ours, theirs))
    keys = [key_pair(left, left.column(ours.slot), right, right.column(theirs.slot)) for ours, theirs in pairs]
    both = join(left, right, how, [], keys)
    if how in ("semi", "anti"):
        return both
    shared = [
        Field(ours.name, both.store(Term(pl.coalesce(key), both.column(key[0]).dtype)))
        for (ours, _), key in zip(pairs, keys, strict=True)
    ]
    for own, (ours, theirs) in zip(shared, pairs, strict=True):
        sides = {"right": [theirs], "full": [ours, theirs]}.get(how, [ours])
        both.query.trace(own.slot, *(exp.column(side.slot) for side in sides))
    used = {own for pair in pairs for own in pair}
    return replace(
        both, fields=[*shared, *(replace(own, is_hidden=True) if own in used else own for own in both.fields)]
    )


def mark_matches(left: Relation, right: Relation, conditions: list[exp.Expr]) -> str:
    """Add a column that tells whether any row on the right matches."""
    row, mark = left.query.new_slot(), left.query.new_slot(kinds.BOOLEAN)
    left.rows = left.rows.with_row_index(row)
    right = right if conditions else replace(right, rows=right.rows.head(1))
    found = join(replace(left), right, "semi", conditions).rows.select(row, pl.lit(True).alias(mark))
    rows = left.rows.join(found, on=row, how="left", maintain_order="left")
    left.rows = rows.with_columns(pl.col(mark).fill_null(False))
    return mark


def mark_among(left: Relation, value: Term, right: Relation) -> str:
    """`value in (select …)`, which is unknown where a null on either side might have matched."""
    ours, theirs = key_pair(left, value, right, right.column(only_field(right).slot))
    choices = right.rows.select(pl.col(theirs).unique()).collect().to_series()
    unmatched = None if choices.null_count() else False
    key = pl.col(ours)
    among = pl.when(key.is_in(choices.drop_nulls().implode())).then(True).when(key.is_not_null()).then(unmatched)
    return left.store(Term(among if len(choices) else pl.lit(False), kinds.BOOLEAN))


def single_value(relation: Relation) -> str:
    """A slot that stands for the value of a subquery."""
    slot, query = only_field(relation).slot, relation.query
    values = relation.rows.select(slot).head(2).collect().to_series()
    if len(values) > 1:
        raise Invalid("a subquery that stands for one value gave several rows; aggregate it, or use in")
    named = query.new_slot()
    query.terms[named] = constant(next(iter(values), None), query.terms[slot].dtype)
    return named


def only_field(relation: Relation) -> Field:
    if len(relation.fields) != 1:
        raise Invalid(f"a subquery in an expression must select one column, not {len(relation.fields)}")
    return relation.fields[0]
