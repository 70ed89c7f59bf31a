"""The home: the folder that holds all that is kept between runs. Only its owner can look into it."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
lazy import hashlib

import msgspec

from rowgate.io.places.location import expand


class Home(msgspec.Struct, frozen=True):
    folder: Path
    is_given: bool = True  # False for the user's data folder, which a new container or account starts without

    @classmethod
    def find(
        cls,
        stated: str | os.PathLike[str] | None = None,
        start: Path = Path(),
        variables: Mapping[str, str] | None = None,
    ) -> Home:
        """The stated folder, else ROWGATE_HOME, else the user's data folder."""
        if stated:
            return cls((start / os.path.expanduser(expand(os.fspath(stated), variables or {}))).absolute())
        if given := os.environ.get("ROWGATE_HOME"):
            return cls(Path(os.path.expanduser(given)).absolute())
        usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
        return cls(Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser(usual), "rowgate"), is_given=False)

    def private(self, *names: str) -> Path:
        """The home, or a folder in it, made if need be."""
        folder = self.folder
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for name in names:
            folder /= name
            folder.mkdir(0o700, exist_ok=True)
        return folder


def open_private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)


def short_digest(*parts: str) -> str:
    """A name for a file or a record, from words that may hold anything."""
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]
