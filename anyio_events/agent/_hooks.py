"""The hooks that step into a run, and the chain that calls them in order."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, Literal

import attrs

from ..llm import Model, ToolCall, Usage
from ._events import AgentEndEvent, TurnEndEvent
from ._messages import AgentMessage, Prompt
from ._queues import Queued
from ._result import ToolResult
from ._tool import AnyTool

type MaybeAwaitable[T] = T | Awaitable[T]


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
    tools: Sequence[AnyTool]
    settings: Mapping[str, Any] = attrs.field(repr=False)

    def replace(self, **changes: Any) -> NextRequest:
        """A copy with these fields changed."""
        return attrs.evolve(self, **changes)


@attrs.define
class Step:
    """A piece of an agent's work, for the ``around`` hook. The last four attributes are set before it ends.

    Attributes:
        kind: ``run`` or ``tool``; in a harness, also ``compaction`` or ``branch_summary``.
        agent: The agent.
        input: A run's prompt as messages, a tool's ``ToolCall``, or a compaction's reason.
        result: A run's ``agent_end`` event, a tool's ``ToolResult``, or a summary's text if one was made.
        error: The exception that the tool raised, or that failed the step.
        stopped: Whether a stop of the run interrupted it.
        usage: What the step spent on replies, with its sub-agents.
    """

    kind: str
    agent: Any = attrs.field(repr=False)
    input: Any = None
    result: Any = None
    error: BaseException | None = None
    stopped: bool = False
    usage: Usage = attrs.field(factory=Usage)


@attrs.frozen(kw_only=True)
class Hooks:
    """Functions, sync or async, that step into a run. Returning None changes nothing. For example::

        def no_deleting(call: ToolCall) -> ToolResult | None:
            return ToolResult("Not allowed.", is_error=True) if call.name == "delete" else None

        agent = Agent(model, tools=tools, hooks=Hooks(before_tool=no_deleting))

    Several ``Hooks`` make a chain. They are called in order, and each gets what the one before it returned.

    A stop cancels a hook, except for ``after_tool`` and ``after_run``, which get the same grace as listeners. A hook
    that raises aborts the run, and its exception comes out of ``prompt()``.

    Attributes:
        before_run: Gets the prompt's messages, before ``agent_start``, and may return others. If it fails, or a stop
            cancels it, the prompt is left out of the history.
        before_request: Gets a :class:`NextRequest`, and may return another.
        before_tool: Gets each valid call that is about to run, one at a time. It may return other arguments, which
            are validated again, or a :class:`ToolResult`, which blocks the call and is its answer.
        after_tool: Gets each call that ran, and its result, and may return another result. If it fails, the result
            is withheld, since the hook may be there to redact it.
        after_turn: Gets the ``turn_end`` event, unless the run was aborted or has paused, and may assign
            ``agent.messages``. It may return ``"stop"``, or ``"retry"``, which takes the turn's reply and results out
            of the history and asks again. In a chain, all are called, and the first answer counts.
        after_run: Gets the ``agent_end`` event after the listeners, however the run ended. The agent is still busy.
        on_queue_change: Gets what is queued, after each change. It must be sync.
        around: Gets a :class:`Step`, and returns a sync context manager, which is held during that step in the task
            that does it. It suits tracing and timing.
    """

    before_run: Callable[[list[AgentMessage]], MaybeAwaitable[Prompt | None]] | None = None
    before_request: Callable[[NextRequest], MaybeAwaitable[NextRequest | None]] | None = None
    before_tool: Callable[[ToolCall], MaybeAwaitable[ToolResult | dict[str, Any] | None]] | None = None
    after_tool: Callable[[ToolCall, ToolResult], MaybeAwaitable[ToolResult | None]] | None = None
    after_turn: Callable[[TurnEndEvent], MaybeAwaitable[Literal["stop", "retry"] | None]] | None = None
    after_run: Callable[[AgentEndEvent], object] | None = None
    on_queue_change: Callable[[Queued], object] | None = None
    around: Callable[[Step], AbstractContextManager[object]] | None = None


global_hooks: dict[object, Hooks] = {}


def add_global_hooks(hooks: Hooks) -> Callable[[], None]:
    """Put ``hooks`` at the head of the chain of every agent in this process. Returns a function that removes them."""
    token = object()
    [global_hooks[token]] = checked_hooks(hooks)

    def remove() -> None:
        global_hooks.pop(token, None)

    return remove


def checked_hooks(hooks: Hooks | Iterable[Hooks] | None) -> tuple[Hooks, ...]:
    chain = () if hooks is None else tuple(hooks) if isinstance(hooks, Iterable) else (hooks,)
    if not all(isinstance(each, Hooks) for each in chain):
        raise TypeError("hooks must be a Hooks(...), or a list of them")
    return chain


@contextmanager
def around(step: Step, hooks: Sequence[Callable[[Step], AbstractContextManager[object]]]) -> Iterator[Step]:
    with ExitStack() as stack:
        for hook in hooks:
            stack.enter_context(hook(step))
        try:
            yield step
        except Exception as error:
            step.error = error
            raise
        except BaseException:
            step.stopped = True
            raise


def wrong_answer(hook: str, expected: str, answer: object) -> TypeError:
    return TypeError(f"{hook} must return {expected} or None, not {type(answer).__name__}")
