"""The four entry points, as methods of ``Client`` and as functions."""

import ssl
import threading
import weakref
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from typing import Any, Self, Unpack

import attrs
from anyio.abc import TaskGroup

from ..core import uninterruptible
from ..http import CONNECT_TIMEOUT, Http
from ..llm import AssistantMessage, AssistantMessageEventStream, Context, Message, Model, Tool, WebSearch
from ._call import RunningCall, Shared
from ._exchange import Transport
from ._question import Question, ask
from ._refusals import Refusals
from ._settings import AnySettings, SimpleSettings, WireSettings, check_settings

type ContextLike = Context | Iterable[Message] | str
type Tools = Iterable[Tool | WebSearch] | None


class Client:
    """Streams replies, and reuses connections between them::

        async with Client() as client:
            message = await client.complete("openai/gpt-5.5", "Hello")

    You can also keep it as a global, and call :meth:`aclose` at the end. It can serve several event loops, and never
    gives one a connection of another.

    Args:
        http_client: Your own ``httpx.AsyncClient`` or ``httpx2.AsyncClient``, in place of our faster transport.
            It is never closed for you.
        ssl_context: For a private certificate authority, or a client certificate.
        connect_timeout: Seconds for making a connection, with its proxy and TLS. None is no limit.
    """

    def __init__(
        self,
        *,
        http_client: Any = None,
        ssl_context: ssl.SSLContext | None = None,
        connect_timeout: float | None = CONNECT_TIMEOUT,
    ) -> None:
        if http_client is not None and not hasattr(http_client, "aclose"):
            raise TypeError(f"http_client must be an httpx.AsyncClient, not {type(http_client).__name__}")
        if ssl_context is not None and not hasattr(ssl_context, "wrap_bio"):
            raise TypeError("ssl_context must be an ssl.SSLContext, such as ssl.create_default_context(cafile=...)")
        if connect_timeout is not None and not connect_timeout > 0:
            raise ValueError("connect_timeout must be a number of seconds above 0, or None")
        http = Http(http_client, ssl_context=ssl_context, connect_timeout=connect_timeout)
        self._transport = Transport(http, keep_alive=True, refusals=Refusals())
        self._streams: weakref.WeakSet[AssistantMessageEventStream] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Abort the open streams, wait for them, and close all connections, even when cancelled."""
        with self._lock:
            self._closed = True
            streams = list(self._streams)
        async with AsyncExitStack() as closing:
            closing.push_async_callback(self._transport.http.aclose)
            for events in streams:
                events.abort()
                closing.push_async_callback(events.aclose)

    def stream(
        self,
        model: Model | str,
        context: ContextLike,
        *,
        system_prompt: str | None = None,
        tools: Tools = None,
        task_group: TaskGroup | None = None,
        **settings: Unpack[WireSettings],
    ) -> AssistantMessageEventStream:
        """Stream a reply: ``async with client.stream(...) as events``.

        The request is made when the block is entered, and stopped when it is left. A failure or an abort is an
        ``error`` event, never an exception; only mistakes in the calling code raise, at once.

        Args:
            model: ``"vendor/id"``, or a :class:`Model`.
            context: A :class:`Context`, a list of messages, or a prompt.
            system_prompt: Instructions, unless the context has its own.
            tools: What the model may call, besides the context's tools.
            task_group: Runs the request as a child of this group. By default, the block owns its task.
            settings: See :class:`WireSettings`.
        """
        return _open(self, _question(model, context, system_prompt, tools, settings, WireSettings), task_group)

    def stream_simple(
        self,
        model: Model | str,
        context: ContextLike,
        *,
        system_prompt: str | None = None,
        tools: Tools = None,
        task_group: TaskGroup | None = None,
        **settings: Unpack[SimpleSettings],
    ) -> AssistantMessageEventStream:
        """Like :meth:`stream`, with ``reasoning=``, which suits any model, in place of a wire's ``options=``."""
        return _open(self, _question(model, context, system_prompt, tools, settings, SimpleSettings), task_group)

    async def complete(
        self,
        model: Model | str,
        context: ContextLike,
        *,
        system_prompt: str | None = None,
        tools: Tools = None,
        **settings: Unpack[WireSettings],
    ) -> AssistantMessage:
        """Return the message that :meth:`stream` would end with. Check its ``stop_reason``, or ``raise_for_error()``.

        Cancelling it closes the request. To keep what arrived, use ``timeout=``, or :meth:`stream`.
        """
        return await _complete(self, _question(model, context, system_prompt, tools, settings, WireSettings))

    async def complete_simple(
        self,
        model: Model | str,
        context: ContextLike,
        *,
        system_prompt: str | None = None,
        tools: Tools = None,
        **settings: Unpack[SimpleSettings],
    ) -> AssistantMessage:
        """Like :meth:`complete`, with ``reasoning=`` in place of ``options=``."""
        return await _complete(self, _question(model, context, system_prompt, tools, settings, SimpleSettings))

    def _adopt(self, events: AssistantMessageEventStream) -> Transport:
        with self._lock:
            if self._closed:
                raise RuntimeError("this Client is closed; make a new one")
            self._streams.add(events)
        return self._transport


def stream(
    model: Model | str,
    context: ContextLike,
    *,
    system_prompt: str | None = None,
    tools: Tools = None,
    task_group: TaskGroup | None = None,
    **settings: Unpack[WireSettings],
) -> AssistantMessageEventStream:
    """:meth:`Client.stream`, on a connection of its own."""
    return _open(None, _question(model, context, system_prompt, tools, settings, WireSettings), task_group)


def stream_simple(
    model: Model | str,
    context: ContextLike,
    *,
    system_prompt: str | None = None,
    tools: Tools = None,
    task_group: TaskGroup | None = None,
    **settings: Unpack[SimpleSettings],
) -> AssistantMessageEventStream:
    """:meth:`Client.stream_simple`, on a connection of its own."""
    return _open(None, _question(model, context, system_prompt, tools, settings, SimpleSettings), task_group)


async def complete(
    model: Model | str,
    context: ContextLike,
    *,
    system_prompt: str | None = None,
    tools: Tools = None,
    **settings: Unpack[WireSettings],
) -> AssistantMessage:
    """:meth:`Client.complete`, on a connection of its own."""
    return await _complete(None, _question(model, context, system_prompt, tools, settings, WireSettings))


async def complete_simple(
    model: Model | str,
    context: ContextLike,
    *,
    system_prompt: str | None = None,
    tools: Tools = None,
    **settings: Unpack[SimpleSettings],
) -> AssistantMessage:
    """:meth:`Client.complete_simple`, on a connection of its own."""
    return await _complete(None, _question(model, context, system_prompt, tools, settings, SimpleSettings))


def stream_any(
    client: Client | None, model: Model | str, context: Context, settings: Mapping[str, Any]
) -> AssistantMessageEventStream:
    """Stream a reply with :class:`AnySettings`, for a caller whose model may change from one request to the next."""
    return _open(client, _question(model, context, None, None, settings, AnySettings), None)


def _question(
    model: Model | str,
    context: ContextLike,
    system_prompt: str | None,
    tools: Tools,
    settings: Mapping[str, Any],
    shape: Any,
) -> Question:
    check_settings(settings, shape)
    if not isinstance(context, Context):
        if isinstance(context, Mapping | bytes) or not isinstance(context, Iterable):
            raise TypeError(f"context must be a Context, a list of messages or a str, not {type(context).__name__}")
        context = Context(context)
    if system_prompt is not None:
        if context.system_prompt:
            raise ValueError("the context has a system prompt already; give it there or as system_prompt=, not both")
        context = attrs.evolve(context, system_prompt=system_prompt)
    if tools is not None:
        context = attrs.evolve(context, tools=(*context.tools, *tools))
    question = ask(model, context, settings)
    options = settings.get("options")
    if shape is WireSettings and options is not None and question.route and question.request.options is None:
        wire = question.route[0]
        wanted = wire.options.__name__ if wire.options else "no options"
        raise TypeError(f"{wire.api} takes {wanted}, not {type(options).__name__}")
    return question


async def _complete(client: Client | None, question: Question) -> AssistantMessage:
    async with _open(client, question, None, terminal_only=True) as events:
        return await events.result()


def _open(
    client: Client | None, question: Question, task_group: TaskGroup | None, *, terminal_only: bool = False
) -> AssistantMessageEventStream:
    model = question.request.model
    events = AssistantMessageEventStream()
    transport = client._adopt(events) if client else Transport(Http(reuse=False), keep_alive=False, refusals=Refusals())
    shared = Shared(events, transport, AssistantMessage((), model.api, model.provider, model.id, stop_reason=None))
    call = RunningCall(question, shared)
    call.start_stream(terminal_only=terminal_only)
    return events.running(lambda _: _produce(call, shared), task_group, ends_at_abort=True)


@uninterruptible
async def _produce(call: RunningCall, shared: Shared) -> None:
    try:
        await call.run()
    finally:
        del shared.events  # The stream holds the call, and this cycle would keep the whole reply.
        if shared.bug is not None:
            raise shared.bug
