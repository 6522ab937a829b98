"""``AgentHarness``: an ``Agent`` whose history is a session.

The session is the only history that counts. Each message is stored as it ends, before any listener hears of it, and
each request is made from what the session then holds.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar, Unpack, cast, overload

import attrs

from ..agent import (
    Agent,
    AgentEndEvent,
    AgentMessage,
    AgentOptions,
    AgentTool,
    EndReason,
    Hooks,
    MaybeAwaitable,
    NextRequest,
    Prompt,
    Queued,
    ToolResult,
    TurnEndEvent,
    as_messages,
    checked_tools,
)
from ..client import SimpleSettings, resolve_model
from ..core import EventStream
from ..llm import REASONING_LEVELS, Message, Model, ReasoningLevel, Usage
from . import _events as events
from ._compaction import CompactionSettings, overflowed
from ._compactor import Compactor
from ._events import Block, HarnessEvent, StartChange
from ._handlers import Handlers
from ._models import resume
from ._recorder import Recorder
from ._resources import Resources, offer_skills
from .session import Entry, Session, as_sent

E = TypeVar("E")
R = TypeVar("R")
N = TypeVar("N", bound=events.Notification)
Handler = Callable[[E], MaybeAwaitable[R | None]]
Remove = Callable[[], None]


@attrs.define
class _RunState:
    system_prompt: str | None = None
    abort_announced: bool = False
    compact_early: bool = True
    retried: bool = False
    from_next_turn: Sequence[AgentMessage] = ()


class AgentHarness:
    """An agent that keeps its conversation in a :class:`Session`, compacts it, and lets handlers step in.

    It does one thing at a time: a run, a compaction or a move. A change made during a run holds from the next turn.

    Args:
        model: ``"vendor/id"``, or a :class:`~anyio_events.Model`. Leave it out to go on with the session's; that
            works for a vendor at its own address, with keys from the environment or ``api_keys``.
        session: By default, a new one in memory.
        tools: Made with :func:`~anyio_events.agent.tool`.
        system_prompt: Instructions. They aren't stored.
        resources: Skills and prompt templates.
        compaction: When to compact.
        options: As for :class:`~anyio_events.agent.Agent`, but for ``hooks``. ``reasoning`` is the thinking level,
            and is by default the session's.

    Attributes:
        system_prompt: It can be assigned at any time.
    """

    def __init__(
        self,
        model: Model | str | None = None,
        *,
        session: Session | None = None,
        tools: Iterable[AgentTool] = (),
        system_prompt: str | None = None,
        resources: Resources | None = None,
        compaction: CompactionSettings | None = None,
        **options: Unpack[AgentOptions],
    ) -> None:
        if "hooks" in options:
            raise TypeError("a harness takes no hooks=; use harness.on(EventClass, handler)")
        if not isinstance(session, Session | None):
            raise TypeError("session must be a Session; use 'async with Session.open(path) as session'")
        self._session = session = session or Session()
        self.system_prompt: str | None = system_prompt
        self._resources = resources or Resources()
        self._next_turn: list[AgentMessage] = []
        self._run = _RunState()

        options["reasoning"] = options.get("reasoning") or session.thinking_level
        options.setdefault("session_id", session.id)
        self._agent = agent = Agent(resume(session.model, options) if model is None else model, tools=tools, **options)
        self._handlers = Handlers(agent)
        self._compactor = Compactor(agent, session, self._handlers, compaction or CompactionSettings())
        self._recorder = Recorder(agent, session)
        agent._screens_prompts = self._handlers.screen_prompts
        agent.hooks = Hooks(
            before_run=self._before_run,
            before_request=self._before_request,
            before_tool=self._handlers.before_tool,
            after_tool=self._handlers.after_tool,
            after_turn=self._after_turn,
            after_run=self._after_run,
            on_queue_change=lambda _: self._announce_queues(),
        )

    # Running

    async def prompt(self, prompt: Prompt | None = None) -> list[AgentMessage]:
        """Run until the model has answered, and return the new messages. With no prompt, go on from the session.

        A failed reply or an :meth:`abort` raises nothing: see :attr:`end_reason`. Cancelling this aborts the run, and
        waits until all that arrived is stored.

        Raises:
            RuntimeError: The harness is busy.
            OSError: The session could not be written. The run was stopped there, and what it had taken from the
                queues but not stored is back in them.
            Exception: Whatever a listener or a handler raised.
        """
        return await self._loaded_agent().prompt(prompt)

    def stream(self, prompt: Prompt | None = None) -> EventStream[HarnessEvent, list[AgentMessage]]:
        """Like :meth:`prompt`, as a stream: ``async with harness.stream(...) as events``.

        The run starts when the block is entered. Leaving the block aborts it, and waits until it is stored.
        """
        return cast(EventStream[HarnessEvent, list[AgentMessage]], self._loaded_agent().stream(prompt))

    def steer(self, prompt: Prompt) -> None:
        """Queue ``prompt`` for the next turn, after the results of this one's tools."""
        self._agent.steer(prompt)

    def follow_up(self, prompt: Prompt) -> None:
        """Queue ``prompt`` for when the run would otherwise end."""
        self._agent.follow_up(prompt)

    def next_turn(self, prompt: Prompt) -> None:
        """Queue ``prompt`` to go before the prompt of the next run. :meth:`abort` leaves it queued."""
        self._next_turn += as_messages(prompt)
        self._announce_queues()

    def abort(self) -> Queued:
        """Stop the run or the summary, and hand back the steering and follow-up messages. It doesn't wait."""
        queued = self._agent.abort()
        if queued or (self.busy and not self._run.abort_announced):
            self._run.abort_announced = self.busy
            self._agent._emit_nowait(events.AbortEvent(queued.steering, queued.follow_up))
        return queued

    def stop_after_turn(self) -> None:
        """Let the current reply and its tools finish, and then end the run."""
        self._agent.stop_after_turn()

    async def wait_for_idle(self) -> None:
        """Wait until nothing is going on, and deliver any events that were announced while idle.

        Cancelling it leaves the run alone. In a handler or tool, it raises.
        """
        await self._agent.wait_for_idle()

    # The session

    async def compact(self, instructions: str | None = None) -> Entry | None:
        """Have a summary stand for the older part of the context. Nothing is deleted.

        If this fails or is stopped, the session is as it was. A stop during the one write at its end comes too late:
        the entry is stored and announced.

        Args:
            instructions: What the summary should take care over.

        Returns:
            The new entry; or None if there was nothing to compact, a handler blocked it, or :meth:`abort` was called.

        Raises:
            ReplyError: The model gave no summary.
            RuntimeError: The harness is busy.
        """
        return await self._exclusive(lambda: self._compactor.compact("manual", self._full_prompt(), instructions))

    async def move_to(self, entry_id: str | None, *, summarize: bool = False) -> Entry | None:
        """Go to an entry, so that the next prompt starts a branch there. It raises and stops as :meth:`compact` does.

        Args:
            entry_id: Where to go. To ask a question again, go to its ``parent_id``. None is the very start.
            summarize: Have the model summarise the branch that is left, and bring that along.

        Returns:
            The entry that records the move, or None if :meth:`abort` was called.
        """

        async def move() -> Entry:
            session, summary = self._session, self._compactor.new_summary()
            if summarize:
                left = (as_sent(entry.message) for entry in session.left_behind(entry_id))
                await summary.add(filter(None, left))
            old_leaf_id = session.leaf_id
            entry = await session.move_to(entry_id, summary=summary.text)
            self._agent._emit_nowait(events.SessionTreeEvent(old_leaf_id, session.leaf_id, summary.text or None))
            return entry

        return await self._exclusive(move)

    # State

    @property
    def session(self) -> Session:
        """Where the conversation is kept."""
        return self._session

    @property
    def messages(self) -> list[Message]:
        """A copy of the session's current branch, as the model would get it."""
        return self._session.messages()

    @property
    def context_tokens(self) -> int:
        """About how large the context is, from the vendor's last count and a guess for what it hasn't counted."""
        return self._compactor.context_tokens(self._full_prompt())

    @property
    def busy(self) -> bool:
        """Whether a run, a compaction or a move is going on."""
        return self._agent.busy

    @property
    def end_reason(self) -> EndReason | None:
        """Why the last run ended."""
        return self._agent.end_reason

    @property
    def usage(self) -> Usage:
        """The tokens and cost of all the replies and summaries that this object has asked for."""
        return self._agent.usage

    @property
    def queued(self) -> Queued:
        """The steering and follow-up messages that wait."""
        return self._agent.queued

    @property
    def model(self) -> Model:
        """See :meth:`set_model`."""
        return self._agent.model

    @property
    def thinking_level(self) -> ReasoningLevel | None:
        """See :meth:`set_thinking_level`. None leaves it to the model."""
        return self._agent.reasoning

    @property
    def tools(self) -> tuple[AgentTool, ...]:
        """See :meth:`set_tools`."""
        return self._agent.tools

    @property
    def resources(self) -> Resources:
        """See :meth:`set_resources`."""
        return self._resources

    async def set_model(self, model: Model | str) -> None:
        """Store the choice, and use ``model`` from the next turn. A key stays with the address it was given for."""
        model = resolve_model(model)
        previous = await self._recorder.choose("model", model)
        await self._agent._emit(events.ModelUpdateEvent(model, previous))

    async def set_thinking_level(self, level: ReasoningLevel) -> None:
        """Store the choice, and use it as the ``reasoning`` setting from the next turn."""
        if level not in REASONING_LEVELS:
            raise ValueError(f"level must be one of {', '.join(REASONING_LEVELS)}, not {level!r}")
        previous = await self._recorder.choose("reasoning", level)
        await self._agent._emit(events.ThinkingLevelUpdateEvent(level, previous))

    async def set_tools(self, tools: Iterable[AgentTool]) -> None:
        """Store their names, and offer ``tools`` from the next turn."""
        tools = checked_tools(tools)
        names = tuple(tool.name for tool in tools)
        await self._session.choose_tools(names)
        previous, self._agent.tools = self.tools, tools
        await self._agent._emit(events.ToolsUpdateEvent(names, tuple(tool.name for tool in previous)))

    async def set_resources(self, resources: Resources) -> None:
        """Replace the skills and templates, from the next turn."""
        if not isinstance(resources, Resources):
            raise TypeError(f"resources must be a Resources, not {type(resources).__name__}")
        previous, self._resources = self._resources, resources
        await self._agent._emit(events.ResourcesUpdateEvent(resources, previous))

    def configure(self, **settings: Unpack[SimpleSettings]) -> None:
        """Change some settings. ``api_key`` and ``headers`` will go only to the vendor and host of :attr:`model`."""
        if "reasoning" in settings:
            raise TypeError("use 'await harness.set_thinking_level(...)', which stores the choice")
        self._agent.configure(**settings)

    # Events

    def subscribe(self, listener: Callable[[HarnessEvent], object]) -> Remove:
        """Like ``Agent.subscribe``, for the loop's events and the harness's. What a listener returns is ignored."""
        return self._agent.subscribe(listener)

    @overload
    def on(
        self, kind: type[events.BeforeAgentStartEvent], handler: Handler[events.BeforeAgentStartEvent, StartChange]
    ) -> Remove: ...
    @overload
    def on(
        self,
        kind: type[events.ContextEvent],
        handler: Handler[events.ContextEvent, Sequence[AgentMessage]],
    ) -> Remove: ...
    @overload
    def on(
        self,
        kind: type[events.BeforeProviderRequestEvent],
        handler: Handler[events.BeforeProviderRequestEvent, SimpleSettings],
    ) -> Remove: ...
    @overload
    def on(self, kind: type[events.ToolCallEvent], handler: Handler[events.ToolCallEvent, Block]) -> Remove: ...
    @overload
    def on(
        self, kind: type[events.ToolResultEvent], handler: Handler[events.ToolResultEvent, ToolResult]
    ) -> Remove: ...
    @overload
    def on(
        self,
        kind: type[events.SessionBeforeCompactEvent],
        handler: Handler[events.SessionBeforeCompactEvent, Block | str],
    ) -> Remove: ...
    @overload
    def on(self, kind: type[N], handler: Callable[[N], object]) -> Remove: ...
    def on(self, kind: type, handler: Callable[[Any], object]) -> Remove:
        """Call ``handler``, sync or async, with each event of the class ``kind``. Returns a function that removes it.

        Six events take an answer, as their classes say; None changes nothing. A handler that raises stops the work,
        and its exception comes out of :meth:`prompt` or :meth:`compact`. A stop cancels a handler that is waiting.
        """
        return self._handlers.add(kind, handler)

    # What the agent calls

    def _loaded_agent(self) -> Agent:
        if not self.busy:
            self._run = _RunState()
            self._agent.messages = self._history()
        return self._agent

    async def _exclusive(self, work: Callable[[], Awaitable[R]]) -> R | None:
        if not self.busy:
            self._run = _RunState()
        return await self._agent._run_exclusive(work)

    def _history(self) -> list[AgentMessage]:
        history = self._session.history()
        known = (each for each in history if isinstance(each, Message) or hasattr(each, "to_message"))
        return [each for each in known if not overflowed(each)]

    def _full_prompt(self) -> str | None:
        own = self.system_prompt if self._run.system_prompt is None else self._run.system_prompt
        return "\n\n".join(filter(None, [own, offer_skills(self._resources.skills)])) or None

    def _announce_queues(self) -> None:
        queued = self.queued
        self._agent._emit_nowait(events.QueueUpdateEvent(queued.steering, queued.follow_up, tuple(self._next_turn)))

    async def _before_run(self, prompt: list[AgentMessage]) -> Prompt:
        await self._recorder.store_choices()
        waiting, own = list(self._next_turn), self.system_prompt
        start = await self._handlers.start(waiting + prompt, own)
        self._run.system_prompt = None if start.system_prompt == own else start.system_prompt
        if waiting:  # only now, when nothing can come between the queue and the history
            del self._next_turn[: len(waiting)]
            self._run.from_next_turn = waiting
            self._announce_queues()
        return start.messages

    async def _before_request(self, request: NextRequest) -> NextRequest:
        if self._run.compact_early and self._compactor.is_due(self._full_prompt()):
            self._run.compact_early = await self._compactor.try_to_compact("threshold", self._full_prompt()) != "failed"
        messages = await self._handlers.context(self._history())
        model = self.model
        settings = await self._handlers.settings(model, self._agent.settings, "turn")
        return NextRequest(model, messages, self._full_prompt(), self.tools, settings)

    async def _after_turn(self, turn: TurnEndEvent) -> Any:
        may_retry = overflowed(turn.message) and self._compactor.settings.auto and not self._run.retried
        self._run.retried = (
            may_retry and await self._compactor.try_to_compact("overflow", self._full_prompt()) == "done"
        )
        return "retry" if self._run.retried else None

    def _after_run(self, end: AgentEndEvent) -> None:
        if unsaved := set(map(id, self._recorder.end_run(end))):
            self._agent._put_back(unsaved)
            if waiting := [message for message in self._run.from_next_turn if id(message) in unsaved]:
                self._next_turn[:0] = waiting
                self._announce_queues()
        if end.reason == "aborted" and not self._run.abort_announced:
            self._agent._emit_nowait(events.AbortEvent())
        self._run = _RunState(abort_announced=True)
        self._agent._emit_nowait(events.SettledEvent())
