"""Walking schemas, and small changes to one."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from anyio_events.provider import encode_json

type Node = dict[str, Any]

_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs")
UNIONS = ("anyOf", "oneOf", "allOf")
_IN_LISTS = (*UNIONS, "prefixItems")
_SINGLE = (
    *("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"),
    *("unevaluatedItems", "unevaluatedProperties", "contentSchema"),
)
DEFS = "#/$defs/"


def with_children(node: Node, change: Callable[[Any], Any]) -> Node:
    """A copy of ``node`` in which ``change`` has been applied to each schema that it holds directly."""
    changed = dict(node)
    for name, value in node.items():
        if name in _BY_NAME and isinstance(value, Mapping):
            changed[name] = {key: change(each) for key, each in value.items()}
        elif name in _IN_LISTS and isinstance(value, list | tuple):
            changed[name] = [change(each) for each in value]
        elif name in _SINGLE and isinstance(value, Mapping):
            changed[name] = change(value)
    return changed


def walk(schema: Any) -> Iterator[tuple[Any, int]]:
    """A schema and all that it holds, each with the number of objects around it. References aren't followed."""
    waiting = [(schema, 0)]
    while waiting:
        node, depth = waiting.pop()
        yield node, depth
        if isinstance(node, dict):
            children: list[Any] = []
            with_children({**node, "$defs": None}, children.append)
            waiting += [(child, depth + ("properties" in node)) for child in children]
            waiting += [(definition, 0) for definition in node.get("$defs", {}).values()]


def references(schema: Any) -> set[str]:
    return {node["$ref"] for node, _ in walk(schema) if isinstance(node, dict) and "$ref" in node}


def recursive(parts: Mapping[str, Any]) -> set[str]:
    """At least one reference of each cycle, so that the others can be inlined. ``parts`` has the schema of each."""
    found: set[str] = set()
    visited: set[str] = set()
    # A depth-first search. For each reference on the way down, ``path`` has those that are left to visit from it.
    path: dict[str | None, Iterator[str]] = {None: iter(parts)}
    while path:
        reference = next(path[next(reversed(path))], None)
        if reference is None:
            path.popitem()
        elif reference in path:
            found.add(reference)
        elif reference not in visited:
            visited.add(reference)
            path[reference] = iter(sorted(references(parts[reference])))
    return found


def reached(start: Node, parts: Mapping[str, Any]) -> set[str]:
    """The references that ``start`` leads to. ``parts`` has the schema of each."""
    found: set[str] = set()
    waiting = [start]
    while waiting:
        new = references(waiting.pop()) - found
        found |= new
        waiting += [parts[reference] for reference in new]
    return found


def has_type(node: Node, kind: str) -> bool:
    given = node.get("type")
    return kind in given if isinstance(given, list | tuple) else given == kind


def merged(base: Node, more: Node) -> Node:
    """A schema that asks for both. Where they differ in anything but their properties, ``more`` wins."""
    merged = {**base, **more}
    if "properties" in base and "properties" in more:
        merged["properties"] = {**base["properties"], **more["properties"]}
    if isinstance(base.get("required"), list) and isinstance(more.get("required"), list):
        merged["required"] = [*dict.fromkeys([*base["required"], *more["required"]])]
    return merged


def followed(node: Node, parts: Mapping[str, Any]) -> Node:
    """``node``, with what it refers to in place of its reference."""
    seen = set()
    while "$ref" in node:
        reference, node = node["$ref"], without(node, "$ref")
        if reference not in seen:
            seen.add(reference)
            node = merged(parts[reference], node)
    return node


def any_of(schemas: list[Any]) -> Any:
    different = [*{json_text(schema): schema for schema in schemas}.values()]
    return different[0] if len(different) == 1 else {"anyOf": different}


def describe(node: Node, keywords: list[str]) -> None:
    """Move keywords into the description, where the model still reads them."""
    if moved := {name: node.pop(name) for name in keywords if name in node}:
        node["description"] = f"{node.get('description', '')} {json_text(moved)}".strip()


def without(node: Node, keyword: str) -> Node:
    return {name: value for name, value in node.items() if name != keyword}


def json_text(value: object) -> str:
    return encode_json(value).decode()
