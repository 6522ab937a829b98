"""Builds a Chat Completions request."""

from collections.abc import Sequence
from typing import Any

from anyio_events import ReplyError, Tool
from anyio_events.provider import Request, WireRequest

from .._shared.fields import forces_a_call, names_a_tool, without_none
from .._shared.openai import fields
from .._shared.openai.output import chat_format, output_format, system_prompt
from .._shared.openai.search import search_tools
from .._shared.quirks import read_quirks
from ._messages import build_messages
from ._options import OpenAIChatOptions
from ._quirks import Quirks


def build_request(request: Request) -> WireRequest:
    quirks = read_quirks(request.model, Quirks)
    options: OpenAIChatOptions = request.options or OpenAIChatOptions()
    asked = output_format(request, quirks)
    level = _reasoning_level(request, quirks, options)
    effort = fields.effort(level, quirks)
    if effort and level == options.reasoning_effort != "off":  # already the vendor's own word
        effort = level

    body = without_none(
        model=request.model.id,
        messages=build_messages(request, quirks, system_prompt(request, quirks, asked)),
        stream=True,
        stream_options={"include_usage": True} if quirks.stream_usage else None,
        store=False if quirks.store else None,
        response_format=chat_format(asked),
        reasoning_format=quirks.reasoning_format,
        verbosity=options.verbosity,
        service_tier=options.service_tier,
        **_sampling_fields(request, quirks, options, effort),
        **_tool_fields(request, quirks, options),
        **_reasoning_fields(level, effort, quirks),
        **fields.cache_fields(request, quirks, longest_ttl="30m"),
    )
    if quirks.max_tokens_field and request.max_tokens is not None:
        body[quirks.max_tokens_field] = request.max_tokens
    return WireRequest("/chat/completions", body, fields.session_headers(request, quirks))


def _sampling_fields(
    request: Request, quirks: Quirks, options: OpenAIChatOptions, effort: str | None
) -> dict[str, Any]:
    """The common settings go where the model takes them. The wire's own options always go, and win."""
    return {
        **fields.sampling(request, quirks, effort),
        "stop": list(request.stop) if request.stop and quirks.stop else None,
        quirks.seed_field: request.seed if quirks.seed else None,
        **without_none(top_p=options.top_p, stop=options.stop, **{quirks.seed_field: options.seed}),
    }


def _tool_fields(request: Request, quirks: Quirks, options: OpenAIChatOptions) -> dict[str, Any]:
    offered = fields.offered_tools(request, quirks)
    search = search_tools(offered, "openrouter" if quirks.web_search == "openrouter" else None)
    tools = [*offered.declarations(_declarations, quirks), *search]
    if not tools:  # an empty list is refused, and so is a choice among none
        return {}
    choice: Any = fields.tool_choice(request, quirks)
    if names_a_tool(choice):
        choice = {"type": "function", "function": {"name": choice}}
    return {
        "tools": tools,
        "tool_choice": choice,
        "parallel_tool_calls": options.parallel_tool_calls,
        "tool_stream": quirks.tool_stream or None,
    }


def _declarations(tools: Sequence[Tool], quirks: Quirks) -> list[dict[str, Any]]:
    return [{"type": "function", "function": fields.function(tool, quirks)} for tool in tools]


def _reasoning_level(request: Request, quirks: Quirks, options: OpenAIChatOptions) -> str | None:
    level = "off" if options.reasoning_effort == "none" else options.reasoning_effort or request.reasoning
    if not request.tools:
        return level
    if not quirks.reasoning_with_tools:
        if level not in (None, "off"):
            text = f"{request.model.id} can't reason and use tools on openai-completions; use api='openai-responses'"
            raise ReplyError(text, "invalid_request")
        return "off"
    forced = forces_a_call(fields.tool_choice(request, quirks))
    return "off" if forced and not quirks.reasoning_with_forced_tool else level


def _reasoning_fields(level: str | None, effort: str | None, quirks: Quirks) -> dict[str, Any]:
    if level is None:
        return {}
    on = level != "off"
    switch: dict[str, Any]
    match quirks.reasoning_form:
        case "effort":
            return {"reasoning_effort": effort}
        case "openrouter":
            return {"reasoning": {"effort": effort} if effort else {"enabled": on}}
        case "prompt_mode":
            return {"prompt_mode": "reasoning"} if on else {}
        case "zai" if on:
            switch = {"thinking": {"type": "enabled", "clear_thinking": False}}
        case "deepseek" | "zai":
            switch = {"thinking": {"type": "enabled" if on else "disabled"}}
        case "together":
            switch = {"reasoning": {"enabled": on}}
        case "template":
            switch = {"chat_template_kwargs": {"enable_thinking": on}}
    return {**switch, "reasoning_effort": effort if on else None}
