"""Judges records that are given as bytes. Worker processes run this too, so it must not import Polars."""

import json
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import msgspec
from jsonschema_rs import JsonTextValidator, ValidationError, Validator, validator_for

from rowgate.jsonschema.documents import MAX_DEPTH, Documents
from rowgate.jsonschema.drift import Drift, outline
from rowgate.jsonschema.graph import nodes_of
from rowgate.jsonschema.reasons import MASK, reasons
from rowgate.jsonschema.shape import Shape

_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++')
_UNEXPLAINED = "the record does not meet the schema, and is too deeply nested or has too long a number to say where"


class Finding(NamedTuple):
    """About a record that failed or drifted."""

    row: int
    reason: str | None
    masked_reason: str | None
    drift: list[str] | None = None


class Rules(msgspec.Struct, frozen=True):
    """All that a process needs to give verdicts."""

    documents: Documents
    allows_drift: bool
    explainable_depth: int


class Verdicts:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._validator = JsonTextValidator(rules.documents.schema, mask=MASK, **rules.documents.options())

    def findings(self, lines: bytes) -> list[Finding]:
        """Each line is a well-formed record, and ends in a line feed."""
        records = lines.split(b"\n")[:-1]
        try:
            clear = bytes(map(self._validator.is_valid, records))
            if self._rules.allows_drift:
                clear = bytes(map(min, clear, map(self._outline.is_valid, records), strict=True))
        except ValueError:  # one of them nests too deep for the validator's own parser
            clear = bytes(len(records))
        found = (self._finding(row.start(), records[row.start()]) for row in re.finditer(b"\0", clear))
        return [finding for finding in found if finding]

    def _finding(self, row: int, record: bytes) -> Finding | None:
        drift = Drift(record, self._shape) if self._rules.allows_drift else None
        try:
            errors = self._errors(drift.restored if drift else record)
        except ValueError, ArithmeticError:  # a number with more digits than Python will read
            errors = None
        if errors is None:
            return Finding(row, _UNEXPLAINED, _UNEXPLAINED)
        if drift:
            errors = drift.unexcused(errors)
        if errors:
            return Finding(row, *reasons(errors))
        return Finding(row, None, None, list(dict.fromkeys(drift.changes))) if drift and drift.changes else None

    def _errors(self, record: bytes) -> list[ValidationError] | None:
        """None where there are some, but too many to list."""
        validator: JsonTextValidator | Validator = self._validator
        instance = record
        try:
            if validator.is_valid(instance):
                return []
        except ValueError:
            validator, instance = self._deep_validator, json.loads(record, parse_float=Decimal)
            if validator.is_valid(instance):
                return []
        if self._rules.explainable_depth < MAX_DEPTH and max(_depths(record)) > self._rules.explainable_depth:
            return None
        return list(validator.iter_errors(instance))

    @cached_property
    def _deep_validator(self) -> Validator:
        return validator_for(self._rules.documents.schema, mask=MASK, **self._rules.documents.options())

    @cached_property
    def _shape(self) -> Shape:
        return Shape(nodes_of(self._rules.documents)[:1])

    @cached_property
    def _outline(self) -> JsonTextValidator:
        return JsonTextValidator(outline(self._shape))


def _depths(record: bytes) -> Iterable[int]:
    return accumulate((1 if bracket in b"[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub(b"", record)), initial=0)
