"""From sqlglot's tree to a term."""

import operator
from collections.abc import Callable, Sequence
from copy import replace
from functools import partial
from typing import Any

import msgspec
import polars as pl
from sqlglot import exp

from rowgate.errors import Invalid, nearest, suggest
from rowgate.expressions import arithmetic, clauses, dates, kinds, logic, numbers, syntax, text
from rowgate.expressions.kinds import BOOLEAN, DURATION, INTEGER, TEXT, as_kind, is_moment
from rowgate.expressions.table import functions
from rowgate.expressions.terms import NULL, UNKNOWN, Constant, Scope, Term, apply, constant, held, is_unknown, settle
from rowgate.values.conversion import Conversion

# Importing these modules is what fills the table of functions.
_FAMILIES = (dates, logic, numbers, text)

_COMPARISONS: dict[type[exp.Expr], logic.Comparison] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.NullSafeEQ: pl.Expr.eq_missing,
    exp.NullSafeNEQ: pl.Expr.ne_missing,
}
_ARITHMETIC: dict[type[exp.Expr], tuple[str, Callable[..., Term]]] = {
    exp.Add: ("+", arithmetic.add),
    exp.Sub: ("-", arithmetic.subtract),
    exp.Mul: ("*", arithmetic.multiply),
    exp.Div: ("/", arithmetic.divide),
    exp.Mod: ("%", arithmetic.remainder),
}
# Syntax that is another spelling of a call: the function, and the parts of the node that are its arguments.
_CALLS: dict[type[exp.Expr], tuple[str, tuple[str, ...]]] = {
    exp.IntDiv: ("div", ("this", "expression")),
    exp.RegexpLike: ("regexp_like", ("this", "expression")),
    exp.Substring: ("substring", ("this", "start", "length")),
    exp.StrPosition: ("instr", ("this", "substr", "position")),
    exp.CurrentDate: ("current_date", ("this",)),
    exp.CurrentTimestamp: ("current_timestamp", ("this",)),
}
_TYPES = {
    **dict.fromkeys(("TEXT", "VARCHAR", "NVARCHAR", "CHAR"), "text"),
    **dict.fromkeys(("INT", "BIGINT", "SMALLINT", "TINYINT"), "integer"),
    **dict.fromkeys(("FLOAT", "DOUBLE"), "float"),
    **dict.fromkeys(("DATETIME", "TIMESTAMPNTZ"), "datetime"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMPLTZ"), "timestamp"),
    **{name.upper(): name for name in ("decimal", "boolean", "date", "time")},
}


def expression(source: str, scope: Scope) -> Term:
    return writable_term(compile_tree(syntax.parse(source), scope))


def condition(source: str, scope: Scope) -> Term:
    term = compile_tree(syntax.parse(source), scope)
    if not isinstance(term.dtype, pl.Boolean | pl.Null | pl.Unknown):
        raise Invalid(f"{source!r} gives {kinds.name_of(term.dtype)}, not true or false; compare it with something")
    return as_kind(term, "condition", source)


def aggregate(source: str, scope: Scope) -> Term:
    tree = syntax.parse(source)
    term = compile_tree(tree, scope, is_measure=True)
    if not any(map(_crosses_rows, tree.dfs())):
        raise Invalid(f"{source!r} has no aggregate, such as count(*) or sum(COLUMN)")
    return apply(scope, dates.in_calendar, term) if is_moment(term.dtype) else writable_term(term)


def order(source: str, scope: Scope) -> list[tuple[Term, bool]]:
    tree = syntax.parse_order(source)
    compiler = _Compiler(scope, _columns(tree, scope))
    keys = []
    for key in tree.expressions:
        term = logic.require_order(compiler.root(key.this))
        if isinstance(term, Constant):
            raise Invalid(f"ordering by {key.this.sql()} orders nothing; name a column")
        if key.args.get("nulls_first"):
            keys.append((logic.is_null(scope, term), True))
        keys.append((term, bool(key.args.get("desc"))))
    return keys


def compile_tree(tree: exp.Expr, scope: Scope, is_measure: bool = False) -> Term:
    term = _Compiler(scope, _columns(tree, scope), is_measure).root(tree)
    if isinstance(tree, exp.Column) and term.dtype == kinds.FLOAT:
        # A plain copy keeps its NaN, which is null only to an operation.
        column = scope.column(syntax.column_name(tree))
        return column if column.dtype == term.dtype else term
    return Term(term.value, term.dtype, term.fault)


def writable_term(term: Term) -> Term:
    if term.dtype == DURATION:
        raise Invalid("an interval can be compared, but is not a column type; use timestampdiff(second, start, end)")
    return term


def _columns(tree: exp.Expr, scope: Scope) -> dict[str, Term]:
    """Every column that the tree reads. All the names that are unknown are told at once."""
    columns, mistakes = {}, []
    for node in tree.dfs():
        if isinstance(node, exp.Anonymous) and node.name.lower() not in functions():
            match = nearest(node.name, functions())
            mistakes.append(f"there is no function {node.name}{f'; did you mean {match}?' if match else ''}")
        elif isinstance(node, exp.Column) and (name := syntax.column_name(node)) not in columns:
            try:
                columns[name] = scope.column(name)
            except Invalid as error:
                is_quoted = node.this.args.get("quoted")
                mistakes.append(f"{error}{' (text goes in single quotes)' if is_quoted else ''}")
    if mistakes:
        raise Invalid("; ".join(dict.fromkeys(mistakes)).replace("?; ", "? Also, "))
    return columns


def _crosses_rows(node: exp.Expr) -> bool:
    return isinstance(node, exp.Anonymous) and functions()[node.name.lower()].calling in ("aggregate", "window")


def _conversion(target: exp.DataType) -> Conversion:
    name = _TYPES.get(target.this.name)
    if name is None:
        spelled = target.sql().lower()
        raise Invalid(f"cannot cast to {spelled}{suggest(spelled, dict.fromkeys(_TYPES.values()))}")
    settings: dict[str, Any] = {"type": name}
    if name == "decimal":
        sizes = [int(size.name) if size.name.isdecimal() else -1 for size in target.expressions]
        precision, scale = (*sizes, 0, 0)[:2]
        if len(sizes) > 2 or not 0 <= scale <= precision <= kinds.MAX_DIGITS or not precision:
            raise Invalid("a decimal needs its digits, up to 38, and how many follow the point: decimal(18, 2)")
        settings |= {"precision": precision, "scale": scale}
    return Conversion(**settings)


class _Compiler(msgspec.Struct, frozen=True):
    scope: Scope
    columns: dict[str, Term]
    is_measure: bool = False
    is_in_aggregate: bool = False

    def root(self, node: exp.Expr) -> Term:
        try:
            return self.term(node)
        except RecursionError:
            raise Invalid(syntax.TOO_DEEP) from None

    def term(self, node: exp.Expr) -> Term:
        term = self._value(node)
        return logic.negation(term) if node.args.get("negate") else term

    def _value(self, node: exp.Expr) -> Term:
        scope, term = self.scope, self.term
        match node:
            case exp.Paren():
                return term(node.this)
            case exp.Column():
                return self._column(syntax.column_name(node))
            case exp.Literal():
                return constant(node.name, TEXT) if node.is_string else kinds.number_literal(node.name)
            case exp.Boolean():
                return constant(node.this, BOOLEAN)
            case exp.Null():
                return NULL
            case exp.Neg(this=exp.Literal(is_string=False) as number):
                return kinds.number_literal(f"-{number.name}")
            case exp.Neg():
                return self._numeric("-", arithmetic.negate, term(node.this))
            case exp.Not():
                return logic.negation(term(node.this))
            case exp.And() | exp.Or():
                return logic.connect(scope, node.key, [term(side) for side in node.flatten()])
            case exp.DPipe():
                return self._call("concat", [term(part) for part in node.flatten()])
            case exp.Is(expression=exp.Null()):
                return logic.is_null(scope, term(node.this))
            case exp.Is(expression=exp.Boolean()):
                subject = as_kind(term(node.this), "condition", "is true or false")
                return logic.compare(scope, pl.Expr.eq_missing, subject, term(node.expression))
            case exp.Between() if not node.args.get("symmetric"):
                return logic.between(scope, term(node.this), term(node.args["low"]), term(node.args["high"]))
            case exp.In():
                return logic.among(scope, term(node.this), [term(choice) for choice in node.expressions])
            case exp.Like() | exp.ILike():
                return self._call(node.key, [term(node.this), term(node.expression)])
            case exp.Escape(this=exp.Like() | exp.ILike() as like):
                matches = self._call(like.key, [term(like.this), term(like.expression), term(node.expression)])
                return logic.negation(matches) if like.args.get("negate") else matches
            case exp.Case():
                return self._case(node)
            case exp.Cast():
                return self._cast(node)
            case exp.Interval():
                return self._interval(node)
            case exp.Trim():
                name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.text("position").upper(), "trim")
                return self._call(name, [term(part) for part in (node.this, node.expression) if part])
            case exp.Extract():
                part = node.name.lower()
                if part not in dates.PARTS:
                    raise Invalid(f"cannot extract {part}{suggest(part, dates.PARTS)}")
                return self._call(part, [term(node.expression)])
            case _ if isinstance(node, clauses.CLAUSES) or _crosses_rows(node):
                return self._across(node)
            case exp.Anonymous():
                return self._named_call(node.name.lower(), node.expressions)
            case _ if type(node) in _COMPARISONS:
                return logic.compare(scope, _COMPARISONS[type(node)], term(node.this), term(node.expression))
            case _ if type(node) in _ARITHMETIC:
                return self._arithmetic(node)
            case _ if type(node) in _CALLS:
                name, parts = _CALLS[type(node)]
                return self._call(name, [term(node.args[part]) for part in parts if node.args.get(part)])
        cure = "; for a power, use power(a, b)" if isinstance(node, exp.BitwiseXor) else ""
        raise Invalid(f"{node.sql()} is not something that an expression can do{cure}")

    def _column(self, name: str) -> Term:
        if self.is_measure:
            raise Invalid(f"{name} must stand inside an aggregate, such as max({name}), to give one figure")
        return kinds.normalised(self.scope, self.columns[name])

    def _across(self, node: exp.Expr) -> Term:
        call = clauses.read_call(node)
        if self.is_in_aggregate:
            raise Invalid(f"{call.function.name} cannot stand inside another aggregate or window; derive it first")
        if self.is_measure and call.over is not None:
            raise Invalid("a measure is one figure, and a window gives one for each row; remove over (…)")
        return clauses.compile_call(call, self.scope, replace(self, is_measure=False, is_in_aggregate=True).term)

    def _named_call(self, name: str, arguments: Sequence[exp.Expr]) -> Term:
        rounding = {"floor": arithmetic.floored, "ceil": arithmetic.ceiled}.get(functions()[name].name)
        if rounding and len(arguments) == 1 and isinstance(ratio := arguments[0].unnest(), exp.Div):
            # Rounding the quotient first could carry 0.99999999999 up to 1.
            divide = partial(arithmetic.whole_quotient, rounding)
            return self._numeric("/", divide, self.term(ratio.this), self.term(ratio.expression))
        return self._call(name, [self.term(argument) for argument in arguments])

    def _call(self, name: str, arguments: Sequence[Term]) -> Term:
        function = functions()[name]
        accepted = function.accept(arguments)
        if function.calling == "scoped":
            return function.build(self.scope, *accepted)
        accepted = [held(self.scope, given) if isinstance(given, Term) else given for given in accepted]
        operands = [given for given in accepted if isinstance(given, Term)]
        if is_unknown(*operands):
            # Null fits every kind, so the other arguments are still checked.
            function.build(*function.accept([NULL if is_unknown(given) else given for given in arguments]))
            return UNKNOWN
        return settle(self.scope, function.build(*accepted), operands)

    def _numeric(self, symbol: str, operation: Callable[..., Term], *operands: Term) -> Term:
        terms = [as_kind(operand, "number", symbol) for operand in operands]
        return UNKNOWN if is_unknown(*terms) else apply(self.scope, operation, *terms)

    def _arithmetic(self, node: exp.Expr) -> Term:
        symbol, operation = _ARITHMETIC[type(node)]
        if symbol not in "+-":
            return self._numeric(symbol, operation, self.term(node.this), self.term(node.expression))
        direction = 1 if symbol == "+" else -1
        first, second = node.this.unnest(), node.expression.unnest()
        if isinstance(first, exp.Interval) and direction == 1:
            first, second = second, first
        left = self.term(first)
        # `interval 1 day 2 hours` arrives as a sum of intervals.
        intervals = list(second.flatten()) if isinstance(second, exp.Add) else [second]
        if all(isinstance(interval, exp.Interval) for interval in intervals):
            for interval in intervals:
                amount = self._amount(interval)
                left = self._shift(dates.unit_named(interval.text("unit")), direction, left, amount)
            return left
        right = self.term(second)
        if is_unknown(left, right):
            return UNKNOWN
        if direction == 1 and is_moment(right.dtype):
            left, right = right, left
        if direction == -1 and is_moment(right.dtype) and kinds.is_text_literal(left):
            left = kinds.widened(left, right.dtype)
        if not is_moment(left.dtype):
            return self._numeric(symbol, operation, left, right)
        if right.dtype == DURATION:
            return apply(self.scope, partial(dates.shift_by, direction), left, right)
        if direction == -1 and kinds.is_text_literal(right):
            right = kinds.widened(right, left.dtype)
        if direction == -1 and is_moment(right.dtype):
            return apply(self.scope, dates.difference, left, right)
        return self._shift("day", direction, left, as_kind(right, "integer", f"a date {symbol} days"))

    def _shift(self, unit: str, direction: int, moment: Term, amount: Term) -> Term:
        moment = as_kind(moment, "date", "an interval")
        return (
            UNKNOWN if is_unknown(moment) else apply(self.scope, partial(dates.shift, unit, direction), moment, amount)
        )

    def _amount(self, interval: exp.Expr) -> Term:
        if interval.this is None or not interval.text("unit"):
            raise Invalid("an interval is a whole number and a unit, such as interval 3 days")
        return as_kind(self.term(interval.this), "integer", "an interval")

    def _interval(self, node: exp.Interval) -> Term:
        amount = self._amount(node)
        if not isinstance(amount, Constant) or amount.dtype != INTEGER or amount.literal is None:
            raise Invalid("an interval that is not added to a date must be written out, such as interval 3 days")
        return dates.interval(dates.unit_named(node.text("unit")), amount.literal)

    def _case(self, node: exp.Case) -> Term:
        branches = node.args["ifs"]
        conditions = [self.term(branch.this) for branch in branches]
        if node.this is not None:
            subject = held(self.scope, self.term(node.this))
            conditions = [logic.compare(self.scope, operator.eq, subject, value) for value in conditions]
        results = [self.term(branch.args["true"]) for branch in branches]
        default = node.args.get("default")
        return logic.choose(self.scope, conditions, [*results, NULL if default is None else self.term(default)])

    def _cast(self, node: exp.Cast) -> Term:
        if node.args.get("format") or node.args.get("default"):
            raise Invalid("cast takes only a value and a type; for a pattern, use to_date or to_timestamp")
        term, conversion = self.term(node.this), _conversion(node.to)
        dtype, is_try = conversion.dtype, isinstance(node, exp.TryCast)
        if term.dtype == dtype or isinstance(term.dtype, pl.Null | pl.Unknown):
            return kinds.widened(term, dtype)
        if dtype == TEXT:
            return as_kind(held(self.scope, term), "text", "cast")
        if isinstance(term, Constant) and kinds.is_text_literal(term) and not is_try:
            return kinds.read_literal(term.literal, dtype)
        if {term.dtype, dtype} == {kinds.DATETIME, kinds.TIMESTAMP}:
            raise Invalid("a cast cannot tell the zone; use to_utc_timestamp or from_utc_timestamp")
        if term.dtype == kinds.DATE and is_moment(dtype):
            return kinds.widened(term, dtype)

        def convert(operand: Term) -> Term:
            result = kinds.cast(self.scope, operand, conversion)
            return Term(result.value, dtype) if is_try else result

        return apply(self.scope, convert, term)
