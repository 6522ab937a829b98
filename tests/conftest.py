import os
import signal
import ssl

import pytest
import trustme
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.register_profile("deep", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# A shell has its background jobs ignore SIGINT. Then neither loop installs its handler, here or in a child process.
signal.signal(signal.SIGINT, signal.default_int_handler)

_ASYNCIO = ("asyncio", {"use_uvloop": bool(os.environ.get("ANYIO_EVENTS_UVLOOP"))})


@pytest.fixture(params=[pytest.param(_ASYNCIO, id="asyncio"), pytest.param(("trio", {}), id="trio")])
def anyio_backend(request):
    return request.param


_AMBIENT_ENDINGS = ("_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "_CUSTOM_HEADERS", "_HUB_TOKEN", "_PROXY", "HF_TOKEN")
_AMBIENT_BEGINNINGS = (
    "ANTHROPIC_",
    "AWS_",
    "AZURE_",
    "CLOUD_ML_",
    "GCLOUD_",
    "GOOGLE_",
    "OLLAMA_",
    "OPENAI_",
    "OPENROUTER_",
)


@pytest.fixture(autouse=True)
def _no_ambient_credentials_or_proxies(monkeypatch):
    """No test may find a real key, address, cloud profile or proxy of the person who runs it."""
    for name in list(os.environ):
        if name.upper().endswith(_AMBIENT_ENDINGS) or name.upper().startswith(_AMBIENT_BEGINNINGS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def server_tls(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "localhost").configure_cert(context)
    return context


@pytest.fixture(scope="session")
def client_tls(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    return context
