import contextlib
import gc
import shutil
import socket

import httpx
import httpx2
import pytest

from anyio_events.http import Http
from tests.http.server import Server, proxy_script, socks_script
from tests.http.tinyproxy import running_tinyproxy


@pytest.fixture(scope="session")
def tinyproxy():
    """The URL of a real proxy, with the credentials that it demands."""
    if not shutil.which("tinyproxy"):
        pytest.skip("tinyproxy is not installed")
    with running_tinyproxy() as url:
        yield url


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


@pytest.fixture(params=["direct", "proxy", "tls-proxy", "socks", "httpx", "httpx2"])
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
def put_proxy_before(route, start_server, server_tls, monkeypatch):
    """Given a server, starts the proxy that the route calls for, if any, and names it in the environment."""

    def start(server):
        if route == "socks":
            pytest.importorskip("socksio")
            monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{start_server(socks_script(server)).port}")
        elif route.endswith("proxy"):
            proxy = start_server(proxy_script(server), server_tls if route == "tls-proxy" else None)
            monkeypatch.setenv("ALL_PROXY", proxy.url)

    return start


@pytest.fixture
async def routed(user_client, client_tls, serve, put_proxy_before):
    """Given a script, starts its server, and returns that with an ``Http`` that reaches it by each route."""
    async with contextlib.aclosing(Http(user_client, ssl_context=client_tls)) as http:

        def start(script):
            server = serve(script)
            put_proxy_before(server)
            return server, http

        yield start


@pytest.fixture
def closed_port():
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        yield sock.getsockname()[1]
