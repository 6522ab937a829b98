"""Builds a request to the Converse API."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from anyio_events import ReasoningLevel, Tool
from anyio_events.provider import Request, WireRequest, encode_json

from .._shared.claude import (
    cites_documents,
    plan_thinking,
    sampling,
    system_and_schema,
    tool_schema,
    without_refused_choice,
)
from .._shared.claude_turns import cacheable_ends, prefill
from .._shared.fields import forces_a_call, given
from .._shared.quirks import read_quirks
from ._files import file_rules, room_for_text
from ._messages import Style, write_messages
from ._options import BedrockOptions
from ._quirks import Quirks

_NO_OPTIONS = BedrockOptions()


def build_request(request: Request) -> WireRequest:
    quirks = read_quirks(request.model, Quirks)
    options: BedrockOptions = request.options or _NO_OPTIONS
    is_claude = quirks.bedrock_reasoning == "claude"
    level = options.level(request)
    choice, asked_call = without_refused_choice(request, quirks)
    system, schema = system_and_schema(request, quirks, asked_call)
    output: dict[str, Any] = {}

    if is_claude:
        thinking = plan_thinking(request, quirks, options)
        model_fields = given(**thinking.fields, anthropic_beta=thinking.betas)
        # Left to itself, Bedrock cuts Claude off far below its limit.
        max_tokens: int | None = thinking.max_tokens
        thinks, replay = thinking.on, thinking.replay
    else:
        model_fields = _reasoning_fields(level, quirks)
        thinks, replay = "reasoningConfig" in model_fields, True
        # Nova refuses a limit at its highest effort.
        max_tokens = None if thinks and level == "high" else request.max_tokens
        if quirks.bedrock_reasoning == "native" and level not in (None, "off"):
            output["effort"] = "low" if level == "minimal" else level

    tools = [{"systemTool": {"name": name}} for name in options.system_tools]
    tools += request.declarations(_write_tools, quirks)
    if request.tool_choice == "none":
        # Converse has no such choice, so the tools go. Claude has its own, which leaves its past calls as they were.
        if is_claude and tools and any(message.role == "toolResult" for message in request.context.messages):
            model_fields["tool_choice"] = {"type": "none"}
        else:
            tools = []

    can_prefill = quirks.prefill and quirks.claude_thinking != "adaptive" and not thinks
    citations = is_claude and cites_documents(request, options)
    style = Style(
        quirks,
        has_tools=bool(tools),
        system_tools=bool(options.system_tools and tools),
        signed_thinking=replay,
        citations=citations,
        room_for_text=room_for_text(request.context.messages) if citations else 0,
        prefill=prefill(request) if can_prefill else None,
        opening=None if quirks.system_field else system,
    )
    files = file_rules(large_documents=quirks.large_documents, citations=citations)
    messages = request.history(write_messages, style, files=files)
    instructions: list[dict[str, Any]] = [{"text": system}] if system and quirks.system_field else []
    if quirks.cache_points and request.cache_retention != "none":
        long = request.cache_retention == "long" and quirks.long_cache
        _mark_for_caching([instructions, *cacheable_ends(messages)], long=long, is_claude=is_claude)

    sampled = sampling(request, options, quirks, thinks=thinks)
    if schema is not None:
        structure = {"jsonSchema": {"name": "output", "schema": encode_json(schema).decode()}}
        output["textFormat"] = {"type": "json_schema", "structure": structure}
    guardrail = options.guardrail
    body = {
        "system": instructions,
        "messages": messages,
        "inferenceConfig": given(
            maxTokens=max_tokens, stopSequences=sampled.stop, temperature=sampled.temperature, topP=sampled.top_p
        ),
        "toolConfig": tools and given(tools=tools, toolChoice=_tool_choice(choice)),
        "outputConfig": output,
        "additionalModelRequestFields": model_fields,
        "guardrailConfig": guardrail and {"guardrailIdentifier": guardrail[0], "guardrailVersion": guardrail[1]},
        "requestMetadata": dict(options.request_metadata),
        "serviceTier": options.service_tier and {"type": options.service_tier},
    }
    return WireRequest(f"/model/{quote(request.model.id, safe='')}/converse-stream", given(**body))


def _reasoning_fields(level: ReasoningLevel | None, quirks: Quirks) -> dict[str, Any]:
    form = quirks.bedrock_reasoning
    if level is None or form in ("native", "none"):
        return {}
    if form == "nova":
        return {} if level == "off" else {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": level}}
    effort = "none" if level == "off" else level
    return {form: {"effort": effort} if form == "reasoning" else effort}


def _mark_for_caching(places: list[list[dict[str, Any]]], *, long: bool, is_claude: bool) -> None:
    point = {"cachePoint": {"type": "default", "ttl": "1h"} if long else {"type": "default"}}
    for blocks in places:
        # Nova refuses a cache point after a tool's result.
        if is_claude or not any("toolResult" in block for block in blocks):
            end = len(blocks)
            while end and not _takes_a_cache_point(blocks[end - 1], is_claude):
                end -= 1
            if end:
                blocks.insert(end, point)


def _takes_a_cache_point(block: dict[str, Any], is_claude: bool) -> bool:
    """A cache point is refused straight after a file, but for a document that Claude reads as one."""
    if document := block.get("document"):
        return is_claude and (document["format"] == "pdf" or "citations" in document)
    return "video" not in block and "audio" not in block


def _write_tools(tools: Sequence[Tool], quirks: Quirks) -> list[dict[str, Any]]:
    return [_tool(tool, quirks) for tool in tools]


def _tool(tool: Tool, quirks: Quirks) -> dict[str, Any]:
    spec = {"name": tool.name, "inputSchema": {"json": tool_schema(tool, quirks)}}
    return {"toolSpec": {**spec, "description": tool.description} if tool.description else spec}


def _tool_choice(choice: str | None) -> dict[str, Any] | None:
    # "auto" is the default, and many models refuse the field.
    if not forces_a_call(choice):
        return None
    return {"any": {}} if choice == "required" else {"tool": {"name": choice}}
