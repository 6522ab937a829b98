"""Structured output: the format to ask for, and what the prompt must say."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from anyio_events.provider import Request, encode_json

from ..schemas import closed_schema
from .quirks import CommonQuirks

_ONLY_DESCRIBED = ("default", "uniqueItems", "minProperties", "maxProperties", "discriminator", "contentEncoding")
_NOT_STRICT = frozenset(
    {"allOf", "oneOf", "not", "if", "prefixItems", "contains", "patternProperties", "propertyNames"}
    | {"dependentRequired", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems"}
)
_FORMATS = (None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")


def output_format(request: Request, quirks: CommonQuirks) -> dict[str, Any] | None:
    """The format as Responses takes it."""
    schema = request.output_schema
    if schema is None or quirks.structured_output == "prompt":
        return None
    is_object = schema.get("type") == "object"
    if quirks.structured_output == "json_object":
        return {"type": "json_object"} if is_object else None
    if not is_object and not quirks.any_schema_root:
        return None
    asked: dict[str, Any] = {"type": "json_schema", "name": "output", "schema": schema}
    if quirks.strict_schema:
        closed = closed_schema(schema, require_all=True, unsupported=_ONLY_DESCRIBED)
        asked |= {"schema": closed, "strict": True} if _make_strict(closed) else {"strict": False}
    return asked


def chat_format(asked: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """The same format, as Chat Completions takes it."""
    rest = {name: value for name, value in (asked or {}).items() if name != "type"}
    return {"type": "json_schema", "json_schema": rest} if rest else asked


def system_prompt(request: Request, quirks: CommonQuirks, asked: Mapping[str, Any] | None) -> str:
    """The caller's prompt, and the schema if the format ``asked`` for doesn't show it to the model."""
    parts = [request.context.system_prompt or ""]
    if request.output_schema is not None and (quirks.schema_in_prompt or "schema" not in (asked or ())):
        schema = encode_json(request.output_schema).decode()
        parts.append(f"Answer with JSON alone, without a code fence. It must follow this JSON Schema:\n{schema}")
    return "\n\n".join([part for part in parts if part.strip()])


def _make_strict(node: Any) -> bool:
    """Adjust a closed schema in place, and tell whether strict mode takes it."""
    if not isinstance(node, dict) or not _NOT_STRICT.isdisjoint(node) or node.get("format") not in _FORMATS:
        return False
    if "$ref" in node and len(node) > 1:  # a reference must stand alone
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
    children = [*node.get("anyOf", ())]
    for name in ("properties", "$defs", "definitions"):
        children += node.get(name, {}).values()
    if "items" in node or node.get("type") == "array":
        children.append(node.get("items"))
    return not node.keys().isdisjoint(("type", "anyOf", "$ref", "enum", "const")) and all(map(_make_strict, children))
