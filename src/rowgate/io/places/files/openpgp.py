"""Decrypts with the gpg program. It gives plaintext before it has verified any, so only its verdict releases that."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

import msgspec

from rowgate.errors import DataError, RowgateError, SurroundingsError, UsageError
from rowgate.io.block import File
from rowgate.io.places.files.nameless import Nameless
from rowgate.io.places.location import Location

# The user's gpg.conf could switch the integrity check off, or write the plaintext to a file. Without dirmngr, no
# key server can be asked.
_GPG = ["gpg", "--no-options", "--batch", "--no-tty", "--disable-dirmngr", "--no-auto-key-retrieve"]
_GPG += ["--no-symkey-cache", "--pinentry-mode", "loopback"]
# Waits for the end of its input, which comes however this process ends.
_REMOVE_KEYRING = 'read -r _; gpgconf --homedir "$1" --kill gpg-agent; rm -rf -- "$1"'
_PASSPHRASE_CODES = (11, 177)  # libgpg-error's for a bad one, and for none
_HAS_SECRET = 16  # among IMPORT_OK's flags
_LONGEST_PASSPHRASE = 4096  # what a pipe is sure to hold


class _Verdict(msgspec.Struct, frozen=True):
    code: int
    lines: list[list[str]]  # gpg's status lines, as words

    def said(self, keyword: str) -> list[list[str]]:
        return [words[1:] for words in self.lines if words[0] == keyword]

    @property
    def is_sound(self) -> bool:
        """One message, which was wholly inside the encryption, or else bears a good signature."""
        steps = [words[0] for words in self.lines if words[0] in ("BEGIN_DECRYPTION", "PLAINTEXT", "DECRYPTION_OKAY")]
        is_sealed = steps == ["BEGIN_DECRYPTION", "PLAINTEXT", "DECRYPTION_OKAY"] and bool(self.said("GOODMDC"))
        return self.code == 0 and (is_sealed or (steps == ["PLAINTEXT"] and bool(self.said("GOODSIG"))))

    @property
    def blames_passphrase(self) -> bool:
        codes = [words[1].partition("_")[0] for words in self.said("ERROR") if len(words) > 1]
        return any(code.isdigit() and int(code) & 0xFFFF in _PASSPHRASE_CODES for code in codes) or bool(
            self.said("NEED_PASSPHRASE_SYM") and not self.said("PLAINTEXT")
        )


def decrypt(file: File, location: Location, stack: ExitStack) -> Nameless:
    if shutil.which("gpg") is None:
        raise UsageError(f"{file.name} is encrypted, which needs the gpg program; install GnuPG")
    key_file = location.options.get("pgp_key_file") or os.environ.get("ROWGATE_PGP_KEY_FILE")
    passphrase = str(location.options.get("pgp_passphrase") or os.environ.get("ROWGATE_PGP_PASSPHRASE", ""))
    plain = Nameless(stack)
    with _keyring(location.file(str(key_file)) if key_file else None, passphrase) as keyring:
        verdict = _run([*keyring, "--decrypt"], passphrase, file.open(), plain.file)
        if verdict.said("DECRYPTION_OKAY") and verdict.code and not verdict.said("BADSIG"):
            # An unknown signer or an expired signature makes gpg fail, which would hide any other failure.
            verdict = _run([*keyring, "--skip-verify", "--decrypt"], passphrase, file.open(), plain.file)
    if not verdict.is_sound:
        plain.file.truncate(0)
        raise _refusal(file.name, verdict)
    return plain


def _refusal(name: str, verdict: _Verdict) -> RowgateError:
    if verdict.said("BADSIG"):
        return DataError(f"{name} does not match its signature, so it was altered; ask for the delivery again")
    if verdict.blames_passphrase:
        return SurroundingsError(
            f"{name}: the passphrase is missing or wrong; set ROWGATE_PGP_PASSPHRASE, or the option pgp_passphrase"
        )
    missing = [words[0] for words in verdict.said("NO_SECKEY")]
    if missing and len(missing) == len(verdict.said("ENC_TO")) and not verdict.said("ERROR"):
        return SurroundingsError(
            f"{name} is encrypted for the key {' or '.join(missing)}, whose secret half is not here;"
            " import it into gpg, or name its file in ROWGATE_PGP_KEY_FILE or the option pgp_key_file"
        )
    if verdict.said("PLAINTEXT") and not verdict.said("BEGIN_DECRYPTION") and not verdict.said("ENC_TO"):
        return DataError(f"{name} is neither encrypted nor signed by a key that is known here; ask for it again")
    return DataError(f"{name} is cut short, altered or not an OpenPGP message at all; ask for the delivery again")


@contextmanager
def _keyring(key_file: Path | None, passphrase: str) -> Iterator[list[str]]:
    """gpg's options for the user's own keyring, or for one that holds this key while it is needed."""
    if key_file is None:
        yield []
        return
    with key_file.open("rb") as key, tempfile.TemporaryFile() as unused:
        home = tempfile.mkdtemp(prefix="rowgate-pgp-")
        with subprocess.Popen(
            ["sh", "-c", _REMOVE_KEYRING, "sh", home],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ):
            imported = _run(["--homedir", home, "--import"], passphrase, key, unused).said("IMPORT_OK")
            if not any(int(words[0]) & _HAS_SECRET for words in imported):
                raise SurroundingsError(
                    f"gpg took no secret key from {key_file}; write one with gpg --export-secret-keys."
                    " If it is one, give TMPDIR a shorter path, since gpg's agent has its socket there"
                )
            yield ["--homedir", home]


def _run(words: Sequence[str], passphrase: str, source: BinaryIO, sink: BinaryIO) -> _Verdict:
    sink.seek(0)
    sink.truncate()
    with source, tempfile.TemporaryFile() as status, _pipe_holding(passphrase) as secret:
        descriptors = ["--status-fd", str(status.fileno()), "--passphrase-fd", str(secret)]
        with (
            ThreadPoolExecutor(1) as feeder,
            subprocess.Popen(
                [*_GPG, *descriptors, "--output", "-", *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=(status.fileno(), secret),
            ) as gpg,
        ):
            assert gpg.stdin and gpg.stdout
            fed, gpg.stdin = feeder.submit(_feed, source, gpg.stdin), None
            shutil.copyfileobj(gpg.stdout, sink, 1 << 20)
            fed.result()
        status.seek(0)
        lines = [line.split()[1:] for line in status.read().decode("ascii", "replace").split("\n")]
    return _Verdict(gpg.returncode, [words for words in lines if words])


def _feed(source: BinaryIO, pipe: IO[bytes]) -> None:
    with suppress(BrokenPipeError), pipe:  # gpg stops reading once it has failed
        shutil.copyfileobj(source, pipe, 1 << 20)


@contextmanager
def _pipe_holding(passphrase: str) -> Iterator[int]:
    read_end, write_end = os.pipe()
    with open(read_end, "rb"):
        with open(write_end, "wb") as pipe:
            pipe.write(os.fsencode(passphrase + "\n")[:_LONGEST_PASSPHRASE])
        yield read_end
