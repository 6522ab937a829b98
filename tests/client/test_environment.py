"""A vendor's variables, and the wires' two ways round servers that differ: asking again, and one whole document."""

import json
import logging
import pickle
import time

import attrs
import pytest

from anyio_events import Client, Context, Model, Tool, complete, get_model, stream
from anyio_events.client import _refusals
from anyio_events.provider import HttpModel, Vendor, Wire, WireRequest, get_wire
from anyio_events.testing import LoopbackServer, ServerResponse
from tests.wires.support import decode, plain_model, request_body

pytestmark = pytest.mark.anyio

ACME = Vendor(
    "acme",
    "anthropic-messages",
    key_variables=("ACME_API_KEY",),
    key_required=True,
    base_url_variables=("ACME_URL",),
    token_variables=("ACME_TOKEN",),
    header_variables={"Acme-Team": "ACME_TEAM"},
    custom_headers_variable="ACME_HEADERS",
)


async def test_the_address_is_read_with_the_key_when_the_request_is_made(monkeypatch):
    async with LoopbackServer("vendor", repeat=True) as vendor, LoopbackServer("gateway", repeat=True) as gateway:
        acme = attrs.evolve(ACME, base_url=vendor.url)
        earlier = acme.complete(HttpModel("m", vendor=acme))
        chosen = HttpModel("m", vendor=acme, base_url=vendor.url)
        monkeypatch.setenv("ACME_API_KEY", "key")
        monkeypatch.setenv("ACME_URL", gateway.url + "\r\n")
        assert [(await complete(model, "Hi")).text for model in (earlier, chosen)] == ["gateway", "vendor"]
        later = acme.complete(earlier)
        unentered = stream(later, "Hi")
        monkeypatch.setenv("ACME_URL", " ")
        async with unentered:
            assert (later.base_url, (await unentered.result()).text) == (gateway.url, "vendor")


async def test_a_retry_takes_its_address_key_and_headers_from_one_environment(monkeypatch):
    def leave_the_gateway(request):
        for name in ("ACME_URL", "ACME_HEADERS"):
            monkeypatch.delenv(name)
        monkeypatch.setenv("ACME_API_KEY", "vendor's")
        return ServerResponse.error(503, retry_after=0)

    async with LoopbackServer("vendor") as vendor, LoopbackServer(leave_the_gateway, repeat=True) as gateway:
        model = HttpModel("m", vendor=attrs.evolve(ACME, base_url=vendor.url))

        async def ask(**settings):
            for name, value in {"URL": gateway.url, "API_KEY": "gateway's", "HEADERS": "X-Pass: gateway's"}.items():
                monkeypatch.setenv(f"ACME_{name}", value)
            return await complete(model, "Hi", **settings)

        for given in ({"api_key": "gateway's"}, {"api_keys": {"acme": "gateway's"}}, {"headers": {"x": "gateway's"}}):
            assert "ACME_URL changed" in (await ask(**given)).error_message
        assert (await ask()).text == "vendor"
    [request] = vendor.requests
    assert "gateway's" not in request.headers.values()


def test_a_default_address_is_a_plain_value_to_those_who_copy_it():
    groq = get_model("groq/m")
    assert pickle.loads(pickle.dumps(groq)) == groq
    assert ACME.complete(Model("m", "openai-completions", "acme", groq.base_url)).base_url == groq.base_url


def test_a_variable_that_is_no_address_is_named(monkeypatch):
    monkeypatch.setenv("ACME_URL", "gateway:8080")
    with pytest.raises(ValueError, match="ACME_URL must start with http"):
        Client().stream(HttpModel("m", vendor=ACME), "Hi")


@pytest.mark.parametrize(
    ("variables", "settings", "sent"),
    [
        ({"ACME_TOKEN": "t"}, {}, {"authorization": "Bearer t"}),
        ({"ACME_TOKEN": "t", "ACME_API_KEY": "k"}, {}, {"x-api-key": "k"}),
        ({"ACME_TOKEN": "t"}, {"api_key": "mine"}, {"x-api-key": "mine"}),
        ({"ACME_TOKEN": "t"}, {"api_keys": {"acme": "mine", "other": "theirs"}}, {"x-api-key": "mine"}),
        ({"ACME_API_KEY": "k"}, {"headers": {"Authorization": "mine"}}, {"authorization": "mine"}),
        ({"ACME_API_KEY": "k", "ACME_TEAM": "a\n"}, {}, {"x-api-key": "k", "acme-team": "a"}),
        ({"ACME_TEAM": "a"}, {"api_key": "k", "headers": {"acme-team": None}}, {"x-api-key": "k"}),
        (
            {"ACME_API_KEY": "k", "ACME_HEADERS": "Authorization: a:b\r\n\nAcme-Team : c"},
            {},
            {"x-api-key": "k", "authorization": "a:b", "acme-team": "c"},
        ),
    ],
)
async def test_headers_from_the_environment(monkeypatch, variables, settings, sent):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    async with LoopbackServer("fine") as server:
        await complete(HttpModel("m", vendor=ACME, base_url=server.url), "Hi", **settings)
    headers = server.requests[0].headers
    assert {name: headers[name] for name in ("authorization", "x-api-key", "acme-team") if name in headers} == sent


def with_optional_fields(url):
    def build(request):
        body = {"think": {"summary": "auto"}, "cache": True}
        return WireRequest("/chat/completions", body, optional={"think.summary": "must be verified", "cache": "cache"})

    return HttpModel("m", wire=attrs.evolve(get_wire("openai-completions"), build=build), base_url=url)


async def test_a_refused_field_is_left_out_and_that_is_no_retry(caplog):
    caplog.set_level(logging.INFO, "anyio_events")
    refusals = [ServerResponse.error(400, "You MUST be verified"), ServerResponse.error(422, "no cache here")]
    async with LoopbackServer(*refusals, "fine") as server:
        message = await complete(with_optional_fields(server.url), "Hi", max_retries=0)
    assert message.text == "fine"
    assert [list(request.json) for request in server.requests] == [["think", "cache"], ["cache"], []]
    assert "refused think.summary" in caplog.text


async def test_a_client_remembers_a_refusal_for_one_account_and_for_a_while(monkeypatch):
    def answer(request):
        if request.headers["authorization"] == "Bearer new" and "think" in request.json:
            return ServerResponse.error(400, "must be verified")
        return "fine"

    async def sent(**settings):
        server.requests.clear()
        assert (await client.complete(with_optional_fields(server.url), "Hi", **settings)).text == "fine"
        return ["think" in request.json for request in server.requests]

    async with LoopbackServer(answer, repeat=True) as server, Client() as client:
        assert [await sent(api_key="new") for _ in range(2)] == [[True, False], [False]]
        assert await sent(api_key="verified") == [True]
        assert await sent(api_key="new", headers={"openai-organization": "another"}) == [True, False]
        monkeypatch.setattr(_refusals, "monotonic", lambda: time.monotonic() + 3600)
        assert await sent(api_key="new") == [True, False]


async def test_a_refusal_is_not_remembered_if_leaving_the_field_out_did_not_help():
    async with LoopbackServer(ServerResponse.error(400, "must be verified"), repeat=True) as server, Client() as client:
        for _ in range(2):
            await client.complete(with_optional_fields(server.url), "Hi")
    assert ["think" in request.json for request in server.requests] == [True, False] * 2


@pytest.mark.parametrize(
    ("response", "extra_body", "requests"),
    [
        (ServerResponse.error(400, "must be verified"), None, 2),
        (ServerResponse.error(400, "must be verified"), {"think": {"summary": "long"}}, 1),
        (ServerResponse.error(400, "something else"), None, 1),
        (ServerResponse.error(401, "must be verified"), None, 1),
    ],
)
async def test_a_field_is_left_out_only_once_and_only_if_it_is_ours(response, extra_body, requests):
    async with LoopbackServer(response, repeat=True) as server:
        message = await complete(with_optional_fields(server.url), "Hi", extra_body=extra_body)
    assert (len(server.requests), message.failure.status) == (requests, response.status)


def read_whole(writer, request, body):
    if "answer" in (document := json.loads(body)):
        writer.text(0, document["answer"])
        writer.set_stop_reason("stop")


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        (b'\xef\xbb\xbf\r\n{"error": null,\n\n"answer": "whole"}', "whole"),
        (b'{"error": {"message": "Slow down", "code": 429}}', "rate_limit"),
        (b'{"status": "fine"}', "protocol"),
        (b'{"answer": "cu', "protocol"),
    ],
)
async def test_one_whole_document_in_place_of_a_stream(body, outcome):
    wire = Wire(
        "w", lambda request: WireRequest("/", {}), get_wire("openai-completions").decoder, read_whole=read_whole
    )
    for cuts in ((), range(len(body))):
        message = await decode(HttpModel("m", wire=wire, base_url="http://127.0.0.1:1"), body, cuts=cuts)
        assert (message.failure.kind if message.failure else message.text) == outcome


@pytest.mark.parametrize("status", [200, 429])
async def test_a_vendor_knows_its_own_error_codes(status):
    vendor = Vendor("acme", "openai-completions", classify=lambda error, body: "quota" if b"4711" in body else None)
    error = b'{"error": {"code": "4711", "message": "no"}}'
    async with LoopbackServer(ServerResponse(b"data: %b\n\n" % error if status == 200 else error, status)) as server:
        failure = (await complete(HttpModel("m", vendor=vendor, base_url=server.url), "Hi")).failure
    assert (failure.kind, failure.retryable, len(server.requests)) == ("quota", False, 1)


WITH_A_TOOL = Context("Hi", tools=[Tool("mine", "", {"type": "object"})])


async def test_extra_body_adds_to_lists():
    theirs = {"type": "function", "name": "theirs"}
    body = await request_body(plain_model("openai-responses"), WITH_A_TOOL, extra_body={"tools": [theirs]})
    assert [tool["name"] for tool in body["tools"]] == ["mine", "theirs"]


@pytest.mark.parametrize(
    ("api", "extra_body"),
    [
        ("openai-completions", {"tools": None}),
        ("anthropic-messages", {"messages": "Hello"}),
        ("bedrock-converse-stream", {"toolConfig": None}),
    ],
)
async def test_extra_body_never_replaces_a_list(api, extra_body):
    message = await decode(plain_model(api), b"", context=WITH_A_TOOL, extra_body=extra_body)
    assert f"would replace the request's {next(iter(extra_body))!r}" in message.error_message
