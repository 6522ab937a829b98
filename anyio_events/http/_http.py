"""Send each request by the right route."""

import ssl
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from anyio.lowlevel import checkpoint_if_cancelled

from ._decompress import decompressed
from ._direct import DirectReply, stays_open
from ._httpx import post_through_socks, post_with_client
from ._pool import Pool
from ._proxy import Proxies
from ._reply import Reply
from ._request import build_headers, parse_url
from ._route import Route, connect, proxy_refusal

CONNECT_TIMEOUT = 10.0


class Http:
    """Sends POST requests. Making one does no I/O, and any event loop or thread may use it.

    Args:
        http_client: An ``AsyncClient`` of httpx or httpx2, to send everything through.
        ssl_context: The TLS settings, when there is no ``http_client``.
        connect_timeout: The seconds for finding the host, connecting, the proxy's tunnel and TLS, all together.
            A connect timeout of ``http_client`` takes its place.
        reuse: Whether to keep connections for later requests.
    """

    def __init__(
        self,
        http_client: Any | None = None,
        *,
        ssl_context: ssl.SSLContext | None = None,
        connect_timeout: float | None = CONNECT_TIMEOUT,
        reuse: bool = True,
    ) -> None:
        self._client = http_client
        self._ssl_context = ssl_context
        self._connect_timeout = connect_timeout
        self._proxies = Proxies()
        self._pool: Pool | None = None
        if reuse and http_client is None:
            self._open_pool()

    def _open_pool(self) -> None:
        self._pool = Pool()
        # Unlike __del__, this runs before the sockets' own finalizers can warn, and at exit.
        self._close_pool = weakref.finalize(self, self._pool.close)

    async def post(
        self,
        url: str,
        headers: Mapping[str, str],
        body: bytes | Sequence[bytes],
        on_sent: Callable[[], None] = lambda: None,
    ) -> Reply:
        """Send a request, and return when the reply's head has arrived. Cancelling it closes the connection.

        The request is sent once at most: if a reused connection closes without an answer, the server may have taken
        the request, so that is an error like any other. No redirect is followed, and only connecting has a timeout.

        Args:
            url: An http or https URL.
            headers: By lower-case name.
            body: The whole body, or its pieces, so that a large file in it need not be copied.
            on_sent: Called whenever more of the request has left.

        Raises:
            HttpError: The request is not valid, or no reply came.
        """
        target = parse_url(url)
        pieces = [body] if isinstance(body, bytes) else body
        fields = build_headers(target, headers, sum(map(len, pieces)))
        if self._client is not None:
            return await post_with_client(self._client, target, fields, pieces, on_sent, self._connect_timeout)
        proxy = self._proxies.find(target.origin)
        route = Route(target.origin, proxy)
        if proxy is not None and proxy.is_socks:
            context, timeout = self._ssl_context, self._connect_timeout
            return await post_through_socks(route, proxy.url, context, target, fields, pieces, on_sent, timeout)

        await checkpoint_if_cancelled()
        pool = self._pool
        connection = pool and pool.take(route)
        if connection and not (connection.persistent or await stays_open(connection)):
            connection = None
        connection = connection or await connect(route, self._ssl_context, self._connect_timeout)
        reply = DirectReply(connection, route, pool)
        await reply.start([route.encode_post(target, fields), *pieces], on_sent)
        if proxy is not None and route.forwarded:
            reply.forwarded_by = proxy
            if reply.status == 407:
                await reply.aclose()
                raise proxy_refusal(target.origin, proxy, reply.status)
        return decompressed(reply)

    async def aclose(self) -> None:
        """Close the idle connections of every event loop, even if cancelled. ``http_client`` stays open.

        Connections that are in use close with their replies. New requests still work.
        """
        if (pool := self._pool) is not None:
            self._close_pool()
            self._open_pool()
            pool.join()
