"""How an agent is set up: its options, and the hooks that step into a run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import attrs

from ..client import Client, SimpleSettings
from ..llm import Model, ToolCall
from ._events import AgentEndEvent, TurnEndEvent
from ._messages import AgentMessage, Prompt
from ._queues import Queued, QueueMode
from ._result import ToolResult
from ._tool import AgentTool

T = TypeVar("T")
MaybeAwaitable: TypeAlias = T | Awaitable[T]


@attrs.frozen
class NextRequest:
    """What is about to be sent. A change holds for this request alone, and leaves the history as it is.

    Attributes:
        model: The model.
        messages: The history, with the application's own messages still in it.
        system_prompt: The instructions.
        tools: What the model may call in this turn.
        settings: Those of ``stream_simple``. The agent's key and headers aren't here: they are added last, if they
            belong to ``model``.
    """

    model: Model
    messages: Sequence[AgentMessage]
    system_prompt: str | None
    tools: Sequence[AgentTool]
    settings: Mapping[str, Any] = attrs.field(repr=False)

    def replace(self, **changes: Any) -> NextRequest:
        """A copy with these fields changed."""
        return attrs.evolve(self, **changes)


@attrs.frozen(kw_only=True)
class Hooks:
    """Functions, sync or async, that step into a run. Returning None changes nothing.

    A stop cancels a hook, except for ``after_tool`` and ``after_run``, which get the same grace as listeners. A hook
    that raises aborts the run, and its exception comes out of ``prompt()``.

    Attributes:
        before_run: Gets the prompt's messages, before ``agent_start``, and may return others. If it fails, or a stop
            comes before its answer, the prompt is left out of the history.
        before_request: Gets a :class:`NextRequest`, and may return another.
        before_tool: Gets each valid call, one at a time, and may wait for a person. It may return other arguments,
            which are validated again, or a :class:`ToolResult`, which blocks the call and is its answer.
        after_tool: Gets each call that ran, and its result, and may return another result. If it fails, the result
            is withheld, since the hook may be there to redact it.
        after_turn: Gets the ``turn_end`` event, unless the run was aborted, and may assign ``agent.messages``. It
            may return ``"stop"``, or ``"retry"``, which takes the turn's reply and results out of the history and
            asks again.
        after_run: Gets the ``agent_end`` event after the listeners, however the run ended. The agent is still busy.
        on_queue_change: Gets what is queued, after each change. It must be sync.
    """

    before_run: Callable[[list[AgentMessage]], MaybeAwaitable[Prompt | None]] | None = None
    before_request: Callable[[NextRequest], MaybeAwaitable[NextRequest | None]] | None = None
    before_tool: Callable[[ToolCall], MaybeAwaitable[ToolResult | dict[str, Any] | None]] | None = None
    after_tool: Callable[[ToolCall, ToolResult], MaybeAwaitable[ToolResult | None]] | None = None
    after_turn: Callable[[TurnEndEvent], MaybeAwaitable[Literal["stop", "retry"] | None]] | None = None
    after_run: Callable[[AgentEndEvent], object] | None = None
    on_queue_change: Callable[[Queued], object] | None = None


class AgentOptions(SimpleSettings, total=False):
    """What :class:`Agent` and :func:`agent_loop` take, besides the settings of ``stream_simple``.

    ``api_key`` and ``headers`` go only to the vendor and host of the model that they were given with.

    Attributes:
        client: The client to use. By default, each run opens one and closes it.
        api_keys: A key for each vendor, by its name, for an agent whose model changes.
        hooks: Functions that step into a run.
        max_turns: How many requests a run may make, 250 by default. None is no limit.
        max_parallel_tools: How many calls may run at once. No limit by default.
        steering_mode: Whether a turn takes one steering prompt (``one-at-a-time``, the default) or ``all``.
        follow_up_mode: The same, for follow-ups.
        grace: Seconds that each listener may take, in all, after a stop. 5 by default.
    """

    client: Client | None
    hooks: Hooks
    max_turns: int | None
    max_parallel_tools: int | None
    steering_mode: QueueMode
    follow_up_mode: QueueMode
    grace: float
