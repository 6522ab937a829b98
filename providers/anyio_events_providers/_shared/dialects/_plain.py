"""The plain form of a schema, which all dialects start from."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from ._nodes import (
    DEFS,
    UNIONS,
    Node,
    any_of,
    describe,
    has_type,
    merged,
    with_children,
)


def plain_parts(schema: Mapping[str, Any]) -> dict[str, Any]:
    """The root (``#``) and all that it refers to, by their new references, each in the plain form."""
    renamed = {"#": "#"}
    targets: list[tuple[str, Any]] = [("#", schema)]

    def plain(given: Any) -> Any:
        if not isinstance(given, Mapping):
            return {} if given is True else given
        node = _modernised(given)
        if "$ref" in node:
            reference = str(node["$ref"])
            if reference not in renamed and (target := _resolve(schema, reference)) is not None:
                name = DEFS + re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2], flags=re.ASCII)
                renamed[reference] = f"{name}_{len(renamed)}" if name in renamed.values() else name
                targets.append((renamed[reference], target))
            if reference in renamed:
                node["$ref"] = renamed[reference]
            else:  # We never fetch a reference, and vendors refuse one that leads nowhere.
                describe(node, ["$ref"])
        return _typed(with_children(node, plain))

    return {reference: plain(target) for reference, target in targets}  # the list grows as references are met


def _resolve(schema: Any, reference: str) -> Any:
    """What a JSON pointer into ``schema`` names, or None."""
    if not reference.startswith("#/"):
        return None
    for step in unquote(reference[2:]).split("/"):
        if isinstance(schema, list | tuple):
            schema = {str(index): each for index, each in enumerate(schema)}
        schema = schema.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(schema, Mapping) else None
    return schema if isinstance(schema, Mapping) or schema is True else None


def _modernised(given: Mapping[str, Any]) -> Node:
    """One schema, without its children's changes, in the spelling of draft 2020-12."""
    node = {
        name: value
        for name, value in given.items()
        if name not in ("$schema", "$id", "$defs", "definitions")
        and (value is not None or name in ("const", "default"))
    }
    if node.get("properties") == []:  # how PHP writes an empty object
        node["properties"] = {}
    only = node.get("allOf")
    if isinstance(only, list) and len(only) == 1 and isinstance(only[0], Mapping):
        del node["allOf"]
        node = merged(_modernised(only[0]), node)
    if not isinstance(node.get("required", []), list | tuple):  # draft 3 put `true` on the property
        del node["required"]
    if isinstance(node.get("items"), list | tuple):
        node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", True)
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)
    if node.pop("nullable", False) is True and isinstance(node.get("type"), str) and node["type"] != "null":
        node["type"] = [node["type"], "null"]
    return node


_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", type(None): "null"}


def _typed(node: Node) -> Node:
    """Spell out the type that a schema implies, and the items of an array."""
    if node.keys().isdisjoint(("type", "$ref", *UNIONS)):
        by_type: dict[str, list[Any]] = {}
        for value in [node["const"]] if "const" in node else node.get("enum", ()):
            kind = next((name for cls, name in _TYPES.items() if isinstance(value, cls)), "object")
            by_type.setdefault(kind, []).append(value)
        if len(by_type) > 1:  # Claude refuses an enum beside a list of types
            del node["enum"]
            node["anyOf"] = [_typed({"enum": values}) for values in by_type.values()]
        elif by_type:
            [node["type"]] = by_type
        elif "properties" in node:
            node["type"] = "object"
        elif "items" in node or "prefixItems" in node:
            node["type"] = "array"
    if has_type(node, "array") and not isinstance(node.get("items"), dict):
        first = node.get("prefixItems", [])
        if node.get("items") is False:
            node["maxItems"] = min(len(first), node.get("maxItems", len(first)))
        # Some servers read only `items`, so for a tuple it lists the types of all the places.
        node["items"] = any_of(first) if first and node.get("maxItems") == len(first) else {}
    return node
