"""Token counts, under all the names that OpenAI and compatible servers give them."""

import msgspec

from anyio_events.provider import MessageWriter

_TICKS_IN_A_DOLLAR = 1e10


class _Writes(msgspec.Struct, gc=False):
    ttl_12h_tokens: int | None = None


class _ServerTools(msgspec.Struct, gc=False):
    web_search_requests: int | None = None  # OpenRouter
    web_search_calls: int | None = None  # xAI
    x_search_calls: int | None = None


class _Details(msgspec.Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_tokens_details: _Writes | None = None
    reasoning_tokens: int | None = None


class _Cost(msgspec.Struct, gc=False):
    total_cost: float | None = None
    upstream_inference_cost: float | None = None


class WireUsage(msgspec.Struct, gc=False):
    total_tokens: int | None = None
    # Chat Completions
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    # Responses
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None
    # Other vendors
    cached_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | _Cost | None = None
    cost_details: _Cost | None = None
    cost_in_usd_ticks: float | None = None
    is_byok: bool | None = None
    server_tool_use: _ServerTools | None = None
    server_tool_use_details: _ServerTools | None = None
    server_side_tool_usage_details: _ServerTools | None = None
    num_search_queries: int | None = None


_NO_DETAILS = _Details()


class UsageReader:
    """Keeps the latest of each count, since ours are differences of figures that may come in separate payloads."""

    def __init__(self, writer: MessageWriter, *, long_cache: bool = False) -> None:
        self._writer = writer
        self._long_cache = long_cache  # whether writes are long-lived, unless the vendor tells them apart
        self._counts = [0] * 6

    def read(self, usage: WireUsage) -> None:
        inputs = usage.prompt_tokens_details or usage.input_tokens_details or _NO_DETAILS
        outputs = usage.completion_tokens_details or usage.output_tokens_details or _NO_DETAILS
        latest = (
            usage.prompt_tokens or usage.input_tokens,
            usage.completion_tokens or usage.output_tokens,
            usage.total_tokens,
            outputs.reasoning_tokens or usage.reasoning_tokens,
            inputs.cached_tokens
            or usage.prompt_cache_hit_tokens
            or usage.cached_tokens
            or usage.cache_read_input_tokens,
            inputs.cache_write_tokens or usage.cache_creation_input_tokens,
        )
        self._counts = [new or old for new, old in zip(latest, self._counts, strict=True)]
        prompt, output, total, reasoning, read, written = self._counts

        # Reasoning belongs inside the output, and the cache inside the prompt. The total gives away those who differ.
        outside, cached = total - prompt - output, read + written
        if outside == reasoning:
            output += reasoning
        if cached <= prompt and (outside != cached or outside == reasoning):
            prompt -= cached
        by_lifetime = inputs.cache_write_tokens_details
        self._writer.set_usage(
            input=prompt,
            output=output,
            cache_read=read,
            cache_write=written,
            cache_write_long=by_lifetime.ttl_12h_tokens if by_lifetime else written if self._long_cache else None,
            reasoning=reasoning,
            searches=_searches(usage),
            cost=_cost(usage),
        )


def _searches(usage: WireUsage) -> int | None:
    if tools := usage.server_tool_use_details or usage.server_tool_use or usage.server_side_tool_usage_details:
        return (tools.web_search_requests or 0) + (tools.web_search_calls or 0) + (tools.x_search_calls or 0) or None
    return usage.num_search_queries  # Perplexity


def _cost(usage: WireUsage) -> float | None:
    if usage.cost_in_usd_ticks is not None:  # xAI
        return usage.cost_in_usd_ticks / _TICKS_IN_A_DOLLAR
    if isinstance(usage.cost, _Cost):  # Perplexity
        return usage.cost.total_cost
    if usage.is_byok and usage.cost_details:  # with the user's own key, OpenRouter's cost is only its fee
        return (usage.cost or 0) + (usage.cost_details.upstream_inference_cost or 0)
    return usage.cost
