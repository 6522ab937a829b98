"""Finding a proxy, and speaking to it."""

import base64
import contextlib
import logging
import urllib.request

import httpx
import httpx2
import pytest

from anyio_events.http import Http, _proxy
from anyio_events.http._proxy import Proxies
from anyio_events.http._request import Origin
from tests.http.server import OK, SECRET, always, fetch, once, proxy_script, refusal, sized

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("variables", "proxied"),
    [
        ({"{SCHEME}_PROXY": "http://{proxy}"}, True),
        ({"{scheme}_proxy": "{proxy}"}, True),
        ({"ALL_PROXY": "{proxy}", "NO_PROXY": "other.test"}, True),
        ({"{OTHER}_PROXY": "{proxy}"}, False),
        ({"ALL_PROXY": "{proxy}", "NO_PROXY": "other.test, 127.0.0.1"}, False),
        ({"ALL_PROXY": "{proxy}", "no_proxy": "*"}, False),
        ({"ALL_PROXY": "{proxy}", "NO_PROXY": "other.test,*"}, False),
        ({"ALL_PROXY": "{proxy}", "NO_PROXY": "127.0.0.0/8"}, False),
        ({"ALL_PROXY": "{proxy}", "NO_PROXY": "10.0.0.0/8,::1"}, True),
        ({"ALL_PROXY": "{proxy}", "NO_PROXY": "{scheme}://127.0.0.1"}, False),
    ],
)
async def test_proxy_variables(serve, start_server, http, monkeypatch, variables, proxied):
    server = serve(always(OK))
    proxy = start_server(proxy_script(server))
    scheme, other = ("https", "HTTP") if server.url.startswith("https") else ("http", "HTTPS")
    words = {"scheme": scheme, "SCHEME": scheme.upper(), "OTHER": other, "proxy": f"127.0.0.1:{proxy.port}"}
    for name, value in variables.items():
        monkeypatch.setenv(name.format(**words), value.format(**words))
    assert (await fetch(http, server.url, {"x-key": SECRET}))[1] == b"ok"
    assert proxy.accepted == proxied
    assert (SECRET in str(proxy.requests)) == (proxied and scheme == "http")


@pytest.mark.parametrize(
    ("no_proxy", "host", "proxied"),
    [
        ("example.test", "api.example.test", False),
        (".Example.test", "example.test", False),
        ("*.example.test", "api.example.test", False),
        ("example.test", "badexample.test", True),
        ("example.test:443", "example.test", False),
        ("example.test:80", "example.test", True),
        ("http://example.test", "example.test", True),
        (",", "example.test.", True),
        ("[::1]", "::1", False),
        ("[::1]:443", "::1", False),
    ],
)
def test_no_proxy_entries(monkeypatch, no_proxy, host, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert str(Proxies().find(Origin("https", host, 443))) == ("the proxy 127.0.0.1:1" if proxied else "None")


async def test_a_proxy_that_refuses_or_is_misspelt(start_server, server_tls, http, monkeypatch):
    url = start_server(always(OK), server_tls).url
    proxy = start_server(always(sized(b"", status=407)))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", f"//me:{SECRET}@"))
    error = await refusal(http, url)
    assert "407" in str(error)
    assert not error.retryable
    assert "proxy-authorization" in proxy.requests[0]["headers"]
    for misspelt in (
        f"ftp://{SECRET}@127.0.0.1",
        f"http://me:{SECRET}",
        "http://127.0.0.1:99999",
    ):
        monkeypatch.setenv("HTTPS_PROXY", misspelt)
        assert "HTTPS_PROXY" in str(await refusal(http, url))


@pytest.mark.parametrize(
    ("host", "proxied"), [("api.example.test", True), ("intranet.test", False), ("localhost", False), ("::1", False)]
)
def test_the_systems_settings(monkeypatch, host, proxied):
    monkeypatch.setattr(_proxy, "_HAS_SYSTEM_SETTINGS", True)
    monkeypatch.setattr(urllib.request, "getproxies", lambda: {"https": "http://127.0.0.1:1"})
    monkeypatch.setattr(urllib.request, "proxy_bypass", lambda host: host == "intranet.test")
    assert (Proxies().find(Origin("https", host, 443)) is not None) == proxied


async def test_a_changed_variable_changes_the_route(serve, start_server, http, monkeypatch):
    server = serve(always(OK))
    proxies = [start_server(proxy_script(server)) for _ in range(2)]
    await fetch(http, server.url)
    for proxy in proxies:
        monkeypatch.setenv("ALL_PROXY", proxy.url)
        await fetch(http, server.url)
    assert [each.accepted for each in (server, *proxies)] == [3, 1, 1]


@pytest.mark.parametrize("secure", [False, True])
async def test_the_proxy_gets_its_credentials_and_the_server_does_not(
    serve, start_server, server_tls, http, monkeypatch, secure
):
    server = serve(always(OK))
    proxy = start_server(proxy_script(server), server_tls if secure else None)
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("//", "//me:p%40ss@"))
    await fetch(http, f"{server.url}v1?a=b")
    [request], address = proxy.requests, f"127.0.0.1:{server.port}"
    line = f"CONNECT {address}" if server.url.startswith("https") else f"POST http://{address}/v1?a=b"
    assert (request["line"], request["headers"]["host"]) == (f"{line} HTTP/1.1", address)
    assert request["headers"]["proxy-authorization"] == "Basic bWU6cEBzcw=="
    assert "proxy-authorization" not in server.requests[0]["headers"]


@pytest.mark.parametrize("password", ["1/a#b", "a?b", "[a]", "a@b:c", "a é", "100%", "a://b"])
@pytest.mark.parametrize("scheme", ["", "HTTP://", "socks5://"])
def test_a_password_needs_no_encoding(monkeypatch, scheme, password):
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}me:{password}@127.0.0.1:3128/")
    proxy = Proxies().find(Origin("https", "example.test", 443))
    assert str(proxy) == "the proxy 127.0.0.1:3128"
    assert base64.b64decode(proxy.credentials.removeprefix("Basic ")).decode() == f"me:{password}"
    assert httpx.Proxy(proxy.url).auth == ("me", password)


async def test_a_socks_password_is_sent_and_not_logged(start_server, http, closed_port, monkeypatch, caplog):
    pytest.importorskip("socksio")
    received = []

    def script(peer):
        for answer in (b"\5\2", b"\1\1"):  # Asks for a password, and refuses it.
            received.append(peer.socket.recv(256))
            peer.send(answer)

    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("ALL_PROXY", f"socks5://me:{SECRET}@127.0.0.1:{start_server(script).port}")
    await refusal(http, f"http://127.0.0.1:{closed_port}")
    assert SECRET.encode() in received[1]
    assert "setup_socks5_connection" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize("library", [httpx, httpx2])
async def test_a_silent_proxy_of_the_users_client_times_out(start_server, client_tls, closed_port, library):
    proxy = start_server(lambda peer: peer.wait_for_close())
    async with library.AsyncClient(proxy=proxy.url, verify=client_tls, timeout=0.1) as client:
        async with contextlib.aclosing(Http(client)) as http:
            assert (await refusal(http, f"https://127.0.0.1:{closed_port}")).kind == "timeout"
        await proxy.has_open(0)


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_a_dead_proxy_is_named(serve, http, closed_port, monkeypatch, scheme):
    if scheme == "socks5":
        pytest.importorskip("socksio")
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:{SECRET}@127.0.0.1:{closed_port}")
    error = await refusal(http, serve(always(OK)).url)
    assert f"the proxy 127.0.0.1:{closed_port}" in str(error)
    assert error.retryable


@pytest.mark.parametrize(
    ("answer", "words", "retryable"),
    [
        (b"", "hung up", True),
        (b"HTTP/1.1 200", "hung up", True),
        (b"HTTP/1.1 200 OK\r\n\r\n", "could not connect", True),
        (sized(SECRET.encode(), status=403), "HTTP 403", False),
        (sized(b"", status=407), "needs a user name", False),
        (sized(b"", status=502), "HTTP 502", True),
        (b"\x05\xff", "did not answer as an HTTP proxy", False),
        (b"HTTP/1.1 100 Continue\r\n\r\n" * 6000, "exceed", False),
    ],
    ids=["nothing", "cut", "no-tunnel", "403", "407", "502", "socks", "endless"],
)
async def test_a_tunnel_that_does_not_open(start_server, http, monkeypatch, answer, words, retryable):
    proxy = start_server(once(answer))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    error = await refusal(http, "https://localhost:1/")
    assert words in str(error)
    assert f"the proxy 127.0.0.1:{proxy.port}" in str(error)
    assert error.retryable == retryable


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_a_silent_proxy_times_out(start_server, client_tls, monkeypatch, scheme):
    if scheme == "socks5":
        pytest.importorskip("socksio")
    proxy = start_server(lambda peer: peer.wait_for_close())
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://127.0.0.1:{proxy.port}")
    error = await refusal(Http(ssl_context=client_tls, connect_timeout=0.1), "https://localhost:1/")
    assert f"the proxy 127.0.0.1:{proxy.port}: no answer" in str(error)
    await proxy.has_open(0)


class TestTinyproxy:
    async def test_a_tunnel_is_reused(self, start_server, server_tls, http, tinyproxy, monkeypatch):
        server = start_server(always(OK), server_tls)
        monkeypatch.setenv("HTTPS_PROXY", tinyproxy)
        for size in (2, 1_000_000, 2):
            assert (await fetch(http, server.url, body=bytes(size)))[1] == b"ok"
        assert (server.accepted, [len(each["body"]) for each in server.requests]) == (1, [2, 1_000_000, 2])
        await http.aclose()
        await server.has_open(0)

    async def test_its_unannounced_close_fails_no_request(self, start_server, http, tinyproxy, monkeypatch):
        server = start_server(always(OK))
        monkeypatch.setenv("HTTP_PROXY", tinyproxy)
        monkeypatch.setattr("anyio_events.http._direct._CLOSE_WAIT", 10)
        for _ in range(30):
            assert (await fetch(http, server.url))[1] == b"ok"
        assert len(server.requests) == 30

    async def test_a_wrong_password(self, http, tinyproxy, monkeypatch):
        monkeypatch.setenv("HTTPS_PROXY", tinyproxy.replace("secret", SECRET))
        assert "it refused the user name and password" in str(await refusal(http, "https://127.0.0.1:1/"))

    async def test_no_credentials(self, serve, http, tinyproxy, monkeypatch):
        monkeypatch.setenv("ALL_PROXY", tinyproxy.replace("me:secret@", ""))
        error = await refusal(http, serve(always(OK)).url)
        assert "HTTP 407; it needs a user name and password" in str(error)
        assert not error.retryable
