"""The life of one run, on the worker that holds it.

It has a task of its own from the claim on, so a request that goes away can't leave it half started. The order matters:

1. Claim the chat, read its session, and then check that the claim still holds. Whoever takes the run over from now on
   adds an entry that we have not read, and so our next write to the session fails.
2. Plan the run, which may refuse it, and add its mark to the session.
3. Pass each event to the log. Until the session has what the starter sent, it gets no answer and the events are held
   back, so that no follower sees a prompt which is then lost.
4. Leave the stream's block, by which time the session is saved. Wait for the log, and then end the run's record.

If a store fails after step 2, the run is given up, and is recovered just as if this worker had died.
"""

from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any

import anyio
import attrs

from ..agent import AgentEndEvent, MessageEndEvent, MessageStartEvent, ToolExecutionStartEvent
from ..core import EventStream, uninterruptible
from ..harness import Session, SessionConflictError, SessionError, awaiting_in
from ..llm import AssistantMessage, Failure, encode_json
from ._errors import ChatBusyError, UnavailableError, store_errors
from ._log import Ending
from ._marks import MARK, end_reason, mark_of_message
from ._run import Run
from ._starting import AgentFactory, Opened, Plan, Planner, Repeat
from ._worker import LocalRun, Worker, logger

_STOPPED_EARLY = "the run was stopped before it started"
_LOOK_AGAIN = 0.02  # seconds


@attrs.frozen
class Request:
    user: str
    chat: str
    factory: AgentFactory
    plan: Planner
    message_id: str | None
    meta: Mapping[str, Any]


async def start_run(worker: Worker, request: Request) -> Run:
    if worker.draining:
        raise UnavailableError("this worker is shutting down")
    running = _Running(worker, request)
    worker.unfinished.add(running.local)
    worker.tasks.start_soon(running.run)
    await running.answered.wait()
    if isinstance(running.answer, Exception):
        raise running.answer
    return running.answer


class _Running:
    def __init__(self, worker: Worker, request: Request) -> None:
        self.local = LocalRun(worker.writer)
        self.answer: Run | Exception = UnavailableError(_STOPPED_EARLY)
        self.answered = anyio.Event()
        self._worker = worker
        self._request = request
        self._terminal: Mapping[str, Any] | None = None
        self._store = worker.database.session(request.chat, user=request.user)

    @uninterruptible
    async def run(self) -> None:
        worker, local = self._worker, self.local
        try:
            with store_errors():
                claimed = await self._claim()
            if claimed:
                worker.runs[local.id] = local
                await self._run_claimed()
        except Exception as error:
            self.answer = error
        finally:
            worker.unfinished.discard(local)
            worker.runs.pop(local.id, None)
            worker.followers.work.set()
            self.answered.set()
            local.done.set()

    async def _claim(self) -> bool:
        """False if the live run is for the same message, and is now the answer."""
        worker, request, records = self._worker, self._request, self._worker.records
        await worker.log.check()
        deadline = anyio.current_time() + worker.lease
        while not await records.claim(self.local.id, request.user, request.chat, request.message_id, request.meta):
            live = await records.live(request.user, request.chat)
            if live is not None and live.reply_id is not None and not live.abandoned:
                if request.message_id is None or live.message_id != request.message_id:
                    raise ChatBusyError(worker.run_of(live))
                if mark_of_message(await Session.read(self._store), request.message_id):
                    self.answer = worker.run_of(live, repeated=True)
                    return False
            if anyio.current_time() > deadline:
                raise ChatBusyError(None)
            if live is not None and live.abandoned:
                worker.sweep_now.set()
            await anyio.sleep(_LOOK_AGAIN)  # That run has just ended, or is being set up or recovered.
        return True

    async def _run_claimed(self) -> None:
        worker, run_id = self._worker, self.local.id
        async with AsyncExitStack() as stack:
            plan = None
            try:
                with store_errors():
                    session = await stack.enter_async_context(Session.open(self._store))
                plan = await self._prepare(session)
            except SessionConflictError as error:
                raise UnavailableError(str(error)) from error
            finally:
                if plan is None:
                    with suppress(OSError):  # Then the lease lapses.
                        await worker.records.withdraw(run_id)
            if plan is None:
                return
            self.answer = Run(run_id, plan.reply_id, self._request.meta, True, worker.followers)
            try:
                await self._run_agent(plan.events, session)
                if await self._end():
                    return
            except (OSError, SessionConflictError) as error:
                logger.warning("the run %s failed: %s", run_id, error)
                if not self.answered.is_set():
                    self.answer = UnavailableError(str(error))
            except Exception:
                logger.exception("the run %s failed", run_id)
            await self.local.outbox.flush()
            await worker.give_up(run_id, run_id)

    async def _prepare(self, session: Session) -> Plan | None:
        worker, request, run_id = self._worker, self._request, self.local.id
        with store_errors():
            if not await worker.records.holds(run_id, run_id):
                raise UnavailableError("the run lost its lease before it started")
        plan = None
        with anyio.CancelScope() as scope:
            self.local.on_stop = scope.cancel
            if not self.local.stopped:
                plan = await request.plan(Opened(session, request.user, request.factory))
        with store_errors():
            if isinstance(plan, Repeat):
                record = await worker.records.find(request.user, request.chat, plan.run_id)
                self.answer = worker.run_of(record, repeated=True) if record else await self._expired(plan, session)
            elif plan is not None:
                prompt = {} if request.message_id is None else {"message": request.message_id}
                await session.append_custom(MARK, {"run": run_id, "reply": plan.reply_id, **prompt})
                if await worker.records.begin(run_id, plan.reply_id):
                    return plan
        return None

    async def _expired(self, repeat: Repeat, session: Session) -> Run:
        """A run whose record is gone. All that can be followed of it is its ending."""
        await session.load_history()
        ending = Ending(encode_json({"type": "agent_end", "reason": end_reason(session, repeat.run_id)}), 0)
        return Run(repeat.run_id, repeat.reply_id, self._request.meta, False, self._worker.followers, True, ending)

    async def _run_agent(self, events: EventStream[Any, Any], session: Session) -> None:
        try:
            async with events:
                self.local.on_stop = events.abort
                if self.local.stopped:
                    events.abort()
                await self._relay(events, session)
        except Exception as error:
            if self._terminal is None or isinstance(error, OSError | SessionError):
                raise
            # A hook or a listener raised. The agent has aborted itself and saved its messages, but nobody stopped it.
            logger.exception("the run %s failed", self.local.id)
            if self._terminal["reason"] == "aborted":
                self._terminal = {**self._terminal, "reason": "error"}
                await self._store_failure(session)

    async def _store_failure(self, session: Session) -> None:
        """End the history with an empty failed reply, as a limit does, so that a reload shows the failure too."""
        # With nothing stored, it would blame an earlier answer. After calls that await, it would end their pause.
        if self.answered.is_set() and not awaiting_in(session):
            failure = Failure("internal", retryable=False)
            why = "the run was ended: a hook or a listener raised"
            await session.append_message(AssistantMessage((), stop_reason="error", error_message=why, failure=failure))

    async def _relay(self, events: EventStream[Any, Any], session: Session) -> None:
        """Log all the events but the terminal one, which is kept for the run's record."""
        outbox, form_of = self.local.outbox, self._worker.followers.new_forms().of
        held: list[bytes] | None = []  # If the prompt is never stored, these are dropped.
        async for event in events:
            if held is not None and self._is_stored(event, session):
                for line in held:
                    outbox.put(line)
                held = None
                self.answered.set()
            if (form := form_of(event)) is None:
                continue
            if type(event) is AgentEndEvent:
                self._terminal = form
                self._note_end(event)
            elif held is not None:
                held.append(encode_json(form))
            elif outbox.put(encode_json(form)):
                await outbox.flush()
        if self._request.message_id is None:  # There was no prompt to lose: some calls still await, for instance.
            for line in held or ():
                outbox.put(line)

    def _note_end(self, end: AgentEndEvent) -> None:
        if end.reason == "aborted" and self._request.message_id is not None and not self.answered.is_set():
            self.answer = UnavailableError(_STOPPED_EARLY)
        last = end.messages[-1] if end.messages else None
        if end.reason == "error" and isinstance(last, AssistantMessage):  # Followers are not told why.
            logger.warning("the reply of the run %s failed: %r", self.local.id, last.error_message)

    def _is_stored(self, event: object, session: Session) -> bool:
        """Whether, by ``event``, the session has the request's prompt or decisions."""
        if (message_id := self._request.message_id) is not None:  # A message ends even if it could not be stored.
            return isinstance(event, MessageEndEvent) and mark_of_message(session, message_id) is not None
        return isinstance(event, ToolExecutionStartEvent | MessageStartEvent)

    async def _end(self) -> bool:
        worker, local = self._worker, self.local
        await local.outbox.flush()
        ending = Ending(encode_json(self._terminal) if self._terminal else None, local.outbox.chunks)
        while not local.outbox.broken:
            try:
                ended = await worker.records.end(local.id, local.id, ending)
            except OSError:
                await anyio.sleep(5 * _LOOK_AGAIN)
                continue
            if ended:
                worker.followers.end(local.id, ending)
            return ended
        return False
