"""A notebook's file, cut into the cells that run."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from rowgate.errors import Invalid

_BORDER = re.compile(r"(?m)^(?:#|--) COMMAND -+[ \t]*$")
_MAGIC = re.compile(r"(?m)^(?:#|--) MAGIC ?")
_HEADING = re.compile(r"(?m)^(?:#|--) (?:Databricks notebook source|DBTITLE .*)$")
_LANGUAGE = re.compile(r"\s*%%?([\w-]+)")


class Cell(msgspec.Struct, frozen=True):
    language: str  # python or sql
    code: str  # after as many empty lines as stand above it, so that its line numbers are the file's
    file: str  # with the cell's number, where the file has no lines to speak of


def cells_of(
    path: Path, within: tuple[Path, ...] = (), before_reading: Callable[[Path], object] = lambda path: None
) -> Iterator[Cell]:
    """Raises `Invalid`. `%run` gives the cells of the notebook that it names."""
    before_reading(path)
    if path.resolve() in within:
        raise Invalid(f"{path.name} runs itself through %run")
    for cell in _written(path):
        magic = _LANGUAGE.match(cell.code)
        language = magic[1].lower() if magic else cell.language
        code = "\n" * magic[0].count("\n") + cell.code[magic.end() :].lstrip(" ") if magic else cell.code
        if language == "run" and len(code.split()) == 1:
            named = path.parent / code.strip().strip("\"'")
            choices = (Path(f"{named}{suffix}") for suffix in (".py", ".sql", ".ipynb"))
            yield from cells_of(next(filter(Path.is_file, choices), named), (*within, path.resolve()), before_reading)
        elif language in ("python", "py", "sql"):
            yield Cell("sql" if language == "sql" else "python", code, cell.file)
        elif not language.startswith("md"):
            raise Invalid(f"{path.name} has a %{language} cell; only Python, %sql, %md and a plain %run can run here")


def _written(path: Path) -> Iterator[Cell]:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise Invalid(f"there is no file {path}; a notebook's path starts at the contract's folder")
    if suffix not in (".py", ".sql", ".ipynb"):
        raise Invalid(f"{path.name} is no notebook; give a .py, .sql or .ipynb file")
    try:
        text = path.read_text("utf-8-sig")
        cells = list(_jupyter(text, path)) if suffix == ".ipynb" else list(_exported(text, path))
    except ValueError, LookupError, TypeError, AttributeError:
        raise Invalid(f"{path.name} cannot be read as a notebook in UTF-8; export it again") from None
    yield from cells


def _exported(text: str, path: Path) -> Iterator[Cell]:
    above = 0
    for code in _BORDER.split(_HEADING.sub("", text)):
        plain = _MAGIC.sub("", code) if _MAGIC.match(code.lstrip()) else code
        yield Cell("sql" if path.suffix.lower() == ".sql" else "python", "\n" * above + plain, str(path.absolute()))
        above += code.count("\n")


def _jupyter(text: str, path: Path) -> Iterator[Cell]:
    notebook = json.loads(text)
    about = notebook.get("metadata", {})
    said = about.get("application/vnd.databricks.v1+notebook") or about.get("kernelspec") or {}
    for number, cell in enumerate(notebook["cells"], 1):
        if cell["cell_type"] == "code":
            language = said.get("language", "python").lower()
            yield Cell(language, "".join(cell["source"]), f"{path.absolute()}, cell {number}")
