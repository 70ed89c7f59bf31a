"""A schema as a graph of subschemas, with every reference followed."""

from collections import deque
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
import msgspec

from rowgate.errors import Invalid
from rowgate.jsonschema.documents import MAX_DEPTH, Documents, is_standard

REFERENCES: tuple[str, ...] = ("$ref", "$dynamicRef", "$recursiveRef")
# Keywords whose subschemas judge the same value, judge what is inside it, or only wait to be referred to.
_BESIDE = (*REFERENCES, "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
_INSIDE = (
    *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("prefixItems", "items", "additionalItems", "unevaluatedItems", "contains"),
)
_STORED = ("$defs", "definitions")
_BY_NAME = (*_STORED, "properties", "patternProperties", "dependentSchemas", "dependencies")
# How many subschemas may be asked to explain one value, and how many may hand it on in a row.
_MAX_VISITS = 50_000
_MAX_CHAIN = 100
_MAX_STEPS = 1_000_000


class Node(msgspec.Struct, eq=False):
    schema: Any  # keywords, or true or false
    place: str
    draft: int
    # By keyword, then by name or position; under None where the keyword holds a single subschema.
    below: dict[str, dict[str | int | None, Node]] = {}

    @property
    def keywords(self) -> dict[str, Any]:
        """Those that take effect. Up to draft 7, `$ref` silences the others."""
        if not isinstance(self.schema, dict):
            return {}
        return {"$ref": self.schema["$ref"]} if self.draft <= 7 and "$ref" in self.schema else self.schema

    def under(self, *keywords: str) -> list[Node]:
        active = self.keywords
        return [node for keyword in keywords if keyword in active for node in self.below.get(keyword, {}).values()]


def nodes_of(documents: Documents) -> list[Node]:
    """Every subschema, the root first."""
    root = documents.registry().resolver(documents.uri).lookup("")
    nodes = [Node(documents.schema, "", root.draft)]
    waiting = deque([(nodes[0], root.resolver)])
    referred = {(root.resolver.base_uri, "#"): nodes[0]}

    def add(schema: Any, place: str, draft: int, resolver: jsonschema_rs.Resolver) -> Node:
        nodes.append(Node(schema, place, draft))
        waiting.append((nodes[-1], resolver))
        return nodes[-1]

    while waiting:
        node, resolver = waiting.popleft()
        for keyword, name, schema in _subschemas(node.schema):
            place = "/".join(str(part) for part in (node.place, keyword, name) if part not in (None, ""))
            inner, draft = resolver, node.draft
            own = Node(schema, place, draft).keywords.get("id" if draft == 4 else "$id")
            if isinstance(own, str) and not own.startswith("#") and (found := _look_up(resolver, own)):
                inner, draft = found.resolver, found.draft
            node.below.setdefault(keyword, {})[name] = add(schema, place, draft, inner)
        for keyword in REFERENCES:
            if isinstance(reference := node.keywords.get(keyword), str) and not is_standard(reference):
                address = resolver.base_uri, reference
                if address not in referred and (found := _look_up(resolver, reference)):
                    place = unquote(reference).removeprefix("#/")
                    referred[address] = add(found.contents, place, found.draft, found.resolver)
                if address in referred:
                    node.below[keyword] = {None: referred[address]}
    return nodes


def _look_up(resolver: jsonschema_rs.Resolver, reference: str) -> jsonschema_rs.Resolved | None:
    """The validator has already refused any broken reference that a record could reach."""
    try:
        return resolver.lookup(reference)
    except jsonschema_rs.ReferencingError:
        return None


def _subschemas(schema: Any) -> Iterator[tuple[str, str | int | None, Any]]:
    for keyword, value in schema.items() if isinstance(schema, dict) else ():
        if keyword in (*_BESIDE, *_INSIDE, *_STORED):
            named: Any = enumerate(value) if isinstance(value, list) else [(None, value)]
            for name, item in value.items() if keyword in _BY_NAME and isinstance(value, dict) else named:
                if isinstance(item, dict | bool):
                    yield keyword, name, item


def explainable_depth(nodes: list[Node]) -> int:
    """How deep a record may nest before listing its failures could take for ever. Refuses runaway references.

    A verdict is quick on any schema, but a list of failures visits a subschema once for each way to reach it.
    """
    # Where a dynamic reference lands depends on the record's way there, so it proves no loop.
    beside = {node: node.under(*(key for key in _BESIDE if key not in REFERENCES[1:])) for node in nodes}
    try:
        order = list(TopologicalSorter(beside).static_order())
    except CycleError as error:
        loop = " -> ".join(dict.fromkeys(node.place or "the top" for node in reversed(error.args[1])))
        raise Invalid(f"the schema refers to itself without end ({loop}); recur under properties or items") from None
    chain: dict[Node, int] = {}
    for node in order:
        chain[node] = 1 + max(map(chain.__getitem__, beside[node]), default=0)
    if max(chain.values()) > _MAX_CHAIN:
        raise Invalid(f"the schema hands one value through more than {_MAX_CHAIN} subschemas in a row; flatten it")
    inside = {node: node.under(*_INSIDE, *REFERENCES[1:]) for node in nodes}
    visits = dict.fromkeys(nodes, 0)
    for depth in range(MAX_DEPTH + 1):
        shallower, visits = visits, {}
        for node in order:
            within = max(map(shallower.__getitem__, inside[node]), default=0)
            visits[node] = 1 + within + sum(map(visits.__getitem__, beside[node]))
        if depth == 0 and max(visits.values()) > _MAX_VISITS:
            raise Invalid(f"the schema's references multiply into more than {_MAX_VISITS:,} checks of one value")
        if visits[nodes[0]] > _MAX_VISITS:
            return depth - 1
        if visits == shallower:
            break
        if depth * len(nodes) > _MAX_STEPS:  # a vast schema is vouched for only this far
            return depth
    return MAX_DEPTH
