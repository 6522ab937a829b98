"""Drives one run: it asks ``next_action`` what to do, does it, and repeats.

Every action but the end is one *turn*, between ``turn_start`` and ``turn_end``:

- ``Ask``: the new messages, one reply, and the results of its calls that don't wait.
- ``AnswerCalls``: the results of the calls that an earlier run left. Only a run's first turn can be one.

Rules:

- This code is never cancelled (see ``_stop.py``), so whatever it opens, it closes: the events always balance.
- Whatever leaves a queue reaches the history, even if the run is stopped in the very next step. If the history can't
  be written, it goes back to its queue.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Literal

import attrs

from ..client import Client
from ..core import call_hook
from ..llm import AssistantMessage, Context, Failure, ToolResultMessage
from ._asking import Asker
from ._budget import Meter, tool_meter
from ._calls import INTERRUPTED, NOT_STARTED, Calls, Outcome
from ._events import AgentEndEvent, AgentStartEvent, EndReason, TurnEndEvent, TurnStartEvent
from ._hooks import Step, wrong_answer
from ._messages import AgentMessage, for_model, since_prompt, to_messages
from ._next import (
    AnswerCalls,
    Ask,
    End,
    Need,
    Situation,
    Turn,
    has_failed,
    is_useless,
    last_turn,
    need_after,
    need_of_history,
    next_action,
)
from ._recording import Recorder
from ._repeats import Repeats
from ._run import Run
from ._state import AgentState
from ._tool import AgentTool, runnable_tools
from ._waiting import (
    Approve,
    Decision,
    Deny,
    State,
    Waiting,
    find_waiting,
    match_decisions,
    read_waiting,
    with_held_calls,
)


class Driver:
    """The state of one run."""

    def __init__(self, agent: AgentState, run: Run, prompt: list[AgentMessage], decisions: Sequence[Decision]) -> None:
        self._agent = agent
        self._run = run
        self._prompt = prompt
        self._decisions = decisions
        self._client = agent.client or Client()
        self._owns_client = agent.client is None
        self._recorder = Recorder(agent.history, run)
        self.meter = Meter(tool_meter.get(), agent.max_cost, agent.max_total_tokens, agent._add_usage)
        self.asker = Asker(agent, run, self._recorder, self.meter, self._client)
        self.calls = Calls(agent, run, self._recorder, self.meter)

        self._user_spoke = any(not isinstance(each, ToolResultMessage) for each in prompt)
        self._opening = True  # The turn that holds the run's prompt is yet to come.
        self._turns = 0
        self._invalid_outputs = 0
        self._asked_again = False  # The last reply was withdrawn as useless, so the next one stands whatever it is.

    async def drive(self) -> list[AgentMessage]:
        agent, run, stop = self._agent, self._run, self._run.stop
        agent.end_reason = agent._output = None
        with ExitStack() as stack:
            step = Step("run", agent)
            with stop.catch_errors():  # Even if an "around" hook fails, the run has its first and last event.
                step = stack.enter_context(agent.step("run", list(self._prompt)))
            await self._before_run()
            await run.emit(AgentStartEvent())
            reason: EndReason = "aborted"
            with stop.catch_errors():
                reason = await self._take_turns()
            if self._owns_client:
                with stop.catch_errors():
                    await self._client.aclose()

            agent.end_reason = reason
            end = AgentEndEvent(list(self._recorder.added), reason)
            with stop.catch_errors():
                end = attrs.evolve(end, awaiting=agent.awaiting)
            await run.emit(end)
            for hook in agent._hooks_named("after_run"):
                with stop.guard(agent._dispatcher.grace):
                    await call_hook(hook, end)
            step.stopped = stop.requested
            step.result, step.error, step.usage = end, stop.error, self.meter.usage or step.usage
        return self._recorder.added

    async def _before_run(self) -> None:
        """A hook may be there to refuse or redact, so what it hasn't passed is left out: the next run would send it."""
        prompt, decisions = self._prompt, self._decisions
        self._prompt, self._decisions = [], ()
        with self._run.stop.guard():
            for hook in self._agent._hooks_named("before_run"):
                answer = await call_hook(hook, prompt)
                prompt = to_messages(prompt if answer is None else answer)
            self._prompt, self._decisions = prompt, decisions

    async def _take_turns(self) -> EndReason:
        need = need_of_history(self._agent.history.messages)
        self._recall(need)
        while True:
            match next_action(self._situation(need)):
                case AnswerCalls():
                    need = await self._answer_earlier_calls()
                case Ask(queue):
                    need = await self._ask(queue)
                case End(reason):
                    if reason in ("max_turns", "budget"):
                        await self._say_why(reason)
                    return reason

    def _situation(self, need: Need) -> Situation:
        agent, run = self._agent, self._run
        limit: Literal["max_turns", "budget"] | None = None
        if agent.max_turns is not None and self._turns >= agent.max_turns:
            limit = "max_turns"
        elif self.meter.why_exhausted():
            limit = "budget"
        queues = bool(agent._steering.entries), bool(agent._follow_ups.entries)
        return Situation(need, self._opening, bool(self._prompt), *queues, run.stop.requested, run.last_turn, limit)

    def _recall(self, need: Need) -> None:
        """A run with no new prompt goes on with earlier work, so what that work did still counts."""
        agent = self._agent
        if self._user_spoke:
            return
        recent = since_prompt(agent.history.messages)
        self.calls.repeats = Repeats(recent)
        replies = [each for each in recent if isinstance(each, AssistantMessage) and not has_failed(each)]
        self.asker.called.update(call.name for reply in replies for call in reply.tool_calls if need != "nothing")
        if need == "results" and self.meter.has_budget:
            context = Context(for_model(agent.history.messages), agent.system_prompt, agent.tools)
            self.meter.add_earlier(recent, agent.model, context)

    # Turns

    async def _ask(self, queue_name: Literal["steering", "follow_ups"] | None) -> Need:
        agent, stop = self._agent, self._run.stop
        await self._start_turn(queue_name)
        self._turns += 1
        reply, tools = await self.asker.ask(search_overflow=self._asked_again)
        turn, waiting = Turn.of(reply), Waiting()
        if turn.calls and any(each.external or each.needs_approval for each in tools.values()) and not stop.requested:
            with stop.guard():
                waiting = await find_waiting(turn, tools)
        if waiting.states:
            await self._recorder.write(waiting.save, agent.history, turn)
        await self._recorder.finish(reply)

        self.calls.repeats.start_turn()
        ready = dict.fromkeys(index for index in turn.unanswered if index not in waiting.states)
        ends_run = await self.calls.answer(turn, tools, ready)
        if waiting.states and stop.requested:  # Nobody has been asked about them yet, and now nobody will be.
            await self.calls.answer(turn, tools, dict.fromkeys(waiting.states, NOT_STARTED))
            waiting = Waiting()
        return await self._end_turn(turn, waiting, ends_run)

    async def _start_turn(self, queue_name: Literal["steering", "follow_ups"] | None) -> None:
        agent = self._agent
        prompt, self._prompt, self._opening = self._prompt, [], False
        queue = agent._steering if queue_name == "steering" else agent._follow_ups
        taken = queue.take() if queue_name else ()
        if taken:
            agent._queue_changed()
            self.calls.repeats = Repeats()
        await self._run.keep_pace()
        await self._run.emit(TurnStartEvent())
        for message in prompt:
            await self._recorder.add(message)
        if unsaved := [message for message in taken if not await self._recorder.add(message)]:
            queue.entries.appendleft(unsaved)
            agent._queue_changed()

    async def _answer_earlier_calls(self) -> Need:
        agent, history = self._agent, self._agent.history
        tools = runnable_tools(agent.tools)
        turn = last_turn(history.messages)
        assert turn is not None
        before = read_waiting(history, turn, tools)
        outcomes, undecided = self._outcomes(turn, before, tools)
        ready = [index for index, outcome in outcomes.items() if outcome is None]
        waiting = Waiting(with_held_calls(undecided, ready, turn, tools), before.ends_run)
        outcomes = {index: outcome for index, outcome in outcomes.items() if index not in waiting.states}
        if waiting.states:  # What a hook has added to mere decisions denies nothing, and can't go before the results.
            self._prompt = []
        self._opening = bool(self._prompt)

        await self._run.emit(TurnStartEvent())
        # Only the calls that are about to start leave the note. After a crash, the others can be decided again.
        unstarted = {index: state for index, state in before.states.items() if outcomes.get(index, state) is not None}
        if (note := Waiting(unstarted | dict(waiting.states), before.ends_run)) != before:
            await self._recorder.write(note.save, history, turn)
        ends_run = await self.calls.answer(turn, tools, outcomes)
        need = await self._end_turn(turn, waiting, ends_run)
        return "reply" if has_failed(turn.reply) else need  # The failure was the earlier run's, and this one goes on.

    def _outcomes(
        self, turn: Turn, before: Waiting, tools: Mapping[str, AgentTool]
    ) -> tuple[dict[int, Outcome | None], dict[int, State]]:
        """What becomes of each call that an earlier run left (None runs it), and which still await a decision."""
        decided: dict[int, Decision | ToolResultMessage] = {
            **match_decisions(self._decisions, self._agent.history, tools)
        }
        by_id = turn.indexes_by_id([index for index in turn.unanswered if index not in decided])
        prompt, self._prompt = self._prompt, []
        for message in prompt:
            if isinstance(message, ToolResultMessage) and by_id.get(message.tool_call_id):
                decided[by_id[message.tool_call_id].popleft()] = message
            else:
                self._prompt.append(message)

        outcomes: dict[int, Outcome | None] = {}
        undecided: dict[int, State] = {}
        for index in turn.unanswered:
            call, state = turn.calls[index], before.states.get(index)
            if (decision := decided.get(index)) is not None:
                outcomes[index] = None if isinstance(decision, Approve) else decision
            elif state is None:
                cannot_have_run = has_failed(turn.reply) or turn.reply.stop_reason == "length" or not call.complete
                outcomes[index] = None if cannot_have_run else INTERRUPTED
            elif self._prompt and self._user_spoke:
                outcomes[index] = Deny(call.id, "the user sent a new message instead.")
            elif state == "held":
                outcomes[index] = None
            else:
                undecided[index] = state
        return outcomes, undecided

    async def _end_turn(self, turn: Turn, waiting: Waiting, ends_run: bool) -> Need:
        if waiting.states and ends_run and not waiting.ends_run:
            await self._recorder.write(Waiting(waiting.states, True).save, self._agent.history, turn)
        for event in waiting.events(turn):
            await self._run.emit(event)
        ended = TurnEndEvent(turn.reply, turn.ordered_results)
        await self._run.emit(ended)
        need = need_after(turn, tool_ended_run=ends_run or waiting.ends_run)
        if need == "decision" or self._opening:  # Hooks judge no turn that is unfinished, or that a prompt follows.
            return need
        return await self._review(ended, need)

    async def _say_why(self, limit: str) -> None:
        """End with an empty failed reply, so that whoever shows the last message shows why there is no answer."""
        why = self.meter.why_exhausted() if limit == "budget" else f"it reached its max_turns of {self._turns}"
        await self._start_turn(None)
        reply = await self.asker.skip("error", f"the run was ended: {why}", Failure("truncated", retryable=False))
        await self._recorder.finish(reply)
        await self._run.emit(TurnEndEvent(reply, []))

    # Between turns

    async def _review(self, turn: TurnEndEvent, need: Need) -> Need:
        """Let the hooks judge the turn, and give the model another chance at a reply that is of no use."""
        agent, reply = self._agent, turn.message
        verdict = await self._after_turn(turn)
        if verdict == "stop":
            self._run.last_turn = True
        # An overflow that no hook has mended is asked for again too, and this time its cause is searched for.
        useless = self.asker.put_off_search or (need == "nothing" and is_useless(reply, agent.history.messages))
        self._asked_again = useless and not (self._asked_again or verdict or self._run.stop.requested)
        if verdict == "retry" or self._asked_again:
            await self._recorder.withdraw([reply, *turn.tool_results])
            return "reply"
        self.asker.called.update(call.name for call in reply.tool_calls)
        if reply.failure and reply.failure.kind == "invalid_output" and self._invalid_outputs < agent.output_retries:
            self._invalid_outputs += 1
            return "reply"
        agent._output = reply.output
        return need

    async def _after_turn(self, turn: TurnEndEvent) -> str | None:
        verdict = None
        for hook in self._agent._hooks_named("after_turn"):
            if not self._run.stop.requested:
                with self._run.stop.guard():
                    answer = await call_hook(hook, turn)
                    if answer not in (None, "stop", "retry"):
                        raise wrong_answer("after_turn", "'stop', 'retry'", answer)
                    verdict = verdict or answer
        return verdict
