"""JSON Schemas, in the narrow form that constrained decoding takes."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from anyio_events.provider import encode_json

_MAPS_OF_SCHEMAS = ("properties", "$defs", "definitions")
_HOLDERS_OF_SCHEMAS = ("items", "prefixItems", "anyOf", "allOf", "oneOf")


class _OpenObject(Exception):
    pass


def closed_schema(
    schema: Mapping[str, Any], *, require_all: bool, unsupported: Collection[str] = ()
) -> dict[str, Any] | None:
    """A copy in which no object takes further properties, or None if it has a free-form object, which can't be closed.

    With ``require_all``, optional properties become required. ``unsupported`` keywords are moved into the
    description: the model still reads them, and the reply is validated against the original schema anyway.
    """

    def close(node: Any) -> Any:
        if isinstance(node, list | tuple):
            return [close(item) for item in node]
        if not isinstance(node, Mapping):
            return node
        closed = {name: value for name, value in node.items() if name not in unsupported}
        if moved := {name: value for name, value in node.items() if name in unsupported}:
            closed["description"] = f"{node.get('description', '')} {encode_json(moved).decode()}".strip()
        for name in closed.keys() & _MAPS_OF_SCHEMAS:
            closed[name] = {key: close(value) for key, value in closed[name].items()}
        for name in closed.keys() & _HOLDERS_OF_SCHEMAS:
            closed[name] = close(closed[name])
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
        result: dict[str, Any] = close(schema)
    except _OpenObject:
        return None
    return result
