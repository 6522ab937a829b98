"""The routes of a chat server, as a thin layer on :mod:`anyio_events.runs`."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from types import TracebackType
from typing import Any, Self

import anyio
import attrs
from anyio import to_thread

from ..agent import external_tool
from ..core import OwnedTask, call_hook
from ..forms import Forms, Secret
from ..harness import AgentHarness, Session
from ..llm import encode_json
from ..runs import (
    AgentFactory,
    Chat,
    ChatBusyError,
    ChatMessage,
    NotAwaitingError,
    Run,
    Runs,
    UnavailableError,
    UnknownMessageError,
)
from ._connection import STREAM_HEADERS, Connection, FirstError, Receive, Scope, Send, logger, raw_headers
from ._following import Cursor, Lines
from ._http import ClientLeft, Refusal, header, path_in_app, read_json_body, refuse, respond
from ._protocols import ChatRequest, ProtocolName, Shown, Subject, parse_request, protocol_named
from ._relay import as_data_lines
from ._signals import on_shutdown_signal
from ._starting import run_for

_PARSE_IN_A_THREAD = 256 * 1024
_LAST_WRITES = 2  # seconds in which followers can send the endings of the runs that a shutdown aborted
_BUSY = "this chat has a live run; follow it or stop it"


@attrs.frozen
class _Call:
    """One HTTP request, from a user who is known."""

    scope: Scope
    receive: Receive
    send: Send
    user: str


class ChatApp:
    """An ASGI app that serves stored chats, whose runs go on through disconnects and can be followed from any worker.

    Run it as it is, or mount it and enter it in the outer app's lifespan: ``async with chats:``.

    Example::

        def agent(session: Session, user: str) -> AgentHarness:
            return AgentHarness("anthropic/claude-sonnet-4-6", session=session, tools=[refund])

        chats = ChatApp(agent, user=identify, database="sqlite:///chats.db")

    Args:
        agent: Makes the harness of one run from the chat's session and the user's name. It may be async.
        user: Gives the name of the user from the ASGI scope, or None for a 401. It may be async.
        database: A SQLAlchemy URL, of SQLite or PostgreSQL.
        broker: A ``redis://`` URL, to keep the runs' logs in Valkey or Redis and not in the database.
        protocol: ``vercel`` for the AI SDK 6 or 7, ``vercel-7``, ``ag-ui``, or ``pi`` for our own events.
        lease: About how many seconds after its worker's death a run is ended.
        grace: Seconds that live runs get at shutdown, before they are aborted.
        keep: Seconds for which a finished run can still be followed.
        max_body: The most bytes that a request may have. Files count in base64, which is a third larger.
        client_tools: Whether to give the model the tools that an AG-UI client offers to run. Their descriptions are
            text from the client, so the default is no.
        reveal: What to send that is hidden by default, as for :class:`EventStreamResponse`.
        custom: Gives a JSON object for other events, as for :class:`EventStreamResponse`.

    Attributes:
        runs: The same chats without HTTP, for a WebSocket or a job queue.
    """

    def __init__(
        self,
        agent: AgentFactory,
        *,
        user: Callable[[Any], str | Awaitable[str | None] | None],
        database: str = "sqlite:///chats.db",
        broker: str | None = None,
        protocol: ProtocolName = "vercel",
        lease: float = 10,
        grace: float = 10,
        keep: float = 3600,
        max_body: int = 32 * 1024 * 1024,
        client_tools: bool = False,
        reveal: Collection[Secret] = (),
        custom: Callable[[Any], Mapping[str, Any] | None] | None = None,
    ) -> None:
        if not callable(user):
            raise TypeError("user must be a function from the ASGI scope to the user's name, or to None")
        if not max_body > 0:
            raise ValueError(f"max_body must be more than 0 bytes, not {max_body!r}")
        self.runs: Runs = Runs(
            agent, database=database, broker=broker, lease=lease, grace=grace, keep=keep, reveal=reveal, custom=custom
        )
        self._agent, self._identify = agent, user
        self._protocol_name, self._protocol = protocol, protocol_named(protocol)
        self._max_body, self._client_tools = max_body, client_tools
        self._forms = Forms(reveal, None)
        self._open: AsyncExitStack | None = None
        self._followers: set[Connection] = set()

    # Starting and shutting down

    async def __aenter__(self) -> Self:
        if self._open is not None:
            raise RuntimeError("this ChatApp is running already")
        told_to_stop = anyio.Event()

        async def wind_down() -> None:
            await told_to_stop.wait()
            await self.runs.drain()
            while True:  # What is left follows runs on other workers, where its clients can reconnect.
                await anyio.sleep(_LAST_WRITES)
                for connection in self._followers:
                    connection.cut()

        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.runs)
            await stack.enter_async_context(OwnedTask(wind_down))
            stack.enter_context(on_shutdown_signal(told_to_stop.set))
            self._open = stack.pop_all()
        return self

    async def __aexit__(
        self, exc_type: type[BaseException] | None, exc: BaseException | None, tb: TracebackType | None
    ) -> None:
        assert self._open is not None
        try:
            await self._open.__aexit__(exc_type, exc, tb)
        finally:
            self._open = None

    async def _lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        phase = "startup"
        try:
            async with self:
                await send({"type": "lifespan.startup.complete"})
                phase = "shutdown"
                await receive()
        except Exception as error:
            await send({"type": f"lifespan.{phase}.failed", "message": f"{type(error).__name__}: {error}"})
            raise
        await send({"type": "lifespan.shutdown.complete"})

    # Routing

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._lifespan(receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif self._open is None:
            raise RuntimeError("this ChatApp isn't running; if it is mounted, put 'async with chats:' in the lifespan")
        else:
            try:
                await self._route(_Call(scope, receive, send, await self._user(scope)))
            except ClientLeft:
                pass
            except Refusal as refusal:
                await refuse(send, refusal)
            except ChatBusyError:
                await refuse(send, Refusal(409, _BUSY))
            except UnknownMessageError:
                await refuse(send, Refusal(400, "this chat has no such message to regenerate or to replace"))
            except UnavailableError as error:
                logger.warning("a request was refused: %s", error)
                await refuse(send, Refusal(503, "the chat service is unavailable; try again", {"retry-after": "1"}))

    async def _user(self, scope: Scope) -> str:
        user = await call_hook(self._identify, scope)
        if not isinstance(user, str | None):
            raise TypeError(f"user must return a str or None, not {type(user).__name__}")
        if not user:
            raise Refusal(401, "you are not signed in")
        return user

    async def _route(self, call: _Call) -> None:
        # A chat's id may hold slashes, so a route is known by the method and the last segment.
        method, path = call.scope["method"], path_in_app(call.scope)
        chat_id, _, action = path.rpartition("/")
        if not path and method == "POST":
            await self._post(call)
        elif not path and method == "GET":
            await self._list(call)
        elif path and method == "DELETE":
            await self._chat(call, path).delete()
            await respond(call.send, 204)
        elif chat_id and (method, action) == ("GET", "stream"):
            await self._stream(call, chat_id)
        elif chat_id and (method, action) == ("GET", "messages"):
            await self._messages(call, self._chat(call, chat_id))
        elif chat_id and (method, action) == ("POST", "stop"):
            await self._chat(call, chat_id).stop()
            await respond(call.send, 204)
        elif allowed := {"stream": "GET", "messages": "GET", "stop": "POST"}.get(action) if path else "GET, POST":
            raise Refusal(405, f"this route takes {allowed}", {"allow": allowed})
        else:
            raise Refusal(404, "there is no such route")

    def _chat(self, call: _Call, chat_id: str) -> Chat:
        try:
            return self.runs.chat(call.user, chat_id)
        except ValueError as error:
            raise Refusal(400, str(error)) from None

    # Routes

    async def _list(self, call: _Call) -> None:
        chats = [
            {"id": chat.id, "title": chat.title, "updated": chat.updated.isoformat(), "live": chat.live}
            for chat in await self.runs.chats(call.user)
        ]
        await respond(call.send, 200, encode_json(chats))

    async def _messages(self, call: _Call, chat: Chat) -> None:
        history = await chat.history()

        def write() -> bytes:
            awaiting = [form for form in map(self._forms.of, history.awaiting) if form is not None]
            return encode_json(self._protocol.history(self._shown(history.messages), awaiting))

        await respond(call.send, 200, await to_thread.run_sync(write))

    def _shown(self, messages: Sequence[ChatMessage]) -> list[Shown]:
        forms = ((each.id, self._forms.of_message(each.message)) for each in messages)
        return [Shown(message_id, form) for message_id, form in forms if form is not None]

    async def _post(self, call: _Call) -> None:
        request = await self._read_request(call)
        chat = self._chat(call, request.chat)
        try:
            run = await run_for(request, chat, self._with_client_tools(request))
        except NotAwaitingError as error:
            if (latest := await chat.latest_run()) is not None and latest.live:
                raise Refusal(409, _BUSY) from None
            if self._protocol.refusal is None:
                raise Refusal(409, str(error)) from None
            frames = self._protocol.refusal(Subject.of(request), str(error))
            await respond(call.send, 200, as_data_lines(frames), STREAM_HEADERS)
            return
        chat_id = request.chat
        del request  # It may hold files, and the run may be long.
        await self._follow(call, run, await self._lines(chat_id, chat, run, Cursor(run.id)))

    async def _read_request(self, call: _Call) -> ChatRequest:
        body = await read_json_body(call.scope, call.receive, self._max_body)
        try:
            if len(body) < _PARSE_IN_A_THREAD:
                return parse_request(body, self._protocol_name)
            return await to_thread.run_sync(parse_request, body, self._protocol_name)
        except ValueError as error:
            raise Refusal(400, str(error)) from None

    def _with_client_tools(self, request: ChatRequest) -> AgentFactory | None:
        if not (self._client_tools and request.tools):
            return None
        offered = request.tools

        async def agent(session: Session, user: str) -> AgentHarness:
            harness: AgentHarness = await call_hook(self._agent, session, user)
            try:
                more = [external_tool(tool.name, tool.description, tool.parameters) for tool in offered]
                harness.tools = [*harness.tools, *more]
            except (ValueError, TypeError) as error:
                raise Refusal(400, f"the request's tools can't be used: {error}") from None
            return harness

        return agent

    async def _stream(self, call: _Call, chat_id: str) -> None:
        chat, run = self._chat(call, chat_id), None
        if last_event_id := header(call.scope, b"last-event-id"):
            cursor = Cursor.read(last_event_id)
            run = await chat.run(cursor.run_id)
        if run is None:
            run = await chat.latest_run()
            if run is None or not run.live:
                await respond(call.send, 204)
                return
            cursor = Cursor(run.id, replayed=self._protocol.translates)
        await self._follow(call, run, await self._lines(chat_id, chat, run, cursor))

    async def _lines(self, chat_id: str, chat: Chat, run: Run, cursor: Cursor) -> Lines:
        if not self._protocol.translates:
            return Lines(cursor, None, run.live)
        answered, earlier = run.meta.get("answered", ()), None
        if cursor.replayed:
            messages = _before(run, (await chat.history()).messages)
            needed = [each for each in messages if self._protocol.replays_all or each.id == run.reply_id]
            answered, earlier = (), await to_thread.run_sync(self._shown, needed)
        subject = Subject(chat_id, run.meta.get("runId") or run.id, run.reply_id, answered, earlier)
        return Lines(cursor, self._protocol.translator(subject), run.live)

    async def _follow(self, call: _Call, run: Run, lines: Lines) -> None:
        errors = FirstError()
        connection = Connection(call.receive, call.send, errors)
        headers = raw_headers(STREAM_HEADERS | self._protocol.headers)
        first = b""

        async def talk() -> None:
            if first:
                await connection.write(first)
            with suppress(anyio.EndOfStream):
                while True:
                    if data := lines.of(await events.receive_batch()):
                        await connection.write(data)
            if self._protocol.trailer:
                await connection.write(self._protocol.trailer)

        async with run.follow() as events:
            try:
                while not (run.live or first):
                    first = lines.of(await events.receive_batch())
            except anyio.EndOfStream:  # The client has had it all.
                await respond(call.send, 204)
                return
            self._followers.add(connection)
            try:
                with errors.raised_at_the_end():
                    await connection.respond({"type": "http.response.start", "status": 200, "headers": headers}, talk)
            finally:
                self._followers.remove(connection)


def _before(run: Run, messages: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
    """The messages up to the first one that ``run`` wrote, other than its prompt."""
    for index, each in enumerate(messages):
        if each.run_id == run.id and each.id == run.reply_id:
            return messages[:index]
    return messages
