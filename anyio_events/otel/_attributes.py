"""Requests, replies and messages as the attributes of OpenTelemetry's GenAI conventions.

The names are spelt out here, because the package of constants marks them as deprecated and lacks some.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, assert_never
from urllib.parse import urlsplit

from ..llm import (
    AssistantMessage,
    Context,
    FileContent,
    ImageContent,
    Model,
    Request,
    TextContent,
    ThinkingContent,
    Tool,
    ToolCall,
    ToolResultMessage,
    Usage,
    plain_json,
    safe_url,
)

type Attributes = Mapping[str, Any]

_PROVIDER_NAMES = {
    "amazon-bedrock": "aws.bedrock",
    "anthropic-foundry": "azure.ai.inference",
    "anthropic-vertex": "gcp.vertex_ai",
    "azure": "azure.ai.openai",
    "google": "gcp.gemini",
    "google-vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


def present(attributes: Attributes) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def of_model(model: Model) -> Attributes:
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDER_NAMES.get(model.provider, model.provider),
        "gen_ai.request.model": model.id,
    }


def of_request(request: Request) -> Attributes:
    return {
        "gen_ai.conversation.id": request.session_id,
        "gen_ai.output.type": None if request.output_schema is None else "json",
        "gen_ai.request.max_tokens": request.max_tokens,
        "gen_ai.request.reasoning.level": request.reasoning,
        "gen_ai.request.seed": request.seed,
        "gen_ai.request.stop_sequences": request.stop or None,
        "gen_ai.request.stream": True,
        "gen_ai.request.temperature": request.temperature,
        "gen_ai.request.top_p": request.top_p,
    }


def of_reply(message: AssistantMessage) -> Attributes:
    return {
        "gen_ai.usage.cache_read.input_tokens": message.usage.cache_read or None,
        "gen_ai.usage.cache_write.input_tokens": message.usage.cache_write or None,
        "gen_ai.usage.reasoning.output_tokens": message.usage.reasoning or None,
        "gen_ai.response.id": message.response_id,
        "gen_ai.response.finish_reasons": [_finish_reason(message)],
        "anyio_events.request_id": message.request_id,
    }


def of_server(url: str | None) -> Attributes:
    with suppress(ValueError):  # The attempt itself reports a malformed URL.
        if (parts := urlsplit(url or "")).hostname:
            port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
            return {"server.address": parts.hostname, "server.port": port}
    return {}


def of_usage(usage: Usage) -> Attributes:
    if not usage.total_tokens:
        return {}
    return {
        # The conventions count cached tokens as input, and we don't.
        "gen_ai.usage.input_tokens": usage.input + usage.cache_read + usage.cache_write,
        "gen_ai.usage.output_tokens": usage.output,
        "anyio_events.cost": usage.cost and usage.cost.total,
    }


def _finish_reason(message: AssistantMessage) -> str:
    if message.failure is not None and message.failure.kind == "content_filter":
        return "content_filter"
    return "tool_call" if message.stop_reason == "toolUse" else message.stop_reason or "aborted"


def structured(items: Any) -> Any:
    """``items`` as the lists, dicts and plain values that a span can hold. An empty list is left out."""
    try:
        return None if items == [] else plain_json(items)
    except TypeError, ValueError, RecursionError:
        return None  # The request will fail for the same reason, and report it as it does without tracing.


def of_context(context: Context) -> Attributes:
    instructions = [{"type": "text", "content": context.system_prompt}] if context.system_prompt else []
    tools = [
        {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in context.tools
        if isinstance(tool, Tool)
    ]
    return {
        "gen_ai.system_instructions": structured(instructions),
        "gen_ai.tool.definitions": structured(tools),
        "gen_ai.input.messages": input_messages(context.messages),
    }


def input_messages(messages: Iterable[Any]) -> Any:
    return structured([*map(_message, messages)])


def output_messages(replies: Iterable[AssistantMessage]) -> Any:
    return structured([{**_message(reply), "finish_reason": _finish_reason(reply)} for reply in replies])


def _message(message: Any) -> dict[str, Any]:
    if isinstance(message, ToolResultMessage):
        response = {"type": "tool_call_response", "id": message.tool_call_id, "response": message.text}
        return {"role": "tool", "parts": [response]}
    return {"role": message.role, "parts": [*map(_part, message.content)]}


def _part(block: TextContent | ThinkingContent | ToolCall | ImageContent | FileContent) -> dict[str, Any]:
    match block:
        case TextContent():
            return {"type": "text", "content": block.text}
        case ThinkingContent():
            return {"type": "reasoning", "content": block.thinking}
        case ToolCall():
            return {"type": "tool_call", "id": block.id, "name": block.name, "arguments": block.arguments}
        case ImageContent() | FileContent():
            family = block.mime_type.partition("/")[0]
            modality = family if family in ("image", "audio", "video") else "document"
            described = {"modality": modality, "mime_type": block.mime_type}
            if isinstance(block, FileContent) and block.url:
                return {"type": "uri", **described, "uri": safe_url(block.url)}
            if isinstance(block, FileContent) and block.file_id:
                return {"type": "file", **described, "file_id": block.file_id}
            return {"type": "blob", **described, "content": ""}
        case _:
            assert_never(block)
