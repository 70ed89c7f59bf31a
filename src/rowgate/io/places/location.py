"""Where something is read from or written to."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from rowgate.errors import UsageError, suggest
from rowgate.settings import Decoder, Part, setting

# Any place that holds files may hold encrypted ones.
DECRYPTION = ("pgp_key_file", "pgp_passphrase")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_SQLITE_FILE = re.compile(r"(?is)([^?]*\.(?:db|sqlite3?))(\?\w+=.*)?")
_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
_PLAIN = re.compile(r"(?s)(?:([^/?]*)@)?((?:\[[^\]/?@]*\]|[^:/?@]*)(?::[0-9]*)?(?:,[^/?@]*)?)([/?].*)?")
# The password ends at the last @ that is not in the query.
_WITH_PASSWORD = re.compile(r"(?s)([^:/?\[]*:.*?)@([^/?@]*)((?:/[^@]*?)?(?:\?[\w.-]+=.*)?)")
# A question mark that no `name=` follows is a wildcard.
_QUERY = re.compile(r"\?(?=[\w.-]+=)")


@dataclass(frozen=True, repr=False)
class Url:
    """The parts of a URL as people type it, with a password that may hold any character. Nothing is decoded."""

    user: str = ""
    password: str | None = None
    host: str = ""  # with its port
    path: str = ""
    query: str = ""
    is_clear: bool = field(default=True, kw_only=True)  # False where nobody can tell the password from the rest

    @classmethod
    def of(cls, address: str) -> Url:
        text = address.partition("://")[2]
        found = _PLAIN.fullmatch(text)
        if found is None:
            found = _WITH_PASSWORD.fullmatch(text)
            if found is None:
                return cls(is_clear=False)
        elif "@" in _QUERY.split(found[3] or "")[0] and _WITH_PASSWORD.fullmatch(text):
            return cls(is_clear=False)
        user, colon, password = (found[1] or "").partition(":")
        path, *query = _QUERY.split(found[3] or "", maxsplit=1)
        return cls(user, password if colon else None, found[2], path, "".join(query))


@dataclass(frozen=True, repr=False)
class Patience(Part):
    timeout: float = setting("Seconds to wait for any one answer.", 60.0)

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.timeout <= 0:
            yield "timeout", "must be above 0"


@dataclass(frozen=True)
class Location:
    address: str = field(repr=False)  # a path, a URL, or - for standard input or output
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)  # the place's own, such as table
    folder: Path = Path()  # where a relative path starts

    @classmethod
    def of(cls, given: Any, variables: Mapping[str, str], folder: Path = Path()) -> Location:
        """From an address, or from a mapping that holds it under `from` or `to`, with variables filled in."""
        if isinstance(given, Location):
            return given
        if isinstance(given, os.PathLike):
            given = os.fspath(given)
        options = dict(given) if isinstance(given, Mapping) else {"to": given}
        address = options.pop("from", None) or options.pop("to", None)
        if not isinstance(address, str | os.PathLike):
            raise UsageError("a location is a path or a URL, or keys that hold one under `from` or `to`")
        return cls(expand(os.fspath(address), variables), expand(options, variables), folder)._spelt_out()

    def _spelt_out(self) -> Location:
        """A plain path may name a SQLite file or a Delta table's folder."""
        if self.scheme:
            return self
        if found := _SQLITE_FILE.fullmatch(self.address):
            return replace(self, address=f"sqlite:///{quote(found[1])}{found[2] or ''}")
        if os.path.isdir(self.path / "_delta_log"):
            return replace(self, address=f"delta://{quote(self.address)}")
        return self

    @property
    def scheme(self) -> str:
        found = _SCHEME.match(self.address)
        return found[1].lower() if found else "-" if self.address == "-" else ""

    @property
    def shown(self) -> str:
        """Without a password, a query or an API's path, any of which may be a credential."""
        if self.scheme in ("", "-"):
            return self.address
        url = Url.of(self.address)
        if not url.is_clear:
            return f"{self.scheme}://…"
        if self.scheme in ("http", "https"):  # its user may be a token too
            return f"{self.scheme}://{url.host}{'/…' * (url.path not in ('', '/'))}"
        user = f"{url.user}@" if url.user else ""
        return f"{self.scheme}://{user}{url.host}{url.path.partition('?')[0]}"

    @property
    def url(self) -> Url:
        url = Url.of(self.address)
        if not url.is_clear:
            raise UsageError(
                f"{self.shown}: cannot tell the host from the rest; a port is a number, and in a password or"
                " a path, write @ as %40, / as %2F and ? as %3F"
            )
        return url

    def with_query(self) -> Location:
        """With the URL's query among the options. A plus stays a plus, as keys and tokens are full of them."""
        pairs = (pair.partition("=") for pair in self.url.query.split("&") if pair)
        found = {}
        for key, equals, value in pairs:
            if not equals:
                raise UsageError(f"{self.shown}: each option in the query is NAME=VALUE; in a value, write & as %26")
            found[key] = unquote(value)
        return replace(self, options={**found, **self.options})

    def settings[P: Part](self, kind: type[P]) -> P:
        decoder = Decoder()
        found = decoder.part(kind, {key: value for key, value in self.options.items() if key not in DECRYPTION})
        if decoder.mistakes:
            raise UsageError("\n".join(f"{self.shown}: {mistake}" for mistake in decoder.mistakes))
        return found

    def file(self, name: str) -> Path:
        """A local file that an option names."""
        return self.folder / Path(name).expanduser()

    @property
    def path(self) -> Path:
        return self.file(self.address)

    def allow_only(self, *keys: str) -> None:
        refuse_unknown(self.shown, (key for key in self.options if key not in DECRYPTION), keys)


def refuse_unknown(place: str, options: Iterable[str], known: Sequence[str]) -> None:
    for key in options:
        if key not in known:
            raise UsageError(f"{place}: {key} is no option of this place{suggest(str(key), known)}")


def expand(value: Any, variables: Mapping[str, str]) -> Any:
    """Fill in each ${NAME}, from the variables or else the environment. What is filled in is not read again."""

    def filled(found: re.Match[str]) -> str:
        text = variables.get(found[1], os.environ.get(found[1]))
        if text is None:
            raise UsageError(f"{found[0]} is not set; pass --var {found[1]}=VALUE or set it in the environment")
        return str(text)

    if isinstance(value, Mapping):
        return {key: expand(item, variables) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [expand(item, variables) for item in value]
    return _VARIABLE.sub(filled, value) if isinstance(value, str) and "${" in value else value
