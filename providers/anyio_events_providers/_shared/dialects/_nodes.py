"""Walking schemas, and small changes to one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from anyio_events.provider import encode_json

Node: TypeAlias = dict[str, Any]

_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs")
UNIONS = ("anyOf", "oneOf", "allOf")
_IN_LISTS = (*UNIONS, "prefixItems")
_SINGLE = (
    *("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"),
    *("unevaluatedItems", "unevaluatedProperties"),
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
    """The references that lead back to themselves. ``parts`` has the schema of each reference."""
    uses = {reference: references(part) for reference, part in parts.items()}
    return {reference for reference in uses if reference in reached(reference, uses)}


def reached(start: str, uses: Mapping[str, set[str]]) -> set[str]:
    """The references that ``start`` leads to, where ``uses`` has those that each one holds."""
    reached: set[str] = set()
    waiting = [start]
    while waiting:
        new = uses[waiting.pop()] - reached
        reached |= new
        waiting += new
    return reached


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
