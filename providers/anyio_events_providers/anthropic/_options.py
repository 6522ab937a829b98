"""What only this wire can be asked."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs

from .._shared.claude import ClaudeOptions
from .._shared.fields import strings


@attrs.frozen(kw_only=True)
class AnthropicOptions(ClaudeOptions):
    """The ``options=`` of ``anthropic-messages``. Any other field of the API can be given in ``extra_body=``.

    Thinking gives way where the API refuses it: when ``tool_choice`` forces a call, and, on models that take a budget,
    when ``max_tokens`` is 1024 or less, or a tool loop began without it. While it is on, ``temperature``, ``top_p``
    and ``top_k`` aren't sent.

    Attributes:
        reasoning: How hard to think, as in ``stream_simple``.
        thinking_budget: Tokens to think with, on models that take a budget. It is kept below ``max_tokens``.
        thinking_display: ``omitted`` gives signatures without the text of the thinking.
        citations: Whether Claude cites the documents that it is given.
        top_p: Overrides the setting ``top_p``.
        top_k: Sample from only this many tokens.
        stop_sequences: Overrides the setting ``stop``.
        parallel_tool_calls: False allows at most one call in a reply.
        server_tools: Tools that Anthropic runs, in its own form: ``{"type": "web_search_20250305", "name": ...}``.
        betas: Names for the ``anthropic-beta`` header, besides those that the request needs.
        user_id: An opaque id of the end user.
        service_tier: Whether priority capacity may be used.
    """

    top_k: int | None = None
    parallel_tool_calls: bool = True
    server_tools: Sequence[Mapping[str, Any]] = attrs.field(default=(), hash=False)
    betas: tuple[str, ...] = attrs.field(default=(), converter=strings)
    user_id: str | None = None
    service_tier: Literal["auto", "standard_only"] | None = None
