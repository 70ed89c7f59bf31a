"""What a database or Delta location says: options from its keys or its URL's query, and the secrets among them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from copy import replace
from typing import Any
from urllib.parse import quote, unquote
lazy import hashlib

import msgspec

from rowgate.errors import DataError, UsageError, suggest
from rowgate.io.places.location import Location

MODES = ("append", "replace", "upsert")
READING = ("table", "query")
WRITING = ("table", "mode", "key")


def split(location: Location) -> tuple[str, dict[str, Any]]:
    """The URL between // and ?, and all options. A key wins over the query."""
    place, _, query = location.address.partition("://")[2].partition("?")
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    if not all(re.fullmatch(r"\w+", key) and equals for key, equals, _ in pairs):
        raise unreadable(location)
    return place, {key: unquote(value) for key, _, value in pairs} | dict(location.options)


def for_reading(written: Location) -> Location:
    """The same place, without the options that say how it is written."""
    only_writing = set(WRITING).difference(READING)
    place, _, query = written.address.partition("?") if written.scheme else (written.address, "", "")
    query = "&".join(pair for pair in query.split("&") if pair.partition("=")[0] not in only_writing)
    options = {key: value for key, value in written.options.items() if key not in only_writing}
    return replace(written, address=f"{place}?{query}" if query else place, options=options)


def unreadable(location: Location) -> UsageError:
    """Quotes nothing, as any part of such a URL may be a piece of a password."""
    return UsageError(
        f"the {location.scheme} URL cannot be read; options go after ? as name=value&name=value, "
        "and in a password or a value ? is written %3F, & is %26, % is %25 and @ is %40"
    )


def table_or_query(name: str, options: Mapping[str, Any]) -> tuple[str, str]:
    table, query = (str(options.get(key) or "") for key in READING)
    if bool(table) == bool(query):
        raise UsageError(f"{name}: say what to read with either `table` or `query`, as in ?table=bills")
    return table, query.rstrip("; \t\r\n")


def refuse_repeated_columns(name: str, columns: Iterable[str]) -> None:
    if repeated := [column for column, times in Counter(columns).items() if times > 1]:
        raise DataError(f"{name}: several columns are called {repeated[0]}; give each its own name with AS")


def table_to_write(name: str, options: Mapping[str, Any]) -> str:
    if not options.get("table"):
        raise UsageError(f"{name}: say where the rows go with `table`, as in ?table=bills")
    return str(options["table"])


def table_url(database: str, table: str) -> str:
    return f"""{database}?table={quote(table, safe='"')}"""


def query_url(database: str, query: str) -> str:
    """A query may hold anything, so it goes by its fingerprint."""
    return f"{database}?query={hashlib.sha256(query.encode()).hexdigest()[:8]}"


class Change(msgspec.Struct, frozen=True):
    """How rows join those that a table has."""

    mode: str
    key: tuple[str, ...]

    @classmethod
    def of(cls, name: str, options: Mapping[str, Any]) -> Change:
        mode, given = str(options.get("mode", "append")), options.get("key") or ()
        key = tuple(map(str, given if isinstance(given, list | tuple) else str(given).split(",")))
        if mode not in MODES:
            raise UsageError(f"{name}: {mode} is no mode{suggest(mode, MODES)}")
        if mode == "upsert" and not key:
            raise UsageError(f"{name}: an upsert needs `key`, the columns that tell which row to update")
        if key and mode != "upsert":
            raise UsageError(f"{name}: `key` is for an upsert; add mode=upsert, or leave the key out")
        return cls(mode, key)


def quoted(name: str) -> str:
    """A name in SQL, whatever it holds."""
    return '"' + name.replace('"', '""') + '"'


def without_secrets(message: str, options: Mapping[str, Any]) -> str:
    """A driver's message on one line."""
    secrets = [str(value) for key, value in options.items() if re.search("(?i)pass|secret|token|key|sas", key)]
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = message.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return " ".join(message.split())
