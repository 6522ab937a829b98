"""Whether constrained decoding can express a fitted schema."""

from typing import Any

from ._dialect import Dialect
from ._nodes import DEFS, Node, has_type, recursive, walk, without

_NEVER_CONSTRAINED = frozenset(
    {"allOf", "oneOf", "not", "if", "prefixItems", "contains", "patternProperties", "propertyNames", "$dynamicRef"}
    | {"dependentRequired", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems"}
)


def can_constrain(fitted: Node, dialect: Dialect) -> bool:
    nodes = list(walk(fitted))
    if not all(_is_closed(node) for node, _ in nodes):
        return False
    fields = [
        (value, name in node.get("required", ()))
        for node, _ in nodes
        for name, value in node.get("properties", {}).items()
    ]
    counts = (
        (dialect.max_depth, max(depth + ("properties" in node) for node, depth in nodes)),
        (dialect.max_properties, len(fields)),
        (dialect.max_optional, sum(not required for _, required in fields)),
        (dialect.max_unions, sum("anyOf" in value or isinstance(value.get("type"), list) for value, _ in fields)),
        (dialect.max_enum_values, sum(len(node.get("enum", ())) for node, _ in nodes)),
    )
    if any(limit is not None and count > limit for limit, count in counts):
        return False
    parts = {"#": without(fitted, "$defs"), **{DEFS + name: part for name, part in fitted.get("$defs", {}).items()}}
    if not dialect.recursion:
        return not recursive(parts)
    # An optional property that has become required may have been the only way out of a recursion.
    return not recursive({reference: _unavoidable(part) for reference, part in parts.items()})


def _is_closed(node: Any) -> bool:
    """Whether a schema gives its value a type and, for an object, lists all the properties."""
    if not isinstance(node, dict) or not _NEVER_CONSTRAINED.isdisjoint(node):
        return False
    if len(node.keys() & {"type", "anyOf", "$ref"}) != 1:
        return False
    if "properties" in node or has_type(node, "object"):
        return node.get("additionalProperties") is False and {*node.get("required", ())} <= {*node["properties"]}
    return True


def _unavoidable(node: Node) -> Node:
    """The part of a closed schema that every value has."""
    if "$ref" in node:
        return node
    if len(node.get("anyOf", ())) == 1:
        return _unavoidable(node["anyOf"][0])
    names = node.get("required", ()) if node.get("type") == "object" else ()
    return {"properties": {name: _unavoidable(node["properties"][name]) for name in names}}
