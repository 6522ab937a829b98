"""``Chat``: all that can be done with one user's one chat, from any worker."""

import json
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import anyio
import attrs

from ..agent import Decision, ToolAwaitingEvent
from ..harness import Session, SessionConflictError, awaiting_in
from ..llm import UserMessage, plain_json
from ._errors import NotAwaitingError, store_errors
from ._log import Ending
from ._marks import ChatMessage, chat_messages
from ._run import Run
from ._running import Request, start_run
from ._starting import AgentFactory, Planner, plan_answer, plan_prompt, plan_regeneration
from ._worker import Worker

_STOP_PATIENCE = 5  # seconds
_LOOK_AGAIN = 0.02


@attrs.frozen
class History:
    """A chat as it is stored.

    Attributes:
        messages: The whole current branch, also what lies behind a compaction.
        awaiting: The calls that wait for :meth:`Chat.answer`.
        live_run: The run that was going on just before the messages were read. Those that have its id are also
            among its events.
    """

    messages: list[ChatMessage]
    awaiting: list[ToolAwaitingEvent]
    live_run: Run | None


class Chat:
    """One chat of one user. Made by :meth:`Runs.chat`.

    The three methods that start a run return once the session has what they were given. The run goes on whatever
    becomes of their caller. They take ``meta``, a little JSON that comes back as :attr:`Run.meta`, and ``agent``, to
    use another function than usual for this run. They raise :class:`ChatBusyError` if a run is live, and whatever the
    agent function raises. Every method raises :class:`UnavailableError` if a store fails.
    """

    def __init__(self, worker: Callable[[], Worker], agent: AgentFactory, user: str, id: str) -> None:
        self._worker = worker
        self._agent = agent
        self._user = user
        self._id = id

    # Starting

    async def start(
        self,
        prompt: str | UserMessage,
        *,
        message_id: str | None = None,
        replaces: str | None = None,
        meta: Mapping[str, Any] | None = None,
        agent: AgentFactory | None = None,
    ) -> Run:
        """Send a message, and start a run that answers it. The chat is created if it is new.

        Args:
            prompt: What the user said.
            message_id: The client's id for it. An id that has already run starts nothing: you get the run that it
                started, with ``repeated`` set.
            replaces: The id of an earlier prompt, of which this is an edit. The chat branches off before that one.
            meta: See the class.
            agent: See the class.

        Raises:
            UnknownMessageError: ``replaces`` is no prompt on the current branch.
        """
        if not isinstance(prompt, str | UserMessage):
            raise TypeError(f"the prompt must be a str or a UserMessage, not {type(prompt).__name__}")
        message = UserMessage(prompt) if isinstance(prompt, str) else prompt
        message_id = plain_json(message_id or secrets.token_hex(8))  # as the session will store it
        plan = partial(plan_prompt, prompt=message, message_id=message_id, replaces=plain_json(replaces))
        return await self._start(plan, message_id, meta, agent)

    async def regenerate(
        self,
        message_id: str | None = None,
        *,
        meta: Mapping[str, Any] | None = None,
        agent: AgentFactory | None = None,
    ) -> Run:
        """Answer a prompt again, on a new branch. ``message_id`` is the prompt's or its reply's; by default, the last.

        Raises:
            UnknownMessageError: There is no such message on the current branch.
        """
        return await self._start(partial(plan_regeneration, message_id=plain_json(message_id)), None, meta, agent)

    async def answer(
        self,
        decisions: Iterable[Decision],
        *,
        meta: Mapping[str, Any] | None = None,
        agent: AgentFactory | None = None,
    ) -> Run:
        """Approve, deny or answer calls that await, and go on with the paused reply.

        Raises:
            NotAwaitingError: One of the calls doesn't await such a decision, perhaps because it already had one.
        """
        if not (decisions := list(decisions)):
            raise NotAwaitingError("there is no decision to apply")
        if not all(isinstance(decision, Decision) for decision in decisions):
            raise TypeError("answer() takes Approve, Deny and Answer; start() sends a message")
        return await self._start(partial(plan_answer, decisions=decisions), None, meta, agent)

    async def _start(
        self, plan: Planner, message_id: str | None, meta: Mapping[str, Any] | None, agent: AgentFactory | None
    ) -> Run:
        stored_meta = json.loads(json.dumps(dict(meta or {})))  # as other workers will see it
        request = Request(self._user, self._id, agent or self._agent, plan, message_id, stored_meta)
        return await start_run(self._worker(), request)

    # Looking

    async def latest_run(self) -> Run | None:
        """The live run, or else the last one if its log has not expired."""
        return await self._find(None)

    async def run(self, run_id: str) -> Run | None:
        """One of this chat's runs, if its log has not expired."""
        return await self._find(run_id) if re.fullmatch("[0-9a-f]{1,64}", run_id) else None

    async def _find(self, run_id: str | None) -> Run | None:
        worker = self._worker()
        with store_errors():
            record = await worker.records.find(self._user, self._id, run_id)
        return None if record is None else worker.run_of(record)

    async def history(self) -> History:
        """The chat's messages, and what it waits for. A chat that doesn't exist has none."""
        run = await self.latest_run()
        session = await self._read(whole=True)
        messages = [message for _, message in chat_messages(session.branch())]
        return History(messages, awaiting_in(session), run if run and run.live else None)

    async def awaiting(self) -> list[ToolAwaitingEvent]:
        """The calls that wait for :meth:`answer`."""
        return awaiting_in(await self._read())

    async def _read(self, *, whole: bool = False) -> Session:
        try:
            with store_errors():
                session = await Session.read(self._worker().database.session(self._id, user=self._user))
                if whole:
                    await session.load_history()
        except SessionConflictError:  # It was deleted while it was being read.
            return Session()
        return session

    # Ending

    async def stop(self) -> bool:
        """Abort the live run, on whichever worker, and tell whether there was one.

        It returns once the run has ended and is saved, or after five seconds. The stop holds even then.
        """
        worker = self._worker()
        with store_errors():
            if (live := await worker.records.live(self._user, self._id)) is None:
                return False
            if (local := worker.runs.get(live.id)) is not None:
                local.stop()
            else:
                await worker.records.ask_to_stop(live.id)
            with anyio.move_on_after(_STOP_PATIENCE):
                while not isinstance((await worker.records.news([live.id])).get(live.id), Ending):
                    await anyio.sleep(_LOOK_AGAIN)
        return True

    async def delete(self) -> bool:
        """Stop the live run, and delete the chat with its logs. Tells whether there was such a chat."""
        await self.stop()
        worker = self._worker()
        with store_errors():
            await worker.log.delete(await worker.records.of_chat(self._user, self._id))
            return await worker.database.delete(self._id, user=self._user)
