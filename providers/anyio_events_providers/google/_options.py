"""The settings that only generateContent has."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from .._shared.fields import strings


@attrs.frozen(kw_only=True)
class GoogleOptions:
    """``options=`` for ``google-generative-ai``. Fields left as None aren't sent. For others, use ``extra_body``.

    Attributes:
        thinking_level: For Gemini 3 and later: ``minimal``, ``low``, ``medium``, ``high`` or ``xhigh``.
        thinking_budget: For Gemini 2.5, in tokens. 0 is off, and -1 leaves it to the model.
        include_thoughts: Whether summaries of the thinking are streamed. They are if thinking is asked for.
        server_tools: Tools that Google runs, in its own JSON, such as ``{"googleSearch": {}}``.
        safety_settings: The threshold for each category of harm, both in Google's words.
        cached_content: The name of a cache that was made beforehand. Implicit caching needs no setting.
        top_p: The probability mass to sample from.
        top_k: How many tokens to sample from.
        seed: The seed for sampling.
        stop_sequences: Texts at which the model stops.
    """

    thinking_level: str | None = None
    thinking_budget: int | None = None
    include_thoughts: bool | None = None
    server_tools: Sequence[Mapping[str, Any]] = ()
    safety_settings: Mapping[str, str] = attrs.field(factory=dict)
    cached_content: str | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    stop_sequences: tuple[str, ...] = attrs.field(default=(), converter=strings)

    def __attrs_post_init__(self) -> None:
        if self.thinking_level is not None and self.thinking_budget is not None:
            raise ValueError("give thinking_level or thinking_budget, not both")
