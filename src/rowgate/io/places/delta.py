"""Delta tables, in a folder or an object store. Rows wait on disk, and publishing them is one commit."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from copy import replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from rowgate.errors import DataError, RowgateError, SurroundingsError, UsageError, install_hint
from rowgate.io.block import Batch, Block, Layout, Source, Wanted
from rowgate.io.formats.columnar import rows_within
from rowgate.io.places.files.buckets import Bucket
from rowgate.io.places.frames import digest_of
from rowgate.io.places.location import Location, refuse_unknown
from rowgate.io.places.place import Destination, Input, Staged
from rowgate.io.places.tables import options as table_options
from rowgate.io.places.tables.columns import SINGLE_PRECISION, TEXT, VALUE, Column, Dialect, within_bits
from rowgate.io.places.tables.fit import Fit
from rowgate.io.places.tables.options import Change, quoted
from rowgate.io.places.tables.waiting import LoadedLate
from rowgate.values.conversion import Conversion
from rowgate.values.spelling import type_name

try:
    import pyarrow
    from deltalake import CommitProperties, DeltaTable, Transaction, WriterProperties, write_deltalake
    from deltalake.exceptions import DeltaError, TableNotFoundError
except ImportError:
    raise install_hint("A Delta table", "delta") from None

_BITS: dict[pl.DataType, int] = {pl.Int8(): 8, pl.Int16(): 16, pl.Int32(): 32}
_SAMPLE_ROWS = 1000
_PARTITION = VALUE.is_in(["", "__HIVE_DEFAULT_PARTITION__"]), "empty text, which a partition turns into null"
_CONSTRAINT = "delta.constraints."
# A row group is held in memory while it is written, and by whoever reads it.
_FILES = WriterProperties(max_row_group_size=128 << 10, compression="SNAPPY")


class _Store:
    """Where a table is. In an object store, all other options are the store's own."""

    def __init__(self, location: Location, own: Sequence[str]) -> None:
        place, options = table_options.split(location)
        store = location.scheme.partition("+")[2]
        if not place or (store and ":" in place.rpartition("@")[0]):
            raise UsageError("name a Delta table as delta://FOLDER or delta+s3://BUCKET/FOLDER, with keys as options")
        self.path = None if store else (location.folder / Path(unquote(place)).expanduser()).resolve()
        self.name = f"{location.scheme}://{self.path or place.rstrip('/')}"
        self.uri = self.path.as_uri() if self.path else f"{store}://{place}"
        self.options = {key: options.pop(key) for key in own if key in options}
        self.settings: dict[str, str] = {}
        if self.path:
            refuse_unknown(self.name, options, own)
        else:
            bucket = Bucket.of(Location(self.uri, options, location.folder))
            self.settings = _storage_options(bucket)
            self.name += f"?{bucket.whereabouts}" if bucket.whereabouts else ""

    def table(self) -> DeltaTable | None:
        def load() -> DeltaTable | None:
            with suppress(TableNotFoundError):
                return DeltaTable(self.uri, storage_options=self.settings or None)
            return None

        return None if self.path and not (self.path / "_delta_log").is_dir() else self.attempt(load)

    def attempt[T](self, work: Callable[[], T]) -> T:
        try:
            return work()
        except RowgateError:
            raise
        except Exception as error:  # noqa: BLE001 - deltalake raises plain Exception for many faults
            said, is_delta = str(error), isinstance(error, DeltaError)
        # Raised out here, so that the library's words, which may hold keys and rows, are in no chain.
        if re.search("Invalid data|failed validation|[Ii]nvariant", said):
            raise DataError(
                f"{self.name}: some rows break a constraint of the table; have the contract reject them. "
                "The table is as it was"
            )
        said = re.sub(r"\x1b\[[\d;]*m|(?s:<\?xml.*)", "", said)
        why = re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", table_options.without_secrets(said, self.settings))
        cure = "check the table" if is_delta or self.path else "check the address and the keys"
        raise SurroundingsError(f"{self.name}: {why[:500]}; {cure}")


def _storage_options(bucket: Bucket) -> dict[str, str]:
    """The same options and logins as for files in that store, under deltalake's names."""
    settings = dict(bucket.config)
    if bucket.store == "S3Store":
        # With no region, the AWS library would ask the cloud's metadata address for one.
        settings = {"aws_region": "us-east-1"} | {f"aws_{key}": value for key, value in settings.items()}
        if "aws_access_key_id" in settings and os.environ.get("AWS_SESSION_TOKEN"):
            settings.setdefault("aws_session_token", "")  # or deltalake would send that of another login
    return settings | bucket.client_options | {"max_retries": str(bucket.retries)}


def inputs(location: Location, stack: ExitStack) -> list[Input]:
    store = _Store(location, ["version"])
    table = store.table()
    if table is None:
        raise SurroundingsError(f"{store.name}: no Delta table is there; name the folder that holds _delta_log")
    if (version := store.options.get("version")) is not None:
        if not re.fullmatch("[0-9]+", str(version)):
            raise UsageError(f"{store.name}: version is a whole number, such as 0 for the table's first")
        store.attempt(partial(table.load_as_version, int(version)))
    rows = partial(_Version, store, table)
    digest = cache(lambda: digest_of(read().values for read in rows(Wanted()).blocks()))
    return [Input(store.name, rows, digest, stamp=(store.name, table.metadata().id, table.version()))]


class _Version(Source):
    """One version of a table, whatever is committed meanwhile."""

    def __init__(self, store: _Store, table: DeltaTable, wanted: Wanted) -> None:
        self.name, self._store, self._block_bytes = store.name, store, wanted.block_bytes
        # Polars takes the table's settings, but wants this one as a number.
        retries = {"max_retries": int(store.settings["max_retries"])} if store.settings else None
        self._scan = store.attempt(partial(pl.scan_delta, table, storage_options=retries))
        self.columns = dict(store.attempt(self._scan.collect_schema))

    def blocks(self) -> Iterator[Callable[[], Block]]:
        attempt, line = self._store.attempt, 1
        total = attempt(self._scan.select(pl.len()).collect).item()
        height = rows_within(self._block_bytes, attempt(self._scan.head(_SAMPLE_ROWS).collect))
        frames = iter(attempt(lambda: self._scan.collect_batches(chunk_size=height)))
        while (frame := attempt(lambda: next(frames, None))) is not None:
            lines = pl.int_range(line, line + frame.height, dtype=pl.Int64, eager=True)
            line += frame.height
            yield partial(Block, frame, lines, (line - 1) / max(total, 1))
        if line - 1 != total:
            raise SurroundingsError(f"{self.name}: {line - 1:,} of its {total:,} rows could be read; check the table")


def destination(location: Location) -> Destination:
    return DeltaFolder(_Store(location, ["mode", "key"]))


class DeltaFolder(Destination):
    def __init__(self, store: _Store) -> None:
        self.store, self.name, self.change = store, store.name, Change.of(store.name, store.options)
        self.appends = self.change.mode == "append"

    def stage(self, layout: Layout, run_id: str) -> Staged:
        return _StagedCommit(self, layout, run_id)

    def recover(self, ticket: dict[str, Any]) -> bool:
        table = self.store.table()
        return table is not None and self.store.attempt(partial(table.transaction_version, ticket["app"])) is not None


def _column(dtype: pl.DataType) -> Column:
    if dtype.is_nested() or dtype == pl.Binary:
        return Column(str(dtype), None, only=dtype)
    if dtype in _BITS:
        return Column(f"a {_BITS[dtype]}-bit integer", Conversion("integer"), (within_bits(_BITS[dtype]),))
    if dtype == pl.Float32:
        return Column("a 32-bit float", Conversion("float"), (SINGLE_PRECISION,))
    return Column(type_name(dtype), Conversion.of(dtype))


def _stored_as(dtype: pl.DataType) -> pl.DataType:
    """Delta has no type for a time of day or a duration."""
    if dtype.is_nested() or dtype == pl.Binary:
        return dtype
    return TEXT.dtype if dtype == pl.Time else (Conversion.of(dtype) or TEXT).dtype


_DIALECT = Dialect(lambda dtype: _column(_stored_as(dtype)), ignores_case=True)


class _StagedCommit(LoadedLate):
    def __init__(self, target: DeltaFolder, layout: Layout, run_id: str) -> None:
        self._target, self._layout, self._run_id = target, layout, run_id
        self._ticket = {"app": f"rowgate-{os.urandom(12).hex()}"}
        super().__init__(self._fit_to(target.store.table())[0])

    def _fit_to(self, table: DeltaTable | None) -> tuple[Fit, Any]:
        """The fit, and the Arrow schema that the table has once it is written."""
        target = self._target
        stored = pyarrow.schema(table.schema().to_arrow() if table else [])
        dtypes = pl.DataFrame(stored.empty_table()).schema
        existing = {f.name: replace(_column(dtypes[f.name]), is_required=not f.nullable) for f in stored}
        for name in table.metadata().partition_columns if table else ():
            if dtypes[name] == pl.String:
                existing[name] = replace(existing[name], limits=(_PARTITION,))
        fit = Fit(target.name, self._layout, target.change, existing if table else None, _DIALECT)
        empty = fit.rows(Batch(self._layout.schema.to_frame())).to_arrow().schema
        return fit, pyarrow.schema([*stored, *map(empty.field, fit.added)])

    def finish(self) -> dict[str, Any]:
        if self._fit.key:
            self._waiting.refuse_repeated_keys(self._fit)
        self._target.store.attempt(self._rehearse)
        return self._ticket

    def _rehearse(self) -> None:
        """Delta tests constraints at a commit, so one to a scratch table tells before anything is published."""
        table = self._target.store.table()
        settings = table.metadata().configuration if table else {}
        rules = {key.removeprefix(_CONSTRAINT): rule for key, rule in settings.items() if key.startswith(_CONSTRAINT)}
        if not rules:
            return
        fit, schema = self._fit_to(table)
        if fit.key and len(fit.columns) < len(schema):  # the other columns' values are in the table alone
            return
        with tempfile.TemporaryDirectory(prefix="rowgate-") as folder:
            scratch = DeltaTable.create(folder, schema)
            scratch.alter.add_constraint(rules)
            rows = pyarrow.RecordBatchReader.from_batches(schema, self._batches(fit, schema))
            write_deltalake(scratch, rows, mode="append", writer_properties=_FILES)

    def publish(self) -> None:
        try:
            self._target.store.attempt(self._commit)
        except SurroundingsError:
            if not self._target.recover(self._ticket):
                raise

    def _commit(self) -> None:
        store, mode = self._target.store, self._target.change.mode
        table = store.table()
        fit, schema = self._fit_to(table)
        rows = pyarrow.RecordBatchReader.from_batches(schema, self._batches(fit, schema))
        marks = CommitProperties(
            custom_metadata={"rowgate_run_id": self._run_id}, app_transactions=[Transaction(self._ticket["app"], 1)]
        )
        if table and mode == "upsert":
            same = " AND ".join(f"t.{name} = s.{name}" for name in map(quoted, fit.key))
            values = {quoted(name): f"s.{quoted(name)}" for name in fit.columns}
            merge = table.merge(
                rows, same, "s", "t", merge_schema=bool(fit.added), writer_properties=_FILES, commit_properties=marks
            )
            merge.when_matched_update(values).when_not_matched_insert(values).execute()
            return
        write_deltalake(
            table or store.uri,
            rows,
            mode="overwrite" if mode == "replace" else "append",
            schema_mode="merge" if table and fit.added else None,
            storage_options=store.settings or None,
            writer_properties=_FILES,
            commit_properties=marks,
        )

    def _batches(self, fit: Fit, schema: Any) -> Iterator[Any]:
        for batch in self._waiting:
            rows = fit.rows(batch).to_arrow()
            columns = [
                rows[field.name].cast(field.type) if field.name in fit.columns else pyarrow.nulls(len(rows), field.type)
                for field in schema
            ]
            yield from pyarrow.table(columns, schema=schema).to_batches()
