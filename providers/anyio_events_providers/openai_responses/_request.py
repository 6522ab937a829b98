"""Builds a Responses request."""

from anyio_events.provider import Request, WireRequest

from .._shared.fields import without_none
from .._shared.openai import fields
from .._shared.openai.output import chat_format, output_format, system_prompt
from .._shared.quirks import read_quirks
from ._input import build_input
from ._options import OpenAIResponsesOptions
from ._quirks import Quirks
from ._tools import tool_fields

_LOWEST_LIMIT = 16
# OpenAI refuses summaries to organisations that aren't verified, and nothing tells us beforehand which those are.
_OPTIONAL = {"reasoning.summary": r"reasoning\.summary|reasoning summaries"}


def build_request(request: Request) -> WireRequest:
    quirks = read_quirks(request.model, Quirks)
    options: OpenAIResponsesOptions = request.options or OpenAIResponsesOptions()
    asked = output_format(request, quirks)
    system = system_prompt(request, quirks, asked)
    items = build_input(request, quirks, stored=options.store)
    effort = options.reasoning_effort or fields.effort(request.reasoning, quirks)
    summary = "auto" if quirks.reasoning_summary and effort not in (None, "none") else None
    include = [*dict.fromkeys([*options.include, *_encrypted_reasoning(request, quirks, effort)])]

    body = without_none(
        model=request.model.id,
        input=[{"role": quirks.system_role, "content": system}, *items] if system else items,
        stream=True,
        store=options.store if quirks.store or options.store else None,
        max_output_tokens=output_limit(request, quirks),
        reasoning=without_none(effort=effort, summary=options.reasoning_summary or summary) or None,
        include=include or None,
        text=without_none(format=asked, verbosity=options.verbosity) or None,
        response_format=chat_format(asked) if quirks.chat_response_format else None,
        service_tier=options.service_tier,
        **fields.sampling(request, quirks, effort) | without_none(top_p=options.top_p),
        **tool_fields(request, quirks, options),
        **fields.cache_fields(request, quirks, longest_ttl="12h"),
    )
    return WireRequest("/responses", body, fields.session_headers(request, quirks), optional=_OPTIONAL)


def output_limit(request: Request, quirks: Quirks) -> int | None:
    return max(request.max_tokens, _LOWEST_LIMIT) if request.max_tokens and quirks.max_output_tokens else None


def _encrypted_reasoning(request: Request, quirks: Quirks, effort: str | None) -> list[str]:
    """A model that doesn't reason refuses this, so it is asked for only where we know that the model does."""
    levels, wanted = request.model.reasoning_levels, quirks.encrypted_reasoning
    if wanted is None:
        wanted = bool(levels) or effort not in (None, "none")
    return ["reasoning.encrypted_content"] if wanted and levels != () else []
