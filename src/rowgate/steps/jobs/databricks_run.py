"""One run of a Databricks job: stage, start, wait, read."""

import hashlib
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import replace
from dataclasses import dataclass
from itertools import chain

import polars as pl
import requests
from databricks.sdk.core import ApiClient, Config
from databricks.sdk.service import files, jobs, sql
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from rowgate.engine.scope import MASK
from rowgate.errors import UsageError
from rowgate.io.block import Source
from rowgate.io.places.location import expand
from rowgate.steps.jobs.call import Call, streamed
from rowgate.steps.jobs.databricks import Workspace
from rowgate.steps.jobs.staging import StagedJob, write_for_spark

_STAMP = "%Y%m%d%H%M%S"
_PATIENCE = 60  # seconds, for one request and for its retries
_LARGEST_UPLOAD = 5 * 2**30
_STORAGE_RETRIES = Retry(4, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504))
_ENDED = (jobs.RunLifeCycleState.TERMINATED, jobs.RunLifeCycleState.SKIPPED, jobs.RunLifeCycleState.INTERNAL_ERROR)
_TYPES: dict[str, pl.DataType] = {
    **dict.fromkeys(("BYTE", "SHORT", "INT", "LONG"), pl.Int64()),
    **dict.fromkeys(("FLOAT", "DOUBLE"), pl.Float64()),
    "BOOLEAN": pl.Boolean(),
    "BINARY": pl.Binary(),
    "DATE": pl.Date(),
    "TIMESTAMP": pl.Datetime("us", "UTC"),
}


def run_job(call: Call, job: StagedJob, given: Workspace) -> Source:
    place = replace(given, **expand(vars(given), call.table.variables))
    for key, message in place.mistakes():
        raise UsageError(f"{call.name}: {key}: {message}")
    token = place.token or os.environ.get("DATABRICKS_TOKEN")

    def told(error: Exception) -> str:
        # The SDK appends its settings, or a log of the request, to what went wrong.
        words = re.split(r"\. Config: |\. Env: |Request log:|\n", str(error))[0]
        return words.replace(token, MASK) if token else words

    try:
        config = Config(
            host=place.host, token=place.token, retry_timeout_seconds=_PATIENCE, http_timeout_seconds=_PATIENCE
        )
    except ValueError as error:
        raise call.failure(f"cannot sign in to Databricks; give it host and token ({told(error)})") from None
    try:
        client = ApiClient(config)
        warehouse = place.warehouse_id or config.warehouse_id or _only_warehouse(call, client)
        return _Run(call, job, place, client, warehouse, time.monotonic() + call.seconds).output()
    except (OSError, ValueError) as error:  # all of the SDK's errors are one or the other
        raise call.failure(f"could not work with Databricks: {told(error)}") from None


def _service[T](kind: Callable[[ApiClient], T], client: ApiClient) -> T:
    """Gives a type to the SDK's constructors, which have none."""
    return kind(client)


def _only_warehouse(call: Call, client: ApiClient) -> str:
    found = {str(warehouse.id): warehouse.name for warehouse in _service(sql.WarehousesAPI, client).list()}
    if len(found) != 1:
        choice = ", ".join(f"{key} ({name})" for key, name in found.items()) or "none"
        raise UsageError(f"{call.name} needs a SQL warehouse; set warehouse_id. The workspace has {choice}")
    return next(iter(found))


@dataclass
class _Run:
    call: Call
    job: StagedJob
    place: Workspace
    client: ApiClient
    warehouse: str
    deadline: float

    def __post_init__(self) -> None:
        self.statements = _service(sql.StatementExecutionAPI, self.client)
        self.jobs = _service(jobs.JobsAPI, self.client)
        self.files = _service(files.FilesAPI, self.client)

    def output(self) -> Source:
        ((user, catalog),) = self._rows("select current_user(), current_catalog()")
        *named, schema = self.place.database.split(".")
        catalog = named[0] if named else catalog
        database = ".".join(f"`{part.replace('`', '``')}`" for part in (catalog, schema))
        # The owner is in the name, so that a run expires only its own user's tables.
        prefix = f"rowgate_{hashlib.sha256(user.encode()).hexdigest()[:8]}_"
        stem = f"{prefix}{self.call.table.run.now:{_STAMP}}_{os.urandom(8).hex()}"
        source, target = f"{stem}_in", f"{stem}_out"
        widgets = self.job.widgets(self.call.table, self.place.database, source, target)
        self._expire(database, prefix)
        self._execute(f"create volume if not exists {database}.`{self.place.volume}`")
        self._stage(f"{database}.{source}", f"/Volumes/{catalog}/{schema}/{self.place.volume}/{stem}.parquet")
        self._run(widgets, stem)
        if not self._rows(f"show tables in {database} like '{target}'"):
            raise self.call.failure("wrote no output table; save the rows as outputTable in database_name")
        return self._read(f"{database}.{target}")

    def _expire(self, database: str, prefix: str) -> None:
        oldest = f"{self.job.kept_since(self.call.table):{_STAMP}}"
        for _, name, *_ in self._rows(f"show tables in {database} like '{prefix}*'"):
            if (ours := re.fullmatch(prefix + r"([0-9]{14})_[0-9a-f]{16}_(in|out)", name)) and ours[1] < oldest:
                self._execute(f"drop table if exists {database}.{name}")

    def _stage(self, name: str, path: str) -> None:
        table = self.call.table
        with tempfile.TemporaryFile() as rows:
            write_for_spark(streamed(table.schema, table.frames), rows)
            if rows.seek(0, os.SEEK_END) > _LARGEST_UPLOAD:
                raise self.call.failure("has more than the 5 GiB of Parquet that one upload takes; split the delivery")
            rows.seek(0)
            self.files.upload(path, rows, overwrite=True)
        # Delta takes names with spaces and the like only through column mapping.
        is_plain = all(re.fullmatch(r"\w+", column) for column in table.schema)
        mapping = "" if is_plain else " tblproperties ('delta.columnMapping.mode' = 'name')"
        try:
            self._execute(f"create or replace table {name} using delta{mapping} as select * from parquet.`{path}`")
        finally:
            self.files.delete(path)

    def _pauses(self) -> Iterator[None]:
        pause = 0.05
        while (left := self.deadline - time.monotonic()) > 0:
            time.sleep(min(pause, left))
            pause = min(pause * 2, 10)
            yield
        raise self.call.lateness()

    def _run(self, widgets: dict[str, str], token: str) -> None:
        """The token is new for each attempt, or a retry of a failed run would only be told of that failure again."""
        number = self.jobs.run_now(int(self.place.job_id), idempotency_token=token, job_parameters=widgets).run_id
        has_ended, pauses = False, self._pauses()
        try:
            while not has_ended:
                next(pauses)
                run = self.jobs.get_run(number)
                state = run.state or jobs.RunState()
                has_ended = state.life_cycle_state in _ENDED
        finally:
            if not has_ended:
                self._cancel(number)
        if state.result_state != jobs.RunResultState.SUCCESS:
            how = state.result_state or state.life_cycle_state
            words = self._own_words(run) or state.state_message or ""
            raise self.call.crash(run.run_page_url or f"run {number}", how.name if how else "", words)

    def _cancel(self, number: int) -> None:
        try:
            self.jobs.cancel_run(number)
        except OSError:
            raise self.call.failure(
                f"was given up, but its run {number} could not be cancelled; do so by hand"
            ) from None

    def _own_words(self, run: jobs.Run) -> str | None:
        """Only a task's run has an output."""
        for task in run.tasks or ():
            if task.run_id and task.state and task.state.result_state == jobs.RunResultState.FAILED:
                with suppress(OSError):  # the run's own message will do
                    return self.jobs.get_run_output(task.run_id).error
        return None

    def _execute(self, statement: str, *, as_arrow: bool = False) -> sql.StatementResponse:
        answer = self.statements.execute_statement(
            statement,
            self.warehouse,
            disposition=sql.Disposition.EXTERNAL_LINKS if as_arrow else sql.Disposition.INLINE,
            format=sql.Format.ARROW_STREAM if as_arrow else sql.Format.JSON_ARRAY,
            wait_timeout="0s",
        )
        number, pauses = str(answer.statement_id), self._pauses()
        try:
            while _is_running(answer):
                next(pauses)
                answer = self.statements.get_statement(number)
        finally:
            if _is_running(answer):
                with suppress(OSError):  # what interrupted it matters more
                    self.statements.cancel_execution(number)
        status = answer.status or sql.StatementStatus()
        if status.state != sql.StatementState.SUCCEEDED:
            words = self.call.shown((status.error and status.error.message) or "it was cancelled")
            raise self.call.failure(f"could not {' '.join(statement.split()[:2])} in {self.place.database}: {words}")
        if answer.manifest and answer.manifest.truncated:
            raise self.call.failure("wrote more than Databricks gives in one result; split the delivery")
        return answer

    def _chunks(self, answer: sql.StatementResponse) -> Iterator[sql.ResultData]:
        """One at a time, since a link expires within minutes."""
        for index in range((answer.manifest and answer.manifest.total_chunk_count) or 0):
            if time.monotonic() > self.deadline:
                raise self.call.lateness()
            is_here = index == 0 and answer.result
            yield is_here or self.statements.get_statement_result_chunk_n(str(answer.statement_id), index)

    def _rows(self, statement: str) -> list[list[str]]:
        return [row for chunk in self._chunks(self._execute(statement)) for row in chunk.data_array or ()]

    def _read(self, name: str) -> Source:
        answer = self._execute(f"select * from {name}", as_arrow=True)
        manifest, frames = answer.manifest or sql.ResultManifest(), self._frames(answer)
        first = next(frames, None)
        if first is None:
            columns = (manifest.schema and manifest.schema.columns) or []
            return self.call.output({str(column.name): _dtype(column) for column in columns}, [])
        return self.call.output(first.schema, chain([first], frames))

    def _frames(self, answer: sql.StatementResponse) -> Iterator[pl.DataFrame]:
        count, expected = 0, answer.manifest and answer.manifest.total_row_count
        for chunk in self._chunks(answer):
            for link in chunk.external_links or ():
                try:
                    frame = pl.read_ipc_stream(_download(link))
                except (OSError, pl.exceptions.PolarsError) as error:
                    kind = type(error).__name__
                    raise self.call.failure(f"could not fetch part of its output table ({kind}); run again") from None
                count += frame.height
                yield frame
        if count != expected:
            raise self.call.failure(f"wrote {expected} rows, but {count} could be fetched; run again")


def _download(link: sql.ExternalLink) -> bytes:
    """The link is to cloud storage: it is a credential itself, and must not be sent ours."""
    with requests.Session() as session:
        session.mount(address := str(link.external_link), HTTPAdapter(max_retries=_STORAGE_RETRIES))
        reply = session.get(address, headers=link.http_headers, timeout=_PATIENCE)
    reply.raise_for_status()
    return reply.content


def _is_running(answer: sql.StatementResponse) -> bool:
    return answer.status is not None and answer.status.state in (sql.StatementState.PENDING, sql.StatementState.RUNNING)


def _dtype(column: sql.ColumnInfo) -> pl.DataType:
    """For a result with no rows, which comes with no Arrow schema."""
    name = column.type_name.name if column.type_name else ""
    if name == "DECIMAL":
        return pl.Decimal(column.type_precision or 38, column.type_scale or 0)
    return pl.Datetime("us") if column.type_text == "TIMESTAMP_NTZ" else _TYPES.get(name, pl.String())
