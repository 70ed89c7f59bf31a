"""The `webhook` action. Whoever has the URL can post, so no part of it is ever shown."""

import html
import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from copy import replace
from dataclasses import MISSING, dataclass
from itertools import accumulate
from typing import Any, Literal
from urllib.parse import urlsplit
lazy import http.client
lazy import ssl
lazy from urllib import error, request

from rowgate.errors import SurroundingsError, UsageError
from rowgate.flows.result import FlowResult
from rowgate.io.places.location import expand
from rowgate.settings import Part, setting

Format = Literal["json", "slack", "teams"]

_SECONDS = 30
# Teams refuses a message over 28 KB, and may count two bytes a character. Slack cuts one at 40,000 characters.
_MOST_BYTES = 12_000
_HOSTS: dict[str, Format] = {
    ".hooks.slack.com": "slack",
    ".webhook.office.com": "teams",
    ".logic.azure.com": "teams",
    ".api.powerplatform.com": "teams",
}
_URL = "url must start with https:// or http://, and hold no space, user or password; put a token under headers"


@dataclass(frozen=True, repr=False)
class Webhook(Part):
    shorthand = "url"
    url: str = setting("Where it is posted; best a ${VARIABLE}, since it is a credential.", MISSING)
    format: Format | None = setting("json, slack or teams; by default told from the host, and else json.")
    text: str | None = setting("By default the flow's name, status and counts.")
    headers: Mapping[str, str] = setting("More HTTP headers, such as Authorization.", {})

    lack = None

    @property
    def texts(self) -> list[str]:
        return [self.text or ""]

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if "${" not in self.url and not _is_url(self.url):
            yield "url", _URL

    def resolved(self, variables: Mapping[str, str]) -> Webhook:
        """With variables filled in. Raises `UsageError`."""
        hook = replace(self, url=expand(self.url, variables), headers=expand(self.headers, variables))
        if not _is_url(hook.url):
            raise UsageError(_URL)
        for name, value in hook.headers.items():
            if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and value.isascii() and value.isprintable()):
                raise UsageError(f"the header {name!r} must be one line of ASCII, under a name without spaces")
        return hook

    def send(self, outcome: FlowResult, fill: Callable[[str], str]) -> str:
        """Says what was done, or raises `SurroundingsError`."""
        host = f".{urlsplit(self.url).hostname}"
        form = self.format or next((form for end, form in _HOSTS.items() if host.endswith(end)), "json")
        text = fill(self.text) if self.text else outcome.headline
        payload = _plain(text, outcome) if form == "json" else _CHATS[form](_fitted([text, *outcome.summary()]))
        body = json.dumps(payload).encode()
        post = request.Request(
            self.url, body, {"Content-Type": "application/json", "User-Agent": "rowgate", **self.headers}
        )
        status, said = _answer_to(post)
        # Teams's connectors answer 200, and name the real status in the text.
        if form == "teams" and (failure := re.search(r"returned HTTP error ([0-9]{3})", said)):
            status = int(failure[1])
        if status not in range(200, 300):
            cause = f" ({said})" if form == "slack" and re.fullmatch(r"[a-z_]{1,50}", said) else ""
            cure = "redirects are not followed, so give the final URL" if status < 400 else "check its URL and format"
            raise SurroundingsError(f"it answered HTTP {status}{cause}; {'post less often' if status == 429 else cure}")
        return "sent"


def _answer_to(post: request.Request, repeats: int = 2) -> tuple[int, str]:
    """Its status, and how its text starts. Only 429 is repeated, since any other post may have been shown."""
    # No handler for redirects, which would carry the headers to a host that nobody named.
    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)
    try:
        with opener.open(post, timeout=_SECONDS) as answer:
            status, said, pause = answer.status, answer.read(1000), answer.headers.get("Retry-After", "1")
    except (OSError, UnicodeError, http.client.HTTPException) as failure:
        cause = failure.reason if isinstance(failure, error.URLError) else failure
        if isinstance(cause, ssl.SSLError):  # its words name the host
            raise SurroundingsError("its TLS cannot be trusted; name its authority in SSL_CERT_FILE") from None
        raise SurroundingsError(getattr(cause, "strerror", None) or "it gave no answer") from None
    if status == 429 and repeats and re.fullmatch(r"[0-9]{1,2}", pause):
        time.sleep(int(pause))
        return _answer_to(post, repeats - 1)
    return status, said.decode(errors="replace")


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        is_plain = re.fullmatch(r"[!-~]+", text) and "@" not in url.netloc and url.port != 0
    except ValueError:
        return False
    return bool(is_plain and url.scheme in ("http", "https") and url.hostname)


def _plain(text: str, outcome: FlowResult) -> dict[str, Any]:
    """Counts only: examples and reasons hold the rows' values."""
    whole = outcome.to_dict()
    inputs = {
        name: {key: result[key] for key in ("status", "errors", "warnings", "rows", "outputs")}
        | {"checks": [{key: check[key] for key in ("id", "level", "checked", "failed")} for check in result["checks"]]}
        for name, result in whole["inputs"].items()
    }
    del whole["actions"]
    return {"text": text, **whole, "inputs": inputs}


def _fitted(lines: list[str]) -> list[str]:
    """Lines are left out from the end, but for the last, which names the run."""
    *kept, last = (line if len(line) <= 500 else f"{line[:500]}…" for line in lines)
    sizes = accumulate(len(json.dumps(line)) + 100 for line in kept)  # with what a card wraps each line in
    count = sum(size < _MOST_BYTES - len(json.dumps(last)) for size in sizes)
    return [*kept[:count], *([f"… and {len(kept) - count:,} more"] if count < len(kept) else []), last]


def _slack(lines: list[str]) -> dict[str, Any]:
    """Escaped as Slack asks, so that no text can mention a channel or hide a link."""
    return {"text": html.escape("\n".join(lines), quote=False), "mrkdwn": False}


def _teams(lines: list[str]) -> dict[str, Any]:
    """An Adaptive Card of text runs, which unlike text blocks are not read as Markdown."""
    runs = [{"text": lines[0], "weight": "Bolder"}, *({"text": line} for line in lines[1:])]
    body = [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", **run}]} for run in runs]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": body}
    return {
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    }


_CHATS = {"slack": _slack, "teams": _teams}
