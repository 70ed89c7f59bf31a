"""Spark DataFrames in and out."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial, reduce
from itertools import accumulate
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import PySparkTypeError
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import DataType, StructField, StructType

from rowgate.errors import DataError, UsageError
from rowgate.io.block import BLOCK_BYTES, Block, Source, Wanted
from rowgate.io.formats.columnar import numbered_block
from rowgate.io.names import fold
from rowgate.io.places.frames import FrameSource, digest_of
from rowgate.io.places.place import Input
from rowgate.spark.parts import Parts
from rowgate.spark.shipping import Parcel, about, kept, mapped, of_batches, packed, report, reports, spread, unpacked
from rowgate.values.spelling import spelled

_ROWS = "rows"
# A part's number is its input, its partition and its place in that, so numbers follow the order of the rows.
_INPUT_SHIFT, _PARTITION_SHIFT = 44, 20


class SparkSource(Source):
    """A DataFrame is evaluated once, however often its rows are needed."""

    def __init__(self, frame: DataFrame, name: str, number: int = 0) -> None:
        self.frame, self.name, self._number = frame, name, number
        self._schema = pa.schema(map(self._as_arrow_field, frame.schema))

    def _as_arrow_field(self, column: StructField) -> pa.Field:
        """Spark labels instants with the session's zone; this has them in UTC. A null record has null fields."""
        try:
            return to_arrow_schema(StructType([column]).toNullable(), timezone="UTC")[0]
        except PySparkTypeError:
            kind = column.dataType.simpleString()
            raise UsageError(f"{self.name}: Spark cannot hand over {column.name} as {kind}; cast it to text") from None

    def variants(self) -> dict[pl.DataType, DataType]:
        """Polars sees a variant as a record of two byte strings."""
        types = zip(self.columns.values(), self.frame.schema, strict=True)
        return {dtype: column.dataType for dtype, column in types if _has_variant(column)}

    def as_input(self) -> Input:
        return Input(self.name, self._open, lambda: self._digest, is_frame=True)

    def _open(self, wanted: Wanted) -> Source:
        names = self.frame.columns
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise DataError(f"{self.name}: the name {', '.join(repeated)} is repeated; give each column its own")
        declared = {fold(path.partition(".")[0]) for paths in wanted.columns.values() for path in paths}
        for column in filter(_has_variant, self.frame.schema):
            if fold(column.name) in declared:
                raise UsageError(f"{self.name}: {column.name} holds variants; to check it, apply to_json first")
        self.columns = dict(pl.DataFrame(self._schema.empty_table()).schema)
        return self

    def blocks(self) -> Iterator[Callable[[], Block]]:
        """On the driver, for a table that `distribution` or a job needs whole."""
        return FrameSource(self.name, pl.DataFrame(self.frame.toArrow().cast(self._schema)), Wanted()).blocks()

    @cached_property
    def stored(self) -> tuple[DataFrame, dict[int, int]]:
        """The parts, and the rows in each."""
        store = partial(_store, self._schema, self._number)
        parcels = kept(of_batches(self.frame.toDF(*_plain_names(len(self._schema))), store), at_once=True)
        return about(parcels, _ROWS).select("part", "data"), reports(parcels)

    @cached_property
    def _digest(self) -> bytes:
        found = reports(spread(self.stored[0].repartition(1).sortWithinPartitions("part"), _digest))
        digest: bytes = found.get(0) or digest_of(iter(()))
        return digest


def parts_of_frames(sources: Sequence[SparkSource]) -> Parts:
    heights, lines, inputs = dict[int, int](), dict[int, int](), dict[int, int]()
    for number, source in enumerate(sources):
        own = source.stored[1]
        heights |= own
        lines |= zip(own, accumulate(own.values(), initial=1), strict=False)
        inputs |= dict.fromkeys(own, number)
    rows = reduce(lambda first, second: first.union(second), (source.stored[0] for source in sources))
    return Parts(rows, inputs, partial(_read, lines), heights)


def as_spark_frame(parcels: DataFrame, schema: pl.Schema, variants: Mapping[pl.DataType, DataType]) -> DataFrame:
    """From parcels of rows to the user's own columns, those of `schema`."""
    fields = from_arrow_schema(_as_arrow(schema.to_frame()).schema, prefer_timestamp_ntz=True)
    for column, dtype in zip(fields, schema.dtypes(), strict=True):
        column.dataType = variants.get(dtype, column.dataType)
    rows = partial(_rows, schema.names(), to_arrow_schema(fields, timezone="UTC"))
    return mapped(parcels.select("data"), rows, fields).toDF(*schema)


def _has_variant(column: StructField) -> bool:
    return re.search(r"\bvariant(?![\w:])", column.dataType.simpleString()) is not None


def _plain_names(count: int) -> list[str]:
    """Spark would read dots and backticks in a name."""
    return [f"c{number}" for number in range(count)]


def _store(schema: pa.Schema, number: int, batches: Iterator[pa.RecordBatch]) -> Iterator[Parcel]:
    task = TaskContext.get()
    assert task is not None
    first = number << _INPUT_SHIFT | task.partitionId() << _PARTITION_SHIFT
    for part, table in enumerate(_tables(batches), first):
        yield Parcel(part, _ROWS, 0, packed(pl.DataFrame(table.rename_columns(schema.names).cast(schema))))
        yield report(part, table.num_rows)


def _tables(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting, size = [], 0
    for batch in batches:
        waiting += [batch] if batch.num_rows else []
        if (size := size + batch.nbytes) >= BLOCK_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _read(lines: dict[int, int], row: dict[str, Any]) -> Block:
    return numbered_block(unpacked(row["data"]), lines[row["part"]], 0.0)


def _digest(rows: Iterator[dict[str, Any]]) -> Iterator[Parcel]:
    yield report(0, digest_of(unpacked(row["data"]) for row in rows))


def _rows(names: list[str], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for data in batch["data"]:
            columns = unpacked(data.as_py()).to_dict()
            yield from _as_arrow(pl.DataFrame([columns[name] for name in names])).cast(schema).to_batches()


def _as_arrow(frame: pl.DataFrame) -> pa.Table:
    columns = dict(zip(_plain_names(frame.width), map(_fit_for_spark, frame), strict=True))
    return pl.DataFrame(columns).to_arrow(compat_level=pl.CompatLevel.oldest())


def _fit_for_spark(column: pl.Series) -> pl.Series:
    """Where Spark has no such type, one that loses nothing."""
    dtype = column.dtype
    if dtype.is_unsigned_integer() or dtype == pl.Int128:
        return column.cast(pl.Decimal(38, 0) if dtype in (pl.UInt64, pl.Int128) else pl.Int64)
    is_finer = isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns"
    return spelled(column) if is_finer or dtype in (pl.Time, pl.Categorical, pl.Enum) else column
