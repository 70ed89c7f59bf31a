"""Contracts in other languages, in and out. Each language's module is imported only when a document needs it."""

import os
from collections.abc import Mapping
from copy import replace
from pathlib import Path
from typing import Any, Literal
lazy from difflib import get_close_matches

from rowgate.contract.document import Origin, read_document
from rowgate.contract.model import Terms
from rowgate.errors import Mistake
from rowgate.settings import settings_of
lazy from rowgate.contract.languages.frictionless import from_frictionless
lazy from rowgate.contract.languages.odcs import from_odcs

type Language = Literal["rowgate", "odcs", "frictionless", "jsonschema"]
type Source = str | os.PathLike[str] | Mapping[str, Any]

_SCHEMA_KEYWORDS = {"properties", "patternProperties", "$ref", "$defs", "allOf", "anyOf", "oneOf", "type", "required"}


def language_of(document: Mapping[str, Any]) -> Language:
    """One of rowgate's own keys, even misspelt, makes it a rowgate contract, unless it says that it is not."""
    own = settings_of(Terms).keys() - {"name", "description"}
    meta_schema = str(document.get("$schema", ""))
    if document.get("kind") == "DataContract" or "dataContractSpecification" in document:
        return "odcs"
    if own & document.keys():
        return "rowgate"
    if "json-schema.org/" in meta_schema:
        return "jsonschema"
    if any(get_close_matches(str(key).lower(), own, cutoff=0.8) for key in document if key != "$schema"):
        return "rowgate"
    if "apiVersion" in document:
        return "odcs"
    if _lists_parts(document.get("fields")) or _lists_parts(document.get("resources")):
        return "frictionless"
    if isinstance(schema := document.get("schema"), Mapping | str):
        is_resource = "path" in document or "data" in document or (isinstance(schema, Mapping) and "fields" in schema)
        return "frictionless" if is_resource else "rowgate"
    return "jsonschema" if _SCHEMA_KEYWORDS & document.keys() and "name" not in document else "rowgate"


def _lists_parts(value: object) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value)


def as_rowgate(
    document: Mapping[str, Any], origin: Origin, table: str | None = None
) -> tuple[Mapping[str, Any], Origin]:
    """The origin that comes back holds the rules that cannot be honoured, and leads each new key to its old line."""
    language = language_of(document)
    if language == "odcs":
        return from_odcs(document, origin, table)
    if language == "frictionless":
        return from_frictionless(document, origin, table)
    if table is not None:
        raise origin.error([Mistake((), f"describes one table only; leave out #{table}")])
    if language == "jsonschema":
        lines = {("json_schema", "value", *path): line for path, line in origin.lines.items()}
        return {"json_schema": {"value": document}}, replace(
            origin, lines=lines | {("json_schema",): 1} if lines else {}
        )
    return document, origin


def read_contract(source: Source, table: str | None = None) -> tuple[Any, Origin]:
    """A file, `FILE#name` or a dict, in any language, as the keys of a rowgate contract."""
    if isinstance(source, Mapping):
        return as_rowgate(source, Origin(), table)
    path = os.fspath(source)
    if table is None and "#" in path and not os.path.exists(path):
        file, _, name = path.rpartition("#")
        path, table = (file, name) if os.path.exists(file) else (path, None)
    document, origin = read_document(Path(path))
    return as_rowgate(document, origin, table) if isinstance(document, Mapping) else (document, origin)
