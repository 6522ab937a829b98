"""The keyword arguments of an agent."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..client import Client, CommonSettings, check_settings
from ..llm import ReasoningLevel
from ._hooks import Hooks
from ._queues import QueueMode


class AgentOptions(CommonSettings, total=False):
    """What :class:`Agent` and :func:`agent_loop` take, besides the :class:`~anyio_events.CommonSettings`.

    ``api_key`` and ``headers`` go only to the vendor and host of the model that they were given with.

    Attributes:
        name: What to call the agent in traces.
        client: The client to use. By default, each run opens one and closes it.
        reasoning: How hard to think. It is mapped to the nearest level that the model accepts.
        options: A wire's own options, such as ``AnthropicOptions(...)``, or a list for several wires. Each wire gets
            only its own.
        hooks: Functions that step into a run: one ``Hooks``, or several, which are called in order.
        max_turns: How many turns a run may take, 250 by default. None is no limit.
        max_cost: The dollars after which a run makes no more requests. No limit by default.
        max_total_tokens: The same, in tokens of input and output.
        output_retries: How often a run sends back a reply that doesn't fit ``output_type``. 2 by default.
        max_parallel_tools: How many calls may run at once. No limit by default.
        reveal_tool_errors: Send the model the text of any exception that a tool raises, and not only a ``ToolError``'s.
        steering_mode: Whether a turn takes one steering prompt (``one-at-a-time``, the default) or ``all``.
        follow_up_mode: The same, for follow-ups.
        grace: Seconds that each listener may take, in all, after a stop. 5 by default.
    """

    name: str | None
    client: Client | None
    reasoning: ReasoningLevel | None
    options: object
    hooks: Hooks | Iterable[Hooks] | None
    max_turns: int | None
    max_cost: float | None
    max_total_tokens: int | None
    output_retries: int
    max_parallel_tools: int | None
    reveal_tool_errors: bool
    steering_mode: QueueMode
    follow_up_mode: QueueMode
    grace: float


def check_options(options: Mapping[str, Any]) -> None:
    check_settings(options, AgentOptions)
    for name in ("max_turns", "max_parallel_tools", "max_total_tokens"):
        limit = options.get(name)
        if limit is not None and not (isinstance(limit, int) and limit >= 1):
            raise ValueError(f"{name} must be a whole number, 1 or more, or None")
    cost, retries = options.get("max_cost"), options.get("output_retries", 0)
    if cost is not None and not (isinstance(cost, int | float) and cost > 0):
        raise ValueError("max_cost must be a number of dollars, above 0, or None")
    if not (isinstance(retries, int) and retries >= 0):
        raise ValueError("output_retries must be a whole number, 0 or more")
