"""A scope over one frame, which also holds every term to its promises."""

from datetime import UTC, datetime

import polars as pl

from rowgate.errors import Invalid, suggest
from rowgate.expressions import Term, compile_aggregate, compile_expression

NOW = datetime(2025, 3, 9, 23, 30, tzinfo=UTC)


class Fault(str):
    """A row's fault, in the place of its value."""

    def __eq__(self, other):
        return isinstance(other, Fault) and str(self) == str(other)

    __hash__ = str.__hash__


OVERFLOW = Fault("overflow")
BY_ZERO = Fault("division by zero")


class FrameScope:
    now = pl.lit(NOW)
    marks = ".", None

    def __init__(self, frame, types=None):
        self.types = types or dict(frame.schema)
        self.rows = frame.lazy()
        self.stored = 0

    def column(self, name):
        for known, dtype in self.types.items():
            if known.casefold() == name.casefold():
                return Term(pl.col(known), dtype)
        raise Invalid(f"there is no column {name}{suggest(name, self.types)}")

    def store(self, expr):
        self.stored += 1
        self.rows = self.rows.with_columns(expr.alias(f"#{self.stored}"))
        return pl.col(f"#{self.stored}")

    def hold(self, term):
        return Term(self.store(term.value), term.dtype, None if term.fault is None else self.store(term.fault))

    def across(self, window):
        inputs = [self.store(term.value) for term in window.inputs]
        return self.hold(window.compute(inputs, [self.store(term.value) for term in window.partition]))

    def outcomes(self, term):
        fault = pl.lit(None, pl.String) if term.fault is None else term.fault
        done = self.rows.with_columns(term.value.alias("#value"), fault.alias("#fault")).collect()
        assert done.schema["#value"] == term.dtype
        assert done.schema["#fault"] == pl.String
        assert done.filter(pl.col("#fault").is_not_null())["#value"].is_null().all()
        return [value if cause is None else Fault(cause) for value, cause in done.select("#value", "#fault").rows()]


class ReducingScope(FrameScope):
    """Evaluates each aggregate as a streaming reduction."""

    def across(self, window):
        assert window.is_aggregate and not window.partition
        term = window.compute([self.store(term.value) for term in window.inputs], [])
        fault = pl.lit(None, pl.String) if term.fault is None else term.fault
        figure = self.rows.select(value=term.value, fault=fault).collect(engine="streaming")
        assert figure.schema["value"] == term.dtype
        return Term(pl.lit(figure["value"].item(), term.dtype), term.dtype, pl.lit(figure["fault"].item(), pl.String))


def evaluate(text, frame):
    scope = FrameScope(pl.DataFrame(frame))
    return scope.outcomes(compile_expression(text, scope))


def measure(text, frame):
    frame = pl.DataFrame(frame)
    scope = ReducingScope(frame)
    term = compile_aggregate(text, scope)
    if frame.is_empty():
        scope.rows = scope.rows.clear(1)
    return scope.outcomes(term)[0]
