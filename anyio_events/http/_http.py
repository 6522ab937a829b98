"""Send each request by the right route."""

import functools
import ssl
from collections.abc import Mapping
from typing import Any, cast

import httpx

from ._decompress import decompressed
from ._errors import HttpError
from ._proxy import proxy_for, proxy_transport
from ._reply import Reply
from ._request import Target, build_headers, parse_url
from ._stock import StockReply
from ._transport import DirectReply, Transport


class Http:
    """Sends POST requests. Making one does no I/O, and any event loop or thread may use it.

    Args:
        http_client: An ``AsyncClient`` of httpx or httpx2, to send everything through. Without one,
            URLs that the proxy variables cover use httpx's stock transport, and the rest our own.
        ssl_context: The TLS settings, when there is no ``http_client``.
    """

    def __init__(self, http_client: Any | None = None, *, ssl_context: ssl.SSLContext | None = None) -> None:
        self._client = http_client
        self._ssl_context = ssl_context
        self._transport = Transport(ssl_context)

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        """Send a request, and return when the reply's head has arrived.

        It follows no redirect and has no timeout. Cancelling it closes the connection.

        Args:
            url: An http or https URL.
            headers: By lower-case name.
            body: The whole body.

        Raises:
            HttpError: The request is not valid, or no reply came.
        """
        target = parse_url(url)
        fields = build_headers(target, headers, body)
        if self._client is not None:
            return await _post_with(self._client, target, fields, body)

        request = httpx.Request("POST", target.url, headers=fields, stream=httpx.ByteStream(body))
        request.read()
        if proxy := proxy_for(target.origin):
            transport = await proxy_transport(proxy, target.origin, self._ssl_context)
            reply = StockReply(target.origin, transport)
            await reply.start(transport.handle_async_request, request)
            return decompressed(reply)

        response = await self._transport.handle_async_request(request)
        return decompressed(cast(DirectReply, response.stream))

    async def aclose(self) -> None:
        """Close the pooled connections of every event loop, even if cancelled. ``http_client`` stays open."""
        await self._transport.aclose()


async def _post_with(client: Any, target: Target, headers: list[tuple[bytes, bytes]], body: bytes) -> Reply:
    try:
        request = client.build_request("POST", str(target.url), headers=headers, content=body, timeout=None)
    except UnicodeError:
        raise HttpError("http_client holds a cookie that is not ASCII", "invalid_request") from None
    reply = StockReply(target.origin)
    await reply.start(functools.partial(client.send, stream=True, follow_redirects=False), request)
    return reply if reply.already_decoded else decompressed(reply)
