"""Builds a request to the Converse API."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from anyio_events import ReasoningLevel, Tool
from anyio_events.provider import Request, ToolResultsTurn, WireRequest, encode_json

from .._shared.claude import plan_thinking, system_and_schema, tool_schema
from .._shared.claude_turns import cacheable_ends, prompted, sendable
from .._shared.fields import forces_a_call, given
from .._shared.quirks import read_quirks
from ._messages import replayable, to_messages
from ._options import BedrockOptions
from ._quirks import Quirks


def build_request(request: Request) -> WireRequest:
    quirks = read_quirks(request.model, Quirks)
    options: BedrockOptions = request.options or BedrockOptions()
    is_claude = quirks.bedrock_reasoning == "claude"
    level = options.level(request)
    turns = request.turns()
    system, schema = system_and_schema(request, quirks)
    output: dict[str, Any] = {}

    if is_claude:
        thinking = plan_thinking(request, turns, quirks, options)
        model_fields = given(**thinking.fields, anthropic_beta=thinking.betas)
        # Left to itself, Bedrock cuts Claude off far below its limit.
        max_tokens: int | None = thinking.max_tokens
        thinks, replay = thinking.on, thinking.replay
    else:
        model_fields = _reasoning_fields(level, quirks)
        max_tokens = request.max_tokens
        thinks, replay = "reasoningConfig" in model_fields, True
        if quirks.bedrock_reasoning == "native" and level not in (None, "off"):
            output["effort"] = "low" if level == "minimal" else level

    tools = [{"systemTool": {"name": name}} for name in options.system_tools]
    tools += [_tool(tool) for tool in request.context.tools]
    if request.tool_choice == "none":
        # Converse has no such choice, so the tools go. Claude has its own, which leaves its past calls as they were.
        if is_claude and tools and any(isinstance(turn, ToolResultsTurn) for turn in turns):
            model_fields["tool_choice"] = {"type": "none"}
        else:
            tools = []

    turns = list(replayable(turns, quirks, system_tools=bool(options.system_tools and tools)))
    turns = sendable(turns, signed_thinking=replay, unsigned_thinking=quirks.unsigned_thinking)
    prefill = quirks.prefill and quirks.claude_thinking != "adaptive" and not thinks
    messages = to_messages(prompted(turns, request, prefill=prefill), quirks, has_tools=bool(tools))
    instructions: list[dict[str, Any]] = [{"text": system}] if system else []
    if not quirks.system_field:
        messages[0]["content"][:0], instructions = instructions, []
    if quirks.cache_points and request.cache_retention != "none":
        point = {"type": "default"} | ({"ttl": "1h"} if request.cache_retention == "long" and quirks.long_cache else {})
        for blocks in (instructions, *cacheable_ends(messages)):
            # Nova refuses a cache point after a tool's result.
            if blocks and (is_claude or not any("toolResult" in block for block in blocks)):
                blocks.append({"cachePoint": point})

    inference: dict[str, Any] = {"maxTokens": max_tokens, "stopSequences": list(options.stop_sequences)}
    if quirks.temperature and not thinks:
        inference.update(temperature=request.temperature, topP=options.top_p)
    if schema is not None:
        structure = {"jsonSchema": {"name": "output", "schema": encode_json(schema).decode()}}
        output["textFormat"] = {"type": "json_schema", "structure": structure}
    guardrail = options.guardrail
    body = {
        "system": instructions,
        "messages": messages,
        "inferenceConfig": given(**inference),
        "toolConfig": tools and given(tools=tools, toolChoice=_tool_choice(request.tool_choice)),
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


def _tool(tool: Tool) -> dict[str, Any]:
    spec = {"name": tool.name, "inputSchema": {"json": tool_schema(tool.parameters)}}
    return {"toolSpec": {**spec, "description": tool.description} if tool.description else spec}


def _tool_choice(choice: str | None) -> dict[str, Any] | None:
    # "auto" is the default, and many models refuse the field.
    if not forces_a_call(choice):
        return None
    return {"any": {}} if choice == "required" else {"tool": {"name": choice}}
