"""The settings that only Chat Completions has."""

from collections.abc import Sequence

import attrs


@attrs.frozen(kw_only=True)
class OpenAIChatOptions:
    """``options=`` for ``openai-completions``. Fields left as None aren't sent. For others, use ``extra_body``.

    Attributes:
        reasoning_effort: The vendor's own word, such as ``high``, or ``none`` for off. It is sent in the vendor's form.
        parallel_tool_calls: Whether a reply may hold several calls.
        top_p: The probability mass to sample from.
        seed: Asks for repeatable sampling.
        stop: Text at which the reply ends.
        verbosity: ``low``, ``medium`` or ``high``.
        service_tier: Such as ``flex`` or ``priority``. Costs are still worked out at the standard prices.
    """

    reasoning_effort: str | None = None
    parallel_tool_calls: bool | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: str | Sequence[str] | None = None
    verbosity: str | None = None
    service_tier: str | None = None
