"""The `email` action."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import replace
from dataclasses import MISSING, dataclass
from urllib.parse import unquote, urlsplit
lazy import smtplib
lazy import ssl
lazy from email.message import EmailMessage
lazy from email.utils import formatdate, make_msgid
lazy from ipaddress import ip_address

from rowgate.errors import SurroundingsError, UsageError
from rowgate.flows.result import FlowResult
from rowgate.io.places.location import expand
from rowgate.settings import Part, setting

_SECONDS = 30
_TOO_LARGE = 552
_ADDRESS = re.compile(r"""[^\s<>@,;:"()\[\]\\]+@[^\s<>@,;:"()\[\]\\]+""")
_NAMED_ADDRESS = re.compile(rf"""{_ADDRESS.pattern}|([^<>@,;:"]*|"[^"]*" *)<{_ADDRESS.pattern}>""")
_SERVER = "server is smtp://HOST:PORT or smtps://HOST:PORT"


@dataclass(frozen=True, repr=False)  # it may hold a password
class Email(Part):
    shorthand = "to"
    to: Sequence[str] = setting("An address or a list of them.", MISSING)
    from_: str | None = setting("The sender; by default ROWGATE_SMTP_FROM, or else the first recipient.")
    subject: str | None = setting("By default the flow's name, status and counts.")
    text: str | None = setting("Stands above the summary.")
    attach: bool | None = setting("Whether the report is attached; by default it is, where its values stay safe.")
    server: str | None = setting("smtp://HOST:PORT or smtps://HOST:PORT; by default ROWGATE_SMTP_URL.")
    user: str | None = setting("To log in with, unless the server's URL holds it.")
    password: str | None = setting("To log in with, unless the server's URL holds it.")
    starttls: bool = setting("With false, a mail that needs no login is sent unencrypted.", True)

    @property
    def texts(self) -> list[str]:
        return [self.subject or "", self.text or ""]

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if not self.to:
            yield "to", "needs at least one address"
        for key, addresses in (("to", self.to), ("from", [self.from_] if self.from_ else [])):
            for address in addresses:
                if "${" not in address and not all(map(_is_address, _split(address))):
                    yield key, f"{address!r} is not an address such as data@example.com"
        if self.server is not None and "${" not in self.server and not _is_server(self.server):
            yield "server", _SERVER

    def resolved(self, variables: Mapping[str, str]) -> Email:
        """With variables and defaults filled in. Raises `UsageError`."""
        email = replace(
            self,
            to=[address for given in self.to for address in _split(expand(given, variables))],
            from_=expand(self.from_, variables) or os.environ.get("ROWGATE_SMTP_FROM") or None,
            server=expand(self.server, variables) or os.environ.get("ROWGATE_SMTP_URL") or None,
            user=expand(self.user, variables),
            password=expand(self.password, variables),
        )
        if not all(map(_is_address, [*email.to, email.from_ or email.to[0]])):
            raise UsageError("to and from must be addresses such as data@example.com; look at their variables")
        if email.server and not _is_server(email.server):
            raise UsageError(_SERVER)
        return email

    @property
    def lack(self) -> str | None:
        return None if self.server else "there is no mail server; set server, or ROWGATE_SMTP_URL, to smtp://HOST:PORT"

    def send(self, outcome: FlowResult, fill: Callable[[str], str]) -> str:
        """Says what was done, or raises `SurroundingsError`."""
        url = urlsplit(self.server or "")
        host, context = url.hostname or "", ssl.create_default_context()
        user, password = self.user or unquote(url.username or ""), self.password or unquote(url.password or "")
        try:
            with (
                smtplib.SMTP_SSL(host, url.port or 465, timeout=_SECONDS, context=context)
                if url.scheme == "smtps"
                else smtplib.SMTP(host, url.port or (587 if user else 25), timeout=_SECONDS)
            ) as smtp:
                smtp.ehlo_or_helo_if_needed()
                if url.scheme == "smtp" and self.starttls and smtp.has_extn("starttls"):
                    smtp.starttls(context=context)
                if user and not isinstance(smtp.sock, ssl.SSLSocket):
                    raise SurroundingsError(f"the connection to {host} is not encrypted, so the login was not sent")
                if user:
                    smtp.login(user, password)
                refused, remark = self._hand_over(smtp, outcome, fill)
        except smtplib.SMTPAuthenticationError:
            raise SurroundingsError(f"{host} refused the login; check the user and the password") from None
        except smtplib.SMTPRecipientsRefused as error:
            raise SurroundingsError(f"{host} refused the recipients {', '.join(error.recipients)}") from None
        except smtplib.SMTPResponseException as error:  # its words may repeat what it was sent
            raise SurroundingsError(f"{host} refused the mail with code {error.smtp_code}") from None
        except ssl.SSLCertVerificationError as error:
            cure = "name its authority's file in SSL_CERT_FILE"
            raise SurroundingsError(f"{host} cannot be trusted: {error.verify_message}; {cure}") from None
        except UnicodeError:
            raise SurroundingsError("the server's name, the user or the password holds a letter beyond ASCII") from None
        except OSError as error:
            raise SurroundingsError(f"{host}: {error.strerror or error}") from None
        if refused:
            raise SurroundingsError(f"{host} refused the recipients {', '.join(refused)}; the others have the mail")
        return f"sent to {', '.join(self.to)}{remark}"

    def _hand_over(
        self, smtp: smtplib.SMTP, outcome: FlowResult, fill: Callable[[str], str]
    ) -> tuple[Collection[str], str]:
        """The recipients that were refused, and why the report was left out if it was."""
        assert smtp.sock is not None
        is_private = isinstance(smtp.sock, ssl.SSLSocket) or ip_address(smtp.sock.getpeername()[0]).is_loopback
        if self.attach is False or (self.attach is None and outcome.was_encrypted):
            return smtp.send_message(self._message(outcome, fill)), ""
        cause = "the connection is not encrypted; attach: true sends it all the same"
        if self.attach or is_private:
            message = self._message(outcome, fill)
            message.add_attachment(outcome.to_html(), subtype="html", filename="report.html", cte="base64")
            try:
                return smtp.send_message(message), ""
            except smtplib.SMTPResponseException as error:
                if error.smtp_code != _TOO_LARGE:
                    raise
            cause = "it is too large for the server"
        return smtp.send_message(self._message(outcome, fill)), f" without the report, as {cause}"

    def _message(self, outcome: FlowResult, fill: Callable[[str], str]) -> EmailMessage:
        message = EmailMessage()
        message["From"], message["To"] = self.from_ or self.to[0], ", ".join(self.to)
        # The library would decode an encoded word in the subject, line breaks and all.
        subject = fill(self.subject) if self.subject else outcome.headline
        message["Subject"] = " ".join(subject.split()).replace("=?", "= ?")
        message["Date"], message["Message-ID"] = formatdate(usegmt=True), make_msgid(domain="rowgate.invalid")
        message["Auto-Submitted"] = "auto-generated"
        paragraphs = [fill(self.text or ""), outcome.headline, *outcome.summary()]
        message.set_content("\n\n".join(filter(None, paragraphs)), cte="quoted-printable")
        return message


def _split(addresses: str) -> list[str]:
    return [part.strip(" ") for part in re.findall(r'(?:"[^"]*"|[^,;])+', addresses)] or [""]


def _is_address(text: str) -> bool:
    return text.isprintable() and "=?" not in text and _NAMED_ADDRESS.fullmatch(text) is not None


def _is_server(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("smtp", "smtps") and bool(url.hostname) and url.port != 0 and url.path in ("", "/")
    except ValueError:
        return False
