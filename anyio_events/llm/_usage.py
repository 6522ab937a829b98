"""Token counts, prices and cost."""

from collections.abc import Sequence
from typing import Any

import attrs

from ._frozen import replaced

_ABSURD = 2**53


@attrs.frozen(slots=False)
class Cost:
    """What a reply cost, in US dollars.

    Attributes:
        input: For uncached input.
        output: For output.
        cache_read: For input that was read from the cache.
        cache_write: For input that was written to the cache.
        total: The vendor's own figure where it gives one, or else the sum of the others.
        searches: For web searches.
    """

    input: float = 0.0
    output: float = 0.0
    cache_read: float = 0.0
    cache_write: float = 0.0
    total: float = 0.0
    searches: float = attrs.field(default=0.0, kw_only=True)

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.total + other.total,
            searches=self.searches + other.searches,
        )


@attrs.frozen(slots=False)
class Usage:
    """The tokens of a reply, or of several: ``sum(reply.usage for reply in replies)``.

    A sum is final only if every reply in it is, and its cost is unknown if a reply has tokens but no price. A reply
    with no counts at all adds nothing to the cost, but the sum is then not final. ``Usage()`` changes no sum.

    Attributes:
        input: Input tokens that were neither read from the cache nor written to it.
        output: Output tokens, reasoning included.
        cache_read: Input tokens read from the cache.
        cache_write: Input tokens written to the cache.
        cost: None where the price or the counts are unknown.
        final: False unless the vendor counted the whole reply. After an abort, the true counts may be higher.
        reasoning: The part of ``output`` that was reasoning, or 0 if the vendor doesn't say.
        searches: The web searches that the vendor charges for.
        uncounted: Whether it includes a reply that has no counts. This tells such a reply from ``Usage()``.
    """

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: Cost | None = None
    final: bool = False
    reasoning: int = attrs.field(default=0, kw_only=True)
    searches: int = attrs.field(default=0, kw_only=True)
    uncounted: bool = attrs.field(default=False, kw_only=True, eq=False, repr=False)

    @property
    def total_tokens(self) -> int:
        """The sum of the four counts."""
        return self.input + self.output + self.cache_read + self.cache_write

    def __add__(self, other: Usage) -> Usage:
        if not isinstance(other, Usage):
            return NotImplemented
        for empty, rest in ((self, other), (other, self)):
            if empty == _NOTHING:
                return attrs.evolve(rest, final=False, uncounted=True) if empty.uncounted else rest
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.cost + other.cost if self.cost and other.cost else None,
            self.final and other.final,
            reasoning=self.reasoning + other.reasoning,
            searches=self.searches + other.searches,
            uncounted=self.uncounted or other.uncounted,
        )

    def __radd__(self, other: int) -> Usage:
        """``sum()`` starts from 0."""
        return self if other == 0 else NotImplemented


_NOTHING = Usage()


@attrs.frozen
class Prices:
    """A model's prices, in US dollars for a million tokens.

    Attributes:
        input: For uncached input.
        output: For output.
        cache_read: For cache reads. By default, the price of input.
        cache_write: For cache writes. By default, the price of input.
        cache_write_long: For writes to a long-lived cache. By default, ``cache_write``.
        tiers: Pairs of a size of the whole input and the prices that apply above it, in rising order.
        searches: For a thousand web searches, in every tier. None if it is unknown; searches then add nothing.
    """

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_long: float | None = None
    tiers: tuple[tuple[int, Prices], ...] = ()
    searches: float | None = None

    def cost(self, usage: Usage, long_writes: int = 0) -> Cost:
        """The cost of ``usage``, of whose cache writes ``long_writes`` went to a long-lived cache."""
        whole_input = usage.total_tokens - usage.output
        prices = self
        for above, tier in self.tiers:
            if whole_input > above:
                prices = tier
        read = prices.input if prices.cache_read is None else prices.cache_read
        write = prices.input if prices.cache_write is None else prices.cache_write
        write_long = write if prices.cache_write_long is None else prices.cache_write_long
        long_writes = min(long_writes, usage.cache_write)
        parts = (
            usage.input * prices.input / 1e6,
            usage.output * prices.output / 1e6,
            usage.cache_read * read / 1e6,
            ((usage.cache_write - long_writes) * write + long_writes * write_long) / 1e6,
        )
        searches = usage.searches * (self.searches or 0) / 1e3
        return Cost(*parts, sum(parts) + searches, searches=searches)


class UsageTally:
    """The latest figures that a vendor gave for one reply. It never changes, so a snapshot can read it later."""

    __slots__ = ("_figures", "_prices")

    def __init__(self, prices: Prices | None, figures: Sequence[Any] = (None,) * 8) -> None:
        self._prices = prices
        self._figures = figures

    def updated(self, figures: tuple[float | None, ...]) -> UsageTally:
        """With newer figures, in the order in which :meth:`usage` reads them. Itself, if nothing changed."""
        merged = None
        for index, figure in enumerate(figures):
            if figure is not None and figure != self._figures[index] and 0 <= figure < _ABSURD:
                merged = merged or list(self._figures)
                merged[index] = figure
        return self if merged is None else UsageTally(self._prices, merged)

    def usage(self, final: bool = False) -> Usage:
        input, output, cache_read, cache_write, long_writes, charged, reasoning, searches = self._figures
        counted = bool(input or output or cache_read or cache_write)
        usage = Usage(
            input or 0,
            output or 0,
            cache_read or 0,
            cache_write or 0,
            final=final and counted,
            reasoning=reasoning or 0,
            searches=searches or 0,
            uncounted=not counted,
        )
        cost = self._prices.cost(usage, long_writes or 0) if self._prices and counted else None
        if charged is not None:
            cost = replaced(cost or Cost(), total=charged)
        return usage if cost is None else replaced(usage, cost=cost)
