"""The same environment gives the same address and identifying headers here and in each vendor's own SDK.

Both sides send through a mock, so nothing leaves the machine.
"""

import datetime
import logging
import os
import re

import google.auth
import google.auth.credentials
import httpx
import httpx2
import pytest

from anyio_events import Client, get_model
from anyio_events.harness import AgentHarness, Session
from anyio_events.testing import encode_reply
from anyio_events_providers.google import _vertex

from .support import exchange

pytestmark = pytest.mark.anyio

HI = [{"role": "user", "content": "Hi"}]
GATEWAY = "https://gateway.example/team"
CUSTOM = "X-Team: a:b \r\nnot a header\n X-Gateway-Key:secret"
KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
IDENTIFYING = re.compile(r"openai-(organization|project)|http-referer|x-(openrouter-.*|team|gateway-key)")


class Sent(BaseException):
    """Carries the request out of an SDK, past its retries."""


def stop(request, **_):
    raise Sent(request)


def mock(library=httpx):
    return library.Client(transport=library.MockTransport(stop))


def chat(module, name, library=httpx, **arguments):
    def send():
        client = getattr(pytest.importorskip(module), name)(http_client=mock(library), **arguments)
        client.chat.completions.create(model="m", messages=HI)

    return send


def claude(name):
    def send():
        client = getattr(pytest.importorskip("anthropic"), name)(http_client=mock(httpx2))
        client.messages.create(model="m", messages=HI, max_tokens=1, stream=True)

    return send


def responses(name, **arguments):
    def send():
        client = getattr(pytest.importorskip("openai"), name)(http_client=mock(httpx2), **arguments)
        client.responses.create(model="m", input="Hi")

    return send


def gemini(**arguments):
    def send():
        client = pytest.importorskip("google.genai").Client(http_options={"httpx_client": mock(httpx2)}, **arguments)
        next(client.models.generate_content_stream(model="m", contents="Hi"))

    return send


def bedrock():
    client = pytest.importorskip("botocore.session").Session().create_client("bedrock-runtime")
    client.meta.events.register("before-send", stop)
    client.converse_stream(modelId="m", messages=[])


def mistral():
    pytest.importorskip("mistralai.client").Mistral(client=mock(httpx2)).chat.complete(model="m", messages=HI)


def openrouter():
    pytest.importorskip("openrouter").OpenRouter(client=mock()).chat.send(model="m", messages=HI)


def ollama():
    pytest.importorskip("ollama").Client(transport=httpx.MockTransport(stop)).chat(model="m", messages=HI)


def huggingface():
    hub = pytest.importorskip("huggingface_hub")
    # It also asks the Hub about other things, and does without an answer.
    transport = httpx2.MockTransport(lambda sent: stop(sent) if sent.method == "POST" else httpx2.Response(404))
    hub.set_client_factory(lambda: httpx2.Client(transport=transport))
    hub.InferenceClient().chat_completion(HI, model="m")


SDKS = {
    "anthropic": claude("Anthropic"),
    "anthropic-vertex": claude("AnthropicVertex"),
    "anthropic-foundry": claude("AnthropicFoundry"),
    "openai": responses("OpenAI"),
    "azure": responses("AzureOpenAI", api_version="any"),
    "google": gemini(vertexai=False),
    "google-vertex": gemini(vertexai=True),
    "amazon-bedrock": bedrock,
    "groq": chat("groq", "Groq"),
    "cerebras": chat("cerebras.cloud.sdk", "Cerebras", httpx2, warm_tcp_connection=False),
    "together": chat("together", "Together"),
    "fireworks": chat("fireworks", "Fireworks"),
    "zai": chat("zai", "ZaiClient"),
    "mistral": mistral,
    "openrouter": openrouter,
    "ollama": ollama,
    "huggingface": huggingface,
}
# Where the SDK speaks another version of the API than we do: its end of the address, and ours.
OTHER_API = {"azure": ("/responses?api-version=any", "/v1/responses"), "ollama": ("/api/chat", "/v1/chat/completions")}

AWS = {"AWS_BEARER_TOKEN_BEDROCK": "k", "AWS_DEFAULT_REGION": "us-east-1"}
OPENAI = {"OPENAI_ORG_ID": "org", "OPENAI_PROJECT_ID": "project", "OPENAI_CUSTOM_HEADERS": CUSTOM}
AZURE = {"AZURE_OPENAI_ENDPOINT": "https://r.example/", "AZURE_OPENAI_API_KEY": "k"}
BETA = {"GOOGLE_GENAI_API_VERSION": "beta"}
CLAUDE_PROJECT = {"ANTHROPIC_VERTEX_PROJECT_ID": "p", "GOOGLE_CLOUD_PROJECT": "other"}
FOUNDRY = {"ANTHROPIC_FOUNDRY_API_KEY": "k", "ANTHROPIC_CUSTOM_HEADERS": CUSTOM}
CASES = [
    ("anthropic", {"ANTHROPIC_API_KEY": "k"}),
    ("anthropic", {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_AUTH_TOKEN": "t", "ANTHROPIC_BASE_URL": GATEWAY + "/"}),
    ("anthropic", {"ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": "t", "ANTHROPIC_CUSTOM_HEADERS": CUSTOM}),
    *(("anthropic-vertex", {**CLAUDE_PROJECT, "CLOUD_ML_REGION": region}) for region in ("global", "eu", "us-east5")),
    ("anthropic-vertex", {"CLOUD_ML_REGION": "us", "ANTHROPIC_VERTEX_BASE_URL": GATEWAY, **CLAUDE_PROJECT, **FOUNDRY}),
    ("anthropic-foundry", {**FOUNDRY, "ANTHROPIC_FOUNDRY_RESOURCE": "r", "ANTHROPIC_BASE_URL": GATEWAY}),
    ("anthropic-foundry", {**FOUNDRY, "ANTHROPIC_FOUNDRY_BASE_URL": GATEWAY, "ANTHROPIC_API_KEY": "other"}),
    ("openai", {"OPENAI_API_KEY": "k"}),
    ("openai", {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": GATEWAY, **OPENAI}),
    ("openai", {"OPENAI_API_KEY": "k", "OPENAI_CUSTOM_HEADERS": "Authorization: Bearer own"}),
    ("azure", {**AZURE, **OPENAI}),
    ("azure", {**AZURE, "AZURE_OPENAI_AD_TOKEN": "t"}),
    ("azure", {**AZURE, "OPENAI_CUSTOM_HEADERS": "Authorization: Bearer own"}),
    ("anthropic-foundry", {**FOUNDRY, "ANTHROPIC_FOUNDRY_RESOURCE": "r", "ANTHROPIC_CUSTOM_HEADERS": "X-Api-Key: own"}),
    ("anthropic", {"ANTHROPIC_AUTH_TOKEN": "t", "ANTHROPIC_CUSTOM_HEADERS": "api-key: gateway"}),
    ("google", {"GEMINI_API_KEY": "k", "GOOGLE_API_KEY": "first", **BETA}),
    ("google", {"GEMINI_API_KEY": "k", "GOOGLE_GEMINI_BASE_URL": GATEWAY, "GOOGLE_GENAI_API_VERSION": "v1alpha"}),
    ("google-vertex", {}),
    ("google-vertex", {"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "eu", "GOOGLE_API_KEY": "other"}),
    ("google-vertex", {"GOOGLE_GENAI_USE_VERTEXAI": "True", "GOOGLE_API_KEY": "k", "GOOGLE_GENAI_API_VERSION": "v1"}),
    ("google-vertex", {"GOOGLE_VERTEX_BASE_URL": GATEWAY, "GOOGLE_API_KEY": "k"}),
    ("amazon-bedrock", AWS),
    ("amazon-bedrock", {**AWS, "AWS_ENDPOINT_URL": GATEWAY}),
    (
        "amazon-bedrock",
        {**AWS, "AWS_ENDPOINT_URL": "https://other.example", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": GATEWAY},
    ),
    ("amazon-bedrock", {**AWS, "AWS_ENDPOINT_URL": GATEWAY, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}),
    ("amazon-bedrock", {**AWS, "AWS_USE_FIPS_ENDPOINT": "true"}),
    *(
        ("amazon-bedrock", {**AWS, "AWS_DEFAULT_REGION": region, "AWS_USE_DUALSTACK_ENDPOINT": dual})
        for region, dual in [("us-east-1", "true"), ("cn-north-1", "true"), ("eusc-de-east-1", "false")]
    ),
    *(("amazon-bedrock", {"AWS_BEARER_TOKEN_BEDROCK": "k", "AWS_PROFILE": name}) for name in ("all", "one", "fips")),
    *((name, {f"{name.upper()}_API_KEY": "k"}) for name in ("groq", "cerebras", "fireworks", "zai", "mistral")),
    *(
        (name.lower(), {f"{name}_API_KEY": "k", f"{name}_BASE_URL": GATEWAY, f"{name}_CUSTOM_HEADERS": CUSTOM})
        for name in ("GROQ", "CEREBRAS", "TOGETHER", "FIREWORKS", "ZAI")
    ),
    (
        "openrouter",
        {
            f"OPENROUTER_{name}": name
            for name in ("API_KEY", "HTTP_REFERER", "X_OPEN_ROUTER_TITLE", "X_OPEN_ROUTER_CATEGORIES")
        },
    ),
    *(
        ("ollama", {"OLLAMA_HOST": host, "OLLAMA_API_KEY": "k"})
        for host in [
            "box",
            "box:",
            ":5",
            "box:5/path/",
            "box/path",
            "[::1]",
            "[::1]:5",
            "http://box",
            "http://:5",
            "https://box:5",
        ]
    ),
    ("huggingface", {"HF_TOKEN": "hf_k", "HUGGING_FACE_HUB_TOKEN": "hf_old"}),
    ("huggingface", {"HUGGING_FACE_HUB_TOKEN": "hf_old"}),
]
AWS_CONFIG = f"""
[profile all]
region = eu-west-1
endpoint_url = {GATEWAY}
[profile one]
region = eu-west-1
endpoint_url = https://other.example
services = mine
[services mine]
bedrock_runtime =
  endpoint_url = {GATEWAY}
[profile fips]
region = us-west-2
use_fips_endpoint = true
"""


class GoogleCredentials(google.auth.credentials.Credentials):
    def refresh(self, request):
        self.token, self.expiry = "token", datetime.datetime(2999, 1, 1)


@pytest.fixture
def set_environment(monkeypatch, tmp_path, caplog):
    """Sets variables, in an environment that has nothing else which an SDK could find."""
    (tmp_path / "config").write_text(AWS_CONFIG)
    plain = {"HOME": str(tmp_path), "AWS_CONFIG_FILE": str(tmp_path / "config"), "AWS_EC2_METADATA_DISABLED": "true"}
    for name in os.environ.keys() - {"PYTEST_CURRENT_TEST", "SYSTEMROOT", "PATH"}:
        monkeypatch.delenv(name)
    monkeypatch.setattr(google.auth, "default", lambda **_: (GoogleCredentials(), "found"))
    caplog.set_level(logging.ERROR)
    _vertex._load.cache_clear()
    yield lambda variables: [monkeypatch.setenv(*each) for each in {**plain, **variables}.items()]
    _vertex._load.cache_clear()


def identity(vendor, request):
    headers = dict(httpx.Headers(list(request.headers.items())))
    if vendor == "anthropic" and "x-api-key" in headers:
        # Anthropic takes a key in either header. Its SDK has moved to this one, which compatible servers may not know.
        headers["authorization"] = f"Bearer {headers.pop('x-api-key')}"
    return {name: value for name, value in headers.items() if name in KEY_HEADERS or IDENTIFYING.fullmatch(name)}


@pytest.mark.parametrize(("vendor", "variables"), CASES, ids=[vendor for vendor, _ in CASES])
async def test_we_send_where_the_sdk_sends_and_say_who_we_are_as_it_does(vendor, variables, set_environment):
    set_environment(variables)
    with pytest.raises(Sent) as caught:
        SDKS[vendor]()
    [theirs] = caught.value.args
    events, ours = await exchange(f"{vendor}/m", api_key=None)
    assert ours is not None, events[-1].error.error_message
    assert str(ours.url) == str(theirs.url).replace(*OTHER_API.get(vendor, ("", "")))
    assert identity(vendor, ours) == identity(vendor, theirs) != {}


@pytest.mark.parametrize(
    ("vendor", "variable", "value", "url"),
    [
        ("together", "TOGETHER_BASE_URL", f"{GATEWAY}/v1/", f"{GATEWAY}/v1/chat/completions"),
        ("groq", "GROQ_BASE_URL", f"{GATEWAY}?code=1", f"{GATEWAY}/openai/v1/chat/completions?code=1"),
        ("ollama", "OLLAMA_HOST", "box:5/v1", "http://box:5/v1/chat/completions"),
        ("amazon-bedrock", "ANTHROPIC_BEDROCK_BASE_URL", GATEWAY, f"{GATEWAY}/model/m/converse-stream"),
        ("google-vertex", "GOOGLE_VERTEX_BASE_URL", GATEWAY, f"{GATEWAY}/v1beta1/publishers/google/models/m:"),
    ],
)
async def test_an_address_is_obeyed_unless_the_caller_gives_another(vendor, variable, value, url, set_environment):
    set_environment({variable: value})
    assert str((await exchange(f"{vendor}/m"))[1].url).startswith(url)
    assert (await exchange(get_model(f"{vendor}/m", base_url="https://own.example")))[1].url.host == "own.example"


@pytest.mark.parametrize(
    ("vendor", "key", "address"),
    [
        ("openai", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"),
        ("google", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
        ("google-vertex", "GOOGLE_CLOUD_API_KEY", "GOOGLE_VERTEX_BASE_URL"),
        ("amazon-bedrock", "AWS_BEARER_TOKEN_BEDROCK", "AWS_ENDPOINT_URL"),
        ("groq", "GROQ_API_KEY", "GROQ_BASE_URL"),
        ("ollama", "OLLAMA_API_KEY", "OLLAMA_HOST"),
    ],
)
async def test_an_earlier_model_and_a_resumed_session_go_to_a_gateway_that_is_named_later(
    vendor, key, address, set_environment, tmp_path
):
    set_environment({key: "the-vendors", address: " ", "AWS_REGION": "us-east-1"})
    model, sent = get_model(f"{vendor}/m"), []

    def answer(request):
        sent.append((request.url.host == "gateway.example", "the-gateways" in "".join(request.headers.values())))
        return httpx.Response(200, content=b"".join(encode_reply(model.api, "Hello")))

    async with httpx.AsyncClient(transport=httpx.MockTransport(answer)) as http, Client(http_client=http) as client:
        async with Session.open(tmp_path / "chat.jsonl") as session:
            await AgentHarness(model, session=session, client=client).prompt("Hi")
        set_environment({key: "the-gateways\n", address: f" {GATEWAY}/ "})
        await client.complete(model, "Hi")
        async with Session.open(tmp_path / "chat.jsonl") as session:
            await AgentHarness(session=session, client=client).prompt("Hi again")
    assert sent == [(False, False), (True, True), (True, True)]


async def test_the_key_of_a_gateway_to_vertex_does_not_go_to_the_gemini_api(set_environment):
    set_environment({"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_VERTEX_BASE_URL": GATEWAY, "GOOGLE_API_KEY": "k"})
    events, sent = await exchange("google/m", api_key=None)
    assert sent is None and "google-vertex/" in events[-1].error.error_message
    assert (await exchange("google/m", api_key="own"))[1].url.host == "generativelanguage.googleapis.com"


async def test_the_gemini_apis_key_does_not_replace_vertexs_credentials(set_environment):
    set_environment({"GEMINI_API_KEY": "other"})
    _, sent = await exchange("google-vertex/m", api_key=None)
    assert identity("google-vertex", sent) == {"authorization": "Bearer token"}
