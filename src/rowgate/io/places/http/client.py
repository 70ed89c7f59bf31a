"""Sends one request until the API has taken or refused it. No redirect is followed, and no proxy is used."""

import datetime as dt
import random
import re
import selectors
import ssl
import threading
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPException, IncompleteRead, responses

import msgspec

from rowgate.errors import SurroundingsError
from rowgate.io.places.http.endpoint import Endpoint

_ROW_AT_FAULT = (400, 409, 412, 413, 422)
_CURES = {
    207: "it may have taken only some of the rows, and which cannot be told; use an address that takes all or none",
    401: "check the credentials",
    403: "check the credentials and their rights",
    404: "check the address",
    405: "check the address and the option method",
}
_LONGEST_WAIT = 300
_LONGEST_ANSWER = 1 << 16
_LONGEST_SUCCESS = 1 << 26  # it may have an entry for each row


class Answer(msgspec.Struct, frozen=True):
    status: int
    text: str = ""
    wait: float | None = None  # what Retry-After asks for

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def title(self) -> str:
        return f"{self.status} {responses.get(self.status, '')}".rstrip()


class Stopped(Exception):
    """Another request has ended the delivery."""


class Unauthorized(SurroundingsError):
    """The API no longer accepts the credentials."""


class Client:
    """Each thread keeps one connection alive. When the API asks one of them to wait, all do."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._options, self._trust = endpoint, endpoint.options, endpoint.trust()
        self._connections: dict[int, HTTPConnection] = {}
        self._quiet_until = 0.0
        self.stop = threading.Event()

    def send(self, body: bytes, key: str) -> Answer:
        """A success, or a refusal if the rows are at fault. Raises `SurroundingsError` if anything else is."""
        is_in_doubt = False  # an earlier try may have arrived
        for attempt in range(self._options.retries + 1):
            self._pause(min(self._options.backoff * 2 ** min(attempt - 1, 16), 30) if attempt else 0)
            try:
                answer = self._ask(body, key)
            except ssl.SSLCertVerificationError as error:
                cure = "if it comes from your own authority, name that in the option ca_file"
                raise self._failure(f"its certificate is not trusted ({error.verify_message}); {cure}") from None
            except (OSError, HTTPException) as error:
                problem, is_in_doubt = self._cause(error), True
                continue
            status, problem = answer.status, f"it answered {answer.title}"
            if answer.is_success and status not in _CURES:
                return answer
            # A conflict may be with our own earlier try, which is still being worked on.
            is_busy = status == 409 and (is_in_doubt or answer.wait is not None)
            if status in _ROW_AT_FAULT and not is_busy:
                return answer
            if not (is_busy or status in (408, 425, 429) or (status >= 500 and status != 501)):
                cure = "redirects are not followed, so give the final address" if status // 100 == 3 else ""
                cure = cure or _CURES.get(status, "check the address and the options")
                raise self._failure(f"{problem}; {cure}", Unauthorized if status == 401 else SurroundingsError)
            if (wait := answer.wait or 0) > _LONGEST_WAIT:
                raise self._failure(f"{problem}, and asks for a wait of {wait:.0f} s")
            self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
            is_in_doubt |= status in (502, 504)
        raise self._failure(f"{problem}, at the last of {attempt + 1} tries" if attempt else problem)

    def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds * random.uniform(0.5, 1)
        while not self.stop.is_set():
            left = max(until, self._quiet_until) - time.monotonic()
            if left <= 0:
                return
            self.stop.wait(left)
        raise Stopped

    def _ask(self, body: bytes, key: str) -> Answer:
        endpoint, thread = self._endpoint, threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = endpoint.connection(self._trust)
        connection = self._connections[thread]
        _close_if_dropped(connection)
        try:
            with suppress(BrokenPipeError, ConnectionResetError):  # an API may answer 413 before it has read all
                headers = {**endpoint.headers, "Idempotency-Key": key}
                connection.request(self._options.method, endpoint.target, body, headers)
            response = connection.getresponse()
            is_report = response.status < 300 and not self._options.trust_status
            said = response.read(_LONGEST_SUCCESS if is_report else _LONGEST_ANSWER)
            if is_report and len(said) == _LONGEST_SUCCESS:
                raise self._failure("its answer is too long to be read for failures; make batch smaller")
            if is_report and response.length:  # given a size, read() is silent about an answer that was cut short
                raise IncompleteRead(b"")
        except OSError, HTTPException:
            connection.close()
            raise
        if not response.isclosed():
            connection.close()
        return Answer(response.status, said.decode("utf-8-sig", "replace"), _seconds(response.getheader("Retry-After")))

    def _cause(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"no answer in {self._options.timeout:g} s (the option timeout)"
        if isinstance(error, HTTPException | ConnectionResetError):
            return "the connection was cut"
        return f"cannot connect: {getattr(error, 'strerror', None) or type(error).__name__}"

    def _failure(self, problem: str, kind: type[SurroundingsError] = SurroundingsError) -> SurroundingsError:
        return kind(f"{self._endpoint.name}: {problem}")

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()


def _close_if_dropped(connection: HTTPConnection) -> None:
    """An idle connection has something to read only if the server has hung up."""
    if connection.sock:
        with selectors.DefaultSelector() as selector:
            selector.register(connection.sock, selectors.EVENT_READ)
            if selector.select(0):
                connection.close()


def _seconds(retry_after: str | None) -> float | None:
    if retry_after and re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after.strip()):
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after or "")
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or dt.UTC) - dt.datetime.now(dt.UTC)).total_seconds()
