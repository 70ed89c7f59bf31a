"""Walking a foreign document while a rowgate contract is written, so that each new key remembers its line."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import replace
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

from rowgate.contract.document import Origin
from rowgate.errors import ContractError, Invalid, KeyPath, Mistake, suggest
from rowgate.io.names import fold
from rowgate.settings import as_json, is_null

# Kinds of text that both languages name, and that rowgate has no format for.
TEXT_PATTERNS = {
    "uri": r"[A-Za-z][A-Za-z0-9+.-]*:\S*",
    "base64": r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?",
    "hostname": r"(?:[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?\.)*[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?",
}
_ORDER = ("name", "description", "read", "json_schema", "columns", "extra", "tables", "steps")
_STEP_ORDER = ("check", "exists", "unique", "sql", "measure")
_TIGHTER = {"min": max, "max": min, "min_length": max, "max_length": min}


def worded(column: str, pattern: str, expected: str) -> dict[str, str]:
    """The long form of a pattern that nobody wrote, and nobody wants to read in a reason."""
    subject = f"{column} '{{{column}}}'" if column.isidentifier() else re.sub("[{}]", "", column)
    return {"value": pattern, "message": f"{subject} is not a valid {expected}"}


def sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Node(msgspec.Struct, frozen=True):
    """A value of the foreign document, with its place. One that is absent or null is false."""

    value: Any
    origin: Origin
    path: KeyPath = ()

    def __bool__(self) -> bool:
        return not is_null(self.value)

    def __getitem__(self, key: str) -> Node:
        return Node(self._mapping.get(key), self.origin, (*self.path, key))

    @property
    def _mapping(self) -> Mapping[Any, Any]:
        if self and not isinstance(self.value, Mapping):
            raise self.refusal("expected keys with values")
        return self.value if self else {}

    def entries(self) -> list[tuple[str, Node]]:
        return [(str(key), self[key]) for key in self._mapping if self[key]]

    def each(self) -> list[Node]:
        """The items of a list. A lone value is a list of one."""
        if not isinstance(self.value, list | tuple):
            return [self] if self else []
        return [Node(item, self.origin, (*self.path, number)) for number, item in enumerate(self.value)]

    @property
    def text(self) -> str:
        if isinstance(self.value, Mapping | list | tuple):
            raise self.refusal("expected a single value")
        return "" if not self else str(self.value).lower() if isinstance(self.value, bool) else str(self.value)

    @property
    def texts(self) -> list[str]:
        return [item.text for item in self.each() if item]

    @property
    def json(self) -> Any:
        return as_json(self.value)

    @property
    def is_true(self) -> bool:
        if self.text.lower() not in ("", "true", "false", "yes", "no"):
            raise self.refusal("expected true or false")
        return self.text.lower() in ("true", "yes")

    @property
    def number(self) -> Decimal:
        try:
            number = Decimal(self.text)
        except InvalidOperation:
            raise self.refusal("expected a number") from None
        if not number.is_finite() or abs(number.adjusted()) > 400:
            raise self.refusal("expected a number of ordinary size")
        return number

    def one_of(self, choice: Collection[str], default: str = "") -> str:
        if (word := self.text or default) not in choice:
            raise self.refusal(f"{word or 'nothing'} cannot be honoured here{suggest(word, filter(None, choice))}")
        return word

    def mistake(self, message: str) -> Mistake:
        return self.origin.place(Mistake(self.path, message))

    def refusal(self, message: str) -> ContractError:
        return ContractError([self.mistake(message)])


def chosen_table(listing: Node, tables: Sequence[Node], name: str | None) -> Node:
    if not tables:
        raise listing.refusal("describes no table, so there is nothing to check rows against")
    names = [table["name"].text for table in tables]
    if name is None and len(tables) > 1:
        cure = f"choose one as {listing.origin.file or 'FILE'}#NAME"
        raise listing.refusal(f"describes {len(tables)} tables; {cure}, from {', '.join(names)}")
    named = [table for key in ("name", "physicalName") for table in tables if name in (None, table[key].text)]
    if not named:
        raise listing.refusal(f"has no table {name}{suggest(str(name), names)}")
    return named[0]


class Translation:
    """The rowgate contract so far, and the rules that could not go into it."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.columns: dict[str, dict[str, Any]] = {}
        self._document: dict[str, Any] = {"columns": self.columns}
        self._steps: list[tuple[dict[str, Any], Node]] = []
        self._lines: dict[KeyPath, int] = {}
        self.mistakes = list(origin.mistakes)

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Note a refusal and go on with the next rule."""
        try:
            yield
        except ContractError as error:
            self.mistakes += error.mistakes
        except Invalid as error:
            self.mistakes.append(node.mistake(str(error)))

    def refuse_unknown(self, node: Node, known: Collection[str]) -> None:
        for key, item in node.entries():
            if key not in known:
                self.mistakes.append(item.mistake(f"{key} cannot be honoured here{suggest(key, known)}"))

    def put(self, path: tuple[str, ...], value: Any, node: Node) -> None:
        parent = self._document
        for key in path[:-1]:
            parent = parent.setdefault(key, {})
        parent[path[-1]] = value
        self._locate(path, node)

    def _locate(self, path: KeyPath, node: Node) -> None:
        if node.origin.file == self.origin.file and (line := node.mistake("").line):
            self._lines[path] = line
            self._lines.setdefault(path[:1], line)

    def point(self, key: str, node: Node) -> None:
        """For keys that come from another file: mistakes in them name the line that refers to it."""
        self._locate((key,), node)

    def add_column(self, name: str, node: Node) -> None:
        if not name:
            raise node.refusal("needs a name")
        if name in self.columns:
            raise node.refusal(f"{name} is declared twice")
        self.put(("columns", name), {}, node)
        if node["description"]:
            self.set(name, "description", node["description"].text, node)

    def find_column(self, name: str) -> str | None:
        others = {fold(other): own for own, column in self.columns.items() for other in column.get("from", ())}
        return (others | {fold(own): own for own in self.columns}).get(fold(name))

    def column_named(self, node: Node, name: str | None = None) -> str:
        name = node.text if name is None else name
        if found := self.find_column(name):
            return found
        raise node.refusal(f"there is no column {name}{suggest(name, self.columns)}")

    def set(self, column: str, key: str, value: Any, node: Node) -> None:
        """Where the foreign column says the same kind of thing twice, both hold."""
        earlier = self.columns[column].get(key)
        if earlier is not None and key == "pattern":
            self.add_step(node, f"{column}.pattern", check=matching(column, f"^(?:{value})$"), unknown="pass")
            return
        if earlier is not None and key in _TIGHTER:
            value = _TIGHTER[key](earlier, value, key=lambda limit: replace(node, value=limit).number)
        self.put(("columns", column, key), value, node)

    def add_record_rule(self, column: str, schema: Mapping[str, Any], node: Node) -> None:
        self.put(("json_schema", "value", "properties", column), schema, node)

    def add_step(self, node: Node, name: str, **keys: Any) -> None:
        first, *rest = keys.items()
        taken = {step["name"] for step, _ in self._steps}
        taken |= {f"{column}.{key}" for column, own in self.columns.items() for key in own}
        name = name.replace(";", ",")
        numbered = (name if number == 1 else f"{name}_{number}" for number in range(1, len(taken) + 2))
        self._steps.append((dict([first, ("name", next(n for n in numbered if n not in taken)), *rest]), node))

    def add_key(self, columns: Sequence[str], node: Node, name: str, *, is_primary: bool) -> None:
        for column in columns if is_primary else ():
            self.set(column, "required", True, node)
            self.columns[column].pop("optional", None)
        if len(columns) == 1:
            self.set(columns[0], "unique", True, node)
        elif columns:
            self.add_step(node, name, unique={"by": list(columns)})

    def add_foreign_key(self, by: Mapping[str, str], table: str | None, node: Node, place: Any = None) -> None:
        """With no table, the key is in the input itself. A table with no place takes it from a variable."""
        name = f"{'_'.join(by)}.foreign_key"
        if table is not None:
            variable = re.sub(r"^(?=[0-9])|\W", "_", table, flags=re.ASCII)
            self.put(("tables", table), place or f"${{{variable}_table}}", node)
            self.add_step(node, name, exists={"table": table, "by": dict(by)})
            return
        has_key = " and ".join(f"child.{sql_name(ours)} is not null" for ours in by)
        same = " and ".join(f"parent.{sql_name(theirs)} = child.{sql_name(ours)}" for ours, theirs in by.items())
        reason = sql_text(f"{', '.join(by)} is not the {', '.join(by.values())} of any row")
        is_orphan = f"{has_key} and not exists (select 1 from input parent where {same})"
        self.add_step(node, name, sql=f"select *, case when {is_orphan} then {reason} end as _reject from input child")

    def finished(self) -> tuple[dict[str, Any], Origin]:
        """Row rules come before keys, so that a bad row claims none, and figures come last."""
        # Past a job, rejects have no line, so keys are then checked before it.
        for name, column in self.columns.items() if any("sql" in step for step, _ in self._steps) else ():
            if column.pop("unique", False):
                self.add_step(Node(None, self.origin), f"{name}.unique", unique={"by": [name]})
        self._steps.sort(key=lambda pair: _STEP_ORDER.index(next(iter(pair[0]))))
        for number, (_, node) in enumerate(self._steps):
            self._locate(("steps", number), node)
        self._document["steps"] = [step for step, _ in self._steps]
        document = {key: self._document[key] for key in _ORDER if self._document.get(key)}
        return document, replace(self.origin, lines=self._lines, mistakes=tuple(self.mistakes))


def matching(column: str, pattern: str) -> str:
    return f"regexp_like({sql_name(column)}, {sql_text(pattern)})"
