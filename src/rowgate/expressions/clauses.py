"""Calls that cross rows, with their clauses: distinct, filter, ignore nulls, within group and over."""

from collections.abc import Callable
from copy import replace

import msgspec
import polars as pl
from sqlglot import exp

from rowgate.errors import Invalid
from rowgate.expressions import logic, windows
from rowgate.expressions.aggregates import WHOLE_PARTITIONS_ONLY, count
from rowgate.expressions.kinds import unified
from rowgate.expressions.table import Function, functions
from rowgate.expressions.terms import NULL, TRUE, UNKNOWN, Scope, Term, apply, is_unknown
from rowgate.expressions.windows import Bound, Key, Over

Compile = Callable[[exp.Expr], Term]
CLAUSES = (exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)


class Call(msgspec.Struct):
    """A call with its clauses peeled off."""

    function: Function
    arguments: list[exp.Expr]
    over: exp.Window | None = None
    only_where: exp.Expr | None = None
    is_distinct: bool = False
    skips_nulls: bool = False


def read_call(node: exp.Expr) -> Call:
    if isinstance(node, exp.Anonymous) and functions()[node.name.lower()].calling in ("aggregate", "window"):
        call = Call(functions()[node.name.lower()], list(node.expressions))
        first = next(iter(call.arguments), None)
        if isinstance(first, exp.IgnoreNulls | exp.RespectNulls):
            call.arguments[0], call.skips_nulls = first.this, isinstance(first, exp.IgnoreNulls)
        elif isinstance(first, exp.Distinct):
            call.arguments[:1], call.is_distinct = first.expressions, True
        return call
    if not isinstance(node, CLAUSES):
        raise Invalid(f"{node.sql()} is not an aggregate or window function, so it takes no over or filter")
    call = read_call(node.this)
    if isinstance(node, exp.Window):
        return replace(call, over=node)
    if isinstance(node, exp.Filter):
        return replace(call, only_where=node.expression.this)
    if isinstance(node, exp.WithinGroup):
        keys = node.expression.expressions if node.expression else []
        if call.function.name != "percentile" or len(keys) != 1 or keys[0].args.get("desc"):
            raise Invalid("within group is only for percentile_cont(SHARE) within group (order by COLUMN)")
        return replace(call, arguments=[keys[0].this, *call.arguments])
    return replace(call, skips_nulls=isinstance(node, exp.IgnoreNulls))


def compile_call(call: Call, scope: Scope, term_of: Compile) -> Term:
    function = call.function
    over = Over() if call.over is None else _over(call.over, term_of)
    _check_clauses(call, over)
    accepted = function.accept(_arguments(call, scope, term_of))
    terms = [argument for argument in accepted if isinstance(argument, Term)]
    if function.calling == "window" and len(terms) > 1:
        terms = unified(scope, terms, "mix")
    if call.only_where is not None:
        # As a choice, so that a row which is filtered out brings no fault.
        terms = [logic.choose(scope, [term_of(call.only_where)], [terms[0], NULL])]
    if is_unknown(*terms, *over.partition, *(key.term for key in over.order)):
        # The scope still hears of the window: some runs cannot have one, whatever its types.
        scope.across(windows.whole(count, [TRUE], (), is_distinct=False))
        return UNKNOWN

    def build(rows: object, *columns: Term) -> Term:
        each = iter(columns)
        return function.build(rows, *(next(each) if isinstance(given, Term) else given for given in accepted))

    if function.calling == "aggregate" and over.is_whole:
        return scope.across(windows.whole(build, terms, over.partition, call.is_distinct))
    return scope.across(windows.ordered(build, terms, over, call.skips_nulls))


def _arguments(call: Call, scope: Scope, term_of: Compile) -> list[Term]:
    is_count = call.function.name == "count"
    if is_count and not call.is_distinct and [type(node) for node in call.arguments] in ([exp.Star], []):
        return [TRUE]
    terms = [term_of(node) for node in call.arguments]
    if is_count and call.is_distinct and len(terms) > 1:
        return [UNKNOWN if is_unknown(*terms) else apply(scope, _combination, *terms)]
    return terms


def _combination(*terms: Term) -> Term:
    values = [term.value.alias(str(place)) for place, term in enumerate(terms)]
    dtype = pl.Struct({str(place): term.dtype for place, term in enumerate(terms)})
    return Term(pl.when(*(value.is_not_null() for value in values)).then(pl.struct(values)), dtype)


def _check_clauses(call: Call, over: Over) -> None:
    name = call.function.name
    if call.function.calling == "window":
        if call.over is None:
            raise Invalid(f"{name} needs a window: {name}(…) over (partition by … order by …)")
        if call.is_distinct or call.only_where is not None:
            raise Invalid(f"{name} takes no distinct or filter")
        if call.skips_nulls and name not in ("first_value", "last_value"):
            raise Invalid(f"{name} takes no ignore nulls; use last_value or first_value with a rows frame")
    elif not over.is_whole and (call.is_distinct or name in WHOLE_PARTITIONS_ONLY):
        what = f"{name}(distinct …)" if call.is_distinct else name
        raise Invalid(f"{what} works on whole partitions; remove the window's order by and frame")


def _over(window: exp.Window, term_of: Compile) -> Over:
    if window.args.get("alias"):
        raise Invalid("a window cannot have a name; write it out: over (partition by … order by …)")
    partition = tuple(term_of(node) for node in window.args.get("partition_by") or ())
    order = window.args.get("order")
    keys = tuple(
        Key(logic.require_order(term_of(key.this)), bool(key.args.get("desc")), bool(key.args.get("nulls_first")))
        for key in (order.expressions if order else ())
    )
    frame = window.args.get("spec")
    if frame is None:
        return Over(partition, keys)
    if frame.args.get("exclude") or frame.text("kind").lower() not in ("rows", "range"):
        raise Invalid("a frame is rows or range, with no exclude")
    return Over(partition, keys, _bound(frame, "start"), _bound(frame, "end"))


def _bound(frame: exp.WindowSpec, side: str) -> Bound:
    where = frame.args.get(side) or "CURRENT ROW"
    is_rows = frame.text("kind").lower() == "rows"
    direction = {"preceding": -1, "following": 1}.get(frame.text(f"{side}_side").lower())
    if where == "CURRENT ROW":
        return 0 if is_rows else "peers"
    if where == "UNBOUNDED" and direction == (-1 if side == "start" else 1):
        return None
    if is_rows and direction and isinstance(where, exp.Literal) and where.name.isdecimal():
        return direction * min(int(where.name), 2**62)
    raise Invalid(
        "a frame runs between unbounded preceding, N preceding, current row, N following and unbounded following, "
        "where N is a whole number and needs rows, not range"
    )
