"""A slow upload on a real socket, through the public client."""

import socket
import time

import httpx
import pytest

from anyio_events import Client, get_model
from tests.http.server import once, sized

pytestmark = pytest.mark.anyio

REPLY = sized(b'data: {"choices":[{"delta":{"content":"ok"},"finish_reason":"stop"}]}\n\n')


@pytest.mark.slow
@pytest.mark.parametrize("route", ["direct", "httpx"])
async def test_a_steady_upload_outlasts_the_idle_timeout(start_server, user_client):
    def read_steadily(peer):
        request = peer.head()
        peer.body(request, after_each_read=lambda size: time.sleep(size / 3_000_000))
        peer.send(REPLY)

    server = start_server(read_steadily)
    model = get_model("openai/any", api="openai-completions", base_url=server.url)
    async with Client(http_client=user_client) as client:
        message = await client.complete(model, "x" * 12_000_000, api_key="key", idle_timeout=1.5)
    assert (message.text, len(server.requests)) == ("ok", 1)


async def test_the_sockets_of_a_users_client_get_our_options(start_server):
    keep_alive = []

    async def look(response):
        sock = response.extensions["network_stream"].get_extra_info("socket")
        keep_alive.append(bool(sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)))

    model = get_model("openai/any", api="openai-completions", base_url=start_server(once(REPLY)).url)
    async with httpx.AsyncClient(event_hooks={"response": [look]}) as own, Client(http_client=own) as client:
        await client.complete(model, "Hi", api_key="key")
    assert keep_alive == [True]
