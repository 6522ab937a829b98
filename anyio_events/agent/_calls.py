"""Answers the tool calls of one reply: every call that doesn't wait gets exactly one result, whatever happens.

A job always holds the result that its call would get if everything stopped now:

=====================  ==============================================================================================
Stage                  Result
=====================  ==============================================================================================
not yet running        "not started"; or why it won't run: bad arguments, a hook's block, a denial
running                "interrupted, and may have had effects", with its last report of progress
in ``after_tool``      "withheld", since the hook may be there to redact it
finished               its own
=====================  ==============================================================================================
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from typing import Any

import anyio
import attrs
from anyio import to_thread

from ..core import call_hook, uninterruptible
from ..llm import ToolCall, ToolResultMessage, Usage
from ._budget import Meter, tool_meter
from ._events import ToolExecutionEndEvent, ToolExecutionStartEvent, ToolExecutionUpdateEvent
from ._hooks import Step, wrong_answer
from ._next import Turn, has_failed
from ._recording import Recorder
from ._repeats import Repeats
from ._result import DENIED, ToolError, ToolResult, as_result, describe_error
from ._run import Run
from ._state import AgentState
from ._stop import logger
from ._tool import AgentTool, ToolContext
from ._waiting import Answer, Decision, Deny


def _error(text: str) -> ToolResult:
    return ToolResult(text, is_error=True)


NOT_STARTED = _error("The call was not started: the run was stopped.")
INTERRUPTED = _error("The call was interrupted, and may have had effects.")
_REPLY_FAILED = _error("The call was not started: the reply that made it failed.")
_WITHHELD = _error("The tool ran, but its result was withheld: the application could not finish checking it.")
_NOT_APPROVED = _error(
    "The call was not run: the application changed its arguments to ones that need approval, and nobody was asked."
)
_CUT = _error(
    "The call was not run: the reply hit the output token limit, so its calls may be cut short. "
    "Make it again, with shorter arguments or fewer calls at once."
)

#: What becomes of a call, other than running: a decision, or a result that is stored without ``tool_execution`` events.
Outcome = Decision | ToolResult | ToolResultMessage


@attrs.define(eq=False)
class _Job:
    index: int
    call: ToolCall
    tool: AgentTool | None
    outcome: Outcome | None
    result: ToolResult
    invalid: Exception | None
    keywords: dict[str, Any] | None = None
    last_report: ToolResult | None = None
    usage: Usage | None = None


@attrs.define
class Calls:
    """Answers the calls of one run.

    Attributes:
        pending: The calls between their ``tool_execution_start`` and their end, by their index.
    """

    agent: AgentState
    run: Run
    recorder: Recorder
    meter: Meter
    repeats: Repeats = attrs.field(factory=Repeats)
    pending: dict[int, ToolCall] = attrs.field(factory=dict)

    async def answer(self, turn: Turn, tools: Mapping[str, AgentTool], outcomes: Mapping[int, Outcome | None]) -> bool:
        """Give each call in ``outcomes`` its result, in order; None runs it. Returns whether one ends the run."""
        unrun = _REPLY_FAILED if turn.reply.stop_reason == "error" else NOT_STARTED
        jobs = []
        for index, outcome in sorted(outcomes.items()):
            call = turn.calls[index]
            if outcome is None and has_failed(turn.reply):
                outcome = unrun
            result = outcome if isinstance(outcome, ToolResult) else unrun
            jobs.append(_Job(index, call, tools.get(call.name), outcome, result, turn.invalid.get(index)))

        cut = turn.reply.stop_reason == "length"
        for batch in _batches(jobs, all_alone=cut):
            await self._run_batch(batch, tools, cut)
            for job in batch:
                turn.results[job.index] = message = self._message(job, turn.calls[job.index])
                await self.recorder.add(message)
        return any(job.result.ends_run for job in jobs)

    def _message(self, job: _Job, call: ToolCall) -> ToolResultMessage:
        if isinstance(job.outcome, ToolResultMessage):
            return job.outcome
        result = job.result
        message = ToolResultMessage(
            call.id, call.name, result.content, result.is_error, result.details, usage=job.usage
        )
        return self.repeats.count(call, message)

    async def _run_batch(self, batch: Sequence[_Job], tools: Mapping[str, AgentTool], cut: bool) -> None:
        run, admitted = self.run, []
        for job in batch:
            # A decision starts nothing, so it is recorded even after a stop.
            if not (isinstance(job.outcome, Answer | Deny) or (job.outcome is None and not run.stop.requested)):
                continue
            self.pending[job.index] = call = job.call
            await run.emit(ToolExecutionStartEvent(call.id, call.name, copy.deepcopy(call.arguments)))
            if isinstance(job.outcome, Deny):
                reason = f" The reason given: {job.outcome.reason}" if job.outcome.reason else ""
                job.result = ToolResult(
                    f"The call was denied, and did not run.{reason}", is_error=True, details=dict(DENIED)
                )
            elif isinstance(job.outcome, Answer):
                with run.stop.catch_errors():
                    await self._check_result(job, as_result(job.outcome.result))
            elif cut:
                job.result = _CUT
            elif not run.stop.requested:
                hooks = self.agent._hooks_named("before_tool")
                with run.stop.guard_hooks(hooks):  # If a hook fails or is stopped, the call doesn't run.
                    await self._admit(job, tools, hooks)
            if job.keywords is None:
                self._close(job)
            else:
                admitted.append(job)

        await run.flush()
        if admitted:
            waiting = iter(admitted)
            with run.stop.catch_errors():
                async with anyio.create_task_group() as group:
                    for _ in admitted[: self.agent.max_parallel_tools]:
                        group.start_soon(self._work, waiting)
            for job in admitted:
                self._close(job)

    @uninterruptible
    async def _work(self, waiting: Iterator[_Job]) -> None:
        with self.run.own_task():
            for job in waiting:
                with self.run.stop.catch_errors():
                    await self._start(job)
                self._close(job)

    def _close(self, job: _Job) -> None:
        if self.pending.pop(job.index, None) is not None:
            self.agent._dispatcher.post(ToolExecutionEndEvent(job.call.id, job.call.name, job.result))

    async def _admit(self, job: _Job, tools: Mapping[str, AgentTool], hooks: Sequence[Callable[..., object]]) -> None:
        """Give the job its ``keywords``, or else the result that says why it won't run."""
        as_written = keywords = self._validate(job, tools)
        for hook in hooks:
            if keywords is None:
                return
            # The hook gets a copy, so that the history keeps what the model wrote.
            job.call = ToolCall(job.call.id, job.call.name, copy.deepcopy(job.call.arguments))
            answer = await call_hook(hook, job.call)
            if isinstance(answer, ToolResult):
                job.result = answer
                return
            if isinstance(answer, dict):
                job.call = ToolCall(job.call.id, job.call.name, answer)
            elif answer is not None:
                raise wrong_answer("before_tool", "a ToolResult, a dict of arguments", answer)
            keywords = self._validate(job, tools)
        # Whether the call must be approved was decided on the arguments as the model wrote them.
        if job.tool and callable(job.tool.needs_approval) and keywords is not None and keywords != as_written:
            needs_approval = job.tool._needs_approval
            if await call_hook(needs_approval, keywords) and not await call_hook(needs_approval, as_written):
                job.result = _NOT_APPROVED
                return
        job.keywords = keywords

    def _validate(self, job: _Job, tools: Mapping[str, AgentTool]) -> dict[str, Any] | None:
        call = job.call
        if job.tool is None:
            job.result = _error(f"There is no tool named {call.name!r}. The tools are: {', '.join(tools) or 'none'}.")
        elif not call.complete:
            job.result = _error(
                "The call was not run: its arguments were cut short, or are not a JSON object. "
                f"They began: {call.raw_arguments[:500]}"
            )
        elif job.invalid is not None:
            job.result = self._invalid(call, job.invalid)
        else:
            try:
                return job.tool.validate(call.arguments)
            except Exception as error:  # The validators of the application's types may raise anything.
                job.result = self._invalid(call, error)
        return None

    def _invalid(self, call: ToolCall, error: Exception) -> ToolResult:
        why = str(error) if isinstance(error, ValueError) else self._describe(call, error)
        return _error(f"The call was not run: its arguments are invalid. {why[:2000]}")

    async def _start(self, job: _Job) -> None:
        assert job.tool is not None
        run = self.run
        with ExitStack() as holding:
            if not job.tool._is_async:
                # The wait for a thread can be long, so it comes before we ask whether the call may still start.
                limiter = to_thread.current_default_thread_limiter()
                with run.stop.scope():
                    await limiter.acquire_on_behalf_of(job)
                    holding.callback(limiter.release_on_behalf_of, job)
            if not await run.may_start():
                return
            meter = Meter(self.meter)
            outer = tool_meter.set(meter)
            try:
                with self.agent.step("tool", job.call) as step:
                    result = await self._execute(job, step)
                    holding.close()
                    if result is not INTERRUPTED:
                        await self._check_result(job, result)
                    step.result, step.usage = job.result, meter.usage or step.usage
            finally:
                tool_meter.reset(outer)
                meter.closed, job.usage = True, meter.usage

    async def _execute(self, job: _Job, step: Step) -> ToolResult:
        assert job.tool is not None and job.keywords is not None
        run, call, timeout = self.run, job.call, job.tool.timeout

        async def report(partial_result: ToolResult) -> None:
            job.last_report = partial_result
            self.agent._dispatcher.post(ToolExecutionUpdateEvent(call.id, call.name, partial_result))
            await self.agent._dispatcher.wait_until_delivered()
            with run.stop.scope():
                await run.wait_for_reader()

        job.result = result = INTERRUPTED
        context = ToolContext(call.id, report)
        try:
            with run.stop.scope() as context._scope:
                with nullcontext() if timeout is None else anyio.move_on_after(timeout):
                    return await job.tool._run(job.keywords, context)
                result = _error(f"The call timed out after {timeout:g} seconds, and may have had effects.")
        except BaseException as error:
            step.error = error
            # On asyncio, a tool that awaits a cancelled future raises CancelledError although nobody stopped it.
            stray = isinstance(error, anyio.get_cancelled_exc_class()) and not run.stop.requested
            if isinstance(error, Exception) or stray:
                return _error(self._describe(call, error))
            run.stop.fail(error)
        finally:
            context._over = True
        step.stopped = result is INTERRUPTED
        if (last := job.last_report) is None:
            return result
        heading = ["\nIts last report of progress:\n"] if last.content else []
        return ToolResult([*result.content, *heading, *last.content], details=last.details, is_error=True)

    async def _check_result(self, job: _Job, result: ToolResult) -> None:
        if hooks := self.agent._hooks_named("after_tool"):
            job.result = _WITHHELD
            with self.run.stop.guard(self.agent._dispatcher.grace):
                for hook in hooks:
                    answer = await call_hook(hook, job.call, result)
                    if not isinstance(answer, ToolResult | None):
                        raise wrong_answer("after_tool", "a ToolResult", answer)
                    result = answer or result
                job.result = result
        else:
            job.result = result

    def _describe(self, call: ToolCall, error: BaseException) -> str:
        if not isinstance(error, ToolError):
            logger.error("the tool %s raised", call.name, exc_info=error)
        return describe_error(error, reveal=self.agent.reveal_tool_errors)


def _batches(jobs: Sequence[_Job], *, all_alone: bool) -> list[list[_Job]]:
    """The calls, in groups that may overlap. A sequential call is a group of its own."""
    batches: list[list[_Job]] = []
    may_join = False
    for job in jobs:
        alone = all_alone or (job.tool is not None and job.tool.sequential)
        if alone or not may_join:
            batches.append([])
        batches[-1].append(job)
        may_join = not alone
    return batches
