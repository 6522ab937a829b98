"""JSON Schemas: in the narrow form that constrained decoding takes, or asked for in the prompt."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from anyio_events.provider import encode_json

_MAPS_OF_SCHEMAS = ("properties", "$defs", "definitions")
_HOLDERS_OF_SCHEMAS = ("items", "prefixItems", "anyOf", "allOf", "oneOf", "additionalProperties")
_TYPED = ("type", "anyOf", "$ref", "enum", "const")
_NOT_CONSTRAINED = frozenset(
    {"allOf", "oneOf", "not", "if", "prefixItems", "contains", "patternProperties", "propertyNames"}
    | {"dependentRequired", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems"}
)


class _OpenObject(Exception):
    pass


def in_words(schema: Mapping[str, Any]) -> str:
    """The instruction that asks for a schema in the prompt."""
    shown = encode_json(schema).decode()
    return f"Answer with JSON alone, without a code fence. It must follow this JSON Schema:\n{shown}"


def rewritten(schema: Any, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """A copy in which ``change`` has been given a copy of each schema, the outer ones first."""
    if isinstance(schema, list | tuple):
        return [rewritten(each, change) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    node = change(dict(schema))
    for name in node.keys() & _MAPS_OF_SCHEMAS:
        node[name] = {key: rewritten(value, change) for key, value in node[name].items()}
    for name in node.keys() & _HOLDERS_OF_SCHEMAS:
        node[name] = rewritten(node[name], change)
    return node


def nodes(closed: Any) -> Iterator[Any]:
    """A closed schema, and all that it holds. An array that doesn't say what its items are gives None for them."""
    yield closed
    if isinstance(closed, dict):
        held = [
            *closed.get("anyOf", ()),
            *(each for name in _MAPS_OF_SCHEMAS for each in closed.get(name, {}).values()),
        ]
        if "items" in closed or closed.get("type") == "array":
            held.append(closed.get("items"))
        for each in held:
            yield from nodes(each)


def is_constrainable(closed: Any) -> bool:
    """Whether a closed schema gives every value a type, and has no keyword that constrained decoding refuses."""
    return all(
        isinstance(node, dict) and _NOT_CONSTRAINED.isdisjoint(node) and not node.keys().isdisjoint(_TYPED)
        for node in nodes(closed)
    )


def closed_schema(
    schema: Mapping[str, Any], *, require_all: bool, unsupported: Collection[str] = ()
) -> dict[str, Any] | None:
    """A copy in which no object takes further properties, or None if it has a free-form object, which can't be closed.

    With ``require_all``, optional properties become required. ``unsupported`` keywords are moved into the
    description: the model still reads them, and the reply is validated against the original schema anyway.
    """

    def close(node: dict[str, Any]) -> dict[str, Any]:
        closed = {name: value for name, value in node.items() if name not in unsupported}
        if moved := {name: value for name, value in node.items() if name in unsupported}:
            closed["description"] = f"{node.get('description', '')} {encode_json(moved).decode()}".strip()
        if "oneOf" in closed and "anyOf" not in closed:
            closed["anyOf"] = closed.pop("oneOf")
        kind = closed.get("type")
        if "properties" in closed or "object" in (kind if isinstance(kind, list) else [kind]):
            if closed.get("additionalProperties", "properties" not in closed) is not False:
                raise _OpenObject
            closed["additionalProperties"] = False
            if require_all:
                closed["required"] = list(closed.get("properties", ()))
        return closed

    try:
        result: dict[str, Any] = rewritten(schema, close)
    except _OpenObject:
        return None
    return result
