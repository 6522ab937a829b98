"""The three ways to start a run, and what each does to the session first.

All of it happens under the lease. Whatever can refuse a request comes before the first write, so that a refusal
changes nothing.
"""

from __future__ import annotations

import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias

import attrs

from ..agent import Decision
from ..core import EventStream, call_hook
from ..harness import AgentHarness, Entry, Session
from ..llm import UserMessage
from ._errors import NotAwaitingError, UnknownMessageError, store_errors
from ._marks import ChatMessage, chat_messages, latest_mark, mark_of_message

AgentFactory: TypeAlias = Callable[[Session, str], AgentHarness | Awaitable[AgentHarness]]
"""Makes the agent for one run, from the chat's session and the user. It may be async."""


@attrs.frozen
class Plan:
    """A run that is ready to be entered."""

    events: EventStream[Any, Any]
    reply_id: str = attrs.field(factory=lambda: secrets.token_hex(8))


@attrs.frozen
class Repeat:
    """The message has already run."""

    run_id: str
    reply_id: str


@attrs.frozen
class Opened:
    """A chat whose lease we hold."""

    session: Session
    user: str
    factory: AgentFactory

    async def harness(self) -> AgentHarness:
        harness = await call_hook(self.factory, self.session, self.user)
        if not isinstance(harness, AgentHarness):
            raise TypeError(f"the agent function must return an AgentHarness, not {type(harness).__name__}")
        if harness.session is not self.session:
            raise ValueError("the agent function must use the session that it is given: AgentHarness(session=session)")
        return harness

    async def messages(self) -> list[tuple[Entry, ChatMessage]]:
        with store_errors():
            await self.session.load_history()
        return list(chat_messages(self.session.branch()))

    async def branch_off(self, entry_id: str | None, prompt: UserMessage | None) -> Plan:
        harness = await self.harness()
        with store_errors():
            await harness.move_to(entry_id)
        return Plan(harness.stream(prompt))


Planner: TypeAlias = Callable[[Opened], Awaitable[Plan | Repeat]]


async def plan_prompt(chat: Opened, prompt: UserMessage, message_id: str, replaces: str | None) -> Plan | Repeat:
    mark = mark_of_message(chat.session, message_id)
    repeat = Repeat(mark["run"], mark["reply"]) if mark else None
    if repeat and replaces != message_id:
        return repeat
    if replaces is None:
        return Plan((await chat.harness()).stream(prompt))
    prompts = [(entry, each) for entry, each in await chat.messages() if isinstance(each.message, UserMessage)]
    # An edit may keep its message's id. It is then a repeat only if the chat already ends with just this prompt.
    if repeat and prompts and (prompts[-1][1].id, prompts[-1][1].message) == (message_id, prompt):
        return repeat
    for entry, each in reversed(prompts):
        if each.id == replaces:
            return await chat.branch_off(entry.parent_id, prompt)
    raise UnknownMessageError("the message to replace is not one of the user's in this chat")


async def plan_regeneration(chat: Opened, message_id: str | None) -> Plan:
    found = message_id is None
    for entry, each in reversed(await chat.messages()):
        found = found or each.id == message_id
        if found and isinstance(each.message, UserMessage):
            return await chat.branch_off(entry.id, None)
    raise UnknownMessageError("the message to regenerate is not in this chat")


async def plan_answer(chat: Opened, decisions: Sequence[Decision]) -> Plan:
    harness = await chat.harness()
    try:
        events = harness.stream(list(decisions))
    except ValueError as error:
        raise NotAwaitingError(str(error)) from None
    mark = latest_mark(chat.session)
    return Plan(events, mark["reply"]) if mark else Plan(events)
