"""Counts a reply's tokens, with those that the API reports apart."""

from __future__ import annotations

import attrs

from anyio_events import Model, Usage
from anyio_events.provider import MessageWriter

from .._catalogue import load_catalogue
from . import _events

# The server's own requests, to summarise the history or to ask a second model. The reply's counts leave them out.
_COUNTED_APART = ("compaction", "advisor_message")


@attrs.define
class _Part:
    """The tokens that one model is paid for."""

    usage: Usage = attrs.Factory(Usage)
    long_writes: int = 0
    model: str | None = None

    def update(self, given: _events.Usage) -> _Part:
        """Take newer counts. Some gateways fill those that they don't repeat with zeros."""
        counts = {"output": given.output_tokens or None}
        # Input really falls to zero only when all of it turns out to have been cached.
        if given.input_tokens or given.cache_read_input_tokens or given.cache_creation_input_tokens:
            counts |= {
                "input": given.input_tokens,
                "cache_read": given.cache_read_input_tokens,
                "cache_write": given.cache_creation_input_tokens,
            }
            if given.cache_creation and given.cache_creation.ephemeral_1h_input_tokens is not None:
                self.long_writes = given.cache_creation.ephemeral_1h_input_tokens
        if given.server_tool_use:
            counts["searches"] = given.server_tool_use.web_search_requests or None
        valid = {name: count for name, count in counts.items() if count is not None and 0 <= count < 2**53}
        self.usage = attrs.evolve(self.usage, **valid)  # type: ignore[arg-type]
        return self


class Counts:
    """Gives the writer the sum of the reply's own counts and those of the server's own requests."""

    def __init__(self, writer: MessageWriter, model: Model) -> None:
        self._writer = writer
        self._model = model
        self._own = _Part()
        self._apart: list[_Part] = []

    def update(self, given: _events.Usage | None) -> None:
        if given is None:
            return
        self._own.update(given)
        if given.iterations:
            apart = [each for each in given.iterations if each.type in _COUNTED_APART]
            self._apart = [_Part(model=each.model).update(each) for each in apart]
        parts = [self._own, *self._apart]
        self._writer.set_usage(
            input=sum(part.usage.input for part in parts),
            output=sum(part.usage.output for part in parts),
            cache_read=sum(part.usage.cache_read for part in parts),
            cache_write=sum(part.usage.cache_write for part in parts),
            cache_write_long=sum(part.long_writes for part in parts),
            reasoning=given.output_tokens_details.thinking_tokens if given.output_tokens_details else None,
            searches=self._own.usage.searches,
            cost=self._cost(parts) if self._apart else None,
        )

    def _cost(self, parts: list[_Part]) -> float | None:
        """Each part is a request of its own, which has its own model's prices and its own tier of them."""
        if self._model.prices is None:
            return None
        total = 0.0
        for part in parts:
            adviser = load_catalogue(self._model.provider).get(part.model) if part.model else None
            prices = (adviser and adviser.prices) or self._model.prices
            total += prices.cost(part.usage, part.long_writes).total
        return total
