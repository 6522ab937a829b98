"""Counts a reply's tokens, with those that the API reports apart."""

from anyio_events import Model, Usage
from anyio_events.provider import MessageWriter

from .._catalogue import load_catalogue
from . import _events

# The server's own requests, to summarise the history or to ask a second model. The reply's counts leave them out.
_COUNTED_APART = ("compaction", "advisor_message")


def count(writer: MessageWriter, model: Model, given: _events.Usage) -> None:
    """Record the counts of a message's start or of its end."""
    # Some gateways fill the counts that they don't repeat with zeros. Input really falls to zero only when all of it
    # turns out to have been cached.
    has_input = given.input_tokens or given.cache_read_input_tokens or given.cache_creation_input_tokens
    writer.set_usage(
        input=given.input_tokens if has_input else None,
        output=given.output_tokens or None,
        cache_read=given.cache_read_input_tokens if has_input else None,
        cache_write=given.cache_creation_input_tokens if has_input else None,
        cache_write_long=_long_writes(given) if has_input else None,
        reasoning=given.output_tokens_details.thinking_tokens if given.output_tokens_details else None,
        searches=(given.server_tool_use.web_search_requests or None) if given.server_tool_use else None,
    )
    if given.iterations and (apart := [each for each in given.iterations if each.type in _COUNTED_APART]):
        _count_together(writer, model, [given, *apart])


def _count_together(writer: MessageWriter, model: Model, parts: list[_events.Usage]) -> None:
    """Each part is a request of its own, which has its own model's prices and its own tier of them."""
    total, long_writes, cost = Usage(), 0, 0.0
    for part in parts:
        usage = Usage(
            part.input_tokens or 0,
            part.output_tokens or 0,
            part.cache_read_input_tokens or 0,
            part.cache_creation_input_tokens or 0,
            searches=(part.server_tool_use.web_search_requests or 0) if part.server_tool_use else 0,
        )
        total += usage
        long_writes += _long_writes(part) or 0
        adviser = load_catalogue(model.provider).get(part.model) if part.model else None
        if prices := (adviser and adviser.prices) or model.prices:
            cost += prices.cost(usage, _long_writes(part) or 0).total
    writer.set_usage(
        input=total.input,
        output=total.output,
        cache_read=total.cache_read,
        cache_write=total.cache_write,
        cache_write_long=long_writes,
        cost=cost if model.prices else None,
    )


def _long_writes(usage: _events.Usage) -> int | None:
    return usage.cache_creation.ephemeral_1h_input_tokens if usage.cache_creation else None
