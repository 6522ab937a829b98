"""Carries out compactions, and the summaries of branches.

A compaction has two parts: making the summary, which may fail or be stopped, and one write. After an overflow the
write waits until the run has withdrawn the failed turn, since that moves the session's leaf back.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Any, Literal

import attrs

from ..agent import Agent, TurnEndEvent, estimate_tokens
from ..llm import AssistantMessage, Context, ReplyError, Usage
from ._compaction import CompactionSettings, can_help, counted_tokens, filled_the_window, find_cut, overflowed
from ._events import Block, CompactionReason, SessionBeforeCompactEvent, SessionCompactEvent
from ._handlers import Handlers
from ._summary import Summary
from .session import Entry, Session, as_sent

_ONLY_FOR_TURNS = ("tool_choice", "output_type", "options", "stop")

_logger = logging.getLogger("anyio_events")


@attrs.frozen
class _Compaction:
    """One that is ready to be stored. ``seen`` has the ids of the entries that it took into account."""

    reason: CompactionReason
    summary: str
    first_kept_id: str | None
    tokens_before: int
    from_hook: bool
    usage: Usage | None
    seen: frozenset[str]


@attrs.define
class Compactor:
    agent: Agent
    session: Session
    handlers: Handlers
    settings: CompactionSettings
    system_prompt: Callable[[], str | None]
    _ready: _Compaction | None = attrs.field(default=None, init=False)
    _gave_up: bool = attrs.field(default=False, init=False)
    _retried: bool = attrs.field(default=False, init=False)

    def context_tokens(self) -> int:
        # What a vendor counted before the latest compaction is no longer the size of anything.
        counted = counted_tokens(filter(None, (as_sent(entry.message) for entry in self.session.since_compaction())))
        if counted is not None:
            return counted
        return self._fixed_tokens() + sum(map(estimate_tokens, self.session.messages()))

    def _fixed_tokens(self) -> int:
        """The part of each request that no compaction can shrink."""
        return estimate_tokens(Context((), self.system_prompt(), self.agent.tools))

    def _room(self, window: int | None) -> int | None:
        return window and max(window - self._fixed_tokens(), window // 16)

    # As hooks of a run

    def end_run(self) -> None:
        self._ready, self._gave_up, self._retried = None, False, False

    async def before_request(self) -> None:
        if self._ready is None and not self._gave_up and self._is_due():
            self._ready = await self._try_to_prepare("threshold", self.session.context_entries())
        if (ready := self._ready) is not None:
            self._ready = None
            await self._store(ready)

    def _is_due(self) -> bool:
        window = self.agent.model.context_window
        if not (self.settings.auto and window):
            return False
        tokens = self.context_tokens()
        if tokens <= self.settings._limit(window, window):  # This is the usual case, and it needs no estimate.
            return False
        room = window - self._fixed_tokens()
        if room < window // 16:  # It would be due again at the next turn. A real overflow is still compacted for.
            return False
        limit = self.settings._limit(window, room)
        cut = find_cut(self.session.context_entries(), self.settings, room) if tokens > limit else None
        return cut is not None and can_help(cut, tokens, limit, room)

    async def after_turn(self, turn: TurnEndEvent) -> Literal["retry"] | None:
        reply, retried = turn.message, self._retried
        # If one compaction didn't end the overflows, more would only lose what it kept.
        self._retried = retried and overflowed(reply)
        if retried or not self.settings.auto or not (overflowed(reply) or self._filled_the_window(reply)):
            return None
        withdrawn = set(map(id, [reply, *turn.tool_results]))
        context = [entry for entry in self.session.context_entries() if id(entry.message) not in withdrawn]
        self._ready = await self._try_to_prepare("overflow", context)
        self._retried = self._ready is not None
        return "retry" if self._retried else None

    def _filled_the_window(self, reply: AssistantMessage) -> bool:
        model = self.agent.model
        limit = self.agent.settings.get("max_tokens") or model.max_tokens
        return reply.stop_reason == "length" and filled_the_window(
            reply, self.context_tokens(), model.context_window, limit
        )

    async def _try_to_prepare(self, reason: CompactionReason, context: Sequence[Entry]) -> _Compaction | None:
        """If no summary can be had, the run goes on as it would have."""
        try:
            return await self._prepare(reason, context, None)
        except ReplyError as error:
            _logger.warning("the session could not be compacted: %s", error)
            self._gave_up = True
            return None

    # Compacting

    async def compact(self, instructions: str | None) -> Entry | None:
        ready = await self._prepare("manual", self.session.context_entries(), instructions)
        return await self._store(ready) if ready else None

    async def _prepare(
        self, reason: CompactionReason, context: Sequence[Entry], instructions: str | None
    ) -> _Compaction | None:
        cut = find_cut(context, self.settings, self._room(self.agent.model.context_window))
        if cut is None:
            return None
        tokens, usage = self.context_tokens(), None
        with self.agent.step("compaction", reason) as step:
            text = await self.handlers.decide(SessionBeforeCompactEvent(reason, cut.messages, tokens, instructions))
            if isinstance(text, Block):
                return None
            if text is None:
                summary = self.new_summary(instructions, last_resort=reason == "overflow")
                await summary.add(cut.messages)
                # If the model has just refused some pieces, what we meant to keep may be too much for it as well.
                later = find_cut(context, self.settings, self._room(summary.window)) or cut
                await summary.add(later.messages[len(cut.messages) :])
                text, cut = summary.text, max(cut, later, key=lambda each: len(each.messages))
                usage = step.usage = summary.usage
            elif not text.strip():
                raise ValueError("a summary can't be empty; return Block() to cancel the compaction")
            step.result = text or None
        seen = frozenset(entry.id for entry in context)
        # With no text, all that the summary would stand for is empty.
        return _Compaction(reason, text, cut.first_kept_id, tokens, usage is None, usage, seen) if text else None

    async def _store(self, it: _Compaction) -> Entry:
        meanwhile = (entry.id for entry in self.session.context_entries() if entry.id not in it.seen)
        first_kept_id = it.first_kept_id or next(meanwhile, None)
        entry = await self.session.append_compaction(
            it.summary, first_kept_id, it.tokens_before, from_hook=it.from_hook, usage=it.usage
        )
        self.agent.emit_nowait(SessionCompactEvent(it.reason, it.summary, entry, it.from_hook))
        return entry

    def new_summary(self, instructions: str | None = None, *, last_resort: bool = False) -> Summary:
        agent, window = self.agent, self.agent.model.context_window

        async def ask(context: Context, max_tokens: int) -> AssistantMessage:
            model = agent.model
            settings: dict[str, Any] = {name: it for name, it in agent.settings.items() if name not in _ONLY_FOR_TURNS}
            settings.update(max_tokens=min(max_tokens, model.max_tokens or max_tokens), reasoning="off")
            return await agent.complete(context, model, **await self.handlers.settings(model, settings, "summary"))

        return Summary(ask, window, self._room(window), instructions, last_resort=last_resort)
