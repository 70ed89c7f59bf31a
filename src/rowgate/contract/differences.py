"""Comparing an input with its template, in the same pass as everything else."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import replace

import msgspec
import polars as pl

from rowgate.contract.like import Expected, Template, WithTemplate, in_template
from rowgate.contract.model import Terms
from rowgate.engine.plan import Plan, Value
from rowgate.engine.rows import FILE, LINE, PROBLEM, RAW, Barrier, Rows, RunState
from rowgate.engine.scope import sentence, shown
from rowgate.errors import DataError, nearest
from rowgate.io.names import fold, match
from rowgate.result import CheckResult
from rowgate.values.conversion import Conversion
from rowgate.values.spelling import is_text, type_name
lazy from rowgate.io.formats.jsonl import expand

_SHOWN_LENGTH = 80


class _Fault(msgspec.Struct, frozen=True, eq=False):
    """A difference that shows in rows."""

    mask: str
    words: str  # stand before the number of rows
    example: pl.Expr
    column: str | None = None


class Comparison(Barrier, msgspec.Struct, eq=False):
    """Counts the differences as rows go by, and stops the run after the last if there are any."""

    files: Sequence[str]
    template: Template
    confirmed: list[str]
    differences: list[str] = []  # those that the header shows
    faults: list[_Fault] = []
    keys_slot: str | None = None  # where whole JSON records tell which keys they had

    def flow(self, blocks: Iterator[Rows], run: RunState) -> Iterator[Rows]:
        counts: Counter[_Fault] = Counter()
        firsts: dict[_Fault, str] = {}
        keys: dict[int, dict[str, None]] = {}
        total = 0
        for rows in blocks:
            frame = rows.frame
            total += frame.height
            if self.keys_slot:
                keys.setdefault(frame[FILE][0], {}).update(dict.fromkeys(json.loads(frame[self.keys_slot][0])))
            for fault in self.faults:
                counts[fault] += int(frame[fault.mask].sum())
                if counts[fault] and fault not in firsts:
                    firsts[fault] = self._first(frame.filter(frame[fault.mask]).head(1), fault)
            yield rows
        found, absent = list(self.differences), set()
        for file, names in keys.items():
            missing = [name for name in self.confirmed if fold(name) not in map(fold, names)]
            found += self.missing(missing, list(names), file)
            absent |= set(missing)
        for fault in self.faults:
            if counts[fault] and (fault.column not in absent or len(keys) > 1):
                found.append(f"{fault.words} in {counts[fault]:,} of {total:,} rows, first at {firsts[fault]}")
        if found:
            count = f"{len(found)} difference{'s' * (len(found) > 1)} from the template"
            raise DataError("\n".join([f"{count}:", *(" ".join(line.splitlines()) for line in found)]))
        setting = f"{len(self.confirmed)} column{'s' * (len(self.confirmed) != 1)}"
        run.findings.append(CheckResult("schema", "ok", total, kind="schema", setting=setting))

    def _first(self, row: pl.DataFrame, fault: _Fault) -> str:
        example = row.select(fault.example).item()
        cut = example if fault.column is None or len(example) <= _SHOWN_LENGTH else f"{example[:_SHOWN_LENGTH]}…"
        return f"{self.files[row[FILE][0]]}:{row[LINE][0]}" + (f": {cut}" if cut else "")

    def missing(self, names: Sequence[str], header: Sequence[str], file: int) -> Iterator[str]:
        known = [fold(name) for name in self.template]
        strangers = [name for name in header if fold(name) not in known]
        for name in names:
            alike = nearest(name, strangers) or next((own for own in strangers if _share_a_word(own, name)), None)
            place = known.index(fold(name))
            if alike is None and len(header) == len(known) and header[place] in strangers:
                alike = header[place]
            hint = f"; was it renamed to {alike}?" if alike else ""
            yield f"{name} is missing{f' from {self.files[file]}' * (len(self.files) > 1)}{hint}"


def _share_a_word(one: str, other: str) -> bool:
    shorter, longer = sorted((set(fold(name).split("_")) for name in (one, other)), key=len)
    return shorter <= longer


def compare(plan: Plan, terms: Terms) -> Comparison:
    """Add the comparison to a plan that has taken its arrivals."""
    like, around, arrival = terms.like, plan.surroundings, plan.arrival
    assert like is not None and isinstance(around, WithTemplate)
    template = around.template()
    chosen: dict[str, list[str]] = {"columns": [], "not_null": []}
    for key in chosen:
        with plan.at("like", key):
            chosen[key] = in_template(getattr(like, key), template)
    confirmed = [name for name in template if not like.columns or name in chosen["columns"] + chosen["not_null"]]
    made = Comparison(arrival.files, template, confirmed)
    made.faults.append(_Fault(plan.malformed, "the record is malformed", pl.col(PROBLEM)))
    if arrival.is_json and not arrival.columns:
        spread = _Spread({name: (plan.new_slot(), plan.new_slot()) for name in confirmed}, plan.new_slot())
        plan.then(spread)
        made.keys_slot = spread.keys_slot
        values = {name: Value(text, pl.String(), kind=pl.col(kind)) for name, (text, kind) in spread.slots.items()}
    else:
        values = _by_header(plan, terms, made)
    for name, value in values.items():
        expected, declared = template[name], {fold(own): column for own, column in terms.columns.items()}
        words = [*expected.null_words, *terms.read.null_values]
        if column := declared.get(fold(name)):
            words += column.null_values
            if (own := column.conversion(terms.read)).type in [reading.type for reading in expected.readings]:
                expected = replace(expected, readings=(*expected.readings, own)) if not plan.mistakes else expected
        if value.dtype == pl.String and words:
            value = replace(value, slot=plan.hold(pl.when(~value.expr.is_in(words)).then(value.expr)))
        if not like.columns or name in chosen["columns"]:
            _compare_type(plan, terms, made, expected, value)
        if name in chosen["not_null"]:
            is_null = value.expr.is_null() | (value.expr == "") if value.dtype == pl.String else value.expr.is_null()
            mask = plan.hold(is_null & ~pl.col(plan.malformed))
            made.faults.append(_Fault(mask, f"{name} is null", pl.lit(""), name))
    plan.then(made)
    return made


def _by_header(plan: Plan, terms: Terms, made: Comparison) -> dict[str, Value]:
    arrival = plan.arrival
    # A declared column answers to its name in the contract, and to those that it comes `from`.
    aliases = {fold(spelling): name for name, column in terms.columns.items() for spelling in column.from_}
    spellings = {name: (name, aliases.get(fold(name), name)) for name in made.template}
    found = match(plan.arrived, spellings)
    for file, addresses in enumerate(arrival.addresses):
        header = [column.name for column, address in zip(arrival.columns, addresses, strict=True) if address]
        made.differences += made.missing([n for n in made.confirmed if found.get(n) not in header], header, file)
    others = [name for name in plan.arrived if name not in found.values() and name not in terms.columns]
    if terms.extra == "fail":
        made.differences += [f"{name} is not in the template, and the contract says extra: fail" for name in others]
    return {name: plan.arrived[found[name]] for name in made.confirmed if name in found}


def _compare_type(plan: Plan, terms: Terms, made: Comparison, expected: Expected, value: Value) -> None:
    if expected.type is None or value.dtype == pl.Null:
        return
    name, reading = expected.name, expected.readings[0]
    is_stored = value.kind is None and not plan.arrival.is_sheet
    if is_stored and (expected.stored is not None or not is_text(value.dtype)):
        wanted = reading.dtype if expected.stored is None else expected.stored
        if _family(value.dtype) != _family(wanted) and not (expected.stored is None and reading.type == "json"):
            words = f"{name} should be {expected.type}, but is stored as {_stored_as(value.dtype, wanted)}"
            # A column of nothing but nulls has whatever type its maker fell back on.
            made.faults.append(_Fault(plan.hold(value.expr.is_not_null()), words, shown(value), name))
            return
        if value.dtype == wanted or wanted.is_nested() or (value.dtype.is_float() and wanted.is_float()):
            return
    if reading.type == "text" and value.kind is None:
        return
    readings = expected.readings
    if reading.dtype.is_numeric() and (terms.read.decimal != "." or terms.read.thousands):
        readings = tuple(replace(one, decimal=terms.read.decimal, thousands=terms.read.thousands) for one in readings)
    refused = _Refused(readings, value.slot, None if value.kind is None else plan.hold(value.kind), plan.new_slot())
    plan.then(refused)
    made.faults.append(
        _Fault(refused.slot, f"{name} should be {expected.type}, but is not", sentence(shown(value)), name)
    )


def _family(dtype: pl.DataType) -> object:
    """Types of one family can hold each other's values, though not all of them."""
    if isinstance(dtype, pl.Struct):
        return {name: _family(inner) for name, inner in pl.Schema(dtype.to_schema()).items()}
    if isinstance(dtype, pl.List | pl.Array):
        return [_family(pl.Schema({"item": dtype.inner})["item"])]
    if dtype.is_numeric():
        return "number"
    return "text" if is_text(dtype) else "moment" if dtype in (pl.Date, pl.Datetime) else dtype.base_type()


def _stored_as(dtype: pl.DataType, wanted: pl.DataType) -> str:
    return type_name(dtype) if type_name(dtype) != type_name(wanted) else f"{dtype}, not as {wanted},"


class _Refused(msgspec.Struct, frozen=True):
    """A row stage that marks the values which no reading converts."""

    readings: Sequence[Conversion]
    values: str
    kinds: str | None
    slot: str

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        values = frame[self.values]
        refused = values.is_not_null()
        for reading in self.readings:
            if refused.any():
                read = reading.convert_cells(values, frame[self.kinds]) if self.kinds else reading.convert(values)
                refused &= read.is_null()
        return frame.hstack([refused.alias(self.slot)])


class _Spread(msgspec.Struct, frozen=True):
    """A row stage that takes the template's columns out of whole JSON records, which pass on as they are."""

    slots: Mapping[str, tuple[str, str]]  # of each column's text and kinds
    keys_slot: str

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        texts, kinds = (part.to_dict() for part in expand(frame[RAW].set(frame[PROBLEM].is_not_null(), None)))
        columns = [pl.lit(json.dumps(list(texts))).alias(self.keys_slot)]
        for name, (text_slot, kind_slot) in self.slots.items():
            own = [key for key in texts if fold(key) == fold(name)]
            text = pl.coalesce(*(pl.lit(texts[key]) for key in own), pl.lit(None, pl.String))
            kind = (pl.when(pl.lit(texts[key]).is_not_null()).then(kinds[key]) for key in own)
            columns += [text.alias(text_slot), pl.coalesce(*kind, pl.lit(0, pl.UInt8)).alias(kind_slot)]
        return frame.with_columns(columns)
