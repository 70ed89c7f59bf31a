"""From the values that arrived to typed columns: null words, clean, type and fill."""

import re
from collections.abc import Mapping, Sequence
from copy import replace

import polars as pl

from rowgate.contract.column import Column, Fill
from rowgate.contract.convert import Convert, Slots, without_words
from rowgate.engine.arrival import kind_of
from rowgate.engine.checks import NewCheck
from rowgate.engine.limits import Judged
from rowgate.engine.plan import Plan, Value
from rowgate.engine.rows import RAW
from rowgate.engine.scope import Scope, named_values, sentence
from rowgate.errors import Mistake
from rowgate.expressions import Term, compile_expression
from rowgate.io.reading import Read
from rowgate.values.cells import Cell
from rowgate.values.conversion import Conversion
from rowgate.values.spelling import spelled
lazy from rowgate.contract.draws import draw

_ALWAYS = pl.lit(True)
_QUOTED = re.compile(r'[,"\r\n]')  # a word with these cannot be cut out of a copied row


def take_arrivals(plan: Plan, sensitive: Sequence[str] = ()) -> None:
    for column in plan.arrival.columns:
        plan.columns[column.name] = plan.arrived[column.name] = Value(
            column.slot,
            column.dtype,
            sensitive=column.name in sensitive,
            sources=(column.slot,),
            kind=pl.col(column.kind_slot) if column.has_kinds else None,
            same_in_csv=_ALWAYS,
            same_in_json=_ALWAYS,
        )


def compile_cells(plan: Plan, columns: Mapping[str, Column], read: Read) -> None:
    cleans = any(column.clean for column in columns.values())
    for name, value in plan.columns.items():
        column = columns.get(name)
        if words := (*read.null_values, *(column.null_values if column else ())):
            # Conversion looks at each distinct text once, so that is the cheapest place to look for the words.
            can_wait = column is not None and column.conversion(read).type != "text" and not cleans
            plan.columns[name] = _without(plan, value, words, can_wait)
    if cleans:
        texts = {name: _as_text(plan, value) for name, value in plan.columns.items()}
        for name, column in columns.items():
            with plan.at("columns", name, "clean"):
                if column.clean:
                    plan.columns[name] = _cleaned(plan, name, column.clean, texts)
    missing = _convert(plan, columns, read)
    for name, column in columns.items():
        with plan.at("columns", name, "fill"):
            if name in missing and isinstance(column.fill, Fill) and not any(column.fill.mistakes()):
                plan.columns[name] = _filled(plan, name, column.fill, missing[name])


def _changed(plan: Plan, before: Value, expr: pl.Expr) -> Value:
    """The same column with other values in some rows."""
    slot = plan.hold(expr)
    same = pl.col(slot).eq_missing(before.expr)
    in_csv, in_json = (None if test is None else test & same for test in (before.same_in_csv, before.same_in_json))
    return replace(before, slot=slot, same_in_csv=in_csv, same_in_json=in_json)


def _without(plan: Plan, value: Value, words: tuple[str, ...], can_wait: bool) -> Value:
    if value.dtype.is_nested() or not value.is_known:
        return value
    if value.dtype != pl.String:  # a typed source can hold a word such as -999 or NaN, but never n/a
        words = tuple(word for word in words if not value.dtype.is_numeric() or _is_number(word))
        if words and value.dtype.is_numeric() and (own := Conversion.of(value.dtype)):  # -999 is -999.0 there
            words += tuple(spelled(own.convert(pl.Series(words))).drop_nulls())
    if not words:
        return value
    can_be_cut = plan.arrival.is_sheet and value.kind is None and len(plan.columns) > 1
    if not can_be_cut or _QUOTED.search("".join(words)):
        return _changed(plan, value, without_words(value.expr, value.text, words))
    slot = value.slot if can_wait else plan.hold(without_words(value.expr, value.text, words))
    return replace(value, slot=slot, null_words=tuple(filter(None, words)))


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def _as_text(plan: Plan, value: Value) -> Value:
    if value.dtype == pl.String or not value.is_known:
        return value
    slot = plan.hold(Conversion("text").exact(value.expr, value.dtype))
    return replace(value, slot=slot, dtype=pl.String(), kind=pl.lit(kind_of(value.dtype), pl.UInt8))


class _WithMark(Scope):
    """What `clean` and `fill` make is read with the input's decimal mark, so they must see stored numbers with it."""

    def marked(self, text: Value) -> pl.Expr | None:
        """None where that changes nothing."""
        if self.marks[0] == "." or text.kind is None:
            return None
        with_mark = text.expr.str.replace(".", self.marks[0], literal=True)
        return pl.when(text.kind == int(Cell.NUMBER)).then(with_mark).otherwise(text.expr)

    def _served(self, value: Value) -> Term:
        marked = self.marked(value)
        return super()._served(value) if marked is None else self.hold(Term(marked, value.dtype))


def _cleaned(plan: Plan, name: str, expression: str, texts: Mapping[str, Value]) -> Value:
    scope = _WithMark(plan, texts)
    term = scope.hold(compile_expression(expression, scope))
    made, before = scope.value_of(term), texts[name]
    text = pl.col(plan.hold(made.text))
    if (marked := scope.marked(before)) is not None:
        text = pl.when(text == marked).then(before.expr).otherwise(text)
    value = _changed(plan, before, pl.when(text != "").then(text))
    kind = None if term.dtype == pl.String else pl.lit(kind_of(term.dtype), pl.UInt8)
    if kind is None and before.kind is not None:  # a cell that is left as it was keeps its stored type
        is_kept = value.expr.eq_missing(before.expr) | (before.kind == int(Cell.ERROR))
        kind = pl.when(is_kept).then(before.kind).otherwise(pl.lit(int(Cell.TEXT), pl.UInt8))
    broken = _fault_check(plan, name, "clean", scope, term.fault)
    return replace(value, kind=kind, broken=broken, sensitive=before.sensitive or made.sensitive)


def _fault_check(plan: Plan, name: str, key: str, scope: Scope, fault: pl.Expr | None) -> frozenset[str]:
    if fault is None:
        return frozenset()
    check = NewCheck(plan, Judged(), f"{name}.{key}", key, scope.read, column=name)
    return frozenset([check.fails_where(pl.lit(False), pl.lit(""), fault=fault).failed])


def _convert(plan: Plan, columns: Mapping[str, Column], read: Read) -> dict[str, pl.Expr]:
    """Gives, for each column with no mistake, where it had no value."""
    alike: dict[tuple[Conversion, pl.DataType, bool, tuple[str, ...]], Convert] = {}
    converted = []
    for name, column in columns.items():
        text, conversion = plan.columns[name], column.conversion(read)
        if mistakes := [Mistake(("columns", name, key), message) for key, message in conversion.mistakes()]:
            plan.mistakes += mistakes
            plan.columns[name] = plan.unknown()
            continue
        typed, refused = replace(text, dtype=conversion.dtype, conversion=conversion), pl.lit(False)
        is_typed = text.dtype == conversion.dtype and conversion.type not in ("json", "float") and text.kind is None
        if not is_typed:
            words = text.null_words if text.slot in text.sources else ()
            key = conversion, text.dtype, text.kind is None, words
            if key not in alike:
                alike[key] = Convert(conversion, text.dtype, words, [], plan.new_slot())
                # A row is copied whole or not at all, so the first column can answer for the rest.
                same = text.same_in_csv if alike[key].tells_plain else None
                typed = replace(typed, same_in_csv=None if same is None else same & pl.col(alike[key].plain))
            kinds = None if text.kind is None else plan.hold(text.kind)
            alike[key].columns.append(slots := Slots(text.slot, kinds, plan.new_slot(), plan.new_slot()))
            typed, refused = replace(typed, slot=slots.typed), pl.col(slots.refused)
        converted.append((name, text, typed, refused))
    for stage in alike.values():
        plan.then(stage)
    for name, text, typed, refused in converted:
        with plan.at("columns", name, "type"):
            plan.columns[name] = _checked(plan, name, columns[name], text, typed, refused)
    return {name: typed.expr.is_null() & ~refused for name, _, typed, refused in converted}


def _checked(plan: Plan, name: str, column: Column, text: Value, typed: Value, refused: pl.Expr) -> Value:
    conversion, rule = typed.conversion, column.rule("type")
    assert conversion is not None
    if conversion.type != "text" or rule or text.kind is not None or text.dtype == pl.Binary:
        problem = conversion.refusal(pl.when(refused).then(text.text))
        if text.kind is not None:
            nested = "is an object or a list; set type: json, or take a part of it with from"
            problem = pl.when(text.kind == int(Cell.NESTED)).then(pl.lit(nested)).otherwise(problem)
            problem = pl.when(text.kind == int(Cell.ERROR)).then(pl.lit("is a spreadsheet error")).otherwise(problem)
        reads = {name: text}
        check = NewCheck(plan, rule or Judged(), f"{name}.type", "type", reads, column=name, setting=conversion.type)
        made = check.fails_where(refused, sentence(named_values(reads), " ", problem), is_listed=bool(rule))
        # A row that is only flagged or counted goes on to be published, so its null is not broken.
        if made.rejects:
            typed = replace(typed, broken=text.broken | {made.rejects})
        elif typed.same_in_csv is not None:
            typed = replace(typed, same_in_csv=typed.same_in_csv & ~refused)
    # Where no type was asked for, a JSON number that is passed on as JSON stays a number.
    kind = pl.lit(int(Cell.NESTED), pl.UInt8) if conversion.type == "json" else None if rule else text.kind
    in_json = None
    if text.same_in_json is not None and text.kind is not None and not column.from_:
        fits = typed.expr.is_not_null() & _fits_json(text, typed, is_declared=rule is not None)
        in_json = text.same_in_json & (
            text.expr.is_null() | (fits & pl.col(RAW).str.contains(f'"{name}"', literal=True))
        )
    return replace(typed, kind=kind, same_in_json=in_json)


def _fits_json(text: Value, typed: Value, is_declared: bool) -> pl.Expr:
    """Where a JSON value already has its column's type."""
    assert typed.conversion is not None and text.kind is not None
    if typed.conversion.type == "json" or not is_declared:
        return _ALWAYS
    if typed.dtype.is_numeric() and typed.conversion.round is None:
        return text.kind == int(Cell.NUMBER)
    is_quoted = not typed.dtype.is_numeric() and typed.dtype != pl.Boolean
    return ((text.kind == int(Cell.TEXT)) == is_quoted) & (typed.text == text.expr)


def _filled(plan: Plan, name: str, fill: Fill, is_missing: pl.Expr) -> Value:
    value = plan.columns[name]
    conversion = value.conversion
    if conversion is None:
        return value
    if fill.random is not None:
        filler = draw(plan, name, conversion, fill.random)
    elif fill.expr is None:
        filler = pl.lit(conversion.scalar(fill.value), value.dtype)
    else:
        scope = _WithMark(plan) if value.dtype.is_numeric() else Scope(plan)
        term = scope.hold(compile_expression(fill.expr, scope))
        if term.dtype == pl.Unknown:
            return value
        filler = pl.col(plan.hold(conversion.exact(term.value, term.dtype)))
        refused = pl.when(filler.is_null() & term.value.is_not_null()).then(pl.lit(f"no {conversion.type}"))
        fault = pl.when(is_missing).then(refused if term.fault is None else pl.coalesce(term.fault, refused))
        broken = _fault_check(plan, name, "fill", scope, fault)
        if scope.broken:
            broken |= {plan.hold(is_missing & pl.col(plan.any_of(scope.broken)))}
        sensitive = value.sensitive or scope.value_of(term).sensitive
        value = replace(value, broken=value.broken | broken, sensitive=sensitive)
    if value.kind is not None and conversion.type == "text":
        value = replace(value, kind=pl.when(is_missing).then(pl.lit(int(Cell.TEXT), pl.UInt8)).otherwise(value.kind))
    return _changed(plan, value, pl.when(is_missing).then(filler).otherwise(value.expr))
