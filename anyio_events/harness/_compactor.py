"""Carries out compactions, and the summaries of branches."""

from __future__ import annotations

from typing import Literal

import attrs

from ..agent import Agent, logger
from ..client import complete_simple
from ..llm import AssistantMessage, Context, ReplyError, encode_json
from ._compaction import CompactionSettings, counted_tokens, find_cut, message_tokens, text_tokens
from ._events import Block, CompactionReason, SessionBeforeCompactEvent, SessionCompactEvent
from ._handlers import Handlers
from ._summary import Summary
from .session import Entry, Session, as_sent

Outcome = Literal["done", "skipped", "failed"]

_ONLY_FOR_TURNS = ("tool_choice", "output_type")


@attrs.define
class Compactor:
    agent: Agent
    session: Session
    handlers: Handlers
    settings: CompactionSettings

    def context_tokens(self, system_prompt: str | None) -> int:
        # What a vendor counted before the latest compaction is no longer the size of anything.
        counted = counted_tokens(as_sent(entry.message) for entry in self.session.since_compaction())
        if counted is not None:
            return counted
        tools = encode_json([(tool.name, tool.description, tool.parameters) for tool in self.agent.tools]).decode()
        return text_tokens((system_prompt or "") + tools) + sum(map(message_tokens, self.session.messages()))

    def is_due(self, system_prompt: str | None) -> bool:
        window = self.agent.model.context_window
        return bool(self.settings.auto and window and self.context_tokens(system_prompt) > self.settings._limit(window))

    async def try_to_compact(self, reason: CompactionReason, system_prompt: str | None) -> Outcome:
        """For a run, which goes on as it would have if no summary can be had."""
        try:
            return "done" if await self.compact(reason, system_prompt) else "skipped"
        except ReplyError as error:
            logger.warning("the session could not be compacted: %s", error)
            return "failed"

    async def compact(
        self, reason: CompactionReason, system_prompt: str | None, instructions: str | None = None
    ) -> Entry | None:
        """The session changes in one write, at the very end, so a failure or a stop leaves it as it was."""
        context = self.session.context_entries()
        cut = find_cut(context, self.settings, self.agent.model.context_window)
        if cut is None:
            return None
        tokens = self.context_tokens(system_prompt)
        answer = await self.handlers.decide(SessionBeforeCompactEvent(reason, cut.messages, tokens, instructions))
        if isinstance(answer, Block):
            return None
        text, from_hook = answer, answer is not None
        if not from_hook:
            summary = self.new_summary(instructions, last_resort=reason == "overflow")
            await summary.add(cut.messages)
            # If the model has just refused some pieces, what we meant to keep may be too much for it as well.
            later = find_cut(context, self.settings, summary.window) or cut
            await summary.add(later.messages[len(cut.messages) :])
            text, cut = summary.text, max(cut, later, key=lambda each: len(each.messages))
        if not text.strip():
            if from_hook:
                raise ValueError("a summary can't be empty; return Block() to cancel the compaction")
            return None  # all that it would stand for is empty

        seen = {entry.id for entry in context}
        meanwhile = (entry.id for entry in self.session.context_entries() if entry.id not in seen)
        first_kept_id = cut.first_kept_id or next(meanwhile, None)
        entry = await self.session.append_compaction(text, first_kept_id, tokens, from_hook=from_hook)
        self.agent._emit_nowait(SessionCompactEvent(reason, text, entry, from_hook))
        return entry

    def new_summary(self, instructions: str | None = None, *, last_resort: bool = False) -> Summary:
        agent, model = self.agent, self.agent.model

        async def ask(context: Context, max_tokens: int) -> AssistantMessage:
            settings = {name: value for name, value in agent.settings.items() if name not in _ONLY_FOR_TURNS}
            settings.update(max_tokens=min(max_tokens, model.max_tokens or max_tokens), reasoning="off")
            settings = agent._keyring.add_to(model, await self.handlers.settings(model, settings, "summary"))
            reply = await (agent.client.complete_simple if agent.client else complete_simple)(
                model, context, **settings
            )
            agent.usage += reply.usage
            return reply

        return Summary(ask, model.context_window, instructions, last_resort=last_resort)
