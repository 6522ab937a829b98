"""The settings that only Responses has."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from .._shared.fields import strings


@attrs.frozen(kw_only=True)
class OpenAIResponsesOptions:
    """``options=`` for ``openai-responses``. Fields left as None aren't sent. For others, use ``extra_body``.

    Attributes:
        reasoning_effort: The vendor's own word, such as ``high``, or ``none`` for off.
        reasoning_summary: ``auto``, ``concise`` or ``detailed``. With an effort, the default is ``auto``.
        server_tools: Tools that the vendor runs, in its own JSON, such as ``{"type": "web_search"}``.
        include: Further output to ask for, such as ``web_search_call.action.sources``.
        store: Let the vendor keep the reply.
        parallel_tool_calls: Whether a reply may hold several calls.
        top_p: The probability mass to sample from.
        verbosity: ``low``, ``medium`` or ``high``.
        service_tier: Such as ``flex`` or ``priority``. Costs are still worked out at the standard prices.
    """

    reasoning_effort: str | None = None
    reasoning_summary: str | None = None
    server_tools: Sequence[Mapping[str, Any]] = ()
    include: tuple[str, ...] = attrs.field(default=(), converter=strings)
    store: bool = False
    parallel_tool_calls: bool | None = None
    top_p: float | None = None
    verbosity: str | None = None
    service_tier: str | None = None
