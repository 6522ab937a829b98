"""Regions, keys and signatures. botocore sees only files and variables that a test made."""

import datetime
import sys
import threading
from urllib.parse import quote

import anyio
import attrs
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import CredentialResolver, Credentials, EnvProvider, RefreshableCredentials
from botocore.session import Session

from anyio_events import ReplyError
from anyio_events.provider import Outgoing
from anyio_events_providers.bedrock import _authorize, authorize
from tests.wires.support import exchange

from .support import MODEL, reply, text

pytestmark = pytest.mark.anyio

ARN = "arn:aws:bedrock:ap-south-1:123456789012:application-inference-profile/abc"


@pytest.fixture(autouse=True)
def config(monkeypatch, tmp_path, _no_ambient_credentials_or_proxies):
    """The AWS config file. The chain of credentials is cut down to the environment, so it reaches no network."""
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setattr(
        "botocore.credentials.create_credential_resolver", lambda *_, **__: CredentialResolver([EnvProvider()])
    )
    yield tmp_path / "config"
    _authorize._session_for.cache_clear()


def outgoing(key=None, base_url=None, model="m", **headers):
    path = f"/model/{quote(model, safe='')}/converse-stream"
    return Outgoing(base_url, path, {"content-type": "application/json", **headers}, b"{}", key)


async def test_the_region_comes_from_the_arn_then_the_environment_then_the_profile(monkeypatch, config):
    config.write_text("[default]\nregion = eu-west-3\n")
    assert (await authorize(outgoing("key"))).base_url == "https://bedrock-runtime.eu-west-3.amazonaws.com"
    monkeypatch.setenv("AWS_DEFAULT_REGION", "cn-north-1")
    assert (await authorize(outgoing("key"))).base_url == "https://bedrock-runtime.cn-north-1.amazonaws.com.cn"
    monkeypatch.setenv("AWS_REGION", "us-gov-west-1")
    assert (await authorize(outgoing("key"))).base_url == "https://bedrock-runtime.us-gov-west-1.amazonaws.com"
    assert (await authorize(outgoing("key", model=ARN))).base_url == "https://bedrock-runtime.ap-south-1.amazonaws.com"


@pytest.mark.parametrize("region", ["", "example.com/", "US East"])
async def test_a_missing_or_malformed_region_names_the_variable(monkeypatch, region):
    monkeypatch.setenv("AWS_REGION", region)
    with pytest.raises(ReplyError, match="AWS_REGION"):
        await authorize(outgoing("key"))


@pytest.mark.parametrize("given", [{"key": "key"}, {"authorization": "Bearer key"}])
async def test_a_key_needs_no_botocore_and_with_a_base_url_no_region(monkeypatch, given):
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    request = outgoing(base_url="http://127.0.0.1:1", **given)
    assert await authorize(request) == request
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    assert (await authorize(outgoing(**given))).headers == request.headers


@pytest.mark.parametrize(("installed", "fix"), [(True, "AWS_PROFILE"), (False, "anyio-events[bedrock]")])
async def test_no_credentials_is_an_auth_failure_that_names_the_fixes(monkeypatch, installed, fix):
    if not installed:
        monkeypatch.setitem(sys.modules, "botocore.session", None)
    with pytest.raises(ReplyError, match="AWS_BEARER_TOKEN_BEDROCK") as caught:
        await authorize(outgoing())
    assert caught.value.failure.kind == "auth" and fix in str(caught.value)


@pytest.mark.parametrize("file", ["config", "credentials"])
async def test_a_profiles_gateway_is_obeyed_without_botocore(monkeypatch, config, file):
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    config.with_name(file).write_bytes(
        b"\xef\xbb\xbf[default]\r\n\r\n# ours\r\nendpoint_url = https://gw.example/a%20b\r\n"
    )
    assert (await authorize(outgoing("key"))).base_url == "https://gw.example/a%20b"


async def test_a_broken_settings_file_is_named_and_not_quoted(config):
    config.write_text("aws_secret_access_key = hunter2")
    with pytest.raises(ReplyError, match="config can't be read") as caught:
        await authorize(outgoing("key"))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("key", ["key", None])
async def test_a_missing_profile_is_an_auth_failure(monkeypatch, key):
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(ReplyError, match="absent") as caught:
        await authorize(outgoing(key))
    assert caught.value.failure.kind == "auth"


@pytest.mark.parametrize(
    ("base_url", "region"),
    [
        ("https://bedrock-runtime-fips.us-west-2.amazonaws.com", "us-west-2"),
        ("https://vpce-1.bedrock-runtime.eu-north-1.vpce.amazonaws.com", "eu-north-1"),
        ("http://127.0.0.1:1/gateway", "ap-south-1"),
    ],
)
async def test_the_request_as_sent_bears_the_signature_that_botocore_computes_for_it(monkeypatch, base_url, region):
    for name, value in [("ACCESS_KEY_ID", "AKID"), ("SECRET_ACCESS_KEY", "secret"), ("SESSION_TOKEN", "token")]:
        monkeypatch.setenv(f"AWS_{name}", value)
    model = attrs.evolve(MODEL, id=ARN, provider="amazon-bedrock", base_url=base_url)
    events, sent = await exchange(model, reply(text(0, "Hi")), "naïve", api_key=None)
    assert events[-1].partial.text == "Hi"
    assert sent.url.raw_path.endswith(f"/model/{quote(ARN, safe='')}/converse-stream".encode())

    credential, names, signature = (part.partition("=")[2] for part in sent.headers["authorization"].split(", "))
    assert credential.endswith(f"/{region}/bedrock/aws4_request")
    assert names == "content-type;host;x-amz-date;x-amz-security-token"
    received = AWSRequest("POST", str(sent.url), {name: sent.headers[name] for name in names.split(";")}, sent.content)
    received.context["timestamp"] = sent.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("AKID", "secret", "token"), "bedrock", region)
    canonical = signer.canonical_request(received)
    assert "arn%253Aaws" in canonical
    assert signer.signature(signer.string_to_sign(received, canonical), received) == signature


async def test_credentials_are_found_once_and_renewed_off_the_loop(monkeypatch):
    now = datetime.datetime.now(datetime.UTC)
    threads = []

    def renew():
        threads.append(threading.current_thread())
        expiry = now + datetime.timedelta(minutes=5 if len(threads) == 1 else 600)
        return {"access_key": f"KEY{len(threads)}", "secret_key": "s", "token": "t", "expiry_time": expiry.isoformat()}

    found = [RefreshableCredentials("OLD", "s", "t", now, renew, "test")]
    monkeypatch.setattr(EnvProvider, "load", lambda self: found.pop())
    signed = [(await authorize(outgoing(model=ARN))).headers["authorization"] for _ in range(3)]
    assert [each.partition("=")[2][:4] for each in signed] == ["KEY1", "KEY2", "KEY2"]
    assert threading.current_thread() not in threads


async def test_cancelling_does_not_wait_for_botocore(monkeypatch):
    release, left = threading.Event(), threading.Event()

    def stall(self):
        anyio.from_thread.run_sync(scope.cancel)
        release.wait()
        left.set()

    monkeypatch.setattr(Session, "get_credentials", stall)
    with anyio.CancelScope() as scope:
        await authorize(outgoing())
    assert scope.cancelled_caught and not left.is_set()
    release.set()
    await anyio.to_thread.run_sync(left.wait)
