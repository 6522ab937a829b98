"""Mends two slips that models often make in a call's arguments, by the tool's schema. No I/O."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ..llm import parse_model_json

_MAX_REFERENCES = 20


def mended(value: Any, schema: Any, root: Mapping[str, Any]) -> Any:
    """``value``, with a JSON string decoded where a structure is wanted, and null left out where a default is."""
    choices = list(_choices(schema, root))
    if isinstance(value, str) and not _allows("string", choices):
        with suppress(ValueError):
            decoded = parse_model_json(value)
            value = decoded if isinstance(decoded, dict | list) else value
    if isinstance(value, list) and (array := _only("array", choices)):
        prefix = array.get("prefixItems", ())
        schemas = itertools.chain(prefix, itertools.repeat(array.get("items")))
        return [mended(item, next(schemas), root) for item in value]
    if isinstance(value, dict) and (record := _only("object", choices)):
        known, others = record.get("properties", {}), record.get("additionalProperties")
        optional = known.keys() - record.get("required", ())
        return {
            name: mended(item, known.get(name, others), root)
            for name, item in value.items()
            if not (item is None and name in optional and not _allows("null", list(_choices(known[name], root))))
        }
    return value


def _choices(schema: Any, root: Mapping[str, Any], depth: int = 0) -> Iterator[Mapping[str, Any]]:
    """The plain schemas of which a value must fit one. What can't be worked out allows anything."""
    if not isinstance(schema, Mapping) or depth > _MAX_REFERENCES:
        yield {}
    elif "$ref" in schema:
        target: Any = root
        for step in schema["$ref"].split("/")[1:]:
            target = target.get(step) if isinstance(target, Mapping) else None
        yield from _choices(target, root, depth + 1)
    elif "type" not in schema and (parts := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")):
        for part in parts:
            yield from _choices(part, root, depth + 1)
    else:
        yield schema


def _allows(kind: str, choices: list[Mapping[str, Any]]) -> bool:
    def allows(schema: Mapping[str, Any]) -> bool:
        if kind == "null" and "enum" in schema:
            return None in schema["enum"]
        types = schema.get("type", kind)
        return kind == types or (isinstance(types, list) and kind in types)

    return any(map(allows, choices))


def _only(kind: str, choices: list[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    fitting = [schema for schema in choices if _allows(kind, [schema])]
    return fitting[0] if len(fitting) == 1 else None
