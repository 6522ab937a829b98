"""What a provider is: a wire (an API's format) or a vendor (where to find it, and how to be let in)."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, Self

import attrs

from ..llm import FailureKind, MessageWriter, Model, ReplyError, Request
from ._sse import SSEFramer

_FROM_CATALOGUE = [field.name for field in attrs.fields(Model) if field.default is None and field.name != "base_url"]
_ALSO_FROM_VENDOR = ("files", "max_file_bytes")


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
        optional: Fields that the request can do without: a dotted path into ``body``, and a regular expression. If
            the server refuses the request with an error that matches, it is sent again without that field.
    """

    path: str
    body: dict[str, Any]
    headers: Mapping[str, str] = attrs.field(factory=dict)
    optional: Mapping[str, str] = attrs.field(factory=dict)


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
        read_whole: Writes a reply that came as one JSON document, as some gateways answer a request for a stream.
            It raises ``ValueError``, or writes nothing, if the document is something else.
        web_search: Whether ``build`` handles ``request.web_search``. If not, a request that has one is refused.
    """

    api: str
    build: Callable[[Request], WireRequest]
    decoder: Callable[[MessageWriter, Request], Decoder]
    framer: Callable[[], Framer] = SSEFramer
    options: type | None = None
    key_header: str = "authorization"
    read_whole: Callable[[MessageWriter, Request, bytes], None] | None = None
    web_search: bool = False


@attrs.frozen
class Outgoing:
    """One attempt's HTTP request, as a vendor's ``authorize`` sees it.

    Attributes:
        base_url: The model's, if it has one.
        path: The wire's.
        headers: All but the key's, with lower-case names.
        key: From ``api_key=`` or the vendor's variables. Whatever is here afterwards goes into the key's header.
    """

    base_url: str | None = attrs.field(repr=False)
    path: str
    headers: Mapping[str, str] = attrs.field(repr=False)
    _body: bytes | Sequence[bytes] = attrs.field(alias="body", repr=False)
    key: str | None = attrs.field(repr=False)

    @property
    def body(self) -> bytes:
        """The bytes to be sent. This copies any files in them, which :attr:`parts` doesn't."""
        return b"".join(self.parts)

    @property
    def parts(self) -> Sequence[bytes]:
        """The body in pieces, of which a large file is one."""
        return (self._body,) if isinstance(self._body, bytes) else self._body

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
        base_url_variables: The environment variables that may hold another address, in order.
        read_base_url: Turns the name and the value of such a variable into a base URL, if it isn't one already.
        token_variables: The variables that may hold a bearer token, for a request that has no key.
        header_variables: For each header, the variable that may hold its value.
        custom_headers_variable: The variable that may hold more headers, as lines of ``Name: value``.
        classify: Knows the vendor's own error codes. It gets an error and the body or event that it came in (None if
            that was lost), and returns a better kind of failure, or None.
        files: The types of file that its models take, unless its catalogue says otherwise.
        max_file_bytes: How many bytes of files and images they take in one request, likewise.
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
    base_url_variables: tuple[str, ...] = ()
    read_base_url: Callable[[str, str], str] | None = None
    token_variables: tuple[str, ...] = ()
    header_variables: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    custom_headers_variable: str | None = None
    classify: Callable[[ReplyError, bytes | None], FailureKind | None] | None = None
    files: tuple[str, ...] | None = None
    max_file_bytes: int | None = None

    def complete(self, model: Model) -> Model:
        """``model`` with its catalogue entry, this vendor's quirks, and the address that holds now.

        Raises:
            ValueError: A variable holds something that is not an address.
        """
        listed = self.models().get(model.id) or model
        changes: dict[str, Any] = {}
        for name in _FROM_CATALOGUE:
            if getattr(model, name) is None:
                value = getattr(listed, name)
                if value is None and name in _ALSO_FROM_VENDOR:
                    value = getattr(self, name)
                if value is not None:
                    changes[name] = value
        if (url := current_address(model, self)) != model.base_url:
            changes["base_url"] = url and _VendorAddress(url, self.name)
        if (quirks := {**self.quirks, **listed.quirks, **model.quirks}) != model.quirks:
            changes["quirks"] = quirks
        return attrs.evolve(model, **changes) if changes else model


def current_address(model: Model, vendor: Vendor) -> str | None:
    """The base URL that the caller chose, or else the environment's, the catalogue's or the vendor's."""
    if has_own_address(model):
        return model.base_url
    for name in vendor.base_url_variables:
        if value := os.environ.get(name, "").strip():
            url = vendor.read_base_url(name, value) if vendor.read_base_url else value
            if not url.lower().startswith(("http://", "https://")):
                raise ValueError(f"{name} must start with http:// or https://")
            return url
    listed = vendor.models().get(model.id)
    return (listed and listed.base_url) or vendor.base_url


class _VendorAddress(str):
    """A base URL that came from a vendor or its variables, not from the caller.

    It is looked up again for each request. Otherwise a model that was made before the environment was loaded would
    send a gateway's key, which is read later, to the vendor.
    """

    vendor: str

    def __new__(cls, url: str, vendor: str = "") -> Self:
        address = super().__new__(cls, url)
        address.vendor = vendor
        return address


def has_own_address(model: Model) -> bool:
    """Whether the caller chose the model's ``base_url``."""
    url = model.base_url
    return url is not None and not (isinstance(url, _VendorAddress) and url.vendor == model.provider)


@attrs.frozen(init=False)
class HttpModel(Model):
    """A model that brings its own wire or vendor, so that neither has to be installed as a package.

    For example, ``HttpModel("anvil", wire=WIRE, vendor=VENDOR)``.

    Args:
        id: The vendor's id of the model.
        wire: By default, the installed wire that the vendor names.
        vendor: By default, the installed vendor that ``provider=`` names, if there is one.
        model_fields: Other fields of :class:`~anyio_events.Model`, such as ``base_url``.
    """

    wire: Wire | None = attrs.field(default=None, kw_only=True, repr=False)
    vendor: Vendor | None = attrs.field(default=None, kw_only=True, repr=False)

    def __init__(self, id: str, *, wire: Wire | None = None, vendor: Vendor | None = None, **model_fields: Any) -> None:
        if wire is not None:
            api = wire.api
        elif vendor is not None:
            api = (vendor.models().get(id) or vendor).api
        else:
            raise TypeError("give wire=, vendor= or both")
        defaults: dict[str, Any] = {"api": api, "provider": vendor.name if vendor else "custom"}
        self.__attrs_init__(id, **defaults | model_fields, wire=wire, vendor=vendor)
