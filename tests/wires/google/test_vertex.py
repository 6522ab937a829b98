"""Vertex AI's addresses and credentials. google-auth's search and HTTP are both mocked."""

import datetime
import sys
import threading

import anyio
import google.auth
import google.auth.credentials
import pytest
from google.auth.exceptions import DefaultCredentialsError, RefreshError

from anyio_events import get_model
from anyio_events.provider import Outgoing
from anyio_events_providers.google import _vertex, authorize_vertex
from tests.wires.support import exchange

from .support import STOP, sse

pytestmark = pytest.mark.anyio

PUBLISHED = "publishers/google/models/g:streamGenerateContent?alt=sse"


class Credentials(google.auth.credentials.Credentials):
    def __init__(self):
        super().__init__()
        self.project = "found"
        self.threads = []
        self.before_refresh = lambda: None

    def refresh(self, request):
        self.before_refresh()
        self.threads.append(threading.current_thread())
        self.token = f"token-{len(self.threads)}"
        self.expiry = datetime.datetime(2999, 1, 1)


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    made = Credentials()

    def default(scopes):
        assert scopes == ["https://www.googleapis.com/auth/cloud-platform"]
        return made, made.project

    monkeypatch.setattr(google.auth, "default", default)
    for name in ("GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "GOOGLE_CLOUD_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    _vertex._load.cache_clear()
    yield made
    _vertex._load.cache_clear()


async def send(id="g", base_url=None):
    model = get_model(f"google-vertex/{id}", base_url=base_url)
    events, request = await exchange(model, sse(STOP), api_key=None)
    return events[-1].partial, request


def raiser(error):
    def fail(*args, **kwargs):
        raise error

    return fail


@pytest.mark.parametrize(
    ("location", "host"),
    [
        ("", "aiplatform.googleapis.com"),
        ("eu", "aiplatform.eu.rep.googleapis.com"),
        ("us-central1", "us-central1-aiplatform.googleapis.com"),
    ],
)
async def test_the_location_picks_the_host(monkeypatch, location, host):
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", location)
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "mine")
    _, sent = await send()
    assert sent.url == f"https://{host}/v1beta1/projects/mine/locations/{location or 'global'}/{PUBLISHED}"
    assert (sent.headers["authorization"], "x-goog-api-key" in sent.headers) == ("Bearer token-1", False)


async def test_a_base_url_gives_the_location_and_the_version():
    base = "https://europe-west4-aiplatform.googleapis.com/v1"
    _, sent = await send(base_url=base)
    assert sent.url == f"{base}/projects/found/locations/europe-west4/{PUBLISHED}"


async def test_a_tuned_model_goes_by_its_whole_name():
    name = "projects/p/locations/us-east1/endpoints/1"
    _, sent = await send(name)
    assert sent.url == f"https://us-east1-aiplatform.googleapis.com/v1beta1/{name}:streamGenerateContent?alt=sse"


async def test_an_api_key_needs_no_project_and_no_google_auth(monkeypatch, credentials):
    monkeypatch.setenv("GOOGLE_CLOUD_API_KEY", "the-key")
    _, sent = await send()
    assert sent.url == f"https://aiplatform.googleapis.com/v1beta1/{PUBLISHED}"
    assert (sent.headers["x-goog-api-key"], credentials.threads) == ("the-key", [])


@pytest.mark.parametrize(("key", "headers"), [("ya29.own", {}), (None, {"authorization": "Bearer ya29.own"})])
async def test_the_callers_own_token_is_a_bearer_token(monkeypatch, credentials, key, headers):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "mine")
    sent = await authorize_vertex(Outgoing(None, "/v1beta/models/g:streamGenerateContent", headers, b"", key))
    assert (sent.headers, sent.key, credentials.threads) == ({"authorization": "Bearer ya29.own"}, None, [])


async def test_a_token_is_fetched_once_off_the_loop_and_again_when_it_expires(credentials):
    async with anyio.create_task_group() as group:
        for _ in range(5):
            group.start_soon(send)
    assert len(credentials.threads) == 1
    assert credentials.threads[0] is not threading.current_thread()
    credentials.expiry = datetime.datetime(2000, 1, 1)
    assert (await send())[1].headers["authorization"] == "Bearer token-2"


async def test_a_cancel_does_not_wait_for_a_refresh(credentials):
    started, release = threading.Event(), threading.Event()
    credentials.before_refresh = lambda: (started.set(), release.wait(30))
    async with anyio.create_task_group() as group:
        group.start_soon(send)
        await anyio.to_thread.run_sync(started.wait, 30)
        group.cancel_scope.cancel()
    assert credentials.threads == []
    release.set()
    assert (await send())[0].stop_reason == "stop"


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda patch, _: patch.setattr(google.auth, "default", raiser(DefaultCredentialsError())), "gcloud auth"),
        (lambda patch, _: patch.setitem(sys.modules, "google.auth.transport.requests", None), "anyio-events[vertex]"),
        (lambda _, found: setattr(found, "before_refresh", raiser(RefreshError("revoked"))), "revoked"),
        (lambda _, found: setattr(found, "project", None), "GOOGLE_CLOUD_PROJECT"),
        (lambda patch, _: patch.setenv("GOOGLE_CLOUD_LOCATION", "example.invalid/"), "GOOGLE_CLOUD_LOCATION"),
    ],
)
async def test_what_is_missing_is_an_auth_failure_that_names_the_fix(monkeypatch, credentials, spoil, advice):
    spoil(monkeypatch, credentials)
    message, sent = await send()
    assert (message.failure.kind, sent) == ("auth", None)
    assert advice in message.error_message
