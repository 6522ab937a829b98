"""The way to a server, and opening a connection along it.

| Server | Proxy | What is opened                                                                       |
| ------ | ----- | ------------------------------------------------------------------------------------ |
| http   | none  | TCP                                                                                  |
| https  | none  | TCP, TLS                                                                             |
| http   | any   | TCP to the proxy, and TLS if it is an https one. Each request names its whole URL    |
| https  | any   | the same, then a tunnel by CONNECT, then TLS to the server. The proxy sees no request |
"""

import math
import ssl
from collections.abc import Mapping
from typing import NamedTuple

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from ._connection import Connection
from ._dial import dial
from ._errors import HttpError, raise_translated
from ._head import HeadParser
from ._proxy import Proxy
from ._request import Origin, Url, encode_head
from ._tls import Tls, default_ssl_context


class Route(NamedTuple):
    """Requests may share a connection only if their routes are equal."""

    origin: Origin
    proxy: Proxy | None

    @property
    def forwarded(self) -> bool:
        """Whether the proxy reads each request and passes it on, as opposed to carrying a tunnel."""
        return self.proxy is not None and self.origin.scheme == "http"

    @property
    def needs_tls(self) -> bool:
        return self.origin.scheme == "https" or (self.proxy is not None and self.proxy.origin.scheme == "https")

    def encode_post(self, url: Url, headers: Mapping[str, str]) -> bytes:
        if self.proxy is not None and self.forwarded:
            return encode_head("POST", str(url), {**headers, **_proxy_headers(self.proxy)})
        return encode_head("POST", url.path, headers)

    def __str__(self) -> str:
        return str(self.origin) if self.proxy is None else f"{self.origin} through {self.proxy}"


async def connect(route: Route, context: ssl.SSLContext | None, timeout: float | None) -> Connection:
    """Open a connection that is ready for a request. Failing or being cancelled leaves nothing open."""
    origin, proxy = route
    first = origin if proxy is None else proxy.origin
    if context is None and route.needs_tls:
        context = await default_ssl_context()
    doing = f"could not connect to {proxy or origin}"
    connection = None
    try:
        # Before the socket, which may take the last file descriptor: the first session imports a codec.
        tls = Tls(context, first.host) if context and first.scheme == "https" else None
        with anyio.move_on_after(math.inf if timeout is None else timeout):
            connection = Connection(await dial(first.host, first.port))
            if tls is not None:
                await connection.start_tls(tls)
            if proxy is not None and context is not None and not route.forwarded:
                doing = f"could not connect to {route}"
                await _open_tunnel(connection, origin, proxy)
                await connection.start_tls(Tls(context, origin.host))
            # On asyncio a wake-up can overtake a cancellation, and no request may leave after one.
            await checkpoint_if_cancelled()
            return connection
        raise TimeoutError(f"no answer in {timeout:g} seconds")
    except BaseException as error:
        if connection is not None:
            connection.close()
        raise_translated(error, doing)


async def _open_tunnel(connection: Connection, origin: Origin, proxy: Proxy) -> None:
    connection.send_nowait(encode_head("CONNECT", str(origin), {"host": str(origin), **_proxy_headers(proxy)}))
    await connection.flush()
    answer = TunnelAnswer(origin, proxy)
    while not answer.feed(await connection.receive("before it had opened a tunnel")):
        pass


class TunnelAnswer:
    """Reads a proxy's answer to CONNECT. No I/O."""

    def __init__(self, origin: Origin, proxy: Proxy) -> None:
        self._origin, self._proxy = origin, proxy
        self._parser = HeadParser()

    def feed(self, data: bytes) -> bool:
        """Return whether the tunnel is open. Raises `HttpError` if it won't be."""
        try:
            parsed = self._parser.feed(data)
        except HttpError as error:
            raise HttpError(f"{self._proxy} did not answer as an HTTP proxy: {error}", "protocol") from None
        if parsed is None:
            return False
        # A success has no body, whatever its headers say, and the server behind it waits for us to speak first.
        if (status := parsed[0].status) >= 300:
            raise proxy_refusal(self._origin, self._proxy, status)
        return True


def proxy_refusal(origin: Origin, proxy: Proxy, status: int) -> HttpError:
    # The proxy's own words are left out, since they may quote its credentials.
    message = f"{proxy} did not connect us to {origin}: HTTP {status}"
    if status in (401, 407):  # tinyproxy answers a wrong password with 401
        advice = "it refused the" if proxy.credentials else "it needs a"
        message += f"; {advice} user name and password in its URL"
    return HttpError(message, retryable=status >= 500 or status in (408, 429))


def _proxy_headers(proxy: Proxy) -> dict[str, str]:
    return {"proxy-authorization": proxy.credentials} if proxy.credentials else {}
