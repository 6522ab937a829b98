import contextlib
import gc

import httpx
import httpx2
import pytest

from anyio_events.http import Http
from tests.http.server import Server, proxy_script


@pytest.fixture
def start_server():
    """Starts servers. Afterwards, collects the test's garbage, so that a leak fails the test that made it."""
    gc.freeze()  # so that collecting looks only at this test's objects
    with contextlib.ExitStack() as stack:
        stack.callback(gc.unfreeze)
        stack.callback(gc.collect)

        def start(script, tls=None):
            server = Server(script, tls)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture(params=["plain", "tls"])
def serve(request, start_server, server_tls):
    return lambda script: start_server(script, server_tls if request.param == "tls" else None)


@pytest.fixture
async def http(client_tls):
    """Our own transport."""
    async with contextlib.aclosing(Http(ssl_context=client_tls)) as http:
        yield http


@pytest.fixture(params=["direct", "proxy", "httpx", "httpx2"])
def route(request):
    return request.param


@pytest.fixture
async def user_client(route, client_tls):
    if library := {"httpx": httpx, "httpx2": httpx2}.get(route):
        async with library.AsyncClient(verify=client_tls, follow_redirects=True) as client:
            yield client
    else:
        yield None


@pytest.fixture
async def routed(route, user_client, client_tls, serve, start_server, monkeypatch):
    """Given a script, starts its server, and returns that with an ``Http`` that reaches it by each route."""
    async with contextlib.aclosing(Http(user_client, ssl_context=client_tls)) as http:

        def start(script):
            server = serve(script)
            if route == "proxy":
                monkeypatch.setenv("ALL_PROXY", start_server(proxy_script(server)).url)
            return server, http

        yield start
