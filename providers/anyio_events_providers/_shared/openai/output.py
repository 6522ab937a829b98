"""Structured output: the format to ask for, and what the prompt must say."""

from collections.abc import Mapping
from typing import Any

import attrs

from anyio_events.provider import Request

from ..dialects import CLAUDE_OUTPUT, Dialect, fit_output, in_words
from .fields import call_in_words, offered_tools
from .quirks import CommonQuirks

_LOOSE = Dialect(any_pattern=False)
_STRICT = Dialect(
    described=frozenset(
        {"default", "examples", "uniqueItems", "minProperties", "maxProperties", "discriminator"}
        | {"contentEncoding", "contentMediaType", "contentSchema"}
    ),
    formats=frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}),
    any_pattern=False,
    lone_references=True,
    constrained=True,
    all_required=True,
    max_depth=10,
    max_properties=5000,
    max_enum_values=1000,
)
_STRICT_FOR_CLAUDE = attrs.evolve(CLAUDE_OUTPUT, max_unions=16, max_optional=24)


def output_format(request: Request, quirks: CommonQuirks) -> dict[str, Any] | None:
    """The format as Responses takes it, or None if only the prompt can ask for the schema."""
    schema = request.output_schema
    if schema is None or quirks.structured_output == "prompt":
        return None
    if not quirks.schema_with_tools and offered_tools(request, quirks).tools:
        return None
    for_claude = quirks.output_dialect == "claude"
    strict = fit_output(schema, _STRICT_FOR_CLAUDE if for_claude else _STRICT) if quirks.strict_schema else None
    if for_claude and strict is None:  # Claude enforces every schema that it is given
        return None
    fitted = strict or fit_output(schema, _LOOSE) or {}
    is_object = fitted.get("type") == "object"
    if quirks.structured_output == "json_object":
        return {"type": "json_object"} if is_object else None
    if not quirks.any_schema_root and not (is_object and fitted.keys().isdisjoint(("anyOf", "oneOf", "allOf"))):
        return None
    asked = {"type": "json_schema", "name": "output", "schema": fitted}
    return {**asked, "strict": strict is not None} if quirks.strict_schema else asked


def chat_format(asked: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """The same format, as Chat Completions takes it."""
    rest = {name: value for name, value in (asked or {}).items() if name != "type"}
    return {"type": "json_schema", "json_schema": rest} if rest else asked


def system_prompt(request: Request, quirks: CommonQuirks, asked: Mapping[str, Any] | None) -> str:
    """The caller's prompt, the schema if the format ``asked`` for doesn't show it, and a call that can't be forced."""
    parts = [request.context.system_prompt or ""]
    if request.output_schema is not None and (quirks.schema_in_prompt or "schema" not in (asked or ())):
        parts.append(in_words(request.output_schema))
    parts.append(call_in_words(request, quirks) or "")
    return "\n\n".join([part for part in parts if part.strip()])
