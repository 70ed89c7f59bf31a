"""Reading a YAML or JSON file into plain data, keeping each scalar as it was typed and the line of each key."""

from copy import replace
from pathlib import Path
from typing import Any
lazy import json
lazy import re

import msgspec
import yaml

from rowgate.errors import ContractError, KeyPath, Mistake, legible
from rowgate.settings import Bare

MAX_BYTES = 5 << 20
_MAX_DEPTH = 200
_TOO_BIG = "is over the limit of 5 MiB for a contract, with its aliases expanded; move long lists into tables"


class Origin(msgspec.Struct, frozen=True):
    """Where a document came from, so that a mistake can name its line and a path can start from its folder."""

    file: str | None = None
    folder: Path = Path()
    lines: dict[KeyPath, int] = {}
    mistakes: tuple[Mistake, ...] = ()  # found while reading it

    def place(self, mistake: Mistake) -> Mistake:
        path = mistake.path
        while path and path not in self.lines:
            path = path[:-1]
        return replace(mistake, file=mistake.file or self.file, line=mistake.line or self.lines.get(path))

    def error(self, mistakes: list[Mistake]) -> ContractError:
        return ContractError(map(self.place, mistakes))


def read_document(path: Path) -> tuple[Any, Origin]:
    def refusal(message: str, line: int | None = None) -> ContractError:
        return ContractError([Mistake((), message, legible(path), line)])

    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise refusal(_TOO_BIG)
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise refusal(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise refusal("is not UTF-8 text; save it as UTF-8", data.count(b"\n", 0, error.start) + 1) from None
    document, origin = parse_document(text, legible(path), path.parent)
    if not origin.lines:
        raise refusal("is empty, so it would pass every row; if that is meant, write {} in it")
    return document, origin


def parse_document(text: str, file: str | None = None, folder: Path = Path()) -> tuple[Any, Origin]:
    builder = _Builder(file)
    if file and file.lower().endswith(".json"):
        text = _as_yaml(text)
    try:
        _refuse_depth(text, file)
        node = yaml.compose(text, Loader=yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cure = "indent with spaces, and put text that holds \\ : # { [ or starts with a symbol in single quotes"
        message = f"is not YAML or JSON: {', '.join(filter(None, (error.context, error.problem)))}; {cure}"
        raise ContractError([Mistake((), message, file, mark.line + 1 if mark else None)]) from None
    except yaml.YAMLError as error:
        raise ContractError([Mistake((), f"is not YAML or JSON: {' '.join(str(error).split())}", file)]) from None
    document = {} if node is None else builder.build(node, ())
    return document, Origin(file, folder, builder.lines, tuple(builder.mistakes))


def _as_yaml(text: str) -> str:
    """JSON is YAML but for tabs, and for characters that it spells as surrogate pairs."""
    pair = re.compile(r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
    return pair.sub(lambda found: found[0] if len(found[0]) == 2 else json.loads(f'"{found[0]}"'), text).expandtabs(1)


def _refuse_depth(text: str, file: str | None) -> None:
    """The composer is recursive C, and would overflow its stack."""
    depth = 0
    for event in yaml.parse(text, Loader=yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise ContractError([Mistake((), f"is nested over the limit of {_MAX_DEPTH} deep", file)])


class _Builder:
    def __init__(self, file: str | None) -> None:
        self.file = file
        self.lines: dict[KeyPath, int] = {}
        self.mistakes: list[Mistake] = []
        self._sizes: dict[int, int] = {}

    def build(self, node: yaml.Node, path: KeyPath) -> Any:
        if not path and self._size(node, 0) > MAX_BYTES:
            raise ContractError([Mistake((), _TOO_BIG, self.file)])
        self.lines.setdefault(path, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else Bare(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*path, number)) for number, item in enumerate(node.value)]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                self.mistakes.append(Mistake(path, "text that starts with { or [ needs quotes around it", line=line))
            elif key.tag == "tag:yaml.org,2002:merge":
                for shared in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    built = self.build(shared, (*path, "<<"))
                    merged = (built if isinstance(built, dict) else {"<<": built}) | merged
            elif key.value in own:
                first = self.lines[*path, key.value]
                self.mistakes.append(Mistake((*path, key.value), f"is repeated; it is on line {first} too", line=line))
            else:
                self.lines[*path, key.value] = line
                own[key.value] = self.build(item, (*path, key.value))
        return merged | own

    def _size(self, node: yaml.Node, depth: int) -> int:
        """As if every alias were written out. One that holds itself has no end."""
        if isinstance(node, yaml.ScalarNode):
            return len(node.value) + 2
        if depth > _MAX_DEPTH:
            return MAX_BYTES + 1
        if id(node) not in self._sizes:
            self._sizes[id(node)] = MAX_BYTES + 1
            inner = node.value if isinstance(node, yaml.SequenceNode) else [n for pair in node.value for n in pair]
            self._sizes[id(node)] = 2 + sum(self._size(item, depth + 1) for item in inner)
        return self._sizes[id(node)]
