"""The table of vendors. Their addresses are reached only through a mock transport."""

import json
import subprocess
import sys
from importlib import import_module

import pytest

from anyio_events import FileContent, UserMessage, get_model
from anyio_events_providers import WIRES, load_vendors
from anyio_events_providers._shared.quirks import read_quirks

from .support import exchange

pytestmark = pytest.mark.anyio

DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
CHAT = "/chat/completions"
HOSTED = {
    "anthropic": ("https://api.anthropic.com/v1/messages", "ANTHROPIC_API_KEY"),
    "openai": ("https://api.openai.com/v1/responses", "OPENAI_API_KEY"),
    "google": (
        "https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse",
        "GEMINI_API_KEY",
    ),
    "deepseek": ("https://api.deepseek.com" + CHAT, "DEEPSEEK_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1" + CHAT, "GROQ_API_KEY"),
    "xai": ("https://api.x.ai/v1/responses", "XAI_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1" + CHAT, "OPENROUTER_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1" + CHAT, "MISTRAL_API_KEY"),
    "cerebras": ("https://api.cerebras.ai/v1" + CHAT, "CEREBRAS_API_KEY"),
    "zai": ("https://api.z.ai/api/paas/v4" + CHAT, "ZAI_API_KEY"),
    "together": ("https://api.together.ai/v1" + CHAT, "TOGETHER_API_KEY"),
    "fireworks": ("https://api.fireworks.ai/inference/v1" + CHAT, "FIREWORKS_API_KEY"),
    "huggingface": ("https://router.huggingface.co/v1" + CHAT, "HF_TOKEN"),
}
CLOUDS = {"azure", "google-vertex", "amazon-bedrock", "anthropic-vertex", "anthropic-foundry"}
LOCAL = {"ollama": 11434, "llamacpp": 8080, "vllm": 8000, "lmstudio": 1234}
VENDORS = load_vendors()


@pytest.fixture
def only_others_keys(monkeypatch, name):
    for vendor in VENDORS.values():
        for variable in vendor.key_variables:
            monkeypatch.setenv(variable, "not-yours")
    for variable in VENDORS[name].key_variables:
        monkeypatch.delenv(variable)


def test_all_are_there_and_share_no_key_variable():
    assert VENDORS.keys() == {*HOSTED, *LOCAL, *CLOUDS}
    variables = [variable for vendor in VENDORS.values() for variable in vendor.key_variables]
    assert len(variables) == len(set(variables))


@pytest.mark.parametrize("name", HOSTED)
async def test_a_hosted_vendor_needs_its_own_key_and_sends_it_to_its_own_address(name, only_others_keys, monkeypatch):
    url, variable = HOSTED[name]
    events, sent = await exchange(f"{name}/m", api_key=None)
    assert (sent, events[-1].error.failure.kind) == (None, "auth")
    assert variable in events[-1].error.error_message

    monkeypatch.setenv(variable, "yours")
    _, sent = await exchange(f"{name}/m", api_key=None)
    assert sent.url == url
    header = {"anthropic": "x-api-key", "google": "x-goog-api-key"}.get(name, "authorization")
    assert sent.headers[header] == ("Bearer yours" if header == "authorization" else "yours")


@pytest.mark.parametrize("name", LOCAL)
async def test_a_local_server_needs_no_key_and_gets_nobody_elses(name, only_others_keys):
    _, sent = await exchange(f"{name}/m", api_key=None)
    assert sent.url == f"http://localhost:{LOCAL[name]}/v1{CHAT}"
    assert "authorization" not in sent.headers


@pytest.mark.parametrize(
    ("endpoint", "url"),
    [
        ("https://r.example", "https://r.example/openai/v1/responses"),
        ("https://r.example/openai/\n", "https://r.example/openai/v1/responses"),
        ("https://r.example/openai/v1/", "https://r.example/openai/v1/responses"),
        ("https://r.example/?api-version=preview", "https://r.example/openai/v1/responses?api-version=preview"),
        ("https://r.example/gateway", "https://r.example/gateway/responses"),
    ],
)
async def test_azure_takes_its_address_from_the_environment(endpoint, url, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", endpoint)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "key")
    _, sent = await exchange("azure/deployment", api_key=None)
    assert (sent.url, sent.headers["api-key"], sent.headers.get("authorization")) == (url, "key", None)


async def test_azure_prefers_the_models_address_and_sends_an_entra_token_as_a_bearer(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://other.example")
    _, sent = await exchange(get_model("azure/d", base_url="https://r.example"), api_key=lambda: "eyJhbGc.e30.c2ln")
    assert sent.url == "https://r.example/openai/v1/responses"
    assert (sent.headers["authorization"], sent.headers.get("api-key")) == ("Bearer eyJhbGc.e30.c2ln", None)


@pytest.mark.parametrize(
    ("vendor", "status", "body", "kind"),
    [
        ("cerebras", 400, b"", "context_overflow"),
        ("cerebras", 413, b"", "context_overflow"),
        ("cerebras", 400, b'{"message": "Unknown field"}', "invalid_request"),
        ("cerebras", 404, b"", "invalid_request"),
        ("groq", 400, b"", "invalid_request"),
        ("groq", 498, b"", "overloaded"),
        ("google", 499, b"", "server"),
        ("zai", 429, b'{"error": {"code": "1308", "message": "Not now"}}', "quota"),
        ("zai", 400, b'{"error": {"code": 1261, "message": "No"}}', "context_overflow"),
        ("zai", 400, b'{"error": {"code": "1301", "message": "No"}}', "content_filter"),
    ],
)
async def test_a_refusal_is_read_as_its_vendor_means_it(vendor, status, body, kind):
    events, _ = await exchange(f"{vendor}/m", body, status=status, headers={"x-request-id": "r"})
    failure, retryable = events[-1].error.failure, kind in ("overloaded", "server")
    assert (failure.kind, failure.status, failure.retryable, failure.request_id) == (kind, status, retryable, "r")


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("azure/d", "AZURE_OPENAI_ENDPOINT"),
        ("anthropic-foundry/d", "ANTHROPIC_FOUNDRY_RESOURCE"),
        ("anthropic-vertex/claude-opus-5", "ANTHROPIC_VERTEX_PROJECT_ID"),
        ("google-vertex/claude-opus-5", "anthropic-vertex/claude-opus-5"),
    ],
)
async def test_a_cloud_that_cannot_be_found_names_the_fix(name, advice):
    events, sent = await exchange(name)
    assert sent is None
    assert advice in events[-1].error.error_message


def test_a_foundry_resource_cannot_name_another_host(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_RESOURCE", "other.example/")
    with pytest.raises(ValueError, match="ANTHROPIC_FOUNDRY_BASE_URL"):
        get_model("anthropic-foundry/d")


async def test_foundry_sends_an_entra_token_as_a_bearer():
    _, sent = await exchange(get_model("anthropic-foundry/d", base_url="https://r.example"), api_key="eyJh.e30.c2ln")
    assert sent.headers["authorization"] == "Bearer eyJh.e30.c2ln"
    assert not {"api-key", "x-api-key"} & sent.headers.keys()


async def test_claude_on_vertex_has_its_id_in_the_path_and_the_version_in_the_body(monkeypatch):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    _, sent = await exchange("anthropic-vertex/claude-haiku-4-5@20251001")
    model = "publishers/anthropic/models/claude-haiku-4-5@20251001"
    assert sent.url == f"https://aiplatform.googleapis.com/v1/projects/p/locations/global/{model}:streamRawPredict"
    body = json.loads(sent.content)
    assert (body["anthropic_version"], body["max_tokens"], "model" in body) == ("vertex-2023-10-16", 64000, False)


@pytest.mark.parametrize(
    ("name", "mime_type", "size", "why"),
    [
        ("anthropic/unlisted", "application/pdf", 25 << 20, "too large"),
        ("anthropic/claude-opus-5", "audio/wav", 1, "doesn't take audio/wav"),
        ("amazon-bedrock/us.meta.llama3-3-70b-instruct-v1:0", "application/pdf", 5 << 20, "too large"),
        ("amazon-bedrock/us.anthropic.claude-opus-5", "application/msword", 5 << 20, "too large"),
        ("amazon-bedrock/us.anthropic.claude-opus-5", "application/pdf", 5 << 20, None),
        ("amazon-bedrock/us.anthropic.claude-opus-5", "video/mp4", 1, "doesn't take video/mp4"),
        ("amazon-bedrock/us.amazon.nova-pro-v1:0", "video/mp4", 1, None),
        ("amazon-bedrock/us.amazon.nova-pro-v1:0", DOCX, 5 << 20, None),
        ("anthropic/claude-opus-5", "image/png", 4 << 20, None),
        ("anthropic-vertex/claude-opus-5", "image/png", 4 << 20, "the limit is 3,932,160"),
        ("deepseek/unlisted", "application/pdf", 1, "doesn't take application/pdf"),
        ("openai/gpt-5.5", "audio/wav", 1, "doesn't take audio/wav"),
    ],
)
async def test_a_file_that_the_model_does_not_take_is_refused_before_it_is_sent(name, mime_type, size, why):
    prompt = UserMessage(FileContent(b"\0" * size, mime_type))
    events, sent = await exchange(get_model(name, base_url="http://127.0.0.1:1"), b"", [prompt])
    assert (sent is None) == (why is not None)
    assert why is None or why in events[-1].error.error_message


@pytest.mark.parametrize(("name", "host"), [("amazon-bedrock", ".amazonaws.com"), ("google-vertex", ".googleapis.com")])
async def test_a_cloud_finds_its_own_address(name, host, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    _, sent = await exchange(f"{name}/m")
    assert sent.url.host.endswith(host)


@pytest.mark.parametrize("name", [name for name, vendor in VENDORS.items() if vendor.quirks])
def test_a_vendors_quirks_are_spelt_as_its_wires_read_them(name):
    shapes = [import_module(f"anyio_events_providers.{wire}._quirks").Quirks for wire in WIRES.values()]
    read = [read_quirks(get_model(f"{name}/m"), shape) for shape in shapes]
    assert all(any(hasattr(quirks, quirk) for quirks in read) for quirk in VENDORS[name].quirks)


def test_loading_the_table_imports_no_wire():
    code = "import sys, anyio_events_providers as p; p.load_vendors(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "anyio_events_providers._vendors" in modules
    assert not {f"anyio_events_providers.{package}" for package in WIRES.values()} & set(modules)
