"""Asks for a run's replies: builds each request, passes on its events, and gets round a refused history."""

import operator
from collections.abc import Callable, Mapping, Sequence, Set
from itertools import repeat
from typing import Literal

import attrs

from ..client import Client, resolve_model
from ..core import call_hook
from ..llm import (
    AssistantMessage,
    AssistantMessageEvent,
    AssistantMessageEventStream,
    Context,
    DoneEvent,
    ErrorEvent,
    Failure,
    Message,
    StartEvent,
    UserMessage,
)
from ._budget import Meter
from ._events import MessageStartEvent, MessageUpdateEvent
from ._hooks import NextRequest, wrong_answer
from ._messages import for_model, to_messages
from ._next import has_failed
from ._recording import Recorder
from ._refusals import PROBE, Plan, may_need_compaction, plan_search, probe_prompt, suspicion, was_taken, without
from ._run import Run
from ._state import AgentState
from ._stop import logger
from ._tool import AgentTool, checked_tools, runnable_tools

_NOT_UPDATES = frozenset({StartEvent, DoneEvent, ErrorEvent})


class Asker:
    """Makes the requests of one run. It reads the agent's model, tools and settings anew for each.

    Attributes:
        called: The names of the tools that have been called since the run's prompt, in turns that were kept.
        latest: The last event of the reply that is streaming, if one is.
        put_off_search: Whether the last reply is an overflow that may have a cause other than the conversation's
            length, and which hasn't been searched for.
    """

    def __init__(self, agent: AgentState, run: Run, recorder: Recorder, meter: Meter, client: Client) -> None:
        self.called: set[str] = set()
        self.latest: AssistantMessageEvent | None = None
        self.put_off_search = False
        self._agent = agent
        self._run = run
        self._recorder = recorder
        self._meter = meter
        self._client = client
        self._left_out: dict[str, Set[str]] = {}  # the notes of refused parts, which may be slow to read at each turn

    async def ask(self, *, search_overflow: bool) -> tuple[AssistantMessage, Mapping[str, AgentTool]]:
        """Emit a reply's ``message_start`` and updates. Returns it, and the tools that its request offered."""
        stop, events = self._run.stop, None
        self.put_off_search = False
        if not stop.requested:
            hooks = self._agent._hooks_named("before_request")
            with stop.guard_hooks(hooks):
                request = await self._next_request(hooks)
                if (key := _note_key(request)) not in self._left_out:
                    self._left_out[key] = frozenset(self._agent.history.note(key) or ())
                left_out = self._left_out[key]
                events, context = self._open(request, left_out)
        if events is None:
            return await self.skip("aborted", "the run was aborted"), {}
        self.latest = StartEvent(partial=events.partial)
        await self._run.emit(MessageStartEvent(events.partial))
        reply = await self._read(events, request, context)
        if reply.failure is not None:
            with stop.catch_errors():
                plan = plan_search(reply, request.messages, left_out)
                if may_need_compaction(reply) and not search_overflow:
                    self.put_off_search = bool(plan)
                else:
                    reply = await self._search(plan, request, left_out, reply)
        self.latest = None
        return reply, runnable_tools(request.tools)

    async def _search(
        self, plan: Plan, request: NextRequest, left_out: Set[str], refused: AssistantMessage
    ) -> AssistantMessage:
        """The first reply that the plan gets, or else ``refused``. That has no content, so listeners see one reply."""
        for parts in plan:
            if self._meter.why_exhausted():
                break
            if parts == PROBE:
                events, context = self._open(request.replace(messages=[probe_prompt(request.messages)]), frozenset())
                if was_taken(await self._read(events, request, context, is_probe=True)) or self._run.stop.requested:
                    continue
                break
            events, context = self._open(request, left_out | parts)
            reply = await self._read(events, request, context)
            if parts and was_taken(reply):
                logger.warning("part of the history is left out, since it was refused: %s", refused.error_message)
                self._left_out[key := _note_key(request)] = left_out | parts
                await self._recorder.write(self._agent.history.set_note, key, sorted(left_out | parts))
            if was_taken(reply) or reply.stop_reason == "aborted":
                return reply
            if suspicion(reply) not in ("refused", suspicion(refused)):
                break
        return refused

    async def skip(
        self, reason: Literal["error", "aborted"], why: str, failure: Failure | None = None
    ) -> AssistantMessage:
        """Start the empty reply of a turn that makes no request. No model is ever sent it."""
        model = self._agent.model
        empty = AssistantMessage((), model.api, model.provider, model.id)
        reply = attrs.evolve(empty, stop_reason=reason, error_message=why, failure=failure)
        await self._run.emit(MessageStartEvent(reply))
        return reply

    async def _next_request(self, hooks: Sequence[Callable[..., object]]) -> NextRequest:
        agent = self._agent
        settings = dict(agent.settings)
        choice = settings.get("tool_choice")
        if choice in self.called or (choice == "required" and self.called):
            del settings["tool_choice"]  # Forced again, the model could never answer.
        request = NextRequest(agent.model, list(agent.history.messages), agent.system_prompt, agent.tools, settings)
        for hook in hooks:
            answer = await call_hook(hook, request)
            if not isinstance(answer, NextRequest | None):
                raise wrong_answer("before_request", "request.replace(...)", answer)
            request = answer or request
            model, tools = resolve_model(request.model), checked_tools(request.tools)
            request = NextRequest(model, to_messages(request.messages), request.system_prompt, tools, request.settings)
        messages = _with_reasons_to_answer_again(for_model(request.messages))
        return request if messages is request.messages else request.replace(messages=messages)

    def _open(self, request: NextRequest, left_out: Set[str]) -> tuple[AssistantMessageEventStream, Context]:
        messages, before = without(left_out, request.messages), self._agent._last_sent
        if len(before) <= len(messages) and not all(map(operator.is_, before, messages, strict=False)):
            # The wires reuse what they built for a message only if they get the same object again.
            same = [old if old is new or old == new else new for old, new in zip(before, messages, strict=False)]
            messages = [*same, *messages[len(same) :]]
        context = Context(messages, request.system_prompt, request.tools)
        self._agent._last_sent = context.messages
        return self._agent._open_reply(self._client, request.model, context, request.settings), context

    async def _read(
        self, events: AssistantMessageEventStream, request: NextRequest, context: Context, *, is_probe: bool = False
    ) -> AssistantMessage:
        run, dispatcher = self._run, self._agent._dispatcher
        queue = dispatcher.queue
        if not await run.may_start():
            events.abort()
        run.stop.callbacks.append(events.abort)
        with run.stop.catch_errors():
            async with events:
                while True:
                    # Once the reply has ended, all its events are waiting, and need no checkpoint each.
                    event = events.receive_nowait() if events.ended else await anext(events)
                    if type(event) in _NOT_UPDATES:
                        if type(event) is StartEvent:
                            continue
                        break
                    if is_probe:  # The request was taken, and nobody needs the rest of its reply.
                        break
                    self.latest = event
                    if dispatcher.wants_updates or queue:
                        await run.emit(MessageUpdateEvent(event))
                    elif run.has_reader:
                        run.push(MessageUpdateEvent(event))
                    if run.has_reader and run.full:
                        await run.keep_pace()
        run.stop.callbacks.remove(events.abort)
        reply = events.result_nowait()
        self._meter.add(reply, request.model, context)
        return reply


def _note_key(request: NextRequest) -> str:
    """Where the refused parts are noted. ``max_tokens`` counts, since a high one can leave the history no room."""
    return f"left-out/{request.model.provider}/{request.model.id}/{request.settings.get('max_tokens')}"


def _with_reasons_to_answer_again(messages: Sequence[Message]) -> Sequence[Message]:
    """Put a word from us after each failed reply that the user said nothing after.

    The model learns what was wrong, and no request ends in the model's own words, which some vendors refuse. These
    follow from the history, so they needn't be in it, where an interface would show them as the user's.
    """
    if not any(map(getattr, messages, repeat("error_message"), repeat(None))):
        return messages  # This is the usual case, so it has no loop in Python.
    result: list[Message] = []
    reason = None
    for message in messages:
        failed = isinstance(message, AssistantMessage) and has_failed(message)
        if reason and isinstance(message, AssistantMessage) and (message.content or not failed):
            result.append(UserMessage(reason, timestamp=0))
        if not isinstance(message, AssistantMessage) or not failed:
            reason = None
        elif message.failure and message.failure.kind == "invalid_output":
            reason = f"[Your last reply can't be used: {message.error_message}. Answer again, and fix this.]"
        elif message.content:
            reason = "[Your last reply failed before its end. Answer again, in full.]" if message.text.strip() else None
        result.append(message)
    return [*result, UserMessage(reason, timestamp=0)] if reason else result
