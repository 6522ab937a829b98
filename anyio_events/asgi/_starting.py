"""Which run a POST means: a new message, an edit, another answer, or decisions about the calls that await."""

from typing import Any

from ..agent import Approve
from ..runs import AgentFactory, Chat, NotAwaitingError, Run, UnknownMessageError
from ._http import Refusal
from ._protocols import ChatRequest


async def run_for(request: ChatRequest, chat: Chat, agent: AgentFactory | None) -> Run:
    """Start the run, or find the one that the same message started before. ``agent`` replaces the app's factory."""
    if request.decisions and not await _has_new_message(request, chat):
        return await _answer(request, chat, agent)

    message, message_id = request.message, request.message_id
    options: dict[str, Any] = {"agent": agent, "meta": {"runId": request.run_id}}
    try:
        if request.regenerate:
            return await chat.regenerate(message_id, **options)
        assert message is not None
        run = await chat.start(message, message_id=message_id, replaces=request.replaces, **options)
    except UnknownMessageError:
        if message is None or request.replaces not in (None, message_id):
            raise
        # A client tries again in this way after a request that never reached us.
        run = await chat.start(message, message_id=message_id, **options)
        if run.repeated and not run.live:  # It did reach us, and an edit has since left it on another branch.
            raise
        return run
    if not run.repeated or run.live or request.run_id in (None, run.meta.get("runId")):
        return run
    # AG-UI has no word for editing or regenerating: its client sends the message again, with a new id for the run.
    if (latest := await chat.latest_run()) is not None and latest.meta.get("runId") == request.run_id:
        return latest
    run = await chat.start(message, message_id=message_id, replaces=message_id, **options)
    return await chat.regenerate(message_id, **options) if run.repeated else run


async def _answer(request: ChatRequest, chat: Chat, agent: AgentFactory | None) -> Run:
    decisions = request.decisions_for(await chat.awaiting())
    if not decisions:
        raise NotAwaitingError("no call awaits this decision; it may have been answered already")
    # Only ids that we gave out are kept, so the client can't make this large.
    answered = sorted({decision.call_id for decision in decisions}.intersection(request.answered))
    return await chat.answer(decisions, agent=agent, meta={"runId": request.run_id, "answered": answered})


async def _has_new_message(request: ChatRequest, chat: Chat) -> bool:
    """An AG-UI client cancels its interrupts along with a new message. It may also repeat its last one."""
    if request.message is None or any(each.id == request.message_id for each in (await chat.history()).messages):
        return False
    if any(isinstance(each, Approve) for each in request.decisions_for(await chat.awaiting())):
        raise Refusal(400, "a new message denies the calls that await, so send it after the approval")
    return True
