"""The `rowgate` command: a thin skin over the Python API. Nothing heavy is imported until a command runs."""

import argparse
import atexit
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from rowgate.errors import RowgateError, suggest
from rowgate.version import __version__
lazy from rowgate.cli.tuning import defer_imports, tune_process

# Each command: what it does, and its module, which has `add_NAME(parser)` and `NAME(arguments) -> exit code`.
COMMANDS = {
    "run": ("check rows against a contract, send the valid ones on and set the rest aside", "routing"),
    "check": ("judge only: route nothing, remember nothing", "routing"),
    "schema": ("compare a table with a template table", "shapes"),
    "infer": ("print a starting contract for a sample", "shapes"),
    "convert": ("print a contract in another language", "languages"),
    "replay": ("load corrected rejects, each at most once", "routing"),
    "flow": ("run several inputs under one gate", "flows"),
    "stream": ("check records as they arrive from a broker or a folder", "streams"),
    "runs": ("list earlier runs, or show one", "history"),
    "ui": ("write rules against live data, and fix rejects, in a browser", "editor"),
}
_EXITS = "exit codes: 0 passed or warned, 1 failed, 2 wrong contract or command, 3 the surroundings failed, 4 skipped"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee {self.prog} --help.\n")


def parser_for(command: str) -> argparse.ArgumentParser:
    doc, module = COMMANDS[command]
    parser = _Parser(f"rowgate {command}", description=f"{doc[0].upper()}{doc[1:]}.", epilog=_EXITS, allow_abbrev=False)
    getattr(import_module(f"rowgate.cli.{module}"), f"add_{command}")(parser)
    return parser


def _overview() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:9}{doc}" for name, (doc, _) in COMMANDS.items())
    parser = _Parser(
        "rowgate",
        usage="rowgate COMMAND [--help] ...",
        description=f"Check rows against a contract, and account for every one.\n\ncommands:\n{listing}",
        epilog=_EXITS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"rowgate {__version__}")
    return parser


def dispatch(words: Sequence[str]) -> int:
    if not words or words[0] not in COMMANDS:
        overview = _overview()
        if words and not words[0].startswith("-"):
            overview.error(f"{words[0]} is no command{suggest(words[0], COMMANDS)}")
        overview.parse_args(words)
        overview.print_help(sys.stderr)
        return 2
    parser = parser_for(words[0])
    arguments, unknown = parser.parse_known_intermixed_args(words[1:])
    if unknown:
        options = [word for word in parser.format_help().replace(",", " ").split() if word.startswith("--")]
        parser.error(f"{unknown[0]} is not understood{suggest(unknown[0].partition('=')[0], dict.fromkeys(options))}")
    try:
        code: int = getattr(import_module(f"rowgate.cli.{COMMANDS[words[0]][1]}"), words[0])(arguments)
    except RowgateError as error:
        _complain(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        _complain("interrupted")
        return 130
    return code


def _complain(message: str) -> None:
    with suppress(OSError):  # the exit code must still tell
        print("\n".join(f"rowgate: {line}" for line in message.splitlines()), file=sys.stderr)


def _plug_closed_streams() -> None:
    """The next file opened would take a closed one's descriptor. Input and output still fail, or rows would be lost."""
    for name, access in (("stdin", os.O_WRONLY), ("stdout", os.O_RDONLY), ("stderr", os.O_WRONLY)):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, access)
            os.set_inheritable(descriptor, True)
            if name != "stdin":  # whoever reads it says that it is closed
                setattr(sys, name, os.fdopen(descriptor, "w"))


def main() -> NoReturn:
    _plug_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Schedulers stop a task with SIGTERM; unwinding removes the staged files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    codes: list[int] = []
    atexit.register(_leave, codes)  # first, so that it runs after every other handler
    if not {"-h", "--help", "--version"}.intersection(sys.argv) and sys.argv[1:]:
        if sys.argv[1] in ("run", "check", "stream"):
            defer_imports()
        tune_process(for_stream=sys.argv[1] == "stream")
    try:
        sys.exit(dispatch(sys.argv[1:]))
    except SystemExit as stop:  # also after help, a wrong command or SIGTERM
        codes += [stop.code] if isinstance(stop.code, int) else []
        raise


def _leave(codes: list[int]) -> None:
    """After an orderly end, taking every module apart would be a tenth of a small run."""
    if codes:
        with suppress(OSError):
            sys.stderr.flush()
            sys.stdout.flush()
        os._exit(codes[0])
