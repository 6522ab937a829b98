"""What is sent, where, and what is refused."""

import contextlib
import itertools
import socket
import ssl
import threading
import traceback

import anyio
import httpx
import httpx2
import pytest
import trustme

from anyio_events.http import Http, HttpError, _dial, _tls, _watcher
from anyio_events.http._proxy import proxy_for
from anyio_events.http._request import Origin
from tests.http.server import CHUNKED, LAST_CHUNK, OK, always, chunk, fetch, proxy_script, sized

pytestmark = pytest.mark.anyio

SECRET = "sk-hidden"


async def refusal(http, url, headers=None):
    with pytest.raises(HttpError) as caught:
        await fetch(http, url, headers)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    return caught.value


async def test_the_request_on_the_wire(serve, http):
    server = serve(always(OK))
    url = server.url.replace("//", "//me:p%40ss@") + "a b/é%3A?x=1#fragment"
    await fetch(http, url, {"x-key": " k ", "content-length": "99", "transfer-encoding": "chunked"}, b"hi")
    headers = {
        "host": f"127.0.0.1:{server.port}",
        "accept-encoding": "identity",
        "authorization": "Basic bWU6cEBzcw==",
        "x-key": "k",
        "content-length": "2",
    }
    assert server.requests == [{"line": "POST /a%20b/%C3%A9%3A?x=1 HTTP/1.1", "headers": headers, "body": b"hi"}]


async def test_bad_headers_and_urls_are_refused_without_being_quoted(routed):
    server, http = routed(always(OK))
    values = [f"{SECRET}{bad}" for bad in ("\n", "\r\nx-more: 1", "\0", "é", "\ud800")]
    cases = [(server.url, {"x-key": value}) for value in values]
    cases += [(server.url, {name: "1"}) for name in ("", f"x-key: {SECRET}", f"{SECRET}\n")]
    urls = [f"{server.url}\r\nx: 1", f"{server.url}\ud800", "ftp://127.0.0.1/", "127.0.0.1/", "http:///"]
    urls += ["http://127.0.0.1:99999/", f"http://me:{SECRET}/", "http://[::1/", "http://a b/", "http://xn--/"]
    cases += [(f"{url}?key={SECRET}", {}) for url in urls]
    for url, headers in cases:
        error = await refusal(http, url, headers)
        assert (error.kind, error.retryable) == ("invalid_request", False)
    assert server.accepted == 0


@pytest.fixture
def closed_port():
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        yield sock.getsockname()[1]


@pytest.mark.parametrize("route", ["direct", "httpx", "httpx2"])
async def test_a_refused_connection_names_the_host(user_client, closed_port):
    error = await refusal(Http(user_client), f"http://me:{SECRET}@127.0.0.1:{closed_port}/?key={SECRET}")
    assert (error.kind, error.retryable) == ("network", True)
    assert f"127.0.0.1:{closed_port}" in str(error)


@pytest.mark.parametrize("fault", ["unknown authority", "wrong host"])
async def test_a_bad_certificate_is_refused(
    route, user_client, client_tls, authority, start_server, monkeypatch, fault
):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer, name = (authority, "other.test") if fault == "wrong host" else (trustme.CA(), "127.0.0.1")
    issuer.issue_cert(name).configure_cert(context)
    server = start_server(always(OK), context)
    if route == "proxy":
        monkeypatch.setenv("HTTPS_PROXY", start_server(proxy_script(server)).url)
    error = await refusal(Http(user_client, ssl_context=client_tls), server.url)
    assert "bad TLS certificate" in str(error)
    assert (error.retryable, server.requests) == (False, [])
    await server.has_open(0)


async def test_https_to_a_plain_server(start_server, http):
    server = start_server(lambda peer: (peer.send(sized(b"", status=400)), peer.wait_for_close()))
    error = await refusal(http, server.url.replace("http", "https"))
    assert "does not speak TLS" in str(error)
    assert not error.retryable


async def test_the_default_tls_context_is_made_once_off_the_loop_for_https_only(
    start_server, server_tls, authority, monkeypatch
):
    makers = []
    make = httpx.create_ssl_context
    monkeypatch.setattr(httpx, "create_ssl_context", lambda: makers.append(threading.get_ident()) or make())
    monkeypatch.setattr(_tls, "_context", None)
    await fetch(Http(), start_server(always(OK)).url)
    assert makers == []
    url = start_server(always(OK), server_tls).url
    with authority.cert_pem.tempfile() as path:
        monkeypatch.setenv("SSL_CERT_FILE", path)
        async with anyio.create_task_group() as group:
            for _ in range(3):
                group.start_soon(fetch, Http(), url)
    assert len(makers) == 1
    assert makers != [threading.get_ident()]


@pytest.mark.parametrize("ipv6", ["refuses", "hangs"])
async def test_another_family_is_tried_second(start_server, http, monkeypatch, ipv6):
    tried = []
    connect = _dial._connect

    async def resolve(host, port, **_):
        addresses = [(socket.AF_INET6, "::1")] * 3 + [(socket.AF_INET, "127.0.0.1")]
        return [(family, socket.SOCK_STREAM, 0, "", (ip, port)) for family, ip in addresses]

    async def connect_ipv4_only(address, port):
        tried.append(address[1])
        if address[0] == socket.AF_INET:
            return await connect(address, port)
        if ipv6 == "hangs":
            await anyio.sleep_forever()
        raise ConnectionRefusedError

    monkeypatch.setattr(anyio, "getaddrinfo", resolve)
    monkeypatch.setattr(_dial, "_connect", connect_ipv4_only)
    assert (await fetch(http, f"http://localhost:{start_server(always(OK)).port}/"))[1] == b"ok"
    assert tried[:2] == ["::1", "127.0.0.1"]


async def test_only_names_are_resolved(start_server, http, monkeypatch):
    async def resolve(*_, **__):
        raise socket.gaierror("no such name")

    monkeypatch.setattr(anyio, "getaddrinfo", resolve)
    server = start_server(always(OK))
    assert (await fetch(http, server.url))[1] == b"ok"
    assert "no such name" in str(await refusal(http, f"http://localhost:{server.port}/"))


async def test_the_watcher_that_windows_uses(serve, http, monkeypatch):
    monkeypatch.setattr(_watcher, "BaseProactorEventLoop", object)
    server = serve(always(CHUNKED + chunk(bytes(300_000)) + LAST_CHUNK))
    for _ in range(2):
        assert (await fetch(http, server.url))[1] == bytes(300_000)
    assert server.accepted == 1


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
    assert proxy_for(Origin("https", host, 443)) == ("http://127.0.0.1:1" if proxied else None)


async def test_a_proxy_that_refuses_or_is_misspelt(start_server, server_tls, http, monkeypatch):
    url = start_server(always(OK), server_tls).url
    proxy = start_server(always(sized(b"", status=407)))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", f"//me:{SECRET}@"))
    error = await refusal(http, url)
    assert "407" in str(error)
    assert not error.retryable
    assert "proxy-authorization" in proxy.requests[0]["headers"]
    for misspelt in (f"ftp://{SECRET}@127.0.0.1", f"http://me:{SECRET}", "http://127.0.0.1:99999"):
        monkeypatch.setenv("HTTPS_PROXY", misspelt)
        assert "HTTPS_PROXY" in str(await refusal(http, url))


@pytest.mark.parametrize("library", [httpx, httpx2])
class TestMockTransport:
    URL = "http://127.0.0.1/"

    @contextlib.asynccontextmanager
    async def mocked(self, library, handler):
        async with library.AsyncClient(transport=library.MockTransport(handler), headers={"x-own": "1"}) as client:
            async with contextlib.aclosing(Http(client)) as http:
                yield http
            assert not client.is_closed

    async def test_the_client_keeps_its_headers_and_loses_its_timeout(self, library):
        def handler(request):
            assert set(request.extensions["timeout"].values()) == {None}
            return library.Response(200, content=request.content + request.headers["x-own"].encode())

        async with self.mocked(library, handler) as http:
            assert (await fetch(http, self.URL))[1] == b"{}1"

    async def test_a_body_that_never_waits_or_ends_can_be_left(self, library):
        class Endless(library.AsyncByteStream):
            pieces = itertools.cycle([b"", b"x"])

            def __aiter__(self):
                return self

            async def __anext__(self):
                return next(self.pieces)

        async with self.mocked(library, lambda _: library.Response(200, stream=Endless())) as http:
            async with contextlib.aclosing(await http.post(self.URL, {}, b"")) as reply:
                assert await reply.read() == b"x"

    @pytest.mark.parametrize(
        ("name", "kind"),
        [("ConnectError", "network"), ("ReadTimeout", "timeout"), ("LocalProtocolError", "invalid_request")],
    )
    async def test_errors_are_translated(self, library, name, kind):
        def handler(request):
            raise getattr(library, name)(SECRET if kind == "invalid_request" else "no luck")

        async with self.mocked(library, handler) as http:
            assert (await refusal(http, self.URL)).kind == kind

    async def test_a_bug_is_not_taken_for_a_network_fault(self, library):
        async with self.mocked(library, lambda _: 1 / 0) as http:
            with pytest.raises(ZeroDivisionError):
                await fetch(http, self.URL)
