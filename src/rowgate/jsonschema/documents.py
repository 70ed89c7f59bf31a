"""Gathers a schema and everything it refers to from local files, so that nothing is looked up later."""

import json
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit
lazy from urllib.request import url2pathname

import jsonschema_rs
import msgspec
lazy import yaml

from rowgate.errors import Invalid, nearest
from rowgate.settings import Bare, as_json
lazy from rowgate.jsonschema import JsonSchema

MAX_BYTES = 5 << 20
MAX_DEPTH = 200
_BACKTRACK_LIMIT = 1_000_000
TYPES: tuple[str, ...] = ("array", "boolean", "integer", "null", "number", "object", "string")


class Documents(msgspec.Struct, frozen=True):
    """A schema with all that it refers to, as plain data."""

    schema: Any
    uri: str
    formats: bool
    others: dict[str, Any] = {}

    def registry(self) -> jsonschema_rs.Registry:
        draft = _draft_of(self.schema)
        return jsonschema_rs.Registry([*self.others.items(), (self.uri, self.schema)], draft, self.others.__getitem__)

    def options(self) -> dict[str, Any]:
        """What every validator for this schema is built with. Without a retriever the library would fetch URLs."""
        return {
            "base_uri": self.uri,
            "validate_formats": self.formats,
            "retriever": self.others.__getitem__,
            "pattern_options": jsonschema_rs.FancyRegexOptions(backtrack_limit=_BACKTRACK_LIMIT),
        } | ({"registry": self.registry()} if self.others else {})


def _draft_of(schema: Any) -> int | None:
    named = str(schema.get("$schema")) if isinstance(schema, dict) else ""
    drafts = {"draft-04": 4, "draft-06": 6, "draft-07": 7, "2019-09": 19}
    return next((draft for name, draft in drafts.items() if name in named and is_standard(named)), None)


def is_standard(uri: str) -> bool:
    return uri.startswith(("http://json-schema.org/", "https://json-schema.org/"))


def load(settings: JsonSchema, folder: Path) -> Documents:
    folder = folder.absolute()
    if isinstance(settings.value, str | Path):
        path = folder / settings.value
        schema, uri = read_schema(path), path.as_uri()
    else:
        schema, uri = _plain(settings.value), (folder / "json_schema").as_uri()
    if not isinstance(schema, dict | bool):
        raise Invalid("a JSON Schema is an object of keywords, or true or false")
    places = {prefix: folder / name for prefix, name in settings.refs.items()}
    # A schema that is published under its $id refers to its neighbours by the same address.
    if isinstance(schema, dict) and isinstance(own := schema.get("$id", schema.get("id")), str):
        home = path.parent if isinstance(settings.value, str | Path) else folder
        if own.startswith(("http://", "https://")) and not any(own.startswith(prefix) for prefix in places):
            places[own[: own.rfind("/") + 1]] = home
    files = _Files(places)
    try:
        files.fetch_meta_schemas(schema)
        registry = jsonschema_rs.Registry([*files.found.items(), (uri, schema)], _draft_of(schema), files.fetch)
        documents = Documents(schema, uri, settings.formats, files.found)
        options: dict[str, Any] = {**documents.options(), "registry": registry}
        jsonschema_rs.JsonTextValidator(schema, **options)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise files.refusal or (error if isinstance(error, Invalid) else Invalid(_wrong(error))) from None
    return documents


def _wrong(error: Exception) -> str:
    if not isinstance(error, jsonschema_rs.ValidationError):
        return f"the schema cannot be used: {error}"
    message = error.message[:400]
    if error.instance_path[-1:] == ["type"]:
        match = nearest(str(error.instance), TYPES)
        message = f"{error.instance!r} is not a type; " + (f"did you mean {match}?" if match else ", ".join(TYPES))
    elif message.endswith('is not a "regex"'):
        message = message.removesuffix('is not a "regex"') + "is no regular expression, or repeats too much to compile"
    place = "/".join(map(str, error.instance_path))
    return f"the schema is wrong{' at ' + place if place else ''}: {message}"


class _Files:
    def __init__(self, places: Mapping[str, Path]) -> None:
        self._places = sorted(places.items(), key=lambda place: -len(place[0]))
        self.found: dict[str, Any] = {}
        self.refusal: Invalid | None = None  # the library would bury it in words of its own

    def fetch(self, uri: str) -> Any:
        try:
            if uri not in self.found:
                self.found[uri] = read_schema(self._path(uri))
                self.fetch_meta_schemas(self.found[uri])
        except Invalid as refusal:
            self.refusal = refusal
            raise
        return self.found[uri]

    def fetch_meta_schemas(self, schema: Any) -> None:
        if isinstance(schema, dict) and isinstance(uri := schema.get("$schema"), str):
            if not is_standard(uri):
                self.fetch(urldefrag(uri).url)
            elif any(f"draft-0{old}" in uri for old in range(4)):
                raise Invalid(f"{uri} is too old a draft; drafts 4 to 2020-12 are read")

    def _path(self, uri: str) -> Path:
        for prefix, folder in self._places:
            if uri.startswith(prefix):
                below = unquote(uri.removeprefix(prefix)).lstrip("/")
                for path in (folder / below, folder / f"{below}.json"):
                    if ".." not in Path(below).parts and path.is_file():
                        return path
        parts = urlsplit(uri)
        if parts.scheme == "file" and not parts.netloc:
            return Path(url2pathname(parts.path))
        shown = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
        raise Invalid(
            f"the schema refers to {shown}, and nothing is fetched from the network; "
            f"save it in a folder and add refs: {{'{urljoin(shown, '.')}': FOLDER}}"
        )


def read_schema(path: Path) -> Any:
    """A JSON or YAML file as plain data, with exact numbers."""
    try:
        if not path.is_file():
            raise Invalid(f"there is no schema file {path}")
        if path.stat().st_size > MAX_BYTES:
            raise Invalid(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise Invalid(f"cannot read the schema file {path}: {error}") from None
    try:
        if path.suffix.lower() in (".yaml", ".yml"):
            return _plain(_from_yaml(text))
        return _plain(json.loads(text, parse_float=Decimal, object_pairs_hook=_once_each))
    except RecursionError:
        raise Invalid(f"{path.name}: the schema nests deeper than the limit of {MAX_DEPTH} levels") from None
    except (ValueError, ArithmeticError) as error:
        raise Invalid(f"{path.name}: {error}") from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise Invalid(f"the key {key} is repeated")
        found[key] = value
    return found


def _from_yaml(text: str) -> Any:
    """Read by JSON's rules: `no` and `2024-01-31` are text."""
    room = MAX_BYTES

    def value_of(node: Any) -> Any:
        nonlocal room
        room -= 8 + len(node.value)
        if room < 0:
            raise Invalid(f"with its aliases expanded, the schema is larger than the limit of {MAX_BYTES >> 20} MiB")
        if isinstance(node, yaml.SequenceNode):
            return [value_of(item) for item in node.value]
        if not isinstance(node, yaml.MappingNode):
            return node.value if node.style else as_json(Bare(node.value))
        own = _once_each([(str(key.value), value_of(item)) for key, item in node.value])
        merged = own.pop("<<", [])
        for shared in merged if isinstance(merged, list) else [merged]:
            own = shared | own if isinstance(shared, dict) else own
        return own

    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise Invalid(" ".join(str(error).replace('in "<unicode string>",', "at").split())) from None
    return None if root is None else value_of(root)


def _plain(schema: Any) -> Any:
    """A copy in which nothing is shared, refused if it nests too deep for the validator's stack."""

    def copy(value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise Invalid(f"the schema nests deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(value, Mapping):
            return {str(key): copy(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [copy(item, depth + 1) for item in value]
        if isinstance(value, float | Decimal) and not Decimal(value).is_finite():
            raise Invalid("NaN and Infinity are not JSON numbers")
        return value

    return copy(schema, 0)
