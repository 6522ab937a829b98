"""``AgentHarness``: an ``Agent`` whose history is a session, with two more links in its chain of hooks.

The first link compacts the context and offers the skills. The user's own hooks come next. The last link asks the
handlers that :meth:`AgentHarness.on` added. All of it uses only the agent's public methods.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Unpack, cast, overload

import attrs
from anyio.abc import TaskGroup

from ..agent import (
    Agent,
    AgentEndEvent,
    AgentMessage,
    AgentOptions,
    AnyTool,
    Hooks,
    NextRequest,
    Prompt,
    Queued,
    RunInput,
    ToolResult,
    TurnEndEvent,
    to_messages,
)
from ..client import AnySettings, SimpleSettings
from ..core import EventStream
from ..llm import REASONING_LEVELS, Model, ReasoningLevel
from . import _events as events
from ._compaction import CompactionSettings
from ._compactor import Compactor
from ._events import Block, HarnessEvent, StartChange
from ._handlers import Handlers
from ._history import SessionHistory
from ._models import resume, to_stored
from ._resources import Resources, offer_skills
from .session import Entry, Session, as_sent

type Handler[E, R] = Callable[[E], R | Awaitable[R | None] | None]
type Remove = Callable[[], None]


@attrs.define
class _RunState:
    system_prompt: str | None = None
    from_next_turn: Sequence[AgentMessage] = ()


class AgentHarness[Output = Any](Agent[Output]):
    """An :class:`~anyio_events.agent.Agent` that keeps its conversation in a :class:`Session`. For example::

        async with Session.open("chat.jsonl") as session:
            harness = AgentHarness("anthropic/claude-sonnet-4-6", session=session, tools=[get_weather])
            await harness.prompt("Do I need an umbrella in Oslo?")

    It stores each message before anyone hears of its end, compacts the context, and lets handlers step in. It does one
    thing at a time: a run, a compaction or a move. If the session can't be written, the run stops there and raises,
    and what it had taken from the queues but not stored is back in them.

    Args:
        model: ``"vendor/id"``, or a :class:`~anyio_events.Model`. Leave it out to go on with the session's; that
            works for a vendor at its own address, with keys from the environment or ``api_keys``.
        session: By default, a new one in memory.
        tools: As for ``Agent``.
        system_prompt: Instructions. They aren't stored.
        resources: Skills and prompt templates.
        compaction: When to compact.
        output_type: As for ``Agent``.
        options: See :class:`~anyio_events.agent.AgentOptions`. ``reasoning`` is the thinking level, and is by default
            the session's.
    """

    @overload
    def __init__(
        self,
        model: Model | str | None = None,
        *,
        session: Session | None = None,
        tools: Iterable[AnyTool] = (),
        system_prompt: str | None = None,
        resources: Resources | None = None,
        compaction: CompactionSettings | None = None,
        output_type: type[Output],
        **options: Unpack[AgentOptions],
    ) -> None: ...
    @overload
    def __init__(
        self: AgentHarness[Any],
        model: Model | str | None = None,
        *,
        session: Session | None = None,
        tools: Iterable[AnyTool] = (),
        system_prompt: str | None = None,
        resources: Resources | None = None,
        compaction: CompactionSettings | None = None,
        output_type: object = None,
        **options: Unpack[AgentOptions],
    ) -> None: ...
    def __init__(
        self,
        model: Model | str | None = None,
        *,
        session: Session | None = None,
        tools: Iterable[AnyTool] = (),
        system_prompt: str | None = None,
        resources: Resources | None = None,
        compaction: CompactionSettings | None = None,
        output_type: object = None,
        **options: Unpack[AgentOptions],
    ) -> None:
        if "messages" in options:
            raise TypeError("a harness takes no messages=; add them to its session with session.append_message()")
        if not isinstance(session, Session | None):
            raise TypeError("session must be a Session; use 'async with Session.open(path) as session'")
        self._session = session = session or Session()
        self._session_history = SessionHistory(session, self._store_choices)
        options["reasoning"] = options.get("reasoning") or session.thinking_level
        options.setdefault("session_id", session.id)
        super().__init__(
            resume(session.model, options) if model is None else model,
            tools=tools,
            system_prompt=system_prompt,
            messages=self._session_history,
            output_type=cast(Any, output_type),
            **options,
        )
        self._resources = resources or Resources()
        self._next_turn: list[AgentMessage] = []
        self._run_state = _RunState()
        self._abort_announced = False
        self._handlers = handlers = Handlers(self)
        self._compactor = Compactor(self, session, handlers, compaction or CompactionSettings(), self._full_prompt)
        self._first_link = Hooks(before_request=self._compact_and_offer_skills, after_turn=self._compactor.after_turn)
        self._last_link = Hooks(
            before_run=self._before_run,
            before_request=self._ask_handlers_about_request,
            before_tool=handlers.before_tool,
            after_tool=handlers.after_tool,
            after_run=self._after_run,
            on_queue_change=lambda _: self._announce_queues(),
        )
        self.subscribe(self._announce_save_point, only=TurnEndEvent)

    def hook_chain(self) -> Sequence[Hooks]:
        """The harness's own two links, with :attr:`hooks` between them."""
        return (self._first_link, *self.hooks, self._last_link)

    # Running

    async def prompt(self, prompt: RunInput | None = None) -> list[AgentMessage]:
        """Like ``Agent.prompt``. Cancelling it waits until all that arrived is stored."""
        self._begin_work()
        return await super().prompt(prompt)

    def stream(  # type: ignore[override]  # It has more kinds of event.
        self, prompt: RunInput | None = None, *, task_group: TaskGroup | None = None
    ) -> EventStream[HarnessEvent, list[AgentMessage]]:
        """Like ``Agent.stream``, with the harness's events too. Leaving the block waits until the run is stored."""
        self._begin_work()
        return cast(EventStream[HarnessEvent, list[AgentMessage]], super().stream(prompt, task_group=task_group))

    def next_turn(self, prompt: Prompt) -> None:
        """Queue ``prompt`` to go before the next prompt. :meth:`abort` leaves it queued."""
        self._next_turn += to_messages(prompt)
        self._announce_queues()

    def abort(self) -> Queued:
        """Stop the run or the summary, and hand back the steering and follow-up messages. It doesn't wait."""
        queued = super().abort()
        if queued or (self.busy and not self._abort_announced):
            self._abort_announced = self.busy
            self.emit_nowait(events.AbortEvent(queued.steering, queued.follow_up))
        return queued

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
        return await self._exclusive(lambda: self._compactor.compact(instructions))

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
                with self.step("branch_summary", entry_id) as step:
                    await summary.add(filter(None, (as_sent(each.message) for each in session.left_behind(entry_id))))
                    step.result, step.usage = summary.text or None, summary.usage
            old_leaf_id = session.leaf_id
            entry = await session.move_to(entry_id, summary=summary.text, usage=summary.usage if summarize else None)
            self.emit_nowait(events.SessionTreeEvent(old_leaf_id, session.leaf_id, summary.text or None))
            return entry

        return await self._exclusive(move)

    # State

    @property
    def session(self) -> Session:
        """Where the conversation is kept."""
        return self._session

    @property
    def messages(self) -> list[AgentMessage]:
        """A copy of the session's current branch, as the model would get it. It can't be assigned."""
        return list(self._session.messages())

    @messages.setter
    def messages(self, messages: Prompt) -> None:
        self.history.replace(messages)

    @property
    def context_tokens(self) -> int:
        """About how large the context is, from the vendor's last count and a guess for what it hasn't counted."""
        return self._compactor.context_tokens()

    @property
    def thinking_level(self) -> ReasoningLevel | None:
        """See :meth:`set_thinking_level`. None leaves it to the model."""
        return self.reasoning

    @property
    def resources(self) -> Resources:
        """See :meth:`set_resources`."""
        return self._resources

    async def set_model(self, model: Model | str) -> None:
        """Store the choice, and use ``model`` from the next turn. A key stays with the address it was given for."""
        chosen, previous = await self._choose("model", model, self._store_choices)
        await self.emit(events.ModelUpdateEvent(chosen, previous))

    async def set_thinking_level(self, level: ReasoningLevel) -> None:
        """Store the choice, and use it as the ``reasoning`` setting from the next turn."""
        if level not in REASONING_LEVELS:
            raise ValueError(f"level must be one of {', '.join(REASONING_LEVELS)}, not {level!r}")
        await self.emit(events.ThinkingLevelUpdateEvent(*await self._choose("reasoning", level, self._store_choices)))

    async def set_tools(self, tools: Iterable[AnyTool]) -> None:
        """Store their names, and offer ``tools`` from the next turn."""
        chosen, previous = await self._choose("tools", tools, lambda: self._session.choose_tools(_names(self.tools)))
        await self.emit(events.ToolsUpdateEvent(_names(chosen), _names(previous)))

    async def set_resources(self, resources: Resources) -> None:
        """Replace the skills and templates, from the next turn."""
        if not isinstance(resources, Resources):
            raise TypeError(f"resources must be a Resources, not {type(resources).__name__}")
        previous, self._resources = self._resources, resources
        await self.emit(events.ResourcesUpdateEvent(resources, previous))

    def configure(self, **settings: Unpack[AnySettings]) -> None:
        """Change some settings. ``api_key`` and ``headers`` will go only to the vendor and host of :attr:`model`."""
        if "reasoning" in settings:
            raise TypeError("use 'await harness.set_thinking_level(...)', which stores the choice")
        super().configure(**settings)

    async def _choose(self, name: str, value: object, store: Callable[[], Awaitable[None]]) -> tuple[Any, Any]:
        """The agent changes first, or a turn that ended during the write would store the old choice after it."""
        previous = getattr(self, name)
        setattr(self, name, value)
        chosen = getattr(self, name)
        try:
            await store()
        except BaseException:
            setattr(self, name, previous)
            raise
        return chosen, previous

    async def _store_choices(self) -> None:
        stored = None
        while stored != (self.model, self.reasoning):  # Another task may change them during a write.
            stored = model, level = self.model, self.reasoning
            await self._session.choose_model(to_stored(model))
            if level is not None:
                await self._session.choose_thinking_level(level)

    # Events

    @overload  # type: ignore[override]
    def subscribe(self, listener: Callable[[HarnessEvent], object]) -> Remove: ...
    @overload
    def subscribe[E](self, listener: Callable[[E], object], *, only: type[E]) -> Remove: ...
    def subscribe(self, listener: Callable[[Any], object], *, only: Any = None) -> Remove:
        """Like ``Agent.subscribe``, for the run's events and the harness's. What a listener returns is ignored."""
        return super().subscribe(listener, only=only)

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
    def on[N: events.Notification](self, kind: type[N], handler: Callable[[N], object]) -> Remove: ...
    def on(self, kind: type, handler: Callable[[Any], object]) -> Remove:
        """Call ``handler``, sync or async, with each event of the class ``kind``. Returns a function that removes it.

        Six events take an answer, as their classes say; None changes nothing. A handler that raises stops the work,
        and its exception comes out of :meth:`prompt` or :meth:`compact`. A stop cancels a handler that is waiting.
        """
        return self._handlers.add(kind, handler)

    # The hooks

    async def _exclusive[R](self, work: Callable[[], Awaitable[R]]) -> R | None:
        self._begin_work()
        return await self.run_exclusive(work)

    def _begin_work(self) -> None:
        if not self.busy:  # If it is, the new work is about to be refused.
            self._abort_announced = False

    def _full_prompt(self, own: str | None = None) -> str | None:
        own = (own or self.system_prompt) if self._run_state.system_prompt is None else self._run_state.system_prompt
        return "\n\n".join(filter(None, [own, offer_skills(self._resources.skills)])) or None

    def _announce_queues(self) -> None:
        queued = self.queued
        self.emit_nowait(events.QueueUpdateEvent(queued.steering, queued.follow_up, tuple(self._next_turn)))

    def _announce_save_point(self, _: TurnEndEvent) -> None:
        if not self._session_history.write_failed:
            self.emit_nowait(events.SavePointEvent(self._session.leaf_id))

    async def _before_run(self, prompt: list[AgentMessage]) -> Prompt:
        waiting, own = list(self._next_turn), self.system_prompt
        start = await self._handlers.start(waiting + prompt, own)
        self._run_state = _RunState(None if start.system_prompt == own else start.system_prompt, waiting)
        if waiting:  # only now, when nothing can come between the queue and the history
            del self._next_turn[: len(waiting)]
            self._announce_queues()
        return start.messages

    async def _compact_and_offer_skills(self, request: NextRequest) -> NextRequest:
        leaf_id = self._session.leaf_id
        await self._compactor.before_request()
        if self._session.leaf_id != leaf_id:
            request = request.replace(messages=list(self.history.messages))
        return request.replace(system_prompt=self._full_prompt(request.system_prompt))

    async def _ask_handlers_about_request(self, request: NextRequest) -> NextRequest:
        messages = await self._handlers.context(request.messages)
        settings = await self._handlers.settings(request.model, request.settings, "turn")
        return NextRequest(request.model, messages, request.system_prompt, request.tools, settings)

    def _after_run(self, end: AgentEndEvent) -> None:
        stored = set(map(id, end.messages))
        if unsaved := [message for message in self._run_state.from_next_turn if id(message) not in stored]:
            self._next_turn[:0] = unsaved
            self._announce_queues()
        if end.reason == "aborted" and not self._abort_announced:
            self.emit_nowait(events.AbortEvent())
        self._run_state, self._abort_announced = _RunState(), True  # Nothing is left to abort.
        self._compactor.end_run()
        self.emit_nowait(events.SettledEvent())


def _names(tools: Iterable[AnyTool]) -> tuple[str, ...]:
    return tuple(tool.name for tool in tools)
