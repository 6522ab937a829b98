"""The agent loop: turns, each of new messages, one reply, and the results of its calls."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import attrs

from ..client import Client, call_hook, resolve_model
from ..llm import (
    AssistantMessage,
    AssistantMessageEvent,
    AssistantMessageEventStream,
    Context,
    DoneEvent,
    ErrorEvent,
    Failure,
    StartEvent,
    ToolCall,
)
from ._calls import Calls
from ._events import (
    AgentEndEvent,
    AgentStartEvent,
    EndReason,
    MessageEndEvent,
    MessageStartEvent,
    MessageUpdateEvent,
    TurnEndEvent,
    TurnStartEvent,
)
from ._messages import AgentMessage, as_messages, for_model
from ._options import NextRequest
from ._run import Run, wrong_answer
from ._tool import AgentTool, checked_tools

if TYPE_CHECKING:
    from ._agent import Agent

_NOT_UPDATES = frozenset({StartEvent, DoneEvent, ErrorEvent})


class Loop:
    """Drives one run. It reads the agent's model, tools and settings anew at each turn."""

    def __init__(self, agent: Agent, run: Run) -> None:
        self._agent = agent
        self._run = run
        self._client = agent.client or Client()
        self._owns_client = agent.client is None
        self._added: list[AgentMessage] = []
        self.latest: AssistantMessageEvent | None = None
        self.pending: list[ToolCall] = []

    async def drive(self, prompt: list[AgentMessage]) -> list[AgentMessage]:
        agent, run = self._agent, self._run
        prompt = await self._before_run(prompt)
        await run.emit(AgentStartEvent())
        reason: EndReason = "aborted"
        with run.guard(math.inf):
            reason = await self._turns(prompt)
        if self._owns_client:
            with run.guard(math.inf):
                await self._client.aclose()

        agent.end_reason = reason
        end = AgentEndEvent(list(self._added), reason)
        await run.emit(end)
        if agent.hooks.after_run is not None:
            with run.guard(agent._audience.grace):
                await call_hook(agent.hooks.after_run, end)
        return self._added

    async def _before_run(self, prompt: list[AgentMessage]) -> list[AgentMessage]:
        """A hook may be there to refuse or redact, so what it hasn't passed is left out: the next run would send it."""
        agent, hook = self._agent, self._agent.hooks.before_run
        if hook is None:
            return prompt
        unanswered = [] if agent._screens_prompts() else prompt
        if not self._run.stopped:
            with self._run.guard():
                answer = await call_hook(hook, list(prompt))
                return prompt if answer is None else as_messages(answer)
        return unanswered

    async def _turns(self, incoming: list[AgentMessage]) -> EndReason:
        agent, run = self._agent, self._run
        if not run.stopped:
            incoming = incoming + agent._steering.take()
            if not incoming and not awaits_reply(agent.messages):
                incoming = agent._follow_ups.take()

        for turns in itertools.count(1):
            turn, tool_ended_run = await self._turn(incoming)
            verdict = await self._after_turn(turn)
            reply = turn.message
            if run.stopped:
                return "aborted"
            if verdict != "retry" and reply.stop_reason in ("error", "aborted"):
                return "error" if reply.stop_reason == "error" else "aborted"
            paused = reply.raw_stop_reason == "pause_turn"
            unfinished = verdict == "retry" or paused or bool(turn.tool_results and not tool_ended_run)
            if not (unfinished or agent.queued):
                return "done"
            if verdict == "stop" or run.last_turn:
                return "stopped"
            if agent.max_turns is not None and turns >= agent.max_turns:
                break
            if verdict == "retry":
                dropped = set(map(id, [reply, *turn.tool_results]))
                agent.messages[:] = [each for each in agent.messages if id(each) not in dropped]
            # Whatever leaves a queue here reaches the history, even if the run is stopped in the very next step.
            incoming = [] if paused else agent._steering.take()
            if not (incoming or unfinished):
                incoming = agent._follow_ups.take()

        why = f"the run was ended after {turns} turns, which is its max_turns"
        await self._turn([], self._unsent("error", why, Failure("truncated", retryable=False)))
        return "max_turns"

    async def _turn(
        self, incoming: list[AgentMessage], reply: AssistantMessage | None = None
    ) -> tuple[TurnEndEvent, bool]:
        agent, run = self._agent, self._run
        await run.keep_pace()
        await run.emit(TurnStartEvent())
        for message in incoming:
            await self._add(message)

        events = None
        tools: Sequence[AgentTool] = ()
        if reply is None and not run.stopped:
            with run.guard():
                events, tools = await self._request()
        if events is None:
            reply = reply or self._unsent("aborted", "the run was aborted")
            await self._add(reply)
        else:
            reply = await self._stream(events)
            agent.usage += reply.usage
            await self._commit(reply)

        calls = Calls(run, reply, tools, agent.hooks, agent.max_parallel_tools, agent._audience.grace, self.pending)
        turn = TurnEndEvent(reply, await calls.answer(self._add))
        await run.emit(turn)
        return turn, calls.ends_run

    async def _request(self) -> tuple[AssistantMessageEventStream, Sequence[AgentTool]]:
        agent = self._agent
        request = NextRequest(agent.model, list(agent.messages), agent.system_prompt, agent.tools, dict(agent.settings))
        model, messages, tools = request.model, request.messages, request.tools
        if agent.hooks.before_request is not None:
            answer = await call_hook(agent.hooks.before_request, request)
            if not isinstance(answer, NextRequest | None):
                raise wrong_answer("before_request", "request.replace(...)", answer)
            request = answer or request
            model, tools = resolve_model(request.model), checked_tools(request.tools)
            messages = as_messages(request.messages)
        context = Context(for_model(messages), request.system_prompt, tools)
        return self._client.stream_simple(model, context, **agent._keyring.add_to(model, request.settings)), tools

    async def _stream(self, events: AssistantMessageEventStream) -> AssistantMessage:
        run, audience = self._run, self._agent._audience
        self.latest = StartEvent(partial=events.partial)
        await run.emit(MessageStartEvent(events.partial))
        run.on_stop = events.abort
        if run.stopped:
            events.abort()
        with run.guard(math.inf):
            async with events:
                async for event in events:
                    if type(event) in _NOT_UPDATES:
                        continue
                    self.latest = event
                    if audience.listeners or audience.outbox:
                        await run.emit(MessageUpdateEvent(event))
                    elif run.has_reader:
                        run.push(MessageUpdateEvent(event))
                    if run.full:
                        await run.keep_pace()
        run.on_stop = self.latest = None
        return events.result_nowait()

    async def _after_turn(self, turn: TurnEndEvent) -> Any:
        hook = self._agent.hooks.after_turn
        if hook is not None and not self._run.stopped:
            with self._run.guard():
                verdict = await call_hook(hook, turn)
                if verdict not in (None, "stop", "retry"):
                    raise wrong_answer("after_turn", "'stop', 'retry'", verdict)
                return verdict
        return None

    async def _add(self, message: AgentMessage) -> None:
        await self._run.emit(MessageStartEvent(message))
        await self._commit(message)

    async def _commit(self, message: AgentMessage) -> None:
        self._agent.messages.append(message)
        self._added.append(message)
        await self._run.emit(MessageEndEvent(message))

    def _unsent(
        self, reason: Literal["error", "aborted"], why: str, failure: Failure | None = None
    ) -> AssistantMessage:
        """The empty reply of a turn that made no request. No model is ever sent it."""
        model = self._agent.model
        empty = AssistantMessage((), model.api, model.provider, model.id)
        return attrs.evolve(empty, stop_reason=reason, error_message=why, failure=failure)


def awaits_reply(history: Sequence[AgentMessage]) -> bool:
    """Whether it is the model's turn. Replies that failed before they said anything don't count."""
    for each in reversed(history):
        for message in for_model([each]):
            if not isinstance(message, AssistantMessage) or message.tool_calls:
                return True
            if message.text.strip() or message.stop_reason not in ("error", "aborted"):
                return message.raw_stop_reason == "pause_turn"
    return False
