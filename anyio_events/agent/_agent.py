"""``Agent``, which keeps a conversation between runs, and ``agent_loop``, which keeps nothing."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, TypeVar, Unpack

from anyio import get_current_task
from anyio.lowlevel import checkpoint, checkpoint_if_cancelled

from ..client import Client, SimpleSettings, check_settings, resolve_model
from ..core import EventStream, NoResultError
from ..llm import AssistantMessage, Context, Model, ReasoningLevel, ToolCall, Usage
from ._events import AgentEvent, EndReason
from ._keys import Keyring
from ._loop import Loop, awaits_reply
from ._messages import AgentMessage, Prompt, as_messages
from ._options import AgentOptions, Hooks
from ._queues import MessageQueue, Queued
from ._run import Audience, Run
from ._tool import AgentTool, checked_tools

T = TypeVar("T")


class Agent:
    """A conversation with a model that can call tools. It does one run at a time.

    ``model``, ``tools``, ``system_prompt``, ``reasoning`` and the settings can be changed at any time, and take effect
    at the next request. :meth:`abort`, :meth:`steer` and :meth:`follow_up` also work from other threads.

    Args:
        model: ``"vendor/id"``, or a :class:`~anyio_events.Model`.
        tools: Made with :func:`tool`.
        system_prompt: Instructions.
        messages: The history to start from. It is copied.
        options: See :class:`AgentOptions`.

    Attributes:
        usage: The tokens and cost of all the replies that this agent has asked for.
        end_reason: Why the last run ended, as in :class:`AgentEndEvent`. None before that.
    """

    def __init__(
        self,
        model: Model | str,
        *,
        tools: Iterable[AgentTool] = (),
        system_prompt: str | None = None,
        messages: Prompt = (),
        **options: Unpack[AgentOptions],
    ) -> None:
        check_settings(options, AgentOptions)
        for name in ("max_turns", "max_parallel_tools"):
            limit = options.get(name)
            if limit is not None and not (isinstance(limit, int) and limit >= 1):
                raise ValueError(f"{name} must be a whole number, 1 or more, or None")
        if not isinstance(options.get("hooks"), Hooks | None):
            raise TypeError("hooks must be a Hooks(...)")
        if not isinstance(system_prompt, str | None):
            raise TypeError(f"system_prompt must be a str, not {type(system_prompt).__name__}")
        self.model = model
        self.tools = tools
        self.messages = messages
        self.system_prompt: str | None = system_prompt
        self.client: Client | None = options.get("client")
        self.hooks: Hooks = options.get("hooks") or Hooks()
        self.max_turns: int | None = options.get("max_turns", 250)
        self.max_parallel_tools: int | None = options.get("max_parallel_tools")
        self.usage: Usage = Usage()
        self.end_reason: EndReason | None = None

        self._audience = Audience(float(options.get("grace", 5)))
        self._steering = MessageQueue(options.get("steering_mode", "one-at-a-time"), self._queue_changed)
        self._follow_ups = MessageQueue(options.get("follow_up_mode", "one-at-a-time"), self._queue_changed)
        self._loop: Loop | None = None
        self._keyring = Keyring(options.get("api_keys") or {})
        settings = {name: value for name, value in options.items() if name in SimpleSettings.__optional_keys__}
        self._settings = self._keyring.keep(self.model, settings)
        self._screens_prompts: Callable[[], bool] = lambda: True  # the harness's before_run often only keeps books

    # What the next request is made of

    @property
    def model(self) -> Model:
        """The model. A ``"vendor/id"`` may be assigned too."""
        return self._model

    @model.setter
    def model(self, model: Model | str) -> None:
        self._model = resolve_model(model)

    @property
    def tools(self) -> tuple[AgentTool, ...]:
        """The tools. A reply's calls are answered with those that its request offered."""
        return self._tools

    @tools.setter
    def tools(self, tools: Iterable[AgentTool]) -> None:
        self._tools = checked_tools(tools)

    @property
    def messages(self) -> list[AgentMessage]:
        """The history itself. Change or replace it while the agent is idle, or between turns."""
        return self._messages

    @messages.setter
    def messages(self, messages: Prompt) -> None:
        self._messages = as_messages(messages)

    @property
    def reasoning(self) -> ReasoningLevel | None:
        """The ``reasoning`` setting."""
        return self._settings.get("reasoning")

    @reasoning.setter
    def reasoning(self, level: ReasoningLevel | None) -> None:
        self.configure(reasoning=level)

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings of each request, without the key and the headers. Change them with :meth:`configure`."""
        return MappingProxyType(self._settings)

    def configure(self, **settings: Unpack[SimpleSettings]) -> None:
        """Change some settings. ``api_key`` and ``headers`` will go only to the vendor and host of :attr:`model`."""
        check_settings(settings, SimpleSettings)
        self._settings.update(self._keyring.keep(self.model, settings))

    # Running

    async def prompt(self, prompt: Prompt | None = None) -> list[AgentMessage]:
        """Run until the model has answered, and return the new messages. With no prompt, go on from the history.

        A failed reply or an :meth:`abort` raises nothing: see :attr:`end_reason`, and the last message. Cancelling
        this aborts the run and waits for it to close; what it added is in :attr:`messages`.

        Raises:
            RuntimeError: The agent is busy.
            Exception: Whatever a listener or a hook raised.
        """
        run = self._open(prompt, has_reader=False)
        async with run:
            messages: list[AgentMessage] = await run.result()
        return messages

    def stream(self, prompt: Prompt | None = None) -> EventStream[AgentEvent, list[AgentMessage]]:
        """Like :meth:`prompt`, as a stream: ``async with agent.stream(...) as events``.

        The run starts when the block is entered. Leaving the block aborts it, and waits for it to close.
        """
        return self._open(prompt, has_reader=True)

    def _open(self, prompt: Prompt | None, *, has_reader: bool) -> Run:
        self._audience.check_idle()
        messages = [] if prompt is None else as_messages(prompt)
        if not (messages or self.queued or awaits_reply(self.messages)):
            raise ValueError("there is nothing for the model to answer; give a prompt")

        async def drive(run: Run) -> list[AgentMessage]:
            self.end_reason = None
            self._loop = Loop(self, run)
            try:
                return await self._loop.drive(messages)
            finally:
                self._loop = None
                self._steering.taken.clear()
                self._follow_ups.taken.clear()

        return Run(self._audience, drive, has_reader=has_reader)

    @property
    def busy(self) -> bool:
        """Whether a run is going on."""
        return self._audience.run is not None

    @property
    def streaming_message(self) -> AssistantMessage | None:
        """The reply so far, while one streams. It joins :attr:`messages` at its ``message_end``."""
        return self._loop.latest.partial if self._loop and self._loop.latest else None

    @property
    def pending_tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls that have started and have no result yet."""
        return tuple(self._loop.pending) if self._loop else ()

    async def wait_for_idle(self) -> None:
        """Wait until no run is going on. Cancelling it leaves the run alone.

        Raises:
            RuntimeError: A listener, hook or tool of the run awaited it, and would have waited for itself.
        """
        await checkpoint()
        while (run := self._audience.run) is not None:
            if get_current_task().id in run.tasks:
                raise RuntimeError("wait_for_idle() would never return here: the run is waiting for this code")
            with suppress(NoResultError):
                await run.result()
        await self._audience.deliver_while_idle()

    # Stopping and steering

    def abort(self) -> Queued:
        """Stop the run, if there is one, and hand back the queued messages. It doesn't wait for the run to close."""
        if (run := self._audience.run) is not None:
            run.abort()
        return self.clear_queues()

    def stop_after_turn(self) -> None:
        """Let the current reply and its tools finish, and then end the run. Queued messages stay queued."""
        if (run := self._audience.run) is not None:
            run.last_turn = True

    def steer(self, prompt: Prompt) -> None:
        """Queue ``prompt`` for the next turn, after the results of this one's tools. If idle, for the next run."""
        self._steering.put(as_messages(prompt))

    def follow_up(self, prompt: Prompt) -> None:
        """Queue ``prompt`` for when the run would otherwise end."""
        self._follow_ups.put(as_messages(prompt))

    @property
    def queued(self) -> Queued:
        """What is in the queues. What a run leaves there, unless :meth:`abort` took it, waits for the next run."""
        return Queued(self._steering.peek(), self._follow_ups.peek())

    def clear_queues(self) -> Queued:
        """Empty both queues, and return what was in them."""
        queued = Queued(self._steering.remove(), self._follow_ups.remove())
        if queued:
            self._queue_changed()
        return queued

    def _queue_changed(self) -> None:
        if self.hooks.on_queue_change is not None:
            try:
                self.hooks.on_queue_change(self.queued)
            except Exception as error:
                # Raised here, it would lose the messages that have just left the queue.
                if self._audience.run is None:
                    raise
                self._audience.run.fail(error)

    # Events

    def subscribe(self, listener: Callable[[AgentEvent], object]) -> Callable[[], None]:
        """Call ``listener``, sync or async, with each event. Returns a function that unsubscribes it.

        Listeners are awaited in order, one at a time, and the run waits for them. After a stop, each has ``grace``
        seconds for the closing events. One that raises aborts the run and hears no more of it; the others get their
        closing events, and then :meth:`prompt` raises its exception.
        """
        return self._audience.subscribe(listener)

    # For the harness

    def _put_back(self, unsaved: Collection[int]) -> None:
        """Return to their queues the messages, by ``id()``, that this run took from them."""
        self._steering.put_back(unsaved)
        self._follow_ups.put_back(unsaved)

    def _emit_nowait(self, event: object) -> None:
        """Queue an event for the listeners and the stream. If idle, it waits for :meth:`_emit` or a run."""
        if (run := self._audience.run) is None:
            self._audience.outbox.append(event)
        else:
            run.post(event)

    async def _emit(self, event: object) -> None:
        """:meth:`_emit_nowait`, then wait until the listeners have had it. The event is queued even if cancelled.

        It doesn't wait in a listener, nor for another task's ``_emit`` while idle: the event is next in line.
        """
        self._emit_nowait(event)
        run = self._audience.run
        await (self._audience.deliver_while_idle() if run is None else run.wait_until_delivered())

    async def _run_exclusive(self, work: Callable[[], Awaitable[T]]) -> T | None:
        """Await ``work()`` in place of a run: the agent is busy, and :meth:`abort` cancels it, which gives None."""

        async def drive(run: Run) -> T | None:
            await run.flush()
            with run.guard():
                await checkpoint_if_cancelled()
                return await work()
            return None

        async with Run(self._audience, drive, has_reader=False) as run:
            result: T | None = await run.result()
        return result


def agent_loop(
    model: Model | str, context: Context | Prompt, prompt: Prompt | None = None, **options: Unpack[AgentOptions]
) -> EventStream[AgentEvent, list[AgentMessage]]:
    """One run, with no state to keep: ``async with agent_loop(...) as events``. Its result is the new messages.

    The run starts when the block is entered. Leaving the block aborts it, and waits for it to close.

    Args:
        model: ``"vendor/id"``, or a :class:`~anyio_events.Model`.
        context: A :class:`~anyio_events.Context` whose tools were made with :func:`tool`, or just the history.
            It is never changed.
        prompt: What to add first. With none, the model answers the history as it is.
        options: See :class:`AgentOptions`.
    """
    if not isinstance(context, Context):
        return Agent(model, messages=context, **options).stream(prompt)
    tools = checked_tools(context.tools)
    agent = Agent(model, tools=tools, system_prompt=context.system_prompt, messages=context.messages, **options)
    return agent.stream(prompt)
