"""What only this wire can be asked."""

from collections.abc import Mapping
from typing import Literal

import attrs

from .._shared.claude import ClaudeOptions
from .._shared.fields import strings


@attrs.frozen(kw_only=True)
class BedrockOptions(ClaudeOptions):
    """The ``options=`` of ``bedrock-converse-stream``. Any other field of the API can be given in ``extra_body=``.

    Claude's thinking gives way as it does for ``AnthropicOptions``.

    Attributes:
        reasoning: How hard to think, as in ``stream_simple``.
        thinking_budget: Tokens to think with, on Claudes that take a budget. It is kept below ``max_tokens``.
        thinking_display: ``omitted`` gives Claude's signatures without the text of its thinking.
        citations: Whether Claude cites the documents that it is given.
        top_p: Overrides the setting ``top_p``.
        stop_sequences: Overrides the setting ``stop``.
        system_tools: The names of tools that Bedrock runs, such as ``nova_grounding``.
        guardrail: The id and the version of a guardrail.
        request_metadata: Labels for the invocation log.
        service_tier: Which capacity to use.
    """

    system_tools: tuple[str, ...] = attrs.field(default=(), converter=strings)
    guardrail: tuple[str, str] | None = None
    request_metadata: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    service_tier: Literal["priority", "default", "flex", "reserved"] | None = None
