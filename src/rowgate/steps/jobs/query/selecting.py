"""A query's clauses, in the order that SQL gives them meaning."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import polars as pl
from sqlglot import exp

from rowgate.errors import Invalid, suggest
from rowgate.expressions import Term, kinds, logic
from rowgate.io.names import fold
from rowgate.steps.job import REJECT
from rowgate.steps.jobs.query import joining
from rowgate.steps.jobs.query.grouping import group
from rowgate.steps.jobs.query.reading import is_aggregate, keeps_rows_apart
from rowgate.steps.jobs.query.relation import Field, Query, Relation, find, missing

Tables = Mapping[str, Callable[[], Relation]]
Selected = list[tuple[str, exp.Expr]]


def result_of(tree: exp.Expr, query: Query, rejecting: str | None) -> tuple[list[Field], pl.LazyFrame]:
    """The columns and rows. Under the id `rejecting`, a row that cannot be worked out is rejected where it can be."""
    result = _relation(tree, query, query.tables, rejecting if keeps_rows_apart(tree) else None)
    seen: set[str] = set()
    for own in result.fields:
        if own.name in seen:
            raise Invalid(f"the query gives two columns named {own.name}; rename one with as, or join with using")
        seen.add(own.name)
    return result.fields, result.rows.select(own.slot for own in result.fields)


def _with(node: exp.Expr, query: Query, tables: Tables) -> Tables:
    for cte in node.ctes if isinstance(node, exp.Query) else ():
        tables = {**tables, fold(cte.alias): partial(_named, cte, query, tables)}
    return tables


def _named(node: exp.Expr, query: Query, tables: Tables) -> Relation:
    if not isinstance(node, exp.Table):
        return _relation(node.this, query, tables).under(node.alias, node.alias_column_names)
    if fold(node.name) not in tables:
        raise Invalid(f"there is no table {node.name}{suggest(node.name, tables)}")
    return tables[fold(node.name)]().under(node.alias_or_name, node.alias_column_names)


def _relation(node: exp.Expr, query: Query, tables: Tables, rejecting: str | None = None) -> Relation:
    tables = _with(node, query, tables)
    if isinstance(node, exp.Subquery | exp.Table):
        return _named(node, query, tables)
    if isinstance(node, exp.SetOperation):
        result = _combined(node, _relation(node.this, query, tables), _relation(node.expression, query, tables))
        selected: Selected = [(own.name, exp.column(own.slot)) for own in result.fields]
        _sort(result, node, [_key(key.this, result, tables, selected) for key in _order(node)])
    else:
        result = _select(node, query, tables, rejecting)
    offset, limit = (node.args.get(part) for part in ("offset", "limit"))
    if offset or limit:
        start = int(offset.expression.name) if offset else 0
        result.rows = result.rows.slice(start, min(int(limit.expression.name), 2**32 - 1) if limit else None)
    return result


def _combined(node: exp.SetOperation, left: Relation, right: Relation) -> Relation:
    if len(left.fields) != len(right.fields):
        raise Invalid(f"the sides of {node.key} have {len(left.fields)} and {len(right.fields)} columns")
    ours, theirs = [], []
    for one, other in zip(left.fields, right.fields, strict=True):
        first, second = left.column(one.slot), right.column(other.slot)
        ours.append(Field(one.name, left.sure(left.fitted(first, second.dtype))))
        theirs.append(pl.col(right.sure(right.fitted(second, first.dtype))).alias(ours[-1].slot))
        sides = (one, other) if isinstance(node, exp.Union) else (one,)
        left.query.trace(ours[-1].slot, *(exp.column(side.slot) for side in sides))
    slots = [own.slot for own in ours]
    rows, others = left.rows.select(slots), right.rows.select(theirs)
    if isinstance(node, exp.Union):
        rows = pl.concat([rows, others])
    elif isinstance(node, exp.Intersect):
        rows = rows.join(others, on=slots, how="semi", nulls_equal=True, maintain_order="left")
    else:
        rows = rows.join(others, on=slots, how="anti", nulls_equal=True, maintain_order="left")
    return Relation(left.query, rows.unique(maintain_order=True) if node.args.get("distinct") else rows, ours)


def _from(node: exp.Expr, query: Query, tables: Tables) -> Relation:
    if not node.args.get("from_"):
        return Relation(query, pl.LazyFrame({query.new_slot(): [0]}), [])
    left = _named(node.args["from_"].this, query, tables)
    joins = node.args.get("joins") or []
    for join in joins:
        right = _named(join.this, query, tables)
        how = (join.kind if join.kind in ("SEMI", "ANTI") else join.side or "inner").lower()
        if join.side == "RIGHT" and how != "right":
            raise Invalid(f"a query cannot use a right {how} join; swap the tables")
        if join.args.get("using"):
            left = joining.join_using(left, right, how, [name.name for name in join.args["using"]])
            continue
        both = Relation(query, pl.LazyFrame(), [*left.fields, *right.fields])
        conditions = joining.conjuncts(join.args.get("on"))
        if any(condition.find(exp.Query) for condition in conditions):
            raise Invalid("on cannot hold a subquery; move it to where")
        if not conditions and how == "inner" and not any(other.side in ("RIGHT", "FULL") for other in joins):
            # `from a, b where a.k = b.k` must not make every pair first.
            conditions = [part for part in joining.conjuncts(_clause(node, "where")) if _equates(part, both)]
        left = joining.join(left, right, how, [_resolved(part, both, tables) for part in conditions])
    return left


def _equates(node: exp.Expr, source: Relation) -> bool:
    sides = [node.this, node.expression] if isinstance(node, exp.EQ) else [node]
    return all(isinstance(side, exp.Column) and find(source.fields, side) for side in sides)


def _clause(node: exp.Expr, name: str) -> exp.Expr | None:
    return clause.this if (clause := node.args.get(name)) else None


def _order(node: exp.Expr) -> list[exp.Expr]:
    return order.expressions if (order := node.args.get("order")) else []


def _resolved(
    tree: exp.Expr, source: Relation, tables: Tables, selected: Selected | None = None, outer: Sequence[Field] = ()
) -> exp.Expr:
    """A copy in which every column and subquery is a slot."""

    def resolve(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Column):
            if own := find(source.fields, node) or find(outer, node):
                return exp.column(own.slot)
            if chosen := _alias(node, selected or []):
                return exp.paren(chosen)
            raise missing(source.fields, node)
        if isinstance(node, exp.Exists):
            return exp.column(_exists(node.this, source, tables))
        if isinstance(node, exp.In) and node.args.get("query"):
            value = source.term(_resolved(node.this, source, tables, selected, outer))
            among = exp.column(joining.mark_among(source, value, _subquery(node.args["query"], source, tables)))
            return exp.not_(among) if node.args.get("negate") else among
        if isinstance(node, exp.Query):
            return exp.column(joining.single_value(_subquery(node, source, tables)))
        return node

    return tree.transform(resolve)


def _subquery(node: exp.Expr, source: Relation, tables: Tables) -> Relation:
    try:
        return _relation(node, source.query, tables)
    except Invalid as error:
        if not str(error).startswith("there is no column"):
            raise
        raise Invalid(f"{error} (a subquery sees the row around it only in the where of a plain exists)") from None


def _exists(node: exp.Expr, source: Relation, tables: Tables) -> str:
    if not keeps_rows_apart(node):
        return joining.mark_matches(source, _subquery(node, source, tables), [])
    tables = _with(node, source.query, tables)
    inner, conditions = _from(node, source.query, tables), []
    for part in joining.conjuncts(_clause(node, "where")):
        conditions.append(_resolved(part, inner, tables, outer=() if part.find(exp.Query) else source.fields))
    return joining.mark_matches(source, inner, conditions)


def _alias(node: exp.Expr, selected: Selected) -> exp.Expr | None:
    if not isinstance(node, exp.Column) or node.table:
        return None
    return next((chosen for name, chosen in selected if fold(name) == fold(node.name)), None)


def _key(node: exp.Expr, source: Relation, tables: Tables, selected: Selected, by_alias: bool = True) -> exp.Expr:
    """A key of order by or group by, which may be a selected column's name or number."""
    if isinstance(node, exp.Literal):
        if not node.is_int or not 1 <= int(node.name) <= len(selected):
            raise Invalid(f"{node.sql()} is not a column's name, or a number from 1 to {len(selected)}")
        return selected[int(node.name) - 1][1]
    return (_alias(node, selected) if by_alias else None) or _resolved(node, source, tables, selected)


def _selected(node: exp.Expr, source: Relation, tables: Tables) -> Selected:
    selected: Selected = []
    for item in node.expressions:
        if isinstance(item, exp.Star) or (isinstance(item, exp.Column) and item.is_star):
            selected += [(own.name, exp.column(own.slot)) for own in _starred(item, source.fields)]
        else:
            own = find(source.fields, item) if isinstance(item, exp.Column) else None
            name = own.name if own else item.alias or item.sql(normalize_functions="lower", comments=False)
            selected.append((name, _resolved(item.unalias(), source, tables, selected)))
    if not selected:
        raise Invalid("the query selects no column")
    return selected


def _starred(item: exp.Expr, fields: Sequence[Field]) -> list[Field]:
    table = item.text("table")
    chosen = [own for own in fields if (fold(own.table) == fold(table) if table else not own.is_hidden)]
    if table and not chosen:
        raise Invalid(f"there is no table {table} in from")
    for column in (item.this if table else item).args.get("except_") or ():
        if not isinstance(column, exp.Column):
            raise Invalid("except takes the names of columns")
        if (own := find(chosen, column)) is None:
            raise missing(chosen, column)
        chosen.remove(own)
    return chosen


def _select(node: exp.Expr, query: Query, tables: Tables, rejecting: str | None) -> Relation:
    source = _from(node, query, tables)
    faults: list[pl.Expr] = []
    if where := _clause(node, "where"):
        where = _resolved(where, source, tables)
        if any(isinstance(part, exp.Window) or is_aggregate(part) for part in where.walk()):
            raise Invalid("where cannot hold an aggregate or a window; use having or qualify")
        passes = source.hold(source.condition(where))
        if rejecting and passes.fault is not None:
            faults.append(passes.fault)
            passes = Term(passes.value | passes.fault.is_not_null(), passes.dtype)
        slot = source.sure(passes)
        source.rows = source.rows.filter(slot)
    selected = _selected(node, source, tables)
    filters = [_resolved(_clause(node, name) or exp.true(), source, tables, selected) for name in ("having", "qualify")]
    order = [_key(key.this, source, tables, selected) for key in _order(node)]
    parts = [*filters, *(chosen for _, chosen in selected), *order]
    if node.args.get("distinct") and any(key not in parts[2 : 2 + len(selected)] for key in order):
        raise Invalid("with distinct, order by can only name what is selected")
    by = node.args.get("group")
    if by or node.args.get("having") or any(is_aggregate(below) for part in parts for below in part.walk()):
        keys = [_key(key, source, tables, selected, by_alias=False) for key in by.expressions] if by else []
        if by and by.args.get("all") and not keys:
            keys = [chosen for _, chosen in selected if not any(map(is_aggregate, chosen.walk()))]
        source, parts = group(source, keys, parts)
    having, qualify, *parts = parts
    if node.args.get("having"):
        source.keep(having)
    terms = [source.hold(source.value(part)) for part in parts[: len(selected)]]
    sort_keys = [source.hold(source.term(part)) for part in parts[len(selected) :]]
    if node.args.get("qualify"):
        source.keep(qualify)
    faults += [term.fault for term in [*terms, *sort_keys] if rejecting and term.fault is not None]
    slots = [source.store(term) if rejecting else source.sure(term) for term in terms]
    source.fields = [Field(name, slot) for (name, _), slot in zip(selected, slots, strict=True)]
    for slot, part in zip(slots, parts, strict=False):
        query.trace(slot, part)
    if faults:
        _reject(source, pl.lit(f"{rejecting} met ") + pl.coalesce(faults))
    if node.args.get("distinct"):
        source.rows = source.rows.unique(slots, keep="first", maintain_order=True)
    _sort(source, node, [exp.column(source.store(key) if rejecting else source.sure(key)) for key in sort_keys])
    return source


def _reject(source: Relation, reason: pl.Expr) -> None:
    own = [pl.col(field.slot).cast(pl.String) for field in source.fields if field.name == REJECT]
    if any(source.column(f.slot).dtype not in (kinds.TEXT, pl.Null) for f in source.fields if f.name == REJECT):
        raise Invalid(f"make {REJECT} the reason as text, or null to pass")
    others = [field for field in source.fields if field.name != REJECT]
    source.fields = [*others, Field(REJECT, source.store(Term(pl.coalesce(reason, *own), kinds.TEXT)))]


def _sort(source: Relation, node: exp.Expr, keys: Sequence[exp.Expr]) -> None:
    """Nulls come last unless told otherwise, and ties keep their order."""
    if slots := [source.sure(logic.require_order(source.term(key))) for key in keys]:
        source.rows = source.rows.sort(
            slots,
            descending=[bool(key.args.get("desc")) for key in _order(node)],
            nulls_last=[not key.args.get("nulls_first") for key in _order(node)],
            maintain_order=True,
        )
