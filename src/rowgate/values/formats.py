"""The named formats that a text column can be held to."""

from collections.abc import Callable
from string import ascii_uppercase

import msgspec
import polars as pl

from rowgate.values.codes import COUNTRIES, CURRENCIES, IBAN_LENGTHS
from rowgate.values.stages import IT, given, matching


class Format(msgspec.Struct, frozen=True):
    expected: str
    passes: Callable[[pl.Expr], pl.Expr]


def _shaped(pattern: str) -> Callable[[pl.Expr], pl.Expr]:
    return lambda text: text.str.contains(f"^(?:{pattern})$")


_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"(?:{_OCTET}\.){{3}}{_OCTET}"
_HEX = "[0-9A-Fa-f]"


def _ipv6() -> str:
    """Eight groups, of which the last two may be an IPv4 address, and :: may stand for one or more."""
    group = f"{_HEX}{{1,4}}"
    last_two = f"(?:{group}:{group}|{_IPV4})"
    ways = [f"(?:{group}:){{6}}{last_two}"]
    for after in range(8):
        head = f"(?:(?:{group}:){{0,{6 - after}}}{group})?" if after < 7 else ""
        tail = f"(?:{group}:){{{after - 2}}}{last_two}" if after > 1 else group * after
        ways.append(f"{head}::{tail}")
    return "|".join(ways)


# Letters of any script may stand in names and addresses. Spaces, invisible marks and punctuation may not.
_WIDE = r"[\p{L}\p{M}\p{N}--\p{ASCII}]"
_LABEL = f"[A-Za-z0-9{_WIDE}]+(?:-+[A-Za-z0-9{_WIDE}]+)*"
_TOP_LABEL = f"(?:[A-Za-z{_WIDE}]{{2,}}|[Xx][Nn]--{_LABEL})"
_ATOM = rf"[A-Za-z0-9!#$%\&'*+/=?^_`{{|}}\~\-{_WIDE}]+"
_EMAIL = rf"{_ATOM}(?:\.{_ATOM})*@(?:{_LABEL}\.)+{_TOP_LABEL}"
_URL_TEXT = rf"(?:[^\s\p{{Cc}}<>\x22\\%]|%{_HEX}{{2}})"
_PORT = "(?:[0-9]{1,4}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"
_HOST = rf"{_IPV4}|\[(?:{_ipv6()})\]|(?:{_LABEL}(?:_{_LABEL})*\.)*[A-Za-z{_WIDE}](?:[-_]*{_LABEL})?\.?"
_URL = rf"[A-Za-z][A-Za-z0-9+.\-]*://(?:[^\s\p{{Cc}}/?#@\\]+@)?(?:{_HOST})(?::{_PORT})?(?:[/?#]{_URL_TEXT}*)?"


def _email(text: pl.Expr) -> pl.Expr:
    # Only a long address can have a part that is too long.
    long = pl.when(text.str.len_bytes() > 64).then(text)
    oversized = long.str.contains("^[^@]{65}|@(?:.*\\.)?[^.]{64}").fill_null(False)
    return _shaped(_EMAIL)(text) & (text.str.len_bytes() <= 254) & ~oversized


def _phone(text: pl.Expr) -> pl.Expr:
    spelt = _shaped(r"(?:\+[1-9]|\(\+[1-9][0-9]{0,2}\)|[0-9]|\([0-9]+\))(?:[ .\-/]?(?:[0-9]|\([0-9]+\)))*")(text)
    return spelt & _shaped("[^0-9]*(?:[0-9][^0-9]*){7,15}")(text)


def _verdict(text: pl.Expr, holds: pl.Expr) -> pl.Expr:
    """False, not null, for text that never reached the test."""
    return pl.when(text.is_not_null()).then(holds.fill_null(False))


def _iban(text: pl.Expr) -> pl.Expr:
    grouped = "(?: [A-Z0-9]{4})+(?: [A-Z0-9]{1,3})?"
    compact = matching(text, f"[A-Z]{{2}}(?:0[2-9]|[1-8][0-9]|9[0-8])(?:[A-Z0-9]+|{grouped})").str.replace_all(" ", "")
    length = IT.str.head(2).replace_strict(IBAN_LENGTHS, default=None, return_dtype=pl.UInt32)
    moved = given(compact, pl.when(IT.str.len_bytes() == length).then(IT.str.slice(4) + IT.str.head(4)))
    digits = moved.str.replace_many(list(ascii_uppercase), [str(value) for value in range(10, 36)]).str.zfill(72)
    pieces = (IT.str.slice(at, 18).cast(pl.Int64) % 97 * pow(10, 54 - at, 97) for at in range(0, 72, 18))
    return _verdict(text, given(digits, pl.sum_horizontal(pieces, ignore_nulls=False) % 97 == 1))


def _card(text: pl.Expr) -> pl.Expr:
    digits = matching(text, "[0-9](?:[ -]?[0-9]){11,18}").str.replace_all("[ -]", "").cast(pl.UInt64)
    terms = []
    for place in range(19):
        digit = IT // 10**place % 10
        terms.append(digit * 2 - digit // 5 * 9 if place % 2 else digit)
    return _verdict(text, given(digits, (pl.sum_horizontal(terms) % 10 == 0) & (IT > 0)))


FORMATS = {
    "email": Format("an email address", _email),
    "url": Format("a URL with a scheme and a host", _shaped(_URL)),
    "uuid": Format("a UUID", _shaped(f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}")),
    "ipv4": Format("an IPv4 address", _shaped(_IPV4)),
    "ipv6": Format("an IPv6 address", _shaped(_ipv6())),
    "phone": Format("a phone number", _phone),
    "iban": Format("an IBAN", _iban),
    "card": Format("a payment card number", _card),
    "country": Format("a two-letter country code (ISO 3166)", lambda text: text.is_in(COUNTRIES)),
    "currency": Format("a three-letter currency code (ISO 4217)", lambda text: text.is_in(CURRENCIES)),
}
