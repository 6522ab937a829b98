"""``Agent``, which keeps a conversation between runs, and ``agent_loop``, which keeps nothing."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any, Unpack, overload

from anyio import get_current_task
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from ..client import AnySettings
from ..core import EventStream, NoResultError, call_hook
from ..llm import AssistantMessage, Context, Message, Model, ToolCall
from ._budget import Meter, tool_meter
from ._events import AgentEvent
from ._history import History
from ._loop import Driver
from ._messages import AgentMessage, CustomMessage, Prompt, to_messages
from ._next import need_of_history
from ._options import AgentOptions
from ._queues import MessageQueue, Queued
from ._run import Run
from ._state import AgentState
from ._tool import AnyTool, checked_tools, runnable_tools
from ._waiting import Decision, match_decisions, split_prompt

#: What starts a run: a prompt, decisions about the calls that await, or both.
RunInput = Prompt | Decision | Iterable[str | Message | CustomMessage | Decision]


class Agent[Output = Any](AgentState):
    """A conversation with a model that can call tools. It does one run at a time. For example::

        agent = Agent("anthropic/claude-sonnet-4-6", tools=[get_weather], system_prompt="Be brief.")
        new_messages = await agent.prompt("Do I need an umbrella in Oslo?")
        print(new_messages[-1].text)

    ``model``, ``tools``, ``system_prompt``, ``reasoning`` and the settings can be changed at any time, and take effect
    at the next request. :meth:`abort`, :meth:`steer` and :meth:`follow_up` also work from other threads.

    Args:
        model: ``"vendor/id"``, or a :class:`~anyio_events.Model`.
        tools: Made with :func:`tool` or :func:`external_tool`; also ``WebSearch()``.
        system_prompt: Instructions.
        messages: The messages to start from, which are copied; or a :class:`History` to use as it is.
        output_type: A type or a JSON Schema that the model's answer must follow. The value is :attr:`output`.
        options: See :class:`AgentOptions`.

    Attributes:
        history: Where the conversation is kept.
        usage: The tokens and cost of the conversation: the messages that it started from, and all that this agent and
            its sub-agents have asked for since.
        end_reason: Why the last run ended, as in :class:`AgentEndEvent`. None before that.
    """

    @overload
    def __init__(
        self,
        model: Model | str,
        *,
        tools: Iterable[AnyTool] = (),
        system_prompt: str | None = None,
        messages: Prompt | History = (),
        output_type: type[Output],
        **options: Unpack[AgentOptions],
    ) -> None: ...
    @overload
    def __init__(
        self: Agent[Any],
        model: Model | str,
        *,
        tools: Iterable[AnyTool] = (),
        system_prompt: str | None = None,
        messages: Prompt | History = (),
        output_type: object = None,
        **options: Unpack[AgentOptions],
    ) -> None: ...
    def __init__(
        self,
        model: Model | str,
        *,
        tools: Iterable[AnyTool] = (),
        system_prompt: str | None = None,
        messages: Prompt | History = (),
        output_type: object = None,
        **options: Unpack[AgentOptions],
    ) -> None:
        super().__init__(model, tools, system_prompt, messages, output_type, options)
        self._driver: Driver | None = None

    # Running

    async def prompt(self, prompt: RunInput | None = None) -> list[AgentMessage]:
        """Run until the model has answered or the run pauses, and return the new messages.

        A failed reply or an :meth:`abort` raises nothing: see :attr:`end_reason`, and the last message. Cancelling
        this aborts the run and waits for it to close; what it added is in :attr:`messages`.

        Args:
            prompt: A text, a message, a decision about a call that awaits, or a list of those. With none, the run
                goes on from the history.

        Raises:
            RuntimeError: The agent is busy.
            ValueError: There is nothing to answer, or a decision is for a call that doesn't await it.
            Exception: Whatever a listener, a hook or the history raised.
        """
        async with self._open(prompt, has_reader=False) as run:
            messages: list[AgentMessage] = await run.result()
        return messages

    def stream(
        self, prompt: RunInput | None = None, *, task_group: TaskGroup | None = None
    ) -> EventStream[AgentEvent, list[AgentMessage]]:
        """Like :meth:`prompt`, as a stream: ``async with agent.stream(...) as events``.

        The run starts when the block is entered. Leaving the block aborts it, and waits for it to close.

        Args:
            prompt: As for :meth:`prompt`.
            task_group: Run as a child task of this group, so that cancelling the group stops the run at once,
                whatever the block's body is doing.
        """
        return self._open(prompt, has_reader=True, task_group=task_group)

    def _open(self, prompt: RunInput | None, *, has_reader: bool, task_group: TaskGroup | None = None) -> Run:
        self._slot.check_idle()
        messages, decisions = split_prompt(prompt)

        def check_decisions() -> None:
            match_decisions(decisions, self.history, runnable_tools(self.tools))

        check_decisions()
        if not (messages or self.queued or need_of_history(self.history.messages) != "nothing"):
            raise ValueError("there is nothing for the model to answer; give a prompt")

        async def drive(run: Run) -> list[AgentMessage]:
            self._driver = Driver(self, run, messages, decisions)
            try:
                return await self._driver.drive()
            finally:
                self._driver = None

        # Another run may take the same decisions before this one's block is entered, so they are checked again then.
        return Run(self._slot, self._dispatcher, drive, check_decisions, has_reader=has_reader, task_group=task_group)

    async def wait_for_idle(self) -> None:
        """Wait until no run is going on, and all events have been delivered. Cancelling it leaves the run alone.

        Raises:
            RuntimeError: A listener, hook or tool of the run awaited it, and would have waited for itself.
        """
        await checkpoint()
        while (run := self._slot.run) is not None:
            if get_current_task().id in run.tasks:
                raise RuntimeError("wait_for_idle() would never return here: the run is waiting for this code")
            with suppress(NoResultError):
                await run.result()
        await self._dispatcher.wait_until_delivered()

    # State

    @property
    def messages(self) -> list[AgentMessage]:
        """The history's own list. Change or replace it while the agent is idle, or between turns."""
        return self.history.messages

    @messages.setter
    def messages(self, messages: Prompt) -> None:
        self.history.replace(messages)

    @property
    def output(self) -> Output | None:
        """The validated value of the last run's answer, if the agent has an ``output_type`` and the run gave one."""
        output: Output | None = self._output
        return output

    @property
    def busy(self) -> bool:
        """Whether a run is going on."""
        return self._slot.run is not None

    @property
    def streaming_message(self) -> AssistantMessage | None:
        """The reply so far, while one streams. It joins :attr:`messages` at its ``message_end``."""
        latest = self._driver and self._driver.asker.latest
        return latest.partial if latest else None

    @property
    def pending_tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls that have started and have no result yet."""
        return tuple(self._driver.calls.pending.values()) if self._driver else ()

    # Stopping and steering

    def abort(self) -> Queued:
        """Stop the run, if there is one, and hand back the queued messages. It doesn't wait for the run to close."""
        if (run := self._slot.run) is not None:
            run.abort()
        return self.clear_queues()

    def stop_after_turn(self) -> None:
        """Let the current reply and its tools finish, and then end the run. Queued messages stay queued."""
        if (run := self._slot.run) is not None:
            run.last_turn = True

    def steer(self, prompt: Prompt) -> None:
        """Queue ``prompt`` for the next turn, after the results of this one's tools. If idle, for the next run."""
        self._enqueue(self._steering, prompt)

    def follow_up(self, prompt: Prompt) -> None:
        """Queue ``prompt`` for when the run would otherwise end."""
        self._enqueue(self._follow_ups, prompt)

    def _enqueue(self, queue: MessageQueue, prompt: Prompt) -> None:
        if messages := to_messages(prompt):
            queue.entries.append(messages)
            self._queue_changed()

    def clear_queues(self) -> Queued:
        """Empty both queues, and return what was in them."""
        queued = Queued(self._steering.remove(), self._follow_ups.remove())
        if queued:
            self._queue_changed()
        return queued

    # Events

    @overload
    def subscribe(self, listener: Callable[[AgentEvent], object]) -> Callable[[], None]: ...
    @overload
    def subscribe[T](self, listener: Callable[[T], object], *, only: type[T]) -> Callable[[], None]: ...
    def subscribe(self, listener: Callable[[Any], object], *, only: type | None = None) -> Callable[[], None]:
        """Call ``listener``, sync or async, with each event. Returns a function that unsubscribes it.

        Listeners are awaited in order, one at a time, and the run waits for them. After a stop, each has ``grace``
        seconds for the closing events. One that raises aborts the run and hears no more of it; the others get their
        closing events, and then :meth:`prompt` raises its exception.

        Args:
            listener: A function that takes an event.
            only: The one class of event that it wants.
        """
        return self._dispatcher.subscribe(listener, only)

    # For building on an agent

    def emit_nowait(self, event: object) -> None:
        """Queue an event of your own for the listeners, and for the stream of the current run, from any thread.

        While the agent is idle, it is delivered before the next event, or at :meth:`wait_for_idle`.
        """
        self._dispatcher.post(event)

    async def emit(self, event: object) -> None:
        """:meth:`emit_nowait`, then wait until the listeners have had it. A listener that calls this doesn't wait."""
        self._dispatcher.post(event)
        await self._dispatcher.wait_until_delivered()

    async def run_exclusive[T](self, work: Callable[[], Awaitable[T]]) -> T | None:
        """Await ``work()`` in place of a run: the agent is busy, and :meth:`abort` cancels it, which gives None."""

        async def drive(run: Run) -> object:
            await run.flush()
            if await run.may_start():
                with run.stop.guard():
                    return await call_hook(work)
            return None

        async with Run(self._slot, self._dispatcher, drive, has_reader=False) as run:
            result: T | None = await run.result()
        return result

    async def complete(
        self, context: Context, model: Model | None = None, **settings: Unpack[AnySettings]
    ) -> AssistantMessage:
        """Ask a model, by default the agent's, something on the side, such as for a summary or a title.

        The history is left alone. The request has the agent's client and keys, and only these ``settings``. It counts
        in :attr:`usage`, and in the budget of the current run.
        """
        model = model or self.model
        meter = self._driver.meter if self._driver else Meter(tool_meter.get(), on_spend=self._add_usage)
        events = self._open_reply(self.client, model, context, settings)
        try:
            async with events:
                return await events.result()
        finally:
            meter.add(events.result_nowait(), model, context)


def agent_loop(
    model: Model | str,
    context: Context | Prompt,
    prompt: RunInput | None = None,
    *,
    output_type: object = None,
    task_group: TaskGroup | None = None,
    **options: Unpack[AgentOptions],
) -> EventStream[AgentEvent, list[AgentMessage]]:
    """One run, with no state to keep: ``async with agent_loop(...) as events``. Its result is the new messages.

    The run starts when the block is entered. Leaving the block aborts it, and waits for it to close.

    Args:
        model: ``"vendor/id"``, or a :class:`~anyio_events.Model`.
        context: A :class:`~anyio_events.Context` whose tools were made with :func:`tool`, or just the history.
            It is never changed.
        prompt: What to add first. With none, the model answers the history as it is.
        output_type: As for :class:`Agent`. The value is the ``output`` of the last message.
        task_group: As for :meth:`Agent.stream`.
        options: See :class:`AgentOptions`.
    """
    messages = context.messages if isinstance(context, Context) else context
    agent = Agent(model, messages=messages, output_type=output_type, **options)
    if isinstance(context, Context):
        agent.tools, agent.system_prompt = checked_tools(context.tools), context.system_prompt
    return agent.stream(prompt, task_group=task_group)
