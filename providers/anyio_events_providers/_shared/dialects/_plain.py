"""The plain form of a schema, which all dialects start from."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from ._nodes import DEFS, UNIONS, Node, any_of, describe, has_type, merged, with_children


def plain_parts(schema: Mapping[str, Any]) -> dict[str, Any]:
    """The root (``#``) and all that it refers to, by their new references, each in the plain form."""
    address = str(schema.get("$id") or "").removesuffix("#")
    labelled = _labelled_definitions(schema)
    renamed = {"#": "#"}
    names: set[str] = set()
    targets: list[tuple[str, Any]] = [("#", schema)]

    def plain(given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given if given is False else {}
        node = _modernised(given)
        if "$ref" in node:
            reference = str(node["$ref"])
            if reference.partition("#")[0] == address:  # the schema calls itself by its address
                reference = reference.removeprefix(address) or "#"
            target = None if reference in renamed else labelled.get(reference, _resolve(schema, reference))
            if target is not None:
                name = DEFS + re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2].lstrip("#"), flags=re.ASCII)
                while name in names:
                    name += f"_{len(names)}"
                names.add(name)
                renamed[reference] = name
                targets.append((name, target))
            if reference in renamed:
                node["$ref"] = renamed[reference]
            else:  # We never fetch a reference, and vendors refuse one that leads nowhere.
                describe(node, ["$ref"])
        return _typed(with_children(node, plain))

    return {reference: plain(target) for reference, target in targets}  # the list grows as references are met


def _labelled_definitions(schema: Mapping[str, Any]) -> dict[str, Any]:
    """The definitions that have an ``$id`` or an ``$anchor``, by the reference that names them."""
    labelled = {}
    for definitions in (schema.get("$defs"), schema.get("definitions")):
        for each in definitions.values() if isinstance(definitions, Mapping) else ():
            for keyword, prefix in (("$id", ""), ("$anchor", "#")):
                if isinstance(each, Mapping) and keyword in each:
                    labelled[f"{prefix}{each[keyword]}"] = each
    return labelled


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
        if name not in ("$schema", "$id", "$anchor", "$defs", "definitions")
        and (value is not None or name in ("const", "default"))
    }
    # Some APIs take only objects as schemas. No value fits `false`, so such a property or variant isn't offered.
    if "properties" in node:
        properties = node["properties"] if isinstance(node["properties"], Mapping) else {}  # PHP writes {} as []
        node["properties"] = {name: each for name, each in properties.items() if each is not False}
    for union in ("anyOf", "oneOf"):
        if isinstance(node.get(union), list):
            node[union] = [each for each in node[union] if each is not False] or node[union]
    if isinstance(node.get("dependencies"), Mapping):
        for name, each in node.pop("dependencies").items():
            keyword = "dependentRequired" if isinstance(each, list | tuple) else "dependentSchemas"
            node[keyword] = {**node.get(keyword, {}), name: each}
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
