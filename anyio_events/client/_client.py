"""The four entry points, as methods of ``Client`` and as functions."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack, nullcontext
from typing import TYPE_CHECKING, Any, Self, TypeAlias, Unpack, cast

import anyio

from ..http import Http
from ..llm import (
    AssistantMessage,
    AssistantMessageEventStream,
    Context,
    Failure,
    InProcessModel,
    Message,
    Model,
    ReplyError,
    Request,
    Schema,
)
from ._exchange import Exchange
from ._providers import Vendor, Wire
from ._registry import find_vendor, get_wire, resolve_model
from ._settings import Settings, SimpleSettings, WireSettings, check_settings

if TYPE_CHECKING:
    import ssl

ContextLike: TypeAlias = Context | Iterable[Message] | str


class Client:
    """Streams replies, and reuses connections between them.

    Use it as ``async with Client() as client``, or keep it as a global and call :meth:`aclose` at the end. It can
    serve several event loops, and never gives one a connection of another.

    Args:
        http_client: Your own ``httpx.AsyncClient`` or ``httpx2.AsyncClient``, in place of our faster transport.
            It is never closed for you.
        ssl_context: For a private certificate authority, or a client certificate.
    """

    def __init__(self, *, http_client: Any = None, ssl_context: ssl.SSLContext | None = None) -> None:
        if http_client is not None and not hasattr(http_client, "aclose"):
            raise TypeError(f"http_client must be an httpx.AsyncClient, not {type(http_client).__name__}")
        if ssl_context is not None and not hasattr(ssl_context, "wrap_bio"):
            raise TypeError("ssl_context must be an ssl.SSLContext, such as ssl.create_default_context(cafile=...)")
        self._http = Http(http_client, ssl_context=ssl_context)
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
            closing.push_async_callback(self._http.aclose)
            for events in streams:
                events.abort()
                closing.push_async_callback(events.aclose)

    def stream(
        self, model: Model | str, context: ContextLike, **settings: Unpack[WireSettings]
    ) -> AssistantMessageEventStream:
        """Stream a reply: ``async with client.stream(...) as events``.

        The request is made when the block is entered, and stopped when it is left. A failure or an abort is an
        ``error`` event, never an exception; only mistakes in the calling code raise, at once.

        Args:
            model: ``"vendor/id"``, or a :class:`Model`.
            context: A :class:`Context`, a list of messages, or a prompt.
            settings: See :class:`WireSettings`.
        """
        return _open(self, model, context, settings, WireSettings)

    def stream_simple(
        self, model: Model | str, context: ContextLike, **settings: Unpack[SimpleSettings]
    ) -> AssistantMessageEventStream:
        """Like :meth:`stream`, with ``reasoning=``, which suits any model, in place of a wire's ``options=``."""
        return _open(self, model, context, settings, SimpleSettings)

    async def complete(
        self, model: Model | str, context: ContextLike, **settings: Unpack[WireSettings]
    ) -> AssistantMessage:
        """Return the message that :meth:`stream` would end with. Check its ``stop_reason``, or ``raise_for_error()``.

        Cancelling it closes the request. To keep what arrived, use ``timeout=``, or :meth:`stream`.
        """
        return await _result(_open(self, model, context, settings, WireSettings, terminal_only=True))

    async def complete_simple(
        self, model: Model | str, context: ContextLike, **settings: Unpack[SimpleSettings]
    ) -> AssistantMessage:
        """Like :meth:`complete`, with ``reasoning=`` in place of ``options=``."""
        return await _result(_open(self, model, context, settings, SimpleSettings, terminal_only=True))

    def _adopt(self, events: AssistantMessageEventStream) -> Http:
        with self._lock:
            if self._closed:
                raise RuntimeError("this Client is closed; make a new one")
            self._streams.add(events)
        return self._http


def stream(model: Model | str, context: ContextLike, **settings: Unpack[WireSettings]) -> AssistantMessageEventStream:
    """:meth:`Client.stream`, on a connection of its own."""
    return _open(None, model, context, settings, WireSettings)


def stream_simple(
    model: Model | str, context: ContextLike, **settings: Unpack[SimpleSettings]
) -> AssistantMessageEventStream:
    """:meth:`Client.stream_simple`, on a connection of its own."""
    return _open(None, model, context, settings, SimpleSettings)


async def complete(model: Model | str, context: ContextLike, **settings: Unpack[WireSettings]) -> AssistantMessage:
    """:meth:`Client.complete`, on a connection of its own."""
    return await _result(_open(None, model, context, settings, WireSettings, terminal_only=True))


async def complete_simple(
    model: Model | str, context: ContextLike, **settings: Unpack[SimpleSettings]
) -> AssistantMessage:
    """:meth:`Client.complete_simple`, on a connection of its own."""
    return await _result(_open(None, model, context, settings, SimpleSettings, terminal_only=True))


async def _result(events: AssistantMessageEventStream) -> AssistantMessage:
    async with events:
        return await events.result()


def _open(
    client: Client | None,
    model_or_name: Model | str,
    context: ContextLike,
    settings: Mapping[str, Any],
    shape: Any,
    *,
    terminal_only: bool = False,
) -> AssistantMessageEventStream:
    check_settings(settings, shape)
    model = resolve_model(model_or_name)
    schema = None if settings.get("output_type") is None else Schema.of(settings["output_type"])
    request = _request(model, context, settings, schema)
    route = None if isinstance(model, InProcessModel) else _route(request)

    events = AssistantMessageEventStream()
    writer = events.open_writer(model, read_output=schema.read if schema else None, terminal_only=terminal_only)
    http = client._adopt(events) if client else Http()

    async def produce(_: object) -> None:
        timeout = settings.get("timeout")
        try:
            with nullcontext() if timeout is None else anyio.move_on_after(timeout):
                if writer.terminal:  # aborted before the first step
                    return None
                if route is None:
                    return await cast(InProcessModel, model).generate(request, writer)
                keep_alive = client is not None
                return await Exchange(http, *route, request, cast(Settings, settings), events, writer, keep_alive).run()
            writer.abort(f"the reply took longer than the timeout of {timeout:g} seconds", Failure("timeout"))
        except ReplyError as error:
            # Reported here and now: an abort could end the stream first, and the block would then raise it.
            writer.fail(error)
        finally:
            if client is None:
                await http.aclose()

    return events.running(produce)


def _request(model: Model, context: ContextLike, settings: Mapping[str, Any], schema: Schema | None) -> Request:
    if not isinstance(context, Context):
        if isinstance(context, Mapping | bytes) or not isinstance(context, Iterable):
            raise TypeError(f"context must be a Context, a list of messages or a str, not {type(context).__name__}")
        context = Context(context)
    choice = settings.get("tool_choice")
    if choice not in (None, "auto", "none", "required") and all(tool.name != choice for tool in context.tools):
        raise ValueError(f"tool_choice must be 'auto', 'none', 'required' or a tool of the context, not {choice!r}")
    reasoning = settings.get("reasoning")
    return Request(
        model,
        context,
        settings.get("max_tokens"),
        settings.get("temperature"),
        choice,
        reasoning and model.nearest_reasoning(reasoning),
        settings.get("cache_retention") or "short",
        settings.get("session_id"),
        schema.json if schema else None,
        settings.get("options"),
    )


def _route(request: Request) -> tuple[Wire, Vendor]:
    model, options = request.model, request.options
    wire = get_wire(model.api)
    vendor = find_vendor(model.provider) or Vendor(model.provider, model.api)
    if options is not None and not isinstance(options, wire.options or ()):
        wanted = wire.options.__name__ if wire.options else "no options"
        raise TypeError(f"{model.api} takes {wanted}, not {type(options).__name__}")
    if model.base_url is None and vendor.authorize is None:
        raise ValueError(f"{model.provider} has no default address; give the model a base_url")
    return wire, vendor
