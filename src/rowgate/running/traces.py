"""What a run leaves in its record, so that its rejects and its valid rows can be read again as they were meant."""

from collections.abc import Iterable, Sequence
from typing import Any
lazy from hashlib import blake2s

import polars as pl

from rowgate.contract.model import Terms
from rowgate.engine.plan import Plan
from rowgate.engine.route import aside_name
from rowgate.io.block import Batch, Source
from rowgate.io.places.place import Sink
from rowgate.values.conversion import Conversion
from rowgate.values.spelling import type_name

DIGEST_BYTES = 8


def traces_of(terms: Terms, plan: Plan, sources: Sequence[Source], rows: int) -> dict[str, Any]:
    """JSON values. `rows` were read before any job."""
    arrival = plan.arrival
    asides = {value.slot: aside_name(name) for name, value in plan.arrived.items()}
    columns = [
        {
            "name": column.name,
            "aside": asides.get(column.slot),
            "own": [address and list(address) for address in addresses],  # in each input
            "type": _type_of(column.dtype),
            "has_kinds": column.has_kinds,
        }
        for column, addresses in zip(arrival.columns, zip(*arrival.addresses, strict=True), strict=True)
    ]
    return {
        "rows": rows,
        "is_json": arrival.is_json,
        "is_sheet": arrival.is_sheet,
        "columns": columns,
        "inputs": [{"name": source.name, **_layout_of(source)} for source in sources],
        # A flow marks these for a table that is an earlier input, so the contract's own file may not.
        "sensitive": {
            name: [own for own, column in table.columns.items() if column.sensitive]
            for name, table in terms.tables.items()
        },
    }


def column_terms(dtype: pl.DataType, sensitive: bool) -> dict[str, Any]:
    """The keys of a column that reads such values back from text. JSON values."""
    if isinstance(dtype, pl.Decimal):
        return {"type": "decimal", "scale": dtype.scale, "sensitive": sensitive}
    is_typed = dtype.is_numeric() or dtype.base_type() in (pl.Boolean, pl.Date, pl.Time, pl.Datetime)
    return {"type": type_name(dtype) if is_typed else "text", "sensitive": sensitive}


def _type_of(dtype: pl.DataType) -> list[Any]:
    if dtype.is_nested() or dtype == pl.String or (conversion := Conversion.of(dtype)) is None:
        return [type_name(dtype)]
    return [conversion.type, conversion.precision, conversion.scale]


def _layout_of(source: Source) -> dict[str, Any]:
    return {"separator": source.fields[0], "fields": list(source.fields[1])} if source.fields else {}


def raw_digests(texts: Iterable[str], salt: str) -> list[bytes]:
    return [blake2s(f"{salt}{text}".encode(), digest_size=DIGEST_BYTES).digest() for text in texts]


class NotingRaws(Sink):
    """Rejected JSON records show each value twice. Their digests tell a replay which of the two was corrected."""

    def __init__(self, sink: Sink, digests: bytearray, salt: str) -> None:
        self._sink, self._digests, self._salt = sink, digests, salt
        self.marks_cells = sink.marks_cells

    def encode(self, batch: Batch) -> Any:
        return self._sink.encode(batch), b"".join(raw_digests(batch.values["_raw"].drop_nulls(), self._salt))

    def write(self, encoded: Any) -> None:
        self._sink.write(encoded[0])
        self._digests += encoded[1]
