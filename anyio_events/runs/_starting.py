"""The three ways to start a run, and what each does to the session first.

All of it happens under the lease. Whatever can refuse a request comes before the first write, so that a refusal
changes nothing.
"""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import anyio
import attrs
from anyio.lowlevel import checkpoint_if_cancelled

from ..agent import Decision
from ..core import EventStream, call_hook
from ..harness import AgentHarness, Entry, Session
from ..llm import UserMessage
from ._errors import NotAwaitingError, UnavailableError, UnknownMessageError, store_errors
from ._marks import ChatMessage, chat_messages, latest_mark, mark_of_message

AgentFactory = Callable[[Session, str], AgentHarness | Awaitable[AgentHarness]]
"""Makes the agent for one run, from the chat's session and the user. It may be async."""

_FACTORY_PATIENCE = 60  # seconds. The chat is locked meanwhile, and no client can see a run to stop.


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
        with anyio.move_on_after(_FACTORY_PATIENCE) as limit:
            try:
                harness = await call_hook(self.factory, self.session, self.user)
            except anyio.get_cancelled_exc_class() as error:
                await checkpoint_if_cancelled()
                # It awaited a cancelled future of asyncio. Passing that on would cancel all of this worker's tasks.
                raise RuntimeError("the agent function was cancelled from within") from error
        if limit.cancelled_caught:
            raise UnavailableError(f"the agent function did not return within {_FACTORY_PATIENCE} seconds")
        if not isinstance(harness, AgentHarness):
            raise TypeError(f"the agent function must return an AgentHarness, not {type(harness).__name__}")
        if harness.session is not self.session:
            raise ValueError("the agent function must use the session that it is given: AgentHarness(session=session)")
        return harness

    async def branches(self) -> list[list[tuple[Entry, ChatMessage]]]:
        """The messages of each branch that a request may refer to.

        The first is the current one. The second is that of the newest message, which is usually the same. But an edit
        or a regeneration that failed after its move has left that branch, and trying again must still find it.
        """
        with store_errors():
            await self.session.load_history()
        ends = [None, *(entry.id for entry in self.session.entries("message")[-1:])]
        return [list(chat_messages(self.session.branch(end))) for end in ends]

    async def branch_off(self, entry_id: str | None, prompt: UserMessage | None) -> Plan:
        harness = await self.harness()
        with store_errors():
            await harness.move_to(entry_id)
        return Plan(harness.stream(prompt))


type Planner = Callable[[Opened], Awaitable[Plan | Repeat]]


async def plan_prompt(chat: Opened, prompt: UserMessage, message_id: str, replaces: str | None) -> Plan | Repeat:
    mark = mark_of_message(chat.session, message_id)
    repeat = Repeat(mark["run"], mark["reply"]) if mark else None
    if repeat and replaces != message_id:
        return repeat
    if replaces is None:
        return Plan((await chat.harness()).stream(prompt))
    branches = await chat.branches()
    prompts = [each for _, each in branches[0] if isinstance(each.message, UserMessage)]
    # An edit may keep its message's id. It is then a repeat only if the chat already ends with just this prompt.
    if repeat and prompts and (prompts[-1].id, prompts[-1].message) == (message_id, prompt):
        return repeat
    for branch in branches:
        for entry, each in reversed(branch):
            if each.id == replaces and isinstance(each.message, UserMessage):
                return await chat.branch_off(entry.parent_id, prompt)
    raise UnknownMessageError("the message to replace is not one of the user's in this chat")


async def plan_regeneration(chat: Opened, message_id: str | None) -> Plan:
    for branch in await chat.branches():
        found = message_id is None
        for entry, each in reversed(branch):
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
