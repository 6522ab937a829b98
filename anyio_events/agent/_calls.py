"""Answers the tool calls of one reply: every call gets exactly one result, whatever happens."""

from __future__ import annotations

import copy
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from typing import Any

import anyio
import attrs

from ..client import call_hook
from ..llm import AssistantMessage, ToolCall, ToolResultMessage
from ._events import ToolExecutionEndEvent, ToolExecutionStartEvent, ToolExecutionUpdateEvent
from ._options import Hooks
from ._result import ToolError, ToolResult, error_result
from ._run import Run, logger, wrong_answer
from ._tool import AgentTool, ToolContext


def _error(text: str) -> ToolResult:
    return ToolResult(text, is_error=True)


_NOT_STARTED = _error("The call was not started: the run was stopped.")
_REPLY_FAILED = _error("The call was not started: the reply that made it failed.")
_INTERRUPTED = _error("The call was interrupted, and may have had effects.")
_WITHHELD = _error("The tool ran, but its result was withheld: the application could not finish checking it.")
_CUT = _error(
    "The call was not run: the reply hit the output token limit, so its calls may be cut short. "
    "Make it again, with shorter arguments or fewer calls at once."
)


@attrs.define
class _Job:
    """A call, and the result that it would get if everything stopped now."""

    call: ToolCall
    tool: AgentTool | None
    result: ToolResult
    keywords: dict[str, Any] | None = None
    open: bool = False


@attrs.define
class Calls:
    run: Run
    reply: AssistantMessage
    tools: Sequence[AgentTool]
    hooks: Hooks
    limit: int | None
    grace: float
    pending: list[ToolCall]
    ends_run: bool = False

    async def answer(self, store: Callable[[ToolResultMessage], Awaitable[None]]) -> list[ToolResultMessage]:
        """Run the calls, and ``store`` their results in the order of the calls."""
        messages = []
        for batch in self._batches():
            if self.reply.stop_reason not in ("error", "aborted"):
                await self._run_batch(batch)
            for job in batch:
                call, result = job.call, job.result
                self.ends_run |= result.ends_run
                messages.append(ToolResultMessage(call.id, call.name, result.content, result.is_error, result.details))
                await store(messages[-1])
        return messages

    def _batches(self) -> list[list[_Job]]:
        """The calls, in groups that may overlap. A sequential call, or one that can't run, is a group of its own."""
        by_name = {tool.name: tool for tool in self.tools}
        unrun = _REPLY_FAILED if self.reply.stop_reason == "error" else _NOT_STARTED
        batches: list[list[_Job]] = []
        may_join = False
        for call in self.reply.content:
            if isinstance(call, ToolCall):
                tool = by_name.get(call.name)
                alone = self.reply.stop_reason == "length" or (tool is not None and tool.sequential)
                if alone or not may_join:
                    batches.append([])
                batches[-1].append(_Job(call, tool, unrun))
                may_join = not alone
        return batches

    async def _run_batch(self, batch: list[_Job]) -> None:
        run = self.run
        for job in batch:
            if run.stopped:
                break
            job.open = True
            self.pending.append(job.call)
            await run.emit(ToolExecutionStartEvent(job.call.id, job.call.name, copy.deepcopy(job.call.arguments)))
            if not run.stopped:
                with run.guard():
                    await self._admit(job)
            if job.keywords is None:
                self._close(job)

        admitted = [job for job in batch if job.open]
        waiting = iter(admitted)

        async def work() -> None:
            with run.own_task():
                for job in waiting:
                    if not run.stopped:
                        await self._execute(job)
                    self._close(job)

        await run.flush()
        with run.guard(math.inf):
            async with anyio.create_task_group() as group:
                for _ in admitted[: self.limit]:
                    group.start_soon(work)
        for job in admitted:
            self._close(job)

    def _close(self, job: _Job) -> None:
        if job.open:
            job.open = False
            self.pending.remove(next(call for call in self.pending if call.id == job.call.id))
            self.run.post(ToolExecutionEndEvent(job.call.id, job.call.name, job.result))

    async def _admit(self, job: _Job) -> None:
        """Give the job its ``keywords``, or else the result that says why it won't run."""
        keywords = self._validate(job)
        if keywords is not None and self.hooks.before_tool is not None:
            # The hook gets a copy, so that the history keeps what the model wrote.
            job.call = ToolCall(job.call.id, job.call.name, copy.deepcopy(job.call.arguments))
            answer = await call_hook(self.hooks.before_tool, job.call)
            if isinstance(answer, ToolResult):
                job.result = answer
                return
            if isinstance(answer, dict):
                job.call = ToolCall(job.call.id, job.call.name, answer)
            elif answer is not None:
                raise wrong_answer("before_tool", "a ToolResult, a dict of arguments", answer)
            keywords = self._validate(job)
        job.keywords = keywords

    def _validate(self, job: _Job) -> dict[str, Any] | None:
        call = job.call
        if self.reply.stop_reason == "length":
            job.result = _CUT
        elif job.tool is None:
            names = ", ".join(tool.name for tool in self.tools) or "none"
            job.result = _error(f"There is no tool named {call.name!r}. The tools are: {names}.")
        elif not call.complete:
            job.result = _error(
                "The call was not run: its arguments were cut short, or are not a JSON object. "
                f"They began: {call.raw_arguments[:500]}"
            )
        else:
            try:
                return job.tool.validate(call.arguments)
            except Exception as error:  # The validators of the application's types may raise anything.
                job.result = _error(f"The call was not run: its arguments are invalid. {str(error)[:2000]}")
        return None

    async def _execute(self, job: _Job) -> None:
        run, call = self.run, job.call

        async def report(partial_result: ToolResult) -> None:
            run.post(ToolExecutionUpdateEvent(call.id, call.name, partial_result))
            await run.wait_until_delivered()
            with run.scope():
                await run.wait_for_reader()

        job.result = _INTERRUPTED
        context = ToolContext(call.id, report)
        try:
            with run.scope() as context._scope:
                job.result = await _within_timeout(job, context)
        except (Exception, anyio.get_cancelled_exc_class()) as error:
            # On asyncio, a tool that awaits a cancelled future raises CancelledError although nobody stopped it.
            if isinstance(error, Exception) or not run.stopped:
                job.result = error_result(error)
            if not isinstance(error, ToolError):
                logger.info("the tool %s raised", call.name, exc_info=error)
        except BaseException as error:
            run.fail(error)
        finally:
            context._over = True

        if self.hooks.after_tool is not None and job.result is not _INTERRUPTED:
            result, job.result = job.result, _WITHHELD
            with run.guard(self.grace):
                answer = await call_hook(self.hooks.after_tool, call, result)
                if not isinstance(answer, ToolResult | None):
                    raise wrong_answer("after_tool", "a ToolResult", answer)
                job.result = answer or result


async def _within_timeout(job: _Job, context: ToolContext) -> ToolResult:
    assert job.tool is not None and job.keywords is not None
    timeout = job.tool.timeout
    with nullcontext() if timeout is None else anyio.move_on_after(timeout):
        return await job.tool._run(job.keywords, context)
    return _error(f"The call timed out after {timeout:g} seconds, and may have had effects.")
