"""What is sent, where, and what is refused."""

import asyncio
import contextlib
import itertools
import os
import socket
import ssl
import subprocess
import sys
import threading

import anyio
import httpx
import httpx2
import pytest
import trustme

from anyio_events.http import Http, _dial, _resolver, _tls
from anyio_events.http._request import parse_url
from tests.http.server import CHUNKED, LAST_CHUNK, OK, SECRET, always, chunk, fetch, once, refusal, sized

pytestmark = pytest.mark.anyio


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
    urls += [f"http://me:1?{SECRET}@127.0.0.1/", "http://a..b/", f"http://{'a' * 64}.test/"]
    cases += [(f"{url}?key={SECRET}", {}) for url in urls]
    for url, headers in cases:
        error = await refusal(http, url, headers)
        assert (error.kind, error.retryable) == ("invalid_request", False)
    assert server.accepted == 0


@pytest.mark.parametrize("route", ["direct", "httpx", "httpx2"])
async def test_a_refused_connection_names_the_host(user_client, closed_port):
    error = await refusal(Http(user_client), f"http://me:{SECRET}@127.0.0.1:{closed_port}/?key={SECRET}")
    assert (error.kind, error.retryable) == ("network", True)
    assert f"127.0.0.1:{closed_port}" in str(error)


@pytest.mark.parametrize("fault", ["unknown authority", "wrong host"])
async def test_a_bad_certificate_is_refused(user_client, client_tls, authority, start_server, put_proxy_before, fault):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer, name = (authority, "other.test") if fault == "wrong host" else (trustme.CA(), "127.0.0.1")
    issuer.issue_cert(name).configure_cert(context)
    server = start_server(always(OK), context)
    put_proxy_before(server)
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
    make = _tls._load
    monkeypatch.setattr(_tls, "_load", lambda *paths: makers.append(threading.get_ident()) or make(*paths))
    monkeypatch.setattr(_tls, "_contexts", {})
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

    def resolve(host, port, **_):
        addresses = [(socket.AF_INET6, "::1")] * 3 + [(socket.AF_INET, "127.0.0.1")]
        return [(family, socket.SOCK_STREAM, 0, "", (ip, port)) for family, ip in addresses]

    async def connect_ipv4_only(address, port):
        tried.append(address[1])
        if address[0] == socket.AF_INET:
            return await connect(address, port)
        if ipv6 == "hangs":
            await anyio.sleep_forever()
        raise ConnectionRefusedError

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(_dial, "_connect", connect_ipv4_only)
    assert (await fetch(http, f"http://localhost:{start_server(always(OK)).port}/"))[1] == b"ok"
    assert tried[:2] == ["::1", "127.0.0.1"]


async def test_only_names_are_resolved(start_server, http, monkeypatch):
    def resolve(*_, **__):
        raise socket.gaierror("no such name")

    server = start_server(always(OK))
    with monkeypatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", resolve)
        assert (await fetch(http, server.url))[1] == b"ok"
        assert "no such name" in str(await refusal(http, f"http://localhost:{server.port}/"))


@pytest.mark.parametrize("first", ["goes on", "is cancelled"])
async def test_connections_that_open_together_share_a_look_up(start_server, http, monkeypatch, first):
    url = f"http://localhost:{start_server(always(OK)).port}/"
    asked, answer, bodies = [], anyio.Event(), []

    async def slow_look_up(function):
        asked.append(function)
        await answer.wait()
        return [(socket.AF_INET, "127.0.0.1")]

    async def ask():
        bodies.append((await fetch(http, url))[1])

    monkeypatch.setattr(_resolver, "in_thread", slow_look_up)
    async with anyio.create_task_group() as others, anyio.create_task_group() as earliest:
        for group in (earliest, others, others, others):
            group.start_soon(ask)
            await anyio.wait_all_tasks_blocked()
        if first == "is cancelled":
            earliest.cancel_scope.cancel()
        with anyio.CancelScope(shield=True):
            await anyio.wait_all_tasks_blocked()
        answer.set()
    assert (len(asked), len(bodies)) == ((1, 4) if first == "goes on" else (2, 3))


async def test_a_look_up_does_not_wait_for_the_programs_threads(start_server, http):
    url = f"http://localhost:{start_server(always(OK)).port}/"
    limiter = anyio.to_thread.current_default_thread_limiter()
    borrowers = range(int(limiter.available_tokens))
    for borrower in borrowers:
        limiter.acquire_on_behalf_of_nowait(f"tool {borrower}")
    try:
        assert (await fetch(http, url))[1] == b"ok"
    finally:
        for borrower in borrowers:
            limiter.release_on_behalf_of(f"tool {borrower}")


@pytest.mark.parametrize(
    ("url", "sent_to"),
    [
        ("HTTP://Example.TEST", "http://example.test/"),
        ("https://example.test:443?a=b c", "https://example.test/?a=b%20c"),
        ("https://straße.test:8443/@cf/x", "https://xn--strae-oqa.test:8443/@cf/x"),
        ("http://[::1]:80/v1", "http://[::1]/v1"),
    ],
)
def test_urls_are_read_as_httpx_reads_them(url, sent_to):
    assert str(parse_url(url)) == sent_to
    assert parse_url(url).origin.host == httpx.URL(url).raw_host.decode()


async def test_a_handshake_that_hangs_times_out(route, start_server, client_tls, put_proxy_before):
    server = start_server(lambda peer: peer.wait_for_close())
    put_proxy_before(server)
    async with contextlib.AsyncExitStack() as stack:
        library = {"httpx": httpx, "httpx2": httpx2}.get(route)
        client = library and await stack.enter_async_context(library.AsyncClient(verify=client_tls, timeout=None))
        http = Http(client, ssl_context=client_tls, connect_timeout=0.1)
        error = await refusal(http, server.url.replace("http", "https"))
    assert (error.kind, error.retryable) == ("timeout", True)
    await server.has_open(0)


async def test_a_connect_that_hangs_times_out(monkeypatch):
    monkeypatch.setattr(_dial, "_connect", lambda *_: anyio.sleep_forever())
    error = await refusal(Http(connect_timeout=0.01), "http://127.0.0.1:1/")
    assert (str(error), error.kind) == ("could not connect to 127.0.0.1:1: no answer in 0.01 seconds", "timeout")


@pytest.mark.parametrize("route", ["direct", "socks"])
@pytest.mark.parametrize("serve", ["plain"], indirect=True)
async def test_the_connect_timeout_does_not_limit_the_reply(routed, monkeypatch):
    def script(peer):
        peer.request()
        threading.Event().wait(0.6)
        peer.send(OK)

    server, http = routed(script)
    monkeypatch.setattr(http, "_connect_timeout", 0.5)
    assert (await fetch(http, server.url))[1] == b"ok"


async def test_tcp_keep_alive_is_on(start_server, http):
    async with contextlib.aclosing(await http.post(start_server(always(OK)).url, {}, b"")) as reply:
        assert reply._connection._socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


async def test_an_ssl_context_that_an_http2_client_shares(start_server, authority):
    server_side, shared = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert("127.0.0.1").configure_cert(server_side)
    authority.configure_trust(shared)
    server_side.set_alpn_protocols(["h2", "http/1.1"])
    server = start_server(lambda peer: once(sized(peer.socket.selected_alpn_protocol().encode()))(peer), server_side)
    http = Http(ssl_context=shared, reuse=False)
    for _ in range(2):
        shared.set_alpn_protocols(["http/1.1", "h2"])  # as httpx does for each connection
        assert (await fetch(http, server.url))[1] == b"http/1.1"


@pytest.mark.parametrize("route", ["direct", "tls-proxy"])
async def test_a_server_that_asks_for_our_certificate_after_the_request(start_server, put_proxy_before, authority):
    server_side, ours = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for context in (server_side, ours):
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.configure_trust(context)
        context.verify_mode, context.post_handshake_auth = ssl.CERT_REQUIRED, True

    def script(peer):
        peer.request()
        peer.socket.verify_client_post_handshake()
        peer.send(OK[:1])
        peer.socket.settimeout(0.01)
        for _ in range(1000):
            with contextlib.suppress(TimeoutError):
                peer.socket.recv(1)
            with contextlib.suppress(ValueError):  # while that handshake is under way
                if peer.socket.getpeercert():
                    return peer.send(OK[1:])
        return None

    server = start_server(script, server_side)
    put_proxy_before(server)
    assert (await fetch(Http(ssl_context=ours, reuse=False), server.url))[1] == b"ok"


@pytest.mark.skipif(sys.platform != "linux", reason="the test replaces Linux's store")
async def test_the_systems_authorities_are_trusted_and_read_once(start_server, server_tls, authority, monkeypatch):
    url, reads = start_server(always(OK), server_tls).url, []

    def load_the_systems_store(context):
        reads.append(context)
        authority.configure_trust(context)

    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(_tls, "_contexts", {})
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: ssl.DefaultVerifyPaths("exists", *[None] * 5))
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", load_the_systems_store)
    for _ in range(2):
        assert (await fetch(Http(reuse=False), url))[1] == b"ok"
    assert len(reads) == 1
    context = await _tls.default_ssl_context()
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)


async def test_a_changed_ssl_cert_file_counts(start_server, server_tls, authority, monkeypatch):
    url = start_server(always(OK), server_tls).url
    with authority.cert_pem.tempfile() as ours, trustme.CA().cert_pem.tempfile() as another:
        monkeypatch.setenv("SSL_CERT_FILE", ours)
        assert (await fetch(Http(reuse=False), url))[1] == b"ok"
        monkeypatch.setenv("SSL_CERT_FILE", another)
        assert "bad TLS certificate" in str(await refusal(Http(reuse=False), url))


ONE_DESCRIPTOR = """
import os, resource, sys, anyio
from anyio_events.http import Http

async def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    while (last := os.dup(0)) < 63:
        pass
    os.close(last)
    reply, sizes = await Http().post(sys.argv[1], {}, b""), []
    await reply.read_into(lambda data: sizes.append(len(data)) or bool(data))
    await reply.aclose()
    print(sum(sizes), "httpx" in sys.modules, "asyncio" in sys.modules)

anyio.run(main, backend=sys.argv[2])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs setrlimit()")
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_reply_needs_one_descriptor_and_no_spare_imports(start_server, backend):
    command = [sys.executable, "-c", ONE_DESCRIPTOR, start_server(always(sized(bytes(1_000_000)))).url, backend]
    printed = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)
    assert printed.split() == ["1000000", "False", str(backend == "asyncio")]


async def test_the_watcher_that_windows_uses(serve, http, monkeypatch):
    monkeypatch.setattr(asyncio, "ProactorEventLoop", object, raising=False)
    server = serve(always(CHUNKED + chunk(bytes(300_000)) + LAST_CHUNK))
    for _ in range(2):
        assert (await fetch(http, server.url))[1] == bytes(300_000)
    assert server.accepted == 1


@pytest.mark.parametrize("library", [httpx, httpx2])
class TestMockTransport:
    URL = "http://127.0.0.1/"

    @contextlib.asynccontextmanager
    async def mocked(self, library, handler):
        async with library.AsyncClient(transport=library.MockTransport(handler), headers={"x-own": "1"}) as client:
            async with contextlib.aclosing(Http(client)) as http:
                yield http
            assert not client.is_closed

    async def test_the_client_keeps_its_headers_and_only_its_connect_timeout(self, library):
        def handler(request):
            assert request.extensions["timeout"] == {"connect": 5, "read": None, "write": None, "pool": None}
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
