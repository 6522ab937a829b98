"""Structured output: the format to ask for, and what the prompt must say."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from anyio_events.provider import Request

from ..schemas import closed_schema, in_words, is_constrainable, nodes, rewritten
from .quirks import CommonQuirks

_ONLY_DESCRIBED = ("default", "uniqueItems", "minProperties", "maxProperties", "discriminator", "contentEncoding")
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
        if is_constrainable(closed) and all(node.get("format") in _FORMATS for node in nodes(closed)):
            asked |= {"schema": rewritten(closed, _lone_reference), "strict": True}
        else:
            asked["strict"] = False
    return asked


def chat_format(asked: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """The same format, as Chat Completions takes it."""
    rest = {name: value for name, value in (asked or {}).items() if name != "type"}
    return {"type": "json_schema", "json_schema": rest} if rest else asked


def system_prompt(request: Request, quirks: CommonQuirks, asked: Mapping[str, Any] | None) -> str:
    """The caller's prompt, and the schema if the format ``asked`` for doesn't show it to the model."""
    parts = [request.context.system_prompt or ""]
    if request.output_schema is not None and (quirks.schema_in_prompt or "schema" not in (asked or ())):
        parts.append(in_words(request.output_schema))
    return "\n\n".join([part for part in parts if part.strip()])


def _lone_reference(node: dict[str, Any]) -> dict[str, Any]:
    """In strict mode, a reference must stand alone."""
    if "$ref" in node and len(node) > 1:
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return node
