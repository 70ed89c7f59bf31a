"""What an API's location says: its address, its headers and its options."""

import base64
import re
import ssl
from collections.abc import Iterator, Mapping
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection, HTTPSConnection
from typing import Any, Literal
from urllib.parse import quote, unquote

from rowgate.errors import SurroundingsError, UsageError
from rowgate.io.places.http.credentials import fingerprint, is_credential, is_incidental, secrets_in, spellings
from rowgate.io.places.location import Location, Patience
from rowgate.settings import Bare, Json, setting

_OWN = "rowgate."  # marks the parameters of a query that are options, and not the API's
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_MANAGED_HEADERS = ("content-length", "transfer-encoding", "idempotency-key", "accept-encoding")


@dataclass(frozen=True, repr=False)
class Options(Patience):
    method: Literal["POST", "PUT", "PATCH"] = setting("The request's method.", "POST")
    headers: Any = setting("Names with values, sent with each request.")
    body: Json = setting("The shape of one row.")
    batch: int | None = setting("Rows per request, sent as an array.")
    batch_key: str | None = setting("The key, or dotted path of keys, that holds that array.")
    concurrency: int = setting("Requests under way at once; with more than one, rows may overtake each other.", 1)
    retries: int = setting("How often a request that failed is repeated.", 5)
    backoff: float = setting("Seconds before the first repeat; each later one waits twice as long.", 0.5)
    ca_file: str | None = setting("Certificates to trust instead of the system's.")
    trust_status: bool = setting("With true, a 2xx answer means delivered, whatever its body says.", False)
    same_account: bool = setting("With true, other credentials are taken for those of the same account.", False)

    def mistakes(self) -> Iterator[tuple[str, str]]:
        yield from super().mistakes()
        for key, least in (("batch", 1), ("concurrency", 1), ("retries", 0), ("backoff", 0)):
            if getattr(self, key) is not None and getattr(self, key) < least:
                yield key, f"must be at least {least}"
        if self.batch_key and not self.batch:
            yield "batch_key", "needs batch, the number of rows in a request"
        if not isinstance(self.headers or {}, Mapping):
            yield "headers", "expected names with values"
            return
        for name, value in (self.headers or {}).items():
            if not _HEADER_NAME.fullmatch(str(name)):
                yield "headers", "a name may hold only letters, digits and hyphens"
            elif str(name).lower() in _MANAGED_HEADERS:
                yield "headers", f"{name} is set for each request, and cannot be given"
            elif not isinstance(value, str | int) or not re.fullmatch(r"[\t -~]*", str(value).strip()):
                yield "headers", f"{name} must be one line of ASCII text"


class Endpoint:
    def __init__(self, location: Location) -> None:
        url, self.name = location.url, location.shown
        path, mark, query = f"{url.path}{'?' * bool(url.query)}{url.query}".partition("#")[0].partition("?")
        theirs = [pair for pair in query.split("&") if pair and not pair.startswith(_OWN)]
        options = {**_own_options(query, self.name), **location.options}
        if isinstance(options.get("method"), str):
            options["method"] = options["method"].upper()
        self.options = replace(location, options=options).settings(Options)
        self.target = quote(f"{path or '/'}{mark * bool(theirs)}{'&'.join(theirs)}", safe="%/?&=+:@,;!$'()*[]~")
        host = re.fullmatch(r"(?:\[[0-9A-Fa-f:.]+\]|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?)(?::([0-9]{1,5}))?", url.host)
        if not host or int(host[1] or 0) > 65535:
            raise UsageError(f"{self.name}: expected https://HOST/PATH, or HOST:PORT")
        self._host, self._is_secure = url.host, location.scheme == "https"
        self._ca_file = location.file(self.options.ca_file) if self.options.ca_file else None

        given = {str(name).title(): str(value).strip() for name, value in (self.options.headers or {}).items()}
        if url.user or url.password:
            login = f"{unquote(url.user)}:{unquote(url.password or '')}"
            given.setdefault("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
        self.headers = {"Content-Type": "application/json", "User-Agent": "rowgate", **given}
        parameters = [(name, unquote(value)) for name, _, value in (pair.partition("=") for pair in theirs)]
        named = [*parameters, *given.items()]
        self.credentials = [(name, value) for name, value in named if is_credential(name)]
        choosing = [*parameters, *((name, value) for name, value in given.items() if not is_incidental(name))]
        self._choosing = [pair for pair in choosing if pair not in self.credentials]
        # A user without a password is a token.
        self._choosing += [("/", path or "/"), ("@", unquote(url.user) if url.password else "")]
        secrets = [unquote(url.password or url.user), *secrets_in(named)]
        secrets += [part for part in unquote(path).split("/") if len(part) >= 8 and not re.fullmatch("[a-z_-]+", part)]
        self._secrets = {spelling for secret in secrets if secret for spelling in spellings(secret)}

    @cached_property
    def identity(self) -> str:
        """All that may choose a table or a tenant counts. Credentials get renewed, so they do not."""
        name = self.name.lower()
        return f"{name}#{fingerprint(self._choosing, name)}"

    def masked(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    def trust(self) -> ssl.SSLContext | None:
        try:
            return ssl.create_default_context(cafile=self._ca_file) if self._is_secure else None
        except OSError as error:
            raise SurroundingsError(f"cannot read the certificates in {self._ca_file}: {error.strerror}") from None

    def connection(self, trust: ssl.SSLContext | None) -> HTTPConnection:
        if trust:
            return HTTPSConnection(self._host, timeout=self.options.timeout, context=trust)
        return HTTPConnection(self._host, timeout=self.options.timeout)


def _own_options(query: str, place: str) -> dict[str, Any]:
    """rowgate.body.customer.id=x is body: {customer: {id: x}}."""
    found: dict[str, Any] = {}
    for pair in query.split("&"):
        name, _, value = pair.partition("=")
        if name.startswith(_OWN):
            *outer, last = map(unquote, name.removeprefix(_OWN).split("."))
            level = found
            for key in outer:
                level = level.setdefault(key, {})
                if not isinstance(level, dict):
                    raise UsageError(f"{place}: {key} is given both a value and keys")
            level[last] = Bare(unquote(value))
    return found
