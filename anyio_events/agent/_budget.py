"""Counts what a run spends, and tells when its budget is used up.

Meters make a chain: a sub-agent's run, the tool call that started it, the run that made that call, and so on. What one
spends is added to all above it, and a budget that is used up above it stops it too.
"""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

import attrs

from ..client import members, resolve_model
from ..llm import (
    AssistantMessage,
    Context,
    FileContent,
    Message,
    Model,
    TextContent,
    ThinkingContent,
    Tool,
    ToolCall,
    ToolResultMessage,
    Usage,
    encode_json,
)

_TOKENS_PER_IMAGE = 1200
_TOKENS_PER_MESSAGE = 4

#: The meter of the tool call that the current task works for.
tool_meter: ContextVar[Meter | None] = ContextVar("anyio_events tool meter", default=None)


def estimate_tokens(what: str | Message | Context) -> int:
    """A rough count of the tokens in a text, a message or a whole context, for when no vendor has counted them."""
    if isinstance(what, str):
        # Bytes, since scripts that take more of them take more tokens too.
        return (len(what) if what.isascii() else len(what.encode(errors="replace"))) // 4
    if isinstance(what, Context):
        tools = [(tool.name, tool.description, tool.parameters) for tool in what.tools if isinstance(tool, Tool)]
        fixed = (what.system_prompt or "") + (encode_json(tools).decode() if tools else "")
        return estimate_tokens(fixed) + sum(map(estimate_tokens, what.messages))
    total = _TOKENS_PER_MESSAGE
    for block in what.content:
        if isinstance(block, TextContent):
            total += estimate_tokens(block.text)
        elif isinstance(block, ThinkingContent):
            total += estimate_tokens(block.thinking)
        elif isinstance(block, ToolCall):
            total += estimate_tokens(block.name + block.raw_arguments)
        elif isinstance(block, FileContent) and block.size and block.mime_type.startswith("text/"):
            total += block.size // 4
        else:  # The size of other media says little about its tokens.
            total += _TOKENS_PER_IMAGE
    return total


@attrs.define(eq=False)
class Meter:
    """What one run, or one tool call, has spent.

    Attributes:
        parent: The meter above it.
        on_spend: Gets each usage that is added.
        usage: What the vendors reported, or None before the first reply.
        closed: Whether its work is over. A task that outlives a tool call no longer counts towards it.
    """

    parent: Meter | None
    max_cost: float | None = None
    max_tokens: int | None = None
    on_spend: Callable[[Usage], None] | None = None
    usage: Usage | None = None
    closed: bool = False
    _tokens: int = attrs.field(default=0, init=False)
    _cost: float = attrs.field(default=0.0, init=False)
    _cost_is_known: bool = attrs.field(default=True, init=False)

    def add(self, reply: AssistantMessage, model: Model, context: Context) -> None:
        """Count a reply that was just made."""
        meters = list(self._chain())
        charged = reply.usage
        if not charged.final and any(meter.has_budget for meter in meters):
            charged = _charge(reply, model, estimate_tokens(context))
        for meter in meters:
            meter.usage = reply.usage if meter.usage is None else meter.usage + reply.usage
            meter._count(charged)
            if meter.on_spend is not None:
                meter.on_spend(reply.usage)

    def add_earlier(self, recent: Sequence[Message], model: Model, context: Context) -> None:
        """Count against the budget what the run spent before it paused: ``recent``, which ends ``context``."""
        size = estimate_tokens(context) - sum(map(estimate_tokens, recent))
        for message in recent:
            if isinstance(message, AssistantMessage):
                self._count(_charge(message, model, size))
            elif isinstance(message, ToolResultMessage) and message.usage is not None:
                self._count(message.usage)
            size += estimate_tokens(message)

    @property
    def has_budget(self) -> bool:
        return self.max_cost is not None or self.max_tokens is not None

    def why_exhausted(self) -> str | None:
        """Why no more requests may be made, or None if they may."""
        for meter in self._chain():
            if meter.max_tokens is not None and meter._tokens >= meter.max_tokens:
                return f"{meter._tokens:,} tokens were used, and max_total_tokens is {meter.max_tokens:,}"
            if meter.max_cost is not None and meter._cost >= meter.max_cost:
                return f"${meter._cost:.4f} was spent, and max_cost is ${meter.max_cost:g}"
            if meter.max_cost is not None and not meter._cost_is_known:
                return "max_cost can't be kept, since a reply's price is unknown; give the model prices=Prices(...)"
        return None

    def _count(self, usage: Usage) -> None:
        self._tokens += usage.total_tokens
        if usage.cost is not None:
            self._cost += usage.cost.total
        elif usage.total_tokens:
            self._cost_is_known = False

    def _chain(self) -> Iterator[Meter]:
        meter: Meter | None = self
        while meter is not None and not meter.closed:
            yield meter
            meter = meter.parent


def _charge(reply: AssistantMessage, model: Model, context_size: int) -> Usage:
    """What a reply counts for in a budget. One that the vendor didn't count is estimated, unless it was refused."""
    usage = reply.usage
    if usage.final or (reply.stop_reason == "error" and not reply.content):
        return usage
    if usage.total_tokens == usage.output:
        usage = attrs.evolve(usage, input=context_size)
    usage = attrs.evolve(usage, output=max(usage.output, estimate_tokens(reply)))
    answered = (each for each in members(model) if (each.provider, each.id) == (reply.provider, reply.model))
    prices = resolve_model(next(answered, model)).prices
    estimate = prices.cost(usage) if prices else None
    return attrs.evolve(
        usage, cost=max(filter(None, [usage.cost, estimate]), key=lambda cost: cost.total, default=None)
    )
