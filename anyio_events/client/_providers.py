"""What a provider is: a wire (an API's format) or a vendor (where to find it, and how to be let in)."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Protocol

import attrs

from ..llm import MessageWriter, Model, Request
from ._sse import SSEFramer


class Framer(Protocol):
    """Cuts a reply's body into events."""

    def feed(self, data: bytes, /) -> Iterable[tuple[bytes, bytes]]:
        """Give the name and the payload of each event that ``data`` completes. ``b""`` is the end of the body.

        An event named ``error`` is classified by its payload, and never reaches the decoder.
        """


class Decoder(Protocol):
    """Turns one reply's events into calls on a :class:`MessageWriter`."""

    def feed(self, name: bytes, payload: bytes, /) -> None:
        """Take one event. Call ``writer.finish()`` at the API's end marker.

        If the body ends first, the reply is finished if it has a stop reason, and truncated if not. Raise
        :class:`ReplyError` for an error in the stream. A ``ValueError`` is reported as a ``protocol`` failure.
        """


@attrs.frozen
class WireRequest:
    """A request in an API's terms, without credentials.

    Attributes:
        path: What follows the base URL, from its first slash, percent-encoded. It may have a query.
        body: Plain JSON data.
        headers: The API's own headers, with lower-case names.
    """

    path: str
    body: dict[str, Any]
    headers: Mapping[str, str] = attrs.field(factory=dict)


@attrs.frozen
class Wire:
    """An API's format. Its parts do no I/O.

    Attributes:
        api: Its name, as in ``Model.api``.
        build: Makes the request. It may raise :class:`ReplyError`.
        decoder: Makes the decoder of one reply.
        framer: Makes the framer of one reply.
        options: The class of its ``options=``.
        key_header: The header for the key. In ``authorization``, it is sent as a bearer token.
    """

    api: str
    build: Callable[[Request], WireRequest]
    decoder: Callable[[MessageWriter, Request], Decoder]
    framer: Callable[[], Framer] = SSEFramer
    options: type | None = None
    key_header: str = "authorization"


@attrs.frozen
class Outgoing:
    """One attempt's HTTP request, as a vendor's ``authorize`` sees it.

    Attributes:
        base_url: The model's, if it has one.
        path: The wire's.
        headers: All but the key's, with lower-case names.
        body: The bytes to be sent.
        key: From ``api_key=`` or the vendor's variables. Whatever is here afterwards goes into the key's header.
    """

    base_url: str | None = attrs.field(repr=False)
    path: str
    headers: Mapping[str, str] = attrs.field(repr=False)
    body: bytes = attrs.field(repr=False)
    key: str | None = attrs.field(repr=False)

    @property
    def url(self) -> str:
        """The base URL and the path, with the queries of both."""
        base, _, query = (self.base_url or "").partition("?")
        url = base.rstrip("/") + self.path
        return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


@attrs.frozen
class Vendor:
    """Someone who serves models.

    Attributes:
        name: The part before the slash in ``vendor/id``.
        api: The wire that its models speak, unless its catalogue says otherwise.
        base_url: Its address. None if ``authorize`` or the user gives it.
        key_variables: The environment variables that may hold its key, in order.
        key_required: Whether a request with no key is refused before it is sent.
        key_header: Overrides the wire's.
        quirks: How it differs from its API's plain behaviour. Each wire reads the names that it knows.
        models: Gives its catalogue, by id. It is called for each request, so it should cache.
        authorize: Completes each attempt, say with a cloud's address or signature, or raises :class:`ReplyError`.
        silent_overflow: Whether it refuses a prompt that is too long with an HTTP 400 that has no body.
    """

    name: str
    api: str
    base_url: str | None = None
    key_variables: tuple[str, ...] = ()
    key_required: bool = False
    key_header: str | None = None
    quirks: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    models: Callable[[], Mapping[str, Model]] = dict
    authorize: Callable[[Outgoing], Awaitable[Outgoing]] | None = None
    silent_overflow: bool = False
